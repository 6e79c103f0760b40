// Running sums and the like: in order along their axis, in vectors across the later axes. Without
// any, vectors run across the earlier ones if the reducer is costly, or else along the axis.
#include "core/kernel/cpu/nest.h"
#include "core/kernel/emit/scan.h"
#include "core/target/choice.h"

namespace tenon::cpu {

int64_t EmitRunningTotals(Nest& nest) {
  Scan scan(nest, nest.hero->shape().dims[nest.hero->attrs.Int(Attr::kDimension)]);
  const Dims dims = scan.other_dims();
  VectorAxes axes{scan.outer_axes(), static_cast<int>(dims.size())};
  if (ExtentOf(dims, axes) < nest.NativeLanes() && IsCostly(*nest.hero->regions[0]) &&
      Product(dims) >= nest.NativeLanes()) {
    axes.begin = 0;
  }
  axes.lanes = nest.LanesForExtent(ExtentOf(dims, axes), 2);
  const int steps_at_once = ExtentOf(dims, axes) == 1 ? nest.NativeLanes() : 1;
  return ForEachIndex(
      nest.emitter, dims, axes, {.max_tasks = nest.max_tasks},
      [&](const Indices& others, int lanes) { scan.EmitInOrder(others, lanes, steps_at_once); });
}

}  // namespace tenon::cpu
