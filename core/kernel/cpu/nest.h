// One fusion on its way to becoming a loop nest, and the schedules for each strategy.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/ir/strategy.h"
#include "core/kernel/cpu/estimate.h"
#include "core/kernel/cpu/loops.h"
#include "core/kernel/emit/fusion_body.h"

namespace tenon::cpu {

struct Nest : FusionBody {
  Nest(FusionBody body, int64_t max_tasks) : FusionBody(std::move(body)), max_tasks(max_tasks) {}

  // The lanes of one vector register, for the widest float in the region.
  int NativeLanes() const;
  // Lanes for a loop of this many elements: several registers where that pays.
  int UnrolledLanes(int64_t elements) const;
  // Up to this many registers, where that leaves no needless partial vector.
  int LanesForExtent(int64_t extent, int registers) const;
  LoopOptions Options() const;

  int64_t max_tasks;
  // It runs by itself for a microsecond or so, where no schedule repays the time to compile it.
  bool is_brief = false;
};

// Emits a nest one way, and returns the number of tasks.
using Schedule = std::function<int64_t(Nest&)>;

// Emits into a throwaway copy of the nest, as a single task, and prices what that leaves.
Estimate EmitTrial(const Nest& nest, const std::function<void(Nest&)>& emit);

struct Candidate {
  Schedule schedule;
  // Whether nearly all of its vectors are whole, so that it wins outright if it is regular.
  bool fills_vectors;
  // If set, is emitted in its place: a variant whose loops the estimate could not count.
  Schedule refined = {};
};
int64_t EmitCheapest(Nest& nest, const std::vector<Candidate>& candidates);
bool FillsVectors(const Nest& nest, const Dims& dims, const VectorAxes& axes);

// The same vectors along the last axis, but kept clear of padding, so that they need no masks.
std::optional<VectorAxes> WithMargins(const Nest& nest, const Dims& dims, VectorAxes axes);

// The ways to run `body` for every index of `whole` in the nest's row. It is given whole indices,
// the row's included.
std::vector<Candidate> LoopCandidates(Nest& nest, const Dims& whole,
                                      const std::function<void(Nest&, const Indices&)>& body);

// Each returns the number of tasks. The first is for a fusion without a hero.
int64_t EmitElementwiseLoops(Nest& nest);
#define TENON_DECLARE_EMITTER(identifier, ...) int64_t Emit##identifier(Nest& nest);
TENON_COMMON_STRATEGIES(TENON_DECLARE_EMITTER)
TENON_CPU_STRATEGIES(TENON_DECLARE_EMITTER)
#undef TENON_DECLARE_EMITTER

}  // namespace tenon::cpu
