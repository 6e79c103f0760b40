// The constants on a device, each held once however many executables read it.
#pragma once

#include <memory>
#include <mutex>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "core/base/fingerprint.h"
#include "core/runtime/memory/memory_pool.h"

namespace tenon {

class Device;

class ConstantStore {
 public:
  // Its packed copies go with it. It must not outlive the device.
  using Block = std::shared_ptr<const Allocation>;

  explicit ConstantStore(Device& device) : device_(device) {}

  // Uploads the bytes, unless a block that is still in use holds them.
  absl::StatusOr<Block> Share(std::span<const std::byte> bytes);

 private:
  Block Find(Fingerprint hash);
  absl::StatusOr<Block> Upload(std::span<const std::byte> bytes);
  void Remember(Fingerprint hash, const Block& block);

  Device& device_;
  std::mutex mutex_;
  absl::flat_hash_map<Fingerprint, std::weak_ptr<const Allocation>> blocks_;
  size_t count_at_next_sweep_ = 0;
};

}  // namespace tenon
