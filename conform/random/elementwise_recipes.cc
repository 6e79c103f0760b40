#include "conform/random/op_lists.h"
#include "conform/random/scope.h"

namespace tenon::test {
namespace {

using enum Opcode;

std::vector<Opcode> UnaryOps(ElementType type) {
  if (IsComplex(type)) return {kNegate, kReal, kImag};
  if (IsFloat(type)) {
    return {kAbs, kNegate, kSign, kFloor, kCeil, kRoundAway, kRoundEven, kSqrt, kIsFinite};
  }
  if (IsSigned(type)) return {kAbs, kNegate, kSign, kNot, kPopcount, kCountLeadingZeros};
  return IsUnsigned(type) ? std::vector{kNegate, kNot, kPopcount} : std::vector{kNot};
}

std::vector<Opcode> BinaryOps(ElementType type) {
  if (IsComplex(type)) return {kAdd, kSubtract, kMultiply, kMaximum, kMinimum};
  if (type == ElementType::kBool) return {kAnd, kOr, kXor, kAdd, kMultiply, kMaximum, kMinimum};
  std::vector ops = {kAdd,      kAdd,     kAdd,     kSubtract, kSubtract, kMultiply,
                     kMultiply, kMaximum, kMinimum, kDivide,   kRemainder};
  if (IsInteger(type)) {
    ops.insert(ops.end(), {kAnd, kOr, kXor, kShiftLeft, kShiftRightLogical, kShiftRightArithmetic,
                           kPower, kMultiplyHigh});
  }
  return ops;
}

void AddUnary(Scope& s) {
  const Tensor x = s.Any();
  s.Add(Apply(s.random.From(UnaryOps(x.type())), {x}));
}

void AddBinary(Scope& s) {
  const Tensor x = s.Any();
  const Tensor y = s.Like(x.shape());
  s.Add(s.random.OneIn(2) ? Mix(s, x, y) : Mix(s, y, x));
}

void AddSelect(Scope& s) {
  Tensor x = s.Any();
  Tensor y = s.Like(x.shape());
  const bool total_order = IsFloat(x.type()) && s.random.OneIn(4);
  if (total_order) {
    x = Settled(x);
    y = Settled(y);
  }
  const int64_t direction = s.random.Below(IsComplex(x.type()) ? 2 : 6);
  const Tensor test =
      Emit(kCompare, {x, y},
           {{Attr::kComparisonDirection, direction}, {Attr::kTotalOrder, total_order}})[0];
  s.Add(s.random.OneIn(4) ? test : Select(test, s.Like(x.shape()), s.random.OneIn(2) ? x : y));
}

void AddClamp(Scope& s) {
  const Tensor x = s.Any();
  if (!IsComplex(x.type())) s.Add(Apply(kClamp, {s.Like(x.shape()), x, s.Like(x.shape())}));
}

void AddConvert(Scope& s) {
  const Tensor x = s.Any();
  const ElementType type = s.AnyType();
  if (!IsComplex(type) || IsComplex(x.type())) return s.Add(Convert(x, type));
  const Tensor real = Convert(x, ComponentType(type));
  s.Add(Apply(kComplex, {real, s.Like(real.shape())}));
}

void AddBitcast(Scope& s) {
  const Tensor x = s.Any();
  if (IsComplex(x.type()) || BitWidth(x.type()) < 8) return;
  Shape shape = x.shape();
  const int width = BitWidth(x.type());
  const int64_t last = x.rank() > 0 ? x.dims().back() : 0;
  int new_width = width;
  if ((last == 2 || last == 4) && width * last <= 64) {
    new_width *= static_cast<int>(last);
    shape.dims.pop_back();
  } else if (width > 8 && s.random.OneIn(3)) {
    new_width /= 2;
    shape.dims.push_back(2);
  }
  shape.type = IntegerType(new_width, s.random.OneIn(2));
  const Tensor settled = IsFloat(x.type()) ? Settled(-x) : x;
  s.Add(Emit(kBitcast, {settled}, {}, {}, {shape})[0]);
}

void AddMathFunction(Scope& s) {
  const Tensor x = s.Any();
  if (!IsFloat(x.type())) return;
  const Opcode function = s.random.From(RoundableFunctions());
  s.Add(Apply(kRoundEven, {Apply(function, {s.Bounded(x, Scope::kSmall)}) * 4}));
}

void AddMap(Scope& s) {
  const Tensor x = s.Any();
  const Shape scalar{x.type(), {}};
  const Region region = MakeRegion(s.builder, {scalar, scalar}, [](const Tensors& p) {
    return Tensors{Select(Eq(p[0], p[1]), SplatLike(p[0], 1), p[0] + p[1])};
  });
  s.Add(Emit(kMap, {x, s.Like(x.shape())}, {{Attr::kDimensions, Sequence(x.rank())}}, {region})[0]);
}

}  // namespace

Tensor Mix(Scope& scope, Tensor a, Tensor b) {
  const Opcode opcode = scope.random.From(BinaryOps(a.type()));
  if (opcode == kMultiply && IsComplex(a.type())) {
    return scope.Summable(a, 2, 2) * scope.Summable(b, 2, 2);
  }
  return Apply(opcode, {a, opcode == kDivide ? Settled(b) : b});
}

const Recipes& ElementwiseRecipes() {
  static const Recipes recipes = {
      AddUnary,   AddUnary,        AddBinary,       AddBinary,  AddBinary, AddBinary,
      AddBinary,  AddBinary,       AddSelect,       AddSelect,  AddClamp,  AddConvert,
      AddConvert, AddMathFunction, AddMathFunction, AddBitcast, AddMap};
  return recipes;
}

}  // namespace tenon::test
