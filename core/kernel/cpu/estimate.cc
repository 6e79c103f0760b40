#include "core/kernel/cpu/estimate.h"

#include <algorithm>
#include <cstdlib>

#include "core/base/arithmetic.h"
#include "core/ir/element_type.h"
#include "core/kernel/ir/trips.h"

namespace tenon::cpu {
namespace {

Estimate Price(const TenonInstruction& instruction, const Target& target) {
  if (instruction.lanes == 0) return {};
  const auto type = static_cast<ElementType>(instruction.type);
  const double lanes = instruction.lanes;
  const int64_t bytes = int64_t{instruction.lanes} * std::max(4, ByteSize(type));
  const auto registers = static_cast<double>(CeilDiv(bytes, std::max(8, target.vector_bytes)));
  switch (instruction.opcode) {
    case TENON_OP_CONSTANT:
    case TENON_OP_GET:
    case TENON_OP_RAMP:
      return {};
    case TENON_OP_LOAD:
    case TENON_OP_STORE: {
      const auto stride = static_cast<double>(std::abs(instruction.immediate));
      // Only 32- and 64-bit lanes are sure to have masked loads.
      if (instruction.opcode == TENON_OP_LOAD && instruction.operand_count > 2) {
        if (ByteSize(type) < 4 && target.vector_bytes < 64) return {4 * lanes, false};
        if (stride == 1) return {2 * registers};
      }
      if (lanes == 1 || stride == 1) return {registers};
      const bool by_shuffles = instruction.opcode == TENON_OP_LOAD && stride <= 4;
      return {by_shuffles ? 2 * stride * registers : 2 * lanes, false};
    }
    case TENON_OP_GATHER:
      return {2 * lanes, false};
    case TENON_OP_DIV:
    case TENON_OP_REM:
      if (IsFloat(type)) return {4 * registers};
      return {lanes == 1 ? 2 : 8 * registers, false};
    default:
      return {lanes == 1 && !IsFloat(type) ? 0.5 : registers};
  }
}

}  // namespace

Estimate EstimateCode(const Function& function, const Target& target) {
  Estimate total;
  ForEachInstruction(function,
                     [&](const TenonInstruction& instruction, double runs, double entries) {
                       if (instruction.opcode == TENON_OP_FOR) {
                         total.instructions += 4 * entries + runs;
                         return;
                       }
                       const Estimate price = Price(instruction, target);
                       total.instructions += runs * price.instructions;
                       total.is_regular = total.is_regular && price.is_regular;
                     });
  return total;
}

}  // namespace tenon::cpu
