// MLIR's arith and math dialects, in which PyTorch's exporters compute sizes. A scalar is an array
// of rank 0, and an index is an i64.

#include "absl/strings/match.h"
#include "core/import/translations.h"
#include "core/ir/tensor.h"

namespace tenon::source {
namespace {

// Integers have no sign in these dialects: it is the op that takes them as signed or not.
Tensor AsUnsigned(Tensor x) {
  return IsSigned(x.type()) ? Convert(x, IntegerType(BitWidth(x.type()), false)) : x;
}

Tensor AsSigned(Tensor x) {
  return x.type() == ElementType::kBool ? -Convert(x, ElementType::kI8) : x;
}

template <Opcode kOpcode>
Tensor OnUnsigned(Tensor a, Tensor b) {
  return Convert(Apply(kOpcode, {AsUnsigned(a), AsUnsigned(b)}), a.type());
}

// Division rounds toward zero, which is one short if it is inexact on the wanted side.
template <bool kRoundsUp>
Tensor RoundedQuotient(Tensor a, Tensor b) {
  const Tensor is_positive = Eq(Lt(a, 0), Lt(b, 0));
  const Tensor is_short = Ne(a % b, 0) & (kRoundsUp ? is_positive : Not(is_positive));
  return Select(is_short, a / b + (kRoundsUp ? 1 : -1), a / b);
}

template <Tensor (*kFunction)(Tensor, Tensor)>
Results Binary(Draft& draft) {
  TENON_ASSIGN_OR_RETURN(const Tensors x, ArraysOf(draft, 2));
  return Values{kFunction(x[0], x[1])};
}

template <Tensor (*kView)(Tensor)>
Results Cast(Draft& draft) {
  TENON_ASSIGN_OR_RETURN(const Tensors x, ArraysOf(draft, 1));
  const ElementType type = draft.op.shape().type;
  const bool keeps_one_bit = type == ElementType::kBool && IsInteger(x[0].type());
  return Values{Convert(keeps_one_bit ? x[0] & 1 : kView(x[0]), type)};
}

struct Predicate {
  absl::string_view name;
  absl::string_view outcomes;  // For which it holds, where ? stands for unordered.
};

// Each list is in the order of the numbers that the generic form has.
constexpr Predicate kIntegerPredicates[] = {
    {"eq", "="},   {"ne", "<>"}, {"slt", "<"},  {"sle", "<="}, {"sgt", ">"},
    {"sge", ">="}, {"ult", "<"}, {"ule", "<="}, {"ugt", ">"},  {"uge", ">="}};
constexpr Predicate kFloatPredicates[] = {
    {"false", ""},  {"oeq", "="},   {"ogt", ">"},  {"oge", ">="},   {"olt", "<"},   {"ole", "<="},
    {"one", "<>"},  {"ord", "<=>"}, {"ueq", "=?"}, {"ugt", ">?"},   {"uge", ">=?"}, {"ult", "<?"},
    {"ule", "<=?"}, {"une", "<>?"}, {"uno", "?"},  {"true", "<=>?"}};

absl::StatusOr<Predicate> PredicateOf(const Operation& op, std::span<const Predicate> known) {
  const Attribute* stated = Find(op.attributes, "predicate");
  for (int64_t i = 0; stated != nullptr && i < std::ssize(known); ++i) {
    if (stated->kind == Attribute::Kind::kInt ? stated->integer == i
                                              : stated->text == known[i].name)
      return known[i];
  }
  return InvalidArgument("expected a predicate such as ", known[1].name);
}

Tensor HasOutcome(Tensor a, Tensor b, absl::string_view outcomes) {
  Tensor holds = Splat(*a.builder, a.shape().WithType(ElementType::kBool), 0);
  if (absl::StrContains(outcomes, '<')) holds = holds | Lt(a, b);
  if (absl::StrContains(outcomes, '=')) holds = holds | Eq(a, b);
  if (absl::StrContains(outcomes, '>')) holds = holds | Gt(a, b);
  if (absl::StrContains(outcomes, '?')) holds = holds | Ne(a, a) | Ne(b, b);
  return holds;
}

Results CompareIntegers(Draft& draft) {
  TENON_ASSIGN_OR_RETURN(const Tensors x, ArraysOf(draft, 2));
  TENON_ASSIGN_OR_RETURN(const Predicate predicate, PredicateOf(draft.source, kIntegerPredicates));
  const auto view = predicate.name[0] == 'u' ? AsUnsigned : AsSigned;
  return Values{HasOutcome(view(x[0]), view(x[1]), predicate.outcomes)};
}

Results CompareFloats(Draft& draft) {
  TENON_ASSIGN_OR_RETURN(const Tensors x, ArraysOf(draft, 2));
  TENON_ASSIGN_OR_RETURN(const Predicate predicate, PredicateOf(draft.source, kFloatPredicates));
  return Values{HasOutcome(x[0], x[1], predicate.outcomes)};
}

using enum Opcode;

constexpr NamedTranslation kTranslations[] = {
    {"arith.addf", Renamed<kAdd>},
    {"arith.addi", Renamed<kAdd>},
    {"arith.andi", Renamed<kAnd>},
    {"arith.ceildivsi", Binary<RoundedQuotient<true>>},
    {"arith.cmpf", CompareFloats},
    {"arith.cmpi", CompareIntegers},
    {"arith.constant", Renamed<kConstant>},
    {"arith.divf", Renamed<kDivide>},
    {"arith.divsi", Renamed<kDivide>},
    {"arith.divui", Binary<OnUnsigned<kDivide>>},
    {"arith.extf", Renamed<kConvert>},
    {"arith.extsi", Cast<AsSigned>},
    {"arith.extui", Cast<AsUnsigned>},
    {"arith.floordivsi", Binary<RoundedQuotient<false>>},
    {"arith.fptosi", Renamed<kConvert>},
    {"arith.index_cast", Cast<AsSigned>},
    {"arith.index_castui", Cast<AsUnsigned>},
    {"arith.maximumf", Renamed<kMaximum>},
    {"arith.maxsi", Renamed<kMaximum>},
    {"arith.maxui", Binary<OnUnsigned<kMaximum>>},
    {"arith.minimumf", Renamed<kMinimum>},
    {"arith.minsi", Renamed<kMinimum>},
    {"arith.minui", Binary<OnUnsigned<kMinimum>>},
    {"arith.mulf", Renamed<kMultiply>},
    {"arith.muli", Renamed<kMultiply>},
    {"arith.negf", Renamed<kNegate>},
    {"arith.ori", Renamed<kOr>},
    {"arith.remsi", Renamed<kRemainder>},
    {"arith.remui", Binary<OnUnsigned<kRemainder>>},
    {"arith.select", Renamed<kSelect>},
    {"arith.sitofp", Cast<AsSigned>},
    {"arith.subf", Renamed<kSubtract>},
    {"arith.subi", Renamed<kSubtract>},
    {"arith.truncf", Renamed<kConvert>},
    {"arith.trunci", Cast<AsSigned>},
    {"arith.uitofp", Cast<AsUnsigned>},
    {"arith.xori", Renamed<kXor>},
    {"math.ceil", Renamed<kCeil>},
    {"math.floor", Renamed<kFloor>},
    {"math.sqrt", Renamed<kSqrt>},
};

}  // namespace

Translation FindArithTranslation(absl::string_view name) { return FindIn(kTranslations, name); }

}  // namespace tenon::source
