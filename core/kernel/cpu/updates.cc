// Schedules for concatenations and updates of a slice.
#include "core/kernel/emit/updates.h"

#include <algorithm>

#include "core/ir/fusion.h"
#include "core/kernel/cpu/nest.h"

namespace tenon::cpu {
namespace {

int64_t EmitPiece(Nest& nest, int operand) {
  const auto store = [&](Nest& each, const Indices& at) { StorePiece(each, operand, at); };
  return EmitCheapest(nest,
                      LoopCandidates(nest, nest.Inner(nest.hero->operands[operand].dims()), store));
}

// Computes both pieces in one loop, so that they share their work and fill whole vectors.
void StorePair(Nest& nest, const Indices& at) {
  const Values& pieces = nest.hero->operands;
  const Reg first = nest.evaluator.At(pieces[0], at);
  StoreInterleaved(nest.emitter, nest.results[0], pieces[0].type(),
                   nest.emitter.math.Flatten(at, pieces[0].dims()), first,
                   nest.evaluator.At(pieces[1], at));
}

}  // namespace

int64_t EmitPieces(Nest& nest) {
  if (InterleavesPair(*nest.hero)) {
    const Dims dims = nest.Inner(nest.hero->operands[0].dims());
    return EmitCheapest(nest, LoopCandidates(nest, dims, StorePair));
  }
  int64_t most = 1;
  for (int i = 0; i < std::ssize(nest.hero->operands); ++i)
    most = std::max(most, EmitPiece(nest, i));
  return most;
}

int64_t EmitUpdate(Nest& nest) { return EmitPiece(nest, 1); }

}  // namespace tenon::cpu
