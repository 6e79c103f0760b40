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

Type* Module::NewType(Type::Kind kind) {
  types_.emplace_back().kind = kind;
  return &types_.back();
}

const Type* Module::NewUnsupported(std::string problem) {
  Type* type = NewType(Type::Kind::kUnsupported);
  type->problem = std::move(problem);
  return type;
}

const Type* Module::NewElement(ElementType element) {
  Type* type = NewType(element == ElementType::kToken ? Type::Kind::kValue : Type::Kind::kElement);
  type->shape.type = element;
  return type;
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
    Type* type = NewType(Type::Kind::kUnsupported);
    type->problem = ToString(shape) + " has a dynamic dimension, which Tenon cannot infer";
    if (element.quantization == nullptr) type->shape = std::move(shape);
    return type;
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
  Type* type = NewType(Type::Kind::kValue);
  type->shape = std::move(shape);
  type->quantization = element.quantization;
  return type;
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
  Type* type = NewType(Type::Kind::kElement);
  type->shape = storage.shape;
  type->quantization = &quantizations_.emplace_back(std::move(quantization));
  return type;
}

const Type* Module::NewUnranked() { return NewUnsupported("unranked tensors are not supported"); }

const Type* Module::NewTuple(std::vector<const Type*> members) {
  Type* type = NewType(Type::Kind::kTuple);
  type->leaf_count = 0;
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
  Type* type = NewType(Type::Kind::kFunction);
  type->inputs = std::move(inputs);
  type->members = std::move(results);
  return type;
}

Attribute* Module::NewAttribute(Attribute::Kind kind) {
  attributes_.emplace_back().kind = kind;
  return &attributes_.back();
}

Attribute* Module::NewOpaque(std::string why) {
  Attribute* attribute = NewAttribute(Attribute::Kind::kOpaque);
  attribute->text = std::move(why);
  return attribute;
}

const Attribute* Module::NewInt(int64_t value, ElementType type) {
  Attribute* attribute = NewAttribute(Attribute::Kind::kInt);
  attribute->integer = value;
  attribute->number_type = type;
  return attribute;
}

const Attribute* Module::NewInts(const Dims& values) {
  return NewArray(Literal::FromInts({ElementType::kI64, {std::ssize(values)}}, values));
}

const Attribute* Module::NewNumber(ElementType type, uint64_t bits) {
  if (!IsFloat(type)) return NewInt(Literal::SplatBits({type, {}}, bits).IntAt(0), type);
  Attribute* attribute = NewAttribute(Attribute::Kind::kFloat);
  attribute->number = DecodeFloat(type, bits);
  attribute->number_type = type;
  return attribute;
}

const Attribute* Module::NewString(std::string text) {
  Attribute* attribute = NewAttribute(Attribute::Kind::kString);
  attribute->text = std::move(text);
  return attribute;
}

Attribute* Module::NewArray(Literal array) {
  Attribute* attribute = NewAttribute(Attribute::Kind::kArray);
  attribute->array = std::move(array);
  return attribute;
}

Attribute* Module::NewList(Dictionary items) {
  Attribute* attribute = NewAttribute(Attribute::Kind::kList);
  attribute->items = std::move(items);
  return attribute;
}

const Attribute* Module::NewDictionary(Dictionary items) {
  Attribute* attribute = NewAttribute(Attribute::Kind::kDictionary);
  attribute->items = std::move(items);
  return attribute;
}

const Attribute* Module::NewTypeAttribute(const Type* type) {
  Attribute* attribute = NewAttribute(Attribute::Kind::kType);
  attribute->type = type;
  return attribute;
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
