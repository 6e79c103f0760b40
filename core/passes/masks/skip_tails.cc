// Tells the kernels of an attention how many keys matter, with tenon.prefix and tenon.filled.
#include <limits>
#include <map>

#include "core/ir/loops.h"
#include "core/passes/masks/tails.h"
#include "core/passes/passes.h"

namespace tenon {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

Attributes Along(int64_t axis) {
  Attributes attrs;
  attrs.Set(Attr::kDimension, axis);
  return attrs;
}

Tensor Prefix(Tensor x, Tensor count, int64_t axis) {
  return Emit(Opcode::kPrefix, {x, count}, Along(axis))[0];
}

Tensor Filled(Tensor x, Tensor count, int64_t axis, double fill) {
  return Emit(Opcode::kFilled, {x, count, Splat(*x.builder, {x.type(), {}}, fill)}, Along(axis))[0];
}

// An op that is cut short is built only once a user needs it, since its count may come later in the
// graph than it does.
class TailSkipper {
 public:
  TailSkipper(const Graph& graph, const Tails& tails)
      : graph_(graph), tails_(tails), uses_(CountUses(graph)), map_(graph) {}

  absl::StatusOr<Region> Run() {
    map_.AddParameters(graph_, builder_);
    for (const auto& op : graph_.ops) {
      if (op->opcode != Opcode::kParameter && !tails_.needed[op->id]) Build(*op);
    }
    return builder_.Finish(map_.Of(graph_.results));
  }

 private:
  Tensor Get(Value value) {
    if (!map_[value]) Build(*value.op);
    return {map_[value], &builder_};
  }

  void Build(const Op& op) {
    Tensors operands;
    for (const Value operand : op.operands) operands.push_back(Get(operand));
    builder_.set_location(op.location);
    if (tails_.skipping[op.id] >= 0) {
      map_[op.result()] = Skipping(op, operands);
      return;
    }
    map_.Set(op.results(), builder_.Clone(op, ToValues(operands)));
    const Cutoff& own = tails_.known[op.id].cutoff;
    if (own.source == &op && op.opcode != Opcode::kExp) {
      const Tensor count = CountOf(op);
      map_[op.result()] = Filled(Prefix(Get(op.result()), count, own.axis), count, own.axis,
                                 MaskOf(op, own.axis)->fill->DoubleAt(0));
    } else if (const Cutoff& need = tails_.needed[op.id]; need && MayBeStored(op)) {
      map_[op.result()] = Prefix(Get(op.result()), CountOf(*need.source), need.axis);
    }
  }

  bool MayBeStored(const Op& op) const {
    return IsProduct(op) || ElementWork(op) > 1 || uses_[op.result().id()] > 1;
  }

  Tensor Skipping(const Op& op, Tensors operands) {
    const Value skipped = op.operands[tails_.skipping[op.id]];
    const Tail& tail = tails_.known[skipped.op->id];
    const Tensor count = CountOf(*tail.cutoff.source);
    Tensor& operand = operands[tails_.skipping[op.id]];
    if (tail.is_zero() && tails_.needed[skipped.op->id] == tail.cutoff && !MayBeStored(*skipped.op))
      operand = Prefix(operand, count, tail.cutoff.axis);
    operand = Filled(operand, count, tail.cutoff.axis, tail.is_zero() ? 0 : kMinusInfinity);
    const Tensor head = {builder_.Clone(op, ToValues(operands))[0], &builder_};
    if (tail.is_zero()) return head;
    const Tensor of_tail =
        Reduce(ElementOfTail(skipped), Opcode::kMaximum, op.attrs.Ints(Attr::kDimensions));
    const Tensor has_tail = Lt(count, static_cast<double>(skipped.dims()[tail.cutoff.axis]));
    return Select(Broadcast(has_tail, head.dims()), Max(head, of_tail), head);
  }

  Tensor CountOf(const Op& source) {
    if (const auto known = counts_.find(&source); known != counts_.end()) return known->second;
    const int64_t axis = tails_.known[source.id].cutoff.axis;
    if (source.opcode != Opcode::kExp)
      return counts_[&source] = CountOfShownKeys(*MaskOf(source, axis), map_, builder_);
    const Tensor shown = CountOf(*tails_.known[source.operands[0].op->id].cutoff.source);
    const Tensor is_zero = Eq(ElementOfTail(source.result()), 0);
    const Tensor all = SplatLike(shown, static_cast<double>(source.shape().dims[axis]));
    return counts_[&source] =
               Select(Reduce(is_zero, Opcode::kAnd, Sequence(is_zero.rank())), shown, all);
  }

  // For each row, what all elements of its tail are.
  Tensor ElementOfTail(Value value) {
    if (const auto known = elements_.find(value.op); known != elements_.end()) return known->second;
    const Op& op = *value.op;
    const Cutoff& cutoff = tails_.known[op.id].cutoff;
    Shape shape = value.shape();
    shape.dims[cutoff.axis] = 1;
    if (cutoff.source == &op && op.opcode != Opcode::kExp)
      return Constant(builder_, MaskOf(op, cutoff.axis)->fill->WithShape(shape));
    Tensors operands;
    for (const Value operand : op.operands) {
      operands.push_back(tails_.known[operand.op->id] ? ElementOfTail(operand)
                                                      : SliceAxis(Get(operand), cutoff.axis, 0, 1));
    }
    return elements_[&op] = Emit(op.opcode, operands, op.attrs, {}, {shape})[0];
  }

  const Graph& graph_;
  const Tails& tails_;
  const std::vector<int> uses_;
  Builder builder_;
  ValueMap map_;
  std::map<const Op*, Tensor> counts_;
  std::map<const Op*, Tensor> elements_;
};

}  // namespace

absl::StatusOr<Region> SkipTails(const Graph& graph) {
  const auto skip = [](const Graph& each) -> absl::StatusOr<Region> {
    if (const std::optional<Tails> tails = FindTails(each)) return TailSkipper(each, *tails).Run();
    return Rewrite(each, [](auto&...) { return std::nullopt; });
  };
  return ApplyInsideOut(graph, skip, IsControlFlow);
}

}  // namespace tenon
