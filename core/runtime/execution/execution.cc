#include "core/runtime/execution/execution.h"

#include "core/runtime/cancellation.h"
#include "core/runtime/collectives/collectives.h"
#include "core/runtime/errors.h"
#include "core/runtime/execution/kept_copies.h"

namespace tenon {
namespace {

bool MayOverwrite(const ArrayRef& array) {
  if (array.use_count() > 1 || array->allocation == nullptr) return false;
  // use_count is a relaxed load. Taking a reference orders this after the last reader's release.
  return ArrayRef(array) != nullptr;
}

std::atomic<int> runs_that_call_back = 0;

class ExecutionWork final : public Work {
 public:
  explicit ExecutionWork(Execution execution)
      : run_(std::move(execution)),
        runner_(*run_.executable, run_.host_transfer, run_.call_context, run_.rendezvous.get(),
                run_.place) {
    if (plan().may_block) ++runs_that_call_back;
    if (run_.on_call) runner_.set_call_observer(run_.on_call);
  }
  ~ExecutionWork() override {
    if (plan().may_block) --runs_that_call_back;
  }

  Events MissingInputs() const override {
    Events missing;
    for (const ArrayRef& argument : run_.arguments) {
      const bool is_listed = !missing.empty() && missing.back() == argument->ready;
      if (!is_listed && !argument->ready->is_ready()) missing.push_back(argument->ready);
    }
    return missing;
  }

  std::optional<EffectOrder> effect_order() const override {
    if (!plan().may_block && run_.rendezvous == nullptr) return std::nullopt;
    const Rendezvous* rendezvous = run_.rendezvous.get();
    const bool uses_library = rendezvous != nullptr && !rendezvous->avoids_library() &&
                              (!rendezvous->name().empty() || !device().has_host_memory());
    if (!uses_library) return EffectOrder{run_.effect_order};
    return EffectOrder{run_.effect_order, uses_library, rendezvous->cluster().timeout()};
  }

  bool CallsBack() const override { return plan().may_block; }

  absl::Status Issue() override {
    if (run_.rendezvous == nullptr) return IssueSteps();
    absl::Status status = CatchExceptions([&] { return IssueSteps(); });
    LeaveRendezvous(*run_.rendezvous, run_.place, *run_.executable, status);
    return status;
  }

  void GiveUp(const absl::Status& cause) override { StayAway(*run_.rendezvous, run_.place, cause); }

  bool Detach(const std::shared_ptr<Event>& done) override {
    if (!runner_.is_busy() && unfinished_inputs_.empty()) return false;
    arena_.get_deleter().last_use = done;
    arena_.reset();
    for (const ArrayRef& result : run_.results) result->is_issued = true;
    for (ArrayRefs* arrays : {&run_.arguments, &run_.results}) {
      for (ArrayRef& array : *arrays) {
        array->allocation.get_deleter().last_use = done;
        if (!array->imported) array.reset();  // Its owner would take it back at once.
      }
    }
    run_.results.clear();
    return true;
  }

  absl::Status Finish() override {
    absl::Status status;
    for (const std::shared_ptr<Event>& input : unfinished_inputs_) status.Update(input->Wait());
    status.Update(runner_.Drain());
    if (status.ok() && run_.on_success) run_.on_success();
    return DropResultsOnFailure(std::move(status));
  }

 private:
  const Plan& plan() const { return run_.executable->plan(); }
  Device& device() const { return *run_.executable->device(); }
  MemoryPool& memory() const { return device().memory(); }

  absl::Status IssueSteps() {
    for (const ArrayRef& argument : run_.arguments) {
      // Other devices would go on with what is made of an argument that then fails.
      TENON_RETURN_IF_ERROR(run_.rendezvous != nullptr ? WaitUnlessCancelled(*argument->ready)
                                                       : WaitUntilIssued(*argument));
      if (argument->ready->is_ready()) {
        TENON_RETURN_IF_ERROR(argument->ready->Wait());
      } else {
        unfinished_inputs_.push_back(argument->ready);
      }
    }
    if (CurrentWork::done().is_cancelled()) return Cancellation();
    return DropResultsOnFailure(Compute());
  }

  absl::Status DropResultsOnFailure(absl::Status status) {
    if (status.ok()) return status;
    runner_.Drain().IgnoreError();
    arena_.reset();
    for (const ArrayRef& result : run_.results) result->allocation.reset();
    return status;
  }

  absl::Status Compute() {
    TENON_RETURN_IF_ERROR(runner_.Begin(run_.sources));
    TENON_ASSIGN_OR_RETURN(arena_, memory().Allocate(plan().arena_bytes, FirstUse::kRun));
    for (size_t i = 0; i < run_.results.size(); ++i) {
      TENON_RETURN_IF_ERROR(PlaceResult(*run_.results[i], plan().result_donors[i]));
    }
    const std::vector<TenonBinding>& known = run_.executable->bindings();
    absl::InlinedVector<TenonBinding, 32> slots(known.begin(), known.end());
    for (size_t i = 0; i < slots.size(); ++i) {
      const Slot& slot = plan().slots[i];
      if (slot.space == Slot::Space::kStopFlag) TENON_RETURN_IF_ERROR(LendStopFlag());
      if (slot.space != Slot::Space::kConstants) slots[i].memory = MemoryOf(slot);
    }
    KeptCopies copies;
    TENON_RETURN_IF_ERROR(copies.Bind(*run_.executable, run_.arguments, slots));
    TENON_RETURN_IF_ERROR(runner_.Run({slots.data(), slots.size()}));
    copies.Publish();
    if (stop_flag_ == nullptr) return absl::OkStatus();
    // A kernel that saw the flag has left its loop early.
    TENON_RETURN_IF_ERROR(runner_.Drain());
    return CurrentWork::done().is_cancelled() ? Cancellation() : absl::OkStatus();
  }

  absl::Status LendStopFlag() {
    const std::atomic<uint32_t>& flag = CurrentWork::done().stop_flag();
    TENON_ASSIGN_OR_RETURN(stop_flag_, device().Wrap(&flag, sizeof flag));
    return absl::OkStatus();
  }

  absl::Status PlaceResult(Array& result, int donor) {
    if (donor >= 0 && MayOverwrite(run_.arguments[donor])) {
      result.allocation = std::move(run_.arguments[donor]->allocation);
      return absl::OkStatus();
    }
    TENON_ASSIGN_OR_RETURN(result.allocation,
                           memory().Allocate(result.shape->bytes(), FirstUse::kRun));
    if (donor < 0 || result.allocation == nullptr) return absl::OkStatus();
    return runner_.Copy(run_.arguments[donor]->binding(), result.binding());
  }

  TenonMemory* MemoryOf(const Slot& slot) const {
    switch (slot.space) {
      case Slot::Space::kParameter:
        return run_.arguments[slot.index]->memory();
      case Slot::Space::kResult:
        return run_.results[slot.index]->memory();
      case Slot::Space::kStopFlag:
        return stop_flag_.get();
      case Slot::Space::kConstants:
      case Slot::Space::kKept:
        return nullptr;
      case Slot::Space::kArena:
        break;
    }
    return arena_.get();
  }

  Execution run_;
  Allocation arena_;
  std::shared_ptr<TenonMemory> stop_flag_;
  Events unfinished_inputs_;
  StepRunner runner_;  // Last, so that it waits for the device before memory is released.
};

}  // namespace

bool AnyRunMayCallBack() { return runs_that_call_back > 0; }

void Start(Execution execution) {
  const Plan& plan = execution.executable->plan();
  const std::shared_ptr<Device> device = execution.executable->device();
  const bool is_tiny = !plan.has_unbounded_loop && !plan.may_block &&
                       device->IsTiny(plan.flops, plan.bytes_accessed);
  RunInline run_inline = is_tiny ? RunInline::kIfIdle : RunInline::kNever;
  if (execution.rendezvous != nullptr) run_inline = RunInline::kNotEvenInCallbacks;
  std::shared_ptr<Event> done = std::move(execution.done);
  device->sequencer().Submit(std::make_unique<ExecutionWork>(std::move(execution)), std::move(done),
                             run_inline);
}

}  // namespace tenon
