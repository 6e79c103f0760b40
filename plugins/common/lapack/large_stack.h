// OpenBLAS keeps several MiB on the stack, which a thread of the application may not have.
#pragma once

#include <functional>

namespace tenon::plugin {

// Runs `work` here if the stack has room for LAPACK. Otherwise waits for it on a new thread, and
// rethrows its exception.
void OnLargeStack(const std::function<void()>& work);

}  // namespace tenon::plugin
