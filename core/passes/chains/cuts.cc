#include "core/passes/chains/cuts.h"

#include <algorithm>
#include <ranges>

#include "core/ir/loops.h"
#include "core/ir/reducer.h"
#include "core/ir/rewrite.h"

namespace tenon {
namespace {

// Each tile reads all of the other side's factors, which so many rows repay.
constexpr int64_t kLeastRows = 48;
// Trips for threads to share. The number ignores theirs, since it decides the order of sums.
constexpr int64_t kWantedTrips = 16;

class CutChooser {
 public:
  CutChooser(const AxisClasses& classes, const Target& target)
      : classes_(classes),
        scope_(classes.outermost()),
        graph_(*classes.graph()),
        uses_(CountUses(graph_)),
        target_(target),
        product_(
            **std::ranges::find(graph_.ops, Opcode::kDot, [](auto& op) { return op->opcode; })),
        sizes_(ProductSizesOf(product_)),
        element_bytes_(std::max(4, ByteSize(product_.shape().type))),
        score_bytes_(product_.shape().elements() * element_bytes_) {}

  std::optional<ChainTiling> Run(bool repeats_scores) const {
    ProductSizes left = sizes_;
    ChainTiling tiling = {CutUntilSmall(left)};
    if (tiling.cuts.empty() || !Pays(left, repeats_scores)) return std::nullopt;
    DivideLastCut(tiling);
    constexpr int64_t kScoresOverParts = 2;
    if (PartBytes(tiling) > score_bytes_ / kScoresOverParts) return std::nullopt;
    return tiling;
  }

 private:
  bool IsFinalSum(const Op& op) const {
    if (op.result_count() != 1 || uses_[op.result().id()] > 1 ||
        std::ranges::count(graph_.results, op.result()) == 0 || !IsFloat(op.shape().type)) {
      return false;
    }
    if (op.opcode == Opcode::kDot) return true;
    const Literal* initial = SplatOf(op.operands[1]);
    return SimpleReducer(*op.regions[0]) == Opcode::kAdd && !IsNarrowFloat(op.shape().type) &&
           initial != nullptr && initial->DoubleAt(0) == 0;
  }

  // The classes that the op sums over together with this one. None, if it takes that in another
  // way.
  std::set<AxisClasses::Class> SummedWith(const Op& op, AxisClasses::Class which) const {
    if (!IsFinalSum(op) || classes_.AxisOf(scope_, op.result(), which)) return {};
    std::set<AxisClasses::Class> found;
    for (const Loop& loop : LoopsOf(op)) {
      std::set<AxisClasses::Class> walked;
      for (const Loop::Walk& walk : loop.walks) {
        if (loop.role == Loop::Role::kReduced)
          walked.insert(classes_.ClassOf(scope_, op.operands[walk.array], walk.axis));
      }
      if (!walked.contains(which)) continue;
      if (!found.empty()) return {};
      found = std::move(walked);
    }
    return found;
  }

  std::optional<Cut> CutAlong(int64_t axis) const {
    Cut cut = {{}, product_.shape().dims[axis]};
    std::set<AxisClasses::Class> pending = {classes_.ClassOf(scope_, product_.result(), axis)};
    std::set<const Op*> sums;
    while (!pending.empty()) {
      const AxisClasses::Class which = pending.extract(pending.begin()).value();
      if (!cut.classes.insert(which).second) continue;
      const auto has_it = [&](Value x) { return classes_.AxisOf(scope_, x, which).has_value(); };
      for (const auto& op : graph_.ops) {
        if (std::ranges::none_of(Join(op->operands, op->results()), has_it) ||
            std::ranges::count(classes_.FreeClassesOf(scope_, *op), which) > 0) {
          continue;
        }
        std::set<AxisClasses::Class> summed = SummedWith(*op, which);
        if (summed.empty()) return std::nullopt;
        sums.insert(op.get());
        pending.merge(summed);
      }
    }
    cut.is_summed = !sums.empty();
    // Every tile would compute the whole of any other result.
    const auto is_reached = [&](Value result) {
      return cut.AxisOf(classes_, result) || sums.contains(result.op);
    };
    return std::ranges::all_of(graph_.results, is_reached) && IsOneAxisOfEachArray(cut)
               ? std::optional(cut)
               : std::nullopt;
  }

  bool IsOneAxisOfEachArray(const Cut& cut) const {
    return std::ranges::all_of(graph_.ops, [&](const auto& op) {
      return std::ranges::all_of(op->results(), [&](Value result) {
        return std::ranges::count_if(Sequence(result.rank()), [&](int64_t axis) {
                 return cut.classes.contains(classes_.ClassOf(scope_, result, axis));
               }) <= 1;
      });
    });
  }

  // Leaves the sizes of one tile's product in `left`.
  std::vector<Cut> CutUntilSmall(ProductSizes& left) const {
    const ProductAxes axes(LoopsOf(product_));
    std::vector<std::pair<Cut, int64_t*>> choices;
    for (int64_t axis = 0; axis < product_.shape().rank(); ++axis) {
      const std::optional<Cut> cut =
          product_.shape().dims[axis] > 1 ? CutAlong(axis) : std::nullopt;
      int64_t* side = axes.rows[axis] > 1      ? &left.m
                      : axes.columns[axis] > 1 ? &left.n
                                               : &left.batch;
      if (cut) choices.emplace_back(*cut, side);
    }
    std::ranges::stable_sort(choices, {},
                             [](const auto& choice) { return choice.first.is_summed; });
    // A chain holds a few arrays of scores at once, beside its factors.
    const int64_t wanted = std::min(target_.cache_bytes, score_bytes_) / 4 / element_bytes_;
    std::vector<Cut> cuts;
    for (auto& [cut, side] : choices) {
      const int64_t elements = left.batch * left.m * left.n;
      const int64_t least = side == &left.batch ? 1 : CeilDiv(kLeastRows, *side / cut.size);
      cut.tile = std::max(least, wanted / (elements / cut.size));
      if (2 * cut.tile > cut.size) continue;
      *side = *side / cut.size * cut.tile;
      cuts.push_back(cut);
      if (cut.tile > 1) break;
    }
    return cuts;
  }

  // Scores that dwarf their factors must not be stored. Others gain by staying in the cache, if the
  // factors do too, but not enough to compute them twice.
  bool Pays(const ProductSizes& tile, bool repeats_scores) const {
    constexpr int64_t kLeastExcess = 8;
    const bool dwarfs = sizes_.m * sizes_.n >= kLeastExcess * sizes_.k * (sizes_.m + sizes_.n) &&
                        score_bytes_ >= kLeastExcess * target_.tuning.min_chain_bytes;
    const int64_t factor_bytes = 2 * std::max(tile.m, tile.n) * tile.k * element_bytes_;
    return dwarfs || (!repeats_scores && factor_bytes <= target_.cache_bytes);
  }

  // Of the partial sums that trips leave.
  int64_t PartBytes(const ChainTiling& tiling) const {
    int64_t bytes = 0;
    for (const Value result : graph_.results) {
      int64_t parts = 1;
      for (const Cut& cut : tiling.cuts) {
        if (!cut.AxisOf(classes_, result))
          parts *= &cut == &tiling.cuts.back() ? tiling.chunks : cut.size;
      }
      bytes += parts > 1 ? parts * result.shape().elements() * element_bytes_ : 0;
    }
    return bytes;
  }

  // The number near `wanted` with which the products compute the fewest rows in vain.
  static int64_t ChooseBlocks(const Cut& cut, int64_t chunks, int64_t wanted) {
    constexpr int64_t kRowsOfMicrokernel = 6;
    const auto cost = [&](int64_t blocks) {
      const int64_t tile = CeilDiv(cut.size, chunks * blocks);
      // A sum must leave out the rows that come twice.
      const bool masks = cut.is_summed && tile * chunks * blocks > cut.size;
      return blocks * (RoundUp(tile, kRowsOfMicrokernel) + 1 + (masks ? tile / 8 : 0));
    };
    return std::ranges::min(std::views::iota(CeilDiv(2 * wanted, 3), wanted + wanted / 4 + 1), {},
                            cost);
  }

  void DivideLastCut(ChainTiling& tiling) const {
    constexpr int64_t kScoresOverChunks = 32;
    Cut& last = tiling.cuts.back();
    const int64_t count = last.size / last.tile;
    const int64_t members = tiling.members();
    const int64_t least = members % 2 == 0 ? 1 : 2;
    tiling.chunks = std::min(RoundUp(CeilDiv(kWantedTrips, members), least), count);
    while (last.is_summed && tiling.chunks >= 2 * least &&
           PartBytes(tiling) > score_bytes_ / kScoresOverChunks) {
      tiling.chunks = RoundUp(tiling.chunks / 2, least);
    }
    // Tiles that step back must stay within the last chunk.
    for (;; --tiling.chunks) {
      tiling.blocks = ChooseBlocks(last, tiling.chunks, CeilDiv(count, tiling.chunks));
      last.tile = CeilDiv(last.size, tiling.chunks * tiling.blocks);
      if ((tiling.chunks - 1) * tiling.blocks * last.tile + last.tile <= last.size) return;
    }
  }

  const AxisClasses& classes_;
  const AxisClasses::Scope& scope_;
  const Graph& graph_;
  const std::vector<int> uses_;
  const Target& target_;
  const Op& product_;  // That makes the first scores.
  const ProductSizes sizes_;
  const int64_t element_bytes_;
  const int64_t score_bytes_;
};

}  // namespace

std::optional<int64_t> Cut::AxisOf(const AxisClasses& all, Value value) const {
  for (const AxisClasses::Class which : classes) {
    if (const std::optional<int64_t> axis = all.AxisOf(all.outermost(), value, which)) return axis;
  }
  return std::nullopt;
}

int64_t ChainTiling::members() const {
  int64_t count = 1;
  for (const Cut& cut : std::span(cuts).first(cuts.size() - 1)) count *= cut.size;
  return count;
}

std::optional<ChainTiling> ChooseCuts(const AxisClasses& classes, bool repeats_scores,
                                      const Target& target) {
  return CutChooser(classes, target).Run(repeats_scores);
}

}  // namespace tenon
