// Each array is a node, and each op an edge whose factors join the axes of some nodes. Splits flow
// along edges, both ways, into the axes that are open. They are only ever added, and an array has
// room for at most log2(partitions), so the time is linear.
#include "core/passes/partition/propagate.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <deque>
#include <ranges>

#include "core/ir/rewrite.h"
#include "core/ir/sharding.h"
#include "core/passes/partition/factors.h"

namespace tenon::partition {
namespace {

using Role = ShardingRow::Role;
using Nodes = std::vector<size_t>;

// What passes an array on unchanged speaks before what may reasonably split it otherwise.
enum class Urgency : uint8_t { kSameElements, kOther, kBroadcast };

Urgency UrgencyOf(const Op& op) {
  if (op.opcode == Opcode::kBroadcast) return Urgency::kBroadcast;
  const bool is_same = op.kind() == OpKind::kElementwise || op.opcode == Opcode::kReshape ||
                       op.opcode == Opcode::kTranspose;
  return is_same ? Urgency::kSameElements : Urgency::kOther;
}

// Each user can make its own tile of these, so they need not agree on one.
bool IsGenerated(const Op& op) {
  return op.opcode == Opcode::kConstant || op.opcode == Opcode::kIota ||
         (op.opcode == Opcode::kBroadcast && op.operands[0].rank() == 0);
}

Opcode ReductionFor(Role role) {
  if (role == Role::kPartialMaximum) return Opcode::kMaximum;
  return role == Role::kPartialMinimum ? Opcode::kMinimum : Opcode::kAdd;
}

// How the ops of a graph use each axis of an array, as a bit for each.
struct AxisUses {
  void Include(const AxisUses& other) {
    by_windows |= other.by_windows;
    in_bulk |= other.in_bulk;
  }
  bool IsOnlyByWindows(int axis) const { return by_windows[axis] && !in_bulk[axis]; }

  std::bitset<kMaxRank> by_windows;  // To read or write a part of it, which the data choose.
  std::bitset<kMaxRank> in_bulk;
};

// Of a dynamic slice's operand, or of the array that is updated.
AxisUses UsesByWindow(const Op& op) {
  const Dims& window = op.opcode == Opcode::kDynamicSlice ? op.shape().dims : op.operands[1].dims();
  AxisUses uses;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    (window[axis] < op.operands[0].dims()[axis] ? uses.by_windows : uses.in_bulk).set(axis);
  }
  return uses;
}

// For each operand of a loop or a branch, its uses inside.
std::vector<AxisUses> UsesInRegions(const Op& outer) {
  std::vector<AxisUses> of_operands(outer.operands.size());
  for (const Region& region : outer.regions) {
    std::vector<AxisUses> uses(region->value_count);
    for (const auto& op : std::views::reverse(region->ops)) {
      std::vector<AxisUses> direct(op->operands.size(), {.in_bulk = ~0ULL});
      if (IsControlFlow(*op)) direct = UsesInRegions(*op);
      const bool updates = op->opcode == Opcode::kDynamicUpdateSlice;
      if (updates || op->opcode == Opcode::kDynamicSlice) direct[0] = UsesByWindow(*op);
      for (size_t i = 0; i < direct.size(); ++i) {
        if (IsLoop(*op) || (updates && i == 0)) direct[i].Include(uses[op->first_value_id + i]);
        uses[op->operands[i].id()].Include(direct[i]);
      }
    }
    const size_t first = of_operands.size() - region->parameters.size();
    for (size_t i = first; i < of_operands.size(); ++i) {
      of_operands[i].Include(uses[region->parameters[i - first].id()]);
    }
  }
  return of_operands;
}

struct ArrayNode {
  Shape shape;
  Sharding sharding;
  std::vector<bool> is_open;  // By axis.
  Splits manual;              // Around it, and so not available.
  std::vector<size_t> edges = {};
};

struct Edge {
  FactorRule rule;
  Nodes nodes;
  Urgency urgency;
  bool is_queued = false;
};

class Propagator {
 public:
  explicit Propagator(Grid& grid) : grid_(grid) {}

  absl::StatusOr<Propagated> Run(const Program& program) {
    const Graph& main = *program.main;
    TENON_RETURN_IF_ERROR(AddGraph(main, {}));
    const Nodes parameters = NodesOf(main, main.parameters);
    Nodes results;
    for (const Value result : main.results) {
      results.push_back(AddNode(result.shape(), {}));
      Equate({NodeOf(main, result), results.back()});
    }
    TENON_RETURN_IF_ERROR(StatePorts(program.signature.parameters, parameters, "parameter"));
    TENON_RETURN_IF_ERROR(StatePorts(program.signature.results, results, "result"));
    Settle();
    for (const Nodes& ports : {parameters, results}) {
      for (const size_t port : ports) KeepWholeMeshAxes(nodes_[port]);
    }
    for (const ManualNodes& boundary : boundaries_) {
      for (const size_t edge : boundary.nodes) {
        nodes_[edge].sharding = grid_.EvenPart(nodes_[edge].shape, nodes_[edge].sharding);
      }
    }
    return Collect(results);
  }

 private:
  struct ManualNodes {
    const Op* op;
    Splits manual;
    Nodes nodes;
  };

  size_t AddNode(const Shape& shape, const Splits& manual) {
    nodes_.push_back(
        {shape, Sharding::Whole(shape.rank()), std::vector(shape.rank(), true), manual});
    return nodes_.size() - 1;
  }

  size_t NodeOf(const Graph& graph, Value value) { return first_nodes_[&graph] + value.id(); }

  Nodes NodesOf(const Graph& graph, const Values& values) {
    Nodes nodes;
    for (const Value value : values) nodes.push_back(NodeOf(graph, value));
    return nodes;
  }

  void AddEdge(FactorRule rule, Nodes nodes, Urgency urgency = Urgency::kSameElements) {
    if (rule.factors.empty()) return;
    for (const size_t node : nodes) nodes_[node].edges.push_back(edges_.size());
    edges_.push_back({std::move(rule), std::move(nodes), urgency});
  }

  void Equate(const Nodes& nodes) {
    AddEdge(IdentityRule(nodes_[nodes[0]].shape, nodes.size()), nodes);
  }

  static void Close(ArrayNode& node) { node.is_open.assign(node.is_open.size(), false); }

  // Returns whether all of it fits. An axis takes splits for as long as they divide it.
  absl::StatusOr<bool> State(const ShardingRows& rows, ArrayNode& node) {
    Close(node);
    bool fits = true;
    Splits taken = node.manual;
    std::vector<bool> is_cut(node.shape.rank());
    for (const ShardingRow& row : rows) {
      if (row.role == Role::kManual) continue;
      const bool has_axis = row.role == Role::kSplit || row.role == Role::kOpen;
      if (has_axis && (row.axis < 0 || row.axis >= node.shape.rank())) {
        return InvalidArgument("its sharding has more axes than ", ToString(node.shape));
      }
      if (row.role == Role::kOpen) node.is_open[row.axis] = true;
      TENON_ASSIGN_OR_RETURN(const Splits splits, grid_.AddMeshAxis(row.positions));
      for (const Split split : Without(splits, node.manual)) {
        taken.push_back(split);
        if (!grid_.AreIndependent(taken)) return InvalidArgument("its sharding uses an axis twice");
        if (!has_axis) {
          node.sharding.partial.push_back(split);
          node.sharding.reduction = ReductionFor(row.role);
          continue;
        }
        Splits& axis = node.sharding.axes[row.axis];
        if (node.shape.dims[row.axis] % grid_.Size(Join(axis, {split})) != 0)
          is_cut[row.axis] = true;
        if (!is_cut[row.axis]) axis.push_back(split);
        fits &= !is_cut[row.axis];
      }
    }
    return fits;
  }

  absl::StatusOr<bool> State(const Literal& table, ArrayNode& node) {
    TENON_ASSIGN_OR_RETURN(const ShardingRows rows, FromShardingTable(table));
    return State(rows, node);
  }

  absl::Status StatePorts(const std::vector<Port>& ports, const Nodes& nodes, const char* noun) {
    for (size_t i = 0; i < ports.size(); ++i) {
      const std::optional<Literal>& table = ports[i].sharding;
      if (!table) continue;
      const absl::StatusOr<bool> fits = State(*table, nodes_[nodes[i]]);
      if (!fits.ok()) return InvalidArgument(noun, " ", i, ": ", fits.status().message());
      if (*fits) continue;
      return InvalidArgument(noun, " ", i, ": its sharding does not divide ",
                             ToString(ports[i].shape), " evenly");
    }
    return absl::OkStatus();
  }

  absl::Status AddGraph(const Graph& graph, const Splits& manual) {
    first_nodes_[&graph] = nodes_.size();
    for (const auto& op : graph.ops) {
      for (const Shape& shape : op->shapes) AddNode(shape, manual);
    }
    const std::vector<int> uses = CountUses(graph);
    for (const auto& op : graph.ops) {
      if (IsGenerated(*op) && uses[op->first_value_id] > 1)
        Close(nodes_[NodeOf(graph, op->result())]);
      absl::Status status = AddOp(graph, *op, manual);
      if (status.ok()) continue;
      if (std::exchange(is_blamed_, true)) return status;
      return InvalidArgument(Describe(*op), ": ", status.message());
    }
    return absl::OkStatus();
  }

  absl::Status AddOp(const Graph& graph, const Op& op, const Splits& manual) {
    Nodes operands = NodesOf(graph, op.operands);
    const Nodes results = NodesOf(graph, op.results());
    switch (op.opcode) {
      case Opcode::kSharding:
        Equate({operands[0], results[0]});
        return State(op.attrs.Array(Attr::kSharding), nodes_[results[0]]).status();
      case Opcode::kShardingGroup:
        AddToGroup(op.attrs.Int(Attr::kGroupId), operands[0]);
        return absl::OkStatus();
      case Opcode::kOptimizationBarrier:
        for (size_t i = 0; i < results.size(); ++i) Equate({operands[i], results[i]});
        return absl::OkStatus();
      case Opcode::kCase:
      case Opcode::kWhile:
        for (const Region& region : op.regions) TENON_RETURN_IF_ERROR(AddGraph(*region, manual));
        op.opcode == Opcode::kWhile ? JoinLoop(op, operands, results)
                                    : JoinBranches(op, operands, results);
        return absl::OkStatus();
      default:
        operands.insert(operands.end(), results.begin(), results.end());
        if (op.opcode == Opcode::kManual) return AddManual(op, operands, manual);
        AddEdge(RuleOf(op), std::move(operands), UrgencyOf(op));
        return absl::OkStatus();
    }
  }

  void AddToGroup(int64_t group, size_t node) {
    const size_t other = std::exchange(groups_.try_emplace(group, node).first->second, node);
    if (nodes_[other].shape.dims == nodes_[node].shape.dims) Equate({other, node});
  }

  void JoinLoop(const Op& op, const Nodes& operands, const Nodes& results) {
    const Graph& condition = *op.regions[0];
    const Graph& body = *op.regions[1];
    const std::vector<AxisUses> uses = UsesInRegions(op);
    for (size_t i = 0; i < operands.size(); ++i) {
      const Nodes state = {NodeOf(body, body.parameters[i]),
                           NodeOf(condition, condition.parameters[i]), results[i]};
      Equate({NodeOf(body, body.results[i]), operands[i], state[0], state[1], state[2]});
      // An axis that the loop steps along is gathered before it, and not on each trip.
      for (int axis = 0; axis < op.shapes[i].rank(); ++axis) {
        if (!uses[i].IsOnlyByWindows(axis)) continue;
        for (const size_t node : state) nodes_[node].is_open[axis] = false;
      }
    }
  }

  void JoinBranches(const Op& op, const Nodes& operands, const Nodes& results) {
    for (const Region& branch : op.regions) {
      for (size_t i = 1; i < operands.size(); ++i) {
        Equate({operands[i], NodeOf(*branch, branch->parameters[i - 1])});
      }
      for (size_t i = 0; i < results.size(); ++i) {
        Equate({NodeOf(*branch, branch->results[i]), results[i]});
      }
    }
  }

  // Each operand and result gets a node at the boundary, between those outside and inside.
  absl::Status AddManual(const Op& op, const Nodes& outside, const Splits& outer_manual) {
    TENON_ASSIGN_OR_RETURN(ShardingRows rows, FromShardingTable(op.attrs.Array(Attr::kSharding)));
    ManualNodes boundary{&op};
    std::vector<ShardingRows> rows_by_array(outside.size());
    for (ShardingRow& row : rows) {
      if (row.role == Role::kManual) {
        TENON_ASSIGN_OR_RETURN(const Splits splits, grid_.AddMeshAxis(row.positions));
        boundary.manual = Join(boundary.manual, Without(splits, outer_manual));
      } else if (row.array >= 0 && row.array < std::ssize(outside)) {
        rows_by_array[row.array].push_back(std::move(row));
      }
    }
    const Splits manual = Join(outer_manual, boundary.manual);
    if (!grid_.AreIndependent(manual)) return InvalidArgument("its manual axes overlap");
    const Graph& body = *op.regions[0];
    TENON_RETURN_IF_ERROR(AddGraph(body, manual));
    for (size_t i = 0; i < outside.size(); ++i) {
      const size_t count = body.parameters.size();
      const size_t inside = NodeOf(body, i < count ? body.parameters[i] : body.results[i - count]);
      const size_t edge = AddNode(Shape(nodes_[outside[i]].shape), outer_manual);
      TENON_RETURN_IF_ERROR(State(rows_by_array[i], nodes_[edge]).status());
      nodes_[edge].manual = manual;
      TENON_RETURN_IF_ERROR(JoinTile(edge, inside, boundary.manual));
      Equate({outside[i], edge});
      boundary.nodes.push_back(edge);
    }
    boundaries_.push_back(std::move(boundary));
    return absl::OkStatus();
  }

  absl::Status JoinTile(size_t array, size_t tile, const Splits& manual) {
    const ArrayNode& node = nodes_[array];
    const Shape& tile_shape = nodes_[tile].shape;
    FactorRule rule({node.shape, tile_shape});
    for (int axis = 0; axis < node.shape.rank(); ++axis) {
      const Splits& splits = node.sharding.axes[axis];
      const Splits leading = Without(splits, Without(splits, manual));
      if (!IsPrefix(leading, splits) ||
          tile_shape.dims[axis] * grid_.Size(leading) != node.shape.dims[axis]) {
        return InvalidArgument("its manual axes do not cut ", ToString(node.shape), " into ",
                               ToString(tile_shape));
      }
      rule.Add({grid_.Size(leading)}, {{0, axis}});
      rule.Add({tile_shape.dims[axis]}, {{0, axis}, {1, axis}});
    }
    if (!grid_.AreIndependent(TakenBy(node))) return InvalidArgument("its shardings mix meshes");
    AddEdge(std::move(rule), {array, tile});
    return absl::OkStatus();
  }

  static Splits TakenBy(const ArrayNode& node) {
    return Join(node.manual,
                Without(Join(node.sharding.TileSplits(), node.sharding.partial), node.manual));
  }

  void Enqueue(size_t edge) {
    if (std::exchange(edges_[edge].is_queued, true)) return;
    queues_[static_cast<int>(edges_[edge].urgency)].push_back(edge);
  }

  void Settle() {
    for (size_t edge = 0; edge < edges_.size(); ++edge) Enqueue(edge);
    while (true) {
      const auto queue = std::ranges::find(queues_, false, &std::deque<size_t>::empty);
      if (queue == queues_.end()) return;
      Edge& edge = edges_[queue->front()];
      queue->pop_front();
      edge.is_queued = false;
      Visit(edge);
    }
  }

  void Visit(const Edge& edge) {
    std::vector<Projection> projections;
    for (size_t i = 0; i < edge.nodes.size(); ++i) {
      projections.push_back(Project(grid_, edge.rule, i, nodes_[edge.nodes[i]].sharding));
    }
    const std::vector<Proposal> proposals = ProposalsOf(edge.rule, projections);
    for (size_t i = 0; i < edge.nodes.size(); ++i) {
      ArrayNode& node = nodes_[edge.nodes[i]];
      bool grew = false;
      for (const Proposal& proposal : proposals) grew |= Adopt(edge.rule, i, proposal, node);
      if (!grew) continue;
      for (const size_t next : node.edges) Enqueue(next);
    }
  }

  bool Adopt(const FactorRule& rule, size_t array, const Proposal& proposal, ArrayNode& node) {
    const std::vector<Dims>& axes = rule.arrays[array];
    const auto has_factor = [&](const Dims& factors) { return Contains(factors, proposal.factor); };
    const size_t axis = std::ranges::find_if(axes, has_factor) - axes.begin();
    if (axis == axes.size() || !node.is_open[axis]) return false;
    Projection now = Project(grid_, rule, array, node.sharding);
    if (now.overflows[axis]) return false;
    for (const int64_t major : axes[axis]) {
      if (major == proposal.factor) break;
      if (grid_.Size(now.factors[major]) < rule.factors[major].size) return false;
    }
    Splits taken = TakenBy(node);
    const int64_t before = std::ssize(taken);
    Extend(grid_, proposal, now.factors[proposal.factor], taken);
    Splits& splits = node.sharding.axes[axis];
    splits.insert(splits.end(), taken.begin() + before, taken.end());
    return std::ssize(taken) > before;
  }

  void KeepWholeMeshAxes(ArrayNode& node) const {
    node.sharding = grid_.EvenPart(node.shape, node.sharding);
    for (Splits& axis : node.sharding.axes) axis = grid_.WholeMeshAxes(axis);
  }

  std::vector<Sharding> Take(const Nodes& nodes) {
    std::vector<Sharding> shardings;
    for (const size_t node : nodes) shardings.push_back(std::move(nodes_[node].sharding));
    return shardings;
  }

  Propagated Collect(const Nodes& results) {
    Propagated propagated{.results = Take(results)};
    for (const auto& [graph, first] : first_nodes_) {
      std::vector<Sharding>& values = propagated.values[graph];
      for (int id = 0; id < graph->value_count; ++id) {
        values.push_back(std::move(nodes_[first + id].sharding));
      }
    }
    for (const ManualNodes& each : boundaries_) {
      propagated.boundaries[each.op] = {each.manual, Take(each.nodes)};
    }
    return propagated;
  }

  Grid& grid_;
  std::vector<ArrayNode> nodes_;
  std::vector<Edge> edges_;
  std::unordered_map<const Graph*, size_t> first_nodes_;
  std::unordered_map<int64_t, size_t> groups_;  // The latest node of each sharding group.
  std::vector<ManualNodes> boundaries_;
  std::array<std::deque<size_t>, 3> queues_;  // By urgency.
  bool is_blamed_ = false;
};

}  // namespace

absl::StatusOr<Propagated> Propagate(const Program& program, Grid& grid) {
  return Propagator(grid).Run(program);
}

}  // namespace tenon::partition
