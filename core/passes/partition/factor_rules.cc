// The factors of each op.
#include <algorithm>
#include <map>
#include <numeric>

#include "core/ir/ops/factorization.h"
#include "core/ir/reducer.h"
#include "core/ir/sharding.h"
#include "core/ir/tensor.h"
#include "core/passes/partition/factors.h"
#include "core/passes/totals/rounding.h"

namespace tenon::partition {
namespace {

// Of sending a scatter's update to every device and applying it there, in reduced elements.
constexpr int64_t kCostOfUpdate = 4;

using Kind = Factor::Kind;
using Axes = std::vector<FactorRule::Axis>;

std::vector<Shape> AllShapes(const Op& op) {
  std::vector<Shape> shapes = ShapesOf(op.operands);
  shapes.insert(shapes.end(), op.shapes.begin(), op.shapes.end());
  return shapes;
}

class RuleMaker {
 public:
  explicit RuleMaker(const Op& op)
      : op_(op), shapes_(AllShapes(op)), result_(op.operands.size()), rule_(shapes_) {}

  FactorRule Run() {
    if (op_.opcode == Opcode::kCustomCall) {
      AddCustomCall();
    } else if (!op_.shapes.empty()) {
      AddFactors();
    }
    return std::move(rule_);
  }

 private:
  const Dims& Ints(Attr key) const { return op_.attrs.Ints(key); }
  int64_t SizeOf(size_t array, int64_t axis) const { return shapes_[array].dims[axis]; }

  // One factor along all of these axes. If their sizes differ, the op needs them whole.
  void Link(const Axes& axes, Kind kind = Kind::kFree) {
    int64_t size = SizeOf(axes[0].array, axes[0].axis);
    for (const auto [array, axis] : axes) {
      if (SizeOf(array, axis) != size) kind = Kind::kWhole;
      size = std::gcd(size, SizeOf(array, axis));
    }
    rule_.Add({size, kind}, axes);
  }

  // For ops whose arrays, scalars apart, have corresponding axes.
  void LinkAlike(int64_t rank, const std::function<bool(int64_t axis)>& needs_whole) {
    for (int64_t axis = 0; axis < rank; ++axis) {
      Axes axes;
      for (size_t array = 0; array < shapes_.size(); ++array) {
        if (axis < shapes_[array].rank()) axes.push_back({array, axis});
      }
      Link(axes, needs_whole(axis) ? Kind::kWhole : Kind::kFree);
    }
  }

  void LinkAllBut(const Dims& whole) {
    LinkAlike(op_.shape().rank(), [&](int64_t axis) { return Contains(whole, axis); });
  }

  void LinkLeading(int64_t count) {
    LinkAlike(count, [](int64_t) { return false; });
  }

  // Whether any of the lists says other than `usual` of an axis.
  bool Differs(std::initializer_list<Attr> keys, int64_t axis, int64_t usual) const {
    return std::ranges::any_of(
        keys, [&](Attr key) { return axis < std::ssize(Ints(key)) && Ints(key)[axis] != usual; });
  }

  void AddFactors() {
    using enum Attr;
    const int rank = op_.shape().rank();
    switch (op_.opcode) {
      case Opcode::kAllReduce:
      case Opcode::kCollectivePermute:
        return LinkLeading(op_.result_count() == 1 ? rank : 0);
      case Opcode::kBitcast:
        return LinkLeading(std::min(rank, shapes_[0].rank()));
      case Opcode::kBroadcast:
        return AddBroadcast();
      case Opcode::kCholesky:
      case Opcode::kTriangularSolve:
        return LinkLeading(rank - 2);
      case Opcode::kConcatenate:
      case Opcode::kCumulative:
      case Opcode::kSort:
        return LinkAllBut({op_.attrs.Int(kDimension)});
      case Opcode::kConvolution:
        return AddConvolution();
      case Opcode::kDot:
        return AddDot();
      case Opcode::kDynamicSlice:
      case Opcode::kMap:
      case Opcode::kSlice:
        return LinkAllBut({});
      case Opcode::kDynamicUpdateSlice:
        return AddUpdate();
      case Opcode::kFft:
        return LinkLeading(rank - std::ssize(Ints(kFftLength)));
      case Opcode::kGather:
        return AddIndexing({0}, 1, {result_}, std::nullopt);
      case Opcode::kPad:
        return LinkAlike(rank, [&](int64_t axis) {
          return Differs({kEdgePaddingLow, kEdgePaddingHigh, kInteriorPadding}, axis, 0);
        });
      case Opcode::kReduce:
        return AddReduce();
      case Opcode::kReduceWindow:
      case Opcode::kSelectAndScatter:
        return LinkAlike(rank, [&](int64_t axis) {
          return Differs({kWindowDimensions, kWindowStrides, kBaseDilations}, axis, 1) ||
                 Differs({kPaddingLow, kPaddingHigh}, axis, 0);
        });
      case Opcode::kReshape:
        return AddReshape();
      case Opcode::kReverse:
        return LinkAllBut(Ints(kDimensions));
      case Opcode::kScatter:
        return AddScatter();
      case Opcode::kTopK:
        return LinkLeading(rank - 1);
      case Opcode::kTranspose:
        for (int axis = 0; axis < rank; ++axis) Link({{0, Ints(kPermutation)[axis]}, {1, axis}});
        return;
      default:
        if (op_.kind() == OpKind::kElementwise) LinkLeading(rank);
    }
  }

  void AddCustomCall() {
    if (IsFactorization(op_) && FactorizationOf(op_).ok())
      return LinkLeading(shapes_[0].rank() - 2);
    std::map<int64_t, int64_t> numbers;  // The rule's, by the table's.
    for (const FactorRow& row : FactorRowsOf(op_)) {
      if (row.size == 1) continue;
      const auto [number, is_new] = numbers.try_emplace(row.factor, std::ssize(rule_.factors));
      if (is_new) rule_.factors.push_back({row.size, row.is_free ? Kind::kFree : Kind::kWhole});
      rule_.arrays[row.array][row.axis].push_back(number->second);
    }
  }

  void AddBroadcast() {
    const Dims& targets = Ints(Attr::kBroadcastDimensions);
    for (int64_t axis = 0; axis < op_.shape().rank(); ++axis) {
      const int64_t source = std::ranges::find(targets, axis) - targets.begin();
      const bool is_kept = source < std::ssize(targets) && SizeOf(0, source) == SizeOf(1, axis);
      Link(is_kept ? Axes{{0, source}, {1, axis}} : Axes{{1, axis}});
    }
  }

  // Walks both shapes from the major end, and takes what their axes have in common.
  void AddReshape() {
    if (op_.shape().elements() == 0) return;
    const Dims& from = shapes_[0].dims;
    const Dims& to = shapes_[1].dims;
    int64_t i = 0;
    int64_t j = 0;
    int64_t from_rest = 1;
    int64_t to_rest = 1;
    while (true) {
      while (from_rest == 1 && i < std::ssize(from)) from_rest = from[i++];
      while (to_rest == 1 && j < std::ssize(to)) to_rest = to[j++];
      if (from_rest == 1) return;
      int64_t common = std::gcd(from_rest, to_rest);
      rule_.Add({common}, {{0, i - 1}, {1, j - 1}});
      if (common == 1) {  // Nothing is shared until two axes end together.
        while (from_rest != to_rest)
          from_rest < to_rest ? from_rest *= from[i++] : to_rest *= to[j++];
        common = from_rest;
      }
      from_rest /= common;
      to_rest /= common;
    }
  }

  void AddUpdate() {
    for (int axis = 0; axis < op_.shape().rank(); ++axis) {
      if (SizeOf(1, axis) == SizeOf(0, axis)) {
        Link({{0, axis}, {1, axis}, {result_, axis}});
      } else {
        Link({{0, axis}, {result_, axis}}, Kind::kWhole);
      }
    }
  }

  void AddReduce() {
    int64_t kept = 0;
    for (int axis = 0; axis < shapes_[0].rank(); ++axis) {
      const bool is_reduced = Contains(Ints(Attr::kDimensions), axis);
      Axes axes;
      for (size_t i = 0; i < op_.shapes.size(); ++i) {
        axes.push_back({i, axis});
        if (!is_reduced) axes.push_back({result_ + i, kept});
      }
      kept += is_reduced ? 0 : 1;
      Link(axes, is_reduced ? Kind::kReduced : Kind::kFree);
    }
  }

  // Partial sums add up to the product only if they are not converted to another kind of number.
  Kind ContractedKind() const {
    const ElementType from = shapes_[0].type;
    const ElementType to = op_.shape().type;
    const bool is_alike = from == to || (IsFloat(from) && IsFloat(to)) ||
                          (IsInteger(from) && IsInteger(to) && BitWidth(to) >= BitWidth(from));
    return is_alike ? Kind::kReduced : Kind::kWhole;
  }

  void AddDot() {
    const DotAxes axes = DotAxes::Of(op_);
    int64_t next = 0;
    for (size_t i = 0; i < axes.lhs_batch.size(); ++i) {
      Link({{0, axes.lhs_batch[i]}, {1, axes.rhs_batch[i]}, {2, next++}});
    }
    for (const int64_t axis : axes.LhsFree(shapes_[0].rank())) Link({{0, axis}, {2, next++}});
    for (const int64_t axis : axes.RhsFree(shapes_[1].rank())) Link({{1, axis}, {2, next++}});
    for (size_t i = 0; i < axes.lhs_contracting.size(); ++i) {
      Link({{0, axes.lhs_contracting[i]}, {1, axes.rhs_contracting[i]}}, ContractedKind());
    }
  }

  // In the gradient of a kernel, the batch is what the input features stand for.
  void AddConvolution() {
    const Dims& input = Ints(Attr::kInputAxes);
    const Dims& kernel = Ints(Attr::kKernelAxes);
    const Dims& output = Ints(Attr::kOutputAxes);
    const bool groups_batches = op_.attrs.Int(Attr::kBatchGroupCount) > 1;
    const bool groups_features = op_.attrs.Int(Attr::kFeatureGroupCount) > 1;
    if (!groups_batches) Link({{0, input[0]}, {2, output[0]}});
    if (!groups_features) Link({{0, input[1]}, {1, kernel[1]}}, ContractedKind());
    Link({{1, kernel[0]}, {2, output[1]}},
         groups_batches || groups_features ? Kind::kWhole : Kind::kFree);
  }

  void AddScatter() {
    const size_t count = op_.shapes.size();
    std::vector<size_t> indexed;
    std::vector<size_t> updates;
    for (size_t i = 0; i < count; ++i) {
      indexed.insert(indexed.end(), {i, result_ + i});
      updates.push_back(count + 1 + i);
    }
    const Graph& combiner = *op_.regions[0];
    const bool can_split = SimpleReducer(combiner) && !IsInexactProduct(combiner);
    // Few updates are cheaper to gather than a whole array from each device is to reduce.
    const bool are_few = shapes_[updates[0]].elements() < shapes_[0].elements() / kCostOfUpdate;
    AddIndexing(indexed, count, updates, can_split && !are_few ? Kind::kReduced : Kind::kWhole);
  }

  // Along an axis that the indices pick single elements of, a device can do the picks in its own
  // tile. It finds them in i64 arithmetic.
  bool CanRebase(size_t indices) const { return shapes_[indices].type != ElementType::kU64; }

  // A gather's picks are then added up, which pays if they are fewer than what they are picked
  // from.
  Kind LookupKind() const {
    const ElementType type = op_.shape().type;
    const bool adds_exactly = !IsComplex(type) && (!IsFloat(type) || BitWidth(type) >= 16);
    return adds_exactly && op_.shape().elements() < shapes_[0].elements() ? Kind::kReduced
                                                                          : Kind::kWhole;
  }

  // For gather and scatter, which move the `windows` out of or into the `indexed` arrays. A
  // scatter says what splitting its updates would mean.
  void AddIndexing(const std::vector<size_t>& indexed, size_t indices,
                   const std::vector<size_t>& windows, std::optional<Kind> updates) {
    const auto along = [](const std::vector<size_t>& arrays, int64_t axis, Axes axes = {}) {
      for (const size_t array : arrays) axes.push_back({array, axis});
      return axes;
    };
    const Dims& batching = Ints(Attr::kOperandBatchingDims);
    const Dims& index_batching = Ints(Attr::kStartIndicesBatchingDims);
    const Dims& offsets = Ints(Attr::kOffsetDims);
    const Dims index_axes =
        OtherAxes(shapes_[indices].rank(), {op_.attrs.Int(Attr::kIndexVectorDim)});
    const Dims batch_axes = OtherAxes(shapes_[windows[0]].rank(), offsets);
    for (size_t i = 0; i < index_axes.size(); ++i) {
      const Axes axes = along(windows, batch_axes[i], {{indices, index_axes[i]}});
      const size_t pair = std::ranges::find(index_batching, index_axes[i]) - index_batching.begin();
      if (pair < batching.size()) {
        Link(along(indexed, batching[pair], axes));
      } else {
        Link(axes, updates.value_or(Kind::kFree));
      }
    }
    size_t next = 0;
    for (const int64_t axis : OtherAxes(shapes_[0].rank(), batching)) {
      const bool is_collapsed = Contains(Ints(Attr::kCollapsedSliceDims), axis);
      const int64_t offset = is_collapsed ? -1 : offsets[next++];
      // A gather clamps the start of a whole axis to 0, where a scatter would drop the update.
      if (!is_collapsed && SizeOf(windows[0], offset) == SizeOf(0, axis) &&
          (!updates || !Contains(Ints(Attr::kStartIndexMap), axis))) {
        Link(along(indexed, axis, along(windows, offset)));
      } else if (is_collapsed && Contains(Ints(Attr::kStartIndexMap), axis) && CanRebase(indices)) {
        Link(along(indexed, axis), updates ? Kind::kFree : LookupKind());
      } else if (updates) {
        Link(along(indexed, axis), Kind::kWhole);
      }
    }
  }

  const Op& op_;
  const std::vector<Shape> shapes_;
  const size_t result_;  // The first one's place among the arrays.
  FactorRule rule_;
};

}  // namespace

FactorRule RuleOf(const Op& op) { return RuleMaker(op).Run(); }

}  // namespace tenon::partition
