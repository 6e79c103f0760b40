// The op table: all that is known of each op.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"
#include "core/ir/ops/attributes.h"

namespace tenon {

inline constexpr int64_t kStepOfCounts = 64;

// X(enumerator, name, operand count or -1, kind, operand types, shape rule, fields of OpInfo...)
// op_table.cc defines the sets of attributes that several rows share.
//
// Ops mean what the StableHLO specification says, in these normal forms, which readers establish:
// - Regions capture nothing and there are no tuples.
// - The operands of an elementwise op all have the result's dimensions, also in select and clamp.
// - Window attributes are present in full, with `padding` split into low and high.
// - compare has total_order in place of compare_type.
// - convolution: base_dilations and window_dilations stand for lhs_ and rhs_dilation. input_axes
//   and output_axes list (batch, feature, spatial...), kernel_axes (output, input, spatial...).
// - scatter names its dimension numbers as gather does: offset_dims for update_window_dims,
//   collapsed_slice_dims for inserted_window_dims, and so on.
// - case takes an i32 index, then values that it passes to every branch. `if` becomes case.
// - call holds its callee as its region, and the callee's name. That of a composite also has the
//   composite's name as call_target_name, its version as backend_config, and its attributes.
// - while may have trip_count, if that is known. With independent_trips as well, its trips may run
//   in any order or at once: its first state is an i32 that counts them from 0 and has no use after
//   the loop, and a trip changes other state only by overwriting slices that are its own. The
//   initial values of its unread_states do not matter.
// - custom_call lists a result's position and then an operand's for each of its aliases, and joins
//   its layouts end to end. Once it is bound, element_types keeps the types of its operands and
//   results, which later passes may change. With claimed_op, the plugin runs it, and its last
//   result is scratch memory.
//
// Tenon's own ops:
// - claim(operands...) {the fields of a TenonClaim}: an op that the plugin's library runs. Its last
//   result is scratch memory.
// - cumulative(xs...) {dimension, reverse}: the inclusive running combination by its region.
// - sort_order(keys...) {k}: i32 positions of the first k elements along the last axis in stable
//   order. The order is that of its region, a sort comparator, or with no region that of one
//   unsigned key, ascending.
// - sort_runs(order, keys...) {run_length, sorted_length}: `order`, which holds positions along the
//   last axis, with each run of run_length in the order that sort_order would give them. Runs of
//   sorted_length are so already. The last run may be short. With k, a row that is one run keeps
//   only its first k.
// - sum_runs(rows, keys, firsts): row r of the result is -0, combined by the region with the rows
//   from number firsts[r] on, for as long as their key is r.
// - dft(real, imaginary, tables...) {radices, reverse}: an FFT, which its shape rule describes.
// - factor(stacks...) {claimed_op, claim_flags}: an op of tenon_claims.h on real matrices, which a
//   kernel computes. HasFactorOp says which.
// - seed(): bits that differ each time that it runs.
// - fusion(operands...): its region, computed in one loop nest.
// - row_fusion(operands...) {rows}: its region, a series of fusions, computed row by row.
// - packed(x, copy, has_copy): x. Where the scalar has_copy is true, a schedule may read `copy` in
//   its place, which is laid out as core/target/products.h says. Otherwise `copy` has no memory.
// - keep(x): what its region makes of x, an argument or constant, and whether the runtime has that.
//   The region runs only when the runtime decides to keep its result for later runs.
// - prefix(x, count) {dimension}: x, of which no user needs the elements from the i32 `count` on
//   along that axis. They may have any values. The count is the axis's size, or else a positive
//   multiple of kStepOfCounts.
// - filled(x, count, fill) {dimension}: x, with the scalar `fill` in place of those elements.
// - device_id(): the u32 number of the device that runs it.
// - sharding(x) {sharding_table}: x, which is to be split as the table says (see sharding.h).
// - manual(operands...) {sharding_table}: its region, run by each device on its own tiles.
//
// collectives.h gives the forms of the ops that span devices.
// clang-format off
#define TENON_OPS(X) \
  X(kParameter, "tenon.parameter", 0, kSource, kAny, Declared, .attrs = kIndex, .work = 0) \
  X(kConstant, "stablehlo.constant", 0, kSource, kAny, Constant, .attrs = kValue, .work = 0) \
  X(kIota, "stablehlo.iota", 0, kSource, kAny, Iota, .stated = {kIotaDimension}) \
  X(kAbs, "stablehlo.abs", 1, kElementwise, kNumber, Component) \
  X(kCbrt, "stablehlo.cbrt", 1, kElementwise, kInexact, Same, .work = 80) \
  X(kCeil, "stablehlo.ceil", 1, kElementwise, kFloat, Same) \
  X(kCountLeadingZeros, "stablehlo.count_leading_zeros", 1, kElementwise, kInteger, Same) \
  X(kCos, "stablehlo.cosine", 1, kElementwise, kInexact, Same, .work = 80) \
  X(kExp, "stablehlo.exponential", 1, kElementwise, kInexact, Same, .work = 16) \
  X(kExp2, "stablehlo.exp2", 1, kElementwise, kInexact, Same, .work = 16) \
  X(kExpm1, "stablehlo.exponential_minus_one", 1, kElementwise, kInexact, Same, .work = 30) \
  X(kFloor, "stablehlo.floor", 1, kElementwise, kFloat, Same) \
  X(kImag, "stablehlo.imag", 1, kElementwise, kInexact, Component) \
  X(kIsFinite, "stablehlo.is_finite", 1, kElementwise, kFloat, Predicate) \
  X(kLog, "stablehlo.log", 1, kElementwise, kInexact, Same, .work = 30) \
  X(kLog1p, "stablehlo.log_plus_one", 1, kElementwise, kInexact, Same, .work = 30) \
  X(kLog2, "stablehlo.log2", 1, kElementwise, kInexact, Same, .work = 30) \
  X(kLogistic, "stablehlo.logistic", 1, kElementwise, kInexact, Same, .work = 30) \
  X(kNegate, "stablehlo.negate", 1, kElementwise, kNumber, Same) \
  X(kNot, "stablehlo.not", 1, kElementwise, kBits, Same) \
  X(kPopcount, "stablehlo.popcnt", 1, kElementwise, kInteger, Same) \
  X(kReal, "stablehlo.real", 1, kElementwise, kInexact, Component) \
  X(kRoundAway, "stablehlo.round_nearest_afz", 1, kElementwise, kFloat, Same) \
  X(kRoundEven, "stablehlo.round_nearest_even", 1, kElementwise, kFloat, Same) \
  X(kRsqrt, "stablehlo.rsqrt", 1, kElementwise, kInexact, Same, .work = 16) \
  X(kSign, "stablehlo.sign", 1, kElementwise, kNumber, Same) \
  X(kSin, "stablehlo.sine", 1, kElementwise, kInexact, Same, .work = 80) \
  X(kSqrt, "stablehlo.sqrt", 1, kElementwise, kInexact, Same, .work = 8) \
  X(kTan, "stablehlo.tan", 1, kElementwise, kInexact, Same, .work = 80) \
  X(kTanh, "stablehlo.tanh", 1, kElementwise, kInexact, Same, .work = 30) \
  X(kErf, "chlo.erf", 1, kElementwise, kFloat, Same, .work = 30, .traits = kAlsoCalled) \
  X(kAcos, "chlo.acos", 1, kElementwise, kInexact, Same, .work = 40, .traits = kAlsoCalled) \
  X(kAcosh, "chlo.acosh", 1, kElementwise, kInexact, Same, .work = 60, .traits = kAlsoCalled) \
  X(kAsin, "chlo.asin", 1, kElementwise, kInexact, Same, .work = 40, .traits = kAlsoCalled) \
  X(kAsinh, "chlo.asinh", 1, kElementwise, kInexact, Same, .work = 60, .traits = kAlsoCalled) \
  X(kAtan, "chlo.atan", 1, kElementwise, kInexact, Same, .traits = kExpanded) \
  X(kAtanh, "chlo.atanh", 1, kElementwise, kInexact, Same, .work = 60, .traits = kAlsoCalled) \
  X(kBesselI1e, "chlo.bessel_i1e", 1, kElementwise, kFloat, Same, .work = 60, .traits = kAlsoCalled) \
  X(kCosh, "chlo.cosh", 1, kElementwise, kInexact, Same, .work = 40, .traits = kAlsoCalled) \
  X(kDigamma, "chlo.digamma", 1, kElementwise, kFloat, Same, .work = 80, .traits = kAlsoCalled) \
  X(kErfc, "chlo.erfc", 1, kElementwise, kFloat, Same, .work = 80, .traits = kAlsoCalled) \
  X(kErfInv, "chlo.erf_inv", 1, kElementwise, kFloat, Same, .work = 80, .traits = kAlsoCalled) \
  X(kLgamma, "chlo.lgamma", 1, kElementwise, kFloat, Same, .work = 80, .traits = kAlsoCalled) \
  X(kSinh, "chlo.sinh", 1, kElementwise, kInexact, Same, .work = 40, .traits = kAlsoCalled) \
  X(kConvert, "stablehlo.convert", 1, kElementwise, kArray, Convert) \
  X(kReducePrecision, "stablehlo.reduce_precision", 1, kElementwise, kFloat, ReducePrecision, \
    .stated = {kExponentBits, kMantissaBits}) \
  X(kAdd, "stablehlo.add", 2, kElementwise, kArray, Same, .traits = kHasIdentity) \
  X(kAnd, "stablehlo.and", 2, kElementwise, kBits, Same, .traits = kHasIdentity) \
  X(kAtan2, "stablehlo.atan2", 2, kElementwise, kInexact, Same, .work = 80) \
  X(kCompare, "stablehlo.compare", 2, kElementwise, kArray, Predicate, \
    .stated = {kComparisonDirection}, .attrs = kTotalOrder) \
  X(kComplex, "stablehlo.complex", 2, kElementwise, kFloat, Complex) \
  X(kDivide, "stablehlo.divide", 2, kElementwise, kNumber, Same, .work = 8, .integer_work = 40) \
  X(kMaximum, "stablehlo.maximum", 2, kElementwise, kArray, Same, \
    .work = 3, .traits = kHasIdentity) \
  X(kMinimum, "stablehlo.minimum", 2, kElementwise, kArray, Same, \
    .work = 3, .traits = kHasIdentity) \
  X(kMultiply, "stablehlo.multiply", 2, kElementwise, kArray, Same, .traits = kHasIdentity) \
  X(kOr, "stablehlo.or", 2, kElementwise, kBits, Same, .traits = kHasIdentity) \
  X(kPower, "stablehlo.power", 2, kElementwise, kNumber, Same, .work = 80) \
  X(kRemainder, "stablehlo.remainder", 2, kElementwise, kNumber, Same, \
    .work = 8, .integer_work = 40) \
  X(kShiftLeft, "stablehlo.shift_left", 2, kElementwise, kInteger, Same) \
  X(kShiftRightArithmetic, "stablehlo.shift_right_arithmetic", 2, kElementwise, kInteger, Same) \
  X(kShiftRightLogical, "stablehlo.shift_right_logical", 2, kElementwise, kInteger, Same) \
  X(kSubtract, "stablehlo.subtract", 2, kElementwise, kNumber, Same) \
  X(kXor, "stablehlo.xor", 2, kElementwise, kBits, Same, .traits = kHasIdentity) \
  X(kMultiplyHigh, "chlo.mulhi", 2, kElementwise, kInteger, Same, .traits = kExpanded) \
  X(kNextAfter, "chlo.next_after", 2, kElementwise, kFloat, Same, .traits = kExpanded) \
  X(kPolygamma, "chlo.polygamma", 2, kElementwise, kFloat, Same, \
    .traits = kExpanded | kAlsoCalled) \
  X(kZeta, "chlo.zeta", 2, kElementwise, kFloat, Same, .traits = kExpanded | kAlsoCalled) \
  X(kClamp, "stablehlo.clamp", 3, kElementwise, kArray, Same) \
  X(kFma, "stablehlo.fma", 3, kElementwise, kFloat, Same) \
  X(kSelect, "stablehlo.select", 3, kElementwise, kArray, Select) \
  X(kBitcast, "stablehlo.bitcast_convert", 1, kMovement, kArray, Bitcast, .work = 0) \
  X(kBroadcast, "stablehlo.broadcast_in_dim", 1, kMovement, kArray, Broadcast, \
    .attrs = kBroadcastDimensions, .work = 0, .traits = kView) \
  X(kConcatenate, "stablehlo.concatenate", -1, kMovement, kArray, Concatenate, \
    .stated = {kDimension}) \
  X(kDynamicSlice, "stablehlo.dynamic_slice", -1, kMovement, kArray, DynamicSlice, \
    .attrs = kSliceSizes, .work = 0, .traits = kView) \
  X(kDynamicUpdateSlice, "stablehlo.dynamic_update_slice", -1, kMovement, kArray, DynamicUpdateSlice) \
  X(kFilled, "tenon.filled", 3, kMovement, kArray, Limited, .stated = {kDimension}, .work = 0) \
  X(kGather, "stablehlo.gather", 2, kMovement, kArray, Gather, \
    .attrs = {kGatherAxes, kSliceSizes}, .work = 8, .traits = kView) \
  X(kPacked, "tenon.packed", 3, kMovement, kArray, Packed, .work = 0, .traits = kView) \
  X(kPad, "stablehlo.pad", 2, kMovement, kArray, Pad, \
    .attrs = {kEdgePaddingLow, kEdgePaddingHigh, kInteriorPadding}, .work = 3) \
  X(kPrefix, "tenon.prefix", 2, kMovement, kArray, Limited, .stated = {kDimension}, .traits = kView) \
  X(kReshape, "stablehlo.reshape", 1, kMovement, kArray, Reshape, .work = 0, .traits = kView) \
  X(kReverse, "stablehlo.reverse", 1, kMovement, kArray, Reverse, \
    .attrs = kDimensions, .work = 0, .traits = kView) \
  X(kSlice, "stablehlo.slice", 1, kMovement, kArray, Slice, \
    .attrs = {kStartIndices, kLimitIndices, kStrides}, .work = 0, .traits = kView) \
  X(kTranspose, "stablehlo.transpose", 1, kMovement, kArray, Transpose, \
    .attrs = kPermutation, .work = 0, .traits = kView) \
  X(kBatchNormGrad, "stablehlo.batch_norm_grad", 5, kCompute, kFloat, BatchNormGrad, \
    .stated = {kFeatureIndex}, .attrs = kEpsilon, .traits = kExpanded) \
  X(kBatchNormInference, "stablehlo.batch_norm_inference", 5, kCompute, kFloat, BatchNormInference, \
    .stated = {kFeatureIndex}, .attrs = kEpsilon, .traits = kExpanded) \
  X(kBatchNormTraining, "stablehlo.batch_norm_training", 3, kCompute, kFloat, BatchNormTraining, \
    .stated = {kFeatureIndex}, .attrs = kEpsilon, .traits = kExpanded) \
  X(kCholesky, "stablehlo.cholesky", 1, kCompute, kInexact, Cholesky, \
    .attrs = kLower, .traits = kExpanded) \
  X(kConvolution, "stablehlo.convolution", 2, kCompute, kArray, Convolution, \
    .attrs = {kConvAxes, kWindowPlaces, kPrecision}) \
  X(kCumulative, "tenon.cumulative", -1, kCompute, kArray, Cumulative, \
    .regions = {1, 1}, .stated = {kDimension}, .attrs = kReverse, .work = 30) \
  X(kDft, "tenon.dft", -1, kCompute, kFloat, Dft, .attrs = {kRadices, kReverse}, .work = 8) \
  X(kDot, "stablehlo.dot_general", 2, kCompute, kArray, Dot, .attrs = {kDotAxes, kPrecision}) \
  X(kFactor, "tenon.factor", -1, kCompute, kFloat, Factor, \
    .stated = {kClaimedOp}, .attrs = kClaimFlags, .work = 3) \
  X(kFft, "stablehlo.fft", 1, kCompute, kInexact, Fft, .stated = {kFftType}, .attrs = kFftLength) \
  X(kMap, "stablehlo.map", -1, kCompute, kArray, Map, \
    .regions = {1, 1}, .attrs = kDimensions, .traits = kExpanded) \
  X(kReduce, "stablehlo.reduce", -1, kCompute, kArray, Reduce, \
    .regions = {1, 1}, .attrs = kDimensions) \
  X(kReduceWindow, "stablehlo.reduce_window", -1, kCompute, kArray, ReduceWindow, \
    .regions = {1, 1}, .attrs = {kWindowDimensions, kWindowPlaces}) \
  X(kRngBitGenerator, "stablehlo.rng_bit_generator", 1, kCompute, kInteger, RngBitGenerator, \
    .stated = {kRngAlgorithm}, .traits = kExpanded) \
  X(kScatter, "stablehlo.scatter", -1, kCompute, kArray, Scatter, \
    .regions = {1, 1}, .attrs = {kGatherAxes, kUniqueIndices}, .work = 16) \
  X(kSelectAndScatter, "stablehlo.select_and_scatter", 3, kCompute, kArray, SelectAndScatter, \
    .regions = {2, 2}, .attrs = {kWindowDimensions, kWindowPlaces}, .traits = kExpanded) \
  X(kSort, "stablehlo.sort", -1, kCompute, kArray, Sort, \
    .regions = {1, 1}, .stated = {kDimension}, .attrs = kIsStable, .traits = kExpanded) \
  X(kSortOrder, "tenon.sort_order", -1, kCompute, kArray, SortOrder, \
    .regions = {0, 1}, .stated = {kK}, .work = 400) \
  X(kSortRuns, "tenon.sort_runs", -1, kCompute, kArray, SortRuns, \
    .regions = {0, 1}, .attrs = {kRunLength, kSortedLength, kK}, .work = 400) \
  X(kSumRuns, "tenon.sum_runs", 3, kCompute, kArray, SumRuns, .regions = {1, 1}) \
  X(kTopK, "chlo.top_k", 1, kCompute, kArray, TopK, \
    .stated = {kK}, .traits = kExpanded | kAlsoCalled) \
  X(kTriangularSolve, "stablehlo.triangular_solve", 2, kCompute, kInexact, TriangularSolve, \
    .stated = {kTransposeA}, .attrs = {kLower, kLeftSide, kUnitDiagonal}, .traits = kExpanded) \
  X(kAfterAll, "stablehlo.after_all", -1, kControl, kAny, AfterAll) \
  X(kCall, "func.call", -1, kControl, kAny, Call, .regions = {1, 1}, \
    .attrs = {kName, kCallTargetName, kBackendConfig, kCallAttributes}) \
  X(kCase, "stablehlo.case", -1, kControl, kAny, Case, .regions = {1, SIZE_MAX}) \
  X(kCustomCall, "stablehlo.custom_call", -1, kControl, kAny, Declared, \
    .attrs = {kCustomCallAttrs, kOnPartition}) \
  X(kFusion, "tenon.fusion", -1, kControl, kAny, Call, .regions = {1, 1}) \
  X(kKeep, "tenon.keep", 1, kControl, kArray, Keep, .regions = {1, 1}) \
  X(kOptimizationBarrier, "stablehlo.optimization_barrier", -1, kControl, kAny, Forward) \
  X(kRowFusion, "tenon.row_fusion", -1, kControl, kAny, Call, .regions = {1, 1}, .attrs = kRows) \
  X(kWhile, "stablehlo.while", -1, kControl, kAny, While, .regions = {2, 2}, \
    .attrs = {kTripCount, kIndependentTrips, kUnreadStates}) \
  X(kRecv, "stablehlo.recv", 1, kEffect, kAny, Recv, \
    .attrs = {kPairs, kIsHostTransfer, kOnPartition}) \
  X(kRng, "stablehlo.rng", 2, kEffect, kArray, Rng, \
    .stated = {kRngDistribution}, .attrs = kOnPartition, .traits = kExpanded) \
  X(kSeed, "tenon.seed", 0, kEffect, kAny, Declared, .attrs = kOnPartition) \
  X(kSend, "stablehlo.send", -1, kEffect, kAny, Send, \
    .attrs = {kPairs, kIsHostTransfer, kOnPartition}) \
  X(kInfeed, "stablehlo.infeed", 1, kEffect, kAny, Recv, .attrs = kOnPartition) \
  X(kOutfeed, "stablehlo.outfeed", -1, kEffect, kAny, Send, .attrs = kOnPartition) \
  X(kAllGather, "stablehlo.all_gather", -1, kCollective, kArray, Exchange, \
    .stated = {kDimension}, .attrs = kGroups) \
  X(kAllReduce, "stablehlo.all_reduce", -1, kCollective, kArray, Share, \
    .regions = {1, 1}, .attrs = kGroups) \
  X(kAllToAll, "stablehlo.all_to_all", -1, kCollective, kArray, Exchange, \
    .stated = {kSplitDimension, kConcatDimension}, .attrs = kGroups) \
  X(kCollectiveBroadcast, "stablehlo.collective_broadcast", -1, kCollective, kArray, Share, \
    .attrs = {kGroups, kHasDynamicRoot}) \
  X(kCollectivePermute, "stablehlo.collective_permute", 1, kCollective, kArray, Share, \
    .attrs = kPairs) \
  X(kCollectiveReduce, "stablehlo.collective_reduce", -1, kCollective, kArray, Share, \
    .regions = {1, 1}, .attrs = {kGroups, kHasDynamicRoot}) \
  X(kReduceScatter, "stablehlo.reduce_scatter", -1, kCollective, kArray, Exchange, \
    .regions = {1, 1}, .stated = {kDimension}, .attrs = kGroups) \
  X(kDeviceId, "tenon.device_id", 0, kControl, kAny, DeviceNumber, .traits = kDeviceNumber) \
  X(kPartitionId, "stablehlo.partition_id", 0, kControl, kAny, DeviceNumber, \
    .traits = kDeviceNumber) \
  X(kReplicaId, "stablehlo.replica_id", 0, kControl, kAny, DeviceNumber, .traits = kDeviceNumber) \
  X(kManual, "tenon.manual", -1, kControl, kAny, Manual, \
    .regions = {1, 1}, .attrs = kSharding, .traits = kShards) \
  X(kSharding, "tenon.sharding", 1, kControl, kAny, Forward, \
    .attrs = kSharding, .traits = kShards) \
  X(kShardingGroup, "sdy.sharding_group", 1, kEffect, kArray, NoResults, \
    .attrs = {kGroupId, kOnPartition}, .traits = kShards) \
  X(kClaim, "tenon.claim", -1, kControl, kArray, Declared, .attrs = kClaimAttrs)
// clang-format on

enum class Opcode : uint8_t {
#define TENON_OP_ENUMERATOR(enumerator, ...) enumerator,
  TENON_OPS(TENON_OP_ENUMERATOR)
#undef TENON_OP_ENUMERATOR
};

enum class OpKind : uint8_t {
  kSource,
  kElementwise,
  kMovement,
  kCompute,
  kControl,
  kEffect,
  kCollective,  // Keeps its place among effects, but is dropped if its results are unused.
};

enum class OperandTypes : uint8_t {
  kAny,
  kArray,    // Anything but tokens.
  kNumber,   // Integers, floats and complex numbers.
  kInexact,  // Floats and complex numbers.
  kFloat,
  kInteger,
  kBits,  // Integers and bool.
};

enum OpTrait : uint8_t {
  kHasIdentity = 1 << 0,   // It is also associative and commutative.
  kView = 1 << 1,          // Each element of its result is one of its first operand's.
  kExpanded = 1 << 2,      // Passes replace it, so it never reaches a kernel.
  kAlsoCalled = 1 << 3,    // Programs also write it as a composite or custom call of its name.
  kDeviceNumber = 1 << 4,  // It tells a device which one it is.
  kShards = 1 << 5,        // It says how arrays are split among devices.
};

struct OpInfo {
  const char* name;
  int operand_count;  // -1 if it varies.
  OpKind kind;
  OperandTypes operand_types;
  std::pair<size_t, size_t> regions = {};  // The least count and the greatest.
  // Numbers and enumerators that its text must state even if they are zero, and its other
  // attributes.
  std::initializer_list<Attr> stated = {};
  AttrSet attrs = {};
  // To compute one element from its operands' elements, in simple operations such as an add.
  int work = 1;
  int integer_work = work;
  int traits = 0;

  bool Is(OpTrait trait) const { return (traits & trait) != 0; }
  // Whether it is a root, an exponential or the like, which a kernel computes in many steps.
  bool IsMathFunction() const {
    return kind == OpKind::kElementwise && operand_count == 1 && work > 1;
  }
  AttrSet AllAttrs() const;
};

const OpInfo& InfoOf(Opcode opcode);
std::optional<Opcode> OpcodeNamed(absl::string_view name);

}  // namespace tenon
