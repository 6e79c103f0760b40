#include "core/import/source_module.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/import/raw_elements.h"
#include "core/ir/shape_inference.h"

namespace tenon::source {
const Attribute* Find(const Dictionary& dictionary, absl::string_view name) {
  for (const NamedAttribute& entry : dictionary) {
    if (entry.name == name) return entry.value;
  }
  return nullptr;
}

int Module::NewValue(const Type* type, const Place* place) {
  values_.push_back({type, place});
  return value_count() - 1;
}

Type* Module::Keep(Type type) { return &types_.emplace_back(std::move(type)); }

const Type* Module::NewUnsupported(std::string problem) {
  return Keep(Type{.problem = std::move(problem)});
}

const Type* Module::NewElement(ElementType element) {
  return Keep(
      Type{element == ElementType::kToken ? Type::Kind::kValue : Type::Kind::kElement, {element}});
}

const Type* Module::NewComplex(const Type& component) {
  const ElementType complex = ComplexType(component.shape.type);
  if (component.kind == Type::Kind::kElement && IsComplex(complex)) return NewElement(complex);
  return NewUnsupported("complex numbers must have f32 or f64 parts");
}

const Type* Module::NewTensor(Dims dims, const Type& element, bool has_encoding) {
  if (element.kind == Type::Kind::kUnsupported) return &element;
  if (element.kind != Type::Kind::kElement) return NewUnsupported("tensors must hold numbers");
  Shape shape{element.shape.type, std::move(dims)};
  if (shape.dims.size() <= kMaxRank && Contains(shape.dims, kDynamicSize)) {
    return Keep(
        Type{.shape = element.quantization == nullptr ? shape : Shape{},
             .problem = ToString(shape) + " has a dynamic dimension, which Tenon cannot infer"});
  }
  if (const absl::Status status = CheckShape(shape); !status.ok()) {
    return NewUnsupported(std::string(status.message()));
  }
  if (has_encoding) return NewUnsupported("tensors with an encoding are not supported");
  if (const Quantization* quantization = element.quantization;
      quantization != nullptr && quantization->axis >= 0 &&
      (quantization->axis >= shape.rank() ||
       shape.dims[quantization->axis] != std::ssize(quantization->scales))) {
    return NewUnsupported(
        "a quantized tensor needs one scale for each index of its quantized axis");
  }
  return Keep(Type{
      .kind = Type::Kind::kValue, .shape = std::move(shape), .quantization = element.quantization});
}

const Type* Module::NewQuantized(const Type& storage, const Type& expressed,
                                 Quantization quantization) {
  if (storage.kind != Type::Kind::kElement || !IsInteger(storage.shape.type) ||
      expressed.kind != Type::Kind::kElement || !IsFloat(expressed.shape.type) ||
      quantization.scales.size() != quantization.zero_points.size()) {
    return NewUnsupported(
        "a quantized type must store floats as integers, with a zero point for each scale");
  }
  quantization.expressed = expressed.shape.type;
  return Keep(Type{.kind = Type::Kind::kElement,
                   .shape = storage.shape,
                   .quantization = &quantizations_.emplace_back(std::move(quantization))});
}

const Type* Module::NewUnranked() { return NewUnsupported("unranked tensors are not supported"); }

const Type* Module::NewTuple(std::vector<const Type*> members) {
  Type* type = Keep(Type{.kind = Type::Kind::kTuple, .leaf_count = 0});
  for (const Type* member : members) {
    type->leaf_count += member->leaf_count;
    type->depth = std::max(type->depth, member->depth + 1);
    type->size += member->size + 1;
  }
  type->members = std::move(members);
  if (type->depth <= kMaxNesting && type->size <= kMaxTupleSize) return type;
  return NewUnsupported(absl::StrCat("a tuple exceeds the limit of ", kMaxTupleSize,
                                     " elements or ", kMaxNesting, " levels"));
}

const Type* Module::NewFuture(std::vector<const Type*> results) {
  return results.size() == 1 ? results[0] : NewTuple(std::move(results));
}

const Type* Module::NewFunction(std::vector<const Type*> inputs, std::vector<const Type*> results) {
  return Keep(Type{Type::Kind::kFunction, {}, std::move(inputs), std::move(results)});
}

Attribute* Module::Keep(Attribute attribute) {
  return &attributes_.emplace_back(std::move(attribute));
}

Attribute* Module::NewOpaque(std::string why) { return Keep(Attribute{.text = std::move(why)}); }

const Attribute* Module::NewInt(int64_t value, ElementType type) {
  return Keep(Attribute{.kind = Attribute::Kind::kInt, .integer = value, .number_type = type});
}

const Attribute* Module::NewInts(const Dims& values) {
  return NewArray(Literal::FromInts({ElementType::kI64, {std::ssize(values)}}, values));
}

const Attribute* Module::NewNumber(ElementType type, uint64_t bits) {
  if (!IsFloat(type)) return NewInt(Literal::SplatBits({type, {}}, bits).IntAt(0), type);
  return Keep(Attribute{
      .kind = Attribute::Kind::kFloat, .number = DecodeFloat(type, bits), .number_type = type});
}

const Attribute* Module::NewString(std::string text) {
  return Keep(Attribute{.kind = Attribute::Kind::kString, .text = std::move(text)});
}

Attribute* Module::NewArray(Literal array) {
  return Keep(Attribute{.kind = Attribute::Kind::kArray, .array = std::move(array)});
}

Attribute* Module::NewList(Dictionary items) {
  return Keep(Attribute{.kind = Attribute::Kind::kList, .items = std::move(items)});
}

const Attribute* Module::NewDictionary(Dictionary items) {
  return Keep(Attribute{.kind = Attribute::Kind::kDictionary, .items = std::move(items)});
}

const Attribute* Module::NewTypeAttribute(const Type* type) {
  return Keep(Attribute{.kind = Attribute::Kind::kType, .type = type});
}

Attribute* Module::NewRawArray(const Type& type, absl::string_view bytes) {
  if (type.kind == Type::Kind::kUnsupported) return NewOpaque(type.problem);
  if (type.kind != Type::Kind::kValue || type.shape.type == ElementType::kToken) return nullptr;
  if (type.shape.type == ElementType::kTF32) return NewOpaque("raw tf32 data is not supported");
  const auto* first = reinterpret_cast<const std::byte*>(bytes.data());
  std::optional<Bytes> elements = Unpack(type.shape, Bytes(first, first + bytes.size()));
  return elements ? NewArray(Literal(type.shape, *std::move(elements))) : nullptr;
}

Place* Module::NewPlace(Place place) { return &places_.emplace_back(std::move(place)); }

const Place* Module::NewFilePlace(absl::string_view file, uint64_t line, uint64_t column) {
  constexpr size_t kMaxFileLength = 4096;  // Bytecode may name one long file many times over.
  return NewPlace({.line = std::make_shared<const std::string>(
                       absl::StrCat(file.substr(0, kMaxFileLength), ":", line, ":", column))});
}

}  // namespace tenon::source
