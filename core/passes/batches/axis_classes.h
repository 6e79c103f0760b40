// Finds the axes that run through a graph in step, as the batch of a vmapped function does.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "core/base/status.h"
#include "core/ir/graph.h"

namespace tenon {

// Two axes are of one class if some op takes them together in a free loop, or control flow passes
// one on as the other. All axes of a class have one size.
class AxisClasses {
 public:
  using Class = int;

  // One use of a graph: the outermost, or a region of a loop or branch.
  struct Scope {
    const Graph* graph = nullptr;
    std::vector<int> first_axes;              // By value id.
    std::vector<std::vector<Scope>> regions;  // By op id.
  };

  // The graph is rebuilt so that each use of a splat, an iota or a broadcast has its own, which
  // would otherwise join axes that have nothing in common.
  static absl::StatusOr<AxisClasses> Of(const Graph& graph);

  const Region& graph() const { return graph_; }
  const Scope& outermost() const { return outermost_; }
  Class ClassOf(const Scope& scope, Value value, int64_t axis) const {
    return parents_[scope.first_axes[value.id()] + axis];
  }
  std::optional<int64_t> AxisOf(const Scope& scope, Value value, Class wanted) const;

  // Whether no array has two of its axes.
  bool IsSingle(Class which) const { return !is_repeated_[which]; }
  // Whether any part of it can also be computed without the rest.
  bool IsSeparable(Class which) const { return IsSingle(which) && !is_tied_[which]; }

  // The classes of which one free loop of the op walks every axis that its arrays have.
  SmallVector<Class> FreeClassesOf(const Scope& scope, const Op& op) const;

  // Visits the ops at every depth, each with an estimate of how often it runs.
  using Visitor = std::function<void(const Scope& scope, const Op& op, double runs)>;
  void ForEachOp(const Visitor& visit) const;

 private:
  Scope Enter(const Graph& graph, const Op* exempt);
  void JoinRegions(const Op& op, Scope& scope);
  void JoinAxes(const Op& op, const Scope& scope, bool is_exempt);
  void JoinValues(const Scope& first_scope, const Values& first, const Scope& second_scope,
                  const Values& second);
  int Root(int axis);
  void Finish();

  Region graph_;
  Scope outermost_;
  // By the number of an axis. Once finished, each axis's parent is its class.
  std::vector<int> parents_;
  std::vector<bool> is_tied_;
  std::vector<bool> is_repeated_;
};

}  // namespace tenon
