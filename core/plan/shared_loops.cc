#include "core/plan/shared_loops.h"

#include <algorithm>

#include "core/base/arithmetic.h"
#include "core/ir/fusion.h"
#include "core/ir/rewrite.h"

namespace tenon {
namespace {

// Null unless the op is a fusion that overwrites a slice of its first operand.
const Op* SliceUpdateIn(const Op& op) {
  const Op* hero = op.opcode == Opcode::kFusion ? HeroOf(*op.regions[0]) : nullptr;
  return hero != nullptr && hero->opcode == Opcode::kDynamicUpdateSlice ? hero : nullptr;
}

bool WritesOnlyASlice(const Action& action) {
  return action.kind == Action::Kind::kCompute && SliceUpdateIn(*action.op) != nullptr;
}

BufferIds PrivateBuffersOf(const Action& loop, const std::vector<Buffer>& buffers,
                           const std::vector<int>& all_mentions) {
  BufferIds own = loop.private_buffers;
  if (buffers[own[0]].space != Slot::Space::kArena) return {};
  const std::vector<int> mentions = CountMentions({&loop, 1}, buffers.size());
  std::vector<bool> is_own(buffers.size());
  is_own[own[0]] = true;
  for (BufferId buffer = 0; buffer < std::ssize(buffers); ++buffer) {
    if (!is_own[buffer] && mentions[buffer] > 0 && mentions[buffer] == all_mentions[buffer] &&
        buffers[buffer].space == Slot::Space::kArena) {
      is_own[buffer] = true;
      own.push_back(buffer);
    }
  }
  bool keeps_apart = true;
  ForEachAction(loop, [&](const Action& action) {
    BufferIds written = WritesOnlyASlice(action) ? BufferIds() : action.writes;
    for (const auto& [state, next] : action.carries) written.insert(written.end(), {state, next});
    keeps_apart &= std::ranges::all_of(written, [&](BufferId buffer) { return is_own[buffer]; });
  });
  const auto carries_state = [&](const auto& carry) { return carry.first != own[0]; };
  return keeps_apart && std::ranges::none_of(loop.carries, carries_state) ? own : BufferIds();
}

void Visit(Actions& actions, std::vector<Buffer>& buffers, const std::vector<int>& mentions) {
  for (Action& action : actions) {
    if (!action.private_buffers.empty()) {
      action.private_buffers = PrivateBuffersOf(action, buffers, mentions);
      ForEachMention(action, [&](BufferId buffer, bool is_written) {
        buffers[buffer].is_shared |= is_written;
      });
      for (const BufferId buffer : action.private_buffers) buffers[buffer].is_shared = false;
    }
    for (Actions& block : action.blocks) Visit(block, buffers, mentions);
  }
}

}  // namespace

std::vector<int> OverwrittenStates(const Op& op) {
  std::vector<int> states;
  if (!op.attrs.Has(Attr::kIndependentTrips)) return states;
  const Graph& body = *op.regions[1];
  const std::vector<int> uses = CountUses(body);
  const int64_t trips = op.attrs.Int(Attr::kTripCount);
  for (int i = 1; i < op.result_count(); ++i) {
    const Op& writer = *body.results[i].op;
    const Op* update = SliceUpdateIn(writer);
    // The slices of the trips do not meet, so they cover the state if they add up to it.
    if (update != nullptr && writer.operands[0] == body.parameters[i] &&
        uses[body.parameters[i].id()] == 1 &&
        trips >= CeilDiv(op.shapes[i].elements(), update->operands[1].shape().elements())) {
      states.push_back(i);
    }
  }
  return states;
}

void FindPrivateBuffers(BufferedProgram& program) {
  Visit(program.actions, program.buffers, CountMentions(program.actions, program.buffers.size()));
}

}  // namespace tenon
