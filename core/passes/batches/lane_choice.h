// Which batches to lay across the lanes of vectors.
#pragma once

#include <set>

#include "core/passes/batches/axis_classes.h"
#include "core/target/target.h"

namespace tenon {

// The classes whose axis is better last. No array has two of them.
std::set<AxisClasses::Class> ChooseLanes(const AxisClasses& classes, const Target& target);

// Whether the op has a form with an axis of the class last, if it takes the class freely.
bool HasFormInLanes(const Op& op);

}  // namespace tenon
