// The pretty forms of ops, read into the attributes that their generic forms have.
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/import/sharding/syntax.h"
#include "core/import/text/operations.h"
#include "core/import/translations.h"

namespace tenon::source {
namespace {

struct Keyword {
  absl::string_view op;  // Part of its name; empty for any op.
  absl::string_view keyword;
  absl::string_view attribute;
};

// The first match holds. Other keywords are their attribute's name.
constexpr Keyword kKeywords[] = {
    {"iota", "dim", "iota_dimension"},
    {"", "dim", "dimension"},
    {"broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"transpose", "dims", "permutation"},
    {"", "dims", "dimensions"},
    {"broadcast", "sizes", "broadcast_sizes"},
    {"", "sizes", "slice_sizes"},
    {"", "low", "edge_padding_low"},
    {"", "high", "edge_padding_high"},
    {"", "interior", "interior_padding"},
    {"", "precision", "precision_config"},
    {"", "type", "fft_type"},
    {"", "length", "fft_length"},
    {"", "config", "einsum_config"},
    {"", "distribution", "rng_distribution"},
    {"rng", "algorithm", "rng_algorithm"},
    {"", "stride", "window_strides"},
    {"", "pad", "padding"},
    {"", "lhs_dilate", "lhs_dilation"},
    {"", "rhs_dilate", "rhs_dilation"},
    {"", "reverse", "window_reversal"},
};

absl::string_view AttributeOf(absl::string_view op, absl::string_view keyword) {
  for (const Keyword& entry : kKeywords) {
    if (entry.keyword == keyword && absl::StrContains(op, entry.op)) return entry.attribute;
  }
  return keyword;
}

// Whether an op without a form of its own can be read in the common one.
bool HasCommonForm(absl::string_view name) {
  const absl::string_view dialect = name.substr(0, name.find('.'));
  for (const char* known : {"stablehlo", "chlo", "func", "builtin", "sdy", "check", "tenon"}) {
    if (dialect == known) return true;
  }
  return dialect == "mhlo" && FindTranslation(name);  // TensorFlow leaves some in its StableHLO.
}

}  // namespace

OperationReader::Types OperationReader::ReadPretty(Operation& op, size_t offset) {
  if (op.name == "module" || op.name == "unrealized_conversion_cast") op.name.insert(0, "builtin.");
  if (op.name == "call" || op.name == "return" || op.name == "func") op.name.insert(0, "func.");
  static constexpr std::pair<absl::string_view, Types (OperationReader::*)(Operation&)> kForms[] = {
      {"builtin.module", &OperationReader::ReadModule},
      {"func.func", &OperationReader::ReadFunction},
      {"func.return", &OperationReader::ReadReturn},
      {"stablehlo.return", &OperationReader::ReadReturn},
      {"sdy.return", &OperationReader::ReadReturn},
      {"stablehlo.constant", &OperationReader::ReadConstant},
      {"chlo.constant", &OperationReader::ReadConstant},
      {"sdy.constant", &OperationReader::ReadConstant},
      {"arith.constant", &OperationReader::ReadArithConstant},
      {"shape.assuming", &OperationReader::ReadAssuming},
      {"shape.assuming_yield", &OperationReader::ReadReturn},
      {"stablehlo.reduce", &OperationReader::ReadReduce},
      {"stablehlo.while", &OperationReader::ReadWhile},
      {"stablehlo.convolution", &OperationReader::ReadConvolution},
      {"stablehlo.dynamic_conv", &OperationReader::ReadConvolution},
      {"chlo.scan", &OperationReader::ReadScan},
      {"sdy.mesh", &OperationReader::ReadMesh},
      {"sdy.manual_computation", &OperationReader::ReadManualComputation},
      {"sdy.named_computation", &OperationReader::ReadNamedComputation},
  };
  for (const auto& [name, read] : kForms) {
    if (op.name == name) return (this->*read)(op);
  }
  if (IsShardyCollective(op.name)) return ReadShardyCollective(op);
  if (HasCommonForm(op.name)) return ReadCommonForm(op);
  if (FindSizeTranslation(op.name)) return ReadSizeForm(op);
  if (op.name == "HloModule") {
    in_.Fail(offset, "this is HLO text, and only StableHLO is supported",
             absl::StatusCode::kUnimplemented);
  } else if (absl::StrContains(op.name, '.')) {
    in_.Fail(offset, absl::StrCat("the op ", op.name, " is not supported"),
             absl::StatusCode::kUnimplemented);
  }
  in_.Seek(offset);
  in_.FailExpecting("an op");
  return {};
}

OperationReader::Types OperationReader::ReadModule(Operation& op) {
  if (in_.Peek() == '@') op.attributes.push_back({"sym_name", attributes_.ReadAttribute()});
  if (in_.AcceptWord("attributes")) attributes_.ReadOptionalDictionary(op.attributes);
  op.regions.push_back(ReadRegion({}));
  return {};
}

OperationReader::Types OperationReader::ReadFunction(Operation& op) {
  if (in_.Peek() != '@') in_.Word();  // Its visibility.
  op.attributes.push_back({"sym_name", module_.NewString(in_.Symbol())});
  Arguments arguments;
  Types inputs;
  Dictionary argument_attributes;
  in_.List("(", ")", [&] {
    Dictionary entries;
    inputs.push_back(arguments.emplace_back(ReadArgument(&entries)).type);
    argument_attributes.push_back({{}, module_.NewDictionary(std::move(entries))});
  });
  Types results;
  Dictionary result_attributes;
  const bool has_results = in_.Accept("->");
  if (has_results && in_.Peek() != '(') {
    results = {attributes_.ReadType()};
  } else if (has_results) {
    in_.List("(", ")", [&] {
      Dictionary entries;
      results.push_back(ReadArgument(&entries).type);
      result_attributes.push_back({{}, module_.NewDictionary(std::move(entries))});
    });
  }
  op.attributes.push_back({"arg_attrs", module_.NewList(std::move(argument_attributes))});
  op.attributes.push_back({"res_attrs", module_.NewList(std::move(result_attributes))});
  op.attributes.push_back(
      {"function_type", module_.NewTypeAttribute(module_.NewFunction(inputs, results))});
  if (in_.AcceptWord("attributes")) attributes_.ReadOptionalDictionary(op.attributes);
  if (in_.Peek() == '{') op.regions.push_back(ReadRegion(std::move(arguments)));
  return {};
}

OperationReader::Types OperationReader::ReadReturn(Operation& op) {
  attributes_.ReadOptionalDictionary(op.attributes);
  if (in_.Peek() != '%') return {};
  do {
    op.operands.push_back(ReadOperand());
  } while (in_.Accept(","));
  attributes_.ReadOptionalDictionary(op.attributes);
  in_.Expect(":");
  const size_t start = in_.Offset();
  CheckOperandTypes(op, attributes_.ReadTypes(), start);
  return {};
}

OperationReader::Types OperationReader::ReadConstant(Operation& op) {
  if (in_.Peek() == '(') return ReadGeneric(op);
  attributes_.ReadOptionalDictionary(op.attributes);
  const size_t start = in_.Offset();
  const Attribute* value = attributes_.ReadAttribute();
  op.attributes.push_back({"value", value});
  if (value->type) return {value->type};
  in_.Fail(start, "expected dense<...> and a tensor type");
  return {};
}

// (%x init: %zero), ... [applies OP] across dimensions = [...] : TYPE [reducer(%a, %b)... {...}]
OperationReader::Types OperationReader::ReadReduce(Operation& op) {
  ValueIds initial_values;
  do {
    in_.Expect("(");
    op.operands.push_back(ReadOperand());
    in_.ExpectWord("init");
    in_.Expect(":");
    initial_values.push_back(ReadOperand());
    in_.Expect(")");
  } while (in_.Accept(","));
  op.operands.insert(op.operands.end(), initial_values.begin(), initial_values.end());
  const absl::string_view applied = in_.AcceptWord("applies") ? in_.Word() : "";
  in_.ExpectWord("across");
  ReadKeywordItem(op);
  attributes_.ReadOptionalDictionary(op.attributes);
  in_.Expect(":");
  Types results = ReadFunctionType(op);
  if (!applied.empty()) {
    op.regions.push_back(ApplyingRegion(applied, op, results));
    return results;
  }
  in_.ExpectWord("reducer");
  Arguments arguments;
  Arguments right_sides;
  while (in_.Accept("(")) {
    arguments.push_back(ReadArgument());
    in_.Expect(",");
    right_sides.push_back(ReadArgument());
    in_.Expect(")");
  }
  arguments.insert(arguments.end(), right_sides.begin(), right_sides.end());
  op.regions.push_back(ReadRegion(std::move(arguments)));
  return results;
}

Block OperationReader::ApplyingRegion(absl::string_view name, const Operation& reduce,
                                      const Types& results) {
  Block block;
  if (results.empty()) return block;
  const Type* scalar = module_.NewTensor({}, *module_.NewElement(results[0]->shape.type));
  block.arguments = {module_.NewValue(scalar), module_.NewValue(scalar)};
  const int result = module_.NewValue(scalar);
  block.ops.push_back({.name = std::string(name),
                       .operands = block.arguments,
                       .results = {result},
                       .line = reduce.line,
                       .column = reduce.column});
  block.ops.push_back({.name = "stablehlo.return", .operands = {result}});
  return block;
}

// (%carry = %initial, ...) : TYPES cond {...} do {...}
OperationReader::Types OperationReader::ReadWhile(Operation& op) {
  Arguments carries;
  in_.List("(", ")", [&] {
    carries.push_back({ReadValueName()});
    in_.Expect("=");
    op.operands.push_back(ReadOperand());
  });
  const size_t start = in_.Offset();
  Types types = in_.Accept(":") ? attributes_.ReadTypes() : Types();
  CheckOperandTypes(op, types, start);
  if (!in_.ok()) return {};
  for (size_t i = 0; i < types.size(); ++i) carries[i].type = types[i];
  if (in_.AcceptWord("attributes")) attributes_.ReadOptionalDictionary(op.attributes);
  for (const char* keyword : {"cond", "do"}) {
    in_.ExpectWord(keyword);
    op.regions.push_back(ReadRegion(carries));
  }
  return types;
}

// (%x) inits(%carry) dimension=0 attributes {...} REGION : TYPE
OperationReader::Types OperationReader::ReadScan(Operation& op) {
  const auto read_operand = [&] { op.operands.push_back(ReadOperand()); };
  in_.List("(", ")", read_operand);
  in_.ExpectWord("inits");
  in_.List("(", ")", read_operand);
  in_.ExpectWord("dimension");
  in_.Expect("=");
  op.attributes.push_back({"dimension", module_.NewInt(in_.Integer())});
  if (in_.AcceptWord("attributes")) attributes_.ReadOptionalDictionary(op.attributes);
  op.regions.push_back(ReadRegion({}));
  in_.Expect(":");
  return ReadFunctionType(op);
}

// (%x, %w) dim_numbers = AXES, window = {stride = [...], ...} : TYPE
OperationReader::Types OperationReader::ReadConvolution(Operation& op) {
  in_.List("(", ")", [&] { op.operands.push_back(ReadOperand()); });
  in_.ExpectWord("dim_numbers");
  in_.Expect("=");
  attributes_.ReadConvolutionAxes(op.attributes);
  if (in_.Accept(",")) {
    in_.ExpectWord("window");
    in_.Expect("=");
    in_.List("{", "}", [&] { ReadKeywordItem(op); });
  }
  attributes_.ReadOptionalDictionary(op.attributes);
  in_.Expect(":");
  return ReadFunctionType(op);
}

// @name = <[...]>
OperationReader::Types OperationReader::ReadMesh(Operation& op) {
  op.attributes.push_back({"sym_name", module_.NewString(in_.Symbol())});
  in_.Expect("=");
  op.attributes.push_back({"mesh", source::ReadMesh(in_, module_)});
  attributes_.ReadOptionalDictionary(op.attributes);
  return {};
}

// (%x) in_shardings=[...] out_shardings=[...] manual_axes={...} (%local: TYPE) {...} : TYPE
OperationReader::Types OperationReader::ReadManualComputation(Operation& op) {
  in_.List("(", ")", [&] { op.operands.push_back(ReadOperand()); });
  for (const auto& [keyword, read] :
       {std::pair{"in_shardings", &ReadShardings}, std::pair{"out_shardings", &ReadShardings},
        std::pair{"manual_axes", &ReadAxes}}) {
    in_.ExpectWord(keyword);
    in_.Expect("=");
    op.attributes.push_back({keyword, read(in_, module_)});
  }
  return ReadComputationBody(op);
}

// <"name">(%x) [in_shardings=[...]] [out_shardings=[...]] (%local: TYPE) {...} : TYPE
OperationReader::Types OperationReader::ReadNamedComputation(Operation& op) {
  in_.List("<", ">", [&] { op.attributes.push_back({"name", module_.NewString(in_.String())}); });
  in_.List("(", ")", [&] { op.operands.push_back(ReadOperand()); });
  while (in_.AcceptWord("in_shardings") || in_.AcceptWord("out_shardings")) {
    in_.Expect("=");
    ReadShardings(in_, module_);
  }
  return ReadComputationBody(op);
}

OperationReader::Types OperationReader::ReadComputationBody(Operation& op) {
  op.regions.push_back(ReadRegion(ReadArguments()));
  attributes_.ReadOptionalDictionary(op.attributes);
  in_.Expect(":");
  return ReadFunctionType(op);
}

// [REDUCTION] [AXES] %x out_sharding=<...> : TYPE
OperationReader::Types OperationReader::ReadShardyCollective(Operation& op) {
  if (!in_.PeekWord().empty()) in_.Word();
  if (in_.Peek() == '[' || in_.Peek() == '{') in_.SkipBrackets();
  op.operands.push_back(ReadOperand());
  in_.ExpectWord("out_sharding");
  in_.Expect("=");
  op.attributes.push_back({"out_sharding", ReadSharding(in_, module_)});
  attributes_.ReadOptionalDictionary(op.attributes);
  return ReadTrailingTypes(op);
}

// [@symbol | "name"] ITEMS [{attributes}] : TYPES, where the items may be in parentheses.
OperationReader::Types OperationReader::ReadCommonForm(Operation& op) {
  if (in_.Peek() == '@' || in_.Peek() == '"') {
    const char* key = in_.Peek() == '"'        ? "name"
                      : op.name == "func.call" ? "callee"
                                               : "call_target_name";
    op.attributes.push_back({key, attributes_.ReadAttribute()});
  }
  if (op.name == "stablehlo.optimization_barrier")
    attributes_.ReadOptionalDictionary(op.attributes);
  if (in_.Peek() == '(') {
    in_.List("(", ")", [&] { ReadItem(op); });
  } else if (in_.Peek() != ':' && in_.Peek() != '{') {
    do {
      ReadItem(op);
    } while (in_.Accept(","));
  }
  if (in_.Peek() == '<') op.attributes.push_back({"sharding", ReadSharding(in_, module_)});
  if (absl::StartsWith(op.name, "sdy.") && !in_.PeekWord().empty()) ReadKeywordItem(op);
  if (op.name == "stablehlo.slice") {
    ReadSliceRanges(op);
  } else if (in_.Accept("[")) {
    op.attributes.push_back({"index", module_.NewInt(in_.Integer())});
    in_.Expect("]");
  }
  if (in_.Peek() == '(') ReadRegions(op);
  attributes_.ReadOptionalDictionary(op.attributes);
  if (in_.Peek() == '(') ReadRegions(op);
  return ReadTrailingTypes(op);
}

void OperationReader::ReadItem(Operation& op) {
  if (in_.Peek() == '%') {
    op.operands.push_back(ReadOperand());
  } else if (in_.Peek() == '[' && op.name == "stablehlo.dot_general") {
    in_.List("[", "]", [&] { op.operands.push_back(ReadOperand()); });
  } else if (absl::StartsWith(in_.PeekWord(), "dense")) {
    op.attributes.push_back({"value", attributes_.ReadAttribute()});
  } else if (op.name == "stablehlo.compare") {
    op.attributes.push_back({op.operands.empty() ? "comparison_direction" : "compare_type",
                             module_.NewString(std::string(in_.Word()))});
  } else {
    if (in_.PeekWord().empty()) in_.FailExpecting("an operand");
    ReadKeywordItem(op);
  }
}

void OperationReader::ReadKeywordItem(Operation& op) {
  const absl::string_view keyword = in_.Word();
  in_.Expect("=");
  const size_t start = in_.Offset();
  const Attribute* value = attributes_.ReadUntypedAttribute();
  if (keyword == "batching_dims" || keyword == "contracting_dims") {
    const bool batching = keyword == "batching_dims";
    op.attributes.push_back(
        {batching ? "lhs_batching_dimensions" : "lhs_contracting_dimensions", value});
    in_.Expect("x");
    op.attributes.push_back({batching ? "rhs_batching_dimensions" : "rhs_contracting_dimensions",
                             attributes_.ReadAttribute()});
  } else if (keyword == "format") {
    absl::string_view format = value->text;
    int64_t exponent_bits = 0;
    int64_t mantissa_bits = 0;
    if (!absl::ConsumePrefix(&format, "e") || !absl::StrContains(format, 'm') ||
        !absl::SimpleAtoi(format.substr(0, format.find('m')), &exponent_bits) ||
        !absl::SimpleAtoi(format.substr(format.find('m') + 1), &mantissa_bits)) {
      in_.Fail(start, "expected a format such as e5m10");
    }
    op.attributes.push_back({"exponent_bits", module_.NewInt(exponent_bits)});
    op.attributes.push_back({"mantissa_bits", module_.NewInt(mantissa_bits)});
  } else {
    op.attributes.push_back({AttributeOf(op.name, keyword), value});
  }
}

// [start:limit, start:limit:stride]
void OperationReader::ReadSliceRanges(Operation& op) {
  Dims starts;
  Dims limits;
  Dims strides;
  in_.List("[", "]", [&] {
    starts.push_back(in_.Integer());
    in_.Expect(":");
    limits.push_back(in_.Integer());
    strides.push_back(in_.Accept(":") ? in_.Integer() : 1);
  });
  op.attributes.push_back({"start_indices", module_.NewInts(starts)});
  op.attributes.push_back({"limit_indices", module_.NewInts(limits)});
  op.attributes.push_back({"strides", module_.NewInts(strides)});
}

OperationReader::Types OperationReader::ReadTrailingTypes(const Operation& op) {
  const bool forwards_operands = op.name == "stablehlo.optimization_barrier";
  const bool has_no_results =
      absl::StartsWith(op.name, "check.") || op.name == "sdy.sharding_group";
  if (in_.Peek() != ':' && (has_no_results || (forwards_operands && op.operands.empty())))
    return {};
  in_.Expect(":");
  if (in_.Peek() == '(') return ReadFunctionType(op);
  Types types = attributes_.ReadTypes();
  if (in_.Accept("->")) return attributes_.ReadResultTypes();
  if (in_.AcceptWord("to")) return attributes_.ReadTypes();
  if (has_no_results) return {};
  return forwards_operands ? types : Types{types.back()};
}

}  // namespace tenon::source
