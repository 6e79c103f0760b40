// Integer arithmetic, logic and bit fields. Narrow types are computed in 32 bits.
#include <algorithm>

#include "ptx/lanewise.h"

namespace cuda_standin::ptx {
namespace {

using MaybeValue = std::optional<Value>;

Value Add(Decoder& d, Value a, Value b) {
  return WithBits(a.wide,
                  [&]<typename T>(T) { return Map(d, [](T x, T y) { return x + y; }, a, b); });
}

Value Extended(Decoder& d, size_t index, Type type) {
  return Extend(d, d.Source(index, type), type);
}

// Operations whose low bits depend on low bits alone, and so not on the sign.
template <typename T>
MaybeValue Modular(Decoder& d, Type type) {
  const std::string_view op = d.opcode();
  const auto unary = [&](auto f) { return Map(d, f, d.Source(1, type)); };
  const auto binary = [&](auto f) { return Map(d, f, d.Source(1, type), d.Source(2, type)); };
  if (op == "add") return Add(d, d.Source(1, type), d.Source(2, type));
  if (op == "sub") return binary([](T a, T b) { return a - b; });
  if (op == "and") return binary([](T a, T b) { return a & b; });
  if (op == "or") return binary([](T a, T b) { return a | b; });
  if (op == "xor") return binary([](T a, T b) { return a ^ b; });
  if (op == "neg") return unary([](T a) { return T{0} - a; });
  if (op == "not" && type.kind == Type::kPredicate) return unary([](T a) { return a ^ 1; });
  if (op == "not") return unary([](T a) { return ~a; });
  if (op == "mul" && d.Take("lo")) return binary([](T a, T b) { return a * b; });
  if (op == "mad" && d.Take("lo")) {
    return Map(
        d, [](T a, T b, T c) { return a * b + c; }, d.Source(1, type), d.Source(2, type),
        d.Source(3, type));
  }
  if (op == "shl") {
    return Map(
        d, [](T a, uint32_t n) { return n < sizeof(T) * 8 ? a << n : 0; }, d.Source(1, type),
        d.Source(2, kB32));
  }
  return std::nullopt;
}

template <typename T>
Value MinOrMax(Decoder& d, Value a, Value b) {
  if (d.opcode() == "min") return Map(d, [](T x, T y) { return x < y ? x : y; }, a, b);
  return Map(d, [](T x, T y) { return x > y ? x : y; }, a, b);
}

// Division by zero has an unspecified result, not a fault.
template <typename T>
MaybeValue SignAware(Decoder& d, Type type) {
  using U = std::make_unsigned_t<T>;
  constexpr bool kSigned = std::is_signed_v<T>;
  constexpr uint32_t kBits = sizeof(T) * 8;
  const std::string_view op = d.opcode();
  const auto source = [&](size_t index) { return Extended(d, index, type); };
  if (op == "min" || op == "max") {
    const bool clamps = kSigned && kBits == 32 && d.Take("relu");
    const Value chosen = MinOrMax<T>(d, source(1), source(2));
    return clamps ? Map(d, [](T x) -> T { return x > 0 ? x : 0; }, chosen) : chosen;
  }
  if (op == "shr") {
    return Map(
        d, [](T a, uint32_t n) -> T { return n < kBits ? a >> n
                                             : kSigned ? a >> (kBits - 1)
                                                       : 0; },
        source(1), d.Source(2, kB32));
  }
  if (op == "div") {
    return MapActive(
        d, [](T a, T b) -> T { return b == 0                  ? ~T{0}
                                      : kSigned && b == ~T{0} ? U{0} - a
                                                              : a / b; },
        source(1), source(2));
  }
  if (op == "rem") {
    return MapActive(
        d, [](T a, T b) -> T { return b == 0                  ? ~T{0}
                                      : kSigned && b == ~T{0} ? 0
                                                              : a % b; },
        source(1), source(2));
  }
  if constexpr (kSigned) {
    if (op == "abs") return Map(d, [](T a) -> T { return a < 0 ? U{0} - a : a; }, source(1));
  }
  if (op == "bfe") {
    return Map(
        d,
        [](T a, uint32_t start, uint32_t length) -> T {
          start &= 0xFF;
          length &= 0xFF;
          if (length == 0 || (!kSigned && start >= kBits)) return 0;
          start = start < kBits ? start : kBits - 1;
          const uint32_t end = start + length < kBits ? start + length : kBits;
          return static_cast<T>(static_cast<U>(a) << (kBits - end)) >> (kBits - end + start);
        },
        source(1), d.Source(2, kB32), d.Source(3, kB32));
  }
  return std::nullopt;
}

// The whole product of the first two sources, or its high half.
Value LongProduct(Decoder& d, Type type, bool keep_all) {
  const Value a = Extended(d, 1, type);
  const Value b = Extended(d, 2, type);
  return WithInteger(type, [&]<typename T>(T) {
    constexpr bool kSigned = std::is_signed_v<T>;
    if constexpr (sizeof(T) == 8) {
      using Long = std::conditional_t<kSigned, __int128_t, __uint128_t>;
      return MapActive(d, [](T x, T y) { return static_cast<T>(Long{x} * y >> 64); }, a, b);
    } else {
      using Long = std::conditional_t<kSigned, int64_t, uint64_t>;
      if (keep_all) return Map(d, [](T x, T y) { return Long{x} * y; }, a, b);
      if (type.bits == 16) return Map(d, [](T x, T y) -> T { return Long{x} * y >> 16; }, a, b);
      return Map(d, [](T x, T y) -> T { return Long{x} * y >> 32; }, a, b);
    }
  });
}

// mul and mad with .hi or .wide.
void LongMultiply(Decoder& d, Type type) {
  const bool keep_all = d.Take("wide");
  d.Check(keep_all ? !type.wide() : d.Take("hi"));
  const Type result{type.kind, keep_all ? 2 * type.bits : type.bits};
  const Value product = Resize(d, LongProduct(d, type, keep_all), result.wide());
  d.SetResult(result, d.opcode() == "mad" ? Add(d, product, d.Source(3, result)) : product);
}

// add, sub and mad that read or write the carry flag, which holds a borrow after a subtraction.
template <typename T>
MaybeValue WithCarry(Decoder& d, Type type) {
  const std::string_view op = d.opcode();
  const bool reads = op == "addc" || op == "subc" || op == "madc";
  const bool writes = (reads || op == "add" || op == "sub" || op == "mad") && d.Take("cc");
  if (!reads && !writes) return std::nullopt;
  d.Check(type.element().bits >= 32);
  Value a = d.Source(1, type);
  Value b = d.Source(2, type);
  if (op.starts_with("mad")) {
    const int high = d.TakeOneOf({"lo", "hi"});
    d.Check(high >= 0);
    a = high == 1 ? LongProduct(d, type, false) : Map(d, [](T x, T y) { return x * y; }, a, b);
    b = d.Source(3, type);
  }
  const Value in = reads ? d.carry() : d.Constant(0);
  const auto finish = [&](auto result, auto carry) {
    const Value value = Map(d, result, a, b, in);
    if (writes) EmitMove(d, d.carry(), Map(d, carry, a, b, in));
    return value;
  };
  if (op.starts_with("sub")) {
    return finish([](T x, T y, uint32_t c) { return x - y - c; },
                  [](T x, T y, uint32_t c) { return x < y || x - y < c; });
  }
  return finish([](T x, T y, uint32_t c) { return x + y + c; },
                [](T x, T y, uint32_t c) { return x + y < x || x + y + c < c; });
}

// Operations that give a 32-bit count or position.
template <typename T>
MaybeValue Count(Decoder& d, Type type) {
  const auto unary = [&](auto f) { return MapActive(d, f, d.Source(1, type)); };
  if (d.opcode() == "popc") return unary([](T a) { return std::popcount(a); });
  if (d.opcode() == "clz") return unary([](T a) { return std::countl_zero(a); });
  if (d.opcode() != "bfind" || type.is_signed()) return std::nullopt;
  if (d.Take("shiftamt")) return unary([](T a) { return a == 0 ? -1 : std::countl_zero(a); });
  return unary([](T a) { return static_cast<int>(std::bit_width(a)) - 1; });
}

template <typename T>
MaybeValue BitField(Decoder& d, Type type) {
  constexpr uint32_t kBits = sizeof(T) * 8;
  if (d.opcode() == "brev") {
    return MapActive(
        d,
        [](T a) {
          T reversed = 0;
          for (uint32_t i = 0; i < kBits; ++i) reversed = reversed << 1 | (a >> i & 1);
          return reversed;
        },
        d.Source(1, type));
  }
  if (d.opcode() != "bfi") return std::nullopt;
  return Map(
      d,
      [](T field, T base, uint32_t start, uint32_t length) -> T {
        start &= 0xFF;
        length &= 0xFF;
        if (start >= kBits) return base;
        const T mask = (length >= kBits ? ~T{0} : (T{1} << length) - 1) << start;
        return (base & ~mask) | (field << start & mask);
      },
      d.Source(1, type), d.Source(2, type), d.Source(3, kB32), d.Source(4, kB32));
}

inline uint32_t PermuteByte(uint32_t a, uint32_t b, uint32_t selector) {
  const uint32_t byte = ((selector & 4) != 0 ? b : a) >> (selector & 3) * 8 & 0xFF;
  return (selector & 8) != 0 ? (byte >> 7) * 0xFF : byte;
}

// Operations on three 32-bit words.
MaybeValue Ternary(Decoder& d) {
  const auto ternary = [&](auto f, auto... more) {
    return Map(d, f, d.Source(1, kB32), d.Source(2, kB32), d.Source(3, kB32), more...);
  };
  if (d.opcode() == "prmt") {
    return ternary([](uint32_t a, uint32_t b, uint32_t c) {
      return PermuteByte(a, b, c) | PermuteByte(a, b, c >> 4) << 8 |
             PermuteByte(a, b, c >> 8) << 16 | PermuteByte(a, b, c >> 12) << 24;
    });
  }
  if (d.opcode() == "lop3") {
    return ternary(
        [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
          uint32_t result = 0;
          for (int row = 0; row < 8; ++row) {
            result |=
                -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
          }
          return result;
        },
        d.Source(4, kB32));
  }
  if (d.opcode() != "shf") return std::nullopt;
  const int right = d.TakeOneOf({"l", "r"});
  const int clamp = d.TakeOneOf({"wrap", "clamp"});
  d.Check(right >= 0 && clamp >= 0);
  return ternary(
      [](uint32_t low, uint32_t high, uint32_t n, uint32_t variant) {
        n = (variant & 2) != 0 ? std::min(n, 32U) : n & 31;
        return static_cast<uint32_t>((uint64_t{high} << 32 | low) >>
                                     ((variant & 1) != 0 ? n : 32 - n));
      },
      d.Constant(right + 2 * clamp));
}

Value Packed(Decoder& d, Type type) {
  d.Check(d.opcode() == "add" || d.opcode() == "min" || d.opcode() == "max");
  const auto half = [&](Value a, Value b) {
    if (d.opcode() == "add") return Add(d, a, b);
    return MinOrMax<int32_t>(d, Extend(d, a, type.element()), Extend(d, b, type.element()));
  };
  const Value a = d.Source(1, type);
  const Value b = d.Source(2, type);
  return PackHalves(d, half(a, b), half(HighHalf(d, a), HighHalf(d, b)));
}

}  // namespace

bool DecodeInteger(Decoder& d) {
  Type type = d.TakeType();
  if (type.is_float()) return false;
  MaybeValue result = WithBits(type.wide(), [&]<typename T>(T) { return WithCarry<T>(d, type); });
  if (type.packed) result = Packed(d, type);
  if (!result) result = WithBits(type.wide(), [&]<typename T>(T) { return Modular<T>(d, type); });
  if (!result) result = WithInteger(type, [&]<typename T>(T) { return SignAware<T>(d, type); });
  if (!result && (d.opcode() == "mul" || d.opcode() == "mad")) {
    LongMultiply(d, type);
    return true;
  }
  if (!result && type.bits < 32) return false;
  if (!result) result = WithBits(type.wide(), [&]<typename T>(T) { return BitField<T>(d, type); });
  if (!result) result = Ternary(d);
  if (!result) {
    result = WithBits(type.wide(), [&]<typename T>(T) { return Count<T>(d, type); });
    type = kB32;
  }
  if (result) d.SetResult(type, *result);
  return result.has_value();
}

}  // namespace cuda_standin::ptx
