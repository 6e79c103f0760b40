#include "core/passes/batches/maps.h"

#include <algorithm>

#include "core/ir/rewrite.h"
#include "core/ir/storage.h"
#include "core/passes/batches/tiles.h"
#include "core/passes/loops/stacks.h"
#include "core/passes/loops/trip_count.h"
#include "core/target/cost_model.h"

namespace tenon {
namespace {

// Programs map in order to save memory, and every thread would hold the arrays of a trip. Ops on
// larger ones have enough work to share by themselves.
constexpr int64_t kMaxArrayBytes = int64_t{2} << 20;
constexpr double kMaxRuns = 64;
// An op on few elements takes as long as one on this many.
constexpr double kLeastElements = 24;

class Map {
 public:
  Map(const Op& loop, int64_t trips)
      : loop_(loop), body_(*loop.regions[1]), trips_(trips), stacks_(StacksOf(loop, trips)) {}

  // Whether each state that changes is a counter without a later use, or a stack of results.
  bool Recognise(const std::vector<bool>& is_needed) {
    for (int i = 0; i < loop_.result_count(); ++i) {
      if (!UpdatedOperand(loop_.result(i)) || std::ranges::count(stacks_, i) > 0) continue;
      if (!CountsTrips(loop_, i) || is_needed[i]) return false;
      counters_.push_back(i);
    }
    return !stacks_.empty();
  }

  // Apart from the stacks, which all threads share.
  bool MakesLargeArrays() const {
    const auto makes_large = [&](const Op& op) {
      const auto is_written = [&](int stack) { return body_.results[stack].op == &op; };
      return std::ranges::any_of(op.results(), [&](Value result) {
        const bool is_made =
            IsControlFlow(op) ? UpdatedOperand(result).has_value() : ElementWork(op) > 0;
        return is_made && result.shape().bytes() > kMaxArrayBytes &&
               std::ranges::none_of(stacks_, is_written);
      });
    };
    return HasOp(body_, makes_large);
  }

  Tensors Build(const Tensors& initial, Tiling runs) const {
    std::vector<TiledArray> arrays;
    for (const Tensor state : initial) arrays.push_back({state});
    for (const int i : stacks_) arrays[i].is_updated = true;
    return ForEachTile(arrays, runs, [&](Tensor first, const Tensors& state) {
      return CountedLoop(runs.tile, Join(state, {first}),
                         [&](Tensor row, const Tensors& now) { return Trip(row, now); });
    });
  }

 private:
  // The last of `state` is the number of the run's first trip. A short run repeats its last.
  Tensors Trip(Tensor row, Tensors state) const {
    Builder& builder = *row.builder;
    const Tensor trip =
        Min(state.back() + Convert(row, ElementType::kI64), static_cast<double>(trips_ - 1));
    Values arguments(state.begin(), state.end() - 1);
    for (const int i : counters_) arguments[i] = Convert(trip, arguments[i].type());
    const Values results = builder.Inline(body_, arguments);
    for (const int i : stacks_) state[i] = {results[i], &builder};
    return state;
  }

  const Op& loop_;
  const Graph& body_;
  const int64_t trips_;
  const std::vector<int> stacks_;
  std::vector<int> counters_;
};

double WorkOf(const Graph& graph, const Target& target) {
  double work = 0;
  for (const auto& op : graph.ops) {
    if (IsControlFlow(*op)) {
      for (const Region& region : op->regions)
        work += RunsOfEachRegion(*op) * WorkOf(*region, target);
    } else if (op->kind() != OpKind::kSource) {
      work += std::max(TotalWork(*op, target), kLeastElements * ElementWork(*op));
    }
  }
  return work;
}

}  // namespace

std::optional<Tensors> ShareMap(const Op& loop, const Tensors& initial,
                                const std::vector<bool>& is_needed, const Target& target) {
  const int64_t trips = TripCountOf(loop).value_or(0);
  Map map(loop, trips);
  if (trips < 2 || trips > INT32_MAX || !map.Recognise(is_needed) || map.MakesLargeArrays()) {
    return std::nullopt;
  }
  const double tasks =
      static_cast<double>(trips) * WorkOf(*loop.regions[1], target) / WorkPerTask(target);
  if (tasks < 2) return std::nullopt;
  const auto runs = static_cast<int64_t>(std::clamp(tasks / 2, 2.0, kMaxRuns));
  return map.Build(initial, {trips, CeilDiv(trips, runs)});
}

}  // namespace tenon
