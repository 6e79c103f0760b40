// The compile-time parameters of ops.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/ir/literal.h"
#include "core/ir/shape.h"

namespace tenon {

// X(enumerator, name, kind, the names of an enum's values...). Names are StableHLO's, with the
// fields of its structs (such as dot_dimension_numbers) lifted to the top.
// clang-format off
#define TENON_ATTRIBUTES(X) \
  X(kValue, "value", kArray) X(kIndex, "index", kInt) X(kName, "name", kString) \
  X(kSharding, "sharding_table", kArray) X(kDimension, "dimension", kInt) \
  X(kDimensions, "dimensions", kInts) X(kIotaDimension, "iota_dimension", kInt) \
  X(kBroadcastDimensions, "broadcast_dimensions", kInts) X(kPermutation, "permutation", kInts) \
  X(kStartIndices, "start_indices", kInts) X(kLimitIndices, "limit_indices", kInts) \
  X(kStrides, "strides", kInts) X(kSliceSizes, "slice_sizes", kInts) \
  X(kEdgePaddingLow, "edge_padding_low", kInts) X(kEdgePaddingHigh, "edge_padding_high", kInts) \
  X(kInteriorPadding, "interior_padding", kInts) \
  X(kComparisonDirection, "comparison_direction", kEnum, "EQ", "NE", "GE", "GT", "LE", "LT") \
  X(kTotalOrder, "total_order", kBool) X(kExponentBits, "exponent_bits", kInt) \
  X(kMantissaBits, "mantissa_bits", kInt) \
  X(kLhsBatchingDimensions, "lhs_batching_dimensions", kInts) \
  X(kRhsBatchingDimensions, "rhs_batching_dimensions", kInts) \
  X(kLhsContractingDimensions, "lhs_contracting_dimensions", kInts) \
  X(kRhsContractingDimensions, "rhs_contracting_dimensions", kInts) \
  X(kPrecision, "precision", kEnum, "DEFAULT", "HIGH", "HIGHEST") \
  X(kWindowDimensions, "window_dimensions", kInts) X(kWindowStrides, "window_strides", kInts) \
  X(kBaseDilations, "base_dilations", kInts) X(kWindowDilations, "window_dilations", kInts) \
  X(kPaddingLow, "padding_low", kInts) X(kPaddingHigh, "padding_high", kInts) \
  X(kWindowReversal, "window_reversal", kInts) X(kInputAxes, "input_axes", kInts) \
  X(kKernelAxes, "kernel_axes", kInts) X(kOutputAxes, "output_axes", kInts) \
  X(kFeatureGroupCount, "feature_group_count", kInt) \
  X(kBatchGroupCount, "batch_group_count", kInt) X(kOffsetDims, "offset_dims", kInts) \
  X(kCollapsedSliceDims, "collapsed_slice_dims", kInts) \
  X(kOperandBatchingDims, "operand_batching_dims", kInts) \
  X(kStartIndicesBatchingDims, "start_indices_batching_dims", kInts) \
  X(kStartIndexMap, "start_index_map", kInts) X(kIndexVectorDim, "index_vector_dim", kInt) \
  X(kUniqueIndices, "unique_indices", kBool) X(kIsStable, "is_stable", kBool) X(kK, "k", kInt) \
  X(kFftType, "fft_type", kEnum, "FFT", "IFFT", "RFFT", "IRFFT") \
  X(kFftLength, "fft_length", kInts) X(kLower, "lower", kBool) X(kLeftSide, "left_side", kBool) \
  X(kUnitDiagonal, "unit_diagonal", kBool) \
  X(kTransposeA, "transpose_a", kEnum, "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT") \
  X(kEpsilon, "epsilon", kFloat) X(kFeatureIndex, "feature_index", kInt) \
  X(kRngDistribution, "rng_distribution", kEnum, "UNIFORM", "NORMAL") \
  X(kRngAlgorithm, "rng_algorithm", kEnum, "DEFAULT", "THREE_FRY", "PHILOX") \
  X(kCallTargetName, "call_target_name", kString) X(kBackendConfig, "backend_config", kString) \
  X(kHasSideEffect, "has_side_effect", kBool) X(kChannelId, "channel_id", kInt) \
  X(kIsHostTransfer, "is_host_transfer", kBool) X(kReplicaGroups, "replica_groups", kArray) \
  X(kReverse, "reverse", kBool) X(kTripCount, "trip_count", kInt) X(kRows, "rows", kInt) \
  X(kIndependentTrips, "independent_trips", kBool) \
  X(kUnreadStates, "unread_states", kInts) \
  X(kRadices, "radices", kInts) X(kRunLength, "run_length", kInt) \
  X(kSortedLength, "sorted_length", kInt) X(kSourceTargetPairs, "source_target_pairs", kArray) \
  X(kDeviceGroups, "device_groups", kArray) X(kUseGlobalDeviceIds, "use_global_device_ids", kBool) \
  X(kHasDynamicRoot, "has_dynamic_root", kBool) X(kSplitDimension, "split_dimension", kInt) \
  X(kConcatDimension, "concat_dimension", kInt) X(kOnPartition, "on_partition", kInt) \
  X(kGroupId, "group_id", kInt) X(kDeviceCount, "device_count", kInt) \
  X(kCallAttributes, "tenon.attributes", kString) X(kFactors, "tenon.factors", kArray) \
  X(kAliases, "tenon.aliases", kInts) X(kOperandLayouts, "tenon.operand_layouts", kInts) \
  X(kResultLayouts, "tenon.result_layouts", kInts) X(kElementTypes, "tenon.element_types", kInts) \
  X(kClaimedOp, "tenon.claimed_op", kInt) X(kClaimFlags, "tenon.claim_flags", kInt) \
  X(kOperandType, "tenon.operand_type", kInt) X(kResultType, "tenon.result_type", kInt) \
  X(kBatchCount, "tenon.batch_count", kInt) X(kRowCount, "tenon.row_count", kInt) \
  X(kColumnCount, "tenon.column_count", kInt) X(kReflectorCount, "tenon.reflector_count", kInt) \
  X(kDepth, "tenon.depth", kInt) X(kLhsStrides, "tenon.lhs_strides", kInts) \
  X(kRhsStrides, "tenon.rhs_strides", kInts) X(kStrategy, "tenon.strategy", kString) \
  X(kStrategyReason, "tenon.strategy_reason", kString)
// clang-format on

enum class Attr : uint8_t {
#define TENON_ATTRIBUTE_ENUMERATOR(enumerator, ...) enumerator,
  TENON_ATTRIBUTES(TENON_ATTRIBUTE_ENUMERATOR)
#undef TENON_ATTRIBUTE_ENUMERATOR
};

// Booleans and enums are held as integers.
enum class AttrKind : uint8_t { kInt, kBool, kEnum, kFloat, kInts, kString, kArray };

struct AttrInfo {
  const char* name;
  AttrKind kind;
  std::initializer_list<const char*> enumerators;  // In the order of their values.
};

const AttrInfo& InfoOf(Attr key);
inline const char* AttrName(Attr key) { return InfoOf(key).name; }
std::optional<Attr> AttrNamed(absl::string_view name);

class AttrSet {
 public:
  constexpr AttrSet() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): a list may mix keys and sets.
  constexpr AttrSet(Attr key) : bits_(__uint128_t{1} << static_cast<int>(key)) {}
  constexpr AttrSet(std::initializer_list<AttrSet> parts) {
    for (const AttrSet part : parts) bits_ |= part.bits_;
  }

  bool Has(Attr key) const { return (bits_ & AttrSet(key).bits_) != 0; }

 private:
  __uint128_t bits_ = 0;
};

enum class Comparison : uint8_t { kEq, kNe, kGe, kGt, kLe, kLt };
enum class FftType : uint8_t { kFft, kIfft, kRfft, kIrfft };
enum class Transposition : uint8_t { kNone, kTranspose, kAdjoint };
enum class Precision : uint8_t { kDefault, kHigh, kHighest };
enum class RngDistribution : uint8_t { kUniform, kNormal };
enum class RngAlgorithm : uint8_t { kDefault, kThreeFry, kPhilox };

using AttrValue = std::variant<int64_t, double, Dims, std::string, Literal>;

// Whether the value is of the attribute's kind.
bool Suits(Attr key, const AttrValue& value);
// Whether the value says no more than its absence would, as false and an empty list do.
bool IsImplied(Attr key, const AttrValue& value);

// A small map, sorted by key. An attribute that is absent reads as zero or empty. To read one as
// another kind than its own throws, which the C API reports as an internal error.
class Attributes {
 public:
  using Entry = std::pair<Attr, AttrValue>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries);

  void Set(Attr key, AttrValue value);
  bool Has(Attr key) const;
  // Drops the other attributes, and those whose values are implied.
  void KeepOnly(AttrSet keys);

  int64_t Int(Attr key) const;
  bool Bool(Attr key) const { return Int(key) != 0; }
  template <typename E>
  E Enum(Attr key) const {
    return static_cast<E>(Int(key));
  }
  double Float(Attr key) const;
  const Dims& Ints(Attr key) const;
  const std::string& String(Attr key) const;
  const Literal& Array(Attr key) const;

  const std::vector<Entry>& entries() const;
  bool operator==(const Attributes& other) const;

 private:
  std::vector<Entry>& OwnEntries();

  // Copies share these until one changes, since each pass copies most ops as they are.
  std::shared_ptr<std::vector<Entry>> entries_;
};

}  // namespace tenon
