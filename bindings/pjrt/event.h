#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "abi.h"
#include "c_api/tenon.h"

namespace tenon::pjrt {

using SharedEvent = std::shared_ptr<TenonEvent>;
inline SharedEvent Share(TenonEvent* event) { return {event, tenon_event_destroy}; }

struct Event {
  virtual ~Event() = default;
  virtual bool IsReady() = 0;
  // Throws the error of the work, if it failed.
  virtual void Wait() = 0;
  // The callback may destroy the event.
  virtual void OnReady(ReadyCallback callback, void* context) = 0;
};

// Something that happens once on the host, and cannot fail.
class Signal {
 public:
  void Raise();
  bool IsRaised();
  void Wait();
  void OnRaised(ReadyCallback callback, void* context);

 private:
  std::mutex mutex_;
  std::condition_variable raised_;
  bool is_raised_ = false;
  std::vector<std::pair<ReadyCallback, void*>> callbacks_;
};

// Each makes an event that the caller owns, and consumes its argument.
Event* EventOf(SharedEvent event);
Event* EventOf(std::shared_ptr<Signal> signal);
Event* FinishedEvent(Error* error = nullptr);

}  // namespace tenon::pjrt
