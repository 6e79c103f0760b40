#include "core/passes/calls/dots.h"

#include <algorithm>

#include "core/ir/loops.h"
#include "core/target/matrix_units.h"

namespace tenon {
namespace {

// Shorter sums are bound by memory even in f32, so tf32 would only cost them digits.
constexpr int64_t kLeastTf32Depth = 64;
// To move an operand is a small part of a product that uses each of its elements this often.
constexpr int64_t kLeastUsesOfMovedOperand = 256;

// The stride of `axes` taken as one, if in that order they are adjacent in memory.
std::optional<int64_t> JointStride(const Dims& dims, const Dims& axes) {
  std::optional<int64_t> stride;
  for (const int64_t axis : axes) {
    if (dims[axis] == 1) continue;
    const int64_t own = Product(Dims(dims.begin() + axis + 1, dims.end()));
    if (stride && *stride != own * dims[axis]) return std::nullopt;
    stride = own;
  }
  return stride.value_or(0);
}

// Sees `x` as a batch of matrices, transposing it first only if it must.
TenonMatrixStrides AsMatrices(Tensor& x, const Dims& batch, const Dims& rows, const Dims& columns) {
  const Dims dims = x.dims();
  const std::optional<int64_t> batch_stride = JointStride(dims, batch);
  std::optional<int64_t> row_stride = JointStride(dims, rows);
  std::optional<int64_t> column_stride = JointStride(dims, columns);
  const int64_t height = Product(Pick(dims, rows));
  const int64_t width = Product(Pick(dims, columns));
  // A single row or column has no stride of its own, and gets one that a library accepts.
  if (width == 1) column_stride = row_stride == 1 ? height : 1;
  if (height == 1) row_stride = column_stride == 1 ? width : 1;
  if (batch_stride && row_stride && column_stride && (*row_stride == 1 || *column_stride == 1)) {
    return {*batch_stride, *row_stride, *column_stride};
  }
  // A transpose that keeps the last axis is only a copy of rows.
  if (!rows.empty() && rows.back() == x.rank() - 1) {
    x = Transpose(x, Join(batch, Join(columns, rows)));
    return {height * width, 1, height};
  }
  x = Transpose(x, Join(batch, Join(rows, columns)));
  return {height * width, width, 1};
}

// The order of the contracting axes is free, so the larger operand gets the one that it has.
DotAxes InMemoryOrder(const Op& dot) {
  DotAxes axes = DotAxes::Of(dot);
  const bool is_lhs_larger =
      dot.operands[0].shape().elements() >= dot.operands[1].shape().elements();
  const Dims& leader = is_lhs_larger ? axes.lhs_contracting : axes.rhs_contracting;
  Dims order = Sequence(std::ssize(leader));
  std::ranges::sort(order, {}, [&](int64_t i) { return leader[i]; });
  axes.lhs_contracting = Pick(axes.lhs_contracting, order);
  axes.rhs_contracting = Pick(axes.rhs_contracting, order);
  return axes;
}

// The array of 16-bit floats that `x` widens to f32, or else `x`.
Tensor Narrowest(Tensor x) {
  const bool widens = x.op->opcode == Opcode::kConvert && x.type() == ElementType::kF32 &&
                      Has16Bits(x.op->operands[0].type());
  return widens ? Tensor{x.op->operands[0], x.builder} : x;
}

Tensors FactorsOf(const Tensors& operands) {
  const Tensors narrow = {Narrowest(operands[0]), Narrowest(operands[1])};
  return narrow[0].type() == narrow[1].type() ? narrow : operands;
}

// The columns of a convolution are the features of one group, which no batch changes.
bool HasTwoMatrices(const Op& product) {
  if (product.opcode == Opcode::kConvolution) return ProductSizesOf(product).n > 1;
  const DotAxes axes = DotAxes::Of(product);
  return !axes.LhsFree(product.operands[0].rank()).empty() &&
         !axes.RhsFree(product.operands[1].rank()).empty();
}

// Matrix units want narrow factors so.
std::optional<ProductOffer> WithDepthLast(ProductOffer offer, const Tensors& factors,
                                          const DotAxes& axes) {
  TenonClaim& claim = offer.claim;
  if (claim.lhs.column == 1 && claim.rhs.row == 1) return std::nullopt;
  if (claim.lhs.column != 1) {
    if (claim.columns < kLeastUsesOfMovedOperand) return std::nullopt;
    offer.operands[0] = Transpose(
        factors[0],
        Join(axes.lhs_batch, Join(axes.LhsFree(factors[0].rank()), axes.lhs_contracting)));
    claim.lhs = {claim.rows * claim.depth, claim.depth, 1};
  }
  if (claim.rhs.row != 1) {
    if (claim.rows < kLeastUsesOfMovedOperand) return std::nullopt;
    offer.operands[1] = Transpose(
        factors[1],
        Join(axes.rhs_batch, Join(axes.RhsFree(factors[1].rank()), axes.rhs_contracting)));
    claim.rhs = {claim.columns * claim.depth, 1, claim.depth};
  }
  return offer;
}

std::vector<ProductOffer> OffersWith(const Op& op, const Tensors& factors) {
  ProductOffer offer = {SizesOfProduct(op), factors, Sequence(op.shape().rank())};
  TenonClaim& claim = offer.claim;
  if (!SetTypes(op, factors[0].type(), factors[1].type(), claim)) return {};
  const DotAxes axes = InMemoryOrder(op);
  claim.lhs = AsMatrices(offer.operands[0], axes.lhs_batch, axes.LhsFree(factors[0].rank()),
                         axes.lhs_contracting);
  claim.rhs = AsMatrices(offer.operands[1], axes.rhs_batch, axes.rhs_contracting,
                         axes.RhsFree(factors[1].rank()));
  std::vector offers = {offer};
  if (claim.op == TENON_CLAIM_DOT) return offers;
  if (std::optional<ProductOffer> moved = WithDepthLast(offer, factors, axes))
    offers.push_back(*moved);
  return offers;
}

}  // namespace

// A batch of examples may stand in a dot's batch, rows or columns, so none of their sizes counts.
bool TakesTf32(const Op& op, const Tensors& operands, bool allow_tf32) {
  if (!IsProduct(op) || op.shape().type == ElementType::kF64) return false;
  const auto precision = op.attrs.Enum<Precision>(Attr::kPrecision);
  const bool is_allowed =
      precision == Precision::kHigh || (precision == Precision::kDefault && allow_tf32);
  const auto is_single = [](Tensor x) { return x.type() == ElementType::kF32; };
  return is_allowed && HasTwoMatrices(op) && ProductSizesOf(op).k >= kLeastTf32Depth &&
         std::ranges::all_of(FactorsOf(operands), is_single);
}

Tensor RoundToTf32(Tensor x) { return Convert(Convert(x, ElementType::kTF32), ElementType::kF32); }

std::vector<ProductOffer> OffersOfDot(const Op& op, const Tensors& operands) {
  const Tensors bytes = {{BytesBehind(operands[0]), operands[0].builder},
                         {BytesBehind(operands[1]), operands[1].builder}};
  std::vector<ProductOffer> offers;
  if (bytes[0].type() != operands[0].type() && bytes[1].type() != operands[1].type())
    offers = OffersWith(op, bytes);
  const Tensors factors = gpu::NeedsIeeeSums(op) ? operands : FactorsOf(operands);
  for (const ProductOffer& offer : OffersWith(op, factors)) offers.push_back(offer);
  return offers;
}

}  // namespace tenon
