// Each call of a plugin fails in turn.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <optional>

#include "tests/hostile/plugin/failing_plugin.h"
#include "tests/hostile/programs.h"

namespace tenon {
namespace {

// Makes every kind of call, and returns a number that must be 11.
float UseEverything(const Client& client) {
  const Executable executable(client, Doubler(3));
  const Buffer first = executable.Start({Filled(client, 1)})[0];
  TenonBuffer* copy = nullptr;
  Check(tenon_buffer_copy(first.get(), client.get(), 1, &copy));
  return Buffer(copy).ToHost<float>()[0];
}

class Faults : public testing::TestWithParam<bool> {
 protected:
  static Client Open() {
    return Client({{"plugin", FAILING_PLUGIN}, {"cpu_devices", "2"}, {"cache_size", "0"}});
  }

  // Returns whether there were that many calls.
  bool FailCall(int call) {
    plugin_.countdown = call;
    std::optional<Client> client;
    try {
      // An allocation that fails is tried again, once the pool has been emptied.
      EXPECT_EQ(UseEverything(client.emplace(Open())), 11);
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), TENON_UNAVAILABLE);
      EXPECT_THAT(error.what(), testing::HasSubstr(FailingPlugin::kMessage));
      ++errors_;
    }
    const bool has_failed = plugin_.countdown.exchange(0) <= 0;
    if (client) {
      EXPECT_EQ(UseEverything(*client), 11);
    }
    client.reset();
    EXPECT_TRUE(Eventually([&] { return plugin_.live == 0; })) << plugin_.live << " are left";
    return has_failed;
  }

  FailingPlugin& plugin_ =
      *static_cast<FailingPlugin*>(dlsym(dlopen(FAILING_PLUGIN, RTLD_NOW), FailingPlugin::kSymbol));
  int errors_ = 0;
};

TEST_P(Faults, GiveAnErrorAndNoLeakAndLeaveTheClientWorking) {
  plugin_.is_remote = GetParam();
  for (int call = 1; !HasFailure(); ++call) {
    SCOPED_TRACE(call);
    if (!FailCall(call)) break;
  }
  EXPECT_GT(errors_, 15);
}

INSTANTIATE_TEST_SUITE_P(WithAndWithoutFences, Faults, testing::Bool());

}  // namespace
}  // namespace tenon
