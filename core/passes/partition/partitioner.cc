#include "core/passes/partition/partitioner.h"

#include <algorithm>

#include "core/ir/reducer.h"
#include "core/ir/rewrite.h"
#include "core/ir/sharding.h"
#include "core/passes/partition/constant_windows.h"
#include "core/passes/partition/emit.h"
#include "core/passes/partition/factors.h"
#include "core/passes/partition/halos.h"
#include "core/passes/partition/indexing.h"
#include "core/passes/partition/propagate.h"
#include "core/passes/partition/reshard.h"
#include "core/passes/resized_ops.h"
#include "core/passes/split/parts.h"
#include "core/passes/totals/wide_totals.h"
#include "core/target/cost_model.h"

namespace tenon::partition {
namespace {

using Shardings = std::vector<Sharding>;

struct ProgramState {
  Grid& grid;
  const Propagated& propagated;
  const CallSplitter& splitter;
  std::string& report;
};

Sharding Complete(const Sharding& sharding) { return {sharding.axes}; }

// As a manual op's region sees it.
Sharding Inside(Sharding sharding, const Splits& manual) {
  for (Splits& axis : sharding.axes) axis = Without(axis, manual);
  sharding.partial = Without(sharding.partial, manual);
  return sharding;
}

// Whether a reduction may start from the value on every device.
bool MayRepeat(Value initial, Opcode reduction) {
  if (reduction != Opcode::kAdd && reduction != Opcode::kMultiply && reduction != Opcode::kXor) {
    return true;
  }
  const Literal* splat = SplatOf(initial);
  return splat != nullptr && splat->DoubleAt(0) == (reduction == Opcode::kMultiply ? 1 : 0);
}

// The op by which a collective can join the devices' parts of a result. A part of a product of
// floats might overflow where the whole does not.
std::optional<Opcode> PartialReduction(const Op& op) {
  if (op.regions.empty()) return Opcode::kAdd;
  return IsInexactProduct(*op.regions[0]) ? std::nullopt : SimpleReducer(*op.regions[0]);
}

// Makes a device's part of a sum of narrow floats f32. Those of a gather are exact as they are.
void WidenPartialSum(Builder& builder, Op& op) {
  if (!IsNarrowFloat(op.shape().type) || op.opcode == Opcode::kGather) return;
  op.shapes[0].type = ElementType::kF32;
  if (op.regions.empty()) return;
  op.regions = {MakeReducer(builder, Opcode::kAdd, ElementType::kF32)};
  for (Value& operand : op.operands) operand = Widened({operand, &builder});
}

// Partitions one graph. A value stays as its op left it, perhaps partial, until a user wants it
// otherwise. A partial sum is rounded to the value's type only then.
class Partitioner {
 public:
  Partitioner(const ProgramState& context, const Graph& graph, Splits manual)
      : context_(context),
        grid_(context.grid),
        graph_(graph),
        manual_(std::move(manual)),
        homes_(context.propagated.values.at(&graph)),
        tiles_(graph.value_count) {}

  absl::StatusOr<Region> Run(const Shardings& parameters, const Shardings& results) {
    for (size_t i = 0; i < parameters.size(); ++i) {
      const Value parameter = graph_.parameters[i];
      Define(parameter, builder_.Parameter(grid_.TileOf(parameter.shape(), parameters[i])),
             parameters[i]);
    }
    for (const auto& op : graph_.ops) {
      builder_.set_location(op->location);
      TENON_RETURN_IF_ERROR(Visit(*op));
      TENON_RETURN_IF_ERROR(builder_.status());
    }
    return builder_.Finish(GetAll(graph_.results, results));
  }

 private:
  void Define(Value global, Value local, Sharding sharding) {
    tiles_[global.id()] = {{{local, &builder_}, std::move(sharding)}};
  }

  void DefineAll(const Op& op, const Values& locals, const Shardings& shardings) {
    if (!builder_.status().ok()) return;
    for (const Value result : op.results())
      Define(result, locals[result.index], shardings[result.index]);
  }

  Tensor Get(Value value, const Sharding& wanted) {
    std::vector<LocalArray>& tiles = tiles_[value.id()];
    const auto find = [&] { return std::ranges::find(tiles, wanted, &LocalArray::sharding); };
    if (find() != tiles.end()) return Convert(find()->value, value.type());
    LocalArray source = tiles[0];
    // A partial value is reduced once, to the sharding that propagation chose.
    const Sharding home = Complete(homes_[value.id()]);
    if (!source.sharding.partial.empty() && wanted.partial.empty() && wanted != home) {
      source = {Get(value, home), home};
    }
    const Tensor resharded = Reshard(grid_, manual_, std::move(source), wanted, value.shape());
    return tiles.emplace_back(LocalArray{resharded, wanted}).value;
  }

  Values GetAll(const Values& values, const Shardings& wanted) {
    Values locals;
    for (size_t i = 0; i < values.size(); ++i) locals.push_back(Get(values[i], wanted[i]));
    return locals;
  }

  Shardings HomesOf(const Values& values) const {
    Shardings homes;
    for (const Value value : values) homes.push_back(Complete(homes_[value.id()]));
    return homes;
  }

  Shardings EvenHomesOf(const Values& values) const {
    Shardings homes = HomesOf(values);
    for (size_t i = 0; i < homes.size(); ++i) {
      homes[i] = grid_.EvenPart(values[i].shape(), homes[i]);
    }
    return homes;
  }

  absl::Status Visit(const Op& op) {
    switch (op.opcode) {
      case Opcode::kParameter:
      case Opcode::kShardingGroup:
        break;
      case Opcode::kSharding:
        Define(op.result(), Get(op.operands[0], homes_[op.first_value_id]),
               homes_[op.first_value_id]);
        break;
      case Opcode::kOptimizationBarrier: {
        const Shardings homes = HomesOf(op.results());
        DefineAll(op, builder_.Add({op.opcode, GetAll(op.operands, homes)}), homes);
        break;
      }
      case Opcode::kCase:
      case Opcode::kWhile:
        return VisitControlFlow(op);
      case Opcode::kManual:
        return VisitManual(op);
      case Opcode::kCustomCall:
        return VisitCustomCall(op);
      default:
        VisitByFactors(op);
    }
    return absl::OkStatus();
  }

  absl::Status VisitControlFlow(const Op& op) {
    const bool is_loop = op.opcode == Opcode::kWhile;
    const Shardings results = HomesOf(op.results());
    const Shardings operands = is_loop ? results : HomesOf(op.operands);
    const Shardings passed(operands.begin() + (is_loop ? 0 : 1), operands.end());
    Op local{.opcode = op.opcode, .operands = GetAll(op.operands, operands), .attrs = op.attrs};
    for (const Region& region : op.regions) {
      const bool is_condition = is_loop && local.regions.empty();
      TENON_ASSIGN_OR_RETURN(local.regions.emplace_back(),
                             Partitioner(context_, *region, manual_)
                                 .Run(passed, is_condition ? Shardings(1) : results));
    }
    DefineAll(op, builder_.Add(std::move(local)), results);
    return absl::OkStatus();
  }

  absl::Status VisitManual(const Op& op) {
    const Boundary& boundary = context_.propagated.boundaries.at(&op);
    Shardings inside;
    for (const Sharding& each : boundary.shardings) inside.push_back(Inside(each, boundary.manual));
    const int64_t count = std::ssize(op.operands);
    TENON_ASSIGN_OR_RETURN(
        const Region body,
        Partitioner(context_, *op.regions[0], Join(manual_, boundary.manual))
            .Run({inside.begin(), inside.begin() + count}, {inside.begin() + count, inside.end()}));
    DefineAll(op, builder_.Inline(*body, GetAll(op.operands, boundary.shardings)),
              {boundary.shardings.begin() + count, boundary.shardings.end()});
    return absl::OkStatus();
  }

  absl::Status VisitCustomCall(const Op& op) {
    const SplitCall proposal = {.operands = EvenHomesOf(op.operands),
                                .results = EvenHomesOf(op.results())};
    const absl::StatusOr<std::optional<SplitCall>> answer =
        context_.splitter ? AskToSplit(context_.splitter, grid_, manual_, op, proposal)
                          : std::nullopt;
    if (!answer.ok()) {
      return {answer.status().code(),
              absl::StrCat(Describe(op), ": cannot partition it: ", answer.status().message())};
    }
    if (const std::optional<SplitCall>& split = *answer) {
      DefineAll(op, builder_.Inline(*split->body, GetAll(op.operands, split->operands)),
                split->results);
    } else {
      VisitByFactors(op);
    }
    return absl::OkStatus();
  }

  std::vector<Splits> Choose(const Op& op, const FactorRule& rule) {
    std::vector<Projection> projections;
    for (const Values& values : {op.operands, op.results()}) {
      for (const Value value : values) {
        projections.push_back(Project(grid_, rule, projections.size(), homes_[value.id()]));
      }
    }
    for (size_t i = 0; i < op.operands.size(); ++i) ReportGathers(op, rule, i, projections[i]);
    return ChooseSplits(grid_, rule, projections, manual_);
  }

  void ReportGathers(const Op& op, const FactorRule& rule, size_t operand,
                     const Projection& projection) const {
    const auto is_gathered = [&](int64_t factor) {
      return rule.factors[factor].kind == Factor::Kind::kWhole &&
             !projection.factors[factor].empty();
    };
    Dims axes;
    for (int axis = 0; axis < op.operands[operand].rank(); ++axis) {
      if (projection.overflows[axis] ||
          std::ranges::any_of(rule.arrays[operand][axis], is_gathered)) {
        axes.push_back(axis);
      }
    }
    if (!axes.empty()) ReportGather(op, operand, axes);
  }

  void ReportGather(const Op& op, size_t operand, const Dims& axes) const {
    absl::StrAppend(&context_.report, Describe(op), ": operand ", operand, ", ",
                    ToString(op.operands[operand].shape()), ", is gathered along ", ToString(axes),
                    "\n");
  }

  void VisitByFactors(const Op& op) {
    const FactorRule rule = RuleOf(op);
    const std::vector<Splits> chosen = Choose(op, rule);
    Splits reduced;
    for (size_t factor = 0; factor < chosen.size(); ++factor) {
      if (rule.factors[factor].kind == Factor::Kind::kReduced)
        reduced = Join(reduced, chosen[factor]);
    }
    const std::optional<Opcode> reduction = PartialReduction(op);
    const auto make_partial = [&](Sharding& sharding) {
      if (!reduced.empty() && reduction) sharding = {sharding.axes, reduced, *reduction};
    };

    Shardings operands;
    for (size_t i = 0; i < op.operands.size(); ++i) operands.push_back(ShardingOf(rule, i, chosen));
    // What a reduction starts from must count once.
    if (op.opcode == Opcode::kScatter) make_partial(operands[0]);
    if (op.opcode == Opcode::kReduce && reduction && !MayRepeat(op.operands[1], *reduction)) {
      make_partial(operands[1]);
    }
    Shardings results;
    for (size_t i = 0; i < op.shapes.size(); ++i) {
      make_partial(results.emplace_back(ShardingOf(rule, operands.size() + i, chosen)));
    }
    const bool has_halos = std::ranges::count(rule.factors, Factor::Kind::kShifted, &Factor::kind);
    Op local = has_halos ? WithHalos(SourceFor(op), op, operands, results[0]) : op;
    if (!has_halos) local.operands = GetAll(op.operands, operands);
    FitSizesToOperand(local);
    for (size_t i = 0; i < results.size(); ++i) {
      local.shapes[i] = grid_.TileOf(op.shapes[i], results[i]);
    }
    if (op.opcode == Opcode::kReduce && reduction) {
      local.operands[0] = WithIdentityPastEnd(op, local.operands[0], operands[0], *reduction);
    }
    if (RunsOnOnePartition(op)) return DefineAll(op, RunOnOnePartition(local), results);
    if (!reduced.empty() && !reduction) {
      return DefineAll(op, ReduceInTwoSteps(op, local, reduced, results[0]), results);
    }
    if (!reduced.empty() && reduction == Opcode::kAdd) WidenPartialSum(builder_, local);
    const bool is_indexed = op.opcode == Opcode::kGather || op.opcode == Opcode::kScatter;
    DefineAll(op, is_indexed ? IndexTile(builder_, grid_, local, operands[0]) : builder_.Add(local),
              results);
  }

  TileSource SourceFor(const Op& op) {
    return {grid_, manual_, homes_,
            [this](Value value, const Sharding& wanted) { return Get(value, wanted); },
            [this, &op](int operand, int64_t axis) { ReportGather(op, operand, {axis}); }};
  }

  Tensor WithIdentityPastEnd(const Op& reduce, Value tile, const Sharding& sharding,
                             Opcode reduction) {
    Tensor terms = {tile, &builder_};
    for (const int64_t axis : reduce.attrs.Ints(Attr::kDimensions)) {
      const int64_t size = reduce.operands[0].dims()[axis];
      if (size % grid_.Size(sharding.axes[axis]) == 0) continue;
      const Tensor places = PlacesInTile(builder_, grid_, tile.dims(), axis, sharding.axes[axis], 0,
                                         tile.dims()[axis]);
      const Tensor identity = Constant(builder_, IdentityOf(reduction, tile.type()));
      terms =
          Select(Lt(places, static_cast<double>(size)), terms, Broadcast(identity, tile.dims()));
    }
    return terms;
  }

  // A reducer that no collective has, such as argmax's, reduces the devices' totals once more.
  Values ReduceInTwoSteps(const Op& global, const Op& local, const Splits& reduced,
                          const Sharding& sharding) {
    const Tensors operands = ToTensors(builder_, local.operands);
    const Tensors inputs(operands.begin(), operands.begin() + local.result_count());
    const Tensors initial(operands.begin() + local.result_count(), operands.end());
    const Tensors own_initial =
        IsInexactProduct(*local.regions[0]) ? Tensors{SplatLike(initial[0], 1)} : initial;
    const WideTotals wide(builder_, local.regions[0], ReductionSize(global) + 1);
    const Groups groups =
        grid_.ToDevices(grid_.GroupsAlong(reduced, Join(manual_, sharding.TileSplits())));
    const Tensors rows =
        Each(wide.Reduce(inputs, own_initial, local.attrs.Ints(Attr::kDimensions)), [&](Tensor x) {
          return Collective(Opcode::kAllGather, Reshape(x, Join({1}, x.dims())), groups,
                            {{Attr::kDimension, 0}});
        });
    return ToValues(wide.Narrow(Emit(Opcode::kReduce, Join(rows, wide.Widen(initial)),
                                     {{Attr::kDimensions, Dims{0}}}, {wide.reducer()})));
  }

  // An effect happens once for each array that the program speaks of: once in all, or in a manual
  // region once for each tile.
  bool RunsOnOnePartition(const Op& op) const {
    if (grid_.Size(manual_) == grid_.counts().partitions) return false;
    if (op.attrs.Has(Attr::kOnPartition))
      return op.attrs.Int(Attr::kOnPartition) != kEveryPartition;
    return HasEffects(op) && op.kind() != OpKind::kCollective && !IsDeviceTransfer(op);
  }

  Values RunOnOnePartition(const Op& op) {
    const int64_t named = manual_.empty() ? op.attrs.Int(Attr::kOnPartition) : 0;
    if (named < 0 || named >= grid_.counts().partitions) {
      builder_.Fail(InvalidArgument(Describe(op), ": it is placed on partition ", named,
                                    ", but the partition count is ", grid_.counts().partitions));
      return {};
    }
    const Dims tiles = grid_.Positions(manual_);
    Groups groups(grid_.Size(manual_));
    for (int64_t partition = 0; partition < std::ssize(tiles); ++partition) {
      groups[tiles[partition]].push_back(partition);
    }
    std::swap(groups[0][0], groups[0][named]);
    Dims branches(tiles.size(), 1);
    for (const Dims& group : groups) branches[group[0]] = 0;

    Op choice{.opcode = Opcode::kCase, .operands = op.operands};
    choice.operands.insert(choice.operands.begin(),
                           ForThisDevice(builder_, grid_.ForEachDevice(branches)));
    choice.regions = {Branch(op, /*runs=*/true), Branch(op, /*runs=*/false)};
    Values results = builder_.Add(std::move(choice));
    for (Value& result : results) {
      if (result.type() == ElementType::kToken) continue;
      result =
          Collective(Opcode::kCollectiveBroadcast, {result, &builder_}, grid_.ToDevices(groups));
    }
    return results;
  }

  Region Branch(const Op& op, bool runs) {
    Builder builder;
    Values operands;
    for (const Value operand : op.operands) operands.push_back(builder.Parameter(operand.shape()));
    Values results = runs ? builder.Clone(op, operands) : Values{};
    for (size_t i = results.size(); i < op.shapes.size(); ++i) {
      results.push_back(op.shapes[i].type == ElementType::kToken
                            ? builder.Add({.opcode = Opcode::kAfterAll})[0]
                            : Splat(builder, op.shapes[i], 0));
    }
    absl::StatusOr<Region> region = builder.Finish(results);
    builder_.Fail(region.status());
    return region.value_or(nullptr);
  }

  const ProgramState& context_;
  Grid& grid_;
  const Graph& graph_;
  const Splits manual_;
  const Shardings& homes_;  // What propagation chose, by value id.
  std::vector<std::vector<LocalArray>>
      tiles_;  // By value id: as it was computed, then as it was wanted.
  Builder builder_;
};

void SetTiles(const Grid& grid, const Shardings& shardings, std::vector<Port>& ports) {
  for (size_t i = 0; i < ports.size(); ++i) {
    ports[i].tiling = grid.TilingOf(ports[i].shape, shardings[i]);
    ports[i].shape = grid.TileOf(ports[i].shape, shardings[i]);
  }
}

}  // namespace

absl::Status Partition(Program& program, const CallSplitter& splitter, std::string& report) {
  Grid grid({program.replica_count, program.partition_count});
  TENON_ASSIGN_OR_RETURN(program.main, RewriteConstantWindows(program.main));
  TENON_ASSIGN_OR_RETURN(const Propagated propagated, Propagate(program, grid));
  const Region global = program.main;
  Shardings parameters;
  for (const Value parameter : global->parameters) {
    parameters.push_back(propagated.values.at(global.get())[parameter.id()]);
  }
  const ProgramState context{grid, propagated, splitter, report};
  TENON_ASSIGN_OR_RETURN(program.main,
                         Partitioner(context, *global, {}).Run(parameters, propagated.results));
  Signature& signature = program.signature;
  SetTiles(grid, parameters, signature.parameters);
  SetTiles(grid, propagated.results, signature.results);
  for (Port& port : signature.parameters) {
    if (port.aliased_result >= 0 &&
        signature.results[port.aliased_result].shape.bytes() != port.shape.bytes()) {
      port.aliased_result = -1;
    }
  }
  return absl::OkStatus();
}

}  // namespace tenon::partition
