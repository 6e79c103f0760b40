#include "core/plan/standalone.h"

#include <cstring>
#include <unordered_set>

#include "core/plan/exchanges.h"

namespace tenon {
namespace {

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
    const size_t root = tables_.Add({.kind = TENON_STEP_BLOCK});
    CopyDonors();
    tables_.AddBlock(plan_.steps, [this](const Step& step) {
      std::visit([this](const auto& action) { Add(action); }, step.action);
    });
    tables_.Close(root);
    TENON_RETURN_IF_ERROR(status_);
    return std::move(tables_);
  }

 private:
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
      tables_.Add({.kind = TENON_STEP_COPY},
                  {AddSlot({Slot::Space::kParameter, donor, 0, slot.size}), i});
    }
  }

  void Add(const SegmentStep& segment) {
    for (const Command& command : segment.commands) {
      if (command.kind == Command::Kind::kClaim) Reject();
      const auto kind =
          command.kind == Command::Kind::kCopy ? TENON_STEP_COPY : TENON_STEP_DISPATCH;
      tables_.Add({.kind = kind, .kernel = command.kernel, .count = command.task_count},
                  command.slots);
    }
  }

  void Add(const SeedStep& seed) { tables_.Add({.kind = TENON_STEP_SEED}, {seed.slot}); }

  // The only device has the place 0.
  void Add(const PlaceStep& place) {
    const int32_t zero =
        AddSlot({Slot::Space::kConstants, 0, std::ssize(tables_.constants), sizeof(uint32_t)});
    tables_.constants.append(kSlotAlignment, '\0');
    tables_.Add({.kind = TENON_STEP_COPY}, {zero, place.slot});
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
