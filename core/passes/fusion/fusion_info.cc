#include "core/passes/fusion/fusion_info.h"

#include <algorithm>
#include <numeric>

#include "core/ir/tensor.h"
#include "core/target/cost_model.h"

namespace tenon {
namespace {

constexpr int64_t kNoAxis = -1;

template <typename Predicate>
Dims AxesWhere(int rank, const Predicate& is_kept) {
  Dims sources = Sequence(rank);
  for (int64_t& axis : sources) axis = is_kept(axis) ? axis : kNoAxis;
  return sources;
}

Dims DotAxisSources(const Op& op, int operand) {
  const DotAxes axes = DotAxes::Of(op);
  Dims sources =
      operand == 0 ? Join(axes.lhs_batch, axes.LhsFree(op.operands[0].rank())) : axes.rhs_batch;
  sources.resize(op.shape().rank(), kNoAxis);
  return sources;
}

Dims GatherAxisSources(const Op& op, int operand) {
  const Dims batch_axes = OtherAxes(op.shape().rank(), op.attrs.Ints(Attr::kOffsetDims));
  const Dims index_axes =
      OtherAxes(op.operands[1].rank() + 1, {op.attrs.Int(Attr::kIndexVectorDim)});
  const Dims& batching = op.attrs.Ints(Attr::kStartIndicesBatchingDims);
  Dims sources(op.shape().rank(), kNoAxis);
  for (size_t i = 0; i < batch_axes.size(); ++i) {
    const auto pair = std::ranges::find(batching, index_axes[i]);
    if (operand == 1) {
      sources[batch_axes[i]] = index_axes[i];
    } else if (pair != batching.end()) {
      sources[batch_axes[i]] = op.attrs.Ints(Attr::kOperandBatchingDims)[pair - batching.begin()];
    }
  }
  return sources;
}

// For each result axis, the operand's axis that is read at the same index, if any is.
Dims AxisSources(const Op& op, int operand) {
  const int rank = op.shape().rank();
  const auto ints = [&](Attr key) -> const Dims& { return op.attrs.Ints(key); };
  switch (op.opcode) {
    case Opcode::kBroadcast: {
      Dims sources(rank, kNoAxis);
      const Dims& axes = ints(Attr::kBroadcastDimensions);
      for (size_t i = 0; i < axes.size(); ++i) sources[axes[i]] = static_cast<int64_t>(i);
      return sources;
    }
    case Opcode::kTranspose:
      return ints(Attr::kPermutation);
    case Opcode::kSlice:
    case Opcode::kDynamicSlice:
    case Opcode::kConcatenate:
      return Sequence(rank);  // An axis that is cut differs in size.
    case Opcode::kReverse:
      return AxesWhere(rank, [&](int64_t a) { return !Contains(ints(Attr::kDimensions), a); });
    case Opcode::kCumulative:
      return AxesWhere(rank, [&](int64_t a) { return a != op.attrs.Int(Attr::kDimension); });
    case Opcode::kPad:
      return AxesWhere(rank, [&](int64_t a) {
        return ints(Attr::kEdgePaddingLow)[a] == 0 && ints(Attr::kInteriorPadding)[a] == 0;
      });
    case Opcode::kReduceWindow:
      return AxesWhere(rank, [&](int64_t a) {
        return ints(Attr::kWindowDimensions)[a] == 1 && ints(Attr::kPaddingLow)[a] == 0 &&
               ints(Attr::kWindowStrides)[a] == 1 && ints(Attr::kBaseDilations)[a] == 1;
      });
    case Opcode::kReduce:
      return OtherAxes(op.operands[0].rank(), ints(Attr::kDimensions));
    case Opcode::kDot:
      return DotAxisSources(op, operand);
    case Opcode::kGather:
      return GatherAxisSources(op, operand);
    default:
      return Dims(rank, kNoAxis);
  }
}

// RowGranularities for one op and one operand.
int64_t PreservedRows(const Op& op, int operand) {
  if (op.kind() == OpKind::kElementwise || op.opcode == Opcode::kReshape ||
      op.opcode == Opcode::kBitcast) {
    return op.shape().elements();
  }
  const Dims& from = op.operands[operand].dims();
  const Dims& to = op.shape().dims;
  const Dims sources = AxisSources(op, operand);
  int64_t rows = 1;
  size_t next = 0;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis] == 1) continue;
    while (next < from.size() && from[next] == 1) ++next;
    if (next == from.size() || sources[axis] != next || from[next] != to[axis]) break;
    rows *= from[next++];
  }
  return rows;
}

bool RowFusionCanOverwrite(const Op& fusion, int operand, int result) {
  const Graph& region = *fusion.regions[0];
  const Value written = region.results[result];
  for (const auto& stage : region.ops) {
    for (int i = 0; i < std::ssize(stage->operands); ++i) {
      if (stage->operands[i] != region.parameters[operand]) continue;
      const bool is_safe =
          stage.get() == written.op
              ? CanOverwrite(*stage, i, written.index)
              : stage->id < written.op->id &&
                    RowGranularities(*stage->regions[0])[i] % fusion.attrs.Int(Attr::kRows) == 0;
      if (!is_safe) return false;
    }
  }
  return true;
}

}  // namespace

bool IsInlinable(const Op& op) {
  if (op.opcode == Opcode::kConstant) return op.attrs.Array(Attr::kValue).is_splat();
  return op.opcode == Opcode::kIota || op.kind() == OpKind::kElementwise ||
         (op.kind() == OpKind::kMovement && !IsHero(op));
}

bool IsHero(const Op& op) {
  return op.kind() == OpKind::kCompute || op.opcode == Opcode::kConcatenate ||
         op.opcode == Opcode::kDynamicUpdateSlice;
}

const Op* HeroOf(const Graph& region) {
  const auto hero = std::ranges::find_if(region.ops, [](const auto& op) { return IsHero(*op); });
  return hero == region.ops.end() ? nullptr : hero->get();
}

bool TakesEpilogue(const Op& hero) {
  return hero.opcode == Opcode::kReduce || hero.opcode == Opcode::kReduceWindow ||
         hero.opcode == Opcode::kDot || hero.opcode == Opcode::kConvolution ||
         hero.opcode == Opcode::kCumulative;
}

int InPlaceOperandCount(const Op& op) {
  const bool updates = op.opcode == Opcode::kScatter || op.opcode == Opcode::kDynamicUpdateSlice;
  return updates ? op.result_count() : 0;
}

const Dims& DomainOf(const Graph& region) {
  if (const Op* hero = HeroOf(region)) return hero->shape().dims;
  return std::ranges::max_element(region.results, {}, &Value::rank)->dims();
}

std::vector<int64_t> RowGranularities(const Graph& region) {
  std::vector<int64_t> granularity(region.ops.size());  // 0 is the identity of gcd.
  for (const Value result : region.results) granularity[result.op->id] = result.shape().elements();
  for (auto it = region.ops.rbegin(); it != region.ops.rend(); ++it) {
    const Op& op = **it;
    for (int i = 0; i < std::ssize(op.operands); ++i) {
      int64_t& rows = granularity[op.operands[i].op->id];
      rows = std::gcd(rows, std::gcd(granularity[op.id], PreservedRows(op, i)));
    }
  }
  std::vector<int64_t> of_parameters;
  for (const Value parameter : region.parameters) {
    of_parameters.push_back(granularity[parameter.op->id]);
  }
  return of_parameters;
}

std::vector<bool> PointwiseParameters(const Graph& region) {
  const std::vector<int64_t> granularities = RowGranularities(region);
  const int64_t elements = region.results[0].shape().elements();
  std::vector<bool> pointwise;
  for (size_t i = 0; i < granularities.size(); ++i) {
    pointwise.push_back(granularities[i] == elements &&
                        region.parameters[i].shape().elements() == elements);
  }
  return pointwise;
}

bool CanOverwrite(const Op& fusion, int operand, int result) {
  const Shape& from = fusion.operands[operand].shape();
  const Shape& to = fusion.shapes[result];
  if (from.elements() != to.elements() || from.bytes() != to.bytes()) return false;
  if (fusion.opcode == Opcode::kRowFusion) return RowFusionCanOverwrite(fusion, operand, result);
  const Op* hero = HeroOf(*fusion.regions[0]);
  return (hero == nullptr || TakesEpilogue(*hero)) &&
         PointwiseParameters(*fusion.regions[0])[operand];
}

bool IsTiledProduct(const Op& op, const Target& target) {
  if (op.opcode != Opcode::kDot && op.opcode != Opcode::kConvolution) return false;
  const ProductSizes sizes = ProductSizesOf(op);
  const double volume = static_cast<double>(sizes.m * sizes.n) * static_cast<double>(sizes.k);
  if (target.is_gpu()) {
    return std::min(sizes.m, sizes.n) >= 8 && sizes.m * sizes.n >= 512 && sizes.k >= 4 &&
           volume * static_cast<double>(sizes.batch) >= 1 << 16;
  }
  // Even two columns repay a tile, if otherwise a large matrix would be read for each.
  const bool is_wide =
      sizes.n >= 4 || (sizes.n >= 2 && sizes.m >= 64 && sizes.k >= 64 && volume > 1e6);
  return target.vector_bytes > 0 && sizes.m >= 3 && is_wide && sizes.k >= 4 && volume > 2048;
}

}  // namespace tenon
