// Several devices of the CUDA plugin: which are used, and how bytes get from one to another.
#include <cstdlib>

#include "plugins/gpu_cuda/iommu.h"
#include "tests/api/replicas.h"
#include "tests/cuda/client_fixture.h"
#include "tests/scratch_folder.h"

namespace tenon::test {
namespace {

using testing::HasSubstr;

// Sets a variable of the environment for as long as it lives.
class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
  ~Variable() { unsetenv(name_); }

 private:
  const char* name_;
};

void ExpectSumOfTwoDevices(const Client& client) {
  const Executable sum = replicas::CompileFor(
      client, {0, 1}, replicas::Program(replicas::Collective("all_reduce", "add"), 1));
  for (const Buffer& result : replicas::Launch(client, {{sum, 0, {1}}, {sum, 1, {2}}}))
    EXPECT_EQ(Download(result), Floats{3});
}

void ExpectCopiesBothWays(const Client& client, size_t size = 2) {
  Floats values(size);
  std::iota(values.begin(), values.end(), 1);
  for (const int from : {0, 1})
    EXPECT_TRUE(Download(CopyTo(Upload(client, values, from), client, 1 - from)) == values);
}

TEST_F(Gpu, BuffersMoveBetweenDevicesAndClients) {
  const int last = tenon_device_count(gpu_.get()) - 1;
  const Counter peer_copies("cuMemcpyPeerAsync");
  Buffer x = CopyTo(Upload(cpu_, {1, 2, 3, 4}), gpu_, 0);
  x = CopyTo(Call(Compile(gpu_, kDouble), x), gpu_, last);
  x = CopyTo(Call(Compile(gpu_, kDouble, last), x), gpu_, last);
  EXPECT_EQ(Download(CopyTo(x, cpu_, 0)), (Floats{4, 8, 12, 16}));
  REQUIRE_STANDIN();
  EXPECT_EQ(peer_copies(), 3);  // The first two are the trial.
}

TEST_F(Gpu, ALinkThatWorksIsTriedOnceAndThenUsed) {
  REQUIRE_STANDIN();
  const Counter peer_copies("cuMemcpyPeerAsync");
  const Counter grants("cuMemPoolSetAccess");
  const Counter connections("ncclCommInitRankConfig");
  ExpectSumOfTwoDevices(gpu_);
  EXPECT_EQ(grants(), 2 * connections());  // NCCL may reach into the pools.
  ExpectCopiesBothWays(gpu_);
  EXPECT_EQ(peer_copies(), 2 + 2);
  EXPECT_EQ(grants(), 2 + 2);
}

TEST_F(Gpu, TheHostServesWhereALinkLosesData) {
  REQUIRE_STANDIN();
  for (const char* devices : {"1", "2"}) {
    const Variable lost("CUDA_STANDIN_LOST_PEER_WRITES", devices);
    gpu_ = Open({kCuda});
    const Counter grants("cuMemPoolSetAccess");
    testing::internal::CaptureStderr();
    ExpectSumOfTwoDevices(gpu_);
    ExpectCopiesBothWays(gpu_, 9'000'001);
    const std::string warnings = testing::internal::GetCapturedStderr();
    EXPECT_THAT(warnings, HasSubstr("a trial copy lost data"));
    EXPECT_EQ(std::ranges::count(warnings, '\n'), 1);
    EXPECT_EQ(grants(), 2);  // To the trial's pools alone.
  }
}

TEST_F(Gpu, PeerAccessCanBeTurnedOff) {
  REQUIRE_STANDIN();
  const Variable lost("CUDA_STANDIN_LOST_PEER_WRITES", "3");
  gpu_ = Open({kCuda, {"cuda_peer_access", "0"}});
  const Counter grants("cuMemPoolSetAccess");
  const Counter connections("ncclCommInitRankConfig");
  ExpectCopiesBothWays(gpu_);
  ExpectSumOfTwoDevices(gpu_);
  EXPECT_EQ(connections(), 0);
  const Variable staged_by_nccl("NCCL_P2P_DISABLE", "1");
  ExpectSumOfTwoDevices(gpu_);
  EXPECT_EQ(grants(), 0);
}

TEST(Iommu, TranslatesUnlessItIsAbsentOrPassesThrough) {
  const ScratchFolder device;
  EXPECT_FALSE(plugin::cuda::IommuTranslates(device.path()));
  for (const std::string type : {"DMA", "DMA-FQ", "identity"}) {
    device.Write("iommu_group/type", type + "\n");
    EXPECT_EQ(plugin::cuda::IommuTranslates(device.path()), type != "identity");
  }
}

TEST_F(Gpu, AnOptionChoosesAmongTheDevices) {
  EXPECT_EQ(tenon_device_count(Open({kCuda, {"cuda_devices", "0"}}).get()), 1);
  EXPECT_FAILS(Open({kCuda, {"cuda_devices", "0,99"}}), TENON_UNAVAILABLE, "GPU 99 was chosen");
  EXPECT_INVALID(Open({kCuda, {"cuda_devices", "first"}}), "cuda_devices must be numbers");
}

TEST_F(Gpu, NcclKeepsItsCommunicatorsUntilOneFails) {
  REQUIRE_STANDIN();
  const Executable sum = replicas::CompileFor(
      gpu_, {0, 1}, replicas::Program(replicas::Collective("all_reduce", "add"), 1));
  const auto run = [&] { return replicas::Launch(gpu_, {{sum, 0, {1}}, {sum, 1, {2}}}); };
  const auto succeed = [&] {
    for (const Buffer& result : run()) EXPECT_EQ(Download(result), Floats{3});
  };
  const Counter connections("ncclCommInitRankConfig");
  const Counter aborts("ncclCommAbort");
  succeed();
  succeed();
  if (connections() == 0) GTEST_SKIP() << "there is no NCCL";
  EXPECT_EQ(connections(), 2);
  constexpr int kSystemError = 2;
  FailCall("ncclAllReduce", 1, kSystemError);
  for (const Buffer& result : run())
    EXPECT_FAILS(Download(result), TENON_UNAVAILABLE, "NCCL cannot start");
  EXPECT_EQ(aborts(), connections());
  succeed();
  EXPECT_EQ(connections() - aborts(), 2);
}

}  // namespace
}  // namespace tenon::test
