#include "core/runtime/execution/step_runner.h"

#include <algorithm>
#include <array>
#include <random>

#include "core/runtime/cancellation.h"
#include "core/runtime/collectives/collectives.h"
#include "core/runtime/errors.h"
#include "core/runtime/float_mode.h"

namespace tenon {
namespace {

// How far a counted loop may run ahead of the device.
constexpr size_t kMaxFences = 256;

}  // namespace

absl::Status StepRunner::Issue(std::span<const TenonCommand> commands,
                               std::span<const TenonBinding> slots) {
  const Backend& backend = device_.backend();
  const TenonSegment segment = {sizeof segment,
                                commands.data(),
                                commands.size(),
                                slots.data(),
                                slots.size(),
                                executable_.claims().data(),
                                executable_.claims().size()};
  has_issued_ = true;
  TenonFence* fence = nullptr;
  if (TenonError* error = backend.table().execute(backend.handle(), device_.index(),
                                                  executable_.program(), &segment, &fence)) {
    return Annotate("plugin " + backend.plugin().file.name, ToStatus(error));
  }
  if (fence == nullptr) return absl::OkStatus();
  fences_.push_back(fence);
  // The newer half keeps the device busy meanwhile.
  return fences_.size() < kMaxFences ? absl::OkStatus() : WaitForOldest(kMaxFences / 2);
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
  run_ = &CurrentWork::done();
  std::shared_ptr<Trace> trace = sources != nullptr ? Trace::Active() : nullptr;
  if (trace == nullptr && executable_.plan().explanation == nullptr) return absl::OkStatus();
  TENON_RETURN_IF_ERROR(PrepareForTransfers());  // Earlier runs are no part of this one's time.
  timer_ = std::make_unique<RunTimer>(executable_, std::move(trace), sources);
  return absl::OkStatus();
}

absl::Status StepRunner::CheckNotCancelled() const {
  return run_->is_cancelled() ? Cancellation() : absl::OkStatus();
}

absl::Status StepRunner::WaitForOldest(size_t count) {
  absl::Status status;
  for (size_t i = 0; i < count; ++i) status.Update(device_.backend().Wait(fences_[i]));
  fences_.erase(fences_.begin(), fences_.begin() + static_cast<ptrdiff_t>(count));
  return status;
}

// Earlier runs may still be using this one's memory. Any fence of its own comes after them.
absl::Status StepRunner::PrepareForTransfers() {
  if (!has_issued_ && device_.backend().table().wait != nullptr)
    TENON_RETURN_IF_ERROR(Issue({}, {}));
  TENON_RETURN_IF_ERROR(Drain());
  return CheckNotCancelled();  // Nobody may see the state of a loop that was cut short.
}

template <typename T>
absl::StatusOr<T> StepRunner::ReadScalar(int32_t slot) {
  TENON_RETURN_IF_ERROR(PrepareForTransfers());
  T value = 0;
  TENON_RETURN_IF_ERROR(
      device_.Read({slots_[slot].memory, slots_[slot].offset, sizeof value}, &value));
  return value;
}

absl::Status StepRunner::Copy(const TenonBinding& source, const TenonBinding& destination) {
  static constexpr std::array<int32_t, 2> kSlots = {0, 1};
  const TenonCommand copy = {.kind = TENON_COMMAND_COPY, .slots = kSlots.data(), .slot_count = 2};
  return IssueTimed({&copy, 1}, std::array{source, destination}, kUnplannedCopy);
}

absl::Status StepRunner::Run(std::span<TenonBinding> slots) {
  // A plugin may run small kernels on this thread without going through the pool.
  const DefaultFloatMode float_mode;
  slots_ = slots;
  absl::Status status = RunBlock(executable_.steps());
  if (status.ok() && timer_ != nullptr) timer_->Publish();
  timer_.reset();
  return status;
}

absl::Status StepRunner::RunBlock(const std::vector<PreparedStep>& block) {
  for (const PreparedStep& prepared : block) {
    TENON_RETURN_IF_ERROR(CheckNotCancelled());
    std::optional<RunTimer::Span> span;
    if (is_timed() && IsPart(*prepared.step)) span.emplace(*timer_, prepared.first_part);
    TENON_RETURN_IF_ERROR(std::visit([&](const auto& action) { return RunStep(action, prepared); },
                                     prepared.step->action));
  }
  return absl::OkStatus();
}

absl::Status StepRunner::RunStep(const SegmentStep& /*segment*/, const PreparedStep& prepared) {
  return IssueTimed(prepared.commands, slots_, prepared.first_part);
}

absl::Status StepRunner::RunStep(const LoopStep& loop, const PreparedStep& prepared) {
  const auto swap_slots = [&] {
    for (const auto& [first, second] : loop.swaps) std::swap(slots_[first], slots_[second]);
  };
  int64_t trips = 0;
  for (; trips < loop.trip_count.value_or(INT64_MAX); ++trips) {
    TENON_RETURN_IF_ERROR(CheckNotCancelled());
    if (!loop.trip_count) {
      TENON_RETURN_IF_ERROR(RunBlock(prepared.blocks[0]));
      TENON_ASSIGN_OR_RETURN(const uint8_t goes_on, ReadScalar<uint8_t>(loop.predicate));
      if (goes_on == 0) break;
    }
    TENON_RETURN_IF_ERROR(RunBlock(prepared.blocks[1]));
    swap_slots();
  }
  if (trips % 2 == 1 && !loop.swaps.empty()) {
    TENON_RETURN_IF_ERROR(IssueTimed(prepared.commands, slots_, kUnplannedCopy));
    swap_slots();
  }
  return absl::OkStatus();
}

absl::Status StepRunner::RunStep(const BranchStep& branch, const PreparedStep& prepared) {
  // Read as unsigned, a negative selector is out of range too.
  TENON_ASSIGN_OR_RETURN(const uint32_t selector, ReadScalar<uint32_t>(branch.selector));
  return RunBlock(prepared.blocks[std::min<size_t>(selector, prepared.blocks.size() - 1)]);
}

absl::Status StepRunner::RunStep(const CallStep& step, const PreparedStep& prepared) {
  TENON_RETURN_IF_ERROR(PrepareForTransfers());
  std::vector<TenonBinding> bindings;
  bindings.reserve(step.slots.size());
  for (const int32_t slot : step.slots) bindings.push_back(slots_[slot]);
  TENON_RETURN_IF_ERROR(Annotate(step.call->description,
                                 prepared.call->Run(device_, place_, call_context_, bindings)));
  if (call_observer_ == nullptr) return absl::OkStatus();
  return (*call_observer_)(*step.call, std::span(bindings).last(step.call->results.size()));
}

absl::Status StepRunner::RunStep(const SeedStep& seed, const PreparedStep& /*prepared*/) {
  thread_local std::mt19937 generator(std::random_device{}());
  std::vector<uint8_t> bytes(slots_[seed.slot].size);
  std::ranges::generate(bytes, std::ref(generator));
  TENON_RETURN_IF_ERROR(PrepareForTransfers());
  return device_.Write(bytes.data(), slots_[seed.slot]);
}

absl::Status StepRunner::RunStep(const PlaceStep& step, const PreparedStep& /*prepared*/) {
  const uint32_t place = place_;
  TENON_RETURN_IF_ERROR(PrepareForTransfers());
  return device_.Write(&place, slots_[step.slot]);
}

absl::Status StepRunner::RunStep(const CollectiveStep& step, const PreparedStep& /*prepared*/) {
  TENON_RETURN_IF_ERROR(PrepareForTransfers());
  return Annotate(step.origin, RunCollective(*rendezvous_, place_, executable_, step, slots_));
}

absl::Status StepRunner::RunStep(const DeviceTransferStep& transfer,
                                 const PreparedStep& /*prepared*/) {
  TENON_RETURN_IF_ERROR(PrepareForTransfers());
  return Annotate(transfer.origin, RunTransfer(*rendezvous_, place_, device_, transfer, slots_));
}

absl::Status StepRunner::RunStep(const HostTransferStep& transfer,
                                 const PreparedStep& /*prepared*/) {
  TENON_RETURN_IF_ERROR(PrepareForTransfers());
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
