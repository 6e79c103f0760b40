// The ops that the op table lacks, in terms of those that it has.
#include "core/import/translations.h"

#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/import/dynamic_ops.h"
#include "core/import/import_attributes.h"
#include "core/import/sharding/syntax.h"
#include "core/ir/shape_inference.h"
#include "core/ir/tensor.h"

namespace tenon::source {
namespace {

Results Identity(Draft& draft) { return draft.op.operands; }

Results Nothing(Draft&) { return Values{}; }

// An op that runs its region on its operands.
Results CallOfRegion(Draft& draft) {
  draft.op.attrs = {{Attr::kName, draft.source.name}};
  return AddInNormalForm(draft, Opcode::kCall);
}

// A buffer is an array like any other, which custom calls update by their aliases.
Results CreateBuffer(Draft& draft) {
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, 0));
  TENON_RETURN_IF_ERROR(CheckShape(draft.op.shape()));
  return Values{Splat(draft.builder, draft.op.shape(), 0)};
}

// A case, whose branch 0 is for false.
Results If(Draft& draft) {
  Op& op = draft.op;
  if (op.regions.size() != 2 || op.operands.empty() ||
      op.operands[0].shape() != Shape{ElementType::kBool, {}}) {
    return InvalidArgument("expected a tensor<i1> and two regions");
  }
  op.operands[0] = Convert({op.operands[0], &draft.builder}, ElementType::kI32);
  std::swap(op.regions[0], op.regions[1]);
  return AddInNormalForm(draft, Opcode::kCase);
}

Results GetDimensionSize(Draft& draft) {
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, 1));
  const Shape& shape = draft.op.operands[0].shape();
  const int64_t axis = draft.op.attrs.Int(Attr::kDimension);
  if (axis < 0 || axis >= shape.rank() || shape.dims[axis] > std::numeric_limits<int32_t>::max()) {
    return InvalidArgument(ToString(shape), " has no axis ", axis, " whose size fits in an i32");
  }
  return Values{
      Splat(draft.builder, {ElementType::kI32, {}}, static_cast<double>(shape.dims[axis]))};
}

Results LeadingBroadcast(Draft& draft) {
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, 1));
  const int rank = draft.op.operands[0].rank();
  draft.op.attrs.Set(Attr::kBroadcastDimensions, Sequence(rank, draft.op.shape().rank() - rank));
  return AddInNormalForm(draft, Opcode::kBroadcast);
}

Results PlainDot(Draft& draft) {
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, 2));
  DotAxes{{}, {}, {draft.op.operands[0].rank() - 1}, {0}}.WriteTo(draft.op.attrs);
  return AddInNormalForm(draft, Opcode::kDot);
}

Results TorchIndexSelect(Draft& draft) {
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, 2));
  Op& op = draft.op;
  const int rank = op.operands[0].rank();
  const int index_rank = op.operands[1].rank();
  int64_t axis = FindInt(draft.source.attributes, "dim", 0);
  int64_t batch = FindInt(draft.source.attributes, "batch_dims", 0);
  if (axis < 0) axis += rank;
  if (batch < 0) batch += index_rank;
  if (batch < 0 || batch > index_rank || axis < batch || axis >= rank) {
    return InvalidArgument("dim ", axis, " and batch_dims ", batch, " do not fit the operands");
  }
  Dims sizes = op.operands[0].dims();
  for (const int64_t i : Join(Sequence(batch), {axis})) sizes[i] = std::min<int64_t>(sizes[i], 1);
  op.attrs.Set(Attr::kSliceSizes, std::move(sizes));
  const Dims offsets =
      Join(Sequence(axis - batch, batch), Sequence(rank - axis - 1, axis + index_rank - batch));
  GatherAxes{offsets, {axis}, {axis}, index_rank, Sequence(batch), Sequence(batch)}.WriteTo(
      op.attrs);
  return AddInNormalForm(draft, Opcode::kGather);
}

// An array with a letter for each axis.
struct Term {
  Value value;
  std::string labels;
};

Dims AxesOf(absl::string_view wanted, absl::string_view labels) {
  Dims axes;
  for (const char label : wanted) axes.push_back(static_cast<int64_t>(labels.find(label)));
  return axes;
}

// The labels that are among `others`, or those that are not.
std::string Filter(std::string labels, absl::string_view others, bool among) {
  std::erase_if(labels, [&](char label) { return (others.find(label) != others.npos) != among; });
  return labels;
}

// Multiplies two terms and sums over the labels that they share, but for the `kept` ones.
Term Contract(Builder& builder, const Term& lhs, const Term& rhs, absl::string_view kept) {
  const std::string shared = Filter(lhs.labels, rhs.labels, true);
  const std::string batch = Filter(shared, kept, true);
  const std::string summed = Filter(shared, kept, false);
  Op dot{Opcode::kDot, {lhs.value, rhs.value}};
  const DotAxes axes = {AxesOf(batch, lhs.labels), AxesOf(batch, rhs.labels),
                        AxesOf(summed, lhs.labels), AxesOf(summed, rhs.labels)};
  axes.WriteTo(dot.attrs);
  return {builder.Add(std::move(dot)).front(),
          batch + Filter(lhs.labels, shared, false) + Filter(rhs.labels, shared, false)};
}

Results Einsum(Draft& draft) {
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, draft.source.name == "stablehlo.einsum" ? 2 : 1));
  const absl::string_view config = FindString(draft.source.attributes, "einsum_config");
  const size_t arrow = config.find("->");
  const std::string output(absl::ClippedSubstr(config, arrow == config.npos ? arrow : arrow + 2));
  const std::vector<std::string> inputs = absl::StrSplit(config.substr(0, arrow), ',');
  const auto fits = [](const std::string& labels, const Shape& shape) {
    return labels.size() == shape.dims.size() && std::ranges::all_of(labels, [&](char label) {
             return absl::ascii_isalpha(label) && labels.find(label) == labels.rfind(label);
           });
  };
  if (arrow == config.npos || !fits(output, draft.op.shape()) ||
      !std::ranges::equal(inputs, ShapesOf(draft.op.operands), fits)) {
    return Unimplemented("expected a distinct letter for each axis, as in \"ab,bc->ac\", got \"",
                         config, "\"");
  }
  Builder& builder = draft.builder;
  const ElementType type = draft.op.shape().type;
  Term product{Convert({draft.op.operands[0], &builder}, type), inputs[0]};
  if (inputs.size() == 2) {
    product = Contract(builder, product,
                       {Convert({draft.op.operands[1], &builder}, type), inputs[1]}, output);
  }
  TENON_RETURN_IF_ERROR(builder.status());
  if (const std::string left = Filter(product.labels, output, false); !left.empty()) {
    const Shape shape{type, Pick(product.value.dims(), AxesOf(left, product.labels))};
    product = Contract(builder, product, {Splat(builder, shape, 1), left}, output);
  }
  return Values{Transpose({product.value, &builder}, AxesOf(output, product.labels))};
}

Results CrossReplicaSum(Draft& draft) {
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, 1));
  draft.op.regions = {MakeReducer(draft.builder, Opcode::kAdd, draft.op.shape().type)};
  TENON_RETURN_IF_ERROR(draft.builder.status());
  return AddInNormalForm(draft, Opcode::kAllReduce);
}

// Without an axis to split, as HLO has it, operand i goes to the device at place i of the group.
Results AllToAll(Draft& draft) {
  Op& op = draft.op;
  if (op.attrs.Has(Attr::kSplitDimension) || op.operands.empty()) {
    return AddInNormalForm(draft, Opcode::kAllToAll);
  }
  const Dims dims = op.operands[0].dims();
  Tensors pieces = ToTensors(draft.builder, op.operands);
  for (Tensor& piece : pieces) piece = Reshape(piece, Join({1}, piece.dims()));
  const Tensor all = Concatenate(pieces, 0);
  for (const Attr key : {Attr::kSplitDimension, Attr::kConcatDimension}) op.attrs.Set(key, 0);
  op.attrs.KeepOnly(InfoOf(Opcode::kAllToAll).AllAttrs());
  const Tensor exchanged = Emit(Opcode::kAllToAll, {all}, op.attrs, {}, {all.shape()})[0];
  TENON_RETURN_IF_ERROR(draft.builder.status());
  for (int64_t i = 0; i < std::ssize(pieces); ++i) {
    pieces[i] = Reshape(SliceAxis(exchanged, 0, i, i + 1), dims);
  }
  return ToValues(pieces);
}

// The name of what a composite or custom call stands for, and otherwise the op's own.
absl::string_view CalledName(const Operation& op) {
  if (op.name == "stablehlo.composite") return FindString(op.attributes, "name");
  return op.name == "stablehlo.custom_call" ? FindString(op.attributes, "call_target_name")
                                            : op.name;
}

// MHLO has CHLO's functions and StableHLO's under the same names.
std::optional<Opcode> CalledOpcode(absl::string_view name) {
  if (name == "mhlo.sqrt") return Opcode::kSqrt;
  if (name == "mhlo.tan") return Opcode::kTan;
  if (name == "mhlo.topk") return Opcode::kTopK;
  if (!absl::ConsumePrefix(&name, "chlo.") && !absl::ConsumePrefix(&name, "mhlo.")) return {};
  const std::optional<Opcode> opcode = OpcodeNamed(absl::StrCat("chlo.", name));
  return opcode && InfoOf(*opcode).Is(kAlsoCalled) ? opcode : std::nullopt;
}

Results CalledOp(Draft& draft) {
  const Opcode opcode = *CalledOpcode(CalledName(draft.source));
  Op& op = draft.op;
  op.regions.clear();
  if (opcode == Opcode::kTopK && !op.shapes.empty() && op.shape().rank() > 0) {
    op.attrs.Set(Attr::kK, op.shape().dims.back());
  }
  return AddInNormalForm(draft, opcode);
}

constexpr NamedTranslation kTranslations[] = {
    {"builtin.unrealized_conversion_cast", Identity},
    {"chlo.constant", Renamed<Opcode::kConstant>},
    {"chlo.tan", Renamed<Opcode::kTan>},
    {"mhlo.copy", Identity},
    {"sdy.constant", Renamed<Opcode::kConstant>},
    {"sdy.data_flow_edge", Identity},
    {"sdy.func_data_flow_edge", Identity},
    {"sdy.named_computation", CallOfRegion},
    {"sdy.propagation_barrier", Identity},
    {"sdy.reshard", Identity},
    {"sdy.sharding_constraint", Identity},
    {"stablehlo.all_to_all", AllToAll},
    {"stablehlo.async_done", Identity},
    {"stablehlo.async_start", CallOfRegion},
    {"stablehlo.broadcast", LeadingBroadcast},
    {"stablehlo.create_token", Renamed<Opcode::kAfterAll>},
    {"stablehlo.cross-replica-sum", CrossReplicaSum},
    {"stablehlo.dot", PlainDot},
    {"stablehlo.einsum", Einsum},
    {"stablehlo.get_dimension_size", GetDimensionSize},
    {"stablehlo.if", If},
    {"stablehlo.torch_index_select", TorchIndexSelect},
    {"stablehlo.tuple", Identity},
    {"stablehlo.unary_einsum", Einsum},
    {"stablehlo.uniform_dequantize", Renamed<Opcode::kConvert>},
    {"stablehlo.uniform_quantize", Renamed<Opcode::kConvert>},
};

constexpr NamedTranslation kCallTranslations[] = {
    {"LayoutConstraint", Identity},
    {"SPMDFullToShardShape", Identity},
    {"SPMDShardToFullShape", Identity},
    {"Sharding", Identity},
    {"annotate_device_placement", Identity},
    {"dce_sink", Nothing},
    {"xla.sdy.FuncResultSharding", Identity},
    {"CreateBuffer", CreateBuffer},
    {"Pin", Identity},
    {"Unpin", Identity},
};

}  // namespace

Translation FindIn(std::span<const NamedTranslation> entries, absl::string_view name) {
  const auto found = std::ranges::find(entries, name, &NamedTranslation::name);
  return found == entries.end() ? nullptr : found->translation;
}

absl::Status ExpectCounts(const Draft& draft, size_t operand_count) {
  if (draft.op.operands.size() == operand_count && draft.op.shapes.size() == 1) {
    return absl::OkStatus();
  }
  return InvalidArgument("expected ", operand_count, " operands and 1 result, got ",
                         draft.op.operands.size(), " and ", draft.op.shapes.size());
}

absl::StatusOr<Tensors> ArraysOf(Draft& draft, size_t operand_count) {
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, operand_count));
  const auto is_token = [](const Shape& shape) { return shape.type == ElementType::kToken; };
  if (is_token(draft.op.shape()) || std::ranges::any_of(ShapesOf(draft.op.operands), is_token))
    return InvalidArgument("expected an array");
  return ToTensors(draft.builder, draft.op.operands);
}

absl::StatusOr<Dims> BroadcastTogether(std::span<const Dims> shapes) {
  Dims common;
  for (const Dims& shape : shapes) {
    Dims next = Join(Dims(std::max(common.size(), shape.size()) - common.size(), 1), common);
    auto size = next.end() - std::ssize(shape);
    for (const int64_t other : shape) {
      if (*size == 1) *size = other;
      if (*size++ == other || other == 1) continue;
      return InvalidArgument("the shapes ", ToString(common), " and ", ToString(shape),
                             " cannot be broadcast together");
    }
    common = std::move(next);
  }
  return common;
}

Translation FindTranslation(absl::string_view name) {
  if (const Translation translation = FindIn(kTranslations, name)) return translation;
  const auto called = absl::StartsWith(name, "mhlo.") ? CalledOpcode(name) : std::nullopt;
  if (called && InfoOf(*called).kind == OpKind::kElementwise) return CalledOp;
  if (const Translation translation = FindChloTranslation(name)) return translation;
  if (const Translation translation = FindSizeTranslation(name)) return translation;
  return IsShardyCollective(name) ? Identity : FindDynamicTranslation(name);
}

bool InfersSizes(absl::string_view name) {
  if (FindChloTranslation(name)) return name != "chlo.ragged_dot" && name != "chlo.scan";
  const Translation translation = FindIn(kTranslations, name);
  return translation == Identity || translation == If || translation == PlainDot ||
         name == "chlo.tan" || FindDynamicTranslation(name) || FindSizeTranslation(name);
}

Translation FindCallTranslation(const Operation& call) {
  const bool is_composite = call.name == "stablehlo.composite";
  if (!is_composite && call.name != "stablehlo.custom_call") return nullptr;
  const Attribute* options =
      Find(call.attributes, is_composite ? "composite_attributes" : "mhlo.attributes");
  // The IR's top_k takes the largest elements.
  if (options && FindInt(options->items, "largest", 1) == 0) return nullptr;
  const absl::string_view name = CalledName(call);
  if (CalledOpcode(name)) return CalledOp;
  if (const Translation translation = FindIn(kCallTranslations, name)) return translation;
  return FindDynamicCallTranslation(name);
}

}  // namespace tenon::source
