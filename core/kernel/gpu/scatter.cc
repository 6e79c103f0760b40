// Each element of the updates has a thread. Those that meet at one element combine atomically, in
// no fixed order. No atomic covers several arrays, so a scatter into several arrives sorted, and
// one thread applies all the updates of an element.
#include "core/ir/reducer.h"
#include "core/kernel/emit/elementwise.h"
#include "core/kernel/emit/updates.h"
#include "core/kernel/gpu/nest.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon::gpu {
namespace {

using enum ElementType;

// An atomic addition may flush subnormals. From this size of update on, that changes nothing: a
// subnormal is under half of its last digit, and a sum that cancels leaves 0 or a normal number.
double LeastAtomicUpdate(ElementType type) { return type == kF32 ? 0x1p-101 : 0x1p-968; }

std::optional<TenonOpcode> NativeAtomic(const Graph& region, ElementType type) {
  const std::optional<Opcode> simple = SimpleReducer(region);
  if (!simple || RegisterType(type) != type || BitWidth(type) < 32) return std::nullopt;
  if (*simple == Opcode::kAdd) return TENON_OP_ADD;
  if (IsFloat(type)) return std::nullopt;
  switch (*simple) {
    case Opcode::kMinimum:
      return TENON_OP_MIN;
    case Opcode::kMaximum:
      return TENON_OP_MAX;
    case Opcode::kAnd:
      return TENON_OP_AND;
    case Opcode::kOr:
      return TENON_OP_OR;
    case Opcode::kXor:
      return TENON_OP_XOR;
    default:
      return std::nullopt;
  }
}

// Tries until no other thread has changed the element, or the word that holds a narrow one.
void CompareAndExchange(Nest& nest, Scatter& scatter, const Index& position, const Regs& updates) {
  Code& code = nest.emitter.code;
  IndexMath& math = nest.emitter.math;
  const ElementType type = nest.hero->shape().type;
  const int bits = 8 * ByteSize(type);
  const ElementType word_type = bits == 64 ? kU64 : kU32;
  const ElementType raw_type = IntegerType(bits, /*is_signed=*/false);
  const std::pair<Index, Index> place = math.DivMod(position, BitWidth(word_type) / bits);
  const Reg index = math.ToReg(place.first);
  const Reg shift = Cast(math.ToReg(place.second * bits), word_type);
  const Reg others = Not(Cast(code.Int(-1, raw_type), word_type) << shift);
  const Reg seen = code.Variable(code.LoadInOrder(word_type, nest.results[0].handle, index));
  code.Loop([&] {
    const Reg word = code.Get(seen);
    const Reg current =
        FromStorage(Bitcast(Cast(word >> shift, raw_type), StorageType(type)), type);
    const Reg combined = Bitcast(ToStorage(scatter.Combine({current}, updates)[0], type), raw_type);
    const Reg wanted = (word & others) | (Cast(combined, word_type) << shift);
    code.BreakIf(Eq(wanted, word));
    const Reg found = code.CompareExchange(nest.results[0].handle, index, word, wanted);
    code.Set(seen, found);
    code.BreakIf(Eq(found, word));
  });
}

void ApplyAlongsideOthers(Nest& nest, Scatter& scatter, const Index& position,
                          const Regs& updates) {
  Code& code = nest.emitter.code;
  const Op& op = *nest.hero;
  const Graph& region = *op.regions[0];
  if (op.attrs.Bool(Attr::kUniqueIndices) || region.results[0] == region.parameters[1]) {
    return scatter.Apply(position, updates);
  }
  const auto apply_in_loop = [&] { CompareAndExchange(nest, scatter, position, updates); };
  const std::optional<TenonOpcode> atomic = NativeAtomic(region, op.shape().type);
  if (!atomic) return apply_in_loop();
  const auto apply_at_once = [&] {
    code.Atomic(*atomic, nest.results[0].handle, nest.emitter.math.ToReg(position), updates[0]);
  };
  if (!IsFloat(op.shape().type)) return apply_at_once();
  const double least = LeastAtomicUpdate(op.shape().type);
  const Reg is_tiny = Lt(updates[0], least) & Gt(updates[0], -least);
  code.If(is_tiny, apply_in_loop);
  code.If(Not(is_tiny), apply_at_once);
}

}  // namespace

// The updates are single elements, in the order of their one index.
void EmitSortedScatter(Nest& nest) {
  Scatter scatter(nest);
  Code& code = nest.emitter.code;
  IndexMath& math = nest.emitter.math;
  const int64_t count = scatter.batch_dims()[0];
  nest.threads.ForEach(count, [&](const Index& first) {
    const Regs starts = scatter.Starts({first});
    const auto has_same_start = [&](const Index& other) {
      return Eq(scatter.Starts({math.Clamp(other, {0, count - 1})})[0], starts[0]);
    };
    const Reg leads = math.IsWithin(first, {0, 0}) | Not(has_same_start(first - 1));
    code.If(leads & scatter.Applies(starts), [&] {
      const Index position = scatter.Position(starts, {first}, {});
      nest.emitter.For(first, count, [&](const Index& update) {
        code.BreakIf(Not(has_same_start(update)));
        scatter.Apply(position, scatter.Updates({update}, {}));
      });
    });
  });
}

void EmitScatter(Nest& nest) {
  const Op& op = *nest.hero;
  Scatter scatter(nest);
  const Dims& dims = op.operands.back().dims();
  nest.threads.ForEach(Product(dims), [&](const Index& element) {
    const std::pair<Indices, Indices> at =
        scatter.Split(nest.emitter.math.Unflatten(element, dims));
    const Regs starts = scatter.Starts(at.first);
    nest.emitter.code.If(scatter.Applies(starts), [&] {
      const Index position = scatter.Position(starts, at.first, at.second);
      ApplyAlongsideOthers(nest, scatter, position, scatter.Updates(at.first, at.second));
    });
  });
}

}  // namespace tenon::gpu
