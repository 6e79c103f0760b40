// Walks from users to producers. Each op learns every way in which fusions would evaluate it, and
// is either inlined into all of them or stored, becoming the root of a fusion of its own.
#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/ir/fusion.h"
#include "core/ir/rewrite.h"
#include "core/ir/storage.h"
#include "core/passes/fusion/recomputing.h"
#include "core/passes/passes.h"
#include "core/target/cost_model.h"

namespace tenon {
namespace {

// Bounds on a fusion's size, on the code that recomputing one value may add, and on a search.
constexpr int kMaxFusedOps = 400;
constexpr double kMaxDuplicatedOps = 48;
constexpr int kMaxSearchedOps = 256;
constexpr double kMaxRecomputations = 4;
constexpr double kComparisonsOfKey = 32;
constexpr double kReadsOfPixelInPatches = 4;
// Cheaper terms cost more to pass between threads than to compute.
constexpr double kMinSharedTermWork = 32;
constexpr int64_t kMinRefilledStateBytes = 16 << 10;

// One way in which a fusion evaluates a value.
struct Evaluation {
  int fusion;                // The id of its root.
  uint64_t path;             // Equal paths lead to equal indices, and so share one evaluation.
  double elements;           // How many elements are computed, repeats included.
  bool is_fallback = false;  // It is needed only in runs that have no packed copy.
};

// All the inlinable ops behind a value, counted as a tree.
struct InlinedCost {
  double work = 0;  // Per element, with the loads at its leaves.
  double ops = 0;
  double bytes = 0;  // Loaded for each element.
};

uint64_t Extend(uint64_t path, uint64_t step) {
  path = (path ^ (step + 1)) * 0x9E3779B97F4A7C15;
  return path ^ (path >> 29);
}

double Elements(Value value) { return static_cast<double>(value.shape().elements()); }

// Whether evaluating the op is only index arithmetic.
bool IsFree(const Op& op) { return op.opcode == Opcode::kIota || ElementWork(op) == 0; }

class ProducerFuser {
 public:
  ProducerFuser(const Graph& graph, const Target& target)
      : graph_(graph),
        target_(target),
        uses_(CountUses(graph)),
        inlined_costs_(graph.ops.size()),
        epilogue_sources_(graph.ops.size()),
        evaluations_(graph.ops.size()),
        fusion_sizes_(graph.ops.size()),
        fusion_arrays_(graph.ops.size()),
        stored_(graph.ops.size()),
        inlined_(graph.ops.size()) {}

  absl::StatusOr<Region> Run() {
    for (const auto& op : graph_.ops) {
      inlined_costs_[op->id] = CostToInline(*op);
      epilogue_sources_[op->id] = EpilogueSource(*op);
      NoteUpdates(*op);
    }
    if (target_.is_gpu()) {
      recomputing_.emplace(graph_, target_,
                           [&](Value value) { return updated_.contains(StorageOf(value).id()); });
    }
    for (const Value result : graph_.results) stored_[result.op->id] = true;
    for (auto it = graph_.ops.rbegin(); it != graph_.ops.rend(); ++it) Decide(**it);

    Builder builder;
    ValueMap map(graph_);
    map.AddParameters(graph_, builder);
    for (const auto& op : graph_.ops) {
      if (op->opcode == Opcode::kParameter || !stored_[op->id]) continue;
      builder.set_location(op->location);
      Values operands = map.Of(op->operands);
      RefillUpdatedSources(*op, operands, map, builder);
      map.Set(op->results(), NeedsKernel(*op) ? BuildFusion(*op, operands, map, builder)
                                              : builder.Clone(*op, operands));
    }
    return builder.Finish(map.Of(graph_.results));
  }

 private:
  // A stored reshape or bitcast shares its operand's memory, and tiny constants are in the pool.
  static bool NeedsKernel(const Op& op) {
    if (op.opcode == Opcode::kReshape || op.opcode == Opcode::kBitcast) return false;
    if (op.opcode == Opcode::kConstant && op.shape().elements() <= 16) return false;
    return IsInlinable(op) || IsHero(op);
  }

  void NoteUpdates(const Op& op) {
    for (const Value result : op.results()) {
      const std::optional<int> operand = UpdatedOperand(result);
      if (!operand) continue;
      const Value storage = StorageOf(op.operands[*operand]);
      if (storage.op->kind() != OpKind::kSource || !IsInlinable(*storage.op)) {
        updated_.insert(storage.id());
      }
    }
  }

  InlinedCost CostToInline(const Op& op) const {
    if (op.shapes.empty()) return {};
    if (!IsInlinable(op)) {
      return {.work = AccessWork(op.shape(), target_),
              .ops = 1,
              .bytes = static_cast<double>(ByteSize(op.shape().type))};
    }
    InlinedCost cost{.work = ElementWork(op), .ops = ElementWork(op)};
    for (auto operand = op.operands.begin(); operand != op.operands.end(); ++operand) {
      if (std::find(op.operands.begin(), operand, *operand) != operand) continue;
      // What is much smaller than the op is hoisted or stored, and then costs one cached load.
      const bool is_small = 4 * Elements(*operand) <= Elements(op.result());
      const InlinedCost part =
          is_small ? InlinedCost{.work = 0.5, .ops = 1} : inlined_costs_[operand->op->id];
      cost.work = std::min(cost.work + part.work, 1e9);
      cost.ops = std::min(cost.ops + part.ops, 1e9);
      cost.bytes = std::min(cost.bytes + part.bytes, 1e9);
    }
    return cost;
  }

  // The product whose results go into this op alone, element by element.
  const Op* EpilogueSource(const Op& op) const {
    if (IsProduct(op)) return &op;
    if (!IsInlinable(op) || !KeepsFlatOrder(op)) return nullptr;
    for (const Value operand : op.operands) {
      const Op* product = epilogue_sources_[operand.op->id];
      if (product != nullptr && uses_[operand.id()] == std::ranges::count(op.operands, operand) &&
          operand.shape().elements() == op.shape().elements()) {
        return product;
      }
    }
    return nullptr;
  }

  // Between two products one array is stored in any case. Work before that is done once, while work
  // after it is repeated, and keeps the second product from reading its operand in place. Before
  // any other hero, a GPU would rather store a narrow result than its totals.
  bool EndsEpilogue(const Op& op, const SmallVector<Evaluation>& evaluations) const {
    const Op* product = epilogue_sources_[op.id];
    if (product == nullptr || IsFree(op) || op.shape().bytes() > product->shape().bytes())
      return false;
    const bool narrows = target_.is_gpu() && op.shape().bytes() < product->shape().bytes();
    return std::ranges::any_of(evaluations, [&](const Evaluation& evaluation) {
      const Op& root = *graph_.ops[evaluation.fusion];
      return IsProduct(root) || (narrows && IsHero(root));
    });
  }

  void Decide(const Op& op) {
    SmallVector<Evaluation> evaluations = std::move(evaluations_[op.id]);
    const auto key = [](const Evaluation& evaluation) {
      return std::pair(evaluation.fusion, evaluation.path);
    };
    std::ranges::sort(evaluations, {}, key);
    evaluations.erase(std::ranges::unique(evaluations, {}, key).begin(), evaluations.end());

    if (Recompute(op, evaluations) > 0 && evaluations.empty()) return;
    inlined_[op.id] = ShouldInline(op, evaluations);
    if (inlined_[op.id]) {
      for (const Evaluation& evaluation : evaluations) PassOn(op, evaluation);
    } else {
      stored_[op.id] = true;
    }
    if (!stored_[op.id]) return;
    if (NeedsKernel(op)) {
      StoreUpdatedOperands(op);
      fusion_arrays_[op.id] = op.result_count() + 1;
      PassOn(op, {.fusion = op.id, .path = 0, .elements = Elements(op.result())});
    } else {
      for (const Value operand : op.operands) stored_[operand.op->id] = true;
    }
  }

  // Inlines the op into the fusions that should compute it again, whatever becomes of the others,
  // and takes those out of the list. Returns how many there were.
  size_t Recompute(const Op& op, SmallVector<Evaluation>& evaluations) {
    if (!recomputing_ || stored_[op.id] || IsFree(op) || EndsEpilogue(op, evaluations)) return 0;
    const auto pays = [&](const Evaluation& evaluation) {
      return recomputing_->Pays(op, *graph_.ops[evaluation.fusion]);
    };
    double computed = 0;
    for (const Evaluation& evaluation : evaluations | std::views::filter(pays)) {
      if (!HasRoom(evaluation, op)) return 0;
      computed += evaluation.elements;
    }
    if (computed > kMaxRecomputations * Elements(op.result())) return 0;
    for (const Evaluation& evaluation : evaluations | std::views::filter(pays)) {
      recomputed_.insert({op.id, evaluation.fusion});
      PassOn(op, evaluation);
    }
    const size_t count = evaluations.size();
    EraseIf(evaluations, pays);
    return count - evaluations.size();
  }

  bool ShouldInline(const Op& op, const SmallVector<Evaluation>& evaluations) const {
    if (!IsInlinable(op) || op.shape().elements() == 0) return false;
    if (op.kind() == OpKind::kSource) return true;
    double computed = 0;
    for (const Evaluation& evaluation : evaluations) {
      if (!HasRoom(evaluation, op)) return false;
      computed += evaluation.elements;
    }
    if (stored_[op.id]) return !NeedsKernel(op);
    // The hero's kernel must see which of its results are needed.
    if (op.opcode == Opcode::kPrefix && IsHero(*op.operands[0].op)) return false;
    if (ReadsSmallPartOfUpdatedArray(op) || WouldLoseItsThreads(op, evaluations) ||
        EndsEpilogue(op, evaluations))
      return false;
    const double elements = Elements(op.result());
    if (std::ranges::all_of(evaluations, &Evaluation::is_fallback) || PadsPixels(op, evaluations))
      return true;
    if (FeedsMatrixUnitsCheaply(op, evaluations)) return true;
    if (IsFree(op) || (evaluations.size() == 1 && computed <= elements)) return true;

    const InlinedCost& cost = inlined_costs_[op.id];
    if (static_cast<double>(evaluations.size() - 1) * cost.ops > kMaxDuplicatedOps) return false;
    const double access = AccessWork(op.shape(), target_);
    return cost.work * computed <= (cost.work + 2 * access) * elements + access * computed +
                                       static_cast<double>(target_.tuning.launch_work);
  }

  // Padding around whole pixels costs next to nothing, where vectors run along their features.
  bool PadsPixels(const Op& op, const SmallVector<Evaluation>& evaluations) const {
    const auto reads_pixels = [&](const Evaluation& evaluation) {
      const Op& root = *graph_.ops[evaluation.fusion];
      if (root.opcode != Opcode::kConvolution) return false;
      const Op* input = root.operands[0].op;
      if (input->opcode == Opcode::kDynamicSlice) input = input->operands[0].op;
      return input == &op && InfoOf(StrategyOf(root)).reads == StrategyInfo::Reads::kInPatches;
    };
    return op.opcode == Opcode::kPad && std::ranges::all_of(evaluations, reads_pixels) &&
           op.shape().dims.back() == op.operands[0].dims().back();
  }

  // While matrix units multiply, threads have time to pad an operand or to decode narrow weights.
  // They also round it to tf32, unless the op before could store it so.
  bool FeedsMatrixUnitsCheaply(const Op& op, const SmallVector<Evaluation>& evaluations) const {
    constexpr double kMaxDecodingOps = 24;
    const auto is_on_units = [&](const Evaluation& evaluation) {
      const Op& root = *graph_.ops[evaluation.fusion];
      return IsProduct(root) && StrategyOf(root) == Strategy::kMatrixUnits;
    };
    if (!target_.is_gpu() || !std::ranges::all_of(evaluations, is_on_units)) return false;
    if (op.opcode == Opcode::kConvert && op.shape().type == ElementType::kTF32) {
      const Value source = op.operands[0];
      if (uses_[source.id()] > 1 || inlined_costs_[source.op->id].ops <= 1) return true;
    }
    const InlinedCost& cost = inlined_costs_[op.id];
    return op.opcode == Opcode::kPad ||
           (cost.ops <= kMaxDecodingOps && cost.bytes < ByteSize(op.shape().type));
  }

  // A reduction to one result is one task. Threads can share its terms if those are stored.
  bool WouldLoseItsThreads(const Op& op, const SmallVector<Evaluation>& evaluations) const {
    const auto is_one_task = [&](const Evaluation& evaluation) {
      const Op& root = *graph_.ops[evaluation.fusion];
      return root.opcode == Opcode::kReduce && root.shape().elements() == 1;
    };
    const double work = inlined_costs_[op.id].work;
    return !target_.is_gpu() && !IsFree(op) && work >= kMinSharedTermWork &&
           work * Elements(op.result()) >= 2 * WorkPerTask(target_) &&
           std::ranges::any_of(evaluations, is_one_task);
  }

  // Inlined, the op's operands take its place among those of the fusion.
  bool HasRoom(const Evaluation& evaluation, const Op& op) const {
    if (fusion_sizes_[evaluation.fusion] >= kMaxFusedOps) return false;
    return op.operands.size() <= 1 ||
           fusion_arrays_[evaluation.fusion] + std::ssize(op.operands) - 1 <=
               target_.max_kernel_arrays();
  }

  // Inlined, such a read could be delayed past the update, which would then need a whole copy.
  bool ReadsSmallPartOfUpdatedArray(const Op& op) const {
    return op.kind() == OpKind::kMovement && updated_.contains(StorageOf(op.operands[0]).id()) &&
           8 * Elements(op.result()) <= Elements(op.operands[0]);
  }

  // An update in place must not read the array that it writes.
  void StoreUpdatedOperands(const Op& op) {
    const int count = InPlaceOperandCount(op);
    for (int i = 0; i < count; ++i) {
      stored_[op.operands[i].op->id] = true;
      for (size_t other = count; other < op.operands.size(); ++other) {
        const Value reader = op.operands[other];
        if (MayRead(reader, StorageOf(op.operands[i]))) stored_[reader.op->id] = true;
      }
    }
  }

  bool MayRead(Value reader, Value array) const {
    if (!updated_.contains(array.id())) return false;
    Values pending = {reader};
    absl::flat_hash_set<int> searched;
    while (!pending.empty()) {
      const Value value = pending.back();
      pending.pop_back();
      if (value == array || searched.size() == kMaxSearchedOps) return true;
      if (value.op->id < array.op->id || !IsInlinable(*value.op)) continue;
      if (ReadsSmallPartOfUpdatedArray(*value.op) || !searched.insert(value.op->id).second)
        continue;
      pending.insert(pending.end(), value.op->operands.begin(), value.op->operands.end());
    }
    return false;
  }

  void PassOn(const Op& op, const Evaluation& evaluation) {
    fusion_sizes_[evaluation.fusion] += op.kind() == OpKind::kSource ? 0 : 1;
    fusion_arrays_[evaluation.fusion] += std::ssize(op.operands) - 1;
    for (int i = InPlaceOperandCount(op); i < std::ssize(op.operands); ++i) {
      const Value operand = op.operands[i];
      Evaluation next = evaluation;
      if (operand.shape().elements() == 1) {
        next = {.fusion = evaluation.fusion, .path = 0, .elements = 1};
      } else if (!KeepsFlatOrder(op) && op.opcode != Opcode::kPrefix &&
                 op.opcode != Opcode::kFilled) {
        // These read all their operands at one index.
        const bool shared = op.opcode == Opcode::kReduce || op.opcode == Opcode::kReduceWindow ||
                            op.opcode == Opcode::kDft || (InterleavesPair(op) && !target_.is_gpu());
        next.path = Extend(Extend(evaluation.path, op.id), shared ? 0 : i);
        next.elements = ElementsRead(op, i, evaluation.elements);
      }
      next.is_fallback |= op.opcode == Opcode::kPacked && i == 0;
      evaluations_[operand.op->id].push_back(next);
    }
  }

  // How many elements of the operand the op reads, repeats included, to produce so many.
  double ElementsRead(const Op& op, int operand, double produced) const {
    const double all = Elements(op.operands[operand]);
    if (IsHero(op)) return ElementsReadByHero(op, operand, all);
    const double share = all * produced / Elements(op.result());
    if (op.opcode == Opcode::kPad) return std::min(produced, share);
    return op.opcode == Opcode::kGather && operand == 1 ? share : produced;
  }

  double ElementsReadByHero(const Op& op, int operand, double all) const {
    using enum StrategyInfo::Reads;
    switch (InfoOf(StrategyOf(op)).reads) {
      case kOnce:
        return all;
      case kOnceIfKeys:
        return op.regions.empty() ? all : kComparisonsOfKey * all;
      case kAtEachComparison:
        return kComparisonsOfKey * all;
      case kInPatches:
        return operand == 0 ? kReadsOfPixelInPatches * all : all;
      case kLargerOnce: {
        const ProductSizes sizes = ProductSizesOf(op);
        const int64_t side = operand == 0 ? sizes.n : sizes.m;
        const bool is_larger = operand == (sizes.m <= sizes.n ? 1 : 0);
        return static_cast<double>(sizes.batch) * sizes.volume() / (is_larger ? side : 1);
      }
      case kAtEachStep:
        return Elements(op.result()) * static_cast<double>(ReductionSize(op));
      case kForEachBlock:
        break;
    }
    const ProductSizes sizes = ProductSizesOf(op);
    if (operand == 1) return all * static_cast<double>(CeilDiv(sizes.m, target_.tuning.block_rows));
    const int64_t blocks = CeilDiv(sizes.n, target_.tuning.block_columns);
    return static_cast<double>(sizes.batch * sizes.m * blocks) * static_cast<double>(sizes.k);
  }

  // The root and the ops inlined into it, in graph order.
  std::vector<const Op*> MembersOf(const Op& root) const {
    std::vector<const Op*> members = {&root};
    absl::flat_hash_set<int> seen;
    for (size_t next = 0; next < members.size(); ++next) {
      const Op& op = *members[next];
      for (size_t i = InPlaceOperandCount(op); i < op.operands.size(); ++i) {
        const Op* producer = op.operands[i].op;
        const bool is_inside =
            inlined_[producer->id] || recomputed_.contains({producer->id, root.id});
        if (is_inside && seen.insert(producer->id).second) {
          members.push_back(producer);
        }
      }
    }
    std::ranges::sort(members, {}, &Op::id);
    return members;
  }

  // Each update of a splat or an iota gets its own, since filling an array costs less than copying.
  // In a loop's state, small ones are not worth a kernel each.
  void RefillUpdatedSources(const Op& op, Values& operands, ValueMap& map, Builder& builder) const {
    for (const Value result : op.results()) {
      if (op.opcode == Opcode::kCase || !UpdatedOperand(result) ||
          (IsLoop(op) && result.shape().bytes() < kMinRefilledStateBytes)) {
        continue;
      }
      const Op& source = *op.operands[result.index].op;
      if (source.kind() == OpKind::kSource && NeedsKernel(source)) {
        operands[result.index] = BuildFusion(source, {}, map, builder)[0];
      }
    }
  }

  // The arrays that the root updates in place come first among the fusion's operands.
  Values BuildFusion(const Op& root, const Values& own_operands, ValueMap& map,
                     Builder& outer) const {
    Builder inner;
    Values operands;
    const auto add_parameter = [&](Value value) {
      operands.push_back(map[value]);
      return inner.Parameter(value.shape());
    };
    Values updated;
    for (int i = 0; i < InPlaceOperandCount(root); ++i) {
      updated.push_back(add_parameter(root.operands[i]));
      operands.back() = own_operands[i];
    }
    absl::flat_hash_map<int, Value> inside;
    Values results;
    for (const Op* op : MembersOf(root)) {
      Values arguments = op == &root ? updated : Values{};
      for (size_t i = arguments.size(); i < op->operands.size(); ++i) {
        const Value operand = op->operands[i];
        if (!inside.contains(operand.id())) inside[operand.id()] = add_parameter(operand);
        arguments.push_back(inside[operand.id()]);
      }
      results = inner.Clone(*op, std::move(arguments));
      inside[op->first_value_id] = results[0];
    }
    absl::StatusOr<Region> region = inner.Finish(results);
    if (!region.ok()) {
      outer.Fail(region.status());
      return root.results();
    }
    return outer.Append({.opcode = Opcode::kFusion,
                         .operands = std::move(operands),
                         .shapes = root.shapes,
                         .regions = {*std::move(region)}});
  }

  const Graph& graph_;
  const Target& target_;
  const std::vector<int> uses_;
  // All by op id.
  std::vector<InlinedCost> inlined_costs_;
  std::vector<const Op*> epilogue_sources_;
  std::vector<SmallVector<Evaluation>> evaluations_;
  std::vector<int> fusion_sizes_;
  std::vector<int64_t> fusion_arrays_;  // An upper bound on its operands and results.
  std::vector<bool> stored_;            // The op's results exist in memory.
  std::vector<bool> inlined_;  // Fusions compute the op themselves, even if it is also stored.
  absl::flat_hash_set<int> updated_;        // Ids of the values that some op updates in place.
  std::optional<Recomputing> recomputing_;  // For a GPU.
  absl::flat_hash_set<std::pair<int, int>> recomputed_;  // Ids of an op and of a fusion's root.
};

}  // namespace

absl::StatusOr<Region> FuseProducers(const Graph& graph, const Target& target) {
  return ApplyInsideOut(
      graph, [&](const Graph& each) { return ProducerFuser(each, target).Run(); }, IsControlFlow);
}

}  // namespace tenon
