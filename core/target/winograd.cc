#include "core/target/winograd.h"

#include "core/ir/ops/views.h"

namespace tenon::winograd {

bool Applies(const Op& op) {
  if (op.opcode != Opcode::kConvolution || op.shape().rank() != 4 ||
      op.shape().type != ElementType::kF32 ||
      op.attrs.Enum<Precision>(Attr::kPrecision) == Precision::kHighest) {
    return false;
  }
  const ConvAxes axes = ConvAxes::Of(op);
  const Window window = Window::Of(op);
  const Dims ones = {1, 1};
  const Dims& kernel = op.operands[1].dims();
  return axes.feature_groups * axes.batch_groups == 1 && window.strides == ones &&
         window.dilations == ones && kernel[axes.kernel[2]] == kTaps &&
         kernel[axes.kernel[3]] == kTaps && axes.input[1] == 3 && axes.output == Dims{0, 3, 1, 2};
}

Dims PatchesOf(const Op& convolution) {
  const Dims& dims = convolution.shape().dims;
  return {dims[0], CeilDiv(dims[1], kResultSide), CeilDiv(dims[2], kResultSide)};
}

ProductSizes SizesOf(const Op& convolution) {
  return {.batch = kPoints,
          .m = Product(PatchesOf(convolution)),
          .n = convolution.shape().dims.back(),
          .k = convolution.operands[0].dims().back()};
}

}  // namespace tenon::winograd
