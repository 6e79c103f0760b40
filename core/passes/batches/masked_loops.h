// A vmapped while loop goes on while any member of its batch does, and leaves the others as they
// are. So a trip in which no member of some part goes on changes nothing of that part.
#pragma once

#include <optional>

#include "core/base/status.h"
#include "core/ir/graph.h"

namespace tenon {

// If the loop is of that form, the value in its body that says which members go on.
std::optional<Value> MaskOf(const Op& loop);

// Such a loop of one member needs no mask. Returns its body without.
absl::StatusOr<Region> BodyWithoutMask(const Op& loop, Value mask);

}  // namespace tenon
