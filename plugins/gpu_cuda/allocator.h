// Device memory, from a stream-ordered pool that grows on demand.
#pragma once

#include <atomic>

#include "c_api/tenon_plugin.h"
#include "gpu_cuda/context.h"

struct TenonMemory {
  int32_t device;
  uint64_t size;
  CUdeviceptr address = 0;
};

namespace tenon::plugin::cuda {

inline CUdeviceptr AddressOf(const TenonBinding& range) {
  return range.memory ? range.memory->address + range.offset : 0;
}

// Every call needs the context to be current, as do those of the device's other parts.
class Allocator {
 public:
  Allocator(const Context& context, CUstream compute);

  // The memory is at once fit for any stream.
  CUdeviceptr Allocate(uint64_t size);
  // Takes effect after the work that is on the compute stream.
  void Free(CUdeviceptr address, uint64_t size);
  // Lets `peer`, which must be able to, reach this memory directly.
  void ShareWith(const Card& peer);

 private:
  CUresult TryAllocate(CUdeviceptr& address, uint64_t size);
  void SettleFrees();

  const Context& context_;
  const Driver& driver_;
  CUstream compute_;
  Owned<CUstream> stream_;    // Holds allocations alone, so that they wait for no kernel.
  Owned<CUmemoryPool> pool_;  // Null on the virtual GPUs that have no pools.
  const uint64_t max_unsettled_bytes_;
  std::atomic<uint64_t> unsettled_bytes_ = 0;  // Freed, but perhaps behind running kernels.
};

}  // namespace tenon::plugin::cuda
