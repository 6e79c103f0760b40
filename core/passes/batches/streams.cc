#include "core/passes/batches/streams.h"

#include <algorithm>

#include "core/ir/rewrite.h"
#include "core/ir/storage.h"

namespace tenon {
namespace {

constexpr int64_t kMinStreamBytes = 32 << 10;
// Processors fetch ahead within a page, and so fight over one that two of them write to.
constexpr int64_t kMinWrittenBytes = 8 << 10;

bool TakesWindow(const Op& op) {
  return op.opcode == Opcode::kDynamicSlice || op.opcode == Opcode::kDynamicUpdateSlice;
}

Tensors CopyBody(const Graph& body, const Tensors& state) {
  Builder& builder = *state[0].builder;
  const Tensor first = state.back();
  ValueMap map(body);
  map.Set(body.parameters, ToValues(state));
  for (const auto& op : body.ops) {
    if (op->opcode == Opcode::kParameter) continue;
    Op copy = *op;
    copy.operands = map.Of(op->operands);
    if (TakesWindow(*op) && copy.operands[0].dims() != op->operands[0].dims()) {
      const Dims& tile = op->operands[0].dims();
      const auto from_end = tile.end() - std::ranges::mismatch(tile, copy.operands[0].dims()).in1;
      const auto starts = copy.operands.end() - std::ssize(tile);
      for (Value& start : std::span(starts, copy.operands.end()))
        start = Convert({start, &builder}, first.type());
      *(copy.operands.end() - from_end) = first;
      copy.shapes.clear();
    }
    map.Set(op->results(), builder.Add(std::move(copy)));
  }
  return Join(ToTensors(builder, map.Of(body.results)), {first});
}

}  // namespace

std::vector<bool> FindStreams(const Op& loop) {
  const Graph& body = *loop.regions[1];
  const std::vector<int> condition_uses = CountUses(*loop.regions[0]);
  std::vector<bool> is_stream;
  std::vector<int> states(body.value_count, -1);  // That each value is a version of.
  for (int i = 0; i < loop.result_count(); ++i) {
    is_stream.push_back(loop.shapes[i].bytes() >= kMinStreamBytes &&
                        condition_uses[loop.regions[0]->parameters[i].id()] == 0);
    states[body.parameters[i].id()] = i;
  }
  const std::vector<int> uses = CountUses(body);
  for (const auto& op : body.ops) {
    for (size_t i = 0; i < op->operands.size(); ++i) {
      const int state = states[op->operands[i].id()];
      if (state < 0) continue;
      const bool is_update = op->opcode == Opcode::kDynamicUpdateSlice;
      if (i > 0 || !TakesWindow(*op) || op->operands.back().type() == ElementType::kU64 ||
          (is_update && uses[op->operands[0].id()] > 1)) {
        is_stream[state] = false;
      } else if (is_update) {
        states[op->result().id()] = state;
      }
    }
  }
  for (int i = 0; i < loop.result_count(); ++i) {
    const int source = states[body.results[i].id()];
    if (source == i) continue;
    is_stream[i] = false;
    if (source >= 0) is_stream[source] = false;
  }
  return is_stream;
}

bool StaysWhole(Value stream, int64_t axis, int64_t tile) {
  const int64_t adjacent = tile * RowMajorStrides(stream.dims())[axis] * ByteSize(stream.type());
  return !UpdatedOperand(stream) || adjacent >= kMinWrittenBytes;
}

Tensors LoopOnWholeStreams(const Op& loop, Tensors initial, Tensor first) {
  initial.push_back(first);
  const Shapes shapes = ShapesOf(ToValues(initial));
  const Region condition = MakeRegion(*first.builder, shapes, [&](const Tensors& state) {
    Builder& builder = *state[0].builder;
    Values arguments(state.begin(), state.end() - 1);
    for (size_t i = 0; i < arguments.size(); ++i) {
      // It reads no stream.
      if (arguments[i].shape() != loop.shapes[i]) arguments[i] = Splat(builder, loop.shapes[i], 0);
    }
    return ToTensors(builder, builder.Inline(*loop.regions[0], arguments));
  });
  const Region body = MakeRegion(*first.builder, shapes, [&](const Tensors& state) {
    return CopyBody(*loop.regions[1], state);
  });
  Tensors results = Emit(Opcode::kWhile, initial, loop.attrs, {condition, body}, shapes);
  results.pop_back();
  return results;
}

}  // namespace tenon
