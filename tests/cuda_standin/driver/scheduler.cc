// Defers the work of streams, and runs no more of it than a synchronisation depends on.
#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <thread>
#include <utility>

#include "driver/state.h"
#include "sibling.h"

namespace cuda_standin {
namespace {

// The stream whose oldest operation this thread is running.
thread_local const std::shared_ptr<Stream>* running = nullptr;

struct Progress : std::condition_variable_any {};

void Merge(Clock& clock, const Clock& other) {
  for (const auto& [stream, count] : other) clock[stream] = std::max(clock[stream], count);
  std::erase_if(clock, [](const auto& entry) { return entry.first->completed >= entry.second; });
}

void RunOldest(const std::shared_ptr<Stream>& stream) {
  const Stream::Operation operation = std::move(stream->pending.front());
  stream->pending.pop_front();
  Context& context = *stream->context;
  stream->busy = true;
  running = &stream;
  try {
    if (operation.run && context.sticky_error == CUDA_SUCCESS) operation.run();
  } catch (const Error& error) {
    ++Counter("faults");
    Report("device " + std::to_string(context.device), error);
    context.sticky_error = error.code;
  } catch (const std::bad_alloc&) {
    context.sticky_error = CUDA_ERROR_LAUNCH_FAILED;
    Report("device " + std::to_string(context.device),
           {context.sticky_error, "the host has too little memory to stand in for the device"});
  }
  stream->busy = false;
  ++stream->completed;
  Global<Progress>().notify_all();
}

void Append(const std::shared_ptr<Stream>& stream, Stream::Operation operation) {
  Merge(stream->after, operation.after);
  stream->after.erase(stream);
  stream->pending.push_back(std::move(operation));
  ++stream->submitted;
}

// The legacy default stream and the blocking streams of a context wait for each other.
Clock ImplicitDependencies(const std::shared_ptr<Stream>& stream) {
  Clock clock;
  const Context& context = *stream->context;
  if (stream == context.legacy_stream) {
    for (const auto& other : context.streams) {
      if (other == stream || (other->flags & CU_STREAM_NON_BLOCKING) != 0) continue;
      RequireNoImplicitDependency(*other);
      Merge(clock, Now(other));
    }
  } else if (context.legacy_stream && (stream->flags & CU_STREAM_NON_BLOCKING) == 0) {
    Merge(clock, Now(context.legacy_stream));
  }
  return clock;
}

class BackgroundRunner {
 public:
  BackgroundRunner() {
    std::thread([this] { Loop(); }).detach();
  }

  void Add(const Clock& clock) {
    Merge(due_, clock);
    wake_.notify_one();
  }

 private:
  [[noreturn]] void Loop() {
    std::unique_lock lock(DriverMutex());
    while (true) {
      wake_.wait(lock, [&] { return !due_.empty(); });
      const Clock clock = std::exchange(due_, {});
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      lock.lock();
      RunUntil(clock);
    }
  }

  std::condition_variable wake_;
  Clock due_;
};

}  // namespace

void Submit(const std::shared_ptr<Stream>& stream, Command command) {
  if (stream->capture) {
    CaptureCommand(*stream, std::move(command));
    return;
  }
  Append(stream, {ImplicitDependencies(stream), std::move(command.run)});
  if (command.type == CU_GRAPH_NODE_TYPE_HOST) RunSoon(Now(stream));
}

void Wait(const std::shared_ptr<Stream>& stream, const Clock& clock) {
  if (!HasPassed(clock)) Append(stream, {clock});
}

Clock Now(const std::shared_ptr<Stream>& stream) {
  Clock clock = stream->after;
  clock[stream] = stream->submitted;
  return clock;
}

Clock Now(const Context& context) {
  Clock clock;
  for (const auto& stream : context.streams) clock[stream] = stream->submitted;
  return clock;
}

bool HasPassed(const Clock& clock) {
  return std::ranges::all_of(
      clock, [](const auto& entry) { return entry.first->completed >= entry.second; });
}

void RunUntil(const Clock& clock) {
  for (const auto& [stream, count] : clock) {
    while (stream->completed < count) {
      if (stream->busy) {
        Global<Progress>().wait(DriverMutex());
      } else if (HasPassed(stream->pending.front().after)) {
        RunOldest(stream);
      } else {
        RunUntil(Clock(stream->pending.front().after));  // A copy: another thread may pop it.
      }
    }
  }
}

void Synchronize(const Clock& clock, Context& context) {
  ++Counter("synchronizations");
  RunUntil(Clock(clock));
  std::erase_if(context.streams, [](const auto& stream) {
    return stream->destroyed && stream->completed == stream->submitted;
  });
  TrimPoolsToThreshold();
  context.RequireHealthy();
}

void RunSoon(const Clock& clock) { Global<BackgroundRunner>().Add(clock); }

Command HostCommand(CUhostFn function, void* data) {
  RequireValue(function != nullptr, "null function");
  return {CU_GRAPH_NODE_TYPE_HOST, [=] {
            DriverMutex().unlock();
            in_host_function = true;
            function(data);
            in_host_function = false;
            DriverMutex().lock();
          }};
}

Context& RunningContext() { return *(*running)->context; }

bool RunsBefore(const Clock& clock) {
  const auto entry = clock.find(*running);
  return entry != clock.end() && (*running)->completed < entry->second;
}

CUresult EnqueueKernel(CUstream stream, const char* name, std::function<void()> work) {
  return Call(__func__, [&] {
    const auto run = [name, work = std::move(work)] {
      try {
        work();
      } catch (const Error& error) {
        throw Error{error.code, name + (": " + error.message)};
      }
    };
    Submit(StreamOfCurrentContext(stream), {CU_GRAPH_NODE_TYPE_KERNEL, run, {&CurrentContext()}});
  });
}

}  // namespace cuda_standin
