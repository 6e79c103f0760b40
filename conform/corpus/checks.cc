#include "conform/corpus/checks.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "conform/programs/format.h"

namespace tenon::test {
namespace {

using reference::Array;
using reference::Complex;
using reference::Real;

constexpr Real kUnitsOfRounding = 4;

bool AreSame(Real a, Real b) { return a == b || (std::isnan(a) && std::isnan(b)); }
bool AreSame(Complex a, Complex b) {
  return AreSame(a.real(), b.real()) && AreSame(a.imag(), b.imag());
}
bool IsFinite(Complex z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); }

uint64_t UlpsBetween(ElementType type, Real a, Real b) {
  const uint64_t x = reference::ToBits(type, {.number = std::abs(a)});
  const uint64_t y = reference::ToBits(type, {.number = std::abs(b)});
  return std::signbit(a) != std::signbit(b) ? x + y : std::max(x, y) - std::min(x, y);
}

bool Passes(const Check& check, Real actual, Real expected) {
  if (AreSame(actual, expected)) return true;
  if (!std::isfinite(actual) || !std::isfinite(expected)) return false;
  const ElementType type = ComponentType(check.expected.shape().type);
  return std::abs(actual - expected) <= check.max_difference ||
         UlpsBetween(type, actual, expected) <= check.max_ulps;
}

}  // namespace

std::string Mismatch(const Check& check, const Literal& actual) {
  const Shape& shape = check.expected.shape();
  if (actual.shape() != shape) {
    return absl::StrCat("got ", ToString(actual.shape()), ", not ", ToString(shape));
  }
  const Array got = reference::ToArray(actual);
  const Array wanted = reference::ToArray(check.expected);
  for (size_t i = 0; i < got.elements.size(); ++i) {
    const reference::Scalar& a = got.elements[i];
    const reference::Scalar& b = wanted.elements[i];
    if (a.integer != b.integer || !Passes(check, a.number.real(), b.number.real()) ||
        !Passes(check, a.number.imag(), b.number.imag())) {
      return DescribeMismatch(got, wanted, i);
    }
  }
  return "";
}

bool IsAsAccurate(const Check& check, const Literal& actual, const Array& precise) {
  const ElementType type = ComponentType(actual.shape().type);
  if (!IsFloat(type) || actual.shape() != check.expected.shape()) return false;
  const Array got = reference::ToArray(actual);
  const Array wanted = reference::ToArray(check.expected);
  Real our_error = 0;
  Real their_error = 0;
  Real size = 0;
  for (size_t i = 0; i < got.elements.size(); ++i) {
    const Complex ours = got.elements[i].number;
    const Complex theirs = wanted.elements[i].number;
    const Complex exact = precise.elements[i].number;
    if (!IsFinite(ours) || !IsFinite(exact)) {
      if (!AreSame(ours, theirs)) return false;
      continue;
    }
    our_error += std::norm(ours - exact);
    if (IsFinite(theirs)) their_error += std::norm(theirs - exact);
    size += std::norm(exact);
  }
  const Real unit = std::ldexp(Real{1}, -FormatOf(type).mantissa_bits - 1);
  // Rounding does not explain the loss of over half the bits. The reference evaluates the program
  // as Tenon read it, so it would excuse a misreading.
  if (their_error > unit * size) return false;
  return std::sqrt(our_error) <= std::sqrt(their_error) + kUnitsOfRounding * unit * std::sqrt(size);
}

}  // namespace tenon::test
