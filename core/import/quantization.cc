#include "core/import/quantization.h"

#include <algorithm>

#include "core/ir/tensor.h"

namespace tenon::source {
namespace {

using Quantizations = SmallVector<const Quantization*>;  // Null for what is not quantized.

Quantizations QuantizationsOf(const Module& module, const ValueIds& values) {
  Quantizations found;
  for (const int id : values) found.push_back(module.value(id).type->quantization);
  return found;
}

// Whether the op only hands its operands' integers on, or to regions that know their types.
bool PassesIntegers(const Operation& source) {
  if (const std::optional<Opcode> opcode = OpcodeNamed(source.name)) {
    const OpKind kind = InfoOf(*opcode).kind;
    return kind == OpKind::kControl || kind == OpKind::kEffect || kind == OpKind::kCollective ||
           opcode == Opcode::kConstant || opcode == Opcode::kBitcast || !source.regions.empty();
  }
  return !source.regions.empty() || source.name == "stablehlo.composite" ||
         source.name == "stablehlo.tuple" || source.name == "stablehlo.get_tuple_element";
}

// Whether the op only moves elements, which mean the same in its result as in its operands.
// Rounding on the way through the expressed type would change them.
bool MovesIntegers(const Operation& source, const Quantizations& operands,
                   const Quantizations& results) {
  const std::optional<Opcode> opcode = OpcodeNamed(source.name);
  if (!opcode || InfoOf(*opcode).kind != OpKind::kMovement || operands.empty() ||
      results.size() != 1 || operands[0] == nullptr || results[0] == nullptr) {
    return false;
  }
  return std::ranges::all_of(operands, [&](const Quantization* operand) {
    if (operand == nullptr) return true;
    Quantization moved = *operand;
    moved.axis = results[0]->axis;
    return moved == *results[0];
  });
}

// Such regions must not change the meaning of the integers, as a reducer of a wider type would.
bool RegionsAgree(const Module& module, const Operation& source, const Quantizations& operands) {
  for (const Block& block : source.regions) {
    for (const Quantization* inner : QuantizationsOf(module, block.arguments)) {
      const auto is_same = [&](const Quantization* outer) { return outer && *outer == *inner; };
      if (inner != nullptr && std::ranges::none_of(operands, is_same)) return false;
    }
  }
  return true;
}

// The scales or the zero points, for each element of `x`.
Tensor Spread(const std::vector<double>& values, const Quantization& quantization, Tensor x) {
  if (quantization.axis < 0) return SplatLike(x, values[0]);
  const Tensor list =
      Constant(*x.builder, Literal::FromDoubles({x.type(), {std::ssize(values)}}, values));
  return Broadcast(list, x.dims(), {quantization.axis});
}

Tensor Dequantize(Tensor x, const Quantization& quantization) {
  x = Convert(x, ElementType::kF64);
  x = Convert(x - Spread(quantization.zero_points, quantization, x), quantization.expressed);
  return x * Spread(quantization.scales, quantization, x);
}

Tensor Quantize(Tensor x, const Quantization& quantization, ElementType storage) {
  x = x / Spread(quantization.scales, quantization, x) +
      Spread(quantization.zero_points, quantization, x);
  x = Apply(Opcode::kRoundEven, {Convert(x, ElementType::kF64)});
  return Convert(Min(Max(x, quantization.least), quantization.greatest), storage);
}

}  // namespace

absl::StatusOr<Values> BuildQuantized(const Module& module, Draft& draft,
                                      const std::function<absl::StatusOr<Values>()>& build) {
  const Quantizations operands = QuantizationsOf(module, draft.source.operands);
  const Quantizations results = QuantizationsOf(module, draft.source.results);
  const auto is_null = std::logical_not();
  if (std::ranges::all_of(operands, is_null) && std::ranges::all_of(results, is_null))
    return build();
  if (!RegionsAgree(module, draft.source, operands)) {
    return Unimplemented("its region's quantized types must be those of its operands");
  }
  if (PassesIntegers(draft.source) || MovesIntegers(draft.source, operands, results))
    return build();
  if (operands.size() != draft.op.operands.size() || results.size() != draft.op.shapes.size()) {
    return InvalidArgument("expected tensors, not tuples");
  }

  for (size_t i = 0; i < operands.size(); ++i) {
    Value& operand = draft.op.operands[i];
    if (operands[i] != nullptr) operand = Dequantize({operand, &draft.builder}, *operands[i]);
  }
  const Shapes stored = draft.op.shapes;
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i] != nullptr) draft.op.shapes[i].type = results[i]->expressed;
  }
  TENON_ASSIGN_OR_RETURN(Values values, build());
  for (size_t i = 0; i < std::min(results.size(), values.size()); ++i) {
    if (results[i] == nullptr || !draft.builder.status().ok()) continue;
    values[i] = Quantize({values[i], &draft.builder}, *results[i], stored[i].type);
  }
  return values;
}

}  // namespace tenon::source
