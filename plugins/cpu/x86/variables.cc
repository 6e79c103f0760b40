#include "cpu/x86/operations.h"

namespace tenon::plugin::cpu::x86 {

Value NewVariable(Builder& builder, int type, int lanes) {
  const Value blank = Builder::Blank(type, lanes);
  if (blank.is_integer_register()) return {type, 1, 0, {builder.NewRegister(Bank::kInteger, 0)}};
  const Bank bank =
      type == TENON_TYPE_BOOL && builder.features.has_avx512 ? Bank::kMask : Bank::kVector;
  return builder.Fill(blank, [&](int, int bytes) { return builder.NewRegister(bank, bytes); });
}

void Assign(Builder& builder, const Value& variable, const Value& value) {
  if (variable.type != value.type || variable.lanes != value.lanes)
    throw Declined{"a malformed instruction"};
  const Regs parts = value.type == TENON_TYPE_BOOL
                         ? InForm(builder, value, variable.lane_bytes).parts
                         : value.parts;
  for (size_t part = 0; part < parts.size(); ++part)
    builder.Move(variable.parts[part], parts[part]);
}

Value CopyOf(Builder& builder, const Value& value) {
  Value copy = NewVariable(builder, value.type, value.lanes);
  Assign(builder, copy, value);
  return copy;
}

}  // namespace tenon::plugin::cpu::x86
