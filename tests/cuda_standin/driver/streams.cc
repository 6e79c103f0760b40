// The entry points for streams and events.
#include <algorithm>
#include <chrono>

#include "driver/state.h"

namespace cuda_standin {
namespace {

constexpr int kGreatestPriority = -5;

// Work takes time: it is not done when first asked, and it is done for a caller that keeps asking.
void Poll(const Clock& clock, int& polls, const Context& context) {
  constexpr int kPollsUntilDone = 3;
  const auto is_in_host_function = [](const auto& entry) {
    return entry.first->busy && entry.first->completed < entry.second;
  };
  Require(std::ranges::none_of(clock, is_in_host_function), CUDA_ERROR_NOT_READY);
  if (!HasPassed(clock)) Require(++polls >= kPollsUntilDone, CUDA_ERROR_NOT_READY);
  polls = 0;
  RunUntil(Clock(clock));
  context.RequireHealthy();
}

// The point that the host sees as the end of a stream.
Clock EndOf(const std::shared_ptr<Stream>& stream) {
  RequireNotCapturing(*stream);
  if (stream == stream->context->legacy_stream) Submit(stream, {});
  return Now(stream);
}

CUstream CreateStream(unsigned flags, int priority) {
  RequireValue((flags & ~CU_STREAM_NON_BLOCKING) == 0, "unknown flags");
  const auto stream = NewStream(CurrentContext(), flags);
  stream->priority = std::clamp(priority, kGreatestPriority, 0);
  return Global<Streams>().Add(stream);
}

void Record(CUevent event_handle, CUstream stream_handle) {
  const auto event = Global<Events>().Get(event_handle);
  const auto stream = StreamOf(stream_handle);
  Require(event->context == stream->context, CUDA_ERROR_INVALID_HANDLE,
          "the event and the stream belong to different contexts");
  event->capture = stream->capture;
  event->capture_frontier = stream->capture_frontier;
  if (stream->capture) return;
  event->milliseconds = std::make_shared<double>();
  Submit(stream, {.run = [time = event->milliseconds] {
           const auto now = std::chrono::steady_clock::now().time_since_epoch();
           *time = std::chrono::duration<double, std::milli>(now).count();
         }});
  event->clock = Now(stream);
  event->polls = 0;
}

}  // namespace

std::shared_ptr<Stream> NewStream(Context& context, unsigned flags) {
  return context.streams.emplace_back(std::make_shared<Stream>(Stream{&context, flags}));
}

std::shared_ptr<Stream> StreamOf(CUstream handle) {
  Require(handle != CU_STREAM_PER_THREAD, CUDA_ERROR_NOT_SUPPORTED,
          "the stand-in has no per-thread default streams");
  if (handle == nullptr || handle == CU_STREAM_LEGACY) {
    Context& context = CurrentContext();
    if (!context.legacy_stream) context.legacy_stream = NewStream(context, 0);
    return context.legacy_stream;
  }
  std::shared_ptr<Stream> stream = Global<Streams>().Get(handle);
  stream->context->RequireHealthy();
  return stream;
}

std::shared_ptr<Stream> StreamOfCurrentContext(CUstream handle) {
  const Context& context = CurrentContext();
  std::shared_ptr<Stream> stream = StreamOf(handle);
  Require(stream->context == &context, CUDA_ERROR_INVALID_HANDLE,
          "the stream does not belong to the current context");
  return stream;
}

}  // namespace cuda_standin

using namespace cuda_standin;

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return Call(__func__, [&] { Deref(stream) = CreateStream(flags, 0); });
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  return Call(__func__, [&] { Deref(stream) = CreateStream(flags, priority); });
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return Call(__func__, [&] {
    CurrentContext();
    if (least != nullptr) *least = 0;
    if (greatest != nullptr) *greatest = kGreatestPriority;
  });
}

CUresult cuStreamGetPriority(CUstream stream, int* priority) {
  return Call(__func__, [&] { Deref(priority) = StreamOf(stream)->priority; });
}

CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  return Call(__func__, [&] { Deref(flags) = StreamOf(stream)->flags; });
}

CUresult cuStreamDestroy(CUstream handle) {
  return Call(__func__, [&] {
    const auto stream = Global<Streams>().Remove(handle);
    stream->destroyed = true;
    stream->after.clear();
    RequireNotCapturing(*stream);
    stream->context->RequireHealthy();
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return Call(__func__, [&] {
    const auto stream = StreamOf(handle);
    RequireSafeDuringCapture();
    Synchronize(EndOf(stream), *stream->context);
  });
}

CUresult cuStreamQuery(CUstream handle) {
  return Call(__func__, [&] {
    const auto stream = StreamOf(handle);
    RequireNotCapturing(*stream);
    Poll(Now(stream), stream->polls, *stream->context);
  });
}

CUresult cuStreamWaitEvent(CUstream stream_handle, CUevent event_handle, unsigned flags) {
  return Call(__func__, [&] {
    RequireValue(flags == CU_EVENT_WAIT_DEFAULT, "the stand-in knows only the default flags");
    const auto stream = StreamOf(stream_handle);
    const auto event = Global<Events>().Get(event_handle);
    if (stream->capture || event->capture) {
      CaptureWait(stream, *event);
    } else {
      Wait(stream, event->clock);
    }
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return Call(__func__, [&] { Submit(StreamOf(stream), HostCommand(function, data)); });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return Call(__func__, [&] {
    RequireValue((flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)) == 0,
                 "unknown flags");
    Deref(event) = Global<Events>().Add(std::make_shared<Event>(Event{&CurrentContext(), flags}));
  });
}

CUresult cuEventDestroy(CUevent event) {
  return Call(__func__, [&] { Global<Events>().Remove(event)->context->RequireHealthy(); });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return Call(__func__, [&] { Record(event, stream); });
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
  return Call(__func__, [&] {
    RequireValue(flags == CU_EVENT_RECORD_DEFAULT, "the stand-in knows only the default flags");
    Record(event, stream);
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return Call(__func__, [&] {
    const auto event = Global<Events>().Get(handle);
    RequireNotCaptured(*event);
    RequireSafeDuringCapture();
    Synchronize(event->clock, *event->context);
  });
}

CUresult cuEventQuery(CUevent handle) {
  return Call(__func__, [&] {
    const auto event = Global<Events>().Get(handle);
    RequireNotCaptured(*event);
    event->context->RequireHealthy();
    Poll(event->clock, event->polls, *event->context);
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return Call(__func__, [&] {
    const auto time = [](CUevent handle) {
      const auto event = Global<Events>().Get(handle);
      Require(event->milliseconds && (event->flags & CU_EVENT_DISABLE_TIMING) == 0,
              CUDA_ERROR_INVALID_HANDLE, "the event has not been recorded, or has no timing");
      Require(HasPassed(event->clock), CUDA_ERROR_NOT_READY);
      return *event->milliseconds;
    };
    Deref(milliseconds) = static_cast<float>(time(end) - time(start));
  });
}
