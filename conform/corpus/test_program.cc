#include "conform/corpus/test_program.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "core/import/importer.h"
#include "core/import/read_program.h"
#include "core/ir/printer.h"
#include "core/ir/rewrite.h"

namespace tenon::test {
namespace {

using source::Attribute;
using source::Block;
using source::Operation;

constexpr double kToleranceOfOps = 0.0001;
constexpr double kToleranceOfCalls = 0.001;
constexpr uint64_t kUlpsOfClose = 3;

std::string StringOf(const Operation& op, absl::string_view key) {
  const Attribute* attribute = source::Find(op.attributes, key);
  return attribute != nullptr ? attribute->text : "";
}

Operation* FindFunction(Block& top, absl::string_view name) {
  const auto found = std::ranges::find_if(
      top.ops, [&](const Operation& op) { return StringOf(op, "sym_name") == name; });
  return found != top.ops.end() ? &*found : nullptr;
}

const Literal* ArrayAttribute(const Operation& op) {
  for (const source::NamedAttribute& attribute : op.attributes) {
    if (attribute.value->kind == Attribute::Kind::kArray) return &attribute.value->array;
  }
  return nullptr;
}

// Operands that give an op its shape, and whatever a region other than a branch or loop captures.
void FindFixedValues(const Block& block, bool is_closed, std::set<int>& fixed) {
  static const std::map<std::string, int> kFirstShapeOperand = {
      {"stablehlo.dynamic_broadcast_in_dim", 1},
      {"stablehlo.dynamic_conv", 2},
      {"stablehlo.dynamic_gather", 2},
      {"stablehlo.dynamic_iota", 0},
      {"stablehlo.dynamic_pad", 2},
      {"stablehlo.dynamic_reshape", 1},
      {"stablehlo.real_dynamic_slice", 1},
      {"stablehlo.rng", 2}};
  for (const Operation& op : block.ops) {
    if (is_closed) fixed.insert(op.operands.begin(), op.operands.end());
    if (const auto first = kFirstShapeOperand.find(op.name); first != kFirstShapeOperand.end()) {
      for (size_t i = first->second; i < op.operands.size(); ++i) fixed.insert(op.operands[i]);
    }
    const bool passes_values =
        op.name == "stablehlo.while" || op.name == "stablehlo.case" || op.name == "stablehlo.if";
    for (const Block& region : op.regions) {
      FindFixedValues(region, is_closed || !passes_values, fixed);
    }
  }
}

class Converter {
 public:
  explicit Converter(absl::string_view name) : name_(name) {}

  absl::StatusOr<TestProgram> Convert(absl::string_view text) {
    TENON_RETURN_IF_ERROR(source::ReadStableHlo(text, name_, module_));
    Block& top = FunctionsOf(module_);
    Operation* main = top.ops.size() == 1 ? &top.ops[0] : FindFunction(top, "main");
    if (main == nullptr || main->regions.empty()) return InvalidArgument("there is no @main");
    Block& body = main->regions[0];
    if (!body.arguments.empty())
      return InvalidArgument("this is no test: its @main has parameters, where a test's has none");
    TENON_RETURN_IF_ERROR(FindKnownValues(body));
    const bool has_inputs = FindFunction(top, "inputs") != nullptr;
    std::set<int> fixed;
    FindFixedValues(body, /*is_closed=*/false, fixed);

    std::vector<int> checked;
    for (Operation& op : std::exchange(body.ops, {})) {
      const std::string target = StringOf(op, "call_target_name");
      const bool is_input = has_inputs ? StringOf(op, "callee") == "inputs"
                                       : op.name == "stablehlo.constant" &&
                                             known_.contains(op.results[0]) &&
                                             !fixed.contains(op.results[0]);
      if (absl::StartsWith(op.name, "check.") || absl::StartsWith(target, "check.")) {
        TENON_RETURN_IF_ERROR(AddCheck(op, target));
        checked.push_back(op.operands[0]);
      } else if (is_input) {
        body.arguments.insert(body.arguments.end(), op.results.begin(), op.results.end());
        for (const int id : op.results) test_.arguments.push_back(known_[id]);
      } else {
        body.ops.push_back(std::move(op));
      }
    }
    if (body.ops.empty()) return InvalidArgument("@main does not return");
    body.ops.back().operands = checked;
    const std::string entry = StringOf(*main, "sym_name");
    const source::Type* type = module_.NewFunction(TypesOf(body.arguments), TypesOf(checked));
    main->attributes = {{"sym_name", module_.NewString(entry)},
                        {"function_type", module_.NewTypeAttribute(type)}};
    TENON_ASSIGN_OR_RETURN(test_.program, source::Import(module_, name_, entry, {}));
    return std::move(test_);
  }

  absl::StatusOr<ParallelTest> ConvertParallel(absl::string_view text) {
    TENON_RETURN_IF_ERROR(source::ReadStableHlo(text, name_, module_));
    const Operation* main = FindFunction(FunctionsOf(module_), "main");
    if (main == nullptr || main->regions.empty()) return InvalidArgument("there is no @main");
    TENON_RETURN_IF_ERROR(FindKnownValues(main->regions[0]));
    ParallelTest test;
    std::vector<int> results;
    for (const Operation& op : main->regions[0].ops) {
      if (op.name == "interpreter.run_parallel") {
        TENON_ASSIGN_OR_RETURN(test.run, ReadRun(op));
        results = op.results;
      } else if (absl::StartsWith(op.name, "check.")) {
        TENON_RETURN_IF_ERROR(AddCheck(op, ""));
        const auto result = std::ranges::find(results, op.operands[0]);
        if (result == results.end()) return InvalidArgument("a check is not of the run's results");
        test.checked_results.push_back(result - results.begin());
      }
    }
    if (test.run.programs.empty()) return InvalidArgument("the run has no programs");
    test.checks = std::move(test_.checks);
    return test;
  }

 private:
  absl::StatusOr<ParallelRun> ReadRun(const Operation& op) {
    const Attribute* programs = source::Find(op.attributes, "programs");
    if (programs == nullptr) return InvalidArgument("the run has no programs");
    ParallelRun run = {.replicas = static_cast<int>(programs->items.size())};
    for (const source::NamedAttribute& replica : programs->items) {
      for (const source::NamedAttribute& function : replica.value->items) {
        TENON_ASSIGN_OR_RETURN(const Program program,
                               source::Import(module_, name_, function.value->text, {}));
        run.programs.push_back(Print(program));
      }
    }
    const Literal token({ElementType::kToken, {}}, std::vector<std::byte>());
    for (const int id : op.operands)
      run.arguments.push_back(known_.contains(id) ? known_[id] : token);
    const Attribute* infeed = source::Find(op.attributes, "infeed");
    for (const source::NamedAttribute& function :
         infeed != nullptr ? infeed->items : source::Dictionary()) {
      TENON_ASSIGN_OR_RETURN(const Program entry,
                             source::Import(module_, name_, function.value->text, {}));
      const Values& values = entry.main->results;
      const Literal* literal = values.empty() ? nullptr : ConstantOf(values[0]);
      if (literal == nullptr) return InvalidArgument("an infeed is not a constant");
      run.infeed.push_back(*literal);
    }
    return run;
  }

  std::vector<const source::Type*> TypesOf(const std::vector<int>& ids) const {
    std::vector<const source::Type*> types;
    for (const int id : ids) types.push_back(module_.value(id).type);
    return types;
  }

  absl::Status FindKnownValues(const Block& body) {
    for (const Operation& op : body.ops) {
      if (op.name == "stablehlo.constant" && ArrayAttribute(op) != nullptr) {
        known_[op.results[0]] = *ArrayAttribute(op);
      }
      const std::string callee = StringOf(op, "callee");
      if (callee != "inputs" && callee != "expected") continue;
      TENON_ASSIGN_OR_RETURN(const Program constants, source::Import(module_, name_, callee, {}));
      if (op.results.size() != constants.main->results.size())
        return InvalidArgument("a call of @", callee, " has the wrong number of results");
      for (size_t i = 0; i < op.results.size(); ++i) {
        const Literal* literal = ConstantOf(constants.main->results[i]);
        if (literal == nullptr) return InvalidArgument("@", callee, " gives more than constants");
        known_[op.results[i]] = *literal;
      }
    }
    return absl::OkStatus();
  }

  // `target` is empty unless the check is a custom call.
  absl::Status AddCheck(const Operation& op, const std::string& target) {
    if (op.operands.empty()) return InvalidArgument("a check has no operand");
    const auto known = op.operands.size() == 2 ? known_.find(op.operands[1]) : known_.end();
    const Literal* expected = known != known_.end() ? &known->second : ArrayAttribute(op);
    if (expected == nullptr) return InvalidArgument("a check has no constant to compare with");
    Check& check = test_.checks.emplace_back(Check{*expected});
    const std::string& kind = target.empty() ? op.name : target;
    if (kind == "check.expect_close") {
      const Attribute* ulps = source::Find(op.attributes, "max_ulp_difference");
      check.max_ulps = ulps != nullptr ? ulps->integer : kUlpsOfClose;
    }
    if (absl::StartsWith(kind, "check.expect_almost_eq")) {
      const Attribute* tolerance = source::Find(op.attributes, "tolerance");
      check.max_difference = tolerance != nullptr ? tolerance->number
                             : target.empty()     ? kToleranceOfOps
                                                  : kToleranceOfCalls;
    }
    return absl::OkStatus();
  }

  absl::string_view name_;
  source::Module module_;
  std::map<int, Literal> known_;
  TestProgram test_;
};

}  // namespace

Block& FunctionsOf(source::Module& module) {
  Block* top = &module.top();
  while (top->ops.size() == 1 && top->ops[0].name == "builtin.module")
    top = &top->ops[0].regions[0];
  return *top;
}

absl::StatusOr<TestProgram> ReadTestProgram(absl::string_view text, absl::string_view name) {
  return Converter(name).Convert(text);
}

absl::StatusOr<ParallelTest> ReadParallelTest(absl::string_view text, absl::string_view name) {
  return Converter(name).ConvertParallel(text);
}

}  // namespace tenon::test
