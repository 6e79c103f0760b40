// The bounds of docs/numerics.md, against the C library's long double functions.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <random>

#include "tests/kernel/run_op.h"

namespace tenon::test {
namespace {

using enum ElementType;
using Exact = long double;
using Numbers = std::vector<double>;

struct MathCase {
  const char* name;
  Opcode opcode;
  Exact (*reference)(Exact, Exact);
  double bound;  // In ULP.
  double bound_in_f32 = bound;
};

#define TENON_UNARY(expression) [](Exact x, Exact) { return expression; }
const MathCase kCases[] = {
    {"exp", Opcode::kExp, TENON_UNARY(expl(x)), 1},
    {"expm1", Opcode::kExpm1, TENON_UNARY(expm1l(x)), 2},
    {"log", Opcode::kLog, TENON_UNARY(logl(x)), 1.5},
    {"log1p", Opcode::kLog1p, TENON_UNARY(log1pl(x)), 2},
    {"logistic", Opcode::kLogistic, TENON_UNARY(1 / (1 + expl(-x))), 2.5},
    {"tanh", Opcode::kTanh, TENON_UNARY(tanhl(x)), 2.6},
    {"erf", Opcode::kErf, TENON_UNARY(erfl(x)), 1.5},
    {"sin", Opcode::kSin, TENON_UNARY(sinl(x)), 2},
    {"cos", Opcode::kCos, TENON_UNARY(cosl(x)), 2},
    {"tan", Opcode::kTan, TENON_UNARY(tanl(x)), 3},
    {"cbrt", Opcode::kCbrt, TENON_UNARY(cbrtl(x)), 1},
    {"rsqrt", Opcode::kRsqrt, TENON_UNARY(1 / sqrtl(x)), 1.5},
    {"atan2", Opcode::kAtan2, atan2l, 2},
    {"asin", Opcode::kAsin, TENON_UNARY(asinl(x)), 3, 1},
    {"acos", Opcode::kAcos, TENON_UNARY(acosl(x)), 3, 1},
    {"sinh", Opcode::kSinh, TENON_UNARY(sinhl(x)), 3, 1},
    {"cosh", Opcode::kCosh, TENON_UNARY(coshl(x)), 3, 1},
    {"asinh", Opcode::kAsinh, TENON_UNARY(asinhl(x)), 3, 1},
    {"acosh", Opcode::kAcosh, TENON_UNARY(acoshl(x)), 3, 1},
    {"atanh", Opcode::kAtanh, TENON_UNARY(atanhl(x)), 3, 1},
    {"erfc", Opcode::kErfc, TENON_UNARY(erfcl(x)), 10, 1},
    {"lgamma", Opcode::kLgamma, TENON_UNARY(lgammal(x)), 10, 1},
    {"fmod", Opcode::kRemainder, fmodl, 0},
    {"pow", Opcode::kPower, powl, 1},
};
#undef TENON_UNARY

// Infinite for a wrong NaN or sign. An infinity counts as the number after the largest.
double UlpError(ElementType type, double actual, Exact exact) {
  if (std::isnan(actual) || std::isnan(exact)) {
    return std::isnan(actual) == std::isnan(exact) ? 0 : INFINITY;
  }
  if (std::signbit(actual) != std::signbit(exact)) return INFINITY;
  if (exact == 0 || std::isinf(exact)) return actual == exact ? 0 : INFINITY;
  const FloatFormat format = FormatOf(type);
  const Exact overflow = ldexpl(1, format.bias + 1);
  const Exact difference = fminl(fabsl(actual), overflow) - fminl(fabsl(exact), overflow);
  const int exponent = std::clamp(ilogbl(exact), 1 - format.bias, format.bias);
  return static_cast<double>(ldexpl(fabsl(difference), format.mantissa_bits - exponent));
}

Numbers SpecialValues(ElementType type) {
  const uint64_t infinity = EncodeFloat(type, INFINITY);
  // The last two come closest to a multiple of pi / 2, in f32 and in f64.
  Numbers values = {0,
                    0.5,
                    1,
                    2,
                    3,
                    88.7228,
                    103.9,
                    709.78,
                    745,
                    0x1p24 - 1,
                    0x1p53 - 1,
                    INFINITY,
                    NAN,
                    DecodeFloat(type, 1),
                    DecodeFloat(type, infinity - 1),
                    0x1.f37c8ap95,
                    0x1.6ac5b262ca1ffp849};
  for (const double value : Numbers(values)) values.push_back(-value);
  return values;
}

// Pairs of special values, then samples of several kinds. Unary functions take only the first.
std::vector<Column> Arguments(ElementType type, Opcode opcode, int samples) {
  Numbers xs;
  Numbers ys;
  for (const double x : SpecialValues(type)) {
    for (const double y : SpecialValues(type)) {
      xs.push_back(x);
      ys.push_back(y);
    }
  }
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): tests must repeat.
  const auto within = [&](double limit) {
    return std::uniform_real_distribution(-limit, limit)(random);
  };
  const double log_of_range = type == kF32 ? 104 : 746;
  const std::function<double()> kinds[] = {
      [&] { return DecodeFloat(type, random()); },
      [&] { return within(1); },
      [&] { return within(7); },
      [&] { return within(log_of_range); },
      [&] { return 1 + within(std::exp2(within(10) - 11)); },
      [&] { return within(std::exp2(within(30))); },
      [&] { return std::round(std::exp2(13 + within(13))) * M_PI_2; }};
  for (const auto& sample : kinds) {
    for (int i = 0; i < samples; ++i) {
      xs.push_back(sample());
      const bool aims_at_finite_result = opcode == Opcode::kPower && i % 2 == 0;
      ys.push_back(aims_at_finite_result ? within(log_of_range) / std::log(xs.back()) : sample());
    }
  }
  // Left of 0, its error is bounded absolutely.
  if (opcode == Opcode::kLgamma) {
    for (double& x : xs) x = std::abs(x);
  }
  return {Floats(type, xs), Floats(type, ys)};
}

void ExpectWithinBounds(const char* plugin, const MathCase& test, int samples) {
  Device device(plugin);
  for (const ElementType type : {kF32, kF64}) {
    const std::vector<Column> arguments = Arguments(type, test.opcode, samples);
    const Words results =
        RunOp(device, test.opcode,
              {arguments.begin(), arguments.begin() + InfoOf(test.opcode).operand_count});
    double worst = 0;
    Numbers worst_case;
    for (size_t i = 0; i < results.size(); ++i) {
      const double x = DecodeFloat(type, arguments[0].bits[i]);
      const double y = DecodeFloat(type, arguments[1].bits[i]);
      const double result = DecodeFloat(type, results[i]);
      const double error = UlpError(type, result, test.reference(x, y));
      if (error > worst) std::tie(worst, worst_case) = std::pair(error, Numbers{x, y, result});
    }
    testing::Test::RecordProperty(TypeName(type), std::to_string(worst));
    EXPECT_LE(worst, type == kF32 ? test.bound_in_f32 : test.bound)
        << TypeName(type) << " arguments and result: " << testing::PrintToString(worst_case);
  }
}

class MathTest : public testing::TestWithParam<MathCase> {};

TEST_P(MathTest, VectorsAreWithinBounds) {
  const char* samples = std::getenv("TENON_TEST_MATH_SAMPLES");
  ExpectWithinBounds("cpu", GetParam(), samples ? std::stoi(samples) : 20000);
}

TEST_P(MathTest, ScalarsAreWithinBounds) { ExpectWithinBounds("sample", GetParam(), 300); }

INSTANTIATE_TEST_SUITE_P(Functions, MathTest, testing::ValuesIn(kCases),
                         [](const auto& info) { return info.param.name; });

TEST(ExactMathTest, WholePowersAndRootsAreExact) {
  Device device("cpu");
  Numbers bases;
  Numbers exponents;
  Numbers powers;
  Numbers cubes;
  for (int base = 2; base < 200; ++base) {
    for (int64_t exponent = 0, power = 1; power < (1 << 24); ++exponent, power *= base) {
      bases.push_back(base);
      exponents.push_back(exponent);
      powers.push_back(power);
      cubes.push_back(base * base * base);
    }
  }
  for (const ElementType type : {kF32, kF64}) {
    EXPECT_EQ(RunOp(device, Opcode::kPower, {Floats(type, bases), Floats(type, exponents)}),
              Floats(type, powers).bits);
    EXPECT_EQ(RunOp(device, Opcode::kCbrt, {Floats(type, cubes)}), Floats(type, bases).bits);
  }
}

TEST(ExactMathTest, ErrorFunctionsReachTheirLimits) {
  Device device("cpu");
  for (const ElementType type : {kF32, kF64}) {
    const Column x = Floats(type, {0, 30, -30, INFINITY});
    EXPECT_EQ(RunOp(device, Opcode::kErf, {x}), Floats(type, {0, 1, -1, 1}).bits);
    EXPECT_EQ(RunOp(device, Opcode::kErfc, {x}), Floats(type, {1, 0, 2, 0}).bits);
  }
}

}  // namespace
}  // namespace tenon::test
