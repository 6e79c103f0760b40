// The shape rules of the ops that span devices.
#include <algorithm>

#include "core/ir/collectives.h"
#include "core/ir/ops/shape_rules.h"

namespace tenon::shape_rules {
namespace {

// The shape that an operand has once the op's reducer, if any, has promoted it.
absl::StatusOr<Shape> Promoted(const Op& op, const Value& operand) {
  if (op.regions.empty()) return operand.shape();
  TENON_ASSIGN_OR_RETURN(Shapes shapes,
                         CombinedShapes(*op.regions[0], Scalars({operand}), operand.dims()));
  return std::move(shapes[0]);
}

absl::StatusOr<int64_t> CommonGroupSize(const Op& op) {
  const Literal& table = op.attrs.Array(Attr::kDeviceGroups);
  const Shape& shape = table.shape();
  TENON_REQUIRE(shape.type == ElementType::kI64 && shape.rank() == 2 && shape.elements() > 0,
                "expected device_groups to be an i64 matrix");
  bool is_full = shape.elements() <= kMaxDevices;
  for (int64_t i = 0; is_full && i < shape.elements(); ++i) is_full = table.IntAt(i) >= 0;
  TENON_REQUIRE(is_full, "expected groups of one size");
  return shape.dims[1];
}

}  // namespace

Inferred Share(const Op& op) {
  const int root_count = op.attrs.Bool(Attr::kHasDynamicRoot) ? 1 : 0;
  TENON_RETURN_IF_ERROR(ExpectOperandsAtLeast(op, 1 + root_count));
  const int64_t count = std::ssize(op.operands) - root_count;
  if (root_count > 0) {
    TENON_RETURN_IF_ERROR(
        ExpectShape("the roots", {ElementType::kI32, {count}}, op.operands.back().shape()));
  }
  Shapes results;
  for (int64_t i = 0; i < count; ++i) {
    TENON_ASSIGN_OR_RETURN(results.emplace_back(), Promoted(op, op.operands[i]));
  }
  return results;
}

// Until the groups are known, so is nothing of the sizes that depend on them.
Inferred Exchange(const Op& op) {
  TENON_RETURN_IF_ERROR(ExpectOperandsAtLeast(op, 1));
  const bool is_both = op.opcode == Opcode::kAllToAll;
  const Attr split = is_both ? Attr::kSplitDimension : Attr::kDimension;
  const Attr joined = is_both ? Attr::kConcatDimension : Attr::kDimension;
  Shapes results;
  for (const Value& operand : op.operands) {
    TENON_RETURN_IF_ERROR(ExpectInRange(op, split, 0, operand.rank() - 1));
    TENON_RETURN_IF_ERROR(ExpectInRange(op, joined, 0, operand.rank() - 1));
    TENON_ASSIGN_OR_RETURN(results.emplace_back(), Promoted(op, operand));
  }
  if (!op.attrs.Has(Attr::kDeviceGroups)) {
    TENON_REQUIRE(std::ranges::equal(results, op.shapes, {}, &Shape::type, &Shape::type),
                  "expected a result of each operand's type");
    return op.shapes;
  }
  TENON_ASSIGN_OR_RETURN(const int64_t size, CommonGroupSize(op));
  for (Shape& result : results) {
    if (op.opcode != Opcode::kAllGather) {
      int64_t& length = result.dims[op.attrs.Int(split)];
      TENON_REQUIRE(length % size == 0, "cannot split an axis of size ", length, " among ", size,
                    " devices");
      length /= size;
    }
    if (op.opcode != Opcode::kReduceScatter) result.dims[op.attrs.Int(joined)] *= size;
  }
  return results;
}

Inferred DeviceNumber(const Op&) { return One(ElementType::kU32, {}); }

// The partitioner checks sizes, once it knows the partitions.
Inferred Manual(const Op& op) {
  const auto are_alike = [](const Shape& outside, const Value& inside) {
    return outside.type == inside.type() && outside.rank() == inside.rank();
  };
  TENON_REQUIRE(std::ranges::equal(ShapesOf(op.operands), op.regions[0]->parameters, are_alike) &&
                    std::ranges::equal(op.shapes, op.regions[0]->results, are_alike),
                "expected its region to take and give tiles of its operands and results");
  return op.shapes;
}

Inferred NoResults(const Op&) { return Shapes{}; }

}  // namespace tenon::shape_rules
