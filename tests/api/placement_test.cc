// Assignments, launches, transfers between devices, and feeds.
#include "tests/api/replicas.h"

namespace tenon::replicas {
namespace {

const std::string kSum = Program(Collective("all_reduce", "add"), 1);

Assignment Read(const std::string& text) {
  return Create(tenon_assignment_destroy, tenon_assignment_read, text.data(), text.size());
}

TEST(Assignments, ArePrintedAndReadBack) {
  const Assignment standard =
      Create(tenon_assignment_destroy, tenon_assignment_create, 2, 3, nullptr);
  EXPECT_STREQ(tenon_assignment_text(standard.get()), "[[0, 1, 2], [3, 4, 5]]");
  const Assignment read = Read("\xEF\xBB\xBF[ [7,0],\r\n  [ 2 , 1 ],[3, 4]]\r\n");
  EXPECT_EQ(tenon_assignment_replica_count(read.get()), 3);
  EXPECT_EQ(tenon_assignment_partition_count(read.get()), 2);
  EXPECT_STREQ(tenon_assignment_text(read.get()), "[[7, 0], [2, 1], [3, 4]]");
}

TEST(Assignments, AreChecked) {
  for (const char* text :
       {"", "[]", "[[]]", "[[0]", "[[0]]x", "[[0,]]", "[[1 2]]", "[[9999999999]]"}) {
    EXPECT_INVALID(Read(text), "expected an assignment");
  }
  EXPECT_INVALID(Read("[[0, 1], [2]]"), "replica 1");
  EXPECT_INVALID(Read("[[0, 1], [2, 1]]"), "device 1 twice");
  EXPECT_INVALID(Read("[[-1]]"), "negative");
  EXPECT_INVALID(Create(tenon_assignment_destroy, tenon_assignment_create, 65536, 65536, nullptr),
                 "1 to 4096 devices");
}

class Placement : public testing::Test {
 protected:
  Client client_ = Open({{"plugin", "cpu"}, {"cpu_devices", "4"}});
};

TEST_F(Placement, IsPartOfTheCacheKey) {
  const std::string text = Program("%y = stablehlo.negate %x : !x");
  const auto hits = [&](const Ids& devices) {
    return tenon_executable_info(CompileFor(client_, devices, text).get())->cache_hit;
  };
  for (const Ids& devices : {Ids{0}, Ids{0, 1}, Ids{0, 2}}) EXPECT_FALSE(hits(devices));
  EXPECT_TRUE(hits({0, 1}));
  EXPECT_INVALID(hits({0, 4}), "has device 4, but there are only 4");
}

TEST_F(Placement, LetsDisjointDevicesRunAtOnce) {
  const Executable low = CompileFor(client_, {0, 1}, kSum),
                   high = CompileFor(client_, {2, 3}, kSum);
  const Buffer waiting = Launch(client_, {{low, 0, {1}}}, 7)[0];
  EXPECT_EQ(Download(Launch(client_, {{high, 0, {3}}, {high, 1, {4}}})[1]), Floats{7});
  EXPECT_INVALID(Launch(client_, {{low, 0, {1}}}, 7), "already been launched");
  Launch(client_, {{low, 1, {2}}}, 7);
  EXPECT_EQ(Download(waiting), Floats{3});
}

TEST_F(Placement, RefusesLaunchesThatDoNotFit) {
  const Executable low = CompileFor(client_, {0, 1}, kSum),
                   high = CompileFor(client_, {2, 3}, kSum);
  EXPECT_INVALID(Launch(client_, {{low, 0, {1}}}), "needs a run id");
  EXPECT_INVALID(Launch(client_, {{low, 0, {1}}, {low, 0, {1}}}), "launched twice");
  EXPECT_INVALID(Launch(client_, {{low, 0, {1}}, {high, 1, {1}}}), "different assignments");
  EXPECT_INVALID(Launch(client_, {{low, 0, {1}}, {low, 1, {1, 2}}}), "launch 1: argument 0");
  EXPECT_INVALID(Check(tenon_execute(low.get(), nullptr, 0, nullptr, nullptr, 0, nullptr)),
                 "is for 2 devices");
}

TEST_F(Placement, TellsADeviceThatItsPeerHasEnded) {
  const Executable alone = CompileFor(client_, {0, 1}, Program("%y = stablehlo.negate %x : !x", 1));
  const auto results =
      Launch(client_, {{CompileFor(client_, {0, 1}, kSum), 0, {1}}, {alone, 1, {1}}});
  EXPECT_FAILS(Download(results[0]), TENON_ABORTED, "(device 1) ended its run without taking part");
  EXPECT_EQ(Download(results[1]), Floats{-1});
}

TEST_F(Placement, LetsOneProgramSendToAnother) {
  const std::string token = "%t = stablehlo.after_all : !stablehlo.token\n";
  const std::string channel =
      "{channel_handle = #stablehlo.channel_handle<handle = 0, type = 1>, source_target_pairs = "
      "dense<[[0, 1]]> : tensor<1x2xi64>}";
  const Executable sender =
      CompileFor(client_, {0, 1},
                 Program(token + R"(%s = "stablehlo.send"(%x, %t) )" + channel +
                             R"( : (!x, !stablehlo.token) -> !stablehlo.token
      %y = stablehlo.negate %x : !x)",
                         2));
  const auto receive = [&](int size) {
    const std::string text = Program(token + R"(%y, %r = "stablehlo.recv"(%t) )" + channel +
                                         " : (!stablehlo.token) -> (!y, !stablehlo.token)",
                                     1, size);
    return Download(
        Launch(client_, {{sender, 0, {5, 6}}, {CompileFor(client_, {0, 1}, text), 1, {0}}})[1]);
  };
  EXPECT_INVALID(receive(3), "expected (tensor<3xf32>), but (tensor<2xf32>) was sent");
  EXPECT_EQ(receive(2), (Floats{5, 6}));
}

class Feeds : public Placement {
 protected:
  Executable Compile() {
    return CompileFor(client_, {0, 1},
                      Program(R"(
      %t = stablehlo.after_all : !stablehlo.token
      %fed, %u = "stablehlo.infeed"(%t) : (!stablehlo.token) -> (!x, !stablehlo.token)
      %y = stablehlo.add %x, %fed : !x
      %v = "stablehlo.outfeed"(%y, %u) : (!x, !stablehlo.token) -> !stablehlo.token)",
                              1));
  }

  static void Infeed(const Executable& executable, int replica, float value, int64_t size = 1) {
    const TenonShape shape = {TENON_TYPE_F32, 1, &size};
    const void* data = &value;
    Check(tenon_infeed(executable.get(), replica, &shape, &data, 1));
  }

  static float Outfeed(const Executable& executable, int replica) {
    const int64_t size = 1;
    const TenonShape shape = {TENON_TYPE_F32, 1, &size};
    float value = 0;
    void* data = &value;
    Check(tenon_outfeed(executable.get(), replica, &shape, &data, 1));
    return value;
  }
};

TEST_F(Feeds, ServeEachReplicaWhileItRuns) {
  const Executable executable = Compile();
  const auto results = Launch(client_, {{executable, 0, {1}}, {executable, 1, {2}}});
  Infeed(executable, 1, 20);
  EXPECT_EQ(Outfeed(executable, 1), 22);
  Infeed(executable, 0, 10);
  EXPECT_EQ(Outfeed(executable, 0), 11);
  for (const Buffer& result : results) EXPECT_EQ(Download(result).size(), 1);
}

TEST_F(Feeds, AreBoundedAndChecked) {
  client_ = Open({{"plugin", "cpu"}, {"cpu_devices", "2"}, {"timeout_ms", "20"}});
  const Executable executable = Compile();
  EXPECT_INVALID(Infeed(executable, 2, 0), "no replica 2: the executable has 0 to 1");
  EXPECT_INVALID(Infeed(executable, 0, 0, 0), "only of (tensor<1xf32>)");
  for (int i = 0; i < 16; ++i) Infeed(executable, 0, 5);
  EXPECT_FAILS(Infeed(executable, 0, 0), TENON_DEADLINE_EXCEEDED, "stayed full");
  EXPECT_FAILS(Outfeed(executable, 0), TENON_DEADLINE_EXCEEDED, "stayed empty");
  const auto results = Launch(client_, {{executable, 0, {1}}, {executable, 1, {2}}});
  EXPECT_EQ(Download(results[0]), Floats{6});
  EXPECT_FAILS(Download(results[1]), TENON_DEADLINE_EXCEEDED, "infeed: the queue stayed empty");
  EXPECT_FAILS(Outfeed(executable, 1), TENON_DEADLINE_EXCEEDED, "run failed: infeed");
}

}  // namespace
}  // namespace tenon::replicas
