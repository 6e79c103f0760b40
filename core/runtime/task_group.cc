#include "core/runtime/task_group.h"

#include "core/runtime/worker_pool.h"

namespace tenon {

TaskGroup::~TaskGroup() {
  {
    const std::lock_guard lock(mutex_);
    if (!has_workers_) return;
    is_closing_ = true;
  }
  Serve();
  TakeBackWorkers();
}

void TaskGroup::Schedule(void (*run)(void* data), void* data) noexcept {
  if (!Enqueue({run, data})) run(data);
}

bool TaskGroup::Enqueue(Task task) noexcept try {
  const std::lock_guard lock(mutex_);
  if (!has_workers_ && thread_count_ > 1) {
    // The scheduling thread usually goes to sleep, so it does not count.
    has_workers_ = LendWorkers(
        thread_count_, [](void* group, int64_t) { static_cast<TaskGroup*>(group)->Serve(); }, this);
  }
  if (!has_workers_) return false;
  waiting_.push_back(task);
  news_.notify_one();
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

void TaskGroup::Serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    // A running task may still schedule others.
    news_.wait(lock, [this] { return !waiting_.empty() || (is_closing_ && running_ == 0); });
    if (waiting_.empty()) return news_.notify_all();
    const Task task = waiting_.front();
    waiting_.pop_front();
    ++running_;
    lock.unlock();
    task.run(task.data);
    lock.lock();
    --running_;
  }
}

}  // namespace tenon
