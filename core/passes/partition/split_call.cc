#include "core/passes/partition/split_call.h"

#include "core/ir/sharding.h"
#include "core/passes/passes.h"

namespace tenon::partition {
namespace {

using Shardings = std::vector<Sharding>;

std::vector<Port> PortsOf(const Grid& grid, const Shapes& shapes, const Shardings& shardings) {
  std::vector<Port> ports;
  for (size_t i = 0; i < shapes.size(); ++i) {
    Sharding sharding = shardings[i];
    for (Splits& axis : sharding.axes) axis = grid.WholeMeshAxes(axis);
    ports.push_back(
        {.shape = grid.TileOf(shapes[i], sharding), .tiling = grid.TilingOf(shapes[i], sharding)});
  }
  return ports;
}

absl::StatusOr<Sharding> ShardingOf(Grid& grid, const Splits& manual, const Shape& whole,
                                    const Port& port) {
  Sharding sharding = Sharding::Whole(whole.rank());
  Dims covered = port.shape.dims;
  TENON_ASSIGN_OR_RETURN(const ShardingRows rows,
                         port.sharding ? FromShardingTable(*port.sharding) : ShardingRows());
  for (const ShardingRow& row : rows) {
    if (row.role != ShardingRow::Role::kSplit || row.axis < 0 ||
        row.axis >= std::min(whole.rank(), port.shape.rank())) {
      return InvalidArgument("a sharding may only split the axes of ", ToString(whole));
    }
    TENON_ASSIGN_OR_RETURN(const Splits splits, grid.AddMeshAxis(row.positions));
    sharding.axes[row.axis] = Join(sharding.axes[row.axis], splits);
    if (!grid.AreIndependent(Join(manual, sharding.TileSplits())))
      return InvalidArgument("a sharding uses an axis twice");
    covered[row.axis] *= grid.Size(splits);
  }
  if (covered == whole.dims && port.shape.type == whole.type) return sharding;
  return InvalidArgument("tiles of ", ToString(port.shape), " do not make up ", ToString(whole));
}

absl::StatusOr<Shardings> ShardingsOf(Grid& grid, const Splits& manual, const Shapes& wholes,
                                      const std::vector<Port>& ports) {
  if (ports.size() != wholes.size())
    return InvalidArgument("expected ", wholes.size(), " arrays, got ", ports.size());
  Shardings shardings;
  for (size_t i = 0; i < ports.size(); ++i) {
    TENON_ASSIGN_OR_RETURN(shardings.emplace_back(), ShardingOf(grid, manual, wholes[i], ports[i]));
  }
  return shardings;
}

}  // namespace

absl::StatusOr<std::optional<SplitCall>> AskToSplit(const CallSplitter& splitter, Grid& grid,
                                                    const Splits& manual, const Op& call,
                                                    const SplitCall& proposal) {
  const Shapes operands = ShapesOf(call.operands);
  const Signature tiles = {PortsOf(grid, operands, proposal.operands),
                           PortsOf(grid, call.shapes, proposal.results)};
  TENON_ASSIGN_OR_RETURN(
      const std::optional<Program> answer,
      splitter(call, {.signature = tiles, .partition_count = grid.counts().partitions}));
  if (!answer) return std::nullopt;
  SplitCall split;
  TENON_ASSIGN_OR_RETURN(split.operands,
                         ShardingsOf(grid, manual, operands, answer->signature.parameters));
  TENON_ASSIGN_OR_RETURN(split.results,
                         ShardingsOf(grid, manual, call.shapes, answer->signature.results));
  TENON_ASSIGN_OR_RETURN(split.body, InlineCalls(*answer->main));
  TENON_ASSIGN_OR_RETURN(split.body, ResolveCollectives(*split.body, grid.counts()));
  return split;
}

}  // namespace tenon::partition
