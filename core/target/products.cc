#include "core/target/products.h"

#include <algorithm>
#include <limits>

namespace tenon::cpu {

int LanesOf(ElementType type, const Target& target) {
  return std::max(1, target.vector_bytes / std::max(4, ByteSize(type)));
}

std::optional<TenonDotKind> ChooseDotKind(const Op& dot, ElementType lhs, ElementType rhs,
                                          const Target& target) {
  constexpr int64_t kLeastSide = 16;
  if (dot.opcode != Opcode::kDot || target.dot_kinds == 0 || target.is_gpu() ||
      target.vector_bytes == 0 || BitWidth(dot.shape().type) > 32) {
    return std::nullopt;
  }
  const ProductSizes sizes = ProductSizesOf(dot);
  if (std::min({sizes.m, sizes.n, sizes.k}) < kLeastSide) return std::nullopt;
  const auto suits = [&](TenonDotKind kind, const auto& fits) {
    return (target.dot_kinds >> kind & 1) != 0 && fits(lhs) && fits(rhs);
  };
  if (IsFloat(dot.shape().type)) {
    const bool may_flush = dot.attrs.Enum<Precision>(Attr::kPrecision) != Precision::kHighest;
    const auto is_bf16 = [](ElementType type) { return type == ElementType::kBF16; };
    return may_flush && suits(TENON_DOT_BF16, is_bf16) ? std::optional(TENON_DOT_BF16)
                                                       : std::nullopt;
  }
  const auto fits_byte = [](ElementType type) { return IsInteger(type) && BitWidth(type) <= 8; };
  const auto fits_i16 = [&](ElementType type) {
    return type == ElementType::kI16 || fits_byte(type);
  };
  if (!IsInteger(dot.shape().type)) return std::nullopt;
  if (suits(TENON_DOT_U8_I8, fits_byte)) return TENON_DOT_U8_I8;
  return suits(TENON_DOT_I16, fits_i16) ? std::optional(TENON_DOT_I16) : std::nullopt;
}

std::optional<TenonDotKind> DotKindOf(const Op& product) {
  const ElementType type = product.operands[0].type();
  if (type == product.shape().type) return std::nullopt;
  if (type == ElementType::kBF16) return TENON_DOT_BF16;
  return type == ElementType::kI16 ? TENON_DOT_I16 : TENON_DOT_U8_I8;
}

TileShape ChooseTileShape(const Op& product, const ProductSizes& sizes, const Target& target,
                          const std::function<double(const TileShape&)>& weight) {
  // Pairs may need a register for their products, before those are added.
  const int spare_registers = DotKindOf(product) == TENON_DOT_I16 ? 2 : 1;
  TileShape best{};
  double least = std::numeric_limits<double>::infinity();
  for (const int rows : {6, 4, 8, 3, 7, 5}) {
    for (const int vectors : {4, 2, 3, 1}) {
      const TileShape tile{rows, vectors, LanesOf(product.shape().type, target)};
      const int sums = rows * vectors;
      if (sums + vectors + spare_registers > target.vector_registers ||
          tile.columns() > TENON_MAX_LANES) {
        continue;
      }
      // Issue slots for one step: its multiply-adds, their latency, or its loads, plus a little
      // for the loads in any case, since they do not always hit the first cache.
      const double loads = rows + vectors + 1;
      const double step = std::max({1.0 * sums, 9.0, loads}) + 0.1 * loads;
      const double cost =
          step * static_cast<double>(CeilDiv(sizes.m, rows) * CeilDiv(sizes.n, tile.columns())) *
          (weight ? weight(tile) : 1);
      if (cost < least) {
        least = cost;
        best = tile;
      }
    }
  }
  return best;
}

int ColumnsOfKeptPanels(const Op& product, ProductSizes sizes, const Target& target) {
  // Batches and lengths are mostly multiples of eight, so the width should suit those best.
  constexpr int64_t kUsualRows = 64;
  if (product.opcode == Opcode::kDot) sizes.m = kUsualRows;
  return ChooseTileShape(product, sizes, target).columns();
}

bool LiesAlongDepth(const Op& product, int operand) {
  return std::ranges::none_of(LoopsOf(product), [&](const Loop& loop) {
    const Loop::Walk* walk = loop.WalkOf(operand);
    return loop.role == Loop::Role::kFree && walk &&
           walk->axis == product.operands[operand].rank() - 1;
  });
}

std::optional<Dims> OrderForSmallerOperand(const Op& product) {
  constexpr int64_t kLeastUses = 16;
  const ProductSizes sizes = ProductSizesOf(product);
  const int larger = LargerOperand(sizes);
  if (std::max(sizes.m, sizes.n) < kLeastUses || !LiesAlongDepth(product, larger)) {
    return std::nullopt;
  }
  const Dims& dims = product.operands[1 - larger].dims();
  Dims axes_of_larger(dims.size(), -1);
  for (const Loop& loop : LoopsOf(product)) {
    if (loop.role != Loop::Role::kReduced || loop.trips == 1) continue;
    axes_of_larger[loop.WalkOf(1 - larger)->axis] = loop.WalkOf(larger)->axis;
  }
  Dims order = Sequence(std::ssize(dims));
  std::ranges::stable_sort(order, {}, [&](int64_t axis) { return axes_of_larger[axis]; });
  const bool follows_already = order.empty() || RowMajorStrides(dims)[order.back()] == 1;
  return follows_already ? std::nullopt : std::optional(order);
}

}  // namespace tenon::cpu
