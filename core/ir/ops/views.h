// Typed views of the attributes that belong together. `Of` copies them from an op's, and `WriteTo`
// sets them all.
#pragma once

#include "core/ir/graph.h"

namespace tenon {

struct DotAxes {
  Dims lhs_batch;
  Dims rhs_batch;
  Dims lhs_contracting;
  Dims rhs_contracting;

  static DotAxes Of(const Op& dot);
  void WriteTo(Attributes& attrs) const;
  // The axes that are neither batch nor contracting, for an operand of this rank.
  Dims LhsFree(int rank) const { return OtherAxes(rank, Join(lhs_batch, lhs_contracting)); }
  Dims RhsFree(int rank) const { return OtherAxes(rank, Join(rhs_batch, rhs_contracting)); }
  DotAxes Swapped() const { return {rhs_batch, lhs_batch, rhs_contracting, lhs_contracting}; }
};

// Of a reduce_window or select_and_scatter, or of a convolution's spatial axes.
struct Window {
  Dims sizes;  // Empty for a convolution, whose kernel has them.
  Dims strides;
  Dims low;  // Padding.
  Dims high;
  Dims base_dilations;
  Dims dilations;

  static Window Of(const Op& op);
  void WriteTo(Attributes& attrs) const;
};

struct ConvAxes {
  Dims input;        // Batch, feature, spatial...
  Dims kernel;       // Output feature, input feature, spatial...
  Dims output;       // As the input's.
  Dims is_reversed;  // By spatial axis.
  int64_t feature_groups = 1;
  int64_t batch_groups = 1;

  static ConvAxes Of(const Op& convolution);
  void WriteTo(Attributes& attrs) const;
};

// Of a gather, or of a scatter, whose updates are laid out as a gather's result is.
struct GatherAxes {
  Dims offsets;              // The result's axes that run along a window.
  Dims collapsed;            // The operand's axes that a window leaves out.
  Dims indexed;              // The operand's axis for each component of an index.
  int64_t index_vector = 0;  // The axis of the indices that holds those, or else their rank.
  Dims operand_batch = {};
  Dims indices_batch = {};

  static GatherAxes Of(const Attributes& attrs);
  static GatherAxes Of(const Op& op) { return Of(op.attrs); }
  void WriteTo(Attributes& attrs) const;
  // The axes that `offsets` stand for, in an operand of this rank.
  Dims WindowAxes(int rank) const { return OtherAxes(rank, Join(collapsed, operand_batch)); }
};

}  // namespace tenon
