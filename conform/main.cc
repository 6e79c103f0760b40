// `tenon conform`: checks a plugin against the rules of docs/plugins.md.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "absl/strings/match.h"
#include "conform/corpus/corpus.h"
#include "conform/isolation.h"
#include "conform/report.h"
#include "conform/suite/suite.h"
#include "core/runtime/plugins/discovery.h"
#include "core/runtime/process_limits.h"
#include "tools/files.h"

namespace tenon::test {
namespace {

constexpr int kBroken = 1;
constexpr int kUnusable = 2;
constexpr int kMostDefaultJobs = 8;

struct Flags {
  std::string plugin = "cpu";
  std::vector<std::string> paths;
  std::vector<std::string> filters;
  size_t stride = 1;
  size_t offset = 0;
  IsolationOptions isolation = {.jobs = std::min(AvailableProcessors(), kMostDefaultJobs)};
  std::string junit;
  bool thorough = false;
  bool list = false;
  bool verbose = false;
};

// A case's rule, its verdict and the detail, for the trip from its process to this one.
std::string RunAndEncode(const TestCase& test) {
  const auto encode = [](Rule rule, const Outcome& outcome) {
    return std::string{static_cast<char>(rule), static_cast<char>(outcome.verdict)} +
           outcome.detail;
  };
  try {
    return encode(test.rule, test.run());
  } catch (const Skip& skip) {
    return encode(test.rule, {Verdict::kSkipped, skip.what()});
  } catch (const Violation& violation) {
    return encode(violation.rule, {Verdict::kFailed, violation.what()});
  } catch (const std::exception& error) {
    return encode(test.rule, {Verdict::kFailed, error.what()});
  }
}

std::pair<Rule, Outcome> Decode(const TestCase& test, const ProcessOutput& text) {
  if (!text.ok()) return {test.rule, {Verdict::kFailed, std::string(text.status().message())}};
  return {static_cast<Rule>((*text)[0]), {static_cast<Verdict>((*text)[1]), text->substr(2)}};
}

// This process never opens the plugin. Returns what `ask` gives in another, or throws a Violation.
std::string AskElsewhere(const Flags& flags, Rule rule, const std::function<std::string()>& ask) {
  const TestCase test = {"", rule, [&] { return Outcome{Verdict::kPassed, ask()}; }};
  const auto [broken, outcome] =
      Decode(test, RunIsolated(1, [&](int64_t) { return RunAndEncode(test); }, flags.isolation)[0]);
  if (outcome.verdict != Verdict::kPassed) throw Violation(broken, outcome.detail);
  return outcome.detail;
}

std::string PathOf(const Flags& flags) {
  if (IsPluginPath(flags.plugin)) return flags.plugin;
  return AskElsewhere(flags, Rule::kBackends, [&] {
    const absl::StatusOr<std::string> path = FindPlugin(flags.plugin);
    Require(path.ok(), path.status().message());
    return *path;
  });
}

TenonDeviceDescription Describe(const Flags& flags, const std::string& path) {
  TenonDeviceDescription description;
  const std::string bytes = AskElsewhere(flags, Rule::kBackends, [&] {
    const Device device(path);
    const auto why = device.plugin().why_no_devices;
    const char* reason = !device.is_present() && why != nullptr ? why(device.backend()) : nullptr;
    Require(device.is_present(), "it has no devices", reason ? ": " : "", reason ? reason : "");
    return std::string(reinterpret_cast<const char*>(&device.description()), sizeof description);
  });
  std::memcpy(&description, bytes.data(), sizeof description);
  return description;
}

TestCases AllCases(const Flags& flags, const std::string& path) {
  Suite suite = {path, Describe(flags, path), flags.thorough};
  for (const std::string& files : flags.paths) {
    std::ranges::move(CorpusCases(files, {path}), std::back_inserter(suite.cases));
  }
  if (!flags.paths.empty()) return suite.cases;
  for (const auto add :
       {AddSetupCases, AddWorkCases, AddExtensionCases, AddControlCases, AddLaneCases,
        AddArithmeticCases, AddGroupCases, AddMatrixCases, AddClaimCases, AddOpCases}) {
    add(suite);
  }
  return suite.cases;
}

TestCases Choose(const Flags& flags, TestCases cases) {
  TestCases chosen;
  size_t matching = 0;
  for (TestCase& test : cases) {
    const auto matches = [&](const std::string& text) {
      return absl::StrContains(test.name, text);
    };
    if (!flags.filters.empty() && std::ranges::none_of(flags.filters, matches)) continue;
    if (matching++ % flags.stride == flags.offset) chosen.push_back(std::move(test));
  }
  Require(!chosen.empty(), "--filter, --stride and --offset leave no case");
  return chosen;
}

void RunInBatches(std::span<const TestCase> cases, IsolationOptions options, Report& report) {
  options.on_end = [&](int64_t i, const ProcessOutput& text) {
    const auto [rule, outcome] = Decode(cases[i], text);
    report.Add(cases[i].name, rule, outcome);
  };
  options.is_failure = [&](const std::string& text) {
    return Decode(cases[0], text).second.verdict == Verdict::kFailed;
  };
  RunIsolated(std::ssize(cases), [&](int64_t i) { return RunAndEncode(cases[i]); }, options);
}

Report RunCases(const Flags& flags, const std::string& path, TestCases cases) {
  Report report(cases.size(), flags.verbose);
  IsolationOptions options = flags.isolation;
  options.on_start = [&] { KeepDeviceOpen(path); };
  const auto alone = std::ranges::stable_partition(cases, std::not_fn(&TestCase::forks));
  RunInBatches({cases.begin(), alone.begin()}, options, report);
  options.batch = 1;
  RunInBatches(alone, options, report);
  return report;
}

// So that a wrong path shows before the cases have run.
void RequireWritable(const std::string& path) {
  Require(!std::filesystem::is_directory(path), "cannot write ", path, ": it is a folder");
  const std::string folder = std::filesystem::absolute(path).replace_filename(".");
  const bool may_write = access(path.c_str(), W_OK) == 0 || access(folder.c_str(), W_OK) == 0;
  Require(may_write, "cannot write ", path, ": ", std::strerror(errno));
}

int Run(const Flags& flags) {
  const std::string path = PathOf(flags);
  TestCases cases;
  try {
    cases = Choose(flags, AllCases(flags, path));
  } catch (const Violation& violation) {
    if (flags.list) throw;
    // Nothing else can run, and this is reported like any other failure.
    cases = {{"open", violation.rule, [=] { return Outcome{Verdict::kFailed, violation.what()}; }}};
  }
  if (flags.list) {
    for (const TestCase& test : cases) std::puts(test.name.c_str());
    return 0;
  }
  if (!flags.junit.empty()) RequireWritable(flags.junit);
  std::printf("Checking %s\n", path.c_str());
  const Report report = RunCases(flags, path, std::move(cases));
  report.PrintSummary();
  std::fflush(stdout);  // The file may be this very stream.
  if (!flags.junit.empty()) tools::WriteFileAtomically(flags.junit, {report.JUnit(flags.plugin)});
  return report.Count(Verdict::kFailed) == 0 ? 0 : kBroken;
}

int Main(int argc, char** argv) {
  Flags flags;
  if (const char* plugin = Options().Find("plugin")) flags.plugin = plugin;
  CLI::App app("Checks a plugin against the rules of the plugin guide.", "tenon conform");
  app.add_option("files", flags.paths, "StableHLO test files, or folders of them, to run instead");
  app.add_option("--plugin", flags.plugin,
                 "A plugin's name or path (default: TENON_PLUGIN, or cpu)");
  app.add_flag("--thorough", flags.thorough, "Every lane count, and every type of every op");
  app.add_option("--filter", flags.filters,
                 "Run the cases whose names contain this; may be repeated")
      ->allow_extra_args(false);
  app.add_option("--stride", flags.stride, "Run every Nth case")->check(CLI::Range(1, INT32_MAX));
  app.add_option("--offset", flags.offset, "Start at this case, which is below the stride");
  app.add_flag("--list", flags.list, "Print the names of the cases and run none");
  app.add_option("--jobs", flags.isolation.jobs,
                 "Cases that run at once (default: a processor each, up to 8)")
      ->check(CLI::Range(1, 256));
  app.add_option("--batch", flags.isolation.batch,
                 "Cases that share a process, for a device that is slow to open (default: 1)")
      ->check(CLI::Range(1, INT32_MAX));
  app.add_option("--timeout", flags.isolation.seconds_until_hung,
                 "Seconds until a case has hung (default: 120)")
      ->check(CLI::Range(1, INT32_MAX));
  app.add_option("--junit", flags.junit, "Write the results to this file as JUnit XML");
  app.add_flag("--verbose", flags.verbose,
               "Show the programs that fail, and why cases are skipped");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUnusable;
  }
  return Run(flags);
}

}  // namespace
}  // namespace tenon::test

int main(int argc, char** argv) try {
  return tenon::test::Main(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "tenon conform: %s\n", error.what());
  return tenon::test::kUnusable;
}
