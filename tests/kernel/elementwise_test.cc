#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "tests/kernel/run_op.h"

namespace tenon::test {
namespace {

using enum ElementType;
using Numbers = std::vector<double>;
using Longs = std::vector<int64_t>;

Column Integers(ElementType type, const Longs& values) {
  Column column = {type};
  for (const uint64_t value : values)
    column.bits.push_back(value & (~0ULL >> (64 - BitWidth(type))));
  return column;
}

std::vector<ElementType> NarrowFloats() {
  std::vector<ElementType> types;
  for (int i = 0; i <= static_cast<int>(kLastElementType); ++i) {
    if (IsNarrowFloat(static_cast<ElementType>(i))) types.push_back(static_cast<ElementType>(i));
  }
  return types;
}

Column EveryValue(ElementType type) {
  const int unused = type == kTF32 ? 13 : 0;
  Column column = {type};
  for (uint64_t bits = 0; bits >> (BitWidth(type) - unused) == 0; ++bits) {
    column.bits.push_back(bits << unused);
  }
  return column;
}

// Equal bits, except that any NaN stands for another.
testing::AssertionResult SameFloats(const Words& actual, const Column& expected) {
  for (size_t i = 0; i < actual.size(); ++i) {
    const double got = DecodeFloat(expected.type, actual[i]);
    const double wanted = DecodeFloat(expected.type, expected.bits[i]);
    if (actual[i] == expected.bits[i] || (std::isnan(got) && std::isnan(wanted))) continue;
    return testing::AssertionFailure()
           << TypeName(expected.type) << " element " << i << " is " << got << ", not " << wanted;
  }
  return testing::AssertionSuccess();
}

Numbers Decoded(const Column& column) {
  Numbers values;
  for (const uint64_t bits : column.bits) values.push_back(DecodeFloat(column.type, bits));
  return values;
}

class ElementwiseTest : public testing::TestWithParam<const char*> {
 protected:
  void ExpectIntegers(Opcode opcode, ElementType type, const std::vector<Longs>& operands,
                      const Longs& expected) {
    std::vector<Column> inputs;
    for (const Longs& operand : operands) inputs.push_back(Integers(type, operand));
    EXPECT_EQ(RunOp(device_, opcode, inputs), Integers(type, expected).bits)
        << InfoOf(opcode).name << " on " << TypeName(type);
  }

  void ExpectFloats(Opcode opcode, ElementType type, const std::vector<Numbers>& operands,
                    const Numbers& expected, const Attributes& attrs = {}) {
    std::vector<Column> inputs;
    for (const Numbers& operand : operands) inputs.push_back(Floats(type, operand));
    EXPECT_TRUE(SameFloats(RunOp(device_, opcode, inputs, type, attrs), Floats(type, expected)))
        << InfoOf(opcode).name;
  }

  Words Convert(const Column& input, ElementType to) {
    return RunOp(device_, Opcode::kConvert, {input}, to);
  }

  Device device_{GetParam()};
};

TEST_P(ElementwiseTest, SignedIntegersHaveNoUndefinedCases) {
  for (const ElementType type : {kI4, kI8, kI16, kI32, kI64}) {
    const int width = BitWidth(type);
    const auto lowest = static_cast<int64_t>(~0ULL << (width - 1));
    const int64_t highest = ~lowest;
    ExpectIntegers(Opcode::kDivide, type, {{7, -7, 5, lowest}, {2, 2, 0, -1}}, {3, -3, -1, lowest});
    ExpectIntegers(Opcode::kRemainder, type, {{7, -7, 5, lowest}, {2, 2, 0, -1}}, {1, -1, 5, 0});
    const std::vector<Longs> shifts = {{-2, -2, -2, 3}, {1, width, -1, width}};
    ExpectIntegers(Opcode::kShiftLeft, type, shifts, {-4, 0, 0, 0});
    ExpectIntegers(Opcode::kShiftRightLogical, type, shifts, {highest, 0, 0, 0});
    ExpectIntegers(Opcode::kShiftRightArithmetic, type, shifts, {-1, -1, -1, 0});
    ExpectIntegers(Opcode::kPower, type,
                   {{3, 0, 2, 1, -1, -1, 0, -1}, {5, 0, -1, -3, -3, -2, -1, highest}},
                   {243, 1, 0, 1, -1, 1, 0, -1});
    ExpectIntegers(Opcode::kAbs, type, {{-3, 3, lowest}}, {3, 3, lowest});
    ExpectIntegers(Opcode::kSign, type, {{-3, 3, 0}}, {-1, 1, 0});
    ExpectIntegers(Opcode::kPopcount, type, {{-1, 5}}, {width, 2});
    ExpectIntegers(Opcode::kCountLeadingZeros, type, {{-1, 0, 1}}, {0, width, width - 1});
    ExpectIntegers(Opcode::kClamp, type, {{-1, -1, -1}, {-5, 0, 5}, {2, 2, 2}}, {-1, 0, 2});
    EXPECT_EQ(Convert(Floats(kF32, {NAN, INFINITY, -1e30, -2.9, -1.0 * lowest}), type),
              Integers(type, {0, highest, lowest, -2, highest}).bits);
  }
}

TEST_P(ElementwiseTest, IntegerDivisionIsExactAtEveryMagnitude) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): tests must repeat.
  for (const ElementType type : {kI8, kU8, kI16, kU16, kI32, kU32, kI64, kU64}) {
    const int most = BitWidth(type) - IsSigned(type);
    Longs dividends;
    Longs divisors;
    Longs quotients;
    Longs remainders;
    for (int i = 0; i < 64 * most; ++i) {
      // Neighbours are of one size, and quotients lie on or just below whole numbers.
      const int bits = i / 64 + 1;
      const uint64_t divisor = (random() >> (63 - random() % bits)) | 1;
      uint64_t dividend = random() >> (64 - bits);
      if (dividend >= divisor) dividend = dividend / divisor * divisor - i % 2;
      const int64_t sign = IsSigned(type) && random() % 2 == 0 ? -1 : 1;
      const int64_t divisor_sign = IsSigned(type) && random() % 2 == 0 ? -1 : 1;
      dividends.push_back(dividend * sign);
      divisors.push_back(divisor * divisor_sign);
      quotients.push_back(dividend / divisor * sign * divisor_sign);
      remainders.push_back(dividend % divisor * sign);
    }
    ExpectIntegers(Opcode::kDivide, type, {dividends, divisors}, quotients);
    ExpectIntegers(Opcode::kRemainder, type, {dividends, divisors}, remainders);
  }
}

TEST_P(ElementwiseTest, UnsignedIntegersHaveNoUndefinedCases) {
  for (const ElementType type : {kU2, kU4, kU8, kU32, kU64}) {
    ExpectIntegers(Opcode::kDivide, type, {{2, 3}, {0, 2}}, {-1, 1});
    ExpectIntegers(Opcode::kShiftRightArithmetic, type, {{-2, 1}, {1, -1}}, {-1, 0});
    ExpectIntegers(Opcode::kSign, type, {{-1, 0}}, {1, 0});
    EXPECT_EQ(Convert(Floats(kF64, {NAN, 1e30, -5, 2.9}), type),
              Integers(type, {0, -1, 0, 2}).bits);
  }
}

TEST_P(ElementwiseTest, NarrowIntegersWrapAndIgnoreStrayBits) {
  const Words sums = device_.Map({{kI4, {0x07, 0xa1}}}, kI32, [](const Regs& r) {
    return EmitConvert(EmitOp(Opcode::kAdd, {r[0], r[0]}, kI4, kI4), kI4, kI32);
  });
  EXPECT_EQ(sums, Integers(kI32, {-2, 2}).bits);
}

TEST_P(ElementwiseTest, Bools) {
  const std::vector<Longs> pairs = {{0, 0, 1, 1}, {0, 1, 0, 1}};
  for (const Opcode opcode : {Opcode::kAdd, Opcode::kOr, Opcode::kMaximum}) {
    ExpectIntegers(opcode, kBool, pairs, {0, 1, 1, 1});
  }
  for (const Opcode opcode : {Opcode::kMultiply, Opcode::kAnd, Opcode::kMinimum}) {
    ExpectIntegers(opcode, kBool, pairs, {0, 0, 0, 1});
  }
  EXPECT_EQ(Convert(Floats(kF32, {-0.0, 0.5, NAN}), kBool), (Words{0, 1, 1}));
  EXPECT_EQ(Convert({kBool, {0, 1}}, kBF16), Floats(kBF16, {0, 1}).bits);
}

TEST_P(ElementwiseTest, RoundingKeepsSigns) {
  for (const ElementType type : {kF16, kF32, kF64}) {
    const double below_half = DecodeFloat(type, EncodeFloat(type, 0.5) - 1);
    const double odd = std::ldexp(1, FormatOf(type).mantissa_bits) + 1;
    const Numbers x = {-0.25, below_half, 0.5, -2.5, odd, NAN};
    ExpectFloats(Opcode::kRoundAway, type, {x}, {-0.0, 0, 1, -3, odd, NAN});
    ExpectFloats(Opcode::kRoundEven, type, {x}, {-0.0, 0, 0, -2, odd, NAN});
    ExpectFloats(Opcode::kCeil, type, {x}, {-0.0, 1, 1, -2, odd, NAN});
    ExpectFloats(Opcode::kSign, type, {{-0.0, 0, -3, NAN}}, {-0.0, 0, -1, NAN});
  }
}

TEST_P(ElementwiseTest, ExtremesOrderZerosAndKeepNans) {
  const Numbers ascending = {-INFINITY, -1, -0.0, 0, 2, NAN};
  const size_t count = ascending.size();
  for (const Opcode opcode : {Opcode::kMinimum, Opcode::kMaximum}) {
    for (size_t i = 0; i < count; ++i) {
      Numbers expected;
      for (size_t k = 0; k < count; ++k) {
        const bool takes_later = opcode == Opcode::kMaximum || std::max(i, k) == count - 1;
        expected.push_back(ascending[takes_later ? std::max(i, k) : std::min(i, k)]);
      }
      ExpectFloats(opcode, kF32, {ascending, Numbers(count, ascending[i])}, expected);
      const Words with_constant = device_.Map({Floats(kF32, ascending)}, kF32, [&](const Regs& r) {
        return EmitOp(opcode, {r[0], ConstantLike(r[0], ascending[i])}, kF32, kF32);
      });
      EXPECT_TRUE(SameFloats(with_constant, Floats(kF32, expected)));
    }
  }
}

TEST_P(ElementwiseTest, ComparesInTotalOrder) {
  for (const ElementType type : {kBF16, kF16, kF64}) {
    const Column lower = Floats(type, {-NAN, -INFINITY, -0.0, INFINITY, NAN});
    const Column upper = Floats(type, {-INFINITY, -1, 0, NAN, NAN});
    for (const int64_t total : {0, 1}) {
      const Attributes attrs = {{Attr::kComparisonDirection, static_cast<int64_t>(Comparison::kLt)},
                                {Attr::kTotalOrder, total}};
      EXPECT_EQ(RunOp(device_, Opcode::kCompare, {lower, upper}, kBool, attrs),
                total ? (Words{1, 1, 1, 1, 0}) : (Words{0, 1, 0, 0, 0}));
    }
  }
}

TEST_P(ElementwiseTest, ReducesPrecision) {
  const Attributes attrs = {{Attr::kExponentBits, int64_t{4}}, {Attr::kMantissaBits, int64_t{2}}};
  for (const ElementType type : {kF16, kBF16, kTF32, kF32, kF64}) {
    ExpectFloats(Opcode::kReducePrecision, type, {{1.125, 1.375, 239, -240, 0x1p-6, -0x1p-7, NAN}},
                 {1, 1.5, 224, -INFINITY, 0x1p-6, -0.0, NAN}, attrs);
  }
  ExpectFloats(Opcode::kReducePrecision, kF64, {{NAN, 5}}, {INFINITY, 4},
               {{Attr::kExponentBits, int64_t{5}}, {Attr::kMantissaBits, int64_t{0}}});
}

TEST_P(ElementwiseTest, IntegersRoundOnceToNarrowFloats) {
  constexpr int64_t kTie = (1LL << 60) + (1LL << 52);
  EXPECT_EQ(Convert(Integers(kI64, {kTie, kTie + 1, -kTie - 1, -kTie + 1, -3}), kBF16),
            Floats(kBF16, {0x1p60, 0x1.02p60, -0x1.02p60, -0x1p60, -3}).bits);
  EXPECT_EQ(Convert(Integers(kU64, {-1, kTie + 1}), kBF16),
            Floats(kBF16, {0x1p64, 0x1.02p60}).bits);
  EXPECT_EQ(Convert(Integers(kI32, {0x40400001}), kBF16), Floats(kBF16, {0x1.02p30}).bits);
}

INSTANTIATE_TEST_SUITE_P(Plugins, ElementwiseTest, testing::Values("cpu", "sample"),
                         [](const auto& info) { return info.param; });

TEST(NarrowFloatTest, EveryValueDecodesAndKeepsItsBits) {
  Device device("cpu");
  for (const ElementType type : NarrowFloats()) {
    const Column all = EveryValue(type);
    EXPECT_TRUE(
        SameFloats(RunOp(device, Opcode::kConvert, {all}, kF64), Floats(kF64, Decoded(all))))
        << TypeName(type);
    EXPECT_TRUE(RunOp(device, Opcode::kBitcast, {all}) == all.bits) << TypeName(type);
  }
}

TEST(NarrowFloatTest, EveryValueAndTieRoundsOnce) {
  Device device("cpu");
  for (const ElementType type : NarrowFloats()) {
    const Numbers values = Decoded(EveryValue(type));
    for (const ElementType from : {kF32, kF64}) {
      Column inputs = Floats(from, {0, -0.0, -1, 1e-300, 1e300, -INFINITY, INFINITY, NAN, -NAN});
      for (size_t i = 1; i < values.size(); ++i) {
        const double step = values[i] - values[i - 1];
        // The last lies beyond the largest value, or is one more case.
        for (const double point : {values[i], values[i] - step / 2, values[i] + step / 2}) {
          if (!std::isfinite(point) || point == 0) continue;
          for (const int nudge : {-1, 0, 1})
            inputs.bits.push_back(EncodeFloat(from, point) + nudge);
        }
      }
      EXPECT_TRUE(SameFloats(RunOp(device, Opcode::kConvert, {inputs}, type),
                             Floats(type, Decoded(inputs))))
          << "from " << TypeName(from);
    }
  }
}

TEST(NarrowFloatTest, ArithmeticRoundsToTheType) {
  Device device("cpu");
  for (const ElementType type : NarrowFloats()) {
    const Column all = EveryValue(type);
    Numbers squares;
    Numbers negated;
    for (const double x : Decoded(all)) {
      squares.push_back(x * x);
      negated.push_back(-x);
    }
    EXPECT_TRUE(SameFloats(RunOp(device, Opcode::kNegate, {all}), Floats(type, negated)));
    if (type == kF8E8M0FNU) continue;  // Its squares are far outside f32.
    EXPECT_TRUE(SameFloats(RunOp(device, Opcode::kMultiply, {all, all}), Floats(type, squares)));
  }
}

}  // namespace
}  // namespace tenon::test
