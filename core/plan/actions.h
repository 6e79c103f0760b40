// A program as actions on buffers: after the in-place decisions, before kernels and offsets.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/base/status.h"
#include "core/ir/program.h"
#include "core/plan/plan.h"

namespace tenon {

using BufferId = int32_t;
using BufferIds = std::vector<BufferId>;

struct Buffer {
  Shape shape;  // Of its first value; later ones have as many bytes.
  Slot::Space space = Slot::Space::kArena;
  int index = 0;           // Which parameter or result.
  Literal constant = {};   // In Space::kConstants.
  bool is_shared = false;  // Threads may be writing to different parts of it.
};

struct Action;
using Actions = std::vector<Action>;

struct Action {
  enum class Kind : uint8_t {
    kCompute,   // A fusion, from a buffer for each operand to one for each result.
    kCopy,      // From reads[0] to writes[0].
    kLoop,      // `blocks` are the condition and the body; reads[0] is the predicate, if any.
    kBranch,    // `blocks` are the branches; reads[0] is the selector.
    kExchange,  // With the host or other devices: see exchanges.h.
    kSeed,
    kCall,  // A bound custom call.
  };
  Kind kind;
  const Op* op = nullptr;  // For all but copies.
  BufferIds reads = {};
  BufferIds writes = {};
  std::vector<Actions> blocks = {};
  // After each trip of a loop, the first buffer of a pair takes the content of the second, which
  // is then free to take any other.
  std::vector<std::pair<BufferId, BufferId>> carries = {};
  // A loop without a predicate makes exactly this many trips. One with both is always a kernel.
  std::optional<int64_t> most_trips = {};
  bool suits_one_kernel = false;  // For a loop: see small_loops.h.
  // For a loop whose trips may run at once: the buffers that each needs for itself, of which the
  // first counts the trips. Buffer assignment gives that one, and shared_loops.h the rest.
  BufferIds private_buffers = {};
};

template <typename Visit>
void ForEachAction(const Action& action, const Visit& visit) {
  visit(action);
  for (const Actions& block : action.blocks) {
    for (const Action& inner : block) ForEachAction(inner, visit);
  }
}

// Calls `visit(buffer, is_written)` for each time that the action, or one within it, names one.
template <typename Visit>
void ForEachMention(const Action& outermost, const Visit& visit) {
  ForEachAction(outermost, [&](const Action& action) {
    for (const BufferId buffer : action.reads) visit(buffer, false);
    for (const BufferId buffer : action.writes) visit(buffer, true);
    for (const auto& [state, next] : action.carries) {
      visit(state, true);
      visit(next, false);
    }
  });
}

// By buffer, how often the actions name it.
inline std::vector<int> CountMentions(std::span<const Action> actions, size_t buffer_count) {
  std::vector<int> mentions(buffer_count);
  for (const Action& action : actions) {
    ForEachMention(action, [&](BufferId buffer, bool) { ++mentions[buffer]; });
  }
  return mentions;
}

// Refers to the ops of the graph that it was made from.
struct BufferedProgram {
  std::vector<Buffer> buffers;
  Actions actions;
  // As in Plan.
  std::vector<int> result_donors;
  std::vector<KeptCopy> kept_copies = {};
};

// Orders the ops of a fused graph and gives every value a buffer, reusing those that die.
absl::StatusOr<BufferedProgram> AssignBuffers(const Graph& graph, const Signature& signature);

}  // namespace tenon
