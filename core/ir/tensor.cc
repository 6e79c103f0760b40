#include "core/ir/tensor.h"

#include <utility>

#include "core/ir/reducer.h"

namespace tenon {

Tensors ToTensors(Builder& builder, const Values& values) {
  Tensors tensors;
  for (const Value value : values) tensors.push_back({value, &builder});
  return tensors;
}

Values ToValues(const Tensors& tensors) { return {tensors.begin(), tensors.end()}; }

Tensors Emit(Opcode opcode, const Tensors& operands, Attributes attrs, std::vector<Region> regions,
             Shapes shapes) {
  Builder& builder = *operands.front().builder;
  return ToTensors(builder, builder.Add({.opcode = opcode,
                                         .operands = ToValues(operands),
                                         .shapes = std::move(shapes),
                                         .attrs = std::move(attrs),
                                         .regions = std::move(regions)}));
}

Tensor Constant(Builder& builder, Literal value) {
  Op op{.opcode = Opcode::kConstant, .shapes = {value.shape()}};
  op.attrs.Set(Attr::kValue, std::move(value));
  return {builder.Add(std::move(op))[0], &builder};
}

Tensor Splat(Builder& builder, Shape shape, double value) {
  return Constant(builder, Literal::Splat(std::move(shape), value));
}

Tensor SplatLike(Tensor like, double value) { return Splat(*like.builder, like.shape(), value); }

Tensor BitsLike(Tensor like, uint64_t bits) {
  return Constant(*like.builder, Literal::SplatBits(like.shape(), bits));
}

Tensor Iota(Builder& builder, Shape shape, int64_t axis) {
  Op op{.opcode = Opcode::kIota, .shapes = {std::move(shape)}};
  op.attrs.Set(Attr::kIotaDimension, axis);
  return {builder.Add(std::move(op))[0], &builder};
}

Tensor operator+(Tensor a, Tensor b) { return Apply(Opcode::kAdd, {a, b}); }
Tensor operator-(Tensor a, Tensor b) { return Apply(Opcode::kSubtract, {a, b}); }
Tensor operator*(Tensor a, Tensor b) { return Apply(Opcode::kMultiply, {a, b}); }
Tensor operator/(Tensor a, Tensor b) { return Apply(Opcode::kDivide, {a, b}); }
Tensor operator%(Tensor a, Tensor b) { return Apply(Opcode::kRemainder, {a, b}); }
Tensor operator&(Tensor a, Tensor b) { return Apply(Opcode::kAnd, {a, b}); }
Tensor operator|(Tensor a, Tensor b) { return Apply(Opcode::kOr, {a, b}); }
Tensor operator^(Tensor a, Tensor b) { return Apply(Opcode::kXor, {a, b}); }
Tensor Max(Tensor a, Tensor b) { return Apply(Opcode::kMaximum, {a, b}); }
Tensor Min(Tensor a, Tensor b) { return Apply(Opcode::kMinimum, {a, b}); }
Tensor Eq(Tensor a, Tensor b) { return Compare(Comparison::kEq, a, b); }
Tensor Ne(Tensor a, Tensor b) { return Compare(Comparison::kNe, a, b); }
Tensor Lt(Tensor a, Tensor b) { return Compare(Comparison::kLt, a, b); }
Tensor Le(Tensor a, Tensor b) { return Compare(Comparison::kLe, a, b); }
Tensor Gt(Tensor a, Tensor b) { return Compare(Comparison::kGt, a, b); }
Tensor Ge(Tensor a, Tensor b) { return Compare(Comparison::kGe, a, b); }

Tensor Compare(Comparison direction, Tensor a, Tensor b) {
  return Emit(Opcode::kCompare, {a, b},
              {{Attr::kComparisonDirection, static_cast<int64_t>(direction)}})[0];
}

Tensor Conjugate(Tensor x) {
  if (!IsComplex(x.type())) return x;
  return Apply(Opcode::kComplex, {Apply(Opcode::kReal, {x}), -Apply(Opcode::kImag, {x})});
}

Tensor Convert(Tensor x, ElementType type) {
  if (x.type() == type) return x;
  return Emit(Opcode::kConvert, {x}, {}, {}, {x.shape().WithType(type)})[0];
}

Tensor Widened(Tensor x) { return IsNarrowFloat(x.type()) ? Convert(x, ElementType::kF32) : x; }

Tensor Bitcast(Tensor x, ElementType type) {
  if (x.type() == type) return x;
  return Emit(Opcode::kBitcast, {x}, {}, {}, {x.shape().WithType(type)})[0];
}

Tensor Reshape(Tensor x, Dims dims) {
  if (x.dims() == dims) return x;
  return Emit(Opcode::kReshape, {x}, {}, {}, {{x.type(), std::move(dims)}})[0];
}

Tensor Broadcast(Tensor x, Dims dims, Dims axes) {
  return Emit(Opcode::kBroadcast, {x}, {{Attr::kBroadcastDimensions, std::move(axes)}}, {},
              {{x.type(), std::move(dims)}})[0];
}

Tensor Transpose(Tensor x, Dims permutation) {
  if (permutation == Sequence(x.rank())) return x;
  return Emit(Opcode::kTranspose, {x}, {{Attr::kPermutation, std::move(permutation)}})[0];
}

Tensor MoveAxis(Tensor x, int64_t from, int64_t to) {
  Dims permutation = OtherAxes(x.rank(), {from});
  permutation.insert(permutation.begin() + to, from);
  return Transpose(x, std::move(permutation));
}

Tensor Reverse(Tensor x, Dims axes) {
  if (axes.empty()) return x;
  return Emit(Opcode::kReverse, {x}, {{Attr::kDimensions, std::move(axes)}})[0];
}

Tensor Slice(Tensor x, Dims starts, Dims limits, Dims strides) {
  strides.resize(x.rank(), 1);
  return Emit(Opcode::kSlice, {x},
              {{Attr::kStartIndices, std::move(starts)},
               {Attr::kLimitIndices, std::move(limits)},
               {Attr::kStrides, std::move(strides)}})[0];
}

Tensor SliceAxis(Tensor x, int64_t axis, int64_t start, int64_t limit) {
  Dims starts(x.rank(), 0);
  Dims limits = x.dims();
  starts[axis] = start;
  limits[axis] = limit;
  return Slice(x, std::move(starts), std::move(limits));
}

Tensor Pad(Tensor x, Tensor padding, Dims low, Dims high, Dims interior) {
  interior.resize(x.rank(), 0);
  return Emit(Opcode::kPad, {x, padding},
              {{Attr::kEdgePaddingLow, std::move(low)},
               {Attr::kEdgePaddingHigh, std::move(high)},
               {Attr::kInteriorPadding, std::move(interior)}})[0];
}

Tensor PadAxisWithZeros(Tensor x, int64_t axis, int64_t low, int64_t high) {
  Dims lows(x.rank(), 0);
  Dims highs(x.rank(), 0);
  lows[axis] = low;
  highs[axis] = high;
  return Pad(x, Splat(*x.builder, {x.type(), {}}, 0), std::move(lows), std::move(highs));
}

Tensor Concatenate(const Tensors& pieces, int64_t axis) {
  return Emit(Opcode::kConcatenate, pieces, {{Attr::kDimension, axis}})[0];
}

Tensor Stack(Tensor first, Tensor second) {
  const Dims dims = Join(first.dims(), {1});
  return Concatenate({Reshape(first, dims), Reshape(second, dims)}, first.rank());
}

Tensor Unstack(Tensor x, int64_t which) {
  return Reshape(SliceAxis(x, x.rank() - 1, which, which + 1),
                 {x.dims().begin(), x.dims().end() - 1});
}

Tensor DynamicSlice(Tensor x, const Tensors& starts, Dims sizes) {
  return Emit(Opcode::kDynamicSlice, Join({x}, starts), {{Attr::kSliceSizes, std::move(sizes)}})[0];
}

Tensor DynamicUpdateSlice(Tensor x, Tensor update, const Tensors& starts) {
  return Emit(Opcode::kDynamicUpdateSlice, Join({x, update}, starts))[0];
}

Tensor TakeAlongLastAxis(Tensor x, Tensor positions) {
  const int64_t last = x.rank() - 1;
  Attributes attrs = {{Attr::kSliceSizes, Dims(x.rank(), 1)}};
  GatherAxes{{}, {last}, {last}, last + 1, Sequence(last), Sequence(last)}.WriteTo(attrs);
  return Emit(Opcode::kGather, {x, positions}, std::move(attrs))[0];
}

Tensor Dot(Tensor lhs, Tensor rhs, const DotAxes& axes) {
  Attributes attrs;
  axes.WriteTo(attrs);
  // Expansions rely on every bit of their products.
  attrs.Set(Attr::kPrecision, static_cast<int64_t>(Precision::kHighest));
  return Emit(Opcode::kDot, {lhs, rhs}, std::move(attrs))[0];
}

Region MakeRegion(Builder& parent, const Shapes& parameters, const RegionBody& body) {
  Builder builder;
  builder.set_location(parent.location());
  Tensors arguments;
  for (const Shape& shape : parameters) arguments.push_back({builder.Parameter(shape), &builder});
  absl::StatusOr<Region> region = builder.Finish(ToValues(body(arguments)));
  if (region.ok()) return *std::move(region);
  parent.Fail(region.status());
  return std::make_shared<Graph>();
}

Region MakeReducer(Builder& parent, Opcode opcode, ElementType type) {
  return MakeRegion(parent, {{type, {}}, {type, {}}},
                    [&](const Tensors& pair) { return Emit(opcode, pair); });
}

Tensor Reduce(Tensor x, Opcode opcode, Dims axes) {
  const Tensor identity = Constant(*x.builder, IdentityOf(opcode, x.type()));
  return Emit(Opcode::kReduce, {x, identity}, {{Attr::kDimensions, std::move(axes)}},
              {MakeReducer(*x.builder, opcode, x.type())})[0];
}

Tensors While(const Tensors& initial, const std::function<Tensor(const Tensors&)>& condition,
              const RegionBody& body) {
  Builder& builder = *initial.front().builder;
  const Shapes shapes = ShapesOf(ToValues(initial));
  const Region test =
      MakeRegion(builder, shapes, [&](const Tensors& state) { return Tensors{condition(state)}; });
  return Emit(Opcode::kWhile, initial, {}, {test, MakeRegion(builder, shapes, body)});
}

Tensors CountedLoop(int64_t count, const Tensors& initial,
                    const std::function<Tensors(Tensor, const Tensors&)>& body) {
  Tensors state = initial;
  state.push_back(Splat(*initial.front().builder, {ElementType::kI32, {}}, 0));
  state = While(
      state, [&](const Tensors& now) { return Lt(now.back(), static_cast<double>(count)); },
      [&](const Tensors& now) {
        Tensors next = body(now.back(), {now.begin(), now.end() - 1});
        next.push_back(now.back() + 1);
        return next;
      });
  state.pop_back();
  return state;
}

}  // namespace tenon
