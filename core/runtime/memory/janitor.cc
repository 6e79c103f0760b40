#include "core/runtime/memory/janitor.h"

#include <chrono>
#include <cstdlib>
#include <thread>

#include "core/runtime/fork.h"
#include "core/runtime/memory/memory_pool.h"
#include "core/runtime/threads.h"

namespace tenon {
namespace {

constexpr std::chrono::milliseconds kTimeBetweenRounds{100};

}  // namespace

Janitor& Janitor::OfProcess() { return OnePerProcess<Janitor>(); }

void Janitor::Watch(MemoryPool* pool) {
  const std::lock_guard lock(mutex_);
  pools_.insert(pool);
  has_pools_.notify_one();
  if (has_thread_) return;
  StartThread("tenon-janitor", [this] { Serve(); });
  has_thread_ = true;
  std::atexit([] { OfProcess().Retire(); });
}

void Janitor::Forget(MemoryPool* pool) {
  const std::lock_guard lock(mutex_);
  pools_.erase(pool);
}

void Janitor::EmptyAll() {
  const std::lock_guard lock(mutex_);
  std::erase_if(pools_, [](MemoryPool* pool) { return pool->GiveBack(MemoryPool::Spare::kAll); });
}

void Janitor::Serve() {
  while (true) {
    std::this_thread::sleep_for(kTimeBetweenRounds);
    std::unique_lock lock(mutex_);
    has_pools_.wait(lock, [&] { return !pools_.empty() && !is_retired_; });
    std::erase_if(pools_,
                  [](MemoryPool* pool) { return pool->GiveBack(MemoryPool::Spare::kIdle); });
  }
}

// Plugins and their drivers are about to be torn down.
void Janitor::Retire() {
  const std::lock_guard lock(mutex_);
  is_retired_ = true;
}

}  // namespace tenon
