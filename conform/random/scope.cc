#include "conform/random/scope.h"

#include <algorithm>
#include <cmath>

#include "core/ir/rewrite.h"

namespace tenon::test {
namespace {

constexpr int kMaxDepth = 2;
constexpr double kUnbounded = HUGE_VAL;
constexpr double kExactInF32 = 1 << 22;  // With room for the two parts of a complex product.

double BoundOfLiteral(const Literal& literal) {
  const ElementType type = ComponentType(literal.shape().type);
  const int64_t count = std::ssize(literal.bytes()) / ByteSize(type);
  const Literal parts = literal.WithShape({type, {count}});
  double bound = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double value = parts.DoubleAt(i);
    bound = std::max(bound, value == std::floor(value) ? std::abs(value) : kUnbounded);
  }
  return bound;
}

// Any elements of `x`, repeated if there are too few.
Tensor Recut(Random& random, Tensor x, const Dims& dims) {
  const int64_t have = x.shape().elements();
  const int64_t need = Product(dims);
  x = Reshape(x, {have});
  const int64_t copies = std::max<int64_t>(CeilDiv(need, have), 1);
  if (copies > 1) x = Reshape(Broadcast(x, {copies, have}, {1}), {copies * have});
  const int64_t start = random.OneIn(2) ? 0 : random.Between(0, copies * have - need);
  return Reshape(SliceAxis(x, 0, start, start + need), dims);
}

}  // namespace

void Scope::Add(Tensor value) {
  if (value.rank() <= 6 && value.shape().elements() <= 8 * profile.elements + 4096) {
    values_.push_back(value);
  }
}

void Scope::Grow(int64_t steps) {
  for (; steps > 0 && builder.status().ok(); --steps) {
    const Recipe recipe = random.From(profile.recipes);
    if (depth < kMaxDepth || std::ranges::count(ControlRecipes(), recipe) == 0) recipe(*this);
  }
}

Tensors Scope::Unused() const {
  Tensors unused;
  for (const Tensor value : values_) {
    if (!used_.contains(value.id())) unused.push_back(value);
  }
  return unused;
}

Tensor Scope::Any() {
  if (values_.empty()) Add(Fresh({AnyType(), AnyDims(random.Between(1, 4), profile.elements)}));
  const Tensor value = random.OneIn(3) ? random.From(values_) : values_.back();
  used_.insert(value.id());
  return value;
}

Tensor Scope::AnyFilled(int min_rank) {
  const Tensor x = Any();
  const int64_t count = x.shape().elements();
  if (count > 0 && x.rank() >= min_rank) return x;
  return Like({x.type(), random.Sizes(min_rank + random.Below(2), profile.elements)});
}

// A broadcast or transpose of `x`, if each of its sizes is among `dims`.
std::optional<Tensor> Scope::Stretch(Tensor x, const Dims& dims) {
  if (x.dims() == dims) return x;
  Dims axes;
  for (const int64_t size : x.dims()) {
    const Dims free = OtherAxes(std::ssize(dims), axes);
    const auto axis =
        std::ranges::find_if(free, [&](int64_t a) { return size == 1 || dims[a] == size; });
    if (axis == free.end()) return std::nullopt;
    axes.push_back(*axis);
  }
  return Broadcast(x, dims, axes);
}

Tensor Scope::Like(const Shape& shape) {
  if (values_.empty() || random.OneIn(4)) return Fresh(shape);
  for (int attempt = 0; attempt < 3; ++attempt) {
    const Tensor x = random.From(values_);
    if (x.rank() == 0 && shape.rank() > 0 && attempt < 2) continue;
    if (const auto stretched = Stretch(x, shape.dims)) return Convert(*stretched, shape.type);
  }
  const Tensor x = random.From(values_);
  if (x.shape().elements() == 0 || (arguments_ != nullptr && !random.OneIn(3))) return Fresh(shape);
  return Convert(Recut(random, x, shape.dims), shape.type);
}

Tensor Scope::Fresh(const Shape& shape) {
  if (!profile.Allows(shape)) return Splat(builder, shape, 0);  // The case will be drawn again.
  if (random.OneIn(10)) return Splat(builder, shape, random.From({0, 1, 1, 2, -1}));
  if (shape.rank() > 0 && random.OneIn(12)) {
    const bool is_direct = IsInteger(shape.type) || IsFloat(shape.type);
    const Shape counted = is_direct ? shape : shape.WithType(ElementType::kI32);
    return Convert(Iota(builder, counted, random.Below(shape.rank())), shape.type);
  }
  const bool is_small =
      profile.is_tame || (profile.sums_are_exact && (IsComplex(shape.type) || !random.OneIn(3)));
  return Input(is_small ? random.Integers(shape, -3, 4) : random.Anything(shape));
}

Tensor Scope::Input(const Literal& value) {
  if (arguments_ == nullptr || random.OneIn(8)) return Constant(builder, value);
  arguments_->push_back(value);
  const Tensor parameter{builder.Parameter(value.shape()), &builder};
  SetBound(parameter, BoundOfLiteral(value));
  return parameter;
}

Tensor Scope::Positions(const Shape& shape, int64_t limit) {
  if (!profile.Allows(shape)) return Fresh(shape);
  if (random.OneIn(depth > 0 ? 2 : 5)) {
    // A loop's counter is its first value.
    const bool counts = depth > 0 && values_[0].rank() == 0 && random.OneIn(2);
    return counts ? Broadcast(Convert(values_[0], shape.type), shape.dims) : Like(shape);
  }
  if (random.OneIn(12)) return Input(random.Anything(shape));
  const int64_t margin = random.OneIn(2) ? 2 : 0;
  return Input(random.Integers(shape, -margin, limit + margin));
}

Dims Scope::AnyDims(int64_t rank, int64_t limit) {
  Dims dims = random.Sizes(rank, limit);
  if (profile.has_empty_arrays && rank > 0 && random.OneIn(3)) dims[random.Below(rank)] = 0;
  return dims;
}

int64_t Scope::Room(Tensor x) const {
  return std::max<int64_t>(2, profile.elements / std::max<int64_t>(x.shape().elements(), 1));
}

double Scope::Bound(Value x) {
  if (x.type() == ElementType::kBool) return 1;
  if (!bounds_.contains(x.id())) SetBound(x, DeriveBound(*x.op));
  const ElementType type = ComponentType(x.type());
  const double exact =
      IsFloat(type) ? std::ldexp(1, FormatOf(type).mantissa_bits + 1) : kExactInF32;
  return bounds_[x.id()] <= exact ? bounds_[x.id()] : kUnbounded;
}

double Scope::DeriveBound(const Op& op) {
  using enum Opcode;
  if (op.opcode == kConstant) return BoundOfLiteral(*ConstantOf(op.result()));
  if (IsInteger(op.shape().type)) return kUnbounded;
  const auto operand = [&](int i) { return Bound(op.operands[i]); };
  switch (op.opcode) {
    case kIota:
      return op.shape().dims[op.attrs.Int(Attr::kIotaDimension)];
    case kAdd:
    case kSubtract:
      return operand(0) + operand(1);
    case kMultiply:
      return (IsComplex(op.shape().type) ? 2 : 1) * (operand(0) + 1) * (operand(1) + 1);
    case kConvert:
    case kNegate:
    case kReal:
    case kImag:
      return operand(0);
    case kBitcast:
      return kUnbounded;
    default:
      break;
  }
  const bool only_picks = op.kind() == OpKind::kMovement || op.opcode == kSelect ||
                          op.opcode == kMaximum || op.opcode == kMinimum || op.opcode == kComplex;
  if (!only_picks) return kUnbounded;
  double bound = 0;
  for (const Value value : op.operands) {
    if (!IsInteger(value.type())) bound = std::max(bound, Bound(value));
  }
  return bound;
}

Tensor Scope::Bounded(Tensor x, double limit) {
  if (!IsFloat(ComponentType(x.type())) || Bound(x) <= std::max(limit, kSmall)) return x;
  const auto shrink = [&](Tensor part) {
    return Convert((Convert(part, ElementType::kI32) & 7) - 3, part.type());
  };
  const Tensor small = IsComplex(x.type())
                           ? Apply(Opcode::kComplex, {shrink(Apply(Opcode::kReal, {x})),
                                                      shrink(Apply(Opcode::kImag, {x}))})
                           : shrink(x);
  SetBound(small, kSmall);
  return small;
}

Tensor Scope::Summable(Tensor x, int64_t terms, int factors) {
  if (!profile.sums_are_exact) return x;
  return Bounded(x, std::pow(kExactInF32 / std::max<int64_t>(terms, 1), 1.0 / factors));
}

Tensor Settled(Tensor x) {
  if (!IsFloat(x.type()) || x.op->opcode == Opcode::kParameter) return x;
  return Select(Eq(x, x), x + 0, SplatLike(x, 1));
}

}  // namespace tenon::test
