// One device of a backend, with its memory and its queue.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "core/runtime/execution/sequencer.h"
#include "core/runtime/memory/constant_store.h"
#include "core/runtime/memory/copy_keeper.h"
#include "core/runtime/memory/memory_pool.h"
#include "core/runtime/plugins/backend.h"

namespace tenon {

// Shared by all that lives on it, so that handles can be released in any order.
class Device {
 public:
  static absl::StatusOr<std::vector<std::shared_ptr<Device>>> AllOf(
      const std::shared_ptr<const Backend>& backend);

  Device(std::shared_ptr<const Backend> backend, int index, int64_t memory_limit, int64_t pool_size,
         int64_t copies_size);

  const Backend& backend() const { return *backend_; }
  int index() const { return index_; }
  const TenonDeviceDescription& description() const { return backend_->devices()[index_]; }
  bool has_host_memory() const { return backend_->host_memory() != nullptr; }
  MemoryPool& memory() { return memory_; }
  ConstantStore& constants() { return constants_; }
  // Only a device that works in the host's memory, and is done when a call returns, can.
  bool CanKeepCopies() const { return has_host_memory() && backend_->table().wait == nullptr; }
  CopyKeeper& copies() { return copies_; }
  // Unless this is a forked child, where another thread may have left the keeper locked.
  void ForgetCopiesOf(const void* original);
  Sequencer& sequencer() { return sequencer_; }

  // Where a range is in host memory; null if it is empty or the device has memory of its own.
  std::byte* HostAddress(const TenonBinding& range) const;
  // Lends host memory to a device that shares it, and calls `release` when the loan has ended.
  absl::StatusOr<std::shared_ptr<TenonMemory>> Wrap(const void* data, int64_t size,
                                                    std::function<void()> release = {}) const;
  // These block, and none waits for other work that uses the range.
  absl::Status Write(const void* source, const TenonBinding& destination) const;
  absl::Status Read(const TenonBinding& source, void* destination) const;
  // Needs the backend to have peer copies.
  absl::Status CopyToPeer(const TenonBinding& source, const Device& peer,
                          const TenonBinding& destination) const;

  // Work of this size is quicker to do than to hand to the sequencer's thread.
  bool IsTiny(double flops, double bytes) const;

 private:
  std::shared_ptr<const Backend> backend_;
  int index_;
  MemoryPool memory_;
  CopyKeeper copies_;
  ConstantStore constants_{*this};
  Sequencer sequencer_;
};

absl::Status RequireHostMemory(const Device& device);

}  // namespace tenon
