// For a fusion that reads values whose memory runs along another axis than its results'. A group
// reads a square of each along that axis into shared memory, then computes along the results'.

#include "core/ir/fusion.h"
#include "core/kernel/emit/elementwise.h"
#include "core/kernel/gpu/nest.h"
#include "core/kernel/gpu/probe.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon::gpu {
namespace {

constexpr int64_t kSide = 32;
// One more than the side puts the elements of a column into different banks.
constexpr int64_t kPitch = kSide + 1;
// Along a shorter axis, the cache gathers what neighbouring threads leave unused.
constexpr int64_t kMinExtent = 8;

// The views that the results read at their own indices, through elementwise ops alone.
Values PointwiseViews(const Graph& region) {
  std::vector<bool> reached(region.ops.size());
  for (const Value result : region.results)
    reached[result.op->id] = result.dims() == DomainOf(region);
  Values views;
  for (auto it = region.ops.rbegin(); it != region.ops.rend(); ++it) {
    const Op& op = **it;
    if (!reached[op.id]) continue;
    if (op.kind() == OpKind::kMovement) views.push_back(op.result());
    if (op.kind() != OpKind::kElementwise) continue;
    for (const Value operand : op.operands) reached[operand.op->id] = true;
  }
  return views;
}

struct Staging {
  int axis = -1;
  Values values;
};

Staging ChooseStaging(const Nest& nest, const Dims& dims, int last) {
  Staging staging;
  int64_t bytes = 0;
  for (const Value view : PointwiseViews(nest.region)) {
    Probe probe(nest);
    const Indices indices = probe.Any(dims);
    probe.body().evaluator.At(view, indices);
    int best = staging.axis;
    // A broadcast's small source stays in the cache.
    double least = probe.CostAlong(indices[last]) - static_cast<double>(view.shape().bytes());
    bool gains = false;
    for (int axis = 0; axis < last; ++axis) {
      if (dims[axis] < kMinExtent || (staging.axis >= 0 && axis != staging.axis)) continue;
      if (const double cost = probe.CostAlong(indices[axis]); cost < least) {
        least = cost;
        best = axis;
        gains = true;
      }
    }
    const int64_t tile_bytes = kSide * kPitch * ByteSize(RegisterType(view.type()));
    if (!gains || bytes + tile_bytes > kFusionSharedBytes) continue;
    bytes += tile_bytes;
    staging.axis = best;
    staging.values.push_back(view);
  }
  return staging;
}

class TransposedTiles {
 public:
  TransposedTiles(Nest& nest, Staging staging, int last)
      : nest_(nest),
        emitter_(nest.emitter),
        math_(emitter_.math),
        dims_(DomainOf(nest.region)),
        staging_(std::move(staging)),
        last_(last) {}

  void Emit() {
    Dims counts = dims_;
    for (const int axis : {staging_.axis, last_}) counts[axis] = CeilDiv(dims_[axis], kSide);
    Group& group = nest_.threads.group();
    nest_.threads.ForEachItem(
        Product(counts), nest_.threads.max_width(), [&](const Index& tile, const Team& team) {
          corner_ = math_.Unflatten(tile, counts);
          for (const int axis : {staging_.axis, last_}) corner_[axis] = corner_[axis] * kSide;
          group.WithTemporaries([&] {
            for (const Value value : staging_.values) {
              tiles_.push_back(group.Temporary(team, RegisterType(value.type()), kSide * kPitch));
            }
            ForEachInTile(team, /*along_last=*/false,
                          [&](const Indices& at, const Index& slot) { Stage(at, slot); });
            emitter_.code.Barrier();
            ForEachInTile(team, /*along_last=*/true,
                          [&](const Indices& at, const Index& slot) { Compute(at, slot); });
          });
        });
  }

 private:
  void ForEachInTile(const Team& team, bool along_last,
                     const std::function<void(const Indices&, const Index& slot)>& body) {
    const bool unroll = nest_.region.ops.size() <= 16;
    emitter_.Repeat(kSide * kSide / team.size, unroll, [&](const Index& trip) {
      std::pair<Index, Index> place = math_.DivMod(trip * team.size + team.member, kSide);
      if (!along_last) std::swap(place.first, place.second);
      Indices at = corner_;
      at[staging_.axis] = at[staging_.axis] + place.first;
      at[last_] = at[last_] + place.second;
      Reg inside = team.is_active;
      for (const int axis : {staging_.axis, last_}) {
        inside = inside & math_.IsWithin(at[axis], {0, dims_[axis] - 1});
        at[axis] = math_.Clamp(at[axis], {0, dims_[axis] - 1});
      }
      emitter_.code.If(inside, [&] { body(at, place.first * kPitch + place.second); });
    });
  }

  void Stage(const Indices& at, const Index& slot) {
    for (size_t i = 0; i < tiles_.size(); ++i) {
      const Reg value = nest_.evaluator.At(staging_.values[i], at);
      emitter_.Store(tiles_[i], value.type, slot, value);
    }
  }

  void Compute(const Indices& at, const Index& slot) {
    for (size_t i = 0; i < tiles_.size(); ++i) {
      const Value value = staging_.values[i];
      nest_.evaluator.Remember(value, at,
                               emitter_.LoadInOrder(tiles_[i], RegisterType(value.type()), slot));
    }
    nest_.StoreResults(at);
  }

  Nest& nest_;
  Emitter& emitter_;
  IndexMath& math_;
  const Dims& dims_;
  const Staging staging_;
  const int last_;
  Indices corner_;
  Memories tiles_;  // For each staged value.
};

}  // namespace

bool EmitTransposedTiles(Nest& nest) {
  const Dims& dims = DomainOf(nest.region);
  const int last = LastLongAxis(dims);
  if (last < 1 || dims[last] < kMinExtent || Product(dims) < kSide * kSide) return false;
  Staging staging = ChooseStaging(nest, dims, last);
  if (staging.values.empty()) return false;
  TransposedTiles(nest, std::move(staging), last).Emit();
  return true;
}

}  // namespace tenon::gpu
