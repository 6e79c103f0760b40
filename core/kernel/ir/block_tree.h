// The instructions of a function while it is being built: a tree of blocks.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/small_vector.h"
#include "core/ir/element_type.h"
#include "core/kernel/ir/function.h"

namespace tenon {

struct Node {
  TenonOpcode opcode;
  ElementType type = ElementType::kInvalid;
  int lanes = 0;
  SmallVector<int32_t> operands = {};
  int64_t immediate = 0;
  std::vector<int32_t> picks = {};  // Of a shuffle.
  int scope = 0;                    // Keeps loads of different StableLoads apart.
  int alignment = 0;                // Follows from the operands.

  bool operator==(const Node&) const = default;
  template <typename H>
  friend H AbslHashValue(H hash, const Node& n) {
    uint64_t mixed = n.opcode + (static_cast<uint64_t>(n.type) << 8) + (n.lanes << 16);
    for (const int32_t operand : n.operands) mixed = mixed * 0x9E3779B97F4A7C15 + operand;
    for (const int32_t pick : n.picks) mixed = mixed * 0x9E3779B97F4A7C15 + pick;
    return H::combine(std::move(hash), mixed + (static_cast<uint64_t>(n.scope) << 40), n.immediate);
  }
};

// Nodes are named by the order in which they were added, and open blocks by their depth: 0 is the
// function itself.
class BlockTree {
 public:
  BlockTree();

  const Node& node(int32_t id) const { return entries_[id].node; }
  int depth() const { return static_cast<int>(open_.size()) - 1; }
  bool IsVisible(int32_t id) const;
  int InnermostIfDepth() const;  // 0 if there is none.

  // Adds a node at the end of an open block, before the child of that block that is still open.
  int32_t Append(Node node, int depth);
  // Returns an equal node that is visible, or appends this one as far out as its operands and
  // `least_depth` allow.
  int32_t Share(Node node, int least_depth = 0);

  // Opens the block of a FOR, LOOP or IF. A loop that `runs_once` is laid out as its body alone,
  // unless something breaks out of it.
  int32_t Open(Node opener, bool runs_once = false);
  void Close();

  // Lays out the nodes that contribute to a call, a barrier, or a store that can be observed.
  Function Finish() const;

 private:
  struct Entry {
    Node node;
    int block;
    int body = -1;  // The block that this node opens.
    // What matters only if this node does: the sets of a variable, the stores to scratch memory,
    // the breaks of a loop.
    std::vector<int32_t> dependents = {};
  };
  struct Block {
    int32_t opener;
    int parent;
    int depth;
    bool runs_once;
    std::vector<int32_t> nodes = {};
  };

  int32_t InnermostLoop() const;
  void NoteEffect(int32_t id);
  std::vector<bool> FindLive() const;
  void LayOut(const Block& block, const std::vector<bool>& live, std::vector<int32_t>& positions,
              Function& function) const;

  std::vector<Entry> entries_;
  std::vector<Block> blocks_;
  std::vector<int> open_;
  std::vector<int32_t> roots_;
  absl::flat_hash_map<Node, int32_t> shared_;
};

}  // namespace tenon
