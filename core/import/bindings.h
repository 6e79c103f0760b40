// Which values of a graph stand for each value of the source. A source's regions may use outer
// values and a graph's may not, so those get stand-ins while a region is imported.
#pragma once

#include <optional>
#include <unordered_set>
#include <utility>
#include <vector>

#include "core/base/status.h"
#include "core/import/source_module.h"
#include "core/ir/builder.h"

namespace tenon::source {

inline bool IsConstant(const Value& value) { return value.op->opcode == Opcode::kConstant; }

// What the regions of an op use from outside them.
struct Captures {
  struct Outer {
    int id;
    Values values;
  };

  // Whether the op hands the value to its regions. They compute the others anew.
  bool Passes(const Value& value) const { return can_pass && !IsConstant(value); }

  bool can_pass = false;
  std::vector<Outer> outers = {};
  Values passed = {};
};

class Bindings {
 public:
  explicit Bindings(int value_count) : values_(value_count) {}

  // A tuple stands as its flattened elements.
  void Bind(int id, Values values) { values_[id] = std::move(values); }
  absl::StatusOr<Values> OperandsOf(const Operation& op) const;

  // `can_pass` says whether the op can hand values to its regions.
  Captures CapturesOf(const Operation& op, bool can_pass) const;
  // Binds the captured values to their stand-ins in a region, and returns the added parameters.
  absl::StatusOr<Values> Enter(Builder& builder, const Captures& captures);
  // Undoes that, and unbinds the block's own values so that it can be imported for other sizes.
  void Leave(const Block& block, const Captures& captures);

 private:
  void FindCaptures(const Operation& op, std::unordered_set<int>& seen, Captures& captures) const;

  std::vector<std::optional<Values>> values_;  // By source value.
};

}  // namespace tenon::source
