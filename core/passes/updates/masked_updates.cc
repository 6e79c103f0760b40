// A select between versions of one array becomes masked updates, which can be made in place.
#include <algorithm>
#include <set>

#include "core/ir/rewrite.h"
#include "core/ir/storage.h"
#include "core/passes/passes.h"
#include "core/passes/updates/patch.h"

namespace tenon {
namespace {

// One operand of a select, and what sets it apart from the other.
struct Side {
  Tensor mask;
  Tensor value;
  Patches patches;
};

// Drops the patches that lead to both sides, and returns the array at which they part.
std::optional<Value> FindFork(Side& first, Side& second) {
  const auto version = [](const Side& side, size_t applied) {
    return BeforeReshapes(applied < side.patches.size() ? side.patches[applied].before()
                                                        : Value(side.value));
  };
  for (size_t i = first.patches.size() + 1; i-- > 0;) {
    for (size_t j = 0; j <= second.patches.size(); ++j) {
      const Value fork = version(first, i);
      if (fork != version(second, j)) continue;
      first.patches.erase(first.patches.begin(), first.patches.begin() + static_cast<int>(i));
      second.patches.erase(second.patches.begin(), second.patches.begin() + static_cast<int>(j));
      return fork;
    }
  }
  return std::nullopt;
}

Tensor Negated(Tensor mask) {
  if (mask.op->opcode != Opcode::kBroadcast) return Not(mask);
  return Broadcast(Not({mask.op->operands[0], mask.builder}), mask.dims(),
                   mask.op->attrs.Ints(Attr::kBroadcastDimensions));
}

class SelectRewriter {
 public:
  explicit SelectRewriter(const Graph& graph) : uses_(CountUses(graph)) {}

  std::optional<Tensors> Visit(const Op& op, const Tensors& operands) {
    for (size_t i = 0; i < operands.size(); ++i) {
      if (uses_[op.operands[i].id()] > 1) shared_.insert(BeforeReshapes(operands[i]).id());
    }
    if (op.opcode != Opcode::kSelect) return std::nullopt;
    Side first = {operands[0], operands[1], PatchesBehind(operands[1])};
    Side second = {{}, operands[2], PatchesBehind(operands[2])};
    const std::optional<Value> fork = FindFork(first, second);
    Patches all = first.patches;
    all.insert(all.end(), second.patches.begin(), second.patches.end());
    if (!fork || !AreSparse(all, op.shape().elements())) return std::nullopt;
    second.mask = Negated(first.mask);
    if (IsShared(second)) std::swap(first, second);
    const Tensor base = Reshape({*fork, first.mask.builder}, op.shape().dims);
    return Tensors{Replay(second, IsShared(first) ? Undo(first, base) : Replay(first, base))};
  }

 private:
  // Whether other ops read the side's versions of the array, which must then exist as they are.
  bool IsShared(const Side& side) const {
    return std::ranges::any_of(
        side.patches, [&](const Patch& patch) { return shared_.contains(patch.after().id()); });
  }

  Tensor Replay(const Side& side, Tensor array) {
    for (const Patch& patch : side.patches) {
      const Tensor before = std::exchange(array, patch.ApplyWhere(side.mask, array));
      if (patch.CanDropWindows(side.mask)) continue;
      shared_.insert(BeforeReshapes(before).id());
      shared_.insert(BeforeReshapes(BeforeReshapes(array).op->operands[0]).id());
    }
    return array;
  }

  // Puts back what the side's patches changed where its mask is false.
  Tensor Undo(const Side& side, Tensor base) {
    Tensor array = side.value;
    shared_.insert(BeforeReshapes(array).id());
    for (const Patch& patch : side.patches) {
      array = patch.Write(array,
                          Select(patch.Read(side.mask), patch.Read(side.value), patch.Read(base)));
    }
    return array;
  }

  const std::vector<int> uses_;
  std::set<int> shared_;  // Ids in the new graph.
};

}  // namespace

absl::StatusOr<Region> MaskUpdates(const Graph& graph) {
  const auto rewrite = [](const Graph& each) {
    SelectRewriter rewriter(each);
    return Rewrite(each, [&](const Op& op, const Tensors& operands, Builder&) {
      return rewriter.Visit(op, operands);
    });
  };
  return ApplyInsideOut(graph, rewrite, IsControlFlow);
}

}  // namespace tenon
