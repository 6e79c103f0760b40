#include "core/plan/standalone.h"

#include <cstring>
#include <unordered_set>

#include "core/plan/exchanges.h"

namespace tenon {
namespace {

using Slots = std::vector<int32_t>;

const Op* FindExchange(const Graph& graph, std::unordered_set<const Graph*>& seen) {
  for (const auto& op : graph.ops) {
    if (IsExchange(*op) && op->opcode != Opcode::kDeviceId) return op.get();
    for (const Region& region : op->regions) {
      if (!seen.insert(region.get()).second) continue;
      if (const Op* found = FindExchange(*region, seen)) return found;
    }
  }
  return nullptr;
}

TenonSlot Convert(const Slot& slot) {
  static_assert(static_cast<int>(Slot::Space::kResult) == TENON_SPACE_RESULT &&
                static_cast<int>(Slot::Space::kConstants) == TENON_SPACE_CONSTANTS &&
                static_cast<int>(Slot::Space::kArena) == TENON_SPACE_ARENA);
  return {static_cast<int32_t>(slot.space), slot.index, static_cast<uint64_t>(slot.offset),
          static_cast<uint64_t>(slot.size)};
}

class Tabulator {
 public:
  explicit Tabulator(const Plan& plan) : plan_(plan) {}

  absl::StatusOr<PlanTables> Run() {
    for (const Slot& slot : plan_.slots) tables_.slots.push_back(Convert(slot));
    tables_.constants.resize(plan_.constant_bytes);
    for (const PooledConstant& constant : plan_.constants) {
      const std::span<const std::byte> bytes = constant.value.bytes();
      std::memcpy(&tables_.constants[constant.offset], bytes.data(), bytes.size());
    }
    const size_t root = Open(TENON_STEP_BLOCK);
    CopyDonors();
    AddBlock(plan_.steps);
    Close(root);
    TENON_RETURN_IF_ERROR(status_);
    return std::move(tables_);
  }

 private:
  // Steps that are added before the matching Close, if there is one, are this one's descendants.
  size_t Open(TenonStepKind kind, const Slots& operands = {}, int64_t count = 0, int kernel = 0) {
    tables_.steps.push_back({.kind = kind,
                             .span = 1,
                             .kernel = kernel,
                             .operand_count = static_cast<int32_t>(operands.size()),
                             .first_operand = std::ssize(tables_.operands),
                             .count = count});
    tables_.operands.insert(tables_.operands.end(), operands.begin(), operands.end());
    return tables_.steps.size() - 1;
  }

  void Close(size_t step) {
    tables_.steps[step].span = static_cast<int32_t>(tables_.steps.size() - step);
  }

  int32_t AddSlot(const Slot& slot) {
    tables_.slots.push_back(Convert(slot));
    return static_cast<int32_t>(tables_.slots.size() - 1);
  }

  void CopyDonors() {
    std::vector<int> donors = plan_.result_donors;
    for (int32_t i = 0; i < std::ssize(plan_.slots); ++i) {
      const Slot& slot = plan_.slots[i];
      if (slot.space != Slot::Space::kResult || donors[slot.index] < 0) continue;
      const int donor = std::exchange(donors[slot.index], -1);
      Open(TENON_STEP_COPY, {AddSlot({Slot::Space::kParameter, donor, 0, slot.size}), i});
    }
  }

  void AddBlock(const Steps& steps) {
    const size_t block = Open(TENON_STEP_BLOCK);
    for (const Step& step : steps) std::visit([&](const auto& each) { Add(each); }, step.action);
    Close(block);
  }

  void Add(const SegmentStep& segment) {
    for (const Command& command : segment.commands) {
      if (command.kind == Command::Kind::kClaim) Reject();
      Open(command.kind == Command::Kind::kCopy ? TENON_STEP_COPY : TENON_STEP_DISPATCH,
           command.slots, command.task_count, command.kernel);
    }
  }

  void Add(const LoopStep& loop) {
    Slots operands;
    if (!loop.trip_count) operands.push_back(loop.predicate);
    for (const auto& [first, second] : loop.swaps) operands.insert(operands.end(), {first, second});
    const size_t step = Open(loop.trip_count ? TENON_STEP_REPEAT : TENON_STEP_WHILE, operands,
                             loop.trip_count.value_or(0));
    if (!loop.trip_count) AddBlock(loop.condition);
    AddBlock(loop.body);
    Close(step);
  }

  void Add(const BranchStep& branch) {
    const size_t step = Open(TENON_STEP_BRANCH, {branch.selector});
    for (const Steps& arm : branch.branches) AddBlock(arm);
    Close(step);
  }

  void Add(const SeedStep& seed) { Open(TENON_STEP_SEED, {seed.slot}); }

  // The only device has the place 0.
  void Add(const PlaceStep& place) {
    const int32_t zero =
        AddSlot({Slot::Space::kConstants, 0, std::ssize(tables_.constants), sizeof(uint32_t)});
    tables_.constants.append(kSlotAlignment, '\0');
    Open(TENON_STEP_COPY, {zero, place.slot});
  }

  template <typename Other>
  void Add(const Other& /*step*/) {
    Reject();
  }

  void Reject() { status_ = Internal("a step that cannot stand alone was not refused"); }

  const Plan& plan_;
  PlanTables tables_;
  absl::Status status_;
};

}  // namespace

absl::Status CheckStandsAlone(const Program& program) {
  std::unordered_set<const Graph*> seen;
  const Op* op = FindExchange(*program.main, seen);
  if (op == nullptr) return absl::OkStatus();
  return Unimplemented(Describe(*op), ": ahead-of-time code cannot communicate with ",
                       Communicates(*op) ? "other devices" : "the host");
}

CallProviders NoCallProviders() {
  return {.offer = [](const TenonClaim&) -> absl::StatusOr<TenonClaimTerms> {
            return Unimplemented("it needs LAPACK, which ahead-of-time code cannot use");
          },
          .find_function =
              [](const std::string&) {
                return Unimplemented("ahead-of-time code cannot call functions outside it");
              }};
}

absl::StatusOr<PlanTables> Tabulate(const Plan& plan) { return Tabulator(plan).Run(); }

}  // namespace tenon
