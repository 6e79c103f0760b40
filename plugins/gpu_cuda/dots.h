// Large matrix products, which cuBLASLt does.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "c_api/tenon_claims.h"
#include "gpu_cuda/blas.h"

namespace tenon::plugin::cuda {

bool HasTf32(int capability);

// Throws a Failure to decline.
void ClaimDot(LazyBlas& blas, int capability, const TenonClaim& claim, TenonClaimTerms& terms);

// One device's. Needs its context to be current, and is not thread-safe.
class Dots {
 public:
  Dots(LazyBlas& blas, int capability);
  ~Dots();

  // Throws TENON_UNIMPLEMENTED if the library has none.
  void RequireAlgorithmFor(const TenonClaim& claim, uint64_t scratch_bytes);
  // `bindings` are the claim's, of which the scratch memory has `scratch_bytes`.
  void Launch(const TenonProgram& program, const TenonClaim& claim,
              std::span<const CUdeviceptr> bindings, uint64_t scratch_bytes, CUstream stream);
  void Forget(const TenonProgram& program);

 private:
  template <typename Handle>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;
  class Plan;

  std::unique_ptr<Plan> NewPlan(const TenonClaim& claim, uint64_t scratch_bytes);

  LazyBlas& blas_;
  const int capability_;
  Owned<cublasLtHandle_t> handle_ = {nullptr, nullptr};
  std::map<const TenonProgram*, std::map<const TenonClaim*, std::unique_ptr<Plan>>> plans_;
};

}  // namespace tenon::plugin::cuda
