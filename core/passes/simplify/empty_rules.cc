#include <algorithm>

#include "core/passes/simplify/rules.h"

namespace tenon {
namespace {

bool IsEmpty(const Shape& shape) { return shape.elements() == 0; }

Tensors Zeros(const Op& op, Builder& builder) {
  Tensors zeros;
  for (const Shape& shape : op.shapes) zeros.push_back(Splat(builder, shape, 0));
  return zeros;
}

// Fills result i with the scalar operand `first + i`.
Tensors FillFrom(const Op& op, const Tensors& operands, size_t first) {
  Tensors filled;
  for (const Shape& shape : op.shapes) {
    filled.push_back(Broadcast(Convert(operands[first++], shape.type), shape.dims));
  }
  return filled;
}

Tensors Unchanged(const Op& op, const Tensors& operands) {
  Tensors results;
  for (int i = 0; i < op.result_count(); ++i) {
    results.push_back(Convert(operands[i], op.shapes[i].type));
  }
  return results;
}

}  // namespace

std::optional<Tensors> SimplifyEmpty(const Op& op, const Tensors& operands, Builder& builder) {
  if (op.opcode == Opcode::kConstant || op.kind() == OpKind::kControl || HasEffects(op)) {
    return std::nullopt;
  }
  if (std::ranges::all_of(op.shapes, IsEmpty)) return Zeros(op, builder);
  const auto is_empty = [](Value value) { return IsEmpty(value.shape()); };
  if (std::ranges::none_of(op.operands, is_empty)) return std::nullopt;
  switch (op.opcode) {
    case Opcode::kConcatenate: {
      Tensors pieces = operands;
      EraseIf(pieces, is_empty);
      return Tensors{Concatenate(pieces, op.attrs.Int(Attr::kDimension))};
    }
    case Opcode::kPad:
    case Opcode::kReduce:
    case Opcode::kReduceWindow:
      return FillFrom(op, operands, op.shapes.size());
    case Opcode::kSelectAndScatter:
      return FillFrom(op, operands, 2);
    case Opcode::kDynamicUpdateSlice:
      return Unchanged(op, operands);
    case Opcode::kScatter:
      // Indices can be empty for having no components, and updates then still apply.
      if (!is_empty(op.operands.back())) return std::nullopt;
      return Unchanged(op, operands);
    case Opcode::kGather:
      if (!is_empty(op.operands[0])) return std::nullopt;
      return Zeros(op, builder);
    case Opcode::kConvolution:
    case Opcode::kDot:
    case Opcode::kFft:
      return Zeros(op, builder);
    default:
      return std::nullopt;
  }
}

}  // namespace tenon
