#include "core/runtime/execution/task_group.h"

#include "core/runtime/threads.h"
#include "core/runtime/worker_pool.h"

namespace tenon {

TaskGroup::~TaskGroup() {
  std::unique_lock lock(mutex_);
  if (!has_workers_ && own_threads_ == 0) return;
  is_closing_ = true;
  lock.unlock();
  Serve();
  if (has_workers_) TakeBackWorkers();
  lock.lock();
  news_.wait(lock, [this] { return own_threads_ == 0; });
}

void TaskGroup::Schedule(void (*run)(void* data), void* data) noexcept {
  if (!Enqueue({run, data})) run(data);
}

bool TaskGroup::Enqueue(Task task) noexcept try {
  const std::lock_guard lock(mutex_);
  FindServer();
  waiting_.push_back(task);
  news_.notify_one();
  return true;
} catch (const std::exception&) {
  return false;
}

void TaskGroup::FindServer() {
  if (!has_workers_ && own_threads_ == 0) {
    // The scheduling thread usually goes to sleep, so it does not count.
    has_workers_ = LendWorkers(
        thread_count_, [](void* group, int64_t) { static_cast<TaskGroup*>(group)->Serve(); }, this);
  }
  if (has_workers_ || own_threads_ == thread_count_) return;
  StartThread("tenon-task", [this] {
    Serve();
    const std::lock_guard lock(mutex_);
    --own_threads_;
    news_.notify_all();
  });
  ++own_threads_;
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
