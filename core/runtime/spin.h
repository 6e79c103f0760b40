// Waiting briefly without sleeping.
#pragma once

#include <chrono>
#include <thread>

namespace tenon {

// Long enough to bridge the serial kernels between two parallel ones, since waking a sleeper costs
// as much as a whole dispatch.
inline constexpr std::chrono::microseconds kSpinTime{100};
// After this a spinner yields, in case the thread that it waits for is queued on its processor.
inline constexpr std::chrono::microseconds kYieldTime{10};

inline void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// Returns false if `limit` passes first.
template <typename Condition>
bool SpinUntil(const Condition& condition, std::chrono::microseconds limit = kSpinTime,
               std::chrono::microseconds yield_after = kYieldTime) {
  constexpr int kSpinsPerClockReading = 64;
  std::chrono::steady_clock::time_point start;
  for (int round = 0;; ++round) {
    for (int spin = 0; spin < kSpinsPerClockReading; ++spin) {
      if (condition()) return true;
      Pause();
    }
    const auto now = std::chrono::steady_clock::now();
    if (round == 0) start = now;
    if (now - start > limit) return false;
    if (now - start > yield_after) std::this_thread::yield();
  }
}

}  // namespace tenon
