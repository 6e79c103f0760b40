#include "shape.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "error.h"
#include "views.h"

namespace tenon::pjrt {
namespace {

// Indexed by PJRT's number for the type. The gaps near the end are the 1-bit integers.
constexpr TenonType kTypes[] = {
    TENON_TYPE_INVALID,
    TENON_TYPE_BOOL,
    TENON_TYPE_I8,
    TENON_TYPE_I16,
    TENON_TYPE_I32,
    TENON_TYPE_I64,
    TENON_TYPE_U8,
    TENON_TYPE_U16,
    TENON_TYPE_U32,
    TENON_TYPE_U64,
    TENON_TYPE_F16,
    TENON_TYPE_F32,
    TENON_TYPE_F64,
    TENON_TYPE_BF16,
    TENON_TYPE_C64,
    TENON_TYPE_C128,
    TENON_TYPE_F8E5M2,
    TENON_TYPE_F8E4M3FN,
    TENON_TYPE_F8E4M3B11FNUZ,
    TENON_TYPE_F8E5M2FNUZ,
    TENON_TYPE_F8E4M3FNUZ,
    TENON_TYPE_I4,
    TENON_TYPE_U4,
    TENON_TYPE_TOKEN,
    TENON_TYPE_I2,
    TENON_TYPE_U2,
    TENON_TYPE_F8E4M3,
    TENON_TYPE_F8E3M4,
    TENON_TYPE_F8E8M0FNU,
    TENON_TYPE_F4E2M1FN,
    TENON_TYPE_INVALID,
    TENON_TYPE_INVALID,
    TENON_TYPE_F6E2M3FN,
    TENON_TYPE_F6E3M2FN,
    TENON_TYPE_F8E5M3FNU,
};

}  // namespace

TenonType ToTenonType(int32_t pjrt_type) {
  const bool is_listed = pjrt_type >= 0 && pjrt_type < std::ssize(kTypes);
  if (is_listed && kTypes[pjrt_type] != TENON_TYPE_INVALID) return kTypes[pjrt_type];
  throw Error(TENON_UNIMPLEMENTED,
              "Tenon does not have PJRT's element type " + std::to_string(pjrt_type));
}

int32_t ToPjrtType(int32_t tenon_type) { return NumberIn(kTypes, tenon_type, "PJRT"); }

int32_t NumberIn(std::span<const TenonType> types, int32_t tenon_type, const char* holder) {
  const auto found = std::ranges::find(types, tenon_type);
  if (found != types.end()) return static_cast<int32_t>(found - types.begin());
  throw Error(TENON_UNIMPLEMENTED,
              std::string(holder) + " cannot hold an array of " + tenon_type_name(tenon_type));
}

size_t BytesOf(const TenonShape& shape) {
  return std::accumulate(shape.dims, shape.dims + shape.rank, tenon_type_size(shape.type),
                         std::multiplies());
}

TenonShape ShapeOf(int32_t pjrt_type, List<int64_t> dims, const MemoryOrder* order) {
  return AsArray({ToTenonType(pjrt_type), static_cast<int32_t>(dims.count), dims.items,
                  MinorToMajor(order, dims.count)});
}

TenonShape AsArray(const TenonShape& shape) {
  static constexpr int64_t kEmpty = 0;
  static constexpr TenonShape kToken = {TENON_TYPE_BOOL, 1, &kEmpty, nullptr};
  return shape.type == TENON_TYPE_TOKEN ? kToken : shape;
}

const int64_t* MinorToMajor(const MemoryOrder* order, size_t rank) {
  if (order == nullptr) return nullptr;
  if (order->kind != MemoryOrder::kTiled || order->tile_count > 0) {
    throw Error(TENON_UNIMPLEMENTED, "a layout must be an order of axes, without tiles or strides");
  }
  std::vector<int64_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(SpanOf(order->axes), axes)) {
    throw Error(TENON_INVALID_ARGUMENT, "a layout must name each axis of its array once");
  }
  return order->axes.items;
}

std::vector<int64_t> MinorToMajor(const TenonShape& shape) {
  if (shape.minor_to_major != nullptr) {
    return {shape.minor_to_major, shape.minor_to_major + shape.rank};
  }
  std::vector<int64_t> axes(shape.rank);
  std::iota(axes.rbegin(), axes.rend(), 0);
  return axes;
}

std::vector<int64_t> ByteStrides(const TenonShape& shape) {
  std::vector<int64_t> strides(shape.rank);
  uint64_t stride = tenon_type_size(shape.type);
  for (const int64_t axis : MinorToMajor(shape)) {
    strides[axis] = static_cast<int64_t>(stride);
    stride *= shape.dims[axis];
  }
  return strides;
}

Layout::Layout(const TenonShape& shape) : text("{") {
  for (const int64_t axis : MinorToMajor(shape)) {
    if (text.size() > 1) text += ',';
    text += std::to_string(axis);
  }
  text += '}';
}

}  // namespace tenon::pjrt
