// Long use holds the process's resources flat. TENON_TEST_COUNT sets the number of compilations,
// each of which runs a hundred times.
#include <gtest/gtest.h>
#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>

#include "tests/hostile/programs.h"
#include "tests/scratch_folder.h"

namespace tenon {
namespace {

constexpr int kThreads = 8;
constexpr int kRunsOfEach = 100;

struct Usage {
  static int64_t Entries(const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  }
  static int64_t HeapBytes() {
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
  }

  int64_t heap_bytes = HeapBytes();
  int64_t mappings = std::ranges::count(ContentOf("/proc/self/maps"), '\n');
  int64_t threads = Entries("/proc/self/task");
  int64_t descriptors = Entries("/proc/self/fd");
};

void CompileAndRun(const Client& client, int offset) {
  const Executable adder(client, Adder(offset));
  Buffer sum = Scalar(client, 0);
  for (int run = 0; run < kRunsOfEach; ++run) sum = adder.Start({sum})[0];
  EXPECT_EQ(sum.ToHost<int32_t>()[0], kRunsOfEach * offset);
  if (offset % 20 != 0) return;
  const Executable doubler(client, Doubler(offset));
  EXPECT_EQ(doubler.Run({Filled(client, 1)})[0].ToHost<float>()[0], 8 + offset);
}

TEST(Soak, HoldsMemoryMappingsThreadsAndDescriptorsFlat) {
  const char* wanted = std::getenv("TENON_TEST_COUNT");
  const int count = wanted != nullptr ? std::stoi(wanted) : 400;
  const ScratchFolder cache;
  const Client client({{"cache", cache.path().c_str()},
                       {"cache_min_ms", "0"},
                       {"cache_disk_size", "300000"},
                       {"cache_size", "300000"}});
  std::atomic<int> next = 1;
  const auto use = [&](int compilations) {
    InThreads(kThreads, [&](int) {
      for (int i = 0; i < compilations / kThreads; ++i) CompileAndRun(client, next++);
    });
  };
  use(400);  // Fills the caches.
  const Usage before;
  use(count);
  EXPECT_TRUE(Eventually([&] { return Usage().threads <= before.threads; }));
  const Usage after;
  for (const Usage& usage : {before, after}) {
    std::cout << usage.heap_bytes << " bytes of heap, " << usage.mappings << " mappings, "
              << usage.threads << " threads, " << usage.descriptors << " descriptors\n";
  }
  EXPECT_LT(after.heap_bytes, before.heap_bytes + (4 << 20));
  EXPECT_LT(after.mappings, before.mappings + 64);
  EXPECT_EQ(after.descriptors, before.descriptors);
}

}  // namespace
}  // namespace tenon
