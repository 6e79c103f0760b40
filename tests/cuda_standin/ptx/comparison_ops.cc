// setp, set and testp.
#include <cmath>
#include <limits>

#include "ptx/lanewise.h"

namespace cuda_standin::ptx {
namespace {

// A comparison is the set of outcomes for which it holds.
enum Outcome : uint32_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

uint32_t TakeComparison(Decoder& d, Type type) {
  if (type.is_float()) {
    const int position = d.TakeOneOf({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu",
                                      "equ", "leu", "gtu", "neu", "geu"});
    d.Check(position >= 0);
    return position + 1;
  }
  if (const int position = d.TakeOneOf({"lt", "eq", "le", "gt", "ne", "ge"}); position >= 0) {
    return position + 1;
  }
  const int position = d.TakeOneOf({"lo", "ls", "hi", "hs"});
  d.Check(position >= 0 && !type.is_signed());
  return std::array<uint32_t, 4>{kLess, kLess | kEqual, kGreater, kGreater | kEqual}[position];
}

Value Compare(Decoder& d, Type type, uint32_t outcomes, bool flush, bool high) {
  const Type element = type.element();
  const auto source = [&](size_t index) {
    Value value = d.Source(index, type);
    if (!type.is_float()) return Extend(d, value, type);
    value = WidenFloat(d, high ? HighHalf(d, value) : value, element);
    return flush ? FlushSubnormal(d, value, element) : value;
  };
  const auto compare = [&]<typename T>(T) {
    return Map(
        d,
        [](T a, T b, uint32_t wanted) -> uint32_t {
          const uint32_t outcome = a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered;
          return (outcome & wanted) != 0;
        },
        source(1), source(2), d.Constant(outcomes));
  };
  return type.is_float() ? WithFloat(type.wide(), compare) : WithInteger(type, compare);
}

Value Not(Decoder& d, Value predicate) {
  return Map(d, [](uint32_t p) { return p ^ 1; }, predicate);
}

// Applies the optional .and, .or or .xor with the last operand.
Value Combine(Decoder& d, int logic, Value predicate) {
  if (logic < 0) return predicate;
  Operand operand = d.operand(3);
  const bool negated = std::exchange(operand.negated, false);
  const Value other = d.Source(operand, kPred);
  constexpr std::array<uint32_t, 3> kTruthTables = {0b1000, 0b1110, 0b0110};
  return Map(
      d, [](uint32_t a, uint32_t b, uint32_t table) { return table >> ((a * 2 + b) & 3) & 1; },
      predicate, negated ? Not(d, other) : other, d.Constant(kTruthTables[logic]));
}

void SetOrSetp(Decoder& d) {
  const Type result = d.opcode() == "set" ? d.TakeType() : kPred;
  const Type type = d.TakeType();
  const uint32_t outcomes = TakeComparison(d, type);
  const int logic = d.TakeOneOf({"and", "or", "xor"});
  const bool flush = d.Take("ftz");
  const Value holds = Compare(d, type, outcomes, flush, false);
  const Value first = Combine(d, logic, holds);
  const auto second = [&] {
    return Combine(d, logic, type.packed ? Compare(d, type, outcomes, flush, true) : Not(d, holds));
  };
  if (result.kind == Type::kPredicate) {
    const auto results = d.Items(0);
    d.Check(results.size() == 1 || results.size() == 2);
    if (results.size() == 2) d.Assign(results[1], kPred, second());
    d.Assign(results[0], kPred, first);
    return;
  }
  d.Check(!result.wide());
  const Value truth = result.is_float() ? NarrowFloat(d, d.Constant(Pack(1.0F)), result.element())
                                        : d.Constant(~0U);
  const auto number = [&](Value predicate) {
    return Map(d, [](uint32_t p, uint32_t bits) { return -p & bits; }, predicate, truth);
  };
  d.SetResult(result, type.packed ? PackHalves(d, number(first), number(second())) : number(first));
}

void Testp(Decoder& d) {
  enum Class : uint32_t { kSubnormal = 1, kNormal = 2, kInfinite = 4, kNaN = 8 };
  constexpr std::array<uint32_t, 6> kClasses = {
      kSubnormal | kNormal, kInfinite, kSubnormal | kNormal | kInfinite, kNaN, kNormal, kSubnormal};
  const int test =
      d.TakeOneOf({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Type type = d.TakeType();
  d.Check(test >= 0 && type.kind == Type::kFloat && type.element().bits >= 32);
  d.SetResult(kPred, WithFloat(type.wide(), [&]<typename T>(T) {
                return Map(
                    d,
                    [](T a, uint32_t wanted) -> uint32_t {
                      // PTX counts zero as normal.
                      const bool subnormal = a != 0 && std::abs(a) < std::numeric_limits<T>::min();
                      const uint32_t found = std::isnan(a)   ? kNaN
                                             : std::isinf(a) ? kInfinite
                                             : subnormal     ? kSubnormal
                                                             : kNormal;
                      return (found & wanted) != 0;
                    },
                    d.Source(1, type), d.Constant(kClasses[test]));
              }));
}

}  // namespace

bool DecodeComparison(Decoder& d) {
  if (d.opcode() == "setp" || d.opcode() == "set") {
    SetOrSetp(d);
  } else if (d.opcode() == "testp") {
    Testp(d);
  } else {
    return false;
  }
  return true;
}

}  // namespace cuda_standin::ptx
