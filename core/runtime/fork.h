// A forked child has the parent's objects, but none of its threads, and locks that stay held.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "core/base/status.h"

namespace tenon {

// The process in which an object was made.
class OwningProcess {
 public:
  bool is_inherited() const { return forks_then_ != forks_; }
  absl::Status Check() const { return is_inherited() ? Refusal() : absl::OkStatus(); }

 private:
  static absl::Status Refusal();

  static uint32_t forks_;  // Changes only in a new child, which has one thread.
  static const int counts_forks_;
  uint32_t forks_then_ = forks_;
};

// The process's one T. It is never destroyed, so threads may outlive `main`. A child gets a new
// one.
template <typename T>
T& OnePerProcess() {
  struct Held {
    T value;
    OwningProcess owning_process;
  };
  static std::atomic<Held*> current = nullptr;
  Held* held = current.load(std::memory_order_acquire);
  if (held == nullptr || held->owning_process.is_inherited()) {
    auto fresh = std::make_unique<Held>();
    if (current.compare_exchange_strong(held, fresh.get())) held = fresh.release();
  }
  return held->value;
}

}  // namespace tenon
