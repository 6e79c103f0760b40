// Times a run and its parts, for the process's trace and for the executable's report.
#pragma once

#include <memory>
#include <optional>

#include "core/runtime/execution/executable.h"
#include "core/runtime/execution/trace.h"

namespace tenon {

// It lives on the run's thread, from the run's start to its end.
class RunTimer {
 public:
  // Times a part for as long as it lives.
  class Span {
   public:
    Span(RunTimer& timer, int32_t part);
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;
    ~Span();

   private:
    RunTimer& timer_;
    const int32_t part_;
    const Trace::Clock::time_point start_;
    std::optional<size_t> in_trace_;
  };

  // `trace` may be null if the executable has an explanation.
  RunTimer(const Executable& executable, std::shared_ptr<Trace> trace,
           const std::shared_ptr<const SourceMap>& sources);

  // False once the trace has stopped, so that a long run gets its speed back.
  bool is_wanted() const { return times_ != nullptr || !trace_->is_stopped(); }
  // Gives the times of a run that has succeeded to the executable's report, if it has one.
  void Publish();

 private:
  const Executable& executable_;
  const std::shared_ptr<Trace> trace_;  // This or `times_` may be null.
  const std::shared_ptr<RunTimes> times_;
  const Trace::Run run_;
  const Span whole_run_;
};

}  // namespace tenon
