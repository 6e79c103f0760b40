#include "core/ir/sharding.h"

#include <algorithm>

#include "core/ir/collectives.h"

namespace tenon {
namespace {

constexpr int64_t kLeadingColumns = 3;
constexpr int64_t kMaxSplatRows = kMaxRank;

}  // namespace

Literal ToShardingTable(const ShardingRows& rows) {
  size_t partitions = 0;
  for (const ShardingRow& row : rows) partitions = std::max(partitions, row.positions.size());
  Dims cells;
  for (const ShardingRow& row : rows) {
    cells.insert(cells.end(), {static_cast<int64_t>(row.role), row.array, row.axis});
    cells.insert(cells.end(), row.positions.begin(), row.positions.end());
    cells.insert(cells.end(), partitions - row.positions.size(), 0);
  }
  const int64_t width = kLeadingColumns + static_cast<int64_t>(partitions);
  return Literal::FromInts({ElementType::kI64, {std::ssize(rows), width}}, cells);
}

absl::StatusOr<ShardingRows> FromShardingTable(const Literal& table) {
  const Shape& shape = table.shape();
  if (shape.type != ElementType::kI64 || shape.rank() != 2 || shape.dims[1] < kLeadingColumns ||
      shape.dims[1] > kLeadingColumns + kMaxDevices ||
      (table.is_splat() && shape.dims[0] > kMaxSplatRows)) {
    return InvalidArgument("expected a sharding table");
  }
  ShardingRows rows(shape.dims[0]);
  int64_t next = 0;
  for (ShardingRow& row : rows) {
    const int64_t role = table.IntAt(next++);
    if (role < 0 || role > static_cast<int64_t>(ShardingRow::Role::kPartialMinimum)) {
      return InvalidArgument("a sharding table has the unknown role ", role);
    }
    row.role = static_cast<ShardingRow::Role>(role);
    row.array = table.IntAt(next++);
    row.axis = table.IntAt(next++);
    row.positions.resize(shape.dims[1] - kLeadingColumns);
    for (int64_t& position : row.positions) position = table.IntAt(next++);
  }
  return rows;
}

}  // namespace tenon
