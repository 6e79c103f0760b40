#include "core/kernel/ir/trips.h"

#include "core/base/arithmetic.h"

namespace tenon {

bool ForEachInstruction(const Function& function, InstructionVisitor visit) {
  bool is_counted = true;
  std::vector<double> runs = {1};  // Of each open block.
  for (const TenonInstruction& instruction : function.instructions) {
    const auto operand = [&](int i) {
      return function.instructions[function.operands[instruction.first_operand + i]];
    };
    const double entries = runs.back();
    const int opcode = instruction.opcode;
    if (opcode == TENON_OP_FOR && operand(0).opcode == TENON_OP_CONSTANT &&
        operand(1).opcode == TENON_OP_CONSTANT) {
      const int64_t length = operand(1).immediate - operand(0).immediate;
      runs.push_back(entries * static_cast<double>(CeilDiv(length, instruction.immediate)));
    } else if (opcode == TENON_OP_FOR || opcode == TENON_OP_LOOP || opcode == TENON_OP_IF) {
      runs.push_back(entries);
      is_counted = is_counted && opcode == TENON_OP_IF;
    }
    visit(instruction, runs.back(), entries);
    if (opcode == TENON_OP_END) runs.pop_back();
  }
  return is_counted;
}

}  // namespace tenon
