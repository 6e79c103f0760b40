// The gradient of a loop that indexes an array adds, on each trip, arrays that are zero but for a
// few patches. This adds at those places alone, with the same roundings.
#include <algorithm>
#include <cmath>

#include "core/ir/rewrite.h"
#include "core/ir/storage.h"
#include "core/passes/passes.h"
#include "core/passes/updates/patch.h"

namespace tenon {
namespace {

constexpr int kMaxTermDepth = 8;
constexpr size_t kMaxLeaves = 16;

bool IsPositiveZero(Value value) {
  const Literal* constant = ConstantOf(value);
  if (constant == nullptr || !constant->is_splat()) return false;
  const auto is_clear = [](std::byte byte) { return byte == std::byte{0}; };
  return std::ranges::all_of(constant->bytes(), is_clear) &&
         (IsComplex(value.type()) || constant->DoubleAt(0) == 0);
}

bool IsPlainlyNotNegativeZero(Value value) {
  const Literal* splat = SplatOf(value);
  return IsInteger(value.type()) || IsPositiveZero(value) ||
         (splat != nullptr && splat->DoubleAt(0) != 0);
}

// Adding 0 changes a -0, which a sum gives only if both of its terms are.
std::vector<bool> FindNeverNegativeZero(const Graph& body, const std::vector<bool>& of_states) {
  std::vector<bool> holds(body.value_count);
  for (const auto& op : body.ops) {
    const auto of = [&](Value operand) -> bool { return holds[operand.id()]; };
    const Values& x = op->operands;
    if (op->result_count() != 1) continue;
    bool follows = IsPlainlyNotNegativeZero(op->result());
    if (op->opcode == Opcode::kParameter) follows = of_states[op->attrs.Int(Attr::kIndex)];
    if (op->opcode == Opcode::kAdd) follows = of(x[0]) || of(x[1]);
    if (op->opcode == Opcode::kSelect) follows = of(x[1]) && of(x[2]);
    if (op->opcode == Opcode::kReshape) follows = of(x[0]);
    if (Patch::Is(*op)) {
      const Patch patch(*op);
      follows = of(x[0]) && (patch.Adds() || (patch.Overwrites() && of(patch.update())));
    }
    holds[op->result().id()] = follows;
  }
  return holds;
}

// By value id, the totals in a loop's body: those that adding 0 leaves as they are, on every trip.
std::vector<bool> FindTotals(const Graph& body, const Tensors& initial) {
  std::vector<bool> of_states;
  for (const Tensor state : initial) of_states.push_back(IsPlainlyNotNegativeZero(state));
  while (true) {
    std::vector<bool> holds = FindNeverNegativeZero(body, of_states);
    const std::vector<bool> assumed = of_states;
    for (size_t i = 0; i < of_states.size(); ++i) {
      of_states[i] = of_states[i] && holds[body.results[i].id()];
    }
    if (of_states == assumed) return holds;
  }
}

// A pad with zeros as the patch that it amounts to.
std::optional<Tensor> PadAsPatch(Tensor x) {
  const Op& pad = *x.op;
  if (pad.opcode != Opcode::kPad || !IsPositiveZero(pad.operands[1])) return std::nullopt;
  const Dims& low = pad.attrs.Ints(Attr::kEdgePaddingLow);
  const auto is_negative = [](int64_t size) { return size < 0; };
  if (std::ranges::any_of(Join(low, pad.attrs.Ints(Attr::kEdgePaddingHigh)), is_negative) ||
      pad.attrs.Ints(Attr::kInteriorPadding) != Dims(low.size(), 0)) {
    return std::nullopt;
  }
  Tensors starts;
  for (const int64_t start : low) {
    starts.push_back(Splat(*x.builder, {ElementType::kI64, {}}, static_cast<double>(start)));
  }
  return DynamicUpdateSlice(SplatLike(x, 0), {pad.operands[0], x.builder}, starts);
}

// An array of zeros with some patches.
struct Leaf {
  Value value;
  Patches patches;
  Tensor stored = {};  // The same, made in an array that the loop keeps clear.
};

// The numbers of the operands whose being zero makes the op's result zero. None for most ops.
Dims OperandsThatClear(const Op& op) {
  const auto is_normal = [&](int i) {
    return SplatOf(op.operands[i]) != nullptr &&
           std::isnormal(SplatOf(op.operands[i])->DoubleAt(0));
  };
  switch (op.opcode) {
    case Opcode::kAdd:
    case Opcode::kSubtract:
      return {0, 1};
    case Opcode::kSelect:
      return {1, 2};
    case Opcode::kNegate:
      return {0};
    case Opcode::kConvert:
      return Literal::SplatBits({ComponentType(op.shape().type), {}}, 0).DoubleAt(0) == 0 ? Dims{0}
                                                                                          : Dims{};
    case Opcode::kMultiply:
      if (is_normal(0)) return {1};
      [[fallthrough]];
    case Opcode::kDivide:
      return is_normal(1) ? Dims{0} : Dims{};
    default:
      return {};
  }
}

// Whether the term is zero outside the patches of its leaves.
bool CollectLeaves(Tensor term, int depth, std::vector<Leaf>& leaves) {
  if (IsPositiveZero(term)) return true;
  if (const Dims parts = OperandsThatClear(*term.op); !parts.empty()) {
    return depth < kMaxTermDepth &&
           std::ranges::all_of(
               parts,
               [&](int64_t i) {
                 return CollectLeaves({term.op->operands[i], term.builder}, depth + 1, leaves);
               });
  }
  Patches patches = PatchesBehind(PadAsPatch(term).value_or(term));
  if (patches.empty() || !IsPositiveZero(BeforeReshapes(patches[0].before()))) return false;
  leaves.push_back({term, std::move(patches)});
  return leaves.size() <= kMaxLeaves;
}

// The term's elements at the places of one patch.
Tensor ReadTerm(Tensor term, const Patch& patch, const std::vector<Leaf>& leaves) {
  Builder& builder = *term.builder;
  if (const auto leaf = std::ranges::find(leaves, term, &Leaf::value); leaf != leaves.end()) {
    return leaf->stored ? patch.Read(leaf->stored) : Tensor{patch.update(), &builder};
  }
  const Dims sparse = OperandsThatClear(*term.op);
  if (sparse.empty()) return patch.Read(term);
  Tensors parts = ToTensors(builder, term.op->operands);
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    parts[i] = Contains(sparse, i) ? ReadTerm(parts[i], patch, leaves) : patch.Read(parts[i]);
  }
  return Emit(term.op->opcode, parts, term.op->attrs, {},
              {{term.type(), patch.update().dims()}})[0];
}

// Rebuilds a body, which gains a state for each array that it keeps clear.
class BodyRewriter {
 public:
  BodyRewriter(const Graph& body, const Tensors& initial)
      : body_(body), is_total_(FindTotals(body, initial)) {}

  absl::StatusOr<Region> Run() {
    ValueMap map(body_);
    map.AddParameters(body_, builder_);
    for (const auto& op : body_.ops) {
      if (op->opcode == Opcode::kParameter) continue;
      builder_.set_location(op->location);
      const Values operands = map.Of(op->operands);
      const std::optional<Tensor> sum = RewriteSum(*op, ToTensors(builder_, operands));
      map.Set(op->results(), sum ? Values{*sum} : builder_.Clone(*op, operands));
    }
    Values results = map.Of(body_.results);
    results.insert(results.end(), cleared_.begin(), cleared_.end());
    return builder_.Finish(results);
  }

 private:
  std::optional<Tensor> RewriteSum(const Op& op, const Tensors& operands) {
    for (int side = 0; op.opcode == Opcode::kAdd && side < 2; ++side) {
      std::vector<Leaf> leaves;
      if (!is_total_[op.operands[side].id()] || !CollectLeaves(operands[1 - side], 0, leaves))
        continue;
      Patches all;
      for (const Leaf& leaf : leaves)
        all.insert(all.end(), leaf.patches.begin(), leaf.patches.end());
      if (!AreSparse(all, op.shape().elements())) continue;
      if (all.size() > 1 || !all[0].CopiesOntoZeros()) {
        for (Leaf& leaf : leaves) Store(leaf);
      }
      const Tensor total = operands[side];
      Tensor sum = total;
      for (const Patch& patch : all) {
        sum = patch.Write(sum, patch.Read(total) + ReadTerm(operands[1 - side], patch, leaves));
      }
      return sum;
    }
    return std::nullopt;
  }

  // Where patches may meet, their values are found by making them in a real array.
  void Store(Leaf& leaf) {
    leaf.stored = {builder_.Parameter(leaf.value.shape()), &builder_};
    for (const Patch& patch : leaf.patches) leaf.stored = patch.ApplyTo(leaf.stored);
    Tensor cleared = leaf.stored;
    for (const Patch& patch : leaf.patches) {
      cleared = patch.Write(cleared, Splat(builder_, patch.update().shape(), 0));
    }
    cleared_.push_back(cleared);
  }

  const Graph& body_;
  const std::vector<bool> is_total_;
  Builder builder_;
  Values cleared_;
};

std::optional<Tensors> RewriteLoop(const Op& loop, const Tensors& initial, Builder& builder) {
  if (!IsLoop(loop) || initial.empty()) return std::nullopt;
  const absl::StatusOr<Region> body = BodyRewriter(*loop.regions[1], initial).Run();
  if (!body.ok()) {
    builder.Fail(body.status());
    return std::nullopt;
  }
  const Shapes shapes = ShapesOf((*body)->parameters);
  Tensors state = initial;
  while (state.size() < shapes.size()) state.push_back(Splat(builder, shapes[state.size()], 0));
  const Region condition = MakeRegion(builder, shapes, [&](const Tensors& now) {
    Builder& inner = *now[0].builder;
    const Values own(now.begin(), now.begin() + loop.result_count());
    return ToTensors(inner, inner.Inline(*loop.regions[0], own));
  });
  Tensors results = Emit(Opcode::kWhile, state, loop.attrs, {condition, *body}, shapes);
  results.resize(initial.size());
  return results;
}

}  // namespace

absl::StatusOr<Region> AddSparseTermsInPlace(const Graph& graph) {
  return RewriteInsideOut(graph, RewriteLoop, IsControlFlow);
}

}  // namespace tenon
