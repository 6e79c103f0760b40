#include "core/import/text/attributes.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/import/sharding/syntax.h"
#include "core/import/text/elements.h"

namespace tenon::source {
namespace {

// The attributes whose fields Tenon needs.
constexpr absl::string_view kStructs[] = {
    "#chlo.ragged_dot",
    "#stablehlo.axis_ref",
    "#stablehlo.block_scaling_config",
    "#stablehlo.channel_handle",
    "#stablehlo.conv",
    "#stablehlo.dot",
    "#stablehlo.dot_algorithm",
    "#stablehlo.gather",
    "#stablehlo.mesh",
    "#stablehlo.mesh_axis",
    "#stablehlo.output_operand_alias",
    "#stablehlo.replica_group_mesh_axes",
    "#stablehlo.scatter",
    "#stablehlo.sparsity_config",
    "#stablehlo.tensor_block_scaling_config",
    "#stablehlo.tensor_sparsity_config",
};

std::optional<ElementType> ElementNamed(absl::string_view word) {
  if (word == "index") return ElementType::kI64;
  return TypeNamed(absl::StartsWith(word, "si") ? word.substr(1) : word);
}

bool IsLiftedStruct(absl::string_view key) {
  return absl::EndsWith(key, "dimension_numbers") || key == "channel_handle";
}

}  // namespace

const Type* AttributeReader::ReadType() {
  const TextScanner::Nested nested(in_);
  if (in_.Peek() == '!') return ReadDialectType();
  if (in_.Peek() == '(') {
    std::vector<const Type*> inputs = ReadResultTypes();
    in_.Expect("->");
    return module_.NewFunction(std::move(inputs), ReadResultTypes());
  }
  if (in_.PeekWord().empty()) in_.FailExpecting("a type");
  const absl::string_view word = in_.Word();
  if (word == "tensor" || word == "memref") return ReadTensorType();
  if (const auto element = ElementNamed(word)) return module_.NewElement(*element);
  if (word == "tuple") return module_.NewTuple(ReadTypeParameters());
  if (word == "complex") {
    in_.Expect("<");
    const Type* component = ReadType();
    in_.Expect(">");
    return module_.NewComplex(*component);
  }
  if (in_.Peek() == '<') in_.SkipBrackets();
  return module_.NewUnsupported(absl::StrCat("the type ", word, " is not supported"));
}

// A program spells the same few types over and over.
const Type* AttributeReader::ReadTensorType() {
  const absl::string_view spelling = in_.PeekBracketedWord();
  if (spelling.empty()) return ReadNewTensorType();
  if (const auto known = tensor_types_.find(spelling); known != tensor_types_.end()) {
    in_.Expect(spelling);
    return known->second;
  }
  const Type* type = ReadNewTensorType();
  return tensor_types_[spelling] = type;
}

const Type* AttributeReader::ReadNewTensorType() {
  in_.Expect("<");
  const bool unranked = in_.Accept("*x");
  Dims dims;
  while (absl::ascii_isdigit(in_.Peek()) || in_.Peek() == '?') {
    dims.push_back(in_.Accept("?") ? kDynamicSize : in_.Integer());
    in_.Expect("x");
  }
  const Type& element = *ReadType();
  const bool encoded = in_.Accept(",");
  if (encoded) ReadAttribute();
  in_.Expect(">");
  return unranked ? module_.NewUnranked() : module_.NewTensor(std::move(dims), element, encoded);
}

const Type* AttributeReader::ReadDialectType() {
  const absl::string_view name = in_.Name('!');
  if (const auto alias = type_aliases_.find(name); alias != type_aliases_.end()) {
    return alias->second;
  }
  if (name == "!quant.uniform") return ReadQuantizedType();
  if (name == "!stablehlo.future") return module_.NewFuture(ReadTypeParameters());
  if (name == "!shape.witness") return module_.NewElement(ElementType::kBool);
  if (name == "!shape.size") return module_.NewElement(ElementType::kI64);
  if (name == "!shape.shape")
    return module_.NewTensor({kDynamicSize}, *module_.NewElement(ElementType::kI64));
  if (const auto token = TypeNamed(name)) return module_.NewElement(*token);
  if (in_.Peek() == '<') in_.SkipBrackets();
  return module_.NewUnsupported(absl::StrCat("the type ", name, " is not supported"));
}

// <i8<-127:127>:f32, 0.1:-30> or <u8:f32:AXIS, {0.1:3, 0.5}>
const Type* AttributeReader::ReadQuantizedType() {
  Quantization quantization;
  const auto read_integer = [&] { return static_cast<double>(in_.Integer()); };
  in_.Expect("<");
  std::string storage(in_.Word());
  if (absl::StartsWith(storage, "u") && !absl::StartsWith(storage, "ui"))
    storage = absl::StrCat("ui", storage.substr(1));
  if (in_.Accept("<")) {
    quantization.least = read_integer();
    in_.Expect(":");
    quantization.greatest = read_integer();
    in_.Expect(">");
  }
  in_.Expect(":");
  const Type& expressed = *ReadType();
  const auto read_scale = [&] {
    quantization.scales.push_back(
        DecodeFloat(ElementType::kF64, ReadElementBits(in_, ElementType::kF64)));
    quantization.zero_points.push_back(in_.Accept(":") ? read_integer() : 0);
  };
  if (in_.Accept(":")) quantization.axis = in_.Integer();
  in_.Expect(",");
  if (quantization.axis >= 0) {
    in_.List("{", "}", read_scale);
  } else {
    read_scale();
  }
  in_.Expect(">");
  return module_.NewQuantized(
      *module_.NewElement(ElementNamed(storage).value_or(ElementType::kToken)), expressed,
      std::move(quantization));
}

std::vector<const Type*> AttributeReader::ReadTypes() {
  std::vector<const Type*> types = {ReadType()};
  while (in_.Accept(",")) types.push_back(ReadType());
  return types;
}

std::vector<const Type*> AttributeReader::ReadTypeParameters() {
  std::vector<const Type*> types;
  in_.List("<", ">", [&] { types.push_back(ReadType()); });
  return types;
}

std::vector<const Type*> AttributeReader::ReadResultTypes() {
  if (in_.Peek() != '(') return {ReadType()};
  std::vector<const Type*> types;
  in_.List("(", ")", [&] { types.push_back(ReadType()); });
  return types;
}

const Attribute* AttributeReader::ReadAttribute() {
  const TextScanner::Nested nested(in_);
  const char next = in_.Peek();
  if (absl::ascii_isdigit(next) || next == '-') return ReadNumber();
  if (next == '"') return module_.NewString(in_.String());
  if (next == '#') return ReadDialectAttribute();
  if (next == '@') {
    std::string symbol = in_.Symbol();
    while (in_.Accept("::")) absl::StrAppend(&symbol, "::", in_.Symbol());
    return module_.NewString(std::move(symbol));
  }
  if (next == '[' || next == '{') {
    Dictionary items;
    ReadOptionalDictionary(items);
    if (next == '{') return module_.NewDictionary(std::move(items));
    in_.List("[", "]", [&] { items.push_back({{}, ReadAttribute()}); });
    return module_.NewList(std::move(items));
  }
  if (next == '(' || next == '!' || in_.PeekWord() == "tensor") {
    return module_.NewTypeAttribute(ReadType());
  }
  if (in_.PeekWord().empty()) in_.FailExpecting("an attribute");
  if (ReadOptionalLocation()) return module_.NewOpaque();
  const absl::string_view word = in_.Word();
  if (word == "dense") return ReadDense();
  if (word == "dense_resource") return ReadDenseResource();
  if (word == "array") return ReadDenseArray();
  if (word == "true" || word == "unit" || word == "false")
    return module_.NewInt(word != "false", ElementType::kBool);
  if (in_.Peek() != '<') return module_.NewString(std::string(word));
  in_.SkipBrackets();
  if (in_.Accept(":")) ReadType();
  return module_.NewOpaque(absl::StrCat(word, "<...> is not supported"));
}

const Attribute* AttributeReader::ReadUntypedAttribute() {
  const char next = in_.Peek();
  if (next == '<') {
    const size_t start = in_.Offset();
    in_.Expect("<");
    const bool is_algorithm = in_.PeekWord() == "lhs_precision_type";
    in_.Seek(start);
    if (is_algorithm) return ReadStruct();
    in_.SkipBrackets();
    return module_.NewOpaque();
  }
  if (!absl::ascii_isdigit(next) && next != '-') return ReadAttribute();
  const size_t start = in_.Offset();
  const absl::string_view token = in_.Number();
  in_.Seek(start);
  const bool is_integer = absl::StartsWith(token, "0x") || token.find_first_of(".eE") == token.npos;
  const ElementType type = is_integer ? ElementType::kI64 : ElementType::kF64;
  return module_.NewNumber(type, ReadElementBits(in_, type));
}

// Like a dense array, a number can be read only once the type after it is known.
const Attribute* AttributeReader::ReadNumber() {
  const size_t start = in_.Offset();
  in_.Number();
  if (!in_.Accept(":")) {
    in_.Seek(start);
    return in_.ok() ? ReadUntypedAttribute() : module_.NewOpaque();
  }
  const Type& type = *ReadType();
  const ElementType element = type.shape.type;
  if (type.kind != Type::Kind::kElement || IsComplex(element))
    return module_.NewOpaque(type.problem);
  const size_t end = in_.Offset();
  in_.Seek(start);
  const Attribute* number = module_.NewNumber(element, ReadElementBits(in_, element));
  in_.Seek(end);
  return number;
}

const Attribute* AttributeReader::ReadDense() {
  const size_t start = in_.Offset();
  if (in_.Peek() != '<') in_.FailExpecting("'<'");
  in_.SkipBrackets();
  in_.Expect(":");
  const Type* type = ReadType();
  const size_t end = in_.Offset();
  in_.Seek(start);
  Attribute* array = ReadDenseElements(in_, module_, *type);
  array->type = type;
  in_.Seek(end);
  return array;
}

const Attribute* AttributeReader::ReadDenseResource() {
  in_.Expect("<");
  const size_t offset = in_.Offset();
  const absl::string_view name = ReadKey();
  in_.Expect(">");
  in_.Expect(":");
  Attribute* attribute =
      module_.NewOpaque(absl::StrCat("the file has no data for the resource ", name));
  attribute->type = ReadType();
  resource_uses_.push_back({name, offset, attribute});
  return attribute;
}

const Attribute* AttributeReader::ReadDenseArray() {
  in_.Expect("<");
  const Type* type = ReadType();
  const ElementType element = type->shape.type;
  const bool has_numbers =
      type->kind == Type::Kind::kElement && !IsComplex(element) && element != ElementType::kToken;
  Dictionary items;
  const auto read_item = [&] {
    items.push_back({{},
                     has_numbers ? module_.NewNumber(element, ReadElementBits(in_, element))
                                 : ReadAttribute()});
  };
  if (!in_.Accept(">")) in_.List(":", ">", read_item);
  Attribute* list = module_.NewList(std::move(items));
  if (has_numbers) list->type = type;
  return list;
}

const Attribute* AttributeReader::ReadDialectAttribute() {
  const size_t start = in_.Offset();
  const absl::string_view name = in_.Name('#');
  if (const auto alias = attribute_aliases_.find(name); alias != attribute_aliases_.end()) {
    return alias->second;
  }
  if (name == "#stablehlo" || name == "#chlo") {  // An enumerator: #stablehlo<precision HIGH>.
    in_.Expect("<");
    in_.Word();
    const Attribute* enumerator = module_.NewString(std::string(in_.Word()));
    in_.Expect(">");
    return enumerator;
  }
  if (const Attribute* sharding = ReadShardyAttribute(name, in_, module_)) return sharding;
  if (std::ranges::count(kStructs, name) > 0) return ReadStruct();
  if (in_.Peek() == '<') {
    in_.SkipBrackets();
  } else if (!absl::StrContains(name, '.') && !place_aliases_.contains(name)) {
    in_.Fail(start, absl::StrCat("the alias ", name, " is not defined"));
  }
  return module_.NewOpaque(absl::StrCat(name, " is not supported"));
}

// <key = value, ...>, in which another struct may leave out its name.
const Attribute* AttributeReader::ReadStruct() {
  const TextScanner::Nested nested(in_);
  Dictionary fields;
  in_.List("<", ">", [&] {
    in_.AcceptWord("raw");
    if (in_.Peek() == '[') return ReadConvolutionAxes(fields);
    const absl::string_view key = in_.Word();
    in_.Expect("=");
    const Attribute* value = key == "sub_axis_info" ? ReadSubAxis(in_, module_)
                             : in_.Peek() == '<'    ? ReadStruct()
                                                    : ReadAttribute();
    fields.push_back({key == "handle" ? "channel_id" : key, value});
  });
  return module_.NewDictionary(std::move(fields));
}

absl::string_view AttributeReader::ReadKey() {
  return in_.Peek() == '"' ? in_.RawString() : in_.Word();
}

void AttributeReader::ReadOptionalDictionary(Dictionary& entries) {
  if (in_.Peek() != '{') return;
  in_.List("{", "}", [&] {
    constexpr size_t kMaxFields = 16;
    const absl::string_view key = ReadKey();
    const Attribute* value = in_.Accept("=") ? ReadAttribute() : module_.NewInt(1);
    if (IsLiftedStruct(key) && value->kind == Attribute::Kind::kDictionary &&
        value->items.size() <= kMaxFields) {
      entries.insert(entries.end(), value->items.begin(), value->items.end());
    } else {
      entries.push_back({key, value});
    }
  });
}

// `names` are of the axes with the two `labels`, and of the numbered ones.
void AttributeReader::ReadAxisLabels(const char* const (&names)[3], absl::string_view labels,
                                     Dictionary& entries) {
  const size_t start = in_.Offset();
  Dims roles;  // Per axis: 0 or 1 for a label, and from 2 on for a number.
  in_.List("[", "]", [&] {
    const int64_t label = in_.AcceptWord(labels.substr(0, 1)) ? 0
                          : in_.AcceptWord(labels.substr(1))  ? 1
                                                              : -1;
    roles.push_back(label >= 0 ? label : std::clamp<int64_t>(in_.Integer(), -3, kMaxRank) + 2);
  });
  if (roles.size() < 2 || roles.size() > kMaxRank ||
      !std::ranges::is_permutation(roles, Sequence(std::ssize(roles)))) {
    return in_.Fail(start, absl::StrCat("expected ", labels.substr(0, 1), ", ", labels.substr(1),
                                        " and the spatial axes from 0 on, each once"));
  }
  const Dims axes = InversePermutation(roles);
  entries.push_back({names[0], module_.NewInt(axes[0])});
  entries.push_back({names[1], module_.NewInt(axes[1])});
  entries.push_back({names[2], module_.NewInts({axes.begin() + 2, axes.end()})});
}

void AttributeReader::ReadConvolutionAxes(Dictionary& entries) {
  ReadAxisLabels(kConvolutionAxisNames[0], "bf", entries);
  in_.Expect("x");
  ReadAxisLabels(kConvolutionAxisNames[1], "oi", entries);
  in_.Expect("->");
  ReadAxisLabels(kConvolutionAxisNames[2], "bf", entries);
}

const Place* AttributeReader::ReadOptionalLocation() {
  if (!in_.AcceptWord("loc")) return nullptr;
  in_.Expect("(");
  const Place* place = ReadPlace();
  in_.Expect(")");
  return place;
}

// Aliases of locations may be defined after their use, or, in an excerpt, not at all.
Place* AttributeReader::PlaceAlias(absl::string_view name) {
  Place*& place = place_aliases_[name];
  if (!place) place = module_.NewPlace();
  return place;
}

const Place* AttributeReader::ReadPlace() {
  const TextScanner::Nested nested(in_);
  if (in_.Peek() == '#') return PlaceAlias(in_.Name('#'));
  if (in_.Peek() == '"') return ReadFileOrNamePlace();
  Place* place = module_.NewPlace();
  if (in_.AcceptWord("callsite")) {
    in_.Expect("(");
    place->within.push_back(ReadPlace());
    in_.ExpectWord("at");
    place->within.push_back(ReadPlace());
    in_.Expect(")");
  } else if (in_.AcceptWord("fused")) {
    if (in_.Peek() == '<') in_.SkipBrackets();
    in_.List("[", "]", [&] { place->within.push_back(ReadPlace()); });
  } else if (!in_.AcceptWord("unknown")) {
    in_.FailExpecting("a location");
  }
  return place;
}

const Place* AttributeReader::ReadFileOrNamePlace() {
  std::string text = in_.String();
  if (in_.Accept(":")) {
    const int64_t line = in_.Integer();
    const int64_t column = in_.Accept(":") ? in_.Integer() : 0;
    if (in_.AcceptWord("to")) {
      if (in_.Peek() != ':') in_.Integer();
      if (in_.Accept(":")) in_.Integer();
    }
    return module_.NewFilePlace(text, line, column);
  }
  Place* place = module_.NewPlace({.name = std::move(text)});
  if (in_.Accept("(")) {
    place->within.push_back(ReadPlace());
    in_.Expect(")");
  }
  return place;
}

bool AttributeReader::ReadOptionalDefinition() {
  if (in_.Accept("{-#")) {
    ReadResources();
    return true;
  }
  const char sigil = in_.Peek();
  if (sigil != '#' && sigil != '!') return false;
  const absl::string_view name = in_.Name(sigil);
  in_.Expect("=");
  if (sigil == '!') {
    const Type* type = ReadType();
    type_aliases_[name] = type;
  } else if (const Place* place = ReadOptionalLocation()) {
    PlaceAlias(name)->within = {place};
  } else {
    const Attribute* attribute = ReadAttribute();
    attribute_aliases_[name] = attribute;
  }
  return true;
}

// dialect_resources: { builtin: { name: "0x..." } } #-}
void AttributeReader::ReadResources() {
  const auto read_entry = [&](absl::string_view wanted, absl::FunctionRef<void()> read_item) {
    const bool is_wanted = ReadKey() == wanted;
    in_.Expect(":");
    is_wanted ? in_.List("{", "}", read_item) : in_.SkipBrackets();
  };
  const auto read_resource = [&] {
    const absl::string_view name = ReadKey();
    in_.Expect(":");
    resources_[name] = ReadHexString(in_);
  };
  while (in_.ok() && !in_.Accept("#-}")) {
    read_entry("dialect_resources", [&] { read_entry("builtin", read_resource); });
    in_.Accept(",");
  }
}

void AttributeReader::ResolveResources() {
  constexpr size_t kAlignmentBytes = 4;  // They precede the data.
  absl::flat_hash_map<absl::string_view, const Attribute*> decoded;
  for (const ResourceUse& use : resource_uses_) {
    const auto resource = resources_.find(use.name);
    if (resource == resources_.end()) continue;
    const Type& type = *use.attribute->type;
    const Attribute*& array = decoded[use.name];
    if (!array || array->array.shape() != type.shape) {
      const absl::string_view bytes = resource->second;
      array = module_.NewRawArray(type, absl::ClippedSubstr(bytes, kAlignmentBytes));
    }
    if (!array) return in_.Fail(use.offset, "the resource's size does not match its type");
    *use.attribute = *array;
  }
}

}  // namespace tenon::source
