#include "core/import/scaled_dot.h"

#include <algorithm>

#include "core/import/import_attributes.h"
#include "core/import/translations.h"
#include "core/ir/tensor.h"

namespace tenon::source {
namespace {

// Along one axis. A block comes in runs of `step` elements, which start `stride` apart; the runs of
// the next blocks fill the gaps.
struct ScaleBlocks {
  int64_t size;
  int64_t step;
  int64_t stride;
};

Dims WithAxisAs(Dims dims, int64_t axis, const Dims& parts) {
  dims.insert(dims.erase(dims.begin() + axis), parts.begin(), parts.end());
  return dims;
}

// The entry of a list that has one for each axis, or 0 if the list is left out.
absl::StatusOr<int64_t> EntryOf(const Dictionary& config, absl::string_view name, int64_t axis) {
  const Attribute* list = Find(config, name);
  TENON_ASSIGN_OR_RETURN(const Dims entries, list ? IntsOf(*list, name) : Dims());
  if (entries.empty()) return 0;
  if (axis < std::ssize(entries) && entries[axis] >= 0) return entries[axis];
  return InvalidArgument("expected ", name, " to have a size for each axis");
}

absl::StatusOr<ScaleBlocks> BlocksOf(const Dictionary& config, int64_t axis, int64_t length,
                                     int64_t scale_count) {
  TENON_ASSIGN_OR_RETURN(int64_t size, EntryOf(config, "block_sizes", axis));
  TENON_ASSIGN_OR_RETURN(const int64_t step, EntryOf(config, "steps", axis));
  TENON_ASSIGN_OR_RETURN(const int64_t stride, EntryOf(config, "strides", axis));
  if (size == 0 && scale_count > 0 && length % scale_count == 0) size = length / scale_count;
  if (size == 0 || (length - 1) / size >= scale_count) {
    return InvalidArgument(scale_count, " scales do not fit the ", length, " elements along axis ",
                           axis);
  }
  size = std::min(size, length);
  if (step == 0 && stride == 0) return ScaleBlocks{size, size, size};
  if (step == 0 || stride == 0 || size % step != 0 || stride % step != 0 || length % size != 0 ||
      length / size % (stride / step) != 0) {
    return InvalidArgument("steps of ", step, " and strides of ", stride, " do not fit blocks of ",
                           size, " among the ", length, " elements along axis ", axis);
  }
  return ScaleBlocks{size, step, stride};
}

// Repeats each block's number along the axis, at the places of the block's elements.
Tensor RepeatForBlocks(Tensor numbers, int64_t axis, int64_t length, const ScaleBlocks& blocks) {
  const Dims& dims = numbers.dims();
  const int64_t count = (length - 1) / blocks.size + 1;
  const int64_t woven = blocks.stride / blocks.step;
  const Tensor grouped =
      Reshape(SliceAxis(numbers, axis, 0, count), WithAxisAs(dims, axis, {count / woven, woven}));
  const Dims runs =
      WithAxisAs(dims, axis, {count / woven, blocks.size / blocks.step, woven, blocks.step});
  const Tensor repeated =
      Broadcast(grouped, runs, OtherAxes(std::ssize(runs), {axis + 1, axis + 3}));
  return SliceAxis(Reshape(repeated, WithAxisAs(dims, axis, {count * blocks.size})), axis, 0,
                   length);
}

class FactorBuilder {
 public:
  FactorBuilder(const Draft& draft, ElementType type)
      : attributes_(draft.source.attributes),
        operands_(ToTensors(draft.builder, draft.op.operands)),
        type_(type) {}

  // Blocks are those of the elements that are stored, and the others stay zero.
  absl::StatusOr<Tensor> Build(int side) const {
    Tensor factor = Convert(operands_[side], type_);
    if (const Dictionary* scaling = ConfigOf("block_scaling_config", side);
        scaling && factor.shape().elements() > 0) {
      TENON_ASSIGN_OR_RETURN(factor, Scale(factor, *scaling));
    }
    const Dictionary* sparsity = ConfigOf("sparsity_config", side);
    return sparsity ? Densify(factor, *sparsity) : factor;
  }

 private:
  const Dictionary* ConfigOf(absl::string_view name, int side) const {
    const Attribute* both = Find(attributes_, name);
    const Attribute* one = both ? Find(both->items, side == 0 ? "lhs" : "rhs") : nullptr;
    return one && !one->items.empty() ? &one->items : nullptr;
  }

  absl::StatusOr<Tensor> OperandAt(const Dictionary& config, absl::string_view key,
                                   Tensor factor) const {
    const int64_t index = FindInt(config, key, 0);
    if (index >= 2 && index < std::ssize(operands_) && operands_[index].rank() == factor.rank())
      return operands_[index];
    return InvalidArgument("expected ", key, " to name a later operand of rank ", factor.rank());
  }

  // The scale or the zero point of each element.
  absl::StatusOr<Tensor> Spread(const Dictionary& config, absl::string_view key,
                                Tensor factor) const {
    TENON_ASSIGN_OR_RETURN(Tensor numbers, OperandAt(config, key, factor));
    numbers = Convert(numbers, type_);
    for (int64_t axis = 0; axis < factor.rank(); ++axis) {
      const int64_t length = factor.dims()[axis];
      TENON_ASSIGN_OR_RETURN(const ScaleBlocks blocks,
                             BlocksOf(config, axis, length, numbers.dims()[axis]));
      if (numbers.dims()[axis] == length && blocks.size == 1) continue;
      numbers = RepeatForBlocks(numbers, axis, length, blocks);
      TENON_RETURN_IF_ERROR(factor.builder->status());
    }
    return numbers;
  }

  absl::StatusOr<Tensor> Scale(Tensor factor, const Dictionary& config) const {
    TENON_ASSIGN_OR_RETURN(const Tensor scales, Spread(config, "scale_idx", factor));
    if (!Find(config, "zero_idx")) return factor * scales;
    TENON_ASSIGN_OR_RETURN(const Tensor zero_points, Spread(config, "zero_idx", factor));
    return (factor - zero_points) * scales;
  }

  // Each stored element takes one of the places of its group, which lie `stride` apart.
  absl::StatusOr<Tensor> Densify(Tensor stored, const Dictionary& config) const {
    if (FindInt(config, "num_non_zero", 0) != 1)
      return Unimplemented("a sparse factor must keep one element of each group");
    TENON_ASSIGN_OR_RETURN(const Tensor places, OperandAt(config, "idx", stored));
    const Dims& dims = stored.dims();
    const int64_t axis = FindInt(config, "dimension", 0);
    const int64_t group = FindInt(config, "block_size", 0);
    const int64_t stride = FindInt(config, "stride", 1);
    if (axis < 0 || axis >= stored.rank() || stride < 1 || dims[axis] % stride != 0 || group < 1 ||
        group > INT32_MAX || dims[axis] > kMaxElements / group || places.dims() != dims ||
        !IsInteger(places.type())) {
      return InvalidArgument("its sparsity_config does not fit the factor ",
                             ToString(stored.shape()), " and the positions ",
                             ToString(places.shape()));
    }
    const Dims grouped = WithAxisAs(dims, axis, {dims[axis] / stride, group, stride});
    const auto spread = [&](Tensor x) {
      return Broadcast(Reshape(x, WithAxisAs(dims, axis, {dims[axis] / stride, stride})), grouped,
                       OtherAxes(std::ssize(grouped), {axis + 1}));
    };
    const Tensor elements = spread(stored);
    TENON_RETURN_IF_ERROR(stored.builder->status());
    const Tensor is_kept = Eq(spread(Convert(places, ElementType::kI32)),
                              Iota(*stored.builder, {ElementType::kI32, grouped}, axis + 1));
    return Reshape(Select(is_kept, elements, SplatLike(elements, 0)),
                   WithAxisAs(dims, axis, {dims[axis] * group}));
  }

  const Dictionary& attributes_;
  const Tensors operands_;
  const ElementType type_;
};

// A scaled factor may lie far outside the range of its own narrow type.
ElementType WorkingType(const Op& dot) {
  ElementType type = dot.shape().type;
  if (IsComplex(type)) return type;
  if (IsNarrowFloat(type)) type = ElementType::kF32;
  for (const Value operand : dot.operands) {
    if (operand.type() == ElementType::kF64) type = ElementType::kF64;
    if (IsFloat(operand.type()) && !IsFloat(type)) type = ElementType::kF32;
  }
  return type;
}

}  // namespace

absl::StatusOr<Values> AddScaledDot(Draft& draft) {
  Op& dot = draft.op;
  TENON_RETURN_IF_ERROR(ArraysOf(draft, std::max<size_t>(dot.operands.size(), 3)).status());
  const ElementType type = WorkingType(dot);
  const FactorBuilder factors(draft, type);
  TENON_ASSIGN_OR_RETURN(const Tensor lhs, factors.Build(0));
  TENON_ASSIGN_OR_RETURN(const Tensor rhs, factors.Build(1));
  TENON_RETURN_IF_ERROR(draft.builder.status());
  dot.operands = {lhs, rhs};
  const ElementType result_type = std::exchange(dot.shapes[0].type, type);
  TENON_ASSIGN_OR_RETURN(const Values product, AddInNormalForm(draft, Opcode::kDot));
  return Values{Convert({product[0], &draft.builder}, result_type)};
}

bool IsScaledDot(const Operation& op) {
  const auto has = [&](absl::string_view name) {
    const Attribute* config = Find(op.attributes, name);
    return config && !config->items.empty();
  };
  return op.name == "stablehlo.dot_general" && op.operands.size() > 2 &&
         (has("block_scaling_config") || has("sparsity_config"));
}

}  // namespace tenon::source
