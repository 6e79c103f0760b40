#include "core/passes/calls/convolutions.h"

#include <algorithm>
#include <array>

namespace tenon {
namespace {

constexpr int kMostSpatialAxes = 3;

// The op as one of the three claims. Each array's axes are listed as TenonConvolution lists them.
struct Form {
  TenonClaimOp op;
  Tensors operands;
  std::array<Dims, 3> axes;  // Of the two operands and the result.
  Dims strides;
  Dims dilations;
  Dims padding;
};

bool AreOnes(const Dims& values) { return Product(values) == 1; }

Dims SpatialOf(const Dims& axes) { return {axes.begin() + 2, axes.end()}; }

Dims WithFirstTwoSwapped(Dims axes) {
  std::swap(axes[0], axes[1]);
  return axes;
}

// A kernel before any reversal, and the spatial axes of more than one element that the op reads
// backwards and forwards.
struct Kernel {
  Tensor source;
  Dims backwards = {};
  Dims forwards = {};
};

Kernel KernelOf(Tensor x, const ConvAxes& axes) {
  const Dims spatial = SpatialOf(axes.kernel);
  Kernel kernel = {x};
  Dims reversed;
  if (x.op->opcode == Opcode::kReverse) {
    const Dims& its_axes = x.op->attrs.Ints(Attr::kDimensions);
    if (std::ranges::all_of(its_axes, [&](int64_t axis) { return Contains(spatial, axis); })) {
      kernel.source = {x.op->operands[0], x.builder};
      reversed = its_axes;
    }
  }
  for (size_t i = 0; i < spatial.size(); ++i) {
    if (x.dims()[spatial[i]] == 1) continue;
    const bool is_backwards = Contains(reversed, spatial[i]) != (axes.is_reversed[i] != 0);
    (is_backwards ? kernel.backwards : kernel.forwards).push_back(spatial[i]);
  }
  return kernel;
}

Form AsImageGradient(Tensor input, const Kernel& kernel, const ConvAxes& axes,
                     const Window& window) {
  Dims padding = Pick(kernel.source.dims(), SpatialOf(axes.kernel));
  for (size_t i = 0; i < padding.size(); ++i) {
    padding[i] = (padding[i] - 1) * window.dilations[i] - window.low[i];
  }
  return {TENON_CLAIM_IMAGE_GRADIENT,
          {input, Reverse(kernel.source, kernel.forwards)},
          {axes.input, WithFirstTwoSwapped(axes.kernel), axes.output},
          window.base_dilations,
          window.dilations,
          padding};
}

// Nearly any convolution fits each form. This picks the one that needs no reversal, and in which
// the examples are outermost.
std::optional<Form> FormOf(const Op& op, const Tensors& operands) {
  const ConvAxes axes = ConvAxes::Of(op);
  const Window window = Window::Of(op);
  const int spatial_rank = op.shape().rank() - 2;
  if (axes.batch_groups != 1 || spatial_rank < 1 || spatial_rank > kMostSpatialAxes)
    return std::nullopt;
  const Kernel kernel = KernelOf(operands[1], axes);
  const bool is_spread = !AreOnes(window.base_dilations);
  const bool is_reversed = kernel.forwards.empty() && !kernel.backwards.empty();
  if ((is_spread || is_reversed) && AreOnes(window.strides) && axes.feature_groups == 1) {
    return AsImageGradient(operands[0], kernel, axes, window);
  }
  if (is_spread) return std::nullopt;
  const Tensors arrays = {operands[0], Reverse(kernel.source, kernel.backwards)};
  if (axes.input[1] < axes.input[0] && axes.feature_groups == 1) {
    return Form{TENON_CLAIM_FILTER_GRADIENT,
                arrays,
                {WithFirstTwoSwapped(axes.input), WithFirstTwoSwapped(axes.kernel),
                 WithFirstTwoSwapped(axes.output)},
                window.dilations,
                window.strides,
                window.low};
  }
  return Form{TENON_CLAIM_CONVOLUTION, arrays,           {axes.input, axes.kernel, axes.output},
              window.strides,          window.dilations, window.low};
}

// Those of the two operands and the result.
std::array<TenonClaimArray*, 3> ArraysOf(TenonClaim& claim) {
  auto& [rank, groups, image, filter, output, strides, dilations, padding] = claim.convolution;
  if (claim.op == TENON_CLAIM_IMAGE_GRADIENT) return {&output, &filter, &image};
  if (claim.op == TENON_CLAIM_FILTER_GRADIENT) return {&image, &output, &filter};
  return {&image, &filter, &output};
}

// `layout` orders the listed axes of every array. If it is empty, the arrays stay as they lie.
ProductOffer OfferOf(const Op& op, const Form& form, TenonClaim claim, const Dims& layout) {
  ProductOffer offer;
  for (size_t i = 0; i < form.axes.size(); ++i) {
    const bool is_result = i == form.operands.size();
    const Dims& dims = is_result ? op.shape().dims : form.operands[i].dims();
    const Dims order = layout.empty() ? Sequence(std::ssize(dims)) : Pick(form.axes[i], layout);
    const Dims strides = Pick(RowMajorStrides(Pick(dims, order)), InversePermutation(order));
    std::ranges::copy(Pick(dims, form.axes[i]), ArraysOf(claim)[i]->sizes);
    std::ranges::copy(Pick(strides, form.axes[i]), ArraysOf(claim)[i]->strides);
    if (is_result) {
      offer.result_axes = order;
    } else {
      offer.operands.push_back(Transpose(form.operands[i], order));
    }
  }
  const TenonConvolution& convolution = claim.convolution;
  const auto points = [&](const TenonClaimArray& array) {
    return Product(std::span(array.sizes + 2, convolution.spatial_rank));
  };
  claim.batch = convolution.groups;
  claim.rows = convolution.output.sizes[0] * points(convolution.output);
  claim.columns = convolution.filter.sizes[0] / convolution.groups;
  claim.depth = convolution.filter.sizes[1] * points(convolution.filter);
  offer.claim = claim;
  return offer;
}

}  // namespace

std::vector<ProductOffer> OffersOfConvolution(const Op& op, const Tensors& operands) {
  const std::optional<Form> form = FormOf(op, operands);
  if (!form || std::ranges::min(form->padding) < 0) return {};
  const int64_t spatial_rank = std::ssize(form->strides);
  TenonClaim claim = {.struct_size = sizeof claim,
                      .op = form->op,
                      .convolution = {spatial_rank, ConvAxes::Of(op).feature_groups}};
  if (!SetTypes(op, operands[0].type(), operands[1].type(), claim)) return {};
  std::ranges::copy(form->strides, claim.convolution.strides);
  std::ranges::copy(form->dilations, claim.convolution.dilations);
  std::ranges::copy(form->padding, claim.convolution.padding);

  const Dims features_first = Sequence(spatial_rank + 2);
  const Dims features_last = Join(Join(Dims{0}, Sequence(spatial_rank, 2)), Dims{1});
  std::vector offers = {OfferOf(op, *form, claim, {})};
  if (form->axes[0] == features_first) offers.push_back(OfferOf(op, *form, claim, features_first));
  offers.push_back(OfferOf(op, *form, claim, features_last));
  return offers;
}

}  // namespace tenon
