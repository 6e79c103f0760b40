#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "core/base/status.h"
#include "core/runtime/fork.h"

namespace tenon {

// The end of some work, and its outcome.
class Event {
 public:
  using Callback = std::function<void(const absl::Status&)>;

  // For work that succeeded before anyone could ask.
  static const std::shared_ptr<Event>& Succeeded();

  // Called once, by someone who keeps the event alive meanwhile. Runs the callbacks.
  void Set(absl::Status status);

  bool is_ready() const { return ready_.load(std::memory_order_acquire); }
  // Sleeps without spinning, since the work may need every processor.
  const absl::Status& Wait();
  bool WaitFor(std::chrono::milliseconds timeout);  // Returns whether it is ready.
  // The callback runs with no lock held, and may drop the last reference to the event.
  void OnReady(Callback callback);

  // Asks the work to stop, unless it has ended.
  void Cancel();
  bool is_cancelled() const { return stop_flag_.load(std::memory_order_relaxed) != 0; }
  const std::atomic<uint32_t>& stop_flag() const { return stop_flag_; }  // For kernels to poll.

  const OwningProcess& owning_process() const { return owning_process_; }

 private:
  std::mutex mutex_;
  std::condition_variable became_ready_;
  std::atomic<bool> ready_ = false;
  std::atomic<uint32_t> stop_flag_ = 0;
  OwningProcess owning_process_;
  absl::Status status_;
  std::vector<Callback> callbacks_;
};

}  // namespace tenon
