#include "core/import/bindings.h"

#include "core/import/normal_forms.h"

namespace tenon::source {

absl::StatusOr<Values> Bindings::OperandsOf(const Operation& op) const {
  Values operands;
  for (const int id : op.operands) {
    const std::optional<Values>& values = values_[id];
    if (!values) return InvalidArgument("a value is used before it is defined");
    operands.insert(operands.end(), values->begin(), values->end());
  }
  return operands;
}

Captures Bindings::CapturesOf(const Operation& op, bool can_pass) const {
  Captures captures = {.can_pass = can_pass};
  std::unordered_set<int> seen;
  FindCaptures(op, seen, captures);
  return captures;
}

// Values that regions define are not bound yet, so every bound operand in them is captured.
void Bindings::FindCaptures(const Operation& op, std::unordered_set<int>& seen,
                            Captures& captures) const {
  for (const Block& block : op.regions) {
    for (const Operation& inner : block.ops) {
      for (const int id : inner.operands) {
        const std::optional<Values>& values = values_[id];
        if (!values || !seen.insert(id).second) continue;
        captures.outers.push_back({id, *values});
        for (const Value& value : *values) {
          if (captures.Passes(value)) captures.passed.push_back(value);
        }
      }
      FindCaptures(inner, seen, captures);
    }
  }
}

absl::StatusOr<Values> Bindings::Enter(Builder& builder, const Captures& captures) {
  Values parameters;
  Copies copies;
  for (const Captures::Outer& outer : captures.outers) {
    Values stand_ins = outer.values;
    for (Value& value : stand_ins) {
      value = captures.Passes(value) ? parameters.emplace_back(builder.Parameter(value.shape()))
                                     : Recompute(builder, value, copies);
      if (!value) return Unimplemented("its region uses an outer value that is not a constant");
    }
    Bind(outer.id, std::move(stand_ins));
  }
  return parameters;
}

void Bindings::Leave(const Block& block, const Captures& captures) {
  for (const Captures::Outer& outer : captures.outers) Bind(outer.id, outer.values);
  for (const int id : block.arguments) values_[id].reset();
  for (const Operation& op : block.ops) {
    for (const int id : op.results) values_[id].reset();
  }
}

}  // namespace tenon::source
