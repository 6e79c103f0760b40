#include "core/runtime/collectives/issued_work.h"

#include <span>

namespace tenon {

absl::Status IssuedWork::WaitForOldest(size_t count) {
  absl::Status status;
  for (const auto& [fence, collective] : std::span(entries_).first(count)) {
    const absl::Status waited = backend_.Wait(fence);
    status.Update(collective != nullptr ? collective->Finish(waited) : waited);
  }
  entries_.erase(entries_.begin(), entries_.begin() + static_cast<ptrdiff_t>(count));
  return status;
}

absl::Status IssuedWork::WaitForCollectives(const TenonCommunicator* exempt) {
  size_t count = entries_.size();
  for (; count > 0; --count) {
    const QueuedCollective* last = entries_[count - 1].collective.get();
    if (last != nullptr && last->communicator() != exempt) break;
  }
  return WaitForOldest(count);
}

}  // namespace tenon
