#include "cpu/x86/tidy.h"

#include <optional>
#include <span>
#include <utility>

namespace tenon::plugin::cpu::x86 {
namespace {

std::vector<bool> FindDead(const Function& function) {
  std::vector<int> reads(function.registers.size());
  for (const Instruction& each : function.code)
    Instruction::ForEachRead(each, [&](Reg reg, bool) { ++reads[reg]; });
  std::vector<bool> is_dead(function.code.size());
  for (size_t i = function.code.size(); i-- > 0;) {
    const Instruction& each = function.code[i];
    if (each.result == kNone || reads[each.result] > 0) continue;
    is_dead[i] = true;
    Instruction::ForEachRead(each, [&](Reg reg, bool) { --reads[reg]; });
  }
  return is_dead;
}

class Copier {
 public:
  explicit Copier(Function& function)
      : function_(function), stand_ins_(function.registers.size(), kNone) {}

  // The loop is the end of `code`, from `head` on.
  void CopyInvariants(std::vector<Instruction>& code, size_t head) {
    const std::span<Instruction> loop = std::span(code).subspan(head);
    for (const Instruction& each : loop) {
      if (each.result != kNone) stand_ins_[seen_.emplace_back(each.result)] = each.result;
    }
    std::vector<Instruction> moves;
    for (Instruction& each : loop) {
      Instruction::ForEachRead(each, [&](Reg& reg, bool is_foldable) {
        const Register& info = function_.registers[reg];
        const bool is_free =
            is_foldable ? info.IsImmediate() : each.kind == Kind::kMove && info.is_constant;
        if (!is_free) reg = StandIn(reg, loop[0].depth - 1, moves);
      });
    }
    Forget();
    code.insert(code.begin() + static_cast<ptrdiff_t>(head), moves.begin(), moves.end());
  }

  // Elsewhere, the instructions between two labels share the loads of their vector constants.
  void CopyConstants(Instruction& user, std::vector<Instruction>& code) {
    if (user.is_label() || user.kind == Kind::kCall) Forget();
    Instruction::ForEachRead(user, [&](Reg& reg, bool) {
      const Register& info = function_.registers[reg];
      if (info.is_constant && info.bank != Bank::kInteger) reg = StandIn(reg, user.depth, code);
    });
  }

 private:
  void Forget() {
    for (const Reg reg : seen_) stand_ins_[reg] = kNone;
    seen_.clear();
  }

  Reg StandIn(Reg reg, int depth, std::vector<Instruction>& moves) {
    if (stand_ins_[reg] != kNone) return stand_ins_[reg];
    const Register original = function_.registers[reg];
    const Reg copy =
        function_.Add({.bank = original.bank, .bytes = original.bytes, .copy_of = reg});
    moves.push_back({.kind = Kind::kMove,
                     .depth = static_cast<uint8_t>(depth),
                     .result = copy,
                     .sources = {reg, kNone, kNone}});
    return stand_ins_[seen_.emplace_back(reg)] = copy;
  }

  Function& function_;
  std::vector<Reg> stand_ins_;  // By register. One that a loop changes stands for itself.
  std::vector<Reg> seen_;
};

// Whether each instruction is the head of a loop that holds no other.
std::vector<bool> FindInnermostLoops(const std::vector<Instruction>& code) {
  std::vector<bool> is_innermost(code.size());
  std::optional<size_t> head;
  for (size_t i = 0; i < code.size(); ++i) {
    if (code[i].kind == Kind::kLoopHead) head = i;
    if (head && code[i].is_jump() && code[i].label == code[*head].label) is_innermost[*head] = true;
  }
  return is_innermost;
}

}  // namespace

void Tidy(Function& function) {
  const std::vector<bool> is_dead = FindDead(function);
  const std::vector<bool> is_innermost = FindInnermostLoops(function.code);
  Copier copier(function);
  std::vector<Instruction> code;
  code.reserve(function.code.size() + 32);
  std::optional<size_t> head;
  for (size_t i = 0; i < function.code.size(); ++i) {
    Instruction& each = function.code[i];
    if (is_dead[i]) continue;
    if (!head && each.kind != Kind::kMove) copier.CopyConstants(each, code);
    if (is_innermost[i]) head = code.size();
    code.push_back(each);
    if (head && each.is_jump() && each.label == code[*head].label)
      copier.CopyInvariants(code, *std::exchange(head, std::nullopt));
  }
  function.code = std::move(code);
}

}  // namespace tenon::plugin::cpu::x86
