// What the compiler hands to the executor: kernels, memory slots and the steps that use them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "c_api/tenon_collectives.h"
#include "core/ir/literal.h"
#include "core/ir/ops/external_call.h"
#include "core/kernel/ir/function.h"

namespace tenon {

// Offsets in the arena and in the constant pool are multiples of this.
inline constexpr int64_t kSlotAlignment = 64;

// A range of device memory that steps refer to by its position in Plan::slots.
struct Slot {
  // kStopFlag is a u32 that is set when the run is cancelled. kKept is for the slots of a KeptCopy.
  enum class Space : uint8_t { kParameter, kResult, kConstants, kArena, kStopFlag, kKept };
  Space space = Space::kArena;
  int index = 0;  // Which parameter or result.
  int64_t offset = 0;
  int64_t size = 0;
};

// Mirrors TenonCommand.
struct Command {
  enum class Kind : uint8_t { kDispatch, kCopy, kClaim };
  Kind kind = Kind::kDispatch;
  int kernel = 0;  // A position in Plan::functions, or in Plan::claims.
  int64_t task_count = 1;
  // A kernel's bindings, a copy's source and destination, or a claim's operands and results.
  std::vector<int32_t> slots;
};

struct Step;
using Steps = std::vector<Step>;

struct SegmentStep {
  std::vector<Command> commands;
};

// Runs `body` `trip_count` times if that is set. Otherwise runs `condition` before each trip and
// stops once the byte in slot `predicate` is 0.
struct LoopStep {
  std::optional<int64_t> trip_count;
  Steps condition;
  int32_t predicate = -1;
  Steps body;
  // After each trip, the two slots of a pair exchange their memory. If the loop ends with them
  // exchanged, the executor copies the first slot to the second and exchanges them back.
  std::vector<std::pair<int32_t, int32_t>> swaps;
  // If there are any, trips may run at once on threads that each have their own copy of these slots
  // of the arena. A trip then expects its number as an i32 in the first, and nothing is exchanged.
  std::vector<int32_t> private_slots;
};

// Runs the branch that the i32 in slot `selector` names, or the last one if it is out of range.
struct BranchStep {
  int32_t selector = -1;
  std::vector<Steps> branches;
};

// Passes arrays to or from the caller's callback for a channel, or the replica's feed.
struct HostTransferStep {
  bool to_host = true;
  int64_t channel = 0;
  std::vector<int32_t> slots;
  Shapes shapes;
  bool is_feed = false;
};

// One of the lowered ops of core/ir/collectives.h, whose device numbers are called places here.
struct CollectiveStep {
  TenonCollectiveKind kind = TENON_COLLECTIVE_ALL_REDUCE;
  TenonReduction reduction = TENON_REDUCTION_ADD;
  ElementType type = ElementType::kInvalid;
  std::vector<Dims> groups;  // For a permute, pairs of a source and a target.
  int32_t source = -1;
  int32_t destination = -1;
  std::string terms;   // All that the participants must agree on, in words.
  std::string origin;  // The op and its location.
};

// A send or recv between the devices of each pair. A send does not wait for its recv.
struct DeviceTransferStep {
  bool is_send = true;
  int64_t channel = 0;
  std::vector<Dims> pairs;
  std::vector<int32_t> slots;
  Shapes shapes;
  std::string origin;
};

// Writes the device's place as a u32.
struct PlaceStep {
  int32_t slot = -1;
};

// Fills a slot with bits that differ each time.
struct SeedStep {
  int32_t slot = -1;
};

// Runs a function that a framework registered.
struct CallStep {
  std::shared_ptr<const ExternalCall> call;
  std::vector<int32_t> slots;  // The operands, then the results.
};

struct Step {
  std::variant<SegmentStep, LoopStep, BranchStep, HostTransferStep, SeedStep, CallStep,
               CollectiveStep, DeviceTransferStep, PlaceStep>
      action;
};

// Calls `visit` with each of the steps, and after a loop or branch with those inside it.
template <typename StepList, typename Visit>
void ForEachStep(StepList& steps, const Visit& visit) {
  for (auto& step : steps) {
    visit(step);
    if (auto* loop = std::get_if<LoopStep>(&step.action)) {
      ForEachStep(loop->condition, visit);
      ForEachStep(loop->body, visit);
    } else if (auto* branch = std::get_if<BranchStep>(&step.action)) {
      for (auto& arm : branch->branches) ForEachStep(arm, visit);
    }
  }
}

struct PooledConstant {
  int64_t offset = 0;
  Literal value;  // With every element stored.
};

// A packed copy of an argument or constant, which the runtime may keep from run to run. For each
// run it binds the three slots.
struct KeptCopy {
  uint64_t recipe = 0;  // Equal for equal copies of one source, in any plan.
  int32_t source = -1;  // A parameter's slot or a constant's.
  int32_t copy = -1;
  int32_t must_fill = -1;  // An i32: 1 if this run is to make the copy, and otherwise 0.
  int32_t has_copy = -1;   // A byte: 1 if `copy` has memory, and otherwise 0.
};

struct Explanation;
struct Labels;

struct Plan {
  std::vector<Function> functions;
  std::vector<ExternalCall> claims;
  std::vector<Slot> slots;
  Steps steps;

  std::vector<PooledConstant> constants;
  int64_t constant_bytes = 0;
  int64_t arena_bytes = 0;

  // For each result, the parameter whose memory it takes over, or -1. Steps expect that result's
  // slot to hold the argument at the start, and never use the parameter's own slot. So if a caller
  // keeps the argument, the executor copies it there. Parameter slots are never written.
  std::vector<int> result_donors;
  std::vector<KeptCopy> kept_copies;

  // Estimates for one run. A loop of unknown length counts as one trip.
  double flops = 0;
  double bytes_accessed = 0;
  bool has_unbounded_loop = false;
  bool may_block = false;     // In a caller's callback or function.
  bool communicates = false;  // With other devices.

  std::shared_ptr<const Labels> labels;
  // Only if the options ask for it. Runs are then timed, and no cache keeps the plan.
  std::shared_ptr<const Explanation> explanation;
};

// Slots and steps, for dumps.
std::string Print(const Plan& plan);

}  // namespace tenon
