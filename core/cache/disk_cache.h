// Remembers what has been compiled, in a folder that processes share.
#pragma once

#include <cstdint>
#include <string>

#include "core/cache/files.h"
#include "core/cache/fingerprint.h"

namespace tenon {

// A file for each key, of which the least recently used go when room is short. Readers take no lock
// and must check what they get. Nothing is read from a folder that another user could write to.
class DiskCache {
 public:
  struct Usage {
    uint64_t entry_count = 0;
    uint64_t bytes = 0;
  };

  // The folder, and those above it, are made by the first write.
  DiskCache(std::string folder, uint64_t capacity_bytes);

  const std::string& folder() const { return folder_; }
  uint64_t capacity() const { return capacity_; }

  absl::StatusOr<std::string> Read(const Fingerprint& key) const;
  // Refuses an entry of more than a quarter of the capacity, and waits only briefly for others.
  absl::Status Write(const Fingerprint& key, Pieces pieces) const;

  absl::StatusOr<Usage> Measure() const;
  absl::Status Clear() const;

 private:
  absl::StatusOr<Descriptor> OpenEntries() const;

  std::string folder_;
  std::string entries_;  // Inside it, so that the user's own folder need not be private.
  uint64_t capacity_;
};

}  // namespace tenon
