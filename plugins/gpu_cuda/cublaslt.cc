// Large matrix products. cuBLASLt's matrices are column-major, so it is asked for the product's
// transpose: its A is the right operand, and its B the left.
#include <cublasLt.h>

#include <algorithm>

#include "gpu_cuda/library.h"

// clang-format off
#define TENON_BLAS_FUNCTIONS(X) \
  X(cublasLtCreate) X(cublasLtDestroy) X(cublasLtGetStatusName) X(cublasLtGetStatusString) \
  X(cublasLtGetVersion) X(cublasLtMatmul) X(cublasLtMatmulAlgoGetHeuristic) \
  X(cublasLtMatmulDescCreate) X(cublasLtMatmulDescDestroy) X(cublasLtMatmulDescSetAttribute) \
  X(cublasLtMatmulPreferenceCreate) X(cublasLtMatmulPreferenceDestroy) \
  X(cublasLtMatmulPreferenceSetAttribute) X(cublasLtMatrixLayoutCreate) \
  X(cublasLtMatrixLayoutDestroy) X(cublasLtMatrixLayoutSetAttribute)
// clang-format on

namespace tenon::plugin::cuda {
namespace {

// A batch is a dimension of a grid in some of the library's kernels.
constexpr int64_t kMaxBatch = 65535;
// The first with 8-bit floats.
constexpr int kAda = 89;
// A sum of more products of bytes may overflow, and NVIDIA does not promise that it wraps.
constexpr int64_t kMaxIntegerDepth = (1 << 17) - 1;

struct Blas {
  // Throws "cuBLASLt cannot `action`: " and its words for the status, unless that is success.
  void Check(cublasStatus_t status, const char* action) const {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    const bool is_lacking =
        status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH;
    const TenonCode code = is_lacking ? TENON_UNIMPLEMENTED : TENON_INTERNAL;
    throw Failure(status == CUBLAS_STATUS_ALLOC_FAILED ? TENON_RESOURCE_EXHAUSTED : code,
                  std::string("cuBLASLt cannot ") + action + ": " +
                      cublasLtGetStatusString(status) + " (" + cublasLtGetStatusName(status) + ")");
  }

  TENON_BLAS_FUNCTIONS(TENON_DECLARE_FUNCTION)
};

template <typename Handle>
using Descriptor = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

cudaDataType_t DataTypeOf(int64_t type) {
  switch (type) {
    case TENON_TYPE_I8:
      return CUDA_R_8I;
    case TENON_TYPE_I32:
      return CUDA_R_32I;
    case TENON_TYPE_F8E4M3FN:
      return CUDA_R_8F_E4M3;
    case TENON_TYPE_F8E5M2:
      return CUDA_R_8F_E5M2;
    case TENON_TYPE_F16:
      return CUDA_R_16F;
    case TENON_TYPE_BF16:
      return CUDA_R_16BF;
    case TENON_TYPE_F32:
      return CUDA_R_32F;
    case TENON_TYPE_F64:
      return CUDA_R_64F;
    default:
      throw Failure(TENON_UNIMPLEMENTED, "cuBLASLt has no products of that type");
  }
}

// A batch of matrices as they are stored, column by column.
struct Stored {
  int64_t type;
  int64_t height;
  int64_t width;
  int64_t column_stride;
  int64_t batch_stride;
  cublasOperation_t operation;  // Which gives the transpose of core's matrix.

  // The heuristics do not take it that a batch's later matrices may be less aligned than the first.
  uint32_t Alignment() const {
    return 1U << std::countr_zero(static_cast<uint64_t>(batch_stride * BytesOf(type)) |
                                  kBindingAlignment);
  }
};

Stored StorageOf(int64_t type, int64_t rows, int64_t columns, const TenonMatrixStrides& strides) {
  if (strides.column == 1) return {type, columns, rows, strides.row, strides.batch, CUBLAS_OP_N};
  return {type, rows, columns, strides.column, strides.batch, CUBLAS_OP_T};
}

// The descriptors and the algorithm of one claim.
class Product final : public Routine {
 public:
  Product(const Blas& blas, cublasLtHandle_t handle, const TenonClaim& claim, bool has_tf32,
          uint64_t workspace_bytes)
      : blas_(blas),
        handle_(handle),
        claim_(claim),
        workspace_bytes_(workspace_bytes),
        a_(StorageOf(claim.rhs_type, claim.depth, claim.columns, claim.rhs)),
        b_(StorageOf(claim.type, claim.rows, claim.depth, claim.lhs)),
        d_(StorageOf(claim.result_type, claim.rows, claim.columns,
                     {claim.rows * claim.columns, claim.columns, 1})),
        operation_(NewOperation(has_tf32)),
        a_layout_(NewLayout(a_)),
        b_layout_(NewLayout(b_)),
        d_layout_(NewLayout(d_)),
        algorithm_(ChooseAlgorithm()) {}

  // All that the heuristics were offered, so that a later process gets the same algorithm.
  uint64_t workspace_bytes() const override { return workspace_bytes_; }

  void Launch(std::span<const CUdeviceptr> arrays, CUdeviceptr workspace,
              CUstream stream) override {
    if (Has(claim_, TENON_CLAIM_BIAS)) {
      Set(blas_.cublasLtMatmulDescSetAttribute, operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
          arrays[2]);
    }
    const bool has_residual = Has(claim_, TENON_CLAIM_RESIDUAL);
    const Pointer c = {arrays[arrays.size() - (has_residual ? 2 : 1)]};
    blas_.Check(blas_.cublasLtMatmul(handle_, operation_.get(), Scalar(true), Pointer{arrays[1]},
                                     a_layout_.get(), Pointer{arrays[0]}, b_layout_.get(),
                                     Scalar(has_residual), c, d_layout_.get(),
                                     Pointer{arrays.back()}, d_layout_.get(), &algorithm_,
                                     Pointer{workspace}, workspace_bytes_, stream),
                "multiply");
  }

 private:
  cudaDataType_t ScaleType() const {
    if (claim_.op == TENON_CLAIM_INTEGER_DOT) return CUDA_R_32I;
    return claim_.type == TENON_TYPE_F64 ? CUDA_R_64F : CUDA_R_32F;
  }

  const void* Scalar(bool is_one) const {
    static constexpr int32_t kIntegers[] = {0, 1};
    static constexpr float kFloats[] = {0, 1};
    static constexpr double kDoubles[] = {0, 1};
    if (ScaleType() == CUDA_R_32I) return &kIntegers[is_one];
    if (ScaleType() == CUDA_R_64F) return &kDoubles[is_one];
    return &kFloats[is_one];
  }

  cublasComputeType_t ComputeType(bool has_tf32) const {
    if (ScaleType() == CUDA_R_32I) return CUBLAS_COMPUTE_32I;
    if (ScaleType() == CUDA_R_64F) return CUBLAS_COMPUTE_64F;
    return has_tf32 && Has(claim_, TENON_CLAIM_TF32) ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                     : CUBLAS_COMPUTE_32F;
  }

  cublasLtEpilogue_t Epilogue() const {
    const bool has_relu = Has(claim_, TENON_CLAIM_RELU);
    if (Has(claim_, TENON_CLAIM_BIAS))
      return has_relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
    return has_relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
  }

  template <typename Handle, typename Attribute, typename T>
  void Set(cublasStatus_t (*set)(Handle, Attribute, const void*, size_t),
           const Descriptor<Handle>& handle, Attribute attribute, T value) const {
    blas_.Check(set(handle.get(), attribute, &value, sizeof value), "set an attribute");
  }

  Descriptor<cublasLtMatmulDesc_t> NewOperation(bool has_tf32) const {
    cublasLtMatmulDesc_t made = nullptr;
    blas_.Check(blas_.cublasLtMatmulDescCreate(&made, ComputeType(has_tf32), ScaleType()),
                "describe a product");
    Descriptor<cublasLtMatmulDesc_t> operation(made, blas_.cublasLtMatmulDescDestroy);
    const auto set = blas_.cublasLtMatmulDescSetAttribute;
    Set(set, operation, CUBLASLT_MATMUL_DESC_TRANSA, static_cast<int32_t>(a_.operation));
    Set(set, operation, CUBLASLT_MATMUL_DESC_TRANSB, static_cast<int32_t>(b_.operation));
    Set(set, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, static_cast<uint32_t>(Epilogue()));
    // The heuristics look at the bias's alignment, so they get an address with the least.
    if (Has(claim_, TENON_CLAIM_BIAS))
      Set(set, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, CUdeviceptr{kBindingAlignment});
    return operation;
  }

  Descriptor<cublasLtMatrixLayout_t> NewLayout(const Stored& stored) const {
    cublasLtMatrixLayout_t made = nullptr;
    blas_.Check(blas_.cublasLtMatrixLayoutCreate(&made, DataTypeOf(stored.type), stored.height,
                                                 stored.width, stored.column_stride),
                "describe a matrix");
    Descriptor<cublasLtMatrixLayout_t> layout(made, blas_.cublasLtMatrixLayoutDestroy);
    if (claim_.batch == 1) return layout;
    const auto set = blas_.cublasLtMatrixLayoutSetAttribute;
    Set(set, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(claim_.batch));
    Set(set, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stored.batch_stride);
    return layout;
  }

  cublasLtMatmulAlgo_t ChooseAlgorithm() const {
    cublasLtMatmulPreference_t made = nullptr;
    blas_.Check(blas_.cublasLtMatmulPreferenceCreate(&made), "describe preferences");
    const Descriptor<cublasLtMatmulPreference_t> preference(made,
                                                            blas_.cublasLtMatmulPreferenceDestroy);
    const auto set = blas_.cublasLtMatmulPreferenceSetAttribute;
    const auto alignment = [&](const Stored& stored) {
      return claim_.batch > 1 ? stored.Alignment() : kBindingAlignment;
    };
    Set(set, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes_);
    Set(set, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(a_));
    Set(set, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(b_));
    Set(set, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(d_));
    Set(set, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(d_));
    if (BytesOf(d_.type) == 2) {  // The other schemes round partial sums to the result's type.
      Set(set, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
          uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    }
    cublasLtMatmulHeuristicResult_t best = {};
    int count = 0;
    const cublasStatus_t status = blas_.cublasLtMatmulAlgoGetHeuristic(
        handle_, operation_.get(), a_layout_.get(), b_layout_.get(), d_layout_.get(),
        d_layout_.get(), made, 1, &best, &count);
    blas_.Check(status, "choose an algorithm");
    blas_.Check(count > 0 ? best.state : CUBLAS_STATUS_NOT_SUPPORTED, "find an algorithm");
    return best.algo;
  }

  const Blas& blas_;
  cublasLtHandle_t handle_;
  const TenonClaim claim_;
  const uint64_t workspace_bytes_;
  const Stored a_;
  const Stored b_;
  const Stored d_;
  const Descriptor<cublasLtMatmulDesc_t> operation_;
  const Descriptor<cublasLtMatrixLayout_t> a_layout_;
  const Descriptor<cublasLtMatrixLayout_t> b_layout_;
  const Descriptor<cublasLtMatrixLayout_t> d_layout_;
  const cublasLtMatmulAlgo_t algorithm_;
};

class BlasSession final : public Session {
 public:
  BlasSession(const Blas& blas, int capability) : blas_(blas), capability_(capability) {
    blas.Check(blas.cublasLtCreate(&handle_), "start");
  }
  ~BlasSession() override { blas_.cublasLtDestroy(handle_); }

  std::unique_ptr<Routine> Prepare(const TenonClaim& claim, uint64_t workspace_limit) override {
    return std::make_unique<Product>(blas_, handle_, claim, capability_ >= kAmpere,
                                     workspace_limit);
  }

 private:
  const Blas& blas_;
  const int capability_;
  cublasLtHandle_t handle_ = nullptr;
};

// The conditions of the kernels that run bytes on the tensor cores.
void AdmitBytes(int capability, const TenonClaim& claim) {
  const bool is_integer = claim.op == TENON_CLAIM_INTEGER_DOT;
  DeclineUnless(claim.lhs.column == 1 && claim.rhs.row == 1,
                "cuBLASLt wants the depth of narrow factors innermost");
  const int64_t all = claim.depth | claim.columns | claim.lhs.row | claim.rhs.column |
                      claim.lhs.batch | claim.rhs.batch;
  DeclineUnless(all % (is_integer ? 4 : 16) == 0,
                "the sizes do not suit cuBLASLt's narrow products");
  if (is_integer) {
    DeclineUnless(claim.flags == 0, "cuBLASLt's integer products have no epilogue");
    return DeclineUnless(claim.depth <= kMaxIntegerDepth, "the sums might overflow");
  }
  DeclineUnless(capability >= kAda, "the GPU has no products of 8-bit floats");
  DeclineUnless(claim.type != TENON_TYPE_F8E5M2 || claim.rhs_type != TENON_TYPE_F8E5M2,
                "cuBLASLt cannot multiply two f8E5M2");
  DeclineUnless(!Has(claim, TENON_CLAIM_BIAS) || claim.result_type != TENON_TYPE_F32,
                "cuBLASLt would want the bias in bf16");
}

class CublasLt final : public Library {
 public:
  using Library::Library;

  // Thinner products are bound by memory, and small results leave the library's kernels idle.
  bool IsWorthOffering(const TenonClaim& claim) const override {
    const auto results = static_cast<double>(claim.batch * claim.rows * claim.columns);
    return results * static_cast<double>(claim.depth) >= 1 << 23 &&
           std::min({claim.rows, claim.columns, claim.depth}) >= 8 &&
           claim.rows * claim.columns >= 1024;
  }

  uint64_t Admit(int capability, const TenonClaim& claim,
                 TenonClaimTerms& /*terms*/) const override {
    const int64_t longest = std::max({claim.rows, claim.columns, claim.depth, claim.lhs.row,
                                      claim.lhs.column, claim.rhs.row, claim.rhs.column});
    DeclineUnless(claim.batch <= kMaxBatch && longest <= INT32_MAX,
                  "the product is too large for cuBLASLt");
    DeclineUnless(claim.type != TENON_TYPE_BF16 || capability >= kAmpere,
                  "the GPU has no bf16 products");
    DataTypeOf(claim.type);
    DataTypeOf(claim.rhs_type);
    if (claim.op != TENON_CLAIM_DOT) AdmitBytes(capability, claim);
    return capability >= 90 ? 32 << 20 : 4 << 20;  // As NVIDIA recommends.
  }

  std::unique_ptr<Session> NewSession(const Context& context) const override {
    return std::make_unique<BlasSession>(functions_, context.card().Capability());
  }

 private:
  int64_t BindFunctions(void* library) override {
    TENON_BLAS_FUNCTIONS(TENON_BIND_MEMBER)
    return static_cast<int64_t>(functions_.cublasLtGetVersion());
  }

  Blas functions_;
};

}  // namespace

std::unique_ptr<Library> NewCublasLt(const TenonHost& host, const std::optional<Driver>& driver) {
  const Library::Facts facts = {
      .name = "cuBLASLt",
      .option = "cublaslt",
      .package = "nvidia-cublas",
      .work = "large matrix products",
      .releases = {{13000, "cu13", "libcublasLt.so.13"}, {12000, "cublas", "libcublasLt.so.12"}},
      .ops = 1 << TENON_CLAIM_DOT | 1 << TENON_CLAIM_INTEGER_DOT | 1 << TENON_CLAIM_FLOAT8_DOT,
      .can_be_captured = true};
  return std::make_unique<CublasLt>(facts, host, driver);
}

}  // namespace tenon::plugin::cuda
