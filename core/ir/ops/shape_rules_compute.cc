// The shape rules of reductions, contractions, sorts, transforms and factorisations.
#include "core/ir/ops/dft.h"
#include "core/ir/ops/factorization.h"
#include "core/ir/ops/shape_rules.h"
#include "core/ir/ops/views.h"
#include "core/ir/shape_inference.h"

namespace tenon::shape_rules {
namespace {

// How many places a window takes along each of `sizes`, by the op's window attributes.
absl::StatusOr<Dims> WindowCounts(const Op& op, const Dims& sizes, const Dims& taps) {
  const int64_t rank = std::ssize(sizes);
  for (const Attr key : {Attr::kWindowStrides, Attr::kBaseDilations, Attr::kWindowDilations})
    TENON_RETURN_IF_ERROR(ExpectList(op, key, rank, 1));
  for (const Attr key : {Attr::kPaddingLow, Attr::kPaddingHigh})
    TENON_RETURN_IF_ERROR(ExpectList(op, key, rank, -kMaxElements));
  const Window window = Window::Of(op);
  Dims counts(rank);
  for (int64_t i = 0; i < rank; ++i) {
    TENON_ASSIGN_OR_RETURN(const int64_t padded, PaddedSize(sizes[i], window.low[i], window.high[i],
                                                            window.base_dilations[i] - 1));
    TENON_ASSIGN_OR_RETURN(const int64_t span, PaddedSize(taps[i], 0, 0, window.dilations[i] - 1));
    counts[i] = padded <= 0 || span > padded ? 0 : (padded - span) / window.strides[i] + 1;
  }
  return counts;
}

absl::StatusOr<Dims> PoolingCounts(const Op& op) {
  TENON_RETURN_IF_ERROR(ExpectList(op, Attr::kWindowDimensions, op.operands[0].rank(), 1));
  const Dims& window = op.attrs.Ints(Attr::kWindowDimensions);
  TENON_REQUIRE(CheckShape({op.operands[0].type(), window}).ok(), "the window ", ToString(window),
                " exceeds the limit of ", kMaxElements, " elements");
  return WindowCounts(op, op.operands[0].dims(), window);
}

// Checks inputs followed by their initial values, and returns the shapes of the latter.
Inferred InitialShapes(const Op& op) {
  const size_t count = op.operands.size() / 2;
  TENON_REQUIRE(count > 0 && op.operands.size() % 2 == 0,
                "expected inputs and one initial value for each, got ", op.operands.size(),
                " operands");
  const Values inputs(op.operands.begin(), op.operands.begin() + count);
  TENON_RETURN_IF_ERROR(ExpectSameDims(inputs));
  Shapes initial = ShapesOf({op.operands.begin() + count, op.operands.end()});
  TENON_RETURN_IF_ERROR(ExpectShapes("initial value", Scalars(inputs), initial));
  return initial;
}

absl::Status ExpectComparator(const Graph& region, const Values& keys) {
  Shapes parameters;
  for (const Shape& scalar : Scalars(keys)) parameters.insert(parameters.end(), 2, scalar);
  return ExpectRegion("comparator", region, parameters, {{ElementType::kBool, {}}});
}

// Positions in a sort are i32.
absl::Status ExpectSortable(int64_t length) {
  TENON_REQUIRE(length <= INT32_MAX, "an axis of size ", length, " exceeds the limit of ",
                INT32_MAX, " for sorting");
  return absl::OkStatus();
}

// The first operand's dimensions, with only k elements along the last.
absl::StatusOr<Dims> FirstK(const Op& op) {
  TENON_RETURN_IF_ERROR(ExpectRankAtLeast(op.operands[0], 1));
  Dims dims = op.operands[0].dims();
  TENON_RETURN_IF_ERROR(ExpectSortable(dims.back()));
  TENON_RETURN_IF_ERROR(ExpectInRange(op, Attr::kK, 0, dims.back()));
  dims.back() = op.attrs.Int(Attr::kK);
  return dims;
}

// Checks what dot and convolution share.
absl::StatusOr<ElementType> ProductType(const Op& op) {
  // Dot instructions multiply signed bytes by unsigned ones.
  const auto is_byte = [](Value x) { return IsInteger(x.type()) && BitWidth(x.type()) == 8; };
  if (!std::ranges::all_of(op.operands, is_byte)) {
    TENON_RETURN_IF_ERROR(ExpectSameType(op.operands[0], op.operands[1]));
  }
  if (op.shapes.empty()) return op.operands[0].type();
  TENON_ASSIGN_OR_RETURN(const Shape shape, DeclaredShape(op));
  return shape.type;
}

// Takes dimensions in the order of input_axes and kernel_axes.
absl::Status ExpectGroups(const Op& op, const Dims& input, const Dims& kernel) {
  TENON_RETURN_IF_ERROR(ExpectInRange(op, Attr::kFeatureGroupCount, 1, kMaxElements));
  TENON_RETURN_IF_ERROR(ExpectInRange(op, Attr::kBatchGroupCount, 1, kMaxElements));
  const int64_t feature_groups = op.attrs.Int(Attr::kFeatureGroupCount);
  const int64_t batch_groups = op.attrs.Int(Attr::kBatchGroupCount);
  TENON_REQUIRE(feature_groups == 1 || batch_groups == 1,
                "expected feature_group_count or batch_group_count to be 1, got ", feature_groups,
                " and ", batch_groups);
  TENON_REQUIRE(input[0] % batch_groups == 0, "expected a batch divisible into ", batch_groups,
                " groups, got ", input[0]);
  TENON_REQUIRE(input[1] % feature_groups == 0 && input[1] / feature_groups == kernel[1],
                "expected ", feature_groups, " x ", kernel[1], " input features, got ", input[1]);
  TENON_REQUIRE(kernel[0] % (feature_groups * batch_groups) == 0,
                "expected output features divisible into ", feature_groups * batch_groups,
                " groups, got ", kernel[0]);
  return absl::OkStatus();
}

// Checks that operands 1 to `count` hold one number per feature, and returns their shape.
absl::StatusOr<Shape> FeatureShape(const Op& op, int count) {
  const Value& operand = op.operands[0];
  TENON_RETURN_IF_ERROR(ExpectInRange(op, Attr::kFeatureIndex, 0, operand.rank() - 1));
  Shape shape{operand.type(), {operand.dims()[op.attrs.Int(Attr::kFeatureIndex)]}};
  for (int i = 1; i <= count; ++i) {
    TENON_RETURN_IF_ERROR(ExpectShape(absl::StrCat("operand ", i), shape, op.operands[i].shape()));
  }
  return shape;
}

absl::Status ExpectSquare(const Value& matrices) {
  TENON_RETURN_IF_ERROR(ExpectRankAtLeast(matrices, 2));
  TENON_REQUIRE(matrices.dims().back() == matrices.dims()[matrices.rank() - 2],
                "expected square matrices, got ", ToString(matrices.shape()));
  return absl::OkStatus();
}

absl::Status ExpectSortKeys(const Op& op, const Values& keys) {
  TENON_RETURN_IF_ERROR(ExpectSameDims(op.operands));
  if (!op.regions.empty()) return ExpectComparator(*op.regions[0], keys);
  TENON_REQUIRE(keys.size() == 1 && IsUnsigned(keys[0].type()),
                "expected a comparator or a single unsigned key");
  return absl::OkStatus();
}

}  // namespace

Inferred BatchNormGrad(const Op& op) {
  TENON_ASSIGN_OR_RETURN(const Shape features, FeatureShape(op, 3));
  TENON_RETURN_IF_ERROR(ExpectShape("operand 4", op.operands[0].shape(), op.operands[4].shape()));
  return Shapes{op.operands[0].shape(), features, features};
}

Inferred BatchNormInference(const Op& op) {
  TENON_RETURN_IF_ERROR(FeatureShape(op, 4).status());
  return Shapes{op.operands[0].shape()};
}

Inferred BatchNormTraining(const Op& op) {
  TENON_ASSIGN_OR_RETURN(const Shape features, FeatureShape(op, 2));
  return Shapes{op.operands[0].shape(), features, features};
}

Inferred Cholesky(const Op& op) {
  TENON_RETURN_IF_ERROR(ExpectSquare(op.operands[0]));
  return ShapesOf(op.operands);
}

Inferred Convolution(const Op& op) {
  TENON_ASSIGN_OR_RETURN(const ElementType type, ProductType(op));
  const int rank = op.operands[0].rank();
  TENON_RETURN_IF_ERROR(ExpectRankAtLeast(op.operands[0], 2));
  TENON_REQUIRE(op.operands[1].rank() == rank, "expected a kernel of rank ", rank, ", got ",
                ToString(op.operands[1].shape()));
  for (const Attr key : {Attr::kInputAxes, Attr::kKernelAxes, Attr::kOutputAxes}) {
    TENON_RETURN_IF_ERROR(ExpectPermutation(op, key, rank));
  }
  TENON_RETURN_IF_ERROR(ExpectList(op, Attr::kWindowReversal, rank - 2, 0));
  const ConvAxes axes = ConvAxes::Of(op);
  const Dims input = Pick(op.operands[0].dims(), axes.input);
  const Dims kernel = Pick(op.operands[1].dims(), axes.kernel);
  TENON_RETURN_IF_ERROR(ExpectGroups(op, input, kernel));
  const Dims spatial = Sequence(rank - 2, 2);
  TENON_ASSIGN_OR_RETURN(const Dims counts,
                         WindowCounts(op, Pick(input, spatial), Pick(kernel, spatial)));
  const Dims output = Join({input[0] / axes.batch_groups, kernel[0]}, counts);
  return One(type, Pick(output, InversePermutation(axes.output)));
}

Inferred Cumulative(const Op& op) {
  TENON_RETURN_IF_ERROR(ExpectOperandsAtLeast(op, 1));
  TENON_RETURN_IF_ERROR(ExpectSameDims(op.operands));
  TENON_RETURN_IF_ERROR(ExpectInRange(op, Attr::kDimension, 0, op.operands[0].rank() - 1));
  const Shapes scalars = Scalars(op.operands);
  Shapes twice = scalars;
  twice.insert(twice.end(), scalars.begin(), scalars.end());
  TENON_RETURN_IF_ERROR(ExpectRegion("region", *op.regions[0], twice, scalars));
  return ShapesOf(op.operands);
}

// dft.h describes its forms.
Inferred Dft(const Op& op) {
  TENON_REQUIRE(op.operands.size() >= 3 && op.operands.size() <= 6,
                "expected 3 to 6 operands, got ", op.operands.size());
  const Shape& real = op.operands[0].shape();
  TENON_REQUIRE(real.rank() == 3 && !IsNarrowFloat(real.type),
                "expected an f32 or f64 operand of rank 3, got ", ToString(real));
  TENON_RETURN_IF_ERROR(ExpectShape("the imaginary part", real, op.operands[1].shape()));
  const DftView dft(op);
  TENON_REQUIRE(dft.points > 0, "expected a signal of at least one point");
  const int64_t length =
      dft.convolves ? std::max(dft.points, op.operands[2].shape().elements() / 2) : dft.points;
  const auto expect_table = [&](const char* name, int operand, int64_t rows) {
    return ExpectShape(name, {real.type, {rows, 2}}, op.operands[operand].shape());
  };
  TENON_RETURN_IF_ERROR(expect_table("the twiddles", 2, length));
  if (dft.is_of_real) {
    TENON_RETURN_IF_ERROR(expect_table("the mixers", std::ssize(op.operands) - 1, dft.points + 1));
  }
  if (dft.convolves) {
    TENON_RETURN_IF_ERROR(expect_table("the chirp", 3, dft.points));
    TENON_RETURN_IF_ERROR(expect_table("the filter", 4, length));
  }
  const Dims& radices = op.attrs.Ints(Attr::kRadices);
  int64_t rest = length;
  for (const int64_t radix : radices) {
    const bool is_known =
        Contains({2, 4, 8}, radix) || (radix % 2 == 1 && radix > 1 && radix < 256);
    rest = is_known && rest % radix == 0 ? rest / radix : 0;
  }
  TENON_REQUIRE(rest == 1, "expected radices of 2, 4, 8 or odd numbers below 256 whose product is ",
                length, ", got ", ToString(radices));
  if (op.shapes.size() == 1) return Shapes{{real.type, Join(dft.result_dims, {2})}};
  return Shapes(2, {real.type, dft.result_dims});
}

Inferred Dot(const Op& op) {
  TENON_ASSIGN_OR_RETURN(const ElementType type, ProductType(op));
  const Value& lhs = op.operands[0];
  const Value& rhs = op.operands[1];
  TENON_RETURN_IF_ERROR(
      ExpectAxes(op, Attr::kLhsBatchingDimensions, Attr::kLhsContractingDimensions, lhs.rank()));
  TENON_RETURN_IF_ERROR(
      ExpectAxes(op, Attr::kRhsBatchingDimensions, Attr::kRhsContractingDimensions, rhs.rank()));
  const DotAxes axes = DotAxes::Of(op);
  const Dims batch = Pick(lhs.dims(), axes.lhs_batch);
  TENON_RETURN_IF_ERROR(
      ExpectDims("the right operand's batching sizes", batch, Pick(rhs.dims(), axes.rhs_batch)));
  TENON_RETURN_IF_ERROR(ExpectDims("the right operand's contracting sizes",
                                   Pick(lhs.dims(), axes.lhs_contracting),
                                   Pick(rhs.dims(), axes.rhs_contracting)));
  const Dims rows = Pick(lhs.dims(), axes.LhsFree(lhs.rank()));
  const Dims columns = Pick(rhs.dims(), axes.RhsFree(rhs.rank()));
  return One(type, Join(Join(batch, rows), columns));
}

Inferred Factor(const Op& op) { return ResultsOfFactor(op); }

Inferred Fft(const Op& op) {
  const Value& operand = op.operands[0];
  const auto kind = op.attrs.Enum<FftType>(Attr::kFftType);
  const Dims& lengths = op.attrs.Ints(Attr::kFftLength);
  const int count = static_cast<int>(lengths.size());
  TENON_REQUIRE(count >= 1 && count <= 3, "expected 1 to 3 lengths, got ", ToString(lengths));
  TENON_RETURN_IF_ERROR(ExpectList(op, Attr::kFftLength, count, 0));
  TENON_RETURN_IF_ERROR(ExpectRankAtLeast(operand, count));
  const ElementType complex = ComplexType(ComponentType(operand.type()));
  TENON_REQUIRE(complex != ElementType::kInvalid, "expected f32 or f64 components, got ",
                ToString(operand.shape()));
  const Shape full{complex, Join({operand.dims().begin(), operand.dims().end() - count}, lengths)};
  const Shape real = full.WithType(ComponentType(complex));
  Shape half = full;
  half.dims.back() = lengths.back() == 0 ? 0 : lengths.back() / 2 + 1;
  const Shape& input = kind == FftType::kRfft ? real : kind == FftType::kIrfft ? half : full;
  TENON_RETURN_IF_ERROR(ExpectShape("the operand", input, operand.shape()));
  return Shapes{kind == FftType::kRfft ? half : kind == FftType::kIrfft ? real : full};
}

Inferred Map(const Op& op) {
  TENON_RETURN_IF_ERROR(ExpectOperandsAtLeast(op, 1));
  TENON_RETURN_IF_ERROR(ExpectSameDims(op.operands));
  const Graph& region = *op.regions[0];
  const ElementType type = (region.results.empty() ? op.operands : region.results)[0].type();
  TENON_REQUIRE(type != ElementType::kToken, "expected an array result, got a token");
  TENON_RETURN_IF_ERROR(ExpectRegion("region", region, Scalars(op.operands), {{type, {}}}));
  return One(type, op.operands[0].dims());
}

Inferred Reduce(const Op& op) {
  TENON_ASSIGN_OR_RETURN(const Shapes scalars, InitialShapes(op));
  const Value& input = op.operands[0];
  TENON_RETURN_IF_ERROR(ExpectAxes(op, Attr::kDimensions, input.rank()));
  const Dims kept = OtherAxes(input.rank(), op.attrs.Ints(Attr::kDimensions));
  return CombinedShapes(*op.regions[0], scalars, Pick(input.dims(), kept));
}

Inferred ReduceWindow(const Op& op) {
  TENON_ASSIGN_OR_RETURN(const Shapes scalars, InitialShapes(op));
  TENON_ASSIGN_OR_RETURN(const Dims counts, PoolingCounts(op));
  return CombinedShapes(*op.regions[0], scalars, counts);
}

Inferred RngBitGenerator(const Op& op) {
  TENON_REQUIRE(op.shapes.size() == 2, "expected 2 result types, got ", op.shapes.size());
  const Shape& state = op.operands[0].shape();
  const bool has_counter_high =
      op.attrs.Enum<RngAlgorithm>(Attr::kRngAlgorithm) != RngAlgorithm::kThreeFry &&
      state.dims == Dims{3};
  TENON_RETURN_IF_ERROR(
      ExpectShape("the state", {ElementType::kU64, {has_counter_high ? 3 : 2}}, state));
  const Shape& output = op.shapes[1];
  TENON_REQUIRE(IsInteger(output.type) || IsFloat(output.type),
                "expected an integer or float output, got ", ToString(output));
  return Shapes{state, output};
}

Inferred SelectAndScatter(const Op& op) {
  const Value& operand = op.operands[0];
  for (const Attr key : {Attr::kBaseDilations, Attr::kWindowDilations})
    TENON_RETURN_IF_ERROR(ExpectDims(AttrName(key), Dims(operand.rank(), 1), op.attrs.Ints(key)));
  TENON_ASSIGN_OR_RETURN(const Dims counts, PoolingCounts(op));
  const Shape scalar{operand.type(), {}};
  TENON_RETURN_IF_ERROR(ExpectShape("the source", {scalar.type, counts}, op.operands[1].shape()));
  TENON_RETURN_IF_ERROR(ExpectShape("the initial value", scalar, op.operands[2].shape()));
  TENON_RETURN_IF_ERROR(ExpectComparator(*op.regions[0], {operand}));
  return CombinedShapes(*op.regions[1], {scalar}, operand.dims());
}

Inferred Sort(const Op& op) {
  TENON_RETURN_IF_ERROR(ExpectOperandsAtLeast(op, 1));
  TENON_RETURN_IF_ERROR(ExpectSameDims(op.operands));
  TENON_RETURN_IF_ERROR(ExpectInRange(op, Attr::kDimension, 0, op.operands[0].rank() - 1));
  TENON_RETURN_IF_ERROR(ExpectSortable(op.operands[0].dims()[op.attrs.Int(Attr::kDimension)]));
  TENON_RETURN_IF_ERROR(ExpectComparator(*op.regions[0], op.operands));
  return ShapesOf(op.operands);
}

Inferred SortOrder(const Op& op) {
  TENON_RETURN_IF_ERROR(ExpectOperandsAtLeast(op, 1));
  TENON_RETURN_IF_ERROR(ExpectSortKeys(op, op.operands));
  TENON_ASSIGN_OR_RETURN(Dims dims, FirstK(op));
  return One(ElementType::kI32, std::move(dims));
}

Inferred SortRuns(const Op& op) {
  TENON_RETURN_IF_ERROR(ExpectOperandsAtLeast(op, 2));
  TENON_RETURN_IF_ERROR(ExpectSortKeys(op, {op.operands.begin() + 1, op.operands.end()}));
  for (const Attr key : {Attr::kRunLength, Attr::kSortedLength}) {
    TENON_RETURN_IF_ERROR(ExpectInRange(op, key, 1, kMaxElements));
  }
  const Shape& order = op.operands[0].shape();
  TENON_REQUIRE(order.type == ElementType::kI32 && order.rank() > 0, "expected rows of positions");
  if (!op.attrs.Has(Attr::kK)) return One(order.type, order.dims);
  TENON_REQUIRE(
      op.attrs.Int(Attr::kSortedLength) == 1 && op.attrs.Int(Attr::kRunLength) >= order.dims.back(),
      "only a row that is sorted in one step can keep its first k");
  TENON_ASSIGN_OR_RETURN(const Dims dims, FirstK(op));
  return One(order.type, dims);
}

Inferred SumRuns(const Op& op) {
  const Shape& rows = op.operands[0].shape();
  TENON_REQUIRE(
      IsFloat(rows.type) && rows.rank() == 2 && rows.dims[0] > 0 && rows.dims[0] <= INT32_MAX,
      "expected rows of floats, got ", ToString(rows));
  const int64_t count = op.operands[2].shape().elements();
  TENON_RETURN_IF_ERROR(ExpectShapes(
      "the keys and firsts", {{ElementType::kI32, {rows.dims[0]}}, {ElementType::kI32, {count}}},
      {op.operands[1].shape(), op.operands[2].shape()}));
  const Shape scalar = {rows.type, {}};
  TENON_RETURN_IF_ERROR(ExpectRegion("region", *op.regions[0], {scalar, scalar}, {scalar}));
  return One(rows.type, {count, rows.dims[1]});
}

Inferred TopK(const Op& op) {
  TENON_ASSIGN_OR_RETURN(const Dims dims, FirstK(op));
  TENON_REQUIRE(!IsComplex(op.operands[0].type()), "complex numbers have no order");
  return Shapes{{op.operands[0].type(), dims}, {ElementType::kI32, dims}};
}

Inferred TriangularSolve(const Op& op) {
  const Value& a = op.operands[0];
  const Value& b = op.operands[1];
  TENON_RETURN_IF_ERROR(ExpectSquare(a));
  Shape expected = a.shape();
  const int free_axis = a.rank() - (op.attrs.Bool(Attr::kLeftSide) ? 1 : 2);
  if (b.rank() == a.rank()) expected.dims[free_axis] = b.dims()[free_axis];
  TENON_RETURN_IF_ERROR(ExpectShape("the right-hand side", expected, b.shape()));
  return Shapes{expected};
}

}  // namespace tenon::shape_rules
