#include "gpu_cuda/backend.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <sstream>

#include "common/options.h"
#include "gpu_cuda/claims.h"

using namespace tenon::plugin;
using namespace tenon::plugin::cuda;

namespace {

Settings ReadSettings(const TenonHost& host) {
  const bool waits = Switch(host, "cuda_blocking", false);
  return {.uses_graphs = Switch(host, "cuda_graphs", true) && !waits,
          .captures_libraries = Switch(host, "cuda_capture", true),
          .waits_for_each_command = waits};
}

// The driver's numbers for the devices to use, in ascending order. Empty for all.
std::vector<int> ChosenOrdinals(const TenonHost& host) {
  const char* option = host.option(&host, "cuda_devices");
  std::istringstream list(option ? option : "");
  std::vector<int> ordinals;
  for (std::string word; std::getline(list, word, ',');) {
    int& ordinal = ordinals.emplace_back(-1);
    const char* end = word.data() + word.size();
    if (std::from_chars(word.data(), end, ordinal).ptr != end || ordinal < 0) {
      throw Failure(TENON_INVALID_ARGUMENT,
                    "cuda_devices must be numbers such as 0,2, not '" + list.str() + "'");
    }
  }
  std::ranges::sort(ordinals);
  return ordinals;
}

}  // namespace

TenonBackend::TenonBackend(const TenonHost& host)
    : host_(host),
      settings_(ReadSettings(host)),
      libraries_(host, driver_),
      claims_(ClaimsOf(libraries_)),
      links_(Switch(host, "cuda_peer_access", true)) {
  const std::vector<int> chosen = ChosenOrdinals(host);
  try {
    FindDevices(chosen);
  } catch (const Failure& failure) {
    devices_.clear();
    why_no_devices_ = failure.what();
  }
  std::set<std::string> targets;
  for (const Device& device : devices_) targets.insert(TargetFor(device.card.Capability())->name());
  for (const std::string& target : targets) libraries_.AddAsker(target);
}

TenonBackend::~TenonBackend() {
  for (Device& device : devices_) {
    if (!device.gpu) continue;
    const Context::Scope scope(*device.context, std::nothrow);
    device.gpu.reset();
  }
}

void TenonBackend::FindDevices(const std::vector<int>& chosen) {
  const Driver& driver = driver_.emplace(host_.option(&host_, "cuda_driver"));
  int count = 0;
  driver.Check(driver.cuDeviceGetCount(&count), "count the devices");
  why_no_devices_ = "NVIDIA's driver finds no GPU";
  if (!chosen.empty() && chosen.back() >= count) {
    throw Failure(TENON_NOT_FOUND, "GPU " + std::to_string(chosen.back()) +
                                       " was chosen, but NVIDIA's driver finds only " +
                                       std::to_string(count));
  }
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    if (!chosen.empty() && !std::ranges::binary_search(chosen, ordinal)) continue;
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

Gpu* TenonBackend::GpuToAsk(const Target& target) {
  if (devices_.empty()) return nullptr;
  const auto merit = [&](Device& device) {
    const std::lock_guard lock(device.mutex);
    return std::pair(TargetFor(device.card.Capability()) == &target, device.gpu != nullptr);
  };
  const auto best = std::ranges::max_element(devices_, {}, merit);
  return merit(*best).first ? &gpu(static_cast<int32_t>(best - devices_.begin())) : nullptr;
}
