#include "core/plan/explanation.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/passes/calls/factorization.h"
#include "core/plan/arena.h"

namespace tenon {
namespace {

double TripsOf(const Action& action) {
  const bool is_counted = action.kind == Action::Kind::kLoop && action.reads.empty();
  return is_counted ? static_cast<double>(*action.most_trips) : 1;
}

// "model.py:12:8" without its column.
std::string LineOf(const std::string& location) {
  const size_t colon = location.find_last_not_of("0123456789");
  const bool has_column = colon != std::string::npos && colon > 0 && location[colon] == ':' &&
                          absl::ascii_isdigit(location[colon - 1]) && location.find(':') < colon;
  return has_column ? location.substr(0, colon) : location;
}

// Strings, each once, in the order of their first mention.
struct Distinct {
  void Add(std::string text) {
    if (seen.insert(text).second) list.push_back(std::move(text));
  }
  std::vector<std::string> list;
  std::set<std::string> seen;
};

struct Contents {
  void Add(const Op& op) {
    if (op.kind() == OpKind::kControl && !op.regions.empty()) {
      for (const Region& region : op.regions) {
        for (const auto& inner : region->ops) Add(*inner);
      }
    } else if (op.opcode != Opcode::kParameter && op.opcode != Opcode::kConstant) {
      const absl::string_view name = InfoOf(op.opcode).name;
      ops.Add(std::string(name.substr(name.find('.') + 1)));
      if (op.location) lines.Add(LineOf(*op.location));
      const ElementType type = op.shapes.empty() ? ElementType::kInvalid : op.shape().type;
      has_doubles |= ComponentType(type) == ElementType::kF64;
    }
  }
  Distinct ops;
  Distinct lines;
  bool has_doubles = false;
};

std::vector<const Command*> ListCommands(const Steps& steps) {
  std::vector<const Command*> commands;
  ForEachStep(steps, [&](const Step& step) {
    if (const auto* segment = std::get_if<SegmentStep>(&step.action)) {
      for (const Command& command : segment->commands) commands.push_back(&command);
    }
  });
  return commands;
}

class Explainer {
 public:
  Explainer(const BufferedProgram& program, const KernelMaker& maker, const Plan& plan,
            const Target& target)
      : program_(program),
        maker_(maker),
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
      const bool is_claim =
          action.kind == Action::Kind::kCall && ExternalCallOf(*action.op).claim.has_value();
      if (maker_.IsKernel(action) || is_claim || action.kind == Action::Kind::kCopy) {
        AddKernel(action, calls);
        continue;
      }
      for (const Actions& block : action.blocks) Walk(block, calls * TripsOf(action));
      for (const auto& [state, next] : action.carries) last_writers_[state] = last_writers_[next];
    }
  }

  void AddKernel(const Action& action, double calls) {
    const auto position = static_cast<int32_t>(explanation_.kernels.size());
    const Command& command = *commands_.at(position);
    Contents contents;
    if (action.kind != Action::Kind::kCopy) contents.Add(*action.op);
    const std::vector<Shape> results = action.kind == Action::Kind::kCopy
                                           ? std::vector{program_.buffers[action.writes[0]].shape}
                                           : action.op->shapes;
    const bool is_dispatch = command.kind == Command::Kind::kDispatch;
    const double units = std::max(target_.parallel_units, 1);
    const double busy = is_dispatch ? static_cast<double>(command.task_count) / units : 1;
    explanation_.kernels.push_back(
        {.name = is_dispatch                            ? plan_.functions[command.kernel].name
                 : command.kind == Command::Kind::kCopy ? "copy"
                                                        : "library",
         .results =
             absl::StrJoin(results, ", ",
                           [](std::string* text, const Shape& shape) { *text += ToString(shape); }),
         .ops = absl::StrJoin(contents.ops.list, ", "),
         .lines = std::move(contents.lines.list),
         .inputs = Connect(action, position),
         .cost = CostOf(action, program_),
         .calls = calls,
         .peak_share = std::min(busy, 1.0) / (contents.has_doubles ? 2 : 1)});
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
  const KernelMaker& maker_;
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

Explanation Explain(const BufferedProgram& program, const KernelMaker& maker, const Plan& plan,
                    const Target& target) {
  return Explainer(program, maker, plan, target).Run();
}

}  // namespace tenon
