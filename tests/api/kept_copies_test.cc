// The packed copies of arguments that a device keeps between runs.
#include <thread>

#include "tests/api/client_fixture.h"

namespace tenon {
namespace {

constexpr int64_t kRows = 16, kDepth = 256, kColumns = 512;
constexpr int64_t kWeightBytes = kDepth * kColumns * sizeof(float);
constexpr int64_t kInputDims[] = {kRows, kDepth}, kWeightDims[] = {kDepth, kColumns};
constexpr TenonShape kWeightShape = {TENON_TYPE_F32, 2, kWeightDims};

constexpr std::string_view kLayer = R"(
  func.func @main(%x: tensor<16x256xf32>, %w: tensor<256x512xf32>) -> tensor<16x512xf32> {
    %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
        : (tensor<16x256xf32>, tensor<256x512xf32>) -> tensor<16x512xf32>
    return %y : tensor<16x512xf32>
  })";

class KeptCopies : public ClientFixture {
 protected:
  Executable CompileLayer() {
    const Computation computation = Create(tenon_computation_destroy, tenon_computation_read,
                                           kLayer.data(), kLayer.size(), nullptr);
    return Create(tenon_executable_destroy, tenon_compile, client_.get(), 0, computation.get(),
                  nullptr);
  }

  Buffer Weights(float value) {
    return Upload(kWeightShape, Floats(kDepth * kColumns, value).data());
  }

  // Runs the layer on ones, three times.
  void ExpectWeights(const Executable& layer, const Buffer& weights, float value) {
    const Buffer input = Upload({TENON_TYPE_F32, 2, kInputDims}, Floats(kRows * kDepth, 1).data());
    for (int run = 0; run < 3; ++run) {
      TenonBuffer* const arguments[] = {input.get(), weights.get()};
      TenonBuffer* result = nullptr;
      Check(tenon_execute(layer.get(), arguments, 2, nullptr, &result, 1, nullptr));
      EXPECT_EQ(Download({result, tenon_buffer_destroy}), Floats(kRows * kColumns, kDepth * value));
    }
  }

  // How many arrays of their size the device holds.
  int64_t WeightsInUse() { return static_cast<int64_t>(Stats().bytes_in_use) / kWeightBytes; }
};

TEST_F(KeptCopies, StayWithinTheirBudget) {
  client_ = Open({{"plugin", "cpu"}, {"copies_size", "600000"}});
  const Executable layer = CompileLayer();
  const Buffer first = Weights(1), second = Weights(2);
  ExpectWeights(layer, first, 1);
  ExpectWeights(layer, second, 2);
  EXPECT_EQ(WeightsInUse(), 3);
}

TEST_F(KeptCopies, AreNotMadeOfImportedMemory) {
  const Executable layer = CompileLayer();
  Floats host(kDepth * kColumns, 1);
  const Buffer weights = Create(tenon_buffer_destroy, tenon_buffer_import, client_.get(), 0,
                                &kWeightShape, host.data(), nullptr, nullptr);
  ExpectWeights(layer, weights, 1);
  std::ranges::fill(host, 2);
  ExpectWeights(layer, weights, 2);
}

// DLPack hands a loan to libraries that know no read-only arrays.
TEST_F(KeptCopies, DoNotOutliveAWriteThroughALoan) {
  const Executable layer = CompileLayer();
  const Buffer weights = Weights(1);
  ExpectWeights(layer, weights, 1);
  std::shared_ptr<const void> loan = Borrow(weights);
  std::fill_n(static_cast<float*>(const_cast<void*>(loan.get())), kDepth * kColumns, 2);
  ExpectWeights(layer, weights, 2);
  loan.reset();
  ExpectWeights(layer, weights, 2);
  EXPECT_EQ(WeightsInUse(), 2);
}

TEST_F(KeptCopies, GiveWayWhenMemoryIsShort) {
  client_ = Open({{"plugin", "cpu"}, {"memory_limit", "1400000"}, {"copies_size", "1400000"}});
  const Executable layer = CompileLayer();
  const Buffer first = Weights(1);
  ExpectWeights(layer, first, 1);
  EXPECT_EQ(WeightsInUse(), 2);
  const Buffer second = Weights(2);
  ExpectWeights(layer, second, 2);
  ExpectWeights(layer, first, 1);
}

TEST_F(KeptCopies, ServeThreadsThatShareAndDropWeights) {
  const Executable layer = CompileLayer();
  const Buffer shared = Weights(1);
  std::vector<std::jthread> threads;
  for (int i = 2; i < 6; ++i) {
    threads.emplace_back([&, value = static_cast<float>(i)] {
      ExpectWeights(layer, shared, 1);
      ExpectWeights(layer, Weights(value), value);
      Borrow(shared);
      ExpectWeights(layer, shared, 1);
    });
  }
}

}  // namespace
}  // namespace tenon
