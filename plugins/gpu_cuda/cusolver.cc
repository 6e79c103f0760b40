// Factorisations of large matrices, which cuSOLVER does in place, one matrix at a time.
#include "gpu_cuda/library.h"

#if __has_include(<cusolverDn.h>)

#include <cusolverDn.h>

#include <algorithm>
#include <tuple>

// clang-format off
#define TENON_SOLVER_FUNCTIONS(X) \
  X(cusolverDnCreate) X(cusolverDnDestroy) X(cusolverDnSetStream) X(cusolverGetVersion)
// X(the name for real numbers, and that for complex ones). Each also has a _bufferSize.
#define TENON_SOLVER_ROUTINES(X) \
  X(geqrf, geqrf) X(gesvd, gesvd) X(getrf, getrf) X(orgqr, ungqr) X(potrf, potrf) X(syevd, heevd)
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TENON_DECLARE_TYPED(real, complex) \
  std::tuple<decltype(&cusolverDnS##real), decltype(&cusolverDnD##real), \
             decltype(&cusolverDnC##complex), decltype(&cusolverDnZ##complex)> real;
#define TENON_DECLARE_ROUTINE(real, complex) \
  TENON_DECLARE_TYPED(real, complex) TENON_DECLARE_TYPED(real##_bufferSize, complex##_bufferSize)
#define TENON_BIND_ROUTINE(real, complex) \
  BindTyped(library, #real, #complex, functions_.real); \
  BindTyped(library, #real "_bufferSize", #complex "_bufferSize", functions_.real##_bufferSize);
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

namespace tenon::plugin::cuda {
namespace {

// Core's kernels take a whole stack at once, and so gain on a long one.
constexpr int64_t kMaxBatch = 32;
constexpr int64_t kLeastSide = 65;

struct Solver {
  // The library has no words for its statuses.
  static void Check(cusolverStatus_t status, const char* action) {
    if (status == CUSOLVER_STATUS_SUCCESS) return;
    const bool is_lacking = status == CUSOLVER_STATUS_NOT_SUPPORTED ||
                            status == CUSOLVER_STATUS_ARCH_MISMATCH ||
                            status == CUSOLVER_STATUS_NOT_INITIALIZED;
    const TenonCode code = is_lacking ? TENON_UNIMPLEMENTED : TENON_INTERNAL;
    throw Failure(
        status == CUSOLVER_STATUS_ALLOC_FAILED ? TENON_RESOURCE_EXHAUSTED : code,
        std::string("cuSOLVER cannot ") + action + ": cusolverStatus_t " + std::to_string(status));
  }

  TENON_SOLVER_FUNCTIONS(TENON_DECLARE_FUNCTION)
  TENON_SOLVER_ROUTINES(TENON_DECLARE_ROUTINE)
};

void BindTyped(void* library, const std::string& real, const std::string& complex,
               auto& functions) {
  Bind(library, ("cusolverDnS" + real).c_str(), std::get<0>(functions));
  Bind(library, ("cusolverDnD" + real).c_str(), std::get<1>(functions));
  Bind(library, ("cusolverDnC" + complex).c_str(), std::get<2>(functions));
  Bind(library, ("cusolverDnZ" + complex).c_str(), std::get<3>(functions));
}

bool CanFail(const TenonClaim& claim) {
  return claim.op != TENON_CLAIM_QR && claim.op != TENON_CLAIM_HOUSEHOLDER_PRODUCT;
}

// The workspace holds the library's, then a word for an `info` that core does not want, and then
// for SVD the copy of a matrix.
class Factorization final : public Routine {
 public:
  Factorization(const Solver& solver, cusolverDnHandle_t handle, const Driver& driver,
                const TenonClaim& claim)
      : solver_(solver),
        handle_(handle),
        driver_(driver),
        claim_(claim),
        m_(static_cast<int>(claim.rows)),
        n_(static_cast<int>(claim.columns)),
        element_bytes_(BytesOf(claim.type)) {
    const cusolverStatus_t status = AskForWork();
    // So it answers when the count would overflow.
    DeclineUnless(status != CUSOLVER_STATUS_INVALID_VALUE && work_count_ >= 0,
                  "the matrix is too large for cuSOLVER");
    Solver::Check(status, "size its workspace");
  }

  uint64_t workspace_bytes() const override {
    return CopyOffset() + (claim_.op == TENON_CLAIM_SVD ? MatrixBytes() : 0);
  }

  void Launch(std::span<const CUdeviceptr> arrays, CUdeviceptr workspace,
              CUstream stream) override {
    Solver::Check(solver_.cusolverDnSetStream(handle_, stream), "choose a stream");
    const size_t first_result = claim_.op == TENON_CLAIM_HOUSEHOLDER_PRODUCT ? 2 : 1;
    for (int64_t i = 0; i < claim_.batch; ++i) {
      const CUdeviceptr matrix = claim_.op == TENON_CLAIM_SVD
                                     ? workspace + CopyOffset()
                                     : arrays[first_result] + i * MatrixBytes();
      const CUdeviceptr info =
          CanFail(claim_) ? arrays.back() + i * sizeof(int) : workspace + InfoOffset();
      driver_.Check(
          driver_.cuMemcpyDtoDAsync(matrix, arrays[0] + i * MatrixBytes(), MatrixBytes(), stream),
          "copy a matrix");
      Solver::Check(Factor(arrays, i, {matrix}, {workspace}, {info}), "factorise");
    }
  }

 private:
  uint64_t MatrixBytes() const { return claim_.rows * claim_.columns * element_bytes_; }
  uint64_t InfoOffset() const { return AlignedForWorkspace(work_count_ * element_bytes_); }
  uint64_t CopyOffset() const { return InfoOffset() + kWorkspaceAlignment; }
  int Reflectors() const { return static_cast<int>(claim_.reflectors); }
  cublasFillMode_t Triangle() const {
    return Has(claim_, TENON_CLAIM_LOWER) ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
  }
  cusolverEigMode_t EigenJob() const {
    return Has(claim_, TENON_CLAIM_VALUES_ALONE) ? CUSOLVER_EIG_MODE_NOVECTOR
                                                 : CUSOLVER_EIG_MODE_VECTOR;
  }

  // Calls the routine for the claim's type.
  cusolverStatus_t Call(const auto& routine, auto... arguments) const {
    if (claim_.type == TENON_TYPE_F32) return std::get<0>(routine)(handle_, arguments...);
    if (claim_.type == TENON_TYPE_F64) return std::get<1>(routine)(handle_, arguments...);
    if (claim_.type == TENON_TYPE_C64) return std::get<2>(routine)(handle_, arguments...);
    return std::get<3>(routine)(handle_, arguments...);
  }

  cusolverStatus_t AskForWork() {
    switch (claim_.op) {
      case TENON_CLAIM_CHOLESKY:
        return Call(solver_.potrf_bufferSize, Triangle(), n_, nullptr, n_, &work_count_);
      case TENON_CLAIM_LU:
        return Call(solver_.getrf_bufferSize, m_, n_, nullptr, m_, &work_count_);
      case TENON_CLAIM_QR:
        return Call(solver_.geqrf_bufferSize, m_, n_, nullptr, m_, &work_count_);
      case TENON_CLAIM_HOUSEHOLDER_PRODUCT:
        return Call(solver_.orgqr_bufferSize, m_, n_, Reflectors(), nullptr, m_, nullptr,
                    &work_count_);
      case TENON_CLAIM_EIGH:
        return Call(solver_.syevd_bufferSize, EigenJob(), Triangle(), n_, nullptr, n_, nullptr,
                    &work_count_);
      default:
        return Call(solver_.gesvd_bufferSize, m_, n_, &work_count_);
    }
  }

  cusolverStatus_t Factor(std::span<const CUdeviceptr> arrays, int64_t index, Pointer a,
                          Pointer work, Pointer info) const {
    const auto part = [&](size_t array, int64_t bytes) {
      return Pointer{arrays[array] + index * bytes};
    };
    const bool is_complex = claim_.type == TENON_TYPE_C64 || claim_.type == TENON_TYPE_C128;
    const int64_t real_bytes = is_complex ? element_bytes_ / 2 : element_bytes_;
    const int64_t k = std::min(m_, n_);
    switch (claim_.op) {
      case TENON_CLAIM_CHOLESKY:
        return Call(solver_.potrf, Triangle(), n_, a, n_, work, work_count_, info);
      case TENON_CLAIM_LU:
        return Call(solver_.getrf, m_, n_, a, m_, work, part(2, k * 4), info);
      case TENON_CLAIM_QR:
        return Call(solver_.geqrf, m_, n_, a, m_, part(2, k * element_bytes_), work, work_count_,
                    info);
      case TENON_CLAIM_HOUSEHOLDER_PRODUCT:
        return Call(solver_.orgqr, m_, n_, Reflectors(), a, m_,
                    part(1, claim_.reflectors * element_bytes_), work, work_count_, info);
      case TENON_CLAIM_EIGH:
        return Call(solver_.syevd, EigenJob(), Triangle(), n_, a, n_, part(2, k * real_bytes), work,
                    work_count_, info);
      default:
        break;
    }
    const bool has_vectors = Has(claim_, TENON_CLAIM_VECTORS);
    const bool is_full = Has(claim_, TENON_CLAIM_FULL);
    const signed char job = !has_vectors ? 'N' : is_full ? 'A' : 'S';
    const Pointer u =
        has_vectors ? part(2, claim_.rows * (is_full ? m_ : k) * element_bytes_) : Pointer{0};
    const Pointer vh = has_vectors ? part(3, k * k * element_bytes_) : Pointer{0};
    return Call(solver_.gesvd, job, job, m_, n_, a, m_, part(1, k * real_bytes), u, m_, vh, n_,
                work, work_count_, nullptr, info);
  }

  const Solver& solver_;
  cusolverDnHandle_t handle_;
  const Driver& driver_;
  const TenonClaim claim_;
  const int m_;
  const int n_;
  const int64_t element_bytes_;
  int work_count_ = 0;  // In elements.
};

class SolverSession final : public Session {
 public:
  SolverSession(const Solver& solver, const Driver& driver) : solver_(solver), driver_(driver) {
    Solver::Check(solver.cusolverDnCreate(&handle_), "start");
  }
  ~SolverSession() override { solver_.cusolverDnDestroy(handle_); }

  std::unique_ptr<Routine> Prepare(const TenonClaim& claim, uint64_t /*workspace_limit*/) override {
    return std::make_unique<Factorization>(solver_, handle_, driver_, claim);
  }

 private:
  const Solver& solver_;
  const Driver& driver_;
  cusolverDnHandle_t handle_ = nullptr;
};

class Cusolver final : public Library {
 public:
  using Library::Library;

  bool IsWorthOffering(const TenonClaim& claim) const override {
    return std::min(claim.rows, claim.columns) >= kLeastSide && claim.batch <= kMaxBatch;
  }

  uint64_t Admit(int /*capability*/, const TenonClaim& claim,
                 TenonClaimTerms& terms) const override {
    const bool is_full = claim.op == TENON_CLAIM_SVD && Has(claim, TENON_CLAIM_FULL);
    const int64_t elements = claim.rows * claim.columns;
    DeclineUnless(elements <= INT32_MAX && (!is_full || claim.rows * claim.rows <= INT32_MAX),
                  "the matrix is too large for cuSOLVER");
    const bool must_be_tall =
        claim.op == TENON_CLAIM_SVD || claim.op == TENON_CLAIM_HOUSEHOLDER_PRODUCT;
    DeclineUnless(!must_be_tall || claim.rows >= claim.columns,
                  "cuSOLVER needs at least as many rows as columns");
    DeclineUnless(claim.op != TENON_CLAIM_HOUSEHOLDER_PRODUCT || claim.reflectors > 0,
                  "there are no reflectors");
    terms.column_major = 1;
    terms.leaves_lapack_form = CanFail(claim);
    // Only the library knows. The iterative methods take a few matrices.
    const bool iterates = claim.op == TENON_CLAIM_EIGH || claim.op == TENON_CLAIM_SVD;
    return (iterates ? 4 : 1) * elements * BytesOf(claim.type) + (4 << 20);
  }

  std::unique_ptr<Session> NewSession(const Context& context) const override {
    return std::make_unique<SolverSession>(functions_, context.driver());
  }

 private:
  int64_t BindFunctions(void* library) override {
    TENON_SOLVER_FUNCTIONS(TENON_BIND_MEMBER)
    TENON_SOLVER_ROUTINES(TENON_BIND_ROUTINE)
    int version = 0;
    Solver::Check(functions_.cusolverGetVersion(&version), "tell its version");
    return version;
  }

  Solver functions_;
};

}  // namespace

std::unique_ptr<Library> NewCusolver(const TenonHost& host, const std::optional<Driver>& driver) {
  const Library::Facts facts = {
      .name = "cuSOLVER",
      .option = "cusolver",
      .package = "nvidia-cusolver",
      .work = "factorisations of large matrices",
      .releases = {{13000, "cu13", "libcusolver.so.12"}, {12000, "cusolver", "libcusolver.so.11"}},
      .ops = 1 << TENON_CLAIM_CHOLESKY | 1 << TENON_CLAIM_LU | 1 << TENON_CLAIM_QR |
             1 << TENON_CLAIM_HOUSEHOLDER_PRODUCT | 1 << TENON_CLAIM_EIGH | 1 << TENON_CLAIM_SVD,
      .can_be_captured = false};  // Some of its routines wait for the device.
  return std::make_unique<Cusolver>(facts, host, driver);
}

}  // namespace tenon::plugin::cuda

#else

std::unique_ptr<tenon::plugin::cuda::Library> tenon::plugin::cuda::NewCusolver(
    const TenonHost& /*host*/, const std::optional<Driver>& /*driver*/) {
  return nullptr;
}

#endif
