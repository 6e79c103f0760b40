#include "core/runtime/event.h"

namespace tenon {

const std::shared_ptr<Event>& Event::Succeeded() {
  static const auto* const event = [] {
    auto* succeeded = new std::shared_ptr<Event>(std::make_shared<Event>());
    (*succeeded)->Set(absl::OkStatus());
    return succeeded;
  }();
  return *event;
}

void Event::Set(absl::Status status) {
  std::vector<Callback> callbacks;
  {
    const std::lock_guard lock(mutex_);
    status_ = std::move(status);
    ready_.store(true, std::memory_order_release);
    callbacks.swap(callbacks_);
  }
  became_ready_.notify_all();
  for (const Callback& callback : callbacks) callback(status_);
}

const absl::Status& Event::Wait() {
  if (!is_ready()) {
    std::unique_lock lock(mutex_);
    became_ready_.wait(lock, [&] { return is_ready(); });
  }
  return status_;
}

bool Event::WaitFor(std::chrono::milliseconds timeout) {
  if (is_ready() || timeout.count() <= 0) return is_ready();
  std::unique_lock lock(mutex_);
  return became_ready_.wait_for(lock, timeout, [&] { return is_ready(); });
}

void Event::Cancel() {
  if (!is_ready()) stop_flag_ = 1;
}

void Event::OnReady(Callback callback) {
  if (!is_ready()) {
    const std::lock_guard lock(mutex_);
    if (!is_ready()) {
      callbacks_.push_back(std::move(callback));
      return;
    }
  }
  const absl::Status status = status_;
  callback(status);
}

}  // namespace tenon
