#include "core/import/call_config.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "core/import/import_attributes.h"
#include "core/ir/ops/call_attributes.h"

namespace tenon::source {
namespace {

using Kind = Attribute::Kind;

constexpr size_t kMaxConfigLength = size_t{1} << 24;

// Spells the dictionary as MLIR does, without the types of numbers. Returns false if
// it is too long or too deep.
bool AppendConfig(const Attribute& attribute, int depth, std::string& text) {
  if (depth > kMaxNesting || text.size() > kMaxConfigLength) return false;
  if (attribute.kind == Kind::kInt) {
    absl::StrAppend(&text, attribute.integer);
  } else if (attribute.kind == Kind::kFloat) {
    absl::StrAppendFormat(&text, "%.16e", attribute.number);
  } else if (attribute.kind == Kind::kString) {
    absl::StrAppend(&text, "\"", absl::CEscape(attribute.text), "\"");
  } else if (attribute.kind == Kind::kArray) {
    const auto bytes = attribute.array.bytes();
    const absl::string_view raw(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    absl::StrAppend(&text, "dense<\"0x", absl::BytesToHexString(raw),
                    "\"> : ", ToString(attribute.array.shape()));
  } else if (attribute.kind == Kind::kList || attribute.kind == Kind::kDictionary) {
    const bool is_list = attribute.kind == Kind::kList;
    text += is_list ? '[' : '{';
    const char* separator = "";
    for (const auto& [name, value] : attribute.items) {
      absl::StrAppend(&text, std::exchange(separator, ", "), name, is_list ? "" : " = ");
      if (!AppendConfig(*value, depth + 1, text)) return false;
    }
    text += is_list ? ']' : '}';
  } else {
    text += "unit";
  }
  return true;
}

Literal ScalarOf(const Attribute& number) {
  const Shape shape = {number.number_type, {}};
  return number.kind == Kind::kInt ? Literal::FromInts(shape, {&number.integer, 1})
                                   : Literal::Splat(shape, number.number);
}

void AppendBytes(const Literal& literal, CallAttribute& typed) {
  const auto* bytes = reinterpret_cast<const char*>(literal.bytes().data());
  typed.bytes.insert(typed.bytes.end(), bytes, bytes + literal.bytes().size());
}

// For a dictionary that AppendConfig has taken. Only arrays of one repeated element can still be
// too long, and they use up `room`.
CallAttribute Typed(absl::string_view name, const Attribute& attribute, int64_t& room) {
  using enum CallAttribute::Kind;
  CallAttribute typed = {std::string(name)};
  if (attribute.kind == Kind::kInt || attribute.kind == Kind::kFloat) {
    typed = {typed.name, kScalar, attribute.number_type};
    AppendBytes(ScalarOf(attribute), typed);
  } else if (attribute.kind == Kind::kString) {
    typed.kind = kString;
    typed.bytes.assign(attribute.text.begin(), attribute.text.end());
  } else if (attribute.kind == Kind::kArray) {
    typed = {typed.name, kArray, attribute.array.shape().type};
    if (room >= 0) room -= attribute.array.shape().bytes();
    if (room >= 0 && attribute.array.shape().bytes() > 0)
      AppendBytes(attribute.array.Dense(), typed);
  } else if (attribute.kind == Kind::kList && attribute.type != nullptr) {
    typed = {typed.name, kArray, attribute.type->shape.type};
    for (const NamedAttribute& item : attribute.items) AppendBytes(ScalarOf(*item.value), typed);
  } else if (attribute.kind == Kind::kList || attribute.kind == Kind::kDictionary) {
    typed.kind = attribute.kind == Kind::kList ? kList : kDictionary;
    for (const auto& [key, item] : attribute.items) typed.items.push_back(Typed(key, *item, room));
    std::ranges::stable_sort(typed.items, {}, &CallAttribute::name);
  }
  return typed;
}

}  // namespace

absl::Status ImportCallConfig(const Attribute& config, Attributes& attrs) {
  if (config.kind == Kind::kDictionary && config.items.empty()) return absl::OkStatus();
  std::string text;
  int64_t room = AppendConfig(config, 0, text) ? int64_t{kMaxConfigLength} : -1;
  if (room >= 0 && config.kind == Kind::kDictionary)
    attrs.Set(Attr::kCallAttributes, Pack(Typed("", config, room)));
  if (room < 0) {
    return InvalidArgument("backend_config exceeds the limit of ", kMaxConfigLength, " bytes or ",
                           kMaxNesting, " levels");
  }
  attrs.Set(Attr::kBackendConfig, std::move(text));
  return absl::OkStatus();
}

void MarkComposite(const Operation& composite, Attributes& attrs) {
  const Attribute* options = Find(composite.attributes, "composite_attributes");
  if (options != nullptr && !ImportCallConfig(*options, attrs).ok()) return;
  attrs.Set(Attr::kCallTargetName, std::string(FindString(composite.attributes, "name")));
  attrs.Set(Attr::kBackendConfig, std::to_string(FindInt(composite.attributes, "version", 0)));
}

}  // namespace tenon::source
