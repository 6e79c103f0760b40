// The rules that the op table names, and the checks that they share. Only shape
// inference uses them. A rule may rely on what the table says of operands, regions and attributes,
// and on valid operand and declared shapes.
#pragma once

#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/ir/graph.h"

#define TENON_REQUIRE(condition, ...)                      \
  do {                                                     \
    if (!(condition)) return InvalidArgument(__VA_ARGS__); \
  } while (false)

namespace tenon::shape_rules {

using Inferred = absl::StatusOr<Shapes>;

#define TENON_DECLARE_RULE(enumerator, name, operand_count, kind, types, rule, ...) \
  Inferred rule(const Op& op);
TENON_OPS(TENON_DECLARE_RULE)  // NOLINT(readability-redundant-declaration): ops share rules.
#undef TENON_DECLARE_RULE

Inferred One(ElementType type, Dims dims);
// The one result shape that the op must have been given.
absl::StatusOr<Shape> DeclaredShape(const Op& op);
// A scalar of each value's type.
Shapes Scalars(const Values& values);

absl::Status ExpectShape(absl::string_view what, const Shape& expected, const Shape& actual);
absl::Status ExpectShapes(absl::string_view what, const Shapes& expected, const Shapes& actual);
absl::Status ExpectDims(absl::string_view what, const Dims& expected, const Dims& actual);
absl::Status ExpectOperandsAtLeast(const Op& op, int count);
absl::Status ExpectRankAtLeast(const Value& operand, int rank);
absl::Status ExpectSameType(const Value& a, const Value& b);
absl::Status ExpectSameDims(const Values& operands);

// An integer attribute from `min` to `max`, both included.
absl::Status ExpectInRange(const Op& op, Attr key, int64_t min, int64_t max);
// A list attribute of `count` numbers from `min` to kMaxElements.
absl::Status ExpectList(const Op& op, Attr key, int64_t count, int64_t min);
// Distinct axes of an array of `rank`: from one list attribute, or from two taken together.
absl::Status ExpectAxes(const Op& op, Attr key, int rank);
absl::Status ExpectAxes(const Op& op, Attr key, Attr other_key, int rank);
absl::Status ExpectPermutation(const Op& op, Attr key, int rank);

absl::Status ExpectRegion(absl::string_view what, const Graph& region, const Shapes& parameters,
                          const Shapes& results);
// Checks a region that combines two sets of `scalars`, perhaps in wider types of the same kind, and
// returns arrays of `dims` in the types that it uses.
Inferred CombinedShapes(const Graph& region, const Shapes& scalars, const Dims& dims);

// The size of an axis with `interior` elements between neighbours and padding at its ends.
absl::StatusOr<int64_t> PaddedSize(int64_t size, int64_t low, int64_t high, int64_t interior);

}  // namespace tenon::shape_rules
