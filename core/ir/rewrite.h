// Rebuilds a graph op by op: the frame of most passes.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/ir/tensor.h"

namespace tenon {

// From the values of one graph to those of the graph being built from it.
class ValueMap {
 public:
  explicit ValueMap(const Graph& source) : values_(source.value_count) {}

  Value& operator[](Value source) { return values_[source.id()]; }
  Values Of(const Values& sources) const;
  void Set(const Values& sources, const Values& replacements);
  // Declares the source graph's parameters in `builder`.
  void AddParameters(const Graph& source, Builder& builder);

 private:
  Values values_;
};

// Given an op of the old graph and its operands in the new one, builds its replacement, or returns
// nothing to keep it. Ops that it builds take the old op's location.
using RewriteRule =
    std::function<std::optional<Tensors>(const Op& op, const Tensors& operands, Builder& builder)>;

// Applies `rule` to each op of `graph`, but not to those in its regions. If it replaces none, the
// result is `graph` itself.
absl::StatusOr<Region> Rewrite(const Graph& graph, const RewriteRule& rule);
// The same, for a rule that reads other values than its op's operands. It finds them in `map`.
absl::StatusOr<Region> Rewrite(const Graph& graph, const RewriteRule& rule, ValueMap& map);

using GraphPass = std::function<absl::StatusOr<Region>(const Graph&)>;

// Applies `pass` to the regions of the ops that `descend` accepts, innermost first, and then to
// the graph itself.
absl::StatusOr<Region> ApplyInsideOut(const Graph& graph, const GraphPass& pass,
                                      bool (*descend)(const Op&));
absl::StatusOr<Region> RewriteInsideOut(const Graph& graph, const RewriteRule& rule,
                                        bool (*descend)(const Op&));

// Whether the op or graph is or holds such an op, at any depth.
bool HasOp(const Op& op, const std::function<bool(const Op&)>& is_wanted);
bool HasOp(const Graph& graph, const std::function<bool(const Op&)>& is_wanted);

inline bool AnyOp(const Op&) { return true; }
inline bool IsLoop(const Op& op) { return op.opcode == Opcode::kWhile; }
inline bool IsControlFlow(const Op& op) { return IsLoop(op) || op.opcode == Opcode::kCase; }

// How often each value, by id, is an operand or a result of the graph.
std::vector<int> CountUses(const Graph& graph);

// For each op, those that must run before it: its operands' and, for an effect, the previous one.
std::vector<SmallVector<int>> PredecessorsOf(const Graph& graph);

// The value's literal, if it is a constant.
const Literal* ConstantOf(Value value);
// The same, if one element stands for all and it is not complex.
const Literal* SplatOf(Value value);

}  // namespace tenon
