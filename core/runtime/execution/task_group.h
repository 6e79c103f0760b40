// Tasks that are handed in one by one and start at once, as foreign code expects of a thread pool.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

namespace tenon {

// Up to `thread_count` of the pool's workers serve it, for as long as it has tasks waiting. It gets
// them even while the pool is busy, since tasks may wait for each other.
class TaskGroup {
 public:
  explicit TaskGroup(int thread_count) : thread_count_(thread_count) {}
  ~TaskGroup();  // Waits for the tasks.
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;

  // From any thread. Only if the system refuses a thread does the task run in here.
  void Schedule(void (*run)(void* data), void* data) noexcept;

 private:
  struct Task {
    void (*run)(void* data);
    void* data;
  };

  bool Enqueue(Task task) noexcept;
  void Serve();

  const int thread_count_;
  std::mutex mutex_;
  std::condition_variable all_left_;
  std::list<Task> waiting_;  // Unlike a deque, it costs nothing while unused.
  int workers_ = 0;
};

}  // namespace tenon
