#include <cublasLt.h>

#include <bit>

#include "tests/fixture.h"

namespace {

Words Floats(const std::vector<float>& values) {
  Words words;
  for (const float value : values) words.push_back(std::bit_cast<uint32_t>(value));
  return words;
}

void* Pointer(CUdeviceptr address) { return std::bit_cast<void*>(address); }

// D = A B, by default of 2 x 2 matrices of f32.
class CublasLt : public Standin {
 protected:
  void SetUp() override {
    Standin::SetUp();
    ASSERT_EQ(cublasLtCreate(&handle_), CUBLAS_STATUS_SUCCESS);
    cublasLtMatmulDescInit(&operation_, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    for (auto* layout : {&in_, &out_}) cublasLtMatrixLayoutInit(layout, CUDA_R_32F, 2, 2, 2);
    a_ = Upload(Floats({1, 2, 3, 4}));
    b_ = Upload(Floats({5, 6, 7, 8}));
    d_ = Upload(Words(4, kPoisonWord));
  }

  void TearDown() override {
    cublasLtDestroy(handle_);
    Standin::TearDown();
  }

  template <typename T>
  void Set(cublasLtMatmulDescAttributes_t attribute, T value) {
    EXPECT_EQ(cublasLtMatmulDescSetAttribute(&operation_, attribute, &value, sizeof(T)),
              CUBLAS_STATUS_SUCCESS);
  }

  template <typename T>
  void Set(cublasLtMatrixLayoutAttribute_t attribute, T value) {
    for (auto* layout : {&in_, &out_}) {
      EXPECT_EQ(cublasLtMatrixLayoutSetAttribute(layout, attribute, &value, sizeof(T)),
                CUBLAS_STATUS_SUCCESS);
    }
  }

  cublasStatus_t Multiply(float beta = 0, const cublasLtMatmulAlgo_t* algorithm = nullptr,
                          CUdeviceptr workspace = 0, size_t workspace_bytes = 0) {
    const float alpha = 1;
    return cublasLtMatmul(handle_, &operation_, &alpha, Pointer(a_), &in_, Pointer(b_), &in_, &beta,
                          Pointer(d_), &out_, Pointer(d_), &out_, algorithm, Pointer(workspace),
                          workspace_bytes, stream_);
  }

  Words Result(float beta = 0, size_t count = 4) {
    EXPECT_EQ(Multiply(beta), CUBLAS_STATUS_SUCCESS);
    return Download(d_, count);
  }

  cublasLtHandle_t handle_ = nullptr;
  cublasLtMatmulDescOpaque_t operation_{};
  cublasLtMatrixLayoutOpaque_t in_{}, out_{};
  CUdeviceptr a_ = 0, b_ = 0, d_ = 0;
};

TEST_F(CublasLt, FollowsOrdersTransposesAndBeta) {
  EXPECT_EQ(Result(), Floats({23, 34, 31, 46}));
  EXPECT_EQ(Result(2), Floats({69, 102, 93, 138}));
  Set(CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_ORDER_ROW);
  EXPECT_EQ(Result(), Floats({19, 22, 43, 50}));
  Set(CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_T);
  EXPECT_EQ(Result(), Floats({17, 23, 39, 53}));
}

TEST_F(CublasLt, AddsABiasToEachRowBeforeRelu) {
  Set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU_BIAS);
  Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, Upload(Floats({-30, 1})));
  EXPECT_EQ(Result(), Floats({0, 35, 1, 47}));
}

TEST_F(CublasLt, MultipliesBatchesAndRoundsToTf32) {
  for (auto* layout : {&in_, &out_}) cublasLtMatrixLayoutInit(layout, CUDA_R_32F, 1, 1, 1);
  Set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t{2});
  Set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t{1});
  a_ = Upload(Floats({4097, 2}));
  EXPECT_EQ(Result(0, 2), Floats({4097 * 5, 12}));
  Set(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, CUBLAS_COMPUTE_32F_FAST_TF32);
  EXPECT_EQ(Result(0, 2), Floats({4096 * 5, 12}));
}

TEST_F(CublasLt, TakesOnlyTheDocumentedTypes) {
  cublasLtMatrixLayoutInit(&in_, CUDA_R_16BF, 2, 2, 2);
  a_ = b_ = Upload({0x40003F80, 0x40804040});
  EXPECT_EQ(Result(), Floats({7, 10, 15, 22}));
  cublasLtMatrixLayoutInit(&out_, CUDA_R_16BF, 2, 2, 2);
  EXPECT_EQ(Result(0, 2), (Words{0x412040E0, 0x41B04170}));
  cublasLtMatrixLayoutInit(&out_, CUDA_R_16F, 2, 2, 2);
  EXPECT_EQ(Multiply(), CUBLAS_STATUS_NOT_SUPPORTED);
}

TEST_F(CublasLt, AnAlgorithmNeedsWhatThePreferencePromised) {
  cublasLtMatmulPreferenceOpaque_t preference;
  cublasLtMatmulPreferenceInit(&preference);
  const uint64_t bytes = 1024;
  cublasLtMatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                       &bytes, 8);
  cublasLtMatmulHeuristicResult_t found;
  int count = 0;
  ASSERT_EQ(cublasLtMatmulAlgoGetHeuristic(handle_, &operation_, &in_, &in_, &out_, &out_,
                                           &preference, 1, &found, &count),
            CUBLAS_STATUS_SUCCESS);
  const CUdeviceptr workspace = Upload(Words(512));
  EXPECT_EQ(Multiply(0, &found.algo, workspace, bytes), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(Multiply(0, &found.algo), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(Multiply(0, &found.algo, workspace + 16, bytes), CUBLAS_STATUS_INVALID_VALUE);
  a_ += 4;
  EXPECT_EQ(Multiply(0, &found.algo, workspace, bytes), CUBLAS_STATUS_NOT_SUPPORTED);
}

TEST_F(CublasLt, ChecksLeadingDimensionsAndBounds) {
  Set(CUBLASLT_MATRIX_LAYOUT_LD, int64_t{1});
  EXPECT_EQ(Multiply(), CUBLAS_STATUS_INVALID_VALUE);
  Set(CUBLASLT_MATRIX_LAYOUT_LD, int64_t{3});
  EXPECT_EQ(Multiply(), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(cuStreamSynchronize(stream_), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(CublasLt, IsCapturedRatherThanRun) {
  CUgraph graph = nullptr;
  CUgraphExec exec = nullptr;
  EXPECT_OK(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_EQ(Multiply(), CUBLAS_STATUS_SUCCESS);
  EXPECT_OK(cuStreamEndCapture(stream_, &graph));
  EXPECT_EQ(Download(d_, 1), Words{kPoisonWord});
  EXPECT_OK(cuGraphInstantiate(&exec, graph, 0));
  EXPECT_OK(cuGraphLaunch(exec, stream_));
  EXPECT_EQ(Download(d_, 1), Floats({23}));
}

}  // namespace
