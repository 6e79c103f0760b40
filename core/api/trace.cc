// Starting and stopping the process's trace, and its form in the C API.
#include "core/runtime/execution/trace.h"

#include <deque>

#include "absl/container/flat_hash_map.h"
#include "c_api/tenon_report.h"
#include "core/api/boundary.h"
#include "core/api/part_texts.h"

namespace tenon {
namespace {

constexpr size_t kDefaultTraceBytes = size_t{32} << 20;

int64_t Nanoseconds(std::chrono::nanoseconds duration) { return duration.count(); }

// What to add to a time of the steady clock to count from the Unix epoch.
int64_t SteadyClockEpoch() {
  return Nanoseconds(std::chrono::system_clock::now().time_since_epoch()) -
         Nanoseconds(Trace::Clock::now().time_since_epoch());
}

// Owns all that its base points to.
class FinishedTrace : public TenonTrace {
 public:
  explicit FinishedTrace(Trace::Contents contents)
      : TenonTrace{sizeof(TenonTrace)},
        programs_(std::move(contents.programs)),
        owned_tracks_(std::move(contents.tracks)) {
    for (const Trace::Track& track : owned_tracks_)
      tracks_.push_back({track.plugin.c_str(), track.device, track.thread});
    const int64_t epoch = SteadyClockEpoch();
    spans_.reserve(contents.spans.size());
    for (const auto& [run, part, start, end] : contents.spans) {
      spans_.push_back({FindOrAddLabel(run.program, part), run.track,
                        epoch + Nanoseconds(start.time_since_epoch()), Nanoseconds(end - start)});
    }
    labels = label_pointers_.data();
    label_count = label_pointers_.size();
    tracks = tracks_.data();
    track_count = tracks_.size();
    spans = spans_.data();
    span_count = spans_.size();
    dropped_count = contents.dropped_count;
  }

 private:
  int32_t FindOrAddLabel(int32_t program, int32_t part) {
    const auto [entry, is_new] = label_positions_.try_emplace({program, part}, labels_.size());
    if (is_new)
      label_pointers_.push_back(&labels_.emplace_back(LabelOf(*programs_[program], part)));
    return entry->second;
  }

  TenonTraceLabel LabelOf(const SourceMap& program, int32_t part) {
    const char* name = program.program_name().c_str();
    if (part == kWholeRun) return {sizeof(TenonTraceLabel), TENON_WORK_RUN, name, name, "", ""};
    if (part == kUnplannedCopy)
      return {sizeof(TenonTraceLabel), TENON_WORK_COPY, name, "copy", "", ""};
    const Label& label = program.labels()[part];
    const PartTexts& texts = texts_.emplace_back(program, part);
    return {.struct_size = sizeof(TenonTraceLabel),
            .kind = label.kind,
            .program = name,
            .name = label.name.c_str(),
            .ops = label.ops.c_str(),
            .scope = texts.scope(),
            .lines = texts.lines().data(),
            .line_count = texts.lines().size()};
  }

  const std::vector<std::shared_ptr<const SourceMap>> programs_;
  const std::vector<Trace::Track> owned_tracks_;
  absl::flat_hash_map<std::pair<int32_t, int32_t>, int32_t> label_positions_;
  std::deque<PartTexts> texts_;
  std::deque<TenonTraceLabel> labels_;
  std::vector<const TenonTraceLabel*> label_pointers_;
  std::vector<TenonTraceTrack> tracks_;
  std::vector<TenonTraceSpan> spans_;
};

}  // namespace
}  // namespace tenon

using namespace tenon;

TenonError* tenon_trace_start(size_t max_bytes) {
  return Guard([&] { return Trace::Start(max_bytes != 0 ? max_bytes : kDefaultTraceBytes); });
}

TenonError* tenon_trace_stop(const TenonTrace** trace) {
  return Guard([&] {
    TENON_ASSIGN_OR_RETURN(Trace::Contents contents, Trace::Stop());
    if (trace != nullptr) *trace = new FinishedTrace(std::move(contents));
    return absl::OkStatus();
  });
}

void tenon_trace_destroy(const TenonTrace* trace) {
  delete static_cast<const FinishedTrace*>(trace);
}
