#include "core/runtime/memory/strided_copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>

namespace tenon {
namespace {

struct Axis {
  int64_t size;
  int64_t source_stride;
  int64_t destination_stride;
};

// A fixed size turns the copy into a load and a store.
template <int kBytes>
void CopyElements(Axis axis, const std::byte* source, std::byte* destination) {
  for (int64_t i = 0; i < axis.size; ++i) {
    std::memcpy(destination + i * axis.destination_stride, source + i * axis.source_stride, kBytes);
  }
}

// Copies a run of `bytes` contiguous bytes for each index of `axes`.
void CopyRuns(std::span<const Axis> axes, int64_t bytes, const std::byte* source,
              std::byte* destination) {
  if (axes.empty()) {
    std::memcpy(destination, source, bytes);
    return;
  }
  const Axis& outer = axes.back();
  if (axes.size() == 1) {
    if (bytes == 1) return CopyElements<1>(outer, source, destination);
    if (bytes == 2) return CopyElements<2>(outer, source, destination);
    if (bytes == 4) return CopyElements<4>(outer, source, destination);
    if (bytes == 8) return CopyElements<8>(outer, source, destination);
  }
  for (int64_t i = 0; i < outer.size; ++i) {
    CopyRuns(axes.first(axes.size() - 1), bytes, source + i * outer.source_stride,
             destination + i * outer.destination_stride);
  }
}

// Halves the longest axis until a tile fits the cache, so that a transposition uses whole lines.
void CopyTiles(std::span<Axis> axes, int64_t bytes, const std::byte* source,
               std::byte* destination) {
  constexpr int64_t kRunsPerTile = 1024;
  int64_t runs = 1;
  for (const Axis& axis : axes) runs *= axis.size;
  if (runs <= kRunsPerTile) return CopyRuns(axes, bytes, source, destination);
  Axis& longest = *std::ranges::max_element(axes, {}, &Axis::size);
  const int64_t size = longest.size;
  const int64_t half = size / 2;
  longest.size = half;
  CopyTiles(axes, bytes, source, destination);
  longest.size = size - half;
  CopyTiles(axes, bytes, source + half * longest.source_stride,
            destination + half * longest.destination_stride);
  longest.size = size;
}

}  // namespace

Dims ByteStrides(const Shape& shape) {
  Dims strides(shape.rank());
  int64_t stride = ByteSize(shape.type);
  for (int i = 0; i < shape.rank(); ++i) {
    const int64_t axis =
        shape.minor_to_major.empty() ? shape.rank() - 1 - i : shape.minor_to_major[i];
    strides[axis] = stride;
    stride *= shape.dims[axis];
  }
  return strides;
}

bool IsDense(const Shape& shape, const Dims& byte_strides) {
  const Dims dense = ByteStrides(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape.dims[axis] > 1 && byte_strides[axis] != dense[axis]) return false;
  }
  return true;
}

void CopyStrided(const Shape& shape, const std::byte* source, const Dims& source_strides,
                 std::byte* destination, const Dims& destination_strides) {
  if (shape.bytes() == 0) return;
  std::vector<Axis> axes;
  for (int i = 0; i < shape.rank(); ++i) {
    if (shape.dims[i] > 1)
      axes.push_back({shape.dims[i], source_strides[i], destination_strides[i]});
  }
  std::ranges::sort(axes, {}, [](const Axis& axis) { return std::abs(axis.destination_stride); });
  int64_t run_bytes = ByteSize(shape.type);
  std::span<Axis> rest = axes;
  while (!rest.empty() && rest[0].source_stride == run_bytes &&
         rest[0].destination_stride == run_bytes) {
    run_bytes *= rest[0].size;
    rest = rest.subspan(1);
  }
  CopyTiles(rest, run_bytes, source, destination);
}

}  // namespace tenon
