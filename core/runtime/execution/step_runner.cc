#include "core/runtime/execution/step_runner.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <random>

#include "core/runtime/cancellation.h"
#include "core/runtime/collectives/collectives.h"
#include "core/runtime/errors.h"
#include "core/runtime/threads.h"
#include "os/float_mode.h"

namespace tenon {
namespace {

// How far a counted loop may run ahead of the device.
constexpr size_t kMaxFences = 256;

}  // namespace

void* StepRunner::LendScratch(void* lender, uint64_t size) noexcept {
  auto& runner = *static_cast<StepRunner*>(lender);
  Allocation& scratch = runner.scratch_;
  MemoryPool& pool = runner.device_.memory();
  if (!runner.device_.has_host_memory() || size > pool.limit()) return nullptr;
  if (scratch == nullptr || size > scratch.get_deleter().size) {
    scratch.reset();
    Attempt([&] {
      scratch = pool.Allocate(static_cast<int64_t>(size), FirstUse::kScratch).value_or(nullptr);
    });
  }
  return scratch != nullptr ? runner.device_.HostAddress({scratch.get(), 0, size}) : nullptr;
}

absl::Status StepRunner::Issue(std::span<const TenonCommand> commands,
                               std::span<const TenonBinding> slots) {
  const Backend& backend = device_.backend();
  const TenonSegment segment = {sizeof segment,
                                commands.data(),
                                commands.size(),
                                slots.data(),
                                slots.size(),
                                executable_.claims().data(),
                                executable_.claims().size(),
                                LendScratch,
                                this};
  has_issued_ = true;
  TenonFence* fence = nullptr;
  if (TenonError* error = backend.table().execute(backend.handle(), device_.index(),
                                                  executable_.program(), &segment, &fence)) {
    return Annotate("plugin " + backend.plugin().file.name, ToStatus(error));
  }
  if (fence == nullptr) return absl::OkStatus();
  issued_.Add(fence);
  return LimitLead();
}

// Gives each command a span of its own, if the run is timed.
absl::Status StepRunner::IssueTimed(std::span<const TenonCommand> commands,
                                    std::span<const TenonBinding> slots, int32_t first_part) {
  if (!is_timed()) return Issue(commands, slots);
  for (int32_t i = 0; i < std::ssize(commands); ++i) {
    const RunTimer::Span span(*timer_, first_part == kUnplannedCopy ? first_part : first_part + i);
    TENON_RETURN_IF_ERROR(Issue(commands.subspan(i, 1), slots));
    TENON_RETURN_IF_ERROR(Drain());
  }
  return absl::OkStatus();
}

absl::Status StepRunner::Begin(const std::shared_ptr<const SourceMap>& sources) {
  std::shared_ptr<Trace> trace = sources != nullptr ? Trace::Active() : nullptr;
  if (trace == nullptr && executable_.plan().explanation == nullptr) return absl::OkStatus();
  TENON_RETURN_IF_ERROR(PrepareForTransfers());  // Earlier runs are no part of this one's time.
  timer_ = std::make_unique<RunTimer>(executable_, std::move(trace), sources);
  return absl::OkStatus();
}

// The newer half keeps the device busy meanwhile.
absl::Status StepRunner::LimitLead() {
  return issued_.size() < kMaxFences ? absl::OkStatus() : issued_.WaitForOldest(kMaxFences / 2);
}

// Earlier runs may still be using this one's memory. Any fence of its own comes after them.
absl::Status StepRunner::PrepareForTransfers() {
  if (!has_issued_ && device_.backend().table().wait != nullptr)
    TENON_RETURN_IF_ERROR(Issue({}, {}));
  TENON_RETURN_IF_ERROR(Drain());
  // Nobody may see the state of a loop that was cut short.
  return CurrentWork::done().is_cancelled() ? Cancellation() : absl::OkStatus();
}

absl::Status StepRunner::Copy(const TenonBinding& source, const TenonBinding& destination) {
  static constexpr std::array<int32_t, 2> kSlots = {0, 1};
  const TenonCommand copy = {.kind = TENON_COMMAND_COPY, .slots = kSlots.data(), .slot_count = 2};
  return IssueTimed({&copy, 1}, std::array{source, destination}, kUnplannedCopy);
}

template <auto kMethod, typename... Arguments>
bool StepRunner::ForWalker(Walker* walker, Arguments... arguments) {
  auto& runner = *static_cast<StepRunner*>(walker);
  absl::Status status = CatchExceptions([&] { return (runner.*kMethod)(arguments...); });
  if (status.ok()) return true;
  runner.failure_ = std::move(status);
  return false;
}

void StepRunner::Bind(std::span<TenonBinding> slots) {
  slots_ = slots;
  static_cast<Walker&>(*this) = {
      .operands = executable_.table().operands.data(),
      .slots = slots.data(),
      .stop_flag = reinterpret_cast<const uint32_t*>(&CurrentWork::done().stop_flag()),
      .run = ForWalker<&StepRunner::RunLeaf>,
      .read = ForWalker<&StepRunner::ReadSlot>,
      .copy = ForWalker<&StepRunner::CopyPairs>};
}

absl::Status StepRunner::WalkFrom(const TenonStep* step) {
  if (Walk(this, step)) return absl::OkStatus();
  return failure_.ok() ? Cancellation() : failure_;
}

absl::Status StepRunner::Run(std::span<TenonBinding> slots) {
  // A plugin may run small kernels on this thread without going through the pool.
  const DefaultFloatMode float_mode;
  Bind(slots);
  absl::Status status = WalkFrom(executable_.table().steps.data());
  // The other devices learn of a failure, and communicators are dropped, before the next run.
  if (status.ok() && rendezvous_ != nullptr) status = issued_.WaitForCollectives();
  if (status.ok() && timer_ != nullptr) timer_->Publish();
  timer_.reset();
  scratch_.reset();
  return status;
}

// The job that runs a shared loop's trips. Each thread has a runner and slots of its own.
class StepRunner::TripRunner {
 public:
  // The first thread keeps the arena's slots, and `copies` has those of the others.
  TripRunner(const StepRunner& parent, const SharedLoop& loop, const TenonStep* body,
             TenonMemory* copies, int thread_count)
      : parent_(parent), loop_(loop), body_(body), copies_(copies), threads_(thread_count) {}

  absl::Status Run(int64_t trips) {
    const auto run = [](void* self, int64_t begin, int64_t end, int thread) {
      static_cast<TripRunner*>(self)->RunOrFail(begin, end, thread);
    };
    ParallelFor(static_cast<int>(threads_.size()), trips, {.run_range = run, .context = this});
    absl::Status status;
    for (const Thread& thread : threads_) status.Update(thread.status);
    return status;
  }

 private:
  struct Thread {
    std::vector<TenonBinding> slots;
    std::unique_ptr<StepRunner> runner;
    absl::Status status;
  };

  void RunOrFail(int64_t begin, int64_t end, int number) noexcept {
    const CurrentWork work(done_);
    for (int64_t trip = begin; trip < end && !has_failed_; ++trip) {
      threads_[number].status =
          CatchExceptions([&] { return RunTrip(static_cast<int32_t>(trip), number); });
      if (!threads_[number].status.ok()) has_failed_ = true;
    }
  }

  absl::Status RunTrip(int32_t trip, int number) {
    auto& [slots, runner, status] = threads_[number];
    if (runner == nullptr) {
      slots.assign(parent_.slots_.begin(), parent_.slots_.end());
      if (number > 0) loop_.Rebind(slots, copies_, (number - 1) * loop_.bytes_per_thread());
      runner = std::make_unique<StepRunner>(parent_.executable_, parent_.host_transfer_,
                                            parent_.call_context_, nullptr, parent_.place_);
      runner->Bind(slots);
    }
    TENON_RETURN_IF_ERROR(parent_.device_.Write(&trip, slots[loop_.counter()]));
    return runner->WalkFrom(body_);
  }

  const StepRunner& parent_;
  const SharedLoop& loop_;
  const TenonStep* body_;
  TenonMemory* copies_;
  const Event& done_ = CurrentWork::done();
  std::vector<Thread> threads_;
  std::atomic<bool> has_failed_ = false;
};

// The trips run in order if they are timed, if the device works by itself, or if memory is short.
absl::Status StepRunner::ShareTrips(const SharedLoop& loop, const TenonStep* repeat) {
  const Backend& backend = device_.backend();
  const auto threads = static_cast<int>(std::min<int64_t>(backend.thread_count(), repeat->count));
  if (threads < 2 || is_timed() || !device_.has_host_memory() || backend.table().wait != nullptr) {
    return WalkFrom(repeat);
  }
  const absl::StatusOr<Allocation> copies =
      device_.memory().Allocate((threads - 1) * loop.bytes_per_thread(), FirstUse::kScratch);
  if (!copies.ok()) return WalkFrom(repeat);
  return TripRunner(*this, loop, repeat + 1, copies->get(), threads).Run(repeat->count);
}

absl::Status StepRunner::RunUnrolled(const UnrolledLoop& loop, const TenonStep* repeat) {
  if (is_timed()) return WalkFrom(repeat);
  std::vector<TenonStep> rest(repeat, repeat + repeat->span);
  // As many trips are ahead of the device as ever, so that cancelling takes no longer.
  const size_t most_fences = kMaxFences / loop.trips();
  for (int64_t& left = rest[0].count; left >= loop.trips(); left -= loop.trips()) {
    if (CurrentWork::done().is_cancelled()) return Cancellation();
    TENON_RETURN_IF_ERROR(Issue(loop.commands(), slots_));
    if (issued_.size() > most_fences) TENON_RETURN_IF_ERROR(issued_.WaitForOldest(1));
  }
  return WalkFrom(rest.data());
}

absl::Status StepRunner::ReadSlot(int32_t slot, void* value, size_t size) {
  TENON_RETURN_IF_ERROR(PrepareForTransfers());
  return device_.Read({slots_[slot].memory, slots_[slot].offset, size}, value);
}

absl::Status StepRunner::CopyPairs(const int32_t* pairs, const int32_t* end) {
  absl::InlinedVector<TenonCommand, 8> copies;
  for (; pairs < end; pairs += 2) {
    copies.push_back({.kind = TENON_COMMAND_COPY, .slots = pairs, .slot_count = 2});
  }
  return IssueTimed({copies.data(), copies.size()}, slots_, kUnplannedCopy);
}

absl::Status StepRunner::RunLeaf(const TenonStep* leaf) {
  if (leaf->kind == SharedLoop::kStepKind)
    return ShareTrips(executable_.SharedLoopOf(*leaf), leaf + 1);
  if (leaf->kind == UnrolledLoop::kStepKind)
    return RunUnrolled(executable_.UnrolledLoopOf(*leaf), leaf + 1);
  const PreparedStep& prepared = executable_.StepOf(*leaf);
  const auto* action = &prepared.step->action;
  if (const auto* step = std::get_if<CollectiveStep>(action))
    return Communicate(*step, prepared.first_part);
  if (const auto* step = std::get_if<PlaceStep>(action);
      step != nullptr && !device_.has_host_memory())
    return CopyPlace(slots_[step->slot]);
  if (!std::holds_alternative<SegmentStep>(*action)) return RunOnHost(prepared);
  return IssueTimed(prepared.commands, slots_, prepared.first_part);
}

absl::Status StepRunner::Communicate(const CollectiveStep& step, int32_t part) {
  std::optional<RunTimer::Span> span;
  if (is_timed()) span.emplace(*timer_, part);
  absl::Status drained;  // Its failure is not the collective's.
  const auto drain = [&] { return drained = PrepareForTransfers(); };
  const absl::Status status =
      RunCollective(*rendezvous_, place_, executable_, step, slots_, {issued_, drain});
  TENON_RETURN_IF_ERROR(drained);
  TENON_RETURN_IF_ERROR(Annotate(step.origin, status));
  return is_timed() ? Drain() : LimitLead();
}

// To write to the slot itself would mean waiting for all that is issued.
absl::Status StepRunner::CopyPlace(const TenonBinding& slot) {
  if (place_on_device_ == nullptr) {
    TENON_ASSIGN_OR_RETURN(place_on_device_, device_.memory().Allocate(sizeof place_));
    TENON_RETURN_IF_ERROR(device_.Write(&place_, {place_on_device_.get(), 0, sizeof place_}));
  }
  return Copy({place_on_device_.get(), 0, sizeof place_}, slot);
}

absl::Status StepRunner::RunOnHost(const PreparedStep& prepared) {
  std::optional<RunTimer::Span> span;
  if (is_timed() && IsPart(*prepared.step)) span.emplace(*timer_, prepared.first_part);
  TENON_RETURN_IF_ERROR(PrepareForTransfers());
  const auto* action = &prepared.step->action;
  if (const auto* step = std::get_if<CallStep>(action)) return Call(*step, *prepared.call);
  if (const auto* step = std::get_if<HostTransferStep>(action)) return TransferWithHost(*step);
  if (const auto* step = std::get_if<SeedStep>(action)) return Seed(slots_[step->slot]);
  if (const auto* step = std::get_if<PlaceStep>(action))
    return device_.Write(&place_, slots_[step->slot]);
  if (const auto* step = std::get_if<DeviceTransferStep>(action)) {
    return Annotate(step->origin, RunTransfer(*rendezvous_, place_, device_, *step, slots_));
  }
  return Internal("a step of a kind that the executor does not know");
}

absl::Status StepRunner::Call(const CallStep& step, const PreparedCall& call) {
  std::vector<TenonBinding> bindings;
  bindings.reserve(step.slots.size());
  for (const int32_t slot : step.slots) bindings.push_back(slots_[slot]);
  TENON_RETURN_IF_ERROR(
      Annotate(step.call->description, call.Run(device_, place_, call_context_, bindings)));
  if (call_observer_ == nullptr) return absl::OkStatus();
  return (*call_observer_)(*step.call, std::span(bindings).last(step.call->results.size()));
}

absl::Status StepRunner::Seed(const TenonBinding& slot) {
  thread_local std::mt19937 generator(std::random_device{}());
  std::vector<uint8_t> bytes(slot.size);
  std::ranges::generate(bytes, std::ref(generator));
  return device_.Write(bytes.data(), slot);
}

absl::Status StepRunner::TransferWithHost(const HostTransferStep& transfer) {
  // The handler gets copies: a slot may be a parameter or a constant, which must not change.
  std::vector<std::vector<std::byte>> staged(transfer.slots.size());
  std::vector<void*> arrays;
  for (size_t i = 0; i < staged.size(); ++i) {
    const TenonBinding& slot = slots_[transfer.slots[i]];
    staged[i].resize(slot.size);
    arrays.push_back(staged[i].data());
    if (transfer.to_host) TENON_RETURN_IF_ERROR(device_.Read(slot, arrays[i]));
  }
  {
    const CallbackScope callback;
    const DefaultFloatMode restored_afterwards;
    TENON_RETURN_IF_ERROR(host_transfer_(transfer, arrays));
  }
  for (size_t i = 0; !transfer.to_host && i < arrays.size(); ++i) {
    TENON_RETURN_IF_ERROR(device_.Write(arrays[i], slots_[transfer.slots[i]]));
  }
  return absl::OkStatus();
}

}  // namespace tenon
