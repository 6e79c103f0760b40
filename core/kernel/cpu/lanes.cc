#include "core/kernel/cpu/lanes.h"

#include <algorithm>

#include "core/kernel/ir/reg_ops.h"

namespace tenon::cpu {

int LanesOfRegisters(const Emitter& emitter, ElementType type, int registers) {
  const int lanes = emitter.LanesFor(type);
  return lanes == 1 ? 1 : std::min(TENON_MAX_LANES, registers * lanes);
}

// The halves of an odd number of lanes overlap.
Reg AnyLane(Reg condition) {
  if (condition.lanes == 1) return condition;
  Code& code = *condition.code;
  Reg flags = Select(condition, code.Int(-1, ElementType::kI32), code.Int(0, ElementType::kI32));
  while (flags.lanes > 1) {
    const int half = (flags.lanes + 1) / 2;
    flags = code.Lanes(flags, 0, half) | code.Lanes(flags, flags.lanes - half, half);
  }
  return Ne(flags, 0);
}

// Each round halves the vectors, and the lanes that stand for each.
Reg CombineEachVector(Regs vectors, const std::function<Reg(Reg, Reg)>& combine) {
  Code& code = *vectors[0].code;
  const int side = static_cast<int>(vectors.size());
  for (int block = 1; block < side; block *= 2) {
    std::vector<int32_t> kept(side);
    std::vector<int32_t> moved(side);
    for (int lane = 0; lane < side; ++lane) {
      const int source = (lane & block) != 0 ? side : 0;
      kept[lane] = source + lane;
      moved[lane] = source + (lane ^ block);
    }
    for (int i = 0; i < side; i += 2 * block) {
      const Reg a = vectors[i];
      const Reg b = vectors[i + block];
      vectors[i] = combine(code.Shuffle(a, b, kept), code.Shuffle(a, b, moved));
    }
  }
  return vectors[0];
}

}  // namespace tenon::cpu
