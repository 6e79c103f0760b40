// A kernel function, with what lowering asks about its instructions.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "c_api/tenon_kernel.h"

namespace tenon::plugin::cpu::x86 {

class Source {
 public:
  // Declines a function whose operands or blocks are malformed.
  explicit Source(const TenonFunction& function);

  int size() const { return static_cast<int>(function.instruction_count); }
  const TenonInstruction& operator[](int position) const { return function.instructions[position]; }
  int Operand(int position, int number) const;

  int LoopDepth(int position) const { return facts_[position].loop_depth; }
  // Whether a user at that position could do its work too, and so spare its instructions.
  bool CanAbsorb(int user, int position) const {
    return facts_[position].uses == 1 && LoopDepth(position) == LoopDepth(user);
  }
  bool IsSplatted(int position) const { return facts_[position].is_splatted; }
  std::optional<int64_t> ConstantAt(int position) const;

  // Whether a scratch is only loaded and stored in fixed pieces that lie apart, which can be
  // variables.
  bool IsVariables(int scratch) const { return !facts_[scratch].needs_memory; }

  const TenonFunction& function;

 private:
  struct Facts {
    int uses = 0;
    int loop_depth = 0;
    bool is_splatted = false;
    bool needs_memory = false;
  };
  // By scratch and first byte: the first access to each piece.
  using Pieces = std::map<std::pair<int, int64_t>, int>;

  bool AccessesPiece(int access, Pieces& pieces) const;

  std::vector<Facts> facts_;
};

}  // namespace tenon::plugin::cpu::x86
