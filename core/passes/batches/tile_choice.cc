#include "core/passes/batches/tile_choice.h"

#include <algorithm>
#include <map>

#include "core/ir/rewrite.h"
#include "core/ir/storage.h"
#include "core/passes/batches/masked_loops.h"
#include "core/passes/batches/streams.h"
#include "core/target/cost_model.h"

namespace tenon {
namespace {

// Times are reckoned for the fewest threads that can gain from tiles.
constexpr double kThreads = 2;
constexpr int64_t kLanes = 8;
// An op on few elements waits for the one before it, for as long as this many elements take.
constexpr double kLatencyInElements = 16;
// The share of ops that fusion leaves with a load or a store.
constexpr double kStoredShare = 0.25;
// A product reads an operand that all members share at the cost of this many more of them.
constexpr double kRowsToReadSharedOperand = 10;
constexpr double kWorkToStartTile = 5'000;
constexpr double kWorkToCopyByte = 1.5;
// In a masked loop, members go on for trips that they do not need, and select all of their state.
constexpr double kCostOfMasks = 2;
// Tiles must save this much, and the smallest may be this much slower than the best.
constexpr double kGainWorthTaking = 1.15;
constexpr double kLossWorthMoreTiles = 1.08;
// Every thread holds a tile, beside the whole state.
constexpr int64_t kMaxTileBytes = int64_t{16} << 20;

// What it costs to run the loop on some members of one class of axes.
class TileCosts {
 public:
  TileCosts(const AxisClasses& classes, AxisClasses::Class batch, int64_t size,
            const Target& target)
      : size_(size), target_(target) {
    const auto has_batch = [&](const AxisClasses::Scope& scope, Value value) {
      return classes.AxisOf(scope, value, batch).has_value();
    };
    const Op& loop = *classes.outermost().graph->results[0].op;
    const std::vector<bool> is_stream = FindStreams(loop);
    for (const Value state : loop.results()) {
      const std::optional<int64_t> axis = classes.AxisOf(classes.outermost(), state, batch);
      if (axis) states_.push_back({state, *axis, is_stream[state.index]});
      if (!axis && UpdatedOperand(state))
        shared_bytes_ += static_cast<double>(state.shape().bytes());
    }
    classes.ForEachOp([&](const AxisClasses::Scope& scope, const Op& op, double runs) {
      if (IsLoop(op)) {
        const std::optional<Value> mask = MaskOf(op);
        has_masks_ |=
            mask && mask->shape().elements() == size && has_batch(scope.regions[op.id][1], *mask);
      } else if (!IsControlFlow(op) && op.kind() != OpKind::kSource && ElementWork(op) > 0) {
        Term& term = terms_.emplace_back(op, runs, has_batch(scope, op.result()), target);
        for (const Value operand : op.operands) {
          if (IsProduct(op) && term.has_batch && !has_batch(scope, operand))
            term.Share(operand, target);
        }
      }
    });
  }

  double TimeWithoutTiles() const {
    double time = 0;
    for (const Term& term : terms_) {
      const double work = WorkOf(term, size_);
      time += term.runs * std::min(work, std::max(WorkPerTask(target_), work / kThreads));
    }
    return time * (has_masks_ ? kCostOfMasks : 1);
  }

  double TimeWith(Tiling tiling) const {
    double work = 0;
    for (const Term& term : terms_) work += term.runs * WorkOf(term, tiling.tile);
    if (has_masks_ && tiling.tile > 1) work *= kCostOfMasks;
    int64_t cut = 0;
    int64_t filled_up = 0;
    for (const auto& [state, axis, is_stream] : states_) {
      const int64_t bytes = state.shape().bytes() / size_ * tiling.tile;
      if (!is_stream || !StaysWhole(state, axis, tiling.tile)) cut += bytes;
      if (size_ % tiling.tile != 0) filled_up += 2 * bytes;  // On the way in, and out.
    }
    if (cut > kMaxTileBytes ||
        shared_bytes_ * static_cast<double>(tiling.count()) > kMaxTileBytes) {
      return std::numeric_limits<double>::infinity();
    }
    work += kWorkToCopyByte * (static_cast<double>(cut + filled_up) + shared_bytes_);
    const double turns = std::ceil(static_cast<double>(tiling.count()) / kThreads);
    return WorkPerTask(target_) + turns * (work + kWorkToStartTile);
  }

 private:
  struct State {
    Value result;
    int64_t axis;
    bool is_stream;
  };

  struct Term {
    Term(const Op& op, double runs, bool has_batch, const Target& target)
        : runs(runs),
          has_batch(has_batch),
          work_per_step(ElementWork(op)),
          steps(TotalWork(op, target) / work_per_step),
          bytes(UpdatedOperand(op.result()) || IsProduct(op) ? 0 : op.shape().bytes()) {}

    void Share(Value operand, const Target& target) {
      shared_work += kRowsToReadSharedOperand * work_per_step *
                     AccessWork(operand.shape(), target) *
                     static_cast<double>(operand.shape().elements());
    }

    double runs;
    bool has_batch;
    double work_per_step;
    double steps;
    int64_t bytes;
    double shared_work = 0;
  };

  double WorkOf(const Term& term, int64_t members) const {
    const double share =
        term.has_batch ? static_cast<double>(members) / static_cast<double>(size_) : 1;
    const double steps = std::ceil(term.steps * share / kLanes) * kLanes + kLatencyInElements;
    const Shape words = {ElementType::kU32,
                         {static_cast<int64_t>(static_cast<double>(term.bytes) * share / 4)}};
    return term.work_per_step * steps + term.shared_work +
           kStoredShare * AccessWork(words, target_) * static_cast<double>(words.elements());
  }

  const int64_t size_;
  const Target& target_;
  std::vector<State> states_;  // That have the batch.
  double shared_bytes_ = 0;    // Of the state without the batch, which every tile changes anew.
  std::vector<Term> terms_;
  bool has_masks_ = false;
};

// Powers of two, and sizes that make few tiles or that divide the batch into tiles of few members.
Dims TileSizesFor(int64_t size) {
  constexpr int64_t kFew = 64;
  Dims sizes;
  for (int64_t tile = 1; tile < size; tile *= 2) sizes.push_back(tile);
  for (int64_t few = 2; few <= std::min(kFew, size - 1); ++few) {
    if (size % few == 0) sizes.push_back(few);
    if (size % few == 0 || few <= kLanes) sizes.push_back(CeilDiv(size, few));
  }
  EraseIf(sizes, [&](int64_t tile) { return CeilDiv(size, tile) > INT32_MAX; });
  std::ranges::sort(sizes);
  return sizes;
}

// The separable classes of the state that the loop changes, with their sizes, in the order of axes.
std::vector<std::pair<AxisClasses::Class, int64_t>> Candidates(const AxisClasses& classes) {
  constexpr size_t kMaxCandidates = 8;
  const AxisClasses::Scope& scope = classes.outermost();
  Values state = scope.graph->results;
  EraseIf(state, [](Value result) { return !UpdatedOperand(result); });
  std::vector<std::pair<AxisClasses::Class, int64_t>> candidates;
  for (const Value result : state) {
    for (int axis = 0; axis < result.rank() && candidates.size() < kMaxCandidates; ++axis) {
      const std::pair candidate(classes.ClassOf(scope, result, axis), result.dims()[axis]);
      if (candidate.second > 1 && classes.IsSeparable(candidate.first) &&
          std::ranges::count(candidates, candidate) == 0) {
        candidates.push_back(candidate);
      }
    }
  }
  return candidates;
}

}  // namespace

std::optional<TileChoice> ChooseTiles(const AxisClasses& classes, const Target& target) {
  std::optional<TileChoice> chosen;
  double time_to_beat = std::numeric_limits<double>::infinity();
  for (const auto& [batch, size] : Candidates(classes)) {
    const TileCosts costs(classes, batch, size, target);
    time_to_beat = std::min(time_to_beat, costs.TimeWithoutTiles() / kGainWorthTaking);
    std::map<int64_t, double> times;
    for (const int64_t tile : TileSizesFor(size)) times[tile] = costs.TimeWith({size, tile});
    const auto time_of = [](const auto& entry) { return entry.second; };
    const double least = std::ranges::min_element(times, {}, time_of)->second;
    if (least >= time_to_beat) continue;
    const auto is_near = [&](double time) { return time <= least * kLossWorthMoreTiles; };
    chosen = TileChoice{batch, {size, std::ranges::find_if(times, is_near, time_of)->first}};
    time_to_beat = least / kGainWorthTaking;
  }
  return chosen;
}

}  // namespace tenon
