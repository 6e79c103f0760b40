// Running sums and the like: in order along their axis, in vectors across the later axes or,
// without any, along it.
#include "core/kernel/cpu/nest.h"
#include "core/kernel/emit/scan.h"

namespace tenon::cpu {

int64_t EmitRunningTotals(Nest& nest) {
  Scan scan(nest, nest.hero->shape().dims[nest.hero->attrs.Int(Attr::kDimension)]);
  const Dims dims = scan.other_dims();
  VectorAxes axes{scan.outer_axes(), static_cast<int>(dims.size())};
  axes.lanes = nest.LanesForExtent(ExtentOf(dims, axes), 2);
  const int steps_at_once = ExtentOf(dims, axes) == 1 ? nest.NativeLanes() : 1;
  return ForEachIndex(
      nest.emitter, dims, axes, {.max_tasks = nest.max_tasks},
      [&](const Indices& others, int lanes) { scan.EmitInOrder(others, lanes, steps_at_once); });
}

}  // namespace tenon::cpu
