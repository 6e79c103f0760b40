#include "core/kernel/emit/reduction.h"

#include <bit>
#include <cmath>

#include "core/ir/reducer.h"
#include "core/ir/strategy.h"
#include "core/kernel/emit/blocks.h"
#include "core/kernel/ir/reg_ops.h"
#include "core/kernel/math/float_ops.h"
#include "core/target/accuracy.h"

namespace tenon {
namespace {

bool IsSum(const Op& op) { return !IsProduct(op) && SimpleReducer(*op.regions[0]) == Opcode::kAdd; }

// Whether the ops that give a float show that it is never negative, or never huge.
bool IsOneSignedOrSmall(Value x) {
  const Op& op = *x.op;
  switch (op.opcode) {
    case Opcode::kAbs:
    case Opcode::kExp:
      return true;
    case Opcode::kMultiply:
      return op.operands[0] == op.operands[1];
    case Opcode::kConvert: {
      const ElementType from = op.operands[0].type();
      return !IsFloat(from) || FormatOf(from).exponent_bits < FormatOf(x.type()).exponent_bits ||
             IsOneSignedOrSmall(op.operands[0]);
    }
    case Opcode::kReshape:
    case Opcode::kSlice:
    case Opcode::kTranspose:
      return IsOneSignedOrSmall(op.operands[0]);
    default:
      return false;
  }
}

Dims RowsTakenTogether(FusionBody& body) {
  const Op& op = *body.hero;
  if (StrategyOf(op) != Strategy::kFewRows) return Dims(op.shape().rank(), 1);
  const ProductAxes axes(body.evaluator.LoopsFor(op));
  return Product(axes.rows) <= Product(axes.columns) ? axes.rows : axes.columns;
}

Regs LanesOfEach(const Regs& vectors, int width, int first, int count, int stride = 1) {
  std::vector<int32_t> picks(count);
  for (int i = 0; i < count; ++i) picks[i] = first + i * stride;
  Regs parts;
  for (const Reg vector : vectors) {
    const Reg whole = vector.code->Widen(vector, width);
    parts.push_back(vector.code->Shuffle(whole, whole, picks));
  }
  return parts;
}

}  // namespace

bool StartsFromIdentity(const Op& op) {
  return IsProduct(op) || (op.opcode == Opcode::kReduce && SimpleReducer(*op.regions[0]));
}

bool Commutes(const Op& op) { return IsProduct(op) || SimpleReducer(*op.regions[0]); }

bool MayCancelHugeTerms(const Op& op) {
  return IsSum(op) && IsFloat(op.shape().type) && !IsOneSignedOrSmall(op.operands[0]);
}

Reducer::Reducer(FusionBody& body, int64_t terms_per_step)
    : body_(body),
      op_(*body.hero),
      space_(TripsOf(body.evaluator.LoopsFor(op_), Loop::Role::kReduced)),
      rows_(RowsTakenTogether(body)) {
  // A pass has cut long reduce ops into parts.
  const bool is_whole_sum = IsProduct(op_) || (op_.opcode == Opcode::kReduceWindow && IsSum(op_));
  sums_in_f64_ = is_whole_sum && op_.shape().type == ElementType::kF32 &&
                 Product(space_) / terms_per_step > kMaxF32Terms;
}

Dims Reducer::ResultDims() const {
  Dims dims = op_.shape().dims;
  for (size_t axis = 0; axis < dims.size(); ++axis) dims[axis] /= rows_[axis];
  return body_.Inner(dims);
}

Indices Reducer::InRow(Indices out, const Index& row) const {
  const Indices offsets = body_.emitter.math.Unflatten(row, rows_);
  for (size_t axis = 0; axis < out.size(); ++axis)
    out[axis] = out[axis] * rows_[axis] + offsets[axis];
  return out;
}

double Reducer::SafeScale() const {
  return std::ldexp(0.5, -static_cast<int>(std::bit_width<uint64_t>(Product(space_))));
}

bool Reducer::NeedsBlocks(int64_t terms) const {
  if (terms <= kMaxRoundingChain || IsProduct(op_) || !RoundsTotals(*op_.regions[0])) return false;
  return !IsSum(op_) ||
         (op_.opcode == Opcode::kReduceWindow && terms > kMaxChainedWindowSum && !sums_in_f64_);
}

Regs Reducer::Fold(const Indices& out, int lanes, int64_t count,
                   const std::function<Index(const Index&)>& position) {
  const auto elements = [&](const Index& step) {
    return Elements(out, body_.emitter.math.Unflatten(position(step), space_));
  };
  if (count == 1) return elements(0);
  const BlockedFold blocks(body_.emitter, Initial(), lanes,
                           [&](const Regs& a, const Regs& b) { return Combine(a, b); });
  const BlockedFold::Term term = [&](const Index& step, const auto&) { return elements(step); };
  return NeedsBlocks(count) ? blocks.Fold(count, term) : blocks.Chain(0, count, count, term);
}

Regs Reducer::ReduceInBlocks(const Indices& out, int lanes) {
  return Combine(Initial(), Fold(out, lanes, Product(space_), std::identity()));
}

Regs Reducer::Initial() {
  if (IsProduct(op_)) return Regs(rows(), body_.emitter.code.Number(total_type(), 0));
  Regs initial;
  for (int i = 0; i < op_.result_count(); ++i) initial.push_back(AsTotal(InitialValue(i)));
  return WithScaled(initial);
}

Regs Reducer::Elements(const Indices& out, const Indices& at) {
  Regs elements;
  for (int i = 0; i < op_.result_count(); ++i) elements.push_back(AsTotal(Term(i, out, at)));
  return WithScaled(elements);
}

Regs Reducer::Accumulate(const Regs& totals, const Indices& out, const Indices& at) {
  if (scale_) return {AddProduct(Elements(out, at)[0], scale_, totals[0])};
  if (!IsProduct(op_)) return Combine(totals, Elements(out, at));
  Regs next;
  for (const Reg total : totals) {
    const Indices result = InRow(out, std::ssize(next));
    const Reg a = Term(0, result, at);
    const Reg b = Term(1, result, at);
    next.push_back(AddProduct(a, b, total));
  }
  return next;
}

Reg Reducer::AddProduct(Reg a, Reg b, Reg total) const {
  const bool fuses = IsFloat(a.type) && body_.emitter.target.has_fast_fma && !sums_in_f64_;
  return fuses ? Fma(a, b, total) : total + AsTotal(a * b);
}

Regs Reducer::Combine(Regs a, const Regs& b) {
  if (keeps_scaled_total_ || IsProduct(op_) || sums_in_f64_) {
    for (size_t i = 0; i < a.size(); ++i) a[i] = a[i] + b[i];
    return a;
  }
  a.insert(a.end(), b.begin(), b.end());
  return ApplyRegion(body_.emitter, *op_.regions[0], a);
}

Regs Reducer::CombineLanes(const Regs& vectors, int lanes) {
  if (lanes == 1) return vectors;
  const int whole = static_cast<int>(std::bit_floor(static_cast<unsigned>(lanes)));
  if (whole < lanes) {
    const int rest = lanes - whole;
    return Combine(CombineLanes(LanesOfEach(vectors, lanes, 0, whole), whole),
                   CombineLanes(LanesOfEach(vectors, lanes, whole, rest), rest));
  }
  const int half = lanes / 2;
  const int stride = Commutes(op_) ? 1 : 2;
  return CombineLanes(Combine(LanesOfEach(vectors, lanes, 0, half, stride),
                              LanesOfEach(vectors, lanes, stride == 1 ? half : 1, half, stride)),
                      half);
}

void Reducer::Store(const Indices& out, const Regs& totals) {
  if (IsProduct(op_)) {
    for (int64_t row = 0; row < std::ssize(totals); ++row) StoreRow(out, row, totals[row]);
    return;
  }
  Regs results = totals;
  if (keeps_scaled_total_) {
    results = {
        Select(Lt(math::Abs(totals[0]), kInfinity), totals[0], totals[1] * (1 / SafeScale()))};
  }
  body_.StoreResults(out, sums_in_f64_ ? Regs{Cast(results[0], ElementType::kF32)} : results);
}

void Reducer::StoreRow(const Indices& out, const Index& row, Reg total) {
  body_.StoreResults(InRow(out, row), {sums_in_f64_ ? Cast(total, ElementType::kF32) : total});
}

Regs Reducer::WithScaled(Regs terms) const {
  if (keeps_scaled_total_) terms.push_back(terms[0] * SafeScale());
  return terms;
}

Reg Reducer::AsTotal(Reg term) const { return sums_in_f64_ ? Cast(term, ElementType::kF64) : term; }

Reg Reducer::InitialValue(int i) {
  return body_.evaluator.At(op_.operands[op_.result_count() + i], {});
}

int Reducer::StreamedOperand() const {
  return IsProduct(op_) && op_.operands[1].shape().elements() > op_.operands[0].shape().elements()
             ? 1
             : 0;
}

Reg Reducer::Term(int operand, const Indices& out, const Indices& at) {
  const Indices indices = body_.evaluator.IndicesOf(op_, operand, Join(out, at));
  if (op_.opcode != Opcode::kReduceWindow)
    return body_.evaluator.At(op_.operands[operand], indices);
  return body_.evaluator.Padded(op_.operands[operand], InitialValue(operand), indices,
                                op_.attrs.Ints(Attr::kPaddingLow),
                                op_.attrs.Ints(Attr::kBaseDilations));
}

}  // namespace tenon
