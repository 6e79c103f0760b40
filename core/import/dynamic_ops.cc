// Ops that take shapes as operands. They become their static forms once those fold to constants.
#include <algorithm>

#include "core/import/import_attributes.h"
#include "core/import/translations.h"
#include "core/ir/rewrite.h"
#include "core/passes/passes.h"

namespace tenon::source {
namespace {

absl::StatusOr<Dims> Fold(Value value, absl::string_view name) {
  Builder builder;
  Copies copies;
  if (const Value copy = Recompute(builder, value, copies)) {
    TENON_ASSIGN_OR_RETURN(Region graph, builder.Finish({copy}));
    TENON_ASSIGN_OR_RETURN(graph, InlineCalls(*graph));
    TENON_ASSIGN_OR_RETURN(graph, Simplify(*graph, /*fast_math=*/false));
    if (const Literal* literal = ConstantOf(graph->results[0])) return IntsOf(*literal, name);
  }
  return Unimplemented("its ", name, " operand must fold to a constant");
}

absl::StatusOr<Dims> PopConstant(Op& op, absl::string_view name) {
  if (op.operands.empty()) return InvalidArgument("its ", name, " operand is missing");
  const Value operand = op.operands.back();
  op.operands.pop_back();
  return Fold(operand, name);
}

// The last operand is the result's shape. Where the result's type has that too, it may be unknown.
template <Opcode kOpcode>
Results WithShapeOperand(Draft& draft) {
  if (draft.op.result_count() != 1) return InvalidArgument("expected 1 result");
  Dims& dims = draft.op.shapes[0].dims;
  absl::StatusOr<Dims> given = PopConstant(draft.op, "shape");
  if (given.ok()) {
    if (!Refines(*given, dims)) {
      return InvalidArgument("its shape operand is ", ToString(*given), ", but its result is ",
                             ToString(draft.op.shape()));
    }
    dims = *std::move(given);
  } else if (Contains(dims, kDynamicSize) || !absl::IsUnimplemented(given.status())) {
    return given.status();
  }
  return AddInNormalForm(draft, kOpcode);
}

// The last operands stand for the attributes `kKeys`, last first.
template <Opcode kOpcode, Attr... kKeys>
Results WithConstantOperands(Draft& draft) {
  for (const Attr key : {kKeys...}) {
    TENON_ASSIGN_OR_RETURN(Dims values, PopConstant(draft.op, AttrName(key)));
    SetList(draft.op, key, std::move(values));
  }
  return AddInNormalForm(draft, kOpcode);
}

Results DynamicConvolution(Draft& draft) {
  TENON_ASSIGN_OR_RETURN(const Dims pairs, PopConstant(draft.op, "padding"));
  TENON_RETURN_IF_ERROR(SetPadding(pairs, draft.op.attrs));
  return AddInNormalForm(draft, Opcode::kConvolution);
}

// TensorFlow sets sizes that an array already has.
Results SetDimensionSize(Draft& draft) {
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, 2));
  const Value array = draft.op.operands[0];
  const int64_t axis = draft.op.attrs.Int(Attr::kDimension);
  if (axis < 0 || axis >= array.rank()) return InvalidArgument("there is no axis ", axis);
  TENON_ASSIGN_OR_RETURN(const Dims size, Fold(draft.op.operands[1], "size"));
  if (size != Dims{array.dims()[axis]}) return Unimplemented("an array's size cannot change");
  return Values{array};
}

// Tenon prints an rng without its shape operand.
Results Rng(Draft& draft) {
  if (draft.op.operands.size() == 3) return WithShapeOperand<Opcode::kRng>(draft);
  return AddInNormalForm(draft, Opcode::kRng);
}

constexpr Entry kTranslations[] = {
    {"stablehlo.dynamic_broadcast_in_dim", WithShapeOperand<Opcode::kBroadcast>},
    {"stablehlo.dynamic_conv", DynamicConvolution},
    {"stablehlo.dynamic_gather", WithConstantOperands<Opcode::kGather, Attr::kSliceSizes>},
    {"stablehlo.dynamic_iota", WithShapeOperand<Opcode::kIota>},
    {"stablehlo.dynamic_pad", WithConstantOperands<Opcode::kPad, Attr::kInteriorPadding,
                                                   Attr::kEdgePaddingHigh, Attr::kEdgePaddingLow>},
    {"stablehlo.dynamic_reshape", WithShapeOperand<Opcode::kReshape>},
    {"stablehlo.real_dynamic_slice",
     WithConstantOperands<Opcode::kSlice, Attr::kStrides, Attr::kLimitIndices,
                          Attr::kStartIndices>},
    {"stablehlo.rng", Rng},
    {"stablehlo.set_dimension_size", SetDimensionSize},
};

}  // namespace

Translation FindDynamicTranslation(absl::string_view name) { return FindIn(kTranslations, name); }

}  // namespace tenon::source
