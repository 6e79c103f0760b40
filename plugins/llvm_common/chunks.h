// Splits a module into parts that compile in parallel.
#pragma once

#include <vector>

#include "c_api/tenon_kernel.h"

namespace tenon::plugin {

using Chunk = std::vector<size_t>;  // Positions in the module.

Chunk AllFunctionsOf(const TenonModule& module);

// Deals these functions out, the largest first, each to the chunk that has least so far.
std::vector<Chunk> SplitIntoChunks(const TenonModule& module, Chunk positions, size_t thread_count);

}  // namespace tenon::plugin
