#include "core/passes/calls/calls.h"

#include <algorithm>
#include <unordered_set>

#include "core/ir/ops/call_attributes.h"
#include "core/ir/ops/factorization.h"
#include "core/ir/rewrite.h"
#include "core/passes/calls/dots.h"
#include "core/passes/calls/fft.h"
#include "core/passes/calls/lapack_form.h"
#include "core/passes/calls/products.h"
#include "core/passes/expand/expansions.h"
#include "core/passes/expand/matrices.h"
#include "core/target/choice.h"

namespace tenon {
namespace {

// Expanding the factorisation of a matrix this large leaves large dots.
constexpr int64_t kLeastSideWithLargeDots = 256;

// Adds a call on arrays in the layouts that `inputs` and `outputs` have.
Tensors CallWithLayouts(Builder& builder, Op call, const Tensors& operands, const Shapes& inputs,
                        const Shapes& outputs) {
  for (size_t i = 0; i < operands.size(); ++i) {
    call.operands.push_back(Transpose(operands[i], Reversed(inputs[i].minor_to_major)));
  }
  for (const Shape& shape : outputs) {
    call.shapes.push_back({shape.type, Pick(shape.dims, Reversed(shape.minor_to_major))});
  }
  Tensors results = ToTensors(builder, builder.Add(std::move(call)));
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = Transpose(results[i], InversePermutation(Reversed(outputs[i].minor_to_major)));
  }
  return results;
}

absl::Status CheckAliases(const Dims& pairs, const Shapes& inputs, const Shapes& outputs) {
  std::vector<bool> taken(outputs.size());
  for (size_t i = 0; i < pairs.size(); i += 2) {
    const size_t result = pairs[i];
    const size_t operand = i + 1 < pairs.size() ? pairs[i + 1] : inputs.size();
    if (result >= outputs.size() || operand >= inputs.size() || taken[result] ||
        inputs[operand] != outputs[result]) {
      return InvalidArgument("result ", result, " must alias only one operand, of its own type, ",
                             "sizes and layout");
    }
    taken[result] = true;
  }
  return absl::OkStatus();
}

// A custom call or a composite, as its provider sees it.
absl::StatusOr<ExternalCall> CallOf(const Op& op) {
  ExternalCall call = {.target = op.attrs.String(Attr::kCallTargetName),
                       .config = op.attrs.String(Attr::kBackendConfig),
                       .attributes = op.attrs.String(Attr::kCallAttributes),
                       .aliases = op.attrs.Ints(Attr::kAliases)};
  TENON_RETURN_IF_ERROR(UnpackCallAttributes(call.attributes).status());
  TENON_ASSIGN_OR_RETURN(call.operands,
                         WithLayouts(ShapesOf(op.operands), op.attrs.Ints(Attr::kOperandLayouts)));
  TENON_ASSIGN_OR_RETURN(call.results, WithLayouts(op.shapes, op.attrs.Ints(Attr::kResultLayouts)));
  TENON_RETURN_IF_ERROR(CheckAliases(call.aliases, call.operands, call.results));
  return call;
}

bool HasWantedName(const Op& op, const CallProviders& providers) {
  if (providers.names.empty() || !op.attrs.Has(Attr::kCallTargetName)) return false;
  const std::string& name = op.attrs.String(Attr::kCallTargetName);
  return std::ranges::count(providers.names, name) > 0 && !IsReservedTarget(name);
}

// The plugin sees a row-major layout as it will in a run: as none.
absl::StatusOr<TenonClaimTerms> OfferCall(ExternalCall call, const CallProviders& providers) {
  for (Shapes* shapes : {&call.operands, &call.results}) {
    for (Shape& shape : *shapes) {
      if (std::ranges::is_sorted(shape.minor_to_major, std::greater()))
        shape.minor_to_major.clear();
    }
  }
  return providers.offer_call(call);
}

// The plugin's library comes before a function on the host.
absl::StatusOr<std::optional<TenonClaimTerms>> FindProvider(const Op& op, const ExternalCall& call,
                                                            const CallProviders& providers) {
  const absl::Status found = providers.find_function ? providers.find_function(call.target)
                                                     : Unimplemented("no function is registered");
  if (HasWantedName(op, providers)) {
    const absl::StatusOr<TenonClaimTerms> terms = OfferCall(call, providers);
    if (terms.ok()) return *terms;
    if (!found.ok() || absl::IsOutOfRange(terms.status())) return terms.status();
  }
  TENON_RETURN_IF_ERROR(found);
  return std::nullopt;
}

absl::StatusOr<Tensors> BindFunction(const Op& op, const Tensors& operands, Builder& builder,
                                     const CallProviders& providers) {
  TENON_ASSIGN_OR_RETURN(ExternalCall call, CallOf(op));
  TENON_ASSIGN_OR_RETURN(const std::optional<TenonClaimTerms> terms,
                         FindProvider(op, call, providers));
  Op bound{.opcode = Opcode::kCustomCall, .attrs = op.attrs};
  if (terms) {
    bound.attrs.Set(Attr::kClaimedOp, int64_t{TENON_CLAIM_CALL});
    call.results.push_back(ScratchOf(*terms));
    call.results.back().minor_to_major = {0};
    const Dims& layouts = op.attrs.Ints(Attr::kResultLayouts);
    if (!layouts.empty()) bound.attrs.Set(Attr::kResultLayouts, Join(layouts, Dims{0}));
  }
  Dims types;
  for (const Shapes* shapes : {&call.operands, &call.results}) {
    for (const Shape& shape : *shapes) types.push_back(static_cast<int64_t>(shape.type));
  }
  bound.attrs.Set(Attr::kElementTypes, std::move(types));
  Tensors results =
      CallWithLayouts(builder, std::move(bound), operands, call.operands, call.results);
  if (terms) results.pop_back();
  return results;
}

Tensors BindClaim(const Factorization& factorization, const TenonClaimTerms& terms,
                  const Tensors& operands) {
  const auto lay_out = [&](Shapes shapes) {
    for (Shape& shape : shapes) {
      const bool transposes = shape.rank() == 3 && terms.column_major != 0;
      shape.minor_to_major = transposes ? Dims{1, 2, 0} : Reversed(Sequence(shape.rank()));
    }
    return shapes;
  };
  const TenonClaim& claim = factorization.claim;
  Shapes outputs = factorization.results;
  const bool has_info = terms.leaves_lapack_form != 0 && HasLapackForm(claim);
  if (has_info) outputs.push_back({ElementType::kI32, {claim.batch}});
  outputs.push_back(ScratchOf(terms));
  const auto call = [&](const Tensors& arrays) {
    const Op op{.opcode = Opcode::kClaim, .attrs = AttributesOf(claim)};
    Tensors results = CallWithLayouts(*arrays[0].builder, op, arrays,
                                      lay_out(factorization.operands), lay_out(outputs));
    results.pop_back();
    return results;
  };
  if (!has_info) return call(operands);
  return CallInLapackForm(claim, operands[0], [&](Tensor matrices) { return call({matrices}); });
}

// An empty matrix has identities as its other factors, and no row or column moves.
Tensors FactorEmpty(const Factorization& factorization, Builder& builder) {
  const int first_position = factorization.claim.op == TENON_CLAIM_PIVOTED_QR ? 1 : 0;
  Tensors results;
  for (const Shape& shape : factorization.results) {
    const Tensor zeros = Splat(builder, shape, 0);
    if (shape.type == ElementType::kI32) {
      results.push_back(Iota(builder, shape, 1) + first_position);
    } else {
      results.push_back(shape.rank() == 3 ? matrices::IdentityLike(zeros) : zeros);
    }
  }
  return results;
}

// Nothing, if the op has no expansion here.
std::optional<Tensors> Expand(const TenonClaim& claim, const Tensors& operands) {
  const auto has = [&](int flag) { return (claim.flags & flag) != 0; };
  switch (claim.op) {
    case TENON_CLAIM_LU:
      return ExpandLu(operands[0]);
    case TENON_CLAIM_QR:
      return ExpandQr(operands[0]);
    case TENON_CLAIM_PIVOTED_QR:
      return ExpandPivotedQr(operands[0], operands[1]);
    case TENON_CLAIM_HESSENBERG:
      return ExpandHessenberg(operands[0]);
    case TENON_CLAIM_TRIDIAGONAL:
      return ExpandTridiagonal(operands[0], has(TENON_CLAIM_LOWER));
    case TENON_CLAIM_HOUSEHOLDER_PRODUCT:
      return Tensors{ExpandHouseholderProduct(operands[0], operands[1], claim.columns)};
    case TENON_CLAIM_EIGH:
      return ExpandEigh(operands[0], has(TENON_CLAIM_LOWER));
    case TENON_CLAIM_SVD:
      return ExpandSvd(operands[0], has(TENON_CLAIM_VECTORS), has(TENON_CLAIM_FULL));
    default:
      return std::nullopt;
  }
}

// For a factorisation or solve. Core's own threshold leaves out only the small triangles.
bool IsWorthOffering(const Op& op, const TenonClaim& claim, const CallProviders& providers) {
  if (!providers.is_worth_offering) return IsFactorization(op);
  return std::min({claim.batch, claim.rows, claim.columns}) > 0 &&
         providers.is_worth_offering(claim);
}

absl::StatusOr<Tensors> Factor(const Op& op, const Factorization& factorization,
                               const Tensors& operands, const CallProviders& providers,
                               const Target& target) {
  if (operands[0].shape().elements() == 0) return FactorEmpty(factorization, *operands[0].builder);
  if (factorization.is_expanded) return *Expand(factorization.claim, operands);
  if (SuitsFactorOp(factorization.claim, target)) {
    return Emit(Opcode::kFactor, operands,
                {{Attr::kClaimedOp, factorization.claim.op},
                 {Attr::kClaimFlags, factorization.claim.flags}});
  }
  const absl::StatusOr<TenonClaimTerms> terms =
      providers.offer && IsWorthOffering(op, factorization.claim, providers)
          ? providers.offer(factorization.claim)
          : Unimplemented("the plugin has no library for it");
  if (terms.ok()) return BindClaim(factorization, *terms, operands);
  if (absl::IsOutOfRange(terms.status())) return terms.status();
  if (std::optional<Tensors> expanded = Expand(factorization.claim, operands)) return *expanded;
  return terms.status();
}

// Eigenvalues and singular values take a fraction of the time without their vectors.
void SpareUnusedVectors(const Op& op, const std::vector<int>& uses, Factorization& factorization) {
  const auto is_unused = [&](int result) { return uses[op.result(result).id()] == 0; };
  TenonClaim& claim = factorization.claim;
  switch (claim.op) {
    case TENON_CLAIM_EIGH:
    case TENON_CLAIM_EIGH_BY_REDUCTION:
      if (is_unused(0)) claim.flags |= TENON_CLAIM_VALUES_ALONE;
      break;
    case TENON_CLAIM_SVD:
    case TENON_CLAIM_SVD_BY_QR:
    case TENON_CLAIM_SVD_BY_DIVISION:
      if (op.result_count() == 1 || !is_unused(1) || !is_unused(2)) break;
      claim.flags = 0;
      factorization.results.resize(1);
      break;
    default:
      break;
  }
}

absl::StatusOr<Tensors> BindFactorization(const Op& op, Tensors operands,
                                          const std::vector<int>& uses,
                                          const CallProviders& providers, const Target& target) {
  TENON_ASSIGN_OR_RETURN(Factorization factorization, FactorizationOf(op));
  SpareUnusedVectors(op, uses, factorization);
  for (size_t i = 0; i < operands.size(); ++i) {
    operands[i] = Reshape(Widened(operands[i]), factorization.operands[i].dims);
  }
  TENON_ASSIGN_OR_RETURN(Tensors results, Factor(op, factorization, operands, providers, target));
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = Convert(Reshape(results[i], op.shapes[i].dims), op.shapes[i].type);
  }
  while (results.size() < op.shapes.size()) {
    results.push_back(Splat(*operands[0].builder, op.shapes[results.size()], 0));
  }
  return results;
}

bool IsTriangular(const Op& op) {
  return op.opcode == Opcode::kCholesky || op.opcode == Opcode::kTriangularSolve;
}

uint64_t OpsToOffer(const Op& op, const CallProviders& providers) {
  if (HasWantedName(op, providers)) return 1 << TENON_CLAIM_CALL;
  // Attention is found only once calls are inlined.
  if (op.opcode == Opcode::kExp) return 1 << TENON_CLAIM_ATTENTION;
  if (IsProduct(op)) {
    const TenonClaim sizes = SizesOfProduct(op);
    TenonClaim widened = sizes;
    if (sizes.op == TENON_CLAIM_FLOAT8_DOT) widened.op = TENON_CLAIM_DOT;
    if (!IsWorthOffering(sizes, providers) && !IsWorthOffering(widened, providers)) return 0;
    if (sizes.op == TENON_CLAIM_INTEGER_DOT) return 1 << TENON_CLAIM_INTEGER_DOT;
    if (!IsFloat(ComponentType(op.shape().type))) return 0;
    // Later passes may show a convolution to be a gradient, and wide factors may serve for narrow.
    return op.opcode == Opcode::kDot ? 1 << sizes.op | 1 << TENON_CLAIM_DOT : kClaimedConvolutions;
  }
  if (op.opcode == Opcode::kFft) {
    return IsWorthOffering(FftClaimOf(op), providers) ? 1 << TENON_CLAIM_FFT : 0;
  }
  if (!IsFactorization(op) && !IsTriangular(op)) return 0;
  const absl::StatusOr<Factorization> found = FactorizationOf(op);
  if (!found.ok()) return 0;
  const TenonClaim& claim = found->claim;
  const bool is_offered = !found->is_expanded && IsWorthOffering(op, claim, providers);
  const bool is_large =
      IsFactorization(op) && std::max(claim.rows, claim.columns) >= kLeastSideWithLargeDots;
  return (is_offered ? uint64_t{1} << claim.op : 0) | (is_large ? 1 << TENON_CLAIM_DOT : 0);
}

uint64_t OpsToOffer(const Graph& graph, const CallProviders& providers,
                    std::unordered_set<const Graph*>& seen) {
  uint64_t ops = 0;
  for (const auto& op : graph.ops) {
    ops |= OpsToOffer(*op, providers);
    for (const Region& region : op->regions) {
      if (seen.insert(region.get()).second) ops |= OpsToOffer(*region, providers, seen);
    }
  }
  return ops;
}

absl::StatusOr<Region> BindOwnCalls(const Graph& graph, const CallProviders& providers,
                                    const Target& target) {
  const std::vector<int> uses = CountUses(graph);
  const RewriteRule bind = [&](const Op& op, const Tensors& operands,
                               Builder& builder) -> std::optional<Tensors> {
    // No plugin has agreed to a claim that comes with the program.
    if (op.opcode == Opcode::kClaim ||
        (op.opcode == Opcode::kCustomCall && op.attrs.Has(Attr::kClaimedOp)))
      builder.Fail(InvalidArgument(Describe(op), ": only Tenon's passes may make this op"));
    if (op.opcode == Opcode::kFft) return ClaimFft(op, operands[0], providers);
    const bool is_call = op.opcode == Opcode::kCustomCall;
    const bool factors = IsFactorization(op) ||
                         (IsTriangular(op) && (SuitsFactorOp(MatrixClaimOf(op), target) ||
                                               IsWorthOffering(op, MatrixClaimOf(op), providers)));
    if (!is_call && !factors) return std::nullopt;
    const absl::StatusOr<Tensors> results =
        factors ? BindFactorization(op, operands, uses, providers, target)
                : BindFunction(op, operands, builder, providers);
    if (results.ok()) return *results;
    // An op that is no call has an expansion in a later pass.
    if (is_call || absl::IsOutOfRange(results.status())) {
      const std::string& name = op.attrs.String(Attr::kCallTargetName);
      builder.Fail({results.status().code(),
                    absl::StrCat(Describe(op), is_call ? ": cannot call '" + name + "'" : "", ": ",
                                 results.status().message())});
    }
    return std::nullopt;
  };
  return Rewrite(graph, bind);
}

}  // namespace

absl::StatusOr<Region> BindCalls(const Graph& graph, const CallProviders& providers,
                                 const Target& target) {
  return ApplyInsideOut(
      graph, [&](const Graph& each) { return BindOwnCalls(each, providers, target); }, AnyOp);
}

bool IsClaimedComposite(const CallProviders& providers, const Op& op) {
  if (!HasWantedName(op, providers) || HasEffects(op) || SpansDevices(op)) return false;
  const absl::StatusOr<ExternalCall> call = CallOf(op);
  if (!call.ok()) return false;
  // One that the plugin forbids to expand is refused when it is bound.
  const absl::Status status = OfferCall(*call, providers).status();
  return status.ok() || absl::IsOutOfRange(status);
}

bool ConcernsBindCalls(const Op& op) {
  return op.opcode == Opcode::kCustomCall || op.opcode == Opcode::kClaim ||
         op.opcode == Opcode::kFft || IsTriangular(op);
}

absl::StatusOr<Region> BindDots(const Graph& graph, const CallProviders& providers,
                                bool allow_tf32) {
  const GraphPass claim = [&](const Graph& each) {
    return ClaimProducts(each, providers, allow_tf32);
  };
  TENON_ASSIGN_OR_RETURN(Region claimed, ApplyInsideOut(graph, claim, IsControlFlow));
  if (!providers.uses_tf32) return claimed;
  const RewriteRule round = [&](const Op& op, const Tensors& operands,
                                Builder&) -> std::optional<Tensors> {
    if (!TakesTf32(op, operands, allow_tf32)) return std::nullopt;
    return Emit(op.opcode, {RoundToTf32(operands[0]), RoundToTf32(operands[1])}, op.attrs, {},
                op.shapes);
  };
  return RewriteInsideOut(*claimed, round, IsControlFlow);
}

uint64_t OpsToOffer(const Graph& graph, const CallProviders& providers) {
  std::unordered_set<const Graph*> seen;
  return OpsToOffer(graph, providers, seen);
}

}  // namespace tenon
