// A thread that has memory pools give back what nobody has wanted for a while.
#pragma once

#include <condition_variable>
#include <mutex>
#include <set>

namespace tenon {

class MemoryPool;

class Janitor {
 public:
  static Janitor& OfProcess();

  // Visits the pool until it is empty. The caller must not hold the pool's lock.
  void Watch(MemoryPool* pool);
  void Forget(MemoryPool* pool);
  // Has every pool give back all that it keeps, now.
  void EmptyAll();

 private:
  void Serve();
  void Retire();

  std::mutex mutex_;
  std::condition_variable has_pools_;
  std::set<MemoryPool*> pools_;
  bool has_thread_ = false;
  bool is_retired_ = false;
};

}  // namespace tenon
