#include "common/lapack/large_stack.h"

#include <future>
#include <system_error>

#include "common/failure.h"
#include "os/memory.h"
#include "os/threads.h"

namespace tenon::plugin {

void OnLargeStack(const std::function<void()>& work) {
  // OpenBLAS is written for the usual stack of 8 MiB, of which its caller has used a little.
  constexpr uint64_t kLeastRoom = 7 << 20;
  if (os::FreeStackBytes() >= kLeastRoom) return work();
  using Task = std::packaged_task<void()>;
  Task task(work);
  const auto run = [](void* given) -> void* {
    (*static_cast<Task*>(given))();
    return nullptr;
  };
  pthread_t thread;
  if (const int error = CreateThread(&thread, run, &task); error != 0) {
    throw Failure(TENON_RESOURCE_EXHAUSTED,
                  "cannot start a thread for LAPACK: " + std::generic_category().message(error));
  }
  pthread_join(thread, nullptr);
  task.get_future().get();
}

}  // namespace tenon::plugin
