#include "core/ir/attribute_syntax.h"

#include "absl/container/flat_hash_map.h"

namespace tenon {

AttrKind KindOf(Attr key) {
  using enum Attr;
  // clang-format off
  switch (key) {
    case kValue: case kReplicaGroups: case kSourceTargetPairs: case kDeviceGroups: case kSharding:
    case kFactors:
      return AttrKind::kArray;
    case kName: case kCallTargetName: case kBackendConfig: case kCallAttributes:
      return AttrKind::kString;
    case kEpsilon:
      return AttrKind::kFloat;
    case kComparisonDirection: case kPrecision: case kFftType: case kTransposeA:
    case kRngDistribution: case kRngAlgorithm:
      return AttrKind::kEnum;
    case kTotalOrder: case kUniqueIndices: case kIsStable: case kLower: case kLeftSide:
    case kUnitDiagonal: case kHasSideEffect: case kIsHostTransfer: case kReverse:
    case kUseGlobalDeviceIds: case kHasDynamicRoot:
      return AttrKind::kBool;
    case kIndex: case kDimension: case kIotaDimension: case kExponentBits: case kMantissaBits:
    case kFeatureGroupCount: case kBatchGroupCount: case kIndexVectorDim: case kK:
    case kFeatureIndex: case kChannelId: case kTripCount: case kRows: case kRunLength:
    case kSortedLength: case kSplitDimension: case kConcatDimension: case kOnPartition:
    case kGroupId: case kDeviceCount:
      return AttrKind::kInt;
    default:
      return AttrKind::kInts;
  }
  // clang-format on
}

std::optional<Attr> AttrNamed(absl::string_view name) {
  static const auto* const kByName = new absl::flat_hash_map<absl::string_view, Attr>{
#define TENON_ATTRIBUTE_ENTRY(enumerator, name) {name, Attr::enumerator},
      TENON_ATTRIBUTES(TENON_ATTRIBUTE_ENTRY)
#undef TENON_ATTRIBUTE_ENTRY
  };
  const auto found = kByName->find(name);
  return found == kByName->end() ? std::nullopt : std::optional(found->second);
}

EnumSyntax EnumSyntaxOf(Attr key) {
  static constexpr const char* kComparisons[] = {"EQ", "NE", "GE", "GT", "LE", "LT"};
  static constexpr const char* kPrecisions[] = {"DEFAULT", "HIGH", "HIGHEST"};
  static constexpr const char* kFftTypes[] = {"FFT", "IFFT", "RFFT", "IRFFT"};
  static constexpr const char* kTranspositions[] = {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"};
  static constexpr const char* kDistributions[] = {"UNIFORM", "NORMAL"};
  static constexpr const char* kAlgorithms[] = {"DEFAULT", "THREE_FRY", "PHILOX"};
  switch (key) {
    case Attr::kComparisonDirection:
      return {AttrName(key), kComparisons};
    case Attr::kPrecision:
      return {AttrName(key), kPrecisions};
    case Attr::kFftType:
      return {AttrName(key), kFftTypes};
    case Attr::kTransposeA:
      return {"transpose", kTranspositions};
    case Attr::kRngDistribution:
      return {AttrName(key), kDistributions};
    case Attr::kRngAlgorithm:
      return {AttrName(key), kAlgorithms};
    default:
      return {AttrName(key), {}};
  }
}

bool IsImplied(Attr key, const AttrValue& value) {
  if (const auto* list = std::get_if<Dims>(&value)) return list->empty();
  if (const auto* text = std::get_if<std::string>(&value)) return text->empty();
  const auto* number = std::get_if<int64_t>(&value);
  return number && *number == 0 && (KindOf(key) == AttrKind::kBool || key == Attr::kPrecision);
}

std::vector<Attr> StatedAttrs(Opcode opcode) {
  static constexpr std::pair<Opcode, Attr> kStated[] = {
      {Opcode::kIota, Attr::kIotaDimension},
      {Opcode::kCompare, Attr::kComparisonDirection},
      {Opcode::kReducePrecision, Attr::kExponentBits},
      {Opcode::kReducePrecision, Attr::kMantissaBits},
      {Opcode::kConcatenate, Attr::kDimension},
      {Opcode::kBatchNormGrad, Attr::kFeatureIndex},
      {Opcode::kBatchNormInference, Attr::kFeatureIndex},
      {Opcode::kBatchNormTraining, Attr::kFeatureIndex},
      {Opcode::kCumulative, Attr::kDimension},
      {Opcode::kFft, Attr::kFftType},
      {Opcode::kRngBitGenerator, Attr::kRngAlgorithm},
      {Opcode::kSort, Attr::kDimension},
      {Opcode::kSortOrder, Attr::kK},
      {Opcode::kTopK, Attr::kK},
      {Opcode::kTriangularSolve, Attr::kTransposeA},
      {Opcode::kRng, Attr::kRngDistribution},
      {Opcode::kAllGather, Attr::kDimension},
      {Opcode::kAllToAll, Attr::kSplitDimension},
      {Opcode::kAllToAll, Attr::kConcatDimension},
      {Opcode::kReduceScatter, Attr::kDimension},
  };
  std::vector<Attr> keys;
  for (const auto& [stating, key] : kStated) {
    if (stating == opcode) keys.push_back(key);
  }
  return keys;
}

}  // namespace tenon
