// Collectives through NCCL, which is opened when a program first needs it.
#pragma once

#include "c_api/tenon_collectives.h"

namespace tenon::plugin::cuda {

struct Nccl;

// Null if there is no NCCL. Not thread-safe: core asks once.
const TenonCollectivesExtension* OpenCollectives(TenonBackend& backend);

}  // namespace tenon::plugin::cuda
