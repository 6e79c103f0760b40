#include "core/passes/packing/layouts.h"

#include "core/target/products.h"
#include "core/target/winograd.h"

namespace tenon {
namespace {

// Makes an axis two, of which the second has `size` elements.
Tensor CutAxis(Tensor x, int64_t axis, int64_t size) {
  Dims dims = x.dims();
  const int64_t missing = RoundUp(dims[axis], size) - dims[axis];
  dims[axis] = CeilDiv(dims[axis], size);
  dims.insert(dims.begin() + axis + 1, size);
  return Reshape(missing > 0 ? PadAxisWithZeros(x, axis, 0, missing) : x, dims);
}

}  // namespace

Tensor PackPanels(const Op& product, Tensor rhs, int64_t columns) {
  const Loops loops = LoopsOf(product);
  Dims batch, depth, free;
  for (const Loop& loop : loops) {
    const Loop::Walk* walk = loop.WalkOf(1);
    if (walk == nullptr) continue;
    const bool is_batch = loop.WalkOf(0) != nullptr;
    (loop.role == Loop::Role::kReduced ? depth : is_batch ? batch : free).push_back(walk->axis);
  }
  const ProductSizes sizes = ProductSizesOf(product);
  const Tensor matrices =
      Reshape(Transpose(rhs, Join(Join(batch, depth), free)), {sizes.batch, sizes.k, sizes.n});
  const Tensor cut = CutAxis(CutAxis(matrices, 2, columns), 1, cpu::FactorsPerStep(product));
  return Transpose(cut, {0, 3, 1, 4, 2});
}

Tensor PackWinogradWeights(const Op& convolution, Tensor kernel, int64_t columns) {
  const Dims axes = ConvAxes::Of(convolution).kernel;
  const ProductSizes sizes = winograd::SizesOf(convolution);
  const Tensor by_tap =
      Reshape(Transpose(kernel, Pick(axes, {2, 3, 1, 0})), {winograd::kWeights, sizes.k, sizes.n});
  const Tensor panels = Transpose(CutAxis(by_tap, 2, columns), {2, 0, 1, 3});
  Tensors taps;
  for (int64_t tap = 0; tap < winograd::kWeights; ++tap)
    taps.push_back(SliceAxis(panels, 1, tap, tap + 1));
  const Tensors points = winograd::PointsOfWeights<Tensor>(taps);
  // Selects keep all points in one small loop, which compiles far faster than a concatenation.
  Dims dims = panels.dims();
  dims[1] = winograd::kPoints;
  const Tensor number = Iota(*kernel.builder, {ElementType::kI32, dims}, 1);
  Tensor all = Splat(*kernel.builder, {kernel.type(), dims}, 0);
  for (int point = 0; point < winograd::kPoints; ++point) {
    all = Select(Eq(number, point), Broadcast(points[point], dims, Sequence(4)), all);
  }
  return all;
}

Tensor PackNibbles(Tensor x, int64_t lanes) {
  const Tensor bits = Convert(Bitcast(Flat(x), ElementType::kU4), ElementType::kU16);
  const Tensor groups = CutAxis(CutAxis(bits, 0, cpu::kNibblesPerWord * lanes), 1, lanes);
  Tensor words = SliceAxis(groups, 1, 0, 1);
  for (int i = 1; i < cpu::kNibblesPerWord; ++i) {
    words = words | Shift(Opcode::kShiftLeft, SliceAxis(groups, 1, i, i + 1), 4 * i);
  }
  return Reshape(words, {groups.dims()[0], lanes});
}

}  // namespace tenon
