// What cuBLASLt's opaque descriptors hold, and how its entry points report failures.
#pragma once

#include <cublasLt.h>

#include <array>
#include <cstdint>

#include "library.h"
#include "numbers.h"

namespace cuda_standin::blas {

using Refusal = Refused<cublasStatus_t>;

inline void RequireValid(bool condition, const char* message) {
  RefuseUnless(condition, CUBLAS_STATUS_INVALID_VALUE, message);
}

inline void RequireSupported(bool condition, const char* message) {
  RefuseUnless(condition, CUBLAS_STATUS_NOT_SUPPORTED, message);
}

template <typename Body>
cublasStatus_t Call(const char* function, const Body& body) {
  return CallOfLibrary<cublasStatus_t>(function, body);
}

struct Layout {
  cudaDataType type;
  uint64_t rows;
  uint64_t columns;
  int64_t leading;
  cublasLtOrder_t order = CUBLASLT_ORDER_COL;
  int32_t batches = 1;
  int64_t batch_stride = 0;
};

struct Operation {
  cublasComputeType_t compute;
  cudaDataType scale;
  cublasLtPointerMode_t pointer_mode = CUBLASLT_POINTER_MODE_HOST;
  cublasOperation_t transpose_a = CUBLAS_OP_N;
  cublasOperation_t transpose_b = CUBLAS_OP_N;
  cublasOperation_t transpose_c = CUBLAS_OP_N;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  CUdeviceptr bias = 0;
  int64_t bias_batch_stride = 0;
  int32_t bias_type = -1;
  int32_t multiprocessors = 0;

  bool has_bias() const { return (epilogue & CUBLASLT_EPILOGUE_BIAS) != 0; }
};

struct Preference {
  uint64_t workspace_bytes = 0;
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};  // Of A, B, C and D.
  uint32_t search_mode = CUBLASLT_SEARCH_BEST_FIT;
  uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  float max_waves = 0;
  uint64_t implementations = ~uint64_t{0};
};

// The contents of a descriptor, which may lie in the caller's memory.
template <typename Contents, typename Opaque>
Contents& Open(Opaque* descriptor) {
  static_assert(sizeof(Contents) <= sizeof(Opaque));
  RequireValid(descriptor != nullptr, "null descriptor");
  return *reinterpret_cast<Contents*>(descriptor);
}

// A checked call of cublasLtMatmul.
struct Product {
  Operation operation;
  std::array<Layout, 4> layouts;  // Of A, B, C and D.
  std::array<CUdeviceptr, 4> matrices;
  // Alpha and beta: their addresses in device pointer mode, and otherwise their values.
  std::array<CUdeviceptr, 2> scale_addresses{};
  std::array<double, 2> scales{};
};

// For deferred work.
void Multiply(const Product& product);

}  // namespace cuda_standin::blas
