#include "core/passes/totals/wide_totals.h"

#include <algorithm>

#include "core/ir/reducer.h"
#include "core/ir/rewrite.h"
#include "core/passes/expand/expansions.h"
#include "core/passes/split/parts.h"
#include "core/passes/totals/scaled.h"
#include "core/target/accuracy.h"

namespace tenon {
namespace {

// A long row of factors is dealt to this many totals, which fill a vector or a few.
constexpr int64_t kDealtTotals = 16;
constexpr int64_t kLeastDealtRow = 8 * kDealtTotals;
// Down a column, only so many rows that lie far apart are fetched ahead.
constexpr int64_t kLeastWideRow = 256;
constexpr int64_t kWideRowsAtOnce = 32;

// The product of so many f32 factors, subnormal ones too, is a normal f64.
constexpr int64_t kFactorsPerF64 = 6;

bool SeesBits(const Op& op) {
  return op.opcode == Opcode::kBitcast || op.opcode == Opcode::kNextAfter ||
         op.opcode == Opcode::kConstant || op.opcode == Opcode::kCustomCall ||
         op.opcode == Opcode::kClaim;
}

// Rebuilds regions with f32 in place of some narrow types.
class Retyper {
 public:
  explicit Retyper(std::vector<ElementType> types) : types_(std::move(types)) {}

  Region Retype(Builder& parent, const Graph& region) const {
    return MakeRegion(parent, Wide(ShapesOf(region.parameters)), [&](const Tensors& parameters) {
      Builder& builder = *parameters[0].builder;
      ValueMap map(region);
      map.Set(region.parameters, ToValues(parameters));
      for (const auto& op : region.ops) {
        if (op->opcode == Opcode::kParameter) continue;
        builder.set_location(op->location);
        const Values operands = map.Of(op->operands);
        map.Set(op->results(), SeesBits(*op) ? AddNarrow(builder, *op, operands)
                                             : AddWide(builder, *op, operands));
      }
      return ToTensors(builder, map.Of(region.results));
    });
  }

 private:
  ElementType Wide(ElementType type) const {
    return IsNarrowFloat(type) && std::ranges::count(types_, type) > 0 ? ElementType::kF32 : type;
  }

  Shapes Wide(Shapes shapes) const {
    for (Shape& shape : shapes) shape.type = Wide(shape.type);
    return shapes;
  }

  Values AddWide(Builder& builder, Op op, const Values& operands) const {
    op.operands = operands;
    op.shapes = Wide(op.shapes);
    for (Region& inner : op.regions) {
      if (!inner->parameters.empty()) inner = Retype(builder, *inner);
    }
    // A branch without parameters has stayed narrow.
    if (op.opcode == Opcode::kCase && operands.size() == 1) op.shapes.clear();
    return Widened(builder, builder.Add(std::move(op)));
  }

  Values AddNarrow(Builder& builder, const Op& op, Values operands) const {
    for (size_t i = 0; i < operands.size(); ++i) {
      operands[i] = Convert({operands[i], &builder}, op.operands[i].type());
    }
    return Widened(builder, builder.Clone(op, operands));
  }

  Values Widened(Builder& builder, Values values) const {
    for (Value& value : values) value = Convert({value, &builder}, Wide(value.type()));
    return values;
  }

  const std::vector<ElementType> types_;
};

Region ScaledProductReducer(Builder& builder, const std::vector<ElementType>& types) {
  Shapes scalars;
  for (size_t i = 0; i < 2 * types.size(); ++i) scalars.push_back({types[i % types.size()], {}});
  return MakeRegion(builder, scalars, [&](std::span<const Tensor> parts) {
    return (Scaled::FromParts(parts.first(types.size())) *
            Scaled::FromParts(parts.last(types.size())))
        .Parts();
  });
}

bool IsOne(Value x) {
  const Literal* literal = ConstantOf(x);
  return literal != nullptr && *literal == Literal::Splat(x.shape(), 1);
}

// The initial value counts, unless it is 1.
int64_t CountTerms(Opcode opcode, const Tensors& operands, const Attributes& attrs) {
  const Dims& dims = operands[0].dims();
  if (opcode == Opcode::kCumulative) return dims[attrs.Int(Attr::kDimension)];
  return (IsOne(operands.back()) ? 0 : 1) + Product(opcode == Opcode::kReduce
                                                        ? Pick(dims, attrs.Ints(Attr::kDimensions))
                                                        : attrs.Ints(Attr::kWindowDimensions));
}

}  // namespace

WideTotals::WideTotals(Builder& builder, const Region& reducer, int64_t terms) : reducer_(reducer) {
  for (const Value result : reducer->results) types_.push_back(result.type());
  // Two factors have only one order.
  if (terms > 2 && IsInexactProduct(*reducer)) {
    scaled_types_ = Scaled::PartTypes(types_[0], terms);
    reducer_ = ScaledProductReducer(builder, scaled_types_);
  } else if (std::ranges::any_of(types_, IsNarrowFloat) && RoundsTotals(*reducer)) {
    reducer_ = Retyper(types_).Retype(builder, *reducer);
  }
  differs_ = reducer_ != reducer;
}

Tensors WideTotals::Widen(Tensors arrays) const {
  if (!differs_) return arrays;
  for (Tensor& x : arrays) x = Widened(x);
  for (size_t i = 1; i < scaled_types_.size(); ++i) {
    arrays.push_back(Splat(*arrays[0].builder, {scaled_types_[i], arrays[0].dims()}, 0));
  }
  return arrays;
}

Tensors WideTotals::Narrow(Tensors totals) const {
  if (is_scaled()) totals = {Scaled::FromParts(totals).Rounded()};
  for (size_t i = 0; i < types_.size(); ++i) totals[i] = Convert(totals[i], types_[i]);
  return totals;
}

Tensors WideTotals::Reduce(const Tensors& inputs, const Tensors& initial, const Dims& axes) const {
  const Shape& shape = inputs[0].shape();
  if (!is_scaled() || axes.empty() || shape.elements() == 0 || shape.rank() == kMaxRank) {
    return Emit(Opcode::kReduce, Join(Widen(inputs), Widen(initial)), {{Attr::kDimensions, axes}},
                {reducer_});
  }
  Tensors totals = MultiplyInAnyOrder(inputs[0], axes);
  if (IsOne(initial[0])) return totals;
  const Tensor first = initial[0].rank() > 0 ? initial[0] : Broadcast(initial[0], totals[0].dims());
  return ApplyToElements(*reducer_, Join(Widen({first}), totals));
}

// Kernels keep the order of a reducer that they do not know, which along a row costs a strided
// read. As columns of neighbouring factors, the row is read as it lies.
Tensors WideTotals::MultiplyInAnyOrder(Tensor factors, const Dims& axes) const {
  const int64_t axis = MergedAxis(axes);
  factors = MergeAxes(factors, axes);
  const int64_t length = factors.dims()[axis];
  if (length < kLeastDealtRow || Product(std::span(factors.dims()).subspan(axis + 1)) > 1) {
    return MultiplyAlong(Widen({factors}), axis);
  }
  const int64_t rounds = length / kDealtTotals;
  const int64_t covered = rounds * kDealtTotals;
  const Tensor dealt = SplitAxis(SliceAxis(factors, axis, 0, covered), axis, rounds);
  Tensors totals = MultiplyAlong(MultiplyAlong(Widen({dealt}), axis), axis);
  if (covered == length) return totals;
  const Tensors rest = MultiplyAlong(Widen({SliceAxis(factors, axis, covered, length)}), axis);
  return ApplyToElements(*reducer_, Join(totals, rest));
}

Tensors WideTotals::MultiplyAlong(const Tensors& totals, int64_t axis) const {
  const Dims& dims = totals[0].dims();
  const bool has_wide_rows = Product(std::span(dims).subspan(axis + 1)) >= kLeastWideRow;
  const int64_t parts = has_wide_rows ? std::max<int64_t>(1, dims[axis] / kWideRowsAtOnce)
                                      : PartsForShortChains(dims[axis], Product(dims) / dims[axis],
                                                            /*reduces_last_axis=*/false);
  const Tensor one = Splat(*totals[0].builder, {types_[0], {}}, 1);
  return ReduceInParts(Join(totals, Widen({one})), reducer_, {axis}, parts);
}

Tensors EmitWideReduction(Opcode opcode, const Tensors& operands, const Attributes& attrs,
                          const Region& reducer) {
  const WideTotals wide(*operands[0].builder, reducer, CountTerms(opcode, operands, attrs));
  if (!wide.differs()) return Emit(opcode, operands, attrs, {reducer});
  const auto middle = operands.begin() + std::ssize(reducer->results);
  const Tensors inputs(operands.begin(), middle);
  const Tensors initial(middle, operands.end());
  if (opcode == Opcode::kReduce) {
    return wide.Narrow(wide.Reduce(inputs, initial, attrs.Ints(Attr::kDimensions)));
  }
  const Tensors arrays = wide.Widen(inputs);
  return wide.Narrow(Emit(opcode, initial.empty() ? arrays : Join(arrays, wide.Widen(initial)),
                          attrs, {wide.reducer()}));
}

// Only the product of each few factors needs its exponent taken apart.
std::optional<Tensors> MultiplyInF64(const Op& op, const Tensors& operands, const Target& target) {
  const ElementType type = op.shape().type;
  const Dims& axes = op.attrs.Ints(Attr::kDimensions);
  if (op.opcode != Opcode::kReduce || !IsInexactProduct(*op.regions[0]) || !target.has_f64 ||
      target.is_gpu() || ComponentType(type) == ElementType::kF64 ||
      operands[0].rank() == kMaxRank || CountTerms(op.opcode, operands, op.attrs) <= 2) {
    return std::nullopt;
  }
  const ElementType wide_type = IsComplex(type) ? ElementType::kC128 : ElementType::kF64;
  const Tensor factors = MergeAxes(operands[0], axes);
  const int64_t axis = MergedAxis(axes);
  const auto piece = [&](int64_t start, int64_t size) {
    return Convert(SliceAxis(factors, axis, start, start + size), wide_type);
  };
  const int64_t groups = factors.dims()[axis] / kFactorsPerF64;
  Tensor rest = Broadcast(Convert(operands[1], wide_type), op.shape().dims);
  for (int64_t i = groups * kFactorsPerF64; i < factors.dims()[axis]; ++i) {
    rest = rest * Reshape(piece(i, 1), op.shape().dims);
  }
  if (groups == 0) return Tensors{Convert(rest, type)};
  Tensor grouped = piece(0, groups);
  for (int64_t i = 1; i < kFactorsPerF64; ++i) grouped = grouped * piece(i * groups, groups);
  const WideTotals wide(*rest.builder, MakeReducer(*rest.builder, Opcode::kMultiply, wide_type),
                        factors.dims()[axis]);
  return Tensors{Convert(wide.Narrow(wide.Reduce({grouped}, {rest}, {axis}))[0], type)};
}

}  // namespace tenon
