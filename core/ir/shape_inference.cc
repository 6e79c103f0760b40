#include "core/ir/shape_inference.h"

#include <algorithm>

#include "core/ir/ops/shape_rules.h"

namespace tenon {
namespace {

constexpr shape_rules::Inferred (*kRules[])(const Op&) = {
#define TENON_OP_RULE(enumerator, name, operand_count, kind, types, rule, ...) shape_rules::rule,
    TENON_OPS(TENON_OP_RULE)
#undef TENON_OP_RULE
};

// Null if `type` is among `types`, and otherwise what they are called.
const char* Mismatch(OperandTypes types, ElementType type) {
  const bool inexact = IsFloat(type) || IsComplex(type);
  switch (types) {
    case OperandTypes::kAny:
      break;
    case OperandTypes::kArray:
      return type != ElementType::kToken ? nullptr : "array";
    case OperandTypes::kNumber:
      return inexact || IsInteger(type) ? nullptr : "integer, float or complex";
    case OperandTypes::kInexact:
      return inexact ? nullptr : "float or complex";
    case OperandTypes::kFloat:
      return IsFloat(type) ? nullptr : "float";
    case OperandTypes::kInteger:
      return IsInteger(type) ? nullptr : "integer";
    case OperandTypes::kBits:
      return IsInteger(type) || type == ElementType::kBool ? nullptr : "integer or boolean";
  }
  return nullptr;
}

absl::Status CheckOperands(const Op& op) {
  const OpInfo& info = InfoOf(op.opcode);
  TENON_REQUIRE(info.operand_count < 0 || std::ssize(op.operands) == info.operand_count,
                "expected the operand count to be ", info.operand_count, ", got ",
                op.operands.size());
  for (const Value& operand : op.operands) {
    TENON_RETURN_IF_ERROR(CheckShape(operand.shape()));
    const char* expected = Mismatch(info.operand_types, operand.type());
    TENON_REQUIRE(!expected, "expected ", expected, " operands, got ", ToString(operand.shape()));
  }
  return absl::OkStatus();
}

absl::Status CheckAttributes(const Op& op) {
  const AttrSet allowed = InfoOf(op.opcode).AllAttrs();
  for (const auto& [key, value] : op.attrs.entries()) {
    TENON_REQUIRE(allowed.Has(key), "this op has no attribute ", AttrName(key));
    TENON_REQUIRE(Suits(key, value), "the attribute ", AttrName(key), " is of the wrong kind");
    if (const int64_t count = std::ssize(InfoOf(key).enumerators); count > 0) {
      TENON_RETURN_IF_ERROR(shape_rules::ExpectInRange(op, key, 0, count - 1));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckRegions(const Op& op) {
  const auto [least, most] = InfoOf(op.opcode).regions;
  const size_t count = std::clamp(op.regions.size(), least, most);
  TENON_REQUIRE(op.regions.size() == count, "expected the region count to be ", count, ", got ",
                op.regions.size());
  for (const Region& region : op.regions) TENON_REQUIRE(region, "a region is missing");
  return absl::OkStatus();
}

absl::Status CheckResults(const Shapes& shapes) {
  for (const Shape& shape : shapes) {
    TENON_RETURN_IF_ERROR(CheckShape(shape));
    TENON_REQUIRE(shape.minor_to_major.empty(), "a value inside a graph cannot have a layout");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckShape(const Shape& shape) {
  TENON_REQUIRE(shape.type != ElementType::kInvalid && shape.type <= kLastElementType,
                "the element type is not valid");
  TENON_REQUIRE(shape.type != ElementType::kToken || shape.dims.empty(),
                "a token cannot have dimensions");
  TENON_REQUIRE(shape.dims.size() <= kMaxRank, "rank ", shape.dims.size(), " exceeds the limit of ",
                kMaxRank);
  int64_t elements = 1;
  for (const int64_t size : shape.dims) {
    TENON_REQUIRE(size >= 0, "expected sizes of 0 or more, got ", ToString(shape.dims));
    // Empty axes count as 1, so that no stride or partial product overflows either.
    TENON_REQUIRE(!__builtin_mul_overflow(elements, std::max<int64_t>(size, 1), &elements) &&
                      elements <= kMaxElements,
                  ToString(shape), " exceeds the limit of ", kMaxElements, " elements");
  }
  return absl::OkStatus();
}

absl::StatusOr<Shapes> InferShapes(const Op& op) {
  TENON_RETURN_IF_ERROR(CheckOperands(op));
  TENON_RETURN_IF_ERROR(CheckResults(op.shapes));
  TENON_RETURN_IF_ERROR(CheckRegions(op));
  TENON_RETURN_IF_ERROR(CheckAttributes(op));
  shape_rules::Inferred shapes = kRules[static_cast<int>(op.opcode)](op);
  if (!shapes.ok()) return shapes;
  TENON_RETURN_IF_ERROR(op.shapes.empty()
                            ? CheckResults(*shapes)
                            : shape_rules::ExpectShapes("result", *shapes, op.shapes));
  return shapes;
}

}  // namespace tenon
