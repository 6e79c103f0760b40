// NCCL's collectives wait on the device's stream, and the host does not.
#include <cuda.h>

#include <thread>

#include "tests/api/replicas.h"
#include "tests/cuda/standin.h"

namespace tenon::replicas {
namespace {

using test::Counter;

// `trips` times, each replica adds its number to the sum of both replicas' arrays.
std::string RepeatedSum(int trips) {
  return Program(R"(
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %end:2 = stablehlo.while(%i = %zero, %s = %x) : tensor<i32>, !x
    cond {
      %trips = stablehlo.constant dense<)" +
                 std::to_string(trips) + R"(> : tensor<i32>
      %more = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %one = stablehlo.constant dense<1> : tensor<i32>
      %next = stablehlo.add %i, %one : tensor<i32>
      %sum = "stablehlo.all_reduce"(%s) ({
        ^bb0(%a: tensor<f32>, %b: tensor<f32>):
          %c = stablehlo.add %a, %b : tensor<f32>
          stablehlo.return %c : tensor<f32>
      }) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (!x) -> !x
      %id = stablehlo.replica_id : tensor<ui32>
      %number = stablehlo.convert %id : (tensor<ui32>) -> tensor<f32>
      %term = stablehlo.broadcast_in_dim %number, dims = [] : (tensor<f32>) -> !x
      %more = stablehlo.add %sum, %term : !x
      stablehlo.return %next, %more : tensor<i32>, !x
    }
    %y = stablehlo.negate %end#1 : !x)");
}

class QueuedCollectives : public testing::Test {
 protected:
  void SetUp() override {
    REQUIRE_STANDIN();
    if (dlopen("libnccl.so.2", RTLD_NOW) == nullptr) GTEST_SKIP() << "there is no NCCL";
  }

  void Connect(const char* timeout_ms) {
    client_ = Open({{"plugin", "cuda"}, {"timeout_ms", timeout_ms}});
  }

  std::vector<Buffer> Start(int trips) {
    const Executable sum = CompileFor(client_, {0, 1}, RepeatedSum(trips));
    return Launch(client_, {{sum, 0, {0, 0, 0, 0}}, {sum, 1, {0, 0, 0, 0}}});
  }

  void ExpectSuccess(int trips) {
    const std::vector<Buffer> results = Start(trips);
    const auto total = static_cast<float>(1 << (trips - 1));
    EXPECT_EQ(Download(results[0]), Floats(4, 1 - total));
    EXPECT_EQ(Download(results[1]), Floats(4, -total));
  }

  // Returns once the third of four collectives is stuck, with the fourth queued behind it.
  std::vector<Buffer> StartStalled() {
    test::FailCall("ncclKernel", 3, 1);
    const Counter launched("ncclKernel");
    std::vector<Buffer> results = Start(4);
    while (launched() < 4) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return results;
  }

  test::LeakCheck leaks_;
  Client client_;
};

TEST_F(QueuedCollectives, NeitherDrainTheDeviceNorPollIt) {
  Connect("60000");
  ExpectSuccess(2);
  const auto waits_in_run = [&](int trips) {
    const Counter waits("cuStreamSynchronize");
    ExpectSuccess(trips);
    return waits();
  };
  const Counter polls("cuStreamQuery");
  const Counter sums("ncclAllReduce");
  // Only transfers and allocations wait for a stream, and a longer loop has no more of them.
  EXPECT_LT(waits_in_run(20), 20);
  EXPECT_EQ(sums(), 40);
  EXPECT_EQ(polls(), 0);
}

TEST_F(QueuedCollectives, ThatAreStuckTimeOut) {
  Connect("1500");
  for (const Buffer& result : StartStalled()) {
    EXPECT_FAILS(Download(result), TENON_DEADLINE_EXCEEDED, "within 1500 ms");
  }
}

TEST_F(QueuedCollectives, ThatAreStuckCanBeCancelled) {
  Connect("60000");
  const std::vector<Buffer> results = StartStalled();
  tenon_event_cancel(Create(tenon_event_destroy, tenon_buffer_ready_event, results[1].get()).get());
  for (const Buffer& result : results) EXPECT_FAILS(Download(result), TENON_CANCELLED, "cancel");
  ExpectSuccess(4);
}

TEST_F(QueuedCollectives, ThatAreStuckEndWithTheLibrarysFailure) {
  Connect("60000");
  const std::vector<Buffer> results = StartStalled();
  constexpr int kRemoteError = 6;
  test::FailCall("ncclCommGetAsyncError", 1, kRemoteError);
  for (const Buffer& result : results)
    EXPECT_FAILS(Download(result), TENON_UNAVAILABLE, "remote error");
  ExpectSuccess(4);
}

}  // namespace
}  // namespace tenon::replicas
