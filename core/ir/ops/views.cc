#include "core/ir/ops/views.h"

namespace tenon {

using enum Attr;

DotAxes DotAxes::Of(const Op& dot) {
  return {dot.attrs.Ints(kLhsBatchingDimensions), dot.attrs.Ints(kRhsBatchingDimensions),
          dot.attrs.Ints(kLhsContractingDimensions), dot.attrs.Ints(kRhsContractingDimensions)};
}

void DotAxes::WriteTo(Attributes& attrs) const {
  attrs.Set(kLhsBatchingDimensions, lhs_batch);
  attrs.Set(kRhsBatchingDimensions, rhs_batch);
  attrs.Set(kLhsContractingDimensions, lhs_contracting);
  attrs.Set(kRhsContractingDimensions, rhs_contracting);
}

Window Window::Of(const Op& op) {
  const Attributes& attrs = op.attrs;
  return {attrs.Ints(kWindowDimensions), attrs.Ints(kWindowStrides), attrs.Ints(kPaddingLow),
          attrs.Ints(kPaddingHigh),      attrs.Ints(kBaseDilations), attrs.Ints(kWindowDilations)};
}

void Window::WriteTo(Attributes& attrs) const {
  if (!sizes.empty()) attrs.Set(kWindowDimensions, sizes);
  attrs.Set(kWindowStrides, strides);
  attrs.Set(kPaddingLow, low);
  attrs.Set(kPaddingHigh, high);
  attrs.Set(kBaseDilations, base_dilations);
  attrs.Set(kWindowDilations, dilations);
}

ConvAxes ConvAxes::Of(const Op& convolution) {
  const Attributes& attrs = convolution.attrs;
  return {attrs.Ints(kInputAxes),      attrs.Ints(kKernelAxes),       attrs.Ints(kOutputAxes),
          attrs.Ints(kWindowReversal), attrs.Int(kFeatureGroupCount), attrs.Int(kBatchGroupCount)};
}

void ConvAxes::WriteTo(Attributes& attrs) const {
  attrs.Set(kInputAxes, input);
  attrs.Set(kKernelAxes, kernel);
  attrs.Set(kOutputAxes, output);
  attrs.Set(kWindowReversal, is_reversed);
  attrs.Set(kFeatureGroupCount, feature_groups);
  attrs.Set(kBatchGroupCount, batch_groups);
}

GatherAxes GatherAxes::Of(const Attributes& attrs) {
  return {attrs.Ints(kOffsetDims),          attrs.Ints(kCollapsedSliceDims),
          attrs.Ints(kStartIndexMap),       attrs.Int(kIndexVectorDim),
          attrs.Ints(kOperandBatchingDims), attrs.Ints(kStartIndicesBatchingDims)};
}

void GatherAxes::WriteTo(Attributes& attrs) const {
  attrs.Set(kOffsetDims, offsets);
  attrs.Set(kCollapsedSliceDims, collapsed);
  attrs.Set(kStartIndexMap, indexed);
  attrs.Set(kIndexVectorDim, index_vector);
  attrs.Set(kOperandBatchingDims, operand_batch);
  attrs.Set(kStartIndicesBatchingDims, indices_batch);
}

}  // namespace tenon
