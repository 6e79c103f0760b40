// The plugin's state: its devices, or why it has none.
#pragma once

#include <optional>

#include "gpu_vulkan/device/gpu.h"

struct TenonBackend {
 public:
  struct Device {
    void Describe(TenonDeviceDescription& description) const;

    std::unique_ptr<tenon::plugin::vulkan::Gpu> gpu;
    tenon::plugin::vulkan::SpirvTarget target;
    bool keeps_subnormals = false;
  };

  explicit TenonBackend(const TenonHost& host);

  const TenonHost& host() const { return host_; }
  tenon::plugin::Lapack& lapack() { return lapack_; }
  int32_t device_count() const { return static_cast<int32_t>(devices_.size()); }
  const Device& device(int32_t index) const;
  const std::string& why_no_devices() const { return why_no_devices_; }
  // Only with a device.
  tenon::plugin::vulkan::Instance& instance() { return *instance_; }

 private:
  const TenonHost& host_;
  tenon::plugin::Lapack lapack_;
  std::optional<tenon::plugin::vulkan::Instance> instance_;
  std::vector<Device> devices_;
  std::string why_no_devices_;
};
