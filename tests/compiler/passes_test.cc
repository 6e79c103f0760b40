#include "core/passes/passes.h"

#include "core/ir/printer.h"
#include "core/ir/reachability.h"
#include "core/ir/rewrite.h"
#include "core/passes/pipeline.h"
#include "tests/compiler/support.h"

namespace tenon::test {
namespace {

Region Simplified(const Program& program, bool fast_math = false) {
  return Must(Simplify(*Must(InlineCalls(*program.main)), fast_math));
}

TEST(Simplify, InlinesFoldsAndSharesOps) {
  const Program program = Parse(R"(
    func.func private @exp(%x: $T) -> $T {
      %y = stablehlo.exponential %x : $T
      return %y : $T
    }
    func.func @main(%x: $T) -> $T {
      %half = stablehlo.constant dense<0.5> : tensor<f32>
      %one = stablehlo.add %half, %half : tensor<f32>
      %ones = stablehlo.broadcast_in_dim %one, dims = [] : (tensor<f32>) -> $T
      %same = stablehlo.multiply %x, %ones : $T
      %unused = stablehlo.log %x : $T
      %a = call @exp(%x) : ($T) -> $T
      %b = call @exp(%same) : ($T) -> $T
      %sum = stablehlo.add %a, %b : $T
      return %sum : $T
    })");
  const Program expected = Parse(R"(
    func.func @main(%x: $T) -> $T {
      %a = stablehlo.exponential %x : $T
      %sum = stablehlo.add %a, %a : $T
      return %sum : $T
    })");
  EXPECT_EQ(Print(*Simplified(program)), Print(*expected.main));
}

TEST(Simplify, ChangesRoundingOnlyUnderFastMath) {
  const Program program = Parse(R"(
    func.func @main(%x: $T) -> $T {
      %zero = stablehlo.constant dense<0.0> : $T
      %three = stablehlo.constant dense<3.0> : $T
      %sum = stablehlo.add %x, %zero : $T
      %third = stablehlo.divide %sum, %three : $T
      return %third : $T
    })");
  EXPECT_EQ(Print(*Simplified(program)), Print(*program.main));
  const Region fast = Simplified(program, /*fast_math=*/true);
  EXPECT_EQ(Count(*fast, Opcode::kAdd) + Count(*fast, Opcode::kDivide), 0);
}

TEST(Simplify, LeavesLargeConstantsToKernels) {
  const auto negations_left = [](int size) {
    std::string values = "1";
    for (int i = 1; i < size; ++i) values += ", 2";
    const Program program =
        Parse(absl::StrCat("func.func @main() -> $T {\n", "%c = stablehlo.constant dense<[", values,
                           "]> : $T\n", "%n = stablehlo.negate %c : $T\nreturn %n : $T }"),
              absl::StrCat("tensor<", size, "xi32>"));
    return Count(*Simplified(program), Opcode::kNegate);
  };
  EXPECT_EQ(negations_left(16), 0);
  EXPECT_EQ(negations_left(5000), 1);
}

TEST(ExpandOps, RecognisesACumulativeSum) {
  const Region graph = Must(ExpandOps(*Parse(R"(
    func.func @main(%x: $T) -> $T {
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %y = "stablehlo.reduce_window"(%x, %zero) <{window_dimensions = array<i64: 1, 512>,
          padding = dense<[[0, 0], [511, 0]]> : tensor<2x2xi64>}> ({
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %sum = stablehlo.add %a, %b : tensor<f32>
        stablehlo.return %sum : tensor<f32>
      }) : ($T, tensor<f32>) -> $T
      return %y : $T
    })")
                                           .main,
                                      kVectorTarget));
  EXPECT_EQ(Count(*graph, Opcode::kCumulative), 1);
  EXPECT_EQ(Count(*graph, Opcode::kReduceWindow), 0);
}

TEST(ExpandOps, NeedsNoF64OfADeviceWithoutIt) {
  const Program program = Parse(R"(
    func.func @main(%x: $T) -> (tensor<f32>, $T, $T) {
      %one = stablehlo.constant dense<1.0> : tensor<f32>
      %product = stablehlo.reduce(%x init: %one) applies stablehlo.multiply
          across dimensions = [0, 1] : ($T, tensor<f32>) -> tensor<f32>
      %zeta = "chlo.zeta"(%x, %x) : ($T, $T) -> $T
      %polygamma = "chlo.polygamma"(%x, %x) : ($T, $T) -> $T
      return %product, %zeta, %polygamma : tensor<f32>, $T, $T
    })");
  const auto uses_f64 = [&](const Target& target) {
    return Print(*Must(ExpandOps(*program.main, target)), {}).find("f64") != std::string::npos;
  };
  EXPECT_TRUE(uses_f64({}));
  EXPECT_FALSE(uses_f64({.has_f64 = false}));
}

TEST(OptimizeLoops, HoistsCountsAndDropsState) {
  const Region graph = Must(OptimizeLoops(*Parse(R"(
    func.func @main(%x: $T, %w: $T) -> $T {
      %first = stablehlo.constant dense<1> : tensor<i32>
      %r:3 = stablehlo.while(%i = %first, %y = %x, %unused = %x) : tensor<i32>, $T, $T
      cond {
        %limit = stablehlo.constant dense<11> : tensor<i32>
        %more = stablehlo.compare LT, %i, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %step = stablehlo.constant dense<3> : tensor<i32>
        %next = stablehlo.add %i, %step : tensor<i32>
        %gain = stablehlo.exponential %w : $T
        %grown = stablehlo.multiply %y, %gain : $T
        %waste = stablehlo.log %unused : $T
        stablehlo.return %next, %grown, %waste : tensor<i32>, $T, $T
      }
      return %r#1 : $T
    })")
                                               .main));
  const Op& loop = *graph->results[0].op;
  EXPECT_EQ(loop.attrs.Int(Attr::kTripCount), 4);
  EXPECT_EQ(Count(*loop.regions[1], Opcode::kExp), 0);
  EXPECT_EQ(Count(*graph, Opcode::kExp), 1);
  EXPECT_EQ(Count(*graph, Opcode::kLog), 0);
}

const char* const kNegation =
    "func.func @main(%x: $T) -> $T { %y = stablehlo.negate %x : $T return %y : $T }";

TEST(Pipeline, DumpsReadableTextAndMarksEachPhase) {
  int graphs = 0;
  std::vector<std::string> phases;
  const auto dump = [&](const std::string& name, const std::string& text) {
    graphs += ReadProgram(text, name).ok() ? 1 : -100;
  };
  const auto end_phase = [&](const char* phase) { phases.emplace_back(phase); };
  Must(CompileToPlan(Parse(kNegation), kVectorTarget, {.dump = dump, .end_phase = end_phase}));
  EXPECT_GT(graphs, 10);
  for (const char* phase : {"fuse-rows", "assign-buffers", "schedule-kernels"}) {
    EXPECT_EQ(std::ranges::count(phases, phase), 1) << phase;
  }
}

TEST(Pipeline, DisablesOnlyOptionalPasses) {
  const Region graph = Parse(kNegation).main;
  EXPECT_TRUE(RunPasses(graph, kVectorTarget, {.disabled_passes = {"fuse-rows"}}).ok());
  EXPECT_TRUE(absl::IsInvalidArgument(
      RunPasses(graph, kVectorTarget, {.disabled_passes = {"inline"}}).status()));
}

TEST(Expand, RefusesMatricesPastItsLimit) {
  for (const char* op : {"stablehlo.cholesky %a : $T",
                         R"("stablehlo.triangular_solve"(%a, %a) {left_side = true,
         lower = true, unit_diagonal = false, transpose_a = #stablehlo<transpose NO_TRANSPOSE>}
         : ($T, $T) -> $T)"}) {
    const Program program =
        Parse(absl::StrCat("func.func @main(%a: $T) -> $T { %r = ", op, " return %r : $T }"),
              "tensor<1000000x1000000xf32>");
    const absl::Status status = ExpandOps(*program.main, kVectorTarget).status();
    EXPECT_TRUE(absl::IsResourceExhausted(status)) << status;
  }
}

TEST(Reachability, RefusesMergesThatWouldMakeACycle) {
  Reachability map;
  const int a = map.AddNode({});
  const int b = map.AddNode({});
  const int after_a = map.AddNode({a});
  const int after_b = map.AddNode({b});
  const int last = map.AddNode({a, after_a});
  EXPECT_FALSE(map.CanMerge(a, last));
  EXPECT_TRUE(map.CanMerge(a, after_b));

  map.Merge(b, after_a);
  EXPECT_TRUE(map.Reaches(a, after_b));
  EXPECT_FALSE(map.CanMerge(a, after_b));
  EXPECT_TRUE(map.CanMerge(last, after_b));
}

TEST(Reachability, NeverMergesAcrossWindows) {
  Reachability map;
  for (int i = 0; i <= Reachability::kWindow; ++i) map.AddNode({});
  EXPECT_TRUE(map.CanMerge(0, Reachability::kWindow - 1));
  EXPECT_FALSE(map.CanMerge(0, Reachability::kWindow));
}

TEST(Passes, GiveBackAGraphThatTheyLeaveAlone) {
  const Region graph = Build({{ElementType::kF32, {4, 8}}}, [](const Tensors& x) {
                         return Tensors{Reduce(x[0] * x[0], Opcode::kMaximum, {1})};
                       }).main;
  const RewriteRule keep = [](const Op&, const Tensors&, Builder&) { return std::nullopt; };
  EXPECT_EQ(Must(RewriteInsideOut(*graph, keep, AnyOp)), graph);
  EXPECT_EQ(Must(Simplify(*graph, /*fast_math=*/false)), graph);

  const RewriteRule in_reducer = [](const Op& op, const Tensors& x, Builder&) {
    return op.opcode == Opcode::kMaximum ? std::optional(Tensors{Min(x[0], x[1])}) : std::nullopt;
  };
  const Region changed = Must(RewriteInsideOut(*graph, in_reducer, AnyOp));
  EXPECT_EQ(changed->results[0].op->regions[0]->results[0].op->opcode, Opcode::kMinimum);
}

}  // namespace
}  // namespace tenon::test
