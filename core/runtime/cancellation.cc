#include "core/runtime/cancellation.h"

namespace tenon {
namespace {

thread_local const Event* current = nullptr;

}  // namespace

CurrentWork::CurrentWork(const Event& done) : outer_(current) {
  if (outer_ == nullptr) current = &done;
}

CurrentWork::~CurrentWork() { current = outer_; }

const Event& CurrentWork::done() { return current != nullptr ? *current : *Event::Succeeded(); }

absl::Status Cancellation() { return absl::CancelledError("the work was cancelled"); }

absl::Status WaitUnlessCancelled(Event& event) {
  while (!event.WaitFor(kTimeBetweenLooks)) {
    if (CurrentWork::done().is_cancelled()) return Cancellation();
  }
  return event.Wait();
}

}  // namespace tenon
