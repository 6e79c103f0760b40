#include "core/runtime/execution/task_group.h"

#include "core/runtime/threads.h"

namespace tenon {

TaskGroup::~TaskGroup() {
  std::unique_lock lock(mutex_);
  all_left_.wait(lock, [this] { return workers_ == 0; });
}

void TaskGroup::Schedule(void (*run)(void* data), void* data) noexcept {
  if (!Enqueue({run, data})) run(data);
}

bool TaskGroup::Enqueue(Task task) noexcept try {
  const auto serve = [](void* group) { static_cast<TaskGroup*>(group)->Serve(); };
  const std::lock_guard lock(mutex_);
  if (workers_ < thread_count_ && LendWorker(serve, this)) ++workers_;
  if (workers_ > 0) waiting_.push_back(task);
  return workers_ > 0;
} catch (const std::bad_alloc&) {
  return false;
}

void TaskGroup::Serve() {
  std::unique_lock lock(mutex_);
  while (!waiting_.empty()) {
    const Task task = waiting_.front();
    waiting_.pop_front();
    lock.unlock();
    task.run(task.data);
    lock.lock();
  }
  if (--workers_ == 0) all_left_.notify_one();
}

}  // namespace tenon
