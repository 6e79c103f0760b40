#include "core/ir/ops/op_table.h"

#include "absl/container/flat_hash_map.h"

namespace tenon {
namespace {

using enum Attr;

// clang-format off
constexpr AttrSet kDotAxes = {kLhsBatchingDimensions, kRhsBatchingDimensions,
    kLhsContractingDimensions, kRhsContractingDimensions};
constexpr AttrSet kConvAxes = {kInputAxes, kKernelAxes, kOutputAxes, kFeatureGroupCount,
    kBatchGroupCount, kWindowReversal};
constexpr AttrSet kWindowPlaces = {kWindowStrides, kBaseDilations, kWindowDilations, kPaddingLow,
    kPaddingHigh};
constexpr AttrSet kGatherAxes = {kOffsetDims, kCollapsedSliceDims, kOperandBatchingDims,
    kStartIndicesBatchingDims, kStartIndexMap, kIndexVectorDim};
constexpr AttrSet kCustomCallAttrs = {kCallTargetName, kBackendConfig, kCallAttributes,
    kHasSideEffect, kAliases, kOperandLayouts, kResultLayouts, kElementTypes, kFactors,
    kClaimedOp};
constexpr AttrSet kClaimAttrs = {kClaimedOp, kClaimFlags, kOperandType, kResultType, kBatchCount,
    kRowCount, kColumnCount, kReflectorCount, kDepth, kLhsStrides, kRhsStrides, kElementTypes,
    kFeatureGroupCount, kDimensions, kStrides, kWindowStrides, kWindowDilations, kPaddingLow,
    kFftLength, kValue};
// clang-format on
constexpr AttrSet kChannel = {kChannelId, kUseGlobalDeviceIds, kDeviceGroups, kDeviceCount};
constexpr AttrSet kGroups = {kChannel, kReplicaGroups};
constexpr AttrSet kPairs = {kChannel, kSourceTargetPairs};

constexpr OpInfo kOps[] = {
#define TENON_OP_INFO(enumerator, its_name, count, its_kind, types, rule, ...) \
  {.name = (its_name),                                                         \
   .operand_count = (count),                                                   \
   .kind = OpKind::its_kind,                                                   \
   .operand_types = OperandTypes::types,                                       \
   __VA_ARGS__},
    TENON_OPS(TENON_OP_INFO)
#undef TENON_OP_INFO
};

}  // namespace

AttrSet OpInfo::AllAttrs() const {
  const bool may_have_loops = kind == OpKind::kCompute || (kind == OpKind::kMovement && !Is(kView));
  AttrSet all = may_have_loops ? AttrSet{attrs, kStrategy, kStrategyReason} : attrs;
  for (const Attr key : stated) all = {all, key};
  return all;
}

const OpInfo& InfoOf(Opcode opcode) { return kOps[static_cast<int>(opcode)]; }

std::optional<Opcode> OpcodeNamed(absl::string_view name) {
  static const auto* const kByName = new absl::flat_hash_map<absl::string_view, Opcode>{
#define TENON_OP_ENTRY(enumerator, name, ...) {name, Opcode::enumerator},
      TENON_OPS(TENON_OP_ENTRY)
#undef TENON_OP_ENTRY
  };
  const auto found = kByName->find(name);
  return found == kByName->end() ? std::nullopt : std::optional(found->second);
}

}  // namespace tenon
