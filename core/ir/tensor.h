// A concise way to build ops, for passes that expand one op into many.
#pragma once

#include <functional>
#include <vector>

#include "core/ir/builder.h"
#include "core/ir/ops/views.h"

namespace tenon {

// A value, and the builder that its uses go to.
struct Tensor : Value {
  Builder* builder = nullptr;
};

using Tensors = SmallVector<Tensor>;

Tensors ToTensors(Builder& builder, const Values& values);
Values ToValues(const Tensors& tensors);

// Any op. `shapes` is needed where the operands do not determine the results.
Tensors Emit(Opcode opcode, const Tensors& operands, Attributes attrs = {},
             std::vector<Region> regions = {}, Shapes shapes = {});
inline Tensor Apply(Opcode opcode, const Tensors& operands) { return Emit(opcode, operands)[0]; }

Tensor Constant(Builder& builder, Literal value);
Tensor Splat(Builder& builder, Shape shape, double value);
Tensor SplatLike(Tensor like, double value);
Tensor BitsLike(Tensor like, uint64_t bits);
Tensor Iota(Builder& builder, Shape shape, int64_t axis);

// Each of these takes two tensors of one shape, or a tensor and a number.
#define TENON_TENSOR_BINARY(name)                                             \
  Tensor name(Tensor a, Tensor b);                                            \
  inline Tensor name(Tensor a, double b) { return name(a, SplatLike(a, b)); } \
  inline Tensor name(double a, Tensor b) { return name(SplatLike(b, a), b); }
TENON_TENSOR_BINARY(operator+)
TENON_TENSOR_BINARY(operator-)
TENON_TENSOR_BINARY(operator*)
TENON_TENSOR_BINARY(operator/)
TENON_TENSOR_BINARY(operator%)
TENON_TENSOR_BINARY(operator&)
TENON_TENSOR_BINARY(operator|)
TENON_TENSOR_BINARY(operator^)
TENON_TENSOR_BINARY(Max)
TENON_TENSOR_BINARY(Min)
TENON_TENSOR_BINARY(Eq)
TENON_TENSOR_BINARY(Ne)
TENON_TENSOR_BINARY(Lt)
TENON_TENSOR_BINARY(Le)
TENON_TENSOR_BINARY(Gt)
TENON_TENSOR_BINARY(Ge)
#undef TENON_TENSOR_BINARY

inline Tensor operator-(Tensor a) { return Apply(Opcode::kNegate, {a}); }
inline Tensor Not(Tensor a) { return Apply(Opcode::kNot, {a}); }
inline Tensor Abs(Tensor a) { return Apply(Opcode::kAbs, {a}); }
inline Tensor Sqrt(Tensor a) { return Apply(Opcode::kSqrt, {a}); }
inline Tensor Select(Tensor condition, Tensor a, Tensor b) {
  return Apply(Opcode::kSelect, {condition, a, b});
}
inline Tensor Shift(Opcode direction, Tensor x, int bits) {
  return Apply(direction, {x, SplatLike(x, bits)});
}
Tensor Conjugate(Tensor x);  // A real tensor is its own.
Tensor Compare(Comparison direction, Tensor a, Tensor b);
Tensor Convert(Tensor x, ElementType type);
inline Tensor RealPart(Tensor x) { return Convert(x, ComponentType(x.type())); }
inline Tensor ImaginaryPart(Tensor x) { return Apply(Opcode::kImag, {x}); }
// A narrow float as f32; any other type as it is.
Tensor Widened(Tensor x);
Tensor Bitcast(Tensor x, ElementType type);  // To a type of the same width.

Tensor Reshape(Tensor x, Dims dims);
inline Tensor Flat(Tensor x) { return Reshape(x, {x.shape().elements()}); }
Tensor Broadcast(Tensor x, Dims dims, Dims axes = {});  // Axis i of x becomes axes[i].
Tensor Transpose(Tensor x, Dims permutation);
Tensor MoveAxis(Tensor x, int64_t from, int64_t to);
Tensor Reverse(Tensor x, Dims axes);
Tensor Slice(Tensor x, Dims starts, Dims limits, Dims strides = {});
Tensor SliceAxis(Tensor x, int64_t axis, int64_t start, int64_t limit);
Tensor Pad(Tensor x, Tensor padding, Dims low, Dims high, Dims interior = {});
Tensor PadAxisWithZeros(Tensor x, int64_t axis, int64_t low, int64_t high);
Tensor Concatenate(const Tensors& pieces, int64_t axis);
// Joins two arrays along a new last axis, and takes one of them back out.
Tensor Stack(Tensor first, Tensor second);
Tensor Unstack(Tensor x, int64_t which);
Tensor DynamicSlice(Tensor x, const Tensors& starts, Dims sizes);
Tensor DynamicUpdateSlice(Tensor x, Tensor update, const Tensors& starts);
// result[..., i] = x[..., positions[..., i]]
Tensor TakeAlongLastAxis(Tensor x, Tensor positions);

Tensor Dot(Tensor lhs, Tensor rhs, const DotAxes& axes);

using RegionBody = std::function<Tensors(const Tensors& parameters)>;

// Builds a region of at least one parameter. An error in it becomes `parent`'s.
Region MakeRegion(Builder& parent, const Shapes& parameters, const RegionBody& body);
// The region that applies a binary op to two scalars.
Region MakeReducer(Builder& parent, Opcode opcode, ElementType type);
// Reduces with add, multiply, maximum, minimum, and, or or xor.
Tensor Reduce(Tensor x, Opcode opcode, Dims axes);

Tensors While(const Tensors& initial, const std::function<Tensor(const Tensors&)>& condition,
              const RegionBody& body);
// Runs `body` with an i32 counter from 0 to count - 1. It may use its arguments alone.
Tensors CountedLoop(int64_t count, const Tensors& initial,
                    const std::function<Tensors(Tensor counter, const Tensors& state)>& body);

}  // namespace tenon
