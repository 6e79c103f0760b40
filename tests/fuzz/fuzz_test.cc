// A quick stand-in for the fuzzers, which also keeps their seeds valid.
#include <gtest/gtest.h>

#include <random>

#include "tests/fuzz/targets/targets.h"

namespace tenon::fuzz {
namespace {

TEST(Readers, TakeTheirSeedsAndSurviveDamageToThem) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): tests must repeat.
  for (const Target& target : Targets()) {
    SCOPED_TRACE(target.name);
    for (const std::string& seed : target.seeds()) {
      EXPECT_TRUE(target.read(seed)) << seed.substr(0, 80);
      int refused = 0;
      for (int i = 0; i < 100; ++i) {
        std::string damaged = seed;
        damaged[random() % seed.size()] = static_cast<char>(random());
        if (i % 4 == 0) damaged.resize(random() % seed.size());
        refused += target.read(damaged) ? 0 : 1;
      }
      EXPECT_GT(refused, 0);
    }
  }
}

}  // namespace
}  // namespace tenon::fuzz
