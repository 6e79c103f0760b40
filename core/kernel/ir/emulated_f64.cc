#include "core/kernel/ir/emulated_f64.h"

#include <bit>
#include <concepts>
#include <utility>

#include "core/kernel/ir/reg_ops.h"
#include "support/numbers/soft_float.h"

namespace tenon {
namespace {

using enum ElementType;

// A register with the operations that SoftFloat asks for. Unlike those of a Reg, their constants
// are bits.
struct Word {
  Word(Reg reg) : reg(reg), type(static_cast<TenonType>(reg.type)) {}

  Reg reg;
  TenonType type;
};

Word Like(Word, Word other) { return other; }
Word Like(Word a, std::integral auto bits) { return a.reg.code->Bits(a.reg.type, bits); }

#define TENON_WORD_BINARY(name) \
  Word name(Word a, auto b) { return tenon::name(a.reg, Like(a, b).reg); }
TENON_WORD_BINARY(operator+)
TENON_WORD_BINARY(operator-)
TENON_WORD_BINARY(operator*)
TENON_WORD_BINARY(operator/)
TENON_WORD_BINARY(operator%)
TENON_WORD_BINARY(operator&)
TENON_WORD_BINARY(operator|)
TENON_WORD_BINARY(operator^)
TENON_WORD_BINARY(Min)
TENON_WORD_BINARY(Max)
TENON_WORD_BINARY(Eq)
TENON_WORD_BINARY(Ne)
TENON_WORD_BINARY(Lt)
TENON_WORD_BINARY(Le)
#undef TENON_WORD_BINARY

Word operator<<(Word a, auto amount) { return a.reg << Cast(Like(a, amount).reg, a.reg.type); }
Word operator>>(Word a, auto amount) { return a.reg >> Cast(Like(a, amount).reg, a.reg.type); }
Word Not(Word a) { return Not(a.reg); }
Word Negate(Word integer) { return 0 - integer.reg; }
Word Select(Word condition, Word a, auto b) { return Select(condition.reg, a.reg, Like(a, b).reg); }
Word Cast(Word a, TenonType type) { return Cast(a.reg, static_cast<ElementType>(type)); }
Word Bitcast(Word a, TenonType type) { return Bitcast(a.reg, static_cast<ElementType>(type)); }
Word NativeSqrt(Word f32) { return Sqrt(f32.reg); }
Word NativeRound(Word f32) { return RoundEven(f32.reg); }

Word LeadingZeros(Word integer) {
  Code& code = *integer.reg.code;
  const int unused = 64 - BitWidth(integer.reg.type);
  if (const auto bits = code.ConstantBits(integer.reg)) {
    return code.Int(std::countl_zero(*bits) - unused, kI32);
  }
  return Cast(code.Apply(TENON_OP_CLZ, integer.reg.type, {integer.reg}), kI32);
}

// All lanes go on until the last is done.
template <typename Step>
Word RepeatUntilZero(Word state, Word count, const Step& step) {
  Code& code = *state.reg.code;
  const int lanes = std::max(state.reg.lanes, count.reg.lanes);
  const Reg states = code.Variable(code.Widen(state.reg, lanes));
  const Reg counts = code.Variable(code.Widen(count.reg, lanes));
  code.Loop([&] {
    const auto [next, left] = step(code.Get(states), code.Get(counts));
    code.Set(states, next.reg);
    code.Set(counts, left.reg);
    Reg any = code.Lanes(left.reg, 0, 1);
    for (int lane = 1; lane < lanes; ++lane) any = any | code.Lanes(left.reg, lane, 1);
    code.BreakIf(Eq(any, ConstantLike(any, 0)));
  });
  return code.Get(states);
}

using Soft = SoftFloat<Word>;

Reg BitsOf(Reg x) { return Bitcast(x, x.type == kF32 ? kU32 : kU64); }

Reg Convert(Reg x, ElementType to) {
  if (IsFloat(x.type) && IsFloat(to)) {
    return Bitcast(Soft::Resize(BitsOf(x), to == kF32 ? TENON_TYPE_U32 : TENON_TYPE_U64).reg, to);
  }
  if (to != kF64) return Cast(Soft::ToInteger(BitsOf(x)).reg, to);
  return Bitcast(Soft::FromInteger(Cast(x, IsSigned(x.type) ? kI64 : kU64)).reg, kF64);
}

}  // namespace

Reg EmulateF64(TenonOpcode opcode, ElementType type, const Regs& operands) {
  if ((type != kF64 && operands[0].type != kF64) || opcode == TENON_OP_SELECT ||
      opcode == TENON_OP_BITCAST) {
    return {};
  }
  if (opcode == TENON_OP_CONVERT) return Convert(operands[0], type);
  std::vector<Word> bits;
  for (const Reg operand : operands) bits.emplace_back(BitsOf(operand));
  const Reg result = Soft::Apply(opcode, bits).reg;
  return type == kF64 ? Bitcast(result, kF64) : result;
}

void HoldF64AsBits(Function& function) {
  for (TenonInstruction& instruction : function.instructions) {
    if (instruction.type == TENON_TYPE_F64) instruction.type = TENON_TYPE_U64;
  }
}

}  // namespace tenon
