// What each kind of target chooses for an op, and that the schedules do as they are told.
#include "core/ir/strategy.h"

#include <set>

#include "core/ir/printer.h"
#include "core/ir/reducer.h"
#include "core/ir/rewrite.h"
#include "core/passes/expand/expansions.h"
#include "core/passes/scatter_layout.h"
#include "core/plan/explanation.h"
#include "tests/compiler/support.h"

namespace tenon::test {
namespace {

using enum ElementType;
using enum Strategy;
using Strategies = std::set<Strategy>;

Program Matmul(int64_t m, int64_t n, int64_t k) {
  return Build({{kF32, {m, k}}, {kF32, {k, n}}},
               [](const Tensors& x) -> Tensors { return {Dot(x[0], x[1], {{}, {}, {1}, {0}})}; });
}

Program TopK(int64_t length, int64_t k, int64_t rows = 4) {
  return Build({{kF32, {rows, length}}},
               [&](const Tensors& x) { return Emit(Opcode::kTopK, x, {{Attr::kK, k}}); });
}

Program ScatterAdd(int64_t updates) {
  return Build({{kF32, {100}}, {kI32, {updates}}, {kF32, {updates}}}, [](const Tensors& x) {
    return Emit(Opcode::kScatter, x, PicksAlongFirstAxis(1),
                {MakeReducer(*x[0].builder, Opcode::kAdd, kF32)});
  });
}

void AddStrategies(const Graph& graph, Strategies& strategies) {
  for (const auto& op : graph.ops) {
    if (op->attrs.Has(Attr::kStrategy)) strategies.insert(StrategyOf(*op));
    for (const Region& region : op->regions) AddStrategies(*region, strategies);
  }
}

Strategies Chosen(const Program& program, const Target& target = kVectorTarget) {
  Strategies strategies;
  AddStrategies(*Optimized(program, target), strategies);
  return strategies;
}

Target Retuned(Target target, const std::string& changes) {
  target.tuning = Must(Retune(target.tuning, changes));
  return target;
}

std::string Explained(const Program& program, const Target& target = kVectorTarget) {
  return Must(CompileToPlan(program, target, {.explain = true})).explanation->kernels[0].strategies;
}

TEST(CpuStrategy, AProductHasTilesUnlessItIsThinOrSmall) {
  EXPECT_EQ(Explained(Matmul(64, 64, 64)), "tiled (large enough to repay packing)");
  EXPECT_EQ(Explained(Matmul(1, 512, 512)), "reduction (too few rows for tiles)");
  EXPECT_EQ(Explained(Matmul(512, 1, 512)), "reduction (too few columns for tiles)");
  EXPECT_EQ(Explained(Matmul(512, 512, 2)), "reduction (too shallow for tiles)");
  EXPECT_EQ(Explained(Matmul(6, 6, 6)), "reduction (too small for tiles)");
  EXPECT_EQ(Explained(Matmul(64, 64, 64), Target{}), "reduction (no vectors for tiles)");
}

TEST(CpuStrategy, AProductOfFewRowsOrColumnsIsNotPacked) {
  EXPECT_EQ(Chosen(Matmul(2, 512, 512)), Strategies{kFewRows});
  EXPECT_EQ(Chosen(Matmul(512, 3, 36)), Strategies{kFewRows});
  EXPECT_EQ(Chosen(Matmul(8, 8, 32)), Strategies{kFewRows});
  EXPECT_EQ(Chosen(Matmul(16, 512, 512)), Strategies{kTiledProduct});
}

TEST(CpuStrategy, ASolvePutsMatricesOrRightHandSidesInLanes) {
  const auto solve = [](int64_t batch, int64_t sides) {
    return Build({{kF32, {batch, 9, 9}}, {kF32, {batch, 9, sides}}}, [](const Tensors& x) {
      return Emit(Opcode::kTriangularSolve, x, {{Attr::kLeftSide, 1}, {Attr::kTransposeA, 0}});
    });
  };
  EXPECT_EQ(Chosen(solve(100, 2)), Strategies{kMatricesInLanes});
  EXPECT_EQ(Chosen(solve(2, 100)), Strategies{kColumnsInLanes});
  EXPECT_FALSE(Chosen(solve(100, 2), kGpuTarget).contains(kMatricesInLanes));
}

TEST(CpuStrategy, ASortDependsOnItsRowsAndItsComparator) {
  EXPECT_EQ(Chosen(TopK(20, 3)), Strategies{kRankSort});
  EXPECT_EQ(Chosen(TopK(20, 3, /*rows=*/100)), Strategies{kSortingNetwork});
  EXPECT_EQ(Chosen(TopK(5000, 1)), Strategies{kReduction});
  EXPECT_EQ(Chosen(TopK(5000, 3)), Strategies{kInsertionSort});
  EXPECT_EQ(Chosen(TopK(5000, 4000)), Strategies{kRadixSort});
  const Program by_squares = Parse(R"(
    func.func @main(%x: $T) -> $T {
      %y = "stablehlo.sort"(%x) ({
        ^bb0(%a: tensor<f32>, %b: tensor<f32>):
          %c = stablehlo.multiply %a, %b : tensor<f32>
          %less = stablehlo.compare LT, %a, %c : (tensor<f32>, tensor<f32>) -> tensor<i1>
          stablehlo.return %less : tensor<i1>
      }) {dimension = 1 : i64} : ($T) -> $T
      return %y : $T
    })");
  EXPECT_EQ(Chosen(by_squares), Strategies{kMergeSort});
}

TEST(CpuStrategy, ALongScatteredSumTakesBlocks) {
  EXPECT_EQ(Chosen(ScatterAdd(1000)), Strategies{kScatter});
  EXPECT_EQ(Chosen(ScatterAdd(5000)), Strategies{kScatterInBlocks});
  // The reduction joins the copies that so many updates go to.
  EXPECT_EQ(Chosen(ScatterAdd(100000)), (Strategies{kReduction, kScatterInBlocks}));
}

TEST(GpuStrategy, ADeepProductIsCutIntoPartsThatHaveTiles) {
  EXPECT_EQ(Chosen(Matmul(256, 256, 256), kGpuTarget), Strategies{kTiledProduct});
  EXPECT_EQ(Chosen(Matmul(4, 256, 256), kGpuTarget), Strategies{kReduction});
  EXPECT_EQ(Chosen(Matmul(64, 64, 200000), kGpuTarget), (Strategies{kTiledProduct, kReduction}));
}

TEST(GpuStrategy, ASortMergesTheRunsThatFitSharedMemory) {
  EXPECT_EQ(Chosen(TopK(1000, 1000), kGpuTarget), Strategies{kBitonicSort});
  EXPECT_EQ(Chosen(TopK(9000, 9000), kGpuTarget), (Strategies{kBitonicSort, kMergePath}));
}

TEST(GpuStrategy, ASumOfWideRowsNeedsNoAtomics) {
  for (const int64_t rows : {2, 1000, 3'000'000}) {
    const Program sum =
        Build({{kF32, {100, 64}}, {kI32, {rows}}, {kF32, {rows, 64}}}, [](const Tensors& x) {
          return Emit(Opcode::kScatter, x, PicksAlongFirstAxis(2),
                      {MakeReducer(*x[0].builder, Opcode::kAdd, kF32)});
        });
    const Region graph = Optimized(sum, kGpuTarget);
    EXPECT_FALSE(HasOp(*graph, [](const Op& op) {
      return op.opcode == Opcode::kScatter && op.shape().type == kF32 &&
             StrategyOf(op) != kSortedScatter;
    }));
    EXPECT_EQ(Chosen(sum, kGpuTarget).contains(kRunSums), rows > 100);
    EXPECT_FALSE(Chosen(sum, kGpuTarget).contains(kMergePath));
    // Besides a few numbers for each row, no array as large as the updates.
    EXPECT_LT(Must(CompileToPlan(sum, kGpuTarget, {})).arena_bytes, rows * 32 + 65536);
  }
}

TEST(GpuStrategy, AScatterIntoSeveralArraysIsSorted) {
  EXPECT_EQ(Chosen(ScatterAdd(1000), kGpuTarget), Strategies{kScatter});
  const Program product =
      Build({{kC128, {100}}, {kI32, {50}}, {kC128, {50}}}, [](const Tensors& x) {
        return Emit(Opcode::kScatter, x, PicksAlongFirstAxis(1),
                    {MakeReducer(*x[0].builder, Opcode::kMultiply, kC128)});
      });
  EXPECT_TRUE(Chosen(product, kGpuTarget).contains(kSortedScatter));
}

TEST(Strategy, OtherOpsHaveOneOnEveryDevice) {
  const Shape matrix = {kF32, {64, 64}};
  const auto running_sum = [](const Tensors& x) {
    return Emit(Opcode::kCumulative, x, {{Attr::kDimension, 1}},
                {MakeReducer(*x[0].builder, Opcode::kAdd, kF32)});
  };
  const auto update = [](const Tensors& x) {
    return Emit(Opcode::kDynamicUpdateSlice, {x[0], x[1], x[2], x[2]});
  };
  const auto fft = [](const Tensors& x) {
    return Emit(Opcode::kFft, x, {{Attr::kFftType, 0}, {Attr::kFftLength, Dims{64}}});
  };
  for (const Target& target : {kVectorTarget, kGpuTarget}) {
    const auto chosen = [&](const Shapes& shapes, const auto& body) {
      return Chosen(Build(shapes, body), target);
    };
    EXPECT_EQ(chosen({matrix, matrix}, [](const Tensors& x) { return Tensors{Concatenate(x, 0)}; }),
              Strategies{kPieces});
    EXPECT_EQ(chosen({matrix}, running_sum), Strategies{kRunningTotals});
    EXPECT_EQ(chosen({matrix, {kF32, {2, 2}}, {kI32, {}}}, update), Strategies{kUpdate});
    EXPECT_TRUE(chosen({{kC64, {64, 64}}}, fft).contains(kStockham));
  }
}

TEST(Strategy, CanBeForcedWhereItCanRunTheOp) {
  const Target tiled = Retuned(kVectorTarget, "strategy=tiled");
  EXPECT_EQ(Explained(Matmul(1, 5, 3), tiled), "tiled (forced)");
  EXPECT_TRUE(Must(CompileToPlan(Matmul(1, 5, 3), tiled, {})).functions[0].is_subroutine);
  EXPECT_EQ(Chosen(TopK(20, 3), tiled), Strategies{kRankSort});
  EXPECT_EQ(Chosen(TopK(20, 3), Retuned(kVectorTarget, "strategy=radix-sort")),
            Strategies{kRadixSort});
  EXPECT_EQ(Chosen(TopK(5000, 3), Retuned(kVectorTarget, "strategy=rank-sort")),
            Strategies{kInsertionSort});
  EXPECT_EQ(Chosen(Matmul(64, 64, 2), Retuned(kGpuTarget, "strategy=tiled")),
            Strategies{kReduction});
}

TEST(Strategy, InAProgramThatIsReadIsChosenAfresh) {
  const std::string text = Print(*Optimized(Matmul(64, 64, 64)));
  ASSERT_NE(text.find("\"tiled\""), std::string::npos) << text;
  const Program edited = Parse(absl::StrReplaceAll(text, {{"\"tiled\"", "\"radix-sort\""}}));
  EXPECT_EQ(Chosen(edited), Strategies{kTiledProduct});
}

TEST(Strategy, LeavesAProgramItsOwnAttributeOfThatName) {
  EXPECT_EQ(Count(*Parse(R"(
    func.func @main(%x: $T) -> $T {
      %y = "stablehlo.add"(%x, %x) {strategy = [1, 2]} : ($T, $T) -> $T
      return %y : $T
    })")
                       .main,
                  Opcode::kAdd),
            1);
}

TEST(Tuning, MovesAThresholdAndRefusesNonsense) {
  EXPECT_EQ(Chosen(Matmul(64, 64, 64), Retuned(kVectorTarget, "min_tiled_rows=65")),
            Strategies{kReduction});
  for (const char* changes : {"rows=1", "min_rows", "min_rows=0", "min_rows=x",
                              "max_unrolled_reduction=1000000", "strategy=fast"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(Retune(kCpuTuning, changes).status())) << changes;
  }
}

}  // namespace
}  // namespace tenon::test
