// How far the lowering of a function has come.
#pragma once

#include <vector>

#include "cpu/x86/builder.h"
#include "cpu/x86/source.h"

namespace tenon::plugin::cpu::x86 {

struct Cursor {
  Cursor(const Source& source, Builder& builder)
      : source(source), builder(builder), values(source.size()), ends(source.size()) {}

  const TenonInstruction& own() const { return source[at]; }
  int PositionOf(int operand) const { return source.Operand(at, operand); }
  const Value& ValueAt(int position) const {
    if (values[position].parts.empty()) throw Declined{"a malformed instruction"};
    return values[position];
  }
  const Value& Operand(int operand) const { return ValueAt(PositionOf(operand)); }
  const Value& OperandOf(int position, int operand) const {
    return ValueAt(source.Operand(position, operand));
  }

  const Source& source;
  Builder& builder;
  int at = 0;
  // By position.
  std::vector<Value> values;
  std::vector<size_t> ends;  // Of its instructions in the code.
};

}  // namespace tenon::plugin::cpu::x86
