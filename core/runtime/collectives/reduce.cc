#include "core/runtime/collectives/reduce.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace tenon {
namespace {

// Few enough elements to stay in the first cache between the sources.
constexpr size_t kBlock = 512;

template <typename T>
struct Plain {
  using Stored = T;
  static T Widen(T x) { return x; }
};

struct BFloat16 {
  using Stored = uint16_t;
  static float Widen(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
  static uint16_t Narrow(float x) {
    const auto bits = std::bit_cast<uint32_t>(x);
    return (std::isnan(x) ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  }
};

struct Float16 {
  using Stored = uint16_t;
  static float Widen(uint16_t bits) {
    return static_cast<float>(DecodeFloat(ElementType::kF16, bits));
  }
  static uint16_t Narrow(float x) { return EncodeFloat(ElementType::kF16, x); }
};

// Integers wrap around. A NaN wins, and -0 is below +0.
template <TenonReduction kReduction, typename T>
T Combine(T a, T b) {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if constexpr (kReduction == TENON_REDUCTION_ADD) {
    return static_cast<T>(static_cast<Wide>(a) + static_cast<Wide>(b));
  } else if constexpr (kReduction == TENON_REDUCTION_MULTIPLY) {
    return static_cast<T>(static_cast<Wide>(a) * static_cast<Wide>(b));
  } else {
    bool is_below = a < b;
    if constexpr (std::is_floating_point_v<T>) {
      if (std::isunordered(a, b)) return a + b;
      is_below = is_below || (a == b && std::signbit(a));
    }
    return is_below == (kReduction == TENON_REDUCTION_MINIMUM) ? a : b;
  }
}

struct Arrays {
  std::span<const std::byte* const> sources;
  std::span<std::byte* const> destinations;
  size_t count;
};

template <typename Format, TenonReduction kReduction>
void ReduceBlocks(const Arrays& arrays) {
  using Stored = typename Format::Stored;
  std::array<decltype(Format::Widen({})), kBlock> totals;
  std::array<Stored, kBlock> narrowed;
  for (size_t start = 0; start < arrays.count; start += kBlock) {
    const size_t size = std::min(kBlock, arrays.count - start);
    const auto source = [&](size_t i) {
      return reinterpret_cast<const Stored*>(arrays.sources[i]) + start;
    };
    const Stored* first = source(0);
    const Stored* next = source(1);
    for (size_t i = 0; i < size; ++i)
      totals[i] = Combine<kReduction>(Format::Widen(first[i]), Format::Widen(next[i]));
    for (size_t k = 2; k < arrays.sources.size(); ++k) {
      next = source(k);
      for (size_t i = 0; i < size; ++i)
        totals[i] = Combine<kReduction>(totals[i], Format::Widen(next[i]));
    }
    const void* block = totals.data();
    if constexpr (requires { Format::Narrow(0); }) {
      std::transform(totals.begin(), totals.begin() + size, narrowed.begin(), Format::Narrow);
      block = narrowed.data();
    }
    for (std::byte* destination : arrays.destinations) {
      std::memcpy(destination + start * sizeof(Stored), block, size * sizeof(Stored));
    }
  }
}

template <typename Format>
void ReduceAs(TenonReduction reduction, const Arrays& arrays) {
  constexpr std::array kByReduction = {
      ReduceBlocks<Format, TENON_REDUCTION_ADD>, ReduceBlocks<Format, TENON_REDUCTION_MULTIPLY>,
      ReduceBlocks<Format, TENON_REDUCTION_MINIMUM>, ReduceBlocks<Format, TENON_REDUCTION_MAXIMUM>};
  kByReduction[reduction](arrays);
}

}  // namespace

void ReduceArrays(ElementType type, TenonReduction reduction,
                  std::span<const std::byte* const> sources,
                  std::span<std::byte* const> destinations, size_t count) {
  const Arrays arrays = {sources, destinations, count};
  switch (type) {
    case ElementType::kI8:
      return ReduceAs<Plain<int8_t>>(reduction, arrays);
    case ElementType::kI16:
      return ReduceAs<Plain<int16_t>>(reduction, arrays);
    case ElementType::kI32:
      return ReduceAs<Plain<int32_t>>(reduction, arrays);
    case ElementType::kI64:
      return ReduceAs<Plain<int64_t>>(reduction, arrays);
    case ElementType::kU8:
      return ReduceAs<Plain<uint8_t>>(reduction, arrays);
    case ElementType::kU16:
      return ReduceAs<Plain<uint16_t>>(reduction, arrays);
    case ElementType::kU32:
      return ReduceAs<Plain<uint32_t>>(reduction, arrays);
    case ElementType::kU64:
      return ReduceAs<Plain<uint64_t>>(reduction, arrays);
    case ElementType::kF16:
      return ReduceAs<Float16>(reduction, arrays);
    case ElementType::kBF16:
      return ReduceAs<BFloat16>(reduction, arrays);
    case ElementType::kF32:
      return ReduceAs<Plain<float>>(reduction, arrays);
    default:
      return ReduceAs<Plain<double>>(reduction, arrays);  // The passes leave no other type.
  }
}

}  // namespace tenon
