#include <algorithm>

#include "conform/random/scope.h"
#include "core/ir/reducer.h"

namespace tenon::test {
namespace {

using enum Opcode;

// The inputs of a reduction, then their initial values, and its region.
struct Reduction {
  Tensors operands;
  Region region;
};

Tensor Identity(Scope& s, Opcode opcode, ElementType type) {
  return opcode == kAdd ? Splat(s.builder, {type, {}}, 0)
                        : Constant(s.builder, IdentityOf(opcode, type));
}

Reduction Simple(Scope& s, Tensor x, int64_t terms) {
  const bool adds = IsComplex(x.type()) || s.random.OneIn(2);
  const Opcode opcode = adds ? kAdd : AnyReducer(s.random, x.type());
  // An initial value may be used any number of times.
  const bool is_idempotent = opcode == kMaximum || opcode == kMinimum;
  const Tensor initial =
      is_idempotent && s.random.OneIn(4) ? s.Like({x.type(), {}}) : Identity(s, opcode, x.type());
  return {{adds ? s.Summable(x, terms) : x, initial}, MakeReducer(s.builder, opcode, x.type())};
}

Reduction ArgMax(Scope& s, Tensor x, int64_t axis) {
  const Shape value{x.type(), {}};
  const Shape position{ElementType::kI32, {}};
  return {{s.Bounded(x, 1000), Iota(s.builder, {position.type, x.dims()}, axis),
           Identity(s, kMaximum, x.type()), Splat(s.builder, position, 0)},
          MakeRegion(s.builder, {value, position, value, position}, [](const Tensors& p) {
            const Tensor keeps = Gt(p[0], p[2]) | (Eq(p[0], p[2]) & Lt(p[1], p[3]));
            return Tensors{Max(p[0], p[2]), Select(keeps, p[1], p[3])};
          })};
}

// (1 + a) (1 + b) - 1, which is associative but is no single op.
Reduction Compound(Scope& s, Tensor x) {
  const Shape scalar{ElementType::kI32, {}};
  return {{Convert(x, scalar.type) * 2, Splat(s.builder, scalar, 0)},
          MakeRegion(s.builder, {scalar, scalar},
                     [](const Tensors& p) { return Tensors{p[0] + p[1] + p[0] * p[1]}; })};
}

Reduction AnyReduction(Scope& s, Tensor x, int64_t terms) {
  if (IsComplex(x.type()) || x.rank() == 0 || !s.random.OneIn(4)) return Simple(s, x, terms);
  return s.random.OneIn(3) ? Compound(s, x) : ArgMax(s, x, s.random.Below(x.rank()));
}

Tensors Apply(Opcode opcode, const Reduction& reduction, const Attributes& attrs) {
  return Emit(opcode, reduction.operands, attrs, {reduction.region});
}

Tensors ReduceAlong(Scope& s, Tensor x, const Dims& axes) {
  return Apply(kReduce, AnyReduction(s, x, Product(Pick(x.dims(), axes))),
               {{Attr::kDimensions, axes}});
}

void AddReduce(Scope& s) {
  const Tensor x = s.Any();
  const Dims axes = s.random.Axes(s.random.Between(std::min(x.rank(), 1), x.rank()), x.rank());
  for (const Tensor result : ReduceAlong(s, x, s.random.Shuffled(axes))) s.Add(result);
}

// An axis as long as the profile allows, which the compiler may cut into parts.
void AddLongReduce(Scope& s) {
  const int64_t across = s.random.From({1, 1, 2, 3, 17});
  const Dims dims = s.random.Shuffled({across, s.random.Size(2 * s.profile.elements / across)});
  const int64_t axis = dims[0] == across ? 1 : 0;
  for (const Tensor result : ReduceAlong(s, s.Like({s.AnyType(), dims}), {axis})) s.Add(result);
}

// Reductions that are broadcast back, as in a softmax.
void AddNormalization(Scope& s) {
  Tensor x = s.AnyFilled(2);
  const Dims axes = {s.random.OneIn(4) ? s.random.Below(x.rank()) : x.rank() - 1};
  for (int64_t stages = s.random.Between(1, 3); stages > 0; --stages) {
    const Tensor total = Convert(ReduceAlong(s, x, axes).back(), x.type());
    x = Mix(s, x, Broadcast(total, x.dims(), OtherAxes(x.rank(), axes)));
    if (s.random.OneIn(4)) s.Add(s.random.OneIn(2) ? total : x);
  }
  s.Add(x);
}

Attributes PlainWindow(int rank) {
  const Dims ones(rank, 1);
  const Dims zeros(rank, 0);
  return {{Attr::kWindowDimensions, ones}, {Attr::kWindowStrides, ones},
          {Attr::kBaseDilations, ones},    {Attr::kWindowDilations, ones},
          {Attr::kPaddingLow, zeros},      {Attr::kPaddingHigh, zeros}};
}

void SetAlong(Attributes& attrs, Attr key, int64_t axis, int64_t value) {
  Dims values = attrs.Ints(key);
  values[axis] = value;
  attrs.Set(key, values);
}

Attributes AnyWindow(Random& random, const Dims& dims, bool dilates) {
  const int rank = static_cast<int>(dims.size());
  Attributes attrs = PlainWindow(rank);
  for (const int64_t axis : random.Axes(std::min<int64_t>(rank, random.Between(1, 2)), rank)) {
    const int64_t size = random.Between(1, std::clamp<int64_t>(dims[axis], 1, 4));
    SetAlong(attrs, Attr::kWindowDimensions, axis, size);
    SetAlong(attrs, Attr::kWindowStrides, axis, random.From<int64_t>({1, 1, 2, 3, size, size}));
    for (const Attr key : {Attr::kPaddingLow, Attr::kPaddingHigh}) {
      SetAlong(attrs, key, axis, random.From({0, 0, 0, 1, 1, 2, -1}));
    }
    for (const Attr key : {Attr::kBaseDilations, Attr::kWindowDilations}) {
      if (dilates) SetAlong(attrs, key, axis, random.From({1, 1, 1, 1, 2, 3}));
    }
  }
  return attrs;
}

void AddReduceWindow(Scope& s) {
  const Tensor x = s.Any();
  const Attributes window = AnyWindow(s.random, x.dims(), /*dilates=*/true);
  for (const Tensor result : Apply(kReduceWindow, AnyReduction(s, x, 16), window)) s.Add(result);
}

// A running reduction, as JAX writes it.
void AddCumulativeWindow(Scope& s) {
  Tensor x = s.AnyFilled(1);
  const int64_t axis = s.random.Below(x.rank());
  // The reference takes quadratic time.
  const int64_t across = x.shape().elements() / x.dims()[axis];
  int64_t length = x.dims()[axis];
  while (length > 2 && length * length * across > 400000) length = length * 2 / 3;
  if (length < x.dims()[axis]) x = SliceAxis(x, axis, 0, length);
  Attributes window = PlainWindow(x.rank());
  SetAlong(window, Attr::kWindowDimensions, axis, length);
  SetAlong(window, s.random.From({Attr::kPaddingLow, Attr::kPaddingHigh}), axis, length - 1);
  for (const Tensor result : Apply(kReduceWindow, AnyReduction(s, x, length), window)) {
    s.Add(result);
  }
}

void AddSelectAndScatter(Scope& s) {
  const Tensor x = s.Bounded(s.AnyFilled(1), 1000);
  if (IsComplex(x.type())) return;
  const Attributes window = AnyWindow(s.random, x.dims(), /*dilates=*/false);
  const Dims counts = Apply(kReduceWindow, Compound(s, x), window)[0].dims();
  const Shape scalar{x.type(), {}};
  const Comparison direction = s.random.From({Comparison::kGe, Comparison::kLe});
  const Region select = MakeRegion(s.builder, {scalar, scalar}, [&](const Tensors& p) {
    return Tensors{Compare(direction, p[0], p[1])};
  });
  s.Add(Emit(kSelectAndScatter,
             {x, s.Summable(s.Like({x.type(), counts}), 16), Identity(s, kAdd, x.type())}, window,
             {select, MakeReducer(s.builder, kAdd, x.type())})[0]);
}

void AddSort(Scope& s) {
  Tensors operands = {s.AnyFilled(1)};
  const Shape shape = operands[0].shape();
  if (IsComplex(shape.type) || shape.elements() > 20000) return;
  const int64_t axis = s.random.Below(shape.rank());
  const bool total_order = IsFloat(shape.type) && s.random.OneIn(2);
  operands[0] = total_order ? Settled(operands[0]) : s.Bounded(operands[0], 1000);
  const bool has_second_key = !total_order && s.random.OneIn(3);
  if (has_second_key) operands.push_back(s.Like(shape.WithType(ElementType::kI32)));
  if (s.random.OneIn(3)) operands.push_back(s.Like(shape.WithType(s.AnyType())));
  if (s.random.OneIn(2)) operands.push_back(Iota(s.builder, {ElementType::kI32, shape.dims}, axis));
  Shapes parameters;
  for (const Tensor operand : operands)
    parameters.insert(parameters.end(), 2, {operand.type(), {}});
  const Attributes test = {
      {Attr::kComparisonDirection,
       static_cast<int64_t>(s.random.From({Comparison::kLt, Comparison::kGt}))},
      {Attr::kTotalOrder, total_order}};
  const int left = static_cast<int>(s.random.Below(2));
  const Region comparator = MakeRegion(s.builder, parameters, [&](const Tensors& p) {
    const Tensor before = Emit(kCompare, {p[left], p[1 - left]}, test)[0];
    return Tensors{has_second_key ? before | (Eq(p[0], p[1]) & Lt(p[2], p[3])) : before};
  });
  for (const Tensor sorted :
       Emit(kSort, operands, {{Attr::kDimension, axis}, {Attr::kIsStable, 1}}, {comparator})) {
    s.Add(sorted);
  }
}

void AddTopK(Scope& s) {
  const Tensor x = s.AnyFilled(1);
  if (IsComplex(x.type())) return;
  const int64_t k = s.random.Size(std::min(x.dims().back(), s.random.From<int64_t>({8, 1000})));
  for (const Tensor result : Emit(kTopK, {Settled(x)}, {{Attr::kK, k}})) s.Add(result);
}

}  // namespace

Opcode AnyReducer(Random& random, ElementType type) {
  if (IsFloat(type)) return random.From({kMaximum, kMinimum});
  return random.From({kMaximum, kMinimum, kMultiply, kAnd, kOr, kXor});
}

const Recipes& ReductionRecipes() {
  static const Recipes recipes = {
      AddLongReduce,       AddReduce,        AddReduce,        AddReduce,       AddReduce,
      AddNormalization,    AddNormalization, AddNormalization, AddReduceWindow, AddCumulativeWindow,
      AddSelectAndScatter, AddSort,          AddTopK};
  return recipes;
}

}  // namespace tenon::test
