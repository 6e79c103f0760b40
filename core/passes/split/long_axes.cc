// Cuts a reduction, a product or a scan into parts along its long axis. A second op joins those.
#include <algorithm>

#include "core/ir/reducer.h"
#include "core/passes/expand/expansions.h"
#include "core/passes/split/parts.h"
#include "core/passes/split/splits.h"
#include "core/target/choice.h"
#include "core/target/gpu.h"

namespace tenon {
namespace {

constexpr int64_t kMaxBands = 64;
constexpr int64_t kScanRowChunk = 2048;
constexpr int64_t kScanColumnChunk = 64;

// Makes the contracting axes one, the last.
void MergeContracting(Tensor& x, Dims& batch, Dims& contracting) {
  const Dims order = Join(OtherAxes(x.rank(), contracting), contracting);
  const int64_t first = x.rank() - std::ssize(contracting);
  x = MergeAxes(Transpose(x, order), Sequence(std::ssize(contracting), first));
  batch = Pick(InversePermutation(order), batch);
  contracting = {first};
}

Tensor DotInParts(const Op& op, Tensor lhs, Tensor rhs, int64_t most) {
  DotAxes whole = DotAxes::Of(op);
  if (std::ranges::max(Pick(lhs.dims(), whole.lhs_contracting)) < most) {
    MergeContracting(lhs, whole.lhs_batch, whole.lhs_contracting);
    MergeContracting(rhs, whole.rhs_batch, whole.rhs_contracting);
  }
  DotAxes axes = whole;
  const Dims sizes = Pick(lhs.dims(), axes.lhs_contracting);
  const size_t longest = std::ranges::max_element(sizes) - sizes.begin();
  const int64_t length = sizes[longest];
  const int64_t parts = PartsOf(length, most);
  const int64_t lhs_axis = axes.lhs_contracting[longest];
  const int64_t rhs_axis = axes.rhs_contracting[longest];
  const auto add_batch_axis = [](int64_t axis, Dims& batch, Dims& contracting) {
    batch = Join({axis}, AfterSplit(batch, axis));
    contracting = AfterSplit(contracting, axis);
  };
  const auto dot = [&](Tensor left, Tensor right, const DotAxes& own) {
    Attributes attrs = op.attrs;
    own.WriteTo(attrs);
    return Emit(Opcode::kDot, {left, right}, std::move(attrs))[0];
  };
  add_batch_axis(lhs_axis, axes.lhs_batch, axes.lhs_contracting);
  add_batch_axis(rhs_axis, axes.rhs_batch, axes.rhs_contracting);
  const Tensor total =
      Reduce(dot(SplitAxis(lhs, lhs_axis, parts), SplitAxis(rhs, rhs_axis, parts), axes),
             Opcode::kAdd, {0});
  const int64_t covered = length / parts * parts;
  if (covered == length) return total;
  return total + dot(SliceAxis(lhs, lhs_axis, covered, length),
                     SliceAxis(rhs, rhs_axis, covered, length), whole);
}

Tensor SumProductsInParts(const Op& op, Tensor lhs, Tensor rhs, const Target& target) {
  const auto flatten = [](Tensor x, const Dims& contracting) {
    return Flat(Transpose(x, Join(OtherAxes(x.rank(), contracting), contracting)));
  };
  const DotAxes axes = DotAxes::Of(op);
  const Tensor sum = Reduce(flatten(lhs, axes.lhs_contracting) * flatten(rhs, axes.rhs_contracting),
                            Opcode::kAdd, {0});
  const std::optional<Tensors> split =
      SplitReduce(*sum.op, ToTensors(*sum.builder, sum.op->operands), target);
  return Reshape(split ? split->front() : sum, op.shape().dims);
}

// The operands of a convolution as [batch, feature, spatial...] and [output, input, window...].
struct Convolution {
  Tensor input;
  Tensor kernel;
  int64_t groups;  // Of features.
};

Convolution InStandardOrder(const Op& op, Tensor input, Tensor kernel) {
  const ConvAxes axes = ConvAxes::Of(op);
  input = SplitAxis(Transpose(input, axes.input), 0, axes.batch_groups);
  return {MergeAxes(MoveAxis(input, 0, 1), {1, 2}), Transpose(kernel, axes.kernel),
          axes.batch_groups * axes.feature_groups};
}

int64_t LargestDivisor(int64_t value, int64_t most) {
  int64_t divisor = std::min(value, most);
  while (value % divisor != 0) --divisor;
  return divisor;
}

// Cuts the window's first axis into bands, and makes each a further input feature.
void MakeBandsFeatures(const Op& op, Convolution& convolution, int64_t bands) {
  const int64_t height = convolution.kernel.dims()[2];
  const int64_t step = height / bands * op.attrs.Ints(Attr::kWindowDilations)[0];
  const int64_t extent = convolution.input.dims()[2] - (bands - 1) * step;
  Tensors pieces;
  for (int64_t band = 0; band < bands; ++band) {
    pieces.push_back(
        SplitAxis(SliceAxis(convolution.input, 2, band * step, band * step + extent), 2, 1));
  }
  convolution.input = MergeAxes(Concatenate(pieces, 2), {1, 2});
  convolution.kernel = MergeAxes(SplitAxis(convolution.kernel, 2, bands), {1, 2});
}

// Each part of a group's input features becomes a group. In the gradient of a convolution's kernel,
// those features are the batch, and the window is the image.
std::optional<Tensors> ConvolutionInParts(const Op& op, Tensor input, Tensor kernel, int64_t most) {
  Convolution plain = InStandardOrder(op, input, kernel);
  const int64_t shortfall = most / LargestDivisor(plain.kernel.dims()[1], most);
  if (shortfall >= 4 && kernel.rank() > 2) {
    MakeBandsFeatures(op, plain,
                      LargestDivisor(plain.kernel.dims()[2], std::min(shortfall, kMaxBands)));
  }
  const int64_t parts = LargestDivisor(plain.kernel.dims()[1], most);
  if (parts == 1) return std::nullopt;

  Attributes attrs = op.attrs;
  for (const Attr key : {Attr::kInputAxes, Attr::kKernelAxes})
    attrs.Set(key, Sequence(kernel.rank()));
  attrs.Set(Attr::kFeatureGroupCount, plain.groups * parts);
  attrs.Set(Attr::kBatchGroupCount, 1);
  // From [group, output, part, input...] to [group, part, output, input...].
  const Tensor split = SplitAxis(SplitAxis(plain.kernel, 1, parts), 0, plain.groups);
  const Tensor partial = Emit(Opcode::kConvolution,
                              {plain.input, MergeAxes(MoveAxis(split, 2, 1), {0, 1, 2})}, attrs)[0];
  const int64_t last = partial.rank() - 1;
  const Tensor by_part = SplitAxis(SplitAxis(partial, last, plain.groups), last + 1, parts);
  return Tensors{Reshape(Reduce(by_part, Opcode::kAdd, {last + 1}), op.shape().dims)};
}

std::optional<Tensors> ScanInChunks(Tensors xs, int64_t axis, const Region& region,
                                    const Target& target);

Tensors Scan(const Tensors& xs, int64_t axis, const Region& region, const Target& target) {
  if (std::optional<Tensors> split = ScanInChunks(xs, axis, region, target)) return *split;
  return Emit(Opcode::kCumulative, xs, {{Attr::kDimension, axis}}, {region});
}

int64_t ScanChunkOnGpu(const Dims& dims, int64_t axis, const Graph& reducer, const Target& target) {
  const int64_t length = dims[axis];
  const bool is_row = Product(std::span(dims).subspan(axis + 1)) == 1;
  const int64_t chunk = is_row ? kScanRowChunk : kScanColumnChunk;
  const int64_t threads = Product(dims) / length * (is_row ? gpu::GroupSize(target) : 1);
  // A team carries one total along its row, and only a sum can do so in f64.
  const bool loses_digits =
      is_row && RoundsTotals(reducer) && SimpleReducer(reducer) != Opcode::kAdd;
  const bool is_fine_whole = 2 * threads > gpu::ResidentThreads(target) &&
                             length <= gpu::MostStepsOfThread(target) && !loses_digits;
  return length < 4 * chunk || is_fine_whole ? 0 : chunk;
}

// Scans each chunk, scans the chunks' totals, and combines the two.
std::optional<Tensors> ScanInChunks(Tensors xs, int64_t axis, const Region& region,
                                    const Target& target) {
  const Dims dims = xs[0].dims();
  const int64_t length = dims[axis];
  const int64_t chunk = target.is_gpu() ? ScanChunkOnGpu(dims, axis, *region, target)
                                        : cpu::ScanChunk(xs[0].shape(), axis, *region);
  if (chunk == 0 || xs[0].rank() == kMaxRank) return std::nullopt;

  const int64_t parts = CeilDiv(length, chunk);
  xs = Each(xs, [&](Tensor x) {
    return SplitAxis(PadAxisWithZeros(x, axis, 0, parts * chunk - length), axis, parts);
  });
  const Tensors local = Emit(Opcode::kCumulative, xs, {{Attr::kDimension, axis + 1}}, {region});
  const Dims& split = xs[0].dims();
  const Tensors totals =
      Each(local, [&](Tensor x) { return SliceAxis(x, axis + 1, chunk - 1, chunk); });
  const Tensors earlier = Each(Scan(totals, axis, region, target), [&](Tensor x) {
    return Broadcast(PadAxisWithZeros(x, axis, 1, -1), split, Sequence(x.rank()));
  });
  Tensors results = ApplyToElements(*region, Join(earlier, local));
  const Tensor is_first = Eq(Iota(*xs[0].builder, {ElementType::kI32, split}, axis), 0);
  Dims padded = dims;
  padded[axis] = parts * chunk;
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] =
        SliceAxis(Reshape(Select(is_first, local[i], results[i]), padded), axis, 0, length);
  }
  return results;
}

}  // namespace

// Each part starts from the initial values, which the specification allows.
std::optional<Tensors> SplitReduce(const Op& op, const Tensors& operands, const Target& target) {
  const Dims& axes = op.attrs.Ints(Attr::kDimensions);
  const int64_t parts = ChooseParts(op, target);
  if (parts <= 1 || !IsElementwiseRegion(*op.regions[0])) return std::nullopt;
  return ReduceInParts(operands, op.regions[0], axes, parts, [&](const Op& join) {
    return SplitReduce(join, ToTensors(*operands[0].builder, join.operands), target);
  });
}

std::optional<Tensors> SplitProduct(const Op& op, Tensor lhs, Tensor rhs, const Target& target) {
  const int64_t parts = ChooseParts(op, target);
  if (parts > 1 && IsInnerProduct(op)) return Tensors{SumProductsInParts(op, lhs, rhs, target)};
  if (parts <= 1 || std::max({lhs.rank(), rhs.rank(), op.shape().rank()}) + 2 > kMaxRank)
    return std::nullopt;
  if (op.opcode == Opcode::kConvolution) return ConvolutionInParts(op, lhs, rhs, parts);
  return Tensors{DotInParts(op, lhs, rhs, parts)};
}

std::optional<Tensors> SplitCumulative(const Op& op, const Tensors& operands,
                                       const Target& target) {
  if (!IsElementwiseRegion(*op.regions[0])) return std::nullopt;
  const int64_t axis = op.attrs.Int(Attr::kDimension);
  const auto oriented = [&](Tensor x) {
    return op.attrs.Bool(Attr::kReverse) ? Reverse(x, {axis}) : x;
  };
  const std::optional<Tensors> results =
      ScanInChunks(Each(operands, oriented), axis, op.regions[0], target);
  return results ? std::optional(Each(*results, oriented)) : std::nullopt;
}

}  // namespace tenon
