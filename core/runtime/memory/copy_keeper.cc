#include "core/runtime/memory/copy_keeper.h"

#include <algorithm>
#include <utility>

namespace tenon {

std::shared_ptr<CopyKeeper::Copy> CopyKeeper::Find(const void* original, uint64_t recipe,
                                                   int64_t bytes) {
  const std::lock_guard lock(mutex_);
  std::vector<Entry>& entries = entries_[original];
  const auto entry = std::ranges::find_if(
      entries, [&](const Entry& each) { return each.recipe == recipe && each.bytes == bytes; });
  if (entry == entries.end()) {
    entries.push_back({recipe, bytes});
    return nullptr;
  }
  if (entry->copy == nullptr) MakeCopy(*entry);
  const bool is_being_filled = entry->copy.use_count() > 1 && !entry->copy->is_filled;
  return is_being_filled ? nullptr : entry->copy;
}

void CopyKeeper::MakeCopy(Entry& entry) {
  if (entry.was_refused || entry.bytes > budget_ - bytes_) return;
  absl::StatusOr<Allocation> memory = pool_.Allocate(entry.bytes, FirstUse::kCopy);
  entry.was_refused = !memory.ok();
  if (!memory.ok()) return;
  entry.copy = std::make_shared<Copy>(*std::move(memory));
  bytes_ += entry.bytes;
}

void CopyKeeper::Forget(const void* original) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(original);
  if (found == entries_.end()) return;
  for (const Entry& entry : found->second) bytes_ -= entry.copy != nullptr ? entry.bytes : 0;
  entries_.erase(found);
}

bool CopyKeeper::DropCopies() {
  const std::lock_guard lock(mutex_);
  for (auto& [original, entries] : entries_) {
    for (Entry& entry : entries) {
      entry.was_refused |= entry.copy != nullptr;
      entry.copy = nullptr;
    }
  }
  return std::exchange(bytes_, 0) > 0;
}

}  // namespace tenon
