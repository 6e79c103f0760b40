// Conversions between C++ containers and the pointers and counts of the two C APIs.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "abi.h"

namespace tenon::pjrt {

template <auto kDestroy>
struct Destroyer {
  void operator()(auto* handle) const { kDestroy(handle); }
};

template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<Handle, Destroyer<kDestroy>>;

template <typename Container>
List<typename Container::value_type> ListOf(const Container& container) {
  return {container.data(), container.size()};
}

template <typename T>
std::span<const T> SpanOf(List<T> list) {
  return {list.items, list.count};
}

inline std::string_view ViewOf(Text text) { return {text.items, text.count}; }

inline OwnedBytes GiveAway(std::string bytes) {
  auto* owner = new std::string(std::move(bytes));
  return {ListOf(*owner), owner, [](void* held) { delete static_cast<std::string*>(held); }};
}

inline NamedValue Named(std::string_view name, NamedValue::Kind kind, size_t count = 1) {
  return {.header = {sizeof(NamedValue)}, .name = ListOf(name), .kind = kind, .count = count};
}

}  // namespace tenon::pjrt
