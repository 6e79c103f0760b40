// How the work that a thread is doing learns that it should stop.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "core/runtime/event.h"

namespace tenon {

// While this lives, the thread is doing the work whose end is `done`. Work within that work, which
// a callback issues, counts as part of it.
class CurrentWork {
 public:
  explicit CurrentWork(const Event& done);
  ~CurrentWork();
  CurrentWork(const CurrentWork&) = delete;
  CurrentWork& operator=(const CurrentWork&) = delete;

  // Outside all work, an event that is never cancelled.
  static const Event& done();

 private:
  const Event* outer_;
};

absl::Status Cancellation();

// Waiters look this often, so that cancelling need not know what they wait for.
inline constexpr std::chrono::milliseconds kTimeBetweenLooks{20};

// As `news.wait_for`, but fails if the current work is cancelled first.
template <typename Condition>
absl::Status WaitUnlessCancelled(std::condition_variable& news, std::unique_lock<std::mutex>& lock,
                                 std::chrono::milliseconds timeout, const Condition& is_over) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + timeout;
  while (!news.wait_until(lock, std::min(deadline, Clock::now() + kTimeBetweenLooks), is_over)) {
    if (CurrentWork::done().is_cancelled()) return Cancellation();
    if (Clock::now() >= deadline) break;
  }
  return absl::OkStatus();
}

// The event's outcome, unless the current work is cancelled first.
absl::Status WaitUnlessCancelled(Event& event);

}  // namespace tenon
