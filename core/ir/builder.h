// Builds graphs op by op, checking each.
#pragma once

#include <functional>
#include <memory>

#include "core/base/status.h"
#include "core/ir/graph.h"

namespace tenon {

// The first error is kept and returned by Finish. An op that fails still yields values (of its
// declared shapes, or else its first operand's), so that callers need not check at each step.
class Builder {
 public:
  Builder();
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  // Given to ops that are added without a location.
  void set_location(Location location) { location_ = std::move(location); }
  const Location& location() const { return location_; }

  Value Parameter(Shape shape);

  // Checks the op and appends it. `op.shapes` may be empty where the shape rule derives them; the
  // values returned then have the inferred shapes.
  Values Add(Op op);
  // Appends `op` with operands that have the same shapes as its own, and so without a check.
  Values Clone(const Op& op, Values operands);
  // Appends the ops of `graph`, applied to `arguments`, and returns its results.
  Values Inline(const Graph& graph, const Values& arguments);

  // If set, Add and Clone hand each checked op to `filter` instead of appending it. The filter
  // returns the op's results: by calling Append, by building other ops, or from ops that exist.
  void set_filter(std::function<Values(Op)> filter) { filter_ = std::move(filter); }
  Values Append(Op op);

  void Fail(absl::Status error);
  const absl::Status& status() const { return status_; }

  // Drops the ops that neither `results` nor an effect depend on. Ends the builder's use.
  absl::StatusOr<Region> Finish(Values results);

 private:
  Values Push(OpArena::Pointer op);
  void DropDeadOps();

  std::shared_ptr<Graph> graph_;
  SmallVector<int> uses_;  // By the id of an op.
  std::function<Values(Op)> filter_;
  Location location_;
  absl::Status status_;
};

// The outcome's value. An error becomes the builder's, and gives `otherwise`.
template <typename T>
T OrFail(absl::StatusOr<T> outcome, Builder& builder, T otherwise = {}) {
  if (!outcome.ok()) builder.Fail(outcome.status());
  return std::move(outcome).value_or(std::move(otherwise));
}

}  // namespace tenon
