// cuBLASLt's matrices are column-major, so it is asked for the product's transpose: its A is the
// right operand, and its B the left.
#include "gpu_cuda/dots.h"

#include <algorithm>
#include <bit>

namespace tenon::plugin::cuda {
namespace {

constexpr uint64_t kWorkspaceAlignment = 256;
// What core promises of a binding.
constexpr uint32_t kBindingAlignment = 16;
// A batch is a dimension of a grid in some of the library's kernels.
constexpr int64_t kMaxBatch = 65535;
// The first with bf16 and tf32.
constexpr int kAmpere = 80;

cudaDataType_t DataTypeOf(int32_t type) {
  switch (type) {
    case TENON_TYPE_F16:
      return CUDA_R_16F;
    case TENON_TYPE_BF16:
      return CUDA_R_16BF;
    case TENON_TYPE_F32:
      return CUDA_R_32F;
    default:
      return CUDA_R_64F;
  }
}

int64_t BytesOf(int32_t type) {
  if (type == TENON_TYPE_F64) return 8;
  return type == TENON_TYPE_F32 ? 4 : 2;
}

// A batch of matrices as they are stored, column by column.
struct Stored {
  int32_t type;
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

Stored StorageOf(int32_t type, int64_t rows, int64_t columns, const TenonMatrixStrides& strides) {
  if (strides.column == 1) return {type, columns, rows, strides.row, strides.batch, CUBLAS_OP_N};
  return {type, rows, columns, strides.column, strides.batch, CUBLAS_OP_T};
}

}  // namespace

bool HasTf32(int capability) { return capability >= kAmpere; }

void ClaimDot(LazyBlas& blas, int capability, const TenonClaim& claim, TenonClaimTerms& terms) {
  const int64_t longest = std::max({claim.rows, claim.columns, claim.depth, claim.lhs.row,
                                    claim.lhs.column, claim.rhs.row, claim.rhs.column});
  if (claim.batch > kMaxBatch || longest > INT32_MAX) {
    throw Failure(TENON_UNIMPLEMENTED, "the product is too large for cuBLASLt");
  }
  if (claim.type == TENON_TYPE_BF16 && capability < kAmpere) {
    throw Failure(TENON_UNIMPLEMENTED, "the GPU has no bf16 products");
  }
  blas.Get();
  // As NVIDIA recommends.
  terms.scratch_bytes = (capability >= 90 ? 32 << 20 : 4 << 20) + kWorkspaceAlignment;
}

// The descriptors and the algorithm of one claim.
class Dots::Plan {
 public:
  Plan(const Blas& blas, cublasLtHandle_t handle, const TenonClaim& claim, bool has_tf32,
       uint64_t workspace_bytes)
      : blas_(blas),
        handle_(handle),
        claim_(claim),
        workspace_bytes_(workspace_bytes),
        a_(StorageOf(claim.type, claim.depth, claim.columns, claim.rhs)),
        b_(StorageOf(claim.type, claim.rows, claim.depth, claim.lhs)),
        d_(StorageOf(claim.result_type, claim.rows, claim.columns,
                     {claim.rows * claim.columns, claim.columns, 1})),
        operation_(NewOperation(has_tf32)),
        a_layout_(NewLayout(a_)),
        b_layout_(NewLayout(b_)),
        d_layout_(NewLayout(d_)),
        algorithm_(ChooseAlgorithm()) {}

  void Launch(std::span<const CUdeviceptr> bindings, CUstream stream) const {
    static constexpr float kFloats[] = {1, 0};
    static constexpr double kDoubles[] = {1, 0};
    const auto scalar = [&](int i) -> const void* {
      if (claim_.type == TENON_TYPE_F64) return &kDoubles[i];
      return &kFloats[i];
    };
    const auto pointer = [](CUdeviceptr address) { return std::bit_cast<void*>(address); };
    void* product = pointer(bindings[2]);
    void* workspace = pointer((bindings[3] + kWorkspaceAlignment - 1) & ~(kWorkspaceAlignment - 1));
    blas_.Check(blas_.cublasLtMatmul(handle_, operation_.get(), scalar(0), pointer(bindings[1]),
                                     a_layout_.get(), pointer(bindings[0]), b_layout_.get(),
                                     scalar(1), product, d_layout_.get(), product, d_layout_.get(),
                                     &algorithm_, workspace, workspace_bytes_, stream),
                "multiply");
  }

 private:
  template <typename Handle, typename Attribute, typename T>
  void Set(cublasStatus_t (*set)(Handle, Attribute, const void*, size_t),
           const Owned<Handle>& handle, Attribute attribute, T value) const {
    blas_.Check(set(handle.get(), attribute, &value, sizeof value), "set an attribute");
  }

  Owned<cublasLtMatmulDesc_t> NewOperation(bool has_tf32) const {
    const bool is_double = claim_.type == TENON_TYPE_F64;
    cublasComputeType_t compute = is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
    if (has_tf32 && (claim_.flags & TENON_CLAIM_TF32)) compute = CUBLAS_COMPUTE_32F_FAST_TF32;
    cublasLtMatmulDesc_t made = nullptr;
    blas_.Check(blas_.cublasLtMatmulDescCreate(&made, compute, is_double ? CUDA_R_64F : CUDA_R_32F),
                "describe a product");
    Owned<cublasLtMatmulDesc_t> operation(made, blas_.cublasLtMatmulDescDestroy);
    const auto set = blas_.cublasLtMatmulDescSetAttribute;
    Set(set, operation, CUBLASLT_MATMUL_DESC_TRANSA, static_cast<int32_t>(a_.operation));
    Set(set, operation, CUBLASLT_MATMUL_DESC_TRANSB, static_cast<int32_t>(b_.operation));
    return operation;
  }

  Owned<cublasLtMatrixLayout_t> NewLayout(const Stored& stored) const {
    cublasLtMatrixLayout_t made = nullptr;
    blas_.Check(blas_.cublasLtMatrixLayoutCreate(&made, DataTypeOf(stored.type), stored.height,
                                                 stored.width, stored.column_stride),
                "describe a matrix");
    Owned<cublasLtMatrixLayout_t> layout(made, blas_.cublasLtMatrixLayoutDestroy);
    if (claim_.batch == 1) return layout;
    const auto set = blas_.cublasLtMatrixLayoutSetAttribute;
    Set(set, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(claim_.batch));
    Set(set, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stored.batch_stride);
    return layout;
  }

  cublasLtMatmulAlgo_t ChooseAlgorithm() const {
    cublasLtMatmulPreference_t made = nullptr;
    blas_.Check(blas_.cublasLtMatmulPreferenceCreate(&made), "describe preferences");
    const Owned<cublasLtMatmulPreference_t> preference(made, blas_.cublasLtMatmulPreferenceDestroy);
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
  const TenonClaim& claim_;
  const uint64_t workspace_bytes_;
  const Stored a_;
  const Stored b_;
  const Stored d_;
  const Owned<cublasLtMatmulDesc_t> operation_;
  const Owned<cublasLtMatrixLayout_t> a_layout_;
  const Owned<cublasLtMatrixLayout_t> b_layout_;
  const Owned<cublasLtMatrixLayout_t> d_layout_;
  const cublasLtMatmulAlgo_t algorithm_;
};

Dots::Dots(LazyBlas& blas, int capability) : blas_(blas), capability_(capability) {}

Dots::~Dots() = default;

std::unique_ptr<Dots::Plan> Dots::NewPlan(const TenonClaim& claim, uint64_t scratch_bytes) {
  const Blas& blas = blas_.Get();
  if (!handle_) {
    cublasLtHandle_t made = nullptr;
    blas.Check(blas.cublasLtCreate(&made), "start");
    handle_ = {made, blas.cublasLtDestroy};
  }
  return std::make_unique<Plan>(blas, handle_.get(), claim, HasTf32(capability_),
                                scratch_bytes - kWorkspaceAlignment);
}

void Dots::RequireAlgorithmFor(const TenonClaim& claim, uint64_t scratch_bytes) {
  NewPlan(claim, scratch_bytes);
}

void Dots::Launch(const TenonProgram& program, const TenonClaim& claim,
                  std::span<const CUdeviceptr> bindings, uint64_t scratch_bytes, CUstream stream) {
  std::unique_ptr<Plan>& plan = plans_[&program][&claim];
  if (!plan) plan = NewPlan(claim, scratch_bytes);
  plan->Launch(bindings, stream);
}

void Dots::Forget(const TenonProgram& program) { plans_.erase(&program); }

}  // namespace tenon::plugin::cuda
