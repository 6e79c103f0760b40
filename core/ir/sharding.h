// How a program as read says which partition holds what. A sharding table is an i64 matrix with a
// row for each mention of a mesh axis, so the IR needs neither meshes nor their names.
//
// A port and a sharding op have a table for one array. That of a manual op is for its operands and
// then its results, as they are outside it. An array's axis with no rows is not split.
//
// An effect or a custom call may have on_partition: the one partition that is to run it.
#pragma once

#include <vector>

#include "core/base/status.h"
#include "core/ir/literal.h"

namespace tenon {

// As on_partition: each runs it, on what it holds.
inline constexpr int64_t kEveryPartition = -1;

struct ShardingRow {
  enum class Role : uint8_t {
    kSplit,   // The mesh axis splits `axis`, within the tiles of earlier rows.
    kOpen,    // Propagation may split `axis` further. There is no mesh axis.
    kManual,  // Along the mesh axis, a manual op's region sees tiles. There is no array.
    // The array is the sum, maximum or minimum of what the partitions along the mesh axis hold.
    kPartialSum,
    kPartialMaximum,
    kPartialMinimum,
  };

  Role role = Role::kSplit;
  int64_t array = 0;
  int64_t axis = 0;
  Dims positions = {};  // Of each partition along the mesh axis.
};

using ShardingRows = std::vector<ShardingRow>;

Literal ToShardingTable(const ShardingRows& rows);
absl::StatusOr<ShardingRows> FromShardingTable(const Literal& table);

}  // namespace tenon
