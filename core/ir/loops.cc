#include "core/ir/loops.h"

#include <algorithm>

#include "core/ir/ops/factorization.h"
#include "core/ir/ops/views.h"

namespace tenon {
namespace {

using Role = Loop::Role;
using Walks = decltype(Loop::walks);

class LoopLister {
 public:
  explicit LoopLister(const Op& op) : op_(op), result_(static_cast<int>(op.operands.size())) {}

  Loops Run() {
    constexpr size_t kUsualCount = 6;
    loops_.reserve(kUsualCount);
    if (!op_.shapes.empty()) AddLoops();
    return std::move(loops_);
  }

 private:
  const Dims& Ints(Attr key) const { return op_.attrs.Ints(key); }
  const Dims& DimsOf(int array) const {
    return array < result_ ? op_.operands[array].dims() : op_.shapes[array - result_].dims;
  }
  int RankOf(int array) const { return static_cast<int>(DimsOf(array).size()); }

  // The first walk gives the trips. `strays` says that trips reach elsewhere than the walks show.
  void Add(Walks&& walks, Role role = Role::kFree, bool strays = false) {
    const int64_t trips = DimsOf(walks[0].array)[walks[0].axis];
    Add(trips, std::move(walks), role, strays);
  }

  void Add(int64_t trips, Walks&& walks, Role role, bool strays) {
    const auto keeps_step = [&](const Loop::Walk& walk) {
      return walk.stride == 1 && walk.offset == 0 && DimsOf(walk.array)[walk.axis] == trips;
    };
    const bool is_aligned =
        !strays && role != Role::kWhole && std::ranges::all_of(walks, keeps_step);
    loops_.push_back({trips, role, is_aligned, std::move(walks)});
  }

  // The same axis of `count` arrays in a row.
  static void Append(Walks& walks, int first, int count, int64_t axis) {
    for (int array = first; array < first + count; ++array) walks.push_back({array, axis});
  }

  // The same axis of every array that has it.
  Walks Alike(int64_t axis) const {
    Walks walks;
    Append(walks, result_, op_.result_count(), axis);
    for (int array = 0; array < result_; ++array) {
      if (axis < RankOf(array)) walks.push_back({array, axis});
    }
    return walks;
  }

  // The leading axes of all arrays are alike, and the op takes the rest of `array` whole.
  void AddBatch(int64_t leading, int array) {
    for (int64_t axis = 0; axis < leading; ++axis) Add(Alike(axis));
    for (int64_t axis = leading; axis < RankOf(array); ++axis) Add({{array, axis}}, Role::kWhole);
  }

  void AddLoops() {
    using enum Opcode;
    const int rank = op_.shape().rank();
    switch (op_.opcode) {
      case kAllReduce:
      case kCollectivePermute:
        return AddBatch(op_.result_count() == 1 ? rank : 0, result_);
      case kBitcast:
        return AddBatch(std::min(rank, RankOf(0)), result_);
      case kBroadcast:
        return AddBroadcast();
      case kCholesky:
      case kTriangularSolve:
        return AddBatch(rank - 2, result_);
      case kConcatenate:
      case kCumulative:
      case kSort:
        for (int axis = 0; axis < rank; ++axis) {
          Add(Alike(axis), axis == op_.attrs.Int(Attr::kDimension) ? Role::kWhole : Role::kFree);
        }
        return;
      case kConvolution:
        return AddConvolution();
      case kDot:
        return AddDot();
      case kDynamicSlice:
      case kDynamicUpdateSlice:
        return AddDynamicWindow();
      case kFactor:
        return AddFactor();
      case kFft:
        return AddBatch(rank - std::ssize(Ints(Attr::kFftLength)), result_);
      case kGather:
      case kScatter:
        return AddIndexedWindows();
      case kMap:
        return AddBatch(rank, result_);
      case kFilled:
      case kPacked:
      case kPrefix:
        for (int axis = 0; axis < rank; ++axis) Add({{result_, axis}, {0, axis}});
        return;
      case kPad:
        return AddPad();
      case kReduce:
        return AddReduce();
      case kReduceWindow:
      case kSelectAndScatter:
        return AddWindows();
      case kReverse:
      case kSlice:
      case kTranspose:
        for (int axis = 0; axis < rank; ++axis) Add({{result_, axis}, SourceOfView(axis)});
        return;
      case kSortOrder:
      case kTopK:
        return AddBatch(rank - 1, 0);
      default:  // It is always safe to take all axes whole.
        return AddBatch(op_.kind() == OpKind::kElementwise ? rank : 0, result_);
    }
  }

  Loop::Walk SourceOfView(int axis) const {
    if (op_.opcode == Opcode::kTranspose) return {0, Ints(Attr::kPermutation)[axis]};
    if (op_.opcode == Opcode::kSlice) {
      return {0, axis, Ints(Attr::kStrides)[axis], Ints(Attr::kStartIndices)[axis]};
    }
    if (!Contains(Ints(Attr::kDimensions), axis)) return {0, axis};
    return {0, axis, -1, DimsOf(0)[axis] - 1};
  }

  // The reduced loop stands for the work that goes into each element.
  void AddFactor() {
    AddBatch(1, result_);
    const double steps = FlopsOf(MatrixClaimOf(op_)) / static_cast<double>(op_.shape().elements());
    Add(static_cast<int64_t>(steps), {}, Role::kReduced, /*strays=*/true);
  }

  void AddBroadcast() {
    const Dims& targets = Ints(Attr::kBroadcastDimensions);
    for (int64_t axis = 0; axis < RankOf(result_); ++axis) {
      const int64_t source = std::ranges::find(targets, axis) - targets.begin();
      const bool is_kept = source < std::ssize(targets) && DimsOf(0)[source] != 1;
      Add(is_kept ? Walks{{result_, axis}, {0, source}} : Walks{{result_, axis}});
    }
  }

  void AddPad() {
    for (int axis = 0; axis < RankOf(result_); ++axis) {
      const bool is_padded = Ints(Attr::kEdgePaddingLow)[axis] != 0 ||
                             Ints(Attr::kEdgePaddingHigh)[axis] != 0 ||
                             Ints(Attr::kInteriorPadding)[axis] != 0;
      Add(Alike(axis), Role::kFree, is_padded);
    }
  }

  void AddReduce() {
    const Dims kept = OtherAxes(RankOf(0), Ints(Attr::kDimensions));
    for (int64_t axis = 0; axis < std::ssize(kept); ++axis) {
      Walks walks;
      Append(walks, result_, op_.result_count(), axis);
      Append(walks, 0, op_.result_count(), kept[axis]);
      Add(std::move(walks));
    }
    for (const int64_t axis : OtherAxes(RankOf(0), kept)) {
      Walks walks;
      Append(walks, 0, op_.result_count(), axis);
      Add(std::move(walks), Role::kReduced);
    }
  }

  bool IsPadded(int64_t i) const {
    return Ints(Attr::kPaddingLow)[i] != 0 || Ints(Attr::kPaddingHigh)[i] != 0 ||
           Ints(Attr::kBaseDilations)[i] != 1;
  }

  void AddWindows() {
    const Dims& window = Ints(Attr::kWindowDimensions);
    const int count = op_.result_count();
    for (int axis = 0; axis < std::ssize(window); ++axis) {
      Walks walks = Alike(axis);
      for (int i = 0; i < count; ++i) walks[count + i].stride = Ints(Attr::kWindowStrides)[axis];
      Add(std::move(walks), Role::kFree, window[axis] != 1 || IsPadded(axis));
    }
    for (int axis = 0; axis < std::ssize(window); ++axis) {
      Walks walks;
      for (int i = 0; i < count; ++i)
        walks.push_back({i, axis, Ints(Attr::kWindowDilations)[axis]});
      Add(window[axis], std::move(walks), Role::kReduced, /*strays=*/true);
    }
  }

  void AddDot() {
    const DotAxes axes = DotAxes::Of(op_);
    int64_t next = 0;
    for (size_t i = 0; i < axes.lhs_batch.size(); ++i) {
      Add({{result_, next++}, {0, axes.lhs_batch[i]}, {1, axes.rhs_batch[i]}});
    }
    for (const int64_t axis : axes.LhsFree(RankOf(0))) Add({{result_, next++}, {0, axis}});
    for (const int64_t axis : axes.RhsFree(RankOf(1))) Add({{result_, next++}, {1, axis}});
    for (size_t i = 0; i < axes.lhs_contracting.size(); ++i) {
      Add({{0, axes.lhs_contracting[i]}, {1, axes.rhs_contracting[i]}}, Role::kReduced);
    }
  }

  // Each list of axes names two that are not spatial, and then those that are. The reduced loops
  // follow the input's order in memory.
  void AddConvolution() {
    const Dims& input = Ints(Attr::kInputAxes);
    const Dims& kernel = Ints(Attr::kKernelAxes);
    const Dims& output = Ints(Attr::kOutputAxes);
    for (const int64_t i : InversePermutation(output)) {
      if (i == 0) {
        Add({{result_, output[0]}, {0, input[0]}});
      } else if (i == 1) {
        AddOutputFeatures();
      } else {
        Add({{result_, output[i]}, {0, input[i], Ints(Attr::kWindowStrides)[i - 2]}}, Role::kFree,
            DimsOf(1)[kernel[i]] != 1 || IsPadded(i - 2));
      }
    }
    for (const int64_t i : InversePermutation(input)) {
      if (i == 1) Add({{1, kernel[1]}, {0, input[1]}}, Role::kReduced);
      if (i < 2) continue;
      const int64_t taps = DimsOf(1)[kernel[i]];
      const bool is_reversed = Ints(Attr::kWindowReversal)[i - 2] != 0;
      Add({{1, kernel[i], is_reversed ? -1 : 1, is_reversed ? taps - 1 : 0},
           {0, input[i], Ints(Attr::kWindowDilations)[i - 2]}},
          Role::kReduced, /*strays=*/true);
    }
  }

  // Each group of them has its own share of the input's features, or of its batch.
  void AddOutputFeatures() {
    Walks walks = {{result_, Ints(Attr::kOutputAxes)[1]}, {1, Ints(Attr::kKernelAxes)[0]}};
    const int64_t batch_groups = op_.attrs.Int(Attr::kBatchGroupCount);
    const int64_t groups = batch_groups * op_.attrs.Int(Attr::kFeatureGroupCount);
    if (groups > 1) {
      const int64_t axis = Ints(Attr::kInputAxes)[batch_groups > 1 ? 0 : 1];
      const int64_t per_group = std::max<int64_t>(1, DimsOf(result_)[walks[0].axis] / groups);
      walks.push_back({0, axis, DimsOf(0)[axis] / groups, 0, per_group});
    }
    Add(std::move(walks), Role::kFree, groups > 1);
  }

  // An axis of the arrays that windows are taken from, or are written into.
  Walks OfIndexedArrays(Walks walks, int64_t axis) const {
    Append(walks, 0, op_.result_count(), axis);
    const bool updates =
        op_.opcode == Opcode::kScatter || op_.opcode == Opcode::kDynamicUpdateSlice;
    if (updates) Append(walks, result_, op_.result_count(), axis);
    return walks;
  }

  void AddStarts(int64_t axis, int64_t window, bool is_one_element) {
    Add(DimsOf(0)[axis] - std::max<int64_t>(window, 1) + 1, OfIndexedArrays({}, axis),
        Role::kIndexed, !is_one_element);
  }

  void AddDynamicWindow() {
    const int window = op_.opcode == Opcode::kDynamicSlice ? result_ : 1;
    for (int axis = 0; axis < RankOf(0); ++axis) Add(OfIndexedArrays({{window, axis}}, axis));
    for (int axis = 0; axis < RankOf(0); ++axis) AddStarts(axis, DimsOf(window)[axis], false);
  }

  // The windows are a gather's result, or a scatter's updates.
  void AddIndexedWindows() {
    const bool is_scatter = op_.opcode == Opcode::kScatter;
    const int windows = op_.result_count() + 1;
    const Dims& collapsed = Ints(Attr::kCollapsedSliceDims);
    const Dims& indexed = Ints(Attr::kStartIndexMap);
    const Dims window_axes =
        OtherAxes(RankOf(0), Join(collapsed, Ints(Attr::kOperandBatchingDims)));
    Dims window(RankOf(0), 1);
    int64_t offsets = 0;
    for (int64_t axis = 0; axis < RankOf(windows); ++axis) {
      Walks walks;
      Append(walks, windows, op_.result_count(), axis);
      if (!Contains(Ints(Attr::kOffsetDims), axis)) {
        AddWindowBatch(std::move(walks), axis - offsets);
        continue;
      }
      const int64_t along = window_axes[offsets++];
      window[along] = DimsOf(windows)[axis];
      // A gather clamps the start of a whole axis to 0, where a scatter would drop the update.
      Add(OfIndexedArrays(std::move(walks), along), Role::kFree,
          is_scatter && Contains(indexed, along));
    }
    for (const int64_t axis : indexed) AddStarts(axis, window[axis], Contains(collapsed, axis));
  }

  // The loop for the windows' batch axis with this number, which has starts of its own.
  void AddWindowBatch(Walks walks, int64_t number) {
    const int64_t axis = number + (number >= op_.attrs.Int(Attr::kIndexVectorDim) ? 1 : 0);
    walks.push_back({op_.result_count(), axis});
    const Dims& batching = Ints(Attr::kStartIndicesBatchingDims);
    const auto pair = std::ranges::find(batching, axis);
    if (pair == batching.end()) {
      return Add(std::move(walks), op_.opcode == Opcode::kScatter ? Role::kReduced : Role::kFree);
    }
    Add(OfIndexedArrays(std::move(walks),
                        Ints(Attr::kOperandBatchingDims)[pair - batching.begin()]));
  }

  const Op& op_;
  const int result_;  // The first one's number among the arrays.
  Loops loops_;
};

}  // namespace

const Loop::Walk* Loop::WalkOf(int array) const {
  const auto walk = std::ranges::find(walks, array, &Walk::array);
  return walk == walks.end() ? nullptr : &*walk;
}

Loops LoopsOf(const Op& op) { return LoopLister(op).Run(); }

Dims TripsOf(const Loops& loops, Role role) {
  Dims trips;
  for (const Loop& loop : loops) {
    if (loop.role == role) trips.push_back(loop.trips);
  }
  return trips;
}

int64_t ReductionSize(const Op& op) {
  return op.kind() == OpKind::kCompute ? Product(TripsOf(LoopsOf(op), Role::kReduced)) : 1;
}

bool ReducesLastAxis(const Op& op, int operand) {
  return std::ranges::any_of(LoopsOf(op), [&](const Loop& loop) {
    const Loop::Walk* walk = loop.WalkOf(operand);
    return loop.role == Role::kReduced && walk && walk->axis == op.operands[operand].rank() - 1;
  });
}

ProductAxes::ProductAxes(const Loops& loops) {
  for (const Loop& loop : loops) {
    if (loop.role != Role::kFree) break;
    const Loop::Walk* lhs = loop.WalkOf(0);
    const bool walks_rhs = loop.WalkOf(1) != nullptr;
    rows.push_back(walks_rhs ? 1 : loop.trips);
    columns.push_back(lhs == nullptr ? loop.trips : lhs->divisor);
    batch.push_back(lhs != nullptr && walks_rhs ? loop.trips / lhs->divisor : 1);
  }
}

ProductSizes ProductSizesOf(const Op& op) {
  const Loops loops = LoopsOf(op);
  const ProductAxes axes(loops);
  return {.batch = Product(axes.batch),
          .m = Product(axes.rows),
          .n = Product(axes.columns),
          .k = Product(TripsOf(loops, Role::kReduced))};
}

}  // namespace tenon
