// Loops, branches, scratch memory and subroutines.
#include "conform/suite/suite.h"

namespace tenon::test {
namespace {

using enum ElementType;

Longs Run(Device& device, Longs data, const std::function<void(Code&, Reg)>& emit,
          int64_t tasks = 1) {
  device.Run({device.Kernel(1, [&](Code& code) { emit(code, code.Binding(0)); })}, {BytesOf(data)},
             tasks);
  return data;
}

void CheckFor(Device& device) {
  const auto sum_up_to_task = [](Code& code, Reg memory) {
    const Reg sum = code.Variable(code.Int(100));
    code.For(code.Int(-1), code.Task() - 2, 2, [&](Reg i) { code.Set(sum, code.Get(sum) + i); });
    code.Store(memory, code.Task(), code.Get(sum));
  };
  RequireEqual(Run(device, Longs(7), sum_up_to_task, 7), {100, 100, 99, 99, 100, 100, 103},
               "the sums");
}

void CheckLongFor(Device& device) {
  constexpr int64_t kTrips = 200000;
  const auto count = [](Code& code, Reg memory) {
    const Reg trips = code.Variable(code.Int(0));
    code.For(code.Int(0), code.Load(kI64, memory, code.Int(0)), 1,
             [&](Reg) { code.Set(trips, code.Get(trips) + 1); });
    code.Store(memory, code.Int(0), code.Get(trips));
  };
  const int64_t limit = device.description().max_loop_trips;
  const int64_t sure = limit > 0 ? std::min(limit, kTrips) : kTrips;
  RequireEqual(Run(device, {sure}, count), {sure}, "the trips");
  if (sure == kTrips) return;
  Longs trips = {kTrips};
  try {
    trips = Run(device, trips, count);
  } catch (const std::runtime_error&) {
    return;  // Past its limit a device may fail, but not stop in silence.
  }
  RequireEqual(trips, {kTrips}, "the trips past max_loop_trips");
}

void CheckBreak(Device& device) {
  const auto count_collatz_steps = [](Code& code, Reg memory) {
    code.For(code.Int(0), code.Int(5), 1, [&](Reg i) {
      const Reg n = code.Variable(code.Load(kI64, memory, i));
      code.BreakIf(Lt(code.Get(n), 0));
      const Reg steps = code.Variable(code.Int(0));
      code.Loop([&] {
        const Reg old = code.Get(n);
        code.Set(n, old / 2);
        code.If(Eq(old & 1, 1), [&] {
          code.BreakIf(Eq(old, 1));
          code.Set(n, old * 3 + 1);
        });
        code.Set(steps, code.Get(steps) + 1);
      });
      code.Store(memory, i, code.Get(steps));
    });
  };
  RequireEqual(Run(device, {1, 6, 27, -1, 6}, count_collatz_steps), {0, 8, 111, -1, 6},
               "the steps of Collatz sequences");
}

void CheckScratch(Device& device) {
  for (const int64_t count : {4, 1000, 400000}) {
    const auto fill_and_sum = [&](Code& code, Reg memory) {
      const Reg first = code.Scratch(count * 8);
      const Reg second = code.Scratch(count * 8);
      code.For(code.Int(0), code.Int(count), 1, [&](Reg i) {
        code.Store(first, i, code.Task());
        code.Store(second, i, i);
      });
      const Reg last = code.Int(count - 1);
      code.Store(memory, code.Task(), code.Load(kI64, first, last) + code.Load(kI64, second, last));
    };
    RequireEqual(Run(device, Longs(3), fill_and_sum, 3), {count - 1, count, count + 1},
                 absl::StrCat("with two arrays of ", 8 * count, " bytes"));
  }
}

void CheckPrefetch(Device& device) {
  const auto prefetch = [](Code& code, Reg memory) {
    code.Prefetch(kI64, memory, code.Task() + 1e12);
    code.Store(memory, code.Int(0), code.Int(1));
  };
  RequireEqual(Run(device, {0}, prefetch), {1}, "after a prefetch out of bounds");
}

void CheckCall(Device& device) {
  std::vector<Function> functions = {MakeSubroutine(2, 2, [](Code& code) {
    code.Store(code.Binding(0), code.Argument(0), code.Argument(1));
    code.Store(code.Binding(1), code.Argument(0), code.Argument(1) + 1);
    code.Store(code.Binding(0), code.Int(0), code.Load(kI64, code.Binding(0), code.Argument(0)));
  })};
  // So many callers that a plugin may compile them in several pieces.
  functions.insert(functions.end(), 21, MakeKernel(1, [](Code& code) {
                     code.Call(0, {code.Binding(0), code.Binding(0)}, {code.Int(1), code.Int(7)});
                   }));
  Longs data(2);
  device.Run(functions, {BytesOf(data)});
  RequireEqual(data, {8, 8}, "after a call whose memories overlap");
}

}  // namespace

void AddControlCases(Suite& suite) {
  suite.Add("opcode/control/for", Rule::kOpcodes, CheckFor);
  suite.Add("opcode/control/long_for", Rule::kOpcodes, CheckLongFor);
  suite.Add("opcode/control/loop_if_break", Rule::kOpcodes, CheckBreak);
  if (suite.description.subgroup_size > 0) return;
  suite.Add("opcode/control/scratch", Rule::kOpcodes, CheckScratch);
  suite.Add("opcode/control/prefetch", Rule::kOpcodes, CheckPrefetch);
  suite.Add("opcode/control/call", Rule::kOpcodes, CheckCall);
}

}  // namespace tenon::test
