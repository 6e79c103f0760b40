// The ways in which a program divides its partitions, and the shardings that are made of them.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "core/ir/collectives.h"
#include "core/ir/program.h"
#include "core/passes/partition/collective_passes.h"

namespace tenon::partition {

// A division of the partitions into a prime number of equal parts. Each mesh axis is a series of
// them, so parts of axes and several meshes need no rules of their own.
using Split = int64_t;
using Splits = std::vector<Split>;  // From major to minor.

// Where the splits of an axis do not divide it, tiles are rounded up, and hold any values past the
// array's end.
struct Sharding {
  std::vector<Splits> axes;  // For each axis of the array.
  // The array is the reduction of what the partitions along these hold.
  Splits partial = {};
  Opcode reduction = Opcode::kAdd;

  static Sharding Whole(int rank) { return {std::vector<Splits>(rank)}; }
  Splits TileSplits() const;  // Those of all axes, in order.
  bool operator==(const Sharding&) const = default;
};

bool IsPrefix(const Splits& prefix, const Splits& splits);
Splits Without(Splits splits, const Splits& removed);

class Grid {
 public:
  explicit Grid(DeviceCounts counts) : counts_(counts) {}

  DeviceCounts counts() const { return counts_; }

  // Takes each partition's position along a mesh axis.
  absl::StatusOr<Splits> AddMeshAxis(const Dims& positions);
  // The longest prefix that is made of whole mesh axes, which is all that a framework can name.
  Splits WholeMeshAxes(const Splits& splits) const;

  int64_t Size(const Splits& splits) const;
  Dims Positions(const Splits& splits) const;  // Of each partition.
  // Whether every combination of their parts has equally many partitions.
  bool AreIndependent(Splits splits);

  // The partitions that differ only along `along`, in the order of their positions. Those of one
  // group agree on `fixed`, and all these splits are independent.
  Groups GroupsAlong(const Splits& along, const Splits& fixed) const;
  // From partitions to the devices of every replica.
  Groups ToDevices(const Groups& groups) const;
  Dims ForEachDevice(const Dims& by_partition) const;

  // Without those splits of each axis that do not divide it.
  Sharding EvenPart(const Shape& shape, Sharding sharding) const;
  Shape TileOf(Shape shape, const Sharding& sharding) const;
  Tiling TilingOf(const Shape& shape, const Sharding& sharding) const;

 private:
  struct Division {
    int64_t size;
    Dims positions;
  };

  const DeviceCounts counts_;
  std::vector<Division> divisions_;  // By split.
  std::map<Dims, Split> by_positions_;
  std::set<Splits> mesh_axes_;
  std::map<Splits, bool> independence_;
};

}  // namespace tenon::partition
