#include "core/ir/ops/factorization.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/ir/ops/external_call.h"

namespace tenon {
namespace {

constexpr int64_t kMaxTriangleInKernels = 64;

struct CallTarget {
  absl::string_view name;
  TenonClaimOp op;
  // backend_config is a list such as "1,0", which turns these on or off.
  std::array<int, 2> flags = {};
  bool is_expanded = false;
};

constexpr std::array<int, 2> kSvdFlags = {TENON_CLAIM_VECTORS, TENON_CLAIM_FULL};

// The names without a prefix are XLA's.
constexpr CallTarget kTargets[] = {
    {"Eigh", TENON_CLAIM_EIGH, {TENON_CLAIM_LOWER}},
    {"LuDecomposition", TENON_CLAIM_LU},
    {"ProductOfElementaryHouseholderReflectors", TENON_CLAIM_HOUSEHOLDER_PRODUCT},
    {"Qr", TENON_CLAIM_QR},
    {"tenon.eig", TENON_CLAIM_EIG, {TENON_CLAIM_LEFT_VECTORS, TENON_CLAIM_VECTORS}},
    {"tenon.eigh_by_jacobi", TENON_CLAIM_EIGH, {TENON_CLAIM_LOWER}, /*is_expanded=*/true},
    {"tenon.eigh_by_reduction", TENON_CLAIM_EIGH_BY_REDUCTION, {TENON_CLAIM_LOWER}},
    {"tenon.hessenberg", TENON_CLAIM_HESSENBERG},
    {"tenon.pivoted_qr", TENON_CLAIM_PIVOTED_QR},
    {"tenon.schur", TENON_CLAIM_SCHUR, {TENON_CLAIM_VECTORS}},
    {"tenon.svd", TENON_CLAIM_SVD, kSvdFlags},
    {"tenon.svd_by_division", TENON_CLAIM_SVD_BY_DIVISION, kSvdFlags},
    {"tenon.svd_by_jacobi", TENON_CLAIM_SVD, kSvdFlags, /*is_expanded=*/true},
    {"tenon.svd_by_qr", TENON_CLAIM_SVD_BY_QR, kSvdFlags},
    {"tenon.tridiagonal", TENON_CLAIM_TRIDIAGONAL, {TENON_CLAIM_LOWER}},
};

const CallTarget* FindTarget(absl::string_view name) {
  const CallTarget* found = std::ranges::find(kTargets, name, &CallTarget::name);
  return found == std::end(kTargets) ? nullptr : found;
}

void SetOpAndFlags(const Op& op, TenonClaim& claim) {
  const auto set = [&](int flag, bool on) { claim.flags |= on ? flag : 0; };
  if (op.opcode == Opcode::kFactor) {
    claim.op = static_cast<int32_t>(op.attrs.Int(Attr::kClaimedOp));
    claim.flags = static_cast<int32_t>(op.attrs.Int(Attr::kClaimFlags));
    return;
  }
  if (op.opcode == Opcode::kCustomCall) {
    const CallTarget& target = *FindTarget(op.attrs.String(Attr::kCallTargetName));
    const std::vector<absl::string_view> words =
        absl::StrSplit(op.attrs.String(Attr::kBackendConfig), ',');
    claim.op = target.op;
    for (size_t i = 0; i < std::min(words.size(), target.flags.size()); ++i) {
      set(target.flags[i], words[i] == "1");
    }
    return;
  }
  const auto transposition = op.attrs.Enum<Transposition>(Attr::kTransposeA);
  claim.op = op.opcode == Opcode::kCholesky ? TENON_CLAIM_CHOLESKY : TENON_CLAIM_TRIANGULAR_SOLVE;
  set(TENON_CLAIM_LOWER, op.attrs.Bool(Attr::kLower));
  set(TENON_CLAIM_LEFT_SIDE, op.attrs.Bool(Attr::kLeftSide));
  set(TENON_CLAIM_UNIT_DIAGONAL, op.attrs.Bool(Attr::kUnitDiagonal));
  set(TENON_CLAIM_TRANSPOSE, transposition == Transposition::kTranspose);
  set(TENON_CLAIM_ADJOINT, transposition == Transposition::kAdjoint);
}

// The operands and results for one matrix of elements of `type`.
std::pair<Shapes, Shapes> SignatureOf(const TenonClaim& claim, ElementType type) {
  const auto has = [&](int flag) { return (claim.flags & flag) != 0 ? 1 : 0; };
  const int64_t m = claim.rows;
  const int64_t n = claim.columns;
  const int64_t k = std::min(m, n);
  const int64_t off_diagonal = std::max<int64_t>(n - 1, 0);
  const ElementType real = ComponentType(type);
  const Shape matrix{type, {m, n}};
  const Shape square{type, {n, n}};
  const auto integers = [](int64_t size) { return Shape{ElementType::kI32, {size}}; };
  switch (static_cast<TenonClaimOp>(claim.op)) {
    case TENON_CLAIM_LU:
      return {{matrix}, {matrix, integers(k), integers(m)}};
    case TENON_CLAIM_QR:
      return {{matrix}, {matrix, {type, {k}}}};
    case TENON_CLAIM_PIVOTED_QR:
      return {{matrix, integers(n)}, {matrix, integers(n), {type, {k}}}};
    case TENON_CLAIM_HOUSEHOLDER_PRODUCT:
      return {{{type, {m, k}}, {type, {std::min(claim.reflectors, k)}}}, {matrix}};
    case TENON_CLAIM_EIGH:
    case TENON_CLAIM_EIGH_BY_REDUCTION:
      return {{square}, {square, {real, {n}}}};
    case TENON_CLAIM_SVD:
    case TENON_CLAIM_SVD_BY_QR:
    case TENON_CLAIM_SVD_BY_DIVISION: {
      const bool full = has(TENON_CLAIM_FULL);
      Shapes results = {{real, {k}}, {type, {m, full ? m : k}}, {type, {full ? n : k, n}}};
      results.resize(has(TENON_CLAIM_VECTORS) ? 3 : 1);
      return {{matrix}, results};
    }
    case TENON_CLAIM_EIG: {
      const ElementType complex = IsNarrowFloat(real) ? ElementType::kC64 : ComplexType(real);
      Shapes results(1 + has(TENON_CLAIM_LEFT_VECTORS) + has(TENON_CLAIM_VECTORS),
                     square.WithType(complex));
      results[0].dims = {n};
      return {{square}, results};
    }
    case TENON_CLAIM_SCHUR:
      return {{square}, Shapes(1 + has(TENON_CLAIM_VECTORS), square)};
    case TENON_CLAIM_HESSENBERG:
      return {{square}, {square, {type, {off_diagonal}}}};
    case TENON_CLAIM_TRIDIAGONAL:
      return {{square}, {square, {real, {n}}, {real, {off_diagonal}}, {type, {off_diagonal}}}};
    case TENON_CLAIM_CHOLESKY:
      return {{square}, {square}};
    default:
      break;
  }
  return {{has(TENON_CLAIM_LEFT_SIDE) ? Shape{type, {m, m}} : square, matrix}, {matrix}};
}

Shapes Batched(Shapes shapes, const Dims& batch) {
  for (Shape& shape : shapes) shape.dims = Join(batch, shape.dims);
  return shapes;
}

std::string List(const Shapes& shapes) {
  return absl::StrJoin(shapes, ", ",
                       [](std::string* text, const Shape& shape) { *text += ToString(shape); });
}

}  // namespace

bool IsFactorizationTarget(absl::string_view target) { return FindTarget(target) != nullptr; }

bool IsFactorization(const Op& op) {
  if (op.opcode == Opcode::kCholesky || op.opcode == Opcode::kTriangularSolve) {
    return op.operands[0].dims().back() > kMaxTriangleInKernels;
  }
  return op.opcode == Opcode::kCustomCall &&
         IsFactorizationTarget(op.attrs.String(Attr::kCallTargetName));
}

TenonClaim MatrixClaimOf(const Op& op) {
  TenonClaim claim = {.struct_size = sizeof claim};
  SetOpAndFlags(op, claim);
  const Shape& a =
      (claim.op == TENON_CLAIM_TRIANGULAR_SOLVE ? op.operands.back() : op.operands[0]).shape();
  claim.type = static_cast<int32_t>(IsNarrowFloat(a.type) ? ElementType::kF32 : a.type);
  if (a.rank() < 2) return claim;
  claim.batch = Product(std::span(a.dims).first(a.rank() - 2));
  claim.rows = a.dims[a.rank() - 2];
  claim.columns = a.dims.back();
  if (claim.op == TENON_CLAIM_HOUSEHOLDER_PRODUCT && op.operands.back().rank() > 0) {
    claim.reflectors = op.operands.back().dims().back();
  }
  return claim;
}

absl::StatusOr<Factorization> FactorizationOf(const Op& op) {
  const size_t main = op.opcode == Opcode::kTriangularSolve ? 1 : 0;
  const Shape a = op.operands.empty() ? Shape() : op.operands[main].shape();
  if (a.rank() < 2 || !(IsFloat(a.type) || IsComplex(a.type))) {
    return InvalidArgument("expected matrices of floats or complex numbers");
  }
  const Dims batch(a.dims.begin(), a.dims.end() - 2);
  const TenonClaim claim = MatrixClaimOf(op);
  const auto type = static_cast<ElementType>(claim.type);
  const auto [operands, results] = SignatureOf(claim, a.type);
  if (Batched(operands, batch) != ShapesOf(op.operands) || Batched(results, batch) != op.shapes) {
    return InvalidArgument("expected (", List(Batched(operands, batch)), ") -> (",
                           List(Batched(results, batch)), "), got (", List(ShapesOf(op.operands)),
                           ") -> (", List(op.shapes), ")");
  }
  const auto [wide_operands, wide_results] = SignatureOf(claim, type);
  const CallTarget* target = FindTarget(op.attrs.String(Attr::kCallTargetName));
  return Factorization{claim, Batched(wide_operands, {claim.batch}),
                       Batched(wide_results, {claim.batch}), target && target->is_expanded};
}

absl::StatusOr<Shapes> ResultsOfFactor(const Op& op) {
  if (op.operands.empty() || !HasFactorOp(MatrixClaimOf(op))) {
    return InvalidArgument("expected real matrices that are not empty, and an op that it has");
  }
  const TenonClaim claim = MatrixClaimOf(op);
  const auto [operands, results] = SignatureOf(claim, static_cast<ElementType>(claim.type));
  if (Batched(operands, {claim.batch}) != ShapesOf(op.operands)) {
    return InvalidArgument("expected (", List(Batched(operands, {claim.batch})), "), got (",
                           List(ShapesOf(op.operands)), ")");
  }
  return Batched(results, {claim.batch});
}

bool HasFactorOp(const TenonClaim& claim) {
  if (claim.type != TENON_TYPE_F32 && claim.type != TENON_TYPE_F64) return false;
  if (std::min({claim.batch, claim.rows, claim.columns}) == 0) return false;
  if (claim.op == TENON_CLAIM_HOUSEHOLDER_PRODUCT) {
    return claim.reflectors > 0 && claim.columns <= claim.rows;
  }
  if (claim.op == TENON_CLAIM_EIGH) return (claim.flags & TENON_CLAIM_VALUES_ALONE) != 0;
  if (claim.op == TENON_CLAIM_SVD) return (claim.flags & TENON_CLAIM_VECTORS) == 0;
  return claim.op == TENON_CLAIM_LU || claim.op == TENON_CLAIM_QR ||
         claim.op == TENON_CLAIM_CHOLESKY || claim.op == TENON_CLAIM_TRIANGULAR_SOLVE;
}

int64_t StepsOf(const TenonClaim& claim) {
  if (claim.op != TENON_CLAIM_TRIANGULAR_SOLVE) return std::min(claim.rows, claim.columns);
  return claim.flags & TENON_CLAIM_LEFT_SIDE ? claim.rows : claim.columns;
}

double FlopsOf(const TenonClaim& claim) {
  if (claim.op == TENON_CLAIM_FFT) {
    const auto points = static_cast<double>(Product(std::span(claim.fft.lengths, claim.fft.rank)));
    const double weight = (claim.flags & TENON_CLAIM_REAL) != 0 ? 2.5 : 5;
    return weight * static_cast<double>(claim.batch) * points * std::log2(points);
  }
  const bool iterates =
      (claim.op >= TENON_CLAIM_EIGH && claim.op <= TENON_CLAIM_SCHUR) ||
      (claim.op >= TENON_CLAIM_SVD_BY_QR && claim.op <= TENON_CLAIM_EIGH_BY_REDUCTION);
  const auto m = static_cast<double>(claim.rows);
  const auto n = static_cast<double>(claim.columns);
  auto depth = static_cast<double>(StepsOf(claim));
  if (claim.op == TENON_CLAIM_ATTENTION) {
    const TenonAttention& attention = claim.attention;
    depth = 2 * static_cast<double>(claim.depth + attention.values.sizes[attention.batch_rank + 1]);
  }
  if (IsAmong(claim, kClaimedProducts)) depth = 2 * static_cast<double>(claim.depth);
  return (iterates ? 20 : 1) * static_cast<double>(claim.batch) * m * n * depth;
}

}  // namespace tenon
