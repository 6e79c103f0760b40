#include "conform/random/case.h"

#include <algorithm>
#include <cmath>

#include "conform/programs/format.h"
#include "conform/random/op_lists.h"
#include "conform/random/scope.h"
#include "core/ir/printer.h"
#include "core/reference/evaluate.h"

namespace tenon::test {
namespace {

using reference::Real;

// Half of the cases draw on a handful of recipes, so that these meet each other often.
Recipes AnyRecipes(Random& random) {
  const std::vector<const Recipes*> families = {
      &ElementwiseRecipes(), &ElementwiseRecipes(), &ElementwiseRecipes(), &MovementRecipes(),
      &MovementRecipes(),    &MovementRecipes(),    &ReductionRecipes(),   &ReductionRecipes(),
      &AlgebraRecipes(),     &ControlRecipes()};
  Recipes recipes(random.OneIn(2) ? random.Between(2, 7) : 200);
  for (Recipe& recipe : recipes) recipe = random.From(*random.From(families));
  return recipes;
}

Profile AnyProfile(Random& random, const CaseOptions& options) {
  using enum ElementType;
  Profile profile = {
      .elements = std::min(options.max_elements,
                           random.From<int64_t>({12, 40, 40, 300, 300, 2000, 2000, 20000, 150000})),
      .recipes = AnyRecipes(random),
      .sums_are_exact = options.sums_are_exact,
      .has_empty_arrays = random.OneIn(12)};
  for (int64_t count = random.Between(1, 3); count > 0; --count) {
    if (!options.sums_are_exact || !random.OneIn(3)) {
      profile.types.push_back(random.From({kF32, kF32, kF32, kF64, kI32}));
    } else if (!random.OneIn(4)) {
      profile.types.push_back(
          random.From({kBool, kI8, kI16, kI64, kU8, kU16, kU32, kU64, kF16, kBF16, kC64, kC128}));
    } else {
      // Not the floats without a NaN, which turn its unspecified sign into a zero's.
      profile.types.push_back(random.From({kI2, kI4, kU2, kU4, kTF32, kF8E3M4, kF8E4M3, kF8E4M3FN,
                                           kF8E4M3FNUZ, kF8E4M3B11FNUZ, kF8E5M2, kF8E5M2FNUZ}));
    }
  }
  return profile;
}

Signature AnySignature(Random& random, const Graph& graph) {
  Signature signature;
  const bool has_layouts = random.OneIn(6);
  const auto any_port = [&](Value value) {
    Port port{value.shape()};
    if (has_layouts && value.rank() > 1 && random.OneIn(2)) {
      port.shape.minor_to_major = random.Shuffled(Sequence(value.rank()));
    }
    return port;
  };
  for (const Value result : graph.results) signature.results.push_back(any_port(result));
  const bool donates = random.OneIn(2);
  Dims free = random.Shuffled(Sequence(std::ssize(graph.results)));
  for (const Value parameter : graph.parameters) {
    Port& port = signature.parameters.emplace_back(any_port(parameter));
    port.donated = donates && !random.OneIn(3);
    const auto result =
        std::ranges::find(free, port.shape, [&](int64_t i) { return signature.results[i].shape; });
    if (!port.donated || result == free.end() || random.OneIn(3)) continue;
    port.aliased_result = static_cast<int>(*result);
    free.erase(result);
  }
  return signature;
}

absl::StatusOr<Case> AnyCase(Random& random, const Profile& profile, int64_t most_steps) {
  Case test;
  Builder builder;
  Scope scope(random, profile, builder, &test.arguments);
  scope.Grow(random.Between(2, most_steps));
  Values results = ToValues(scope.Unused());
  for (int64_t count = random.From({0, 0, 1, 2}); count > 0 || results.empty(); --count) {
    results.insert(results.begin() + random.Between(0, std::ssize(results)), scope.Any());
  }
  for (const Tensor result : scope.approximate_results) results.push_back(result);
  TENON_ASSIGN_OR_RETURN(test.program.main, builder.Finish(results));
  test.program.signature = AnySignature(random, *test.program.main);
  test.threads = random.From({1, 2, 2, 3, 8});
  return test;
}

bool Fits(const Graph& graph, const Profile& profile) {
  return std::ranges::all_of(graph.ops, [&](const auto& op) {
    return std::ranges::all_of(op->shapes, [&](const Shape& s) { return profile.Allows(s); }) &&
           std::ranges::all_of(op->regions, [&](const Region& r) { return Fits(*r, profile); });
  });
}

bool IsApproximate(const Op& op) {
  using enum Opcode;
  // A math function is scaled before it is rounded to an integer.
  if (op.opcode == kMultiply) return IsApproximate(*op.operands[0].op);
  return op.opcode == kFft || op.opcode == kCholesky || op.opcode == kTriangularSolve ||
         std::ranges::count(RoundableFunctions(), op.opcode) > 0;
}

// A product's sum may start from either zero, or from its first term.
bool DefinesSignsOfZeros(const Graph& graph) {
  return std::ranges::all_of(graph.ops, [](const auto& op) {
    return op->opcode != Opcode::kDot && op->opcode != Opcode::kConvolution &&
           std::ranges::all_of(op->regions,
                               [](const Region& r) { return DefinesSignsOfZeros(*r); });
  });
}

// Relative to the largest element.
Real Tolerance(const reference::Array& expected) {
  const ElementType type = ComponentType(expected.shape.type);
  Real largest = 0;
  for (const reference::Scalar& element : expected.elements) {
    largest = std::max(largest, std::abs(element.number));
  }
  return std::ldexp(largest * (IsNarrowFloat(type) ? 1 : 64), -FormatOf(type).mantissa_bits);
}

std::string Difference(const Literal& actual_literal, const Literal& expected_literal,
                       bool is_approximate, bool zeros_have_signs) {
  if (actual_literal.shape() != expected_literal.shape()) return "it has the wrong shape";
  const reference::Array actual = reference::ToArray(actual_literal);
  const reference::Array expected = reference::ToArray(expected_literal);
  const Real tolerance = is_approximate ? Tolerance(expected) : 0;
  const auto matches = [&](Real a, Real b) {
    if (a == b) return is_approximate || !zeros_have_signs || std::signbit(a) == std::signbit(b);
    return (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= tolerance;
  };
  std::string first;
  int64_t count = 0;
  for (size_t i = 0; i < expected.elements.size(); ++i) {
    const reference::Scalar& a = actual.elements[i];
    const reference::Scalar& b = expected.elements[i];
    const bool is_right = a.integer == b.integer && matches(a.number.real(), b.number.real()) &&
                          matches(a.number.imag(), b.number.imag());
    if (is_right || count++ > 0) continue;
    first = DescribeMismatch(actual, expected, i);
  }
  return count == 0 ? "" : absl::StrCat(first, "; ", count, " differ in all");
}

std::string Differences(const Graph& graph, const absl::StatusOr<Literals>& actual,
                        const absl::StatusOr<Literals>& expected, bool allows_rounding) {
  if (!expected.ok()) return expected.status().ToString();
  if (!actual.ok()) return actual.status().ToString();
  for (size_t i = 0; i < graph.results.size(); ++i) {
    const std::string difference = Difference(
        (*actual)[i], (*expected)[i], allows_rounding && IsApproximate(*graph.results[i].op),
        !allows_rounding || DefinesSignsOfZeros(graph));
    if (!difference.empty()) return absl::StrCat("in result ", i, ", ", difference);
  }
  return "";
}

}  // namespace

absl::StatusOr<Case> RandomCase(uint64_t seed, const CaseOptions& options) {
  Random random(seed);
  while (true) {
    const Profile profile = AnyProfile(random, options);
    TENON_ASSIGN_OR_RETURN(Case test, AnyCase(random, profile, profile.elements > 10000 ? 7 : 20));
    if (Fits(*test.program.main, profile)) return test;
  }
}

absl::StatusOr<Case> RandomCaseOf(Opcode opcode, ElementType type, bool is_tame) {
  constexpr int kAttempts = 2000;
  const auto is_wanted = [&](const auto& op) {
    return op->opcode == opcode && std::ranges::any_of(op->operands, [&](Value x) {
             return x.type() == type && x.shape().elements() > 1;
           });
  };
  Random random(static_cast<int>(opcode) * 100 + static_cast<int>(type));
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const Recipes* family =
        random.From({&ElementwiseRecipes(), &MovementRecipes(), &ReductionRecipes(),
                     &AlgebraRecipes(), &ControlRecipes()});
    const Profile profile = {.elements = 300,
                             .types = {type},
                             .recipes = {random.From(*family), random.From(MovementRecipes())},
                             .is_tame = is_tame};
    TENON_ASSIGN_OR_RETURN(Case test, AnyCase(random, profile, 2));
    const Graph& graph = *test.program.main;
    if (std::ranges::any_of(graph.ops, is_wanted) && Fits(graph, profile)) return test;
  }
  return absl::NotFoundError("no recipe gives this op this type");
}

std::string CompareWithReference(const Case& test, const std::string& plugin) {
  const Graph& graph = *test.program.main;
  return Differences(graph,
                     RunOnDevice({plugin, test.threads}, Print(test.program), test.arguments),
                     reference::Evaluate(graph, test.arguments), /*allows_rounding=*/true);
}

std::string CompareThreadCounts(const Case& test, const std::string& plugin) {
  const std::string text = Print(test.program);
  return Differences(*test.program.main,
                     RunOnDevice({plugin, test.threads + 1}, text, test.arguments),
                     RunOnDevice({plugin, 1}, text, test.arguments), /*allows_rounding=*/false);
}

}  // namespace tenon::test
