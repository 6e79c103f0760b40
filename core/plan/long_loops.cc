#include "core/plan/long_loops.h"

#include <algorithm>
#include <limits>

namespace tenon {
namespace {

// A step of a loop that is one kernel takes from a nanosecond to tens of microseconds. So this
// many end well within the two seconds after which a driver may reset a GPU, and still dwarf the
// cost of a dispatch.
constexpr double kMaxStepsInShortLoop = 1 << 15;

double MostSteps(const Action& action);

double StepsOfATrip(const Action& action) {
  double steps = 1;
  for (const Actions& block : action.blocks) {
    for (const Action& inner : block) steps += MostSteps(inner);
  }
  return steps;
}

double MostSteps(const Action& action) {
  if (action.kind != Action::Kind::kLoop) return StepsOfATrip(action);
  if (!action.most_trips) return std::numeric_limits<double>::infinity();
  return action.most_trips == 0 ? 0
                                : static_cast<double>(*action.most_trips) * StepsOfATrip(action);
}

void AppendSlices(Action loop, int64_t trips_of_a_slice, Actions& actions) {
  Action outer = {
      .kind = Action::Kind::kLoop, .op = loop.op, .reads = loop.reads, .blocks = {{}, {}}};
  const std::optional<int64_t> trips = std::exchange(loop.most_trips, trips_of_a_slice);
  if (!trips) {
    // A slice that uses up its trips leaves the predicate true.
    outer.blocks[0].push_back(std::move(loop));
    actions.push_back(std::move(outer));
    return;
  }
  outer.most_trips = *trips / trips_of_a_slice;
  outer.blocks[1].push_back(loop);
  actions.push_back(std::move(outer));
  loop.most_trips = *trips % trips_of_a_slice;
  if (loop.most_trips > 0) actions.push_back(std::move(loop));
}

}  // namespace

bool IsLong(const Action& loop) { return MostSteps(loop) > kMaxStepsInShortLoop; }

void SliceLongLoops(Actions& actions, const std::function<bool(const Action&)>& is_small) {
  for (Action& action : std::exchange(actions, {})) {
    const bool is_long = action.kind == Action::Kind::kLoop && IsLong(action);
    const auto trips =
        static_cast<int64_t>(is_long ? kMaxStepsInShortLoop / StepsOfATrip(action) : 0);
    if (trips > 1 && is_small(action)) {
      AppendSlices(std::move(action), trips, actions);
      continue;
    }
    for (Actions& block : action.blocks) SliceLongLoops(block, is_small);
    actions.push_back(std::move(action));
  }
}

}  // namespace tenon
