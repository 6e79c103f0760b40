// The strategies that a CPU chooses.
#include <algorithm>

#include "c_api/tenon_kernel.h"
#include "core/ir/ops/factorization.h"
#include "core/ir/ops/views.h"
#include "core/ir/reducer.h"
#include "core/target/accuracy.h"
#include "core/target/choice.h"
#include "core/target/products.h"
#include "core/target/winograd.h"

namespace tenon::cpu {
namespace {

using enum Strategy;

// Whether the op is a convolution whose input and result both end in the same spatial axis.
bool EndsInPixels(const Op& op) {
  if (op.opcode != Opcode::kConvolution || op.shape().rank() == 2) return false;
  const int64_t last = op.shape().rank() - 1;
  return op.attrs.Ints(Attr::kInputAxes).back() == last &&
         op.attrs.Ints(Attr::kOutputAxes).back() == last;
}

const char* ObstacleToTiles(const Op& op, const Target& target) {
  const Tuning& tuning = target.tuning;
  const ProductSizes sizes = ProductSizesOf(op);
  const bool is_transposed = ReducesLastAxis(op, 1);
  if (sizes.m < tuning.min_tiled_rows) return "too few rows for tiles";
  if (sizes.n < tuning.min_tiled_columns) return "too few columns for tiles";
  // Each row of tiles has a cost of its own, which a few short terms do not repay, and a result
  // that ends in pixels would have to be transposed.
  constexpr int64_t kMaxNarrowColumns = 32, kLeastPixels = 16;
  // A vector that spans several rows must shuffle the left operand for each term.
  const int64_t shuffles = sizes.k * (LanesOf(op.shape().type, target) / sizes.n);
  const bool is_narrow = sizes.n <= kMaxNarrowColumns && sizes.n % 4 == 0 && !is_transposed &&
                         shuffles <= 2 * kMaxUnrolledTerms;
  const bool fills_vectors = EndsInPixels(op) ? op.shape().dims.back() >= kLeastPixels : is_narrow;
  if (sizes.k < 4 || (sizes.k <= kMaxUnrolledTerms && fills_vectors))
    return "too shallow for tiles";
  const bool reduces_quickly = sizes.k <= kMaxUnrolledTerms && sizes.n >= 8 && !is_transposed;
  const int64_t least = reduces_quickly ? tuning.min_shallow_tiled_volume : tuning.min_tiled_volume;
  return sizes.volume() < static_cast<double>(least) ? "too small for tiles" : nullptr;
}

// The bounds were measured on two Zen 3 cores.
bool SuitsFewRows(const Op& op, const Target& target) {
  // With fewer, the totals are most of the work, and a reduction unrolls its terms.
  constexpr int64_t kLeastDepth = kMaxUnrolledTerms + 1;
  // Vectors along the depth load the smaller operand at each step. Beyond so many rows that needs
  // the first cache. Beyond the second number it needs the second, and must lie along the depth
  // too.
  constexpr int64_t kMaxUncachedRows = 6, kMaxStridedRows = 3, kCachedBytes = 16 << 10;
  const ProductSizes sizes = ProductSizesOf(op);
  const auto [rows, columns] = std::minmax(sizes.m, sizes.n);
  if (rows > target.tuning.max_unpacked_rows || sizes.k < kLeastDepth) return false;
  const int larger = LargerOperand(sizes);
  if (!LiesAlongDepth(op, larger)) return sizes.k <= kMaxF32Terms || columns >= 64;
  const int64_t bytes = rows * sizes.k * ByteSize(op.shape().type);
  if (rows > kMaxUncachedRows && bytes > kCachedBytes) return false;
  if (rows > kMaxStridedRows && bytes > target.cache_bytes / 2) return false;
  return rows <= kMaxStridedRows || LiesAlongDepth(op, 1 - larger) || OrderForSmallerOperand(op);
}

bool SuitsWinograd(const Op& op, const Tuning& tuning) {
  // Smaller ones do not repay the time to compile it.
  constexpr double kLeastMultiplications = 1 << 22;
  // Each point's terms are one chain, and a task may hold all the transformed weights.
  constexpr int64_t kMaxDepth = 1024, kMaxWeights = 1 << 18;
  // Of the multiplications, which patches that stick out of an odd side add to.
  constexpr double kMaxShare = 0.65;
  const ProductSizes sizes = winograd::SizesOf(op);
  const double multiplications = winograd::kPoints * sizes.volume();
  return std::min(sizes.n, sizes.k) >= tuning.min_winograd_features &&
         sizes.m >= tuning.min_winograd_patches && multiplications >= kLeastMultiplications &&
         sizes.k <= kMaxDepth && sizes.k * sizes.n <= kMaxWeights &&
         multiplications <= kMaxShare * ProductSizesOf(op).volume();
}

// Whether each feature of the result comes from the same one of the input, on the last axis.
bool IsDepthwise(const Op& op) {
  constexpr int64_t kMaxUnrolledTaps = 9;
  if (op.opcode != Opcode::kConvolution || op.shape().rank() < 3) return false;
  const ConvAxes axes = ConvAxes::Of(op);
  const int64_t last = op.shape().rank() - 1;
  return axes.input[1] == last && axes.output[1] == last && axes.output.back() == last - 1 &&
         axes.feature_groups == op.shape().dims.back() && axes.feature_groups > 1 &&
         op.operands[0].dims().back() == axes.feature_groups &&
         op.operands[1].dims()[axes.kernel.back()] <= kMaxUnrolledTaps;
}

Choice ChooseForProduct(const Op& op, const Target& target) {
  if (target.vector_bytes == 0) return ChooseTiles("no vectors for tiles", /*can_tile=*/false);
  if (DotKindOf(op)) return {kTiledProduct, "dot instructions take its factors"};
  if (IsDepthwise(op)) {
    if (2 * op.shape().dims.back() < LanesOf(op.shape().type, target))
      return {kReduction, "too few features for a vector", {kDepthwise}};
    return {kDepthwise, "its features fill vectors", {kReduction}};
  }
  const bool has_patches = winograd::Applies(op);
  if (has_patches && SuitsWinograd(op, target.tuning)) {
    return {kWinograd, "many features and patches", {kReduction, kTiledProduct}};
  }
  Choice choice = IsPacked(op.operands[1])
                      ? Choice{kTiledProduct, "its right operand is packed beforehand"}
                      : ChooseTiles(ObstacleToTiles(op, target), /*can_tile=*/true);
  if (has_patches) choice.others.push_back(kWinograd);
  if (IsPacked(op.operands[1])) return choice;
  const ProductSizes sizes = ProductSizesOf(op);
  const int64_t rows = std::min(sizes.m, sizes.n);
  if (rows < 2 || rows > 2 * target.tuning.max_unpacked_rows) return choice;
  if (SuitsFewRows(op, target)) {
    return {kFewRows, "a total for each fits the registers", {kReduction, kTiledProduct}};
  }
  choice.others.push_back(kFewRows);
  return choice;
}

Choice ChooseForSort(const Op& op, const Target& target) {
  constexpr int64_t kMinNetworkRows = 16;
  if (!op.regions.empty()) return {kMergeSort, "its comparator compares no plain key"};
  const int64_t length = op.operands[0].dims().back();
  const int64_t wanted = op.shape().dims.back();
  const std::vector<Strategy> for_keys = {kInsertionSort, kMergeSort, kRadixSort, kSortingNetwork};
  const bool fills_lanes =
      target.vector_bytes > 0 && op.shape().elements() >= kMinNetworkRows * wanted;
  if (wanted <= target.tuning.max_inserted_keys && (fills_lanes ? 64 : 8) * wanted <= length &&
      length > TENON_MAX_LANES) {
    return {kInsertionSort, "few keys of a row are wanted", for_keys};
  }
  if (fills_lanes && length <= target.tuning.max_network_keys) {
    return {kSortingNetwork, "many short rows", for_keys};
  }
  if (length <= TENON_MAX_LANES) {
    if (target.vector_bytes == 0) return {kMergeSort, "short rows, and no vectors", for_keys};
    return {kRankSort, "a row fits one vector", for_keys};
  }
  return {kRadixSort, "long rows of keys", for_keys};
}

}  // namespace

bool KeepsLayoutOfConvolution(const Op& op, const Target& target) {
  return EndsInPixels(op) && ChooseForProduct(op, target).strategy != kTiledProduct;
}

// A deep dot with a small result has no other work to share among threads.
int64_t Parts(const Op& op) {
  constexpr int64_t kPartDepth = 4096, kLeastParts = 4, kMostResults = 1024;
  if (op.opcode != Opcode::kDot || op.operands[0].type() != op.shape().type) return 1;
  const ProductSizes sizes = ProductSizesOf(op);
  const bool is_small =
      sizes.batch == 1 && std::min(sizes.m, sizes.n) > 1 && sizes.m * sizes.n <= kMostResults;
  return is_small && sizes.k >= kLeastParts * kPartDepth ? sizes.k / kPartDepth : 1;
}

// The bounds were measured against OpenBLAS on two Zen 3 cores.
std::optional<Choice> ChooseLanes(const TenonClaim& claim, const Target& target) {
  // The expansion of so small a triangle is a few ops, which fuse with their neighbours.
  constexpr int64_t kMaxExpandedSteps = 2;
  // Matrices in lanes stay in the second cache, and each lane that has one repays so many steps.
  constexpr int64_t kMaxLaneElements = 64 * 64, kStepsPerLane = 12;
  // Panels of a solve stay in that cache, and one thread does for a factorisation.
  constexpr int64_t kMaxSolvedRows = 2048, kMaxFactoredRows = 512;
  const int64_t lanes = target.vector_bytes / ByteSize(static_cast<ElementType>(claim.type));
  const int64_t steps = StepsOf(claim);
  const int64_t elements = claim.rows * claim.columns;
  const bool is_solve = claim.op == TENON_CLAIM_TRIANGULAR_SOLVE;
  const bool is_triangle = is_solve || claim.op == TENON_CLAIM_CHOLESKY;
  if (lanes < 2 || (is_triangle && steps <= kMaxExpandedSteps)) return std::nullopt;
  if (is_solve && steps <= kMaxSolvedRows && elements / steps >= std::min(2 * lanes, claim.batch)) {
    return Choice{kColumnsInLanes, "its right-hand sides fill more lanes"};
  }
  // For an SVD, Jacobi's method takes several times the work of LAPACK's.
  const int64_t per_lane = claim.op == TENON_CLAIM_SVD ? kStepsPerLane / 3 : kStepsPerLane;
  const int64_t used = std::min(lanes, claim.batch);
  if (steps <= per_lane * used &&
      std::max(elements, steps * steps) <= kMaxLaneElements * used / lanes) {
    return Choice{kMatricesInLanes, "small matrices"};
  }
  const bool is_square_lu = claim.op == TENON_CLAIM_LU && claim.rows == claim.columns;
  if ((is_triangle || is_square_lu) && steps <= (is_solve ? kMaxSolvedRows : kMaxFactoredRows)) {
    return Choice{kColumnsInLanes, "matrices that fill vectors"};
  }
  return std::nullopt;
}

bool IsCostly(const Graph& reducer) {
  constexpr double kLeastWork = 20;
  double work = 0;
  for (const auto& op : reducer.ops) work += ElementWork(*op);
  return work >= kLeastWork;
}

// Chunks give vectors and threads work that is apart, for one more combination of each element. A
// sum of floats stays one chain.
int64_t ScanChunk(const Shape& shape, int64_t axis, const Graph& reducer) {
  constexpr int64_t kLeastCostlyElements = 16384, kLeastCheapLength = 131072, kCheapChunk = 8192;
  const int64_t length = shape.dims[axis];
  if (IsCostly(reducer)) {
    const bool pays = shape.elements() >= kLeastCostlyElements && shape.elements() < 16 * length;
    return pays ? kMaxRoundingChain : 0;
  }
  const bool pays = length >= kLeastCheapLength && shape.elements() == length;
  return pays && !RoundsTotals(reducer) ? kCheapChunk : 0;
}

std::optional<Choice> Choose(const Op& op, const Target& target) {
  if (op.opcode == Opcode::kFactor) return ChooseLanes(MatrixClaimOf(op), target);
  if (IsProduct(op)) return ChooseForProduct(op, target);
  if (op.opcode == Opcode::kSortOrder) return ChooseForSort(op, target);
  if (op.opcode != Opcode::kScatter || !IsF32Sum(*op.regions[0])) return std::nullopt;
  if (!IsLongScatteredSum(op)) return Choice{kScatter, "", {kScatterInBlocks}};
  return Choice{kScatterInBlocks, "one chain would lose digits", {kScatter}};
}

}  // namespace tenon::cpu
