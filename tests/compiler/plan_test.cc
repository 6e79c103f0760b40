// What fusion, scheduling and buffer assignment make of small programs. That their results are
// right is for the property tests.
#include <algorithm>
#include <thread>

#include "tests/compiler/support.h"

namespace tenon::test {
namespace {

Plan Compile(const Program& program, const Target& target = kVectorTarget) {
  return Must(CompileToPlan(program, target, {.verify_each_pass = true}));
}

int CountCommands(const Steps& steps, Command::Kind kind) {
  int count = 0;
  for (const Step& step : steps) {
    if (const auto* loop = std::get_if<LoopStep>(&step.action))
      count += CountCommands(loop->body, kind);
    if (const auto* segment = std::get_if<SegmentStep>(&step.action)) {
      count += static_cast<int>(std::ranges::count(segment->commands, kind, &Command::kind));
    }
  }
  return count;
}

int Dispatches(const Plan& plan) { return CountCommands(plan.steps, Command::Kind::kDispatch); }
int Copies(const Plan& plan) { return CountCommands(plan.steps, Command::Kind::kCopy); }

bool HasVector(const Function& function, TenonOpcode opcode) {
  return std::ranges::any_of(function.instructions, [&](const TenonInstruction& instruction) {
    return instruction.opcode == opcode && instruction.lanes >= 8;
  });
}

const char* const kSoftmax = R"(
    func.func @main(%x: $T) -> $T {
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %e = stablehlo.exponential %x : $T
      %sum = stablehlo.reduce(%e init: %zero) applies stablehlo.add across dimensions = [1]
          : ($T, tensor<f32>) -> tensor<256xf32>
      %sums = stablehlo.broadcast_in_dim %sum, dims = [0] : (tensor<256xf32>) -> $T
      %y = stablehlo.divide %e, %sums : $T
      return %y : $T
    })";

TEST(Plan, SoftmaxIsOneVectorisedKernelWithNoTemporaries) {
  const Plan plan = Compile(Parse(kSoftmax));
  ASSERT_EQ(Dispatches(plan), 1);
  EXPECT_EQ(plan.arena_bytes, 0);
  EXPECT_TRUE(HasVector(plan.functions[0], TENON_OP_DIV));
  EXPECT_GT(std::get<SegmentStep>(plan.steps[0].action).commands[0].task_count, 1);
}

TEST(Plan, ThreadsShareTheCostlyTermsOfOneSum) {
  const auto dispatches = [](Opcode function) {
    return Dispatches(Compile(Build({{ElementType::kF32, {20'000}}}, [&](const Tensors& x) {
      return Tensors{Reduce(Apply(function, {Apply(function, x)}), Opcode::kAdd, {0})};
    })));
  };
  EXPECT_EQ(dispatches(Opcode::kLog1p), 2);
  EXPECT_EQ(dispatches(Opcode::kAbs), 1);
}

TEST(Plan, DotsTakeTheirEpiloguesAndShareCode) {
  const Plan plan = Compile(Parse(R"(
    func.func @main(%x: $T, %w: $T) -> $T {
      %a = stablehlo.dot %x, %w : ($T, $T) -> $T
      %b = stablehlo.tanh %a : $T
      %c = stablehlo.dot %b, %w : ($T, $T) -> $T
      %d = stablehlo.tanh %c : $T
      return %d : $T
    })",
                                  "tensor<256x256xf32>"));
  EXPECT_EQ(Dispatches(plan), 2);
  ASSERT_EQ(plan.functions.size(), 2);
  EXPECT_TRUE(plan.functions[0].is_subroutine);
  EXPECT_TRUE(HasVector(plan.functions[0], TENON_OP_FMA));
  EXPECT_EQ(plan.flops, 2 * (2 * 256 + 1) * 256 * 256);
}

TEST(Plan, DonatedStateIsUpdatedInPlaceByOneKernel) {
  const Plan plan = Compile(Parse(R"(
    func.func @main(%p: $T {tf.aliasing_output = 0 : i32}, %m: $T {jax.buffer_donor = true}, %g: $T)
        -> ($T, $T) {
      %m1 = stablehlo.add %m, %g : $T
      %p1 = stablehlo.subtract %p, %m1 : $T
      return %p1, %m1 : $T, $T
    })"));
  EXPECT_EQ(plan.result_donors, (std::vector{0, 1}));
  EXPECT_EQ(Dispatches(plan), 1);
  EXPECT_EQ(Copies(plan), 0);
  EXPECT_EQ(plan.arena_bytes, 0);
}

TEST(Plan, TheArenaReusesDeadMemory) {
  std::string text = "func.func @main(%x0: $T) -> $T {\n";
  for (int i = 0; i < 10; ++i) {
    absl::StrAppend(&text, "%x", i + 1, " = stablehlo.dot %x", i, ", %x", i, " : ($T, $T) -> $T\n");
  }
  const Plan plan = Compile(Parse(text + "return %x10 : $T }", "tensor<64x64xf32>"));
  EXPECT_EQ(plan.arena_bytes, 2 * 64 * 64 * 4);
}

// In the order of time, %c would not fit the gap that %a leaves.
TEST(Plan, ALargeArenaHasNoLargeGaps) {
  const Plan plan = Compile(Parse(R"(
    func.func @main(%x: $T, %wide: tensor<4096x6144xf32>, %tall: tensor<6144x4096xf32>) -> $T {
      %a = stablehlo.dot %x, %x : ($T, $T) -> $T
      %b = stablehlo.dot %a, %x : ($T, $T) -> $T
      %c = stablehlo.dot %b, %wide : ($T, tensor<4096x6144xf32>) -> tensor<4096x6144xf32>
      %d = stablehlo.dot %c, %tall : (tensor<4096x6144xf32>, tensor<6144x4096xf32>) -> $T
      return %d : $T
    })",
                                  "tensor<4096x4096xf32>"));
  EXPECT_EQ(plan.arena_bytes, int64_t{4096} * (4096 + 6144) * 4);
}

const char* const kSquaringLoop = R"(
  func.func @main(%x: $T {jax.buffer_donor = true}, %n: tensor<i32>) -> $T {
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %r:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, $T
    cond {
      %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %one = stablehlo.constant dense<1> : tensor<i32>
      %next = stablehlo.add %i, %one : tensor<i32>
      %square = stablehlo.dot %y, %y : ($T, $T) -> $T
      stablehlo.return %next, %square : tensor<i32>, $T
    }
    return %r#1 : $T
  })";

TEST(Plan, ASmallLoopIsOneKernel) {
  const Plan plan = Compile(Parse(kSquaringLoop, "tensor<4x4xf32>"));
  EXPECT_EQ(plan.steps.size(), 1);
  EXPECT_EQ(Dispatches(plan), 1);
}

TEST(Plan, ALargeLoopSwapsItsState) {
  const Plan plan = Compile(Parse(kSquaringLoop, "tensor<256x256xf32>"));
  const auto& loop = std::get<LoopStep>(plan.steps.back().action);
  EXPECT_EQ(loop.swaps.size(), 1);
  EXPECT_EQ(CountCommands(loop.body, Command::Kind::kCopy), 0);
}

TEST(Plan, ASplatThatIsUpdatedTwiceIsFilledTwice) {
  const Plan plan = Compile(Parse(R"(
    func.func @main(%x: tensor<8xf32>, %i: tensor<i32>, %j: tensor<i32>) -> ($T, $T) {
      %zeros = stablehlo.constant dense<0.0> : $T
      %a = stablehlo.dynamic_update_slice %zeros, %x, %i : ($T, tensor<8xf32>, tensor<i32>) -> $T
      %b = stablehlo.dynamic_update_slice %zeros, %x, %j : ($T, tensor<8xf32>, tensor<i32>) -> $T
      return %a, %b : $T, $T
    })",
                                  "tensor<100000xf32>"));
  EXPECT_EQ(Copies(plan), 0);
  EXPECT_EQ(plan.arena_bytes, 0);
}

int64_t Threads(const Plan& plan, const Command& command) {
  return command.task_count * plan.functions[command.kernel].group_size;
}

bool Has(const Function& function, TenonOpcode opcode) {
  return std::ranges::count(function.instructions, opcode, &TenonInstruction::opcode) > 0;
}

TEST(GpuPlan, SoftmaxIsOneKernelOfShufflesAndWideAccesses) {
  const Plan plan = Compile(Parse(kSoftmax), kGpuTarget);
  ASSERT_EQ(Dispatches(plan), 1);
  EXPECT_EQ(plan.arena_bytes, 0);
  EXPECT_TRUE(Has(plan.functions[0], TENON_OP_EXCHANGE));
  const Function& kernel = plan.functions[0];
  for (const TenonInstruction& access : kernel.instructions) {
    if (access.opcode != TENON_OP_LOAD && access.opcode != TENON_OP_STORE) continue;
    if (kernel.instructions[kernel.operands[access.first_operand]].opcode != TENON_OP_BINDING)
      continue;
    EXPECT_EQ(access.lanes, 4);
    EXPECT_EQ(access.alignment, 16);
  }
}

// Each stage is too costly to compute again, and needs a sum over the one before.
Program ChainOfRowSums(int64_t width) {
  return Build({{ElementType::kF32, {64, width}}}, [](Tensors x) {
    for (int stage = 0; stage < 4; ++stage) {
      const Tensor sums = Broadcast(Reduce(x[0], Opcode::kAdd, {1}), x[0].dims(), {0});
      x[0] = Apply(Opcode::kErfInv, {x[0] / sums});
    }
    return x;
  });
}

TEST(GpuPlan, StagesOfAWideRowShareItsMemory) {
  Target roomy = kGpuTarget;
  roomy.shared_bytes = 160 << 10;
  for (const auto& [width, target] : {std::pair(3000, kGpuTarget), std::pair(15000, roomy)}) {
    const Plan plan = Compile(ChainOfRowSums(width), target);
    ASSERT_EQ(Dispatches(plan), 1);
    EXPECT_EQ(plan.arena_bytes, 0);
    EXPECT_LT(plan.functions[0].shared_bytes, width * 4 + 1024);
  }
}

TEST(GpuPlan, ASoftmaxOfAnyWidthIsOneKernel) {
  const Plan plan =
      Compile(Parse(absl::StrReplaceAll(kSoftmax, {{"512", "200000"}}), "tensor<256x200000xf32>"),
              kGpuTarget);
  EXPECT_EQ(Dispatches(plan), 1);
  EXPECT_LT(plan.arena_bytes, 200000);
}

TEST(GpuPlan, ACheapFunctionIsComputedAgainAfterAProduct) {
  const Shape large = {ElementType::kF32, {1024, 1024}};
  const Program program = Build({large, large}, [](const Tensors& x) -> Tensors {
    const Tensor gate = Apply(Opcode::kTanh, {x[0] * x[0] + x[0] * 3});
    const Tensor product = Dot(x[1], x[1], {{}, {}, {1}, {0}});
    return {Reduce(gate * x[0], Opcode::kAdd, {0}), Reduce(gate * product, Opcode::kAdd, {0})};
  });
  EXPECT_EQ(Count(*Optimized(program, kGpuTarget), Opcode::kTanh), 2);
  EXPECT_EQ(Count(*Optimized(program), Opcode::kTanh), 1);
}

TEST(GpuPlan, ALoopFillsAStackInItsFinalOrder) {
  const auto arena_bytes = [](int64_t width) {
    const Program program = Build({{ElementType::kF32, {1, 4096, width}}}, [&](const Tensors& x) {
      const Tensor stack = Splat(*x[0].builder, {x[0].type(), {50, 4096, width}}, 0);
      const Tensors last = CountedLoop(50, {x[0], stack}, [](Tensor trip, const Tensors& state) {
        const Tensor zero = SplatLike(trip, 0);
        return Tensors{state[0] * 2, DynamicUpdateSlice(state[1], state[0], {trip, zero, zero})};
      });
      return Tensors{Transpose(last[1], {1, 0, 2})};
    });
    return Compile(program, kGpuTarget).arena_bytes / (width * 4 * 4096);
  };
  EXPECT_LT(arena_bytes(8), 4);
  EXPECT_GE(arena_bytes(2), 50);  // Such short pieces would waste most of each write.
}

TEST(GpuPlan, OnlyATransposeOfTheLastAxisNeedsSharedMemory) {
  const auto shared_bytes = [](const char* permutation) {
    const std::string text = absl::StrCat(
        "func.func @main(%x: $T) -> $T { %y = stablehlo.transpose %x, dims = ", permutation,
        " : ($T) -> $T return %y : $T }");
    return Compile(Parse(text, "tensor<64x64x64xf32>"), kGpuTarget).functions[0].shared_bytes;
  };
  EXPECT_EQ(shared_bytes("[1, 0, 2]"), 0);
  EXPECT_EQ(shared_bytes("[2, 1, 0]"), 32 * 33 * 4);
}

TEST(GpuPlan, ALongSortScanOrSumFillsTheDevice) {
  for (const char* body : {
           R"(%y = "stablehlo.sort"(%x) ({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):
                %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
                stablehlo.return %less : tensor<i1> }) {dimension = 0} : ($T) -> $T)",
           R"(%y = "tenon.cumulative"(%x) ({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):
                %sum = stablehlo.add %a, %b : tensor<f32>
                stablehlo.return %sum : tensor<f32> }) {dimension = 0} : ($T) -> $T)",
           R"(%dot = stablehlo.dot %x, %x : ($T, $T) -> tensor<f32>
              %y = stablehlo.broadcast_in_dim %dot, dims = [] : (tensor<f32>) -> $T)"}) {
    const Plan plan =
        Compile(Parse(absl::StrCat("func.func @main(%x: $T) -> $T {", body, " return %y : $T }"),
                      "tensor<1000000xf32>"),
                kGpuTarget);
    for (const Command& command : std::get<SegmentStep>(plan.steps[0].action).commands) {
      const bool reads_input = plan.slots[command.slots[0]].space == Slot::Space::kParameter;
      EXPECT_GE(Threads(plan, command), reads_input ? 4096 : 32) << body;
    }
  }
}

TEST(GpuPlan, ASmallLoopIsOneGroupThatWorksInSharedMemory) {
  const Plan plan = Compile(Parse(kSquaringLoop, "tensor<8x8xf32>"), kGpuTarget);
  ASSERT_EQ(Dispatches(plan), 1);
  EXPECT_EQ(std::get<SegmentStep>(plan.steps[0].action).commands[0].task_count, 1);
  EXPECT_GE(plan.functions[0].group_size, 64);
  EXPECT_GE(plan.functions[0].shared_bytes, 2 * 8 * 8 * 4);
}

TEST(Plan, ShiftedProducersAreNotDuplicatedWithoutBound) {
  const auto instructions = [](int steps) {
    std::string text = "func.func @main(%x0: tensor<5000xf32>) -> tensor<" +
                       std::to_string(5000 - steps) + "xf32> {\n";
    for (int i = 0; i < steps; ++i) {
      absl::StrAppend(&text, absl::StrReplaceAll(R"(
        %a$i = stablehlo.slice %x$i [0:$m] : (tensor<$nxf32>) -> tensor<$mxf32>
        %b$i = stablehlo.slice %x$i [1:$n] : (tensor<$nxf32>) -> tensor<$mxf32>
        %x$j = stablehlo.add %a$i, %b$i : tensor<$mxf32>)",
                                                 {{"$i", absl::StrCat(i)},
                                                  {"$j", absl::StrCat(i + 1)},
                                                  {"$n", absl::StrCat(5000 - i)},
                                                  {"$m", absl::StrCat(4999 - i)}}));
    }
    absl::StrAppend(&text, "\nreturn %x", steps, " : tensor<", 5000 - steps, "xf32> }");
    size_t count = 0;
    for (const Function& function : Compile(Parse(text)).functions)
      count += function.instructions.size();
    return count;
  };
  EXPECT_LT(instructions(80), 15 * instructions(8));
}

TEST(Lowering, GivesTheSameKernelsInWhateverOrderItsTasksRun) {
  constexpr ElementType kF32 = ElementType::kF32;
  const Program program = Build({{kF32, {90, 64}}, {kF32, {64, 64}}}, [](const Tensors& x) {
    Tensors results;
    for (int64_t rows = 30; rows < 90; rows += 7) {
      const Tensor product = Dot(SliceAxis(x[0], 0, 0, rows), x[1], {{}, {}, {1}, {0}});
      results.push_back(Reduce(product, Opcode::kMaximum, {0}));
    }
    return Join(results, CountedLoop(9, {results[0]}, [](Tensor, const Tensors& state) {
                  return Tensors{state[0] * state[0]};
                }));
  });
  const auto listing = [&](const TaskRunner& run_tasks) {
    const Plan plan = Must(CompileToPlan(program, kVectorTarget, {}, run_tasks));
    std::string text = Print(plan);
    for (const Function& function : plan.functions) text += Print(function);
    return text;
  };
  int64_t tasks = 0;
  const TaskRunner backwards = [&](int64_t count, const auto& task) {
    for (tasks = count; count > 0;) task(--count);
  };
  const TaskRunner at_once = [](int64_t count, const auto& task) {
    std::vector<std::jthread> threads;
    for (int64_t i = 0; i < count; ++i) threads.emplace_back(task, i);
  };
  EXPECT_EQ(listing(backwards), listing(nullptr));
  EXPECT_GT(tasks, 1);
  EXPECT_EQ(listing(at_once), listing(nullptr));
}

}  // namespace
}  // namespace tenon::test
