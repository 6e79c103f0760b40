#include "gpu_cuda/blas.h"

#include <cstdio>
#include <vector>

namespace tenon::plugin::cuda {
namespace {

struct Release {
  int least_driver;
  const char* file;
  const char* package_folder;  // Under pip's `nvidia`.
};

constexpr Release kReleases[] = {{13000, "libcublasLt.so.13", "/cu13/lib/"},
                                 {12000, "libcublasLt.so.12", "/cublas/lib/"}};

std::vector<std::string> Candidates(const TenonHost& host, int driver_version) {
  if (const char* chosen = host.option(&host, "cublaslt")) {
    if (std::string_view(chosen) == "off") return {};
    return {chosen};
  }
  std::vector<std::string> paths;
  for (const Release& release : kReleases) {
    if (driver_version < release.least_driver) continue;
    for (const std::string& root : PackageRoots(host))
      paths.push_back(root + release.package_folder + release.file);
    paths.emplace_back(release.file);
    paths.push_back(std::string("/usr/local/cuda/lib64/") + release.file);
  }
  return paths;
}

TenonCode CodeOf(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) return TENON_RESOURCE_EXHAUSTED;
  const bool is_lacking =
      status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH;
  return is_lacking ? TENON_UNIMPLEMENTED : TENON_INTERNAL;
}

}  // namespace

Blas::Blas(const std::string& path) {
  void* library = OpenLibrary(path);
  TENON_BLAS_FUNCTIONS(TENON_BIND_FUNCTION)
}

void Blas::Check(cublasStatus_t status, const char* action) const {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Failure(CodeOf(status), std::string("cuBLASLt cannot ") + action + ": " +
                                    cublasLtGetStatusString(status) + " (" +
                                    cublasLtGetStatusName(status) + ")");
}

void LazyBlas::Open() {
  std::call_once(opened_, [&] {
    for (const std::string& path : Candidates(host_, driver_ ? driver_->version : INT32_MAX)) {
      try {
        name_ = "cuBLASLt " + std::to_string(blas_.emplace(path).cublasLtGetVersion());
        // Without a device it cannot be asked for algorithms, and so more is claimed.
        if (!driver_) name_ += ", unasked";
        return;
      } catch (const Failure& failure) {
        problem_ = failure.what();
      }
    }
  });
}

const std::string& LazyBlas::name() {
  Open();
  return name_;
}

const Blas& LazyBlas::Get() {
  Open();
  if (blas_) return *blas_;
  if (problem_.empty()) throw Failure(TENON_UNAVAILABLE, "cuBLASLt is turned off");
  std::call_once(warned_, [&] {
    std::fprintf(
        stderr,
        "tenon: warning: large matrix products will be slow without cuBLASLt (%s); install "
        "nvidia-cublas, or set TENON_CUBLASLT to the library or to \"off\"\n",
        problem_.c_str());
  });
  throw Failure(TENON_UNAVAILABLE, problem_);
}

}  // namespace tenon::plugin::cuda
