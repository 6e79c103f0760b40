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
#include "core/ir/graph.h"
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

// A custom call may have a table of its factors: the loops that run along axes of its arrays. It
// has a row for each mention of one, from major to minor within an axis.
struct FactorRow {
  int64_t array;  // Among the operands and then the results.
  int64_t axis;
  int64_t factor;
  int64_t size;
  bool is_free;  // Whether the call may be made on parts of it. Shardings pass along any factor.
};

Literal ToFactorTable(const std::vector<FactorRow>& rows);
// None if they do not fit the call, since they are only a hint.
std::vector<FactorRow> FactorRowsOf(const Op& call);

}  // namespace tenon
