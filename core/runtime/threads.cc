#include "core/runtime/threads.h"

#include <atomic>
#include <exception>
#include <memory>
#include <system_error>
#include <vector>

#include "os/float_mode.h"
#include "os/threads.h"

namespace tenon {
namespace {

// A job has up to kMaxThreads. The others are for lending to custom calls that run at once.
constexpr int kMostThreadsInPool = 4 * kMaxThreads;

// It is never destroyed, so workers may outlive `main`. A forked child has none of them.
constinit std::atomic<Pool*> process_pool = nullptr;
[[maybe_unused]] const int resets_in_children =
    pthread_atfork(nullptr, nullptr, [] { process_pool = nullptr; });

// Null if memory is short.
Pool* PoolOfProcess() {
  Pool* pool = process_pool;
  if (pool != nullptr) return pool;
  Pool* fresh = PoolCreate(kMostThreadsInPool);
  if (fresh != nullptr && !process_pool.compare_exchange_strong(pool, fresh)) PoolDestroy(fresh);
  return process_pool;
}

struct ThreadStart {
  const char* name;
  std::function<void()> body;
};

void* Serve(void* given) {
  const std::unique_ptr<ThreadStart> start(static_cast<ThreadStart*>(given));
  NameThisThread(start->name);
  start->body();
  return nullptr;
}

}  // namespace

void StartThread(const char* name, std::function<void()> body) {
  auto start = std::make_unique<ThreadStart>(name, std::move(body));
  pthread_t thread;
  const int error = CreateThread(&thread, Serve, start.get());
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start a thread");
  [[maybe_unused]] const ThreadStart* given = start.release();  // The thread owns it now.
  pthread_detach(thread);
}

void ParallelFor(int thread_count, int64_t task_count, Tasks tasks) noexcept {
  const DefaultFloatMode float_mode;
  PoolRun(PoolOfProcess(), thread_count, task_count, tasks);
}

TaskRunner RunnerOnPool(int thread_count) {
  if (thread_count <= 1) return nullptr;
  return [thread_count](int64_t count, const std::function<void(int64_t)>& task) {
    std::vector<std::exception_ptr> failures(count);
    auto guarded = [&](int64_t number) noexcept {
      try {
        task(number);
      } catch (...) {
        failures[number] = std::current_exception();
      }
    };
    const auto run = [](void* context, int64_t number) {
      (*static_cast<decltype(guarded)*>(context))(number);
    };
    ParallelFor(thread_count, count, {.run_one = run, .context = &guarded});
    for (const std::exception_ptr& failure : failures) {
      if (failure) std::rethrow_exception(failure);
    }
  };
}

bool LendWorker(void (*run)(void* context), void* context) noexcept {
  Pool* pool = PoolOfProcess();
  return pool != nullptr && PoolLend(pool, run, context);
}

}  // namespace tenon
