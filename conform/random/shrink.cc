// Each step keeps the values that the remaining ops see, so that a case stays exactly defined.
#include <algorithm>
#include <optional>

#include "conform/isolation.h"
#include "conform/random/case.h"
#include "core/ir/printer.h"
#include "core/ir/rewrite.h"
#include "core/reference/evaluate.h"

namespace tenon::test {
namespace {

constexpr int64_t kMaxPrintedElements = 64;

// The case with other results, and with arguments in place of the results of `cut`, if not null.
absl::StatusOr<Case> Rebuild(const Case& test, const Values& results, const Op* cut = nullptr,
                             const Literals& cut_values = {}) {
  const Graph& graph = *test.program.main;
  std::vector<bool> live(graph.ops.size());
  for (const Value result : results) live[result.op->id] = true;
  for (size_t id = live.size(); id-- > 0;) {
    if (!live[id] || graph.ops[id].get() == cut) continue;
    for (const Value operand : graph.ops[id]->operands) live[operand.op->id] = true;
  }
  Case smaller = {.threads = test.threads};
  Builder builder;
  ValueMap map(graph);
  const auto add_parameter = [&](Value value, const Literal& argument, Port port) {
    map[value] = builder.Parameter(value.shape());
    smaller.arguments.push_back(argument);
    if (results != graph.results) port.aliased_result = -1;
    smaller.program.signature.parameters.push_back(port);
  };
  for (const auto& op : graph.ops) {
    if (!live[op->id]) continue;
    if (op.get() == cut) {
      for (const Value value : op->results()) {
        add_parameter(value, cut_values[value.index], {value.shape()});
      }
    } else if (op->opcode == Opcode::kParameter) {
      const int64_t i = op->attrs.Int(Attr::kIndex);
      add_parameter(op->result(), test.arguments[i], test.program.signature.parameters[i]);
    } else {
      map.Set(op->results(), builder.Clone(*op, map.Of(op->operands)));
    }
  }
  if (results == graph.results) smaller.program.signature.results = test.program.signature.results;
  TENON_ASSIGN_OR_RETURN(smaller.program.main, builder.Finish(map.Of(results)));
  return smaller;
}

absl::StatusOr<Case> Cut(const Case& test, const Op& op) {
  TENON_ASSIGN_OR_RETURN(const Case prefix, Rebuild(test, op.results()));
  TENON_ASSIGN_OR_RETURN(const Literals values,
                         reference::Evaluate(*prefix.program.main, prefix.arguments));
  return Rebuild(test, test.program.main->results, &op, values);
}

std::string Failure(const Case& test, const Property& property) {
  const auto outcome = RunIsolated(1, [&](int64_t) { return property(test); })[0];
  return outcome.ok() ? *outcome : std::string(outcome.status().message());
}

std::optional<Case> SmallerFailure(const Case& test, const Property& property) {
  const Graph& graph = *test.program.main;
  std::optional<Case> found;
  const auto fails = [&](const absl::StatusOr<Case>& candidate) {
    if (candidate.ok() && !Failure(*candidate, property).empty()) found = *candidate;
    return found.has_value();
  };
  for (const auto& op : graph.ops) {
    if (op->kind() == OpKind::kSource) continue;
    for (const Value value : op->results()) {
      if (graph.results != Values{value} && fails(Rebuild(test, {value}))) return found;
    }
  }
  for (size_t i = 0; i < graph.results.size() && graph.results.size() > 1; ++i) {
    Values fewer = graph.results;
    fewer.erase(fewer.begin() + i);
    if (fails(Rebuild(test, fewer))) return found;
  }
  for (auto op = graph.ops.rbegin(); op != graph.ops.rend(); ++op) {
    if ((*op)->opcode != Opcode::kParameter && fails(Cut(test, **op))) return found;
  }
  return std::nullopt;
}

std::string ArgumentsAsConstants(const Literals& arguments) {
  Builder builder;
  Values constants;
  for (const Literal& argument : arguments) constants.push_back(Constant(builder, argument));
  return Print(**builder.Finish(constants), {.max_constant_elements = kMaxPrintedElements});
}

}  // namespace

std::string ShrinkAndDescribe(Case test, const Property& property) {
  // Cuts run the reference in this process, which has to outlive them.
  const std::string trouble = Failure(test, [](const Case& whole) {
    return std::string(
        reference::Evaluate(*whole.program.main, whole.arguments).status().message());
  });
  if (!trouble.empty()) return absl::StrCat("not at all, because the reference fails: ", trouble);
  while (std::optional<Case> smaller = SmallerFailure(test, property)) test = *std::move(smaller);
  return absl::StrCat(Failure(test, property), "\nWith ", test.threads, " threads:\n",
                      Print(test.program, {.max_constant_elements = kMaxPrintedElements}),
                      "The arguments:\n", ArgumentsAsConstants(test.arguments));
}

}  // namespace tenon::test
