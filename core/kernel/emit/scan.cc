#include "core/kernel/emit/scan.h"

#include <algorithm>

#include "core/ir/reducer.h"
#include "core/kernel/emit/totals.h"
#include "core/kernel/ir/reg_ops.h"
#include "core/target/accuracy.h"

namespace tenon {
namespace {

bool HasCostlyOps(const Graph& region) {
  return std::ranges::any_of(region.ops,
                             [](const auto& op) { return InfoOf(op->opcode).IsMathFunction(); });
}

// A sum in one chain, whose terms and epilogue are computed in vectors.
void EmitChainAmongVectors(Scan& scan, Emitter& emitter, const Indices& others, int lanes) {
  Code& code = emitter.code;
  const Totals total({code.Number(scan.Elements(others, 0)[0].type, -0.0)}, 1);
  const int64_t vectors = scan.length() / lanes;
  emitter.For(0, vectors, [&](const Index& vector) {
    const Index steps = vector * lanes + emitter.math.Lane(lanes);
    const Reg terms = code.Widen(scan.Elements(others, steps)[0], lanes);
    Reg sum = total.Get()[0];
    Reg sums = terms;
    for (int lane = 0; lane < lanes; ++lane) {
      sum = sum + code.Lanes(terms, lane, 1);
      sums = Select(Eq(code.Ramp(ElementType::kI32, lanes), lane), code.Widen(sum, lanes), sums);
    }
    total.Set({sum});
    scan.Store(others, steps, {sums});
  });
  emitter.For(vectors * lanes, scan.length(), [&](const Index& step) {
    total.Set({total.Get()[0] + scan.Elements(others, step)[0]});
    scan.Store(others, step, total.Get());
  });
}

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
  Indices indices = body_.Whole(others);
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

void Scan::EmitInOrder(const Indices& others, int lanes, int steps_at_once) {
  const Graph& reducer = *op_.regions[0];
  const bool takes_vectors = lanes == 1 && steps_at_once > 1 && length() >= steps_at_once;
  // A sum of floats in one chain never falls where its terms are not negative.
  const bool rounds = RoundsTotals(reducer);
  const bool is_float_sum = rounds && SimpleReducer(reducer) == Opcode::kAdd;
  if (is_float_sum && takes_vectors && HasCostlyOps(body_.region)) {
    return EmitChainAmongVectors(*this, body_.emitter, others, steps_at_once);
  }
  if (is_float_sum || (!takes_vectors && (!rounds || length() <= kMaxRoundingChain))) {
    return EmitChain(others, lanes);
  }
  const BlockedFold blocks(body_.emitter, Elements(others, 0), lanes,
                           [&](const Regs& a, const Regs& b) { return Combine(a, b); });
  takes_vectors ? EmitVectors(blocks, others, steps_at_once) : EmitRuns(blocks, others);
}

// Each step is combined with those before it in its run, and then with all earlier runs.
void Scan::EmitRuns(const BlockedFold& blocks, const Indices& others) {
  constexpr int64_t kRun = kMaxRoundingChain;
  blocks.Fold(CeilDiv(length(), kRun), [&](const Index& run, const auto& earlier_runs) {
    return blocks.Chain(run * kRun, kRun, length(), [&](const Index& step, const auto& earlier) {
      Regs elements = Elements(others, step);
      Store(others, step, blocks.After(earlier_runs(), blocks.After(earlier(), elements)));
      return elements;
    });
  });
}

// The steps past the last whole vector are a chain.
void Scan::EmitVectors(const BlockedFold& blocks, const Indices& others, int steps_at_once) {
  Emitter& emitter = body_.emitter;
  const int64_t vectors = length() / steps_at_once;
  const BlockedFold::Term scan_vector = [&](const Index& vector, const auto& earlier) {
    const Index steps = vector * steps_at_once + emitter.math.Lane(steps_at_once);
    Regs totals = ScanLanes(blocks, Elements(others, steps), steps_at_once);
    Store(others, steps, blocks.After(earlier(), totals));
    for (Reg& total : totals) total = emitter.code.Lanes(total, steps_at_once - 1, 1);
    return totals;
  };
  const Totals totals(RoundsTotals(*op_.regions[0])
                          ? blocks.Fold(vectors, scan_vector)
                          : blocks.Chain(0, vectors, vectors, scan_vector),
                      1);
  emitter.For(vectors * steps_at_once, length(), [&](const Index& step) {
    totals.Set(Combine(totals.Get(), Elements(others, step)));
    Store(others, step, totals.Get());
  });
}

// Each round doubles the number of steps that a lane has combined.
Regs Scan::ScanLanes(const BlockedFold& blocks, Regs vectors, int lanes) {
  Code& code = body_.emitter.code;
  for (int distance = 1; distance < lanes; distance *= 2) {
    std::vector<int32_t> picks(lanes);
    for (int lane = 0; lane < lanes; ++lane) picks[lane] = std::max(0, lane - distance);
    BlockedFold::Earlier earlier = {{}, Ge(code.Ramp(ElementType::kI32, lanes), distance)};
    for (const Reg vector : vectors) {
      const Reg whole = code.Widen(vector, lanes);
      earlier.totals.push_back(code.Shuffle(whole, whole, picks));
    }
    vectors = blocks.After(earlier, vectors);
  }
  return vectors;
}

void Scan::EmitChain(const Indices& others, int lanes) {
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
