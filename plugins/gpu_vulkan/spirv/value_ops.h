// The device's own operations on values of 32 or 64 bits, and on booleans.
#pragma once

#include <concepts>

#include "gpu_vulkan/spirv/builder.h"

namespace tenon::plugin::vulkan {

// A value, or the bits of a constant that takes the other operand's type.
class Operand {
 public:
  Operand(Value value) : value_(value) {}
  Operand(std::integral auto bits) : bits_(bits) {}

  Value Like(Value other) const {
    return value_.builder ? value_ : other.builder->Constant(other.type, bits_);
  }

 private:
  Value value_;
  uint64_t bits_ = 0;
};

inline Value Like(Value a, Operand other) { return other.Like(a); }

Value operator+(Value a, Operand b);
Value operator-(Value a, Operand b);
Value operator*(Value a, Operand b);
Value operator/(Value a, Operand b);
Value operator%(Value a, Operand b);  // Of integers.
Value operator&(Value a, Operand b);
Value operator|(Value a, Operand b);
Value operator^(Value a, Operand b);
// The amount may have any integer type.
Value operator<<(Value a, Operand amount);
Value operator>>(Value a, Operand amount);
Value Not(Value a);
Value Negate(Value integer);

Value Eq(Value a, Operand b);
Value Ne(Value a, Operand b);
Value Lt(Value a, Operand b);
Value Le(Value a, Operand b);
inline Value Gt(Value a, Operand b) { return Lt(b.Like(a), a); }
inline Value Ge(Value a, Operand b) { return Le(b.Like(a), a); }
Value Select(Value condition, Value a, Operand b);
inline Value Min(Value a, Operand b) { return Select(Lt(a, b), a, b); }
inline Value Max(Value a, Operand b) { return Select(Gt(a, b), a, b); }

// These two give an I32.
Value LeadingZeros(Value integer);
Value OneBits(Value integer);

Value NativeSqrt(Value a);
Value NativeRound(Value a);

// Takes `step` from a state and a count to the next two, until the count is 0.
template <typename Step>
Value RepeatUntilZero(Value state, Value count, const Step& step) {
  SpirvBuilder& builder = *state.builder;
  const Variable states = builder.NewVariable(state);
  const Variable counts = builder.NewVariable(count);
  builder.BeginLoop();
  const auto [next, left] = step(states.Get(), counts.Get());
  states.Set(next);
  counts.Set(left);
  builder.BreakIf(Eq(left, 0));
  builder.End();
  return states.Get();
}

Value Cast(Value a, TenonType type);
Value Bitcast(Value a, TenonType type);
inline Value BitsOf(Value a) { return Bitcast(a, UnsignedOf(a.type)); }
// The halves of 64 bits, as U32s, and back.
Value LowWord(Value a);
Value HighWord(Value a);
Value JoinWords(Value low, Value high);

}  // namespace tenon::plugin::vulkan
