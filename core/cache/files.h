// Files that others may read, replace or delete at any moment.
#pragma once

#include <span>
#include <string>
#include <utility>

#include "core/base/status.h"

namespace tenon {

// The content of a file, in order.
using Pieces = std::span<const absl::string_view>;

uint64_t TotalSize(Pieces pieces);

// Owns a file descriptor, or a negative number.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor();

  int get() const { return number_; }
  bool is_open() const { return number_ >= 0; }

 private:
  int number_;
};

// "cannot `action`: " and what errno says.
absl::Status SystemError(absl::string_view action);

// Fails, with errno set, where writing `size` bytes would have the system end the process.
bool FitsFileSizeLimit(uint64_t size);

// Writes the file `temporary`, which only its owner may read, and renames it. Both names are
// relative to the descriptor `folder`. It does not wait for the disk.
absl::Status WriteAtomically(int folder, const std::string& temporary, const std::string& name,
                             Pieces pieces);

}  // namespace tenon
