// Ops and whole programs, run through the C API and compared with the reference evaluator.
#include <cmath>

#include "absl/strings/match.h"
#include "conform/corpus/checks.h"
#include "conform/random/case.h"
#include "conform/random/op_lists.h"
#include "conform/random/random.h"
#include "conform/suite/suite.h"
#include "core/ir/printer.h"
#include "core/ir/tensor.h"
#include "core/reference/evaluate.h"

namespace tenon::test {
namespace {

using enum ElementType;
using enum Opcode;

constexpr int64_t kElements = 67;  // Whole vectors and a rest.

// Batch norms and the like are not here, because core expands them into these.
constexpr Opcode kStructuredOps[] = {kBitcast,
                                     kBroadcast,
                                     kConcatenate,
                                     kDynamicSlice,
                                     kDynamicUpdateSlice,
                                     kGather,
                                     kPad,
                                     kReshape,
                                     kReverse,
                                     kSlice,
                                     kTranspose,
                                     kCholesky,
                                     kConvolution,
                                     kDot,
                                     kFft,
                                     kReduce,
                                     kReduceWindow,
                                     kScatter,
                                     kSelectAndScatter,
                                     kSort,
                                     kTopK,
                                     kTriangularSolve,
                                     kCall,
                                     kCase,
                                     kWhile};

bool IsAmong(Opcode opcode, std::initializer_list<Opcode> list) {
  return std::ranges::count(list, opcode) > 0;
}

// These turn the unspecified sign of a NaN into a number's, or have no sign.
bool IsIrregular(ElementType type) {
  return IsFloat(type) &&
         (FormatOf(type).specials == FloatFormat::Specials::kNone || !FormatOf(type).has_sign);
}

bool Takes(Opcode opcode, ElementType type) {
  if (opcode == kComplex) return type == kF32 || type == kF64;
  if (opcode == kAbs || opcode == kSign) return !IsUnsigned(type) && type != kBool;
  if (IsAmong(opcode, {kCholesky, kTriangularSolve, kFft})) {
    return type == kF32 || type == kF64 || (opcode == kFft && IsComplex(type));
  }
  if (opcode == kRemainder && IsComplex(type)) return false;  // StableHLO leaves it undefined.
  if (opcode == kBitcast) return BitWidth(type) >= 8 && !IsComplex(type);
  if (IsAmong(opcode, {kClamp, kSort, kTopK, kSelectAndScatter})) return !IsComplex(type);
  switch (InfoOf(opcode).operand_types) {
    case OperandTypes::kNumber:
      return type != kBool;
    case OperandTypes::kInexact:
      return IsFloat(type) || IsComplex(type);
    case OperandTypes::kFloat:
      return IsFloat(type);
    case OperandTypes::kInteger:
      return IsInteger(type);
    case OperandTypes::kBits:
      return IsInteger(type) || type == kBool;
    default:
      return true;
  }
}

bool IsExact(Opcode opcode, ElementType type, uint64_t deviations) {
  if (!IsFloat(ComponentType(type))) return true;
  if (IsAmong(opcode, {kDivide, kSqrt, kAbs, kSign})) return !IsComplex(type) && deviations == 0;
  return IsAmong(opcode, {kCeil,      kFloor,     kImag,    kIsFinite,        kNegate,    kReal,
                          kRoundAway, kRoundEven, kConvert, kReducePrecision, kAdd,       kCompare,
                          kComplex,   kMaximum,   kMinimum, kMultiply,        kRemainder, kSubtract,
                          kNextAfter, kClamp,     kFma,     kSelect});
}

// Within the function's domain, and where docs/numerics.md bounds its error.
Literal SmoothOperand(Random& random, Opcode opcode, int position, const Shape& shape) {
  if (opcode == kPolygamma && position == 0) return random.Integers(shape, 1, 3);
  double low = 0.25;
  double high = 3;
  if (IsAmong(opcode, {kAcos, kAsin, kAtanh, kErfInv})) high = 0.74;
  if (IsAmong(opcode, {kAcosh, kZeta})) low = 1.6;
  const bool has_sign =
      IsComplex(shape.type) ||
      !(IsIrregular(shape.type) || IsAmong(opcode, {kAcosh, kZeta, kPolygamma, kDigamma, kLgamma,
                                                    kLog, kLog1p, kLog2, kPower, kRsqrt, kSqrt}));
  std::vector<double> values(shape.elements() * (IsComplex(shape.type) ? 2 : 1));
  for (double& value : values) {
    value = low + (high - low) * static_cast<double>(random.Below(9973)) / 9973;
    if (has_sign && random.OneIn(2)) value = -value;
  }
  return Literal::FromDoubles(shape, values);
}

Tensors ApplyElementwise(Opcode opcode, const Tensors& x) {
  const ElementType type = x[0].type();
  if (opcode == kReducePrecision) {
    return Emit(opcode, x, {{Attr::kExponentBits, int64_t{4}}, {Attr::kMantissaBits, int64_t{2}}});
  }
  if (opcode == kCompare) {
    if (IsComplex(type)) return {Eq(x[0], x[1]), Ne(x[0], x[1])};
    return {Eq(x[0], x[1]), Ne(x[0], x[1]), Lt(x[0], x[1]), Ge(x[0], x[1])};
  }
  if (opcode != kConvert) return Emit(opcode, x);
  return {Convert(x[0], kBool), Convert(x[0], kI32), Convert(x[0], kBF16),
          Convert(Convert(x[0], kF32), type)};
}

Case ElementwiseCase(Opcode opcode, ElementType type, uint64_t deviations) {
  Random random(static_cast<uint64_t>(opcode));
  Case test = {.threads = 2};
  Builder builder;
  Tensors operands;
  const bool divides = IsAmong(opcode, {kDivide, kRemainder, kSqrt});
  const bool is_unsigned_float = IsFloat(type) && !FormatOf(type).has_sign;
  const int64_t least = divides || is_unsigned_float || deviations != 0 ? 1 : -6;
  for (int i = 0; i < InfoOf(opcode).operand_count; ++i) {
    const Shape shape = {opcode == kSelect && i == 0 ? kBool : type, {kElements}};
    const bool is_tame = IsComplex(type) || IsIrregular(type) || (IsFloat(type) && deviations != 0);
    test.arguments.push_back(!IsExact(opcode, type, deviations)
                                 ? SmoothOperand(random, opcode, i, shape)
                             : is_tame ? random.Integers(shape, least, 6)
                                       : random.Anything(shape));
    operands.push_back({builder.Parameter(shape), &builder});
    test.program.signature.parameters.push_back({shape});
  }
  const Values results = ToValues(ApplyElementwise(opcode, operands));
  for (const Value result : results) test.program.signature.results.push_back({result.shape()});
  test.program.main = builder.Finish(results).value();
  return test;
}

// The bounds of docs/numerics.md, with a unit for the reference's own rounding.
Check BoundsFor(Opcode opcode, const Literal& expected) {
  const ElementType type = ComponentType(expected.shape().type);
  const double epsilon = std::ldexp(1, -FormatOf(type).mantissa_bits);
  if (IsNarrowFloat(type)) return {.expected = expected, .max_ulps = 1};
  if (IsAmong(opcode, {kZeta, kPolygamma})) return {.expected = expected, .max_ulps = 65};
  if (opcode == kDigamma) return {.expected = expected, .max_difference = 44 * epsilon};
  if (IsAmong(opcode, {kErfc, kErfInv, kBesselI1e, kLgamma}))
    return {.expected = expected, .max_ulps = 11};
  if (!IsComplex(expected.shape().type)) return {.expected = expected, .max_ulps = 4};
  reference::Real largest = 0;
  for (const auto& element : reference::ToArray(expected).elements) {
    largest = std::max(largest, std::abs(element.number));
  }
  return {.expected = expected, .max_difference = 7 * epsilon * static_cast<double>(largest)};
}

std::string CompareWithinBounds(const Case& test, Opcode opcode, const std::string& plugin) {
  const absl::StatusOr<Literals> actual =
      RunOnDevice({plugin}, Print(test.program), test.arguments);
  if (!actual.ok()) return actual.status().ToString();
  const Literal expected = reference::Evaluate(*test.program.main, test.arguments).value()[0];
  return Mismatch(BoundsFor(opcode, expected), actual->front());
}

// Without `compare`, the results must be those that CompareWithReference accepts.
void AddProgram(Suite& suite, const std::string& name,
                const std::function<absl::StatusOr<Case>()>& make, Property compare = nullptr) {
  if (!compare)
    compare = [plugin = suite.plugin](const Case& test) {
      return CompareWithReference(test, plugin);
    };
  const auto run = [=]() -> Outcome {
    const absl::StatusOr<Case> test = make();
    if (absl::IsNotFound(test.status()))
      return {Verdict::kSkipped, std::string(test.status().message())};
    const std::string fault = compare(test.value());
    if (fault.empty()) return {Verdict::kPassed};
    return {Verdict::kFailed, absl::StrCat(fault, "\n", Print(test->program))};
  };
  suite.cases.push_back({name, Rule::kResults, run});
}

void AddOp(Suite& suite, Opcode opcode, ElementType type) {
  const absl::string_view full_name = InfoOf(opcode).name;
  const std::string name =
      absl::StrCat("op/", full_name.substr(full_name.find('.') + 1), "/", TypeName(type));
  const uint64_t deviations = suite.description.deviations;
  if (InfoOf(opcode).kind != OpKind::kElementwise) {
    if (!IsIrregular(type))
      AddProgram(suite, name, [=] { return RandomCaseOf(opcode, type, deviations != 0); });
    return;
  }
  const Property within_bounds = [opcode, plugin = suite.plugin](const Case& test) {
    return CompareWithinBounds(test, opcode, plugin);
  };
  AddProgram(
      suite, name, [=] { return ElementwiseCase(opcode, type, deviations); },
      IsExact(opcode, type, deviations) ? nullptr : within_bounds);
}

// Large enough to be tiled, and to be offered to a plugin's library.
Case LargeCase(Opcode opcode) {
  const int64_t size = opcode == kDot ? 204 : 72;
  const Shape shape = {kF32, {size, size}};
  Builder builder;
  const Tensor x = {builder.Parameter(shape), &builder};
  Tensor result = Dot(x, x, {.lhs_contracting = {1}, .rhs_contracting = {1}});
  Case test = {.arguments = {Random(0).Integers(shape, -2, 2)}, .threads = 2};
  if (opcode == kCholesky) {
    const Tensor row = Iota(builder, shape, 0);
    const Tensor heavy = Select(Eq(row, Iota(builder, shape, 1)), result + 1000, result);
    result = Emit(kCholesky, {heavy}, {{Attr::kLower, true}})[0];
  }
  test.program.main = builder.Finish({result}).value();
  test.program.signature = {{{shape}}, {{shape}}};
  return test;
}

}  // namespace

void AddOpCases(Suite& suite) {
  std::vector<Opcode> opcodes = ElementwiseOps();
  opcodes.insert(opcodes.end(), std::begin(kStructuredOps), std::end(kStructuredOps));
  for (const Opcode opcode : opcodes) {
    for (int number = static_cast<int>(kBool); number <= static_cast<int>(kLastElementType);
         ++number) {
      const auto type = static_cast<ElementType>(number);
      if (type == kToken) continue;
      // The other types take turns, since they differ only in how they are loaded and rounded.
      const bool is_chosen = suite.is_thorough || type == kI32 || type == kF32 || type == kF64 ||
                             IsAmong(opcode, {kConvert, kAdd}) ||
                             (number + static_cast<int>(opcode)) % 6 == 0;
      if (is_chosen && Takes(opcode, type)) AddOp(suite, opcode, type);
    }
  }
  AddProgram(suite, "op/dot_general/large", [] { return LargeCase(kDot); });
  AddProgram(suite, "op/cholesky/large", [] { return LargeCase(kCholesky); });
  // Their results are exact only in IEEE 754's arithmetic.
  if (suite.description.deviations != 0) return;
  for (int seed = 0; seed < (suite.is_thorough ? 500 : 40); ++seed) {
    AddProgram(suite, absl::StrCat("random/", seed),
               [=] { return RandomCase(seed, {.max_elements = 20000}); });
  }
}

}  // namespace tenon::test
