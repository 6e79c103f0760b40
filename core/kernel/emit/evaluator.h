// Emits the code for single elements, or vectors of them, of the values in a fusion's region.
#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "core/ir/loops.h"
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

  // From now on, 4-bit integers come from their packed copies, or from their originals.
  void ReadPackedNibbles(bool reads) { reads_packed_nibbles_ = reads; }

  // From now on this tenon.filled is its operand, for a schedule that heeds its count itself.
  void IgnoreFill(const Op* filled) { ignored_fill_ = filled; }
  const Op* ignored_fill() const { return ignored_fill_; }

  // From now on, a vector's load from an array of so many elements also fetches what lies ahead.
  void FetchAheadInArraysOf(int64_t elements) { least_fetched_elements_ = elements; }

  // Where the element lies, if `value` is only a view of a parameter. Its position is the offset.
  // Given `is_inside`, it also looks past padding with zeros, and clears that where the element is
  // one of those.
  std::optional<Memory> Locate(Value value, Indices indices, Reg* is_inside = nullptr);
  // For a view, the indices of the same element in its operand.
  std::optional<Indices> ThroughView(const Op& op, const Indices& indices, Reg mask = {});

  const Loops& LoopsFor(const Op& op);
  // The indices of an operand on these trips of the op's first loops.
  Indices IndicesOf(const Op& op, int operand, const Indices& trips);
  // For a gather or scatter: the trip that its data choose for each indexed loop, given those of
  // all other loops. They may lie out of bounds.
  Regs WindowStarts(const Op& op, const Indices& trips, Reg mask = {});
  // The indices of the first operand on these trips, with any window clamped to lie within it.
  Indices InWindow(const Op& op, Indices trips, Reg mask = {});

  // The element at `indices` of `value` as pad would extend it with `padding`.
  Reg Padded(Value value, Reg padding, const Indices& indices, const Dims& low, const Dims& spacing,
             Reg mask = {});

 private:
  struct Nibble {
    Reg word;
    Reg shift;  // To its lowest bit.
  };

  Reg Compute(Value value, const Indices& indices, Reg mask);
  Reg LoadParameter(Value parameter, const Indices& indices, Reg mask);
  void FetchAhead(const Memory& memory, ElementType type, const Index& position);
  Nibble LoadNibble(const Op& packed, const Indices& indices, Reg mask);
  Reg UnpackNibbles(const Op& packed, const Indices& indices, Reg mask);
  Reg NibblesAsF32(const Op& packed, const Indices& indices, Reg mask);
  Reg SelectLazily(const Op& select, const Indices& indices, Reg mask);
  // From the indices of a padded array to those of `value`. It narrows the two conditions.
  Indices WithoutPadding(Value value, const Indices& indices, const Dims& low, const Dims& spacing,
                         Reg& is_inside, Reg& mask);

  Emitter& emitter_;
  const Graph& region_;
  std::vector<Memory> parameters_;
  bool reads_packed_nibbles_ = false;
  const Op* ignored_fill_ = nullptr;
  int64_t least_fetched_elements_ = INT64_MAX;
  Regs bound_;
  std::map<int, Loops> loops_;  // By op id.
  std::map<std::tuple<int, int32_t, Indices>, Reg> known_;
};

// Applies a function of scalars, such as a reducer, lane by lane.
Regs ApplyRegion(Emitter& emitter, const Graph& region, const Regs& arguments);

Indices Pick(const Indices& indices, const Dims& positions);

}  // namespace tenon
