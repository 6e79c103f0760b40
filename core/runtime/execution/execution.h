// One run of an executable.
#pragma once

#include <memory>

#include "absl/container/inlined_vector.h"
#include "core/runtime/execution/executable.h"
#include "core/runtime/execution/step_runner.h"
#include "core/runtime/memory/array.h"

namespace tenon {

using ArrayRefs = absl::InlinedVector<ArrayRef, 8>;

struct Execution {
  std::shared_ptr<const Executable> executable;
  // Of the right shapes, on the executable's device. A result takes over its donor's memory if
  // nothing else refers to that argument by then, and starts from a copy otherwise.
  ArrayRefs arguments;
  ArrayRefs results;  // Without memory as yet, and ready when `done` is.
  std::shared_ptr<Event> done;
  HostTransferHandler host_transfer;
  int place = 0;
  std::shared_ptr<Rendezvous> rendezvous = {};  // If any executable of the run communicates.
  uint64_t effect_order = 0;                    // As in TenonExecuteOptions.
  void* call_context = nullptr;                 // For custom calls.
  std::function<void()> on_success = {};        // Called before `done` is set.
  CallObserver on_call = {};
  std::shared_ptr<const SourceMap> sources = {};  // Without them, no trace shows the run.
};

bool AnyRunMayCallBack();  // Of those in the process that have started and not ended.

// Hands the run to the device's sequencer.
void Start(Execution execution);

}  // namespace tenon
