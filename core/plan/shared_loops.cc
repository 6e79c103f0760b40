#include "core/plan/shared_loops.h"

#include <algorithm>

#include "core/ir/fusion.h"

namespace tenon {
namespace {

bool WritesOnlyASlice(const Action& action) {
  if (action.kind != Action::Kind::kCompute || action.op->opcode != Opcode::kFusion) return false;
  const Op* hero = HeroOf(*action.op->regions[0]);
  return hero != nullptr && hero->opcode == Opcode::kDynamicUpdateSlice;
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

void FindPrivateBuffers(BufferedProgram& program) {
  Visit(program.actions, program.buffers, CountMentions(program.actions, program.buffers.size()));
}

}  // namespace tenon
