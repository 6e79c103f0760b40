#include "core/import/import_attributes.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/import/call_config.h"

namespace tenon::source {
namespace {

using Kind = Attribute::Kind;

// No attribute needs more than a pair for each axis.
constexpr int64_t kMaxListLength = int64_t{2} * kMaxRank;

constexpr std::pair<absl::string_view, Attr> kSynonyms[] = {
    {"lhs_dilation", Attr::kBaseDilations},
    {"rhs_dilation", Attr::kWindowDilations},
    {"update_window_dims", Attr::kOffsetDims},
    {"inserted_window_dims", Attr::kCollapsedSliceDims},
    {"input_batching_dims", Attr::kOperandBatchingDims},
    {"scatter_indices_batching_dims", Attr::kStartIndicesBatchingDims},
    {"scatter_dims_to_operand_dims", Attr::kStartIndexMap},
    {"all_gather_dim", Attr::kDimension},
    {"scatter_dimension", Attr::kDimension},
    {"mhlo.backend_config", Attr::kBackendConfig},
};

absl::Status Mismatch(const Attribute& attribute, absl::string_view name, absl::string_view kind) {
  if (attribute.kind == Kind::kOpaque && !attribute.text.empty()) {
    return InvalidArgument("cannot read the attribute ", name, ": ", attribute.text);
  }
  return InvalidArgument("expected the attribute ", name, " to be ", kind);
}

absl::StatusOr<int64_t> EnumeratorOf(const Attribute& attribute, Attr key) {
  const auto names = InfoOf(key).enumerators;
  const auto found = std::ranges::find(names, attribute.text);
  if (attribute.kind == Kind::kString && found != names.end()) return found - names.begin();
  return Mismatch(attribute, AttrName(key), "one of " + absl::StrJoin(names, ", "));
}

absl::StatusOr<AttrValue> ValueOf(const Attribute& attribute, Attr key, absl::string_view name) {
  switch (InfoOf(key).kind) {
    case AttrKind::kInt:
    case AttrKind::kBool:
      if (attribute.kind == Kind::kInt) return AttrValue(attribute.integer);
      return Mismatch(attribute, name,
                      InfoOf(key).kind == AttrKind::kInt ? "an integer" : "a boolean");
    case AttrKind::kEnum:
      return EnumeratorOf(attribute, key);
    case AttrKind::kFloat:
      if (attribute.kind == Kind::kFloat) return AttrValue(attribute.number);
      return Mismatch(attribute, name, "a float");
    case AttrKind::kInts:
      return IntsOf(attribute, name);
    case AttrKind::kString:
      if (attribute.kind == Kind::kString) return AttrValue(attribute.text);
      return Mismatch(attribute, name, "a string");
    case AttrKind::kArray:
      break;
  }
  if (attribute.kind == Kind::kArray) return AttrValue(attribute.array);
  return Mismatch(attribute, name, "a dense array");
}

// Tenon keeps one precision, the higher of the two operands'.
absl::Status ImportPrecision(const Attribute& config, Attributes& attrs) {
  for (const NamedAttribute& item : config.items) {
    TENON_ASSIGN_OR_RETURN(const int64_t precision, EnumeratorOf(*item.value, Attr::kPrecision));
    if (precision > attrs.Int(Attr::kPrecision)) attrs.Set(Attr::kPrecision, precision);
  }
  return absl::OkStatus();
}

absl::Status ImportConvolutionAxes(const Dictionary& attributes, Attributes& attrs) {
  constexpr Attr kKeys[] = {Attr::kInputAxes, Attr::kKernelAxes, Attr::kOutputAxes};
  for (int i = 0; i < 3; ++i) {
    const auto& names = kConvolutionAxisNames[i];
    Dims axes = {FindInt(attributes, names[0], 0), FindInt(attributes, names[1], 0)};
    const Attribute* spatial = Find(attributes, names[2]);
    if (!spatial && !Find(attributes, names[0]) && !Find(attributes, names[1])) continue;
    TENON_ASSIGN_OR_RETURN(const Dims others, spatial ? IntsOf(*spatial, names[2]) : Dims());
    attrs.Set(kKeys[i], Join(std::move(axes), others));
  }
  return absl::OkStatus();
}

}  // namespace

// HLO gives an algorithm a name, text gives it fields, and bytecode has those among the op's own.
std::optional<ElementType> FactorTypeOfAlgorithm(const Dictionary& attributes) {
  const Attribute* algorithm = Find(attributes, "algorithm");
  const Dictionary& fields = algorithm != nullptr ? algorithm->items : attributes;
  for (const ElementType type : {ElementType::kF16, ElementType::kBF16, ElementType::kTF32}) {
    const auto has_type = [&](absl::string_view name) {
      const Attribute* field = Find(fields, name);
      if (field != nullptr && field->type != nullptr) return field->type->shape.type == type;
      return FindString(fields, name) == TypeName(type);
    };
    const std::string name = absl::AsciiStrToUpper(TypeName(type));
    const auto is_named = [&](absl::string_view total) {
      return algorithm && algorithm->text == absl::StrCat("DOT_", name, "_", name, "_", total);
    };
    if (is_named("F32") || is_named(name) ||
        (has_type("lhs_precision_type") && has_type("rhs_precision_type") &&
         FindInt(fields, "num_primitive_operations", 0) == 1)) {
      return type;
    }
  }
  return std::nullopt;
}

std::optional<Attr> KeyNamed(absl::string_view name) {
  if (name == "replica_groups") return std::nullopt;  // They may refer to a mesh of the module.
  for (const auto& [synonym, key] : kSynonyms) {
    if (name == synonym) return key;
  }
  return AttrNamed(name);
}

absl::StatusOr<Attributes> ImportAttributes(const Dictionary& attributes) {
  Attributes attrs;
  for (const auto& [name, attribute] : attributes) {
    const std::optional<Attr> key = KeyNamed(name);
    if (key == Attr::kBackendConfig && attribute->kind != Kind::kString) {
      TENON_RETURN_IF_ERROR(ImportCallConfig(*attribute, attrs));
    } else if (key) {
      // VHLO's way to leave out the pairs of a transfer to or from the host.
      if (*key == Attr::kSourceTargetPairs && attribute->array.shape().dims == Dims{0}) continue;
      TENON_ASSIGN_OR_RETURN(AttrValue value, ValueOf(*attribute, *key, name));
      if (!IsImplied(*key, value)) attrs.Set(*key, std::move(value));
    } else if (name == "padding") {
      TENON_ASSIGN_OR_RETURN(const Dims pairs, IntsOf(*attribute, name));
      TENON_RETURN_IF_ERROR(SetPadding(pairs, attrs));
    } else if (name == "precision_config") {
      TENON_RETURN_IF_ERROR(ImportPrecision(*attribute, attrs));
    } else if (name == "algorithm" ||
               (name == "num_primitive_operations" && attribute->kind == Attribute::Kind::kInt)) {
      // A dot's algorithm, in text or in bytecode. Full precision meets any other.
      const bool is_tf32 = FactorTypeOfAlgorithm(attributes) == ElementType::kTF32;
      attrs.Set(Attr::kPrecision,
                static_cast<int64_t>(is_tf32 ? Precision::kHigh : Precision::kHighest));
    } else if (name == "compare_type") {
      constexpr absl::string_view kOthers[] = {"NOTYPE", "FLOAT", "SIGNED", "UNSIGNED"};
      if (attribute->text == "TOTALORDER") {
        attrs.Set(Attr::kTotalOrder, 1);
      } else if (std::ranges::count(kOthers, attribute->text) == 0) {
        return Mismatch(*attribute, name, "FLOAT, TOTALORDER, SIGNED or UNSIGNED");
      }
    }
  }
  TENON_RETURN_IF_ERROR(ImportConvolutionAxes(attributes, attrs));
  return attrs;
}

bool IsKnownAttribute(absl::string_view name) {
  constexpr absl::string_view kOthers[] = {
      "api_version", "batch_dims",         "broadcast_sizes", "channel_type",   "compare_type",
      "dim",         "einsum_config",      "infeed_config",   "outfeed_config", "padding",
      "split_count", "indices_are_sorted", "replica_groups"};
  const auto has_name = [&](const auto& names) { return std::ranges::count(names, name) > 0; };
  return KeyNamed(name) || has_name(kOthers) ||
         std::ranges::any_of(kConvolutionAxisNames, has_name);
}

absl::StatusOr<Dims> IntsOf(const Literal& array, absl::string_view name) {
  const Shape& shape = array.shape();
  if ((!IsInteger(shape.type) && shape.type != ElementType::kBool) ||
      shape.elements() > kMaxListLength) {
    return InvalidArgument("expected ", name, " to be at most ", kMaxListLength, " integers, got ",
                           ToString(shape));
  }
  Dims values(shape.elements());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = array.IntAt(i);
  return values;
}

absl::StatusOr<Dims> IntsOf(const Attribute& attribute, absl::string_view name) {
  if (attribute.kind == Kind::kArray) return IntsOf(attribute.array, name);
  const auto mismatch = [&] {
    return Mismatch(attribute, name,
                    absl::StrCat("a list of at most ", kMaxListLength, " integers"));
  };
  if (attribute.kind != Kind::kList) return mismatch();
  Dims values;
  const auto append = [&](const NamedAttribute& item) {
    values.push_back(item.value->integer);
    return item.value->kind == Kind::kInt && std::ssize(values) <= kMaxListLength;
  };
  for (const NamedAttribute& item : attribute.items) {
    const bool is_pair = item.value->kind == Kind::kList && item.value->items.size() == 2;
    if (!(is_pair ? std::ranges::all_of(item.value->items, append) : append(item)))
      return mismatch();
  }
  return values;
}

absl::Status SetPadding(const Dims& pairs, Attributes& attrs) {
  if (pairs.size() % 2 != 0) {
    return InvalidArgument("expected padding to hold pairs, got ", ToString(pairs));
  }
  Dims sides[2];
  for (size_t i = 0; i < pairs.size(); ++i) sides[i % 2].push_back(pairs[i]);
  if (pairs.empty()) return absl::OkStatus();
  attrs.Set(Attr::kPaddingLow, std::move(sides[0]));
  attrs.Set(Attr::kPaddingHigh, std::move(sides[1]));
  return absl::OkStatus();
}

absl::string_view FindString(const Dictionary& attributes, absl::string_view name) {
  const Attribute* attribute = Find(attributes, name);
  return attribute && attribute->kind == Kind::kString ? attribute->text : absl::string_view();
}

int64_t FindInt(const Dictionary& attributes, absl::string_view name, int64_t fallback) {
  const Attribute* attribute = Find(attributes, name);
  return attribute && attribute->kind == Kind::kInt ? attribute->integer : fallback;
}

}  // namespace tenon::source
