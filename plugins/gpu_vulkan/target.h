// What SPIR-V for a device may rely on. A target's name spells it out, as in "subgroup32+f64+fma".
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "c_api/tenon_types.h"

namespace tenon::plugin::vulkan {

inline constexpr int kMaxGroupSize = 256;
inline constexpr int kLeastSharedBytes = 32 << 10;

// Code that assumes fewer of these runs on a device that has more.
enum Feature : uint32_t {
  kF64 = 1 << 0,
  kFusedFma = 1 << 1,
  kExactDivision = 1 << 2,  // And square root.
  kNarrowAccess = 1 << 3,   // Loads and stores of 8 and 16 bits.
  kAtomic64 = 1 << 4,
  kAtomicFloatAdd = 1 << 5,
  kLongLoops = 1 << 6,
  // The execution mode that keeps subnormals, for floats of 16, 32 and 64 bits.
  kSubnormalModes = 7 << 7,
  // Those for nearest-even rounding, NaN, infinity and signed zero, for the same three.
  kIeeeModes = 7 << 10,
};

inline constexpr uint32_t kFloatWidths[] = {16, 32, 64};

// The part of kSubnormalModes or kIeeeModes that is about one width.
constexpr Feature OfWidth(Feature modes, uint32_t width) {
  return static_cast<Feature>(width / 16 << std::countr_zero(uint32_t{modes}));
}

struct SpirvTarget {
  int subgroup_size = 0;
  uint32_t features = 0;

  bool has(Feature feature) const { return (features & feature) == feature; }
  // For each float type whose arithmetic is the device's own. Kernels have no f16.
  bool Keeps(Feature modes) const {
    return has(OfWidth(modes, 32)) && (has(OfWidth(modes, 64)) || !has(kF64));
  }
  void Set(Feature feature, bool is_present) {
    features = is_present ? features | feature : features & ~feature;
  }
  bool RunsOn(const SpirvTarget& device) const {
    return subgroup_size == device.subgroup_size && (features & ~device.features) == 0;
  }
  std::string name() const;
};

// The features in a list such as "f64+fma".
uint32_t FeaturesNamed(std::string_view list);
SpirvTarget TargetNamed(std::string_view name);

// With the figures of a middling discrete GPU.
void Describe(const SpirvTarget& target, TenonDeviceDescription& description);

}  // namespace tenon::plugin::vulkan
