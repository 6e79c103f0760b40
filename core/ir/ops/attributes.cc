#include "core/ir/ops/attributes.h"

#include <algorithm>
#include <stdexcept>

#include "absl/container/flat_hash_map.h"

namespace tenon {
namespace {

constexpr AttrInfo kAttrs[] = {
#define TENON_ATTRIBUTE_INFO(enumerator, name, kind, ...) {name, AttrKind::kind, {__VA_ARGS__}},
    TENON_ATTRIBUTES(TENON_ATTRIBUTE_INFO)
#undef TENON_ATTRIBUTE_INFO
};
static_assert(std::size(kAttrs) <= 8 * sizeof(AttrSet));

template <typename T>
const T& ValueOrEmpty(const std::vector<Attributes::Entry>& entries, Attr key) {
  for (const auto& [entry_key, value] : entries) {
    if (entry_key == key && std::holds_alternative<T>(value)) return std::get<T>(value);
  }
  static const AttrValue* const kEmpty = new AttrValue(T());
  if (Suits(key, *kEmpty)) return std::get<T>(*kEmpty);
  throw std::logic_error(std::string(AttrName(key)) + " is read as another kind of attribute");
}

}  // namespace

const AttrInfo& InfoOf(Attr key) { return kAttrs[static_cast<int>(key)]; }

std::optional<Attr> AttrNamed(absl::string_view name) {
  static const auto* const kByName = new absl::flat_hash_map<absl::string_view, Attr>{
#define TENON_ATTRIBUTE_ENTRY(enumerator, name, ...) {name, Attr::enumerator},
      TENON_ATTRIBUTES(TENON_ATTRIBUTE_ENTRY)
#undef TENON_ATTRIBUTE_ENTRY
  };
  const auto found = kByName->find(name);
  return found == kByName->end() ? std::nullopt : std::optional(found->second);
}

bool Suits(Attr key, const AttrValue& value) {
  using enum AttrKind;
  constexpr AttrKind kOfAlternative[] = {kInt, kFloat, kInts, kString, kArray};
  const AttrKind kind = InfoOf(key).kind;
  return kOfAlternative[value.index()] == (kind == kBool || kind == kEnum ? kInt : kind);
}

bool IsImplied(Attr key, const AttrValue& value) {
  if (const auto* list = std::get_if<Dims>(&value)) return list->empty();
  if (const auto* text = std::get_if<std::string>(&value)) return text->empty();
  const auto* number = std::get_if<int64_t>(&value);
  return number && *number == 0 && (InfoOf(key).kind == AttrKind::kBool || key == Attr::kPrecision);
}

Attributes::Attributes() = default;
Attributes::Attributes(const Attributes&) = default;
Attributes::Attributes(Attributes&&) noexcept = default;
Attributes& Attributes::operator=(const Attributes&) = default;
Attributes& Attributes::operator=(Attributes&&) noexcept = default;
Attributes::~Attributes() = default;

Attributes::Attributes(std::initializer_list<Entry> entries) {
  entries_.reserve(entries.size());
  for (const auto& [key, value] : entries) Set(key, value);
}

void Attributes::Set(Attr key, AttrValue value) {
  const auto place = std::ranges::lower_bound(entries_, key, {}, &Entry::first);
  if (place != entries_.end() && place->first == key) {
    place->second = std::move(value);
  } else {
    entries_.emplace(place, key, std::move(value));
  }
}

bool Attributes::Has(Attr key) const {
  return std::ranges::binary_search(entries_, key, {}, &Entry::first);
}

void Attributes::KeepOnly(AttrSet keys) {
  std::erase_if(entries_, [&](const Entry& entry) {
    return !keys.Has(entry.first) || IsImplied(entry.first, entry.second);
  });
}

int64_t Attributes::Int(Attr key) const { return ValueOrEmpty<int64_t>(entries_, key); }

double Attributes::Float(Attr key) const { return ValueOrEmpty<double>(entries_, key); }

const Dims& Attributes::Ints(Attr key) const { return ValueOrEmpty<Dims>(entries_, key); }

const std::string& Attributes::String(Attr key) const {
  return ValueOrEmpty<std::string>(entries_, key);
}

const Literal& Attributes::Array(Attr key) const { return ValueOrEmpty<Literal>(entries_, key); }

bool Attributes::operator==(const Attributes& other) const { return entries_ == other.entries_; }

}  // namespace tenon
