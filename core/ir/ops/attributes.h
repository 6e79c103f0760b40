// The compile-time parameters of ops.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "core/ir/literal.h"
#include "core/ir/shape.h"

namespace tenon {

// X(enumerator, name). Names are StableHLO's, with the fields of its structs (such as
// dot_dimension_numbers) lifted to the top. Booleans and enums are integers.
// clang-format off
#define TENON_ATTRIBUTES(X) \
  X(kValue, "value") X(kIndex, "index") X(kName, "name") X(kSharding, "sharding_table") \
  X(kDimension, "dimension") X(kDimensions, "dimensions") X(kIotaDimension, "iota_dimension") \
  X(kBroadcastDimensions, "broadcast_dimensions") X(kPermutation, "permutation") \
  X(kStartIndices, "start_indices") X(kLimitIndices, "limit_indices") X(kStrides, "strides") \
  X(kSliceSizes, "slice_sizes") X(kEdgePaddingLow, "edge_padding_low") \
  X(kEdgePaddingHigh, "edge_padding_high") X(kInteriorPadding, "interior_padding") \
  X(kComparisonDirection, "comparison_direction") X(kTotalOrder, "total_order") \
  X(kExponentBits, "exponent_bits") X(kMantissaBits, "mantissa_bits") \
  X(kLhsBatchingDimensions, "lhs_batching_dimensions") \
  X(kRhsBatchingDimensions, "rhs_batching_dimensions") \
  X(kLhsContractingDimensions, "lhs_contracting_dimensions") \
  X(kRhsContractingDimensions, "rhs_contracting_dimensions") X(kPrecision, "precision") \
  X(kWindowDimensions, "window_dimensions") X(kWindowStrides, "window_strides") \
  X(kBaseDilations, "base_dilations") X(kWindowDilations, "window_dilations") \
  X(kPaddingLow, "padding_low") X(kPaddingHigh, "padding_high") \
  X(kWindowReversal, "window_reversal") X(kInputAxes, "input_axes") \
  X(kKernelAxes, "kernel_axes") X(kOutputAxes, "output_axes") \
  X(kFeatureGroupCount, "feature_group_count") X(kBatchGroupCount, "batch_group_count") \
  X(kOffsetDims, "offset_dims") X(kCollapsedSliceDims, "collapsed_slice_dims") \
  X(kOperandBatchingDims, "operand_batching_dims") \
  X(kStartIndicesBatchingDims, "start_indices_batching_dims") \
  X(kStartIndexMap, "start_index_map") X(kIndexVectorDim, "index_vector_dim") \
  X(kUniqueIndices, "unique_indices") X(kIsStable, "is_stable") X(kK, "k") \
  X(kFftType, "fft_type") X(kFftLength, "fft_length") X(kLower, "lower") \
  X(kLeftSide, "left_side") X(kUnitDiagonal, "unit_diagonal") X(kTransposeA, "transpose_a") \
  X(kEpsilon, "epsilon") X(kFeatureIndex, "feature_index") \
  X(kRngDistribution, "rng_distribution") X(kRngAlgorithm, "rng_algorithm") \
  X(kCallTargetName, "call_target_name") X(kBackendConfig, "backend_config") \
  X(kHasSideEffect, "has_side_effect") X(kChannelId, "channel_id") \
  X(kIsHostTransfer, "is_host_transfer") X(kReplicaGroups, "replica_groups") \
  X(kReverse, "reverse") X(kTripCount, "trip_count") X(kRows, "rows") X(kRadices, "radices") \
  X(kRunLength, "run_length") X(kSortedLength, "sorted_length") \
  X(kSourceTargetPairs, "source_target_pairs") X(kDeviceGroups, "device_groups") \
  X(kUseGlobalDeviceIds, "use_global_device_ids") X(kHasDynamicRoot, "has_dynamic_root") \
  X(kSplitDimension, "split_dimension") X(kConcatDimension, "concat_dimension") \
  X(kOnPartition, "on_partition") X(kGroupId, "group_id") X(kDeviceCount, "device_count") \
  X(kCallAttributes, "tenon.attributes") X(kFactors, "tenon.factors")
// clang-format on

enum class Attr : uint8_t {
#define TENON_ATTRIBUTE_ENUMERATOR(enumerator, name) enumerator,
  TENON_ATTRIBUTES(TENON_ATTRIBUTE_ENUMERATOR)
#undef TENON_ATTRIBUTE_ENUMERATOR
};

const char* AttrName(Attr key);

enum class Comparison : uint8_t { kEq, kNe, kGe, kGt, kLe, kLt };
enum class FftType : uint8_t { kFft, kIfft, kRfft, kIrfft };
enum class Transposition : uint8_t { kNone, kTranspose, kAdjoint };
enum class Precision : uint8_t { kDefault, kHigh, kHighest };
enum class RngDistribution : uint8_t { kUniform, kNormal };
enum class RngAlgorithm : uint8_t { kDefault, kThreeFry, kPhilox };

using AttrValue = std::variant<int64_t, double, Dims, std::string, Literal>;

// A small map, sorted by key. An attribute that is absent reads as zero or empty.
class Attributes {
 public:
  using Entry = std::pair<Attr, AttrValue>;

  Attributes();
  Attributes(std::initializer_list<Entry> entries);
  // Out of line, so that users do not each compile the variant's machinery.
  Attributes(const Attributes&);
  Attributes(Attributes&&) noexcept;
  Attributes& operator=(const Attributes&);
  Attributes& operator=(Attributes&&) noexcept;
  ~Attributes();

  void Set(Attr key, AttrValue value);
  bool Has(Attr key) const;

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

  const std::vector<Entry>& entries() const { return entries_; }
  bool operator==(const Attributes& other) const;

 private:
  std::vector<Entry> entries_;
};

}  // namespace tenon
