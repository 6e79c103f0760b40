// One fusion on its way to becoming a loop nest, and the schedules for each kind of hero.
#pragma once

#include <functional>
#include <vector>

#include "core/kernel/cpu/estimate.h"
#include "core/kernel/cpu/loops.h"
#include "core/kernel/emit/fusion_body.h"

namespace tenon {

// So few elements, such as a loop's state, are quickest in registers of their own.
inline constexpr int64_t kMaxScalarElements = 3;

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

// Prices a schedule on a throwaway copy of the nest, as a single task.
Estimate Try(const Nest& nest, const Schedule& schedule);

struct Candidate {
  Schedule schedule;
  // Whether nearly all of its vectors are whole, so that it wins outright if it is regular.
  bool fills_vectors;
  // If set, is emitted in its place: a variant whose loops the estimate could not count.
  Schedule refined = {};
};
int64_t EmitCheapest(Nest& nest, const std::vector<Candidate>& candidates);
bool FillsVectors(const Nest& nest, const Dims& dims, const VectorAxes& axes);

// The ways to run `body` for every index of `dims`, which exclude the row. It is given whole
// indices, the row's included.
std::vector<Candidate> LoopCandidates(const Nest& nest, const Dims& dims,
                                      const std::function<void(Nest&, const Indices&)>& body);

int64_t EmitConcatenate(Nest& nest);
int64_t EmitCumulative(Nest& nest);
int64_t EmitDft(Nest& nest);
int64_t EmitDynamicUpdateSlice(Nest& nest);
int64_t EmitElementwiseLoops(Nest& nest);
int64_t EmitReduction(Nest& nest);  // Also windows, and products too small or thin for tiles.
int64_t EmitScatter(Nest& nest);
int64_t EmitSortOrder(Nest& nest);
int64_t EmitTiledProduct(Nest& nest);

}  // namespace tenon
