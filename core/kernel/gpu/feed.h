// Brings slabs of operands into shared memory while matrix units work on earlier ones.
#pragma once

#include <vector>

#include "core/kernel/gpu/fragments.h"

namespace tenon::gpu {

// An operand, and the order in which it is best read for matrix units.
struct Supply {
  Supply(const FusionBody& body, Factor source);

  Factor factor;
  ReadOrder order;
  bool is_copied_ahead;
};

// Shared memory with room for a few slabs, its *stages*. A slab lies as the operand does.
class Feed {
 public:
  Feed(Nest& nest, const Team& team, const Supply& supply, const Index& batch, int64_t lines,
       int64_t depth, int stages);

  SharedMatrix Stage(const Index& stage) const;

  // Starts to bring the slab at `corner`. If it is not wanted, the stage gets any values.
  void Fetch(const Index& stage, const Place& corner, Reg is_wanted);
  // Stores what Fetch has left in registers.
  void Publish();

 private:
  struct Waiting {
    Reg is_own;
    Memory destination;
    Reg value;
  };

  Emitter& emitter_;
  const ElementType type_;
  const bool is_copied_ahead_;
  const SlabReader reader_;
  SharedMatrix first_stage_;
  int64_t stage_size_;
  std::vector<Waiting> waiting_;
};

// A feed that moves on with each slab.
struct Stream {
  Feed* feed;
  Place first;
  Place advance;  // Constants.
};

// Calls `use` for each slab, when all streams have it in that stage. At the end other threads may
// still be reading the last.
void ForEachSlab(Emitter& emitter, const std::vector<Stream>& streams, int64_t count, int stages,
                 const std::function<void(const Index& slab, const Index& stage)>& use);

}  // namespace tenon::gpu
