#include "core/runtime/threads.h"

#include <pthread.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <system_error>

namespace tenon {
namespace {

// OpenBLAS's LU takes about half a megabyte at each level of its recursion, and overflows 4 MiB.
// The system's default can be far less: glibc gives 2 MiB under `ulimit -s unlimited`.
constexpr size_t kStackBytes = 16 << 20;
constexpr size_t kBytesForLibraries = 7 << 20;

struct Start {
  const char* name;
  std::function<void()> body;
};

void* Serve(void* given) {
  const std::unique_ptr<Start> start(static_cast<Start*>(given));
  pthread_setname_np(pthread_self(), start->name);
  start->body();
  return nullptr;
}

struct Stack {
  uintptr_t lowest = 0;
  size_t bytes = 0;
};

Stack OwnStack() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* lowest = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(&attributes, &lowest, &bytes);
  pthread_attr_destroy(&attributes);
  return {reinterpret_cast<uintptr_t>(lowest), bytes};
}

}  // namespace

void StartThread(const char* name, std::function<void()> body) {
  auto start = std::make_unique<Start>(name, std::move(body));
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  size_t usual = 0;
  pthread_attr_getstacksize(&attributes, &usual);
  pthread_attr_setstacksize(&attributes, std::max(usual, kStackBytes));
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread;
  const int error = pthread_create(&thread, &attributes, Serve, start.get());
  pthread_attr_destroy(&attributes);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start a thread");
  [[maybe_unused]] const Start* given = start.release();  // The thread owns it now.
}

bool HasRoomForLibraries() {
  thread_local const Stack stack = OwnStack();
  // On a coroutine's stack, this is more than the thread has.
  const uintptr_t left = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - stack.lowest;
  return left >= kBytesForLibraries && left <= stack.bytes;
}

}  // namespace tenon
