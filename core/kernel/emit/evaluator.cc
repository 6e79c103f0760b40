#include "core/kernel/emit/evaluator.h"

#include <algorithm>
#include <utility>

#include "core/ir/rewrite.h"
#include "core/kernel/emit/elementwise.h"
#include "core/kernel/ir/reg_ops.h"
#include "core/passes/fusion/fusion_info.h"

namespace tenon {

Indices Pick(const Indices& indices, const Dims& positions) {
  Indices picked;
  picked.reserve(positions.size());
  for (const int64_t position : positions) picked.push_back(indices[position]);
  return picked;
}

Evaluator::Evaluator(Emitter& emitter, const Graph& region, std::vector<Memory> parameters)
    : emitter_(emitter), parameters_(std::move(parameters)), bound_(region.value_count) {}

Reg Evaluator::At(Value value, const Indices& indices, Reg mask) {
  if (bound_[value.id()]) return bound_[value.id()];
  Reg& known = known_[{value.id(), mask.id, indices}];
  if (!known || !emitter_.code.IsVisible(known)) known = Compute(value, indices, mask);
  return known;
}

Reg Evaluator::Compute(Value value, const Indices& indices, Reg mask) {
  const Op& op = *value.op;
  const ElementType type = value.type();
  IndexMath& math = emitter_.math;
  if (op.opcode == Opcode::kParameter) {
    return emitter_.Load(parameters_[op.attrs.Int(Attr::kIndex)], type,
                         math.Flatten(indices, value.dims()), mask);
  }
  if (!IsInlinable(op)) {
    emitter_.status.Update(Unimplemented(Describe(op), ": not supported in a function of scalars"));
    return emitter_.code.Bits(RegisterType(type), 0);
  }
  if (const std::optional<Indices> inner = ThroughView(op, indices, mask)) {
    return At(op.operands[0], *inner, mask);
  }
  switch (op.opcode) {
    case Opcode::kConstant:
      return FromStorage(emitter_.code.Bits(StorageType(type), ConstantOf(value)->BitsAt(0)), type);
    case Opcode::kIota: {
      const Reg position = math.ToNarrowReg(indices[op.attrs.Int(Attr::kIotaDimension)]);
      return EmitConvert(position, position.type, type);
    }
    case Opcode::kPad: {
      Dims spacing = op.attrs.Ints(Attr::kInteriorPadding);
      for (int64_t& step : spacing) ++step;
      return Padded(op.operands[0], At(op.operands[1], {}), indices,
                    op.attrs.Ints(Attr::kEdgePaddingLow), spacing, mask);
    }
    default: {
      Regs operands;
      for (const Value operand : op.operands) operands.push_back(At(operand, indices, mask));
      if (const Reg result = EmitElementwise(op, operands)) return result;
      emitter_.status.Update(
          Internal(Describe(op), ": no kernel computes it on ", TypeName(op.operands[0].type())));
      return emitter_.code.Bits(RegisterType(type), 0);
    }
  }
}

std::optional<Indices> Evaluator::ThroughView(const Op& op, const Indices& indices, Reg mask) {
  if (op.kind() != OpKind::kMovement) return std::nullopt;
  IndexMath& math = emitter_.math;
  const auto ints = [&](Attr key) -> const Dims& { return op.attrs.Ints(key); };
  const Dims& dims = op.operands[0].dims();
  Indices inner = indices;
  switch (op.opcode) {
    case Opcode::kReshape:
      return math.Unflatten(math.Flatten(indices, op.shape().dims), dims);
    case Opcode::kTranspose:
      return Pick(indices, InversePermutation(ints(Attr::kPermutation)));
    case Opcode::kBroadcast:
      inner = Pick(indices, ints(Attr::kBroadcastDimensions));
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        if (dims[axis] == 1) inner[axis] = 0;
      }
      return inner;
    case Opcode::kSlice:
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        inner[axis] = inner[axis] * ints(Attr::kStrides)[axis] + ints(Attr::kStartIndices)[axis];
      }
      return inner;
    case Opcode::kReverse:
      for (const int64_t axis : ints(Attr::kDimensions)) inner[axis] = dims[axis] - 1 - inner[axis];
      return inner;
    case Opcode::kDynamicSlice:
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        inner[axis] = inner[axis] + math.ClampRegister(At(op.operands[1 + axis], {}),
                                                       dims[axis] - op.shape().dims[axis]);
      }
      return inner;
    case Opcode::kGather: {
      const Indices batch = Pick(indices, OtherAxes(op.shape().rank(), ints(Attr::kOffsetDims)));
      return WindowElement(op, WindowStarts(op, op.operands[1], batch, mask), batch,
                           Pick(indices, ints(Attr::kOffsetDims)), ints(Attr::kSliceSizes));
    }
    default:
      return std::nullopt;
  }
}

std::optional<Memory> Evaluator::Locate(Value value, Indices indices) {
  while (value.op->opcode != Opcode::kParameter) {
    std::optional<Indices> inner = ThroughView(*value.op, indices, {});
    if (!inner) return std::nullopt;
    indices = *std::move(inner);
    value = value.op->operands[0];
  }
  const Memory& memory = parameters_[value.op->attrs.Int(Attr::kIndex)];
  return Memory{memory.handle, memory.offset + emitter_.math.Flatten(indices, value.dims())};
}

Regs Evaluator::WindowStarts(const Op& op, Value start_indices, const Indices& batch, Reg mask) {
  const int64_t vector_axis = op.attrs.Int(Attr::kIndexVectorDim);
  Regs starts;
  for (int64_t i = 0; i < std::ssize(op.attrs.Ints(Attr::kStartIndexMap)); ++i) {
    Indices indices = batch;
    if (vector_axis < start_indices.rank()) indices.insert(indices.begin() + vector_axis, i);
    starts.push_back(At(start_indices, indices, mask));
  }
  return starts;
}

Indices Evaluator::WindowElement(const Op& op, const Regs& starts, const Indices& batch,
                                 const Indices& offsets, const Dims& window) {
  const auto ints = [&](Attr key) -> const Dims& { return op.attrs.Ints(key); };
  const Value operand = op.operands[0];
  const Dims& batching = ints(Attr::kOperandBatchingDims);
  Indices element(operand.rank());
  for (size_t i = 0; i < batching.size(); ++i) {
    const int64_t axis = ints(Attr::kStartIndicesBatchingDims)[i];
    element[batching[i]] = batch[axis - (axis > op.attrs.Int(Attr::kIndexVectorDim) ? 1 : 0)];
  }
  const Dims window_axes =
      OtherAxes(operand.rank(), Join(batching, ints(Attr::kCollapsedSliceDims)));
  for (size_t i = 0; i < window_axes.size(); ++i) element[window_axes[i]] = offsets[i];
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t axis = ints(Attr::kStartIndexMap)[i];
    const int64_t last_start = operand.dims()[axis] - std::max<int64_t>(window[axis], 1);
    element[axis] = element[axis] + emitter_.math.ClampRegister(starts[i], last_start);
  }
  return element;
}

// A scalar index is clamped, which keeps vector loads plain. Only a vector one needs a mask.
Reg Evaluator::Padded(Value value, Reg padding, const Indices& indices, const Dims& low,
                      const Dims& spacing, Reg mask) {
  IndexMath& math = emitter_.math;
  Reg inside = emitter_.code.Int(1, ElementType::kBool);
  Indices inner;
  for (int axis = 0; axis < value.rank(); ++axis) {
    const auto [index, phase] = math.DivMod(indices[axis] - low[axis], spacing[axis]);
    const Range bounds = {0, value.dims()[axis] - 1};
    const Reg in_bounds = math.IsWithin(index, bounds);
    inside = inside & in_bounds & math.IsWithin(phase, {0, 0});
    if (in_bounds.lanes > 1) mask = mask ? mask & in_bounds : in_bounds;
    inner.push_back(in_bounds.lanes > 1 ? index : math.Clamp(index, bounds));
  }
  if (emitter_.code.ConstantBits(inside) == 0) return padding;
  return Select(inside, At(value, inner, mask), padding);
}

Regs ApplyRegion(Emitter& emitter, const Graph& region, const Regs& arguments) {
  Evaluator evaluator(emitter, region, {});
  for (size_t i = 0; i < arguments.size(); ++i) evaluator.Bind(region.parameters[i], arguments[i]);
  // In order, so that a long region does not recurse deeply.
  for (const auto& op : region.ops) {
    if (op->result_count() == 1 && op->shape().rank() == 0) evaluator.At(op->result(), {});
  }
  Regs results;
  for (const Value result : region.results) results.push_back(evaluator.At(result, {}));
  return results;
}

}  // namespace tenon
