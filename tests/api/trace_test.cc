// Traces of runs. tests/python/test_jax_profiler.py follows them into JAX's profiler.
#include <span>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "c_api/tenon_report.h"
#include "tests/api/programs.h"
#include "tests/api/replicas.h"
#include "tests/scratch_folder.h"

namespace tenon {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Trace = std::shared_ptr<const TenonTrace>;

// Two kernels, from two calls. FIRST and SECOND are their locations, and CALLEE is the second's.
constexpr char kTwoLayers[] = R"mlir(
  module @NAME {
    func.func @main(%x: VECTOR) -> VECTOR {
      %a = call @layer(%x) : (VECTOR) -> VECTOR loc(FIRST)
      %b = stablehlo.optimization_barrier %a : VECTOR
      %c = call @CALLEE(%b) : (VECTOR) -> VECTOR loc(SECOND)
      return %c : VECTOR
    }
    func.func @layer(%x: VECTOR) -> VECTOR {
      %s = stablehlo.sine %x : VECTOR loc("sin"("NAME.py":1:1))
      %y = stablehlo.tanh %s : VECTOR loc("act/tanh"("NAME.py":2:1))
      return %y : VECTOR
    }
    func.func @twin(%x: VECTOR) -> VECTOR {
      %s = stablehlo.sine %x : VECTOR loc("sin"("NAME.py":8:1))
      %y = stablehlo.tanh %s : VECTOR loc("tanh"("NAME.py":9:1))
      return %y : VECTOR
    }
  })mlir";

// These two share a fingerprint. Only the second has locations that tell its layers apart.
Computation Plain() {
  return Read(absl::StrReplaceAll(kTwoLayers, {{"NAME", "plain"},
                                               {"CALLEE", "layer"},
                                               {"FIRST", "\"jit(layer)\""},
                                               {"SECOND", "\"jit(layer)\""}}));
}
Computation Scoped() {
  return Read(absl::StrReplaceAll(kTwoLayers, {{"NAME", "scoped"},
                                               {"CALLEE", "twin"},
                                               {"FIRST", "\"lower/jit(layer)\""},
                                               {"SECOND", "\"upper/jit(twin)\""}}));
}
const std::vector<std::string> kPlainSpans = {
    "plain", "sine, tanh in jit(layer)/{., act} at plain.py:1 plain.py:2",
    "sine, tanh in jit(layer)/{., act} at plain.py:1 plain.py:2"};
const std::vector<std::string> kScopedSpans = {
    "scoped", "sine, tanh in lower/jit(layer)/{., act} at scoped.py:1 scoped.py:2",
    "sine, tanh in upper/jit(twin) at scoped.py:8 scoped.py:9"};

Trace Stop() { return Create(tenon_trace_destroy, tenon_trace_stop); }

template <typename Body>
Trace TraceOf(const Body& body, size_t max_bytes = 0) {
  Check(tenon_trace_start(max_bytes));
  body();
  return Stop();
}

std::span<const TenonTraceSpan> SpansOf(const Trace& trace) {
  return {trace->spans, trace->span_count};
}

std::vector<std::string> Captions(const Trace& trace) {
  std::vector<std::string> captions;
  for (const TenonTraceSpan& span : SpansOf(trace)) {
    const TenonTraceLabel& label = *trace->labels[span.label];
    std::string& caption = captions.emplace_back(*label.ops != '\0' ? label.ops : label.name);
    if (*label.scope != '\0') absl::StrAppend(&caption, " in ", label.scope);
    const std::vector<std::string> lines(label.lines, label.lines + label.line_count);
    if (!lines.empty()) absl::StrAppend(&caption, " at ", absl::StrJoin(lines, " "));
  }
  return captions;
}

// Those of all devices, unless one is given.
std::vector<int64_t> Kinds(const Trace& trace, int device = -1) {
  std::vector<int64_t> kinds;
  for (const TenonTraceSpan& span : SpansOf(trace)) {
    if (device < 0 || trace->tracks[span.track].device == device)
      kinds.push_back(trace->labels[span.label]->kind);
  }
  return kinds;
}

int64_t EndOf(const TenonTraceSpan& span) { return span.start_ns + span.duration_ns; }

class Traces : public Programs {
 protected:
  ~Traces() override { tenon_error_destroy(tenon_trace_stop(nullptr)); }

  void Run(const Executable& executable) { Download(Call(executable, {Upload({1, 2})})); }
  std::vector<std::string> CaptionsOfRun(const Executable& executable) {
    return Captions(TraceOf([&] { Run(executable); }));
  }
  void Restart() {
    client_ = Open({{"plugin", "cpu"}, {"cache", folder_.path().c_str()}, {"cache_min_ms", "0"}});
  }

  ScratchFolder folder_;
};

TEST_F(Traces, HoldKernelsInsideTheirRunAndOnlyWhileOn) {
  const Executable executable = Compile(Scoped());
  Run(executable);
  const Trace trace = TraceOf([&] { Run(executable); });
  Run(executable);
  ASSERT_EQ(Captions(trace), kScopedSpans);
  EXPECT_THAT(Kinds(trace), ElementsAre(TENON_WORK_RUN, TENON_WORK_KERNEL, TENON_WORK_KERNEL));
  const TenonTraceSpan* spans = trace->spans;
  EXPECT_TRUE(
      std::ranges::is_sorted(std::vector{spans[0].start_ns, spans[1].start_ns, EndOf(spans[1]),
                                         spans[2].start_ns, EndOf(spans[2]), EndOf(spans[0])}));
  EXPECT_STREQ(trace->tracks[0].plugin, "cpu");
  EXPECT_THAT(Captions(TraceOf([] {})), IsEmpty());
}

TEST_F(Traces, NameEachProgramThatSharesCodeInMemory) {
  const Executable plain = Compile(Plain());
  const Executable scoped = Compile(Scoped());
  ASSERT_EQ(Info(scoped).origin, TENON_ORIGIN_MEMORY);
  EXPECT_EQ(CaptionsOfRun(scoped), kScopedSpans);
  EXPECT_EQ(CaptionsOfRun(plain), kPlainSpans);
}

TEST_F(Traces, NameTheProgramAtHandForCodeFromDisk) {
  Restart();
  Compile(Plain());
  Restart();
  const Executable scoped = Compile(Scoped());
  ASSERT_EQ(Info(scoped).origin, TENON_ORIGIN_DISK);
  EXPECT_EQ(CaptionsOfRun(scoped), kScopedSpans);
}

TEST_F(Traces, NameSavedExecutablesAndOutliveThem) {
  std::string bytes;
  const auto append = [](void* context, const void* piece, size_t size) -> TenonError* {
    static_cast<std::string*>(context)->append(static_cast<const char*>(piece), size);
    return nullptr;
  };
  Check(tenon_executable_save(Compile(Scoped()).get(), Scoped().get(), append, &bytes));
  const Trace trace = TraceOf([&] {
    Restart();
    const Executable loaded = Create(tenon_executable_destroy, tenon_executable_load, client_.get(),
                                     0, bytes.data(), bytes.size(), nullptr);
    EXPECT_EQ(Info(loaded).origin, TENON_ORIGIN_SAVED);
    Run(loaded);
    client_.reset();
  });
  EXPECT_EQ(Captions(trace), kScopedSpans);
}

TEST_F(Traces, TakeScopesFromHlo) {
  const Executable executable = Compile(Read(R"hlo(HloModule m
    ENTRY main {
      x = f32[2] parameter(0)
      ROOT y = f32[2] sine(x), metadata={op_name="jit(f)/wave/sin" source_file="f.py" source_line=3}
    })hlo"));
  EXPECT_THAT(CaptionsOfRun(executable), ElementsAre("m", "sine in jit(f)/wave at f.py:3"));
}

TEST_F(Traces, ShowCopiesAndCustomCallsThatFail) {
  const auto fail = [](void*, const TenonCustomCall*) {
    return tenon_error_create(TENON_ABORTED, "no");
  };
  Check(tenon_custom_call_register("cpu", "traced_failure", fail, nullptr));
  const Executable failing = Compile(
      Read(replicas::Program("%y = stablehlo.custom_call @traced_failure(%x) : (!x) -> !y", 2)));
  const Executable accumulate = Compile(Read(kAccumulate));
  const Trace trace = TraceOf([&] {
    EXPECT_FAILS(Run(failing), TENON_ABORTED, "no");
    const int64_t kept = 0;
    Download(Call(accumulate, {Upload({1, 2}), Upload({3, 4})},
                  {.kept_arguments = &kept, .kept_argument_count = 1}));
  });
  ASSERT_THAT(Kinds(trace), ElementsAre(TENON_WORK_RUN, TENON_WORK_CUSTOM_CALL, TENON_WORK_RUN,
                                        TENON_WORK_COPY, TENON_WORK_KERNEL));
  EXPECT_EQ(Captions(trace)[1], "traced_failure at test.mlir:5");
  EXPECT_LE(EndOf(trace->spans[0]), trace->spans[2].start_ns);
}

TEST_F(Traces, ShowCollectivesOnEachDevice) {
  const Executable sum = replicas::CompileFor(
      client_, {0, 1}, replicas::Program(replicas::Collective("all_reduce", "add"), 2));
  const Trace trace = TraceOf([&] {
    for (const Buffer& result : replicas::Launch(client_, {{sum, 0, {1, 2}}, {sum, 1, {3, 4}}}))
      EXPECT_THAT(Download(result), ElementsAre(4, 6));
  });
  for (const int device : {0, 1})
    EXPECT_THAT(Kinds(trace, device), ElementsAre(TENON_WORK_RUN, TENON_WORK_COLLECTIVE));
  EXPECT_NE(trace->tracks[0].thread, trace->tracks[1].thread);
}

TEST_F(Traces, MayStopInACallback) {
  Trace trace;
  Host host = {[&](Floats&) {
    trace = Stop();
    return nullptr;
  }};
  const Executable executable = Compile(Read(kRoundTrip));
  Check(tenon_trace_start(0));
  EXPECT_THAT(Download(Call(executable, {Upload({1, 2})}, host.options())), ElementsAre(1, 2));
  ASSERT_THAT(Kinds(trace), ElementsAre(TENON_WORK_RUN, TENON_WORK_CALLBACK));
  EXPECT_EQ(EndOf(trace->spans[0]), EndOf(trace->spans[1]));
}

TEST_F(Traces, CountWhatDoesNotFitFromAllThreads) {
  constexpr int kThreads = 4, kRuns = 200;
  constexpr size_t kBytes = 16 << 10;
  const Executable executable = Compile(Plain());
  const Trace trace = TraceOf(
      [&] {
        std::vector<std::jthread> threads;
        threads.reserve(kThreads);
        for (int i = 0; i < kThreads; ++i) {
          threads.emplace_back([&] {
            for (int run = 0; run < kRuns; ++run) Run(executable);
          });
        }
      },
      kBytes);
  EXPECT_GT(trace->span_count, 0);
  EXPECT_LE(trace->span_count * sizeof(TenonTraceSpan), kBytes);
  EXPECT_EQ(trace->span_count + trace->dropped_count, kThreads * kRuns * kPlainSpans.size());
  EXPECT_EQ(TraceOf([&] { Run(executable); }, 1)->dropped_count, kPlainSpans.size());
}

TEST_F(Traces, AreOneAtATime) {
  EXPECT_FAILS(Stop(), TENON_FAILED_PRECONDITION, "no trace is on");
  Check(tenon_trace_start(0));
  EXPECT_FAILS(Check(tenon_trace_start(0)), TENON_FAILED_PRECONDITION, "already on");
}

TEST_F(Traces, LeaveReportsWhole) {
  const Executable executable = Compile(Read(kRoundTrip), {.explain = 1});
  Host host = {[](Floats&) { return nullptr; }};
  const Trace trace =
      TraceOf([&] { Download(Call(executable, {Upload({1, 2})}, host.options())); });
  const auto report = Create(tenon_report_destroy, tenon_report_create, executable.get());
  ASSERT_EQ(report->kernel_count, 2);
  ASSERT_EQ(trace->span_count, 3);
  const TenonKernelReport& recv = *report->kernels[1];
  EXPECT_STREQ(recv.name, "recv");
  EXPECT_EQ(recv.kind, TENON_WORK_CALLBACK);
  EXPECT_EQ(recv.measured_calls, 1);
  EXPECT_DOUBLE_EQ(1e9 * recv.measured_seconds, static_cast<double>(trace->spans[2].duration_ns));
}

}  // namespace
}  // namespace tenon
