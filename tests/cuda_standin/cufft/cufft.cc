// cuFFT's plans of dense batches, and their transforms.
#include <cufft.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <numbers>
#include <vector>

#include "library.h"
#include "numbers.h"

namespace cuda_standin::fft {
namespace {

using Values = std::vector<Complex>;

struct Plan {
  CUcontext context = nullptr;  // Null until it is made.
  bool allocates = true;
  std::vector<size_t> lengths;
  size_t points = 1;
  size_t batch = 0;
  cufftType type = CUFFT_C2C;
  size_t work_bytes = 0;
  CUdeviceptr work_area = 0;
  CUstream stream = nullptr;
};

struct Plans {
  std::mutex mutex;
  std::map<cufftHandle, std::shared_ptr<Plan>> live;
  cufftHandle last = 0;
};

Plans& AllPlans() {
  static auto* const plans = new Plans;
  return *plans;
}

template <typename Body>
cufftResult Call(const char* function, const Body& body) {
  const std::lock_guard lock(AllPlans().mutex);
  return CallOfLibrary<cufftResult>(function, body);
}

const std::shared_ptr<Plan>& PlanOf(cufftHandle handle) {
  RefuseUnless(AllPlans().live.contains(handle), CUFFT_INVALID_PLAN,
               "the plan is destroyed or was never made");
  return AllPlans().live[handle];
}

bool IsDouble(cufftType type) {
  return type == CUFFT_Z2Z || type == CUFFT_D2Z || type == CUFFT_Z2D;
}
bool TakesReal(cufftType type) { return type == CUFFT_R2C || type == CUFFT_D2Z; }
bool GivesReal(cufftType type) { return type == CUFFT_C2R || type == CUFFT_Z2D; }
cudaDataType ComplexOf(cufftType type) { return IsDouble(type) ? CUDA_C_64F : CUDA_C_32F; }
cudaDataType RealOf(cufftType type) { return IsDouble(type) ? CUDA_R_64F : CUDA_R_32F; }

// Cooley and Tukey's method, by the least prime factor.
Values Transform(const Values& x, int sign) {
  const size_t n = x.size();
  if (n == 1) return x;
  size_t radix = 2;
  while (n % radix != 0) ++radix;
  Values y(n);
  for (size_t first = 0; first < radix; ++first) {
    Values part;
    for (size_t i = first; i < n; i += radix) part.push_back(x[i]);
    part = Transform(part, sign);
    for (size_t k = 0; k < n; ++k) {
      const double turn = static_cast<double>(first * k % n) / static_cast<double>(n);
      y[k] += part[k % part.size()] * std::polar(1.0, sign * 2 * std::numbers::pi * turn);
    }
  }
  return y;
}

void TransformAxes(Values& values, const std::vector<size_t>& lengths, int sign) {
  size_t stride = values.size();
  for (const size_t length : lengths) {
    stride /= length;
    Values line(length);
    for (size_t i = 0; i < values.size() / length; ++i) {
      const size_t first = i / stride * stride * length + i % stride;
      for (size_t k = 0; k < length; ++k) line[k] = values[first + k * stride];
      line = Transform(line, sign);
      for (size_t k = 0; k < length; ++k) values[first + k * stride] = line[k];
    }
  }
}

// The position of frequency -k.
size_t Mirror(size_t index, const std::vector<size_t>& lengths) {
  size_t mirror = 0;
  size_t stride = 1;
  for (auto length = lengths.rbegin(); length != lengths.rend(); stride *= *length++) {
    mirror += (*length - index / stride % *length) % *length * stride;
  }
  return mirror;
}

// The manual leaves the result undefined unless the spectrum is that of a real signal.
void CompleteSpectrum(Values& values, const std::vector<size_t>& lengths) {
  const size_t last = lengths.back();
  for (size_t i = 0; i < values.size(); ++i) {
    const Complex image = std::conj(values[Mirror(i, lengths)]);
    if (i % last > last / 2) {
      values[i] = image;
    } else if (2 * (i % last) % last == 0 && values[i] != image) {
      values[i] = NAN;
    }
  }
}

void Run(const Plan& plan, CUdeviceptr from, CUdeviceptr to, int sign) {
  const size_t last = plan.lengths.back();
  const size_t rows = plan.points / last;
  const size_t in_width = GivesReal(plan.type) ? last / 2 + 1 : last;
  const size_t out_width = TakesReal(plan.type) ? last / 2 + 1 : last;
  const cudaDataType in_type = TakesReal(plan.type) ? RealOf(plan.type) : ComplexOf(plan.type);
  const cudaDataType out_type = GivesReal(plan.type) ? RealOf(plan.type) : ComplexOf(plan.type);
  const size_t in_bytes = plan.batch * rows * in_width * BytesOf(in_type);
  const std::byte* in = Resolve(from, in_bytes);
  std::byte* out = Resolve(to, plan.batch * rows * out_width * BytesOf(out_type));
  if (!plan.allocates) Scribble(plan.work_area, plan.work_bytes);
  for (size_t member = 0; member < plan.batch; ++member) {
    Values values(plan.points);
    for (size_t i = 0; i < rows * in_width; ++i, in += BytesOf(in_type))
      values[i / in_width * last + i % in_width] = ReadComplex(in, in_type);
    if (GivesReal(plan.type)) CompleteSpectrum(values, plan.lengths);
    TransformAxes(values, plan.lengths, sign);
    for (size_t i = 0; i < rows * out_width; ++i, out += BytesOf(out_type))
      WriteComplex(out, out_type, values[i / out_width * last + i % out_width]);
  }
  if (GivesReal(plan.type)) Scribble(from, in_bytes);
}

cufftResult Execute(const char* function, cufftHandle handle, cufftType type, const void* from,
                    void* to, int sign) {
  return Call(function, [&] {
    const Plan& plan = *PlanOf(handle);
    RefuseUnless(plan.context == CurrentContextOr(CUFFT_SETUP_FAILED), CUFFT_INVALID_PLAN,
                 "the plan is not made, or is another context's");
    RefuseUnless(plan.type == type, CUFFT_INVALID_TYPE, "the plan is of another type");
    RefuseUnless(plan.allocates || plan.work_area != 0, CUFFT_NO_WORKSPACE,
                 "the plan has no work area");
    RefuseUnless(
        from != nullptr && to != nullptr && (sign == CUFFT_FORWARD || sign == CUFFT_INVERSE) &&
            (Address(from) | Address(to)) % BytesOf(ComplexOf(type)) == 0,
        CUFFT_INVALID_VALUE,
        "an array is null or not aligned as complex numbers are, or the direction is unknown");
    RefuseUnless(from != to, CUFFT_NOT_SUPPORTED, "the stand-in does not transform in place");
    const auto work = [=, original = std::weak_ptr(PlanOf(handle))] {
      Require(!original.expired(), CUDA_ERROR_ILLEGAL_ADDRESS, "the plan's tables have been freed");
      Run(plan, Address(from), Address(to), sign);
    };
    RefuseUnless(EnqueueKernel(plan.stream, function, work) == CUDA_SUCCESS, CUFFT_EXEC_FAILED,
                 "the driver refused the launch");
  });
}

}  // namespace
}  // namespace cuda_standin::fft

using namespace cuda_standin;
using namespace cuda_standin::fft;

cufftResult cufftGetVersion(int* version) {
  return Call(__func__, [&] { *version = CUFFT_VERSION; });
}

cufftResult cufftCreate(cufftHandle* handle) {
  return Call(__func__,
              [&] { AllPlans().live[*handle = ++AllPlans().last] = std::make_shared<Plan>(); });
}

cufftResult cufftDestroy(cufftHandle handle) {
  return Call(__func__, [&] {
    PlanOf(handle);
    AllPlans().live.erase(handle);
  });
}

cufftResult cufftSetAutoAllocation(cufftHandle handle, int allocates) {
  return Call(__func__, [&] {
    RefuseUnless(PlanOf(handle)->context == nullptr, CUFFT_INVALID_PLAN,
                 "the plan is made already");
    PlanOf(handle)->allocates = allocates != 0;
  });
}

// NOLINTBEGIN(readability-non-const-parameter): the types are the header's.
cufftResult cufftMakePlanMany64(cufftHandle handle, int rank, long long* lengths,
                                long long* in_embedding, long long /*in_stride*/,
                                long long /*in_distance*/, long long* out_embedding,
                                long long /*out_stride*/, long long /*out_distance*/,
                                cufftType type, long long batch, size_t* work_bytes) {
  // NOLINTEND(readability-non-const-parameter)
  return Call(__func__, [&] {
    Plan& plan = *PlanOf(handle);
    RefuseUnless(plan.context == nullptr, CUFFT_INVALID_PLAN, "the plan is made already");
    RefuseUnless(rank >= 1 && rank <= 3 && lengths != nullptr && work_bytes != nullptr,
                 CUFFT_INVALID_VALUE, "the rank is out of range, or a pointer is null");
    RefuseUnless(in_embedding == nullptr && out_embedding == nullptr, CUFFT_NOT_SUPPORTED,
                 "the stand-in has only dense arrays");
    RefuseUnless(batch > 0 && *std::min_element(lengths, lengths + rank) > 0, CUFFT_INVALID_SIZE,
                 "a size is not positive");
    plan.context = CurrentContextOr(CUFFT_SETUP_FAILED);
    plan.lengths.assign(lengths, lengths + rank);
    for (const size_t length : plan.lengths) plan.points *= length;
    plan.batch = batch;
    plan.type = type;
    *work_bytes = plan.work_bytes = batch * plan.points * BytesOf(ComplexOf(type));
  });
}

cufftResult cufftSetWorkArea(cufftHandle handle, void* area) {
  return Call(__func__, [&] {
    RefuseUnless(PlanOf(handle)->context != nullptr, CUFFT_INVALID_PLAN,
                 "the plan is not made yet");
    RefuseUnless(Address(area) % 16 == 0, CUFFT_INVALID_VALUE, "the work area is misaligned");
    PlanOf(handle)->work_area = Address(area);
  });
}

cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream) {
  return Call(__func__, [&] { PlanOf(handle)->stream = stream; });
}

cufftResult cufftExecC2C(cufftHandle plan, cufftComplex* from, cufftComplex* to, int direction) {
  return Execute(__func__, plan, CUFFT_C2C, from, to, direction);
}

cufftResult cufftExecZ2Z(cufftHandle plan, cufftDoubleComplex* from, cufftDoubleComplex* to,
                         int direction) {
  return Execute(__func__, plan, CUFFT_Z2Z, from, to, direction);
}

cufftResult cufftExecR2C(cufftHandle plan, cufftReal* from, cufftComplex* to) {
  return Execute(__func__, plan, CUFFT_R2C, from, to, CUFFT_FORWARD);
}

cufftResult cufftExecD2Z(cufftHandle plan, cufftDoubleReal* from, cufftDoubleComplex* to) {
  return Execute(__func__, plan, CUFFT_D2Z, from, to, CUFFT_FORWARD);
}

cufftResult cufftExecC2R(cufftHandle plan, cufftComplex* from, cufftReal* to) {
  return Execute(__func__, plan, CUFFT_C2R, from, to, CUFFT_INVERSE);
}

cufftResult cufftExecZ2D(cufftHandle plan, cufftDoubleComplex* from, cufftDoubleReal* to) {
  return Execute(__func__, plan, CUFFT_Z2D, from, to, CUFFT_INVERSE);
}
