// Which schedule each kind of hero gets. Every kind of device declares these beside its own `Nest`.
#pragma once

#include "core/kernel/emit/fusion_body.h"

namespace tenon {

// Devices differ in which products they tile, and in the op that passes leave of a sort.
template <typename Nest, typename Result>
Result EmitByHero(Nest& nest, bool (*uses_tiles)(const Op&, const Target&), Opcode sort,
                  Result (*emit_sort)(Nest&)) {
  const Code::StableLoads stable(nest.emitter.code);
  if (nest.hero == nullptr) return EmitElementwiseLoops(nest);
  if (nest.hero->opcode == sort) return emit_sort(nest);
  switch (nest.hero->opcode) {
    case Opcode::kConcatenate:
      return EmitConcatenate(nest);
    case Opcode::kConvolution:
    case Opcode::kDot:
    case Opcode::kReduce:
    case Opcode::kReduceWindow:
      return uses_tiles(*nest.hero, nest.emitter.target) ? EmitTiledProduct(nest)
                                                         : EmitReduction(nest);
    case Opcode::kCumulative:
      return EmitCumulative(nest);
    case Opcode::kDft:
      return EmitDft(nest);
    case Opcode::kDynamicUpdateSlice:
      return EmitDynamicUpdateSlice(nest);
    case Opcode::kScatter:
      return EmitScatter(nest);
    default:
      nest.emitter.status.Update(Unimplemented(Describe(*nest.hero), ": not supported"));
      return Result();
  }
}

}  // namespace tenon
