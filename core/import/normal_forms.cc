#include "core/import/normal_forms.h"

#include <algorithm>

#include "core/import/import_attributes.h"
#include "core/ir/shape_inference.h"

namespace tenon::source {
namespace {

void SetDefault(Op& op, Attr key, AttrValue value) {
  if (!op.attrs.Has(key) && !IsImplied(key, value)) op.attrs.Set(key, std::move(value));
}

void FillWindow(Op& op, int rank) {
  const size_t count = std::max(rank, 0);
  for (const Attr key : {Attr::kWindowStrides, Attr::kBaseDilations, Attr::kWindowDilations}) {
    SetDefault(op, key, Dims(count, 1));
  }
  for (const Attr key : {Attr::kPaddingLow, Attr::kPaddingHigh})
    SetDefault(op, key, Dims(count, 0));
  if (op.opcode == Opcode::kConvolution) SetDefault(op, Attr::kWindowReversal, Dims(count, 0));
}

void BroadcastScalar(Builder& builder, Value& value, const Dims& dims) {
  if (value.rank() > 0 || dims.empty()) return;
  value = builder.Add({Opcode::kBroadcast, {value}, {{value.type(), dims}}}).front();
}

// Brings the factors of a product to one type: the result's, unless a factor's is wider.
void UnifyFactors(Builder& builder, Op& op) {
  if (op.operands.size() != 2 || op.shapes.empty()) return;
  if (op.operands[0].type() == op.operands[1].type()) return;
  ElementType type = op.shape().type;
  for (const Value& factor : op.operands) {
    const bool same_kind =
        IsFloat(factor.type()) == IsFloat(type) && IsComplex(factor.type()) == IsComplex(type);
    if (same_kind && BitWidth(factor.type()) > BitWidth(type)) type = factor.type();
  }
  for (Value& factor : op.operands) factor = Convert({factor, &builder}, type);
}

// An algorithm of 16 bits says to round the factors. Whether tf32 does so is left to the device.
void RoundFactors(Draft& dot) {
  const std::optional<ElementType> type = FactorTypeOfAlgorithm(dot.source.attributes);
  if (!type || BitWidth(*type) != 16) return;
  for (Value& factor : dot.op.operands) {
    if (IsFloat(factor.type())) factor = Convert({factor, &dot.builder}, *type);
  }
}

// A region may work in wider types than its op's operands, which then are converted first.
void PromoteOperands(Builder& builder, Op& op) {
  if (op.shapes.empty() || !InferShapes(op).ok()) return;
  const size_t count = op.shapes.size();
  for (size_t i = 0; i < count; ++i) {
    for (Value* operand : {&op.operands[i], &op.operands[op.operands.size() - count + i]}) {
      *operand = Convert({*operand, &builder}, op.shapes[i].type);
    }
  }
}

void Normalize(Builder& builder, Op& op) {
  if (op.operands.empty()) return;
  const int rank = op.operands[0].rank();
  switch (op.opcode) {
    case Opcode::kClamp:
    case Opcode::kSelect:
      if (op.operands.size() != 3) break;
      BroadcastScalar(builder, op.operands[0], op.operands[1].dims());
      if (op.opcode == Opcode::kClamp)
        BroadcastScalar(builder, op.operands[2], op.operands[1].dims());
      break;
    case Opcode::kConvolution:
      FillWindow(op, rank - 2);
      [[fallthrough]];
    case Opcode::kDot:
      UnifyFactors(builder, op);
      break;
    case Opcode::kSelectAndScatter:
      FillWindow(op, rank);
      break;
    case Opcode::kReduceWindow:
      FillWindow(op, rank);
      PromoteOperands(builder, op);
      break;
    case Opcode::kScatter:
    case Opcode::kGather:
      SetDefault(op, Attr::kIndexVectorDim, 0);
      if (op.opcode == Opcode::kScatter) PromoteOperands(builder, op);
      break;
    case Opcode::kReduce:
      PromoteOperands(builder, op);
      break;
    case Opcode::kAllReduce:
    case Opcode::kCollectiveReduce:
    case Opcode::kReduceScatter:
      if (!InferShapes(op).ok()) break;
      for (size_t i = 0; i < op.shapes.size(); ++i) {
        op.operands[i] = Convert({op.operands[i], &builder}, op.shapes[i].type);
      }
      break;
    case Opcode::kSort:
      SetDefault(op, Attr::kDimension, -1);
      [[fallthrough]];
    case Opcode::kCumulative:
      if (const int64_t axis = op.attrs.Int(Attr::kDimension); axis < 0 && axis >= -rank) {
        op.attrs.Set(Attr::kDimension, axis + rank);
      }
      break;
    default:
      break;
  }
}

// Leaves sizes that a result's type does not state to the shape rule.
void InferDynamicSizes(Op& op) {
  const auto is_dynamic = [](const Shape& shape) { return Contains(shape.dims, kDynamicSize); };
  if (std::ranges::none_of(op.shapes, is_dynamic)) return;
  Shapes declared = std::exchange(op.shapes, {});
  const bool is_cast = op.opcode == Opcode::kConvert || op.opcode == Opcode::kBitcast;
  if (is_cast && !op.operands.empty()) {
    // A bitcast to another width adds or drops a last axis, whose size is static.
    const Dims& dims = op.operands[0].dims();
    std::copy_n(dims.begin(), std::min(dims.size(), declared[0].dims.size()),
                declared[0].dims.begin());
  } else {
    const absl::StatusOr<Shapes> inferred = InferShapes(op);
    if (!inferred.ok() || inferred->size() != declared.size()) return;
    for (size_t i = 0; i < declared.size(); ++i) declared[i].dims = (*inferred)[i].dims;
  }
  op.shapes = std::move(declared);
}

}  // namespace

Value Recompute(Builder& builder, const Value& value, Copies& copies, int depth) {
  const Op& op = *value.op;
  if (!copies.contains(&op)) {
    if (op.opcode == Opcode::kParameter || HasEffects(op) || SpansDevices(op) ||
        depth > kMaxNesting)
      return {};
    Values operands;
    for (const Value& operand : op.operands) {
      if (!operands.emplace_back(Recompute(builder, operand, copies, depth + 1))) return {};
    }
    copies[&op] = builder.Clone(op, std::move(operands));
  }
  return copies[&op][value.index];
}

bool Refines(const Dims& dims, const Dims& declared) {
  return std::ranges::equal(dims, declared, [](int64_t size, int64_t stated) {
    return size == stated || stated == kDynamicSize;
  });
}

absl::StatusOr<Values> AddInNormalForm(Draft& draft, Opcode opcode) {
  draft.op.opcode = opcode;
  draft.op.attrs.KeepOnly(InfoOf(opcode).AllAttrs());
  // Only passes may say of a loop that threads can share it, or that its state needs no value.
  if (opcode == Opcode::kWhile) draft.op.attrs.KeepOnly(Attr::kTripCount);
  if (opcode == Opcode::kDot) RoundFactors(draft);
  Normalize(draft.builder, draft.op);
  for (const Attr key : InfoOf(opcode).stated) {
    if (!draft.op.attrs.Has(key)) {
      return InvalidArgument("the attribute ", AttrName(key), " is missing");
    }
  }
  InferDynamicSizes(draft.op);
  return draft.builder.Add(std::move(draft.op));
}

}  // namespace tenon::source
