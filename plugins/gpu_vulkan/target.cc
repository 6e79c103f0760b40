#include "gpu_vulkan/target.h"

#include <algorithm>
#include <cstdio>
#include <utility>
#include <vector>

#include "common/failure.h"

namespace tenon::plugin::vulkan {
namespace {

// "denorm" stands for all widths, "denorm-16" for all but that one, and "denorm32" for one alone.
// The longer sets come first.
const std::vector<std::pair<std::string, uint32_t>>& FeatureNames() {
  static const auto* const names = [] {
    auto* list = new std::vector<std::pair<std::string, uint32_t>>{
        {"f64", kF64},           {"fma", kFusedFma},
        {"div", kExactDivision}, {"narrow", kNarrowAccess},
        {"atomic64", kAtomic64}, {"fadd", kAtomicFloatAdd}};
    for (const auto& [name, modes] : {std::pair("denorm", kSubnormalModes), {"ieee", kIeeeModes}}) {
      list->emplace_back(name, modes);
      for (const uint32_t width : kFloatWidths)
        list->emplace_back(name + ("-" + std::to_string(width)), modes & ~OfWidth(modes, width));
      for (const uint32_t width : kFloatWidths)
        list->emplace_back(name + std::to_string(width), OfWidth(modes, width));
    }
    list->emplace_back("loops", kLongLoops);
    return list;
  }();
  return *names;
}

constexpr TenonType kKernelTypes[] = {
    TENON_TYPE_BOOL, TENON_TYPE_I8,  TENON_TYPE_I16, TENON_TYPE_I32, TENON_TYPE_I64,
    TENON_TYPE_U8,   TENON_TYPE_U16, TENON_TYPE_U32, TENON_TYPE_U64, TENON_TYPE_F32};

// Lavapipe allows 65,535, but also counts the trip on which a loop ends.
constexpr int64_t kSureLoopTrips = 32000;

std::string Spell(uint32_t features) {
  std::string text;
  for (const auto& [name, set] : FeatureNames()) {
    if ((features & set) != set) continue;
    text += "+" + name;
    features &= ~set;
  }
  return text;
}

}  // namespace

std::string SpirvTarget::name() const {
  return "subgroup" + std::to_string(subgroup_size) + Spell(features);
}

uint32_t FeaturesNamed(std::string_view list) {
  uint32_t features = 0;
  while (!list.empty()) {
    const std::string_view word = list.substr(0, list.find('+'));
    list.remove_prefix(std::min(list.size(), word.size() + 1));
    const auto found =
        std::ranges::find_if(FeatureNames(), [&](const auto& each) { return each.first == word; });
    if (found == FeatureNames().end()) {
      throw Failure(TENON_NOT_FOUND, "no Vulkan feature is named '" + std::string(word) +
                                         "'; there are " + Spell(~0U).substr(1));
    }
    features |= found->second;
  }
  return features;
}

SpirvTarget TargetNamed(std::string_view name) {
  const std::string_view first = name.substr(0, name.find('+'));
  for (int size = 4; size <= 128; size *= 2) {
    if (first != SpirvTarget{size}.name()) continue;
    return {size, FeaturesNamed(name.substr(std::min(name.size(), first.size() + 1)))};
  }
  throw Failure(TENON_NOT_FOUND, "no Vulkan target is named '" + std::string(name) +
                                     "'; a name is subgroup4, subgroup8, ... or subgroup128, "
                                     "followed by any of " +
                                     Spell(~0U));
}

void Describe(const SpirvTarget& target, TenonDeviceDescription& description) {
  const std::string name = target.name();
  if (name.size() >= sizeof description.target)
    throw Failure(TENON_INVALID_ARGUMENT, "the name of the target " + name + " is too long");
  std::snprintf(description.name, sizeof description.name, "Vulkan %s", name.c_str());
  std::snprintf(description.target, sizeof description.target, "%s", name.c_str());
  std::snprintf(description.fingerprint, sizeof description.fingerprint, "%s %s", TENON_VERSION,
                name.c_str());
  for (const TenonType type : kKernelTypes) description.element_types |= uint64_t{1} << type;
  if (target.has(kF64)) description.element_types |= uint64_t{1} << TENON_TYPE_F64;
  description.memory_bytes = uint64_t{8} << 30;
  description.flops_per_second = 1.5e13;
  description.bytes_per_second = 4e11;
  description.parallel_units = 48;
  description.vector_bytes = 16;
  description.vector_registers = 32;
  description.has_fast_fma = target.has(kFusedFma);
  description.cache_bytes = 32 << 10;
  description.subgroup_size = target.subgroup_size;
  description.max_group_size = kMaxGroupSize;
  description.shared_bytes = kLeastSharedBytes;
  description.max_loop_trips = target.has(kLongLoops) ? 0 : kSureLoopTrips;
  description.deviations = (target.Keeps(kSubnormalModes) ? 0 : TENON_DEVIATION_SUBNORMALS) |
                           (target.Keeps(kIeeeModes) ? 0 : TENON_DEVIATION_SPECIAL_VALUES);
}

}  // namespace tenon::plugin::vulkan
