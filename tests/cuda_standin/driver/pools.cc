// Stream-ordered allocation.
#include <algorithm>

#include "driver/state.h"

namespace cuda_standin {
namespace {

std::shared_ptr<Pool> PoolOf(CUmemoryPool handle) {
  return Global<Pools>().Get(handle, CUDA_ERROR_INVALID_VALUE);
}

void RequirePools() {
  Require(DeviceAttribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 0) != 0,
          CUDA_ERROR_NOT_SUPPORTED, "the device has no memory pools");
}

CUmemoryPool DefaultPool(Context& context) {
  RequirePools();
  if (context.default_pool == nullptr) {
    context.default_pool = Global<Pools>().Add(std::make_shared<Pool>(Pool{&context}));
  }
  return context.default_pool;
}

Context& ContextAt(const CUmemLocation& location) {
  RequireValue(location.type == CU_MEM_LOCATION_TYPE_DEVICE, "the location must be a device");
  return ContextOfDevice(location.id);
}

// Under capture these calls would make memory nodes, which the stand-in lacks.
std::shared_ptr<Stream> AllocatingStream(CUstream handle) {
  RequirePools();
  std::shared_ptr<Stream> stream = StreamOf(handle);
  RequireNotCapturing(*stream);
  RequireSafeDuringCapture();
  return stream;
}

CUdeviceptr AllocateAsync(size_t bytes, CUmemoryPool handle,
                          const std::shared_ptr<Stream>& stream) {
  const auto pool = PoolOf(handle);
  if (bytes == 0) return 0;
  const CUdeviceptr address = Allocate(*pool->context, bytes, pool);
  Global<Memory>().device.at(address).reached = false;
  Submit(stream, {.run = [address] {
           const auto found = Global<Memory>().device.find(address);
           if (found != Global<Memory>().device.end()) found->second.reached = true;
         }});
  return address;
}

// Null for the attributes that choose how memory is reused.
uint64_t* ByteAttribute(Pool& pool, CUmemPool_attribute attribute) {
  switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
      return &pool.release_threshold;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
      return &pool.reserved;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
      return &pool.reserved_high;
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
      return &pool.used;
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
      return &pool.used_high;
    default:
      RequireValue(attribute >= CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES &&
                       attribute <= CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES,
                   "no such attribute");
      return nullptr;
  }
}

}  // namespace

void Pool::TrimTo(uint64_t bytes) {
  const uint64_t kept = std::clamp(bytes, used, reserved);
  context->bytes_in_use -= reserved - kept;
  reserved = kept;
}

void TrimPoolsToThreshold() {
  for (const auto& [handle, pool] : Global<Pools>().live) pool->TrimTo(pool->release_threshold);
}

}  // namespace cuda_standin

using namespace cuda_standin;

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  return Call(__func__, [&] { Deref(pool) = DefaultPool(ContextOfDevice(device)); });
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  return Call(__func__, [&] {
    RequirePools();
    RequireValue(Deref(properties).allocType == CU_MEM_ALLOCATION_TYPE_PINNED,
                 "the allocation type must be pinned");
    RequireValue(std::ranges::all_of(properties->reserved, [](auto byte) { return byte == 0; }),
                 "the reserved bytes must be 0");
    const Pool created{&ContextAt(properties->location), properties->maxSize};
    Deref(pool) = Global<Pools>().Add(std::make_shared<Pool>(created));
    ++Counter("live_pools");
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool handle) {
  return Call(__func__, [&] {
    const auto pool = PoolOf(handle);
    RequireValue(handle != pool->context->default_pool, "a default pool cannot be destroyed");
    pool->destroyed = true;
    pool->TrimTo(0);
    Global<Pools>().Remove(handle);
    --Counter("live_pools");
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  return Call(__func__, [&] {
    Pool& pool = *PoolOf(handle);
    uint64_t* const field = ByteAttribute(pool, attribute);
    if (field == nullptr) return;
    const uint64_t bytes = Deref(static_cast<const cuuint64_t*>(value));
    RequireValue(field != &pool.used && field != &pool.reserved, "the attribute is read-only");
    RequireValue(field == &pool.release_threshold || bytes == 0,
                 "a high mark can only be reset to 0");
    *field = bytes;
  });
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  return Call(__func__, [&] {
    if (const uint64_t* const field = ByteAttribute(*PoolOf(pool), attribute)) {
      Deref(static_cast<cuuint64_t*>(value)) = *field;
    } else {
      Deref(static_cast<int*>(value)) = 1;
    }
  });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t bytes) {
  return Call(__func__, [&] { PoolOf(pool)->TrimTo(bytes); });
}

CUresult cuMemPoolSetAccess(CUmemoryPool handle, const CUmemAccessDesc* accesses, size_t count) {
  return Call(__func__, [&] {
    const auto pool = PoolOf(handle);
    for (const CUmemAccessDesc& access : std::span(&Deref(accesses), count)) {
      const Context& peer = ContextAt(access.location);
      if (access.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE) {
        Require(&peer == pool->context || Global<Machine>().peer_access, CUDA_ERROR_INVALID_DEVICE,
                "the devices are not peers");
        pool->peers.insert(&peer);
      } else {
        RequireValue(access.flags == CU_MEM_ACCESS_FLAGS_PROT_NONE && &peer != pool->context,
                     "unsupported access");
        pool->peers.erase(&peer);
      }
    }
  });
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream handle) {
  return Call(__func__, [&] {
    const auto stream = AllocatingStream(handle);
    Deref(address) = AllocateAsync(bytes, DefaultPool(*stream->context), stream);
  });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool,
                                 CUstream stream) {
  return Call(__func__,
              [&] { Deref(address) = AllocateAsync(bytes, pool, AllocatingStream(stream)); });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
  return Call(__func__, [&] {
    const auto stream = AllocatingStream(handle);
    if (address == 0) return;
    Allocation& allocation = AllocationToFree(address);
    Submit(stream, {.run = [address] {
             const auto freed = Global<Memory>().device.extract(address);
             Require(freed.empty() || freed.mapped().reached, CUDA_ERROR_ILLEGAL_ADDRESS,
                     "cuMemFreeAsync is not ordered after the allocation");
           }});
    allocation.freed_at = Now(stream);
    Refund(allocation);
  });
}
