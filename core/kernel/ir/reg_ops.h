// Arithmetic on registers, one instruction each, with the meaning that tenon_kernel.h gives it.
#pragma once

#include "core/kernel/ir/code.h"

namespace tenon {

// A constant of the same type as `like`. Integers of over 53 bits need Code::Bits.
inline Reg ConstantLike(Reg like, double value) { return like.code->Number(like.type, value); }

// Each of these takes two registers, or a register and a number.
#define TENON_REG_BINARY(name, opcode, result_type)                                    \
  inline Reg name(Reg a, Reg b) { return a.code->Apply(opcode, result_type, {a, b}); } \
  inline Reg name(Reg a, double b) { return name(a, ConstantLike(a, b)); }             \
  inline Reg name(double a, Reg b) { return name(ConstantLike(b, a), b); }
TENON_REG_BINARY(operator+, TENON_OP_ADD, a.type)
TENON_REG_BINARY(operator-, TENON_OP_SUB, a.type)
TENON_REG_BINARY(operator*, TENON_OP_MUL, a.type)
TENON_REG_BINARY(operator/, TENON_OP_DIV, a.type)
TENON_REG_BINARY(operator%, TENON_OP_REM, a.type)
TENON_REG_BINARY(operator&, TENON_OP_AND, a.type)
TENON_REG_BINARY(operator|, TENON_OP_OR, a.type)
TENON_REG_BINARY(operator^, TENON_OP_XOR, a.type)
TENON_REG_BINARY(operator<<, TENON_OP_SHL, a.type)
TENON_REG_BINARY(operator>>, TENON_OP_SHR, a.type)
TENON_REG_BINARY(Min, TENON_OP_MIN, a.type)
TENON_REG_BINARY(Max, TENON_OP_MAX, a.type)
TENON_REG_BINARY(Eq, TENON_OP_EQ, ElementType::kBool)
TENON_REG_BINARY(Ne, TENON_OP_NE, ElementType::kBool)
TENON_REG_BINARY(Lt, TENON_OP_LT, ElementType::kBool)
TENON_REG_BINARY(Le, TENON_OP_LE, ElementType::kBool)
#undef TENON_REG_BINARY

template <typename A, typename B>
Reg Gt(A a, B b) {
  return Lt(b, a);
}
template <typename A, typename B>
Reg Ge(A a, B b) {
  return Le(b, a);
}

inline Reg Not(Reg a) { return a ^ a.code->Int(-1, a.type); }
inline Reg Fma(Reg a, Reg b, Reg c) { return a.code->Apply(TENON_OP_FMA, a.type, {a, b, c}); }
inline Reg Sqrt(Reg a) { return a.code->Apply(TENON_OP_SQRT, a.type, {a}); }
inline Reg Floor(Reg a) { return a.code->Apply(TENON_OP_FLOOR, a.type, {a}); }
inline Reg RoundEven(Reg a) { return a.code->Apply(TENON_OP_ROUND, a.type, {a}); }
inline Reg Select(Reg condition, Reg a, Reg b) {
  return a.code->Apply(TENON_OP_SELECT, a.type, {condition, a, b});
}
inline Reg Cast(Reg a, ElementType type) { return a.code->Apply(TENON_OP_CONVERT, type, {a}); }
inline Reg Bitcast(Reg a, ElementType type) { return a.code->Apply(TENON_OP_BITCAST, type, {a}); }

}  // namespace tenon
