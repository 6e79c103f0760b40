// The parts and strategies that a GPU chooses. A result has at most one group of threads, so an op
// with few results and many terms is cut into parts.
#include "core/target/gpu.h"

#include "core/ir/reducer.h"
#include "core/ir/scatter_windows.h"
#include "core/target/accuracy.h"
#include "core/target/choice.h"
#include "core/target/matrix_units.h"

namespace tenon::gpu {
namespace {

using enum Strategy;

// So many take a thread a fraction of the two seconds after which a driver may reset a GPU.
constexpr int64_t kMaxStepsOfThread = int64_t{1} << 18;
constexpr int64_t kMinTiledDepth = 4;
constexpr int64_t kElementsOfTypicalTile = int64_t{64} * 64;

const char* ObstacleToTiles(const ProductSizes& sizes, const Tuning& tuning) {
  if (sizes.m < tuning.min_tiled_rows) return "too few rows for tiles";
  if (sizes.n < tuning.min_tiled_columns) return "too few columns for tiles";
  if (sizes.k < kMinTiledDepth) return "too shallow for tiles";
  const bool is_small = sizes.m * sizes.n < tuning.min_tiled_elements ||
                        static_cast<double>(sizes.batch) * sizes.volume() <
                            static_cast<double>(tuning.min_tiled_volume);
  return is_small ? "too small for tiles" : nullptr;
}

Choice ChooseForProduct(const Op& op, const Target& target) {
  if (UnitOf(op, target)) return {kMatrixUnits, "matrix units take its factors"};
  const ProductSizes sizes = ProductSizesOf(op);
  if (sizes.k > 4 * kMaxF32Terms) return ChooseTiles("tiles would lose digits", /*can_tile=*/false);
  return ChooseTiles(ObstacleToTiles(sizes, target.tuning), sizes.k >= kMinTiledDepth);
}

Choice ChooseForSort(const Op& op) {
  const int64_t sorted = op.attrs.Int(Attr::kSortedLength);
  if (sorted > 1 && op.attrs.Int(Attr::kRunLength) == 2 * sorted) {
    return {kMergePath, "the halves of each run are sorted"};
  }
  return {kBitonicSort, "a run fits shared memory"};
}

int64_t FewestParts(int64_t steps, const Target& target) {
  return std::max<int64_t>(1, CeilDiv(steps, MostStepsOfThread(target)));
}

// For results of `size` terms each, where `slices` threads share a part.
int64_t PartsForThreads(int64_t size, int64_t results, int64_t slices, const Target& target) {
  const int64_t fewest = FewestParts(size / slices, target);
  if (size / slices < target.tuning.min_split_steps ||
      2 * results * slices > ResidentThreads(target)) {
    return fewest;
  }
  return std::max(fewest, std::min(size / slices / target.tuning.steps_per_part,
                                   2 * ResidentThreads(target) / (results * slices)));
}

int64_t ReductionParts(const Op& op, bool reduces_last_axis, const Target& target) {
  const int64_t results = op.shape().elements();
  const int64_t columns = reduces_last_axis ? 1 : std::min<int64_t>(results, target.subgroup_size);
  return PartsForThreads(ReductionSize(op), results, GroupSize(target) / columns, target);
}

int64_t ProductParts(const Op& op, const Target& target) {
  const ProductSizes sizes = ProductSizesOf(op);
  if (ObstacleToTiles(sizes, target.tuning) != nullptr) {
    const int larger = sizes.m >= sizes.n ? 0 : 1;
    return ReductionParts(op, op.opcode == Opcode::kDot && ReducesLastAxis(op, larger), target);
  }
  const int64_t tiles = CeilDiv(op.shape().elements(), kElementsOfTypicalTile);
  const int64_t for_units =
      sizes.k < target.tuning.min_split_depth
          ? 1
          : std::min(sizes.k / target.tuning.depth_per_part, target.parallel_units / tiles);
  return std::max({for_units, CeilDiv(sizes.k, kMaxF32Terms), FewestParts(sizes.k / 4, target)});
}

// Where the order matters, one thread takes all of a result's terms unless they are too many.
int64_t WindowParts(const Op& op, const Target& target) {
  const int64_t terms = ReductionSize(op);
  const int64_t results = op.shape().elements();
  if (SimpleReducer(*op.regions[0]))
    return PartsForThreads(terms, results, GroupSize(target), target);
  return terms > MostStepsOfThread(target) ? PartsForThreads(terms, results, 1, target) : 1;
}

}  // namespace

bool SuitsMatrixUnits(const Op& product, const Target& target) {
  const std::optional<Strategy> forced = target.tuning.forced_strategy;
  if (forced == kMatrixUnits) return true;
  if (forced == kTiledProduct || forced == kReduction) return false;
  return ChooseForProduct(product, target).strategy == kTiledProduct;
}

// A limit on loop trips must leave room for outer loops.
int64_t MostStepsOfThread(const Target& target) {
  if (target.max_loop_trips == 0) return kMaxStepsOfThread;
  return std::min(kMaxStepsOfThread, CeilDiv(target.max_loop_trips, 4));
}

bool SumsWideRows(const Op& scatter) {
  // Such a row moves about as many bytes as its place does in a sort.
  constexpr int64_t kLeastWideRow = 32;
  const Shape& shape = scatter.shape();
  if (scatter.result_count() > 1 || scatter.attrs.Bool(Attr::kUniqueIndices) ||
      !IsFloat(shape.type) || !IsSumOf(shape.type, *scatter.regions[0])) {
    return false;
  }
  const GatherAxes axes = GatherAxes::Of(scatter);
  const Dims& updates = scatter.operands[2].dims();
  const int64_t width = Product(Pick(WindowSizesOf(axes, shape.dims, updates),
                                     AlignedAxesOfArray(axes, shape.dims, updates)));
  const int64_t rows = Product(updates) / std::max<int64_t>(width, 1);
  return width >= kLeastWideRow && rows > 1 && rows <= INT32_MAX;
}

std::optional<Choice> Choose(const Op& op, const Target& target) {
  if (IsProduct(op)) return ChooseForProduct(op, target);
  if (op.opcode == Opcode::kSortRuns) return ChooseForSort(op);
  if (op.opcode == Opcode::kScatter && op.result_count() > 1 &&
      !op.attrs.Bool(Attr::kUniqueIndices)) {
    return Choice{kSortedScatter, "no atomic operation covers several arrays"};
  }
  if (op.opcode == Opcode::kScatter && SumsWideRows(op)) {
    return Choice{kSortedScatter, "wide rows are summed in a fixed order"};
  }
  return std::nullopt;
}

int64_t Parts(const Op& op, const Target& target) {
  if (IsProduct(op)) return ProductParts(op, target);
  if (op.opcode == Opcode::kReduceWindow) return WindowParts(op, target);
  return ReductionParts(op, op.shape().elements() == 1 || ReducesLastAxis(op, 0), target);
}

}  // namespace tenon::gpu
