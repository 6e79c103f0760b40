#include "host_array.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>

#include "absl/strings/str_cat.h"

namespace tenon::tools {

size_t BytesOf(const TenonShape& shape) {
  return std::accumulate(shape.dims, shape.dims + shape.rank, size_t{tenon_type_size(shape.type)},
                         std::multiplies());
}

bool SameTypeAndSizes(const TenonShape& a, const TenonShape& b) {
  return a.type == b.type &&
         std::ranges::equal(std::span(a.dims, a.rank), std::span(b.dims, b.rank));
}

HostArray HostArray::Zeros(const TenonShape& shape) {
  HostArray array = {shape.type, {shape.dims, shape.dims + shape.rank}};
  array.bytes.resize(BytesOf(shape));
  return array;
}

HostArray HostArray::CopyOf(const TenonHostArray& recorded) {
  HostArray array = Zeros(recorded.shape);
  std::copy_n(static_cast<const char*>(recorded.data), array.bytes.size(), array.bytes.data());
  return array;
}

int64_t HostArray::element_count() const {
  int64_t count = 1;
  for (const int64_t size : dims) count *= size;
  return count;
}

std::vector<int64_t> HostArray::ByteStrides() const {
  std::vector<int64_t> strides(dims.size());
  auto stride = static_cast<int64_t>(tenon_type_size(type));
  for (size_t i = 0; i < dims.size(); ++i) {
    const size_t axis = column_major ? i : dims.size() - 1 - i;
    strides[axis] = stride;
    stride *= dims[axis];
  }
  return strides;
}

std::string ToString(const TenonShape& shape) {
  if (shape.type == TENON_TYPE_TOKEN) return "!stablehlo.token";
  std::string text = "tensor<";
  for (int axis = 0; axis < shape.rank; ++axis) absl::StrAppend(&text, shape.dims[axis], "x");
  return absl::StrCat(text, tenon_type_name(shape.type), ">");
}

}  // namespace tenon::tools
