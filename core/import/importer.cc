#include "core/import/importer.h"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <unordered_map>

#include "absl/strings/match.h"
#include "core/import/bindings.h"
#include "core/import/call_config.h"
#include "core/import/custom_calls.h"
#include "core/import/dynamic_ops.h"
#include "core/import/import_attributes.h"
#include "core/import/import_signature.h"
#include "core/import/locator.h"
#include "core/import/normal_forms.h"
#include "core/import/quantization.h"
#include "core/import/result_types.h"
#include "core/import/scaled_dot.h"
#include "core/import/sharding/shardings.h"
#include "core/import/specialization.h"
#include "core/import/translations.h"
#include "core/ir/graph_limits.h"

namespace tenon::source {
namespace {

// Calls that each pass other sizes could otherwise multiply without end.
constexpr int64_t kMaxRespecializedOps = int64_t{1} << 22;

class Importer {
 public:
  Importer(const Module& module, absl::string_view source_name)
      : module_(module), locator_(source_name), bindings_(module.value_count()) {}

  absl::StatusOr<Program> ImportProgram(absl::string_view entry, const ArgumentSizes& sizes) {
    Program program;
    const Block* top = &module_.top();
    while (top->ops.size() == 1 && top->ops[0].name == "builtin.module" &&
           top->ops[0].regions.size() == 1) {
      TENON_RETURN_IF_ERROR(
          locator_.Blame(top->ops[0], ImportModuleAttributes(top->ops[0], program)));
      top = &top->ops[0].regions[0];
    }
    if (program.partition_count > 1) shardings_.Keep();
    for (const Operation& op : top->ops) TENON_RETURN_IF_ERROR(locator_.Blame(op, Declare(op)));
    std::string name(entry.empty() ? "main" : entry);
    if (entry.empty() && functions_.size() == 1) name = functions_.begin()->first;
    if (!functions_.contains(name)) {
      return InvalidArgument(locator_.source_name(), ": there is no function @", name);
    }
    folds_sizes_ = !sizes.empty();
    TENON_ASSIGN_OR_RETURN(program.main, ImportFunction(name, {.sizes = sizes}));
    const Operation& main = *functions_[name].source;
    absl::StatusOr<Signature> signature = ImportSignature(module_, main, *program.main, shardings_);
    TENON_RETURN_IF_ERROR(locator_.Blame(main, signature.status()));
    program.signature = *std::move(signature);
    return program;
  }

 private:
  struct Function {
    const Operation* source = nullptr;
    std::map<Specialization, Region> graphs = {};
    bool is_open = false;
  };

  static absl::Status ImportModuleAttributes(const Operation& op, Program& program) {
    program.name = std::string(FindString(op.attributes, "sym_name"));
    for (const auto& [name, count] : {std::pair{"mhlo.num_replicas", &program.replica_count},
                                      std::pair{"mhlo.num_partitions", &program.partition_count}}) {
      const int64_t value = FindInt(op.attributes, name, 1);
      if (value < 1 || value > std::numeric_limits<int>::max()) {
        return InvalidArgument("expected ", name, " to be a positive i32, got ", value);
      }
      *count = static_cast<int>(value);
    }
    return absl::OkStatus();
  }

  absl::Status Declare(const Operation& op) {
    if (op.name == "sdy.mesh") return shardings_.DeclareMesh(op);
    if (op.name != "func.func") return InvalidArgument("expected one module that holds functions");
    const std::string name(FindString(op.attributes, "sym_name"));
    if (functions_.emplace(name, Function{&op}).second) return absl::OkStatus();
    return InvalidArgument("the function @", name, " is already defined");
  }

  absl::StatusOr<Function*> FindFunction(const std::string& name) {
    const auto found = functions_.find(name);
    if (found == functions_.end()) return InvalidArgument("there is no function @", name);
    return &found->second;
  }

  absl::StatusOr<Region> ImportFunction(const std::string& name, const Specialization& given = {}) {
    TENON_ASSIGN_OR_RETURN(Function* const function, FindFunction(name));
    if (const auto known = function->graphs.find(given); known != function->graphs.end())
      return known->second;
    if (std::exchange(function->is_open, true)) {
      return Unimplemented("@", name, " calls itself, and recursion is not supported");
    }
    const int64_t ops_before = op_count_;
    absl::StatusOr<Region> graph = ImportBody(*function->source, given);
    TENON_RETURN_IF_ERROR(locator_.Blame(*function->source, graph.status()));
    function->is_open = false;
    if (!function->graphs.empty()) respecialized_ops_ += op_count_ - ops_before;
    if (respecialized_ops_ > kMaxRespecializedOps) {
      return InvalidArgument("specialising functions to their calls' sizes exceeds the limit of ",
                             kMaxRespecializedOps, " ops");
    }
    return function->graphs[given] = *std::move(graph);
  }

  absl::StatusOr<Region> ImportBody(const Operation& function, const Specialization& given) {
    const std::vector<const Type*>* result_types = ResultTypesOf(function);
    if (!result_types) return InvalidArgument("the attribute function_type is missing");
    if (function.regions.size() != 1 || function.regions[0].ops.empty()) {
      return InvalidArgument("@", FindString(function.attributes, "sym_name"), " has no body");
    }
    TENON_ASSIGN_OR_RETURN(Region graph, ImportRegion(function.regions[0], given, {}, false));
    Shapes declared;
    for (const Type* type : *result_types)
      TENON_RETURN_IF_ERROR(AppendResultLeaves(*type, declared));
    TENON_RETURN_IF_ERROR(ExpectResults(declared, graph->results));
    return graph;
  }

  absl::StatusOr<Region> ImportRegion(const Block& block, const Specialization& given,
                                      const Captures& captures, bool returns_captures) {
    TENON_RETURN_IF_ERROR(CheckLevels(++depth_));
    if (block.ops.empty() || !absl::EndsWith(block.ops.back().name, ".return")) {
      return InvalidArgument("expected its region to end with a return");
    }
    Builder builder;
    TENON_ASSIGN_OR_RETURN(std::vector<Values> arguments,
                           AddParameters(module_, block, given, builder));
    for (size_t i = 0; i < arguments.size(); ++i)
      bindings_.Bind(block.arguments[i], std::move(arguments[i]));
    TENON_ASSIGN_OR_RETURN(const Values captured, bindings_.Enter(builder, captures));

    TENON_ASSIGN_OR_RETURN(Values results, ImportOps(builder, block));
    if (returns_captures) results.insert(results.end(), captured.begin(), captured.end());

    bindings_.Leave(block, captures);
    --depth_;
    TENON_ASSIGN_OR_RETURN(Region graph, builder.Finish(std::move(results)));
    // `depth_` misses functions that were imported before, and regions that translations make.
    TENON_RETURN_IF_ERROR(limits_.Check(*graph));
    return graph;
  }

  // Returns the operands of the block's last op, which ends it.
  absl::StatusOr<Values> ImportOps(Builder& builder, const Block& block) {
    for (const Operation& op : std::span(block.ops).first(block.ops.size() - 1)) {
      TENON_RETURN_IF_ERROR(locator_.Blame(op, ImportOp(builder, op)));
    }
    return bindings_.OperandsOf(block.ops.back());
  }

  // What a shape.assuming assumes has been checked, so its ops join those around it.
  absl::StatusOr<Values> BuildInPlace(Draft& draft) {
    const std::vector<Block>& regions = draft.source.regions;
    if (regions.size() != 1 || regions[0].ops.empty() ||
        regions[0].ops.back().name != "shape.assuming_yield") {
      return InvalidArgument("expected a region that ends with shape.assuming_yield");
    }
    TENON_RETURN_IF_ERROR(CheckLevels(++depth_));
    TENON_ASSIGN_OR_RETURN(Values results, ImportOps(draft.builder, regions[0]));
    bindings_.Leave(regions[0], {});
    --depth_;
    return results;
  }

  // Gives the draft its regions, and the operands and results that their captures need.
  absl::Status ImportRegions(Draft& draft) {
    const Operation& source = draft.source;
    const bool is_while = source.name == "stablehlo.while";
    const bool can_pass =
        is_while || source.name == "stablehlo.case" || source.name == "stablehlo.if";
    const Captures captures = bindings_.CapturesOf(source, can_pass);
    for (const Block& block : source.regions) {
      const bool is_loop_body = is_while && !draft.op.regions.empty();
      const Specialization given =
          is_while ? SpecializationFor(module_, block, draft.op.operands, /*takes_sizes=*/false)
                   : Specialization{};
      TENON_ASSIGN_OR_RETURN(Region region, ImportRegion(block, given, captures, is_loop_body));
      draft.op.regions.push_back(std::move(region));
    }
    for (const Value& value : captures.passed) {
      draft.op.operands.push_back(value);
      if (is_while) draft.op.shapes.push_back(value.shape());
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Values> BuildCall(Draft& draft, absl::string_view callee_key) {
    const std::string callee(FindString(draft.source.attributes, callee_key));
    TENON_ASSIGN_OR_RETURN(const Function* const function, FindFunction(callee));
    const Operation& source = *function->source;
    const Specialization given =
        source.regions.empty()
            ? Specialization{}
            : SpecializationFor(module_, source.regions[0], draft.op.operands, folds_sizes_);
    TENON_ASSIGN_OR_RETURN(Region graph, ImportFunction(callee, given));
    const std::string& name = draft.op.attrs.String(Attr::kName);
    draft.op.attrs.Set(Attr::kName, std::string(name.empty() ? callee : name));
    if (draft.source.name == "stablehlo.composite") MarkComposite(draft.source, draft.op.attrs);
    draft.op.regions = {std::move(graph)};
    return AddInNormalForm(draft, Opcode::kCall);
  }

  absl::StatusOr<Values> BuildCustomCall(Draft& draft) {
    const std::string& target = draft.op.attrs.String(Attr::kCallTargetName);
    const bool is_window = target == "stablehlo.dynamic_reduce_window";
    // The shapes of its results tell the k that this one has as its last operand.
    const bool has_k = target == "stablehlo.dynamic_approx_top_k" && !draft.op.operands.empty();
    if (!is_window && !has_k && target != "ApproxTopK")
      return AddCustomCall(draft, module_, shardings_.are_kept());
    const Attribute* callees = Find(draft.source.attributes, "called_computations");
    if (!callees || callees->items.size() != 1) return InvalidArgument("expected one computation");
    TENON_ASSIGN_OR_RETURN(Region callee, ImportFunction(callees->items[0].value->text));
    if (has_k) draft.op.operands.pop_back();
    return (is_window ? AddDynamicReduceWindow : AddApproxTopK)(draft, std::move(callee));
  }

  absl::StatusOr<Values> BuildTupleElement(const Draft& draft) const {
    const ValueIds& operands = draft.source.operands;
    const Type* tuple = operands.size() == 1 ? module_.value(operands[0]).type : nullptr;
    const int64_t index = draft.op.attrs.Int(Attr::kIndex);
    if (!tuple || index < 0 || index >= std::ssize(tuple->members)) {
      return InvalidArgument("expected a tuple that has an element ", index);
    }
    auto first = draft.op.operands.begin();
    for (int64_t i = 0; i < index; ++i) first += tuple->members[i]->leaf_count;
    return Values(first, first + tuple->members[index]->leaf_count);
  }

  absl::StatusOr<Values> Build(Draft& draft) {
    const Operation& source = draft.source;
    const std::optional<Opcode> opcode = OpcodeNamed(source.name);
    if (source.name == "sdy.manual_computation") {
      TENON_RETURN_IF_ERROR(ImportRegions(draft));
      return shardings_.AddManual(draft);
    }
    if (opcode == Opcode::kShardingGroup && !shardings_.are_kept()) return Values{};
    if (shardings_.ChangesView(source)) return shardings_.AddChangeOfView(draft);
    Translation translation = FindCallTranslation(source);
    const bool infers_sizes = translation || InfersSizes(source.name);
    if (!translation) translation = FindTranslation(source.name);
    if (translation) {
      if (!infers_sizes) TENON_RETURN_IF_ERROR(ExpectStaticResults(module_, source));
      TENON_RETURN_IF_ERROR(ImportRegions(draft));
      return translation(draft);
    }
    if (source.name == "shape.assuming") return BuildInPlace(draft);
    if (IsScaledDot(source)) return AddScaledDot(draft);
    if (opcode == Opcode::kCustomCall) return BuildCustomCall(draft);
    if (opcode == Opcode::kCall) return BuildCall(draft, "callee");
    if (opcode && opcode != Opcode::kParameter) {
      if (!source.regions.empty()) TENON_RETURN_IF_ERROR(ImportRegions(draft));
      return AddInNormalForm(draft, *opcode);
    }
    if (source.name == "stablehlo.composite") return BuildCall(draft, "decomposition");
    if (source.name == "stablehlo.get_tuple_element") return BuildTupleElement(draft);
    return Unimplemented("this op is not supported");
  }

  absl::Status ImportOp(Builder& builder, const Operation& source) {
    Draft draft{source, {}, builder};
    builder.set_location(locator_.LocationOf(source));
    TENON_ASSIGN_OR_RETURN(draft.op.operands, bindings_.OperandsOf(source));
    std::vector<size_t> ends;  // Of each source result among the flattened ones.
    for (const int id : source.results) {
      TENON_RETURN_IF_ERROR(AppendResultLeaves(*module_.value(id).type, draft.op.shapes));
      ends.push_back(draft.op.shapes.size());
    }
    const Shapes declared = draft.op.shapes;
    TENON_ASSIGN_OR_RETURN(draft.op.attrs, ImportAttributes(source.attributes));
    TENON_RETURN_IF_ERROR(shardings_.ImportDevices(draft));
    TENON_RETURN_IF_ERROR(TakeShapeOperands(draft));
    const bool may_fold = folds_sizes_ && std::ranges::all_of(draft.op.operands, IsConstant);
    ++op_count_;

    absl::StatusOr<Values> results = BuildQuantized(module_, draft, [&] { return Build(draft); });
    if (!builder.status().ok()) return locator_.AlreadyBlamed(builder.status());
    TENON_RETURN_IF_ERROR(results.status());
    // A loop also gives back what it captured.
    if (source.name == "stablehlo.while")
      results->resize(std::min(results->size(), declared.size()));
    TENON_RETURN_IF_ERROR(ExpectResults(declared, *results));
    if (may_fold) FoldSizes(builder, *results);
    TENON_RETURN_IF_ERROR(shardings_.Annotate(source, builder, *results));
    for (size_t i = 0; i < ends.size(); ++i) {
      bindings_.Bind(source.results[i], Values(results->begin() + (i == 0 ? 0 : ends[i - 1]),
                                               results->begin() + ends[i]));
    }
    return absl::OkStatus();
  }

  const Module& module_;
  Locator locator_;
  Bindings bindings_;
  std::unordered_map<std::string, Function> functions_;
  GraphLimits limits_;
  Shardings shardings_;
  bool folds_sizes_ = false;
  int64_t op_count_ = 0;
  int64_t respecialized_ops_ = 0;
  int depth_ = 0;
};

}  // namespace

absl::StatusOr<Program> Import(const Module& module, absl::string_view source_name,
                               absl::string_view entry, const ArgumentSizes& sizes) {
  return Importer(module, source_name).ImportProgram(entry, sizes);
}

}  // namespace tenon::source
