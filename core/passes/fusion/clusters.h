// Groups the ops of a graph without creating cycles, then rebuilds it with an op for each group.
#pragma once

#include <functional>
#include <vector>

#include "core/ir/builder.h"
#include "core/ir/reachability.h"

namespace tenon {

// At first each op is a cluster. A cluster is named by the id of one of its ops.
class Clusters {
 public:
  explicit Clusters(const Graph& graph);

  int Of(const Op& op) const { return cluster_of_[op.id]; }
  const SmallVector<const Op*>& Members(int cluster) const { return members_[cluster]; }

  bool CanMerge(int a, int b) const;
  void Merge(int kept, int absorbed);

  // Calls `visit(user, operand number)` for each value that passes between the two clusters.
  void ForEachEdge(int a, int b, const std::function<void(const Op&, int)>& visit) const;

  struct Outliner {
    // Adds one member to the region that a cluster becomes.
    std::function<Values(const Op& member, Values operands, Builder& region)> add_member;
    // Sets the opcode and attributes of the op that holds the region.
    std::function<void(int cluster, Op& holder)> describe;
  };
  // Each cluster of several ops becomes one op, whose results are the values used outside it.
  absl::StatusOr<Region> Outline(const Outliner& outliner) const;

 private:
  std::vector<int> TopologicalOrder() const;

  const Graph& graph_;
  Reachability reachability_;
  std::vector<int> node_of_;  // By op id; -1 for ops without operands, which cannot be on a path.
  std::vector<int> cluster_of_;
  std::vector<SmallVector<const Op*>> members_;  // In graph order.
};

}  // namespace tenon
