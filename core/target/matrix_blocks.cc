#include "core/target/matrix_blocks.h"

#include <algorithm>
#include <limits>

#include "core/ir/loops.h"
#include "core/target/gpu.h"

namespace tenon::gpu {
namespace {

// Bounds on a thread's registers: its totals, and what it has read of the next slabs.
constexpr int64_t kMaxTotals = 64;
constexpr int64_t kMaxWaitingBytes = 64;
// A tile of scores has one for each thread at least.
constexpr int64_t kLeastSideOfScores = 16;

// Rough costs, in a subgroup's instructions. An access is to a fragment, or to 16 bytes in each
// thread.
constexpr double kMultiplyCost = 4, kSharedAccessCost = 2, kGlobalAccessCost = 12;
constexpr double kScoreCost = 30;  // For one in each thread.
constexpr double kSlabCost = 60;   // Its barrier and its addresses.

int64_t Subgroups(const Target& target) { return GroupSize(target) / target.subgroup_size; }

// Either side may turn out to be the contiguous one.
int64_t BytesOfFactors(int64_t lines, int64_t depth, ElementType type) {
  return ByteSize(type) *
         std::max(lines * PitchOfFactors(depth, type), depth * PitchOfFactors(lines, type));
}

// What a block needs, and what each of its slabs costs.
class Budget {
 public:
  Budget(const MatrixBlock& block, const Target& target) : block_(block), target_(target) {}

  void AddFactor(int64_t lines, int64_t depth, ElementType type) {
    shared_bytes_ += block_.stages * BytesOfFactors(lines, depth, type);
    fetched_bytes_ += lines * depth * ByteSize(type);
  }

  void AddProduct(const FragmentGrid& grid, int64_t depth) {
    work_ += static_cast<double>(CeilDiv(depth, grid.unit.depth)) *
             (kMultiplyCost * static_cast<double>(grid.tall * grid.wide) +
              kSharedAccessCost * static_cast<double>(grid.tall + grid.wide));
  }

  void AddScores(const ScoreForm& form, int64_t lines) {
    for (const ScoreSource& source : form.sources) {
      const MatrixUnit& unit = source.unit;
      is_possible_ = is_possible_ && lines >= std::max(unit.rows, kLeastSideOfScores) &&
                     lines <= GroupSize(target_) &&
                     block_.depth >= std::max(unit.columns, kLeastSideOfScores);
      if (!is_possible_) return;
      const int64_t depth = source.PaddedDepth();
      const FragmentGrid grid = GridOfTile(unit, lines, block_.depth, target_);
      is_possible_ = lines * block_.depth <= kMaxTotals / 2 * GroupSize(target_);
      shared_bytes_ += BytesOfFactors(lines, depth, unit.type) +
                       lines * PitchOfTotals(block_.depth) * ByteSize(unit.total_type());
      AddFactor(block_.depth, depth, unit.type);
      AddProduct(grid, depth);
    }
    work_ += kScoreCost * static_cast<double>(lines * block_.depth) / GroupSize(target_);
  }

  void AddMemory(int64_t bytes) { shared_bytes_ += bytes; }

  // Of all the blocks' slabs. Infinite if a block does not fit.
  double Cost(const ProductSizes& sizes, bool is_copied_ahead) const {
    if (!is_possible_ || shared_bytes_ > target_.shared_bytes) {
      return std::numeric_limits<double>::infinity();
    }
    const double bytes = static_cast<double>(fetched_bytes_) / GroupSize(target_);
    const double slab = work_ + kSlabCost + kGlobalAccessCost * bytes / 16;
    // Spills cost more than any block could gain. A third stage hides more of a copy's delay.
    const double penalty = is_copied_ahead            ? (block_.stages > 2 ? 1 : 1.25)
                           : bytes > kMaxWaitingBytes ? bytes
                                                      : 1;
    const int64_t blocks =
        sizes.batch * CeilDiv(sizes.m, block_.rows) * CeilDiv(sizes.n, block_.columns);
    return penalty * slab * static_cast<double>(CeilDiv(sizes.k, block_.depth) + 1) *
           static_cast<double>(CeilDiv(blocks, target_.parallel_units));
  }

 private:
  const MatrixBlock& block_;
  const Target& target_;
  bool is_possible_ = true;
  int64_t shared_bytes_ = 0;
  int64_t fetched_bytes_ = 0;
  double work_ = 0;
};

Budget BudgetOf(const Op& hero, const MatrixBlock& block, const std::optional<ScoreForm>& scores,
                const Target& target) {
  Budget budget(block, target);
  if (scores) budget.AddScores(*scores, scores->operand == 0 ? block.rows : block.columns);
  if (!IsProduct(hero)) return budget;
  for (const int operand : {0, 1}) {
    const int64_t lines = operand == 0 ? block.rows : block.columns;
    if (scores && scores->operand == operand) {
      budget.AddMemory(BytesOfFactors(lines, block.depth, block.grid.unit.type));
    } else {
      budget.AddFactor(lines, block.depth, block.grid.unit.type);
    }
  }
  budget.AddProduct(block.grid, block.depth);
  return budget;
}

// One band of fragments at a time passes through shared memory on its way out.
std::vector<MatrixBlock> BlocksOfProduct(const MatrixUnit& unit, const Target& target) {
  std::vector<MatrixBlock> blocks;
  for (int64_t down = 1; down <= Subgroups(target); down *= 2) {
    for (const auto& [tall, wide] :
         {std::pair{4, 2}, {2, 4}, {2, 2}, {1, 4}, {4, 1}, {1, 2}, {2, 1}, {1, 1}}) {
      const FragmentGrid grid = {unit, down, Subgroups(target) / down, tall, wide};
      if (grid.rows() * grid.columns() > kMaxTotals * GroupSize(target) ||
          down * unit.rows * PitchOfTotals(grid.columns()) * 4 > target.shared_bytes) {
        continue;
      }
      for (const int64_t steps : {4, 2, 1}) {
        blocks.push_back({grid.rows(), grid.columns(), steps * unit.depth, 2, grid});
      }
    }
  }
  return blocks;
}

std::vector<MatrixBlock> BlocksOfReduction() {
  std::vector<MatrixBlock> blocks;
  for (const int64_t lines : {64, 32, 16}) {
    for (const int64_t depth : {64, 32, 16}) blocks.push_back({lines, 1, depth, 2});
  }
  return blocks;
}

ProductSizes SizesOfReduction(const Op& hero, const ScoreForm& form) {
  const auto size = [&](const Dims& axes) { return Product(Pick(hero.operands[0].dims(), axes)); };
  return {.batch = size(form.batch), .m = size(form.lines), .n = 1, .k = size(form.steps)};
}

}  // namespace

FragmentGrid GridOfTile(const MatrixUnit& unit, int64_t rows, int64_t columns,
                        const Target& target) {
  const int64_t tall = rows / unit.rows;
  const int64_t wide = columns / unit.columns;
  const int64_t down = std::min(tall, CeilDiv(Subgroups(target), std::min<int64_t>(wide, 2)));
  const int64_t across = std::min(wide, Subgroups(target) / down);
  return {unit, down, across, tall / down, wide / across};
}

std::optional<MatrixBlock> ChooseMatrixBlock(const Op& hero, const std::optional<ScoreForm>& scores,
                                             bool is_copied_ahead, const Target& target) {
  const std::optional<MatrixUnit> unit = IsProduct(hero) ? UnitOf(hero, target) : std::nullopt;
  if (!unit && (IsProduct(hero) || !scores)) return std::nullopt;
  const ProductSizes sizes = unit ? ProductSizesOf(hero) : SizesOfReduction(hero, *scores);
  std::optional<MatrixBlock> best;
  double least = std::numeric_limits<double>::infinity();
  for (MatrixBlock block : unit ? BlocksOfProduct(*unit, target) : BlocksOfReduction()) {
    for (; block.stages <= (is_copied_ahead ? 3 : 2); ++block.stages) {
      const double cost = BudgetOf(hero, block, scores, target).Cost(sizes, is_copied_ahead);
      if (cost >= least) continue;
      least = cost;
      best = block;
    }
  }
  return best;
}

}  // namespace tenon::gpu
