// The random choices of one test case.
#pragma once

#include <random>
#include <vector>

#include "core/ir/literal.h"

namespace tenon::test {

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  int64_t Between(int64_t low, int64_t high) { return low + engine_() % (high - low + 1); }
  int64_t Below(int64_t limit) { return Between(0, limit - 1); }
  bool OneIn(int64_t count) { return Below(count) == 0; }
  template <AnyVector List>
  typename List::value_type From(const List& options) {
    return options[Below(std::ssize(options))];
  }
  template <typename T>
  T From(std::initializer_list<T> options) {
    return options.begin()[Below(std::ssize(options))];
  }

  Dims Shuffled(Dims values);
  Dims Subset(const Dims& values);  // In their order.
  // `count` of the axes below `rank`, ascending.
  Dims Axes(int64_t count, int64_t rank);

  // At most `limit`, and often near a multiple of a vector's width.
  int64_t Size(int64_t limit);
  // Sizes whose product is at most `limit`, and usually not far below.
  Dims Sizes(int64_t rank, int64_t limit);
  // Sizes whose product is `elements`.
  Dims Factors(int64_t elements);

  Literal Integers(const Shape& shape, int64_t low, int64_t high);
  // Fractions, large numbers and now and then extremes, infinities and NaNs.
  Literal Anything(const Shape& shape);

 private:
  std::mt19937_64 engine_;
};

}  // namespace tenon::test
