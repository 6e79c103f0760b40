// Has Ctrl-C cancel the runs that do not seem to end.
//
// It spares the others. The steps of a training loop that are still queued hold the only copy of
// the parameters, which the user will want afterwards.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "event.h"

namespace tenon::pjrt {

// What is known of a program's runs.
struct Pace {
  std::atomic<std::chrono::milliseconds> longest = {};
};

// `device` is the run's number among the devices of this process.
void WatchForInterrupts(const SharedEvent& done, int32_t device, std::shared_ptr<Pace> pace);

// For a thread that is about to wait, in case the program has set its handler since the last run.
void ListenForInterrupts();

// How often Ctrl-C has been pressed since the first run was watched.
uint32_t InterruptCount();

}  // namespace tenon::pjrt
