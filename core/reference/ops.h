// What the reference evaluator's files share.
#pragma once

#include <optional>

#include "core/base/status.h"
#include "core/ir/ops/views.h"
#include "core/reference/array.h"

namespace tenon::reference {

enum class Rounding : uint8_t { kToType, kNarrowToF32, kNone };

struct Context {
  Rounding rounding;
  absl::Status* error;  // The first one. An op that fails yields zeros.

  // The result of an op whose exact value is `value`.
  Scalar Rounded(ElementType type, Complex value) const;
  // The context in which a reducer runs, and what then rounds each of its totals to the array's
  // type.
  Context ForTotals(const Graph& reducer) const;
  Array RoundedTotals(Array totals) const;
  Arrays Call(const Graph& graph, const Arrays& arguments) const;
  Scalars Call(const Graph& graph, const Scalars& arguments) const;
};

// As stablehlo.convert, but a float is not yet rounded.
Scalar ConvertScalar(const Scalar& value, ElementType from, ElementType to);
// Negative, zero or positive. Floats are in IEEE's total order.
int CompareTotally(ElementType type, const Scalar& a, const Scalar& b);

// A token's literal has no bytes, and its array one unused element.
absl::StatusOr<Arrays> ToArguments(const Graph& graph, const std::vector<Literal>& literals);
std::vector<Literal> ToLiterals(const Arrays& arrays);

// The branch of a case that an index selects.
const Graph& BranchOf(const Op& op, const Array& index);
// An op that needs one device only. One that the evaluator lacks is an error.
Arrays EvaluateAlone(const Context& context, const Op& op, const Arrays& x);

// Each of these gives nothing for an op that is not among its own.
std::optional<Scalar> EvaluateElement(const Context& context, const Op& op, const Scalars& x);
std::optional<Array> EvaluateMovement(const Op& op, const Arrays& x);
std::optional<Arrays> EvaluateCombination(const Context& context, const Op& op, const Arrays& x);
std::optional<Arrays> EvaluateAlgebra(const Context& context, const Op& op, const Arrays& x);

// How an index of gather's result, or of scatter's updates, leads to one of the operand.
class Indexing {
 public:
  Indexing(const Op& op, const Array& indices, int rank);

  const Dims& batch_axes() const { return batch_axes_; }
  // Where the window of `index` starts in the operand, before any clamping.
  Dims Start(const Dims& index) const;
  // Where `index` lies in its window, along each of the operand's axes.
  Dims Offset(const Dims& index) const;

 private:
  GatherAxes axes_;
  int operand_rank_;
  const Array& indices_;
  Dims batch_axes_;
  Dims window_axes_;
};

// The position in an axis of the operand that a window's tap reads, or -1 for padding or a hole.
// `axis` counts among those that the window describes.
int64_t WindowPosition(const Window& window, int axis, int64_t size, int64_t place, int64_t tap);

}  // namespace tenon::reference
