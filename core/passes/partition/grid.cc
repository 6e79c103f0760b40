#include "core/passes/partition/grid.h"

#include <algorithm>

namespace tenon::partition {
namespace {

bool IsEven(const Dims& positions, int64_t size) {
  const int64_t count = std::ssize(positions);
  if (size < 1 || count % size != 0) return false;
  Dims seen(size);
  return std::ranges::all_of(positions, [&](int64_t position) {
    return position >= 0 && position < size && ++seen[position] <= count / size;
  });
}

}  // namespace

Splits Sharding::TileSplits() const {
  Splits all;
  for (const Splits& axis : axes) all.insert(all.end(), axis.begin(), axis.end());
  return all;
}

bool IsPrefix(const Splits& prefix, const Splits& splits) {
  return prefix.size() <= splits.size() && std::equal(prefix.begin(), prefix.end(), splits.begin());
}

Splits Without(Splits splits, const Splits& removed) {
  std::erase_if(splits, [&](Split split) { return Contains(removed, split); });
  return splits;
}

absl::StatusOr<Splits> Grid::AddMeshAxis(const Dims& positions) {
  if (std::ranges::all_of(positions, [](int64_t position) { return position == 0; }))
    return Splits{};
  if (std::ssize(positions) != counts_.partitions) {
    return InvalidArgument("its sharding is for ", positions.size(),
                           " devices, but the partition count is ", counts_.partitions);
  }
  int64_t rest = std::min(std::ranges::max(positions), kMaxDevices) + 1;
  if (!IsEven(positions, rest)) return InvalidArgument("its sharding divides devices unevenly");
  Splits splits;
  for (int64_t prime = 2; rest > 1; ++prime) {
    while (rest % prime == 0) {
      rest /= prime;
      Dims digits = positions;
      for (int64_t& digit : digits) digit = digit / rest % prime;
      const auto [entry, is_new] = by_positions_.try_emplace(digits, std::ssize(divisions_));
      if (is_new) divisions_.push_back({prime, std::move(digits)});
      splits.push_back(entry->second);
    }
  }
  mesh_axes_.insert(splits);
  return splits;
}

Splits Grid::WholeMeshAxes(const Splits& splits) const {
  std::vector ends = {splits.begin()};  // Of such prefixes.
  for (auto end = splits.begin(); end != splits.end();) {
    ++end;
    const auto is_axis = [&](auto start) { return mesh_axes_.contains({start, end}); };
    if (std::ranges::any_of(ends, is_axis)) ends.push_back(end);
  }
  return {splits.begin(), ends.back()};
}

int64_t Grid::Size(const Splits& splits) const {
  int64_t size = 1;
  for (const Split split : splits) size *= divisions_[split].size;
  return size;
}

Dims Grid::Positions(const Splits& splits) const {
  Dims positions(counts_.partitions);
  for (const Split split : splits) {
    const Division& division = divisions_[split];
    for (size_t i = 0; i < positions.size(); ++i) {
      positions[i] = positions[i] * division.size + division.positions[i];
    }
  }
  return positions;
}

bool Grid::AreIndependent(Splits splits) {
  int64_t size = 1;
  for (const Split split : splits) {
    size *= divisions_[split].size;
    if (size > counts_.partitions) return false;
  }
  std::ranges::sort(splits);
  const auto [entry, is_new] = independence_.try_emplace(splits);
  if (is_new) entry->second = IsEven(Positions(splits), size);
  return entry->second;
}

// Partitions that agree on all the splits hold the same data, so any one of them will do for a
// group.
Groups Grid::GroupsAlong(const Splits& along, const Splits& fixed) const {
  const int64_t size = Size(along);
  const Splits all = Join(fixed, along);
  const Dims positions = Positions(all);
  const int64_t copies = counts_.partitions / Size(all);
  Groups groups(counts_.partitions / size, Dims(size));
  Dims seen(Size(all));
  for (int64_t partition = 0; partition < counts_.partitions; ++partition) {
    const int64_t position = positions[partition];
    groups[position / size * copies + seen[position]++][position % size] = partition;
  }
  return groups;
}

Groups Grid::ToDevices(const Groups& groups) const {
  Groups all;
  for (int64_t replica = 0; replica < counts_.replicas; ++replica) {
    for (const Dims& group : groups) {
      for (int64_t& device : all.emplace_back(group)) device += replica * counts_.partitions;
    }
  }
  return all;
}

Dims Grid::ForEachDevice(const Dims& by_partition) const {
  Dims all;
  for (int replica = 0; replica < counts_.replicas; ++replica)
    all = Join(std::move(all), by_partition);
  return all;
}

Sharding Grid::EvenPart(const Shape& shape, Sharding sharding) const {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    while (shape.dims[axis] % Size(sharding.axes[axis]) != 0) sharding.axes[axis].pop_back();
  }
  return sharding;
}

Shape Grid::TileOf(Shape shape, const Sharding& sharding) const {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    shape.dims[axis] = CeilDiv(shape.dims[axis], Size(sharding.axes[axis]));
  }
  return shape;
}

Tiling Grid::TilingOf(const Shape& shape, const Sharding& sharding) const {
  Tiling tiling{.global_dims = shape.dims, .partitions = Sequence(counts_.partitions)};
  for (const Splits& axis : sharding.axes) tiling.tile_counts.push_back(Size(axis));
  const Dims tiles = Positions(sharding.TileSplits());
  std::ranges::stable_sort(tiling.partitions, {},
                           [&](int64_t partition) { return tiles[partition]; });
  return tiling;
}

}  // namespace tenon::partition
