// Schedules for concatenations and updates of a slice.
#include "core/kernel/emit/updates.h"

#include <algorithm>

#include "core/ir/fusion.h"
#include "core/kernel/cpu/elementwise_loops.h"

namespace tenon::cpu {
namespace {

int64_t EmitPiece(Nest& nest, int operand) {
  const Value piece = nest.hero->operands[operand];
  const auto compute = [&](Nest& each, const Indices& at) {
    return Regs{each.evaluator.At(piece, at)};
  };
  const auto store = [&](Nest& each, const Indices& at, const Regs& values) {
    each.emitter.Store(each.results[0], values[0].type, PlaceOfPiece(each, operand, at), values[0]);
  };
  return EmitElements(nest, {piece.dims(), {piece.type()}, compute, store});
}

// Computes both pieces in one loop, so that they share their work and fill whole vectors.
int64_t EmitPair(Nest& nest) {
  const Values& pieces = nest.hero->operands;
  const auto compute = [&](Nest& each, const Indices& at) {
    return Regs{each.evaluator.At(pieces[0], at), each.evaluator.At(pieces[1], at)};
  };
  const auto store = [&](Nest& each, const Indices& at, const Regs& values) {
    StoreInterleaved(each.emitter, each.results[0], values[0].type,
                     each.emitter.math.Flatten(at, pieces[0].dims()), values[0], values[1]);
  };
  return EmitElements(nest, {pieces[0].dims(), std::vector(2, pieces[0].type()), compute, store});
}

}  // namespace

int64_t EmitPieces(Nest& nest) {
  if (InterleavesPair(*nest.hero)) return EmitPair(nest);
  int64_t most = 1;
  for (int i = 0; i < std::ssize(nest.hero->operands); ++i)
    most = std::max(most, EmitPiece(nest, i));
  return most;
}

int64_t EmitUpdate(Nest& nest) { return EmitPiece(nest, 1); }

}  // namespace tenon::cpu
