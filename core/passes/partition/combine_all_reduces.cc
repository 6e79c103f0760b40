#include <algorithm>

#include "core/ir/rewrite.h"
#include "core/passes/partition/collective_passes.h"
#include "core/passes/partition/emit.h"

namespace tenon {
namespace {

// Above this, copying an array in and out costs more than a meeting of the devices.
constexpr int64_t kMaxSmallBytes = int64_t{64} << 10;
constexpr int64_t kMaxWaitingBytes = int64_t{1} << 20;
constexpr size_t kMaxWaitingOps = 64;

bool IsSmallAllReduce(const Op& op) {
  return op.opcode == Opcode::kAllReduce && op.shape().bytes() <= kMaxSmallBytes;
}

bool CanJoin(const Op& a, const Op& b) {
  return a.shape().type == b.shape().type && ReductionOf(a) == ReductionOf(b) && a.attrs == b.attrs;
}

// Holds back small all-reduces, and the pure ops that depend on them, for as long as it can. All
// devices run the result, so collectives may pass one another.
class Combiner {
 public:
  explicit Combiner(const Graph& graph) : graph_(graph), map_(graph) {}

  absl::StatusOr<Region> Run() {
    map_.AddParameters(graph_, builder_);
    for (const auto& op : graph_.ops) {
      if (op->opcode != Opcode::kParameter) Visit(*op);
    }
    Flush();
    return builder_.Finish(map_.Of(graph_.results));
  }

 private:
  void Visit(const Op& op) {
    const bool must_wait = std::ranges::any_of(op.operands, [&](Value x) { return !map_[x]; });
    if (must_wait && !HasEffects(op)) return dependents_.push_back(&op);
    if (must_wait || (HasEffects(op) && op.kind() != OpKind::kCollective)) Flush();
    if (!IsSmallAllReduce(op)) return Copy(op);
    waiting_.push_back(&op);
    waiting_bytes_ += op.shape().bytes();
    if (waiting_bytes_ >= kMaxWaitingBytes || waiting_.size() >= kMaxWaitingOps) Flush();
  }

  void Copy(const Op& op) { map_.Set(op.results(), builder_.Clone(op, map_.Of(op.operands))); }

  void Flush() {
    while (!waiting_.empty()) {
      const Op& first = *waiting_[0];
      const auto joined = std::stable_partition(waiting_.begin(), waiting_.end(),
                                                [&](const Op* op) { return !CanJoin(first, *op); });
      Join({joined, waiting_.end()});
      waiting_.erase(joined, waiting_.end());
    }
    waiting_bytes_ = 0;
    for (const Op* op : std::exchange(dependents_, {})) Copy(*op);
  }

  void Join(const std::vector<const Op*>& ops) {
    if (ops.size() == 1) return Copy(*ops[0]);
    builder_.set_location(ops[0]->location);
    Tensors pieces;
    for (const Op* op : ops) {
      pieces.push_back(Reshape({map_[op->operands[0]], &builder_}, {op->shape().elements()}));
    }
    const Tensor all =
        Emit(Opcode::kAllReduce, {Concatenate(pieces, 0)}, ops[0]->attrs, ops[0]->regions)[0];
    int64_t start = 0;
    for (const Op* op : ops) {
      const int64_t end = start + op->shape().elements();
      map_[op->result()] = Reshape(SliceAxis(all, 0, start, end), op->shape().dims);
      start = end;
    }
  }

  const Graph& graph_;
  Builder builder_;
  ValueMap map_;
  std::vector<const Op*> waiting_;
  int64_t waiting_bytes_ = 0;
  std::vector<const Op*> dependents_;
};

}  // namespace

absl::StatusOr<Region> CombineAllReduces(const Graph& graph) {
  return ApplyInsideOut(
      graph, [](const Graph& each) { return Combiner(each).Run(); }, IsControlFlow);
}

}  // namespace tenon
