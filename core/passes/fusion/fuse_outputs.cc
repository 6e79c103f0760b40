#include <utility>

#include "core/ir/fusion.h"
#include "core/ir/rewrite.h"
#include "core/passes/fusion/clusters.h"
#include "core/passes/passes.h"

namespace tenon {
namespace {

// Past these, a loop's arrays outnumber the registers and the prefetcher's streams.
constexpr size_t kMaxOps = 600;
constexpr size_t kMaxArrays = 32;

class OutputFuser {
 public:
  explicit OutputFuser(const Graph& graph)
      : graph_(graph), clusters_(graph), loops_(graph.ops.size()), pointwise_(graph.ops.size()) {}

  absl::StatusOr<Region> Run() {
    for (const auto& op : graph_.ops) {
      if (op->opcode == Opcode::kFusion) Describe(*op);
    }
    ForEachPointwiseUse([&](const Op& user, Value value) { TryMerge(*value.op, user); });
    std::vector<const Op*> last_reader(graph_.value_count);
    ForEachPointwiseUse([&](const Op& user, Value value) {
      if (const Op* sibling = std::exchange(last_reader[value.id()], &user)) {
        TryMerge(*sibling, user);
      }
    });
    return clusters_.Outline({
        .add_member = [](const Op& member, const Values& operands,
                         Builder& region) { return region.Inline(*member.regions[0], operands); },
        .describe = [](int, Op& holder) { holder.opcode = Opcode::kFusion; },
    });
  }

 private:
  struct SharedLoops {
    bool is_open = false;  // Whether it can take further results.
    bool has_hero = false;
    size_t ops = 0;
    size_t arrays = 0;
  };

  void Describe(const Op& fusion) {
    const Graph& region = *fusion.regions[0];
    const Op* hero = HeroOf(region);
    loops_[fusion.id] = {.is_open = hero == nullptr || TakesEpilogue(*hero),
                         .has_hero = hero != nullptr,
                         .ops = region.ops.size(),
                         .arrays = fusion.operands.size() + fusion.shapes.size()};
    const std::vector<bool> pointwise = PointwiseParameters(region);
    pointwise_[fusion.id].assign(pointwise.begin(), pointwise.end());
  }

  void ForEachPointwiseUse(const std::function<void(const Op&, Value)>& visit) const {
    for (const auto& op : graph_.ops) {
      for (size_t i = 0; i < pointwise_[op->id].size(); ++i) {
        if (pointwise_[op->id][i]) visit(*op, op->operands[i]);
      }
    }
  }

  void TryMerge(const Op& first, const Op& second) {
    const int a = clusters_.Of(first);
    const int b = clusters_.Of(second);
    const SharedLoops merged{.is_open = loops_[a].is_open && loops_[b].is_open,
                             .has_hero = loops_[a].has_hero || loops_[b].has_hero,
                             .ops = loops_[a].ops + loops_[b].ops,
                             .arrays = loops_[a].arrays + loops_[b].arrays};
    if (!merged.is_open || (loops_[a].has_hero && loops_[b].has_hero) || merged.ops > kMaxOps ||
        merged.arrays > kMaxArrays || !clusters_.CanMerge(a, b)) {
      return;
    }
    bool all_pointwise = true;
    clusters_.ForEachEdge(a, b, [&](const Op& user, int operand) {
      all_pointwise = all_pointwise && pointwise_[user.id][operand];
    });
    if (!all_pointwise) return;
    clusters_.Merge(a, b);
    loops_[a] = merged;
  }

  const Graph& graph_;
  Clusters clusters_;
  std::vector<SharedLoops> loops_;            // By cluster.
  std::vector<SmallVector<bool>> pointwise_;  // By op and operand.
};

}  // namespace

absl::StatusOr<Region> FuseOutputs(const Graph& graph) {
  return ApplyInsideOut(
      graph, [](const Graph& each) { return OutputFuser(each).Run(); }, IsControlFlow);
}

}  // namespace tenon
