#include "cpu/x86/source.h"

#include "cpu/x86/builder.h"

namespace tenon::plugin::cpu::x86 {

Source::Source(const TenonFunction& function)
    : function(function), facts_(function.instruction_count) {
  std::vector<int> depths = {0};  // Within each open block.
  Pieces pieces;
  for (int position = 0; position < size(); ++position) {
    const TenonInstruction& instruction = (*this)[position];
    const int opcode = instruction.opcode;
    if (opcode == TENON_OP_FOR || opcode == TENON_OP_LOOP || opcode == TENON_OP_IF)
      depths.push_back(depths.back() + (opcode == TENON_OP_IF ? 0 : 1));
    if (opcode == TENON_OP_END) depths.pop_back();
    if (depths.empty() || depths.back() > UINT8_MAX || instruction.lanes > TENON_MAX_LANES)
      throw Declined{"a malformed instruction"};
    facts_[position].loop_depth = depths.back();
    for (int number = 0; number < instruction.operand_count; ++number) {
      const int operand = Operand(position, number);
      Facts& facts = facts_[operand];
      ++facts.uses;
      facts.is_splatted = facts.is_splatted || opcode == TENON_OP_SPLAT;
      if ((*this)[operand].opcode == TENON_OP_SCRATCH && !facts.needs_memory)
        facts.needs_memory = !AccessesPiece(position, pieces);
    }
  }
  if (depths.size() > 1) throw Declined{"a malformed instruction"};
}

int Source::Operand(int position, int number) const {
  const TenonInstruction& instruction = (*this)[position];
  const int operand = number < instruction.operand_count
                          ? function.operands[instruction.first_operand + number]
                          : -1;
  if (operand < 0 || operand >= position) throw Declined{"a malformed instruction"};
  return operand;
}

std::optional<int64_t> Source::ConstantAt(int position) const {
  const TenonInstruction& instruction = (*this)[position];
  return instruction.opcode == TENON_OP_CONSTANT ? std::optional(instruction.immediate)
                                                 : std::nullopt;
}

bool Source::AccessesPiece(int access, Pieces& pieces) const {
  const TenonInstruction& own = (*this)[access];
  const bool is_plain =
      (own.opcode == TENON_OP_LOAD && own.operand_count == 2) || own.opcode == TENON_OP_STORE;
  const std::optional<int64_t> index = is_plain && (own.lanes == 1 || own.immediate == 1)
                                           ? ConstantAt(Operand(access, 1))
                                           : std::nullopt;
  if (!index) return false;
  const int scratch = Operand(access, 0);
  const auto [piece, is_new] = pieces.try_emplace({scratch, *index * SizeOf(own.type)}, access);
  if (!is_new)
    return (*this)[piece->second].type == own.type && (*this)[piece->second].lanes == own.lanes;
  const auto overlap = [&](const auto& low, const auto& high) {
    const TenonInstruction& first = (*this)[low.second];
    return low.first.first == high.first.first &&
           low.first.second + int64_t{first.lanes} * SizeOf(first.type) > high.first.second;
  };
  return (piece == pieces.begin() || !overlap(*std::prev(piece), *piece)) &&
         (std::next(piece) == pieces.end() || !overlap(*piece, *std::next(piece)));
}

}  // namespace tenon::plugin::cpu::x86
