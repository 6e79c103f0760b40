#include "core/passes/batches/lane_choice.h"

#include <algorithm>
#include <limits>
#include <map>

#include "core/ir/fusion.h"
#include "core/ir/loops.h"
#include "core/ir/rewrite.h"
#include "core/target/cost_model.h"

namespace tenon {
namespace {

using Class = AxisClasses::Class;
using Classes = SmallVector<Class>;
using Scope = AxisClasses::Scope;

// In simple operations on one element.
constexpr double kWorkToTranspose = 6;
constexpr double kWorkOfIdleLane = 1.5;
// The change must save this share of all the work on the class.
constexpr double kLeastGain = 0.25;
// Register tiles beat lanes for a product whose result has so many rows and columns.
constexpr int64_t kTiledSide = 8;

// The lanes that a loop along the innermost axis wastes for each that it uses. Starting the loop
// costs as much as half a vector.
double IdleLanes(const Shape& shape, int64_t extent, const Target& target) {
  const int64_t lanes = target.vector_bytes / std::max(4, ByteSize(shape.type));
  const int64_t taken = RoundUp(extent, lanes) + lanes / 2;
  return static_cast<double>(taken) / static_cast<double>(extent) - 1;
}

int64_t InnermostExtent(const Dims& dims) {
  const auto last = std::find_if(dims.rbegin(), dims.rend(), [](int64_t size) { return size > 1; });
  return last == dims.rend() ? 1 : *last;
}

// The array along which the op's loops are shortest, if it has loops that cannot be flattened.
std::optional<Value> ArrayThatSetsLoops(const Op& op) {
  if (op.kind() != OpKind::kMovement && op.kind() != OpKind::kCompute) return std::nullopt;
  switch (op.opcode) {
    case Opcode::kReshape:
    case Opcode::kBitcast:
      return std::nullopt;
    case Opcode::kBroadcast:
      return op.operands[0].rank() > 0 ? std::optional(op.result()) : std::nullopt;
    case Opcode::kDynamicUpdateSlice:
      return op.operands[1];
    case Opcode::kScatter:
      return op.operands.back();
    case Opcode::kReduce:
      return op.operands[0];
    case Opcode::kDot:
      return std::ranges::max(Join(op.operands, op.results()), {},
                              [](Value array) { return array.shape().elements(); });
    default:
      return op.result();
  }
}

bool Has(const Classes& classes, Class which) { return std::ranges::count(classes, which) > 0; }

class Ledger {
 public:
  Ledger(const AxisClasses& classes, const Target& target) : classes_(classes), target_(target) {}

  void Enter(const Scope& scope, const Op& op, double runs) {
    if (op.opcode == Opcode::kParameter && &scope == &classes_.outermost()) {
      return ChargeTransposes(scope, op.results(), runs);
    }
    if (IsControlFlow(op) || op.kind() == OpKind::kSource) return;
    const Values arrays = Join(op.operands, op.results());
    const double work = runs * TotalWork(op, target_);
    Classes seen;
    ForEachBatchAxis(scope, arrays, [&](Value array, int, Class which) {
      Account& account = accounts_[which];
      account.largest_bytes = std::max(account.largest_bytes, array.shape().bytes());
      if (Has(seen, which)) return;
      seen.push_back(which);
      account.work += work;
    });
    if (seen.empty() || op.kind() == OpKind::kElementwise) return;
    const Classes free = HasFormInLanes(op) ? classes_.FreeClassesOf(scope, op) : Classes();
    // A view is read where it lies, and touches no more than its result.
    ChargeTransposes(scope, op.kind() == OpKind::kMovement ? op.results() : arrays, runs, free);
    if (InPlaceOperandCount(op) > 0) KeepInPlace(scope, op, free);
    if (const std::optional<Value> array = ArrayThatSetsLoops(op))
      CreditLanes(scope, *array, runs, free);
  }

  void ChargeTransposes(const Scope& scope, const Values& arrays, double runs,
                        const Classes& spared = {}) {
    ForEachBatchAxis(scope, arrays, [&](Value array, int axis, Class which) {
      if (Has(spared, which) || Product(std::span(array.dims()).subspan(axis + 1)) == 1) return;
      accounts_[which].gain -=
          runs * kWorkToTranspose * static_cast<double>(array.shape().elements());
    });
  }

  // The most gainful first. Arrays that outgrow the cache are better fused row by row.
  std::vector<Class> Gainful() const {
    std::vector<Class> gainful;
    for (const auto& [which, account] : accounts_) {
      if (account.gain > kLeastGain * account.work && classes_.IsSingle(which) &&
          account.largest_bytes <= 2 * target_.cache_bytes) {
        gainful.push_back(which);
      }
    }
    std::ranges::stable_sort(gainful, std::ranges::greater(),
                             [&](Class which) { return accounts_.at(which).gain; });
    return gainful;
  }

 private:
  static constexpr int64_t kLeastBatch = 4;

  struct Account {
    double work = 0;
    double gain = 0;
    int64_t largest_bytes = 0;
  };

  void ForEachBatchAxis(const Scope& scope, const Values& arrays,
                        const std::invocable<Value, int, Class> auto& visit) const {
    for (const Value array : arrays) {
      for (int axis = 0; axis < array.rank(); ++axis) {
        if (array.dims()[axis] >= kLeastBatch)
          visit(array, axis, classes_.ClassOf(scope, array, axis));
      }
    }
  }

  // Between transposes, an update would no longer be in place.
  void KeepInPlace(const Scope& scope, const Op& update, const Classes& free) {
    ForEachBatchAxis(scope, update.results(), [&](Value, int, Class which) {
      if (!Has(free, which)) accounts_[which].gain = -std::numeric_limits<double>::infinity();
    });
  }

  void CreditLanes(const Scope& scope, Value array, double runs, const Classes& free) {
    const Shape& shape = array.shape();
    ForEachBatchAxis(scope, {array}, [&](Value, int axis, Class which) {
      if (!Has(free, which)) return;
      const double spared = IdleLanes(shape, InnermostExtent(shape.dims), target_) -
                            IdleLanes(shape, shape.dims[axis], target_);
      accounts_[which].gain +=
          runs * kWorkOfIdleLane * spared * static_cast<double>(shape.elements());
    });
  }

  const AxisClasses& classes_;
  const Target& target_;
  std::map<Class, Account> accounts_;
};

bool SuitsLanes(const Op& dot) {
  const ElementType type = dot.shape().type;
  const ProductSizes sizes = ProductSizesOf(dot);
  return (type == ElementType::kF32 || type == ElementType::kF64) &&
         dot.operands[0].type() == type && dot.operands[1].type() == type &&
         std::min({sizes.m, sizes.n, sizes.k}) < kTiledSide;
}

}  // namespace

bool HasFormInLanes(const Op& op) {
  using enum Opcode;
  switch (op.opcode) {
    case kDot:
      return SuitsLanes(op);
    case kBitcast:
      return op.operands[0].rank() == op.shape().rank();
    case kCumulative:
    case kOptimizationBarrier:
    case kReduce:
    case kScatter:
      return true;
    default:
      return op.kind() == OpKind::kElementwise || op.kind() == OpKind::kMovement ||
             op.kind() == OpKind::kSource;
  }
}

std::set<Class> ChooseLanes(const AxisClasses& classes, const Target& target) {
  Ledger ledger(classes, target);
  classes.ForEachOp(
      [&](const Scope& scope, const Op& op, double runs) { ledger.Enter(scope, op, runs); });
  ledger.ChargeTransposes(classes.outermost(), classes.outermost().graph->results, 1);
  const std::vector<Class> gainful = ledger.Gainful();
  if (gainful.empty()) return {};

  std::map<Class, std::set<Class>> rivals;
  for (const Class which : gainful) rivals[which];
  classes.ForEachOp([&](const Scope& scope, const Op& op, double) {
    for (const Value result : op.results()) {
      for (int axis = 0; axis < result.rank(); ++axis) {
        const auto entry = rivals.find(classes.ClassOf(scope, result, axis));
        for (int other = 0; entry != rivals.end() && other < result.rank(); ++other) {
          entry->second.insert(classes.ClassOf(scope, result, other));
        }
      }
    }
  });
  std::set<Class> chosen;
  for (const Class which : gainful) {
    const auto is_chosen = [&](Class rival) { return chosen.contains(rival); };
    if (std::ranges::none_of(rivals[which], is_chosen)) chosen.insert(which);
  }
  return chosen;
}

}  // namespace tenon
