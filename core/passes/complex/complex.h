// Complex arrays as pairs of real ones.
#pragma once

#include <optional>
#include <vector>

#include "core/ir/tensor.h"
#include "core/target/target.h"

namespace tenon {

// A complex array, or a real one if `im` is null.
struct Parts {
  Tensor re;
  Tensor im = {};
};

inline Parts operator+(Parts a, Parts b) { return {a.re + b.re, a.im + b.im}; }
inline Parts operator-(Parts a, Parts b) { return {a.re - b.re, a.im - b.im}; }
inline Parts operator*(Parts a, Parts b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// Applies `function` to both parts.
template <typename Function>
Parts Both(Parts x, const Function& function) {
  return {function(x.re), function(x.im)};
}

// Between the parts and one array with a last axis of 2, as in memory.
Tensor Interleave(Parts x);
inline Parts Separate(Tensor x) { return {Unstack(x, 0), Unstack(x, 1)}; }

Parts Choose(Tensor condition, Parts a, Parts b);
Tensor Magnitude(Parts z);
Parts Divide(Parts a, Parts b);

// exp, sqrt and the like. Nothing, for any other op.
std::optional<Parts> ExpandComplexFunction(Opcode opcode, std::vector<Parts> operands);

// An elementwise op with a complex operand or result. Nothing, if it is not supported.
std::optional<Parts> ExpandComplexElementwise(const Op& op, const std::vector<Parts>& operands);

// A dot or convolution.
Parts ExpandComplexProduct(const Op& op, Parts a, Parts b, const Target& target);
Parts ExpandFft(const Op& op, Parts x, const Target& target);

}  // namespace tenon
