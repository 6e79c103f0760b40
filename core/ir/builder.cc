#include "core/ir/builder.h"

#include <algorithm>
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

void PushOp(Graph& graph, std::unique_ptr<Op> op) {
  op->id = static_cast<int>(graph.ops.size());
  op->first_value_id = graph.value_count;
  graph.value_count += op->result_count();
  graph.has_effects |= HasEffects(*op);
  graph.spans_devices |= SpansDevices(*op);
  graph.ops.push_back(std::move(op));
}

void DropDeadOps(Graph& graph) {
  std::vector<bool> live(graph.ops.size());
  for (const Value& result : graph.results) live[result.op->id] = true;
  for (size_t id = graph.ops.size(); id-- > 0;) {
    const Op& op = *graph.ops[id];
    const auto must_run = [&] { return op.kind() != OpKind::kCollective && HasEffects(op); };
    if (!live[id] && op.opcode != Opcode::kParameter && !must_run()) continue;
    live[id] = true;
    for (const Value& operand : op.operands) live[operand.op->id] = true;
  }
  std::vector<std::unique_ptr<Op>> ops = std::exchange(graph.ops, {});
  graph.value_count = 0;
  graph.has_effects = graph.spans_devices = false;
  for (size_t id = 0; id < ops.size(); ++id) {
    if (live[id]) PushOp(graph, std::move(ops[id]));
  }
}

// Ops that the filter builds in place of `op` inherit its location.
Values Filter(Builder& builder, const std::function<Values(Op)>& filter, Op op) {
  if (!filter || !builder.status().ok()) return builder.Append(std::move(op));
  Location outer = builder.location();
  builder.set_location(op.location);
  Values results = filter(std::move(op));
  builder.set_location(std::move(outer));
  return results;
}

absl::StatusOr<std::vector<Shape>> Check(const Graph& graph, const Op& op) {
  if (!DefinesAll(graph, op.operands)) return Internal("an operand is not of this graph");
  return InferShapes(op);
}

absl::Status Blame(const Op& op, const absl::Status& error) {
  return absl::Status(error.code(), absl::StrCat(Describe(op), ": ", error.message()));
}

}  // namespace

Builder::Builder() : graph_(std::make_shared<Graph>()) {}

Builder::~Builder() = default;

Value Builder::Parameter(Shape shape) {
  shape.minor_to_major.clear();
  Op op{.opcode = Opcode::kParameter, .shapes = {std::move(shape)}, .location = location_};
  op.attrs.Set(Attr::kIndex, std::ssize(graph_->parameters));
  if (const auto checked = InferShapes(op); !checked.ok()) Fail(Blame(op, checked.status()));
  graph_->parameters.push_back(Append(std::move(op)).front());
  return graph_->parameters.back();
}

Values Builder::Add(Op op) {
  if (!op.location) op.location = location_;
  absl::StatusOr<std::vector<Shape>> shapes = Check(*graph_, op);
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
  return Filter(*this, filter_,
                {op.opcode, std::move(operands), op.shapes, op.attrs, op.regions,
                 op.location ? op.location : location_});
}

Values Builder::Inline(const Graph& graph, const Values& arguments) {
  if (ShapesOf(arguments) != ShapesOf(graph.parameters)) {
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

Values Builder::Append(Op op) {
  if (!op.location) op.location = location_;
  PushOp(*graph_, std::make_unique<Op>(std::move(op)));
  return graph_->ops.back()->results();
}

void Builder::Fail(absl::Status error) { status_.Update(std::move(error)); }

absl::StatusOr<Region> Builder::Finish(Values results) {
  TENON_RETURN_IF_ERROR(status_);
  const auto is_closed = [&](const auto& op) { return DefinesAll(*graph_, op->operands); };
  if (!DefinesAll(*graph_, results) || !std::ranges::all_of(graph_->ops, is_closed)) {
    return Internal("a graph uses a value that it does not define");
  }
  graph_->results = std::move(results);
  DropDeadOps(*graph_);
  return Region(std::move(graph_));
}

}  // namespace tenon
