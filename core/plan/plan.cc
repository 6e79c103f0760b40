#include "core/plan/plan.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tenon {
namespace {

std::string Describe(const Slot& slot) {
  switch (slot.space) {
    case Slot::Space::kParameter:
      return absl::StrCat("parameter ", slot.index);
    case Slot::Space::kResult:
      return absl::StrCat("result ", slot.index);
    case Slot::Space::kConstants:
      return absl::StrCat("constants + ", slot.offset);
    case Slot::Space::kArena:
      return absl::StrCat("arena + ", slot.offset);
    case Slot::Space::kStopFlag:
      return "stop flag";
    case Slot::Space::kKept:
      return absl::StrCat("kept copy ", slot.index);
  }
  return {};
}

class PlanPrinter {
 public:
  explicit PlanPrinter(const Plan& plan) : plan_(plan) {}

  std::string Run() {
    Line("arena: ", plan_.arena_bytes, " bytes, constants: ", plan_.constant_bytes, " bytes");
    for (size_t i = 0; i < plan_.slots.size(); ++i) {
      const Slot& slot = plan_.slots[i];
      if (slot.size > 0) Line("slot ", i, ": ", slot.size, " bytes at ", Describe(slot));
    }
    Block("steps", plan_.steps);
    return std::move(text_);
  }

 private:
  template <typename... Parts>
  void Line(const Parts&... parts) {
    absl::StrAppend(&text_, std::string(2 * depth_, ' '), parts..., "\n");
  }

  void Block(const std::string& title, const Steps& steps) {
    Line(title, ":");
    ++depth_;
    for (const Step& step : steps) std::visit([&](const auto& each) { Write(each); }, step.action);
    --depth_;
  }

  void Write(const SegmentStep& segment) {
    for (const Command& command : segment.commands) {
      const std::string slots = absl::StrJoin(command.slots, ", ");
      if (command.kind == Command::Kind::kCopy) {
        Line("copy(", slots, ")");
      } else if (command.kind == Command::Kind::kClaim) {
        Line("claim ", plan_.claims[command.kernel].description, " (", slots, ")");
      } else {
        Line(plan_.functions[command.kernel].name, "(", slots, ") x ", command.task_count);
      }
    }
  }

  void Write(const LoopStep& loop) {
    if (!loop.trip_count)
      Block(absl::StrCat("while slot ", loop.predicate, " after"), loop.condition);
    const char* times = loop.private_slots.empty() ? " times" : " times, on any threads";
    Block(loop.trip_count ? absl::StrCat("repeat ", *loop.trip_count, times) : "do", loop.body);
    for (const auto& [state, next] : loop.swaps) Line("  swap(", state, ", ", next, ")");
  }

  void Write(const BranchStep& branch) {
    for (size_t i = 0; i < branch.branches.size(); ++i) {
      Block(absl::StrCat("case ", i, " of slot ", branch.selector), branch.branches[i]);
    }
  }

  void Write(const HostTransferStep& transfer) {
    if (transfer.is_feed) {
      return Line(transfer.to_host ? "outfeed(" : "infeed(", absl::StrJoin(transfer.slots, ", "),
                  ")");
    }
    Line(transfer.to_host ? "send(" : "recv(", absl::StrJoin(transfer.slots, ", "), ") on channel ",
         transfer.channel);
  }

  void Write(const CallStep& step) {
    Line("call ", step.call->target, "(", absl::StrJoin(step.slots, ", "), ")");
  }

  void Write(const CollectiveStep& step) {
    Line(step.terms, " (", step.source, ", ", step.destination, ")");
  }

  void Write(const DeviceTransferStep& transfer) {
    Line(transfer.is_send ? "send(" : "recv(", absl::StrJoin(transfer.slots, ", "),
         ") between devices on channel ", transfer.channel);
  }

  void Write(const PlaceStep& step) { Line("place(", step.slot, ")"); }

  void Write(const SeedStep& seed) { Line("seed(", seed.slot, ")"); }

  const Plan& plan_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string Print(const Plan& plan) { return PlanPrinter(plan).Run(); }

}  // namespace tenon
