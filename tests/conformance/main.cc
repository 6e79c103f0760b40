// Runs StableHLO's public test files on a plugin, with their inputs passed at run time.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <fstream>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "tests/conformance/corpus.h"
#include "tests/support/isolation.h"

namespace tenon::test {
namespace {

struct Flags {
  std::string corpus;
  DeviceOptions device;
  int stride = 1;
  int offset = 0;
  std::string filter;
  std::string expected_failures = TENON_EXPECTED_FAILURES;
  bool verbose = false;
};

std::set<std::string> ReadExpectedFailures(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::set<std::string> names;
  for (std::string line; std::getline(file, line);) {
    absl::StripAsciiWhitespace(&line);
    if (!line.empty() && line[0] != '#') names.insert(line);
  }
  return names;
}

std::vector<Outcome> RunCases(const std::vector<CorpusCase>& cases, const DeviceOptions& device) {
  const auto run = [&](int64_t i) {
    const Outcome outcome = RunCase(cases[i], device);
    return static_cast<char>(outcome.verdict) + outcome.detail;
  };
  std::vector<Outcome> outcomes;
  for (const absl::StatusOr<std::string>& text : RunIsolated(std::ssize(cases), run)) {
    outcomes.push_back(text.ok() ? Outcome{static_cast<Verdict>(text->front()), text->substr(1)}
                                 : Outcome{Verdict::kFailed, std::string(text.status().message())});
  }
  return outcomes;
}

// Returns how many cases did not go as the list of expected failures says.
int Run(const Flags& flags) {
  const std::set<std::string> listed = ReadExpectedFailures(flags.expected_failures);
  std::set<std::string> stale = listed;
  std::vector<CorpusCase> cases;
  int matching = 0;
  for (CorpusCase& test : ListCases(flags.corpus)) {
    stale.erase(test.name);
    if (absl::StrContains(test.name, flags.filter) && matching++ % flags.stride == flags.offset) {
      cases.push_back(std::move(test));
    }
  }
  if (cases.empty()) throw std::runtime_error("no case matches the filter");

  const std::vector<Outcome> outcomes = RunCases(cases, flags.device);
  std::map<Verdict, int> counts;
  int unlisted = 0;
  for (size_t i = 0; i < cases.size(); ++i) {
    const auto& [verdict, detail] = outcomes[i];
    ++counts[verdict];
    const bool is_listed = listed.contains(cases[i].name);
    const bool is_unlisted_failure = verdict == Verdict::kFailed && !is_listed;
    if (verdict != Verdict::kFailed && is_listed) stale.insert(cases[i].name);
    unlisted += is_unlisted_failure ? 1 : 0;
    if (is_unlisted_failure || (flags.verbose && verdict != Verdict::kPassed)) {
      constexpr const char* kLabels[] = {"passed", "passed by accuracy", "expected", "skipped"};
      std::printf("%s %s: %s\n",
                  is_unlisted_failure ? "FAILED" : kLabels[static_cast<int>(verdict)],
                  cases[i].name.c_str(), detail.c_str());
    }
  }
  for (const std::string& name : stale) {
    std::printf("STALE %s: listed in %s, but does not fail\n", name.c_str(),
                flags.expected_failures.c_str());
  }
  std::printf("%d of the passes are by the higher-precision rule; %d of the failures are listed\n",
              counts[Verdict::kPassedByAccuracy], counts[Verdict::kFailed] - unlisted);
  std::printf("%d passed, %d failed, %d skipped\n",
              counts[Verdict::kPassed] + counts[Verdict::kPassedByAccuracy],
              counts[Verdict::kFailed], counts[Verdict::kSkipped]);
  return unlisted + static_cast<int>(stale.size());
}

}  // namespace
}  // namespace tenon::test

int main(int argc, char** argv) try {
  tenon::test::Flags flags;
  CLI::App app("Runs StableHLO's public test files on a plugin.");
  app.add_option("corpus", flags.corpus, "The folder that holds testdata, interpret and bytecode")
      ->required();
  app.add_option("--plugin", flags.device.plugin, "A plugin's name or path");
  app.add_option("--stride", flags.stride, "Run every Nth case")->check(CLI::PositiveNumber);
  app.add_option("--offset", flags.offset, "Start at this case, which is below the stride");
  app.add_option("--filter", flags.filter, "Run the cases whose names contain this");
  app.add_option("--expected-failures", flags.expected_failures, "The list of expected failures");
  app.add_flag("--verbose", flags.verbose, "Describe every case that is not a plain pass");
  CLI11_PARSE(app, argc, argv);
  return tenon::test::Run(flags) == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "conformance: %s\n", error.what());
  return 2;
}
