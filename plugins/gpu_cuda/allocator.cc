#include "gpu_cuda/allocator.h"

namespace tenon::plugin::cuda {
namespace {

// Kernels may touch the rest of a binding's last word.
constexpr uint64_t kWordBytes = 4;

Owned<CUmemoryPool> NewPool(const Card& card) {
  const Driver& driver = card.driver();
  Owned<CUmemoryPool> pool(nullptr, driver.cuMemPoolDestroy);
  if (card.Attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) == 0) return pool;
  CUmemPoolProps properties = {};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = card.handle();
  CUmemoryPool handle = nullptr;
  driver.Check(driver.cuMemPoolCreate(&handle, &properties), "create a memory pool");
  pool.reset(handle);
  // By default a pool gives its memory back at every synchronisation.
  cuuint64_t kept_bytes = UINT64_MAX;
  driver.Check(driver.cuMemPoolSetAttribute(handle, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes),
               "configure a memory pool");
  return pool;
}

}  // namespace

Allocator::Allocator(const Context& context, CUstream compute)
    : context_(context),
      driver_(context.driver()),
      compute_(compute),
      stream_(context.NewStream()),
      pool_(NewPool(context.card())),
      max_unsettled_bytes_(context.card().MemoryBytes() / 8) {}

CUdeviceptr Allocator::Allocate(uint64_t size) {
  // A host that runs far ahead would otherwise grow the pool to the size of the card.
  if (unsettled_bytes_ > max_unsettled_bytes_) SettleFrees();
  CUdeviceptr address = 0;
  CUresult result = TryAllocate(address, size);
  if (result == CUDA_ERROR_OUT_OF_MEMORY && pool_) {
    SettleFrees();
    driver_.Check(driver_.cuMemPoolTrimTo(pool_.get(), 0), "trim a memory pool");
    result = TryAllocate(address, size);
  }
  driver_.Check(result, "allocate device memory");
  return address;
}

CUresult Allocator::TryAllocate(CUdeviceptr& address, uint64_t size) {
  if (size > UINT64_MAX - kWordBytes) return CUDA_ERROR_OUT_OF_MEMORY;
  size = (size + kWordBytes - 1) / kWordBytes * kWordBytes;
  if (!pool_) return driver_.cuMemAlloc(&address, size);
  CUresult result = driver_.cuMemAllocFromPoolAsync(&address, size, pool_.get(), stream_.get());
  if (result != CUDA_SUCCESS) return result;
  result = driver_.cuStreamSynchronize(stream_.get());
  if (result != CUDA_SUCCESS) driver_.cuMemFreeAsync(address, stream_.get());
  return result;
}

void Allocator::SettleFrees() {
  unsettled_bytes_ = 0;
  driver_.Check(driver_.cuStreamSynchronize(compute_), "wait for memory to be freed");
}

// These calls fail only if the context is lost, which the next piece of work reports.
void Allocator::Free(CUdeviceptr address, uint64_t size) {
  if (pool_) {
    driver_.cuMemFreeAsync(address, compute_);
    unsettled_bytes_ += size;
  } else {
    driver_.cuStreamSynchronize(compute_);
    driver_.cuMemFree(address);
  }
}

void Allocator::ShareWith(const Card& peer) {
  if (!pool_) return;
  CUmemAccessDesc access = {};
  access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  access.location.id = peer.handle();
  access.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  const CUresult result = driver_.cuMemPoolSetAccess(pool_.get(), &access, 1);
  if (result != CUDA_ERROR_TOO_MANY_PEERS) driver_.Check(result, "share memory with a peer");
}

}  // namespace tenon::plugin::cuda
