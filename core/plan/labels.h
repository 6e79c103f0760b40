// What each part of a plan stands for, in terms that hold for every program of one fingerprint.
//
// A part is what gets a time of its own: a command, or a step that calls a function or exchanges
// arrays. Parts are numbered in the order of the plan's text.
#pragma once

#include <string>
#include <vector>

#include "c_api/tenon_report.h"
#include "core/plan/actions.h"

namespace tenon {

// The way to an op from the program's entry. Each call of a function leads to other addresses.
struct OpAddress {
  int32_t parent = -1;  // The earlier address of the op whose region it is in.
  int32_t region = 0;
  int32_t op = 0;
};

struct Label {
  TenonWorkKind kind = TENON_WORK_KERNEL;
  std::string name = {};              // As in dumps.
  std::string ops = {};               // Each kind once, in order.
  std::vector<int32_t> sources = {};  // Positions in Labels::addresses.
};

struct Labels {
  std::vector<Label> parts;
  std::vector<OpAddress> addresses;
};

// The action that each part was made from.
using PartActions = std::vector<const Action*>;

// Whether the step is a part by itself.
bool IsPart(const Step& step);

// Calls `visit(step, command)` for each part. The command is null unless the step is a segment.
template <typename StepList, typename Visit>
void ForEachPart(StepList& steps, const Visit& visit) {
  ForEachStep(steps, [&](auto& step) {
    if (const auto* segment = std::get_if<SegmentStep>(&step.action)) {
      for (const Command& command : segment->commands) visit(step, &command);
    } else if (IsPart(step)) {
      visit(step, static_cast<const Command*>(nullptr));
    }
  });
}

// Calls `visit` for each op that does some of the work of `op`, which may be a fusion or a loop.
template <typename Visit>
void ForEachWorkingOp(const Op& op, const Visit& visit) {
  if (op.kind() == OpKind::kControl && !op.regions.empty()) {
    for (const Region& region : op.regions) {
      for (const auto& inner : region->ops) ForEachWorkingOp(*inner, visit);
    }
  } else if (op.opcode != Opcode::kParameter && op.opcode != Opcode::kConstant) {
    visit(op);
  }
}

// A copy of a graph in which each op's location has a number, which passes then carry along.
struct NumberedGraph {
  Region graph;
  std::vector<OpAddress> addresses;  // By number.
};

absl::StatusOr<NumberedGraph> NumberOps(const Graph& main);

// `addresses` are those of the numbered graph that the plan was made from.
Labels LabelParts(const Plan& plan, const PartActions& actions,
                  const std::vector<OpAddress>& addresses);

}  // namespace tenon
