#include "core/passes/calls/products.h"

#include <algorithm>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "core/ir/loops.h"
#include "core/ir/rewrite.h"
#include "core/passes/calls/convolutions.h"
#include "core/passes/calls/dots.h"
#include "core/passes/calls/epilogues.h"

namespace tenon {
namespace {

// A product that the plugin has taken. It is emitted at its last step, where all its terms exist.
struct Taken {
  const Op* product;
  ProductOffer offer;
  Epilogue epilogue;
  TenonClaimTerms terms;
  Tensor bias = {};
  Tensor residual = {};
};

Tensor EmitClaim(const Taken& taken) {
  const auto& [claim, factors, result_axes] = taken.offer;
  const Shape& shape = taken.product->shape();
  Tensors operands = factors;
  if (taken.bias) operands.push_back(taken.bias);
  if (taken.residual) operands.push_back(taken.residual);
  factors[0].builder->set_location(taken.product->location);
  const Shape stored = {static_cast<ElementType>(claim.result_type), Pick(shape.dims, result_axes)};
  const Tensor result =
      Emit(Opcode::kClaim, operands, AttributesOf(claim), {}, {stored, ScratchOf(taken.terms)})[0];
  return Convert(Transpose(result, InversePermutation(result_axes)), shape.type);
}

bool CanHaveEpilogue(const Op& product, const ProductOffer& offer) {
  const TenonClaim& claim = offer.claim;
  return IsAmong(claim, kClaimedDots | 1 << TENON_CLAIM_CONVOLUTION) &&
         static_cast<ElementType>(claim.result_type) == product.shape().type &&
         std::ranges::is_sorted(offer.result_axes);
}

class ProductClaimer {
 public:
  ProductClaimer(const Graph& graph, const CallProviders& providers, bool allow_tf32)
      : providers_(providers), allow_tf32_(allow_tf32), epilogues_(graph, providers.epilogues) {}

  std::optional<Tensors> Visit(const Op& op, const Tensors& operands) {
    if (const auto step = steps_.extract(&op)) return VisitStep(op, operands, *step.mapped());
    if (!IsProduct(op)) return std::nullopt;
    const std::shared_ptr<Taken> taken = Offer(op, operands);
    if (taken == nullptr) return std::nullopt;
    if (taken->epilogue.empty()) return Tensors{EmitClaim(*taken)};
    epilogues_.Take(taken->epilogue);
    for (const EpilogueStep& step : taken->epilogue) steps_[step.op] = taken;
    return std::nullopt;  // It will have no use.
  }

 private:
  std::shared_ptr<Taken> Offer(const Op& op, const Tensors& operands) const {
    const auto offers_of = op.opcode == Opcode::kDot ? OffersOfDot : OffersOfConvolution;
    const int32_t tf32 = TakesTf32(op, operands, allow_tf32_) ? TENON_CLAIM_TF32 : 0;
    for (ProductOffer& offer : offers_of(op, operands)) {
      if (!IsAmong(offer.claim, providers_.ops) || !IsWorthOffering(offer.claim, providers_))
        continue;
      for (Epilogue epilogue = CanHaveEpilogue(op, offer) ? epilogues_.After(op) : Epilogue();;
           epilogue.pop_back()) {
        offer.claim.flags = offer.claim.type == TENON_TYPE_F32 ? tf32 : 0;
        for (const EpilogueStep& step : epilogue) offer.claim.flags |= step.flag;
        const absl::StatusOr<TenonClaimTerms> terms = providers_.offer(offer.claim);
        if (terms.ok()) return std::make_shared<Taken>(&op, offer, epilogue, *terms);
        if (epilogue.empty()) break;
      }
    }
    return nullptr;
  }

  static std::optional<Tensors> VisitStep(const Op& op, const Tensors& operands, Taken& taken) {
    const EpilogueStep& step = *std::ranges::find(taken.epilogue, &op, &EpilogueStep::op);
    const Tensor term = operands[step.term];
    if (step.flag == TENON_CLAIM_BIAS) taken.bias = {term.op->operands[0], term.builder};
    if (step.flag == TENON_CLAIM_RESIDUAL) taken.residual = term;
    if (&op != taken.epilogue.back().op) return std::nullopt;
    return Tensors{Reshape(EmitClaim(taken), op.shape().dims)};
  }

  const CallProviders& providers_;
  const bool allow_tf32_;
  EpilogueFinder epilogues_;
  absl::flat_hash_map<const Op*, std::shared_ptr<Taken>> steps_;  // That are yet to come.
};

}  // namespace

absl::StatusOr<Region> ClaimProducts(const Graph& graph, const CallProviders& providers,
                                     bool allow_tf32) {
  ProductClaimer claimer(graph, providers, allow_tf32);
  return Rewrite(graph, [&](const Op& op, const Tensors& operands, Builder&) {
    return claimer.Visit(op, operands);
  });
}

}  // namespace tenon
