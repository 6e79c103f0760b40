// Decides when and on which thread a device's work runs.
//
// Work runs in order, except while some run of the process is in the user's code. That code may be
// waiting for anything, so then work that has its inputs may pass, within the order of effects.
#pragma once

#include <chrono>
#include <memory>

#include "core/runtime/execution/work.h"
#include "core/runtime/fork.h"

namespace tenon {

class WorkQueue;

// When the thread that submits work does it itself, provided that the work has its inputs.
// kNotEvenInCallbacks is for work that waits for what the same thread has yet to submit.
enum class RunInline : uint8_t { kNotEvenInCallbacks, kNever, kIfIdle, kAlways };

class Sequencer {
 public:
  Sequencer();
  ~Sequencer();  // Does not wait.
  Sequencer(const Sequencer&) = delete;
  Sequencer& operator=(const Sequencer&) = delete;

  // Sets `done` to the work's outcome. Work that a callback submits on one of Tenon's threads is
  // treated as kAlways, and follows no effects but that thread's.
  void Submit(std::unique_ptr<Work> work, std::shared_ptr<Event> done, RunInline run_inline);

  // Blocks while the queue is long, which bounds the memory that queued work keeps alive.
  void WaitForRoom();

 private:
  OwningProcess owning_process_;
  std::shared_ptr<WorkQueue> queue_;  // Shared with the threads, where this may be destroyed.
};

// Lives while a run is in the user's code, or waits for the user to feed it.
class CallbackScope {
 public:
  CallbackScope();
  ~CallbackScope();
  CallbackScope(const CallbackScope&) = delete;
  CallbackScope& operator=(const CallbackScope&) = delete;

 private:
  bool is_nested_;
};

bool IsInCallback();  // Of this thread.

// Fails if a wait by this thread would never end: in a forked child, or in a callback that the
// event's work itself needs.
absl::Status CheckMayWait(const Event& event);
// The event's outcome, or that failure, or a like one in an event's callback.
absl::Status Await(Event& event);

// Gives all work of the process this long to end. Then cancels it, and waits until it has stopped
// or is in a callback.
void DrainAll(std::chrono::milliseconds timeout);

}  // namespace tenon
