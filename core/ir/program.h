// A whole program: its graph, and how callers see its parameters and results.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/ir/graph.h"

namespace tenon {

// How the partitions of one replica hold an array, in equal tiles.
struct Tiling {
  Dims global_dims;
  Dims tile_counts;  // Along each axis.
  // Every partition once: those that hold the first tile, then the next in row-major order, and so
  // on. With tile_counts and copies() as a last axis, this is XLA's tile assignment.
  Dims partitions;

  int64_t copies() const { return std::ssize(partitions) / Product(tile_counts); }
  bool operator==(const Tiling&) const = default;
};

// One array among the parameters or results, with tuples flattened.
struct Port {
  Shape shape;
  // The position in the source's own list, then in each enclosing tuple, outermost first.
  Dims path = {};
  std::string name = {};
  // Parameters only: the program may overwrite it, and which result is to take its memory.
  bool donated = false;
  int aliased_result = -1;
  // In a program as read: the sharding that it asks for, if any (see sharding.h).
  std::optional<Literal> sharding = {};
  // In a per-device program of several partitions, where `shape` is that of one tile.
  std::optional<Tiling> tiling = {};
  std::string memory_kind = {};  // It means something only to a framework.

  bool operator==(const Port&) const = default;
};

struct Signature {
  std::vector<Port> parameters;
  std::vector<Port> results;

  bool operator==(const Signature&) const = default;
};

struct Program {
  std::string name;
  Region main;
  Signature signature;
  int replica_count = 1;
  int partition_count = 1;
};

}  // namespace tenon
