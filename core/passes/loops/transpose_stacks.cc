// A vmapped scan fills a stack trip by trip, and then moves the batch to the front. Each trip can
// write its slice where it will end up, which saves a pass and a copy of the whole stack.
#include <algorithm>

#include "core/ir/rewrite.h"
#include "core/passes/loops/stacks.h"
#include "core/passes/passes.h"

namespace tenon {
namespace {

// A GPU writes this much at least. A transpose afterwards would touch each byte three times in all.
constexpr int64_t kSectorBytes = 32;
constexpr int64_t kPassesWithTranspose = 3;

// Of the slice that `update` writes, the bytes that would lie together in the transposed stack.
int64_t ContiguousBytes(const Op& update, const Dims& permutation) {
  int64_t bytes = ByteSize(update.shape().type);
  for (auto axis = permutation.rbegin(); axis != permutation.rend(); ++axis) {
    bytes *= update.operands[1].dims()[*axis];
    if (update.operands[1].dims()[*axis] != update.shape().dims[*axis]) break;
  }
  return bytes;
}

// By state: the permutation that a stack is to have, or nothing.
std::vector<Dims> ChoosePermutations(const Op& loop, const std::vector<const Op*>& transposes) {
  std::vector<Dims> permutations(loop.result_count());
  if (!loop.attrs.Has(Attr::kTripCount)) return permutations;
  for (const int state : StacksOf(loop, loop.attrs.Int(Attr::kTripCount))) {
    const Op* transpose = transposes[loop.result(state).id()];
    if (transpose == nullptr) continue;
    const Dims& permutation = transpose->attrs.Ints(Attr::kPermutation);
    const int64_t together = ContiguousBytes(*loop.regions[1]->results[state].op, permutation);
    if (kPassesWithTranspose * together >= kSectorBytes) permutations[state] = permutation;
  }
  return permutations;
}

Tensors TransposedBack(Tensors state, const std::vector<Dims>& permutations) {
  for (size_t i = 0; i < state.size(); ++i) {
    if (!permutations[i].empty())
      state[i] = Transpose(state[i], InversePermutation(permutations[i]));
  }
  return state;
}

Tensors RebuildLoop(const Op& loop, Tensors initial, const std::vector<Dims>& permutations) {
  for (size_t i = 0; i < initial.size(); ++i) {
    if (permutations[i].empty()) continue;
    const Shape shape = {initial[i].type(), Pick(initial[i].dims(), permutations[i])};
    initial[i] = Splat(*initial[i].builder, shape, 0);
  }
  const auto call = [&](const Graph& region, const Tensors& state) {
    Builder& builder = *state[0].builder;
    return ToTensors(builder,
                     builder.Inline(region, ToValues(TransposedBack(state, permutations))));
  };
  const auto condition = [&](const Tensors& state) { return call(*loop.regions[0], state); };
  const auto body = [&](const Tensors& state) {
    Tensors next = call(*loop.regions[1], state);
    for (size_t i = 0; i < next.size(); ++i) {
      if (permutations[i].empty()) continue;
      const Tensors update = ToTensors(*next[i].builder, next[i].op->operands);
      Tensors starts;
      for (const int64_t axis : permutations[i]) starts.push_back(update[2 + axis]);
      next[i] = DynamicUpdateSlice(state[i], Transpose(update[1], permutations[i]), starts);
    }
    return next;
  };
  Builder& outer = *initial[0].builder;
  const std::vector<Shape> shapes = ShapesOf(ToValues(initial));
  return TransposedBack(
      Emit(Opcode::kWhile, initial, loop.attrs,
           {MakeRegion(outer, shapes, condition), MakeRegion(outer, shapes, body)}),
      permutations);
}

absl::StatusOr<Region> TransposeOwnStacks(const Graph& graph) {
  const std::vector<int> uses = CountUses(graph);
  std::vector<const Op*> transposes(graph.value_count);  // Of the values that have no other use.
  for (const auto& op : graph.ops) {
    if (op->opcode == Opcode::kTranspose && uses[op->operands[0].id()] == 1) {
      transposes[op->operands[0].id()] = op.get();
    }
  }
  return Rewrite(graph,
                 [&](const Op& op, const Tensors& operands, Builder&) -> std::optional<Tensors> {
                   if (!IsLoop(op)) return std::nullopt;
                   const std::vector<Dims> permutations = ChoosePermutations(op, transposes);
                   if (std::ranges::all_of(permutations, std::ranges::empty)) return std::nullopt;
                   return RebuildLoop(op, operands, permutations);
                 });
}

}  // namespace

absl::StatusOr<Region> TransposeStacks(const Graph& graph) {
  return ApplyInsideOut(graph, TransposeOwnStacks, IsControlFlow);
}

}  // namespace tenon
