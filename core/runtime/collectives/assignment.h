// Which device runs each partition of each replica.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/status.h"

namespace tenon {

struct Assignment {
  // `global_ids` has an entry for each place. If it is null, place i gets device i.
  static absl::StatusOr<Assignment> Create(int replicas, int partitions, const int32_t* global_ids);
  // Reads what ToString writes, however it is spaced.
  static absl::StatusOr<Assignment> Parse(absl::string_view text);

  int size() const { return static_cast<int>(devices.size()); }
  std::string ToString() const;
  bool operator==(const Assignment&) const = default;

  int replicas = 1;
  int partitions = 1;
  std::vector<int32_t> devices;  // Global ids, by place: replica * partitions + partition.
};

}  // namespace tenon
