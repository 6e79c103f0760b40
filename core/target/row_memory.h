// The shared memory through which a GPU passes values from one stage of a row fusion to the next.
#pragma once

#include <span>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "core/ir/graph.h"

namespace tenon::gpu {

// A value takes over the memory of one of its size that no stage needs any more.
struct RowMemory {
  absl::flat_hash_map<int, int> places;  // By value id. They are numbered from 0.
  int64_t bytes = 0;                     // For all rows together.
};

// `stages` are fusions, in order. Those of their results that are `needed_outside` get no place.
RowMemory PlanRowMemory(std::span<const Op* const> stages,
                        absl::FunctionRef<bool(Value)> needed_outside);

}  // namespace tenon::gpu
