#include "core/kernel/emit/evaluator.h"

#include <utility>

#include "core/ir/fusion.h"
#include "core/ir/rewrite.h"
#include "core/kernel/emit/elementwise.h"
#include "core/kernel/ir/reg_ops.h"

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

const Loops& Evaluator::LoopsFor(const Op& op) {
  const auto [entry, is_new] = loops_.try_emplace(op.id);
  if (is_new) entry->second = LoopsOf(op);
  return entry->second;
}

Indices Evaluator::IndicesOf(const Op& op, int operand, const Indices& trips) {
  const Loops& loops = LoopsFor(op);
  Indices indices(op.operands[operand].rank());
  for (size_t i = 0; i < trips.size(); ++i) {
    const Loop::Walk* walk = loops[i].WalkOf(operand);
    if (walk == nullptr) continue;
    Index step =
        walk->divisor == 1 ? trips[i] : emitter_.math.DivMod(trips[i], walk->divisor).first;
    Index& index = indices[walk->axis];
    step = std::move(step) * walk->stride;
    step.constant += walk->offset;
    index = index == 0 ? std::move(step) : index + step;
  }
  return indices;
}

Regs Evaluator::WindowStarts(const Op& op, const Indices& trips, Reg mask) {
  const Value starts = op.operands[op.result_count()];
  const int64_t vector_axis = op.attrs.Int(Attr::kIndexVectorDim);
  Indices indices = IndicesOf(op, op.result_count(), trips);
  Regs components;
  for (int64_t i = 0; i < std::ssize(LoopsFor(op)) - std::ssize(trips); ++i) {
    if (vector_axis < starts.rank()) indices[vector_axis] = i;
    components.push_back(At(starts, indices, mask));
  }
  return components;
}

Indices Evaluator::InWindow(const Op& op, Indices trips, Reg mask) {
  const Loops& loops = LoopsFor(op);
  const Regs gathered = op.opcode == Opcode::kGather ? WindowStarts(op, trips, mask) : Regs();
  for (size_t i = 0; trips.size() < loops.size(); ++i) {
    const Reg start = op.opcode == Opcode::kGather
                          ? gathered[i]
                          : At(op.operands[op.operands.size() - op.shape().rank() + i], {});
    trips.push_back(emitter_.math.ClampRegister(start, loops[trips.size()].trips - 1));
  }
  return IndicesOf(op, 0, trips);
}

std::optional<Indices> Evaluator::ThroughView(const Op& op, const Indices& indices, Reg mask) {
  if (!InfoOf(op.opcode).Is(kView)) return std::nullopt;
  if (op.opcode != Opcode::kReshape) return InWindow(op, indices, mask);
  IndexMath& math = emitter_.math;
  return math.Unflatten(math.Flatten(indices, op.shape().dims), op.operands[0].dims());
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
