// A result has at most one group of threads. So an op with few results and a long axis is cut into
// parts along it, and a second op joins those.
#include <algorithm>

#include "core/cost/cost_model.h"
#include "core/passes/expand/expansions.h"
#include "core/passes/fusion/fusion_info.h"
#include "core/passes/parallel/parallel.h"
#include "core/passes/parts.h"

namespace tenon {
namespace {

// A thread with fewer terms than this finishes sooner than a second kernel would start.
constexpr int64_t kLeastSplitSteps = 128;
constexpr int64_t kStepsPerThread = 32;
// The same two, for the depth of a tiled product; and a depth at which f32 sums lose digits.
constexpr int64_t kLeastSplitDepth = 1024;
constexpr int64_t kDepthPerPart = 256;
constexpr int64_t kMaxDepth = 16384;
constexpr int64_t kBlockElements = int64_t{64} * 64;
constexpr int64_t kScanRowChunk = 2048;
constexpr int64_t kScanColumnChunk = 64;

int64_t ReductionParts(int64_t size, int64_t results, bool reduces_last_axis,
                       const Target& target) {
  const int64_t columns = reduces_last_axis ? 1 : std::min<int64_t>(results, target.subgroup_size);
  const int64_t slices = GroupSize(target) / columns;
  if (size / slices < kLeastSplitSteps || 2 * results * slices > ResidentThreads(target)) return 1;
  return std::min(size / slices / kStepsPerThread,
                  2 * ResidentThreads(target) / (results * slices));
}

int64_t ProductParts(const Op& op, const Target& target) {
  const ProductSizes sizes = ProductSizesOf(op);
  const int64_t results = op.shape().elements();
  if (IsTiledProduct(op, target)) {
    const int64_t for_units =
        sizes.k < kLeastSplitDepth
            ? 1
            : std::min(sizes.k / kDepthPerPart,
                       target.parallel_units / CeilDiv(results, kBlockElements));
    return std::max(for_units, CeilDiv(sizes.k, kMaxDepth));
  }
  const bool lhs_is_larger = sizes.m >= sizes.n;
  const bool reduces_last_axis =
      op.opcode == Opcode::kDot &&
      Contains(op.attrs.Ints(lhs_is_larger ? Attr::kLhsContractingDimensions
                                           : Attr::kRhsContractingDimensions),
               op.operands[lhs_is_larger ? 0 : 1].rank() - 1);
  return ReductionParts(sizes.k, results, reduces_last_axis, target);
}

Tensor DotInParts(const Op& op, Tensor lhs, Tensor rhs, int64_t most) {
  DotAxes axes = DotAxes::Of(op);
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
  add_batch_axis(lhs_axis, axes.lhs_batch, axes.lhs_contracting);
  add_batch_axis(rhs_axis, axes.rhs_batch, axes.rhs_contracting);
  const Tensor total =
      Reduce(Dot(SplitAxis(lhs, lhs_axis, parts), SplitAxis(rhs, rhs_axis, parts), axes),
             Opcode::kAdd, {0});
  const int64_t covered = length / parts * parts;
  if (covered == length) return total;
  return total + Dot(SliceAxis(lhs, lhs_axis, covered, length),
                     SliceAxis(rhs, rhs_axis, covered, length), DotAxes::Of(op));
}

// Each part of the input features becomes a feature group. In the gradient of a convolution's
// kernel, those features are the batch.
std::optional<Tensors> ConvolutionInParts(const Op& op, Tensor input, Tensor kernel, int64_t most) {
  if (op.attrs.Int(Attr::kFeatureGroupCount) * op.attrs.Int(Attr::kBatchGroupCount) > 1)
    return std::nullopt;
  const Dims& axes = op.attrs.Ints(Attr::kKernelAxes);
  const int64_t features = kernel.dims()[axes[1]];
  int64_t parts = std::min(most, features);
  while (features % parts != 0) --parts;
  if (parts == 1) return std::nullopt;

  // As [output, input, window...], then with the parts in front of the outputs.
  const Tensor ordered = Transpose(kernel, axes);
  Dims dims = ordered.dims();
  dims[0] *= parts;
  dims[1] /= parts;
  Attributes attrs = op.attrs;
  attrs.Set(Attr::kKernelAxes, Sequence(kernel.rank()));
  attrs.Set(Attr::kFeatureGroupCount, parts);
  const Tensor grouped = Reshape(MoveAxis(SplitAxis(ordered, 1, parts), 1, 0), dims);
  const Tensor partial = Emit(Opcode::kConvolution, {input, grouped}, attrs)[0];
  const int64_t last = partial.rank() - 1;
  return Tensors{Reduce(SplitAxis(partial, last, parts), Opcode::kAdd, {last})};
}

template <typename Function>
Tensors Each(Tensors tensors, const Function& function) {
  for (Tensor& tensor : tensors) tensor = function(tensor);
  return tensors;
}

std::optional<Tensors> ScanInChunks(Tensors xs, int64_t axis, const Region& region,
                                    const Target& target);

Tensors Scan(const Tensors& xs, int64_t axis, const Region& region, const Target& target) {
  if (std::optional<Tensors> split = ScanInChunks(xs, axis, region, target)) return *split;
  return Emit(Opcode::kCumulative, xs, {{Attr::kDimension, axis}}, {region});
}

// Scans each chunk, scans the chunks' totals, and combines the two.
std::optional<Tensors> ScanInChunks(Tensors xs, int64_t axis, const Region& region,
                                    const Target& target) {
  const Dims dims = xs[0].dims();
  const int64_t length = dims[axis];
  const bool is_row = Product(std::span(dims).subspan(axis + 1)) == 1;
  const int64_t chunk = is_row ? kScanRowChunk : kScanColumnChunk;
  const int64_t threads = Product(dims) / length * (is_row ? GroupSize(target) : 1);
  if (length < 4 * chunk || 2 * threads > ResidentThreads(target) || xs[0].rank() == kMaxRank)
    return std::nullopt;

  const int64_t parts = CeilDiv(length, chunk);
  xs = Each(xs, [&](Tensor x) {
    return SplitAxis(PadAxisWithZeros(x, axis, 0, parts * chunk - length), axis, parts);
  });
  const Tensors local = Emit(Opcode::kCumulative, xs, {{Attr::kDimension, axis + 1}}, {region});
  const Dims& split = xs[0].dims();
  const Tensors totals =
      Each(local, [&](Tensor x) { return SliceAxis(x, axis + 1, chunk - 1, chunk); });
  Tensors arguments = Each(Scan(totals, axis, region, target), [&](Tensor x) {
    return Broadcast(PadAxisWithZeros(x, axis, 1, -1), split, Sequence(x.rank()));
  });
  arguments.insert(arguments.end(), local.begin(), local.end());
  Tensors results = ApplyToElements(*region, arguments);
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
  const int64_t results = op.shape().elements();
  const bool reduces_last_axis = results == 1 || Contains(axes, operands[0].rank() - 1);
  const int64_t parts = ReductionParts(ReductionSize(op), results, reduces_last_axis, target);
  if (parts <= 1 || !IsElementwiseRegion(*op.regions[0])) return std::nullopt;
  return ReduceInParts(operands, op.regions[0], axes, parts);
}

std::optional<Tensors> SplitProduct(const Op& op, Tensor lhs, Tensor rhs, const Target& target) {
  const int64_t parts = ProductParts(op, target);
  if (parts <= 1 || std::max({lhs.rank(), rhs.rank(), op.shape().rank()}) == kMaxRank)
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
