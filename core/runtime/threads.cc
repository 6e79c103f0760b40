#include "core/runtime/threads.h"

#include <pthread.h>

#include <algorithm>
#include <memory>
#include <system_error>

namespace tenon {
namespace {

// OpenBLAS's LU takes about half a megabyte at each level of its recursion, and overflows 4 MiB.
// The system's default can be far less: glibc gives 2 MiB under `ulimit -s unlimited`.
constexpr size_t kStackBytes = 16 << 20;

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

}  // namespace tenon
