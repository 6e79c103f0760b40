#include "core/kernel/hero/scan.h"

#include "core/ir/reducer.h"
#include "core/kernel/hero/totals.h"
#include "core/kernel/reg_ops.h"

namespace tenon {
namespace {

// A running f32 sum of more terms would lose its low digits.
constexpr int64_t kMaxF32Chain = 32;

}  // namespace

Scan::Scan(FusionBody& body, int64_t chain)
    : body_(body),
      op_(*body.hero),
      axis_(op_.attrs.Int(Attr::kDimension)),
      sums_in_f64_(chain > kMaxF32Chain && op_.shape().type == ElementType::kF32 &&
                   SimpleReducer(*op_.regions[0]) == Opcode::kAdd) {}

Dims Scan::other_dims() const {
  return body_.Inner(Pick(op_.shape().dims, OtherAxes(op_.shape().rank(), {axis_})));
}

Indices Scan::IndicesAt(const Indices& others, const Index& step) const {
  Indices indices = Join(body_.row, others);
  indices.insert(indices.begin() + axis_,
                 op_.attrs.Bool(Attr::kReverse) ? length() - 1 - step : step);
  return indices;
}

Regs Scan::Elements(const Indices& others, const Index& step) {
  Regs elements;
  for (const Value x : op_.operands) {
    elements.push_back(body_.evaluator.At(x, IndicesAt(others, step)));
  }
  return sums_in_f64_ ? Regs{Cast(elements[0], ElementType::kF64)} : elements;
}

Regs Scan::Combine(Regs earlier, const Regs& later) {
  if (sums_in_f64_) return {earlier[0] + later[0]};
  earlier.insert(earlier.end(), later.begin(), later.end());
  return ApplyRegion(body_.emitter, *op_.regions[0], earlier);
}

void Scan::Store(const Indices& others, const Index& step, const Regs& totals) {
  body_.StoreResults(IndicesAt(others, step),
                     sums_in_f64_ ? Regs{Cast(totals[0], ElementType::kF32)} : totals);
}

void Scan::EmitInOrder(const Indices& others, int lanes) {
  Emitter& emitter = body_.emitter;
  const Totals totals(Elements(others, 0), lanes);
  emitter.For(0, length(), [&](const Index& step) {
    const Regs elements = Elements(others, step);
    emitter.code.If(emitter.math.IsWithin(step, {1, length()}),
                    [&] { totals.Set(Combine(totals.Get(), elements)); });
    Store(others, step, totals.Get());
  });
}

}  // namespace tenon
