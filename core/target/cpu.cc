// The strategies that a CPU chooses.
#include "c_api/tenon_kernel.h"
#include "core/ir/reducer.h"
#include "core/target/choice.h"

namespace tenon::cpu {
namespace {

using enum Strategy;

const char* ObstacleToTiles(const Op& op, const Tuning& tuning) {
  const ProductSizes sizes = ProductSizesOf(op);
  const bool is_transposed = ReducesLastAxis(op, 1);
  const bool is_streamed = is_transposed && sizes.n * sizes.k >= tuning.min_streamed_elements;
  if (sizes.m < (is_streamed ? 2 : tuning.min_tiled_rows)) return "too few rows for tiles";
  if (sizes.n < tuning.min_tiled_columns) return "too few columns for tiles";
  if (sizes.k < 4) return "too shallow for tiles";
  const bool reduces_quickly = sizes.k <= kMaxUnrolledTerms && sizes.n >= 8 && !is_transposed;
  const int64_t least = reduces_quickly ? tuning.min_shallow_tiled_volume : tuning.min_tiled_volume;
  return sizes.volume() < static_cast<double>(least) ? "too small for tiles" : nullptr;
}

Choice ChooseForProduct(const Op& op, const Target& target) {
  if (target.vector_bytes == 0) return ChooseTiles("no vectors for tiles", /*can_tile=*/false);
  return ChooseTiles(ObstacleToTiles(op, target.tuning), /*can_tile=*/true);
}

Choice ChooseForSort(const Op& op, const Target& target) {
  if (!op.regions.empty()) return {kMergeSort, "its comparator compares no plain key"};
  const int64_t length = op.operands[0].dims().back();
  const int64_t wanted = op.shape().dims.back();
  const std::vector<Strategy> for_keys = {kInsertionSort, kMergeSort, kRadixSort};
  if (length <= TENON_MAX_LANES) {
    if (target.vector_bytes == 0) return {kMergeSort, "short rows, and no vectors", for_keys};
    return {kRankSort, "a row fits one vector", for_keys};
  }
  if (wanted <= target.tuning.max_inserted_keys && 8 * wanted <= length) {
    return {kInsertionSort, "few keys of a row are wanted", for_keys};
  }
  return {kRadixSort, "long rows of keys", for_keys};
}

}  // namespace

std::optional<Choice> Choose(const Op& op, const Target& target) {
  if (IsProduct(op)) return ChooseForProduct(op, target);
  if (op.opcode == Opcode::kSortOrder) return ChooseForSort(op, target);
  if (op.opcode != Opcode::kScatter || !IsF32Sum(*op.regions[0])) return std::nullopt;
  if (!IsLongScatteredSum(op)) return Choice{kScatter, "", {kScatterInBlocks}};
  return Choice{kScatterInBlocks, "one chain would lose digits", {kScatter}};
}

}  // namespace tenon::cpu
