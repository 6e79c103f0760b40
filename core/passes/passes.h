// The graph passes. Each takes a whole program's graph and handles its regions itself.
#pragma once

#include <functional>

#include "core/base/status.h"
#include "core/ir/graph.h"
#include "core/target/target.h"

namespace tenon {

// Replaces every call with its callee's ops, and branches in reducers and the like with selects.
absl::StatusOr<Region> InlineCalls(const Graph& graph);
// The same, but the composites that `is_claimed` accepts become custom calls.
absl::StatusOr<Region> InlineCallsBut(const Graph& graph,
                                      const std::function<bool(const Op&)>& is_claimed);

// Algebraic simplification, constant folding, and the removal of duplicate and dead ops, in one
// sweep. It also removes every computation on empty arrays, which later stages rely on.
absl::StatusOr<Region> Simplify(const Graph& graph, bool fast_math);

// Makes a loop over independent members, or a map, a loop over tiles that threads may share.
absl::StatusOr<Region> TileBatches(const Graph& graph, const Target& target);

// Runs a chain of products with large arrays between them, such as attention, tile by tile.
absl::StatusOr<Region> TileChains(const Graph& graph, const Target& target);

// Turns a select between an array and a sparse update of it into a masked update.
absl::StatusOr<Region> MaskUpdates(const Graph& graph);

// Adds a term that is zero but for a few places to a loop's total at those places alone.
absl::StatusOr<Region> AddSparseTermsInPlace(const Graph& graph);

// Rewrites the ops that have no kernel of their own, FFT apart, in terms of others. It also
// gives reductions, scans and scatters totals that are wide enough.
absl::StatusOr<Region> ExpandOps(const Graph& graph, const Target& target);

// Replaces each complex array with two real ones, and FFTs with real DFTs. A complex parameter or
// result of the graph becomes a real array with a last axis of 2, which has the same bytes.
absl::StatusOr<Region> SplitComplex(const Graph& graph, const Target& target);

// Makes the batch of small arrays their last axis, so that vectors run across it.
absl::StatusOr<Region> LayBatchesInLanes(const Graph& graph, const Target& target);

// Puts sorts, contractions and reductions into the forms that have kernels.
absl::StatusOr<Region> Legalize(const Graph& graph, const Target& target);

// Runs a few convolutions with large arrays between them band by band.
absl::StatusOr<Region> TileLayers(const Graph& graph, const Target& target);

// Lets the kernels of an attention end at the last key that its mask shows.
absl::StatusOr<Region> SkipTails(const Graph& graph);

// Cuts long ops into parts. For a GPU it also makes each sort a series of kernels.
absl::StatusOr<Region> SplitOps(const Graph& graph, const Target& target);
bool MayNeedSplitting(const Op& op, const Target& target);

// Drops unused loop state, hoists invariant ops and finds trip counts.
absl::StatusOr<Region> OptimizeLoops(const Graph& graph);

// Has a loop fill a stack in the order of the transpose that is its only use.
absl::StatusOr<Region> TransposeStacks(const Graph& graph);

// Folds transposes of a dot's operands and result into the dot.
absl::StatusOr<Region> FoldTransposes(const Graph& graph);

// Offers products packed copies of the operands that stay the same through a loop, or between runs.
absl::StatusOr<Region> PackOperands(const Graph& graph, const Target& target,
                                    const std::vector<bool>& is_donated);

// Records in each op with loops of its own how the target will run it, and why.
absl::StatusOr<Region> ChooseStrategies(const Graph& graph, const Target& target);

// Decides which values go to memory, and wraps each in a fusion with the ops that are computed on
// the way to it. Afterwards all arithmetic is inside fusions.
absl::StatusOr<Region> FuseProducers(const Graph& graph, const Target& target);

// Merges fusions that can share one loop nest into a fusion of several results.
absl::StatusOr<Region> FuseOutputs(const Graph& graph);

// Groups fusions whose rows depend on one another's alone, so that rows stay in cache.
absl::StatusOr<Region> FuseRows(const Graph& graph, const Target& target);

}  // namespace tenon
