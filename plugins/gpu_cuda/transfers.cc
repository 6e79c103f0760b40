#include "gpu_cuda/transfers.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "common/parallel_for.h"

namespace tenon::plugin::cuda {
namespace {

constexpr uint64_t kChunkBytes = 4 << 20;
constexpr size_t kMaxIdleLanes = 4;

// One thread copies more slowly than the bus.
void CopyOnHost(const TenonHost& host, void* destination, const void* source, uint64_t size) {
  constexpr uint64_t kTaskBytes = 512 << 10;
  ParallelFor(host, static_cast<int64_t>((size + kTaskBytes - 1) / kTaskBytes), [&](int64_t task) {
    const uint64_t start = task * kTaskBytes;
    std::memcpy(static_cast<std::byte*>(destination) + start,
                static_cast<const std::byte*>(source) + start, std::min(kTaskBytes, size - start));
  });
}

Owned<void*> NewPinnedChunk(const Driver& driver) {
  void* bytes = nullptr;
  driver.Check(driver.cuMemHostAlloc(&bytes, kChunkBytes, 0), "allocate pinned host memory");
  return {bytes, driver.cuMemFreeHost};
}

}  // namespace

// What one transfer has to itself. The host works on one chunk while the device works on the other.
struct Transfers::Lane {
  struct Chunk {
    explicit Chunk(const Context& context)
        : bytes(NewPinnedChunk(context.driver())), copied(context.NewEvent()) {}
    Owned<void*> bytes;
    Owned<CUevent> copied;
  };

  explicit Lane(const Context& context)
      : stream(context.NewStream()), chunks{Chunk(context), Chunk(context)} {}
  const Chunk& ChunkAt(uint64_t offset) const { return chunks[offset / kChunkBytes % 2]; }

  Owned<CUstream> stream;
  std::array<Chunk, 2> chunks;
};

Transfers::Transfers(const TenonHost& host, const Context& context)
    : host_(host), context_(context), driver_(context.driver()) {
  // Made now, since pinning memory can wait for running kernels.
  idle_lanes_.push_back(std::make_unique<Lane>(context));
}

Transfers::~Transfers() = default;

template <typename Use>
void Transfers::WithLane(const char* action, const Use& use) {
  std::unique_ptr<Lane> lane;
  if (const std::lock_guard lock(mutex_); !idle_lanes_.empty()) {
    lane = std::move(idle_lanes_.back());
    idle_lanes_.pop_back();
  }
  if (!lane) lane = std::make_unique<Lane>(context_);
  const auto check = [&](CUresult result) { driver_.Check(result, action); };
  try {
    use(*lane, check);
    check(driver_.cuStreamSynchronize(lane->stream.get()));
  } catch (...) {
    // The caller may free the memory that earlier chunks are on their way to.
    driver_.cuStreamSynchronize(lane->stream.get());
    throw;
  }
  const std::lock_guard lock(mutex_);
  if (idle_lanes_.size() < kMaxIdleLanes) idle_lanes_.push_back(std::move(lane));
}

void Transfers::Write(const void* source, CUdeviceptr destination, uint64_t size) {
  WithLane("copy to the device", [&](const Lane& lane, const auto& check) {
    for (uint64_t start = 0; start < size; start += kChunkBytes) {
      const Lane::Chunk& chunk = lane.ChunkAt(start);
      const uint64_t bytes = std::min(kChunkBytes, size - start);
      if (start >= 2 * kChunkBytes) check(driver_.cuEventSynchronize(chunk.copied.get()));
      CopyOnHost(host_, chunk.bytes.get(), static_cast<const std::byte*>(source) + start, bytes);
      check(driver_.cuMemcpyHtoDAsync(destination + start, chunk.bytes.get(), bytes,
                                      lane.stream.get()));
      check(driver_.cuEventRecord(chunk.copied.get(), lane.stream.get()));
    }
  });
}

void Transfers::Read(CUdeviceptr source, void* destination, uint64_t size) {
  WithLane("copy from the device", [&](const Lane& lane, const auto& check) {
    const auto fetch = [&](uint64_t start) {
      if (start >= size) return;
      const Lane::Chunk& chunk = lane.ChunkAt(start);
      check(driver_.cuMemcpyDtoHAsync(chunk.bytes.get(), source + start,
                                      std::min(kChunkBytes, size - start), lane.stream.get()));
      check(driver_.cuEventRecord(chunk.copied.get(), lane.stream.get()));
    };
    fetch(0);
    for (uint64_t start = 0; start < size; start += kChunkBytes) {
      fetch(start + kChunkBytes);
      const Lane::Chunk& chunk = lane.ChunkAt(start);
      check(driver_.cuEventSynchronize(chunk.copied.get()));
      CopyOnHost(host_, static_cast<std::byte*>(destination) + start, chunk.bytes.get(),
                 std::min(kChunkBytes, size - start));
    }
  });
}

void Transfers::Copy(CUdeviceptr source, const Context& peer, CUdeviceptr destination,
                     uint64_t size) {
  WithLane("copy between devices", [&](const Lane& lane, const auto& check) {
    CUstream stream = lane.stream.get();
    check(&peer == &context_ ? driver_.cuMemcpyDtoDAsync(destination, source, size, stream)
                             : driver_.cuMemcpyPeerAsync(destination, peer.handle(), source,
                                                         context_.handle(), size, stream));
  });
}

}  // namespace tenon::plugin::cuda
