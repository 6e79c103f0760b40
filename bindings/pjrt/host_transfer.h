// Connects a running program's `send` and `recv` ops to the framework's callbacks.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "abi.h"
#include "c_api/tenon.h"
#include "event.h"
#include "run_context.h"

namespace tenon::pjrt {

// Gives a run the senders and receivers of a device, which is a position in the call's lists.
void AttachChannels(const ExecuteOptions& given, size_t device, RunContext& run,
                    TenonExecuteOptions& options);

// Lives while a thread is in a framework's callback.
struct CountedCallback {
  CountedCallback();
  ~CountedCallback();
  CountedCallback(const CountedCallback&) = delete;
  CountedCallback& operator=(const CountedCallback&) = delete;
};

// The array that a `recv` waits for. A callback may fill it later and from another thread.
struct Inbox {
  char* data;
  int64_t size;
  std::mutex mutex;
  int64_t filled = 0;
  Signal closed;  // Raised when the array is full, or the framework has given up.
};

struct Stream {
  ~Stream() { inbox->closed.Raise(); }

  std::shared_ptr<Inbox> inbox;
};

// Holds up the thread that started a run with callbacks, as XLA's CPU backend does. Programs
// written for that have callbacks read a variable to which the caller is about to assign the run's
// result. This gives up a few seconds after any callback has begun. `run` has an event for each
// device.
void WaitForCallbacks(const std::vector<SharedEvent>& run);

void AddChunk(AddChunkArguments& call);
int64_t BytesReceived(Stream& stream);

}  // namespace tenon::pjrt
