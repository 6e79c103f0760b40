// Each element of the updates has a thread. Those that meet at one element combine atomically, in
// no fixed order. A scatter into several arrays, which no atomic covers, and a sum of wide rows
// arrive sorted, and one thread applies all the updates of an element.
#include "core/ir/reducer.h"
#include "core/kernel/emit/elementwise.h"
#include "core/kernel/emit/totals.h"
#include "core/kernel/emit/updates.h"
#include "core/kernel/gpu/nest.h"
#include "core/kernel/gpu/probe.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon::gpu {
namespace {

using enum ElementType;

// An atomic addition may flush subnormals. From this size of update on, that changes nothing: a
// subnormal is under half of its last digit, and a sum that cancels leaves 0 or a normal number.
double LeastAtomicUpdate(ElementType type) { return type == kF32 ? 0x1p-101 : 0x1p-968; }

std::optional<TenonOpcode> NativeAtomic(const Graph& region, ElementType type,
                                        const Target& target) {
  if (type == kF64 && !target.has_f64) return std::nullopt;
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
  const std::optional<TenonOpcode> atomic =
      NativeAtomic(region, op.shape().type, nest.emitter.target);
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

// The most neighbouring elements of a window that a thread can load and store at once.
int LanesInWindow(const Nest& nest) {
  for (int lanes = nest.hero->result_count() > 1 ? 1 : WidestLanes(nest); lanes > 1; lanes /= 2) {
    Probe probe(nest);
    Scatter scatter(probe.body());
    const int64_t width = Product(scatter.offset_dims());
    if (width % lanes != 0) continue;
    const Indices batch = probe.Any(scatter.batch_dims());
    const Indices offsets =
        probe.body().emitter.math.Unflatten(probe.AnyVector(width, lanes), scatter.offset_dims());
    scatter.Apply(scatter.Position(scatter.Starts(batch), batch, offsets),
                  scatter.Updates(batch, offsets));
    if (probe.IsContiguous()) return lanes;
  }
  return 1;
}

// The same for a row of the hero's first operand.
int LanesInRow(const Nest& nest) {
  const Value rows = nest.hero->operands[0];
  for (int lanes = WidestLanes(nest); lanes > 1; lanes /= 2) {
    if (rows.dims()[1] % lanes != 0) continue;
    Probe probe(nest);
    probe.body().evaluator.At(rows,
                              {probe.Any(rows.dims()[0]), probe.AnyVector(rows.dims()[1], lanes)});
    if (probe.IsContiguous()) return lanes;
  }
  return 1;
}

// Applies the windows from number `first` on that have its start, unless an earlier one has it too.
void ApplyRun(Nest& nest, Scatter& scatter, const Index& first, const Indices& offsets, int lanes) {
  Emitter& emitter = nest.emitter;
  IndexMath& math = emitter.math;
  const int64_t count = Product(scatter.batch_dims());
  const auto batch = [&](const Index& window) {
    return math.Unflatten(window, scatter.batch_dims());
  };
  const Regs starts = scatter.Starts(batch(first));
  const auto has_other_start = [&](const Index& window) {
    const Regs others = scatter.Starts(batch(math.Clamp(window, {0, count - 1})));
    Reg differs = emitter.code.Int(0, kBool);
    for (size_t i = 0; i < starts.size(); ++i) differs = differs | Ne(others[i], starts[i]);
    return differs;
  };
  const Reg leads = math.IsWithin(first, {0, 0}) | has_other_start(first - 1);
  emitter.code.If(leads & scatter.Applies(starts), [&] {
    const Index position = scatter.Position(starts, batch(first), offsets);
    const Totals totals(scatter.Load(position), lanes);
    emitter.For(first, count, [&](const Index& window) {
      emitter.code.BreakIf(has_other_start(window));
      totals.Set(scatter.Combine(totals.Get(), scatter.Updates(batch(window), offsets)));
    });
    scatter.Store(position, totals.Get());
  });
}

}  // namespace

// Windows that meet are neighbours, and meet whole.
void EmitSortedScatter(Nest& nest) {
  Scatter scatter(nest);
  IndexMath& math = nest.emitter.math;
  const int lanes = LanesInWindow(nest);
  const int64_t vectors = Product(scatter.offset_dims()) / lanes;
  nest.threads.ForEach(Product(scatter.batch_dims()) * vectors, [&](const Index& item) {
    const auto [window, vector] = math.DivMod(item, vectors);
    ApplyRun(nest, scatter, window,
             math.Unflatten(vector * lanes + math.Lane(lanes), scatter.offset_dims()), lanes);
  });
}

void EmitRunSums(Nest& nest) {
  const Op& op = *nest.hero;
  Code& code = nest.emitter.code;
  IndexMath& math = nest.emitter.math;
  const int64_t count = op.operands[0].dims()[0];
  const int lanes = LanesInRow(nest);
  const int64_t vectors = op.shape().dims[1] / lanes;
  nest.threads.ForEach(op.shape().dims[0] * vectors, [&](const Index& item) {
    const std::pair<Index, Index> place = math.DivMod(item, vectors);
    const Index column = place.second * lanes + math.Lane(lanes);
    const Reg key = Cast(math.ToNarrowReg(place.first), kI32);
    const Reg first = nest.evaluator.At(op.operands[2], {place.first});
    const Totals total({code.Number(RegisterType(op.shape().type), -0.0)}, lanes);
    nest.emitter.For(math.ClampRegister(first, count - 1), count, [&](const Index& row) {
      code.BreakIf(Ne(nest.evaluator.At(op.operands[1], {row}), key));
      const Reg term = nest.evaluator.At(op.operands[0], {row, column});
      total.Set(ApplyRegion(nest.emitter, *op.regions[0], {total.Get()[0], term}));
    });
    nest.StoreResults({place.first, column}, total.Get());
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
