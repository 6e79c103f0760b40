#include <gtest/gtest.h>

#include <atomic>
#include <set>
#include <thread>

#include "core/cache/compilation_cache.h"
#include "core/ir/location.h"

namespace tenon {
namespace {

using Compiled = CompilationCache::Compiled;

CompilationCache::Found Get(CompilationCache& cache, uint64_t key, int64_t constant_bytes = 0) {
  const auto compile = [&] { return Compiled{std::make_shared<int>(), 10, constant_bytes}; };
  return cache.GetOrCompile({{0, key}}, compile).value();
}

TEST(Cache, EvictsTheLeastRecentlyUsed) {
  CompilationCache cache(20);
  EXPECT_FALSE(Get(cache, 1).hit);
  EXPECT_FALSE(Get(cache, 2).hit);
  EXPECT_TRUE(Get(cache, 1).hit);
  EXPECT_FALSE(Get(cache, 3).hit);
  EXPECT_TRUE(Get(cache, 1).hit);
  EXPECT_FALSE(Get(cache, 2).hit);
}

TEST(Cache, FindsWhatIsInUseButDoesNotKeepLargeConstants) {
  CompilationCache cache(100);
  auto held = Get(cache, 1, CompilationCache::kMaxKeptConstantBytes + 1).value;
  for (int key = 2; key < 100; ++key) Get(cache, key);
  EXPECT_EQ(Get(cache, 1).value, held);
  const std::weak_ptr<const void> watched = held;
  held.reset();
  EXPECT_TRUE(watched.expired());
}

TEST(Cache, ConcurrentRequestsCompileOnce) {
  constexpr int kThreads = 4;
  CompilationCache cache(100);
  std::atomic<int> started = 0, compilations = 0;
  const auto request = [&] {
    ++started;
    EXPECT_TRUE(cache
                    .GetOrCompile({},
                                  [&] {
                                    ++compilations;
                                    while (started < kThreads) std::this_thread::yield();
                                    return Compiled{std::make_shared<int>()};
                                  })
                    .ok());
  };
  std::vector<std::jthread> threads;
  for (int i = 0; i < kThreads; ++i) threads.emplace_back(request);
  threads.clear();
  EXPECT_EQ(compilations, 1);
}

TEST(Cache, FailuresAreNotKept) {
  CompilationCache cache(100);
  EXPECT_FALSE(cache.GetOrCompile({}, [] { return InvalidArgument("no"); }).ok());
  EXPECT_THROW(cache.GetOrCompile({}, []() -> Compiled { throw std::bad_alloc(); }).IgnoreError(),
               std::bad_alloc);
  EXPECT_FALSE(Get(cache, 0).hit);
}

// A program that calls a function that returns a constant.
struct Sample {
  double value = 1;
  std::string name = "f";
  Port result = {{ElementType::kF32, {2, 2}}};
  PassOptions options;
  TenonDeviceDescription target = {};

  Region GraphOf(Op op) const {
    auto graph = std::make_shared<Graph>();
    op.shapes = {{ElementType::kF32, {2, 2}}};
    op.location = LocationAt(name + ".py:1:1");
    graph->results = {graph->ops.emplace_back(graph->arena.Make(std::move(op)))->result()};
    return graph;
  }

  std::string Key() const {
    const Literal constant = Literal::Splat({ElementType::kF32, {2, 2}}, value);
    const Region callee = GraphOf({.attrs = {{Attr::kValue, constant}}});
    const Region main =
        GraphOf({.opcode = Opcode::kCall, .attrs = {{Attr::kName, name}}, .regions = {callee}});
    return FingerprintOf(FingerprintOf({name, main, {{}, {result}}}), options, target).ToHex();
  }
};

TEST(Fingerprint, IgnoresNamesAndLocations) {
  Sample renamed = {.name = "g"};
  renamed.result.name = "loss";
  EXPECT_EQ(renamed.Key(), Sample().Key());
}

TEST(Fingerprint, ChangesWithAllThatDecidesTheCode) {
  std::vector<Sample> samples(10);
  samples[1].value = 0.0;
  samples[2].value = -0.0;
  samples[3].result.shape.minor_to_major = {0, 1};
  samples[4].result.donated = true;
  samples[5].options.fast_math = true;
  samples[6].options.disabled_passes = {"fuse"};
  samples[7].target.fingerprint[0] = 'x';
  samples[8].target.parallel_units = 2;
  samples[9].options.allow_tf32 = true;
  std::set<std::string> keys;
  for (const Sample& sample : samples) keys.insert(sample.Key());
  EXPECT_EQ(keys.size(), samples.size());
}

}  // namespace
}  // namespace tenon
