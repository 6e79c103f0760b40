#include "conform/suite/values.h"

#include <cmath>

#include "absl/strings/str_format.h"
#include "conform/random/random.h"
#include "core/kernel/ir/fold.h"

namespace tenon::test {

Words EdgeValues(ElementType type) {
  if (type == ElementType::kBool) return {0, 1};
  const int width = BitWidth(type);
  const uint64_t top = uint64_t{1} << (width - 1);
  Words values = AnyValues(type, 5, 0);
  if (IsInteger(type)) {
    // The last but one is just past a tie of f32, which rounding it to f64 first would hide.
    for (const uint64_t bits : Words{0, 1, 2, 7, ~0ULL, ~6ULL, top, top - 1, width - 1ULL,
                                     width / 2ULL, 0x4000004000000001, 0x1000001}) {
      values.push_back(TruncateBits(type, bits));
    }
    return values;
  }
  const int digits = FormatOf(type).mantissa_bits;
  const double unit = std::ldexp(1, -digits);
  for (const double x :
       {0.0,       -0.0,       0.5,  -0.5, 1.0,          1 + unit,         1 - unit,
        -1.0,      2.5,        3.0,  -7.5, 0.1,          200.75,           -30000.5,
        4e9,       -1e18,      1e19, 1e30, 1 / unit + 1, 0.5 / unit + 0.5, HUGE_VAL,
        -HUGE_VAL, double{NAN}}) {
    values.push_back(EncodeFloat(type, x));
  }
  const uint64_t least_normal = uint64_t{1} << digits;
  values.insert(values.end(),
                {1, top + 7, least_normal - 1, least_normal, EncodeFloat(type, HUGE_VAL) - 1});
  return values;
}

Words AnyValues(ElementType type, size_t count, uint64_t seed) {
  Random random(seed);
  Words values(count);
  for (uint64_t& bits : values) {
    const uint64_t any = random.Below(INT64_MAX) * 0x9e3779b97f4a7c15;
    bits = IsFloat(type) ? EncodeFloat(type, random.Between(-1000000, 1000000) / 77777.0)
                         : TruncateBits(type, any);
  }
  return values;
}

std::string DescribeBits(ElementType type, uint64_t bits) {
  if (IsFloat(type)) return absl::StrFormat("%.9g (%#x)", DecodeFloat(type, bits), bits);
  return IsSigned(type) ? absl::StrCat(SignedValue(type, bits)) : absl::StrCat(bits);
}

}  // namespace tenon::test
