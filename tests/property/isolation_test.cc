#include "conform/isolation.h"

#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>

namespace tenon::test {
namespace {

TEST(Isolation, CasesShareAProcessUntilOneFails) {
  int earlier = -100;  // Cases that this process has run.
  const auto work = [&](int64_t index) -> std::string {
    if (index == 2) std::raise(SIGKILL);
    if (index == 4) std::_Exit(0);
    return index == 6 ? "failed" : std::to_string(earlier++);
  };
  std::string outcomes;
  for (const ProcessOutput& outcome :
       RunIsolated(12, work,
                   {.jobs = 1,
                    .batch = 10,
                    .on_start = [&] { earlier = 0; },
                    .is_failure = [](const std::string& text) { return text == "failed"; }})) {
    outcomes += outcome.value_or(std::string(outcome.status().message())) + ";";
  }
  EXPECT_EQ(outcomes, "0;1;crashed: Killed;0;exited with status 0;0;failed;0;1;2;0;1;");
}

}  // namespace
}  // namespace tenon::test
