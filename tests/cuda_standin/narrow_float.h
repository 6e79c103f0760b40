// The 16-bit float formats and TF32, converted without branches so that loops vectorise.
#pragma once

#include <bit>
#include <cstdint>

namespace cuda_standin {

inline constexpr uint32_t kNarrowNaN = 0x7FFF;

inline float FromBFloat(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

inline uint32_t ToBFloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return value != value ? kNarrowNaN : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

inline float FromHalf(uint32_t bits) {
  const uint32_t magnitude = bits & 0x7FFF;
  const auto subnormal =
      std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
  const uint32_t normal = (magnitude << 13) + ((magnitude >= 0x7C00 ? 224 : 112) << 23);
  return std::bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
}

inline uint32_t ToHalf(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  // The last place of 0.5 is worth 2^-24, as is that of a subnormal half.
  const uint32_t subnormal =
      std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000;
  const uint32_t normal = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  const uint32_t result = magnitude < (113 << 23) ? subnormal : normal < 0x7C00 ? normal : 0x7C00;
  return value != value ? kNarrowNaN : result | (bits >> 16 & 0x8000);
}

// Keeps ten bits of fraction; ties go away from zero.
inline float RoundToTf32(float value) {
  const auto rounded = std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1FFFU);
  return value != value ? value : rounded;
}

}  // namespace cuda_standin
