#include "core/passes/masks/masks.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "core/ir/fusion.h"

namespace tenon {
namespace {

// Bounds the search through the ops that make a mask.
constexpr int kMaxDepth = 10;
// Fills that programs use in place of minus infinity. Added to a score, the second absorbs it.
constexpr double kLeastSelectedFill = 1e3;
constexpr double kLeastAddedFill = 1e30;

const Literal* FillOf(Value value, double least_size) {
  const Literal* splat = SplatOf(value);
  return splat != nullptr && splat->DoubleAt(0) <= -least_size ? splat : nullptr;
}

// Whether a product alone makes them. With a bias they could be as large as a fill.
bool ArePlainScores(Value scores) {
  const auto varies = [](Value operand) { return SplatOf(operand) == nullptr; };
  for (int depth = 0; depth < kMaxDepth && scores.op->opcode != Opcode::kDot; ++depth) {
    const Op& op = *scores.op;
    const auto is_huge = [&](Value operand) {
      return !varies(operand) && std::abs(SplatOf(operand)->DoubleAt(0)) >= kLeastSelectedFill;
    };
    if (!IsInlinable(op) || std::ranges::count_if(op.operands, varies) != 1 ||
        std::ranges::any_of(op.operands, is_huge))
      return false;
    scores = *std::ranges::find_if(op.operands, varies);
  }
  return scores.op->opcode == Opcode::kDot;
}

std::optional<Mask> AddedMask(const Op& add, int scores, int64_t keys_axis) {
  Keyed bias = {add.operands[1 - scores], keys_axis};
  while (const std::optional<int64_t> axis = AxisOfOperand(*bias.value.op, bias.axis))
    bias = {bias.value.op->operands[0], *axis};
  const Op& op = *bias.value.op;
  if (op.opcode != Opcode::kSelect) return std::nullopt;
  for (const int hidden : {1, 2}) {
    const Literal* fill = FillOf(op.operands[hidden], kLeastAddedFill);
    if (fill != nullptr && IsZero(op.operands[3 - hidden]) && ArePlainScores(add.operands[scores]))
      return Mask{{op.operands[0], bias.axis}, hidden == 2, fill, scores};
  }
  return std::nullopt;
}

// Bounds on an array of integers or booleans, as a vector with one for each key. Those of the usual
// masks come from their few sources, without a pass over every row.
class Bounds {
 public:
  Bounds(ValueMap& map, Builder& builder, int64_t keys)
      : map_(map), builder_(builder), keys_(keys) {}

  Tensor Of(Keyed x, bool is_upper, int depth = 0) {
    Tensor& known = known_[{x.value.id(), x.axis, is_upper}];
    if (!known) known = Find(x, is_upper, depth);
    return known;
  }

 private:
  Tensor Find(Keyed x, bool is_upper, int depth) {
    const Op& op = *x.value.op;
    if (depth == kMaxDepth) return Extreme(x.value, x.axis, is_upper);
    const auto of_operand = [&](int i, bool upper) {
      return Of({op.operands[i], x.axis}, upper, depth + 1);
    };
    if (const std::optional<int64_t> axis = AxisOfOperand(op, x.axis))
      return Of({op.operands[0], *axis}, is_upper, depth + 1);
    if (op.opcode == Opcode::kBroadcast)
      return Broadcast(Extreme(op.operands[0], std::nullopt, is_upper), {keys_});
    if (x.value.type() != ElementType::kBool) return Extreme(x.value, x.axis, is_upper);
    switch (op.opcode) {
      case Opcode::kAnd:
      case Opcode::kOr:
        return Apply(op.opcode, {of_operand(0, is_upper), of_operand(1, is_upper)});
      case Opcode::kNot:
        return Not(of_operand(0, !is_upper));
      case Opcode::kSelect:
        return (of_operand(0, is_upper) & of_operand(1, is_upper)) |
               (Not(of_operand(0, !is_upper)) & of_operand(2, is_upper));
      case Opcode::kCompare:
        if (const std::optional<bool> rises = RisesWithLeft(op))
          return Emit(op.opcode,
                      {of_operand(0, is_upper == *rises), of_operand(1, is_upper != *rises)},
                      op.attrs)[0];
        break;
      default:
        break;
    }
    return Extreme(x.value, x.axis, is_upper);
  }

  static std::optional<bool> RisesWithLeft(const Op& compare) {
    const auto direction = compare.attrs.Enum<Comparison>(Attr::kComparisonDirection);
    if (!IsInteger(compare.operands[0].type()) || direction == Comparison::kEq ||
        direction == Comparison::kNe)
      return std::nullopt;
    return direction == Comparison::kGt || direction == Comparison::kGe;
  }

  // Over all axes but the kept one.
  Tensor Extreme(Value x, std::optional<int64_t> kept, bool is_upper) const {
    const Shape shape = {x.type(), kept ? Dims{keys_} : Dims()};
    if (const Literal* splat = SplatOf(x)) return Constant(builder_, splat->WithShape(shape));
    const Tensor whole = {map_[x], &builder_};
    if (x.shape().elements() == shape.elements()) return Reshape(whole, shape.dims);
    const Opcode of_booleans = is_upper ? Opcode::kOr : Opcode::kAnd;
    const Opcode of_integers = is_upper ? Opcode::kMaximum : Opcode::kMinimum;
    return Reduce(whole, x.type() == ElementType::kBool ? of_booleans : of_integers,
                  OtherAxes(x.rank(), kept ? Dims{*kept} : Dims()));
  }

  ValueMap& map_;
  Builder& builder_;
  const int64_t keys_;
  std::map<std::tuple<int, int64_t, bool>, Tensor> known_;
};

}  // namespace

std::optional<int64_t> AxisOfResult(const Op& view, int64_t axis) {
  if (view.opcode == Opcode::kTranspose)
    return InversePermutation(view.attrs.Ints(Attr::kPermutation))[axis];
  if (view.opcode != Opcode::kReshape) return std::nullopt;
  return AxisAfterReshape(view.operands[0].dims(), axis, view.shape().dims);
}

std::optional<int64_t> AxisOfOperand(const Op& view, int64_t axis) {
  if (view.opcode == Opcode::kTranspose) return view.attrs.Ints(Attr::kPermutation)[axis];
  if (view.opcode == Opcode::kReshape)
    return AxisAfterReshape(view.shape().dims, axis, view.operands[0].dims());
  if (view.opcode != Opcode::kBroadcast) return std::nullopt;
  const Dims& targets = view.attrs.Ints(Attr::kBroadcastDimensions);
  const int64_t source = std::ranges::find(targets, axis) - targets.begin();
  const bool is_kept = source < std::ssize(targets) && view.operands[0].dims()[source] > 1;
  return is_kept ? std::optional(source) : std::nullopt;
}

std::optional<Mask> MaskOf(const Op& op, int64_t axis) {
  if (op.opcode == Opcode::kAdd && IsFloat(op.shape().type)) {
    const std::optional<Mask> mask = AddedMask(op, 0, axis);
    return mask ? mask : AddedMask(op, 1, axis);
  }
  if (op.opcode != Opcode::kSelect || !IsFloat(op.shape().type)) return std::nullopt;
  for (const int hidden : {1, 2}) {
    const Literal* fill = FillOf(op.operands[hidden], kLeastSelectedFill);
    if (fill != nullptr && SplatOf(op.operands[3 - hidden]) == nullptr)
      return Mask{{op.operands[0], axis}, hidden == 2, fill, 3 - hidden};
  }
  return std::nullopt;
}

Tensor CountOfShownKeys(const Mask& mask, ValueMap& map, Builder& builder) {
  const int64_t keys = mask.condition.value.dims()[mask.condition.axis];
  const Tensor bound = Bounds(map, builder, keys).Of(mask.condition, mask.shows_if);
  const Tensor place = Iota(builder, {ElementType::kI32, {keys}}, 0);
  const Tensor last = Reduce(Select(mask.shows_if ? bound : Not(bound), place, SplatLike(place, 0)),
                             Opcode::kMaximum, {0});
  return Min((last | (kStepOfCounts - 1)) + 1, static_cast<double>(keys));
}

}  // namespace tenon
