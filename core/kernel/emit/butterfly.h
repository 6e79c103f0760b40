// Complex registers, and the transforms of a few of them.
#pragma once

#include "absl/functional/function_ref.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon {

struct Complex {
  Reg re;
  Reg im;
};

inline Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
inline Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
inline Complex operator*(Complex a, double b) { return {a.re * b, a.im * b}; }
Complex operator*(Complex a, Complex b);
// a * factor + b
Complex MultiplyAdd(Complex a, Reg factor, Complex b);
// a - ib and a + ib
inline Complex MinusI(Complex a, Complex b) { return {a.re + b.im, a.im - b.re}; }
inline Complex PlusI(Complex a, Complex b) { return {a.re - b.im, a.im + b.re}; }

// The transform of 2, 4, 8 or an odd number of points. It gets all of them before it puts any, in
// an order that needs few registers.
using GetPoint = absl::FunctionRef<Complex(int64_t point)>;
using PutFrequency = absl::FunctionRef<void(int64_t frequency, Complex value)>;
void Butterfly(int64_t radix, GetPoint get, PutFrequency put);

}  // namespace tenon
