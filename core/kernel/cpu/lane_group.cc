#include "core/kernel/cpu/lane_group.h"

#include <cmath>

#include "core/kernel/cpu/linear_algebra.h"
#include "core/kernel/emit/totals.h"
#include "core/kernel/math/float_ops.h"

namespace tenon::cpu {
namespace {

// So few multiplications take no loops, which lets the matrices stay in registers.
constexpr int64_t kMaxUnrolledVolume = 64;
// A longer sum or maximum takes several totals, to hide the latency of each step.
constexpr int64_t kMaxChainedTerms = 24;
constexpr int kChains = 4;

using math::Abs;
using math::BitsOf;
using math::Negate;

}  // namespace

LaneGroup::LaneGroup(Nest& nest, Index batch, int lanes, bool transposes)
    : nest_(nest),
      emitter_(nest.emitter),
      code_(emitter_.code),
      claim_(MatrixClaimOf(*nest.hero)),
      type_(nest.hero->shape().type),
      batch_(std::move(batch)),
      lanes_(lanes),
      rows_(transposes ? claim_.columns : claim_.rows),
      columns_(transposes ? claim_.rows : claim_.columns),
      steps_(StepsOf(claim_)),
      unrolls_(FlopsOf(claim_) / static_cast<double>(claim_.batch) <= kMaxUnrolledVolume),
      a_(Matrix(rows_, columns_)) {}

Reg LaneGroup::ScaleFor(Reg magnitude) {
  const double limit = std::ldexp(1, FormatOf(magnitude.type).bias - 1);
  const Reg power = Bitcast(BitsOf(magnitude) & BitsOf(magnitude, kInfinity), magnitude.type);
  return Min(Max(power, 1 / limit), limit);
}

Reg LaneGroup::AsNumber(const Index& index) const {
  return Cast(emitter_.math.ToReg(index), type_);
}

void LaneGroup::For(const Index& begin, const Index& end, const Body& body) const {
  if (!unrolls_) return emitter_.For(begin, end, body);
  for (int64_t i = begin.constant; i < end.constant; ++i) body(i);
}

Reg LaneGroup::Fold(const Index& begin, int64_t end,
                    const std::function<Reg(Reg, const Index&)>& step,
                    Reg (*combine)(Reg, Reg)) const {
  const int chains = end > kMaxChainedTerms && !unrolls_ ? kChains : 1;
  const Totals totals(Regs(chains, Number(0)), lanes_);
  const auto take = [&](const Index& first, int count) {
    Regs next = totals.Get();
    for (int i = 0; i < count; ++i) next[i] = step(next[i], first + i);
    totals.Set(next);
  };
  Index rest = begin;
  if (chains > 1) {
    const Index blocks = emitter_.math.DivMod(end - begin, chains).first;
    For(0, blocks, [&](const Index& block) { take(begin + block * chains, chains); });
    rest = begin + blocks * chains;
  }
  For(rest, end, [&](const Index& i) { take(i, 1); });
  const Regs parts = totals.Get();
  return chains == 1 ? parts[0] : combine(combine(parts[0], parts[1]), combine(parts[2], parts[3]));
}

Reg LaneGroup::Dot(const Index& begin, int64_t end, const Element& a, const Element& b) const {
  return Fold(
      begin, end,
      [&](Reg total, const Index& i) { return MultiplyAdd(a(i), b(i), total); }, operator+);
}

Reg LaneGroup::Operand(int operand, const Indices& indices) const {
  return nest_.evaluator.At(nest_.hero->operands[operand], Join({batch_}, indices));
}

void LaneGroup::ForEachElement(const std::function<void(const Index&, const Index&)>& body) const {
  For(0, rows_, [&](const Index& i) { For(0, columns_, [&](const Index& j) { body(i, j); }); });
}

void LaneGroup::Load(int operand, const LaneMatrix& matrix) const {
  ForEachElement(
      [&](const Index& i, const Index& j) { matrix.Set(i, j, Operand(operand, {i, j})); });
}

void LaneGroup::Store(int result, const Element& element) const {
  const Shape& shape = nest_.hero->shapes[result];
  const int64_t count = shape.elements() / claim_.batch;
  const auto store = [&](const Index& position, Reg value) {
    emitter_.Store(nest_.results[result], shape.type, position, Cast(value, shape.type));
  };
  if (count < 2 * lanes_ || lanes_ == 1 || result > 0) {
    return For(0, count, [&](const Index& i) { store(batch_ * count + i, element(i)); });
  }
  const Index lane = emitter_.math.Lane(lanes_);
  For(0, CeilDiv(count, lanes_), [&](const Index& step) {
    const Index first = emitter_.math.Clamp(step * lanes_, {0, count - lanes_});
    Regs square;
    for (int i = 0; i < lanes_; ++i) square.push_back(code_.Widen(element(first + i), lanes_));
    square = TransposeSquare(square);
    for (int i = 0; i < lanes_; ++i) store((batch_ - lane + i) * count + first + lane, square[i]);
  });
}

void LaneGroup::Store(int result, const LaneMatrix& matrix) const {
  Store(result, [&](const Index& i) { return matrix(0, i); });
}

Reg LaneGroup::FindReflector(const Index& top, const Index& column) const {
  const Reg largest_below = Fold(
      top + 1, rows_, [&](Reg most, const Index& i) { return Max(Abs(a_(i, column)), most); }, Max);
  const Reg diagonal = a_(top, column);
  const Reg scale = ScaleFor(Max(Abs(diagonal), largest_below));
  const Reg shrink = 1 / scale;
  const auto add_square = [&](Reg total, const Index& i) {
    const Reg x = a_(i, column) * shrink;
    return MultiplyAdd(x, x, total);
  };
  const Reg tail = Fold(top + 1, rows_, add_square, operator+);
  const Reg head = diagonal * shrink;
  const Reg beta = math::FlipSign(Negate(Sqrt(MultiplyAdd(head, head, tail))), math::SignBit(head));
  // The squares may have underflowed, and the maximum passes over a NaN.
  const Reg reflects = Ne(largest_below + tail, 0);
  const Reg factor = Select(reflects, 1 / (head - beta), Number(0));
  For(top + 1, rows_, [&](const Index& i) { a_.Set(i, column, a_(i, column) * shrink * factor); });
  a_.Set(top, column, Select(reflects, beta * scale, diagonal));
  return Select(reflects, (beta - head) / beta, Number(0));
}

}  // namespace tenon::cpu
