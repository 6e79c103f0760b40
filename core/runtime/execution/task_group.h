// Tasks that are handed in one by one and start at once, as foreign code expects of a thread pool.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

namespace tenon {

// It holds the pool's workers from its first task to its end. If the pool is in use, it starts
// threads of its own, since a task may need a lock that its scheduler holds.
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
  void FindServer();
  void Serve();

  const int thread_count_;
  std::mutex mutex_;
  std::condition_variable news_;
  std::list<Task> waiting_;  // Unlike a deque, it costs nothing while unused.
  int running_ = 0;
  int own_threads_ = 0;
  bool has_workers_ = false;
  bool is_closing_ = false;
};

}  // namespace tenon
