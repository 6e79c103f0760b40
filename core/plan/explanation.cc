#include "core/plan/explanation.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "core/ir/ops/factorization.h"
#include "core/plan/arena.h"

namespace tenon {
namespace {

double TripsOf(const Action& action) {
  if (action.op != nullptr && action.op->opcode == Opcode::kKeep) return 0;  // In most runs.
  const bool is_counted = action.kind == Action::Kind::kLoop && action.reads.empty();
  return is_counted ? static_cast<double>(*action.most_trips) : 1;
}

bool HasDoubles(const Op& outermost) {
  bool found = false;
  ForEachWorkingOp(outermost, [&](const Op& op) {
    found |= !op.shapes.empty() && ComponentType(op.shape().type) == ElementType::kF64;
  });
  return found;
}

std::string StrategiesOf(const Op& outermost) {
  std::set<std::string> choices;
  ForEachWorkingOp(outermost, [&](const Op& op) {
    if (!op.attrs.Has(Attr::kStrategyReason)) return;
    choices.insert(absl::StrCat(op.attrs.String(Attr::kStrategy), " (",
                                op.attrs.String(Attr::kStrategyReason), ")"));
  });
  return absl::StrJoin(choices, ", ");
}

// By part, and null for one that is no command.
std::vector<const Command*> ListCommands(const Steps& steps) {
  std::vector<const Command*> commands;
  ForEachPart(steps, [&](const Step&, const Command* command) { commands.push_back(command); });
  return commands;
}

class Explainer {
 public:
  Explainer(const BufferedProgram& program, const PartActions& parts, const Plan& plan,
            const Target& target)
      : program_(program),
        parts_(parts),
        plan_(plan),
        target_(target),
        commands_(ListCommands(plan.steps)),
        first_writers_(plan.slots.size(), -1),
        last_writers_(plan.slots.size(), -1) {}

  Explanation Run() {
    explanation_.flops_per_second = target_.flops_per_second;
    explanation_.bytes_per_second = target_.bytes_per_second;
    Walk(program_.actions, 1);
    for (const int32_t slot : SlotsAtPeak(plan_)) {
      explanation_.holders.push_back(
          {plan_.slots[slot], program_.buffers[slot].shape, first_writers_[slot]});
    }
    std::ranges::stable_sort(explanation_.holders, std::greater(),
                             [](const Explanation::Holder& holder) { return holder.slot.size; });
    return std::move(explanation_);
  }

 private:
  void Walk(const Actions& actions, double calls) {
    for (const Action& action : actions) {
      const size_t next = explanation_.kernels.size();
      if (next < parts_.size() && parts_[next] == &action) {
        AddKernel(action, calls);
        continue;
      }
      for (const Actions& block : action.blocks) Walk(block, calls * TripsOf(action));
      for (const auto& [state, next] : action.carries) last_writers_[state] = last_writers_[next];
    }
  }

  void AddKernel(const Action& action, double calls) {
    const auto position = static_cast<int32_t>(explanation_.kernels.size());
    const Command* command = commands_.at(position);
    const bool is_copy = action.kind == Action::Kind::kCopy;
    const Shapes results =
        is_copy ? Shapes{program_.buffers[action.writes[0]].shape} : action.op->shapes;
    const bool is_dispatch = command != nullptr && command->kind == Command::Kind::kDispatch;
    const double units = std::max(target_.parallel_units, 1);
    const double busy = is_dispatch ? static_cast<double>(command->task_count) / units : 1;
    explanation_.kernels.push_back(
        {.results =
             absl::StrJoin(results, ", ",
                           [](std::string* text, const Shape& shape) { *text += ToString(shape); }),
         .inputs = Connect(action, position),
         .strategies = is_copy ? "" : StrategiesOf(*action.op),
         .cost = CostOf(action, program_),
         .calls = calls,
         .peak_share = std::min(busy, 1.0) / (!is_copy && HasDoubles(*action.op) ? 2 : 1)});
  }

  // Returns the kernels that this one depends on, and records what it writes.
  std::vector<int32_t> Connect(const Action& action, int32_t position) {
    std::set<int32_t> inputs;
    ForEachMention(action, [&](BufferId buffer, bool is_written) {
      if (!is_written) {
        inputs.insert(last_writers_[buffer]);
        return;
      }
      last_writers_[buffer] = position;
      if (first_writers_[buffer] < 0) first_writers_[buffer] = position;
    });
    inputs.erase(-1);
    inputs.erase(position);
    return {inputs.begin(), inputs.end()};
  }

  const BufferedProgram& program_;
  const PartActions& parts_;
  const Plan& plan_;
  const Target& target_;
  const std::vector<const Command*> commands_;
  std::vector<int32_t> first_writers_;  // By buffer.
  std::vector<int32_t> last_writers_;
  Explanation explanation_;
};

}  // namespace

Cost CostOf(const Action& action, const BufferedProgram& program) {
  if (action.kind == Action::Kind::kCompute) return CostOf(*action.op);
  Cost cost;
  for (const Actions& block : action.blocks) {
    for (const Action& inner : block) {
      const Cost each = CostOf(inner, program);
      cost.flops += TripsOf(action) * each.flops;
      cost.bytes += TripsOf(action) * each.bytes;
    }
  }
  if (action.kind == Action::Kind::kCall) {
    if (const std::optional<TenonClaim> claim = ExternalCallOf(*action.op).claim) {
      cost.flops = FlopsOf(*claim);
      // Its scratch memory is an upper bound, of which a library seldom touches much.
      cost.bytes = -static_cast<double>(action.op->shapes.back().bytes());
    }
  }
  if (action.kind == Action::Kind::kCall || action.kind == Action::Kind::kCopy) {
    ForEachMention(action, [&](BufferId buffer, bool) {
      cost.bytes += static_cast<double>(program.buffers[buffer].shape.bytes());
    });
  }
  return cost;
}

Explanation Explain(const BufferedProgram& program, const PartActions& parts, const Plan& plan,
                    const Target& target) {
  return Explainer(program, parts, plan, target).Run();
}

}  // namespace tenon
