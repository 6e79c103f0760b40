#include "core/runtime/device.h"

#include <algorithm>

#include "core/runtime/errors.h"

namespace tenon {
namespace {

constexpr int64_t kMaxMemory = int64_t{1} << 62;
// Not for a device's own memory of known size. There a block that is given back cannot be had again
// until the device has caught up, and a new address spoils a recorded sequence of launches.
constexpr int64_t kMaxDefaultPoolSize = int64_t{2} << 30;
constexpr int64_t kLimitOverCopies = 8;
// Waking the sequencer's thread, and being woken by it, would add a tenth or more to such work.
constexpr double kTinySeconds = 500e-6;

}  // namespace

absl::StatusOr<std::vector<std::shared_ptr<Device>>> Device::AllOf(
    const std::shared_ptr<const Backend>& backend) {
  std::vector<std::shared_ptr<Device>> devices;
  const Options& options = backend->options();
  for (const TenonDeviceDescription& description : backend->devices()) {
    const uint64_t stated = description.memory_bytes;
    const int64_t memory = stated > 0 && stated < kMaxMemory ? stated : kMaxMemory;
    TENON_ASSIGN_OR_RETURN(const int64_t limit,
                           options.Integer("memory_limit", memory, 1, kMaxMemory));
    const bool has_own_memory = backend->host_memory() == nullptr && limit < kMaxMemory;
    const int64_t most_kept = has_own_memory ? limit : kMaxDefaultPoolSize;
    TENON_ASSIGN_OR_RETURN(const int64_t pool_size,
                           options.Integer("pool_size", std::min(limit / 4, most_kept), 0));
    // Devices that can keep copies share one memory.
    const int64_t share = limit / kLimitOverCopies / std::ssize(backend->devices());
    TENON_ASSIGN_OR_RETURN(const int64_t copies_size, options.Integer("copies_size", share, 0));
    devices.push_back(
        std::make_shared<Device>(backend, devices.size(), limit, pool_size, copies_size));
  }
  return devices;
}

Device::Device(std::shared_ptr<const Backend> backend, int index, int64_t memory_limit,
               int64_t pool_size, int64_t copies_size)
    : backend_(std::move(backend)),
      index_(index),
      memory_(*backend_, index, memory_limit, pool_size),
      copies_(memory_, copies_size) {
  memory_.set_make_room([this] { return copies_.DropCopies(); });
}

void Device::ForgetCopiesOf(const void* original) {
  if (!backend_->owning_process().is_inherited()) copies_.Forget(original);
}

std::byte* Device::HostAddress(const TenonBinding& range) const {
  if (range.size == 0 || !has_host_memory()) return nullptr;
  return static_cast<std::byte*>(
             backend_->host_memory()->address(backend_->handle(), range.memory)) +
         range.offset;
}

absl::StatusOr<std::shared_ptr<TenonMemory>> Device::Wrap(const void* data, int64_t size,
                                                          std::function<void()> release) const {
  TENON_RETURN_IF_ERROR(RequireHostMemory(*this));
  TenonMemory* memory = nullptr;
  if (size > 0) {
    TENON_RETURN_IF_ERROR(ToStatus(backend_->host_memory()->wrap(
        backend_->handle(), index_, const_cast<void*>(data), size, &memory)));
  }
  return std::shared_ptr<TenonMemory>(
      memory, [&backend = *backend_, release = std::move(release)](TenonMemory* wrapped) {
        if (wrapped != nullptr) backend.Free(wrapped);
        if (release) release();
      });
}

absl::Status Device::Write(const void* source, const TenonBinding& destination) const {
  if (destination.size == 0) return absl::OkStatus();
  TenonFence* fence = nullptr;
  TENON_RETURN_IF_ERROR(
      ToStatus(backend_->table().write(backend_->handle(), index_, source, &destination, &fence)));
  return backend_->Wait(fence);
}

absl::Status Device::Read(const TenonBinding& source, void* destination) const {
  if (source.size == 0) return absl::OkStatus();
  TenonFence* fence = nullptr;
  TENON_RETURN_IF_ERROR(
      ToStatus(backend_->table().read(backend_->handle(), index_, &source, destination, &fence)));
  return backend_->Wait(fence);
}

absl::Status Device::CopyToPeer(const TenonBinding& source, const Device& peer,
                                const TenonBinding& destination) const {
  if (source.size == 0) return absl::OkStatus();
  TenonFence* fence = nullptr;
  TENON_RETURN_IF_ERROR(ToStatus(backend_->peer_copy()->copy(backend_->handle(), index_, &source,
                                                             peer.index_, &destination, &fence)));
  return backend_->Wait(fence);
}

bool Device::IsTiny(double flops, double bytes) const {
  const TenonDeviceDescription& device = description();
  // Small kernels run on one unit.
  const double seconds =
      flops * device.parallel_units / device.flops_per_second + bytes / device.bytes_per_second;
  return has_host_memory() && seconds < kTinySeconds;
}

absl::Status RequireHostMemory(const Device& device) {
  if (device.has_host_memory()) return absl::OkStatus();
  return Unimplemented("the devices of plugin ", device.backend().plugin().file.name,
                       " do not share the host's memory");
}

}  // namespace tenon
