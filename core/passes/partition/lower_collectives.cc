#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "core/ir/reducer.h"
#include "core/ir/rewrite.h"
#include "core/passes/expand/expansions.h"
#include "core/passes/partition/collective_passes.h"
#include "core/passes/partition/emit.h"
#include "core/passes/passes.h"
#include "core/passes/split/parts.h"
#include "core/passes/totals/wide_totals.h"

namespace tenon {
namespace {

bool IsAsRead(const Graph& graph) {
  return graph.spans_devices && std::ranges::any_of(graph.ops, [](const auto& op) {
           if (op->kind() == OpKind::kCollective || IsDeviceTransfer(*op)) {
             return !op->attrs.Has(Attr::kDeviceGroups);
           }
           return (op->Is(kDeviceNumber) && op->opcode != Opcode::kDeviceId) || op->Is(kShards) ||
                  std::ranges::any_of(op->regions,
                                      [](const Region& each) { return IsAsRead(*each); });
         });
}

// The reduction, if the runtime has it for this type.
std::optional<Opcode> NativeReduction(const Graph& reducer, ElementType type) {
  using enum ElementType;
  const std::optional<Opcode> opcode = SimpleReducer(reducer);
  if (IsComplex(type)) return opcode == Opcode::kAdd ? opcode : std::nullopt;
  const bool has_type = (IsInteger(type) && BitWidth(type) >= 8) || type == kF16 || type == kBF16 ||
                        type == kF32 || type == kF64;
  const bool is_bitwise = opcode == Opcode::kAnd || opcode == Opcode::kOr || opcode == Opcode::kXor;
  return has_type && !is_bitwise ? opcode : std::nullopt;
}

// Makes the `count` parts of an axis the rows of a new leading one, and back.
Tensor PartsToRows(Tensor x, int64_t axis, int64_t count) {
  return MoveAxis(SplitAxis(x, axis, count), axis, 0);
}

Tensor RowsToParts(Tensor rows, int64_t axis) {
  Dims dims(rows.dims().begin() + 1, rows.dims().end());
  dims[axis] *= rows.dims()[0];
  return Reshape(MoveAxis(rows, 0, axis), dims);
}

Tensor RowAt(Tensor rows, Tensor index) {
  const Dims dims(rows.dims().begin() + 1, rows.dims().end());
  Tensors starts(rows.rank(), SplatLike(index, 0));
  starts[0] = index;
  return Reshape(DynamicSlice(rows, starts, Join({1}, dims)), dims);
}

// Lowers one collective, an operand at a time.
class CollectiveLowering {
 public:
  CollectiveLowering(const Op& op, Builder& builder)
      : op_(op), builder_(builder), groups_(GroupsOf(op)) {
    for (const Dims& group : groups_) {
      size_ = std::max(size_, std::ssize(group));
      listed_count_ += std::ssize(group);
    }
    device_count_ =
        op.attrs.Has(Attr::kDeviceCount) ? op.attrs.Int(Attr::kDeviceCount) : listed_count_;
  }

  Tensors Run(const Tensors& operands) {
    Tensors results;
    for (int i = 0; i < op_.result_count(); ++i) {
      const Tensor root = op_.attrs.Bool(Attr::kHasDynamicRoot)
                              ? Reshape(SliceAxis(operands.back(), 0, i, i + 1), {})
                              : Tensor{};
      results.push_back(op_.shapes[i].elements() == 0 ? Splat(builder_, op_.shapes[i], 0)
                                                      : Lower(operands[i], root));
    }
    return results;
  }

  Tensor Permute(Tensor x) {
    if (x.shape().elements() == 0) return x;
    Dims is_target(device_count_);
    bool moves = false;
    for (const Dims& pair : groups_) {
      is_target[pair[1]] = 1;
      moves |= pair[0] != pair[1];
    }
    return KeepIf(Ne(ForThisDevice(builder_, is_target), 0),
                  moves ? Lowered(Opcode::kCollectivePermute, x, groups_) : x);
  }

 private:
  Tensor Lower(Tensor x, Tensor root) {
    const int64_t axis = op_.attrs.Int(Attr::kDimension);
    switch (op_.opcode) {
      case Opcode::kCollectivePermute:
        return Permute(x);
      case Opcode::kCollectiveBroadcast:
        return KeepIf(Ge(Place(), 0), Broadcasted(x, root));
      case Opcode::kCollectiveReduce:
        return KeepIf(root ? Eq(Place(), root) : Eq(Place(), 0), AllReduce(x));
      case Opcode::kAllReduce:
        return AllReduce(x);
      case Opcode::kAllGather:
        return size_ == 1 ? x : RowsToParts(GatherRows(x, groups_), axis);
      case Opcode::kReduceScatter:
        return size_ == 1 ? x : ReduceScatter(PartsToRows(x, axis, size_));
      case Opcode::kAllToAll: {
        if (size_ == 1) return x;
        const Tensor rows = PartsToRows(x, op_.attrs.Int(Attr::kSplitDimension), size_);
        return RowsToParts(Lowered(Opcode::kAllToAll, rows, groups_),
                           op_.attrs.Int(Attr::kConcatDimension));
      }
      default:
        builder_.Fail(Internal(Describe(op_), ": it has no lowering"));
        return x;
    }
  }

  static Tensor KeepIf(Tensor condition, Tensor x) {
    return SelectWhole(condition, x, SplatLike(x, 0));
  }

  // Of this device in its group; -1 if it is in none.
  Tensor Place() {
    Dims places(device_count_, -1);
    for (const Dims& group : groups_) {
      for (int64_t i = 0; i < std::ssize(group); ++i) places[group[i]] = i;
    }
    return ForThisDevice(builder_, places);
  }

  // With each device that is in no group in one of its own.
  Groups CompleteGroups() const {
    std::vector<bool> is_listed(device_count_);
    for (const Dims& group : groups_) {
      for (const int64_t device : group) is_listed[device] = true;
    }
    Groups groups = groups_;
    for (int64_t device = 0; device < device_count_; ++device) {
      if (!is_listed[device]) groups.push_back({device});
    }
    return groups;
  }

  Tensor Lowered(Opcode opcode, Tensor x, const Groups& groups,
                 std::optional<Opcode> reduction = std::nullopt) {
    if (!IsComplex(x.type())) {
      return Collective(opcode, x, groups, {},
                        reduction ? MakeReducer(builder_, *reduction, x.type()) : nullptr);
    }
    const Tensor parts = Lowered(
        opcode, Stack(Apply(Opcode::kReal, {x}), Apply(Opcode::kImag, {x})), groups, reduction);
    return Apply(Opcode::kComplex, {Unstack(parts, 0), Unstack(parts, 1)});
  }

  Tensor GatherRows(Tensor x, const Groups& groups) {
    return Lowered(Opcode::kAllGather, Reshape(x, Join({1}, x.dims())), groups);
  }

  // The device at a place in this one's group; -1 if there is none.
  Tensor Member(int64_t place) {
    Dims members(device_count_, -1);
    for (const Dims& group : groups_) {
      if (place >= std::ssize(group)) continue;
      for (const int64_t device : group) members[device] = group[place];
    }
    return ForThisDevice(builder_, members);
  }

  bool HasEvenGroups() const {
    return listed_count_ == device_count_ && listed_count_ == std::ssize(groups_) * size_;
  }

  // Combines, from the first place to the last, what the devices of a group hold. `next` gets no
  // totals for the first. Groups of several sizes cannot gather into one shape, so their devices
  // all gather as one.
  Tensors Fold(
      Tensor x,
      const std::function<Tensors(const Tensors& totals, Tensor row, int64_t place)>& next) {
    const bool is_even = HasEvenGroups();
    const Tensor rows = GatherRows(x, is_even ? groups_ : Groups{Sequence(device_count_)});
    Tensors totals;
    for (int64_t place = 0; place < size_; ++place) {
      const Tensor row = is_even ? Reshape(SliceAxis(rows, 0, place, place + 1), x.dims())
                                 : RowAt(rows, Member(place));
      const Tensors before = std::exchange(totals, next(totals, row, place));
      for (size_t i = 0; !is_even && i < before.size(); ++i) {
        totals[i] = SelectWhole(Ge(Member(place), 0), totals[i], before[i]);
      }
    }
    return totals;
  }

  // A transport rounds after each device, which does no harm if there are only two.
  std::optional<Opcode> TransportedReduction(ElementType type) const {
    const Graph& reducer = *op_.regions[0];
    if (size_ > 2 && (IsInexactProduct(reducer) || IsNarrowSum(type))) return std::nullopt;
    return NativeReduction(reducer, type);
  }

  bool IsNarrowSum(ElementType type) const {
    return IsNarrowFloat(type) && SimpleReducer(*op_.regions[0]) == Opcode::kAdd;
  }

  Tensor AllReduce(Tensor x) {
    if (size_ == 1) return x;
    if (const auto reduction = TransportedReduction(x.type())) {
      return Lowered(Opcode::kAllReduce, x, CompleteGroups(), reduction);
    }
    if (IsNarrowSum(x.type())) return AllSumNarrow(x);
    const WideTotals wide(builder_, op_.regions[0], size_);
    return wide.Narrow(Fold(x, [&](const Tensors& totals, Tensor row, int64_t place) {
      if (place == 0) return wide.Widen({row});
      const Tensors arguments = Join(totals, wide.Widen({row}));
      if (IsElementwiseRegion(*wide.reducer())) return ApplyToElements(*wide.reducer(), arguments);
      return Emit(Opcode::kMap, arguments, {{Attr::kDimensions, Sequence(x.rank())}},
                  {wide.reducer()});
    }))[0];
  }

  // A large array travels narrow: each device sums a share of it in f32, and passes that around.
  Tensor AllSumNarrow(Tensor x) {
    if (x.shape().bytes() <= kMaxWidenedBytes || !HasEvenGroups()) {
      return Convert(Lowered(Opcode::kAllReduce, Widened(x), CompleteGroups(), Opcode::kAdd),
                     x.type());
    }
    return AllReduceInShares(x, groups_, [&](Tensor rows) { return ReduceScatter(rows); });
  }

  Tensor ReduceScatter(Tensor rows) {
    if (const auto reduction = TransportedReduction(rows.type())) {
      return Reshape(Lowered(Opcode::kReduceScatter, rows, groups_, reduction),
                     {rows.dims().begin() + 1, rows.dims().end()});
    }
    if (!IsNarrowSum(rows.type())) return RowAt(AllReduce(rows), Place());
    const Tensor terms = Widened(Lowered(Opcode::kAllToAll, rows, groups_));
    return Convert(Reduce(terms, Opcode::kAdd, {0}), rows.type());
  }

  Tensor Broadcasted(Tensor x, Tensor root) {
    if (size_ == 1) return x;
    if (!root) return Lowered(Opcode::kCollectiveBroadcast, x, CompleteGroups());
    return Fold(x, [&](const Tensors& earlier, Tensor row, int64_t place) {
      if (place == 0) return Tensors{row};
      return Tensors{SelectWhole(Eq(root, static_cast<double>(place)), row, earlier[0])};
    })[0];
  }

  const Op& op_;
  Builder& builder_;
  const Groups groups_;
  int64_t size_ = 1;  // Of the largest group.
  int64_t listed_count_ = 0;
  int64_t device_count_ = 0;
};

// Sends that a later recv of the same graph takes, by the id of either.
std::vector<const Op*> PairTransfers(const Graph& graph) {
  std::vector<const Op*> partners(graph.ops.size());
  std::map<std::pair<int64_t, Groups>, std::deque<const Op*>> waiting;
  for (const auto& op : graph.ops) {
    if (!IsDeviceTransfer(*op)) continue;
    std::deque<const Op*>& sends = waiting[{op->attrs.Int(Attr::kChannelId), GroupsOf(*op)}];
    if (op->opcode == Opcode::kSend) {
      sends.push_back(op.get());
    } else if (!sends.empty() && ShapesOf(sends.front()->operands) == op->shapes) {
      partners[op->id] = sends.front();
      partners[sends.front()->id] = op.get();
      sends.pop_front();
    }
  }
  return partners;
}

// A pair of transfers happens at the recv, where no device waits for one that is still sending.
absl::StatusOr<Region> LowerOneGraph(const Graph& graph) {
  const std::vector<const Op*> partners = PairTransfers(graph);
  std::map<const Op*, Tensors> sent;
  return Rewrite(
      graph,
      [&](const Op& op, const Tensors& operands, Builder& builder) -> std::optional<Tensors> {
        if (op.kind() != OpKind::kCollective && partners[op.id] == nullptr) return std::nullopt;
        if (op.opcode == Opcode::kSend) {
          sent[&op] = {operands.begin(), operands.end() - 1};
          return Tensors{operands.back()};
        }
        CollectiveLowering lowering(op, builder);
        if (op.opcode != Opcode::kRecv) return lowering.Run(operands);
        Tensors results = sent[partners[op.id]];
        for (Tensor& result : results) {
          if (result.type() != ElementType::kToken) result = lowering.Permute(result);
        }
        results.push_back(operands[0]);
        return results;
      });
}

}  // namespace

absl::StatusOr<Region> LowerCollectives(const Graph& graph) {
  Region resolved;
  if (IsAsRead(graph)) {
    TENON_ASSIGN_OR_RETURN(resolved, ResolveCollectives(graph, {}));
  }
  TENON_ASSIGN_OR_RETURN(const Region lowered,
                         ApplyInsideOut(resolved ? *resolved : graph, LowerOneGraph, SpansDevices));
  return InlineCalls(*lowered);  // Reducers have become functions of scalars.
}

}  // namespace tenon
