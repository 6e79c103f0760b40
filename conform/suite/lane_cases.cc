// The opcodes that make values and move them: between lanes, variables and memory.
#include <cstring>

#include "conform/suite/suite.h"
#include "conform/suite/values.h"

namespace tenon::test {
namespace {

using enum ElementType;

// Checks one vector that `emit` makes of two others and a BOOL that is true in odd lanes.
void CheckLanes(Device& device, ElementType type, int lanes,
                const std::function<Reg(Code&, Reg a, Reg b, Reg is_odd)>& emit,
                const std::function<uint64_t(const Words& a, const Words& b, int lane)>& expect) {
  const int rows = std::max(lanes, 2);
  const Words a = AnyValues(type, rows, 1);
  const Words b = AnyValues(type, rows, 2);
  Words is_odd;
  Words expected;
  for (int row = 0; row < rows; ++row) {
    is_odd.push_back(row % 2);
    expected.push_back(expect(a, b, row));
  }
  const auto apply = [&](const Regs& r) { return emit(*r[0].code, r[0], r[1], r[2]); };
  RequireEqual(device.Map({{type, a}, {type, b}, {kBool, is_odd}}, type, apply, lanes), expected,
               "the bits");
}

void CheckConstant(Device& device, ElementType type, int lanes) {
  const Words values = {EdgeValues(type).back(), EdgeValues(type).front()};
  CheckLanes(
      device, type, lanes,
      [&](Code& code, Reg, Reg, Reg is_odd) {
        return Select(is_odd, code.Bits(type, values[1]), code.Bits(type, values[0]));
      },
      [&](const Words&, const Words&, int lane) { return values[lane % 2]; });
}

// A GET's value is that of its moment, whatever is set later.
void CheckVariable(Device& device, ElementType type, int lanes) {
  CheckLanes(
      device, type, lanes,
      [](Code& code, Reg a, Reg b, Reg is_odd) {
        const Reg first = code.Variable(a);
        const Reg second = code.Variable(b);
        code.For(code.Int(0), code.Int(3), 1, [&](Reg) {
          const Reg old = code.Get(first);
          code.Set(first, code.Get(second));
          code.Set(second, old);
        });
        return Select(is_odd, code.Get(first), code.Get(second));
      },
      [](const Words& a, const Words& b, int lane) { return (lane % 2 != 0 ? b : a)[lane]; });
}

void CheckRamp(Device& device, ElementType type, int lanes) {
  CheckLanes(
      device, type, lanes, [&](Code& code, Reg, Reg, Reg) { return code.Ramp(type, lanes); },
      [&](const Words&, const Words&, int lane) { return lane % lanes; });
}

void CheckSplat(Device& device, ElementType type, int lanes) {
  CheckLanes(
      device, type, lanes,
      [&](Code& code, Reg a, Reg, Reg) { return code.Widen(code.Lanes(a, lanes - 1, 1), lanes); },
      [&](const Words& a, const Words&, int lane) { return a[std::max(lane, lanes - 1)]; });
}

// Joins two vectors where the result fits, and then picks from it.
void CheckShuffle(Device& device, ElementType type, int lanes) {
  Ints picks;
  for (int lane = 0; lane < lanes; ++lane) picks.push_back((lane * 7 + lanes) % (2 * lanes));
  CheckLanes(
      device, type, lanes,
      [&](Code& code, Reg a, Reg b, Reg) {
        if (2 * lanes > TENON_MAX_LANES / 2) return code.Shuffle(a, b, picks);
        const Reg both = code.Shuffle(a, b, Counting(2 * lanes));
        return code.Shuffle(both, both, picks);
      },
      [&](const Words& a, const Words& b, int lane) {
        if (lanes == 1) return b[lane];
        return picks[lane] < lanes ? a[picks[lane]] : b[picks[lane] - lanes];
      });
}

// Runs a kernel on an input, some I32s and an output of `type`, and returns the output.
Words RunOn(Device& device, const Column& input, Ints numbers, Words output,
            const std::function<void(Code&)>& emit) {
  std::vector<std::byte> in = Pack(input, input.bits.size());
  std::vector<std::byte> out = Pack({input.type, output}, output.size());
  device.Run({device.Kernel(3, emit)}, {in, BytesOf(numbers), out});
  const size_t size = ByteSize(input.type);
  for (size_t i = 0; i < output.size(); ++i) std::memcpy(&output[i], &out[i * size], size);
  return output;
}

bool IsLive(int lane) { return lane % 3 != 1; }

void CheckLoad(Device& device, ElementType type, int lanes) {
  const Column input = {type, AnyValues(type, 3 * lanes, 1)};
  Ints live;
  for (int lane = 0; lane < lanes; ++lane) live.push_back(IsLive(lane) ? 1 : 0);
  for (const bool is_masked : {false, true}) {
    if (is_masked && lanes == 1) continue;
    const Ints strides = {1, 0, 2, -1, -3};
    const auto first = [&](int stride) { return stride < 0 ? 3 * lanes - 1 : 1; };
    Words expected;
    for (const int stride : strides) {
      for (int lane = 0; lane < lanes; ++lane) {
        expected.push_back(!is_masked || IsLive(lane) ? input.bits[first(stride) + lane * stride]
                                                      : 0);
      }
    }
    const auto emit = [&](Code& code) {
      const Reg mask =
          is_masked ? Ne(code.Load(kI32, code.Binding(1), code.Int(0), lanes), 0) : Reg{};
      for (size_t i = 0; i < strides.size(); ++i) {
        code.Store(
            code.Binding(2), code.Int(i * lanes),
            code.Load(type, code.Binding(0), code.Int(first(strides[i])), lanes, strides[i], mask));
      }
    };
    RequireEqual(RunOn(device, input, live, Words(expected.size(), 1), emit), expected,
                 absl::StrCat(is_masked ? "masked " : "", "loads of strides 1, 0, 2, -1 and -3"));
  }
}

void CheckStore(Device& device, ElementType type, int lanes) {
  const Column input = {type, AnyValues(type, lanes, 1)};
  const Words before = AnyValues(type, 4 * lanes + 4, 2);
  const std::pair<int, int> stores[] = {{1, 1}, {lanes + 2, 2}, {4 * lanes + 2, -1}};
  Words expected = before;
  for (const auto& [first, stride] : stores) {
    for (int lane = 0; lane < lanes; ++lane) expected[first + lane * stride] = input.bits[lane];
  }
  const auto emit = [&](Code& code) {
    const Reg value = code.Load(type, code.Binding(0), code.Int(0), lanes);
    for (const auto& [first, stride] : stores)
      code.Store(code.Binding(2), code.Int(first), value, stride);
  };
  RequireEqual(RunOn(device, input, {0}, before, emit), expected, "stores of strides 1, 2 and -1");
}

void CheckGather(Device& device, ElementType type, int lanes) {
  if (lanes == 1) return;
  const Column input = {type, AnyValues(type, 23, 1)};
  Ints offsets;
  Words expected(2 * lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    offsets.push_back(lane * 7 % 23 - 10);
    expected[lane] = input.bits[10 + offsets[lane]];
    expected[lanes + lane] = offsets[lane] < 0 ? expected[lane] : 0;
  }
  for (const ElementType offset_type : {kI32, kI64}) {
    const auto emit = [&](Code& code) {
      const Reg at = Cast(code.Load(kI32, code.Binding(1), code.Int(0), lanes), offset_type);
      code.Store(code.Binding(2), code.Int(0),
                 code.Gather(type, code.Binding(0), code.Int(10), at));
      code.Store(code.Binding(2), code.Int(lanes),
                 code.Gather(type, code.Binding(0), code.Int(10), at, Lt(at, 0)));
    };
    RequireEqual(RunOn(device, input, offsets, Words(2 * lanes, 1), emit), expected,
                 absl::StrCat("gathers by ", TypeName(offset_type), " without and with a mask"));
  }
}

}  // namespace

void AddLaneCases(Suite& suite) {
  const auto add = [&](const char* name, ElementType type,
                       void (*check)(Device&, ElementType, int)) {
    suite.AddOpcode(name, type, [=](Device& device, int lanes) { check(device, type, lanes); });
  };
  const bool has_vectors = suite.description.vector_bytes > 0;
  std::vector<ElementType> types = suite.NumberTypes();
  types.push_back(kBool);
  for (const ElementType type : types) {
    add("constant", type, CheckConstant);
    add("variable", type, CheckVariable);
    if (type != kBool) add("load", type, CheckLoad);
    if (type != kBool) add("store", type, CheckStore);
    if (!has_vectors) continue;
    add("splat", type, CheckSplat);
    add("shuffle", type, CheckShuffle);
    if (IsInteger(type)) add("ramp", type, CheckRamp);
    if (type != kBool) add("gather", type, CheckGather);
  }
}

}  // namespace tenon::test
