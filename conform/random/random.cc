#include "conform/random/random.h"

#include <algorithm>
#include <cmath>

namespace tenon::test {
namespace {

int64_t PartCount(const Shape& shape) { return shape.elements() * (IsComplex(shape.type) ? 2 : 1); }

}  // namespace

Dims Random::Shuffled(Dims values) {
  for (int64_t i = std::ssize(values); i > 1; --i) std::swap(values[i - 1], values[Below(i)]);
  return values;
}

Dims Random::Subset(const Dims& values) {
  Dims subset;
  for (const int64_t value : values) {
    if (OneIn(2)) subset.push_back(value);
  }
  return subset;
}

Dims Random::Axes(int64_t count, int64_t rank) {
  Dims axes = Shuffled(Sequence(rank));
  axes.resize(count);
  std::ranges::sort(axes);
  return axes;
}

int64_t Random::Size(int64_t limit) {
  if (limit <= 1) return 1;
  if (OneIn(2)) return Between(1, limit);
  const int64_t power = int64_t{1} << std::max<int64_t>(0, std::ilogb(limit) - Below(3));
  return std::clamp<int64_t>(power + From({-1, 0, 0, 0, 1}), 1, limit);
}

Dims Random::Sizes(int64_t rank, int64_t limit) {
  Dims sizes;
  for (int64_t left = rank; left > 0; --left) {
    const auto share = static_cast<int64_t>(2 * std::pow(limit, 1.0 / left));
    sizes.push_back(Size(std::min(limit, left > 1 && OneIn(4) ? 4 : share)));
    limit /= sizes.back();
  }
  return Shuffled(sizes);
}

Dims Random::Factors(int64_t elements) {
  if (elements == 0) return Shuffled(Join({0}, Sizes(Below(3), 8)));
  Dims factors(Between(elements == 1 ? 0 : 1, 4), 1);
  for (int64_t divisor = 2; elements > 1; ++divisor) {
    for (; elements % divisor == 0; elements /= divisor) {
      factors[Below(std::ssize(factors))] *= divisor;
    }
  }
  return factors;
}

Literal Random::Integers(const Shape& shape, int64_t low, int64_t high) {
  if (!IsSigned(shape.type) && !IsFloat(ComponentType(shape.type))) low = std::max<int64_t>(low, 0);
  if (shape.type == ElementType::kBool) high = 1;
  std::vector<int64_t> values(PartCount(shape));
  for (int64_t& value : values) value = Between(low, high);
  return Literal::FromInts(shape, values);
}

Literal Random::Anything(const Shape& shape) {
  if (shape.type == ElementType::kBool) return Integers(shape, 0, 1);
  const bool has_extremes = OneIn(2);
  if (IsInteger(shape.type)) {
    const auto lowest = static_cast<int64_t>(~uint64_t{0} << (BitWidth(shape.type) - 1));
    std::vector<int64_t> values(shape.elements());
    for (int64_t& value : values) {
      value = has_extremes && OneIn(8) ? From<int64_t>({0, -1, lowest, ~lowest})
                                       : static_cast<int64_t>(engine_()) >> Below(64);
    }
    return Literal::FromInts(shape, values);
  }
  std::vector<double> values(PartCount(shape));
  for (double& value : values) {
    value = has_extremes && OneIn(16)
                ? From<double>({0.0, -0.0, HUGE_VAL, -HUGE_VAL, NAN, 1e30, -3e9, 1e-40})
                : Between(-1000000, 1000000) / 77777.0;
  }
  return Literal::FromDoubles(shape, values);
}

}  // namespace tenon::test
