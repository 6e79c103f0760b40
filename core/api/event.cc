#include "core/api/handles.h"

using namespace tenon;

void tenon_event_destroy(TenonEvent* event) { delete event; }

int32_t tenon_event_is_ready(const TenonEvent* event) {
  return event != nullptr && event->event->is_ready();
}

TenonError* tenon_event_wait(const TenonEvent* event) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(event);
    // A callback may destroy the handle while this sleeps.
    const std::shared_ptr<Event> awaited = event->event;
    const bool writes_to_host = event->writes_to_host;
    absl::Status status = Await(*awaited);
    // If the wait was refused, the copy is still to come, and the caller may now free its memory.
    if (writes_to_host) awaited->Cancel();
    return status;
  });
}

int32_t tenon_event_wait_for(const TenonEvent* event, int32_t timeout_ms) {
  if (event == nullptr) return 0;
  const std::shared_ptr<Event> awaited = event->event;
  return !CatchExceptions([&] { return CheckMayWait(*awaited); }).ok() ||
         awaited->WaitFor(std::chrono::milliseconds(timeout_ms));
}

void tenon_event_cancel(const TenonEvent* event) {
  if (event != nullptr) event->event->Cancel();
}

TenonError* tenon_event_on_ready(const TenonEvent* event, TenonReadyCallback callback,
                                 void* context) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(event);
    TENON_REQUIRE_POINTER(callback);
    // Another thread may run the callback, which may destroy the handle, before this returns.
    const std::shared_ptr<Event> watched = event->event;
    if (!watched->is_ready()) TENON_RETURN_IF_ERROR(watched->owning_process().Check());
    watched->OnReady([=](const absl::Status& status) { callback(context, ToError(status)); });
    return absl::OkStatus();
  });
}
