// The attributes that each kind of descriptor has.
#include "cudnn/descriptors.h"

#include <algorithm>

namespace cuda_standin::dnn {
namespace {

struct Attribute {
  cudnnBackendDescriptorType_t owner;
  Name name;
  cudnnBackendAttributeType_t type;
  int64_t most = 1;
  bool is_required = true;
};

// clang-format off
#define ROW(owner, prefix, name, type, ...) \
  {CUDNN_BACKEND_##owner##_DESCRIPTOR, CUDNN_ATTR_##prefix##_##name, CUDNN_TYPE_##type, __VA_ARGS__}
#define OWN(owner, ...) ROW(owner, owner, __VA_ARGS__)
#define CONVOLUTION_ROWS(owner, prefix, x, w, y) \
  ROW(owner, prefix, ALPHA, FLOAT), ROW(owner, prefix, BETA, FLOAT), \
  ROW(owner, prefix, CONV_DESC, BACKEND_DESCRIPTOR), ROW(owner, prefix, x, BACKEND_DESCRIPTOR), \
  ROW(owner, prefix, w, BACKEND_DESCRIPTOR), ROW(owner, prefix, y, BACKEND_DESCRIPTOR)
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
constexpr Attribute kAttributes[] = {
    OWN(TENSOR, UNIQUE_ID, INT64), OWN(TENSOR, DATA_TYPE, DATA_TYPE),
    OWN(TENSOR, DIMENSIONS, INT64, CUDNN_DIM_MAX), OWN(TENSOR, STRIDES, INT64, CUDNN_DIM_MAX),
    OWN(TENSOR, BYTE_ALIGNMENT, INT64), OWN(TENSOR, IS_VIRTUAL, BOOLEAN, 1, false),
    OWN(CONVOLUTION, COMP_TYPE, DATA_TYPE), OWN(CONVOLUTION, CONV_MODE, CONVOLUTION_MODE),
    OWN(CONVOLUTION, SPATIAL_DIMS, INT64), OWN(CONVOLUTION, DILATIONS, INT64, 3),
    OWN(CONVOLUTION, FILTER_STRIDES, INT64, 3), OWN(CONVOLUTION, PRE_PADDINGS, INT64, 3),
    OWN(CONVOLUTION, POST_PADDINGS, INT64, 3),
    OWN(POINTWISE, MODE, POINTWISE_MODE), OWN(POINTWISE, MATH_PREC, DATA_TYPE),
    OWN(POINTWISE, NAN_PROPAGATION, NAN_PROPOGATION, 1, false),
    CONVOLUTION_ROWS(OPERATION_CONVOLUTION_FORWARD, OPERATION_CONVOLUTION_FORWARD, X, W, Y),
    CONVOLUTION_ROWS(OPERATION_CONVOLUTION_BACKWARD_DATA, OPERATION_CONVOLUTION_BWD_DATA, DX, W, DY),
    CONVOLUTION_ROWS(OPERATION_CONVOLUTION_BACKWARD_FILTER, OPERATION_CONVOLUTION_BWD_FILTER, X, DW, DY),
    OWN(OPERATION_POINTWISE, PW_DESCRIPTOR, BACKEND_DESCRIPTOR),
    OWN(OPERATION_POINTWISE, XDESC, BACKEND_DESCRIPTOR),
    OWN(OPERATION_POINTWISE, BDESC, BACKEND_DESCRIPTOR, 1, false),
    OWN(OPERATION_POINTWISE, YDESC, BACKEND_DESCRIPTOR),
    OWN(OPERATIONGRAPH, HANDLE, HANDLE), OWN(OPERATIONGRAPH, OPS, BACKEND_DESCRIPTOR, 50),
    OWN(ENGINEHEUR, OPERATION_GRAPH, BACKEND_DESCRIPTOR), OWN(ENGINEHEUR, MODE, HEUR_MODE),
    OWN(EXECUTION_PLAN, HANDLE, HANDLE), OWN(EXECUTION_PLAN, ENGINE_CONFIG, BACKEND_DESCRIPTOR),
    OWN(VARIANT_PACK, UNIQUE_IDS, INT64, 50), OWN(VARIANT_PACK, DATA_POINTERS, VOID_PTR, 50),
    OWN(VARIANT_PACK, WORKSPACE, VOID_PTR)};
// clang-format on

int64_t ValueAt(const void* values, cudnnBackendAttributeType_t type, int64_t index) {
  const auto at = [&]<typename T>(T) { return static_cast<const T*>(values)[index]; };
  switch (type) {
    case CUDNN_TYPE_BOOLEAN:
      return at(bool{});
    case CUDNN_TYPE_FLOAT:
      return std::bit_cast<int64_t>(double{at(float{})});
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_HANDLE:
      return Read<int64_t>(static_cast<const int64_t*>(values) + index);
    default:
      return Read<int32_t>(static_cast<const int32_t*>(values) + index);  // An enum.
  }
}

}  // namespace

void SetAttribute(Descriptor& descriptor, Name name, cudnnBackendAttributeType_t type,
                  int64_t count, const void* values) {
  RefuseUnless(!descriptor.is_final, CUDNN_STATUS_NOT_INITIALIZED, "the descriptor is final");
  const Attribute* attribute = std::ranges::find(kAttributes, name, &Attribute::name);
  RefuseUnless(attribute != std::end(kAttributes), CUDNN_STATUS_NOT_SUPPORTED,
               "the stand-in lacks this attribute");
  RequireValid(attribute->owner == descriptor.type, "the attribute is another descriptor's");
  RequireValid(
      type == attribute->type || (type == CUDNN_TYPE_DOUBLE && attribute->type == CUDNN_TYPE_FLOAT),
      "the attribute has another type");
  RequireValid(values != nullptr && count > 0 && count <= attribute->most,
               "too few or too many values");
  descriptor.numbers[name].clear();
  descriptor.parts[name].clear();
  for (int64_t i = 0; i < count; ++i) {
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      descriptor.numbers[name].push_back(ValueAt(values, type, i));
      continue;
    }
    const Descriptor* part = static_cast<Descriptor* const*>(values)[i];
    RefuseUnless(part != nullptr && part->is_final, CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED,
                 "a descriptor that is given is not final");
    descriptor.parts[name].push_back(*part);
  }
}

void RequireComplete(const Descriptor& descriptor) {
  for (const Attribute& attribute : kAttributes) {
    if (attribute.owner != descriptor.type || !attribute.is_required) continue;
    RequireValid(descriptor.numbers.contains(attribute.name), "a required attribute is not set");
  }
}

}  // namespace cuda_standin::dnn
