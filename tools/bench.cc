#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "arguments.h"
#include "format.h"

namespace tenon::tools {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMinRuns = 3;
constexpr size_t kMaxRuns = 10'000'000;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

bool SameShape(const TenonShape& a, const TenonShape& b) {
  const auto layout = [](const TenonShape& shape) {
    return std::span(shape.minor_to_major, shape.minor_to_major != nullptr ? shape.rank : 0);
  };
  return ToString(a) == ToString(b) && std::ranges::equal(layout(a), layout(b));
}

// Runs a program again and again, as a training loop would.
class Repeater {
 public:
  Repeater(const Flags& flags, const Session& session, const TenonExecutable& executable)
      : session_(session),
        executable_(executable),
        parameters_(ParametersOf(*tenon_executable_signature(&executable))),
        arrays_(GatherArguments(flags, session, parameters_)),
        arguments_(UploadArguments(session, arrays_, parameters_)) {}

  double TimeOneRun() {
    const Clock::time_point start = Clock::now();
    Buffers results = Execute(executable_, arguments_);
    const double seconds = SecondsSince(start);
    ReplaceDonated(results);
    return seconds;
  }

 private:
  // A donated argument is followed by the result that it aliases, or else by a fresh copy.
  void ReplaceDonated(Buffers& results) {
    for (size_t i = 0; i < parameters_.size(); ++i) {
      const TenonPort& port = *parameters_[i];
      if (port.donated == 0) continue;
      const int alias = port.aliased_result;
      const bool reusable = alias >= 0 && results[alias] != nullptr &&
                            SameShape(*tenon_buffer_shape(results[alias].get()), port.shape);
      arguments_[i] = reusable ? std::move(results[alias])
                               : session_.Upload(arrays_[i], port.shape.minor_to_major);
    }
  }

  const Session& session_;
  const TenonExecutable& executable_;
  Ports parameters_;
  std::vector<HostArray> arrays_;
  Buffers arguments_;
};

}  // namespace

void BenchCommand(const Flags& flags) {
  const Session session(flags, {{"cache", "off"}});
  const Clock::time_point compile_start = Clock::now();
  const Owned<TenonExecutable> executable = session.CompileOrLoad();
  const double compile_seconds = SecondsSince(compile_start);

  Repeater repeater(flags, session, *executable);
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
