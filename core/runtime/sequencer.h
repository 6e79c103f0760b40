// Runs a device's work in order. One thread issues it; if the device works by itself, a second
// waits for it, so that the first can go on.
#pragma once

#include <memory>

#include "core/base/status.h"
#include "core/runtime/event.h"

namespace tenon {

// It is destroyed before its event is set, so whoever waited finds all that it held released.
class Work {
 public:
  virtual ~Work() = default;
  // Whether it would not have to wait for other work.
  virtual bool HasInputs() const = 0;
  // Whether it calls the user's code, which may wait for anything that was submitted earlier.
  virtual bool CallsBack() const { return false; }

  virtual absl::Status Issue() = 0;
  // Asked after Issue succeeds on the sequencer's thread. Returns whether Finish would wait for the
  // device, and if so hands over to later work all that it can.
  virtual bool Detach(const std::shared_ptr<Event>& done) = 0;
  // Follows an Issue that succeeded.
  virtual absl::Status Finish() = 0;
};

// When the thread that submits work does it itself, provided that the work has its inputs.
// kNotEvenInCallbacks is for work that waits for what the same thread has yet to submit.
enum class RunInline : uint8_t { kNotEvenInCallbacks, kNever, kIfIdle, kAlways };

class Sequencer {
 public:
  Sequencer();
  // Does not wait. The threads end once the queue is empty.
  ~Sequencer();

  // Sets `done` to the work's outcome. Work submitted by a callback on any sequencer's thread is
  // treated as kAlways, or gets a thread of its own, since the queue may be waiting for that
  // callback.
  void Submit(std::unique_ptr<Work> work, std::shared_ptr<Event> done, RunInline run_inline);

  // Blocks while the queue is long, which bounds the memory that queued work keeps alive.
  void WaitForRoom();

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;  // Shared with the threads, where this may be destroyed.
};

}  // namespace tenon
