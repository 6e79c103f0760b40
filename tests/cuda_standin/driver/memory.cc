// Device and pinned memory, and who may access it when.
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "driver/state.h"
#include "sibling.h"

namespace cuda_standin {
namespace {

// Each allocation has a window of addresses to itself, for ever. The windows lie where a host
// cannot map memory, and an allocation starts at no more than the promised alignment.
constexpr int kWindowBits = 36;
constexpr CUdeviceptr kFirstWindow = CUdeviceptr{1} << 57;
constexpr size_t kAlignment = 256;

CUdeviceptr BaseOf(CUdeviceptr address) {
  return (address >> kWindowBits << kWindowBits) + kAlignment;
}

std::byte* HostPointer(uintptr_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

ptx::Region PinnedRegion(uintptr_t address) {
  const auto& pinned = Global<Memory>().pinned;
  auto entry = pinned.upper_bound(address);
  if (entry == pinned.begin()) return {};
  --entry;
  return {entry->first, entry->second.bytes, HostPointer(entry->first)};
}

// Pools give up what they hold in reserve before an allocation fails.
void Charge(Context& context, size_t bytes) {
  const auto fits = [&] { return bytes <= Global<Machine>().memory_bytes - context.bytes_in_use; };
  for (const auto& [handle, pool] : Global<Pools>().live) {
    if (pool->context == &context && !fits()) pool->TrimTo(0);
  }
  Require(fits(), CUDA_ERROR_OUT_OF_MEMORY);
  context.bytes_in_use += bytes;
}

void ChargePool(Pool& pool, size_t bytes) {
  Require(pool.limit == 0 || bytes <= pool.limit - pool.used, CUDA_ERROR_OUT_OF_MEMORY);
  if (bytes > pool.reserved - pool.used) {
    pool.TrimTo(0);
    Charge(*pool.context, bytes);
    pool.reserved += bytes;
  }
  pool.used += bytes;
  pool.used_high = std::max(pool.used_high, pool.used);
  pool.reserved_high = std::max(pool.reserved_high, pool.reserved);
}

void* AllocatePinned(size_t bytes) {
  const Context& context = CurrentContext();
  RequireSafeDuringCapture();
  if (bytes == 0) return nullptr;
  void* memory = nullptr;
  Require(posix_memalign(&memory, kAlignment, bytes) == 0, CUDA_ERROR_OUT_OF_MEMORY);
  Global<Memory>().pinned[reinterpret_cast<uintptr_t>(memory)] = {&context, bytes, false};
  return std::memset(memory, kPoison, bytes);
}

// Does not wait for the device, since no document promises that.
void Unpin(uintptr_t address, bool registered) {
  auto& pinned = Global<Memory>().pinned;
  const auto entry = pinned.find(address);
  Require(entry != pinned.end() && entry->second.registered == registered,
          registered ? CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED : CUDA_ERROR_INVALID_VALUE,
          "not the start of pinned memory");
  const size_t bytes = entry->second.bytes;
  pinned.erase(entry);
  if (registered) return;
  std::memset(HostPointer(address), kPoison, bytes);
  asm volatile("" ::: "memory");  // Keeps the poison from being dropped as a dead store.
  std::free(HostPointer(address));
}

}  // namespace

bool IsDeviceAddress(CUdeviceptr address) { return address >= kFirstWindow; }

bool IsPinned(CUdeviceptr address) { return PinnedRegion(address).Holds(address, 1); }

CUdeviceptr Allocate(Context& context, size_t bytes, std::shared_ptr<Pool> pool) {
  Require(bytes < (size_t{1} << kWindowBits) - kAlignment, CUDA_ERROR_OUT_OF_MEMORY);
  if (pool) {
    ChargePool(*pool, bytes);
  } else {
    Charge(context, bytes);
  }
  static CUdeviceptr window = kFirstWindow;
  window += CUdeviceptr{1} << kWindowBits;
  Global<Memory>().device[BaseOf(window)] = {&context, bytes, nullptr, std::move(pool)};
  return BaseOf(window);
}

void Refund(const Allocation& allocation) {
  if (!allocation.pool) {
    allocation.context->bytes_in_use -= allocation.bytes;
    return;
  }
  allocation.pool->used -= allocation.bytes;
  if (allocation.pool->destroyed) allocation.pool->TrimTo(0);
}

void FreeMemoryOf(const Context& context) {
  auto& memory = Global<Memory>();
  std::erase_if(memory.device, [&](const auto& entry) {
    const Allocation& allocation = entry.second;
    if (allocation.context != &context) return false;
    if (!allocation.pool) Refund(allocation);
    return !allocation.pool || allocation.freed_at;
  });
  for (const auto& [address, pinned] : std::map(memory.pinned)) {
    if (pinned.context == &context) Unpin(address, pinned.registered);
  }
}

Allocation& AllocationHolding(CUdeviceptr address, size_t bytes, CUresult code) {
  const auto found = Global<Memory>().device.find(BaseOf(address));
  Require(found != Global<Memory>().device.end(), code, "not allocated, or already freed");
  if (!ptx::Region{found->first, found->second.bytes}.Holds(address, bytes)) {
    throw Error{code, std::to_string(bytes) + " bytes at offset " +
                          std::to_string(static_cast<int64_t>(address - found->first)) +
                          " are outside an allocation of " + std::to_string(found->second.bytes)};
  }
  return found->second;
}

Allocation& AllocationToFree(CUdeviceptr address) {
  Allocation& allocation = AllocationHolding(address, 1, CUDA_ERROR_INVALID_VALUE);
  RequireValue(address == BaseOf(address) && !allocation.of_module,
               "not the start of an allocation");
  RequireValue(!allocation.freed_at, "already freed");
  return allocation;
}

std::byte* Contents(Allocation& allocation) {
  if (!allocation.contents) {
    allocation.contents = std::make_unique_for_overwrite<std::byte[]>(allocation.bytes);
    std::memset(allocation.contents.get(), kPoison, allocation.bytes);
  }
  return allocation.contents.get();
}

ptx::Region RegionForCopy(uint64_t address, uint64_t bytes) {
  constexpr CUresult kFault = CUDA_ERROR_ILLEGAL_ADDRESS;
  if (!IsDeviceAddress(address)) {
    const ptx::Region region = PinnedRegion(address);
    Require(region.Holds(address, bytes), kFault, "neither device memory nor pinned memory");
    return region;
  }
  Allocation& allocation = AllocationHolding(address, bytes, kFault);
  Require(allocation.reached, kFault, "the use is not ordered after the allocation");
  Require(!allocation.freed_at || RunsBefore(*allocation.freed_at), kFault,
          "the use is not ordered before cuMemFreeAsync");
  return {BaseOf(address), allocation.bytes, Contents(allocation)};
}

ptx::Region RegionForKernel(uint64_t address, uint64_t bytes) {
  const ptx::Region region = RegionForCopy(address, bytes);
  if (!IsDeviceAddress(address)) return region;
  const Allocation& allocation = Global<Memory>().device.at(region.address);
  const Context& context = RunningContext();
  Require(allocation.context == &context ||
              (allocation.pool ? allocation.pool->peers.contains(&context)
                               : context.peers.contains(allocation.context)),
          CUDA_ERROR_ILLEGAL_ADDRESS, "another device's memory, without peer access");
  return region;
}

std::byte* Resolve(CUdeviceptr address, size_t bytes) {
  const ptx::Region region = RegionForKernel(address, bytes);
  return region.host + (address - region.address);
}

}  // namespace cuda_standin

using namespace cuda_standin;

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return Call(__func__, [&] {
    Context& context = CurrentContext();
    RequireSafeDuringCapture();
    RequireValue(bytes > 0, "zero bytes");
    Deref(address) = Allocate(context, bytes);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return Call(__func__, [&] {
    CurrentContext();
    if (address == 0) return;
    RequireSafeDuringCapture();
    if (const Allocation& allocation = AllocationToFree(address); !allocation.pool) {
      Synchronize(Now(*allocation.context), *allocation.context);
    }
    Refund(AllocationToFree(address));
    Global<Memory>().device.erase(address);
  });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return Call(__func__, [&] {
    const size_t bytes = Global<Machine>().memory_bytes;
    const size_t in_use = CurrentContext().bytes_in_use;
    if (free != nullptr) *free = bytes - in_use;
    if (total != nullptr) *total = bytes;
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
  return Call(__func__, [&] {
    CurrentContext();
    const Allocation& allocation = AllocationHolding(address, 1, CUDA_ERROR_NOT_FOUND);
    if (base != nullptr) *base = BaseOf(address);
    if (bytes != nullptr) *bytes = allocation.bytes;
  });
}

CUresult cuMemAllocHost(void** memory, size_t bytes) {
  return Call(__func__, [&] { Deref(memory) = AllocatePinned(bytes); });
}

CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned flags) {
  return Call(__func__, [&] {
    RequireValue((flags & ~(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP |
                            CU_MEMHOSTALLOC_WRITECOMBINED)) == 0,
                 "unknown flags");
    Deref(memory) = AllocatePinned(bytes);
  });
}

CUresult cuMemFreeHost(void* memory) {
  return Call(__func__, [&] {
    CurrentContext();
    RequireSafeDuringCapture();
    if (memory != nullptr) Unpin(reinterpret_cast<uintptr_t>(memory), false);
  });
}

CUresult cuMemHostRegister(void* memory, size_t bytes, unsigned /*flags*/) {
  return Call(__func__, [&] {
    const Context& context = CurrentContext();
    RequireSafeDuringCapture();
    RequireValue(memory != nullptr && bytes > 0, "an empty range");
    const auto address = reinterpret_cast<uintptr_t>(memory);
    const ptx::Region before = PinnedRegion(address + bytes - 1);
    Require(before.address + before.bytes <= address, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    Global<Memory>().pinned[address] = {&context, bytes, true};
  });
}

CUresult cuMemHostUnregister(void* memory) {
  return Call(__func__, [&] {
    CurrentContext();
    Unpin(reinterpret_cast<uintptr_t>(memory), true);
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* memory, unsigned flags) {
  return Call(__func__, [&] {
    CurrentContext();
    RequireValue(flags == 0 && IsPinned(reinterpret_cast<CUdeviceptr>(memory)),
                 "not pinned memory");
    Deref(address) = reinterpret_cast<CUdeviceptr>(memory);
  });
}
