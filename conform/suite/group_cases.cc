// The opcodes of devices whose tasks are groups of threads.
#include "conform/suite/suite.h"
#include "conform/suite/values.h"
#include "core/kernel/ir/fold.h"

namespace tenon::test {
namespace {

using enum ElementType;

constexpr int kThreads = 128;  // Every such device admits this many.

void CheckThread(Device& device) {
  for (const int threads :
       {device.description().subgroup_size, device.description().max_group_size}) {
    const Function kernel = device.GroupKernel(1, threads, [&](Code& code, Reg thread) {
      const Reg i = code.Task() * threads + thread;
      code.Store(code.Binding(0), i, Cast(i, kI32));
    });
    Ints numbers(3 * threads, -1);
    device.Run({kernel}, {BytesOf(numbers)}, 3);
    RequireEqual(numbers, Counting(numbers.size()), absl::StrCat("with groups of ", threads));
  }
}

void CheckBarrier(Device& device) {
  const Function kernel = device.GroupKernel(1, kThreads, [](Code& code, Reg thread) {
    const Reg data = code.Binding(0);
    const Reg first = code.Task() * kThreads;
    // The two handles overlap, one element apart.
    code.Store(code.Shared(0, 516), thread + 1, code.Load(kI32, data, first + thread));
    code.Barrier();
    code.Store(data, first + thread, code.Load(kI32, code.Shared(4, 512), thread ^ 127));
    code.Barrier();
    const Reg other = code.Load(kI32, data, first + (thread ^ 64));
    code.Barrier();
    code.Store(data, first + thread, other);
  });
  Ints data = Counting(3 * kThreads);
  Ints expected = data;
  for (int32_t& value : expected) value ^= 63;
  device.Run({kernel}, {BytesOf(data)}, 3);
  RequireEqual(data, expected, "after exchanges through shared memory and a binding");
}

// At the end of all the shared memory that there is, stores one type and loads another.
void CheckShared(Device& device, ElementType type) {
  const int64_t bytes = kThreads * ByteSize(type);
  const Function kernel = device.GroupKernel(2, kThreads, [&](Code& code, Reg thread) {
    const Reg shared = code.Shared(device.description().shared_bytes / 16 * 16 - bytes, bytes);
    code.Store(shared, thread, code.Load(type, code.Binding(0), thread));
    code.Barrier();
    code.If(Lt(thread * 8, bytes),
            [&] { code.Store(code.Binding(1), thread, code.Load(kU64, shared, thread)); });
  });
  std::vector<std::byte> input = Pack({type, AnyValues(type, kThreads, 1)}, kThreads);
  std::vector<std::byte> output(bytes);
  device.Run({kernel}, {input, output});
  Require(output == input, "what was stored reads back as other bytes");
}

void CheckExchange(Device& device) {
  const int size = device.description().subgroup_size;
  const Function kernel = device.GroupKernel(1, kThreads, [&](Code& code, Reg thread) {
    const Reg member = Cast((thread + 3) & (size - 1), kU32);
    code.Store(code.Binding(0), thread,
               code.Exchange(code.Load(kU32, code.Binding(0), thread), member));
  });
  Ints data = Counting(kThreads);
  Ints expected;
  for (const int i : data) expected.push_back(i / size * size + (i + 3) % size);
  device.Run({kernel}, {BytesOf(data)});
  RequireEqual(data, expected, "the values");
}

// The threads of three tasks combine a value each into the middle one of three elements.
void CheckAtomic(Device& device, TenonOpcode opcode, ElementType type) {
  constexpr int kTerms = 3 * kThreads;
  Words terms = AnyValues(type, kTerms, 1);
  Words expected = {0, 0, 0};
  for (int i = 0; i < kTerms; ++i) {
    // Sums of floats must be exact in any order, and few bits may decide an AND or an OR.
    const uint64_t bit = i % 29 == 0 ? uint64_t{1} << (i % BitWidth(type)) : 0;
    if (IsFloat(type)) terms[i] = EncodeFloat(type, i - 3.5);
    if (opcode == TENON_OP_OR) terms[i] = bit;
    if (opcode == TENON_OP_AND) terms[i] = TruncateBits(type, ~bit);
  }
  expected[1] = terms[1];
  std::vector<std::byte> elements = Pack({type, expected}, 3);
  for (const uint64_t term : terms)
    expected[1] = Fold(opcode, type, type, Words{expected[1], term}).value();
  const Function kernel = device.GroupKernel(2, kThreads, [&](Code& code, Reg thread) {
    code.Atomic(opcode, code.Binding(0), code.Int(1),
                code.Load(type, code.Binding(1), code.Task() * kThreads + thread));
  });
  std::vector<std::byte> input = Pack({type, terms}, kTerms);
  device.Run({kernel}, {elements, input}, 3);
  Require(elements == Pack({type, expected}, 3), "the element is not ",
          DescribeBits(type, expected[1]), ", or one next to it changed");
}

void CheckCompareExchange(Device& device, ElementType type) {
  const Function kernel = device.GroupKernel(2, kThreads, [&](Code& code, Reg thread) {
    const Reg old = code.CompareExchange(code.Binding(0), code.Int(0), code.Int(0, type),
                                         Cast(thread + 1, type));
    code.Store(code.Binding(1), thread, Cast(old, kU64));
  });
  Words winner = {0};
  Words seen(kThreads);
  device.Run({kernel}, {BytesOf(winner), BytesOf(seen)});
  Require(winner[0] >= 1 && winner[0] <= kThreads, "no thread won");
  Words expected(kThreads, winner[0]);
  expected[winner[0] - 1] = 0;
  RequireEqual(seen, expected, "what the threads saw");
}

}  // namespace

void AddGroupCases(Suite& suite) {
  if (suite.description.subgroup_size == 0) return;
  suite.Add("opcode/group/thread", Rule::kOpcodes, CheckThread);
  suite.Add("opcode/group/barrier", Rule::kOpcodes, CheckBarrier);
  suite.Add("opcode/group/exchange", Rule::kOpcodes, CheckExchange);
  constexpr std::pair<const char*, TenonOpcode> kAtomics[] = {
      {"atomic_add", TENON_OP_ADD}, {"atomic_min", TENON_OP_MIN}, {"atomic_max", TENON_OP_MAX},
      {"atomic_and", TENON_OP_AND}, {"atomic_or", TENON_OP_OR},   {"atomic_xor", TENON_OP_XOR}};
  for (const ElementType type : suite.NumberTypes()) {
    const auto add = [&](const char* name, const std::function<void(Device&)>& check) {
      suite.Add(absl::StrCat("opcode/group/", name, "/", TypeName(type)), Rule::kOpcodes, check);
    };
    add("shared", [=](Device& device) { CheckShared(device, type); });
    if (BitWidth(type) < 32) continue;
    if (IsUnsigned(type))
      add("compare_exchange", [=](Device& device) { CheckCompareExchange(device, type); });
    for (const auto& [name, opcode] : kAtomics) {
      if (IsFloat(type) && opcode != TENON_OP_ADD) continue;
      add(name, [type, opcode = opcode](Device& device) { CheckAtomic(device, opcode, type); });
    }
  }
}

}  // namespace tenon::test
