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
  // Runs in a process of its own. An exception is a failure.
  std::function<Outcome()> run;
};

using TestCases = std::vector<TestCase>;

}  // namespace tenon::test
