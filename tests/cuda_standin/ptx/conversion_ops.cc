// cvt.
#include <algorithm>
#include <cmath>
#include <limits>

#include "narrow_float.h"
#include "ptx/lanewise.h"

namespace cuda_standin::ptx {
namespace {

// `Exact` must hold `value` and every float exactly.
template <typename Exact>
inline float ToOddFloat(Exact value) {
  const auto nearest = static_cast<float>(value);
  const uint32_t towards_zero =
      Pack(nearest) - (std::abs(Exact{nearest}) > std::abs(value) ? 1 : 0);
  return nearest == value || std::isnan(value) ? nearest : Unpack<float>(towards_zero | 1);
}

// Rounds an f32 to a 16-bit type by stepping from the nearest value, where that is on the wrong
// side.
Value NarrowDirected(Decoder& d, Value value, Type type, Rounding rounding) {
  const Value nearest = NarrowFloat(d, value, type);
  if (rounding <= Rounding::kNearest) return nearest;
  return Map(
      d,
      [](float exact, float rounded, uint32_t bits, Rounding mode) {
        const bool away = mode == (exact < 0 ? Rounding::kDown : Rounding::kUp);
        if (away) return std::abs(rounded) < std::abs(exact) ? bits + 1 : bits;
        return std::abs(rounded) > std::abs(exact) ? bits - 1 : bits;
      },
      value, WidenFloat(d, nearest, type), nearest, d.Constant(static_cast<int>(rounding)));
}

Value RoundToIntegral(Decoder& d, Value value, Rounding rounding) {
  return WithFloat(value.wide, [&]<typename T>(T) {
    if (rounding == Rounding::kZero) return Map(d, [](T a) { return std::trunc(a); }, value);
    if (rounding == Rounding::kDown) return Map(d, [](T a) { return std::floor(a); }, value);
    if (rounding == Rounding::kUp) return Map(d, [](T a) { return std::ceil(a); }, value);
    return Map(d, [](T a) { return std::nearbyint(a); }, value);
  });
}

// Limits an integer of type `from` to the range of `to`.
Value Clamp(Decoder& d, Value value, Type from, Type to) {
  const auto digits = [](Type type) { return type.bits - (type.is_signed() ? 1 : 0); };
  const uint64_t high = ~uint64_t{0} >> (64 - std::min(digits(from), digits(to)));
  const uint64_t low = from.is_signed() && to.is_signed() ? ~high : 0;
  return WithInteger(from, [&]<typename T>(T) {
    return Map(
        d, [](T a, T least, T most) { return std::clamp(a, least, most); }, value,
        d.Constant(low, value.wide), d.Constant(high, value.wide));
  });
}

Value IntegerToInteger(Decoder& d, Type to, Type from) {
  Value value = Extend(d, d.Source(1, from, Decoder::kOrWider), from);
  if (d.Take("sat")) value = Clamp(d, value, from, to);
  return Extend(d, Resize(d, value, to.wide(), from.is_signed()), to);
}

Value IntegerToFloat(Decoder& d, Type to, Type from) {
  const Rounding rounding = TakeRounding(d);
  d.Check(rounding != Rounding::kNone && !to.packed);
  d.Take("ftz");
  const Value value = Extend(d, d.Source(1, from, Decoder::kOrWider), from);
  return WithInteger(from, [&]<typename I>(I) {
    if (to.bits == 16) {
      const Value odd = MapActive(d, [](I a) { return ToOddFloat<long double>(a); }, value);
      return NarrowDirected(d, odd, to, rounding);
    }
    return WithRounding(d, rounding, [&] {
      return WithFloat(to.wide(), [&]<typename F>(F) {
        return Map(d, [](I a) { return a == 0 ? F{0} : static_cast<F>(a); }, value);
      });
    });
  });
}

Value FloatSource(Decoder& d, size_t index, Type type, bool flush) {
  const Value value = WidenFloat(d, d.Source(index, type, Decoder::kOrWider), type);
  return flush && type.bits == 32 ? FlushSubnormal(d, value, type) : value;
}

Rounding TakeIntegerRounding(Decoder& d) {
  return static_cast<Rounding>(d.TakeOneOf({"rni", "rzi", "rmi", "rpi"}));
}

// Saturates. A NaN gives zero, or only the top bit if either type has 64 bits.
Value FloatToInteger(Decoder& d, Type to, Type from) {
  const Rounding rounding = TakeIntegerRounding(d);
  d.Check(rounding != Rounding::kNone && !from.packed);
  d.Take("sat");
  const Value value = RoundToIntegral(d, FloatSource(d, 1, from, d.Take("ftz")), rounding);
  const uint64_t high = ~uint64_t{0} >> (64 - to.bits + (to.is_signed() ? 1 : 0));
  const uint64_t low = to.is_signed() ? ~high : 0;
  const uint64_t nan = !from.wide() && !to.wide() ? 0 : to.is_signed() ? low : high / 2 + 1;
  return WithInteger(to, [&]<typename I>(I) {
    return WithFloat(value.wide, [&]<typename F>(F) {
      return Map(
          d,
          [](F a, I least, I most, I if_nan) {
            const bool below = a <= static_cast<F>(least);
            const bool above = a >= static_cast<F>(most);
            const auto inside = static_cast<I>(below || above || std::isnan(a) ? 0 : a);
            return std::isnan(a) ? if_nan : below ? least : above ? most : inside;
          },
          value, d.Constant(low, to.wide()), d.Constant(high, to.wide()),
          d.Constant(nan, to.wide()));
    });
  });
}

Value FloatToFloat(Decoder& d, Type to, Type from) {
  const Rounding integral = TakeIntegerRounding(d);
  const Rounding rounding = TakeRounding(d);
  const bool flush = d.Take("ftz");
  const bool saturate = d.Take("sat");
  const Type element = to.element();
  d.Check(!from.packed && (element.bits >= from.bits || rounding != Rounding::kNone));
  const auto convert = [&](size_t index) {
    Value value = FloatSource(d, index, from, flush);
    if (integral != Rounding::kNone) value = RoundToIntegral(d, value, integral);
    if (saturate) value = Saturate(d, value);
    if (element.bits == 16) {
      return NarrowDirected(d, value.wide ? RoundToOdd(d, value) : value, element, rounding);
    }
    if (to.wide()) return value.wide ? value : Map(d, [](float a) { return double{a}; }, value);
    if (!value.wide) return value;
    const Value narrow = WithRounding(
        d, rounding, [&] { return Map(d, [](double a) { return static_cast<float>(a); }, value); });
    return flush ? FlushSubnormal(d, narrow, to) : narrow;
  };
  return to.packed ? PackHalves(d, convert(2), convert(1)) : convert(1);
}

}  // namespace

Value WidenFloat(Decoder& d, Value value, Type type) {
  if (type.bits != 16) return value;
  if (type.kind == Type::kBFloat) return Map(d, [](uint32_t a) { return FromBFloat(a); }, value);
  return Map(d, [](uint32_t a) { return FromHalf(a); }, value);
}

Value NarrowFloat(Decoder& d, Value value, Type type) {
  if (type.bits != 16) return value;
  if (type.kind == Type::kBFloat) return Map(d, [](float a) { return ToBFloat(a); }, value);
  return Map(d, [](float a) { return ToHalf(a); }, value);
}

Value RoundToOdd(Decoder& d, Value value) {
  return Map(d, [](double a) { return ToOddFloat(a); }, value);
}

bool DecodeConversion(Decoder& d) {
  if (d.opcode() != "cvt") return false;
  if (d.Take("tf32")) {
    d.Check(d.Take("rna") && d.Take("f32"));
    d.SetResult(kB32, Map(d, [](float a) { return RoundToTf32(a); }, d.Source(1, kF32)));
    return true;
  }
  const Type to = d.TakeType();
  const Type from = d.TakeType();
  const auto convert = to.is_float() ? (from.is_float() ? FloatToFloat : IntegerToFloat)
                                     : (from.is_float() ? FloatToInteger : IntegerToInteger);
  d.Assign(d.operand(0), to, convert(d, to, from), Decoder::kOrWider);
  return true;
}

}  // namespace cuda_standin::ptx
