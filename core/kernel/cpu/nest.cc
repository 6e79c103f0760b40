#include "core/kernel/cpu/nest.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/ir/fusion.h"
#include "core/kernel/ir/reg_ops.h"
#include "core/target/products.h"

namespace tenon::cpu {
namespace {

// With more work for each element, twice the code would take too long to compile.
constexpr double kMaxWidenedWork = 400;
// A row needs so many steps before the lanes that its last one wastes stop mattering.
constexpr int64_t kMinWideSteps = 8;

// Whether a loop gains from twice the usual lanes: narrow integers then fill their registers, and
// the long chains of f64 functions no longer leave the processor waiting.
bool WantsWideVectors(const Graph& region) {
  bool is_narrow = true;
  bool has_long_chains = false;
  double work = 0;
  for (const auto& op : region.ops) {
    const ElementType type = op->shape().type;
    is_narrow = is_narrow && !IsFloat(type) && ByteSize(type) <= 2;
    has_long_chains = has_long_chains || (type == ElementType::kF64 &&
                                          ElementWork(*op) > InfoOf(Opcode::kDivide).work);
    work += ElementWork(*op);
  }
  return (is_narrow || has_long_chains) && work <= kMaxWidenedWork;
}

// The lanes to try along `axes`, which has the usual number, likeliest first.
std::vector<int> LaneChoices(const Nest& nest, const Dims& dims, const VectorAxes& axes) {
  const int native = nest.NativeLanes();
  if (axes.lanes <= native) return {axes.lanes};
  const int64_t row = dims[axes.end - 1];
  const int64_t extent = ExtentOf(dims, axes);
  const int fitting = row % axes.lanes == native ? native : axes.lanes;
  if (extent < kMinWideSteps * axes.lanes) return {fitting};
  const bool widens = 2 * axes.lanes <= TENON_MAX_LANES &&
                      extent >= kMinWideSteps * 2 * axes.lanes && WantsWideVectors(nest.region);
  const int wide = widens ? 2 * axes.lanes : axes.lanes;
  // Vectors that straddle the rows of merged axes may have to gather what narrower ones load.
  const bool straddles = extent > row && row % wide != 0 && row % fitting == 0;
  return straddles ? std::vector{wide, fitting} : std::vector{wide};
}

// A pattern repeats the body's code, which only larger arrays repay.
constexpr int64_t kMinPatternedElements = 16384;
constexpr int64_t kMaxPatternedOps = 96;

// Steps that span whole rows of a short last axis, whose lanes then lie alike in each step.
std::optional<VectorAxes> InWholeRows(const Nest& nest, const Dims& dims, VectorAxes axes) {
  const int native = nest.NativeLanes();
  if (axes.end - axes.begin < 2 || dims.back() >= 2 * int64_t{native} ||
      axes.lanes % dims.back() == 0 || Product(DomainOf(nest.region)) < kMinPatternedElements) {
    return std::nullopt;
  }
  const int64_t vectors = dims.back() / std::gcd<int64_t>(dims.back(), native);
  if (vectors * std::ssize(nest.region.ops) > kMaxPatternedOps ||
      ExtentOf(dims, axes) < 4 * vectors * native) {
    return std::nullopt;
  }
  return VectorAxes{axes.begin, axes.end, native, {.vectors_per_step = static_cast<int>(vectors)}};
}

// One schedule serves both, so that every run sums in the same order.
int64_t EmitWithAndWithoutCopies(Nest& nest, const Schedule& schedule) {
  Code& code = nest.emitter.code;
  Reg has_copies;
  for (const auto& op : nest.region.ops) {
    if (!PacksNibbles(*op)) continue;
    const Reg has_own = nest.evaluator.At(op->operands[2], {});
    has_copies = has_copies ? has_copies & has_own : has_own;
  }
  if (!has_copies) return schedule(nest);
  int64_t tasks = 0;
  for (const bool reads : {true, false}) {
    code.If(reads ? has_copies : Not(has_copies), [&] {
      const Code::StableLoads inside(code);
      nest.evaluator.ReadPackedNibbles(reads);
      tasks = schedule(nest);
    });
  }
  nest.evaluator.ReadPackedNibbles(false);
  return tasks;
}

}  // namespace

int Nest::NativeLanes() const {
  const bool has_doubles = std::ranges::any_of(
      region.ops, [](const auto& op) { return op->shape().type == ElementType::kF64; });
  return emitter.LanesFor(has_doubles ? ElementType::kF64 : ElementType::kF32);
}

// Two registers overlap the latency of long chains, but double the code to compile.
int Nest::UnrolledLanes(int64_t elements) const {
  if (elements <= std::min(emitter.target.tuning.max_scalar_elements, Options().max_unrolled))
    return 1;
  const int lanes = NativeLanes();
  const int64_t least = WantsWideVectors(region) ? 256 : 4096;
  return lanes > 1 && !is_brief && elements >= least ? 2 * lanes : lanes;
}

int Nest::LanesForExtent(int64_t extent, int registers) const {
  const int native = NativeLanes();
  int lanes = std::min(native * (native == 1 ? 1 : registers), TENON_MAX_LANES);
  while (lanes > native && extent % lanes != 0 && extent < int64_t{4} * lanes) lanes /= 2;
  return static_cast<int>(std::min<int64_t>(lanes, extent));
}

// Constant indices let tiny arrays live in registers.
LoopOptions Nest::Options() const {
  const int64_t scalars = emitter.target.tuning.max_scalar_elements;
  const int64_t most = Product(DomainOf(region)) <= scalars ? std::max<int64_t>(scalars, 4) : 4;
  return {.max_tasks = max_tasks,
          .may_repeat = !overwrites_operand,
          .max_unrolled = std::clamp<int64_t>(96 / std::ssize(region.ops), 1, most)};
}

Estimate EmitTrial(const Nest& nest, const std::function<void(Nest&)>& emit) {
  Module module;
  Emitter emitter(nest.emitter.target, module);
  emitter.is_trial = true;
  Nest copy({nest, emitter}, 1);
  copy.is_brief = nest.is_brief;
  copy.evaluator.ReadPackedNibbles(true);
  {
    const Code::StableLoads stable(emitter.code);
    emit(copy);
  }
  return EstimateCode(emitter.code.Finish(), emitter.target);
}

int64_t EmitCheapest(Nest& nest, const std::vector<Candidate>& candidates) {
  const Candidate* best = &candidates.front();
  double least = std::numeric_limits<double>::infinity();
  for (const Candidate& candidate : candidates) {
    if (candidates.size() == 1) break;
    const Estimate estimate = EmitTrial(nest, candidate.schedule);
    if (estimate.instructions < least) {
      least = estimate.instructions;
      best = &candidate;
    }
    if (estimate.is_regular && candidate.fills_vectors) break;
  }
  return EmitWithAndWithoutCopies(nest, best->refined ? best->refined : best->schedule);
}

bool FillsVectors(const Nest& nest, const Dims& dims, const VectorAxes& axes) {
  const int64_t extent = ExtentOf(dims, axes);
  return extent % nest.NativeLanes() == 0 || extent >= int64_t{4} * nest.NativeLanes() ||
         extent == Product(dims);
}

// Views between the padding and the results may need other margins. The masks then stay, and the
// estimate shows it.
std::optional<VectorAxes> WithMargins(const Nest& nest, const Dims& dims, VectorAxes axes) {
  if (axes.lanes == 1 || axes.begin + 1 != std::ssize(dims) ||
      Product(DomainOf(nest.region)) < kMinPatternedElements) {
    return std::nullopt;
  }
  int64_t low = 0;
  int64_t high = 0;
  int64_t period = 1;
  const auto include = [&](const Op& op, Attr before, Attr after, int64_t stride, int64_t spacing) {
    low = std::max(low, CeilDiv(std::max<int64_t>(op.attrs.Ints(before).back(), 0), stride));
    high = std::max(high, CeilDiv(std::max<int64_t>(op.attrs.Ints(after).back(), 0), stride));
    period = std::max(period, spacing);
  };
  for (const auto& op : nest.region.ops) {
    if (op->shapes.empty() || op->shape().rank() == 0) continue;
    const auto last = [&](Attr key) { return std::min(op->attrs.Ints(key).back(), dims.back()); };
    if (op->opcode == Opcode::kPad) {
      include(*op, Attr::kEdgePaddingLow, Attr::kEdgePaddingHigh, 1,
              last(Attr::kInteriorPadding) + 1);
    } else if (op->opcode == Opcode::kReduceWindow) {
      include(*op, Attr::kPaddingLow, Attr::kPaddingHigh, last(Attr::kWindowStrides),
              last(Attr::kBaseDilations));
    }
  }
  if (std::max(low, high) >= dims.back()) return std::nullopt;
  const int64_t inner = (dims.back() - low - high) / period * period;
  if (inner < axes.lanes) axes.lanes = nest.NativeLanes();
  if (inner < axes.lanes || inner == dims.back()) return std::nullopt;
  axes.pattern = {.low_margin = low, .high_margin = dims.back() - low - inner};
  return axes;
}

std::vector<Candidate> LoopCandidates(Nest& nest, const Dims& whole,
                                      const std::function<void(Nest&, const Indices&)>& body) {
  const Dims dims = nest.Inner(whole);
  std::vector<Candidate> candidates;
  const auto add = [&](const VectorAxes& axes, bool fills_vectors) {
    const auto schedule = [=](Nest& each) {
      LoopOptions options = each.Options();
      options.limit = InnerLimitOfResults(each);
      return ForEachIndex(each.emitter, dims, axes, options,
                          [&](const Indices& inner, int) { body(each, each.Whole(inner)); });
    };
    candidates.push_back({schedule, fills_vectors});
  };
  for (VectorAxes axes :
       VectorChoices(dims, nest.UnrolledLanes(Product(whole)), InnerLimitOfResults(nest))) {
    if (const std::optional<VectorAxes> inner = WithMargins(nest, dims, axes)) add(*inner, false);
    for (const int lanes : LaneChoices(nest, dims, axes)) {
      axes.lanes = lanes;
      add(axes, FillsVectors(nest, dims, axes));
    }
    if (const std::optional<VectorAxes> rows = InWholeRows(nest, dims, axes)) add(*rows, true);
  }
  return candidates;
}

}  // namespace tenon::cpu
