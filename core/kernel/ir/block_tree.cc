#include "core/kernel/ir/block_tree.h"

#include <algorithm>
#include <utility>

namespace tenon {
namespace {

void Emit(const Node& node, const std::vector<int32_t>& positions, Function& function) {
  TenonInstruction instruction = {.opcode = static_cast<uint16_t>(node.opcode),
                                  .type = static_cast<uint8_t>(node.type),
                                  .lanes = static_cast<uint8_t>(node.lanes),
                                  .operand_count = static_cast<int16_t>(node.operands.size()),
                                  .alignment = static_cast<int16_t>(node.alignment),
                                  .first_operand = static_cast<int64_t>(function.operands.size()),
                                  .immediate = node.immediate};
  for (const int32_t operand : node.operands) function.operands.push_back(positions[operand]);
  if (node.opcode == TENON_OP_SHUFFLE) {
    instruction.immediate = static_cast<int64_t>(function.operands.size());
    function.operands.insert(function.operands.end(), node.picks.begin(), node.picks.end());
  }
  function.instructions.push_back(instruction);
}

}  // namespace

BlockTree::BlockTree()
    : blocks_{{.opener = -1, .parent = -1, .depth = 0, .runs_once = false}}, open_{0} {}

bool BlockTree::IsVisible(int32_t id) const {
  const int block = entries_[id].block;
  return blocks_[block].depth <= depth() && open_[blocks_[block].depth] == block;
}

int BlockTree::InnermostIfDepth() const {
  int level = depth();
  while (level > 0 && node(blocks_[open_[level]].opener).opcode != TENON_OP_IF) --level;
  return level;
}

int32_t BlockTree::InnermostLoop() const {
  int level = depth();
  while (node(blocks_[open_[level]].opener).opcode == TENON_OP_IF) --level;
  return blocks_[open_[level]].opener;
}

int32_t BlockTree::Append(Node node, int depth) {
  const auto id = static_cast<int32_t>(entries_.size());
  entries_.push_back({std::move(node), open_[depth]});
  blocks_[open_[depth]].nodes.push_back(id);
  NoteEffect(id);
  return id;
}

void BlockTree::NoteEffect(int32_t id) {
  const Node& effect = node(id);
  switch (effect.opcode) {
    case TENON_OP_BREAK:
      entries_[InnermostLoop()].dependents.push_back(id);
      break;
    case TENON_OP_SET:
    case TENON_OP_STORE:
    case TENON_OP_PREFETCH: {
      Entry& target = entries_[effect.operands[0]];
      const bool is_private =
          target.node.opcode != TENON_OP_BINDING && target.node.opcode != TENON_OP_SHARED;
      (is_private ? target.dependents : roots_).push_back(id);
      break;
    }
    case TENON_OP_ATOMIC:
    case TENON_OP_BARRIER:
    case TENON_OP_CALL:
    case TENON_OP_COMPARE_EXCHANGE:
    case TENON_OP_COPY_AHEAD:
    case TENON_OP_BATCH_COPIES:
    case TENON_OP_AWAIT_COPIES:
    case TENON_OP_MATRIX_STORE:
      roots_.push_back(id);
      break;
    default:
      break;
  }
}

int32_t BlockTree::Share(Node node, int least_depth) {
  const auto [found, is_new] = shared_.try_emplace(node, -1);
  if (!is_new && IsVisible(found->second)) return found->second;
  int level = least_depth;
  for (const int32_t operand : node.operands) {
    level = std::max(level, blocks_[entries_[operand].block].depth);
  }
  return found->second = Append(std::move(node), std::min(level, depth()));
}

int32_t BlockTree::Open(Node opener, bool runs_once) {
  const auto id = static_cast<int32_t>(entries_.size());
  const auto body = static_cast<int>(blocks_.size());
  // The opener belongs to its own block, which is where a loop's counter exists.
  entries_.push_back({std::move(opener), body, body});
  blocks_.push_back({id, open_.back(), depth() + 1, runs_once});
  open_.push_back(body);
  return id;
}

void BlockTree::Close() {
  const int32_t opener = blocks_[open_.back()].opener;
  open_.pop_back();
  blocks_[open_.back()].nodes.push_back(opener);
}

std::vector<bool> BlockTree::FindLive() const {
  std::vector<bool> live(entries_.size());
  std::vector<int32_t> pending = roots_;
  while (!pending.empty()) {
    const int32_t id = pending.back();
    pending.pop_back();
    if (id < 0 || live[id]) continue;
    live[id] = true;
    const Entry& entry = entries_[id];
    pending.insert(pending.end(), entry.node.operands.begin(), entry.node.operands.end());
    pending.insert(pending.end(), entry.dependents.begin(), entry.dependents.end());
    pending.push_back(blocks_[entry.body < 0 ? entry.block : blocks_[entry.body].parent].opener);
  }
  return live;
}

void BlockTree::LayOut(const Block& block, const std::vector<bool>& live,
                       std::vector<int32_t>& positions, Function& function) const {
  for (const int32_t id : block.nodes) {
    if (!live[id]) continue;
    const Entry& entry = entries_[id];
    const Block* body = entry.body < 0 ? nullptr : &blocks_[entry.body];
    const bool is_inlined = body && body->runs_once && entry.dependents.empty();
    positions[id] = static_cast<int32_t>(function.instructions.size());
    if (!is_inlined) Emit(entry.node, positions, function);
    if (!body) continue;
    LayOut(*body, live, positions, function);
    if (!is_inlined) Emit({TENON_OP_END}, positions, function);
  }
}

Function BlockTree::Finish() const {
  Function function;
  std::vector<int32_t> positions(entries_.size(), -1);
  LayOut(blocks_.front(), FindLive(), positions, function);
  return function;
}

}  // namespace tenon
