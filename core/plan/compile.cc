#include "core/plan/compile.h"

#include <algorithm>
#include <utility>

#include "core/ir/rewrite.h"
#include "core/passes/loops/trip_count.h"
#include "core/passes/pipeline.h"
#include "core/plan/actions.h"
#include "core/plan/arena.h"
#include "core/plan/exchanges.h"
#include "core/plan/explanation.h"
#include "core/plan/kernels.h"
#include "core/plan/labels.h"
#include "core/plan/shared_loops.h"
#include "core/plan/small_loops.h"

namespace tenon {
namespace {

// A port's axes from the slowest varying in memory to the fastest.
Dims MajorToMinor(const Shape& shape) {
  return shape.minor_to_major.empty() ? Sequence(shape.rank()) : Reversed(shape.minor_to_major);
}

// Inside a graph every array is row-major, so another layout becomes a transpose at its edge.
absl::StatusOr<Region> ApplyLayouts(Region main, const Signature& signature) {
  const auto is_row_major = [](const Port& port) { return port.shape.minor_to_major.empty(); };
  if (std::ranges::all_of(signature.parameters, is_row_major) &&
      std::ranges::all_of(signature.results, is_row_major)) {
    return main;
  }
  Builder builder;
  Values arguments;
  for (const Port& port : signature.parameters) {
    const Dims order = MajorToMinor(port.shape);
    const Value stored = builder.Parameter({port.shape.type, Pick(port.shape.dims, order)});
    arguments.push_back(Transpose({stored, &builder}, InversePermutation(order)));
  }
  Values results = builder.Inline(*main, arguments);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = Transpose({results[i], &builder}, MajorToMinor(signature.results[i].shape));
  }
  return builder.Finish(results);
}

void AddSlots(const std::vector<Buffer>& buffers, Plan& plan) {
  for (const Buffer& buffer : buffers) {
    Slot& slot = plan.slots.emplace_back(Slot{buffer.space, buffer.index, 0, buffer.shape.bytes()});
    if (buffer.space != Slot::Space::kConstants || slot.size == 0) continue;
    slot.offset = plan.constant_bytes;
    plan.constants.push_back({slot.offset, buffer.constant.Dense()});
    plan.constant_bytes += RoundUp(slot.size, kSlotAlignment);
  }
}

void AddEstimates(const BufferedProgram& program, Plan& plan) {
  for (const Action& outermost : program.actions) {
    const Cost cost = CostOf(outermost, program);
    plan.flops += cost.flops;
    plan.bytes_accessed += cost.bytes;
    ForEachAction(outermost, [&](const Action& action) {
      if (action.kind == Action::Kind::kExchange) {
        plan.communicates |= Communicates(*action.op);
        plan.may_block |= !Communicates(*action.op) && action.op->opcode != Opcode::kDeviceId;
      } else if (action.kind == Action::Kind::kCall) {
        plan.may_block |= !ExternalCallOf(*action.op).claim;
      } else if (action.kind == Action::Kind::kLoop) {
        plan.has_unbounded_loop |= !action.most_trips;
      }
    });
  }
}

void AppendCommand(Command command, Steps& steps) {
  if (steps.empty() || !std::holds_alternative<SegmentStep>(steps.back().action)) {
    steps.emplace_back();
  }
  std::get<SegmentStep>(steps.back().action).commands.push_back(std::move(command));
}

void AppendCall(const Action& action, Steps& steps, std::vector<ExternalCall>& claims) {
  ExternalCall call = ExternalCallOf(*action.op);
  std::vector<int32_t> slots = action.reads;
  slots.insert(slots.end(), action.writes.begin(), action.writes.end());
  if (!call.claim) {
    steps.emplace_back().action =
        CallStep{std::make_shared<ExternalCall>(std::move(call)), std::move(slots)};
    return;
  }
  AppendCommand({.kind = Command::Kind::kClaim,
                 .kernel = static_cast<int>(claims.size()),
                 .slots = std::move(slots)},
                steps);
  claims.push_back(std::move(call));
}

// How often each block of a loop or branch is likely to run.
double RunsOfBlocks(const Action& action) {
  if (action.kind == Action::Kind::kLoop) {
    return static_cast<double>(std::max<int64_t>(action.most_trips.value_or(kGuessedTrips), 1));
  }
  return action.op != nullptr && action.op->opcode == Opcode::kKeep ? 0 : 1;
}

Steps MakeSteps(const Actions& actions, double runs, KernelMaker& kernels,
                std::vector<ExternalCall>& claims, PartActions& parts) {
  Steps steps;
  for (const Action& action : actions) {
    if (kernels.IsKernel(action)) {
      AppendCommand(kernels.Order(action, runs), steps);
      parts.push_back(&action);
      continue;
    }
    std::vector<Steps> blocks;
    for (const Actions& block : action.blocks) {
      blocks.push_back(MakeSteps(block, runs * RunsOfBlocks(action), kernels, claims, parts));
    }
    if (action.kind == Action::Kind::kCopy) {
      AppendCommand({.kind = Command::Kind::kCopy, .slots = {action.reads[0], action.writes[0]}},
                    steps);
    } else if (action.kind == Action::Kind::kExchange) {
      steps.push_back(StepOfExchange(action));
    } else if (action.kind == Action::Kind::kCall) {
      AppendCall(action, steps, claims);
    } else if (action.kind == Action::Kind::kSeed) {
      steps.emplace_back().action = SeedStep{action.writes[0]};
    } else if (action.kind == Action::Kind::kBranch) {
      steps.emplace_back().action = BranchStep{action.reads[0], std::move(blocks)};
    } else {
      LoopStep loop{.condition = std::move(blocks[0]),
                    .body = std::move(blocks[1]),
                    .swaps = action.carries,
                    .private_slots = action.private_buffers};
      if (action.reads.empty()) {
        loop.trip_count = action.most_trips;
      } else {
        loop.predicate = action.reads[0];
      }
      steps.emplace_back().action = std::move(loop);
    }
    const Step& step = steps.back();
    if (std::holds_alternative<SegmentStep>(step.action) || IsPart(step)) parts.push_back(&action);
  }
  return steps;
}

}  // namespace

absl::StatusOr<Plan> CompileToPlan(const Program& program, Target target,
                                   const PassOptions& options, const TaskRunner& run_tasks) {
  TENON_ASSIGN_OR_RETURN(target.tuning, Retune(target.tuning, options.tuning));
  TENON_ASSIGN_OR_RETURN(NumberedGraph numbered, NumberOps(*program.main));
  TENON_ASSIGN_OR_RETURN(Region graph, ApplyLayouts(std::move(numbered.graph), program.signature));
  options.end_phase("number-ops");
  std::vector<bool> is_donated;
  for (const Port& port : program.signature.parameters) is_donated.push_back(port.donated);
  TENON_ASSIGN_OR_RETURN(graph, RunPasses(std::move(graph), target, options, is_donated));
  TENON_ASSIGN_OR_RETURN(BufferedProgram buffered, AssignBuffers(*graph, program.signature));
  FindPrivateBuffers(buffered);
  MarkSmallLoops(buffered, target);
  options.end_phase("assign-buffers");

  Plan plan{.result_donors = buffered.result_donors, .kept_copies = buffered.kept_copies};
  KernelMaker kernels(buffered, target);
  PartActions parts;
  plan.steps = MakeSteps(buffered.actions, 1, kernels, plan.claims, parts);
  TENON_ASSIGN_OR_RETURN(plan.functions, kernels.Lower(plan.steps, run_tasks));
  options.end_phase("schedule-kernels");
  AddSlots(buffered.buffers, plan);
  LayOutArena(plan);
  options.end_phase("lay-out-arena");
  AddEstimates(buffered, plan);
  plan.labels = std::make_shared<Labels>(LabelParts(plan, parts, numbered.addresses));
  if (options.explain)
    plan.explanation = std::make_shared<Explanation>(Explain(buffered, parts, plan, target));
  options.end_phase("describe-plan");
  return plan;
}

}  // namespace tenon
