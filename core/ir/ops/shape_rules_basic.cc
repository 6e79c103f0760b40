// The shape rules of sources, elementwise ops, control flow and effects.
#include <limits>

#include "core/ir/ops/shape_rules.h"
#include "core/ir/shape_inference.h"

namespace tenon::shape_rules {
namespace {

absl::Status ExpectToken(absl::string_view what, const Shape& actual) {
  return ExpectShape(what, {ElementType::kToken, {}}, actual);
}

// The result of an op whose operands all have one shape.
Inferred Elementwise(const Op& op, ElementType type) {
  for (const Value& operand : op.operands) {
    TENON_RETURN_IF_ERROR(ExpectSameType(op.operands[0], operand));
  }
  TENON_RETURN_IF_ERROR(ExpectSameDims(op.operands));
  return One(type, op.operands[0].dims());
}

}  // namespace

Inferred Declared(const Op& op) {
  TENON_REQUIRE(op.opcode != Opcode::kParameter || op.shapes.size() == 1,
                "expected 1 result type, got ", op.shapes.size());
  if (op.opcode == Opcode::kSeed) return One(ElementType::kU64, {2});
  return op.shapes;
}

Inferred Constant(const Op& op) {
  const Literal& value = op.attrs.Array(Attr::kValue);
  const Shape& shape = value.shape();
  TENON_REQUIRE(ByteSize(shape.type) > 0, "expected an array as its value");
  TENON_RETURN_IF_ERROR(CheckShape(shape));
  TENON_REQUIRE(value.is_splat() || std::ssize(value.bytes()) == shape.bytes(), "expected ",
                shape.bytes(), " bytes for ", ToString(shape), ", got ", value.bytes().size());
  return One(shape.type, shape.dims);
}

Inferred Iota(const Op& op) {
  TENON_ASSIGN_OR_RETURN(const Shape shape, DeclaredShape(op));
  TENON_RETURN_IF_ERROR(ExpectInRange(op, Attr::kIotaDimension, 0, shape.rank() - 1));
  return op.shapes;
}

Inferred Same(const Op& op) { return Elementwise(op, op.operands[0].type()); }

Inferred Component(const Op& op) { return Elementwise(op, ComponentType(op.operands[0].type())); }

Inferred Predicate(const Op& op) { return Elementwise(op, ElementType::kBool); }

Inferred Convert(const Op& op) {
  TENON_ASSIGN_OR_RETURN(const Shape shape, DeclaredShape(op));
  return Elementwise(op, shape.type);
}

Inferred ReducePrecision(const Op& op) {
  constexpr int kMaxBits = std::numeric_limits<int32_t>::max();
  TENON_RETURN_IF_ERROR(ExpectInRange(op, Attr::kExponentBits, 1, kMaxBits));
  TENON_RETURN_IF_ERROR(ExpectInRange(op, Attr::kMantissaBits, 0, kMaxBits));
  return Same(op);
}

Inferred Complex(const Op& op) {
  const ElementType type = ComplexType(op.operands[0].type());
  TENON_REQUIRE(type != ElementType::kInvalid, "expected f32 or f64 operands, got ",
                ToString(op.operands[0].shape()));
  return Elementwise(op, type);
}

Inferred Select(const Op& op) {
  TENON_REQUIRE(op.operands[0].type() == ElementType::kBool, "expected an i1 predicate, got ",
                ToString(op.operands[0].shape()));
  TENON_RETURN_IF_ERROR(ExpectSameType(op.operands[1], op.operands[2]));
  TENON_RETURN_IF_ERROR(ExpectSameDims(op.operands));
  return One(op.operands[1].type(), op.operands[1].dims());
}

Inferred AfterAll(const Op& op) {
  for (const Value& operand : op.operands) {
    TENON_RETURN_IF_ERROR(ExpectToken("each operand", operand.shape()));
  }
  return One(ElementType::kToken, {});
}

Inferred Call(const Op& op) {
  const Graph& callee = *op.regions[0];
  TENON_RETURN_IF_ERROR(
      ExpectShapes("operand", ShapesOf(callee.parameters), ShapesOf(op.operands)));
  return ShapesOf(callee.results);
}

Inferred Keep(const Op& op) {
  TENON_ASSIGN_OR_RETURN(const Shapes made, Call(op));
  TENON_REQUIRE(made.size() == 1, "expected a region with 1 result, got ", made.size());
  return Shapes{made[0], {ElementType::kBool, {}}};
}

Inferred Packed(const Op& op) {
  TENON_RETURN_IF_ERROR(ExpectShape("has_copy", {ElementType::kBool, {}}, op.operands[2].shape()));
  return Shapes{op.operands[0].shape()};
}

Inferred Limited(const Op& op) {
  const Shape& shape = op.operands[0].shape();
  const int64_t axis = op.attrs.Int(Attr::kDimension);
  if (axis < 0 || axis >= shape.rank()) return InvalidArgument("there is no axis ", axis);
  TENON_RETURN_IF_ERROR(ExpectShape("the count", {ElementType::kI32, {}}, op.operands[1].shape()));
  if (op.opcode == Opcode::kFilled) {
    TENON_RETURN_IF_ERROR(ExpectShape("the fill", {shape.type, {}}, op.operands[2].shape()));
  }
  return Shapes{shape};
}

Inferred Case(const Op& op) {
  TENON_RETURN_IF_ERROR(ExpectOperandsAtLeast(op, 1));
  TENON_RETURN_IF_ERROR(ExpectShape("the index", {ElementType::kI32, {}}, op.operands[0].shape()));
  const Shapes passed = ShapesOf({op.operands.begin() + 1, op.operands.end()});
  Shapes results = ShapesOf(op.regions[0]->results);
  for (size_t i = 0; i < op.regions.size(); ++i) {
    TENON_RETURN_IF_ERROR(
        ExpectRegion(absl::StrCat("branch ", i), *op.regions[i], passed, results));
  }
  return results;
}

Inferred Forward(const Op& op) { return ShapesOf(op.operands); }

Inferred While(const Op& op) {
  Shapes carries = ShapesOf(op.operands);
  TENON_RETURN_IF_ERROR(
      ExpectRegion("condition", *op.regions[0], carries, {{ElementType::kBool, {}}}));
  TENON_RETURN_IF_ERROR(ExpectRegion("body", *op.regions[1], carries, carries));
  TENON_RETURN_IF_ERROR(
      ExpectInRange(op, Attr::kTripCount, 0, std::numeric_limits<int64_t>::max()));
  if (op.attrs.Has(Attr::kIndependentTrips)) {
    const Shape counter = {ElementType::kI32, {}};
    TENON_REQUIRE(op.attrs.Has(Attr::kTripCount) && !carries.empty() && carries[0] == counter,
                  "independent_trips needs trip_count, and an i32 counter as the first state");
  }
  return carries;
}

Inferred Recv(const Op& op) {
  TENON_RETURN_IF_ERROR(ExpectToken("the operand", op.operands[0].shape()));
  TENON_REQUIRE(!op.shapes.empty(), "expected 1 or more result types, got 0");
  TENON_RETURN_IF_ERROR(ExpectToken("the last result", op.shapes.back()));
  return op.shapes;
}

Inferred Send(const Op& op) {
  TENON_RETURN_IF_ERROR(ExpectOperandsAtLeast(op, 1));
  TENON_RETURN_IF_ERROR(ExpectToken("the last operand", op.operands.back().shape()));
  return One(ElementType::kToken, {});
}

Inferred Rng(const Op& op) {
  TENON_ASSIGN_OR_RETURN(const Shape shape, DeclaredShape(op));
  TENON_RETURN_IF_ERROR(
      ExpectShapes("operand", Shapes(2, {shape.type, {}}), ShapesOf(op.operands)));
  const bool uniform =
      op.attrs.Enum<RngDistribution>(Attr::kRngDistribution) == RngDistribution::kUniform;
  TENON_REQUIRE(IsFloat(shape.type) || (uniform && !IsComplex(shape.type)),
                "its distribution cannot give ", ToString(shape));
  return op.shapes;
}

}  // namespace tenon::shape_rules
