#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"

namespace tenon {

// Lists how long each phase of a compilation took.
class PhaseTimer {
 public:
  using Clock = std::chrono::steady_clock;

  void Start() { start_ = Clock::now(); }
  // The next phase starts at once.
  void End(const char* phase) {
    const std::chrono::duration<double, std::milli> time = Clock::now() - start_;
    phases_.emplace_back(phase, time.count());
    Start();
  }

  std::string Text() const {
    std::string text;
    for (const auto& [phase, milliseconds] : phases_) {
      absl::StrAppendFormat(&text, "%-20s %9.3f ms\n", phase, milliseconds);
    }
    return text;
  }

 private:
  Clock::time_point start_ = Clock::now();
  std::vector<std::pair<const char*, double>> phases_;
};

}  // namespace tenon
