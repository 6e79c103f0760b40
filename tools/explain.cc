#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "explanation.h"
#include "files.h"
#include "program_file.h"
#include "repeater.h"

namespace tenon::tools {
namespace {

using Report = Owned<const TenonReport>;

Report ReportOn(const TenonExecutable& executable) {
  return Create<const TenonReport>(tenon_report_create, &executable);
}

double MeasuredSeconds(const Report& report) {
  double seconds = 0;
  for (const TenonKernelReport* kernel : std::span(report->kernels, report->kernel_count))
    seconds += kernel->measured_seconds;
  return seconds;
}

// The report of the median run, after one to warm up.
Report Measure(Repeater repeater, const TenonExecutable& executable) {
  constexpr size_t kRuns = 9;
  constexpr double kEnoughSeconds = 2;
  double seconds = repeater.TimeOneRun();
  std::vector<Report> reports;
  do {
    seconds += repeater.TimeOneRun();
    reports.push_back(ReportOn(executable));
  } while (reports.size() < kRuns && seconds < kEnoughSeconds);
  std::ranges::sort(reports, {}, MeasuredSeconds);
  return std::move(reports[reports.size() / 2]);
}

Explanation::Kernel KernelOf(const TenonKernelReport& kernel, bool is_measured) {
  // A run shows how often loops and branches really call it.
  const double calls = is_measured ? static_cast<double>(kernel.measured_calls) : kernel.calls;
  const double scale = kernel.calls > 0 ? calls / kernel.calls : 0;
  return {.kind = kernel.kind,
          .name = kernel.name,
          .ops = kernel.ops,
          .scope = kernel.scope,
          .strategies = kernel.strategies,
          .results = kernel.results,
          .lines = {kernel.lines, kernel.lines + kernel.line_count},
          .inputs = {kernel.inputs, kernel.inputs + kernel.input_count},
          .calls = calls,
          .flops = scale * kernel.flops,
          .bytes = scale * kernel.bytes,
          .compute_seconds = scale * kernel.compute_seconds,
          .memory_seconds = scale * kernel.memory_seconds,
          .measured_seconds = kernel.measured_seconds};
}

std::string NameOf(const TenonHolder& holder, const TenonSignature& signature,
                   const TenonReport& report) {
  if (holder.kind == TENON_HOLDER_CONSTANT) return "constant";
  if (holder.kind == TENON_HOLDER_TEMPORARY) {
    if (holder.index < 0) return "temporary";
    return absl::StrFormat("temporary of #%d (%s)", holder.index,
                           report.kernels[holder.index]->name);
  }
  const bool is_argument = holder.kind == TENON_HOLDER_ARGUMENT;
  const std::string name =
      (is_argument ? signature.parameters : signature.results)[holder.index]->name;
  return absl::StrCat(is_argument ? "argument " : "result ", holder.index,
                      name.empty() ? "" : " (" + name + ")");
}

}  // namespace

void ExplainCommand(const Flags& flags) {
  const Session session(flags);
  ProgramFile file(flags, session.plugin_name());
  Owned<TenonComputation> computation = ParseProgram(file.TakeBytes(), flags);
  const Owned<TenonExecutable> executable = session.Compile(*computation);
  const std::string target(absl::NullSafeStringView(
      CompileOptions(flags, *session.client(), *computation).get()->target));
  computation.reset();
  const TenonSignature& signature = *tenon_executable_signature(executable.get());
  const bool measures = flags.measure || !flags.trace.empty();
  const Report report =
      measures ? Measure(Repeater(flags, session, *executable, file.snapshot()), *executable)
               : ReportOn(*executable);

  Explanation explanation = {
      .program = flags.program,
      .device = target.empty() ? session.device_name() : target,
      .flops_per_second = report->flops_per_second,
      .bytes_per_second = report->bytes_per_second,
      .is_measured = measures,
      .peak_bytes = report->peak_bytes,
      .temporary_bytes = tenon_executable_info(executable.get())->temporary_bytes,
      .spans = {report->spans, report->spans + report->span_count}};
  for (const TenonKernelReport* kernel : std::span(report->kernels, report->kernel_count))
    explanation.kernels.push_back(KernelOf(*kernel, measures));
  for (const TenonHolder* holder : std::span(report->holders, report->holder_count)) {
    explanation.holders.push_back(
        {NameOf(*holder, signature, *report), ToString(holder->shape), holder->bytes});
  }
  if (!flags.html.empty()) WriteFileAtomically(flags.html, {AsPage(explanation)});
  if (!flags.trace.empty()) WriteFileAtomically(flags.trace, {AsTrace(explanation)});
  absl::PrintF("%s", flags.json ? AsJson(explanation) : AsText(explanation));
}

}  // namespace tenon::tools
