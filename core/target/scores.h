// A fusion in which dots make scores, and elementwise ops take those to the hero: a product or a
// reduction. The scores are never stored. Matrix units compute them a tile at a time.
#pragma once

#include <optional>
#include <vector>

#include "core/ir/loops.h"
#include "core/target/matrix_units.h"

namespace tenon::gpu {

// A dot that makes scores.
struct ScoreSource {
  // In whole fragments.
  int64_t PaddedDepth() const { return RoundUp(ReductionSize(*dot), unit.depth); }

  const Op* dot;
  MatrixUnit unit;
  int line_operand;  // The one that depends on the hero's line. The other depends on its step.
  std::vector<const Op*> views;  // On the way from the hero to the dot, in that order.
};

// The hero sees its scores as a batch of matrices. It combines the *steps* of each *line*.
struct ScoreForm {
  int operand;  // Of the hero.
  // That operand's axes.
  Dims batch;
  Dims lines;
  Dims steps;
  std::vector<ScoreSource> sources;
};

// Nothing if the region has no scores, or if a tile of them is not a product of two matrices.
std::optional<ScoreForm> ScoreFormOf(const Graph& region, const Target& target);

}  // namespace tenon::gpu
