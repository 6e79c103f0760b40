// Updates that change a part of an array, and chains of them.
#pragma once

#include <vector>

#include "core/ir/tensor.h"

namespace tenon {

// A dynamic_update_slice, or a scatter into one array. Its methods take any array with as many
// elements as the one that it updates, and build their ops where that array is.
class Patch {
 public:
  static bool Is(const Op& op);
  explicit Patch(const Op& op) : op_(&op) {}

  Value before() const { return op_->operands[0]; }
  Value after() const { return op_->result(); }
  Value update() const { return op_->operands[is_scatter() ? 2 : 1]; }
  int64_t elements() const { return update().shape().elements(); }
  bool Overwrites() const;
  bool Adds() const;
  // Whether, in an array of zeros, it leaves just the values of its update, signs of zeros apart.
  bool CopiesOntoZeros() const;

  // The elements at its places, in the shape of its update.
  Tensor Read(Tensor array) const;
  // Overwrites them, in the order of its update.
  Tensor Write(Tensor array, Tensor values) const;

  Tensor ApplyTo(Tensor array) const;
  // Whether ApplyWhere can leave out whole windows, and so reads nothing from the array.
  bool CanDropWindows(Value mask) const;
  // Applies it only to the elements for which `mask` is true.
  Tensor ApplyWhere(Tensor mask, Tensor array) const;

 private:
  bool is_scatter() const { return op_->opcode == Opcode::kScatter; }
  Tensors OperandsFor(Tensor array) const;
  Tensor DropWindows(Tensor mask, Tensor array) const;

  const Op* op_;
};

// In the order in which they apply.
using Patches = std::vector<Patch>;

// The last few patches that lead to `value`, through any reshapes.
Patches PatchesBehind(Value value);

// Whether they touch so little of an array that it pays to leave the rest alone.
bool AreSparse(const Patches& patches, int64_t array_elements);

}  // namespace tenon
