#include "core/plan/exchanges.h"

#include "absl/strings/str_join.h"
#include "core/ir/collectives.h"

namespace tenon {
namespace {

std::optional<TenonCollectiveKind> CollectiveKindOf(Opcode opcode) {
  switch (opcode) {
    case Opcode::kAllReduce:
      return TENON_COLLECTIVE_ALL_REDUCE;
    case Opcode::kReduceScatter:
      return TENON_COLLECTIVE_REDUCE_SCATTER;
    case Opcode::kAllGather:
      return TENON_COLLECTIVE_ALL_GATHER;
    case Opcode::kAllToAll:
      return TENON_COLLECTIVE_ALL_TO_ALL;
    case Opcode::kCollectiveBroadcast:
      return TENON_COLLECTIVE_BROADCAST;
    case Opcode::kCollectivePermute:
      return TENON_COLLECTIVE_PERMUTE;
    default:
      return std::nullopt;
  }
}

TenonReduction ReductionKindOf(const Op& op) {
  switch (ReductionOf(op)) {
    case Opcode::kMultiply:
      return TENON_REDUCTION_MULTIPLY;
    case Opcode::kMinimum:
      return TENON_REDUCTION_MINIMUM;
    case Opcode::kMaximum:
      return TENON_REDUCTION_MAXIMUM;
    default:
      return TENON_REDUCTION_ADD;
  }
}

CollectiveStep MakeCollective(const Action& action, TenonCollectiveKind kind) {
  constexpr const char* kKinds[] = {"all_reduce", "reduce_scatter",       "all_gather",
                                    "all_to_all", "collective_broadcast", "collective_permute"};
  constexpr const char* kReductions[] = {"add", "multiply", "minimum", "maximum"};
  const Op& op = *action.op;
  // A plugin of ABI 1.0 does not know this type, which collectives only move.
  const bool is_new_type = op.shape().type == ElementType::kF8E5M3FNU;
  CollectiveStep step = {.kind = kind,
                         .type = is_new_type ? ElementType::kU8 : op.shape().type,
                         .groups = GroupsOf(op),
                         .source = action.reads[0],
                         .destination = action.writes[0],
                         .terms = kKinds[kind],
                         .origin = Describe(op)};
  if (!op.regions.empty()) {
    step.reduction = ReductionKindOf(op);
    absl::StrAppend(&step.terms, " by ", kReductions[step.reduction]);
  }
  absl::StrAppend(&step.terms, " of ", ToString(op.operands[0].shape()), " over");
  for (const Dims& group : step.groups)
    absl::StrAppend(&step.terms, " [", absl::StrJoin(group, ", "), "]");
  return step;
}

bool IsFeed(const Op& op) { return op.opcode == Opcode::kInfeed || op.opcode == Opcode::kOutfeed; }

}  // namespace

bool IsExchange(const Op& op) {
  return op.opcode == Opcode::kSend || op.opcode == Opcode::kRecv || IsFeed(op) ||
         op.opcode == Opcode::kDeviceId || CollectiveKindOf(op.opcode);
}

bool Communicates(const Op& op) { return CollectiveKindOf(op.opcode) || IsDeviceTransfer(op); }

Step StepOfExchange(const Action& action) {
  const Op& op = *action.op;
  if (op.opcode == Opcode::kDeviceId) return {PlaceStep{action.writes[0]}};
  if (const auto kind = CollectiveKindOf(op.opcode)) return {MakeCollective(action, *kind)};
  const bool is_outward = op.opcode == Opcode::kSend || op.opcode == Opcode::kOutfeed;
  BufferIds slots = is_outward ? action.reads : action.writes;
  Shapes shapes = is_outward ? ShapesOf(op.operands) : op.shapes;
  slots.pop_back();  // The token.
  shapes.pop_back();
  if (IsFeed(op)) return {HostTransferStep{is_outward, 0, slots, shapes, /*is_feed=*/true}};
  const int64_t channel = op.attrs.Int(Attr::kChannelId);
  if (!IsDeviceTransfer(op)) return {HostTransferStep{is_outward, channel, slots, shapes}};
  return {DeviceTransferStep{is_outward, channel, GroupsOf(op), slots, shapes, Describe(op)}};
}

}  // namespace tenon
