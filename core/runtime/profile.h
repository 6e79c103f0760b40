// The times of the commands in an executable's latest run.
#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <vector>

namespace tenon {

// Commands are numbered in the order of the plan's text.
struct RunTimes {
  using Clock = std::chrono::steady_clock;
  // A long loop could otherwise fill the memory.
  static constexpr size_t kMaxSpans = 1 << 20;

  struct Total {
    double seconds = 0;
    int64_t calls = 0;
  };
  struct Span {
    int32_t command;
    double start;  // In seconds from that of the run.
    double seconds;
  };

  // Records a call that has just ended.
  void Add(int32_t command, Clock::time_point began) {
    const double seconds = std::chrono::duration<double>(Clock::now() - began).count();
    if (command >= std::ssize(totals)) totals.resize(command + 1);
    totals[command].seconds += seconds;
    ++totals[command].calls;
    if (spans.size() < kMaxSpans)
      spans.push_back({command, std::chrono::duration<double>(began - start).count(), seconds});
  }

  Clock::time_point start = Clock::now();
  std::vector<Total> totals = {};  // Up to the last command that ran.
  std::vector<Span> spans = {};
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
