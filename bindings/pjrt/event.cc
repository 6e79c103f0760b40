#include "event.h"

#include "error.h"

namespace tenon::pjrt {
namespace {

class DeviceEvent final : public Event {
 public:
  explicit DeviceEvent(SharedEvent event) : event_(std::move(event)) {}

  bool IsReady() override { return tenon_event_is_ready(event_.get()); }
  void Wait() override { Check(tenon_event_wait(event_.get())); }

  void OnReady(ReadyCallback callback, void* context) override {
    if (IsReady()) return callback(Adopt(tenon_event_wait(event_.get())), context);
    using Waiter = std::pair<ReadyCallback, void*>;
    const auto notify = [](void* held, TenonError* error) {
      const std::unique_ptr<Waiter> waiter(static_cast<Waiter*>(held));
      waiter->first(Adopt(error), waiter->second);
    };
    auto waiter = std::make_unique<Waiter>(callback, context);
    if (TenonError* error = tenon_event_on_ready(event_.get(), notify, waiter.get())) {
      return callback(Adopt(error), context);  // As in a forked child.
    }
    [[maybe_unused]] const auto* given = waiter.release();  // The callback owns it now.
  }

 private:
  SharedEvent event_;
};

class SignalEvent final : public Event {
 public:
  explicit SignalEvent(std::shared_ptr<Signal> signal) : signal_(std::move(signal)) {}

  bool IsReady() override { return signal_->IsRaised(); }
  void Wait() override { signal_->Wait(); }
  void OnReady(ReadyCallback callback, void* context) override {
    signal_->OnRaised(callback, context);
  }

 private:
  std::shared_ptr<Signal> signal_;
};

class PastEvent final : public Event {
 public:
  explicit PastEvent(Error* error) : error_(error) {}

  bool IsReady() override { return true; }
  void Wait() override {
    if (error_ != nullptr) throw *error_;
  }
  void OnReady(ReadyCallback callback, void* context) override {
    callback(error_ != nullptr ? new Error(*error_) : nullptr, context);
  }

 private:
  std::unique_ptr<Error> error_;
};

}  // namespace

void Signal::Raise() {
  std::unique_lock lock(mutex_);
  is_raised_ = true;
  const auto callbacks = std::exchange(callbacks_, {});
  raised_.notify_all();
  lock.unlock();
  for (const auto& [callback, context] : callbacks) callback(nullptr, context);
}

bool Signal::IsRaised() {
  const std::lock_guard lock(mutex_);
  return is_raised_;
}

void Signal::Wait() {
  std::unique_lock lock(mutex_);
  raised_.wait(lock, [this] { return is_raised_; });
}

void Signal::OnRaised(ReadyCallback callback, void* context) {
  std::unique_lock lock(mutex_);
  if (!is_raised_) return callbacks_.push_back({callback, context});
  lock.unlock();
  callback(nullptr, context);
}

Event* EventOf(SharedEvent event) { return new DeviceEvent(std::move(event)); }
Event* EventOf(std::shared_ptr<Signal> signal) { return new SignalEvent(std::move(signal)); }
Event* FinishedEvent(Error* error) { return new PastEvent(error); }

}  // namespace tenon::pjrt
