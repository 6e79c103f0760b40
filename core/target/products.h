// What passes and a CPU's schedules agree on about products.
//
// The copy that a tenon.packed offers is laid out for its reader:
// - A tiled product's right matrices are [batch, panel, step, column, factor]. A panel is as wide
// as
//   a tile, and a step has the factors that one dot instruction takes, or else one.
// - Winograd's weights are [panel, point, step, column], as winograd.h transforms them.
// - 4-bit integers are u16 [group, lane]. Elements follow one another along the lanes of a group,
//   first in the lowest four bits of each, then in the next four.
// All are filled up with zeros.
#pragma once

#include <functional>
#include <optional>

#include "c_api/tenon_kernel.h"
#include "core/ir/loops.h"
#include "core/target/target.h"

namespace tenon::cpu {

inline constexpr int kNibblesPerWord = 4;

inline bool IsPacked(Value value) { return value.op->opcode == Opcode::kPacked; }
inline bool PacksNibbles(const Op& op) {
  return op.opcode == Opcode::kPacked && BitWidth(op.shape().type) == 4;
}

// How many elements of this type fill a vector register.
int LanesOf(ElementType type, const Target& target);

// The instruction that would speed up a dot whose factors fit these types, if there is one.
std::optional<TenonDotKind> ChooseDotKind(const Op& dot, ElementType lhs, ElementType rhs,
                                          const Target& target);
// For a legalized product. It has a kind if its operands are narrower than its result.
std::optional<TenonDotKind> DotKindOf(const Op& product);
inline int FactorsPerStep(const Op& product) {
  return ByteSize(product.shape().type) / ByteSize(product.operands[0].type());
}

// A block of a product's result that stays in registers.
struct TileShape {
  int rows;
  int vectors;
  int lanes;  // Of each vector.

  int columns() const { return vectors * lanes; }
  int size() const { return rows * columns(); }
};

// The shape that wastes the least on a matrix of `sizes`, after `weight` has scaled each one's
// cost.
TileShape ChooseTileShape(const Op& product, const ProductSizes& sizes, const Target& target,
                          const std::function<double(const TileShape&)>& weight = nullptr);

// The width of the panels of a copy that is kept between runs. A dot's ignores its number of rows,
// so that programs for other batches and lengths read the same copy. A convolution's suits its
// image.
int ColumnsOfKeptPanels(const Op& product, ProductSizes sizes, const Target& target);

// Whether vectors of the operand can only run along the depth.
bool LiesAlongDepth(const Op& product, int operand);

// The operand that has the product's longer side.
inline int LargerOperand(const ProductSizes& sizes) { return sizes.m <= sizes.n ? 1 : 0; }

// For a product that reads its larger operand along the depth: the order of axes in which the other
// would follow it, if that repays a copy.
std::optional<Dims> OrderForSmallerOperand(const Op& product);

}  // namespace tenon::cpu
