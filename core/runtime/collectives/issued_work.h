// What a run has issued to its device and not yet waited for.
#pragma once

#include <memory>
#include <vector>

#include "c_api/tenon_collectives.h"
#include "core/runtime/plugins/backend.h"

namespace tenon {

// A collective that the plugin has queued, with all that it needs until it has ended.
class QueuedCollective {
 public:
  virtual ~QueuedCollective() = default;

  virtual const TenonCommunicator* communicator() const = 0;
  // Given the outcome of its fence.
  virtual absl::Status Finish(const absl::Status& waited) = 0;
};

class IssuedWork {
 public:
  explicit IssuedWork(const Backend& backend) : backend_(backend) {}

  size_t size() const { return entries_.size(); }
  // So that the next Add cannot fail, and lose what the plugin still uses.
  void MakeRoom() {
    if (entries_.size() == entries_.capacity()) entries_.reserve(2 * entries_.size() + 1);
  }
  // The fence may be null for a collective.
  void Add(TenonFence* fence, std::unique_ptr<QueuedCollective> collective = nullptr) {
    entries_.push_back({fence, std::move(collective)});
  }
  absl::Status WaitForOldest(size_t count);
  // Waits until the last collective has ended, not counting those of `exempt`.
  absl::Status WaitForCollectives(const TenonCommunicator* exempt = nullptr);

 private:
  struct Entry {
    TenonFence* fence;
    std::unique_ptr<QueuedCollective> collective;
  };

  const Backend& backend_;
  std::vector<Entry> entries_;
};

}  // namespace tenon
