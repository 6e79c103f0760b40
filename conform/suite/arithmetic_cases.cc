// The opcodes from ADD to BITCAST, on every combination of edge values.
#include <cmath>

#include "absl/strings/str_join.h"
#include "conform/suite/suite.h"
#include "conform/suite/values.h"
#include "core/ir/tensor.h"
#include "core/kernel/ir/fold.h"
#include "core/reference/evaluate.h"

namespace tenon::test {
namespace {

using enum ElementType;
using Columns = std::vector<Column>;

enum Kinds : uint8_t { kIntegers = 1, kFloats = 2, kBools = 4, kNumbers = kIntegers | kFloats };

struct Arithmetic {
  const char* name;
  TenonOpcode opcode;
  int operand_count;
  int kinds;
  Opcode graph_op = Opcode::kCompare;  // That means the same, unless InGraph says otherwise.
};

constexpr Arithmetic kArithmetic[] = {
    {"add", TENON_OP_ADD, 2, kNumbers, Opcode::kAdd},
    {"sub", TENON_OP_SUB, 2, kNumbers, Opcode::kSubtract},
    {"mul", TENON_OP_MUL, 2, kNumbers, Opcode::kMultiply},
    {"div", TENON_OP_DIV, 2, kNumbers, Opcode::kDivide},
    {"rem", TENON_OP_REM, 2, kNumbers, Opcode::kRemainder},
    {"min", TENON_OP_MIN, 2, kNumbers},
    {"max", TENON_OP_MAX, 2, kNumbers},
    {"fma", TENON_OP_FMA, 3, kFloats, Opcode::kFma},
    {"sqrt", TENON_OP_SQRT, 1, kFloats, Opcode::kSqrt},
    {"floor", TENON_OP_FLOOR, 1, kFloats, Opcode::kFloor},
    {"round", TENON_OP_ROUND, 1, kFloats, Opcode::kRoundEven},
    {"and", TENON_OP_AND, 2, kIntegers | kBools, Opcode::kAnd},
    {"or", TENON_OP_OR, 2, kIntegers | kBools, Opcode::kOr},
    {"xor", TENON_OP_XOR, 2, kIntegers | kBools, Opcode::kXor},
    {"shl", TENON_OP_SHL, 2, kIntegers, Opcode::kShiftLeft},
    {"shr", TENON_OP_SHR, 2, kIntegers, Opcode::kShiftRightLogical},
    {"clz", TENON_OP_CLZ, 1, kIntegers, Opcode::kCountLeadingZeros},
    {"popcount", TENON_OP_POPCOUNT, 1, kIntegers, Opcode::kPopcount},
    {"eq", TENON_OP_EQ, 2, kNumbers},
    {"ne", TENON_OP_NE, 2, kNumbers},
    {"lt", TENON_OP_LT, 2, kNumbers},
    {"le", TENON_OP_LE, 2, kNumbers},
    {"select", TENON_OP_SELECT, 3, kNumbers | kBools, Opcode::kSelect}};
constexpr Arithmetic kConversion = {"convert", TENON_OP_CONVERT, 1};
constexpr Arithmetic kReinterpretation = {"bitcast", TENON_OP_BITCAST, 1};

Tensor InGraph(const Arithmetic& op, const Tensors& x, ElementType to) {
  switch (op.opcode) {
    case TENON_OP_MIN:
      return Select(Lt(x[0], x[1]), x[0], x[1]);
    case TENON_OP_MAX:
      return Select(Gt(x[0], x[1]), x[0], x[1]);
    case TENON_OP_SHR:
      return Apply(IsSigned(to) ? Opcode::kShiftRightArithmetic : op.graph_op, x);
    case TENON_OP_EQ:
      return Eq(x[0], x[1]);
    case TENON_OP_NE:
      return Ne(x[0], x[1]);
    case TENON_OP_LT:
      return Lt(x[0], x[1]);
    case TENON_OP_LE:
      return Le(x[0], x[1]);
    case TENON_OP_CONVERT:
      return Convert(x[0], to);
    case TENON_OP_BITCAST:
      return Bitcast(x[0], to);
    default:
      return Apply(op.graph_op, x);
  }
}

// Whether tenon_kernel.h promises a value for these operands.
bool IsDefined(TenonOpcode opcode, ElementType from, ElementType to, const Words& row) {
  if (opcode == TENON_OP_SHL || opcode == TENON_OP_SHR) return row[1] < BitWidth(from);
  if (IsInteger(from) && (opcode == TENON_OP_DIV || opcode == TENON_OP_REM)) {
    const bool is_lowest = row[0] == uint64_t{1} << (BitWidth(from) - 1);
    return row[1] != 0 && !(IsSigned(from) && is_lowest && SignedValue(from, row[1]) == -1);
  }
  if (!IsFloat(from) || !IsInteger(to)) return true;
  const double x = DecodeFloat(from, row[0]);
  if (opcode == TENON_OP_BITCAST) return !std::isnan(x);  // The reference keeps no payload.
  const double limit = std::ldexp(1, BitWidth(to) - (IsSigned(to) ? 1 : 0));
  return std::trunc(x) >= (IsSigned(to) ? -limit : 0) && x < limit;
}

Columns Operands(const Arithmetic& op, ElementType from, ElementType to) {
  Columns columns(op.operand_count, {from});
  if (op.opcode == TENON_OP_SELECT) columns[0].type = kBool;
  std::vector<Words> rows = {{}};
  for (const Column& column : columns) {
    const Words values = EdgeValues(column.type);
    for (const Words& row : std::exchange(rows, {})) {
      for (const uint64_t bits : values) rows.emplace_back(row).push_back(bits);
    }
  }
  for (const Words& row : rows) {
    if (!IsDefined(op.opcode, from, to, row)) continue;
    for (size_t i = 0; i < row.size(); ++i) columns[i].bits.push_back(row[i]);
  }
  return columns;
}

Words ByTheReference(const Arithmetic& op, const Columns& columns, ElementType to) {
  Builder builder;
  Tensors parameters;
  std::vector<Literal> arguments;
  for (const Column& column : columns) {
    const Shape shape = {column.type, {std::ssize(column.bits)}};
    parameters.push_back({builder.Parameter(shape), &builder});
    arguments.emplace_back(shape, Pack(column, column.bits.size()));
  }
  const Region graph = builder.Finish({InGraph(op, parameters, to)}).value();
  const Literal result = reference::Evaluate(*graph, arguments).value()[0];
  Words bits(columns[0].bits.size());
  for (size_t i = 0; i < bits.size(); ++i) bits[i] = result.BitsAt(i);
  return bits;
}

// Whether the device's deviations leave anything that involves this value open.
bool IsExcused(uint64_t deviations, TenonOpcode opcode, ElementType type, uint64_t bits) {
  if (!IsFloat(type)) return false;
  const double x = DecodeFloat(type, bits);
  const int bias = FormatOf(type).bias;
  const bool is_ordinary = x != 0 && std::isfinite(x);
  if ((deviations & TENON_DEVIATION_SPECIAL_VALUES) && !std::isfinite(x)) return true;
  if ((deviations & TENON_DEVIATION_SUBNORMALS) && is_ordinary && std::ilogb(x) <= 1 - bias)
    return true;
  return (deviations & TENON_DEVIATION_FMA_RANGE) && opcode == TENON_OP_FMA && is_ordinary &&
         std::abs(std::ilogb(x)) > bias / 4;
}

bool Matches(uint64_t deviations, TenonOpcode opcode, ElementType type, uint64_t actual,
             uint64_t expected) {
  if (actual == expected || !IsFloat(type)) return actual == expected;
  const double a = DecodeFloat(type, actual);
  const double b = DecodeFloat(type, expected);
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) && std::isnan(b);
  const uint64_t units = std::max(actual, expected) - std::min(actual, expected);
  const bool divides = opcode == TENON_OP_DIV || opcode == TENON_OP_SQRT;
  return ((deviations & TENON_DEVIATION_SPECIAL_VALUES) && (a == b || units <= 1)) ||
         ((deviations & TENON_DEVIATION_DIVISION) && divides && units <= 3);
}

void Check(Device& device, const Arithmetic& op, ElementType from, ElementType to, int lanes) {
  const Columns columns = Operands(op, from, to);
  const Words expected = ByTheReference(op, columns, to);
  const auto emit = [&](const Regs& r) {
    Code& code = *r[0].code;
    if (r.size() == 1) return code.Apply(op.opcode, to, {r[0]});
    return r.size() == 2 ? code.Apply(op.opcode, to, {r[0], r[1]})
                         : code.Apply(op.opcode, to, {r[0], r[1], r[2]});
  };
  const Words actual = device.Map(columns, to, emit, lanes);
  const uint64_t deviations = device.description().deviations;
  for (size_t row = 0; row < actual.size(); ++row) {
    if (Matches(deviations, op.opcode, to, actual[row], expected[row])) continue;
    bool is_excused = IsExcused(deviations, op.opcode, to, expected[row]);
    std::vector<std::string> operands;
    for (const auto& [type, bits] : columns) {
      is_excused = is_excused || IsExcused(deviations, op.opcode, type, bits[row]);
      operands.push_back(DescribeBits(type, bits[row]));
    }
    Require(is_excused, op.name, " of ", absl::StrJoin(operands, ", "), " gives the ", TypeName(to),
            " ", DescribeBits(to, actual[row]), ", not ", DescribeBits(to, expected[row]));
  }
}

void CheckHalves(Device& device, int lanes) {
  Words floats;
  Words halves;
  Words widened;
  for (const double x : {1.0, -2.5, 1 + 0x3p-11, 1 + 0x1p-11, 0.1, 65504.0, -0x1p-24, 65520.0}) {
    const uint64_t half = EncodeFloat(kF16, x);
    if (IsExcused(device.description().deviations, TENON_OP_CONVERT, kF16, half)) continue;
    floats.push_back(EncodeFloat(kF32, x));
    halves.push_back(half);
    widened.push_back(EncodeFloat(kF32, DecodeFloat(kF16, half)));
  }
  const auto narrow = [](const Regs& r) { return Bitcast(Cast(r[0], kF16), kU16); };
  const auto widen = [](const Regs& r) { return Cast(Bitcast(r[0], kF16), kF32); };
  RequireEqual(device.Map({{kF32, floats}}, kU16, narrow, lanes), halves, "the bits of f16");
  RequireEqual(device.Map({{kU16, halves}}, kF32, widen, lanes), widened, "the bits of f32");
}

}  // namespace

void AddArithmeticCases(Suite& suite) {
  std::vector<ElementType> numbers = suite.NumberTypes();
  // Core then computes it with the device's integers, which these cases put to the test.
  if (!suite.Has(kF64)) numbers.push_back(kF64);
  std::vector<ElementType> types = numbers;
  types.push_back(kBool);
  const auto add = [&](const std::string& name, const Arithmetic& op, ElementType from,
                       ElementType to) {
    suite.AddOpcode(name, from,
                    [=](Device& device, int lanes) { Check(device, op, from, to, lanes); });
  };
  for (const Arithmetic& op : kArithmetic) {
    const bool compares = op.opcode >= TENON_OP_EQ && op.opcode <= TENON_OP_LE;
    for (const ElementType type : types) {
      const int kind = IsFloat(type) ? kFloats : IsInteger(type) ? kIntegers : kBools;
      if ((op.kinds & kind) != 0) add(op.name, op, type, compares ? kBool : type);
    }
  }
  for (const ElementType to : numbers) {
    for (const ElementType from : types) {
      if (from == to) continue;
      add(absl::StrCat("convert_to_", TypeName(to)), kConversion, from, to);
      if (BitWidth(from) != BitWidth(to)) continue;
      add(absl::StrCat("bitcast_to_", TypeName(to)), kReinterpretation, from, to);
    }
  }
  if (suite.Has(kF16)) suite.AddOpcode("convert", kF16, CheckHalves);
}

}  // namespace tenon::test
