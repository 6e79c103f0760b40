#include "cpu/x86/tidy.h"

#include <span>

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

class LoopCopier {
 public:
  explicit LoopCopier(Function& function)
      : function_(function), stand_ins_(function.registers.size(), kNone) {}

  // The loop is the end of `code`, from `head` on.
  void CopyInvariants(std::vector<Instruction>& code, size_t head) {
    const std::span<Instruction> loop = std::span(code).subspan(head);
    std::vector<Reg> seen;
    for (const Instruction& each : loop) {
      if (each.result != kNone) stand_ins_[seen.emplace_back(each.result)] = each.result;
    }
    std::vector<Instruction> moves;
    for (Instruction& each : loop) {
      Instruction::ForEachRead(each, [&](Reg& reg, bool is_foldable) {
        const Register original = function_.registers[reg];
        if (is_foldable && original.IsImmediate()) return;
        if (stand_ins_[reg] == kNone) {
          stand_ins_[seen.emplace_back(reg)] =
              function_.Add({.bank = original.bank, .bytes = original.bytes, .copy_of = reg});
          moves.push_back({.kind = Kind::kMove,
                           .depth = static_cast<uint8_t>(loop[0].depth - 1),
                           .result = stand_ins_[reg],
                           .sources = {reg, kNone, kNone}});
        }
        reg = stand_ins_[reg];
      });
    }
    for (const Reg reg : seen) stand_ins_[reg] = kNone;
    code.insert(code.begin() + static_cast<ptrdiff_t>(head), moves.begin(), moves.end());
  }

 private:
  Function& function_;
  std::vector<Reg> stand_ins_;  // By register. One that the loop changes stands for itself.
};

}  // namespace

void Tidy(Function& function) {
  const std::vector<bool> is_dead = FindDead(function);
  LoopCopier copier(function);
  std::vector<Instruction> code;
  code.reserve(function.code.size() + 32);
  size_t head = 0;
  int32_t latest_loop = -1;
  for (size_t i = 0; i < function.code.size(); ++i) {
    const Instruction& each = function.code[i];
    if (is_dead[i]) continue;
    if (each.kind == Kind::kLoopHead) {
      head = code.size();
      latest_loop = each.label;
    }
    code.push_back(each);
    if (each.is_jump() && each.label == latest_loop) copier.CopyInvariants(code, head);
  }
  function.code = std::move(code);
}

}  // namespace tenon::plugin::cpu::x86
