#include "gpu_cuda/watchdog.h"

#include <algorithm>

namespace tenon::plugin::cuda {
namespace {

constexpr std::chrono::milliseconds kTimeBetweenLooks{50};

}  // namespace

Watchdog::Entry Watchdog::Add(Watched watched) {
  if (is_idle_) has_work_.notify_one();
  return watched_.insert(watched_.end(), std::move(watched));
}

void Watchdog::Loop(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [&] { return !watched_.empty(); }) && !stop.stop_requested()) {
    is_idle_ = false;
    has_work_.wait_for(lock, stop, kTimeBetweenLooks, [] { return false; });
    Look();
    is_idle_ = true;
  }
}

// A failure of the device counts as the end of its work, and the fences report it.
void Watchdog::Look() {
  const Context::Scope scope(context_, std::nothrow);
  const auto is_ahead = [&](CUevent event) {
    return context_.driver().cuEventQuery(event) == CUDA_ERROR_NOT_READY;
  };
  const auto oldest = std::ranges::find_if(watched_, is_ahead, &Watched::end);
  if (oldest == watched_.end()) return;
  const Clock::time_point now = Clock::now();
  if (!oldest->running_since && !is_ahead(oldest->start.get())) oldest->running_since = now;
  const std::chrono::milliseconds timeout(oldest->peers->timeout_ms);
  inspect_(*oldest->peers, now - oldest->running_since.value_or(now) >= timeout);
}

}  // namespace tenon::plugin::cuda
