// What the command runs.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "conform/rules.h"

namespace tenon::test {

enum class Verdict : char { kPassed, kPassedByAccuracy, kFailed, kSkipped };

struct Outcome {
  Verdict verdict;
  std::string detail = {};
};

struct TestCase {
  std::string name;
  Rule rule;
  // Runs in a child process. An exception is a failure.
  std::function<Outcome()> run;
  bool forks = false;  // If so, no other case may have run in that process.
};

using TestCases = std::vector<TestCase>;

}  // namespace tenon::test
