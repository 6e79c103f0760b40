// NVIDIA's cuBLASLt.
#pragma once

#include <cublasLt.h>

#include <mutex>
#include <optional>
#include <string>

#include "c_api/tenon_plugin.h"
#include "gpu_cuda/driver.h"

#define TENON_BLAS_FUNCTIONS(X)           \
  X(cublasLtCreate)                       \
  X(cublasLtDestroy)                      \
  X(cublasLtGetStatusName)                \
  X(cublasLtGetStatusString)              \
  X(cublasLtGetVersion)                   \
  X(cublasLtMatmul)                       \
  X(cublasLtMatmulAlgoGetHeuristic)       \
  X(cublasLtMatmulDescCreate)             \
  X(cublasLtMatmulDescDestroy)            \
  X(cublasLtMatmulDescSetAttribute)       \
  X(cublasLtMatmulPreferenceCreate)       \
  X(cublasLtMatmulPreferenceDestroy)      \
  X(cublasLtMatmulPreferenceSetAttribute) \
  X(cublasLtMatrixLayoutCreate)           \
  X(cublasLtMatrixLayoutDestroy)          \
  X(cublasLtMatrixLayoutSetAttribute)

namespace tenon::plugin::cuda {

struct Blas {
  // Throws a Failure that says why it cannot be opened.
  explicit Blas(const std::string& path);

  // Throws "cuBLASLt cannot `action`: " and its words for the status, unless that is success.
  void Check(cublasStatus_t status, const char* action) const;

  TENON_BLAS_FUNCTIONS(TENON_DECLARE_FUNCTION)
};

// Looks for the library when it is first needed, since it is large.
class LazyBlas {
 public:
  // `driver` is read at that time.
  LazyBlas(const TenonHost& host, const std::optional<Driver>& driver)
      : host_(host), driver_(driver) {}

  // With its version. Empty if there is none.
  const std::string& name();
  // Throws a Failure if there is none. The first time, unless the user turned it off, also warns.
  const Blas& Get();

 private:
  void Open();

  const TenonHost& host_;
  const std::optional<Driver>& driver_;
  std::once_flag opened_;
  std::once_flag warned_;
  std::optional<Blas> blas_;
  std::string name_;
  std::string problem_;  // Of the last place that was tried.
};

}  // namespace tenon::plugin::cuda
