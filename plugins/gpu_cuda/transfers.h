// Copies to, from and between devices, on streams of their own so that they overlap kernels.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "c_api/tenon_plugin.h"
#include "gpu_cuda/context.h"

namespace tenon::plugin::cuda {

// Each copy is done when its call returns, and waits for no other work.
class Transfers {
 public:
  Transfers(const TenonHost& host, const Context& context);
  ~Transfers();

  void Write(const void* source, CUdeviceptr destination, uint64_t size);
  void Read(CUdeviceptr source, void* destination, uint64_t size);
  // From this device to that of `peer`, which may be the same.
  void Copy(CUdeviceptr source, const Context& peer, CUdeviceptr destination, uint64_t size);

 private:
  struct Lane;

  template <typename Use>
  void WithLane(const char* action, const Use& use);

  const TenonHost& host_;
  const Context& context_;
  const Driver& driver_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Lane>> idle_lanes_;
};

}  // namespace tenon::plugin::cuda
