// Making, changing and destroying descriptors.
#include "cublaslt/descriptors.h"

#include <cstring>
#include <span>

namespace cuda_standin::blas {
namespace {

template <typename T>
std::span<std::byte> Bytes(T& field) {
  return std::as_writable_bytes(std::span(&field, 1));
}

constexpr Refusal kUnknownAttribute{CUBLAS_STATUS_NOT_SUPPORTED,
                                    "the stand-in lacks this attribute"};

std::span<std::byte> Field(cublasLtMatrixLayout_t descriptor,
                           cublasLtMatrixLayoutAttribute_t attribute) {
  auto& layout = Open<Layout>(descriptor);
  switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_TYPE:
      return Bytes(layout.type);
    case CUBLASLT_MATRIX_LAYOUT_ORDER:
      return Bytes(layout.order);
    case CUBLASLT_MATRIX_LAYOUT_ROWS:
      return Bytes(layout.rows);
    case CUBLASLT_MATRIX_LAYOUT_COLS:
      return Bytes(layout.columns);
    case CUBLASLT_MATRIX_LAYOUT_LD:
      return Bytes(layout.leading);
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT:
      return Bytes(layout.batches);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
      return Bytes(layout.batch_stride);
    default:
      throw Refusal{kUnknownAttribute};
  }
}

std::span<std::byte> Field(cublasLtMatmulDesc_t descriptor,
                           cublasLtMatmulDescAttributes_t attribute) {
  auto& operation = Open<Operation>(descriptor);
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_COMPUTE_TYPE:
      return Bytes(operation.compute);
    case CUBLASLT_MATMUL_DESC_SCALE_TYPE:
      return Bytes(operation.scale);
    case CUBLASLT_MATMUL_DESC_POINTER_MODE:
      return Bytes(operation.pointer_mode);
    case CUBLASLT_MATMUL_DESC_TRANSA:
      return Bytes(operation.transpose_a);
    case CUBLASLT_MATMUL_DESC_TRANSB:
      return Bytes(operation.transpose_b);
    case CUBLASLT_MATMUL_DESC_TRANSC:
      return Bytes(operation.transpose_c);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return Bytes(operation.epilogue);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return Bytes(operation.bias);
    case CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE:
      return Bytes(operation.bias_batch_stride);
    case CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE:
      return Bytes(operation.bias_type);
    case CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET:
      return Bytes(operation.multiprocessors);
    default:
      throw Refusal{kUnknownAttribute};
  }
}

std::span<std::byte> Field(cublasLtMatmulPreference_t descriptor,
                           cublasLtMatmulPreferenceAttributes_t attribute) {
  auto& preference = Open<Preference>(descriptor);
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
      return Bytes(preference.workspace_bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
      return Bytes(preference.alignments[0]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
      return Bytes(preference.alignments[1]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
      return Bytes(preference.alignments[2]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
      return Bytes(preference.alignments[3]);
    case CUBLASLT_MATMUL_PREF_SEARCH_MODE:
      return Bytes(preference.search_mode);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
      return Bytes(preference.reduction_schemes);
    case CUBLASLT_MATMUL_PREF_MAX_WAVES_COUNT:
      return Bytes(preference.max_waves);
    case CUBLASLT_MATMUL_PREF_IMPL_MASK:
      return Bytes(preference.implementations);
    default:
      throw Refusal{kUnknownAttribute};
  }
}

void Set(std::span<std::byte> field, const void* value, size_t bytes) {
  RequireValid(value != nullptr && bytes == field.size(),
               "the value does not have the attribute's size");
  std::memcpy(field.data(), value, bytes);
}

void Get(std::span<std::byte> field, void* value, size_t bytes, size_t* written) {
  RequireValid(bytes == 0 ? written != nullptr : value != nullptr && bytes == field.size(),
               "the buffer does not have the attribute's size");
  if (bytes != 0) std::memcpy(value, field.data(), bytes);
  if (written != nullptr) *written = field.size();
}

template <typename Opaque, typename Contents>
void Initialize(Opaque* descriptor, size_t bytes, const Contents& contents) {
  RequireValid(bytes >= sizeof(Opaque), "too little room for the descriptor");
  Open<Contents>(descriptor) = contents;
}

template <typename Opaque, typename Contents>
void Create(Opaque** descriptor, const Contents& contents) {
  RequireValid(descriptor != nullptr, "null pointer");
  *descriptor = new Opaque;
  Open<Contents>(*descriptor) = contents;
}

}  // namespace
}  // namespace cuda_standin::blas

using namespace cuda_standin::blas;

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* descriptor, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  return Call(__func__, [&] { Create(descriptor, Layout{type, rows, columns, leading}); });
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t descriptor, size_t bytes,
                                                 cudaDataType type, uint64_t rows, uint64_t columns,
                                                 int64_t leading) {
  return Call(__func__,
              [&] { Initialize(descriptor, bytes, Layout{type, rows, columns, leading}); });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t descriptor) {
  return Call(__func__, [&] { delete descriptor; });
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t descriptor,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t bytes) {
  return Call(__func__, [&] { Set(Field(descriptor, attribute), value, bytes); });
}

cublasStatus_t cublasLtMatrixLayoutGetAttribute(cublasLtMatrixLayout_t descriptor,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                void* value, size_t bytes, size_t* written) {
  return Call(__func__, [&] { Get(Field(descriptor, attribute), value, bytes, written); });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* descriptor,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  return Call(__func__, [&] { Create(descriptor, Operation{compute, scale}); });
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t descriptor, size_t bytes,
                                               cublasComputeType_t compute, cudaDataType_t scale) {
  return Call(__func__, [&] { Initialize(descriptor, bytes, Operation{compute, scale}); });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t descriptor) {
  return Call(__func__, [&] { delete descriptor; });
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t descriptor,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  return Call(__func__, [&] { Set(Field(descriptor, attribute), value, bytes); });
}

cublasStatus_t cublasLtMatmulDescGetAttribute(cublasLtMatmulDesc_t descriptor,
                                              cublasLtMatmulDescAttributes_t attribute, void* value,
                                              size_t bytes, size_t* written) {
  return Call(__func__, [&] { Get(Field(descriptor, attribute), value, bytes, written); });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* descriptor) {
  return Call(__func__, [&] { Create(descriptor, Preference{}); });
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t descriptor,
                                                     size_t bytes) {
  return Call(__func__, [&] { Initialize(descriptor, bytes, Preference{}); });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t descriptor) {
  return Call(__func__, [&] { delete descriptor; });
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t descriptor,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  return Call(__func__, [&] { Set(Field(descriptor, attribute), value, bytes); });
}

cublasStatus_t cublasLtMatmulPreferenceGetAttribute(cublasLtMatmulPreference_t descriptor,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    void* value, size_t bytes, size_t* written) {
  return Call(__func__, [&] { Get(Field(descriptor, attribute), value, bytes, written); });
}
