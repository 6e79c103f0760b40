// Collectives and their faults, on each transport. The CUDA tests compile this file too.
#include <array>
#include <cmath>
#include <condition_variable>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <numeric>

#include "absl/strings/str_join.h"
#include "tests/api/replicas.h"

namespace tenon::replicas {
namespace {

class MemoryStore {
 public:
  TenonStore view() { return {sizeof(TenonStore), this, Put, Get}; }

 private:
  static TenonError* Put(void* context, const char* key, const void* value, size_t size) {
    auto& self = *static_cast<MemoryStore*>(context);
    const std::lock_guard lock(self.mutex_);
    const bool is_new = self.values_.try_emplace(key, static_cast<const char*>(value), size).second;
    self.changed_.notify_all();
    return is_new ? nullptr : tenon_error_create(TENON_ALREADY_EXISTS, key);
  }

  static TenonError* Get(void* context, const char* key, int32_t timeout_ms,
                         void (*take)(void*, const void*, size_t), void* taker) {
    auto& self = *static_cast<MemoryStore*>(context);
    std::unique_lock lock(self.mutex_);
    if (!self.changed_.wait_for(lock, std::chrono::milliseconds(timeout_ms),
                                [&] { return self.values_.contains(key); })) {
      return tenon_error_create(TENON_DEADLINE_EXCEEDED, key);
    }
    take(taker, self.values_[key].data(), self.values_[key].size());
    return nullptr;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> values_;
};

struct Transport {
  std::string name;
  std::vector<TenonOption> options;
  bool has_two_clients = false;  // Which stand for two processes.
};

void PrintTo(const Transport& transport, std::ostream* out) { *out << transport.name; }

const std::string kSum = Collective("all_reduce", "add");
const std::string kSend = R"(
    %token = stablehlo.after_all : !stablehlo.token
    %sent = "stablehlo.send"(%x, %token) {channel_handle = #stablehlo.channel_handle<handle = 1, type = 2>, is_host_transfer = true} : (!x, !stablehlo.token) -> !stablehlo.token
)";
const Floats kFirst = {1, 2, 3, 4};
const Floats kSecond = {10, -20, 30, 40};
const Floats kTotal = {11, -18, 33, 44};

class Collectives : public testing::TestWithParam<Transport> {
 protected:
  void SetUp() override {
    Connect("60000");
    if (tenon_device_count(clients_[0].get()) < 2) GTEST_SKIP() << "needs two devices";
  }

  void Connect(const char* timeout_ms) {
    std::vector<TenonOption> options = GetParam().options;
    options.push_back({"timeout_ms", timeout_ms});
    clients_[0] = Open(options);
    clients_[1] = GetParam().has_two_clients ? Open(options) : clients_[0];
    if (!GetParam().has_two_clients) return;
    const TenonStore store = stores_.emplace_back().view();
    auto second = std::async([&] { Check(tenon_client_join(clients_[1].get(), 1, 2, &store)); });
    Check(tenon_client_join(clients_[0].get(), 0, 2, &store));
    second.get();
  }

  // The replicas are in the opposite order to their devices.
  Buffer Start(int replica, const std::string& text, const Floats& argument, uint64_t run_id,
               const TenonExecuteOptions* options = nullptr) {
    const Client& client = clients_[1 - replica];
    const Ids devices = {tenon_device_global_id(clients_[1].get(), 1), 0};
    return Launch(client, {{CompileFor(client, devices, text), replica, argument, options}},
                  run_id)[0];
  }

  std::vector<Floats> Run(const std::string& text, const Floats& first = kFirst,
                          const Floats& second = kSecond) {
    const Buffer a = Start(0, text, first, ++run_id_);
    const Buffer b = Start(1, text, second, run_id_);
    return {Download(a), Download(b)};
  }

  // On a busy machine, even a healthy run may miss a short timeout.
  void ExpectHealth() {
    for (int attempts_left = 10;; --attempts_left) {
      try {
        EXPECT_THAT(Run(Program(kSum)), testing::Each(kTotal));
        return;
      } catch (const Error& failure) {
        const bool is_late =
            std::string(failure.what()).find("within 2000 ms") != std::string::npos;
        if (!is_late || attempts_left == 0) throw;
      }
    }
  }

  static auto FailsWith(const std::string& text) {
    return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
  }

  void ExpectFailureToReachThePeer() {
    const std::string fails_first = Program(kSend + kSum);
    const TenonExecuteOptions options = {
        .struct_size = sizeof options,
        .send = [](void*, int64_t, const TenonShape*, void* const*, size_t) {
          return tenon_error_create(TENON_DATA_LOSS, "the disk is full");
        }};
    const Buffer survivor = Start(0, Program(kSum), kFirst, 1);
    const Buffer failed = Start(1, fails_first, kSecond, 1, &options);
    EXPECT_FAILS(Download(failed), TENON_DATA_LOSS, "the disk is full");
    EXPECT_THAT([&] { Download(survivor); },
                testing::AllOf(FailsWith("replica 1, partition 0 (device 0) failed"),
                               FailsWith("the disk is full")));
    ExpectHealth();
  }

  std::deque<MemoryStore> stores_;
  Client clients_[2];
  uint64_t run_id_ = 100;
};

using Both = std::vector<Floats>;

TEST_P(Collectives, Reduce) {
  ExpectHealth();
  EXPECT_THAT(Run(Program(Collective("all_reduce", "multiply"))),
              testing::Each(Floats{10, -40, 90, 160}));
  EXPECT_THAT(Run(Program(Collective("all_reduce", "minimum"))),
              testing::Each(Floats{1, -20, 3, 4}));
  EXPECT_EQ(Run(Program(Collective("reduce_scatter", "maximum", "scatter_dimension = 0,"), 4, 2)),
            (Both{{10, 2}, {30, 40}}));
}

TEST_P(Collectives, MinimaAndMaximaKeepNanAndOrderZeros) {
  const Floats first = {NAN, 1, -NAN, -0.0F, -INFINITY, -2};
  const Floats second = {1, NAN, 1, 0.0F, -0x1p-149F, -3};
  const auto spell = [](const Floats& values) {
    return absl::StrJoin(values, " ", [](std::string* out, float x) {
      absl::StrAppend(out, std::isnan(x) ? NAN : x);
    });
  };
  for (const Floats& most : Run(Program(Collective("all_reduce", "maximum"), 6), first, second))
    EXPECT_EQ(spell(most), "nan nan nan 0 -1.4013e-45 -2");
  const Both least =
      Run(Program(Collective("reduce_scatter", "minimum", "scatter_dimension = 0,"), 6, 3), first,
          second);
  EXPECT_EQ(spell(least[0]), "nan nan nan");
  EXPECT_EQ(spell(least[1]), "-0 -inf -3");
}

TEST_P(Collectives, ReduceSlicesOfUnequalSize) {
  Floats ramp(70001), twice(ramp.size());
  std::iota(ramp.begin(), ramp.end(), 0);
  for (size_t i = 0; i < ramp.size(); ++i) twice[i] = 2 * ramp[i];
  EXPECT_TRUE(Run(Program(kSum, 70001), ramp, ramp) == (Both{twice, twice}));
}

TEST_P(Collectives, Move) {
  EXPECT_THAT(Run(Program(Collective("all_gather", "", "all_gather_dim = 0,"), 4, 8)),
              testing::Each(Floats{1, 2, 3, 4, 10, -20, 30, 40}));
  EXPECT_EQ(Run(Program(Collective("all_to_all", "",
                                   "split_dimension = 0, concat_dimension = 0, split_count = 2,"))),
            (Both{{1, 2, 10, -20}, {3, 4, 30, 40}}));
  EXPECT_THAT(Run(Program(Collective("collective_broadcast"))), testing::Each(kFirst));
  constexpr char kPermute[] =
      R"(%y = "stablehlo.collective_permute"(%x) {source_target_pairs = dense<[$0]> : tensor<$1x2xi64>} : (!x) -> !y)";
  EXPECT_EQ(Run(Program(absl::Substitute(kPermute, "[0, 1], [1, 0]", 2))), (Both{kSecond, kFirst}));
  EXPECT_EQ(Run(Program(absl::Substitute(kPermute, "[1, 0]", 1))), (Both{kSecond, Floats(4)}));
}

TEST_P(Collectives, PermuteWithoutTheDevicesOfOtherChains) {
  if (GetParam().has_two_clients || tenon_device_count(clients_[0].get()) < 4)
    GTEST_SKIP() << "needs four devices in one process";
  const Executable permute = CompileFor(clients_[0], {0, 1, 2, 3},
                                        Program(R"(
      %y = "stablehlo.collective_permute"(%x) {source_target_pairs = dense<[[1, 0], [2, 2], [3, 1]]> : tensor<3x2xi64>} : (!x) -> !y)",
                                                1));
  EXPECT_EQ(Download(Launch(clients_[0], {{permute, 2, {12}}}, 1)[0]), Floats{12});
  Both results;
  for (const Buffer& result :
       Launch(clients_[0], {{permute, 0, {10}}, {permute, 1, {11}}, {permute, 3, {13}}}, 1))
    results.push_back(Download(result));
  EXPECT_EQ(results, (Both{{11}, {13}, {0}}));
}

TEST_P(Collectives, ThatDisagreeFailOnBothDevices) {
  const Buffer results[] = {Start(0, Program(kSum), kFirst, 1),
                            Start(1, Program(kSum, 5), Floats(5), 1)};
  for (const Buffer& result : results) {
    EXPECT_THAT([&] { Download(result); },
                testing::AllOf(FailsWith("disagree"), FailsWith("tensor<5xf32>")));
  }
  ExpectHealth();
}

TEST_P(Collectives, ThatDisagreeInBranchesFailOnBothDevices) {
  const std::string text = Program(absl::Substitute(R"(
      %first = "stablehlo.collective_broadcast"(%x) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (!x) -> !x
      %replica = stablehlo.replica_id : tensor<ui32>
      %branch = stablehlo.convert %replica : (tensor<ui32>) -> tensor<i32>
      %either = "stablehlo.case"(%branch) ({ $0 stablehlo.return %y : !y },
                                           { $1 stablehlo.return %y : !y }) : (tensor<i32>) -> !y
      %y = stablehlo.add %first, %either : !y)",
                                                    kSum, Collective("all_reduce", "maximum")));
  for (const Buffer& result : {Start(0, text, kFirst, 1), Start(1, text, kSecond, 1)}) {
    EXPECT_THAT(
        [&] { Download(result); },
        testing::AllOf(FailsWith("disagree"), FailsWith("by add"), FailsWith("by maximum")));
  }
  ExpectHealth();
}

TEST_P(Collectives, ThatWaitForAFailedReplicaGetItsError) {
  ExpectHealth();
  // NCCL does not notice that another process has aborted.
  if (GetParam().name == "NcclBetweenClients") Connect("2000");
  ExpectFailureToReachThePeer();
}

TEST_P(Collectives, ThatHaveYetToConnectDoNotWaitForAFailedReplica) {
  if (GetParam().name == "NcclBetweenClients") GTEST_SKIP() << "NCCL itself waits for the rank";
  Connect("2000000000");
  ExpectFailureToReachThePeer();
}

TEST_P(Collectives, ThatWaitForAnAbsentReplicaTimeOut) {
  Connect("2000");
  EXPECT_FAILS(Download(Start(0, Program(kSum), kFirst, 1)), TENON_DEADLINE_EXCEEDED,
               "did not arrive within 2000 ms");
  ExpectHealth();
}

TEST_P(Collectives, ThatWaitForAnAbsentReplicaCanBeCancelled) {
  ExpectHealth();
  const Buffer result = Start(0, Program(kSum), kFirst, 77);
  const Event done = Create(tenon_event_destroy, tenon_buffer_ready_event, result.get());
  EXPECT_FALSE(tenon_event_wait_for(done.get(), 100));
  tenon_event_cancel(done.get());
  ASSERT_TRUE(tenon_event_wait_for(done.get(), 10'000));
  EXPECT_FAILS(Download(result), TENON_CANCELLED, "cancelled");
}

// Runs whose first step is a callback, which waits until the gate opens.
class CollectivesBehindACallback : public Collectives {
 protected:
  using Pair = std::array<Buffer, 2>;

  void SetUp() override {
    Collectives::SetUp();
    Connect("2000");
  }
  void TearDown() override { gate_ = {}; }

  Pair StartBoth(const std::string& text, const TenonExecuteOptions& options) {
    return {Start(0, text, kFirst, ++run_id_, &options),
            Start(1, text, kSecond, run_id_, &options)};
  }

  Pair Stall() {
    const TenonExecuteOptions options = {
        .struct_size = sizeof options,
        .send = [](void* opened, int64_t, const TenonShape*, void* const*, size_t) -> TenonError* {
          static_cast<const std::shared_future<void>*>(opened)->wait();
          return nullptr;
        },
        .context = &opened_};
    return StartBoth(Program(kSend + kSum), options);
  }

  std::promise<void> gate_;
  std::shared_future<void> opened_ = gate_.get_future();
};

TEST_P(CollectivesBehindACallback, PassItOrFailUnlessTheyAreMeantToFollow) {
  ExpectHealth();
  const Pair stalled = Stall();
  const Pair apart =
      StartBoth(Program(kSum), {.struct_size = sizeof(TenonExecuteOptions), .effect_order = 1});
  const Pair following = StartBoth(Program(kSum), {.struct_size = sizeof(TenonExecuteOptions)});
  for (const Buffer& result : apart) {
    if (GetParam().has_two_clients) {
      EXPECT_FAILS(Download(result), TENON_DEADLINE_EXCEEDED, "a callback of an earlier run");
    } else {
      EXPECT_EQ(Download(result), kTotal);
    }
  }
  gate_.set_value();
  for (const Buffer& result : stalled) EXPECT_EQ(Download(result), kTotal);
  for (const Buffer& result : following) EXPECT_EQ(Download(result), kTotal);
}

const Transport kTransports[] = {
#ifdef TESTS_CUDA
    {"Nccl", {{"plugin", "cuda"}}},
    {"Copies", {{"plugin", "cuda"}, {"nccl", "off"}}},
#ifdef TESTS_NCCL
    {"NcclBetweenClients", {{"plugin", "cuda"}}, true},
#endif
#else
    {"SharedMemory", {{"plugin", "cpu"}, {"cpu_devices", "4"}}},
#ifdef TESTS_GLOO
    {"Gloo", {{"plugin", "cpu"}, {"cpu_devices", "2"}, {"gloo_address", "127.0.0.1"}}, true},
#endif
#endif
};

INSTANTIATE_TEST_SUITE_P(, Collectives, testing::ValuesIn(kTransports),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, CollectivesBehindACallback, testing::ValuesIn(kTransports),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tenon::replicas
