#include "core/plan/small_loops.h"

#include <limits>
#include <set>

#include "core/ir/fusion.h"
#include "core/target/choice.h"
#include "core/target/cost_model.h"

namespace tenon {
namespace {

// A loop in one kernel compiles as one function, which gets slow past this many fusions.
constexpr int kMaxActionsInKernel = 256;
// So it does past this many reads and writes of arrays.
constexpr size_t kMaxMentions = 2048;
// A step of a loop that is one kernel takes from a nanosecond to tens of microseconds. So this
// many end well within the two seconds after which a driver may reset a GPU, and still dwarf the
// cost of a dispatch.
constexpr double kMaxStepsInShortLoop = 1 << 15;

int64_t BufferCount(const Action& action) {
  std::set<BufferId> buffers;
  ForEachMention(action, [&](BufferId buffer, bool) { buffers.insert(buffer); });
  return std::ssize(buffers);
}

// Whether a trip of the loop is so little work that one task had best run all of it.
bool HasSmallTrips(const Action& loop, const std::vector<Buffer>& buffers, const Target& target) {
  int count = 0;
  size_t mentions = 0;
  bool is_small = !HasEffects(*loop.op) && !SpansDevices(*loop.op);
  ForEachAction(loop, [&](const Action& inner) {
    ++count;
    mentions += inner.reads.size() + inner.writes.size() + 2 * inner.carries.size();
    is_small = is_small && inner.kind != Action::Kind::kCall && inner.private_buffers.empty();
    if (is_small && inner.kind == Action::Kind::kCompute) {
      const Op* hero = HeroOf(*inner.op->regions[0]);
      is_small = (hero == nullptr || !NeedsGrid(*hero, target)) &&
                 TotalWork(*inner.op, target) < WorkPerTask(target);
    }
    for (const auto& carry : inner.carries) {
      is_small = is_small && buffers[carry.first].shape.bytes() <= target.tuning.max_carried_bytes;
    }
  });
  return is_small && count <= kMaxActionsInKernel && mentions <= kMaxMentions &&
         BufferCount(loop) <= target.max_kernel_arrays();
}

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
  outer.suits_one_kernel = !IsLong(outer);
  actions.push_back(std::move(outer));
  loop.most_trips = *trips % trips_of_a_slice;
  if (loop.most_trips > 0) actions.push_back(std::move(loop));
}

// Returns whether any loop that it marks is long. With `slices`, none is: a long loop becomes one
// around a short one, and one that holds a long loop is left to the executor.
bool Mark(Actions& actions, const std::vector<Buffer>& buffers, const Target& target, bool slices) {
  bool has_long_kernel = false;
  for (Action& action : std::exchange(actions, {})) {
    const bool is_small =
        action.kind == Action::Kind::kLoop && HasSmallTrips(action, buffers, target);
    const bool is_long = is_small && IsLong(action);
    const auto trips_of_a_slice =
        static_cast<int64_t>(slices && is_long ? kMaxStepsInShortLoop / StepsOfATrip(action) : 0);
    action.suits_one_kernel = is_small && (!slices || !is_long || trips_of_a_slice > 1);
    if (trips_of_a_slice > 1) {
      AppendSlices(std::move(action), trips_of_a_slice, actions);
      continue;
    }
    has_long_kernel |= is_long && !slices;
    for (Actions& block : action.blocks) has_long_kernel |= Mark(block, buffers, target, slices);
    actions.push_back(std::move(action));
  }
  return has_long_kernel;
}

}  // namespace

bool IsLong(const Action& loop) { return MostSteps(loop) > kMaxStepsInShortLoop; }

void MarkSmallLoops(BufferedProgram& program, const Target& target) {
  // A device with a limit on trips has no long kernels anyway.
  const bool slices =
      target.loop_stop == LoopStop::kBetweenDispatches && target.max_loop_trips == 0;
  const bool has_long_kernel = Mark(program.actions, program.buffers, target, slices);
  // Kernels find the flag as the last buffer.
  if (has_long_kernel && target.loop_stop == LoopStop::kByPolling) {
    program.buffers.push_back({{ElementType::kU32, {}}, Slot::Space::kStopFlag});
  }
}

}  // namespace tenon
