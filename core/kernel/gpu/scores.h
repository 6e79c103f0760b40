// Computes a hero's scores a tile at a time.
#pragma once

#include <deque>

#include "core/kernel/gpu/feed.h"

namespace tenon::gpu {

// The operands of the dots that make a fusion's scores.
struct ScoreSupplies {
  ScoreSupplies(const FusionBody& body, const ScoreForm& form);

  bool IsCopiedAhead() const;

  const ScoreForm& form;
  int64_t batch;
  int64_t lines;
  int64_t steps;
  // By source.
  std::vector<Supply> of_lines;
  std::vector<Supply> of_steps;
};

// For a block of lines. Their side of each dot stays in shared memory, and the other streams by.
// The units leave a tile of each dot there too, from which each thread takes the steps of one line.
class ScoreTiles {
 public:
  struct Vector {
    Place in_tile;
    Indices indices;  // In the hero's operand.
    Reg is_before_end;
  };

  ScoreTiles(Nest& nest, const Team& team, const ScoreSupplies& supplies, const MatrixBlock& block,
             Index batch, Index first_line);

  std::vector<Stream> Streams();

  // The threads that share this one's line, and the indices of its first step.
  Team LineTeam() const;
  Indices LineIndices() const;
  int lanes() const { return lanes_; }

  // Calls `visit` for each of this thread's vectors in a slab, with the dots' values bound.
  void ForEachVector(const Index& slab, const Index& stage,
                     const std::function<void(const Vector&)>& visit);

 private:
  Index Line() const;

  Nest& nest_;
  IndexMath& math_;
  const Team& team_;
  const ScoreSupplies& supplies_;
  const int64_t lines_;
  const int64_t depth_;
  const Index batch_;
  const Index first_line_;
  const int64_t threads_of_line_;
  const std::pair<Index, Index> thread_;  // Its line, and its number there.
  int lanes_;
  // By source.
  std::deque<Feed> line_feeds_;
  std::deque<Feed> step_feeds_;
  Memories tiles_;
};

}  // namespace tenon::gpu
