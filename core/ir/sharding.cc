#include "core/ir/sharding.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/ir/collectives.h"

namespace tenon {
namespace {

constexpr int64_t kLeadingColumns = 3;
constexpr int64_t kFactorColumns = 5;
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

Literal ToFactorTable(const std::vector<FactorRow>& rows) {
  Dims cells;
  for (const FactorRow& row : rows)
    cells.insert(cells.end(), {row.array, row.axis, row.factor, row.size, row.is_free ? 1 : 0});
  return Literal::FromInts({ElementType::kI64, {std::ssize(rows), kFactorColumns}}, cells);
}

std::vector<FactorRow> FactorRowsOf(const Op& call) {
  std::vector<Dims> rests;  // Of each axis of each array, once its factors so far are taken out.
  for (const Value operand : call.operands) rests.push_back(operand.dims());
  for (const Shape& shape : call.shapes) rests.push_back(shape.dims);
  const Literal& table = call.attrs.Array(Attr::kFactors);
  const Shape& shape = table.shape();
  if (shape.type != ElementType::kI64 || shape.rank() != 2 || shape.dims[1] != kFactorColumns)
    return {};
  std::vector<FactorRow> rows;
  std::map<int64_t, int64_t> sizes;
  std::set<std::pair<int64_t, int64_t>> mentions;
  for (int64_t i = 0; i < shape.elements(); i += kFactorColumns) {
    const FactorRow row = {table.IntAt(i), table.IntAt(i + 1), table.IntAt(i + 2),
                           table.IntAt(i + 3), table.IntAt(i + 4) != 0};
    const bool fits = row.array >= 0 && row.array < std::ssize(rests) && row.axis >= 0 &&
                      row.axis < std::ssize(rests[row.array]) && row.size > 0 &&
                      rests[row.array][row.axis] % row.size == 0 &&
                      sizes.try_emplace(row.factor, row.size).first->second == row.size &&
                      mentions.emplace(row.array, row.factor).second;
    if (!fits) return {};
    rests[row.array][row.axis] /= row.size;
    rows.push_back(row);
  }
  return rows;
}

}  // namespace tenon
