#include "event.h"

#include "error.h"
#include "failures.h"
#include "python.h"

namespace tenon::pjrt {
namespace {

Error* Shown(TenonError* outcome) {
  Error* error = Adopt(outcome);
  if (error != nullptr && ServesPython()) NoteSeen(*error);
  return error;
}

// `kAdopt` receives each outcome that the caller is given.
template <auto kAdopt>
class DeviceEvent final : public Event {
 public:
  DeviceEvent(SharedEvent event, bool is_awaited)
      : event_(std::move(event)), is_awaited_(is_awaited) {}

  bool IsReady() override {
    // Asking is how JAX waits, so it must learn here if its wait could never end.
    return is_awaited_ ? tenon_event_wait_for(event_.get(), 0) : tenon_event_is_ready(event_.get());
  }

  void Wait() override {
    if (const std::unique_ptr<Error> error{kAdopt(tenon_event_wait(event_.get()))}) throw *error;
  }

  void OnReady(ReadyCallback callback, void* context) override {
    if (IsReady()) return callback(kAdopt(tenon_event_wait(event_.get())), context);
    using Waiter = std::pair<ReadyCallback, void*>;
    const auto notify = [](void* held, TenonError* error) {
      const std::unique_ptr<Waiter> waiter(static_cast<Waiter*>(held));
      waiter->first(kAdopt(error), waiter->second);
    };
    auto waiter = std::make_unique<Waiter>(callback, context);
    Check(tenon_event_on_ready(event_.get(), notify, waiter.get()));
    [[maybe_unused]] const auto* given = waiter.release();  // The callback owns it now.
  }

 private:
  SharedEvent event_;
  bool is_awaited_;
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

Event* EventOf(SharedEvent event) { return new DeviceEvent<Adopt>(std::move(event), false); }

Event* EventOfArray(TenonEvent* event, bool has_elements) {
  if (has_elements) return new DeviceEvent<Shown>(Share(event), ServesPython());
  return new DeviceEvent<Adopt>(Share(event), ServesPython());
}

Event* EventOf(std::shared_ptr<Signal> signal) { return new SignalEvent(std::move(signal)); }
Event* FinishedEvent(Error* error) { return new PastEvent(error); }

}  // namespace tenon::pjrt
