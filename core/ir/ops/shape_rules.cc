#include "core/ir/ops/shape_rules.h"

#include <algorithm>

namespace tenon::shape_rules {
namespace {

bool IsPromotable(ElementType from, ElementType to) {
  const bool same_kind = IsInteger(from) == IsInteger(to) && IsFloat(from) == IsFloat(to) &&
                         IsComplex(from) == IsComplex(to);
  return same_kind && BitWidth(from) <= BitWidth(to);
}

}  // namespace

Inferred One(ElementType type, Dims dims) {
  Shapes shapes(1);
  shapes.front() = {type, std::move(dims)};
  return shapes;
}

absl::StatusOr<Shape> DeclaredShape(const Op& op) {
  TENON_REQUIRE(op.shapes.size() == 1, "expected 1 result type, got ", op.shapes.size());
  TENON_REQUIRE(op.shape().type != ElementType::kToken, "expected an array result, got a token");
  return op.shape();
}

Shapes Scalars(const Values& values) {
  Shapes scalars;
  for (const Value& value : values) scalars.push_back({value.type(), {}});
  return scalars;
}

absl::Status ExpectShape(absl::string_view what, const Shape& expected, const Shape& actual) {
  TENON_REQUIRE(expected == actual, "expected ", what, " to be ", ToString(expected), ", got ",
                ToString(actual));
  return absl::OkStatus();
}

absl::Status ExpectShapes(absl::string_view what, const Shapes& expected, const Shapes& actual) {
  TENON_REQUIRE(expected.size() == actual.size(), "expected the ", what, " count to be ",
                expected.size(), ", got ", actual.size());
  const size_t i = std::ranges::mismatch(expected, actual).in1 - expected.begin();
  if (i == expected.size()) return absl::OkStatus();
  return ExpectShape(absl::StrCat(what, " ", i), expected[i], actual[i]);
}

absl::Status ExpectDims(absl::string_view what, const Dims& expected, const Dims& actual) {
  TENON_REQUIRE(expected == actual, "expected ", what, " to be ", ToString(expected), ", got ",
                ToString(actual));
  return absl::OkStatus();
}

absl::Status ExpectOperandsAtLeast(const Op& op, int count) {
  TENON_REQUIRE(std::ssize(op.operands) >= count, "expected ", count, " or more operands, got ",
                op.operands.size());
  return absl::OkStatus();
}

absl::Status ExpectRankAtLeast(const Value& operand, int rank) {
  TENON_REQUIRE(operand.rank() >= rank, "expected an operand of rank ", rank, " or more, got ",
                ToString(operand.shape()));
  return absl::OkStatus();
}

absl::Status ExpectSameType(const Value& a, const Value& b) {
  TENON_REQUIRE(a.type() == b.type(), "expected operands of one element type, got ",
                ToString(a.shape()), " and ", ToString(b.shape()));
  return absl::OkStatus();
}

absl::Status ExpectSameDims(const Values& operands) {
  for (const Value& operand : operands) {
    TENON_REQUIRE(operand.dims() == operands.front().dims(),
                  "expected operands of equal dimensions, got ", ToString(operands.front().shape()),
                  " and ", ToString(operand.shape()));
  }
  return absl::OkStatus();
}

absl::Status ExpectInRange(const Op& op, Attr key, int64_t min, int64_t max) {
  const int64_t value = op.attrs.Int(key);
  TENON_REQUIRE(value >= min && value <= max, "expected ", AttrName(key), " from ", min, " to ",
                max, ", got ", value);
  return absl::OkStatus();
}

absl::Status ExpectList(const Op& op, Attr key, int64_t count, int64_t min) {
  const Dims& values = op.attrs.Ints(key);
  TENON_REQUIRE(std::ssize(values) == count, "expected ", AttrName(key), " of length ", count,
                ", got ", ToString(values));
  for (const int64_t value : values) {
    TENON_REQUIRE(value >= min && value <= kMaxElements, "expected ", AttrName(key), " from ", min,
                  " to ", kMaxElements, ", got ", ToString(values));
  }
  return absl::OkStatus();
}

absl::Status ExpectAxes(const Op& op, Attr key, int rank) {
  TENON_REQUIRE(AreDistinctAxes(op.attrs.Ints(key), rank), "expected ", AttrName(key),
                " to be distinct axes below ", rank, ", got ", ToString(op.attrs.Ints(key)));
  return absl::OkStatus();
}

absl::Status ExpectAxes(const Op& op, Attr key, Attr other_key, int rank) {
  const Dims& axes = op.attrs.Ints(key);
  const Dims& others = op.attrs.Ints(other_key);
  TENON_REQUIRE(AreDistinctAxes(Join(axes, others), rank), "expected ", AttrName(key), " and ",
                AttrName(other_key), " to be distinct axes below ", rank, ", got ", ToString(axes),
                " and ", ToString(others));
  return absl::OkStatus();
}

absl::Status ExpectPermutation(const Op& op, Attr key, int rank) {
  TENON_RETURN_IF_ERROR(ExpectAxes(op, key, rank));
  return ExpectList(op, key, rank, 0);
}

absl::Status ExpectRegion(absl::string_view what, const Graph& region, const Shapes& parameters,
                          const Shapes& results) {
  TENON_RETURN_IF_ERROR(
      ExpectShapes(absl::StrCat(what, " parameter"), parameters, ShapesOf(region.parameters)));
  return ExpectShapes(absl::StrCat(what, " result"), results, ShapesOf(region.results));
}

Inferred CombinedShapes(const Graph& region, const Shapes& scalars, const Dims& dims) {
  Shapes results = scalars;
  for (size_t i = 0; i < std::min(results.size(), region.parameters.size()); ++i) {
    const ElementType used = region.parameters[i].type();
    if (IsPromotable(results[i].type, used)) results[i].type = used;
  }
  Shapes parameters = results;
  parameters.insert(parameters.end(), results.begin(), results.end());
  TENON_RETURN_IF_ERROR(ExpectRegion("region", region, parameters, results));
  for (Shape& result : results) result.dims = dims;
  return results;
}

absl::StatusOr<int64_t> PaddedSize(int64_t size, int64_t low, int64_t high, int64_t interior) {
  const int64_t gaps = std::max<int64_t>(size - 1, 0);
  TENON_REQUIRE(gaps == 0 || interior <= kMaxElements / gaps, "an axis of size ", size,
                " with gaps of ", interior, " exceeds the limit of ", kMaxElements, " elements");
  return low + size + gaps * interior + high;
}

}  // namespace tenon::shape_rules
