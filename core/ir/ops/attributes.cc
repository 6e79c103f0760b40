#include "core/ir/ops/attributes.h"

#include <algorithm>

namespace tenon {
namespace {

template <typename T>
const T& ValueOrEmpty(const std::vector<Attributes::Entry>& entries, Attr key) {
  for (const auto& [entry_key, value] : entries) {
    if (entry_key == key && std::holds_alternative<T>(value)) return std::get<T>(value);
  }
  static const T* const kEmpty = new T();
  return *kEmpty;
}

}  // namespace

const char* AttrName(Attr key) {
  static constexpr const char* kNames[] = {
#define TENON_ATTRIBUTE_NAME(enumerator, name) name,
      TENON_ATTRIBUTES(TENON_ATTRIBUTE_NAME)
#undef TENON_ATTRIBUTE_NAME
  };
  return kNames[static_cast<int>(key)];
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

int64_t Attributes::Int(Attr key) const { return ValueOrEmpty<int64_t>(entries_, key); }

double Attributes::Float(Attr key) const { return ValueOrEmpty<double>(entries_, key); }

const Dims& Attributes::Ints(Attr key) const { return ValueOrEmpty<Dims>(entries_, key); }

const std::string& Attributes::String(Attr key) const {
  return ValueOrEmpty<std::string>(entries_, key);
}

const Literal& Attributes::Array(Attr key) const { return ValueOrEmpty<Literal>(entries_, key); }

bool Attributes::operator==(const Attributes& other) const { return entries_ == other.entries_; }

}  // namespace tenon
