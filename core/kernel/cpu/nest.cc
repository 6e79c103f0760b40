#include "core/kernel/cpu/nest.h"

#include <algorithm>
#include <limits>

#include "core/ir/fusion.h"

namespace tenon::cpu {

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
  return lanes > 1 && !is_brief && elements >= 4096 ? 2 * lanes : lanes;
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
  Nest copy({nest, emitter}, 1);
  copy.is_brief = nest.is_brief;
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
  return best->refined ? best->refined(nest) : best->schedule(nest);
}

bool FillsVectors(const Nest& nest, const Dims& dims, const VectorAxes& axes) {
  const int64_t extent = ExtentOf(dims, axes);
  return extent % nest.NativeLanes() == 0 || extent >= int64_t{4} * nest.NativeLanes() ||
         extent == Product(dims);
}

std::vector<Candidate> LoopCandidates(const Nest& nest, const Dims& dims,
                                      const std::function<void(Nest&, const Indices&)>& body) {
  std::vector<VectorAxes> choices =
      VectorChoices(dims, nest.UnrolledLanes(Product(DomainOf(nest.region))));
  std::vector<Candidate> candidates;
  for (VectorAxes& axes : choices) {
    // Wide vectors must not straddle the rows of merged axes where narrow ones would not.
    if (axes.lanes > nest.NativeLanes() && dims[axes.end - 1] % axes.lanes == nest.NativeLanes()) {
      axes.lanes = nest.NativeLanes();
    }
    const auto schedule = [=](Nest& each) {
      return ForEachIndex(each.emitter, dims, axes, each.Options(),
                          [&](const Indices& inner, int) { body(each, Join(each.row, inner)); });
    };
    candidates.push_back({schedule, FillsVectors(nest, dims, axes)});
  }
  return candidates;
}

}  // namespace tenon::cpu
