// Ops that take shapes as operands. They become their static forms once those fold to constants.
#include "core/import/dynamic_ops.h"

#include "absl/strings/str_replace.h"
#include "core/import/import_attributes.h"
#include "core/import/translations.h"
#include "core/ir/rewrite.h"
#include "core/ir/shape_inference.h"
#include "core/ir/tensor.h"
#include "core/passes/passes.h"

namespace tenon::source {
namespace {

absl::StatusOr<Literal> Evaluate(Value value, absl::string_view name) {
  if (const Literal* literal = ConstantOf(value)) return *literal;
  Builder builder;
  Copies copies;
  if (const Value copy = Recompute(builder, value, copies)) {
    TENON_ASSIGN_OR_RETURN(Region graph, builder.Finish({copy}));
    TENON_ASSIGN_OR_RETURN(graph, InlineCalls(*graph));
    TENON_ASSIGN_OR_RETURN(graph, Simplify(*graph, /*fast_math=*/false));
    if (const Literal* literal = ConstantOf(graph->results[0])) return *literal;
  }
  return Unimplemented("its ", name, " operand must fold to a constant");
}

absl::StatusOr<Dims> PopConstant(Op& op, absl::string_view name) {
  if (op.operands.empty()) return InvalidArgument("its ", name, " operand is missing");
  const Value operand = op.operands.back();
  op.operands.pop_back();
  return Fold(operand, name);
}

absl::Status Refine(Shape& result, Dims given) {
  if (!Refines(given, result.dims)) {
    return InvalidArgument("its shape operand is ", ToString(given), ", but its result is ",
                           ToString(result));
  }
  result.dims = std::move(given);
  return CheckShape(result);
}

// The last operand is the last result's shape. Where the result's type has that too, it may be
// unknown.
template <Opcode kOpcode>
Results WithShapeOperand(Draft& draft) {
  if (draft.op.shapes.empty()) return InvalidArgument("expected a result");
  Shape& result = draft.op.shapes.back();
  absl::StatusOr<Dims> given = PopConstant(draft.op, "shape");
  if (given.ok()) {
    TENON_RETURN_IF_ERROR(Refine(result, *std::move(given)));
  } else if (Contains(result.dims, kDynamicSize) || !absl::IsUnimplemented(given.status())) {
    return given.status();
  }
  return AddInNormalForm(draft, kOpcode);
}

// The last operands stand for the attributes `kKeys`, last first.
template <Opcode kOpcode, Attr... kKeys>
Results WithConstantOperands(Draft& draft) {
  for (const Attr key : {kKeys...}) {
    TENON_ASSIGN_OR_RETURN(Dims values, PopConstant(draft.op, AttrName(key)));
    draft.op.attrs.Set(key, std::move(values));
  }
  return AddInNormalForm(draft, kOpcode);
}

absl::Status TakePadding(Op& op) {
  TENON_ASSIGN_OR_RETURN(const Dims pairs, PopConstant(op, "padding"));
  return SetPadding(pairs, op.attrs);
}

Results DynamicConvolution(Draft& draft) {
  TENON_RETURN_IF_ERROR(TakePadding(draft.op));
  return AddInNormalForm(draft, Opcode::kConvolution);
}

// What `sum` adds to `term`, if it is such a sum.
Value AddedTo(Value term, Value sum) {
  if (sum.op->opcode != Opcode::kAdd) return {};
  const Values& terms = sum.op->operands;
  if (terms[0] == term) return terms[1];
  return terms[1] == term ? terms[0] : Value{};
}

// With symbolic sizes, JAX writes a dynamic_slice as one from `starts` to `starts + sizes`.
Results RealDynamicSlice(Draft& draft) {
  const Values& operands = draft.op.operands;
  const Value added = operands.size() == 4 ? AddedTo(operands[1], operands[2]) : Value{};
  if (!added || Evaluate(operands[1], "start_indices").ok()) {
    return WithConstantOperands<Opcode::kSlice, Attr::kStrides, Attr::kLimitIndices,
                                Attr::kStartIndices>(draft);
  }
  const Tensors tensors = ToTensors(draft.builder, operands);
  const int rank = operands[0].rank();
  if (operands[1].dims() != Dims{rank}) return InvalidArgument("expected a start for each axis");
  TENON_ASSIGN_OR_RETURN(Dims sizes, Fold(added, "limit_indices"));
  TENON_ASSIGN_OR_RETURN(const Dims strides, Fold(operands[3], "strides"));
  if (strides != Dims(rank, 1)) {
    return Unimplemented("a slice whose start is known only at run time must have strides of 1");
  }
  Tensors starts;
  for (int axis = 0; axis < rank; ++axis) {
    starts.push_back(Reshape(SliceAxis(tensors[1], 0, axis, axis + 1), {}));
  }
  return Values{DynamicSlice(tensors[0], starts, std::move(sizes))};
}

// TensorFlow sets sizes that an array already has.
Results SetDimensionSize(Draft& draft) {
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, 2));
  const Value array = draft.op.operands[0];
  const int64_t axis = draft.op.attrs.Int(Attr::kDimension);
  if (axis < 0 || axis >= array.rank()) return InvalidArgument("there is no axis ", axis);
  const absl::StatusOr<Dims> size = Fold(draft.op.operands[1], "size");
  if (absl::IsUnimplemented(size.status())) {
    return Unimplemented("an array's size cannot depend on data");
  }
  TENON_RETURN_IF_ERROR(size.status());
  if (*size != Dims{array.dims()[axis]}) return Unimplemented("an array's size cannot change");
  return Values{array};
}

// Tenon prints an rng without its shape operand.
Results Rng(Draft& draft) {
  if (draft.op.operands.size() == 3) return WithShapeOperand<Opcode::kRng>(draft);
  return AddInNormalForm(draft, Opcode::kRng);
}

Results DynamicTopK(Draft& draft) {
  TENON_ASSIGN_OR_RETURN(const Dims k, PopConstant(draft.op, "k"));
  if (k.size() != 1) return InvalidArgument("expected k to be a scalar");
  draft.op.attrs = {{Attr::kK, k[0]}};
  return AddInNormalForm(draft, Opcode::kTopK);
}

// The first operand is what must hold. The message refers to the others as {0}, {1}...
Results ShapeAssertion(Draft& draft) {
  std::vector<std::pair<std::string, std::string>> fields;
  for (size_t i = 0; i < draft.op.operands.size(); ++i) {
    TENON_ASSIGN_OR_RETURN(const Dims value, Fold(draft.op.operands[i], "asserted"));
    if (value.size() != 1) return InvalidArgument("expected scalar operands");
    if (i == 0 && value[0] != 0) return Values{};
    if (i > 0) fields.emplace_back(absl::StrCat("{", i - 1, "}"), absl::StrCat(value[0]));
  }
  return InvalidArgument(
      absl::StrReplaceAll(FindString(draft.source.attributes, "error_message"), fields));
}

constexpr NamedTranslation kCallTranslations[] = {
    {"shape_assertion", ShapeAssertion},
    {"stablehlo.dynamic_rng_bit_generator", WithShapeOperand<Opcode::kRngBitGenerator>},
    {"stablehlo.dynamic_top_k", DynamicTopK},
};

constexpr NamedTranslation kTranslations[] = {
    {"stablehlo.dynamic_broadcast_in_dim", WithShapeOperand<Opcode::kBroadcast>},
    {"stablehlo.dynamic_conv", DynamicConvolution},
    {"stablehlo.dynamic_gather", WithConstantOperands<Opcode::kGather, Attr::kSliceSizes>},
    {"stablehlo.dynamic_iota", WithShapeOperand<Opcode::kIota>},
    {"stablehlo.dynamic_pad", WithConstantOperands<Opcode::kPad, Attr::kInteriorPadding,
                                                   Attr::kEdgePaddingHigh, Attr::kEdgePaddingLow>},
    {"stablehlo.dynamic_reshape", WithShapeOperand<Opcode::kReshape>},
    {"stablehlo.real_dynamic_slice", RealDynamicSlice},
    {"stablehlo.rng", Rng},
    {"stablehlo.set_dimension_size", SetDimensionSize},
};

}  // namespace

absl::StatusOr<Dims> Fold(Value value, absl::string_view name) {
  TENON_ASSIGN_OR_RETURN(const Literal literal, Evaluate(value, name));
  return IntsOf(literal, name);
}

void FoldSizes(Builder& builder, Values& values) {
  for (Value& value : values) {
    if ((!IsInteger(value.type()) && value.type() != ElementType::kBool) ||
        value.shape().elements() > int64_t{2} * kMaxRank || ConstantOf(value) != nullptr) {
      continue;
    }
    absl::StatusOr<Literal> literal = Evaluate(value, "size");
    if (literal.ok()) value = Constant(builder, *std::move(literal));
  }
}

absl::Status TakeShapeOperands(Draft& draft) {
  constexpr absl::string_view kName = "indices_of_shape_operands";
  const Attribute* attribute = Find(draft.source.attributes, kName);
  if (attribute == nullptr) return absl::OkStatus();
  Op& op = draft.op;
  TENON_ASSIGN_OR_RETURN(const Dims positions, IntsOf(*attribute, kName));
  if (positions != Sequence(op.result_count(), std::ssize(op.operands) - op.result_count())) {
    return Unimplemented("expected ", kName, " to name the last operands, one for each result");
  }
  for (int i = op.result_count(); i-- > 0;) {
    TENON_ASSIGN_OR_RETURN(Dims dims, PopConstant(op, "shape"));
    TENON_RETURN_IF_ERROR(Refine(op.shapes[i], std::move(dims)));
  }
  return absl::OkStatus();
}

absl::StatusOr<Values> AddDynamicReduceWindow(Draft& draft, Region reducer) {
  draft.op.regions = {std::move(reducer)};
  TENON_RETURN_IF_ERROR(TakePadding(draft.op));
  return WithConstantOperands<Opcode::kReduceWindow, Attr::kWindowDilations, Attr::kBaseDilations,
                              Attr::kWindowStrides, Attr::kWindowDimensions>(draft);
}

Translation FindDynamicCallTranslation(absl::string_view target) {
  return FindIn(kCallTranslations, target);
}

Translation FindDynamicTranslation(absl::string_view name) { return FindIn(kTranslations, name); }

}  // namespace tenon::source
