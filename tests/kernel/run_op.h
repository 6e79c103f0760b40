// Runs one elementwise op on a device.
#pragma once

#include "conform/direct/device.h"
#include "core/kernel/emit/elementwise.h"

namespace tenon::test {

inline Reg EmitOp(Opcode opcode, const Regs& operands, ElementType type, ElementType result_type,
                  const Attributes& attrs = {}) {
  const Op source = {.shapes = {{type}}};
  return EmitElementwise({opcode, Values(operands.size(), source.result()), {{result_type}}, attrs},
                         operands);
}

// The result has the type of the first input unless another is given.
inline Words RunOp(Device& device, Opcode opcode, const std::vector<Column>& inputs,
                   ElementType result_type = ElementType::kInvalid, const Attributes& attrs = {}) {
  const ElementType type = inputs.front().type;
  if (result_type == ElementType::kInvalid) result_type = type;
  return device.Map(inputs, result_type, [&](const Regs& operands) {
    return EmitOp(opcode, operands, type, result_type, attrs);
  });
}

inline Column Floats(ElementType type, const std::vector<double>& values) {
  Column column = {type};
  for (const double value : values) column.bits.push_back(EncodeFloat(type, value));
  return column;
}

}  // namespace tenon::test
