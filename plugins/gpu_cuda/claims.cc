#include "gpu_cuda/claims.h"

#include "common/lapack/claims.h"
#include "gpu_cuda/backend.h"

namespace tenon::plugin::cuda {
namespace {

const char* NameOfLibrary(TenonBackend* backend, int32_t op) {
  Library* library = backend->libraries().For(op);
  return (library ? library->name() : backend->libraries().lapack().path()).c_str();
}

int32_t IsWorthOffering(TenonBackend* backend, const char* /*target*/, const TenonClaim* claim) {
  const Library* library = backend->libraries().For(claim->op);
  return library == nullptr || library->IsWorthOffering(*claim);
}

// Asks the library on a device, if there is one. A failure that may pass, such as a busy device or
// a lack of memory, must not leave slow kernels in the cache, so the op is then taken and its run
// reports the failure. Any other answer of the library's declines the op.
uint64_t WorkspaceFor(TenonBackend& backend, const Target& target, const TenonClaim& claim,
                      uint64_t limit) {
  Gpu* gpu = nullptr;
  try {
    gpu = backend.GpuToAsk(target);
    if (gpu == nullptr) return limit;
    const Context::Scope scope(gpu->context());
    return gpu->Try(claim, limit);
  } catch (const Failure& failure) {
    const bool may_pass = gpu == nullptr || failure.code() == TENON_RESOURCE_EXHAUSTED;
    if (!may_pass || Has(claim, TENON_CLAIM_RELU)) throw;
    return limit;
  }
}

TenonError* ClaimOp(TenonBackend* backend, const char* target_name, const TenonClaim* claim,
                    TenonClaimTerms* terms) {
  return Guard(backend->host(), [&] {
    Library* library = backend->libraries().For(claim->op);
    if (library == nullptr) return Claim(backend->libraries().lapack(), *claim, *terms);
    const Target& target = TargetNamed(target_name);
    const uint64_t limit = library->Admit(target.capability, *claim, *terms);
    library->Require();
    terms->scratch_bytes = ScratchFor(WorkspaceFor(*backend, target, *claim, limit));
  });
}

int32_t UsesTf32(TenonBackend* /*backend*/, const char* target) try {
  return TargetNamed(target).capability >= kAmpere;
} catch (const std::exception&) {
  return 0;  // Compiling for the target will say why there is none.
}

}  // namespace

TenonClaimsExtension ClaimsOf(const Libraries& libraries) {
  return {.struct_size = sizeof(TenonClaimsExtension),
          .ops = libraries.ops(),
          .library = NameOfLibrary,
          .claim = ClaimOp,
          .uses_tf32 = UsesTf32,
          .is_worth_offering = IsWorthOffering,
          .epilogues = TENON_CLAIM_BIAS | TENON_CLAIM_RESIDUAL | TENON_CLAIM_RELU};
}

}  // namespace tenon::plugin::cuda
