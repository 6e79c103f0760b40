#include "core/kernel/emit/evaluator.h"

#include <algorithm>
#include <utility>

#include "core/ir/fusion.h"
#include "core/ir/rewrite.h"
#include "core/kernel/emit/elementwise.h"
#include "core/kernel/ir/reg_ops.h"
#include "core/target/products.h"

namespace tenon {
namespace {

// The elementwise ops that only one operand of an op needs, and the values that they start from.
struct OwnOps {
  std::vector<const Op*> ops;
  Values inputs;
  double work = 0;
};

OwnOps OwnOpsOf(const Graph& region, const Op& user, int operand) {
  OwnOps own;
  std::vector<int> other_uses = CountUses(region);
  std::vector<bool> is_used(region.value_count);
  const auto use = [&](Value value) {
    --other_uses[value.id()];
    is_used[value.id()] = true;
  };
  use(user.operands[operand]);
  for (int id = user.operands[operand].op->id; id >= 0; --id) {
    const Op& op = *region.ops[id];
    for (const Value result : op.results()) {
      if (!is_used[result.id()]) continue;
      if (op.kind() != OpKind::kElementwise || other_uses[result.id()] > 0) {
        own.inputs.push_back(result);
        continue;
      }
      own.ops.push_back(&op);
      own.work += ElementWork(op);
      std::ranges::for_each(op.operands, use);
    }
  }
  return own;
}

bool ConvertsNibblesToF32(const Op& op) {
  return op.opcode == Opcode::kConvert && op.shape().type == ElementType::kF32 &&
         cpu::PacksNibbles(*op.operands[0].op);
}

Dims SpacingOf(const Op& pad) {
  Dims spacing = pad.attrs.Ints(Attr::kInteriorPadding);
  for (int64_t& step : spacing) ++step;
  return spacing;
}

}  // namespace

Indices Pick(const Indices& indices, const Dims& positions) {
  Indices picked;
  picked.reserve(positions.size());
  for (const int64_t position : positions) picked.push_back(indices[position]);
  return picked;
}

Evaluator::Evaluator(Emitter& emitter, const Graph& region, std::vector<Memory> parameters)
    : emitter_(emitter),
      region_(region),
      parameters_(std::move(parameters)),
      bound_(region.value_count) {}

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
  if (op.opcode == Opcode::kParameter) return LoadParameter(value, indices, mask);
  if (reads_packed_nibbles_ && cpu::PacksNibbles(op)) return UnpackNibbles(op, indices, mask);
  if (reads_packed_nibbles_ && ConvertsNibblesToF32(op))
    return NibblesAsF32(*op.operands[0].op, indices, mask);
  if (const Reg chosen = op.opcode == Opcode::kSelect ? SelectLazily(op, indices, mask) : Reg()) {
    return chosen;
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
    case Opcode::kFilled: {
      const Reg place = math.ToNarrowReg(indices[op.attrs.Int(Attr::kDimension)]);
      return Select(Lt(place, Cast(At(op.operands[1], {}), place.type)),
                    At(op.operands[0], indices, mask), At(op.operands[2], {}));
    }
    case Opcode::kPad:
      return Padded(op.operands[0], At(op.operands[1], {}), indices,
                    op.attrs.Ints(Attr::kEdgePaddingLow), SpacingOf(op), mask);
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

Reg Evaluator::LoadParameter(Value parameter, const Indices& indices, Reg mask) {
  const Memory& memory = parameters_[parameter.op->attrs.Int(Attr::kIndex)];
  const Index position = emitter_.math.Flatten(indices, parameter.dims());
  if (const Reg column = mask ? Reg() : LoadColumn(emitter_, memory, parameter.shape(), position)) {
    return column;
  }
  if (parameter.shape().elements() >= least_fetched_elements_)
    FetchAhead(memory, parameter.type(), position);
  return emitter_.Load(memory, parameter.type(), position, mask);
}

void Evaluator::FetchAhead(const Memory& memory, ElementType type, const Index& position) {
  constexpr int64_t kCacheLine = 64, kBytesAhead = 2048;
  const Address address = emitter_.math.ToAddress(memory.offset + position);
  const Dims offsets = emitter_.math.LaneOffsets(position);
  if (offsets.size() < 2 || offsets[1] != offsets[0] + 1) return;
  const int64_t size = ByteSize(type);
  for (int64_t lane = 0; lane < std::ranges::max(offsets); lane += kCacheLine / size) {
    const int64_t ahead = kBytesAhead / size + lane;
    emitter_.code.Prefetch(StorageType(type), memory.handle,
                           address.base + static_cast<double>(ahead));
  }
}

Evaluator::Nibble Evaluator::LoadNibble(const Op& packed, const Indices& indices, Reg mask) {
  IndexMath& math = emitter_.math;
  const Value words = packed.operands[1];
  const auto [line, lane] =
      math.DivMod(math.Flatten(indices, packed.shape().dims), words.dims()[1]);
  const auto [group, nibble] = math.DivMod(line, cpu::kNibblesPerWord);
  const ElementType wide = IntegerType(32, IsSigned(packed.shape().type));
  return {Cast(At(words, {group, lane}, mask), wide), Cast(math.ToReg(nibble), wide) * 4};
}

Reg Evaluator::UnpackNibbles(const Op& packed, const Indices& indices, Reg mask) {
  const auto [word, shift] = LoadNibble(packed, indices, mask);
  return Cast(word << (28 - shift) >> 28, RegisterType(packed.shape().type));
}

// The nibble stays where it is, in the mantissa of a power of two whose unit lies there. A signed
// one is first made 8 larger. That takes fewer instructions than shifts and a conversion do.
Reg Evaluator::NibblesAsF32(const Op& packed, const Indices& indices, Reg mask) {
  constexpr int kMantissaBits = 23, kExponentBias = 127;
  const auto [word, shift] = LoadNibble(packed, indices, mask);
  const Reg power = (kExponentBias + kMantissaBits - shift) << kMantissaBits;
  const Reg zero = power | (ConstantLike(shift, IsSigned(word.type) ? 8 : 0) << shift);
  const Reg bits = (word & (ConstantLike(shift, 15) << shift)) ^ zero;
  return Bitcast(bits, ElementType::kF32) - Bitcast(zero, ElementType::kF32);
}

// Where all lanes take the same side, as in a mapped branch, a costly side is computed only if it
// is taken. Nothing if neither is.
Reg Evaluator::SelectLazily(const Op& select, const Indices& indices, Reg mask) {
  constexpr double kLeastSkippedWork = 30;
  if (emitter_.target.is_gpu() || select.shape().rank() == 0) return {};
  const Reg condition = At(select.operands[0], indices, mask);
  const int lanes = emitter_.math.LanesOf(emitter_.math.Flatten(indices, select.shape().dims));
  if (condition.lanes > 1 || lanes == 1) return {};
  Code& code = emitter_.code;
  Regs sides;
  for (const int operand : {1, 2}) {
    const OwnOps own = OwnOpsOf(region_, select, operand);
    const auto is_bound = [&](const Op* op) { return bound_[op->first_value_id].code != nullptr; };
    if (own.work < kLeastSkippedWork || std::ranges::any_of(own.ops, is_bound)) {
      sides.push_back(At(select.operands[operand], indices, mask));
      continue;
    }
    // Only what depends on a variable stays inside a branch.
    Regs inputs;
    for (const Value input : own.inputs) {
      const Reg value = At(input, indices, mask);
      inputs.push_back(value.lanes > 1 ? code.Variable(value) : value);
    }
    const Reg side =
        code.Variable(code.Widen(code.Bits(RegisterType(select.shape().type), 0), lanes));
    code.If(operand == 1 ? condition : Not(condition), [&] {
      if (emitter_.is_trial) return;
      Evaluator inside(emitter_, region_, parameters_);
      for (size_t i = 0; i < inputs.size(); ++i)
        inside.Bind(own.inputs[i], inputs[i].lanes > 1 ? code.Get(inputs[i]) : inputs[i]);
      code.Set(side, inside.At(select.operands[operand], indices, mask));
    });
    sides.push_back(code.Get(side));
  }
  return Select(condition, sides[0], sides[1]);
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
  if (&op == ignored_fill_) return indices;
  if (!InfoOf(op.opcode).Is(kView)) return std::nullopt;
  if (op.opcode != Opcode::kReshape) return InWindow(op, indices, mask);
  IndexMath& math = emitter_.math;
  return math.Unflatten(math.Flatten(indices, op.shape().dims), op.operands[0].dims());
}

std::optional<Memory> Evaluator::Locate(Value value, Indices indices, Reg* is_inside) {
  while (value.op->opcode != Opcode::kParameter) {
    const Op& op = *value.op;
    Reg mask;
    std::optional<Indices> inner =
        is_inside != nullptr && PadsWithZeros(op)
            ? WithoutPadding(op.operands[0], indices, op.attrs.Ints(Attr::kEdgePaddingLow),
                             SpacingOf(op), *is_inside, mask)
            : ThroughView(op, indices);
    if (mask) return std::nullopt;
    if (!inner) return std::nullopt;
    indices = *std::move(inner);
    value = value.op->operands[0];
  }
  const Memory& memory = parameters_[value.op->attrs.Int(Attr::kIndex)];
  return Memory{memory.handle, memory.offset + emitter_.math.Flatten(indices, value.dims())};
}

// A scalar index is clamped, which keeps vector loads plain. Only a vector one needs a mask.
Indices Evaluator::WithoutPadding(Value value, const Indices& indices, const Dims& low,
                                  const Dims& spacing, Reg& is_inside, Reg& mask) {
  IndexMath& math = emitter_.math;
  Indices inner;
  for (int axis = 0; axis < value.rank(); ++axis) {
    const auto [index, phase] = math.DivMod(indices[axis] - low[axis], spacing[axis]);
    const Range bounds = {0, value.dims()[axis] - 1};
    const Reg in_bounds = math.IsWithin(index, bounds);
    is_inside = is_inside & in_bounds & math.IsWithin(phase, {0, 0});
    if (in_bounds.lanes > 1) mask = mask ? mask & in_bounds : in_bounds;
    inner.push_back(in_bounds.lanes > 1 ? index : math.Clamp(index, bounds));
  }
  return inner;
}

Reg Evaluator::Padded(Value value, Reg padding, const Indices& indices, const Dims& low,
                      const Dims& spacing, Reg mask) {
  Reg is_inside = emitter_.code.Int(1, ElementType::kBool);
  const Indices inner = WithoutPadding(value, indices, low, spacing, is_inside, mask);
  if (emitter_.code.ConstantBits(is_inside) == 0) return padding;
  return Select(is_inside, At(value, inner, mask), padding);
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
