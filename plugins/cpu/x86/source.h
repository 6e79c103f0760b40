// A kernel function, with what lowering asks about its instructions.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "c_api/tenon_kernel.h"

namespace tenon::plugin::cpu::x86 {

class Source {
 public:
  // Declines a function whose operands or blocks are malformed.
  explicit Source(const TenonFunction& function);

  int size() const { return static_cast<int>(function.instruction_count); }
  const TenonInstruction& operator[](int position) const { return function.instructions[position]; }
  // The position of an operand, or of the earliest instruction that has the same value.
  int Operand(int position, int number) const;
  bool IsRepeat(int position) const { return facts_[position].original != position; }

  // What the loop that starts there computes alike on each trip, to be lowered before it. Core has
  // hoisted all else, but cannot see that a load of a scratch is invariant.
  std::span<const int> InvariantsOf(int loop) const;
  bool IsHoisted(int position) const { return facts_[position].is_hoisted; }

  int LoopDepth(int position) const { return facts_[position].loop_depth; }
  // Whether a user at that position could do its work too, and so spare its instructions.
  bool CanAbsorb(int user, int position) const {
    return facts_[position].uses == 1 && LoopDepth(position) == LoopDepth(user);
  }
  bool IsSplatted(int position) const { return facts_[position].is_splatted; }
  std::optional<int64_t> ConstantAt(int position) const;
  // For a comparison of a ramp with a constant: a bit for each lane in which it holds.
  std::optional<uint64_t> FixedMaskAt(int position) const;
  // The lanes of a few steps of integer arithmetic on ramps and constants. Empty for anything else.
  std::vector<int32_t> FixedLanesAt(int position, int steps = 10) const;

  // Whether it is a scratch that is only loaded and stored in fixed pieces.
  bool HasFixedAccesses(int memory) const {
    return (*this)[memory].opcode == TENON_OP_SCRATCH && !facts_[memory].has_varying_access;
  }
  // Whether those also lie apart, and so can be variables.
  bool IsVariables(int memory) const {
    return HasFixedAccesses(memory) && !facts_[memory].has_overlaps;
  }

  const TenonFunction& function;

 private:
  struct Facts {
    int original = 0;
    int uses = 0;
    int loop_depth = 0;
    bool is_hoisted = false;
    bool is_splatted = false;
    bool has_varying_access = false;
    bool has_overlaps = false;
  };
  // By scratch and first byte: the first access to each piece.
  using Pieces = std::map<std::pair<int, int64_t>, int>;

  void FindBlocks();
  void FindPieces();
  void FindRepeats();
  void FindInvariants();
  void HoistFrom(int loop, int end);
  void CountUses();
  bool LiesApart(int access, int64_t first_byte, Pieces& pieces) const;

  std::vector<Facts> facts_;
  std::map<int, std::vector<int>> invariants_;  // By the position of a loop.
};

}  // namespace tenon::plugin::cpu::x86
