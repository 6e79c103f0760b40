// Finds runs of convolutions that are faster band by band, with what passes between them in cache.
#pragma once

#include <vector>

#include "core/ir/graph.h"
#include "core/target/target.h"

namespace tenon {

// A legalized convolution, with the padding before it and the elementwise ops after it.
struct Layer {
  const Op* convolution = nullptr;
  const Op* padding = nullptr;  // If it has any.
  std::vector<const Op*> epilogue = {};

  Value input() const { return (padding != nullptr ? padding : convolution)->operands[0]; }
  // The only value that other ops use.
  Value result() const { return (epilogue.empty() ? convolution : epilogue.back())->result(); }
};

// Each layer is the only user of the one before. A band is so many images and rows of the last.
struct LayerRun {
  std::vector<Layer> layers;
  int64_t images = 0;
  int64_t rows = 0;
};

std::vector<LayerRun> FindLayerRuns(const Graph& graph, const Target& target);

// How far along an operand the op reads, for so many trips along an axis of its result.
int64_t ExtentOfTrips(const Op& op, int operand, int64_t result_axis, int64_t trips);

}  // namespace tenon
