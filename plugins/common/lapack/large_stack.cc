#include "common/lapack/large_stack.h"

#include <pthread.h>

#include <cstdint>
#include <future>
#include <system_error>

#include "common/failure.h"

namespace tenon::plugin {
namespace {

// OpenBLAS is written for the usual stack of 8 MiB, of which its caller has used a little.
constexpr size_t kLeastRoom = size_t{7} << 20;
constexpr size_t kNewStackBytes = size_t{16} << 20;

struct Stack {
  void* lowest = nullptr;
  size_t bytes = 0;
};

Stack StackOfThisThread() {
  Stack stack;
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return stack;
  pthread_attr_getstack(&attributes, &stack.lowest, &stack.bytes);
  pthread_attr_destroy(&attributes);
  return stack;
}

bool HasRoom() {
  thread_local const Stack stack = StackOfThisThread();
  const uintptr_t room = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) -
                         reinterpret_cast<uintptr_t>(stack.lowest);
  // A coroutine runs outside its thread's stack, on one of unknown size.
  return room >= kLeastRoom && room <= stack.bytes;
}

}  // namespace

void OnLargeStack(const std::function<void()>& work) {
  if (HasRoom()) return work();
  using Task = std::packaged_task<void()>;
  Task task(work);
  const auto run = [](void* given) -> void* {
    (*static_cast<Task*>(given))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kNewStackBytes);
  pthread_t thread;
  const int error = pthread_create(&thread, &attributes, run, &task);
  pthread_attr_destroy(&attributes);
  if (error != 0) {
    throw Failure(TENON_RESOURCE_EXHAUSTED,
                  "cannot start a thread for LAPACK: " + std::generic_category().message(error));
  }
  pthread_join(thread, nullptr);
  task.get_future().get();
}

}  // namespace tenon::plugin
