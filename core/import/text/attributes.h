// Reads the types, attributes and locations of MLIR text.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/import/source_module.h"
#include "core/import/text/scanner.h"

namespace tenon::source {

// No method returns null unless it says so, even after an error.
class AttributeReader {
 public:
  AttributeReader(TextScanner& in, Module& module) : in_(in), module_(module) {}

  const Type* ReadType();
  std::vector<const Type*> ReadTypes();        // a, b
  std::vector<const Type*> ReadResultTypes();  // (a, b) or a

  const Attribute* ReadAttribute();
  // Where a colon after a number belongs to the op, as in "dim = 0 : tensor<2xf32>".
  const Attribute* ReadUntypedAttribute();
  // Appends the entries of {a = 1, b} if that comes next, with the fields of structs lifted.
  void ReadOptionalDictionary(Dictionary& entries);
  // Appends the fields of [b, 0, f]x[0, i, o]->[b, 0, f].
  void ReadConvolutionAxes(Dictionary& entries);

  const Place* ReadOptionalLocation();  // Null if none comes next.

  // Reads an alias or a section of resources, if one comes next.
  bool ReadOptionalDefinition();
  // Fills in the constants whose data came later than their use.
  void ResolveResources();

 private:
  struct ResourceUse {
    absl::string_view name;
    size_t offset;
    Attribute* attribute;
  };

  const Type* ReadTensorType();
  const Type* ReadNewTensorType();
  const Type* ReadDialectType();
  const Type* ReadQuantizedType();
  std::vector<const Type*> ReadTypeParameters();  // <a, b>
  const Attribute* ReadNumber();
  const Attribute* ReadDense();
  const Attribute* ReadDenseResource();
  const Attribute* ReadDenseArray();
  const Attribute* ReadDialectAttribute();
  const Attribute* ReadStruct();
  void ReadAxisLabels(const char* const (&names)[3], absl::string_view labels, Dictionary& entries);
  absl::string_view ReadKey();
  const Place* ReadPlace();
  const Place* ReadFileOrNamePlace();
  Place* PlaceAlias(absl::string_view name);
  void ReadResources();

  TextScanner& in_;
  Module& module_;
  absl::flat_hash_map<absl::string_view, const Type*> type_aliases_;
  absl::flat_hash_map<absl::string_view, const Type*> tensor_types_;  // By spelling.
  absl::flat_hash_map<absl::string_view, const Attribute*> attribute_aliases_;
  absl::flat_hash_map<absl::string_view, Place*> place_aliases_;
  absl::flat_hash_map<absl::string_view, std::string> resources_;
  std::vector<ResourceUse> resource_uses_;
};

}  // namespace tenon::source
