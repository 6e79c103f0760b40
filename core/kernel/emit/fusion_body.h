// What a fusion computes at each index, apart from the loops that a schedule puts around it.
#pragma once

#include <vector>

#include "core/kernel/emit/evaluator.h"

namespace tenon {

using Memories = std::vector<Memory>;

// The part of a fusion's domain that an enclosing loop has chosen.
struct Row {
  int64_t axes() const { return std::ssize(leading); }

  Indices leading;
  // If not 0, it has only so many elements of the next axis. They are block number `block_number`.
  int64_t block = 0;
  Index block_number = {};
};

struct FusionBody {
  FusionBody(Emitter& emitter, const Graph& region, const Memories& operands, Memories results,
             Row row);
  // A copy in another emitter, for trying things out. Its operands are that emitter's first
  // bindings, and its results the next.
  FusionBody(const FusionBody& original, Emitter& trial);

  // What is left of `dims` for this fusion's own loops.
  Dims Inner(const Dims& dims) const;
  // From the indices of those loops to the domain's.
  Indices Whole(Indices inner) const;

  // Every result at these indices of the domain.
  Regs ComputeResults(const Indices& indices);
  // Computes and stores every result at these indices of the domain, with the hero's values there.
  void StoreResults(const Indices& indices, const Regs& hero_values = {});

  Emitter& emitter;
  const Graph& region;
  const Op* hero;
  Memories results;
  Row row;
  bool overwrites_operand = false;
  Evaluator evaluator;
};

// Gives the body of each stage of a row fusion, for one row. What passes between the stages and
// goes no further lives in memory from `allocate`, one row of it.
void ForEachStage(Emitter& emitter, const Op& fusion, const Index& row, const Memories& operands,
                  const Memories& results,
                  const std::function<Memory(Value value, int64_t elements)>& allocate,
                  const std::function<void(FusionBody stage)>& emit);

}  // namespace tenon
