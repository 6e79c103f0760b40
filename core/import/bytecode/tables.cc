// The codes are those of MLIR's BuiltinDialectBytecode.td and StableHLO's VhloBytecode.cpp.
#include "core/import/bytecode/tables.h"

#include <limits>

#include "core/import/text/attributes.h"

namespace tenon::source {
namespace {

// clang-format off
namespace builtin {
enum AttributeCode : uint8_t {
  kArray = 0, kDictionary = 1, kString = 2, kTypedString = 3, kSymbol = 4, kType = 6, kUnit = 7,
  kInteger = 8, kFloat = 9, kCallSite = 10, kFilePosition = 11, kFused = 12,
  kFusedWithMetadata = 13, kName = 14, kDenseArray = 17, kDenseElements = 18, kFileRange = 22,
};
enum TypeCode : uint8_t {
  kIntegerType = 0, kFunction = 2, kComplex = 9, kTensor = 13, kEncodedTensor = 14, kTuple = 15,
};
using enum ElementType;
constexpr std::pair<uint64_t, ElementType> kElements[] = {
    {1, kI64}, {3, kBF16}, {4, kF16}, {5, kF32}, {6, kF64}, {21, kTF32}, {22, kF8E5M2},
    {23, kF8E4M3}, {24, kF8E4M3FN}, {25, kF8E5M2FNUZ}, {26, kF8E4M3FNUZ}, {27, kF8E4M3B11FNUZ},
    {28, kF8E3M4}, {29, kF4E2M1FN}, {30, kF6E2M3FN}, {31, kF6E3M2FN}, {32, kF8E8M0FNU},
};
}  // namespace builtin

namespace vhlo {
enum AttributeCode : uint8_t {
  kArray = 1, kBoolean = 2, kComparisonDirection = 3, kComparisonType = 4, kDictionary = 6,
  kFftType = 7, kFloat = 8, kInteger = 9, kOutputOperandAlias = 10, kPrecision = 11,
  kRngAlgorithm = 12, kRngDistribution = 13, kString = 14, kElementsAttribute = 15,
  kTranspose = 16, kType = 17,
};
enum TypeCode : uint8_t {
  kComplex = 1, kFunction = 8, kTensor = 20, kEncodedTensor = 21, kTuple = 23, kQuantized = 24,
  kUnrankedTensor = 25, kQuantizedPerAxis = 30, kBuffer = 41, kFuture = 42,
};
using enum ElementType;
constexpr std::pair<uint64_t, ElementType> kElements[] = {
    {0, kBool}, {2, kBF16}, {3, kF16}, {4, kF32}, {5, kF64}, {6, kF8E4M3FN}, {7, kF8E5M2},
    {9, kI64}, {10, kI4}, {11, kI8}, {12, kI16}, {13, kI32}, {14, kI64}, {15, kU4}, {16, kU8},
    {17, kU16}, {18, kU32}, {19, kU64}, {22, kToken}, {27, kF8E4M3FNUZ}, {28, kF8E5M2FNUZ},
    {29, kF8E4M3B11FNUZ}, {31, kI2}, {32, kU2}, {34, kTF32}, {35, kF8E4M3}, {36, kF8E3M4},
    {37, kF4E2M1FN}, {38, kF6E2M3FN}, {39, kF6E3M2FN}, {40, kF8E8M0FNU}, {43, kF8E5M3FNU},
};
constexpr const char* kComparisonTypes[] = {"NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"};
}  // namespace vhlo
// clang-format on

const Type* ElementOfCode(Module& module,
                          std::span<const std::pair<uint64_t, ElementType>> elements,
                          absl::string_view dialect, uint64_t code) {
  for (const auto& [known, type] : elements) {
    if (known == code) return module.NewElement(type);
  }
  return module.NewUnsupported(absl::StrCat("the ", dialect, " type ", code, " is not supported"));
}

// `code` has the width above two bits of signedness.
const Type* IntegerOfCode(Module& module, uint64_t code) {
  constexpr uint64_t kUnsigned = 2;
  const std::string name = absl::StrCat((code & 3) == kUnsigned ? "ui" : "i", code >> 2);
  if (const auto type = TypeNamed(name)) return module.NewElement(*type);
  return module.NewUnsupported(absl::StrCat("the type ", name, " is not supported"));
}

const Attribute* ReadAlias(Cursor& in, Module& module) {
  const auto read_path = [&] {
    Dims path(in.Count());
    for (int64_t& index : path) index = in.SignedVarInt();
    return module.NewInts(path);
  };
  return module.NewDictionary({{"output_tuple_indices", read_path()},
                               {"operand_index", module.NewInt(in.SignedVarInt())},
                               {"operand_tuple_indices", read_path()}});
}

}  // namespace

void BytecodeTables::LoadStrings(Cursor section) {
  std::vector<uint64_t> sizes(section.Count());
  for (uint64_t& size : sizes) size = section.VarInt();
  // The sizes come last first, and count a terminating zero.
  for (auto size = sizes.rbegin(); size != sizes.rend(); ++size) {
    strings_.push_back(section.Bytes(*size - 1));
    section.Byte();
  }
}

void BytecodeTables::LoadEntries(Cursor offsets, Cursor data,
                                 const std::vector<absl::string_view>& dialects) {
  const uint64_t attribute_count = offsets.Count();
  const uint64_t type_count = offsets.Count();
  while (!offsets.AtEnd()) {
    const uint64_t dialect = offsets.VarInt();
    if (!offsets.CheckIndex(dialect, dialects.size(), "dialect")) return;
    for (uint64_t count = offsets.Count(); count > 0; --count) {
      const auto [size, is_encoded] = offsets.FlaggedVarInt();
      std::vector<EncodedItem>& table = attributes_.size() < attribute_count ? attributes_ : types_;
      table.push_back({dialects[dialect], data.Part(size), !is_encoded});
    }
  }
  if (attributes_.size() != attribute_count || types_.size() != type_count) {
    offsets.Fail("the counts of attributes and types do not match their tables");
  }
}

absl::string_view BytecodeTables::StringAt(Cursor& in, uint64_t index) const {
  return in.CheckIndex(index, strings_.size(), "string") ? strings_[index] : "";
}

bool BytecodeTables::CanDecode(Cursor& in, uint64_t index, size_t size,
                               absl::string_view what) const {
  if (depth_ > kMaxNesting) {
    in.Fail(absl::StrCat("nesting exceeds the limit of ", kMaxNesting, " levels"));
  }
  return in.CheckIndex(index, size, what);
}

const Attribute* BytecodeTables::AttributeAt(Cursor& in, uint64_t index) {
  if (!CanDecode(in, index, attributes_.size(), "attribute")) return module_.NewOpaque();
  EncodedItem& entry = attributes_[index];
  if (entry.attribute) return entry.attribute;
  ++depth_;
  if (!entry.is_text && entry.dialect == "vhlo") {
    entry.attribute = DecodeVhloAttribute(entry.data);
  } else if (!entry.is_text && entry.dialect == "builtin") {
    entry.attribute = DecodeBuiltinAttribute(entry.data);
  } else if (entry.dialect == "sdy") {
    entry.attribute =
        entry.is_text ? ReadShardyText(entry.data) : DecodeShardyAttribute(entry.data);
  } else {
    entry.attribute = module_.NewOpaque();
  }
  --depth_;
  return entry.attribute;
}

const Attribute* BytecodeTables::DecodeBuiltinAttribute(Cursor in) {
  switch (const uint64_t code = in.VarInt()) {
    case builtin::kArray:
    case builtin::kDictionary:
      return ReadItems(in, code == builtin::kDictionary);
    case builtin::kString:
    case builtin::kTypedString:
      return module_.NewString(std::string(StringAt(in, in.VarInt())));
    case builtin::kSymbol:
      return ReadAttribute(in);
    case builtin::kType:
      return module_.NewTypeAttribute(ReadType(in));
    case builtin::kUnit:
      return module_.NewInt(1);
    case builtin::kInteger:
    case builtin::kFloat:
      return ReadNumber(in);
    case builtin::kDenseArray: {
      const Type& element = *ReadType(in);
      return ReadRawArray(in, *module_.NewTensor({static_cast<int64_t>(in.Count())}, element));
    }
    case builtin::kDenseElements:
      return ReadRawArray(in, *ReadType(in));
    default:
      return module_.NewOpaque();
  }
}

const Attribute* BytecodeTables::DecodeVhloAttribute(Cursor in) {
  const auto enumerator_of = [&](Attr key, int first) {
    return ReadEnumerator(in, InfoOf(key).enumerators, first);
  };
  switch (const uint64_t code = in.VarInt()) {
    case vhlo::kArray:
    case vhlo::kDictionary:
      return ReadItems(in, code == vhlo::kDictionary);
    case vhlo::kBoolean:
      return module_.NewInt(in.VarInt() != 0 ? 1 : 0, ElementType::kBool);
    case vhlo::kComparisonDirection:
      return enumerator_of(Attr::kComparisonDirection, 0);
    case vhlo::kComparisonType:
      return ReadEnumerator(in, vhlo::kComparisonTypes, 0);
    case vhlo::kFftType:
      return enumerator_of(Attr::kFftType, 0);
    case vhlo::kOutputOperandAlias:
      return ReadAlias(in, module_);
    case vhlo::kPrecision:
      return enumerator_of(Attr::kPrecision, 0);
    case vhlo::kRngAlgorithm:
      return enumerator_of(Attr::kRngAlgorithm, 0);
    case vhlo::kRngDistribution:
      return enumerator_of(Attr::kRngDistribution, 1);
    case vhlo::kTranspose:
      return enumerator_of(Attr::kTransposeA, 1);
    case vhlo::kFloat:
    case vhlo::kInteger:
      return ReadNumber(in);
    case vhlo::kString:
      return module_.NewString(std::string(StringAt(in, in.VarInt())));
    case vhlo::kElementsAttribute:
      return ReadRawArray(in, *ReadType(in));
    case vhlo::kType:
      return module_.NewTypeAttribute(ReadType(in));
    default:
      return DecodeVhloMeshAttribute(code, in);
  }
}

const Attribute* BytecodeTables::ReadItems(Cursor& in, bool named) {
  Dictionary items;
  for (uint64_t count = in.Count(); count > 0 && in.ok(); --count) {
    const absl::string_view name = named ? ReadAttribute(in)->text : absl::string_view();
    items.push_back({name, ReadAttribute(in)});
  }
  return named ? module_.NewDictionary(std::move(items)) : module_.NewList(std::move(items));
}

const Attribute* BytecodeTables::ReadNumber(Cursor& in) {
  const Type& type = *ReadType(in);
  const ElementType element = type.shape.type;
  if (type.kind != Type::Kind::kElement || IsComplex(element) || element == ElementType::kTF32) {
    return module_.NewOpaque(type.problem);
  }
  return module_.NewNumber(element, BitWidth(element) <= 8 ? in.Byte() : in.SignedVarInt());
}

const Attribute* BytecodeTables::ReadRawArray(Cursor& in, const Type& type) {
  if (const Attribute* array = module_.NewRawArray(type, in.Blob())) return array;
  in.Fail("the size of a constant does not match its type");
  return module_.NewOpaque();
}

const Attribute* BytecodeTables::ReadEnumerator(Cursor& in, std::span<const char* const> names,
                                                int first) {
  const uint64_t index = in.VarInt() - first;
  return index < names.size() ? module_.NewString(names[index]) : module_.NewOpaque();
}

const Place* BytecodeTables::ReadPlace(Cursor& in) {
  const uint64_t index = in.VarInt();
  // The outer frames of a very deep call stack are not needed.
  if (!in.CheckIndex(index, attributes_.size(), "location") || depth_ >= kMaxNesting) {
    return module_.NewPlace();
  }
  EncodedItem& entry = attributes_[index];
  if (entry.place) return entry.place;
  Place* place = module_.NewPlace();
  entry.place = place;
  ++depth_;
  if (!entry.is_text && entry.dialect == "builtin") DecodePlace(entry.data, *place);
  --depth_;
  return place;
}

void BytecodeTables::DecodePlace(Cursor in, Place& place) {
  switch (const uint64_t code = in.VarInt()) {
    case builtin::kCallSite:
      place.within = {ReadPlace(in), ReadPlace(in)};
      break;
    case builtin::kFused:
    case builtin::kFusedWithMetadata:
      for (uint64_t count = in.Count(); count > 0 && in.ok(); --count) {
        place.within.push_back(ReadPlace(in));
      }
      break;
    case builtin::kName:
      place.name = ReadAttribute(in)->text;
      place.within = {ReadPlace(in)};
      break;
    case builtin::kFilePosition:
    case builtin::kFileRange: {
      const std::string& file = ReadAttribute(in)->text;
      const uint64_t number_count = code == builtin::kFileRange ? in.Count() : 2;
      const uint64_t line = number_count > 0 ? in.VarInt() : 0;
      place.within = {module_.NewFilePlace(file, line, number_count > 1 ? in.VarInt() : 0)};
      break;
    }
    default:
      break;
  }
}

const Type* BytecodeTables::TypeAt(Cursor& in, uint64_t index) {
  if (!CanDecode(in, index, types_.size(), "type")) return module_.NewUnsupported({});
  EncodedItem& entry = types_[index];
  if (entry.type) return entry.type;
  ++depth_;
  entry.type = DecodeType(entry);
  --depth_;
  return entry.type;
}

const Type* BytecodeTables::DecodeType(const EncodedItem& entry) {
  Cursor in = entry.data;
  if (entry.is_text) {
    TextScanner scanner(in.NullTerminated(), "its text");
    const Type* type = AttributeReader(scanner, module_).ReadType();
    if (!scanner.ok()) in.Fail(scanner.status().message());
    return type;
  }
  if (entry.dialect == "vhlo") return DecodeVhloType(in);
  if (entry.dialect == "builtin") return DecodeBuiltinType(in);
  // Shardy's ops keep StableHLO's own token type, which is that dialect's type number 0.
  if (entry.dialect == "stablehlo" && in.VarInt() == 0)
    return module_.NewElement(ElementType::kToken);
  return module_.NewUnsupported(
      absl::StrCat("the types of the dialect ", entry.dialect, " are not supported"));
}

const Type* BytecodeTables::DecodeBuiltinType(Cursor in) {
  switch (const uint64_t code = in.VarInt()) {
    case builtin::kIntegerType:
      return IntegerOfCode(module_, in.VarInt());
    case builtin::kFunction:
      return ReadFunctionType(in);
    case builtin::kComplex:
      return module_.NewComplex(*ReadType(in));
    case builtin::kTensor:
    case builtin::kEncodedTensor:
      return ReadTensorType(in, code == builtin::kEncodedTensor);
    case builtin::kTuple:
      return module_.NewTuple(ReadTypes(in));
    default:
      return ElementOfCode(module_, builtin::kElements, "builtin", code);
  }
}

const Type* BytecodeTables::DecodeVhloType(Cursor in) {
  switch (const uint64_t code = in.VarInt()) {
    case vhlo::kFunction:
      return ReadFunctionType(in);
    case vhlo::kComplex:
      return module_.NewComplex(*ReadType(in));
    case vhlo::kTensor:
    case vhlo::kEncodedTensor:
    case vhlo::kBuffer:
      return ReadTensorType(in, code == vhlo::kEncodedTensor);
    case vhlo::kTuple:
      return module_.NewTuple(ReadTypes(in));
    case vhlo::kFuture:
      return module_.NewFuture(ReadTypes(in));
    case vhlo::kQuantized:
    case vhlo::kQuantizedPerAxis:
      return ReadQuantizedType(in, code == vhlo::kQuantizedPerAxis);
    case vhlo::kUnrankedTensor:
      return module_.NewUnranked();
    default:
      return ElementOfCode(module_, vhlo::kElements, "vhlo", code);
  }
}

const Type* BytecodeTables::ReadQuantizedType(Cursor& in, bool per_axis) {
  Quantization quantization;
  const bool is_signed = (in.VarInt() & 1) != 0;
  const Type* storage = ReadType(in);
  const Type& expressed = *ReadType(in);
  if (!is_signed && IsSigned(storage->shape.type)) {
    storage = module_.NewElement(IntegerType(BitWidth(storage->shape.type), is_signed));
  }
  const auto read_integer = [&] { return static_cast<double>(in.SignedVarInt()); };
  const auto read_limits = [&] {
    quantization.least = read_integer();
    quantization.greatest = read_integer();
  };
  if (per_axis) {
    quantization.axis = static_cast<int64_t>(std::min<uint64_t>(in.VarInt(), kMaxRank));
    read_limits();
  }
  quantization.scales.resize(per_axis ? in.Count() : 1);
  for (double& scale : quantization.scales)
    scale = DecodeFloat(ElementType::kF64, in.SignedVarInt());
  quantization.zero_points.resize(per_axis ? in.Count() : 1);
  for (double& zero_point : quantization.zero_points) zero_point = read_integer();
  if (!per_axis) read_limits();
  return module_.NewQuantized(*storage, expressed, std::move(quantization));
}

const Type* BytecodeTables::ReadTensorType(Cursor& in, bool has_encoding) {
  if (has_encoding) in.VarInt();
  Dims dims(in.Count());
  for (int64_t& size : dims) {
    size = in.SignedVarInt();
    if (size == std::numeric_limits<int64_t>::min()) size = kDynamicSize;
  }
  return module_.NewTensor(std::move(dims), *ReadType(in), has_encoding);
}

const Type* BytecodeTables::ReadFunctionType(Cursor& in) {
  std::vector<const Type*> inputs = ReadTypes(in);
  return module_.NewFunction(std::move(inputs), ReadTypes(in));
}

std::vector<const Type*> BytecodeTables::ReadTypes(Cursor& in) {
  std::vector<const Type*> types;
  for (uint64_t count = in.Count(); count > 0 && in.ok(); --count) types.push_back(ReadType(in));
  return types;
}

}  // namespace tenon::source
