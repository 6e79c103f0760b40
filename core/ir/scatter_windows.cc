#include "core/ir/scatter_windows.h"

namespace tenon {

Dims WindowSizesOf(const GatherAxes& axes, const Dims& array, const Dims& updates) {
  const Dims window_axes = axes.WindowAxes(static_cast<int>(array.size()));
  Dims window(array.size(), 1);
  for (size_t i = 0; i < window_axes.size(); ++i) window[window_axes[i]] = updates[axes.offsets[i]];
  return window;
}

Dims AlignedAxesOfArray(const GatherAxes& axes, const Dims& array, const Dims& updates) {
  const Dims window = WindowSizesOf(axes, array, updates);
  Dims aligned;
  for (const int64_t axis : axes.WindowAxes(static_cast<int>(array.size()))) {
    if (!Contains(axes.indexed, axis) || window[axis] == array[axis]) aligned.push_back(axis);
  }
  return aligned;
}

}  // namespace tenon
