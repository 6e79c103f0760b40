#pragma once

#include "core/kernel/ir/reg_ops.h"

namespace tenon {

inline Regs SelectEach(Reg condition, Regs if_true, const Regs& if_false) {
  for (size_t i = 0; i < if_true.size(); ++i)
    if_true[i] = Select(condition, if_true[i], if_false[i]);
  return if_true;
}

// Running totals, in variables.
class Totals {
 public:
  Totals(const Regs& initial, int lanes) {
    for (const Reg value : initial) {
      variables_.push_back(value.code->Variable(value.code->Widen(value, lanes)));
    }
  }

  Regs Get() const {
    Regs values;
    for (const Reg variable : variables_) values.push_back(variable.code->Get(variable));
    return values;
  }

  void Set(const Regs& values) const {
    for (size_t i = 0; i < values.size(); ++i) {
      Code& code = *values[i].code;
      code.Set(variables_[i], code.Widen(values[i], variables_[i].lanes));
    }
  }

 private:
  Regs variables_;
};

}  // namespace tenon
