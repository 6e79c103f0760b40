#include "core/passes/calls/offers.h"

#include <algorithm>

#include "core/ir/loops.h"
#include "core/ir/ops/factorization.h"

namespace tenon {
namespace {

using enum ElementType;

constexpr double kLeastFlops = 1 << 24;
// Thinner dots are bound by memory, and small results leave a library's kernels idle.
constexpr int64_t kLeastSide = 8;
constexpr int64_t kLeastResultElements = 1024;

bool IsByte(ElementType type) { return type == kI8 || type == kU8; }

bool IsFloat8(ElementType type) {
  return (type >= kF8E3M4 && type <= kF8E8M0FNU) || type == kF8E5M3FNU;
}

TenonClaimOp OpOfDot(ElementType lhs, ElementType rhs) {
  if (IsByte(lhs) && IsByte(rhs)) return TENON_CLAIM_INTEGER_DOT;
  return IsFloat8(lhs) && IsFloat8(rhs) ? TENON_CLAIM_FLOAT8_DOT : TENON_CLAIM_DOT;
}

// What the claim gives, which converts to `wanted`. Invalid if there is no such claim.
ElementType ResultType(int32_t op, ElementType lhs, ElementType rhs, ElementType wanted) {
  if (op == TENON_CLAIM_INTEGER_DOT)
    return IsInteger(wanted) && ByteSize(wanted) <= 4 ? kI32 : kInvalid;
  if (!IsFloat(wanted) || (wanted == kF64 && lhs != kF64)) return kInvalid;
  if (op == TENON_CLAIM_FLOAT8_DOT) return Has16Bits(wanted) ? wanted : kF32;
  if (lhs != rhs) return kInvalid;
  if (Has16Bits(lhs)) return wanted == lhs ? lhs : kF32;
  return lhs == kF32 || lhs == kF64 ? lhs : kInvalid;
}

}  // namespace

bool IsWorthOffering(const TenonClaim& claim, const CallProviders& providers) {
  if (std::min({claim.batch, claim.rows, claim.columns}) == 0 || !(FlopsOf(claim) > 0))
    return false;
  if (providers.is_worth_offering) return providers.is_worth_offering(claim);
  if (FlopsOf(claim) < kLeastFlops) return false;
  return !IsAmong(claim, kClaimedDots) ||
         (std::min({claim.rows, claim.columns, claim.depth}) >= kLeastSide &&
          claim.rows * claim.columns >= kLeastResultElements);
}

Value BytesBehind(Value operand) {
  if (operand.op->opcode != Opcode::kConvert || ByteSize(operand.type()) < 2) return operand;
  const Value source = operand.op->operands[0];
  const bool is_exact =
      IsByte(source.type())
          ? IsSigned(operand.type())
          : IsFloat8(source.type()) && IsFloat(operand.type()) && source.type() != kF8E8M0FNU;
  return is_exact ? source : operand;
}

TenonClaim SizesOfProduct(const Op& product) {
  const ProductSizes sizes = ProductSizesOf(product);
  const ElementType lhs = BytesBehind(product.operands[0]).type();
  const ElementType rhs = BytesBehind(product.operands[1]).type();
  return {.struct_size = sizeof(TenonClaim),
          .op = product.opcode == Opcode::kDot ? OpOfDot(lhs, rhs) : TENON_CLAIM_CONVOLUTION,
          .batch = sizes.batch,
          .rows = sizes.m,
          .columns = sizes.n,
          .depth = sizes.k};
}

bool SetTypes(const Op& product, ElementType lhs, ElementType rhs, TenonClaim& claim) {
  if (product.opcode == Opcode::kDot) claim.op = OpOfDot(lhs, rhs);
  // Some matrix units keep fewer bits of a sum of such products than f32 has.
  if (claim.op == TENON_CLAIM_FLOAT8_DOT &&
      product.attrs.Enum<Precision>(Attr::kPrecision) == Precision::kHighest) {
    return false;
  }
  const ElementType result = ResultType(claim.op, lhs, rhs, product.shape().type);
  claim.type = static_cast<int32_t>(lhs);
  claim.rhs_type = static_cast<int64_t>(rhs);
  claim.result_type = static_cast<int32_t>(result);
  return result != kInvalid;
}

}  // namespace tenon
