// Unless fast_math is on, every rule here gives the same bits for all inputs, NaN payloads apart.
#include <cmath>

#include "core/ir/reducer.h"
#include "core/passes/simplify/rules.h"

namespace tenon {
namespace {

bool IsSplatOf(Value value, double number) {
  const Literal* splat = SplatOf(value);
  return splat != nullptr && splat->DoubleAt(0) == number;
}

std::optional<Tensor> DropIdentity(const Op& op, const Tensors& operands, bool fast_math) {
  for (int side = 0; side < 2; ++side) {
    const Literal* splat = SplatOf(operands[side]);
    if (splat == nullptr) continue;
    const Literal identity = IdentityOf(op.opcode, op.shape().type);
    // The first test is for types without a zero.
    if (op.opcode == Opcode::kAdd && identity.DoubleAt(0) != 0) continue;
    if (splat->BitsAt(0) == identity.BitsAt(0) ||
        (fast_math && op.opcode == Opcode::kAdd && splat->DoubleAt(0) == 0)) {
      return operands[1 - side];
    }
  }
  return std::nullopt;
}

std::optional<Tensor> SimplifyDivide(Tensor x, Tensor divisor, bool fast_math) {
  if (IsSplatOf(divisor, 1)) return x;
  const Literal* splat = SplatOf(divisor);
  if (splat == nullptr || !IsFloat(x.type())) return std::nullopt;
  const double number = splat->DoubleAt(0);
  const double reciprocal = DecodeFloat(x.type(), EncodeFloat(x.type(), 1 / number));
  int exponent = 0;
  const bool is_exact = std::abs(std::frexp(number, &exponent)) == 0.5 && reciprocal * number == 1;
  if (is_exact || (fast_math && std::isnormal(reciprocal))) return x * reciprocal;
  return std::nullopt;
}

std::optional<Tensor> ApplyIdentities(const Op& op, const Tensors& x, bool fast_math) {
  if (op.Is(kHasIdentity)) return DropIdentity(op, x, fast_math);
  switch (op.opcode) {
    case Opcode::kSubtract:
      if (IsSplatOf(x[1], 0) && SplatOf(x[1])->BitsAt(0) == 0) return x[0];
      break;
    case Opcode::kDivide:
      return SimplifyDivide(x[0], x[1], fast_math);
    case Opcode::kPower:
      if (IsSplatOf(x[1], 1)) return x[0];
      if (IsSplatOf(x[1], 2)) return x[0] * x[0];
      break;
    case Opcode::kConvert:
      if (x[0].type() == op.shape().type) return x[0];
      break;
    case Opcode::kCompare:
      if (x[0].type() == ElementType::kBool && IsSplatOf(x[1], 0) &&
          op.attrs.Enum<Comparison>(Attr::kComparisonDirection) == Comparison::kNe) {
        return x[0];
      }
      break;
    case Opcode::kNegate:
    case Opcode::kNot:
      if (x[0].op->opcode == op.opcode) return OperandOf(x[0]);
      break;
    case Opcode::kSelect:
      if (x[1] == x[2] || IsSplatOf(x[0], 1)) return x[1];
      if (IsSplatOf(x[0], 0)) return x[2];
      break;
    default:
      break;
  }
  return std::nullopt;
}

// op(broadcast(a), broadcast(b), splat) = broadcast(op(a, b, splat)), on fewer elements.
std::optional<Tensor> ComputeBeforeBroadcast(const Op& op, const Tensors& operands) {
  const Op* broadcast = nullptr;
  for (const Tensor operand : operands) {
    if (SplatOf(operand) != nullptr) continue;
    if (operand.op->opcode != Opcode::kBroadcast) return std::nullopt;
    if (broadcast != nullptr && (broadcast->attrs != operand.op->attrs ||
                                 broadcast->operands[0].dims() != OperandOf(operand).dims())) {
      return std::nullopt;
    }
    broadcast = operand.op;
  }
  if (broadcast == nullptr && op.shape().rank() == 0) return std::nullopt;
  const Dims dims = broadcast != nullptr ? broadcast->operands[0].dims() : Dims{};
  Tensors small;
  for (const Tensor operand : operands) {
    const Literal* splat = SplatOf(operand);
    small.push_back(splat == nullptr
                        ? OperandOf(operand)
                        : Constant(*operand.builder,
                                   Literal::SplatBits({operand.type(), dims}, splat->BitsAt(0))));
  }
  const Tensor result = Emit(op.opcode, small, op.attrs, {}, {{op.shape().type, dims}})[0];
  return Broadcast(
      result, op.shape().dims,
      broadcast != nullptr ? broadcast->attrs.Ints(Attr::kBroadcastDimensions) : Dims{});
}

}  // namespace

std::optional<Tensor> SimplifyElementwise(const Op& op, const Tensors& operands, bool fast_math) {
  if (auto simpler = ApplyIdentities(op, operands, fast_math)) return simpler;
  return ComputeBeforeBroadcast(op, operands);
}

}  // namespace tenon
