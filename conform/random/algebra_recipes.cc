#include <algorithm>

#include "conform/random/scope.h"

namespace tenon::test {
namespace {

using enum ElementType;

// How many multiplications a product may take for each element of the profile.
constexpr int64_t kWorkPerElement = 128;

ElementType ProductType(Random& random, ElementType factor) {
  if (BitWidth(factor) >= 32 || factor == kBool || random.OneIn(2)) return factor;
  return IsFloat(factor) ? kF32 : kI32;
}

Tensor EmitProduct(Scope& s, Opcode opcode, Tensor lhs, Tensor rhs, int64_t terms,
                   const Attributes& attrs) {
  const Tensors factors = {s.Summable(lhs, terms, 2), s.Summable(rhs, terms, 2)};
  const Shape shape = Emit(opcode, factors, attrs)[0].shape();
  const Tensor product =
      Emit(opcode, factors, attrs, {}, {shape.WithType(ProductType(s.random, shape.type))})[0];
  if (IsFloat(shape.type)) {
    s.SetBound(product, terms * (s.Bound(factors[0]) + 1) * (s.Bound(factors[1]) + 1));
  }
  return product;
}

void AddDot(Scope& s) {
  Random& random = s.random;
  const Tensor x = s.Any();
  const Dims order = random.Shuffled(Sequence(x.rank()));
  const int64_t summed = std::min<int64_t>(x.rank(), random.From({0, 1, 1, 1, 1, 1, 2, 2}));
  const int64_t batched = std::min<int64_t>(x.rank() - summed, random.From({0, 0, 0, 1, 1, 2}));
  DotAxes axes = {.lhs_batch = {order.begin(), order.begin() + batched},
                  .lhs_contracting = {order.end() - summed, order.end()}};
  const Dims batch = Pick(x.dims(), axes.lhs_batch);
  const Dims terms = Pick(x.dims(), axes.lhs_contracting);
  const int64_t rows = Product(Pick(x.dims(), axes.LhsFree(x.rank())));
  const int64_t widest = std::max<int64_t>(1, Product(batch) * std::max(rows, Product(terms)));
  const int64_t limit =
      std::min(4 * s.profile.elements / widest, kWorkPerElement * s.Room(x) / 2) + 2;
  const Dims sizes = Join(Join(batch, terms), s.AnyDims(random.From({0, 1, 1, 1, 1, 2}), limit));
  const Dims places = random.Shuffled(Sequence(std::ssize(sizes)));
  axes.rhs_batch = Pick(places, Sequence(batched));
  axes.rhs_contracting = Pick(places, Sequence(summed, batched));
  const Tensor y = s.Like({x.type(), Pick(sizes, InversePermutation(places))});
  const bool swaps = random.OneIn(3);
  Attributes attrs;
  (swaps ? axes.Swapped() : axes).WriteTo(attrs);
  s.Add(EmitProduct(s, Opcode::kDot, swaps ? y : x, swaps ? x : y, Product(terms), attrs));
}

// A matrix product with sizes of its own, which may be deep, and with an epilogue.
void AddMatmul(Scope& s) {
  Random& random = s.random;
  const int64_t depth = random.Size(std::min<int64_t>(s.profile.elements / 8 + 2, 1500));
  const Dims sizes =
      random.Sizes(2, std::min(s.profile.elements, kWorkPerElement * s.profile.elements / depth));
  const int64_t widest = 4 * s.profile.elements / depth + 1;
  const ElementType type = s.AnyType();
  const auto factor = [&](int64_t size) {
    size = std::min(size, widest);
    return random.OneIn(2) ? s.Like({type, {size, depth}})
                           : Transpose(s.Like({type, {depth, size}}), {1, 0});
  };
  const Tensor lhs = factor(sizes[0]);
  const Tensor rhs = factor(sizes[1]);
  Attributes attrs;
  DotAxes{.lhs_contracting = {1}, .rhs_contracting = {1}}.WriteTo(attrs);
  const Tensor product = EmitProduct(s, Opcode::kDot, lhs, rhs, depth, attrs);
  s.Add(random.OneIn(2) ? product : Mix(s, product, s.Like(product.shape())));
}

void AddConvolution(Scope& s) {
  Random& random = s.random;
  const int rank = random.From({2, 3, 3, 4, 4, 4, 4, 5});
  Tensor x = s.Any();
  if (x.rank() != rank) x = s.Like({x.type(), s.AnyDims(rank, s.profile.elements)});
  const auto any_axes = [&] {
    if (random.OneIn(2)) return random.Shuffled(Sequence(rank));
    return random.OneIn(2) ? Sequence(rank) : Join({0, rank - 1}, Sequence(rank - 2, 1));
  };
  const Dims input_axes = any_axes();
  const Dims kernel_axes = any_axes();
  const Dims input = Pick(x.dims(), input_axes);
  const auto any_groups = [&](int64_t size) {
    const int64_t groups = random.From<int64_t>({2, 3, 4, size});
    return size > 0 && size % groups == 0 ? groups : 1;
  };
  const int64_t feature_groups = random.OneIn(3) ? any_groups(input[1]) : 1;
  const int64_t batch_groups = feature_groups == 1 && random.OneIn(5) ? any_groups(input[0]) : 1;
  Attributes attrs = {{Attr::kInputAxes, input_axes},
                      {Attr::kKernelAxes, kernel_axes},
                      {Attr::kOutputAxes, any_axes()},
                      {Attr::kFeatureGroupCount, feature_groups},
                      {Attr::kBatchGroupCount, batch_groups}};
  const auto per_axis = [&](std::initializer_list<int64_t> options) {
    Dims values(rank - 2);
    for (int64_t& value : values) value = random.From(options);
    return values;
  };
  attrs.Set(Attr::kWindowStrides, per_axis({1, 1, 1, 2, 3}));
  attrs.Set(Attr::kPaddingLow, per_axis({0, 0, 1, 1, 2, -1}));
  attrs.Set(Attr::kPaddingHigh, per_axis({0, 0, 1, 1, 2, -1}));
  attrs.Set(Attr::kBaseDilations, per_axis({1, 1, 1, 1, 1, 2}));
  attrs.Set(Attr::kWindowDilations, per_axis({1, 1, 1, 1, 2}));
  attrs.Set(Attr::kWindowReversal, per_axis({0, 0, 0, 1}));
  Dims kernel = Join({1, input[1] / feature_groups}, per_axis({1, 2, 3, 3, 4}));
  for (int i = 2; i < rank; ++i) kernel[i] = std::min(kernel[i], input[i] + 1);
  const int64_t terms = Product(kernel);
  const int64_t groups = feature_groups * batch_groups;
  kernel[0] = groups * random.Size(std::min<int64_t>(s.Room(x) * kernel[1] / 2 + 1, 40));
  const Tensor weights = s.Like({x.type(), Pick(kernel, InversePermutation(kernel_axes))});
  s.Add(EmitProduct(s, Opcode::kConvolution, x, weights, terms, attrs));
}

void AddFft(Scope& s) {
  if (s.depth > 0) return;
  const Tensor any = s.AnyFilled(1);
  const auto kind = static_cast<FftType>(s.random.Below(4));
  const ElementType real = s.random.From({kF32, kF64});
  Tensor x = s.Bounded(Convert(any, kind == FftType::kRfft ? real : ComplexType(real)), 1000);
  const int64_t count = s.random.Between(1, std::min(x.rank(), 3));
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dims()[axis] > 600) x = SliceAxis(x, axis, 0, s.random.Size(600));
  }
  Dims lengths(x.dims().end() - count, x.dims().end());
  if (kind == FftType::kIrfft) {
    lengths.back() = std::max<int64_t>(2 * lengths.back() - s.random.Between(1, 2), 1);
  }
  s.approximate_results.push_back(
      Emit(Opcode::kFft, {x},
           {{Attr::kFftType, static_cast<int64_t>(kind)}, {Attr::kFftLength, lengths}})[0]);
}

// Matrices with so large a diagonal that either triangle is well conditioned, also with ones on the
// diagonal, and makes a positive definite matrix.
Tensor DominantMatrices(Scope& s) {
  const int64_t size = s.random.Size(s.profile.elements > 1000 ? 100 : 9);
  const Dims batch = s.AnyDims(s.random.From({0, 0, 1, 2}), 4);
  const Shape shape{s.random.From({kF32, kF32, kF64, kC64, kC128}), Join(batch, {size, size})};
  const Shape grid = shape.WithType(kI32);
  const Tensor diagonal =
      Eq(Iota(s.builder, grid, shape.rank() - 1), Iota(s.builder, grid, shape.rank() - 2));
  const Tensor small = s.Bounded(s.Like(shape), Scope::kSmall);
  return Select(diagonal, Splat(s.builder, shape, 2), small * (1.0 / (size > 8 ? 1024 : 64)));
}

void AddCholesky(Scope& s) {
  if (s.depth > 0) return;
  s.approximate_results.push_back(
      Emit(Opcode::kCholesky, {DominantMatrices(s)}, {{Attr::kLower, s.random.Below(2)}})[0]);
}

void AddTriangularSolve(Scope& s) {
  if (s.depth > 0) return;
  const Tensor a = DominantMatrices(s);
  const bool on_left = s.random.OneIn(2);
  Shape shape = a.shape();
  shape.dims[a.rank() - (on_left ? 1 : 2)] = s.random.Size(20);
  s.approximate_results.push_back(Emit(Opcode::kTriangularSolve,
                                       {a, s.Bounded(s.Like(shape), 1000)},
                                       {{Attr::kLeftSide, on_left},
                                        {Attr::kLower, s.random.Below(2)},
                                        {Attr::kUnitDiagonal, s.random.Below(2)},
                                        {Attr::kTransposeA, s.random.Below(3)}})[0]);
}

}  // namespace

const Recipes& AlgebraRecipes() {
  static const Recipes recipes = {
      AddDot,         AddDot,         AddDot,    AddDot,         AddDot,
      AddMatmul,      AddMatmul,      AddMatmul, AddConvolution, AddConvolution,
      AddConvolution, AddConvolution, AddFft,    AddCholesky,    AddTriangularSolve};
  return recipes;
}

}  // namespace tenon::test
