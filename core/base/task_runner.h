// How the compiler borrows threads from whoever calls it.
#pragma once

#include <cstdint>
#include <functional>

namespace tenon {

// Calls `task` once with each number below `count`, perhaps on several threads, and returns when
// all have ended. An exception in one reaches the caller.
using TaskRunner = std::function<void(int64_t count, const std::function<void(int64_t)>& task)>;

}  // namespace tenon
