// Tenon's own threads.
#pragma once

#include <functional>

namespace tenon {

// Runs `body` on a detached thread whose stack is large enough for LAPACK. Throws if the system
// has no thread to give.
void StartThread(const char* name, std::function<void()> body);

}  // namespace tenon
