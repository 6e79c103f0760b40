// Tenon as a guest in a process that it does not control.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <any>
#include <array>
#include <cfenv>
#include <cmath>
#include <cstdlib>

#include "cpp_api/tenon_builder.h"
#include "tests/hostile/programs.h"

namespace tenon {
namespace {

TEST(Lifetimes, ThreadsCompileRunAndDestroyOnOneClient) {
  const Client client({{"cache_size", "0"}, {"threads", "3"}});
  InThreads(8, [&](int thread) {
    for (int round = 0; round < 6; ++round) {
      const int offset = (thread + round) % 3;  // So that threads often want the same program.
      const Buffer pending = Executable(client, Doubler(offset)).Start({Filled(client, 1)})[0];
      const Buffer sum = Executable(client, Adder(offset)).Run({Scalar(client, thread)})[0];
      EXPECT_EQ(sum.ToHost<int32_t>()[0], thread + offset);
      if (round % 2 == 0) {
        EXPECT_EQ(pending.ToHost<float>()[0], 8 + offset);
      }
    }
  });
}

TEST(Lifetimes, OfThreadsThatDonateOneBufferEachSucceedsOrIsRefused) {
  const Client client;
  const Executable executable(client, Doubler(1));
  for (int round = 0; round < 20; ++round) {
    const Buffer shared = Filled(client, 1);
    InThreads(4, [&](int) {
      try {
        EXPECT_EQ(executable.Run({shared})[0].ToHost<float>()[0], 9);
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), testing::HasSubstr("donated"));
      }
    });
    EXPECT_THROW(shared.ToHost<float>(), Error);
  }
}

TEST(Lifetimes, HandlesGoInAnyOrderWithWorkInFlight) {
  const Computation computation = Doubler(2);
  std::array<size_t, 4> order = {0, 1, 2, 3};
  do {
    std::vector<std::any> handles;
    const Buffer result = [&] {
      const Client client;
      const Executable executable(client, computation);
      const Buffer argument = Filled(client, 0x1p-40F);
      const Buffer unwanted = executable.Start({Filled(client, 0x1p-40F)})[0];
      handles = {client, executable, argument, unwanted};
      return executable.Start({argument})[0];
    }();
    for (const size_t i : order) handles[i].reset();
    EXPECT_EQ(result.ToHost<float>()[0], 10);
  } while (std::ranges::next_permutation(order).found);
}

TEST(Lifetimes, TheCallersFloatModeIsNeitherUsedNorChanged) {
  constexpr size_t kCount = 1 << 18;  // Enough for the worker threads.
  ASSERT_EQ(std::fesetround(FE_UPWARD), 0);
  const int traps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;
  const bool can_trap = feenableexcept(traps) != -1;
  std::vector<float> results;
  for (const int64_t count : {size_t{1}, kCount}) {
    const Client client;
    const Builder builder("modes");
    const Value x = builder.Parameter({TENON_TYPE_F32, {count}});
    const Value tiny = Broadcast(builder.Scalar(0x1p-30F), {count});
    const Value zero = x - Broadcast(builder.Scalar(1.0F), {count});
    const Value folded = builder.Scalar(1.0F) + builder.Scalar(0x1p-30F);
    const Executable executable(client, builder.Build({x + tiny, x / zero, folded}));
    const Buffer ones = Buffer::FromHost(client, x.shape(), std::vector<float>(count, 1));
    for (const Buffer& result : executable.Run({ones}))
      results.push_back(result.ToHost<float>().back());
  }
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  EXPECT_EQ(fegetexcept(), can_trap ? traps : 0);
  std::fesetenv(FE_DFL_ENV);
  EXPECT_THAT(results, testing::ElementsAre(1, HUGE_VALF, 1, 1, HUGE_VALF, 1));
}

// These run in a new process, which has not used Tenon.
class LifetimesDeathTest : public testing::Test {
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

[[noreturn]] void ExitWithWorkPending() {
  static const Client kClient;
  static const Executable kExecutable(kClient, Doubler(0));
  kExecutable.Start({Filled(kClient, 0)});  // Zero never reaches the limit.
  for (int i = 0; i < 8; ++i) kExecutable.Start({Filled(kClient, 1)});
  std::exit(0);
}

TEST_F(LifetimesDeathTest, TheProcessMayExitWithWorkPending) {
  EXPECT_EXIT(ExitWithWorkPending(), testing::ExitedWithCode(0), "");
}

[[noreturn]] void ForkAndUseInBoth() {
  const pid_t child = fork();
  const Client client;
  const bool works =
      Executable(client, Doubler(1)).Run({Filled(client, 1)})[0].ToHost<float>()[0] == 9;
  int status = 0;
  if (child != 0) waitpid(child, &status, 0);
  std::_Exit(works && status == 0 ? 0 : 1);
}

TEST_F(LifetimesDeathTest, TheProcessMayForkBeforeItsFirstUse) {
  EXPECT_EXIT(ForkAndUseInBoth(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace tenon
