#include "core/ir/graph_limits.h"

#include <algorithm>

namespace tenon {
namespace {

absl::Status CheckOps(int64_t ops) {
  if (ops <= kMaxInlinedOps) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "with its calls inlined, the program has more than the limit of ", kMaxInlinedOps, " ops"));
}

}  // namespace

absl::Status CheckLevels(int levels) {
  if (levels <= kMaxGraphLevels) return absl::OkStatus();
  return InvalidArgument("regions and calls nest deeper than the limit of ", kMaxGraphLevels,
                         " levels");
}

absl::Status GraphLimits::Check(const Graph& graph) {
  const Extent extent = Measure(graph);
  TENON_RETURN_IF_ERROR(CheckLevels(extent.levels));
  return CheckOps(extent.ops);
}

absl::Status GraphLimits::CheckSize(const Graph& graph) { return CheckOps(Measure(graph).ops); }

GraphLimits::Extent GraphLimits::Measure(const Graph& graph) {
  Extent extent = {.ops = std::ssize(graph.ops)};
  for (const auto& op : graph.ops) {
    for (const Region& region : op->regions) {
      auto inner = known_.find(region);
      if (inner == known_.end()) inner = known_.emplace(region, Measure(*region)).first;
      extent.levels = std::max(extent.levels, inner->second.levels + 1);
      extent.ops = std::min(extent.ops + inner->second.ops, kMaxInlinedOps + 1);
    }
  }
  return extent;
}

}  // namespace tenon
