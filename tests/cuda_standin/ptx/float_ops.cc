// Floating-point arithmetic. The 16-bit types are computed in f32, which rounds them correctly.
#include <cfenv>
#include <cmath>

#include "ptx/lanewise.h"

namespace cuda_standin::ptx {
namespace {

using Operands = std::array<Value, 3>;

// A device's f32 results have a single NaN.
inline float Canonical(float x) { return std::isnan(x) ? std::bit_cast<float>(0x7FFFFFFF) : x; }
inline double Canonical(double x) { return x; }

// The smaller of two numbers, where -0 is below +0 and a NaN loses.
template <typename T>
inline T Minimum(T a, T b) {
  const T if_equal = Unpack<T>(Pack(a) | Pack(b));
  return a == b ? if_equal : a < b || std::isnan(b) ? a : b;
}

template <typename T>
Value Compute(Decoder& d, const Operands& x, bool propagate_nan) {
  const std::string_view op = d.opcode();
  const auto binary = [&](auto f) { return Map(d, f, x[0], x[1]); };
  if (op == "add") return binary([](T a, T b) { return Canonical(a + b); });
  if (op == "sub") return binary([](T a, T b) { return Canonical(a - b); });
  if (op == "mul") return binary([](T a, T b) { return Canonical(a * b); });
  if (op == "div") return binary([](T a, T b) { return Canonical(a / b); });
  if (op == "fma" || op == "mad") {
    return Map(d, [](T a, T b, T c) { return Canonical(std::fma(a, b, c)); }, x[0], x[1], x[2]);
  }
  if (op == "min" || op == "max") {
    const Value result = op == "min" ? binary([](T a, T b) { return Canonical(Minimum(a, b)); })
                                     : binary([](T a, T b) { return Canonical(-Minimum(-a, -b)); });
    if (!propagate_nan) return result;
    return Map(
        d, [](T a, T b, T c) { return std::isunordered(a, b) ? Canonical(T{NAN}) : c; }, x[0], x[1],
        result);
  }
  if (op == "copysign") return binary([](T sign, T a) { return std::copysign(a, sign); });
  if (op == "neg") return Map(d, [](T a) { return -a; }, x[0]);
  if (op == "abs") return Map(d, [](T a) { return std::abs(a); }, x[0]);
  if (op == "sqrt") return Map(d, [](T a) { return Canonical(std::sqrt(a)); }, x[0]);
  if (op == "rcp") return Map(d, [](T a) { return Canonical(1 / a); }, x[0]);
  if (op == "rsqrt") return Map(d, [](T a) { return Canonical(1 / std::sqrt(a)); }, x[0]);
  d.Check(!x[0].wide);
  const auto function = [&](auto f) { return MapActive(d, f, x[0]); };
  if (op == "ex2") return function([](float a) { return Canonical(std::exp2(a)); });
  if (op == "lg2") return function([](float a) { return Canonical(std::log2(a)); });
  if (op == "sin") return function([](float a) { return Canonical(std::sin(a)); });
  if (op == "cos") return function([](float a) { return Canonical(std::cos(a)); });
  return function([](float a) { return Canonical(std::tanh(a)); });
}

// a * b + c of 16-bit values in f64, where the product is exact, with the sum rounded to odd.
Value NarrowFma(Decoder& d, const Operands& x) {
  return RoundToOdd(d, Map(
                           d,
                           [](float a, float b, float c) {
                             const double product = double{a} * b;
                             const double sum = product + c;
                             const double part = sum - product;
                             const double error = (product - (sum - part)) + (c - part);
                             const uint64_t towards_zero =
                                 Pack(sum) - ((Pack(sum) ^ Pack(error)) >> 63);
                             return std::abs(error) > 0 ? Unpack<double>(towards_zero | 1) : sum;
                           },
                           x[0], x[1], x[2]));
}

// Zero if `op` is not a floating-point operation.
size_t Arity(std::string_view op) {
  const auto among = [&](std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) {
      if (op == name) return true;
    }
    return false;
  };
  if (among({"fma", "mad"})) return 3;
  if (among({"add", "sub", "mul", "div", "min", "max", "copysign"})) return 2;
  return among({"neg", "abs", "sqrt", "rcp", "rsqrt", "ex2", "lg2", "sin", "cos", "tanh"}) ? 1 : 0;
}

void SetRounding(const Instruction& instruction, Warp&, Mask) {
  std::fesetround(static_cast<int>(instruction.immediate));
}

}  // namespace

Rounding TakeRounding(Decoder& d) {
  return static_cast<Rounding>(d.TakeOneOf({"rn", "rz", "rm", "rp"}));
}

Value WithRounding(Decoder& d, Rounding rounding, const std::function<Value()>& emit) {
  if (rounding <= Rounding::kNearest) return emit();
  constexpr std::array kModes = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  d.Emit(SetRounding).immediate = kModes[static_cast<int>(rounding)];
  const Value result = emit();
  d.Emit(SetRounding).immediate = FE_TONEAREST;
  return result;
}

Value FlushSubnormal(Decoder& d, Value value, Type type) {
  const bool is_half = type.kind == Type::kFloat && type.element().bits == 16;
  const uint64_t smallest = value.wide ? Pack(0x1p-1022) : Pack(is_half ? 0x1p-14F : 0x1p-126F);
  return WithFloat(value.wide, [&]<typename T>(T) {
    return Map(
        d, [](T a, T least) { return std::abs(a) < least ? std::copysign(T{0}, a) : a; }, value,
        d.Constant(smallest, value.wide));
  });
}

Value Saturate(Decoder& d, Value value) {
  return WithFloat(value.wide, [&]<typename T>(T) {
    return Map(d, [](T a) -> T { return a > 1 ? 1 : a > 0 ? a : 0; }, value);
  });
}

bool DecodeFloat(Decoder& d) {
  const size_t arity = d.PeekType().is_float() ? Arity(d.opcode()) : 0;
  if (arity == 0) return false;
  const Type type = d.TakeType();
  const Type element = type.element();
  const Rounding rounding = TakeRounding(d);
  d.Check(element.bits > 16 || rounding <= Rounding::kNearest);
  d.TakeOneOf({"approx", "full"});  // The exact result is within every documented bound.
  const bool flush = d.Take("ftz");
  const bool saturate = d.Take("sat");
  const bool propagate_nan = d.Take("NaN");

  const auto compute = [&](bool high) {
    Operands x;
    for (size_t i = 0; i < arity; ++i) {
      x[i] = d.Source(i + 1, type);
      x[i] = WidenFloat(d, high ? HighHalf(d, x[i]) : x[i], element);
      if (flush) x[i] = FlushSubnormal(d, x[i], element);
    }
    Value result = WithRounding(d, rounding, [&] {
      if (arity == 3 && element.bits == 16) return NarrowFma(d, x);
      return WithFloat(type.wide(), [&]<typename T>(T) { return Compute<T>(d, x, propagate_nan); });
    });
    if (flush) result = FlushSubnormal(d, result, element);
    return NarrowFloat(d, saturate ? Saturate(d, result) : result, element);
  };
  d.SetResult(type, type.packed ? PackHalves(d, compute(false), compute(true)) : compute(false));
  return true;
}

}  // namespace cuda_standin::ptx
