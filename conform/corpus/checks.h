// The comparisons of StableHLO's check dialect.
#pragma once

#include <string>

#include "core/reference/array.h"

namespace tenon::test {

struct Check {
  Literal expected;
  // An element passes if it is equal, or within either of these. NaN equals NaN.
  double max_difference = 0;
  uint64_t max_ulps = 0;
};

// Describes the first element that fails, if any does.
std::string Mismatch(const Check& check, const Literal& actual);

// Whether `actual` is, norm-wise, no farther from `precise` than the expected floats are, but for a
// few units of rounding.
bool IsAsAccurate(const Check& check, const Literal& actual, const reference::Array& precise);

}  // namespace tenon::test
