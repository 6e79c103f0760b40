#include "core/import/hlo/instructions.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "core/import/hlo/attributes.h"
#include "core/import/normal_forms.h"

namespace tenon::source::hlo {
namespace {

using Ids = ValueIds;

// Passes its operands on, and so has the importer check them against the declared shapes.
constexpr absl::string_view kIdentity = "stablehlo.tuple";

std::string OpNameFor(absl::string_view opcode) {
  static constexpr std::pair<absl::string_view, absl::string_view> kRenamed[] = {
      {"all-reduce-done", kIdentity},
      {"all-reduce-start", "stablehlo.all_reduce"},
      {"broadcast", "stablehlo.broadcast_in_dim"},
      {"copy", kIdentity},
      {"domain", kIdentity},
      {"dot", "stablehlo.dot_general"},
      {"opt-barrier", "stablehlo.optimization_barrier"},
  };
  for (const auto& [hlo, name] : kRenamed) {
    if (opcode == hlo) return std::string(name);
  }
  for (const char* dialect : {"stablehlo.", "chlo."}) {
    std::string name = dialect + absl::StrReplaceAll(opcode, {{"-", "_"}});
    if (OpcodeNamed(name) || FindTranslation(name)) return name;
  }
  return std::string(opcode);
}

Dims MajorToMinor(const Leaf& leaf) { return Reversed(leaf.minor_to_major); }

class ComputationTranslator {
 public:
  ComputationTranslator(const Computation& computation, DocumentState& context)
      : computation_(computation),
        context_(context),
        in_(context.in),
        module_(context.module),
        values_(computation.instructions.size()) {}

  Operation Run() {
    for (const int position : computation_.parameters) {
      values_[position] = NewValues(computation_.instructions[position].shape);
      body_.arguments.insert(body_.arguments.end(), values_[position].begin(),
                             values_[position].end());
    }
    for (size_t i = 0; i < values_.size() && in_.ok(); ++i) {
      now_ = &computation_.instructions[i];
      if (now_->opcode == "parameter") continue;
      place_ = ReadPlace();
      values_[i] = Translate();
    }
    const Ids& results = values_[computation_.root];
    body_.ops.push_back({.name = "func.return", .operands = results});
    const Type* type = module_.NewFunction(TypesOf(body_.arguments), TypesOf(results));
    Operation function{.name = "func.func",
                       .attributes = {{"sym_name", NameOf(computation_)},
                                      {"function_type", module_.NewTypeAttribute(type)}},
                       .line = computation_.position.line,
                       .column = computation_.position.column};
    function.regions.push_back(std::move(body_));
    return function;
  }

 private:
  const Attribute* NameOf(const Computation& computation) {
    return module_.NewString(std::string(computation.name));
  }

  std::vector<const Type*> TypesOf(const Ids& ids) const {
    std::vector<const Type*> types;
    for (const int id : ids) types.push_back(module_.value(id).type);
    return types;
  }

  Ids NewValues(const FlatShape& shape) {
    Ids ids;
    for (const Leaf& leaf : shape.leaves) ids.push_back(module_.NewValue(leaf.type));
    return ids;
  }

  Ids Fail(absl::string_view cause) {
    in_.Fail(now_->offset, absl::StrCat(now_->opcode, ": ", cause));
    return {};
  }

  void Require(absl::string_view name) {
    if (!SeekTo(in_, now_->fields, name)) Fail(absl::StrCat("the attribute ", name, " is missing"));
  }

  const Place* ReadPlace() {
    if (!SeekTo(in_, now_->fields, "metadata")) return nullptr;
    const Fields metadata = ReadFieldsInBraces(in_);
    const Place* line = ReadLine(metadata);
    if (!SeekTo(in_, metadata, "op_name")) return line;
    return module_.NewPlace({.name = ReadString(in_), .within = {line}});
  }

  const Place* ReadLine(const Fields& metadata) {
    const auto number = [&](const char* name) {
      return SeekTo(in_, metadata, name) ? in_.Integer() : 0;
    };
    if (!SeekTo(in_, metadata, "source_file"))
      return context_.stack_frames[number("stack_frame_id")];
    const std::string file = ReadString(in_);
    return module_.NewFilePlace(file, number("source_line"), number("source_column"));
  }

  Operation NewOp(absl::string_view name, Ids operands, Ids results, Dictionary attributes = {}) {
    return {.name = std::string(name),
            .operands = std::move(operands),
            .results = std::move(results),
            .attributes = std::move(attributes),
            .place = place_,
            .line = now_->position.line,
            .column = now_->position.column};
  }

  // Adds an op that has the instruction's results.
  Ids Add(absl::string_view name, Ids operands, Dictionary attributes = {},
          std::vector<Block> regions = {}) {
    Operation& op = body_.ops.emplace_back(
        NewOp(name, std::move(operands), NewValues(now_->shape), std::move(attributes)));
    op.regions = std::move(regions);
    return op.results;
  }

  // Adds an op on the way to the instruction's results.
  int AddStep(absl::string_view name, int operand, const Shape& shape, Dictionary attributes = {}) {
    const int result =
        module_.NewValue(module_.NewTensor(shape.dims, *module_.NewElement(shape.type)));
    body_.ops.push_back(NewOp(name, {operand}, {result}, std::move(attributes)));
    return result;
  }

  Ids Operands() const {
    Ids ids;
    for (const int operand : now_->operands) {
      ids.insert(ids.end(), values_[operand].begin(), values_[operand].end());
    }
    return ids;
  }

  const FlatShape& OperandShape(size_t i) const {
    return computation_.instructions[now_->operands[i]].shape;
  }

  // An error yields the computation at hand, so that callers can go on.
  const Computation& ReadCallee() {
    const size_t start = in_.Offset();
    const absl::string_view name = ReadName(in_);
    const auto found = context_.computations.find(name);
    if (found != context_.computations.end()) return *found->second;
    in_.Fail(start, absl::StrCat("the computation ", name, " is not defined"));
    return computation_;
  }

  const Computation& Callee(absl::string_view field) {
    Require(field);
    return ReadCallee();
  }

  // A region that passes values from outside it to a computation.
  Block Calling(const Computation& callee, const Ids& arguments) {
    const Ids results = NewValues(callee.instructions[callee.root].shape);
    Block block;
    block.ops.push_back(NewOp("func.call", arguments, results, {{"callee", NameOf(callee)}}));
    block.ops.push_back(NewOp("stablehlo.return", results, {}));
    return block;
  }

  // A region with a computation's parameters.
  Block Forwarding(const Computation& callee) {
    Ids arguments;
    for (const int position : callee.parameters) {
      for (const int id : NewValues(callee.instructions[position].shape)) arguments.push_back(id);
    }
    Block block = Calling(callee, arguments);
    block.arguments = std::move(arguments);
    return block;
  }

  Ids Translate() {
    const absl::string_view opcode = now_->opcode;
    if (opcode == "constant") return Constant();
    if (opcode == "get-tuple-element") return TupleElement();
    if (opcode == "bitcast") return Bitcast();
    if (opcode == "conditional") return Conditional();
    if (opcode == "topk") return TopK();
    if (opcode == "call" || opcode == "fusion") {
      const Computation& callee = Callee(opcode == "call" ? "to_apply" : "calls");
      return Add("func.call", Operands(), {{"callee", NameOf(callee)}});
    }
    if (opcode == "add-dependency" && !now_->operands.empty()) {
      return Add(kIdentity, values_[now_->operands[0]]);
    }
    if (opcode == "custom-call") return CustomCall();
    if (opcode == "send" || opcode == "recv") return StartTransfer();
    if (opcode == "send-done" || opcode == "recv-done") return FinishTransfer();
    std::vector<Block> regions;
    for (const char* field : {"to_apply", "condition", "body", "select", "scatter"}) {
      if (SeekTo(in_, now_->fields, field)) regions.push_back(Forwarding(ReadCallee()));
    }
    return Add(OpNameFor(opcode), Operands(), TranslateAttributes(*now_, in_, module_),
               std::move(regions));
  }

  // The whole transfer happens at its start, whose results are the data, a context and a token.
  // Only its end takes the context, so the token stands in for it.
  Ids StartTransfer() {
    Ids values = NewValues(now_->shape);
    if (values.size() < 2 || module_.value(values.back()).type->shape.type != ElementType::kToken) {
      return Fail("expected the data, a context and a token as results");
    }
    const int token = values.back();
    values.erase(values.end() - 2);
    const bool is_send = now_->opcode == "send";
    body_.ops.push_back(NewOp(is_send ? "stablehlo.send" : "stablehlo.recv", Operands(),
                              is_send ? Ids{token} : values,
                              TranslateAttributes(*now_, in_, module_)));
    values.push_back(token);
    return values;
  }

  Ids FinishTransfer() {
    Ids values = Operands();
    if (values.size() < 2) return Fail("expected the start of a transfer as its operand");
    values.pop_back();
    return Add(kIdentity, now_->opcode == "send-done" ? Ids{values.back()} : values);
  }

  Ids Constant() {
    const Ids results = NewValues(now_->shape);
    for (size_t i = 0; i < results.size(); ++i) {
      body_.ops.push_back(
          NewOp("stablehlo.constant", {}, {results[i]}, {{"value", now_->constants[i]}}));
    }
    return results;
  }

  Ids TupleElement() {
    Require("index");
    const int64_t index = in_.Integer();
    if (now_->operands.size() != 1 || index < 0 ||
        index >= std::ssize(OperandShape(0).tree.members)) {
      return Fail(absl::StrCat("expected a tuple that has an element ", index));
    }
    const Subtree& member = OperandShape(0).tree.members[index];
    const auto leaves = std::span(values_[now_->operands[0]]).subspan(member.first, member.count);
    return Add(kIdentity, {leaves.begin(), leaves.end()});
  }

  Ids Conditional() {
    std::vector<const Computation*> branches;
    if (SeekTo(in_, now_->fields, "branch_computations")) {
      in_.List("{", "}", [&] { branches.push_back(&ReadCallee()); });
    } else {
      branches = {&Callee("true_computation"), &Callee("false_computation")};
    }
    if (now_->operands.size() != branches.size() + 1 || OperandShape(0).leaves.size() != 1) {
      return Fail("expected a selector, and then an operand for each branch");
    }
    std::vector<Block> regions;
    for (size_t i = 0; i < branches.size(); ++i) {
      regions.push_back(Calling(*branches[i], values_[now_->operands[i + 1]]));
    }
    const bool is_if = OperandShape(0).leaves[0].type->shape.type == ElementType::kBool;
    return Add(is_if ? "stablehlo.if" : "stablehlo.case", values_[now_->operands[0]], {},
               std::move(regions));
  }

  Ids CustomCall() {
    Dictionary attributes = TranslateAttributes(*now_, in_, module_);
    const Attribute* target = source::Find(attributes, "call_target_name");
    if (target && target->text == "TopK") return TopK();
    if (SeekTo(in_, now_->fields, "called_computations")) {
      Dictionary callees;
      in_.List("{", "}", [&] { callees.push_back({"", NameOf(ReadCallee())}); });
      attributes.push_back({"called_computations", module_.NewList(std::move(callees))});
    }
    if (SeekTo(in_, now_->fields, "output_to_operand_aliasing")) {
      attributes.push_back({"output_operand_aliases", ReadAliases()});
    }
    return Add("stablehlo.custom_call", Operands(), std::move(attributes));
  }

  // Turns {{0}: (1, {}), ...} into positions among the flattened results and operands.
  const Attribute* ReadAliases() {
    std::vector<size_t> firsts = {0};
    for (const int operand : now_->operands)
      firsts.push_back(firsts.back() + values_[operand].size());
    Dictionary aliases;
    in_.List("{", "}", [&] {
      const auto result = static_cast<int64_t>(ReadPath(in_, now_->shape));
      in_.Expect(":");
      in_.Expect("(");
      const size_t start = in_.Offset();
      const auto operand = static_cast<size_t>(in_.Integer());
      if (operand >= now_->operands.size()) return in_.Fail(start, "there is no such operand");
      in_.Expect(",");
      const auto leaf =
          static_cast<int64_t>(firsts[operand] + ReadPath(in_, OperandShape(operand)));
      in_.Expect(")");
      const Dims path = now_->shape.leaves.size() == 1 ? Dims{} : Dims{result};
      aliases.push_back({"", module_.NewDictionary({{"output_tuple_indices", module_.NewInts(path)},
                                                    {"operand_index", module_.NewInt(leaf)}})});
    });
    return module_.NewList(std::move(aliases));
  }

  // The smallest elements are the largest of those in the opposite order.
  Ids TopK() {
    Ids operands = Operands();
    const std::vector<Leaf>& leaves = now_->shape.leaves;
    if (operands.size() != 1 || leaves.size() != 2 || leaves[0].type->shape.rank() == 0) {
      return Fail("expected one array, and its values and indices as results");
    }
    const Shape& shape = leaves[0].type->shape;
    const Dictionary k = {{"k", module_.NewInt(shape.dims.back())}};
    const Field* largest = Find(now_->fields, "largest");
    if (!largest || largest->text != "false") return Add("chlo.top_k", operands, k);
    const char* flip = IsFloat(shape.type) ? "stablehlo.negate" : "stablehlo.not";
    const int flipped = AddStep(flip, operands[0], module_.value(operands[0]).type->shape);
    const Ids results = Add("chlo.top_k", {flipped}, k);
    return {AddStep(flip, results[0], shape), results[1]};
  }

  // Keeps the bytes, so it is a reshape between the two arrays as they lie in memory.
  Ids Bitcast() {
    const Ids operands = Operands();
    if (now_->operands.size() != 1 || operands.size() != 1 || now_->shape.leaves.size() != 1) {
      return Fail("expected one array as operand, and one as result");
    }
    const Leaf& from = OperandShape(0).leaves[0];
    const Leaf& to = now_->shape.leaves[0];
    for (const Type* type : {from.type, to.type}) {
      if (type->kind == Type::Kind::kUnsupported) return Fail(type->problem);
      if (type->shape.type == ElementType::kToken) return Fail("expected arrays, got a token");
    }
    const auto stored = [](const Leaf& leaf) {
      return Shape{leaf.type->shape.type, Pick(leaf.type->shape.dims, MajorToMinor(leaf))};
    };
    int value = AddStep("stablehlo.transpose", operands[0], stored(from),
                        {{"permutation", module_.NewInts(MajorToMinor(from))}});
    value = AddStep("stablehlo.reshape", Reinterpret(value, stored(from), stored(to)), stored(to));
    return Add("stablehlo.transpose", {value},
               {{"permutation", module_.NewInts(InversePermutation(MajorToMinor(to)))}});
  }

  // Gives `value` the element type of `to`, in any dimensions.
  int Reinterpret(int value, const Shape& from, const Shape& to) {
    if (from.type == to.type) return value;
    const int wide = std::max(BitWidth(from.type), BitWidth(to.type));
    const auto grouped = [&](ElementType type) {
      Shape shape{type, {std::min(from.elements(), to.elements())}};
      if (BitWidth(type) < wide) shape.dims.push_back(wide / BitWidth(type));
      return shape;
    };
    return AddStep("stablehlo.bitcast_convert",
                   AddStep("stablehlo.reshape", value, grouped(from.type)), grouped(to.type));
  }

  const Computation& computation_;
  DocumentState& context_;
  TextScanner& in_;
  Module& module_;
  std::vector<Ids> values_;  // The leaves of each instruction.
  Block body_;
  const Instruction* now_ = nullptr;
  const Place* place_ = nullptr;
};

}  // namespace

Operation TranslateComputation(const Computation& computation, DocumentState& context) {
  return ComputationTranslator(computation, context).Run();
}

}  // namespace tenon::source::hlo
