// Copies and fills, which wait for the device only where the API's notes on synchronisation say so.
#include <cstring>

#include "driver/state.h"
#include "sibling.h"

namespace cuda_standin {
namespace {

enum class Mode { kSync, kAsync };

bool IsPageable(CUdeviceptr address) { return !IsDeviceAddress(address) && !IsPinned(address); }

// One end of a copy.
class Range {
 public:
  Range(CUdeviceptr address, size_t bytes)
      : address_(address), bytes_(bytes), pageable_(IsPageable(address)) {
    RequireValue(address != 0, "null address");
    if (IsDeviceAddress(address)) {
      owner_ = AllocationHolding(address, bytes, CUDA_ERROR_INVALID_VALUE).context;
    } else {
      RequireValue(pageable_ || IsPinned(address + bytes - 1),
                   "the range leaves its pinned memory");
    }
  }

  const Context* owner() const { return owner_; }

  // For running work.
  std::byte* Resolve() const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (pageable_) return reinterpret_cast<std::byte*>(address_);
    try {
      const ptx::Region region = RegionForCopy(address_, bytes_);
      return region.host + (address_ - region.address);
    } catch (const Error& error) {
      throw Error{error.code,
                  "copy or fill of " + std::to_string(bytes_) + " bytes: " + error.message};
    }
  }

 private:
  CUdeviceptr address_;
  size_t bytes_;
  bool pageable_;
  const Context* owner_ = nullptr;
};

// Pageable memory is read before the call returns, and reaches the device later.
Command StagedCopy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  const Range destination(to, bytes);
  const std::byte* const source = Range(from, bytes).Resolve();
  return {CU_GRAPH_NODE_TYPE_MEMCPY, [destination, staged = std::vector(source, source + bytes)] {
            std::memcpy(destination.Resolve(), staged.data(), staged.size());
          }};
}

void Copy(CUdeviceptr to, CUdeviceptr from, size_t bytes, Mode mode, CUstream handle = nullptr) {
  CurrentContext();
  const auto stream = StreamOf(handle);
  if (mode == Mode::kSync) RequireSafeDuringCapture();
  if (bytes == 0) return;
  if (stream->capture) {
    Submit(stream, CopyCommand(to, from, bytes));
  } else if (IsPageable(from) && IsDeviceAddress(to)) {
    if (mode == Mode::kSync) {
      Submit(stream, {});
      Synchronize(Now(stream), *stream->context);
    }
    Submit(stream, StagedCopy(to, from, bytes));
  } else {
    Submit(stream, CopyCommand(to, from, bytes));
    const int device_ends = IsDeviceAddress(to) + IsDeviceAddress(from);
    if (device_ends == 0 || IsPageable(to) || (mode == Mode::kSync && device_ends == 1)) {
      Synchronize(Now(stream), *stream->context);
    }
  }
}

CUdeviceptr OnHost(const void* pointer) {
  const auto address = reinterpret_cast<CUdeviceptr>(pointer);
  RequireValue(!IsDeviceAddress(address), "a device address is given as host memory");
  return address;
}

CUdeviceptr OnDevice(CUdeviceptr address) {
  RequireValue(address == 0 || !IsPageable(address), "a host address is given as device memory");
  return address;
}

CUdeviceptr InContext(CUdeviceptr address, CUcontext handle) {
  const Context& context = ContextOf(handle);
  RequireValue(address == 0 || Range(address, 0).owner() == &context,
               "the memory does not belong to the context given for it");
  return address;
}

template <typename T>
void Fill(CUdeviceptr to, T value, size_t count, CUstream handle = nullptr) {
  CurrentContext();
  const auto stream = StreamOf(handle);
  if (count > 0) Submit(stream, FillCommand(to, value, sizeof(T), count));
}

// The driver stages a copy on the host unless the writer has been given access.
bool IsLost(CUdeviceptr to, const Context& writer) {
  const Allocation& allocation = AllocationHolding(to, 0, CUDA_ERROR_INVALID_VALUE);
  const bool is_direct = allocation.pool ? allocation.pool->peers.contains(&writer)
                                         : writer.peers.contains(allocation.context);
  return is_direct && allocation.context != &writer &&
         LosesPeerWritesTo(allocation.context->device);
}

}  // namespace

bool LosesPeerWritesTo(CUdevice device) {
  return (Setting("CUDA_STANDIN_LOST_PEER_WRITES", 0) >> device & 1) != 0;
}

Command CopyCommand(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  const Range destination(to, bytes);
  const Range source(from, bytes);
  RequireValue(to == from || to + bytes <= from || from + bytes <= to, "the ranges overlap");
  return {CU_GRAPH_NODE_TYPE_MEMCPY,
          [=] { std::memmove(destination.Resolve(), source.Resolve(), bytes); },
          {destination.owner(), source.owner()}};
}

Command FillCommand(CUdeviceptr to, uint32_t value, size_t element_bytes, size_t count) {
  RequireValue(to % element_bytes == 0, "the address is not aligned to the element");
  const size_t bytes = element_bytes * count;
  const Range destination(OnDevice(to), bytes);
  const auto run = [=] {
    std::byte* const start = destination.Resolve();
    std::memcpy(start, &value, element_bytes);
    for (size_t done = element_bytes; done < bytes; done *= 2) {
      std::memcpy(start + done, start, std::min(done, bytes - done));
    }
  };
  return {CU_GRAPH_NODE_TYPE_MEMSET, run, {destination.owner()}};
}

}  // namespace cuda_standin

using namespace cuda_standin;

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return Call(__func__, [&] { Copy(to, from, bytes, Mode::kSync); });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return Call(__func__, [&] { Copy(to, from, bytes, Mode::kAsync, stream); });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return Call(__func__, [&] { Copy(OnDevice(to), OnHost(from), bytes, Mode::kSync); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return Call(__func__, [&] { Copy(OnDevice(to), OnHost(from), bytes, Mode::kAsync, stream); });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return Call(__func__, [&] { Copy(OnHost(to), OnDevice(from), bytes, Mode::kSync); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return Call(__func__, [&] { Copy(OnHost(to), OnDevice(from), bytes, Mode::kAsync, stream); });
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return Call(__func__, [&] { Copy(OnDevice(to), OnDevice(from), bytes, Mode::kSync); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return Call(__func__, [&] { Copy(OnDevice(to), OnDevice(from), bytes, Mode::kAsync, stream); });
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                      CUcontext from_context, size_t bytes) {
  return Call(__func__, [&] {
    Copy(InContext(to, to_context), InContext(from, from_context), bytes, Mode::kSync);
  });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream stream) {
  return Call(__func__, [&] {
    if (IsLost(to, ContextOf(from_context))) return;
    Copy(InContext(to, to_context), InContext(from, from_context), bytes, Mode::kAsync, stream);
  });
}

CUresult cuMemsetD8(CUdeviceptr to, uint8_t value, size_t count) {
  return Call(__func__, [&] { Fill(to, value, count); });
}

CUresult cuMemsetD8Async(CUdeviceptr to, uint8_t value, size_t count, CUstream stream) {
  return Call(__func__, [&] { Fill(to, value, count, stream); });
}

CUresult cuMemsetD16(CUdeviceptr to, uint16_t value, size_t count) {
  return Call(__func__, [&] { Fill(to, value, count); });
}

CUresult cuMemsetD16Async(CUdeviceptr to, uint16_t value, size_t count, CUstream stream) {
  return Call(__func__, [&] { Fill(to, value, count, stream); });
}

CUresult cuMemsetD32(CUdeviceptr to, uint32_t value, size_t count) {
  return Call(__func__, [&] { Fill(to, value, count); });
}

CUresult cuMemsetD32Async(CUdeviceptr to, uint32_t value, size_t count, CUstream stream) {
  return Call(__func__, [&] { Fill(to, value, count, stream); });
}
