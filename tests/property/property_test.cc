// Random programs, compiled and run through the C API. To run more, or one again:
//   TENON_TEST_SEED=1 TENON_TEST_COUNT=20000 TENON_PLUGIN=cpu property_test
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "conform/direct/device.h"
#include "conform/isolation.h"
#include "conform/programs/client.h"
#include "conform/random/case.h"

namespace tenon::test {
namespace {

constexpr int kMaxShrunkFailures = 4;
constexpr int64_t kSeedsPerReport = 200;

std::string Setting(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

std::string Plugin() { return Setting("TENON_PLUGIN", "cpu"); }

// Shrinks only the first few failures, which `failures` counts.
void ExpectForSeeds(int64_t first, int64_t count, const CaseOptions& options,
                    const Property& property, int& failures) {
  const auto check = [&](int64_t i) {
    const absl::StatusOr<Case> test = RandomCase(first + i, options);
    return test.ok() ? property(*test) : test.status().ToString();
  };
  const int jobs = std::max(1, std::stoi(Setting("TENON_TEST_JOBS", "2")));
  const auto outcomes =
      RunIsolated(count, check,
                  {.jobs = jobs,
                   .batch = std::max(1, std::stoi(Setting("TENON_TEST_BATCH", "1"))),
                   .on_start = [] { KeepDeviceOpen(Plugin()); },
                   .is_failure = [](const std::string& complaint) { return !complaint.empty(); }});
  for (int64_t i = 0; i < count; ++i) {
    if (outcomes[i].ok() && outcomes[i]->empty()) continue;
    ADD_FAILURE() << "Seed " << first + i << ": "
                  << outcomes[i].value_or(outcomes[i].status().ToString());
    if (++failures > kMaxShrunkFailures) continue;
    const absl::StatusOr<Case> test = RandomCase(first + i, options);
    if (test.ok()) std::cout << "Shrunk: " << ShrinkAndDescribe(*test, property) << std::flush;
  }
}

void ExpectForAllSeeds(int default_count, const CaseOptions& options, const Property& property) {
  const int64_t first = std::stoll(Setting("TENON_TEST_SEED", "0"));
  const int64_t count = std::stoll(Setting("TENON_TEST_COUNT", absl::StrCat(default_count)));
  int failures = 0;
  for (int64_t done = 0; done < count; done += kSeedsPerReport) {
    if (done > 0) std::cout << done << " programs run, " << failures << " failed\n" << std::flush;
    ExpectForSeeds(first + done, std::min(kSeedsPerReport, count - done), options, property,
                   failures);
  }
}

TEST(RandomPrograms, MatchTheReference) {
  ExpectForAllSeeds(150, {.max_elements = 150000},
                    [](const Case& test) { return CompareWithReference(test, Plugin()); });
}

TEST(RandomPrograms, StaySmallWhereAGatherHasEmptySlices) {
  const absl::StatusOr<Case> test = RandomCase(117549, {.max_elements = 150000});
  ASSERT_TRUE(test.ok()) << test.status();
  for (const auto& op : test->program.main->ops) {
    for (const Shape& shape : op->shapes) EXPECT_LE(shape.elements(), 2500000) << Describe(*op);
  }
}

TEST(TinyKernels, ReadNothingPastTheScalarThatTheySelect) {
  const auto scalar = [](double value) { return Literal::Splat({ElementType::kF32, {}}, value); };
  const absl::StatusOr<Literals> results = RunOnDevice({}, R"(
    func.func @main(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<f32>) -> tensor<f32> {
      %differ = stablehlo.compare NE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %chosen = stablehlo.select %differ, %c, %b : tensor<i1>, tensor<f32>
      return %chosen : tensor<f32>
    })",
                                                       {scalar(1), scalar(2), scalar(3)});
  ASSERT_TRUE(results.ok()) << results.status();
  EXPECT_EQ(results->front().DoubleAt(0), 3);
}

TEST(RandomPrograms, MatchTheReferenceOnTheSamplePlugin) {
  ExpectForAllSeeds(60, {.max_elements = 2000},
                    [](const Case& test) { return CompareWithReference(test, "sample"); });
}

TEST(RandomPrograms, MatchTheReferenceWithNarrowVectors) {
  ExpectForAllSeeds(30, {.max_elements = 150000},
                    [](const Case& test) { return CompareWithReference(test, VECTOR16_PLUGIN); });
}

TEST(RandomPrograms, MatchTheReferenceWithWideVectors) {
  ExpectForAllSeeds(30, {.max_elements = 150000},
                    [](const Case& test) { return CompareWithReference(test, VECTOR64_PLUGIN); });
}

TEST(RandomPrograms, MatchTheReferenceWithoutF64) {
  ExpectForAllSeeds(12, {.max_elements = 5000},
                    [](const Case& test) { return CompareWithReference(test, VECTOR32_PLUGIN); });
}

// Each case runs in a process of its own, whose environment it may change.
TEST(RandomPrograms, MatchTheReferenceWithEachStrategyForced) {
  for (const char* strategy :
       {"tiled", "reduction", "few-rows", "insertion-sort", "merge-sort", "radix-sort",
        "sorting-network", "scatter-in-blocks", "winograd", "depthwise"}) {
    SCOPED_TRACE(strategy);
    ExpectForAllSeeds(40, {.max_elements = 20000}, [&](const Case& test) {
      setenv("TENON_TUNING", absl::StrCat("strategy=", strategy).c_str(), /*replace=*/1);
      return CompareWithReference(test, Plugin());
    });
  }
}

TEST(RandomPrograms, GiveTheSameBitsAtAnyThreadCount) {
  ExpectForAllSeeds(25, {.max_elements = 150000, .sums_are_exact = false},
                    [](const Case& test) { return CompareThreadCounts(test, Plugin()); });
}

}  // namespace
}  // namespace tenon::test
