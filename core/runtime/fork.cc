#include "core/runtime/fork.h"

#include <pthread.h>

namespace tenon {

uint32_t OwningProcess::forks_ = 0;
const int OwningProcess::counts_forks_ = pthread_atfork(nullptr, nullptr, [] { ++forks_; });

absl::Status OwningProcess::Refusal() {
  return absl::FailedPreconditionError(
      "the client was created before this process was forked, and its threads stayed in the "
      "parent. Create a client in the child, or start processes without fork (in Python, with the "
      "method \"spawn\")");
}

}  // namespace tenon
