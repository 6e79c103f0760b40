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

Attributes::Attributes(std::initializer_list<Entry> entries) {
  if (entries.size() > 0) OwnEntries().reserve(entries.size());
  for (const auto& [key, value] : entries) Set(key, value);
}

const std::vector<Attributes::Entry>& Attributes::entries() const {
  static const auto* const kNone = new std::vector<Entry>;
  return entries_ != nullptr ? *entries_ : *kNone;
}

std::vector<Attributes::Entry>& Attributes::OwnEntries() {
  if (entries_.use_count() != 1) {
    constexpr size_t kLikelyAdditions = 2;
    auto own = std::make_shared<std::vector<Entry>>();
    own->reserve(entries().size() + (entries_ != nullptr ? kLikelyAdditions : 0));
    own->assign(entries().begin(), entries().end());
    entries_ = std::move(own);
  }
  return *entries_;
}

void Attributes::Set(Attr key, AttrValue value) {
  std::vector<Entry>& own = OwnEntries();
  const auto place = std::ranges::lower_bound(own, key, {}, &Entry::first);
  if (place != own.end() && place->first == key) {
    place->second = std::move(value);
  } else {
    own.emplace(place, key, std::move(value));
  }
}

bool Attributes::Has(Attr key) const {
  return std::ranges::binary_search(entries(), key, {}, &Entry::first);
}

void Attributes::KeepOnly(AttrSet keys) {
  const auto is_dropped = [&](const Entry& entry) {
    return !keys.Has(entry.first) || IsImplied(entry.first, entry.second);
  };
  if (std::ranges::any_of(entries(), is_dropped)) std::erase_if(OwnEntries(), is_dropped);
}

int64_t Attributes::Int(Attr key) const { return ValueOrEmpty<int64_t>(entries(), key); }

double Attributes::Float(Attr key) const { return ValueOrEmpty<double>(entries(), key); }

const Dims& Attributes::Ints(Attr key) const { return ValueOrEmpty<Dims>(entries(), key); }

const std::string& Attributes::String(Attr key) const {
  return ValueOrEmpty<std::string>(entries(), key);
}

const Literal& Attributes::Array(Attr key) const { return ValueOrEmpty<Literal>(entries(), key); }

bool Attributes::operator==(const Attributes& other) const {
  return entries_ == other.entries_ || entries() == other.entries();
}

}  // namespace tenon
