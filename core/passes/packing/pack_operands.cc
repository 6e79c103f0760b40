// Gives products copies of their operands in the order in which they read them, where one copy
// serves many times: on all trips of a loop, or in all runs that have the same argument.
#include <algorithm>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "core/ir/fusion.h"
#include "core/ir/rewrite.h"
#include "core/ir/storage.h"
#include "core/passes/loops/hoisting.h"
#include "core/passes/packing/derivation.h"
#include "core/passes/packing/layouts.h"
#include "core/passes/passes.h"
#include "core/target/choice.h"
#include "core/target/products.h"
#include "core/target/winograd.h"

namespace tenon {
namespace {

using Layout = std::function<Tensor(Tensor)>;

bool IsThin(Strategy strategy) {
  return strategy == Strategy::kFewRows || strategy == Strategy::kReduction;
}

Tensor Stored(Tensor x) { return Apply(Opcode::kOptimizationBarrier, {x}); }

// For how long a value may stay the same. Each implies the one before.
enum class Steadiness : uint8_t { kNone, kThroughLoop, kBetweenRuns };

// Uses of one value with equal keys can share a copy.
enum class CopyKind : uint8_t { kNibbles, kPanels, kWinograd, kReordered };
using CopyKey = std::pair<CopyKind, Dims>;

// Where a graph runs.
struct Setting {
  bool in_loop = false;
  Steadiness constants = Steadiness::kNone;
  std::vector<Steadiness> parameters = {};  // Empty if none is steady.
};

class Packer {
 public:
  Packer(const Graph& graph, Setting setting, const Target& target)
      : graph_(graph), setting_(std::move(setting)), target_(target), uses_(CountUses(graph)) {}

  absl::StatusOr<Region> Run() {
    for (const auto& op : graph_.ops) {
      if (op->opcode == Opcode::kDot) FindNibbleReader(*op);
    }
    return Rewrite(
        graph_,
        [&](const Op& op, const Tensors& given, Builder& builder) -> std::optional<Tensors> {
          if (IsControlFlow(op)) return Enter(op, given, builder);
          Tensors operands = given;
          if (IsProduct(op)) PackForProduct(op, operands);
          if (nibble_readers_.contains(op.id)) {
            const int lanes = cpu::LanesOf(ElementType::kF32, target_);
            operands[0] =
                WithCopy(op.operands[0], operands[0], Steadiness::kBetweenRuns,
                         {CopyKind::kNibbles, {}}, [&](Tensor x) { return PackNibbles(x, lanes); });
          }
          if (operands == given) return std::nullopt;
          return ToTensors(builder, builder.Clone(op, ToValues(operands)));
        });
  }

 private:
  bool in_loop() const { return setting_.in_loop; }

  // Of a parameter or a constant.
  Steadiness SteadinessOf(Value source) const {
    if (ConstantOf(source) != nullptr && SplatOf(source) == nullptr) return setting_.constants;
    const bool is_listed = source.op->opcode == Opcode::kParameter && !setting_.parameters.empty();
    return is_listed ? setting_.parameters[source.op->attrs.Int(Attr::kIndex)] : Steadiness::kNone;
  }

  Setting SettingOf(const Op& control_flow, size_t region) const {
    if (!IsLoop(control_flow) || region == 0) return {};
    Setting setting = {.in_loop = true, .constants = Steadiness::kThroughLoop};
    for (const Value state : control_flow.results()) {
      const Steadiness before = SteadinessOf(control_flow.operands[state.index]);
      setting.parameters.push_back(
          UpdatedOperand(state) ? Steadiness::kNone : std::max(before, Steadiness::kThroughLoop));
    }
    return setting;
  }

  Tensors Enter(const Op& op, const Tensors& operands, Builder& builder) const {
    Op entered = op;
    for (size_t i = 0; i < op.regions.size(); ++i) {
      if (!HasOp(*op.regions[i], IsProduct)) continue;
      entered.regions[i] =
          OrFail(Packer(*op.regions[i], SettingOf(op, i), target_).Run(), builder, op.regions[i]);
    }
    const Values copies =
        IsLoop(op) ? InvariantCopies(*entered.regions[1], target_.tuning.max_copy_bytes_in_loop)
                   : Values();
    if (copies.empty()) return ToTensors(builder, builder.Clone(entered, ToValues(operands)));
    return HoistFromLoop(entered, operands, copies, uses_);
  }

  bool IsSteady(Value value, Steadiness needed) const {
    const std::optional<Derivation> derivation = Derivation::Of(value);
    if (!derivation || SteadinessOf(derivation->source()) < needed) return false;
    return needed == Steadiness::kThroughLoop ||
           value.shape().bytes() >= target_.tuning.min_kept_bytes;
  }

  Steadiness LifeOfPanels() const {
    return in_loop() ? Steadiness::kThroughLoop : Steadiness::kBetweenRuns;
  }

  // The op that takes the 4-bit weights of a thin dot from memory. Such a dot is bound by the bytes
  // that it reads. The weights may fill most of memory, so even a loop's copy is one that the
  // runtime keeps within its budget.
  void FindNibbleReader(const Op& dot) {
    const std::optional<Choice> choice = ChooseStrategy(dot, target_);
    if (!choice || !IsThin(choice->strategy)) return;
    // Scales and zero points come by broadcasts.
    const auto is_spread = [](Value x) {
      return x.op->opcode == Opcode::kBroadcast || SplatOf(x) != nullptr;
    };
    const Op* reader = nullptr;
    Value weights = dot.operands[cpu::LargerOperand(ProductSizesOf(dot))];
    while (IsInlinable(*weights.op) && !weights.op->operands.empty() && !is_spread(weights)) {
      reader = weights.op;
      weights = *std::ranges::min_element(reader->operands, {}, is_spread);
    }
    if (reader == nullptr || weights != reader->operands[0] || IsInlinable(*weights.op) ||
        !IsInteger(weights.type()) || BitWidth(weights.type()) != 4 || weights.rank() == 0) {
      return;
    }
    if (IsSteady(weights, Steadiness::kBetweenRuns) &&
        weights.dims().back() % cpu::LanesOf(ElementType::kF32, target_) == 0) {
      nibble_readers_.insert(reader->id);
    }
  }

  void PackForProduct(const Op& op, Tensors& operands) {
    const std::optional<Choice> choice = ChooseStrategy(op, target_);
    if (!choice) return;
    if (choice->strategy == Strategy::kWinograd) {
      // Its copy is slow to make, which only many runs repay.
      if (!IsSteady(op.operands[1], Steadiness::kBetweenRuns)) return;
      const int columns = cpu::ChooseTileShape(op, winograd::SizesOf(op), target_).columns();
      operands[1] = WithCopy(op.operands[1], operands[1], Steadiness::kBetweenRuns,
                             {CopyKind::kWinograd, {op.id}},
                             [&](Tensor x) { return PackWinogradWeights(op, x, columns); });
    } else if (GainsFromPanels(op, choice->strategy) && TakeRoom(op.operands[1].shape().bytes())) {
      const ProductSizes sizes = ProductSizesOf(op);
      const int columns = in_loop() ? cpu::ChooseTileShape(op, sizes, target_).columns()
                                    : cpu::ColumnsOfKeptPanels(op, sizes, target_);
      operands[1] = WithCopy(op.operands[1], operands[1], LifeOfPanels(), PanelsKey(op, columns),
                             [&](Tensor x) { return PackPanels(op, x, columns); });
    } else if (IsThin(choice->strategy)) {
      ReorderSmallerOperand(op, choice->strategy, operands);
    }
  }

  bool GainsFromPanels(const Op& op, Strategy strategy) const {
    const Value rhs = op.operands[1];
    const ProductSizes sizes = ProductSizesOf(op);
    const Tuning& tuning = target_.tuning;
    const bool has_groups = op.opcode == Opcode::kConvolution && sizes.batch > 1;
    // An argument that is multiplied by itself is data, not weights.
    const bool is_squared = !in_loop() && rhs == op.operands[0];
    if (!IsSteady(rhs, LifeOfPanels()) || is_squared || has_groups ||
        sizes.m > tuning.max_rows_for_copy)
      return false;
    // Narrow weights are quicker to widen again than to read at twice their size.
    const bool is_widened = ByteSize(Derivation::Of(rhs)->source().type()) < ByteSize(rhs.type());
    const bool is_cached = rhs.shape().bytes() <= target_.cache_bytes;
    if (is_widened && !cpu::DotKindOf(op) && !(in_loop() && is_cached)) return false;
    if (strategy == Strategy::kFewRows) {
      return in_loop() && is_cached && sizes.m >= tuning.min_tiled_rows && sizes.m <= sizes.n &&
             sizes.n >= cpu::LanesOf(rhs.type(), target_) && !tuning.forced_strategy;
    }
    // Without the copy, such a product would be faster as its transpose, which packs the rows.
    const bool may_transpose = op.opcode == Opcode::kDot && sizes.m <= tuning.max_few_rows &&
                               cpu::LiesAlongDepth(op, 1) && !cpu::DotKindOf(op);
    return strategy == Strategy::kTiledProduct && (in_loop() || !may_transpose);
  }

  static CopyKey PanelsKey(const Op& op, int columns) {
    Dims key = {columns};
    for (const Loop& loop : LoopsOf(op)) {
      if (const Loop::Walk* walk = loop.WalkOf(1))
        key.insert(key.end(),
                   {walk->axis, static_cast<int64_t>(loop.role), loop.WalkOf(0) ? 1 : 0});
    }
    return {CopyKind::kPanels, key};
  }

  bool TakeRoom(int64_t bytes) {
    if (in_loop() && bytes > target_.tuning.max_copy_bytes_in_loop - copied_bytes_) return false;
    copied_bytes_ += bytes;
    return true;
  }

  // `old` is the same value as `x`, in the graph that is being read.
  Tensor WithCopy(Value old, Tensor x, Steadiness life, CopyKey key, const Layout& layout) {
    const auto [entry, is_new] = copies_.try_emplace({old.id(), std::move(key)});
    if (!is_new) return entry->second;
    const Tensors copy =
        life == Steadiness::kThroughLoop
            ? Tensors{Stored(layout(x)), Splat(*x.builder, {ElementType::kBool, {}}, 1)}
            : Kept(x, layout);
    return entry->second = Apply(Opcode::kPacked, Join({x}, copy));
  }

  // Later passes do not enter the region, so it is fused here.
  Tensors Kept(Tensor x, const Layout& layout) const {
    Builder& builder = *x.builder;
    const Derivation derivation = *Derivation::Of(x);
    const Region plain = MakeRegion(builder, {derivation.source().shape()}, [&](const Tensors& in) {
      return Tensors{layout(derivation.From(in[0]))};
    });
    const Region fused = MakeRegion(builder, {derivation.source().shape()}, [&](const Tensors& in) {
      return Emit(Opcode::kFusion, in, {}, {plain});
    });
    return Emit(Opcode::kKeep, {{derivation.source(), &builder}}, {}, {fused});
  }

  void ReorderSmallerOperand(const Op& op, Strategy strategy, Tensors& operands) {
    // A shorter depth is unrolled, with vectors across the results.
    constexpr int64_t kLeastDepth = 2 * cpu::kMaxUnrolledTerms;
    const ProductSizes sizes = ProductSizesOf(op);
    const std::optional<Dims> order = cpu::OrderForSmallerOperand(op);
    const bool is_dot = op.opcode == Opcode::kDot;
    if (!order || (strategy == Strategy::kReduction && (!is_dot || sizes.k < kLeastDepth))) return;
    const int smaller = 1 - cpu::LargerOperand(sizes);
    const auto [entry, is_new] =
        copies_.try_emplace({op.operands[smaller].id(), {CopyKind::kReordered, *order}});
    if (is_new) {
      entry->second =
          Transpose(Stored(Transpose(operands[smaller], *order)), InversePermutation(*order));
    }
    operands[smaller] = entry->second;
  }

  const Graph& graph_;
  const Setting setting_;
  const Target& target_;
  const std::vector<int> uses_;
  absl::flat_hash_set<int> nibble_readers_;           // Their ids.
  std::map<std::pair<int, CopyKey>, Tensor> copies_;  // By the id of a value.
  int64_t copied_bytes_ = 0;
};

}  // namespace

absl::StatusOr<Region> PackOperands(const Graph& graph, const Target& target,
                                    const std::vector<bool>& is_donated) {
  Setting setting = {.constants =
                         target.keeps_copies ? Steadiness::kBetweenRuns : Steadiness::kNone};
  for (size_t i = 0; target.keeps_copies && i < graph.parameters.size(); ++i) {
    const bool changes = i < is_donated.size() && is_donated[i];
    setting.parameters.push_back(changes ? Steadiness::kNone : Steadiness::kBetweenRuns);
  }
  return Packer(graph, std::move(setting), target).Run();
}

}  // namespace tenon
