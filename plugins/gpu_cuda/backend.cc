#include "gpu_cuda/backend.h"

#include "common/options.h"
#include "gpu_cuda/target.h"

using namespace tenon::plugin;
using namespace tenon::plugin::cuda;

namespace {

Settings ReadSettings(const TenonHost& host) {
  const bool waits = Switch(host, "cuda_blocking", false);
  return {.uses_graphs = Switch(host, "cuda_graphs", true) && !waits,
          .waits_for_each_command = waits,
          .uses_peer_access = Switch(host, "cuda_peer_access", true)};
}

}  // namespace

TenonBackend::TenonBackend(const TenonHost& host)
    : host_(host),
      settings_(ReadSettings(host)),
      libraries_{Lapack(host.option(&host, "lapack")), LazyBlas(host, driver_)} {
  try {
    FindDevices();
  } catch (const Failure& failure) {
    devices_.clear();
    why_no_devices_ = failure.what();
  }
}

TenonBackend::~TenonBackend() {
  for (Device& device : devices_) {
    if (!device.gpu) continue;
    const Context::Scope scope(*device.context, std::nothrow);
    device.gpu.reset();
  }
}

void TenonBackend::FindDevices() {
  const Driver& driver = driver_.emplace(host_.option(&host_, "cuda_driver"));
  int count = 0;
  driver.Check(driver.cuDeviceGetCount(&count), "count the devices");
  why_no_devices_ = "NVIDIA's driver finds no GPU";
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    const Card card(driver, ordinal);
    if (TargetFor(card.Capability())) {
      devices_.emplace_back(card);
    } else {
      why_no_devices_ =
          card.Name() + " is sm_" + std::to_string(card.Capability()) + ", but sm_75 is needed";
    }
  }
}

TenonBackend::Device& TenonBackend::DeviceAt(int32_t device) {
  if (device >= 0 && device < device_count()) return devices_[device];
  throw Failure(TENON_INVALID_ARGUMENT, "there is no GPU " + std::to_string(device));
}

Gpu& TenonBackend::gpu(int32_t device) {
  Device& found = DeviceAt(device);
  const std::lock_guard lock(found.mutex);
  if (found.gpu) return *found.gpu;
  if (!found.context) found.context = std::make_unique<Context>(found.card);
  const Context::Scope scope(*found.context);
  found.gpu = std::make_unique<Gpu>(host_, *found.context, libraries_, settings_);
  return *found.gpu;
}

std::vector<Gpu*> TenonBackend::GpusInUse() {
  std::vector<Gpu*> gpus;
  for (Device& device : devices_) {
    const std::lock_guard lock(device.mutex);
    if (device.gpu) gpus.push_back(device.gpu.get());
  }
  return gpus;
}
