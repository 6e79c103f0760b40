// The driver and its devices, each of which is set up when it is first used.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "gpu_cuda/collectives.h"
#include "gpu_cuda/gpu.h"
#include "gpu_cuda/peer_links.h"
#include "gpu_cuda/target.h"

struct TenonBackend {
 public:
  // Succeeds without a driver too, since `compile` needs none.
  explicit TenonBackend(const TenonHost& host);
  ~TenonBackend();

  const TenonHost& host() const { return host_; }
  tenon::plugin::cuda::Libraries& libraries() { return libraries_; }
  int32_t device_count() const { return static_cast<int32_t>(devices_.size()); }
  const std::string& why_no_devices() const { return why_no_devices_; }
  const tenon::plugin::cuda::Card& card(int32_t device) { return DeviceAt(device).card; }
  tenon::plugin::cuda::Gpu& gpu(int32_t device);
  // On which to ask a library what it can do for the target. Null if no device is one.
  tenon::plugin::cuda::Gpu* GpuToAsk(const tenon::plugin::cuda::Target& target);
  const TenonClaimsExtension& claims() const { return claims_; }
  tenon::plugin::cuda::PeerLinks& links() { return links_; }
  // Null unless it has been opened.
  std::shared_ptr<const tenon::plugin::cuda::Nccl>& nccl() { return nccl_; }

 private:
  struct Device {
    explicit Device(const tenon::plugin::cuda::Card& card) : card(card) {}

    tenon::plugin::cuda::Card card;
    std::mutex mutex;  // For setting up.
    std::unique_ptr<tenon::plugin::cuda::Context> context;
    std::unique_ptr<tenon::plugin::cuda::Gpu> gpu;
  };

  void FindDevices(const std::vector<int>& chosen);
  Device& DeviceAt(int32_t device);

  const TenonHost& host_;
  const tenon::plugin::cuda::Settings settings_;
  std::optional<tenon::plugin::cuda::Driver> driver_;
  tenon::plugin::cuda::Libraries libraries_;
  const TenonClaimsExtension claims_;
  std::shared_ptr<const tenon::plugin::cuda::Nccl> nccl_;
  tenon::plugin::cuda::PeerLinks links_;
  std::deque<Device> devices_;
  std::string why_no_devices_;
};
