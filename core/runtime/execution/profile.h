// The times of the parts of an executable's latest run.
#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <vector>

namespace tenon {

struct RunTimes {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  // A long loop could otherwise fill the memory.
  static constexpr size_t kMaxSpans = 1 << 20;

  struct Total {
    double seconds = 0;
    int64_t calls = 0;
  };
  struct Span {
    int32_t part;
    double start;  // In seconds from that of the run.
    double seconds;
  };

  explicit RunTimes(size_t part_count) : totals(part_count) {}

  void Begin(int32_t part, Clock::time_point now) {
    has_open_span = spans.size() < kMaxSpans;
    if (has_open_span) spans.push_back({part, Seconds(now - start).count(), 0});
  }
  // Of the part that began last. It allocates nothing.
  void End(int32_t part, Seconds elapsed) {
    totals[part].seconds += elapsed.count();
    ++totals[part].calls;
    if (has_open_span) spans.back().seconds = elapsed.count();
  }

  Clock::time_point start = Clock::now();
  std::vector<Total> totals;  // By part.
  std::vector<Span> spans;
  bool has_open_span = false;
};

class Profile {
 public:
  void Set(std::shared_ptr<const RunTimes> times) {
    const std::lock_guard lock(mutex_);
    latest_ = std::move(times);
  }

  // Null before the first run has ended.
  std::shared_ptr<const RunTimes> latest() const {
    const std::lock_guard lock(mutex_);
    return latest_;
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const RunTimes> latest_;
};

}  // namespace tenon
