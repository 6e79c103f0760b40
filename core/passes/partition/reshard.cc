#include "core/passes/partition/reshard.h"

#include <algorithm>

#include "core/ir/reducer.h"
#include "core/ir/rewrite.h"
#include "core/passes/partition/emit.h"

namespace tenon::partition {
namespace {

// An array of these sizes with the one value that `x` has throughout, if it plainly has one.
Tensor UniformLike(Tensor x, const Dims& sizes) {
  const Literal* literal = ConstantOf(x);
  if (literal != nullptr && literal->is_splat()) {
    return Constant(*x.builder, literal->WithShape({x.type(), sizes}));
  }
  if (x.op->opcode != Opcode::kBroadcast || x.op->operands[0].rank() != 0) return {};
  return Broadcast({x.op->operands[0], x.builder}, sizes);
}

// Cuts off the end of each axis, or extends it with any values.
Tensor Resized(Tensor x, const Dims& sizes) {
  if (const Tensor uniform = UniformLike(x, sizes)) return uniform;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t more = sizes[axis] - x.dims()[axis];
    if (more < 0) x = SliceAxis(x, axis, 0, sizes[axis]);
    if (more > 0) x = PadAxisWithZeros(x, axis, 0, more);
  }
  return x;
}

// Splits must divide each axis whose splits change.
class Resharder {
 public:
  Resharder(Grid& grid, const Splits& manual, LocalArray tile, const Sharding& wanted,
            ElementType type)
      : grid_(grid),
        manual_(manual),
        x_(tile.value),
        now_(std::move(tile.sharding)),
        wanted_(wanted),
        type_(type) {}

  Tensor Run() {
    Reduce();
    x_ = Convert(x_, type_);
    // Each step brings an axis closer, and the cheapest that can is taken.
    while (now_.axes != wanted_.axes) {
      if (!Slice() && !Permute() && !Exchange()) Gather();
    }
    MakePartial();
    return x_;
  }

 private:
  int Rank() const { return x_.rank(); }
  Splits Taken() const { return Join(Join(manual_, now_.partial), now_.TileSplits()); }
  Groups Along(const Splits& splits) const {
    return grid_.ToDevices(grid_.GroupsAlong(splits, Without(Taken(), splits)));
  }
  Tensor PositionAlong(const Splits& splits, int64_t scale) const {
    return StartOfTile(*x_.builder, grid_, splits, 0, scale);
  }

  // The splits that an axis has past those that it is to keep.
  Splits Excess(int axis) const {
    const Splits& splits = now_.axes[axis];
    return {std::ranges::mismatch(splits, wanted_.axes[axis]).in1, splits.end()};
  }

  // Those that it lacks, if it has no excess.
  Splits Missing(int axis) const {
    const Splits& splits = wanted_.axes[axis];
    if (!IsPrefix(now_.axes[axis], splits)) return {};
    return {splits.begin() + std::ssize(now_.axes[axis]), splits.end()};
  }

  void Append(int axis, const Splits& splits) { now_.axes[axis] = Join(now_.axes[axis], splits); }
  void Remove(int axis, const Splits& splits) {
    now_.axes[axis] = Without(now_.axes[axis], splits);
  }

  void Reduce() {
    Splits pending =
        Without(now_.partial, now_.reduction == wanted_.reduction ? wanted_.partial : Splits{});
    if (pending.empty()) return;
    const Region reducer = MakeReducer(*x_.builder, now_.reduction, x_.type());
    for (int axis = 0; axis < Rank(); ++axis) {
      Splits run = Missing(axis);
      run.erase(std::ranges::find_if(run, [&](Split split) { return !Contains(pending, split); }),
                run.end());
      if (run.empty()) continue;
      x_ = Collective(Opcode::kReduceScatter, x_, Along(run), {{Attr::kDimension, axis}}, reducer);
      Append(axis, run);
      pending = Without(pending, run);
      now_.partial = Without(now_.partial, run);
    }
    if (!pending.empty()) x_ = AllReduce(Along(pending), reducer);
    now_.partial = Without(now_.partial, pending);
  }

  // No device needs all of a large sum in the wide type.
  Tensor AllReduce(const Groups& groups, const Region& reducer) const {
    if (x_.type() == type_ || Shape{type_, x_.dims()}.bytes() <= kMaxWidenedBytes) {
      return Collective(Opcode::kAllReduce, x_, groups, {}, reducer);
    }
    return AllReduceInShares(x_, groups, [&](Tensor rows) {
      return Convert(
          Collective(Opcode::kReduceScatter, rows, groups, {{Attr::kDimension, 0}}, reducer),
          type_);
    });
  }

  bool Slice() {
    Dims sizes = x_.dims();
    std::vector<Splits> added(Rank());
    bool any = false;
    for (int axis = 0; axis < Rank(); ++axis) {
      for (const Split split : Missing(axis)) {
        if (!grid_.AreIndependent(Join(Taken(), {split}))) break;
        Append(axis, {split});
        added[axis].push_back(split);
        any = true;
      }
      sizes[axis] /= grid_.Size(added[axis]);
    }
    if (!any) return false;
    if (const Tensor uniform = UniformLike(x_, sizes)) {
      x_ = uniform;
    } else {
      Tensors starts;
      for (int axis = 0; axis < Rank(); ++axis)
        starts.push_back(PositionAlong(added[axis], sizes[axis]));
      x_ = DynamicSlice(x_, starts, sizes);
    }
    return true;
  }

  // If the tiles are right, and only on the wrong devices.
  bool Permute() {
    const auto size = [&](const Splits& splits) { return grid_.Size(splits); };
    if (!std::ranges::equal(now_.axes, wanted_.axes, {}, size, size)) return false;
    const Dims held = grid_.Positions(Taken());
    now_.axes = wanted_.axes;
    const Dims needed = grid_.Positions(Taken());
    Groups spare(held.size());  // By tile, the partitions that have it and need another.
    for (int64_t partition = 0; partition < std::ssize(held); ++partition) {
      if (held[partition] != needed[partition]) spare[held[partition]].push_back(partition);
    }
    Groups pairs;
    for (int64_t partition = 0; partition < std::ssize(held); ++partition) {
      Dims& sources = spare[needed[partition]];
      const bool has_it = held[partition] == needed[partition];
      pairs.push_back({has_it ? partition : sources.back(), partition});
      if (!has_it) sources.pop_back();
    }
    x_ = Collective(Opcode::kCollectivePermute, x_, grid_.ToDevices(pairs),
                    {{Attr::kDeviceCount, grid_.counts().devices()}});
    return true;
  }

  // If the last splits of one axis are the next of another.
  bool Exchange() {
    for (int from = 0; from < Rank(); ++from) {
      for (Splits run = Excess(from); !run.empty(); run.erase(run.begin())) {
        for (int to = 0; to < Rank(); ++to) {
          if (!IsPrefix(run, Missing(to))) continue;
          x_ = Collective(Opcode::kAllToAll, x_, Along(run),
                          {{Attr::kSplitDimension, to}, {Attr::kConcatDimension, from}});
          Remove(from, run);
          Append(to, run);
          return true;
        }
      }
    }
    return false;
  }

  // Splits that no axis wants go first, since the others may then be exchanged.
  void Gather() {
    const Splits wanted = wanted_.TileSplits();
    for (const bool spares_wanted : {true, false}) {
      for (int axis = 0; axis < Rank(); ++axis) {
        Splits run = Excess(axis);
        while (spares_wanted && Without(run, wanted) != run) run.erase(run.begin());
        if (run.empty()) continue;
        x_ = Collective(Opcode::kAllGather, x_, Along(run), {{Attr::kDimension, axis}});
        return Remove(axis, run);
      }
    }
  }

  // The first along the splits keeps the array, and the others hold the identity.
  void MakePartial() {
    const Splits added = Without(wanted_.partial, now_.partial);
    if (added.empty()) return;
    const Tensor identity = Constant(*x_.builder, IdentityOf(wanted_.reduction, x_.type()));
    x_ = SelectWhole(Eq(PositionAlong(added, 1), 0), x_, Broadcast(identity, x_.dims()));
  }

  Grid& grid_;
  const Splits& manual_;
  Tensor x_;
  Sharding now_;
  const Sharding& wanted_;
  const ElementType type_;
};

}  // namespace

// Uneven tiles do not nest, so such an axis is whole in between.
Tensor Reshard(Grid& grid, const Splits& manual, LocalArray tile, const Sharding& wanted,
               const Shape& shape) {
  Sharding between = {wanted.axes};
  Dims sizes = grid.TileOf(shape, wanted).dims;
  bool is_even = true;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Splits& from = tile.sharding.axes[axis];
    const Splits& to = wanted.axes[axis];
    const int64_t size = shape.dims[axis];
    if (from == to || (size % grid.Size(from) == 0 && size % grid.Size(to) == 0)) continue;
    between.axes[axis].clear();
    sizes[axis] *= grid.Size(to);
    is_even = false;
  }
  if (!is_even) {
    tile = {Resized(Resharder(grid, manual, tile, between, shape.type).Run(), sizes), between};
  }
  return Resharder(grid, manual, std::move(tile), wanted, shape.type).Run();
}

}  // namespace tenon::partition
