// Schedules for concatenations and updates of a slice.
#include "core/kernel/emit/updates.h"

#include <algorithm>

#include "core/kernel/cpu/nest.h"

namespace tenon::cpu {
namespace {

int64_t EmitPiece(Nest& nest, int operand) {
  const auto store = [&](Nest& each, const Indices& at) { StorePiece(each, operand, at); };
  return EmitCheapest(nest,
                      LoopCandidates(nest, nest.Inner(nest.hero->operands[operand].dims()), store));
}

}  // namespace

int64_t EmitPieces(Nest& nest) {
  int64_t most = 1;
  for (int i = 0; i < std::ssize(nest.hero->operands); ++i)
    most = std::max(most, EmitPiece(nest, i));
  return most;
}

int64_t EmitUpdate(Nest& nest) { return EmitPiece(nest, 1); }

}  // namespace tenon::cpu
