// What each fusion pass, and each pass that prepares for them, makes of a small graph.
#include "core/ir/fusion.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "core/passes/passes.h"
#include "tests/compiler/support.h"

namespace tenon::test {
namespace {

using enum ElementType;

const Shape kMatrix = {kF32, {256, 512}};
const Shape kSquare = {kF32, {256, 256}};

// The ops in order, with those of each fusion in brackets: "[exponential reduce] [divide]".
std::string Outline(const Graph& graph) {
  std::vector<std::string> words;
  for (const auto& op : graph.ops) {
    if (op->kind() == OpKind::kSource) continue;
    const bool is_fusion = op->opcode == Opcode::kFusion || op->opcode == Opcode::kRowFusion;
    words.push_back(is_fusion
                        ? absl::StrCat("[", Outline(*op->regions[0]), "]")
                        : std::string(absl::StripPrefix(InfoOf(op->opcode).name, "stablehlo.")));
  }
  return absl::StrJoin(words, " ");
}

Region WithProducers(const Program& program) {
  return Must(FuseProducers(*Must(ChooseStrategies(*program.main, kVectorTarget)), kVectorTarget));
}
Region WithOutputs(const Program& program) { return Must(FuseOutputs(*WithProducers(program))); }
Region WithRows(const Program& program, const Target& target = kVectorTarget) {
  return Must(FuseRows(*WithOutputs(program), target));
}

Tensor Tanh(Tensor x) { return Apply(Opcode::kTanh, {x}); }
Tensor Matmul(Tensor a, Tensor b) { return Dot(a, b, {{}, {}, {1}, {0}}); }

// Divides by the sums along an axis.
Program Normalized(const Shape& shape, int64_t axis) {
  return Build({shape}, [&](const Tensors& x) -> Tensors {
    return {x[0] / Broadcast(Reduce(x[0], Opcode::kAdd, {axis}), shape.dims, {1 - axis})};
  });
}

TEST(FuseProducers, RecomputesACheapValueAndStoresACostlyOne) {
  const auto used_twice = [](Tensor (*produce)(Tensor)) {
    return Build({kMatrix}, [&](const Tensors& x) -> Tensors {
      const Tensor y = produce(x[0]);
      return {Reduce(y, Opcode::kAdd, {0}), Reduce(y, Opcode::kAdd, {1})};
    });
  };
  EXPECT_EQ(Outline(*WithProducers(used_twice([](Tensor x) { return x * x; }))),
            "[multiply reduce] [multiply reduce]");
  EXPECT_EQ(Outline(*WithProducers(used_twice(Tanh))), "[tanh] [reduce] [reduce]");
}

TEST(FuseProducers, ComputesAnOperandWhilePackingUnlessItIsPackedOften) {
  const auto with_columns = [](int64_t columns) {
    return Build({kSquare, {kF32, {256, columns}}},
                 [](const Tensors& x) -> Tensors { return {Matmul(Tanh(x[0]), x[1])}; });
  };
  EXPECT_EQ(Outline(*WithProducers(with_columns(64))), "[tanh dot_general]");
  EXPECT_EQ(Outline(*WithProducers(with_columns(2048))), "[tanh] [dot_general]");
}

TEST(FuseOutputs, GivesAProductItsEpilogueButNotAConcatenation) {
  const auto then_tanh = [](Tensor (*hero)(Tensor)) {
    return Build({kSquare}, [&](const Tensors& x) -> Tensors { return {Tanh(hero(x[0]))}; });
  };
  EXPECT_EQ(Outline(*WithOutputs(then_tanh([](Tensor x) { return Matmul(x, x); }))),
            "[dot_general tanh]");
  EXPECT_EQ(Outline(*WithOutputs(then_tanh([](Tensor x) { return Concatenate({x, x}, 0); }))),
            "[concatenate] [tanh]");
}

TEST(FuseOutputs, JoinsSiblingsThatReadOneArrayInStep) {
  const Program program = Build({kSquare}, [](const Tensors& x) -> Tensors {
    return {Tanh(x[0]), x[0] * x[0], Transpose(x[0], {1, 0})};
  });
  EXPECT_EQ(Outline(*WithOutputs(program)), "[tanh multiply] [transpose]");
}

TEST(FuseRows, JoinsStagesWhoseRowsNeedNoOthers) {
  const Region by_rows = WithRows(Normalized(kMatrix, 1));
  EXPECT_EQ(Outline(*by_rows), "[[reduce] [broadcast_in_dim divide]]");
  EXPECT_EQ(by_rows->results[0].op->attrs.Int(Attr::kRows), 256);
  EXPECT_EQ(Outline(*WithRows(Normalized(kMatrix, 0))), "[reduce] [broadcast_in_dim divide]");
}

TEST(FuseRows, GivesEqualStagesOneResult) {
  const Program twins = Build({{kF32, {8, 8}}}, [](const Tensors& x) -> Tensors {
    const Tensor joined = Concatenate({x[0], x[0]}, 0);
    return {Transpose(joined, {1, 0}), Transpose(joined, {1, 0})};
  });
  const Region fused = WithRows(twins);
  EXPECT_EQ(Outline(*fused), "[[concatenate] [transpose]]");
  EXPECT_EQ(fused->results[0], fused->results[1]);
}

TEST(FuseRows, LeavesAFewLongRowsToAllThreads) {
  for (const Target& target : {kVectorTarget, kGpuTarget}) {
    EXPECT_EQ(Outline(*WithRows(Normalized({kF32, {2, 1 << 20}}, 1), target)),
              "[reduce] [broadcast_in_dim divide]");
  }
}

TEST(FuseRows, KeepsTheColumnsOfAReductionInVectors) {
  const Program spread = Build({{kF32, {272, 8, 8, 40}}}, [](const Tensors& x) -> Tensors {
    const Tensor sum = Reduce(x[0], Opcode::kAdd, {0});
    return {sum, Reduce(x[0] * x[0], Opcode::kAdd, {0}) / sum};
  });
  const Region fused = WithRows(spread);
  ASSERT_EQ(Outline(*fused), "[[reduce] [multiply reduce divide]]");
  const int64_t columns_per_row = 8 * 8 * 40 / fused->results[0].op->attrs.Int(Attr::kRows);
  EXPECT_GE(columns_per_row, kVectorTarget.tuning.min_row_elements);
}

TEST(RowGranularities, FollowEitherOperandOfAProduct) {
  const Program program = Build({{kF32, {32}}, {kF32, {100, 32}}}, [](const Tensors& x) -> Tensors {
    return {Dot(x[0], x[1], {{}, {}, {0}, {1}})};
  });
  EXPECT_EQ(RowGranularities(*program.main), (Dims{1, 100}));
}

TEST(Legalize, WidensFactorsAndUnrollsATinyReduction) {
  const Program program =
      Build({{kBF16, {8, 8}}, {kF32, {100, 2}}}, [](const Tensors& x) -> Tensors {
        return {Matmul(x[0], x[0]), Reduce(x[1], Opcode::kAdd, {1})};
      });
  const Region legal = Must(Legalize(*program.main, kVectorTarget));
  EXPECT_EQ(legal->results[0].op->operands[0].type(), kF32);
  EXPECT_EQ(Count(*legal, Opcode::kReduce), 0);
}

TEST(FoldTransposes, LeavesOnlyTheDot) {
  const Program program = Build({kSquare, kSquare}, [](const Tensors& x) -> Tensors {
    return {Transpose(Matmul(Transpose(x[0], {1, 0}), x[1]), {1, 0})};
  });
  EXPECT_EQ(Outline(*Must(FoldTransposes(*program.main))), "dot_general");
}

TEST(SplitOps, CutsALongSumOnceAndAShortOneNever) {
  const auto reductions = [](int64_t length, const Target& target) {
    const Program sum = Build({{kF32, {length}}}, [](const Tensors& x) -> Tensors {
      return {Reduce(x[0], Opcode::kAdd, {0})};
    });
    return Count(*Optimized(sum, target), Opcode::kReduce);
  };
  for (const Target& target : {kVectorTarget, kGpuTarget}) {
    EXPECT_EQ(reductions(1000, target), 1);
    EXPECT_EQ(reductions(1 << 22, target), 2);
  }
}

}  // namespace
}  // namespace tenon::test
