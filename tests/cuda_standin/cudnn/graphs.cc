// Reads an operation graph, and checks it.
#include <algorithm>
#include <set>

#include "cudnn/descriptors.h"

namespace cuda_standin::dnn {
namespace {

constexpr auto kForward = CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
constexpr auto kBackwardData = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR;
constexpr auto kBackwardFilter = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR;

cudaDataType TypeOf(int64_t type) {
  const std::map<int64_t, cudaDataType> types = {{CUDNN_DATA_HALF, CUDA_R_16F},
                                                 {CUDNN_DATA_BFLOAT16, CUDA_R_16BF},
                                                 {CUDNN_DATA_FLOAT, CUDA_R_32F},
                                                 {CUDNN_DATA_DOUBLE, CUDA_R_64F}};
  RefuseUnless(types.contains(type), CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE,
               "the stand-in lacks this type");
  return types.at(type);
}

// The names of the forward operation's attributes stand for those of all three.
Name Translated(const Descriptor& operation, Name forward) {
  constexpr Name kNames[][3] = {
#define NAMES(forward, data, filter)                   \
  {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_##forward, \
   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_##data,   \
   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_##filter}
      NAMES(X, DX, X),
      NAMES(W, W, DW),
      NAMES(Y, DY, DY),
      NAMES(CONV_DESC, CONV_DESC, CONV_DESC),
      NAMES(ALPHA, ALPHA, ALPHA),
      NAMES(BETA, BETA, BETA)};
  const auto& names = *std::ranges::find(kNames, forward, [](const auto& row) { return row[0]; });
  return names[operation.type == kForward ? 0 : operation.type == kBackwardData ? 1 : 2];
}

const Descriptor& PartOf(const Descriptor& operation, Name forward) {
  return operation.Part(Translated(operation, forward));
}

bool IsPacked(const Tensor& tensor, bool has_channels_last) {
  Numbers order = {0};
  if (!has_channels_last) order.push_back(1);
  for (int64_t axis = 2; axis < std::ssize(tensor.sizes); ++axis) order.push_back(axis);
  if (has_channels_last) order.push_back(1);
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); stride *= tensor.sizes[*axis++]) {
    if (tensor.strides[*axis] != stride) return false;
  }
  return true;
}

// The engines know one order: a residual, a bias and a ReLU. Only the bias must be there.
bool Append(const Descriptor& pointwise, Convolution& convolution) {
  if (pointwise.type != CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR ||
      convolution.kind != kForward)
    return false;
  const Tensor input(pointwise.Part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC));
  const Tensor output(pointwise.Part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC));
  RequireValid(output.sizes == input.sizes, "a pointwise operation changes the shape");
  if (input.id != convolution.y.id || !input.is_virtual || BytesOf(input.type) < 4 ||
      convolution.has_relu)
    return false;
  convolution.y = output;
  const int64_t mode = pointwise.Part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                           .Number(CUDNN_ATTR_POINTWISE_MODE);
  const bool has_term = pointwise.parts.contains(CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
  if (mode == CUDNN_POINTWISE_RELU_FWD) return convolution.has_relu = !has_term;
  if (mode != CUDNN_POINTWISE_ADD || !has_term || convolution.bias) return false;
  const Tensor term(pointwise.Part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC));
  if (term.sizes == input.sizes && !convolution.residual) {
    convolution.residual = term;
    return true;
  }
  Numbers channels(input.sizes.size(), 1);
  channels[1] = input.sizes[1];
  convolution.bias = term;
  return term.sizes == channels;
}

}  // namespace

Tensor::Tensor(const Descriptor& tensor)
    : id(tensor.Number(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
      type(TypeOf(tensor.Number(CUDNN_ATTR_TENSOR_DATA_TYPE))),
      sizes(tensor.numbers.at(CUDNN_ATTR_TENSOR_DIMENSIONS)),
      strides(tensor.numbers.at(CUDNN_ATTR_TENSOR_STRIDES)),
      alignment(tensor.Number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
      is_virtual(tensor.numbers.contains(CUDNN_ATTR_TENSOR_IS_VIRTUAL) &&
                 tensor.Number(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0) {
  RequireValid(sizes.size() == strides.size() && std::ranges::min(sizes) > 0 &&
                   std::ranges::min(strides) > 0,
               "a size or a stride is missing or not positive");
  RequireValid(alignment > 0 && alignment % BytesOf(type) == 0,
               "the alignment does not suit the type");
}

Convolution::Convolution(const Descriptor& operation)
    : kind(operation.type),
      x(PartOf(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X)),
      w(PartOf(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W)),
      y(PartOf(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y)) {
  const Descriptor& window = PartOf(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC);
  strides = window.numbers.at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  dilations = window.numbers.at(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  padding = window.numbers.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  const Numbers& ends = window.numbers.at(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
  const size_t rank = window.Number(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS);
  for (const size_t count : {strides.size(), dilations.size(), padding.size(), ends.size(),
                             x.sizes.size() - 2, w.sizes.size() - 2, y.sizes.size() - 2}) {
    RequireValid(count == rank, "the numbers of spatial dimensions differ");
  }
  const auto scale = [&](Name name) {
    return std::bit_cast<double>(operation.Number(Translated(operation, name)));
  };
  const cudaDataType sums = TypeOf(window.Number(CUDNN_ATTR_CONVOLUTION_COMP_TYPE));
  RefuseUnless(rank >= 2 && sums == (x.type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F) &&
                   window.Number(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
                   scale(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA) == 1 &&
                   scale(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA) == 0,
               CUDNN_STATUS_NOT_SUPPORTED, "unsupported rank, compute type, mode or scale");
  RequireValid(x.sizes[0] == y.sizes[0] && w.sizes[0] == y.sizes[1] &&
                   x.sizes[1] % w.sizes[1] == 0 && w.sizes[0] % (x.sizes[1] / w.sizes[1]) == 0,
               "the batches or channels do not match");
  for (size_t i = 0; i < rank; ++i) {
    RequireValid(strides[i] > 0 && dilations[i] > 0 && padding[i] >= 0 && ends[i] >= 0,
                 "a stride, dilation or padding is out of range");
    const int64_t room =
        x.sizes[2 + i] + padding[i] + ends[i] - (w.sizes[2 + i] - 1) * dilations[i] - 1;
    RequireValid(room >= 0 && y.sizes[2 + i] == room / strides[i] + 1,
                 "the output's size does not match");
  }
}

const Tensor& Convolution::result() const {
  return kind == kForward ? y : kind == kBackwardData ? x : w;
}

std::optional<Convolution> Recognize(const Descriptor& graph) {
  const std::vector<Descriptor>& operations = graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const cudnnBackendDescriptorType_t first = operations[0].type;
  if (first != kForward && first != kBackwardData && first != kBackwardFilter) return std::nullopt;
  Convolution convolution(operations[0]);
  for (size_t i = 1; i < operations.size(); ++i) {
    if (!Append(operations[i], convolution)) return std::nullopt;
  }
  if (operations.size() > 1 && !convolution.bias) return std::nullopt;
  std::vector tensors = {convolution.x, convolution.w, convolution.y};
  if (convolution.residual) tensors.push_back(*convolution.residual);
  if (convolution.bias) tensors.push_back(*convolution.bias);
  std::set<int64_t> ids;
  for (const Tensor& tensor : tensors) {
    RequireValid(ids.insert(tensor.id).second, "two tensors have one id");
    RequireValid(!tensor.is_virtual, "an input or output of the graph is virtual");
    if (tensor.type != convolution.x.type) return std::nullopt;
  }
  for (const bool has_channels_last : {false, true}) {
    if (std::ranges::all_of(tensors,
                            [&](const Tensor& each) { return IsPacked(each, has_channels_last); }))
      return convolution;
  }
  return std::nullopt;
}

}  // namespace cuda_standin::dnn
