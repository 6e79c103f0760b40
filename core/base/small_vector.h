// A vector for the short lists that a compiler makes by the million.
#pragma once

#include <algorithm>
#include <compare>
#include <concepts>
#include <cstddef>
#include <vector>

// A move copies unused room along with the items, which GCC takes for a read of it.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include "absl/container/inlined_vector.h"

namespace tenon {

// Enough for the usual rank, two operands or one shape.
template <typename T>
inline constexpr size_t kInlineCount = sizeof(T) <= 8 ? 4 : (sizeof(T) <= 24 ? 2 : 1);

// Holds its first few items in itself, with no allocation. So a pointer to an item, unlike one into
// a std::vector, does not survive a move of the list. The two convert to each other by copying.
template <typename T>
class SmallVector : public absl::InlinedVector<T, kInlineCount<T>> {
 public:
  using absl::InlinedVector<T, kInlineCount<T>>::InlinedVector;

  SmallVector() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  SmallVector(const std::vector<T>& items) : SmallVector(items.begin(), items.end()) {}
  operator std::vector<T>() const { return std::vector<T>(this->begin(), this->end()); }
  // NOLINTEND(google-explicit-constructor)

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }
  friend std::strong_ordering operator<=>(const SmallVector& a, const SmallVector& b)
    requires std::three_way_comparable<T>
  {
    return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end());
  }
};

// A std::vector or a SmallVector.
template <typename List, typename T = typename List::value_type>
concept AnyVector = std::same_as<List, std::vector<T>> || std::same_as<List, SmallVector<T>>;

template <typename T, typename Predicate>
void EraseIf(SmallVector<T>& items, const Predicate& predicate) {
  items.erase(std::remove_if(items.begin(), items.end(), predicate), items.end());
}

}  // namespace tenon

#pragma GCC diagnostic pop
