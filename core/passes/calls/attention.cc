#include "core/passes/calls/attention.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/ir/reducer.h"
#include "core/ir/rewrite.h"
#include "core/passes/calls/dots.h"

namespace tenon {
namespace {

constexpr int64_t kMostBatchAxes = 3;
// The labels of axes that are not the weights'.
constexpr int64_t kUnit = -1;
constexpr int64_t kInner = -2;  // The depth of a query or key, or the width of a value.

// A value, with the axis of the weights that each of its own stands for.
struct Labelled {
  Value value;
  Dims labels;

  Labelled Operand(size_t index) const { return {value.op->operands[index], labels}; }
  bool Is(Opcode opcode) const { return value.op->opcode == opcode; }
  bool operator==(const Labelled&) const = default;
};

Labelled WithUnits(Labelled x) {
  for (size_t axis = 0; axis < x.labels.size(); ++axis) {
    if (x.value.dims()[axis] == 1) x.labels[axis] = kUnit;
  }
  return x;
}

bool IsPlainFloat(ElementType type) {
  return Has16Bits(type) || type == ElementType::kF32 || type == ElementType::kF64;
}

// Nothing, unless the reshape only adds or drops axes of one element.
std::optional<Dims> LabelsBeforeReshape(const Labelled& x) {
  const Dims& dims = x.value.op->operands[0].dims();
  Dims labels(dims.size(), kUnit);
  for (size_t axis = 0; axis < x.labels.size(); ++axis) {
    if (x.value.dims()[axis] == 1) continue;
    const std::optional<int64_t> before =
        AxisAfterReshape(x.value.dims(), static_cast<int64_t>(axis), dims);
    if (!before || dims[*before] != x.value.dims()[axis]) return std::nullopt;
    labels[*before] = x.labels[axis];
  }
  return labels;
}

// The operand of an op that only moves its elements or changes their precision.
std::optional<Labelled> Behind(const Labelled& x) {
  const Op& op = *x.value.op;
  std::optional<Dims> labels;
  if (x.Is(Opcode::kConvert) && IsPlainFloat(op.operands[0].type()) && IsPlainFloat(x.value.type()))
    labels = x.labels;
  if (x.Is(Opcode::kTranspose))
    labels = Pick(x.labels, InversePermutation(op.attrs.Ints(Attr::kPermutation)));
  if (x.Is(Opcode::kBroadcast)) labels = Pick(x.labels, op.attrs.Ints(Attr::kBroadcastDimensions));
  if (x.Is(Opcode::kReshape)) labels = LabelsBeforeReshape(x);
  if (!labels) return std::nullopt;
  return WithUnits({op.operands[0], *labels});
}

struct Attention {
  Labelled queries = {};
  Labelled keys = {};
  Labelled values = {};
  Labelled output = {};
  std::optional<Labelled> mask = {};
  const Op* scores = nullptr;  // The first product.
  int64_t key_label = 0;
  double scale = 1;
  double hidden = 0;
  bool has_narrow_values = false;  // Anywhere between the two products.
};

// Walks from the second product back to the first.
class Matcher {
 public:
  // `side` is the operand of the dot that may be the weights.
  Matcher(const Op& dot, int side) : dot_(dot), side_(side), weights_(dot.operands[side]) {}

  std::optional<Attention> Match(const std::vector<int>& uses) {
    if (!MatchSecondProduct()) return std::nullopt;
    const std::optional<Labelled> scores =
        MatchSoftmax(WithUnits({weights_, Sequence(weights_.rank())}));
    if (!scores || !MatchFirstProduct(MatchScale(MatchMask(*scores))) || !HasNoOtherUse(uses))
      return std::nullopt;
    return found_;
  }

 private:
  // The ops that are met here go into the claim.
  Labelled Enter(const Labelled& x) {
    inside_.insert(x.value.op);
    found_.has_narrow_values = found_.has_narrow_values || Has16Bits(x.value.type());
    const std::optional<Labelled> behind = Behind(x);
    return behind ? Enter(*behind) : x;
  }

  static Labelled Source(const Labelled& x) {
    const std::optional<Labelled> behind = Behind(x);
    return behind ? Source(*behind) : x;
  }

  static std::optional<double> NumberOf(const Labelled& x) {
    const Literal* splat = SplatOf(x.value);
    return splat != nullptr ? std::optional(splat->DoubleAt(0)) : std::nullopt;
  }

  bool MatchSecondProduct() {
    const DotAxes axes = side_ == 0 ? DotAxes::Of(dot_) : DotAxes::Of(dot_).Swapped();
    const Value values = dot_.operands[1 - side_];
    if (axes.lhs_contracting.size() != 1 || axes.RhsFree(values.rank()).size() != 1) return false;
    found_.key_label = axes.lhs_contracting[0];
    Dims labels(values.rank(), kInner);
    labels[axes.rhs_contracting[0]] = found_.key_label;
    for (size_t i = 0; i < axes.rhs_batch.size(); ++i)
      labels[axes.rhs_batch[i]] = axes.lhs_batch[i];
    found_.values = {values, labels};
    const Dims rows = axes.LhsFree(weights_.rank());
    found_.output = {dot_.result(), Join(axes.lhs_batch, side_ == 0 ? Join(rows, Dims{kInner})
                                                                    : Join(Dims{kInner}, rows))};
    return weights_.dims()[found_.key_label] > 1;
  }

  // Whether `x` reduces `terms` along the keys, starting from `initial`.
  bool IsTotalOf(const Labelled& x, Opcode opcode, double initial, const Labelled& terms) {
    const Op& op = *x.value.op;
    if (!x.Is(Opcode::kReduce) || SimpleReducer(*op.regions[0]) != opcode ||
        NumberOf(x.Operand(1)) != initial)
      return false;
    const Dims& reduced = op.attrs.Ints(Attr::kDimensions);
    if (reduced.size() != 1) return false;
    Dims labels = x.labels;
    labels.insert(labels.begin() + reduced[0], found_.key_label);
    return Enter({op.operands[0], labels}) == terms;
  }

  // Gives the scores.
  std::optional<Labelled> MatchSoftmax(const Labelled& weights) {
    const Labelled quotient = Enter(weights);
    if (!quotient.Is(Opcode::kDivide)) return std::nullopt;
    const Labelled powers = Enter(quotient.Operand(0));
    if (!powers.Is(Opcode::kExp) || !IsTotalOf(Enter(quotient.Operand(1)), Opcode::kAdd, 0, powers))
      return std::nullopt;
    const Labelled difference = Enter(powers.Operand(0));
    if (!difference.Is(Opcode::kSubtract)) return std::nullopt;
    const Labelled scores = Enter(difference.Operand(0));
    Labelled most = Enter(difference.Operand(1));
    for (int side = 0; side < 2 && most.Is(Opcode::kMaximum); ++side) {
      if (NumberOf(most.Operand(side)) == -INFINITY) most = Enter(most.Operand(1 - side));
    }
    return IsTotalOf(most, Opcode::kMaximum, -INFINITY, scores) ? std::optional(scores)
                                                                : std::nullopt;
  }

  // Each of these two gives the scores before that step, if there is one.
  Labelled MatchMask(const Labelled& scores) {
    if (scores.Is(Opcode::kSelect) && NumberOf(scores.Operand(2))) {
      found_.mask = Source(scores.Operand(0));
      found_.hidden = *NumberOf(scores.Operand(2));
      return Enter(scores.Operand(1));
    }
    if (!scores.Is(Opcode::kAdd)) return scores;
    found_.mask = MaskBehindViews(scores.Operand(1));
    return Enter(scores.Operand(0));
  }

  // A conversion may round a mask, and so is left to a kernel.
  static Labelled MaskBehindViews(const Labelled& x) {
    const std::optional<Labelled> behind = x.Is(Opcode::kConvert) ? std::nullopt : Behind(x);
    return behind ? MaskBehindViews(*behind) : x;
  }

  Labelled MatchScale(const Labelled& scores) {
    const bool divides = scores.Is(Opcode::kDivide);
    for (int side = divides ? 1 : 0; side < 2 && (divides || scores.Is(Opcode::kMultiply));
         ++side) {
      const std::optional<double> factor = NumberOf(scores.Operand(side));
      if (!factor) continue;
      found_.scale = divides ? 1 / *factor : *factor;
      return Enter(scores.Operand(1 - side));
    }
    return scores;
  }

  bool MatchFirstProduct(const Labelled& scores) {
    const Op& dot = *scores.value.op;
    if (!scores.Is(Opcode::kDot) || dot.shape().elements() != weights_.shape().elements())
      return false;
    const DotAxes axes = DotAxes::Of(dot);
    if (axes.lhs_contracting.size() != 1) return false;
    auto next_free = scores.labels.begin() + std::ssize(axes.lhs_batch);
    const auto label = [&](Value factor, const Dims& batch, const Dims& free) {
      Dims labels(factor.rank(), kInner);
      for (size_t i = 0; i < batch.size(); ++i) labels[batch[i]] = scores.labels[i];
      for (const int64_t axis : free) labels[axis] = *next_free++;
      return Labelled{factor, labels};
    };
    found_.queries = label(dot.operands[0], axes.lhs_batch, axes.LhsFree(dot.operands[0].rank()));
    found_.keys = label(dot.operands[1], axes.rhs_batch, axes.RhsFree(dot.operands[1].rank()));
    if (Contains(found_.queries.labels, found_.key_label)) std::swap(found_.queries, found_.keys);
    found_.scores = &dot;
    return !Contains(found_.queries.labels, found_.key_label);
  }

  // A gradient, for one, needs the weights too.
  bool HasNoOtherUse(const std::vector<int>& uses) const {
    absl::flat_hash_map<int, int> inner_uses = {{weights_.id(), 1}};
    for (const Op* op : inside_) {
      for (const Value operand : op->operands) ++inner_uses[operand.id()];
    }
    return std::ranges::all_of(inside_, [&](const Op* op) {
      return uses[op->result().id()] == inner_uses[op->result().id()];
    });
  }

  const Op& dot_;
  const int side_;
  const Value weights_;
  Attention found_;
  absl::flat_hash_set<const Op*> inside_;
};

// Lists the batch's axes, and then the two of a matrix. An axis that the array lacks has stride 0.
TenonClaimArray ArrayOf(const Labelled& x, const Dims& labels, const Dims& weight_dims) {
  const Dims strides = RowMajorStrides(x.value.dims());
  TenonClaimArray array = {};
  for (size_t i = 0; i < labels.size(); ++i) {
    const size_t axis = std::ranges::find(x.labels, labels[i]) - x.labels.begin();
    const bool has_axis = axis < x.labels.size() && labels[i] != kUnit;
    array.sizes[i] = has_axis             ? x.value.dims()[axis]
                     : labels[i] == kUnit ? 1
                                          : weight_dims[labels[i]];
    array.strides[i] = has_axis ? strides[axis] : 0;
  }
  return array;
}

std::optional<TenonClaim> ClaimOf(const Attention& attention, const Dims& weight_dims) {
  const auto& [queries, keys, values, output, mask, scores, key_label, scale, hidden,
               has_narrow_values] = attention;
  // The rows are the longest axis that the queries have to themselves.
  Dims batch;
  int64_t row_label = kUnit;
  for (int64_t label = 0; label < std::ssize(weight_dims); ++label) {
    if (label == key_label || weight_dims[label] == 1) continue;
    batch.push_back(label);
    const bool is_shared = Contains(keys.labels, label) || Contains(values.labels, label);
    if (!is_shared && (row_label == kUnit || weight_dims[label] >= weight_dims[row_label]))
      row_label = label;
  }
  batch.erase(std::remove(batch.begin(), batch.end(), row_label), batch.end());
  const ElementType type = queries.value.type();
  if (std::ssize(batch) > kMostBatchAxes || !IsPlainFloat(type) || values.value.type() != type ||
      !IsPlainFloat(output.value.type())) {
    return std::nullopt;
  }
  const auto array_of = [&](const Labelled& x, int64_t rows, int64_t columns) {
    return ArrayOf(x, Join(batch, Dims{rows, columns}), weight_dims);
  };
  TenonClaim claim = {
      .struct_size = sizeof claim,
      .op = TENON_CLAIM_ATTENTION,
      .type = static_cast<int32_t>(type),
      .batch = Product(Pick(weight_dims, batch)),
      .rows = row_label == kUnit ? 1 : weight_dims[row_label],
      .columns = weight_dims[key_label],
      .result_type = static_cast<int32_t>(output.value.type()),
      .attention = {.batch_rank = std::ssize(batch),
                    .queries = array_of(queries, row_label, kInner),
                    .keys = array_of(keys, key_label, kInner),
                    .values = array_of(values, key_label, kInner),
                    .output = array_of(output, row_label, kInner),
                    .mask = mask ? array_of(*mask, row_label, key_label) : TenonClaimArray{},
                    .mask_type = mask ? static_cast<int64_t>(mask->value.type()) : 0,
                    .scale = scale,
                    .hidden = hidden}};
  claim.depth = claim.attention.keys.sizes[batch.size() + 1];
  return claim;
}

bool IsOfHighestPrecision(const Op& dot) {
  return dot.attrs.Enum<Precision>(Attr::kPrecision) == Precision::kHighest;
}

absl::StatusOr<Region> BindOwnAttention(const Graph& graph, const CallProviders& providers,
                                        bool allow_tf32) {
  const std::vector<int> uses = CountUses(graph);
  ValueMap map(graph);
  const RewriteRule bind = [&](const Op& op, const Tensors& operands,
                               Builder& builder) -> std::optional<Tensors> {
    for (int side = 0; side < 2 && op.opcode == Opcode::kDot; ++side) {
      const std::optional<Attention> found = Matcher(op, side).Match(uses);
      std::optional<TenonClaim> claim =
          found ? ClaimOf(*found, op.operands[side].dims()) : std::nullopt;
      // A library rounds narrow scores and weights where it likes.
      if (!claim || !IsWorthOffering(*claim, providers) ||
          (found->has_narrow_values && IsOfHighestPrecision(op)))
        continue;
      if (TakesTf32(op, operands, allow_tf32) &&
          TakesTf32(*found->scores, ToTensors(builder, map.Of(found->scores->operands)),
                    allow_tf32)) {
        claim->flags = TENON_CLAIM_TF32;
      }
      const absl::StatusOr<TenonClaimTerms> terms = providers.offer(*claim);
      if (!terms.ok()) continue;
      Values arrays = {found->queries.value, found->keys.value, found->values.value};
      if (found->mask) arrays.push_back(found->mask->value);
      return Tensors{Emit(Opcode::kClaim, ToTensors(builder, map.Of(arrays)), AttributesOf(*claim),
                          {}, {op.shape(), ScratchOf(*terms)})[0]};
    }
    return std::nullopt;
  };
  return Rewrite(graph, bind, map);
}

}  // namespace

absl::StatusOr<Region> BindAttention(const Graph& graph, const CallProviders& providers,
                                     bool allow_tf32) {
  const GraphPass bind = [&](const Graph& each) {
    return BindOwnAttention(each, providers, allow_tf32);
  };
  return ApplyInsideOut(graph, bind, IsControlFlow);
}

}  // namespace tenon
