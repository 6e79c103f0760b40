// Large programs. benchmarks/scale.py measures how their time and memory grow.
#include <gmock/gmock.h>

#include "cpp_api/tenon_builder.h"
#include "tests/stated_stack.h"

namespace tenon {
namespace {

TEST(Scale, AChainOfAHundredThousandOps) {
  OnStatedStack([] {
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
  OnStatedStack([] {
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
