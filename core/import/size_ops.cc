// The ops of MLIR's tensor and shape dialects that take, combine and check sizes. All sizes are
// known by now, so a check fails as the program is read, and its witness is a plain true.
#include <algorithm>

#include "core/import/dynamic_ops.h"
#include "core/import/import_attributes.h"
#include "core/import/translations.h"
#include "core/ir/shape_inference.h"
#include "core/ir/tensor.h"

namespace tenon::source {
namespace {

Results Sizes(Draft& draft, const Dims& sizes) {
  return Values{
      Constant(draft.builder, Literal::FromInts({ElementType::kI64, {std::ssize(sizes)}}, sizes))};
}

Results Size(Draft& draft, int64_t size) {
  return Values{Constant(draft.builder, Literal::FromInts({ElementType::kI64, {}}, Dims{size}))};
}

Results Witness(Draft& draft) { return Values{Splat(draft.builder, {ElementType::kBool, {}}, 1)}; }

absl::StatusOr<std::vector<Dims>> FoldShapes(const Draft& draft) {
  if (draft.op.operands.empty()) return InvalidArgument("expected a shape");
  std::vector<Dims> shapes;
  for (const Value operand : draft.op.operands) {
    TENON_ASSIGN_OR_RETURN(shapes.emplace_back(), Fold(operand, "shape"));
  }
  return shapes;
}

// The size at the position that the second operand has.
Results SizeAmong(Draft& draft, const Dims& sizes) {
  TENON_ASSIGN_OR_RETURN(const Dims axis, Fold(draft.op.operands[1], "axis"));
  if (axis.size() == 1 && axis[0] >= 0 && axis[0] < std::ssize(sizes))
    return Size(draft, sizes[axis[0]]);
  return InvalidArgument("the shape ", ToString(sizes), " has no axis ", ToString(axis));
}

Results Dimension(Draft& draft) {
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, 2));
  return SizeAmong(draft, draft.op.operands[0].dims());
}

Results Extent(Draft& draft) {
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, 2));
  TENON_ASSIGN_OR_RETURN(const Dims shape, Fold(draft.op.operands[0], "shape"));
  return SizeAmong(draft, shape);
}

Results ShapeOf(Draft& draft) {
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, 1));
  return Sizes(draft, draft.op.operands[0].dims());
}

Results RankOfArray(Draft& draft) {
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, 1));
  return Size(draft, draft.op.operands[0].rank());
}

Results RankOfShape(Draft& draft) {
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, 1));
  return Size(draft, draft.op.operands[0].shape().elements());
}

Results ElementCount(Draft& draft) {
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, 1));
  TENON_ASSIGN_OR_RETURN(const Dims dims, Fold(draft.op.operands[0], "shape"));
  const Shape shape{ElementType::kBool, dims};
  TENON_RETURN_IF_ERROR(CheckShape(shape));
  return Size(draft, shape.elements());
}

Results ConstantShape(Draft& draft) {
  const Attribute* stated = Find(draft.source.attributes, "shape");
  if (stated == nullptr) return InvalidArgument("the attribute shape is missing");
  TENON_ASSIGN_OR_RETURN(const Dims shape, IntsOf(*stated, "shape"));
  return Sizes(draft, shape);
}

Results BroadcastShape(Draft& draft) {
  TENON_ASSIGN_OR_RETURN(const std::vector<Dims> shapes, FoldShapes(draft));
  TENON_ASSIGN_OR_RETURN(const Dims shape, BroadcastTogether(shapes));
  return Sizes(draft, shape);
}

Results RequireBroadcastable(Draft& draft) {
  TENON_RETURN_IF_ERROR(BroadcastShape(draft).status());
  return Witness(draft);
}

Results RequireEqual(Draft& draft) {
  TENON_ASSIGN_OR_RETURN(const std::vector<Dims> shapes, FoldShapes(draft));
  const auto differing = std::ranges::adjacent_find(shapes, std::not_equal_to());
  if (differing == shapes.end()) return Witness(draft);
  return InvalidArgument("the shapes ", ToString(differing[0]), " and ", ToString(differing[1]),
                         " must be equal");
}

Results Require(Draft& draft) {
  if (draft.op.operands.size() != 1) return InvalidArgument("expected 1 operand");
  TENON_ASSIGN_OR_RETURN(const Dims holds, Fold(draft.op.operands[0], "asserted"));
  if (holds != Dims{1}) return InvalidArgument(FindString(draft.source.attributes, "msg"));
  return draft.op.shapes.empty() ? Values{} : Witness(draft);
}

Results First(Draft& draft) {
  if (draft.op.operands.empty()) return InvalidArgument("expected an operand");
  return Values{draft.op.operands[0]};
}

Results FromElements(Draft& draft) {
  TENON_ASSIGN_OR_RETURN(Tensors elements, ArraysOf(draft, draft.op.operands.size()));
  TENON_RETURN_IF_ERROR(CheckShape(draft.op.shape()));
  if (elements.empty() && draft.op.shape().elements() == 0)
    return Values{Splat(draft.builder, draft.op.shape(), 0)};
  if (elements.empty()) return InvalidArgument("expected an operand for each element");
  for (Tensor& element : elements) element = Reshape(element, {1});
  return Values{Reshape(Concatenate(elements, 0), draft.op.shape().dims)};
}

Results Extract(Draft& draft) {
  const size_t rank = draft.op.operands.empty() ? 0 : draft.op.operands[0].rank();
  TENON_ASSIGN_OR_RETURN(const Tensors x, ArraysOf(draft, 1 + rank));
  if (rank == 0) return Values{x[0]};
  return Values{Reshape(DynamicSlice(x[0], {x.begin() + 1, x.end()}, Dims(rank, 1)), {})};
}

// Its operands are the sizes that its type leaves open. Any elements would do.
Results Empty(Draft& draft) {
  if (draft.op.shapes.size() != 1) return InvalidArgument("expected 1 result");
  Shape shape = draft.op.shape();
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, std::ranges::count(shape.dims, kDynamicSize)));
  auto operand = draft.op.operands.begin();
  for (int64_t& size : shape.dims) {
    if (size != kDynamicSize) continue;
    TENON_ASSIGN_OR_RETURN(const Dims given, Fold(*operand++, "size"));
    if (given.size() != 1) return InvalidArgument("expected scalar operands");
    size = given[0];
  }
  TENON_RETURN_IF_ERROR(CheckShape(shape));
  return Values{Splat(draft.builder, shape, 0)};
}

constexpr NamedTranslation kTranslations[] = {
    {"cf.assert", Require},
    {"shape.any", First},
    {"shape.assuming_all", Witness},
    {"shape.broadcast", BroadcastShape},
    {"shape.const_shape", ConstantShape},
    {"shape.cstr_broadcastable", RequireBroadcastable},
    {"shape.cstr_eq", RequireEqual},
    {"shape.cstr_require", Require},
    {"shape.dim", Dimension},
    {"shape.get_extent", Extent},
    {"shape.num_elements", ElementCount},
    {"shape.rank", RankOfShape},
    {"shape.shape_of", ShapeOf},
    {"shape.to_extent_tensor", First},
    {"tensor.cast", First},
    {"tensor.dim", Dimension},
    {"tensor.empty", Empty},
    {"tensor.extract", Extract},
    {"tensor.from_elements", FromElements},
    {"tensor.rank", RankOfArray},
};

}  // namespace

Translation FindSizeTranslation(absl::string_view name) {
  const Translation translation = FindIn(kTranslations, name);
  return translation ? translation : FindArithTranslation(name);
}

}  // namespace tenon::source
