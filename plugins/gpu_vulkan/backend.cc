#include "gpu_vulkan/backend.h"

#include "common/options.h"
#include "gpu_vulkan/probe.h"
#include "os/float_mode.h"

using namespace tenon::plugin;
using namespace tenon::plugin::vulkan;

namespace {

TenonBackend::Device Probed(std::unique_ptr<Gpu> gpu) {
  const FloatBehavior behavior = Probe(*gpu);
  SpirvTarget target = gpu->card().target;
  if (!behavior.fuses_fma) target.Set(kFusedFma, false);
  return {std::move(gpu), target, behavior.keeps_subnormals};
}

}  // namespace

void TenonBackend::Device::Describe(TenonDeviceDescription& description) const {
  tenon::plugin::vulkan::Describe(target, description);
  gpu->card().Describe(description);
  description.deviations &= ~uint64_t{TENON_DEVIATION_SUBNORMALS};
  if (!keeps_subnormals) description.deviations |= TENON_DEVIATION_SUBNORMALS;
}

TenonBackend::TenonBackend(const TenonHost& host)
    : host_(host), lapack_(host.option(&host, "lapack")) {
  const bool validates = Switch(host, "vulkan_validation", false);
  const bool stages = Switch(host, "vulkan_staging", false);
  const char* without = host.option(&host, "vulkan_without");
  const uint32_t unwanted = FeaturesNamed(without ? without : "");
  // A driver for CPUs starts threads here, whose kernels would keep the caller's rounding mode.
  const DefaultFloatMode float_mode;
  try {
    instance_.emplace(host.option(&host, "vulkan_loader"), validates);
    for (const Card& card : FindCards(*instance_, host.option(&host, "vulkan_device"), unwanted)) {
      devices_.push_back(Probed(std::make_unique<Gpu>(host, card, lapack_, stages)));
    }
  } catch (const Failure& failure) {
    why_no_devices_ = failure.what();
    devices_.clear();
  }
}

const TenonBackend::Device& TenonBackend::device(int32_t index) const {
  if (index >= 0 && index < device_count()) return devices_[index];
  throw Failure(TENON_INVALID_ARGUMENT, "there is no Vulkan device " + std::to_string(index));
}
