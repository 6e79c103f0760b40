// How a team reads a slab of a product's operand, a few vectors for each thread.
#pragma once

#include <functional>
#include <optional>

#include "core/kernel/gpu/nest.h"

namespace tenon::gpu {

// In an operand. A line is a row of the left one, or a column of the right.
struct Place {
  Index line;
  Index step;
};

// An operand, as a batch of matrices.
struct Factor {
  Value value;
  int64_t batch;
  int64_t lines;
  int64_t depth;
  std::function<Indices(FusionBody& body, const Index& batch, const Place& place)> indices;
};

// The axis of a product's result along which rows lie closest in the left operand. In the gradient
// of a convolution's kernel, that is not the last of their axes. Or -1.
int FastestRowAxis(const FusionBody& body);
Factor FactorOf(const Op& product, int operand, int fastest_row_axis);

struct ReadOrder {
  bool along_depth;  // Whether neighbouring threads, and lanes, read neighbouring steps.
  int lanes;
  bool is_stored;  // Whether each vector is 16 aligned bytes of an array, or else zeros.
};
ReadOrder ChooseReadOrder(const FusionBody& body, const Factor& factor, int max_lanes);

// Steps past the factor's end are zero, and lines past it repeat the last.
class SlabReader {
 public:
  struct Source {
    Memory memory;
    Reg is_inside;
  };

  SlabReader(FusionBody& body, const Team& team, Factor factor, const ReadOrder& order, Index batch,
             int64_t lines, int64_t depth);

  int64_t trips() const { return CeilDiv(vectors_, team_.size); }
  // The last trip may have too few vectors, so that some threads repeat one.
  Reg IsOwn(int64_t trip) const;
  // Where in the slab this thread's vector starts, and where each of its lanes lies.
  Place StartOf(int64_t trip) const;
  Place LanesOf(int64_t trip) const;

  // `corner` is where in the factor the slab starts.
  Reg Read(int64_t trip, const Place& corner) const;
  // Where that vector starts in memory, if it is stored.
  std::optional<Source> Locate(int64_t trip, const Place& corner) const;

 private:
  Index Spread(const Index& start, int64_t extent, bool has_lanes) const;
  Indices IndicesOf(int64_t trip, const Place& corner) const;
  Reg IsBeforeEnd(int64_t trip, const Place& corner) const;

  FusionBody& body_;
  IndexMath& math_;
  const Team& team_;
  const Factor factor_;
  const ReadOrder order_;
  const Index batch_;
  const int64_t run_;  // The slab's length in the direction of the lanes.
  const int64_t vectors_;
};

}  // namespace tenon::gpu
