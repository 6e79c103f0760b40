// Large programs. benchmarks/compile_time.py measures how their time grows.
#include <gmock/gmock.h>
#include <pthread.h>

#include "cpp_api/tenon_builder.h"

namespace tenon {
namespace {

// Recursion over the ops would overflow this stack, which is that of many runtimes' threads.
void OnSmallStack(void (*body)()) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{1} << 20);
  pthread_t thread = {};
  const auto run = [](void* function) -> void* {
    EXPECT_NO_THROW(reinterpret_cast<void (*)()>(function)());
    return nullptr;
  };
  ASSERT_EQ(pthread_create(&thread, &attributes, run, reinterpret_cast<void*>(body)), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(Scale, AChainOfAHundredThousandOps) {
  OnSmallStack([] {
    const Builder builder("chain");
    const Value x = builder.Parameter({TENON_TYPE_I32, {2}});
    Value sum = x;
    for (int i = 0; i < 50'000; ++i)
      sum = builder.Op("reverse", {sum + x}, {.attributes = {{"dimensions", Dims{0}}}});
    const Client client;
    const Executable executable(client, Computation::Read(builder.Build({sum}).text()));
    const Buffer argument = Buffer::FromHost<int32_t>(client, x.shape(), {1, 2});
    EXPECT_THAT(executable.Run({argument})[0].ToHost<int32_t>(),
                testing::ElementsAre(75'001, 75'002));
  });
}

TEST(Scale, FiveThousandParameters) {
  OnSmallStack([] {
    const Client client;
    const Builder builder("running_sums");
    Values sums;
    std::vector<Buffer> arguments;
    for (int32_t i = 0; i < 5000; ++i) {
      const Value x = builder.Parameter({TENON_TYPE_I32});
      sums.push_back(i == 0 ? x : sums.back() + x);
      arguments.push_back(Buffer::FromHost<int32_t>(client, x.shape(), {i}));
    }
    const std::vector<Buffer> results = Executable(client, builder.Build(sums)).Run(arguments);
    for (int32_t i = 0; i < 5000; ++i) ASSERT_EQ(results[i].ToHost<int32_t>()[0], i * (i + 1) / 2);
  });
}

}  // namespace
}  // namespace tenon
