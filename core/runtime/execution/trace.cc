#include "core/runtime/execution/trace.h"

#include <algorithm>
#include <utility>

#include "core/runtime/fork.h"

namespace tenon {
namespace {

constexpr Trace::Clock::time_point kStillOpen = Trace::Clock::time_point::max();

struct ActiveTrace {
  std::mutex mutex;
  std::shared_ptr<Trace> trace;
  std::atomic<bool> is_set = false;
};

}  // namespace

absl::Status Trace::Start(size_t max_bytes) {
  auto& active = OnePerProcess<ActiveTrace>();
  const std::lock_guard lock(active.mutex);
  if (active.trace != nullptr) return absl::FailedPreconditionError("a trace is already on");
  active.trace = std::make_shared<Trace>(max_bytes);
  active.is_set = true;
  return absl::OkStatus();
}

std::shared_ptr<Trace> Trace::Active() {
  auto& active = OnePerProcess<ActiveTrace>();
  if (!active.is_set) return nullptr;
  const std::lock_guard lock(active.mutex);
  return active.trace;
}

absl::StatusOr<Trace::Contents> Trace::Stop() {
  auto& active = OnePerProcess<ActiveTrace>();
  const std::lock_guard active_lock(active.mutex);
  const std::shared_ptr<Trace> trace = std::exchange(active.trace, nullptr);
  if (trace == nullptr) return absl::FailedPreconditionError("no trace is on");
  active.is_set = false;

  const std::lock_guard lock(trace->mutex_);
  trace->is_stopped_ = true;
  trace->room_ = 0;
  const Clock::time_point now = Clock::now();
  for (Span& span : trace->contents_.spans) {
    if (span.end == kStillOpen) span.end = now;
  }
  return std::exchange(trace->contents_, {});
}

Trace::Run Trace::AddRun(const std::shared_ptr<const SourceMap>& program, Track track) {
  constexpr size_t kTrackBytes = 256;
  // The names of a huge program must leave room for its spans.
  const size_t program_bytes = std::min(program->footprint(), max_bytes_ / 8);
  const std::lock_guard lock(mutex_);
  return {FindOrAdd(program, program_bytes, program_positions_, contents_.programs),
          FindOrAdd(std::move(track), kTrackBytes, track_positions_, contents_.tracks)};
}

std::optional<size_t> Trace::Begin(Run run, int32_t part, Clock::time_point start) {
  const std::lock_guard lock(mutex_);
  if (!TakeRoom(sizeof(Span))) {
    ++contents_.dropped_count;
    return std::nullopt;
  }
  contents_.spans.push_back({run, part, start, kStillOpen});
  return contents_.spans.size() - 1;
}

void Trace::End(size_t span, Clock::time_point end) {
  const std::lock_guard lock(mutex_);
  if (!is_stopped_) contents_.spans[span].end = end;
}

// -1 if there is no room, in which case no span will refer to it either.
template <typename Item>
int32_t Trace::FindOrAdd(Item item, size_t bytes, std::map<Item, int32_t>& positions,
                         std::vector<Item>& items) {
  if (const auto known = positions.find(item); known != positions.end()) return known->second;
  if (!TakeRoom(bytes)) return -1;
  items.push_back(item);
  return positions[std::move(item)] = static_cast<int32_t>(items.size()) - 1;
}

bool Trace::TakeRoom(size_t bytes) {
  const bool fits = bytes <= room_;
  room_ = fits ? room_ - bytes : 0;
  return fits;
}

}  // namespace tenon
