#include "core/runtime/memory/constant_store.h"

#include "core/runtime/device.h"

namespace tenon {

absl::StatusOr<ConstantStore::Block> ConstantStore::Share(std::span<const std::byte> bytes) {
  const Fingerprint hash = HashBytes(bytes);
  if (Block known = Find(hash)) return known;
  TENON_ASSIGN_OR_RETURN(Block block, Upload(bytes));
  Remember(hash, block);
  return block;
}

ConstantStore::Block ConstantStore::Find(Fingerprint hash) {
  const std::lock_guard lock(mutex_);
  const auto found = blocks_.find(hash);
  return found == blocks_.end() ? nullptr : found->second.lock();
}

absl::StatusOr<ConstantStore::Block> ConstantStore::Upload(std::span<const std::byte> bytes) {
  TENON_ASSIGN_OR_RETURN(Allocation memory, device_.memory().Allocate(std::ssize(bytes)));
  TENON_RETURN_IF_ERROR(device_.Write(bytes.data(), {memory.get(), 0, bytes.size()}));
  return Block(new Allocation(std::move(memory)), [&device = device_](const Allocation* block) {
    device.ForgetCopiesOf(block->get());
    delete block;
  });
}

void ConstantStore::Remember(Fingerprint hash, const Block& block) {
  const std::lock_guard lock(mutex_);
  blocks_[hash] = block;
  if (blocks_.size() < count_at_next_sweep_) return;
  absl::erase_if(blocks_, [](const auto& entry) { return entry.second.expired(); });
  count_at_next_sweep_ = 2 * blocks_.size();
}

}  // namespace tenon
