// The windows that a scatter's updates cover.
#pragma once

#include "core/ir/ops/views.h"

namespace tenon {

// The size of a window along each axis of the array.
Dims WindowSizesOf(const GatherAxes& axes, const Dims& array, const Dims& updates);

// The array's axes along which windows meet whole or not at all.
Dims AlignedAxesOfArray(const GatherAxes& axes, const Dims& array, const Dims& updates);

}  // namespace tenon
