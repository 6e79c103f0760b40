// Copies a graph for one tile of its arrays.
#pragma once

#include <map>

#include "core/ir/builder.h"
#include "core/passes/batches/axis_classes.h"

namespace tenon {

using TileSizes = std::map<AxisClasses::Class, int64_t>;

// Appends the ops of the classes' graph, with some classes of axes shortened. So are `arguments`.
Values InlineShrunk(const AxisClasses& classes, const TileSizes& sizes, const Values& arguments,
                    Builder& builder);

}  // namespace tenon
