#include "core/target/accuracy.h"

#include <cmath>

namespace tenon {
namespace {

int64_t NextPrime(int64_t number) {
  for (int64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return NextPrime(number + 1);
  }
  return number;
}

}  // namespace

// A row reduction is vectorised within each result, and so copes with far more than a column one.
int64_t PartsForShortChains(int64_t size, int64_t results, bool reduces_last_axis) {
  if (reduces_last_axis || results == 1) {
    return size >= (results < 8 ? 4 : 16) * kMaxF32Terms ? size / kMaxF32Terms : 1;
  }
  return size >= (results <= 512 ? 2048 : 32768) ? size / 512 : 1;
}

int64_t ScatteredBlockSize(int64_t terms) {
  return NextPrime(static_cast<int64_t>(std::sqrt(terms)));
}

}  // namespace tenon
