// The library's handle, its heuristic, and the checks of a product.
#include <algorithm>
#include <bit>
#include <cstring>

#include "cublaslt/descriptors.h"

struct cublasLtContext {  // NOLINT(readability-identifier-naming)
  CUcontext context;
};

namespace cuda_standin::blas {
namespace {

constexpr size_t kWorkspaceAlignment = 256;

// An algorithm relies on all that the preference allowed it.
struct Algorithm {
  static constexpr uint64_t kMark = 0x416C676F72697468;
  uint64_t mark = kMark;
  uint64_t workspace_bytes = 0;
  std::array<uint32_t, 4> alignments = {1, 1, 1, 1};
};

void RequireHandle(cublasLtHandle_t handle) {
  if (handle == nullptr) throw Refusal{CUBLAS_STATUS_NOT_INITIALIZED, "null handle"};
}

CUcontext CurrentContext() { return CurrentContextOr(CUBLAS_STATUS_NOT_INITIALIZED); }

bool SupportsTypes(const Operation& operation, cudaDataType in, cudaDataType out) {
  const auto all = [&](cudaDataType type) {
    return operation.scale == type && in == type && out == type;
  };
  switch (operation.compute) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC:
      return all(CUDA_R_16F);
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
      return operation.scale == CUDA_R_32F && (out == in || out == CUDA_R_32F) &&
             (in == CUDA_R_16F || in == CUDA_R_16BF || in == CUDA_R_32F);
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
      return all(CUDA_R_32F);
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
      return all(CUDA_R_64F);
    default:
      return false;
  }
}

void CheckLayout(const Layout& layout) {
  RequireSupported(layout.order == CUBLASLT_ORDER_COL || layout.order == CUBLASLT_ORDER_ROW,
                   "the order is neither by rows nor by columns");
  RequireSupported(
      layout.rows <= INT32_MAX && layout.columns <= INT32_MAX && layout.leading <= INT32_MAX,
      "an extent does not fit in 32 bits");
  RequireValid(layout.rows > 0 && layout.columns > 0 && layout.batches > 0, "an extent is zero");
  const uint64_t line = layout.order == CUBLASLT_ORDER_COL ? layout.rows : layout.columns;
  RequireValid(layout.leading >= static_cast<int64_t>(line), "the leading dimension is too small");
  RequireSupported(layout.batch_stride >= 0, "the batch stride is negative");
}

int CurrentCapability() {
  CUdevice device = 0;
  int major = 0, minor = 0;
  cuCtxGetDevice(&device);
  cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return 10 * major + minor;
}

// The manual's conditions for the IMMA and FP8 kernels.
void CheckProductOfBytes(const Product& product) {
  const Operation& operation = product.operation;
  const auto& [a, b, c, d] = product.layouts;
  RequireSupported(operation.transpose_a == CUBLAS_OP_T && operation.transpose_b == CUBLAS_OP_N &&
                       a.order == CUBLASLT_ORDER_COL && b.order == CUBLASLT_ORDER_COL,
                   "factors of 8 bits must be in the TN format");
  if (a.type == CUDA_R_8I) {
    RequireSupported(b.type == a.type && d.type == CUDA_R_32I && operation.scale == CUDA_R_32I &&
                         operation.compute == CUBLAS_COMPUTE_32I,
                     "unsupported combination of types");
    RequireSupported((a.leading | b.leading | c.leading | d.rows | a.rows) % 4 == 0,
                     "m, k or a leading dimension is no multiple of 4");
    return RequireSupported(operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT,
                            "an integer product has no epilogue");
  }
  const auto is_float8 = [](cudaDataType type) {
    return type == CUDA_R_8F_E4M3 || type == CUDA_R_8F_E5M2;
  };
  RequireSupported(CurrentCapability() >= 89, "the device has no 8-bit floats");
  RequireSupported(is_float8(a.type) && is_float8(b.type) &&
                       (a.type == CUDA_R_8F_E4M3 || b.type == CUDA_R_8F_E4M3) &&
                       (d.type == CUDA_R_16F || d.type == CUDA_R_16BF || d.type == CUDA_R_32F) &&
                       operation.scale == CUDA_R_32F && operation.compute == CUBLAS_COMPUTE_32F,
                   "unsupported combination of types");
  RequireSupported(
      (a.rows | a.leading | b.leading | (d.rows | c.leading) * BytesOf(c.type)) % 16 == 0,
      "a size or a leading dimension is no multiple of 16 bytes");
  RequireSupported(!operation.has_bias() || d.type != CUDA_R_32F,
                   "the stand-in lacks a bias of bf16 for a result of f32");
}

Product CheckedProduct(cublasLtMatmulDesc_t descriptor,
                       std::array<cublasLtMatrixLayout_t, 4> layouts) {
  Product product{Open<Operation>(descriptor)};
  const Operation& operation = product.operation;
  for (int i = 0; i < 4; ++i) CheckLayout(product.layouts[i] = Open<Layout>(layouts[i]));
  const auto& [a, b, c, d] = product.layouts;
  RequireValid(operation.transpose_a <= CUBLAS_OP_C && operation.transpose_b <= CUBLAS_OP_C,
               "unknown transposition");
  const auto shape = [](const Layout& layout, cublasOperation_t transpose) {
    return transpose == CUBLAS_OP_N ? std::pair(layout.rows, layout.columns)
                                    : std::pair(layout.columns, layout.rows);
  };
  const auto [m, k] = shape(a, operation.transpose_a);
  RequireValid(m == d.rows && shape(b, operation.transpose_b) == std::pair(k, d.columns) &&
                   c.rows == d.rows && c.columns == d.columns,
               "the shapes do not match");
  RequireValid(a.batches == d.batches && b.batches == d.batches && c.batches == d.batches,
               "the batch counts differ");
  RequireValid(d.batches == 1 || d.batch_stride > 0, "the results of a batch overlap");
  RequireSupported(operation.transpose_c == CUBLAS_OP_N && c.order == d.order,
                   "C is transposed, or has another order than D");
  RequireSupported(c.type == d.type, "C has another type than D");
  if (BytesOf(a.type) == 1) {
    CheckProductOfBytes(product);
  } else {
    RequireSupported(a.type == b.type && SupportsTypes(operation, a.type, d.type),
                     "unsupported combination of types");
  }
  RequireSupported(operation.pointer_mode <= CUBLASLT_POINTER_MODE_DEVICE,
                   "unsupported pointer mode");
  if (operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT) return product;
  RequireSupported(
      operation.epilogue != 0 && (operation.epilogue & ~CUBLASLT_EPILOGUE_RELU_BIAS) == 0,
      "unsupported epilogue");
  RequireSupported(d.order == CUBLASLT_ORDER_COL, "an epilogue needs D ordered by columns");
  RequireSupported(operation.bias_type == -1 || operation.bias_type == d.type,
                   "the bias has another type than D");
  return product;
}

void CheckPointers(const Product& product, const Algorithm& algorithm) {
  for (int i = 0; i < 4; ++i) {
    const CUdeviceptr address = product.matrices[i];
    RequireValid(address != 0 || i == 2, "null matrix");
    RequireSupported(
        address % BytesOf(product.layouts[i].type) == 0 && address % algorithm.alignments[i] == 0,
        "a matrix is less aligned than its type or than the preference promised");
  }
  const auto& [a, b, c, d] = product.layouts;
  RequireValid(product.matrices[2] != product.matrices[3] ||
                   (c.leading == d.leading && c.batch_stride == d.batch_stride),
               "C and D share memory but not their layout");
  RequireValid(
      product.matrices[3] != product.matrices[0] && product.matrices[3] != product.matrices[1],
      "D shares memory with A or B");
  const Operation& operation = product.operation;
  RequireValid(
      !operation.has_bias() || (operation.bias != 0 && operation.bias % BytesOf(d.type) == 0),
      "the bias is null or misaligned");
}

}  // namespace
}  // namespace cuda_standin::blas

using namespace cuda_standin;
using namespace cuda_standin::blas;

size_t cublasLtGetVersion() { return CUBLAS_VERSION; }

size_t cublasLtGetCudartVersion() { return CUDA_VERSION; }

const char* cublasLtGetStatusName(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS:
      return "CUBLAS_STATUS_SUCCESS";
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return "CUBLAS_STATUS_NOT_INITIALIZED";
    case CUBLAS_STATUS_ALLOC_FAILED:
      return "CUBLAS_STATUS_ALLOC_FAILED";
    case CUBLAS_STATUS_INVALID_VALUE:
      return "CUBLAS_STATUS_INVALID_VALUE";
    case CUBLAS_STATUS_ARCH_MISMATCH:
      return "CUBLAS_STATUS_ARCH_MISMATCH";
    case CUBLAS_STATUS_EXECUTION_FAILED:
      return "CUBLAS_STATUS_EXECUTION_FAILED";
    case CUBLAS_STATUS_NOT_SUPPORTED:
      return "CUBLAS_STATUS_NOT_SUPPORTED";
    default:
      return "CUBLAS_STATUS_INTERNAL_ERROR";
  }
}

const char* cublasLtGetStatusString(cublasStatus_t status) { return cublasLtGetStatusName(status); }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return Call(__func__, [&] {
    RequireValid(handle != nullptr, "null pointer");
    *handle = new cublasLtContext{CurrentContext()};
  });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return Call(__func__, [&] {
    RequireHandle(handle);
    delete handle;
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t wishes, int requested,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
  return Call(__func__, [&] {
    RequireHandle(handle);
    RequireValid(requested > 0 && results != nullptr && count != nullptr, "no room for results");
    *count = 0;
    CheckedProduct(operation, {a, b, c, d});
    const auto& preference = Open<Preference>(wishes);
    Algorithm algorithm{.workspace_bytes =
                            std::min<uint64_t>(preference.workspace_bytes, 64 << 10)};
    for (int i = 0; i < 4; ++i) {
      RequireValid(preference.alignments[i] > 0, "an alignment is zero");
      algorithm.alignments[i] = std::min(std::bit_floor(preference.alignments[i]), 16U);
    }
    results[0] = {.workspaceSize = algorithm.workspace_bytes,
                  .state = CUBLAS_STATUS_SUCCESS,
                  .wavesCount = 1};
    Open<Algorithm>(&results[0].algo) = algorithm;
    *count = 1;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* chosen,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  return Call(__func__, [&] {
    RequireHandle(handle);
    RequireValid(handle->context == CurrentContext(), "the handle was made in another context");
    Product product = CheckedProduct(operation, {a_layout, b_layout, c_layout, d_layout});
    product.matrices = {Address(a), Address(b), Address(c), Address(d)};
    const Algorithm algorithm = chosen == nullptr ? Algorithm{} : Open<const Algorithm>(chosen);
    RequireValid(algorithm.mark == Algorithm::kMark, "the algorithm is not from the heuristic");
    CheckPointers(product, algorithm);
    RequireValid(workspace_bytes >= algorithm.workspace_bytes &&
                     (workspace != nullptr || workspace_bytes == 0),
                 "the workspace is smaller than the algorithm needs");
    RequireValid(Address(workspace) % kWorkspaceAlignment == 0,
                 "the workspace is not aligned to 256 bytes");
    RequireValid(alpha != nullptr && beta != nullptr, "alpha or beta is null");
    if (product.operation.pointer_mode == CUBLASLT_POINTER_MODE_DEVICE) {
      product.scale_addresses = {Address(alpha), Address(beta)};
    } else {
      product.scales = {ReadNumber(alpha, product.operation.scale),
                        ReadNumber(beta, product.operation.scale)};
    }
    const auto work = [product, workspace, workspace_bytes, used = algorithm.workspace_bytes] {
      if (workspace_bytes > 0) {
        std::memset(cuda_standin::Resolve(Address(workspace), workspace_bytes),
                    cuda_standin::kPoison, used);
      }
      Multiply(product);
    };
    if (cuda_standin::EnqueueKernel(stream, "cublasLtMatmul", work) != CUDA_SUCCESS) {
      throw Refusal{CUBLAS_STATUS_EXECUTION_FAILED, "the driver refused the launch"};
    }
  });
}
