#include "core/runtime/execution/run_timer.h"

#include <unistd.h>

namespace tenon {
namespace {

Trace::Track TrackOf(const Device& device) {
  thread_local const int thread = gettid();
  return {device.backend().plugin().file.name, device.index(), thread};
}

}  // namespace

RunTimer::Span::Span(RunTimer& timer, int32_t part)
    : timer_(timer), part_(part), start_(Trace::Clock::now()) {
  if (timer.times_ != nullptr && part >= 0) timer.times_->Begin(part, start_);
  if (timer.trace_ != nullptr) in_trace_ = timer.trace_->Begin(timer.run_, part, start_);
}

RunTimer::Span::~Span() {
  const Trace::Clock::time_point end = Trace::Clock::now();
  if (in_trace_) timer_.trace_->End(*in_trace_, end);
  if (timer_.times_ != nullptr && part_ >= 0) timer_.times_->End(part_, end - start_);
}

RunTimer::RunTimer(const Executable& executable, std::shared_ptr<Trace> trace,
                   const std::shared_ptr<const SourceMap>& sources)
    : executable_(executable),
      trace_(std::move(trace)),
      times_(executable.plan().explanation != nullptr
                 ? std::make_shared<RunTimes>(executable.plan().labels->parts.size())
                 : nullptr),
      run_(trace_ != nullptr ? trace_->AddRun(sources, TrackOf(*executable.device()))
                             : Trace::Run{}),
      whole_run_(*this, kWholeRun) {}

void RunTimer::Publish() {
  if (times_ != nullptr) executable_.profile().Set(times_);
}

}  // namespace tenon
