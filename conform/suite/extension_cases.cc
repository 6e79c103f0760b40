// The extensions that a plugin offers. claim_cases.cc has the ops that it claims.
#include <atomic>
#include <bit>
#include <condition_variable>
#include <future>
#include <map>
#include <thread>

#include "c_api/tenon_claims.h"
#include "c_api/tenon_collectives.h"
#include "c_api/tenon_standalone.h"
#include "conform/programs/client.h"
#include "conform/suite/suite.h"
#include "core/runtime/sized_struct.h"

namespace tenon::test {
namespace {

const void* Find(const Device& device, const char* name) {
  const auto find = device.plugin().extension;
  return find != nullptr ? find(device.backend(), name) : nullptr;
}

// Core would pass over an extension that is not whole.
template <typename Extension, typename... Functions>
Extension Offered(const Device& device, const char* name, Functions... required) {
  const auto* found = static_cast<const Extension*>(Find(device, name));
  if (found == nullptr) throw Skip("it is not offered");
  const Extension extension = Widened(found);
  Require(((extension.*required != nullptr) && ...),
          "it lacks a function within its struct_size of ", found->struct_size);
  return extension;
}

void CheckHostMemory(Device& device) {
  using Extension = TenonHostMemoryExtension;
  const auto& extension = Offered<Extension>(device, TENON_EXTENSION_HOST_MEMORY,
                                             &Extension::address, &Extension::wrap);
  // Its start is aligned to an element and no more.
  Ints host = Counting(9);
  TenonBinding lent = {.size = 32};
  ThrowIf(extension.wrap(device.backend(), 0, &host[1], lent.size, &lent.memory));
  Require(extension.address(device.backend(), lent.memory) == &host[1], "wrap made a copy");
  const TenonBinding own = device.Allocate(32);
  device.Execute(device.Compile({Increment(device)}).code, {TENON_COMMAND_DISPATCH, 0, 8},
                 {lent, own});
  device.Free(lent.memory);
  const auto* seen = static_cast<const int32_t*>(extension.address(device.backend(), own.memory));
  RequireEqual(Ints(seen, seen + 8), Counting(8, 2), "a result, read at its address");
  RequireEqual(host, Counting(9), "the bytes that were lent");
}

// A kernel that reads the flag only once never ends, which fails the case by its time limit.
void CheckPoll(Device& device) {
  if (device.description().can_poll == 0) throw Skip("the description lacks can_poll");
  using Extension = TenonHostMemoryExtension;
  const auto& extension = Offered<Extension>(device, TENON_EXTENSION_HOST_MEMORY, &Extension::wrap);
  std::atomic<uint32_t> flag = 0;
  TenonBinding lent = {.size = sizeof flag};
  ThrowIf(extension.wrap(device.backend(), 0, &flag, lent.size, &lent.memory));
  const TenonBinding seen = device.Upload(Ints{0});
  const auto wait_for_flag = [](Code& code) {
    const Reg last = code.Variable(code.Int(0, ElementType::kU32));
    code.Loop([&] {
      code.Set(last, code.Poll(code.Binding(0)));
      code.BreakIf(Ne(code.Get(last), 0));
    });
    code.Store(code.Binding(1), code.Int(0), code.Get(last));
  };
  const std::string code = device.Compile({device.Kernel(2, wait_for_flag)}).code;
  const std::jthread setter([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    flag = 7;
  });
  device.Execute(code, {TENON_COMMAND_DISPATCH, 0, 1}, {lent, seen});
  device.Free(lent.memory);
  RequireEqual(device.Download<Ints>(seen), {7}, "the flag");
}

// The factors are small enough to be exact, apart from one lane of integers with all extremes.
void CheckDot(Device& device, TenonDotKind kind) {
  if ((device.description().dot_kinds >> kind & 1) == 0) throw Skip("dot_kinds lacks it");
  const int lanes = device.description().vector_bytes / 4;
  const int bits = kind == TENON_DOT_U8_I8 ? 8 : 16;
  const bool is_float = kind == TENON_DOT_BF16;
  const auto encode = [&](int32_t value) {
    return is_float ? std::bit_cast<uint32_t>(static_cast<float>(value))
                    : static_cast<uint32_t>(value);
  };
  const auto field = [&](int32_t value) {
    return encode(value) >> (is_float ? 16 : 0) & ((1U << bits) - 1);
  };
  std::vector<uint32_t> a(lanes), b(lanes), totals(lanes), expected(lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    int64_t sum = 1000 * lane - 7;
    totals[lane] = encode(static_cast<int32_t>(sum));
    for (int i = 0; i < 32 / bits; ++i) {
      const bool is_extreme = lane == 1 && !is_float;
      const int32_t lowest = -(1 << (bits - 1));
      const int32_t x = is_extreme ? (bits == 8 ? 255 : lowest) : lane + 3 * i + 1;
      const int32_t y = is_extreme ? lowest : 5 * i - lane;
      a[lane] |= field(x) << bits * i;
      b[lane] |= field(y) << bits * i;
      sum += int64_t{x} * y;
    }
    expected[lane] = encode(static_cast<int32_t>(sum));
  }
  const auto add_products = [&](Code& code) {
    const auto load = [&](int binding, ElementType type) {
      return code.Load(type, code.Binding(binding), code.Int(0), lanes);
    };
    code.Store(code.Binding(0), code.Int(0),
               code.Dot(kind, load(0, is_float ? ElementType::kF32 : ElementType::kI32),
                        load(1, ElementType::kU32), load(2, ElementType::kU32)));
  };
  const TenonBinding result = device.Upload(totals);
  device.Execute(device.Compile({device.Kernel(3, add_products)}).code,
                 {TENON_COMMAND_DISPATCH, 0, 1}, {result, device.Upload(a), device.Upload(b)});
  RequireEqual(device.Download<std::vector<uint32_t>>(result), expected, "the totals' bits");
}

void CheckTrim(Device& device) {
  if (device.plugin().trim == nullptr) throw Skip("the table has no trim");
  const Ints values = Counting(1 << 20);
  const TenonBinding kept = device.Upload(values);
  device.Free(device.Upload(values).memory);
  device.plugin().trim(device.backend(), 0);
  RequireEqual(device.Download<Ints>(device.Upload(values)), values, "new memory");
  RequireEqual(device.Download<Ints>(kept), values, "memory that was in use");
}

void CheckPeerCopy(Device& device) {
  using Extension = TenonPeerCopyExtension;
  const auto& extension = Offered<Extension>(device, TENON_EXTENSION_PEER_COPY, &Extension::copy);
  const TenonPlugin& plugin = device.plugin();
  for (const int32_t peer : {0, plugin.device_count(device.backend()) - 1}) {
    const TenonBinding whole = device.Upload(Counting(6));
    const TenonBinding from = {whole.memory, 4, 8};
    const TenonBinding back = {whole.memory, 12, 8};
    TenonBinding there = {.size = 8};
    ThrowIf(plugin.allocate(device.backend(), peer, there.size, &there.memory));
    TenonFence* done = nullptr;
    ThrowIf(extension.copy(device.backend(), 0, &from, peer, &there, &done));
    device.Wait(std::exchange(done, nullptr));
    ThrowIf(extension.copy(device.backend(), peer, &there, 0, &back, &done));
    device.Wait(done);
    device.Free(there.memory);
    RequireEqual(device.Download<Ints>(whole), {0, 1, 2, 1, 2, 5},
                 absl::StrCat("by way of device ", peer));
  }
}

void CheckClaims(Device& device) {
  using Extension = TenonClaimsExtension;
  const auto& extension =
      Offered<Extension>(device, TENON_EXTENSION_CLAIMS, &Extension::library, &Extension::claim);
  for (int op = 0; op <= TENON_CLAIM_CALL; ++op) {
    Require((extension.ops >> op & 1) == 0 || extension.library(device.backend(), op) != nullptr,
            "library is null for op ", op);
  }
  const TenonClaim unknown = {.struct_size = sizeof unknown,
                              .op = 63,
                              .type = TENON_TYPE_F32,
                              .batch = 1,
                              .rows = 8,
                              .columns = 8};
  TenonClaimTerms terms = {sizeof terms};
  TenonError* refusal =
      extension.claim(device.backend(), device.description().target, &unknown, &terms);
  Require(!MessageOf(refusal).empty(), "it claims an op that does not exist");
}

constexpr char kCollectives[] = R"(
  func.func @main(%x: tensor<2xi32>) -> (tensor<2xi32>, tensor<4xi32>, tensor<2xi32>) {
    %sum = "stablehlo.all_reduce"(%x) ({
      ^bb0(%a: tensor<i32>, %b: tensor<i32>):
        %c = stablehlo.add %a, %b : tensor<i32>
        stablehlo.return %c : tensor<i32>
    }) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<2xi32>) -> tensor<2xi32>
    %all = "stablehlo.all_gather"(%x) {all_gather_dim = 0 : i64,
      replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<2xi32>) -> tensor<4xi32>
    %other = "stablehlo.collective_permute"(%x) {
      source_target_pairs = dense<[[0, 1], [1, 0]]> : tensor<2x2xi64>
    } : (tensor<2xi32>) -> tensor<2xi32>
    return %sum, %all, %other : tensor<2xi32>, tensor<4xi32>, tensor<2xi32>
  })";

void CheckCollectives(Device& device, const std::string& plugin) {
  using Extension = TenonCollectivesExtension;
  Offered<Extension>(device, TENON_EXTENSION_COLLECTIVES, &Extension::connect, &Extension::run,
                     &Extension::disconnect);
  const Shape pair = {ElementType::kI32, {2}};
  const absl::StatusOr<Literals> results =
      RunOnDevices({plugin}, {.replicas = 2,
                              .programs = {kCollectives, kCollectives},
                              .arguments = {Literal::FromInts(pair, Longs{1, 2}),
                                            Literal::FromInts(pair, Longs{10, 20})}});
  if (absl::IsOutOfRange(results.status())) throw Skip("there is only one device");
  Require(results.ok(), results.status().message());
  Longs all;
  for (const Literal& result : *results) {
    for (int64_t i = 0; i < result.shape().elements(); ++i) all.push_back(result.IntAt(i));
  }
  RequireEqual(all, {11, 22, 1, 2, 10, 20, 10, 20, 11, 22, 1, 2, 10, 20, 1, 2},
               "the results of both devices");
}

// What core would lend to two ranks of one process. Its keys last as long as it does.
struct Peers {
  static Peers& Of(void* context) { return *static_cast<Peers*>(context); }

  static int32_t Put(void* context, const char* key, const void* value, size_t size) {
    const std::lock_guard lock(Of(context).mutex);
    Of(context).store[key].assign(static_cast<const char*>(value), size);
    Of(context).has_key.notify_all();
    return 1;
  }

  static const void* Get(void* context, const char* key, size_t* size) {
    Peers& self = Of(context);
    std::unique_lock lock(self.mutex);
    self.has_key.wait(lock, [&] { return self.store.contains(key); });
    *size = self.store[key].size();
    return self.store[key].data();
  }

  std::mutex mutex;
  std::condition_variable has_key;
  std::map<std::string, std::string> store;
  std::atomic<bool> should_stop = false;
  std::atomic<bool> was_warned = false;
  const TenonPeers view = {
      sizeof view,
      this,
      [](void* context) -> int32_t { return Of(context).should_stop; },
      INT32_MAX,
      Put,
      Get,
      [](void* context, TenonError* cause) { Of(context).was_warned = !MessageOf(cause).empty(); }};
};

// Rank 1 never takes part. A plugin that does not abort it fails the case by its time limit.
void CheckAbort(Device& device) {
  using Extension = TenonCollectivesExtension;
  const auto extension =
      Offered<Extension>(device, TENON_EXTENSION_COLLECTIVES, &Extension::connect);
  if (extension.enqueue == nullptr) throw Skip("the extension has no enqueue");
  if (device.plugin().device_count(device.backend()) < 2) throw Skip("there is only one device");
  Peers peers;
  std::array<TenonCommunicator*, 2> ranks = {};
  const auto connect = [&](int32_t rank) {
    ThrowIf(extension.connect(device.backend(), rank, rank, 2, &peers.view, &ranks[rank]));
  };
  std::future<void> second = std::async(std::launch::async, connect, 1);
  connect(0);
  second.get();
  const TenonCollective gather = {.struct_size = sizeof gather,
                                  .kind = TENON_COLLECTIVE_ALL_GATHER,
                                  .source = device.Upload(Counting(4)),
                                  .destination = device.Allocate(32)};
  const std::jthread stopper([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    peers.should_stop = true;
  });
  TenonFence* done = nullptr;
  MessageOf(extension.enqueue(device.backend(), ranks[0], &gather, &peers.view, &done));
  if (done != nullptr) MessageOf(device.plugin().wait(device.backend(), done));
  Require(peers.was_warned, "it ended the collective without will_abort");
  for (TenonCommunicator* rank : ranks) extension.disconnect(device.backend(), rank);
  const TenonBinding next = device.Allocate(16);
  device.Execute(device.Compile({Increment(device)}).code, {TENON_COMMAND_DISPATCH, 0, 4},
                 {gather.source, next});
  RequireEqual(device.Download<Ints>(next), Counting(4, 1), "a kernel after the abort");
}

}  // namespace

void AddExtensionCases(Suite& suite) {
  suite.AddRule(Rule::kExtensions, "unknown", [](Device& device) {
    Require(Find(device, "no such extension") == nullptr, "an unknown name gets a table");
  });
  suite.AddRule(Rule::kExtensions, "host_memory", CheckHostMemory);
  suite.Add("opcode/poll", Rule::kOpcodes, CheckPoll);
  for (const auto& [name, kind] :
       {std::pair("i16", TENON_DOT_I16), std::pair("u8_i8", TENON_DOT_U8_I8),
        std::pair("bf16", TENON_DOT_BF16)}) {
    suite.Add(std::string("opcode/dot/") + name, Rule::kOpcodes,
              [kind = kind](Device& device) { CheckDot(device, kind); });
  }
  suite.AddRule(Rule::kAllocation, "trim", CheckTrim);
  suite.AddRule(Rule::kExtensions, "peer_copy", CheckPeerCopy);
  suite.AddRule(Rule::kExtensions, "claims", CheckClaims);
  suite.AddRule(Rule::kExtensions, "collectives",
                [plugin = suite.plugin](Device& device) { CheckCollectives(device, plugin); });
  suite.AddRule(Rule::kExtensions, "collectives_abort", CheckAbort);
  suite.AddRule(Rule::kExtensions, "standalone", [](Device& device) {
    Offered<TenonStandaloneExtension>(device, TENON_EXTENSION_STANDALONE,
                                      &TenonStandaloneExtension::compile);
  });
}

}  // namespace tenon::test
