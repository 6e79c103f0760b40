// The loops of an op, and the axes that each of them walks. Fusion, cost, partitioning and
// schedules all work from this one description.
#pragma once

#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/ir/graph.h"

namespace tenon {

struct Loop {
  enum class Role : uint8_t {
    kFree,     // Each trip has results of its own, and needs no other trip.
    kReduced,  // Its trips may be combined into the same results.
    kWhole,    // The op takes all of its trips together, as a scan or a sort does.
    kIndexed,  // The op takes one trip, which its data choose: the start of a window.
  };

  // Trip t adds t / divisor * stride + offset to the index along an axis. Arrays are numbered
  // through the operands and then the results. Under a window, the index is that in the padded
  // array.
  struct Walk {
    int array;
    int64_t axis;
    int64_t stride = 1;
    int64_t offset = 0;
    int64_t divisor = 1;
  };

  const Walk* WalkOf(int array) const;  // Null if it does not walk the array.

  int64_t trips;
  Role role;
  // Whether trip t touches index t alone of each axis that it walks, and the trips cover them. The
  // loop and those axes can then be cut into parts alike.
  bool is_aligned;
  absl::InlinedVector<Walk, 3> walks;
};

// The first loops are one for each axis of the result, or of the update if the op has one. Reduced
// or indexed loops follow. A reshape keeps the flat order, and walks no axis of its operand.
using Loops = std::vector<Loop>;
Loops LoopsOf(const Op& op);

Dims TripsOf(const Loops& loops, Loop::Role role);

// How many terms go into one result: a dot's depth or a window's size. For most ops it is 1.
int64_t ReductionSize(const Op& op);

// Whether a reduced loop walks the last axis of this operand.
bool ReducesLastAxis(const Op& op, int operand);

inline bool IsProduct(const Op& op) {
  return op.opcode == Opcode::kDot || op.opcode == Opcode::kConvolution;
}

// A dot or convolution as `batch` products of an m by k and a k by n matrix.
struct ProductSizes {
  double volume() const { return static_cast<double>(m * n) * static_cast<double>(k); }

  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
};
ProductSizes ProductSizesOf(const Op& op);

// How much of each axis of a product's result belongs to its batch, its rows and its columns. Only
// the features of a convolution in groups belong to two.
struct ProductAxes {
  explicit ProductAxes(const Loops& loops);

  Dims batch;
  Dims rows;
  Dims columns;
};

}  // namespace tenon
