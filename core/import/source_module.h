// A program as its file has it, before any op is interpreted: what the readers produce and the
// importer consumes. Ops have their StableHLO names. Their attributes are flat, as in VHLO: the
// fields of structs such as dot_dimension_numbers stand beside the op's other attributes.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/ir/location.h"

namespace tenon::source {

// How deep regions and calls, types, and attributes may each nest.
inline constexpr int kMaxNesting = 200;
// How many elements a tuple may have, with those of the tuples inside it.
inline constexpr int64_t kMaxTupleSize = 1 << 16;

// An integer i stands for (i - zero point) * scale, with one of each or one for each index of an
// axis.
struct Quantization {
  ElementType expressed = ElementType::kInvalid;
  int64_t axis = -1;
  std::vector<double> scales;
  std::vector<double> zero_points;
  double least = -kInfinity;
  double greatest = kInfinity;

  bool operator==(const Quantization&) const = default;
};

// A type that Tenon lacks is an error only where a program needs it.
struct Type {
  enum class Kind : uint8_t { kUnsupported, kElement, kValue, kTuple, kFunction };

  Kind kind = Kind::kUnsupported;
  Shape shape;                                 // Of an element, or of a value: an array or a token.
  std::vector<const Type*> inputs;             // Of a function.
  std::vector<const Type*> members;            // Of a tuple, or a function's results.
  std::string problem;                         // Why it is unsupported.
  int depth = 0;                               // Of the tuples inside a tuple.
  int64_t size = 0;                            // Of a tuple, as kMaxTupleSize counts.
  int64_t leaf_count = 1;                      // Of the arrays and tokens that a tuple flattens to.
  const Quantization* quantization = nullptr;  // If set, `shape` has the storage type.
};

struct Attribute;

struct NamedAttribute {
  absl::string_view name;
  const Attribute* value;
};

using Dictionary = std::vector<NamedAttribute>;

// Null if there is none.
const Attribute* Find(const Dictionary& dictionary, absl::string_view name);

struct Attribute {
  enum class Kind : uint8_t { kOpaque, kInt, kFloat, kString, kArray, kList, kDictionary, kType };

  Kind kind = Kind::kOpaque;
  int64_t integer = 0;  // Booleans are 0 or 1, and unit attributes 1.
  double number = 0;
  ElementType number_type = ElementType::kI64;  // Of either.
  std::string text;  // Also of symbols and enumerators. If opaque, why its value is not known.
  Literal array;
  Dictionary items;  // Without names in a list.
  // Also of a constant in text, whose op states none, and of the numbers of a list.
  const Type* type = nullptr;
};

// The attributes that give a convolution's input, kernel and output axes, in the IR's order.
inline constexpr const char* kConvolutionAxisNames[3][3] = {
    {"input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions"},
    {"kernel_output_feature_dimension", "kernel_input_feature_dimension",
     "kernel_spatial_dimensions"},
    {"output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions"}};

// An MLIR location of any kind.
struct Place {
  SharedText line;                   // If it is a position in a file.
  std::string name;                  // If it is a name.
  std::vector<const Place*> within;  // The places that it is made of, innermost first.
};

struct Operation;

// Values are numbered throughout the module.
using ValueIds = SmallVector<int>;

// A region.
struct Block {
  ValueIds arguments;
  std::vector<Operation> ops;
};

struct Operation {
  std::string name;
  ValueIds operands;
  ValueIds results;
  Dictionary attributes;
  std::vector<Block> regions;
  const Place* place = nullptr;
  int line = 0;  // In the text; 0 in bytecode.
  int column = 0;
};

// Owns its types, attributes and places, but borrows attribute names from the bytes that were read.
class Module {
 public:
  struct Definition {
    const Type* type;
    const Place* place;
  };

  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  Block& top() { return top_; }
  const Block& top() const { return top_; }

  int NewValue(const Type* type, const Place* place = nullptr);
  const Definition& value(int id) const { return values_[id]; }
  int value_count() const { return static_cast<int>(values_.size()); }

  const Type* NewUnsupported(std::string problem);
  const Type* NewElement(ElementType type);  // Or a token.
  const Type* NewComplex(const Type& component);
  const Type* NewTensor(Dims dims, const Type& element, bool has_encoding = false);
  const Type* NewQuantized(const Type& storage, const Type& expressed, Quantization quantization);
  const Type* NewUnranked();
  const Type* NewTuple(std::vector<const Type*> members);
  const Type* NewFuture(std::vector<const Type*> results);  // It is the results themselves.
  const Type* NewFunction(std::vector<const Type*> inputs, std::vector<const Type*> results);

  Attribute* NewOpaque(std::string why = {});
  const Attribute* NewInt(int64_t value, ElementType type = ElementType::kI64);
  const Attribute* NewInts(const Dims& values);
  const Attribute* NewNumber(ElementType type, uint64_t bits);  // Not for complex types.
  const Attribute* NewString(std::string text);
  Attribute* NewArray(Literal array);
  Attribute* NewList(Dictionary items);
  const Attribute* NewDictionary(Dictionary items);
  const Attribute* NewTypeAttribute(const Type* type);
  // An array from MLIR's raw form of its elements. Null if there are too few or too many bytes.
  Attribute* NewRawArray(const Type& type, absl::string_view bytes);

  Place* NewPlace(Place place = {});
  const Place* NewFilePlace(absl::string_view file, uint64_t line, uint64_t column);

 private:
  Type* Keep(Type type);
  Attribute* Keep(Attribute attribute);

  Block top_;
  std::vector<Definition> values_;
  std::deque<Type> types_;
  std::deque<Quantization> quantizations_;
  std::deque<Attribute> attributes_;
  std::deque<Place> places_;
};

}  // namespace tenon::source
