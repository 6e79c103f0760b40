#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "format.h"
#include "program_file.h"
#include "repeater.h"

namespace tenon::tools {
namespace {

constexpr size_t kMinRuns = 3;
constexpr size_t kMaxRuns = 10'000'000;

}  // namespace

void BenchCommand(const Flags& flags) {
  const Session session(flags, {{"cache", "off"}});
  ProgramFile file(flags, session.plugin_name());
  const Clock::time_point compile_start = Clock::now();
  const Owned<TenonExecutable> executable = session.CompileOrLoad(file.TakeBytes());
  const double compile_seconds = SecondsSince(compile_start);

  Repeater repeater(flags, session, *executable, file.snapshot());
  const double first_seconds = repeater.TimeOneRun();
  std::vector<double> times;
  const Clock::time_point start = Clock::now();
  while (times.size() < kMinRuns ||
         (times.size() < kMaxRuns && SecondsSince(start) < flags.seconds)) {
    times.push_back(repeater.TimeOneRun());
  }
  std::ranges::sort(times);
  const double median = times[times.size() / 2];
  const TenonExecutableInfo& info = *tenon_executable_info(executable.get());
  const double gflops = info.flops / median / 1e9;

  if (flags.json) {
    const nlohmann::json report = {{"program", flags.program},
                                   {"plugin", session.plugin_name()},
                                   {"compile_seconds", compile_seconds},
                                   {"first_seconds", first_seconds},
                                   {"median_seconds", median},
                                   {"min_seconds", times.front()},
                                   {"runs", times.size()},
                                   {"kernels", info.kernel_count},
                                   {"flops", info.flops},
                                   {"gflops_per_second", gflops}};
    absl::PrintF("%s\n", report.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
    return;
  }
  absl::PrintF("compile  %s (%d kernels)\n", FormatSeconds(compile_seconds), info.kernel_count);
  absl::PrintF("run      median %s, min %s, first %s (%d runs)\n", FormatSeconds(median),
               FormatSeconds(times.front()), FormatSeconds(first_seconds), times.size());
  absl::PrintF("rate     %.2f GFLOP/s\n", gflops);
}

}  // namespace tenon::tools
