// Long FFTs, which cuFFT does.
#include "gpu_cuda/library.h"

#if __has_include(<cufft.h>)

#include <cufft.h>

#include <functional>
#include <numeric>

// clang-format off
#define TENON_FFT_FUNCTIONS(X) \
  X(cufftCreate) X(cufftDestroy) X(cufftExecC2C) X(cufftExecC2R) X(cufftExecD2Z) X(cufftExecR2C) \
  X(cufftExecZ2D) X(cufftExecZ2Z) X(cufftGetVersion) X(cufftMakePlanMany64) \
  X(cufftSetAutoAllocation) X(cufftSetStream) X(cufftSetWorkArea)
// clang-format on

namespace tenon::plugin::cuda {
namespace {

struct Fft {
  // The library has no words for its results.
  static void Check(cufftResult result, const char* action) {
    if (result == CUFFT_SUCCESS) return;
    const bool is_lacking = result == CUFFT_INVALID_SIZE || result == CUFFT_SETUP_FAILED ||
                            result >= CUFFT_NOT_IMPLEMENTED;
    const TenonCode code = is_lacking ? TENON_UNIMPLEMENTED : TENON_INTERNAL;
    throw Failure(
        result == CUFFT_ALLOC_FAILED ? TENON_RESOURCE_EXHAUSTED : code,
        std::string("cuFFT cannot ") + action + ": cufftResult " + std::to_string(result));
  }

  TENON_FFT_FUNCTIONS(TENON_DECLARE_FUNCTION)
};

int64_t PointsOf(const TenonFft& fft) {
  return std::reduce(fft.lengths, fft.lengths + fft.rank, int64_t{1}, std::multiplies());
}

cufftType TypeOf(const TenonClaim& claim) {
  const bool is_double = claim.type == TENON_TYPE_C128;
  if (!Has(claim, TENON_CLAIM_REAL)) return is_double ? CUFFT_Z2Z : CUFFT_C2C;
  if (Has(claim, TENON_CLAIM_INVERSE)) return is_double ? CUFFT_Z2D : CUFFT_C2R;
  return is_double ? CUFFT_D2Z : CUFFT_R2C;
}

// A transform to a real signal overwrites its spectrum, and so gets a copy. Otherwise 0.
uint64_t CopiedBytes(const TenonClaim& claim) {
  if (!Has(claim, TENON_CLAIM_REAL) || !Has(claim, TENON_CLAIM_INVERSE)) return 0;
  const int64_t last = claim.fft.lengths[claim.fft.rank - 1];
  return claim.batch * (PointsOf(claim.fft) / last) * (last / 2 + 1) * BytesOf(claim.type);
}

class Transform final : public Routine {
 public:
  Transform(const Fft& fft, const Driver& driver, const TenonClaim& claim)
      : fft_(fft), driver_(driver), claim_(claim) {
    Fft::Check(fft.cufftCreate(&plan_), "start a plan");
  }
  ~Transform() override { fft_.cufftDestroy(plan_); }

  void Plan() {
    std::vector<long long> lengths(claim_.fft.lengths, claim_.fft.lengths + claim_.fft.rank);
    Fft::Check(fft_.cufftSetAutoAllocation(plan_, 0), "leave the work area to its caller");
    // Without the embeddings, the arrays are dense and their strides are ignored.
    Fft::Check(fft_.cufftMakePlanMany64(plan_, static_cast<int>(lengths.size()), lengths.data(),
                                        nullptr, 1, 0, nullptr, 1, 0, TypeOf(claim_), claim_.batch,
                                        &work_area_bytes_),
               "make a plan");
  }

  uint64_t workspace_bytes() const override {
    return AlignedForWorkspace(work_area_bytes_) + CopiedBytes(claim_);
  }

  void Launch(std::span<const CUdeviceptr> arrays, CUdeviceptr workspace,
              CUstream stream) override {
    CUdeviceptr input = arrays[0];
    if (CopiedBytes(claim_) > 0) {
      input = workspace + AlignedForWorkspace(work_area_bytes_);
      driver_.Check(driver_.cuMemcpyDtoDAsync(input, arrays[0], CopiedBytes(claim_), stream),
                    "copy a spectrum");
    }
    Fft::Check(fft_.cufftSetStream(plan_, stream), "choose a stream");
    if (work_area_bytes_ > 0)
      Fft::Check(fft_.cufftSetWorkArea(plan_, Pointer{workspace}), "take its work area");
    Fft::Check(Execute({input}, {arrays[1]}), "transform");
  }

 private:
  cufftResult Execute(Pointer in, Pointer out) const {
    const int direction = Has(claim_, TENON_CLAIM_INVERSE) ? CUFFT_INVERSE : CUFFT_FORWARD;
    switch (TypeOf(claim_)) {
      case CUFFT_C2C:
        return fft_.cufftExecC2C(plan_, in, out, direction);
      case CUFFT_Z2Z:
        return fft_.cufftExecZ2Z(plan_, in, out, direction);
      case CUFFT_R2C:
        return fft_.cufftExecR2C(plan_, in, out);
      case CUFFT_D2Z:
        return fft_.cufftExecD2Z(plan_, in, out);
      case CUFFT_C2R:
        return fft_.cufftExecC2R(plan_, in, out);
      default:
        return fft_.cufftExecZ2D(plan_, in, out);
    }
  }

  const Fft& fft_;
  const Driver& driver_;
  const TenonClaim claim_;
  cufftHandle plan_ = 0;
  size_t work_area_bytes_ = 0;
};

class FftSession final : public Session {
 public:
  FftSession(const Fft& fft, const Driver& driver) : fft_(fft), driver_(driver) {}

  std::unique_ptr<Routine> Prepare(const TenonClaim& claim, uint64_t /*workspace_limit*/) override {
    auto transform = std::make_unique<Transform>(fft_, driver_, claim);
    transform->Plan();
    return transform;
  }

 private:
  const Fft& fft_;
  const Driver& driver_;
};

bool HasOnlySmallFactors(int64_t length) {
  for (const int prime : {2, 3, 5, 7}) {
    while (length % prime == 0) length /= prime;
  }
  return length == 1;
}

class Cufft final : public Library {
 public:
  using Library::Library;

  // A shorter transform is one of core's kernels, which fuses.
  bool IsWorthOffering(const TenonClaim& claim) const override {
    return PointsOf(claim.fft) > 1024;
  }

  // By NVIDIA's manual, a work area is from one to eight times as large as the complex array.
  uint64_t Admit(int /*capability*/, const TenonClaim& claim,
                 TenonClaimTerms& /*terms*/) const override {
    const int64_t points = PointsOf(claim.fft);
    const uint64_t bytes = claim.batch * points * BytesOf(claim.type);
    return AlignedForWorkspace((HasOnlySmallFactors(points) ? 1 : 8) * bytes) + CopiedBytes(claim);
  }

  std::unique_ptr<Session> NewSession(const Context& context) const override {
    return std::make_unique<FftSession>(functions_, context.driver());
  }

 private:
  int64_t BindFunctions(void* library) override {
    TENON_FFT_FUNCTIONS(TENON_BIND_MEMBER)
    int version = 0;
    Fft::Check(functions_.cufftGetVersion(&version), "tell its version");
    return version;
  }

  Fft functions_;
};

}  // namespace

std::unique_ptr<Library> NewCufft(const TenonHost& host, const std::optional<Driver>& driver) {
  const Library::Facts facts = {
      .name = "cuFFT",
      .option = "cufft",
      .package = "nvidia-cufft",
      .work = "long FFTs",
      .releases = {{13000, "cu13", "libcufft.so.12"}, {12000, "cufft", "libcufft.so.11"}},
      .ops = 1 << TENON_CLAIM_FFT,
      .can_be_captured = true};
  return std::make_unique<Cufft>(facts, host, driver);
}

}  // namespace tenon::plugin::cuda

#else

std::unique_ptr<tenon::plugin::cuda::Library> tenon::plugin::cuda::NewCufft(
    const TenonHost& /*host*/, const std::optional<Driver>& /*driver*/) {
  return nullptr;
}

#endif
