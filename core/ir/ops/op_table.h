// The op table.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"

namespace tenon {

// X(enumerator, name, operand count or -1, kind, operand types, shape rule)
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
// - call holds its callee as its region, and the callee's name.
// - while may have trip_count, if that is known.
//
// Tenon's own ops:
// - cumulative(xs...) {dimension, reverse}: the inclusive running combination by its region.
// - sort_order(keys...) {k}: i32 positions of the first k elements along the last axis in stable
//   order. The order is that of its region, a sort comparator, or with no region that of one
//   unsigned key, ascending.
// - sort_runs(order, keys...) {run_length, sorted_length}: `order`, which holds positions along the
//   last axis, with each run of run_length in the order that sort_order would give them. Runs of
//   sorted_length are so already. The last run may be short.
// - dft(real, imaginary, twiddles) {radices}: the forward transform along axis 1 of 3.
// - seed(): bits that differ each time that it runs.
// - fusion(operands...): its region, computed in one loop nest.
// - row_fusion(operands...) {rows}: its region, a series of fusions, computed row by row.
// - device_id(): the u32 number of the device that runs it.
// - sharding(x) {sharding_table}: x, which is to be split as the table says (see sharding.h).
// - manual(operands...) {sharding_table}: its region, run by each device on its own tiles.
//
// collectives.h gives the forms of the ops that span devices.
// clang-format off
#define TENON_OPS(X) \
  X(kParameter, "tenon.parameter", 0, kSource, kAny, Declared) \
  X(kConstant, "stablehlo.constant", 0, kSource, kAny, Constant) \
  X(kIota, "stablehlo.iota", 0, kSource, kAny, Iota) \
  X(kAbs, "stablehlo.abs", 1, kElementwise, kNumber, Component) \
  X(kCbrt, "stablehlo.cbrt", 1, kElementwise, kInexact, Same) \
  X(kCeil, "stablehlo.ceil", 1, kElementwise, kFloat, Same) \
  X(kCountLeadingZeros, "stablehlo.count_leading_zeros", 1, kElementwise, kInteger, Same) \
  X(kCos, "stablehlo.cosine", 1, kElementwise, kInexact, Same) \
  X(kExp, "stablehlo.exponential", 1, kElementwise, kInexact, Same) \
  X(kExp2, "stablehlo.exp2", 1, kElementwise, kInexact, Same) \
  X(kExpm1, "stablehlo.exponential_minus_one", 1, kElementwise, kInexact, Same) \
  X(kFloor, "stablehlo.floor", 1, kElementwise, kFloat, Same) \
  X(kImag, "stablehlo.imag", 1, kElementwise, kInexact, Component) \
  X(kIsFinite, "stablehlo.is_finite", 1, kElementwise, kFloat, Predicate) \
  X(kLog, "stablehlo.log", 1, kElementwise, kInexact, Same) \
  X(kLog1p, "stablehlo.log_plus_one", 1, kElementwise, kInexact, Same) \
  X(kLog2, "stablehlo.log2", 1, kElementwise, kInexact, Same) \
  X(kLogistic, "stablehlo.logistic", 1, kElementwise, kInexact, Same) \
  X(kNegate, "stablehlo.negate", 1, kElementwise, kNumber, Same) \
  X(kNot, "stablehlo.not", 1, kElementwise, kBits, Same) \
  X(kPopcount, "stablehlo.popcnt", 1, kElementwise, kInteger, Same) \
  X(kReal, "stablehlo.real", 1, kElementwise, kInexact, Component) \
  X(kRoundAway, "stablehlo.round_nearest_afz", 1, kElementwise, kFloat, Same) \
  X(kRoundEven, "stablehlo.round_nearest_even", 1, kElementwise, kFloat, Same) \
  X(kRsqrt, "stablehlo.rsqrt", 1, kElementwise, kInexact, Same) \
  X(kSign, "stablehlo.sign", 1, kElementwise, kNumber, Same) \
  X(kSin, "stablehlo.sine", 1, kElementwise, kInexact, Same) \
  X(kSqrt, "stablehlo.sqrt", 1, kElementwise, kInexact, Same) \
  X(kTan, "stablehlo.tan", 1, kElementwise, kInexact, Same) \
  X(kTanh, "stablehlo.tanh", 1, kElementwise, kInexact, Same) \
  X(kErf, "chlo.erf", 1, kElementwise, kFloat, Same) \
  X(kAcos, "chlo.acos", 1, kElementwise, kInexact, Same) \
  X(kAcosh, "chlo.acosh", 1, kElementwise, kInexact, Same) \
  X(kAsin, "chlo.asin", 1, kElementwise, kInexact, Same) \
  X(kAsinh, "chlo.asinh", 1, kElementwise, kInexact, Same) \
  X(kAtan, "chlo.atan", 1, kElementwise, kInexact, Same) \
  X(kAtanh, "chlo.atanh", 1, kElementwise, kInexact, Same) \
  X(kBesselI1e, "chlo.bessel_i1e", 1, kElementwise, kFloat, Same) \
  X(kCosh, "chlo.cosh", 1, kElementwise, kInexact, Same) \
  X(kDigamma, "chlo.digamma", 1, kElementwise, kFloat, Same) \
  X(kErfc, "chlo.erfc", 1, kElementwise, kFloat, Same) \
  X(kErfInv, "chlo.erf_inv", 1, kElementwise, kFloat, Same) \
  X(kLgamma, "chlo.lgamma", 1, kElementwise, kFloat, Same) \
  X(kSinh, "chlo.sinh", 1, kElementwise, kInexact, Same) \
  X(kConvert, "stablehlo.convert", 1, kElementwise, kArray, Convert) \
  X(kReducePrecision, "stablehlo.reduce_precision", 1, kElementwise, kFloat, ReducePrecision) \
  X(kAdd, "stablehlo.add", 2, kElementwise, kArray, Same) \
  X(kAnd, "stablehlo.and", 2, kElementwise, kBits, Same) \
  X(kAtan2, "stablehlo.atan2", 2, kElementwise, kInexact, Same) \
  X(kCompare, "stablehlo.compare", 2, kElementwise, kArray, Predicate) \
  X(kComplex, "stablehlo.complex", 2, kElementwise, kFloat, Complex) \
  X(kDivide, "stablehlo.divide", 2, kElementwise, kNumber, Same) \
  X(kMaximum, "stablehlo.maximum", 2, kElementwise, kArray, Same) \
  X(kMinimum, "stablehlo.minimum", 2, kElementwise, kArray, Same) \
  X(kMultiply, "stablehlo.multiply", 2, kElementwise, kArray, Same) \
  X(kOr, "stablehlo.or", 2, kElementwise, kBits, Same) \
  X(kPower, "stablehlo.power", 2, kElementwise, kNumber, Same) \
  X(kRemainder, "stablehlo.remainder", 2, kElementwise, kNumber, Same) \
  X(kShiftLeft, "stablehlo.shift_left", 2, kElementwise, kInteger, Same) \
  X(kShiftRightArithmetic, "stablehlo.shift_right_arithmetic", 2, kElementwise, kInteger, Same) \
  X(kShiftRightLogical, "stablehlo.shift_right_logical", 2, kElementwise, kInteger, Same) \
  X(kSubtract, "stablehlo.subtract", 2, kElementwise, kNumber, Same) \
  X(kXor, "stablehlo.xor", 2, kElementwise, kBits, Same) \
  X(kMultiplyHigh, "chlo.mulhi", 2, kElementwise, kInteger, Same) \
  X(kNextAfter, "chlo.next_after", 2, kElementwise, kFloat, Same) \
  X(kPolygamma, "chlo.polygamma", 2, kElementwise, kFloat, Same) \
  X(kZeta, "chlo.zeta", 2, kElementwise, kFloat, Same) \
  X(kClamp, "stablehlo.clamp", 3, kElementwise, kArray, Same) \
  X(kFma, "stablehlo.fma", 3, kElementwise, kFloat, Same) \
  X(kSelect, "stablehlo.select", 3, kElementwise, kArray, Select) \
  X(kBitcast, "stablehlo.bitcast_convert", 1, kMovement, kArray, Bitcast) \
  X(kBroadcast, "stablehlo.broadcast_in_dim", 1, kMovement, kArray, Broadcast) \
  X(kConcatenate, "stablehlo.concatenate", -1, kMovement, kArray, Concatenate) \
  X(kDynamicSlice, "stablehlo.dynamic_slice", -1, kMovement, kArray, DynamicSlice) \
  X(kDynamicUpdateSlice, "stablehlo.dynamic_update_slice", -1, kMovement, kArray, DynamicUpdateSlice) \
  X(kGather, "stablehlo.gather", 2, kMovement, kArray, Gather) \
  X(kPad, "stablehlo.pad", 2, kMovement, kArray, Pad) \
  X(kReshape, "stablehlo.reshape", 1, kMovement, kArray, Reshape) \
  X(kReverse, "stablehlo.reverse", 1, kMovement, kArray, Reverse) \
  X(kSlice, "stablehlo.slice", 1, kMovement, kArray, Slice) \
  X(kTranspose, "stablehlo.transpose", 1, kMovement, kArray, Transpose) \
  X(kBatchNormGrad, "stablehlo.batch_norm_grad", 5, kCompute, kFloat, BatchNormGrad) \
  X(kBatchNormInference, "stablehlo.batch_norm_inference", 5, kCompute, kFloat, BatchNormInference) \
  X(kBatchNormTraining, "stablehlo.batch_norm_training", 3, kCompute, kFloat, BatchNormTraining) \
  X(kCholesky, "stablehlo.cholesky", 1, kCompute, kInexact, Cholesky) \
  X(kConvolution, "stablehlo.convolution", 2, kCompute, kArray, Convolution) \
  X(kCumulative, "tenon.cumulative", -1, kCompute, kArray, Cumulative) \
  X(kDft, "tenon.dft", 3, kCompute, kFloat, Dft) \
  X(kDot, "stablehlo.dot_general", 2, kCompute, kArray, Dot) \
  X(kFft, "stablehlo.fft", 1, kCompute, kInexact, Fft) \
  X(kMap, "stablehlo.map", -1, kCompute, kArray, Map) \
  X(kReduce, "stablehlo.reduce", -1, kCompute, kArray, Reduce) \
  X(kReduceWindow, "stablehlo.reduce_window", -1, kCompute, kArray, ReduceWindow) \
  X(kRngBitGenerator, "stablehlo.rng_bit_generator", 1, kCompute, kInteger, RngBitGenerator) \
  X(kScatter, "stablehlo.scatter", -1, kCompute, kArray, Scatter) \
  X(kSelectAndScatter, "stablehlo.select_and_scatter", 3, kCompute, kArray, SelectAndScatter) \
  X(kSort, "stablehlo.sort", -1, kCompute, kArray, Sort) \
  X(kSortOrder, "tenon.sort_order", -1, kCompute, kArray, SortOrder) \
  X(kSortRuns, "tenon.sort_runs", -1, kCompute, kArray, SortRuns) \
  X(kTopK, "chlo.top_k", 1, kCompute, kArray, TopK) \
  X(kTriangularSolve, "stablehlo.triangular_solve", 2, kCompute, kInexact, TriangularSolve) \
  X(kAfterAll, "stablehlo.after_all", -1, kControl, kAny, AfterAll) \
  X(kCall, "func.call", -1, kControl, kAny, Call) \
  X(kCase, "stablehlo.case", -1, kControl, kAny, Case) \
  X(kCustomCall, "stablehlo.custom_call", -1, kControl, kAny, Declared) \
  X(kFusion, "tenon.fusion", -1, kControl, kAny, Call) \
  X(kOptimizationBarrier, "stablehlo.optimization_barrier", -1, kControl, kAny, Forward) \
  X(kRowFusion, "tenon.row_fusion", -1, kControl, kAny, Call) \
  X(kWhile, "stablehlo.while", -1, kControl, kAny, While) \
  X(kRecv, "stablehlo.recv", 1, kEffect, kAny, Recv) \
  X(kRng, "stablehlo.rng", 2, kEffect, kArray, Rng) \
  X(kSeed, "tenon.seed", 0, kEffect, kAny, Declared) \
  X(kSend, "stablehlo.send", -1, kEffect, kAny, Send) \
  X(kInfeed, "stablehlo.infeed", 1, kEffect, kAny, Recv) \
  X(kOutfeed, "stablehlo.outfeed", -1, kEffect, kAny, Send) \
  X(kAllGather, "stablehlo.all_gather", -1, kCollective, kArray, Exchange) \
  X(kAllReduce, "stablehlo.all_reduce", -1, kCollective, kArray, Share) \
  X(kAllToAll, "stablehlo.all_to_all", -1, kCollective, kArray, Exchange) \
  X(kCollectiveBroadcast, "stablehlo.collective_broadcast", -1, kCollective, kArray, Share) \
  X(kCollectivePermute, "stablehlo.collective_permute", 1, kCollective, kArray, Share) \
  X(kCollectiveReduce, "stablehlo.collective_reduce", -1, kCollective, kArray, Share) \
  X(kReduceScatter, "stablehlo.reduce_scatter", -1, kCollective, kArray, Exchange) \
  X(kDeviceId, "tenon.device_id", 0, kControl, kAny, DeviceNumber) \
  X(kPartitionId, "stablehlo.partition_id", 0, kControl, kAny, DeviceNumber) \
  X(kReplicaId, "stablehlo.replica_id", 0, kControl, kAny, DeviceNumber) \
  X(kManual, "tenon.manual", -1, kControl, kAny, Manual) \
  X(kSharding, "tenon.sharding", 1, kControl, kAny, Forward) \
  X(kShardingGroup, "sdy.sharding_group", 1, kEffect, kArray, NoResults)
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

struct OpInfo {
  const char* name;
  int operand_count;  // -1 if it varies.
  OpKind kind;
  OperandTypes operand_types;
};

const OpInfo& InfoOf(Opcode opcode);
std::optional<Opcode> OpcodeNamed(absl::string_view name);

}  // namespace tenon
