#include "core/kernel/ir/function.h"

#include <iterator>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/ir/element_type.h"
#include "core/kernel/ir/fold.h"

namespace tenon {
namespace {

constexpr const char* kOpcodeNames[] = {"constant",
                                        "task",
                                        "argument",
                                        "ramp",
                                        "splat",
                                        "shuffle",
                                        "binding",
                                        "scratch",
                                        "load",
                                        "store",
                                        "gather",
                                        "prefetch",
                                        "variable",
                                        "get",
                                        "set",
                                        "for",
                                        "loop",
                                        "break",
                                        "if",
                                        "end",
                                        "call",
                                        "add",
                                        "sub",
                                        "mul",
                                        "div",
                                        "rem",
                                        "min",
                                        "max",
                                        "fma",
                                        "sqrt",
                                        "floor",
                                        "round",
                                        "and",
                                        "or",
                                        "xor",
                                        "shl",
                                        "shr",
                                        "clz",
                                        "popcount",
                                        "eq",
                                        "ne",
                                        "lt",
                                        "le",
                                        "select",
                                        "convert",
                                        "bitcast",
                                        "thread",
                                        "shared",
                                        "barrier",
                                        "exchange",
                                        "atomic",
                                        "compare_exchange",
                                        "poll",
                                        "dot",
                                        "copy_ahead",
                                        "batch_copies",
                                        "await_copies",
                                        "matrix_load_left",
                                        "matrix_load_right",
                                        "matrix_multiply",
                                        "matrix_store"};
static_assert(std::size(kOpcodeNames) == TENON_OP_MATRIX_STORE + 1);

std::string ConstantText(ElementType type, uint64_t bits) {
  if (type == ElementType::kF32) return absl::StrFormat("%.9g", DecodeFloat(type, bits));
  if (type == ElementType::kF64) return absl::StrFormat("%.17g", DecodeFloat(type, bits));
  return IsSigned(type) ? absl::StrCat(SignedValue(type, bits)) : absl::StrCat(bits);
}

std::string ImmediateText(const Function& function, const TenonInstruction& instruction) {
  const int64_t immediate = instruction.immediate;
  switch (instruction.opcode) {
    case TENON_OP_CONSTANT:
      return " " + ConstantText(static_cast<ElementType>(instruction.type), immediate);
    case TENON_OP_SHUFFLE: {
      const auto picks = std::span(function.operands).subspan(immediate, instruction.lanes);
      return absl::StrCat(" [", absl::StrJoin(picks, ", "), "]");
    }
    case TENON_OP_ARGUMENT:
    case TENON_OP_BINDING:
    case TENON_OP_DOT:
    case TENON_OP_AWAIT_COPIES:
    case TENON_OP_MATRIX_LOAD_LEFT:
    case TENON_OP_MATRIX_LOAD_RIGHT:
    case TENON_OP_MATRIX_MULTIPLY:
    case TENON_OP_MATRIX_STORE:
      return absl::StrCat(" ", immediate);
    case TENON_OP_SCRATCH:
      return absl::StrCat(" ", immediate, " bytes");
    case TENON_OP_SHARED:
      return absl::StrCat(" from byte ", immediate);
    case TENON_OP_ATOMIC:
      return absl::StrCat(" ", kOpcodeNames[immediate]);
    case TENON_OP_CALL:
      return absl::StrCat(" function ", immediate);
    case TENON_OP_FOR:
      return absl::StrCat(" step ", immediate);
    case TENON_OP_LOAD:
    case TENON_OP_STORE:
      if (instruction.alignment > 0) return absl::StrCat(" aligned ", instruction.alignment);
      return immediate == 1 ? "" : absl::StrCat(" stride ", immediate);
    default:
      return "";
  }
}

std::string InstructionText(const Function& function, size_t position) {
  const TenonInstruction& instruction = function.instructions[position];
  const int opcode = instruction.opcode;
  const bool is_memory =
      opcode == TENON_OP_BINDING || opcode == TENON_OP_SCRATCH || opcode == TENON_OP_SHARED;
  const bool is_effect = opcode == TENON_OP_STORE || opcode == TENON_OP_PREFETCH ||
                         opcode == TENON_OP_ATOMIC || opcode == TENON_OP_COPY_AHEAD ||
                         opcode == TENON_OP_MATRIX_STORE;
  std::string text;
  if (is_memory || (instruction.lanes > 0 && !is_effect)) text = absl::StrCat("%", position, " = ");
  text += kOpcodeNames[opcode];
  for (int i = 0; i < instruction.operand_count; ++i) {
    absl::StrAppend(&text, i == 0 ? " %" : ", %", function.operands[instruction.first_operand + i]);
  }
  text += ImmediateText(function, instruction);
  if (instruction.lanes == 0) return text;
  return absl::StrCat(text, " : ",
                      instruction.lanes > 1 ? absl::StrCat(int{instruction.lanes}, "x") : "",
                      TypeName(static_cast<ElementType>(instruction.type)));
}

}  // namespace

TenonFunction Function::View() const {
  return {.struct_size = sizeof(TenonFunction),
          .name = name.c_str(),
          .instructions = instructions.data(),
          .instruction_count = instructions.size(),
          .operands = operands.data(),
          .is_subroutine = is_subroutine,
          .binding_count = binding_count,
          .argument_count = argument_count,
          .group_size = group_size,
          .shared_bytes = shared_bytes,
          .effort = effort};
}

std::string Print(const Function& function) {
  std::string text =
      absl::StrCat(function.is_subroutine ? "subroutine " : "kernel ", function.name);
  if (function.group_size > 0) {
    absl::StrAppend(&text, ", ", function.group_size, " threads, ", function.shared_bytes,
                    " shared bytes");
  }
  if (function.effort != TENON_EFFORT_FULL) {
    text += function.effort == TENON_EFFORT_LOW ? ", low effort" : ", no effort";
  }
  text += '\n';
  size_t depth = 1;
  for (size_t i = 0; i < function.instructions.size(); ++i) {
    const int opcode = function.instructions[i].opcode;
    if (opcode == TENON_OP_END) --depth;
    absl::StrAppend(&text, std::string(2 * depth, ' '), InstructionText(function, i), "\n");
    if (opcode == TENON_OP_FOR || opcode == TENON_OP_LOOP || opcode == TENON_OP_IF) ++depth;
  }
  return text;
}

}  // namespace tenon
