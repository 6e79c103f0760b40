#include "core/passes/calls/epilogues.h"

#include "c_api/tenon_claims.h"
#include "core/ir/loops.h"
#include "core/ir/rewrite.h"
#include "core/ir/storage.h"

namespace tenon {
namespace {

// Whether `term` repeats a vector along the columns of a dot, or a convolution's features.
bool IsBias(Value term, const Op& product) {
  if (term.op->opcode != Opcode::kBroadcast) return false;
  int64_t stride = 1;
  int64_t count = ProductSizesOf(product).n;
  if (product.opcode == Opcode::kConvolution) {
    const int64_t features = ConvAxes::Of(product).output[1];
    stride = RowMajorStrides(product.shape().dims)[features];
    count = product.shape().dims[features];
  }
  const Dims& dims = term.op->operands[0].dims();
  const Dims strides =
      Pick(RowMajorStrides(term.dims()), term.op->attrs.Ints(Attr::kBroadcastDimensions));
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (dims[axis] == 1) continue;
    if (strides[axis] != stride) return false;
    stride *= dims[axis];
  }
  return Product(dims) == count;
}

bool IsPlusZero(Value value) {
  const Literal* splat = SplatOf(value);
  return splat != nullptr && splat->BitsAt(0) == 0;
}

// With a narrow result, a library's sum skips the rounding of the product.
bool MayAddTo(const Op& product) {
  return !IsNarrowFloat(product.shape().type) ||
         product.attrs.Enum<Precision>(Attr::kPrecision) != Precision::kHighest;
}

}  // namespace

EpilogueFinder::EpilogueFinder(const Graph& graph, int32_t allowed_flags)
    : allowed_flags_(allowed_flags),
      uses_(CountUses(graph)),
      last_users_(graph.value_count),
      is_factor_(graph.value_count),
      is_taken_(graph.ops.size()) {
  for (const auto& op : graph.ops) {
    for (const Value operand : op->operands) {
      last_users_[operand.id()] = op.get();
      if (IsProduct(*op)) is_factor_[BeforeReshapes(operand).id()] = true;
    }
  }
}

const Op* EpilogueFinder::SoleUserOf(Value value) const {
  return uses_[value.id()] == 1 ? last_users_[value.id()] : nullptr;
}

// Any other residual would have to be stored for the library alone.
bool EpilogueFinder::IsStoredAnyway(Value value) const {
  value = BeforeReshapes(value);
  const Op& op = *value.op;
  if (op.opcode == Opcode::kParameter || op.kind() >= OpKind::kCompute) return true;
  if (is_factor_[value.id()] || is_taken_[op.id]) return true;
  // A shared sum, as between the layers of a network, or one that a later product can end with.
  return op.opcode == Opcode::kAdd && (uses_[value.id()] > 1 || IsProduct(*op.operands[0].op));
}

std::optional<EpilogueStep> EpilogueFinder::StepOf(const Op& user, Value sum,
                                                   const Op& product) const {
  if (is_taken_[user.id] || user.operands.size() != 2) return std::nullopt;
  const int term = user.operands[0] == sum ? 1 : 0;
  const Value other = user.operands[term];
  if (user.opcode == Opcode::kMaximum && IsPlusZero(other))
    return EpilogueStep{&user, TENON_CLAIM_RELU, term};
  if (user.opcode != Opcode::kAdd || !MayAddTo(product)) return std::nullopt;
  if (IsBias(other, product)) return EpilogueStep{&user, TENON_CLAIM_BIAS, term};
  if (IsStoredAnyway(other)) return EpilogueStep{&user, TENON_CLAIM_RESIDUAL, term};
  return std::nullopt;
}

Epilogue EpilogueFinder::After(const Op& product) const {
  Epilogue epilogue;
  int32_t open_flags = allowed_flags_;
  for (Value sum = product.result(); const Op* user = SoleUserOf(sum); sum = user->result()) {
    if (user->opcode == Opcode::kReshape) continue;
    const std::optional<EpilogueStep> step = StepOf(*user, sum, product);
    if (!step || (step->flag & open_flags) == 0) break;
    epilogue.push_back(*step);
    open_flags &= step->flag == TENON_CLAIM_RELU ? 0 : ~step->flag;
  }
  return epilogue;
}

void EpilogueFinder::Take(const Epilogue& epilogue) {
  for (const EpilogueStep& step : epilogue) is_taken_[step.op->id] = true;
}

}  // namespace tenon
