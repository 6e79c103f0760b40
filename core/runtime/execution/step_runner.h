// Runs a plan on a device: segments in the plugin, loops and branches in the walker, the rest here.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/runtime/collectives/issued_work.h"
#include "core/runtime/execution/executable.h"
#include "core/runtime/execution/run_timer.h"
#include "executor/walker.h"

namespace tenon {

class Rendezvous;

// Reads or fills one dense array in host memory for each slot of the step.
using HostTransferHandler =
    std::function<absl::Status(const HostTransferStep& step, std::span<void* const> arrays)>;

// Sees the results of a custom call that has succeeded.
using CallObserver =
    std::function<absl::Status(const ExternalCall& call, std::span<const TenonBinding> results)>;

class StepRunner : private Walker {
 public:
  // `rendezvous` may be null unless the plan communicates.
  StepRunner(const Executable& executable, const HostTransferHandler& host_transfer,
             void* call_context, Rendezvous* rendezvous, int place)
      : Walker(),
        executable_(executable),
        device_(*executable.device()),
        host_transfer_(host_transfer),
        call_context_(call_context),
        rendezvous_(rendezvous),
        place_(place),
        issued_(device_.backend()) {}
  // Waits for the device, so that memory can be freed after a failure too.
  ~StepRunner() { Drain().IgnoreError(); }

  // Comes first. If a trace or a report wants it, all is timed from here to the end of Run().
  absl::Status Begin(const std::shared_ptr<const SourceMap>& sources);
  // `observer` must outlive this.
  void set_call_observer(const CallObserver& observer) { call_observer_ = &observer; }
  // Starts a copy that later steps will see.
  absl::Status Copy(const TenonBinding& source, const TenonBinding& destination);
  // Returns when all is issued, and any collectives have ended. `slots` binds each slot of the
  // plan.
  absl::Status Run(std::span<TenonBinding> slots);
  // Whether there is work to wait for, and the wait.
  bool is_busy() const { return issued_.size() > 0; }
  absl::Status Drain() { return issued_.WaitForOldest(issued_.size()); }

 private:
  class TripRunner;

  // The walker's function for a method. It keeps the status, and lets no exception into C.
  template <auto kMethod, typename... Arguments>
  static bool ForWalker(Walker* walker, Arguments... arguments);
  void Bind(std::span<TenonBinding> slots);
  absl::Status WalkFrom(const TenonStep* step);
  absl::Status RunLeaf(const TenonStep* leaf);
  absl::Status ShareTrips(const SharedLoop& loop, const TenonStep* repeat);
  absl::Status RunUnrolled(const UnrolledLoop& loop, const TenonStep* repeat);
  absl::Status ReadSlot(int32_t slot, void* value, size_t size);
  absl::Status CopyPairs(const int32_t* pairs, const int32_t* end);

  absl::Status Communicate(const CollectiveStep& step, int32_t part);
  absl::Status CopyPlace(const TenonBinding& slot);
  absl::Status RunOnHost(const PreparedStep& prepared);
  absl::Status Call(const CallStep& step, const PreparedCall& call);
  absl::Status Seed(const TenonBinding& slot);
  absl::Status TransferWithHost(const HostTransferStep& transfer);

  static void* LendScratch(void* lender, uint64_t size) noexcept;
  absl::Status Issue(std::span<const TenonCommand> commands, std::span<const TenonBinding> slots);
  absl::Status IssueTimed(std::span<const TenonCommand> commands,
                          std::span<const TenonBinding> slots, int32_t first_part);
  bool is_timed() const { return timer_ != nullptr && timer_->is_wanted(); }
  absl::Status LimitLead();
  absl::Status PrepareForTransfers();

  const Executable& executable_;
  Device& device_;
  const HostTransferHandler& host_transfer_;
  void* call_context_;
  Rendezvous* rendezvous_;
  int32_t place_;
  std::span<TenonBinding> slots_;
  Allocation scratch_;    // The most that the plugin has borrowed in this run.
  absl::Status failure_;  // That ended the walk.
  const CallObserver* call_observer_ = nullptr;
  IssuedWork issued_;
  Allocation place_on_device_;
  bool has_issued_ = false;
  std::unique_ptr<RunTimer> timer_;  // May be null.
};

}  // namespace tenon
