#include "core/ir/builder.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/ir/shape_inference.h"

namespace tenon {
namespace {

bool DefinesAll(const Graph& graph, const Values& values) {
  return std::ranges::all_of(values, [&](const Value& value) {
    return value && value.op->id < std::ssize(graph.ops) &&
           graph.ops[value.op->id].get() == value.op;
  });
}

void Number(Op& op, int id, Graph& graph) {
  op.id = id;
  op.first_value_id = graph.value_count;
  graph.value_count += op.result_count();
  graph.has_effects |= HasEffects(op);
  graph.spans_devices |= SpansDevices(op);
}

bool StaysUnused(const Op& op) {
  return op.opcode == Opcode::kParameter || (op.kind() != OpKind::kCollective && HasEffects(op));
}

// The first few of all graphs share theirs.
Attributes AttributesOfParameter(size_t position) {
  const auto make = [](size_t i) { return Attributes{{Attr::kIndex, static_cast<int64_t>(i)}}; };
  static const auto* const kShared = [&] {
    auto* shared = new std::array<Attributes, 128>;
    for (size_t i = 0; i < shared->size(); ++i) (*shared)[i] = make(i);
    return shared;
  }();
  return position < kShared->size() ? (*kShared)[position] : make(position);
}

absl::Status UndefinedValue() { return Internal("a graph uses a value that it does not define"); }

// Ops that the filter builds in place of `op` inherit its location.
Values Filter(Builder& builder, const std::function<Values(Op)>& filter, Op&& op) {
  if (!filter || !builder.status().ok()) return builder.Append(std::move(op));
  Location outer = builder.location();
  builder.set_location(op.location);
  Values results = filter(std::move(op));
  builder.set_location(std::move(outer));
  return results;
}

absl::StatusOr<Shapes> Check(const Graph& graph, const Op& op) {
  if (!DefinesAll(graph, op.operands)) return Internal("an operand is not of this graph");
  return InferShapes(op);
}

absl::Status Blame(const Op& op, const absl::Status& error) {
  return absl::Status(error.code(), absl::StrCat(Describe(op), ": ", error.message()));
}

}  // namespace

Builder::Builder() : graph_(std::make_shared<Graph>()) {
  constexpr size_t kOpsOfSmallGraph = 8;
  graph_->ops.reserve(kOpsOfSmallGraph);
}

Builder::~Builder() = default;

Value Builder::Parameter(Shape shape) {
  shape.minor_to_major.clear();
  OpArena::Pointer op =
      graph_->arena.Make({.opcode = Opcode::kParameter,
                          .attrs = AttributesOfParameter(graph_->parameters.size()),
                          .location = location_});
  if (const absl::Status status = CheckShape(shape); !status.ok()) Fail(Blame(*op, status));
  op->shapes.push_back(std::move(shape));
  return graph_->parameters.emplace_back(Push(std::move(op)).front());
}

Values Builder::Add(Op op) {
  if (!op.location) op.location = location_;
  absl::StatusOr<Shapes> shapes = Check(*graph_, op);
  if (shapes.ok()) {
    op.shapes = *std::move(shapes);
  } else {
    Fail(Blame(op, shapes.status()));
    if (op.shapes.empty()) {
      const bool has_operand = !op.operands.empty() && op.operands.front();
      op.shapes = {has_operand ? op.operands.front().shape() : Shape{}};
    }
  }
  return Filter(*this, filter_, std::move(op));
}

Values Builder::Clone(const Op& op, Values operands) {
  if (filter_) {
    return Filter(*this, filter_,
                  {op.opcode, std::move(operands), op.shapes, op.attrs, op.regions,
                   op.location ? op.location : location_});
  }
  OpArena::Pointer copy = graph_->arena.Make(op);
  copy->operands = std::move(operands);
  return Push(std::move(copy));
}

Values Builder::Inline(const Graph& graph, const Values& arguments) {
  if (!std::ranges::equal(arguments, graph.parameters, {}, &Value::shape, &Value::shape)) {
    Fail(Internal("the arguments of an inlined graph do not match its parameters"));
    return Append({.opcode = Opcode::kCall, .shapes = ShapesOf(graph.results)});
  }
  Values mapped(graph.value_count);
  const auto map_all = [&](Values values) {
    for (Value& value : values) value = mapped[value.id()];
    return values;
  };
  for (size_t i = 0; i < arguments.size(); ++i) mapped[graph.parameters[i].id()] = arguments[i];
  for (const auto& op : graph.ops) {
    if (op->opcode == Opcode::kParameter) continue;
    std::ranges::copy(Clone(*op, map_all(op->operands)), mapped.begin() + op->first_value_id);
  }
  return map_all(graph.results);
}

Values Builder::Append(Op op) { return Push(graph_->arena.Make(std::move(op))); }

// Uses are counted here, while the operands are still in the cache.
Values Builder::Push(OpArena::Pointer op) {
  if (!op->location) op->location = location_;
  if (DefinesAll(*graph_, op->operands)) {
    for (const Value& operand : op->operands) ++uses_[operand.op->id];
  } else {
    Fail(UndefinedValue());
  }
  Number(*op, static_cast<int>(graph_->ops.size()), *graph_);
  uses_.push_back(0);
  return graph_->ops.emplace_back(std::move(op))->results();
}

void Builder::DropDeadOps() {
  Graph& graph = *graph_;
  for (const Value& result : graph.results) ++uses_[result.op->id];
  bool has_dropped = false;
  for (size_t id = graph.ops.size(); id-- > 0;) {
    if (uses_[id] > 0 || StaysUnused(*graph.ops[id])) continue;
    for (const Value& operand : graph.ops[id]->operands) --uses_[operand.op->id];
    graph.ops[id] = nullptr;
    has_dropped = true;
  }
  if (!has_dropped) return;
  std::erase(graph.ops, nullptr);
  graph.value_count = 0;
  graph.has_effects = graph.spans_devices = false;
  for (int id = 0; id < std::ssize(graph.ops); ++id) Number(*graph.ops[id], id, graph);
}

void Builder::Fail(absl::Status error) { status_.Update(std::move(error)); }

absl::StatusOr<Region> Builder::Finish(Values results) {
  TENON_RETURN_IF_ERROR(status_);
  if (!DefinesAll(*graph_, results)) return UndefinedValue();
  graph_->results = std::move(results);
  DropDeadOps();
  return Region(std::move(graph_));
}

}  // namespace tenon
