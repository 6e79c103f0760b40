#include <algorithm>
#include <utility>

#include "core/ir/fusion.h"
#include "core/ir/rewrite.h"
#include "core/passes/fusion/clusters.h"
#include "core/passes/passes.h"
#include "core/target/cost_model.h"
#include "core/target/gpu.h"
#include "core/target/row_memory.h"

namespace tenon {
namespace {

constexpr size_t kMaxStages = 16;
// Rows that each have one result of a product go in blocks, which leave a vector for its epilogue.
constexpr int64_t kRowsOfBlock = 16;

// The numbers of rows that a fusion's loops can be cut into, ascending; none if it cannot join.
Dims RowCountsOf(const Graph& region) {
  std::span<const int64_t> leading = DomainOf(region);
  if (const Op* hero = HeroOf(region)) {
    if (!InfoOf(StrategyOf(*hero)).runs_in_rows()) return {};
    const Loops loops = LoopsOf(*hero);
    const auto is_free = [](const Loop& loop) { return loop.role == Loop::Role::kFree; };
    leading = leading.first(std::ranges::find_if_not(loops, is_free) - loops.begin());
  }
  Dims counts = {1};
  for (const int64_t size : leading) {
    if (size > 1) counts.push_back(counts.back() * size);
  }
  return counts;
}

// Those of the counts whose rows its schedule can also take in blocks.
Dims CountsInBlocks(const Graph& region, const Dims& counts) {
  const Op* hero = HeroOf(region);
  if (hero != nullptr && StrategyOf(*hero) != Strategy::kReduction) return {};
  Dims suitable;
  for (size_t i = 1; i < counts.size(); ++i) {
    if (counts[i] / counts[i - 1] % kRowsOfBlock == 0) suitable.push_back(counts[i]);
  }
  return suitable;
}

class RowFuser {
 public:
  RowFuser(const Graph& graph, const Target& target)
      : graph_(graph),
        target_(target),
        uses_(CountUses(graph)),
        clusters_(graph),
        stages_(graph.ops.size()),
        granularities_(graph.ops.size()) {}

  absl::StatusOr<Region> Run() {
    for (const auto& op : graph_.ops) {
      if (op->opcode != Opcode::kFusion) continue;
      Describe(*op);
      for (const Value operand : op->operands) {
        TryMerge(clusters_.Of(*operand.op), clusters_.Of(*op));
      }
    }
    return clusters_.Outline({
        .add_member = [](const Op& member, Values operands,
                         Builder& region) { return region.Clone(member, std::move(operands)); },
        .describe =
            [&](int cluster, Op& holder) {
              holder.opcode = Opcode::kRowFusion;
              holder.attrs.Set(Attr::kRows, ChooseBlocks(stages_[cluster]));
            },
    });
  }

 private:
  // Fusions that are to run row by row.
  struct Stages {
    Dims row_counts;
    double work = 0;
    int64_t most_steps = 0;  // Of any one stage's loops.
    int64_t arrays = 0;      // The operands and results of all stages.
    Values passed = {};      // From stage to stage.
    Dims counts_in_blocks = {};
    int64_t product_results = 0;  // The most that any product has.
    int64_t shared_bytes = 0;     // On a GPU.

    int64_t passed_bytes() const {
      int64_t bytes = 0;
      for (const Value value : passed) bytes += value.shape().bytes();
      return bytes;
    }
  };

  void Describe(const Op& fusion) {
    const Graph& region = *fusion.regions[0];
    const Op* hero = HeroOf(region);
    const int64_t depth = hero != nullptr ? ReductionSize(*hero) : 1;
    stages_[fusion.id] = {
        .row_counts = RowCountsOf(region),
        .work = TotalWork(fusion, target_),
        .most_steps = fusion.shape().elements() * std::min(depth, target_.tuning.min_row_elements),
        .arrays = std::ssize(fusion.operands) + fusion.result_count()};
    stages_[fusion.id].counts_in_blocks = CountsInBlocks(region, stages_[fusion.id].row_counts);
    if (hero != nullptr && IsProduct(*hero))
      stages_[fusion.id].product_results = hero->shape().elements();
    // A result that nothing uses is stored like one that passes.
    for (const Value result : fusion.results()) {
      if (uses_[result.id()] == 0) stages_[fusion.id].passed.push_back(result);
    }
    granularities_[fusion.id] = RowGranularities(region);
    if (target_.is_gpu()) {
      KeepRowsContiguous(fusion);
    } else if (hero != nullptr && hero->opcode == Opcode::kReduce) {
      KeepColumnsTogether(*hero, stages_[fusion.id].row_counts);
    }
  }

  // A reduction down columns takes them in vectors, so a row must have enough of them.
  void KeepColumnsTogether(const Op& reduce, Dims& row_counts) const {
    const Dims& axes = reduce.attrs.Ints(Attr::kDimensions);
    if (axes.empty()) return;
    const int64_t adjacent = RowMajorStrides(reduce.operands[0].dims())[std::ranges::max(axes)];
    const int64_t least = std::min(adjacent, target_.tuning.min_row_elements);
    EraseIf(row_counts, [&](int64_t rows) { return reduce.shape().elements() / rows < least; });
  }

  // Rows that cut across a large operand, as a column's sum does, would not coalesce its reads.
  void KeepRowsContiguous(const Op& fusion) {
    const int64_t steps = MostSteps(*fusion.regions[0]);
    for (size_t i = 0; i < fusion.operands.size(); ++i) {
      if (2 * fusion.operands[i].shape().elements() <= steps) continue;
      EraseIf(stages_[fusion.id].row_counts,
              [&](int64_t rows) { return granularities_[fusion.id][i] % rows != 0; });
    }
  }

  // The most rows that are still long enough, or 0 if no number suits.
  int64_t ChooseRows(const Stages& stages) const {
    if (target_.is_gpu()) return ChooseRowsOnGpu(stages);
    for (auto rows = stages.row_counts.rbegin(); rows != stages.row_counts.rend(); ++rows) {
      if (*rows > 1 && stages.most_steps / *rows < target_.tuning.min_row_elements) continue;
      const bool has_parallelism =
          *rows >= target_.tuning.min_rows || stages.work < 2 * WorkPerTask(target_);
      return has_parallelism && stages.passed_bytes() / *rows <= target_.cache_bytes / 2 ? *rows
                                                                                         : 0;
    }
    return 0;
  }

  int64_t ChooseBlocks(const Stages& stages) const {
    const int64_t rows = ChooseRows(stages);
    const bool takes_blocks =
        !target_.is_gpu() && rows == stages.product_results &&
        Contains(stages.counts_in_blocks, rows) && rows / kRowsOfBlock >= target_.tuning.min_rows &&
        stages.passed_bytes() / rows * kRowsOfBlock <= target_.cache_bytes / 16;
    return takes_blocks ? rows / kRowsOfBlock : rows;
  }

  // A row has at most one group of threads, however long it is.
  int64_t ChooseRowsOnGpu(const Stages& stages) const {
    if (stages.row_counts.empty() || stages.arrays > target_.max_kernel_arrays()) return 0;
    const int64_t rows = stages.row_counts.back();
    const bool has_parallelism = rows >= target_.parallel_units ||
                                 stages.work / static_cast<double>(rows) < WorkPerTask(target_);
    return has_parallelism && stages.shared_bytes / rows <= gpu::RowSharedBytes(target_) ? rows : 0;
  }

  // What the two clusters would need as one row fusion, for all rows.
  int64_t SharedBytesOf(int a, int b) const {
    std::vector<const Op*> members;
    std::ranges::merge(clusters_.Members(a), clusters_.Members(b), std::back_inserter(members), {},
                       &Op::id, &Op::id);
    const auto is_needed_outside = [&](Value value) {
      int64_t uses = uses_[value.id()];
      for (const Op* member : members) uses -= std::ranges::count(member->operands, value);
      return uses > 0;
    };
    return gpu::PlanRowMemory(members, is_needed_outside).bytes;
  }

  void TryMerge(int a, int b) {
    const Stages& first = stages_[a];
    const Stages& second = stages_[b];
    if (first.row_counts.empty() || second.row_counts.empty() ||
        clusters_.Members(a).size() + clusters_.Members(b).size() > kMaxStages ||
        !clusters_.CanMerge(a, b)) {
      return;
    }
    Stages merged{.work = first.work + second.work,
                  .most_steps = std::max(first.most_steps, second.most_steps),
                  .arrays = first.arrays + second.arrays,
                  .passed = first.passed,
                  .product_results = std::max(first.product_results, second.product_results)};
    std::ranges::set_intersection(first.counts_in_blocks, second.counts_in_blocks,
                                  std::back_inserter(merged.counts_in_blocks));
    merged.passed.insert(merged.passed.end(), second.passed.begin(), second.passed.end());
    std::ranges::set_intersection(first.row_counts, second.row_counts,
                                  std::back_inserter(merged.row_counts));
    clusters_.ForEachEdge(a, b, [&](const Op& user, int operand) {
      const int64_t granularity = granularities_[user.id][operand];
      EraseIf(merged.row_counts, [&](int64_t rows) { return granularity % rows != 0; });
      if (std::ranges::count(merged.passed, user.operands[operand]) == 0)
        merged.passed.push_back(user.operands[operand]);
    });
    if (target_.is_gpu()) merged.shared_bytes = SharedBytesOf(a, b);
    if (ChooseRows(merged) == 0) return;
    clusters_.Merge(a, b);
    stages_[a] = std::move(merged);
  }

  const Graph& graph_;
  const Target& target_;
  const std::vector<int> uses_;
  Clusters clusters_;
  std::vector<Stages> stages_;       // By cluster.
  std::vector<Dims> granularities_;  // By op and operand.
};

}  // namespace

absl::StatusOr<Region> FuseRows(const Graph& graph, const Target& target) {
  return ApplyInsideOut(
      graph, [&](const Graph& each) { return RowFuser(each, target).Run(); }, IsControlFlow);
}

}  // namespace tenon
