// Which products get packed copies, dot instructions, Winograd's method and loops over tiles.
#include "core/target/products.h"

#include "core/ir/rewrite.h"
#include "core/ir/strategy.h"
#include "tests/compiler/support.h"

namespace tenon::test {
namespace {

using enum ElementType;

const DotAxes kMatmul = {{}, {}, {1}, {0}};

Target Keeping() {
  Target target = kVectorTarget;
  target.keeps_copies = true;
  return target;
}

Program Matmul(const Shape& lhs, const Shape& rhs, ElementType result) {
  return Build({lhs, rhs}, [&](const Tensors& x) {
    Attributes attrs;
    kMatmul.WriteTo(attrs);
    return Emit(Opcode::kDot, {Convert(x[0], result), Convert(x[1], result)}, attrs);
  });
}

Program Layer(int64_t rows, ElementType weights = kF32) {
  return Matmul({kF32, {rows, 256}}, {weights, {256, 512}}, kF32);
}

size_t KeptCopies(const Program& program, const Target& target = Keeping()) {
  return Must(CompileToPlan(program, target, {.verify_each_pass = true})).kept_copies.size();
}

TEST(Packing, WeightsAreKeptWhereThatSavesEnough) {
  EXPECT_EQ(KeptCopies(Layer(16)), 1);
  EXPECT_EQ(KeptCopies(Layer(16), kVectorTarget), 0);
  EXPECT_EQ(KeptCopies(Layer(1)), 0);
  EXPECT_EQ(KeptCopies(Layer(2048)), 0);
}

TEST(Packing, ProgramsForAnyNumberOfRowsReadOneCopy) {
  const auto recipe = [](int64_t rows) {
    return Must(CompileToPlan(Layer(rows), Keeping(), {})).kept_copies.at(0).recipe;
  };
  for (int64_t rows = 12; rows < 50; ++rows) EXPECT_EQ(recipe(rows), recipe(64)) << rows;
}

TEST(Packing, NarrowWeightsAreNeverKeptWider) {
  EXPECT_EQ(KeptCopies(Layer(16, kBF16)), 0);
  const Plan plan = Must(CompileToPlan(Layer(1, kI4), Keeping(), {}));
  ASSERT_EQ(plan.kept_copies.size(), 1);
  EXPECT_EQ(plan.slots[plan.kept_copies[0].copy].size, 256 * 512 / 2);
}

TEST(Packing, ADonatedArgumentIsNotKept) {
  Program program = Layer(16);
  program.signature.parameters[1].donated = true;
  EXPECT_EQ(KeptCopies(program), 0);
}

TEST(Packing, ALoopsWeightsArePackedBeforeIt) {
  const Region graph =
      Optimized(Build({{kF32, {6, 128}}, {kF32, {128, 128}}}, [](const Tensors& x) {
        return CountedLoop(100, x, [](Tensor, const Tensors& now) -> Tensors {
          return {Dot(now[0], now[1], kMatmul), now[1]};
        });
      }));
  const Op& loop = **std::ranges::find_if(graph->ops, [](const auto& op) { return IsLoop(*op); });
  EXPECT_EQ(Count(*loop.regions[1], Opcode::kPacked), 1);
  EXPECT_EQ(Count(*loop.regions[1], Opcode::kTranspose), 0);
}

TEST(Packing, ADumpCompilesAgainWithoutTrustingItsCopies) {
  const Program dump = Parse(Print(*Optimized(Layer(16), Keeping())));
  EXPECT_EQ(Count(*dump.main, Opcode::kKeep), 1);
  EXPECT_EQ(Count(*Optimized(dump), Opcode::kPacked), 0);
}

std::optional<TenonDotKind> KindFor(ElementType factors, ElementType result, uint64_t kinds) {
  Target target = kVectorTarget;
  target.dot_kinds = kinds;
  const Plan plan =
      Must(CompileToPlan(Matmul({factors, {64, 64}}, {factors, {64, 64}}, result), target, {}));
  for (const Function& function : plan.functions) {
    for (const TenonInstruction& instruction : function.instructions) {
      if (instruction.opcode == TENON_OP_DOT)
        return static_cast<TenonDotKind>(instruction.immediate);
    }
  }
  return std::nullopt;
}

TEST(DotInstructions, AreUsedOnlyWhereAPluginOffersThem) {
  constexpr uint64_t kAll = 7, kPairs = 1 << TENON_DOT_I16;
  EXPECT_EQ(KindFor(kI8, kI32, kAll), TENON_DOT_U8_I8);
  EXPECT_EQ(KindFor(kI8, kI32, kPairs), TENON_DOT_I16);
  EXPECT_EQ(KindFor(kI8, kI32, 0), std::nullopt);
  EXPECT_EQ(KindFor(kU16, kI32, kAll), std::nullopt);
  EXPECT_EQ(KindFor(kBF16, kF32, kAll), TENON_DOT_BF16);
  EXPECT_EQ(KindFor(kBF16, kF32, kPairs), std::nullopt);
  EXPECT_EQ(KindFor(kF16, kF32, kAll), std::nullopt);
}

bool TakesWinograd(int features, int stride, const char* precision) {
  const Program program = Parse(absl::StrReplaceAll(R"(
    func.func @main(%x: tensor<1x58x58x$Fxf32>, %w: tensor<3x3x$Fx$Fxf32>) -> tensor<1x$Nx$Nx$Fxf32> {
      %y = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
          window = {stride = [$S, $S]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64,
          precision_config = [#stablehlo<precision $P>, #stablehlo<precision $P>]}
          : (tensor<1x58x58x$Fxf32>, tensor<3x3x$Fx$Fxf32>) -> tensor<1x$Nx$Nx$Fxf32>
      return %y : tensor<1x$Nx$Nx$Fxf32>
    })",
                                                    {{"$F", std::to_string(features)},
                                                     {"$N", std::to_string(56 / stride)},
                                                     {"$S", std::to_string(stride)},
                                                     {"$P", precision}}));
  return HasOp(*Optimized(program), [](const Op& op) {
    return op.opcode == Opcode::kConvolution && StrategyOf(op) == Strategy::kWinograd;
  });
}

TEST(Winograd, NeedsManyFeaturesAndNoStrideAndLessThanTheHighestPrecision) {
  EXPECT_TRUE(TakesWinograd(64, 1, "DEFAULT"));
  EXPECT_FALSE(TakesWinograd(8, 1, "DEFAULT"));
  EXPECT_FALSE(TakesWinograd(64, 2, "DEFAULT"));
  EXPECT_FALSE(TakesWinograd(64, 1, "HIGHEST"));
}

int LoopsOfChain(int64_t length, int64_t depth, bool returns_scores = false) {
  const Program program = Build(Shapes(3, {kF32, {length, depth}}), [&](const Tensors& x) {
    const Tensor scores = Apply(Opcode::kExp, {Dot(x[0], x[1], {{}, {}, {1}, {1}})});
    const Tensor mixed = Dot(scores, x[2], kMatmul);
    return returns_scores ? Tensors{mixed, scores} : Tensors{mixed};
  });
  return Count(*Optimized(program), Opcode::kWhile);
}

TEST(Chains, RunInTilesIfTheirScoresAreLargeAndNeedNotBeStored) {
  EXPECT_GT(LoopsOfChain(2048, 64), 0);
  EXPECT_EQ(LoopsOfChain(2048, 64, /*returns_scores=*/true), 0);
  EXPECT_EQ(LoopsOfChain(128, 16), 0);
  EXPECT_EQ(LoopsOfChain(2048, 1024), 0);
}

}  // namespace
}  // namespace tenon::test
