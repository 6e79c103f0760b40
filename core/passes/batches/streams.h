// State that a loop only takes slices of or puts slices into, as a scan does its inputs and
// outputs. A tile's loop can work on the whole array, and so needs no copy of its part.
#pragma once

#include <vector>

#include "core/ir/tensor.h"

namespace tenon {

// By state.
std::vector<bool> FindStreams(const Op& loop);

// Whether a stream, which is this result of its loop, is better left whole than cut along the axis.
bool StaysWhole(Value stream, int64_t axis, int64_t tile);

// Builds a tile's loop anew on `initial`, in which streams are longer along one axis. The tile's
// part of that axis begins at `first`.
Tensors LoopOnWholeStreams(const Op& loop, Tensors initial, Tensor first);

}  // namespace tenon
