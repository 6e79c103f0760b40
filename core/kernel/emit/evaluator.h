// Emits the code for single elements, or vectors of them, of the values in a fusion's region.
#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "core/ir/graph.h"
#include "core/kernel/emit/emitter.h"

namespace tenon {

class Evaluator {
 public:
  Evaluator(Emitter& emitter, const Graph& region, std::vector<Memory> parameters);

  // The element at `indices`: a vector if any of them is, unless all lanes are equal. The indices
  // need only be in bounds in the lanes that `mask` has set.
  Reg At(Value value, const Indices& indices, Reg mask = {});
  // Makes `reg` the answer for `value`, at whatever index, until it is bound again.
  void Bind(Value value, Reg reg) { bound_[value.id()] = reg; }
  // Makes `reg` the answer for `value` at these indices alone.
  void Remember(Value value, const Indices& indices, Reg reg) {
    known_[{value.id(), Reg{}.id, indices}] = reg;
  }

  // Where the element lies, if `value` is only a view of a parameter. Its position is the offset.
  std::optional<Memory> Locate(Value value, Indices indices);

  // For a gather or scatter: the start of the window for each entry of start_index_map, given the
  // indices along the result's or update's batch axes.
  Regs WindowStarts(const Op& op, Value start_indices, const Indices& batch, Reg mask = {});
  // The operand's indices of the element at `offsets` in that window, clamped to lie within it.
  Indices WindowElement(const Op& op, const Regs& starts, const Indices& batch,
                        const Indices& offsets, const Dims& window);

  // The element at `indices` of `value` as pad would extend it with `padding`.
  Reg Padded(Value value, Reg padding, const Indices& indices, const Dims& low, const Dims& spacing,
             Reg mask = {});

 private:
  Reg Compute(Value value, const Indices& indices, Reg mask);
  // For a view, the indices of the same element in its operand.
  std::optional<Indices> ThroughView(const Op& op, const Indices& indices, Reg mask);

  Emitter& emitter_;
  std::vector<Memory> parameters_;
  Regs bound_;
  std::map<std::tuple<int, int32_t, Indices>, Reg> known_;
};

// Applies a function of scalars, such as a reducer, lane by lane.
Regs ApplyRegion(Emitter& emitter, const Graph& region, const Regs& arguments);

Indices Pick(const Indices& indices, const Dims& positions);

}  // namespace tenon
