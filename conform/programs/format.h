#pragma once

#include <string>

#include "absl/strings/str_format.h"
#include "core/reference/array.h"

namespace tenon::test {

// "element 3 is 1.5, not 2"
inline std::string DescribeMismatch(const reference::Array& actual,
                                    const reference::Array& expected, size_t index) {
  const auto text = [&](const reference::Array& array) {
    const reference::Scalar& value = array.elements[index];
    if (IsFloat(array.shape.type)) return absl::StrFormat("%.17g", value.number.real());
    if (!IsComplex(array.shape.type)) return absl::StrFormat("%d", value.integer);
    return absl::StrFormat("(%.17g, %.17g)", value.number.real(), value.number.imag());
  };
  return absl::StrFormat("element %d is %s, not %s", index, text(actual), text(expected));
}

}  // namespace tenon::test
