// What the runs of a process do while somebody watches.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/plan/source_map.h"

namespace tenon {

// Numbers that stand beside those of a plan's parts.
inline constexpr int32_t kWholeRun = -1;
inline constexpr int32_t kUnplannedCopy = -2;  // Of a kept argument, or of a loop's last state.

// Runs may add to it from any thread, until it is stopped.
class Trace {
 public:
  using Clock = std::chrono::steady_clock;

  // One thread's work for one device.
  struct Track {
    std::string plugin;
    int device = 0;
    int thread = 0;
    auto operator<=>(const Track&) const = default;
  };
  // What the spans of a run have in common, as positions in Contents.
  struct Run {
    int32_t program;
    int32_t track;
  };
  struct Span {
    Run run;
    int32_t part;
    Clock::time_point start;
    Clock::time_point end;
  };
  struct Contents {
    std::vector<std::shared_ptr<const SourceMap>> programs;
    std::vector<Track> tracks;
    std::deque<Span> spans;
    uint64_t dropped_count = 0;
  };

  explicit Trace(size_t max_bytes) : max_bytes_(max_bytes), room_(max_bytes) {}

  // The process has one trace at most. Active() is null while there is none, and then takes no
  // lock.
  static absl::Status Start(size_t max_bytes);
  static std::shared_ptr<Trace> Active();
  // Spans that are still open end now.
  static absl::StatusOr<Contents> Stop();

  Run AddRun(const std::shared_ptr<const SourceMap>& program, Track track);
  // Returns what End() takes, unless the trace is full or has stopped.
  std::optional<size_t> Begin(Run run, int32_t part, Clock::time_point start);
  void End(size_t span, Clock::time_point end);
  bool is_stopped() const { return is_stopped_; }

 private:
  template <typename Item>
  int32_t FindOrAdd(Item item, size_t bytes, std::map<Item, int32_t>& positions,
                    std::vector<Item>& items);
  bool TakeRoom(size_t bytes);

  const size_t max_bytes_;
  std::mutex mutex_;
  std::atomic<bool> is_stopped_ = false;
  size_t room_;  // In bytes. Once anything has not fitted, it stays 0.
  Contents contents_;
  std::map<std::shared_ptr<const SourceMap>, int32_t> program_positions_;
  std::map<Track, int32_t> track_positions_;
};

}  // namespace tenon
