// Waiting for another thread, by spinning or by sleeping on a word. C and C++.
#pragma once

#include <linux/futex.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// The coarse clock is much cheaper, and good to a few milliseconds.
static inline int64_t MonotonicNanoseconds(bool is_coarse) {
  struct timespec now;
  clock_gettime(is_coarse ? CLOCK_MONOTONIC_COARSE : CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

// Set the first two, in nanoseconds, and zero the rest.
typedef struct Spinner {
  int64_t limit;
  int64_t yield_after;  // In case the awaited thread is queued on this one's processor.
  int64_t start;
  unsigned spins;
} Spinner;

// Pauses for a moment. Returns false once the limit has passed.
static inline bool Spin(Spinner* spinner) {
  enum { kSpinsPerClockReading = 64 };
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
  if (++spinner->spins % kSpinsPerClockReading != 0) return true;
  const int64_t now = MonotonicNanoseconds(/*is_coarse=*/false);
  if (spinner->start == 0) spinner->start = now;
  if (now - spinner->start > spinner->limit) return false;
  if (now - spinner->start > spinner->yield_after) sched_yield();
  return true;
}

// Sleeps only if the 32-bit word has that value, and may return for no reason.
static inline void SleepOnWord(const void* word, uint32_t value) {
  syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL);
}

static inline void WakeAllOnWord(const void* word) {
  syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX);
}
