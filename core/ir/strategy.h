// The ways in which an op with loops of its own can run. A target chooses one for each such op,
// before fusion, and records it in the op. Passes and schedules read it there.
#pragma once

#include <optional>

#include "core/ir/graph.h"

namespace tenon {

// X(identifier, name, op, reads, fusing). The first row for an op is what it gets if the target
// makes no other choice. For each of its rows, a kind of device defines Emit<identifier>.
// clang-format off
#define TENON_COMMON_STRATEGIES(X) \
  X(Pieces, "pieces", kConcatenate, kOnce, kInRows) \
  X(Reduction, "reduction", kReduce, kAtEachStep, kWithEpilogueInRows) \
  X(RunningTotals, "running-totals", kCumulative, kAtEachStep, kWithEpilogueInRows) \
  X(Scatter, "scatter", kScatter, kOnce, kAlone) \
  X(Stockham, "stockham", kDft, kOnce, kAlone) \
  X(TiledProduct, "tiled", kDot, kForEachBlock, kWithEpilogue) \
  X(Update, "update", kDynamicUpdateSlice, kOnce, kAlone)
#define TENON_CPU_STRATEGIES(X) \
  X(Depthwise, "depthwise", kConvolution, kInPatches, kWithEpilogue) \
  X(FewRows, "few-rows", kDot, kLargerOnce, kWithEpilogue) \
  X(InsertionSort, "insertion-sort", kSortOrder, kOnce, kAlone) \
  X(MatricesInLanes, "matrices-in-lanes", kFactor, kOnce, kAlone) \
  X(ColumnsInLanes, "columns-in-lanes", kFactor, kAtEachStep, kAlone) \
  X(MergeSort, "merge-sort", kSortOrder, kAtEachComparison, kAlone) \
  X(RadixSort, "radix-sort", kSortOrder, kOnce, kAlone) \
  X(RankSort, "rank-sort", kSortOrder, kOnce, kAlone) \
  X(ScatterInBlocks, "scatter-in-blocks", kScatter, kOnce, kAlone) \
  X(SortingNetwork, "sorting-network", kSortOrder, kOnce, kAlone) \
  X(Winograd, "winograd", kConvolution, kInPatches, kWithEpilogue)
#define TENON_GPU_STRATEGIES(X) \
  X(BitonicSort, "bitonic-sort", kSortRuns, kOnceIfKeys, kAlone) \
  X(MatrixUnits, "matrix-units", kDot, kForEachBlock, kWithEpilogue) \
  X(ReductionOfScores, "reduction-of-scores", kReduce, kOnce, kWithEpilogue) \
  X(MergePath, "merge-path", kSortRuns, kAtEachComparison, kAlone) \
  X(RunSums, "run-sums", kSumRuns, kOnce, kAlone) \
  X(SortedScatter, "sorted-scatter", kScatter, kOnce, kAlone)
#define TENON_STRATEGIES(X) TENON_COMMON_STRATEGIES(X) TENON_CPU_STRATEGIES(X) TENON_GPU_STRATEGIES(X)
// clang-format on

enum class Strategy : uint8_t {
#define TENON_STRATEGY_ENUMERATOR(identifier, ...) k##identifier,
  TENON_STRATEGIES(TENON_STRATEGY_ENUMERATOR)
#undef TENON_STRATEGY_ENUMERATOR
};

struct StrategyInfo {
  // How often it reads an element of an operand, and so computes a producer that is fused into it.
  enum class Reads : uint8_t {
    kOnce,
    kOnceIfKeys,  // With a comparator, at each comparison.
    kAtEachStep,
    kAtEachComparison,
    kForEachBlock,  // Of the other operand.
    kInPatches,     // Each pixel for a few patches of results.
    kLargerOnce,    // The operand with a product's shorter side, at each step.
  };
  // Whether elementwise ops may follow it in its fusion, and whether it can run one row at a time.
  enum class Fusing : uint8_t { kAlone, kWithEpilogue, kInRows, kWithEpilogueInRows };

  bool takes_epilogue() const {
    return fusing == Fusing::kWithEpilogue || fusing == Fusing::kWithEpilogueInRows;
  }
  bool runs_in_rows() const {
    return fusing == Fusing::kInRows || fusing == Fusing::kWithEpilogueInRows;
  }

  const char* name;
  Opcode opcode;
  Reads reads;
  Fusing fusing;
};

const StrategyInfo& InfoOf(Strategy strategy);
std::optional<Strategy> StrategyNamed(absl::string_view name);
std::optional<Strategy> FirstStrategyFor(Opcode opcode);

// For an op that has one recorded.
Strategy StrategyOf(const Op& op);

}  // namespace tenon
