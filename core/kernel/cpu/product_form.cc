#include "core/kernel/cpu/product_form.h"

#include <algorithm>

#include "core/kernel/emit/product.h"
#include "core/target/products.h"

namespace tenon::cpu {
namespace {

enum class Side : uint8_t { kRows, kColumns, kDepth };

struct LimitOfSide {
  Side side;
  Index count;
};

// Nothing, unless the loop is the outermost of those that make up one side.
std::optional<LimitOfSide> SideOf(Nest& nest, const std::optional<Limit>& limit) {
  if (!limit) return std::nullopt;
  const Loops& loops = nest.evaluator.LoopsFor(*nest.hero);
  const ProductAxes axes(loops);
  const std::optional<Limit> of_depth = limit->After(nest.hero->shape().rank());
  const int64_t axis = of_depth ? of_depth->axis : limit->axis;
  const Side side = of_depth ? Side::kDepth : axes.rows[axis] > 1 ? Side::kRows : Side::kColumns;
  const Dims dims = of_depth              ? TripsOf(loops, Loop::Role::kReduced)
                    : side == Side::kRows ? axes.rows
                                          : axes.columns;
  if (dims[axis] == 1 || Product(std::span(dims).first(axis)) > 1) return std::nullopt;
  return LimitOfSide{side, limit->count * RowMajorStrides(dims)[axis]};
}

}  // namespace

LiveSizes::LiveSizes(Nest& nest, const Form& form) : m(form.m), n(form.n), k(form.k) {
  const std::optional<LimitOfSide> filled = SideOf(nest, LimitOfHero(nest));
  const std::optional<LimitOfSide> limit = filled ? filled : SideOf(nest, LimitOfResults(nest));
  if (!limit) return;
  if (limit->side == Side::kDepth) {
    k = nest.emitter.math.DivMod(limit->count + (form.factors - 1), form.factors).first;
  } else {
    ((limit->side == Side::kRows) != form.transposed ? m : n) = limit->count;
    has_zeros = filled.has_value();
  }
}

void SkipFill(Nest& nest) {
  if (SideOf(nest, LimitOfHero(nest))) nest.evaluator.IgnoreFill(FilledOperandOf(*nest.hero));
}

Form::Form(const Op& product, bool transposed)
    : ProductSizes(ProductSizesOf(product)),
      transposed(transposed),
      factors(FactorsPerStep(product)),
      terms(k) {
  if (transposed) std::swap(m, n);
  k = CeilDiv(terms, factors);
}

bool IsContiguousInDepth(const Nest& nest, bool lhs, const Form& sizes) {
  const auto read_vector = [&](Nest& copy, bool along_depth) {
    Emitter& emitter = copy.emitter;
    const int lanes = emitter.LanesFor(copy.hero->shape().type);
    const auto position = [&](int argument, int64_t size, bool is_vector) {
      const int used = is_vector ? static_cast<int>(std::min<int64_t>(lanes, size)) : 1;
      return emitter.math.Variable(emitter.code.Argument(argument), {0, size / used - 1}) * used +
             emitter.math.Lane(used);
    };
    const Index step = position(0, sizes.terms, along_depth);
    const Index other = position(1, lhs ? sizes.m : sizes.n, !along_depth);
    Matrices matrices(copy, sizes.transposed);
    emitter.code.Store(copy.results[0].handle, emitter.code.Int(0),
                       lhs ? matrices.Lhs(0, other, step) : matrices.Rhs(0, step, other));
  };
  const auto price = [&](bool along_depth) {
    return EmitTrial(nest, [&](Nest& copy) { read_vector(copy, along_depth); }).instructions;
  };
  return price(true) < price(false);
}

bool CanReadLhsInPlace(const Nest& nest, const Form& sizes) {
  if (sizes.factors > 1) return false;
  bool in_place = false;
  EmitTrial(nest, [&](Nest& copy) {
    const auto any = [&](int argument, int64_t size) {
      return copy.emitter.math.Variable(copy.emitter.code.Argument(argument), {0, size - 1});
    };
    Matrices matrices(copy, sizes.transposed);
    if (!matrices.LocateLhs(0, 0, 0)) return;
    const auto offset = [&](const Index& batch, const Index& row, const Index& step) {
      return matrices.LocateLhs(batch, row, step)->offset;
    };
    const Index batch = any(0, sizes.batch);
    const Index row = any(1, sizes.m);
    const Index step = any(2, sizes.k);
    const bool is_separable =
        offset(batch, row, step) - offset(batch, row, 0) == offset(0, 0, step) - offset(0, 0, 0);
    const int64_t stride = (offset(0, 0, 1) - offset(0, 0, 0)).constant;
    const int64_t bytes = ByteSize(copy.hero->shape().type);
    const bool is_local = std::abs(stride) * bytes <= kCacheLine ||
                          sizes.k <= copy.emitter.target.tuning.max_strided_depth ||
                          (stride * bytes % kConflictingStride != 0 &&
                           (copy.hero->opcode == Opcode::kConvolution ||
                            sizes.m * sizes.k * bytes <= kSmallMatrixBytes));
    in_place = is_separable && is_local;
  });
  return in_place;
}

// Packing the right matrix pays off only over many rows. With few, and a right matrix that could be
// read where it lies, the transposed product packs the small operand instead.
Form ChooseForm(const Nest& nest) {
  const Form plain(*nest.hero, /*transposed=*/false);
  const Form other(*nest.hero, /*transposed=*/true);
  const bool is_flat = nest.hero->opcode == Opcode::kDot && !IsPacked(nest.hero->operands[1]) &&
                       plain.m <= nest.emitter.target.tuning.max_few_rows &&
                       plain.n >= 2 * plain.m && plain.k >= kMinLongDepth;
  return is_flat && IsContiguousInDepth(nest, /*lhs=*/false, plain) &&
                 CanReadLhsInPlace(nest, other)
             ? other
             : plain;
}

}  // namespace tenon::cpu
