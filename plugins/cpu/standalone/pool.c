// The threads of standalone libraries. It deals out tasks and waits as core's worker pool does.
#include <fenv.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "cpu/standalone/runtime.h"

enum {
  kMaxThreads = 1024,
  kClaimsPerShare = 32,
  kSpinsPerClockReading = 64,
  kYieldNanoseconds = 10000,
  kSpinNanoseconds = 100000,
  kLinePair = 128,  // Processors fetch cache lines in pairs.
};

// A number that one thread at a time may wait on.
typedef struct Counter {
  atomic_uint value;
  atomic_bool has_sleeper;
} Counter;

typedef struct Seat {
  _Alignas(kLinePair) Counter invitations;
  _Atomic int64_t next_task;
  int64_t end_task;
  struct Pool* pool;
  pthread_t thread;
} Seat;

typedef struct Job {
  TaskRange* run;
  void* context;
  int64_t tasks_per_claim;
  int caller_processor;
} Job;

typedef struct Pool {
  TenonPool base;
  atomic_bool is_in_use;
  atomic_bool is_ending;
  // A worker counts itself in `helpers` before it reads `open_seats`, and the caller clears that
  // before it reads `helpers`. So the caller never waits for a worker that has not woken yet.
  _Alignas(kLinePair) atomic_int open_seats;
  Counter helpers;
  Job job;
  Seat seats[];  // The first is the caller's.
} Pool;

static int64_t Min(int64_t a, int64_t b) { return a < b ? a : b; }

static int64_t Nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void Pause(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

// Spins for long enough to bridge the serial kernels between two parallel ones, and then sleeps.
static void WaitWhile(Counter* counter, unsigned value) {
  for (int64_t start = 0, now = 0; now - start < kSpinNanoseconds;) {
    for (int spin = 0; spin < kSpinsPerClockReading; ++spin) {
      if (counter->value != value) return;
      Pause();
    }
    now = Nanoseconds();
    if (start == 0) start = now;
    if (now - start > kYieldNanoseconds) sched_yield();
  }
  counter->has_sleeper = true;
  while (counter->value == value) {
    syscall(SYS_futex, &counter->value, FUTEX_WAIT_PRIVATE, value, NULL);
  }
  counter->has_sleeper = false;
}

static void Add(Counter* counter, int amount) {
  counter->value += amount;
  if (counter->has_sleeper) syscall(SYS_futex, &counter->value, FUTEX_WAKE_PRIVATE, 1);
}

// The system often wakes a worker beside its caller, and takes milliseconds to part them.
static void LeaveProcessor(int processor) {
  cpu_set_t allowed;
  if (sched_getcpu() != processor || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(processor, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) {
    sched_setaffinity(0, sizeof allowed, &allowed);
  }
}

// A thread starts on its own share, whose data it may have in its cache, and then helps the others.
static void Work(Pool* pool, int thread, int seat_count) {
  const Job job = pool->job;
  for (int i = 0; i < seat_count; ++i) {
    Seat* seat = &pool->seats[(thread + i) % seat_count];
    while (seat->next_task < seat->end_task) {
      const int64_t begin = atomic_fetch_add(&seat->next_task, job.tasks_per_claim);
      job.run(job.context, begin, Min(begin + job.tasks_per_claim, seat->end_task), thread);
    }
  }
}

static void* Serve(void* own_seat) {
  Seat* seat = own_seat;
  Pool* pool = seat->pool;
  const int thread = (int)(seat - pool->seats);
  fesetmode(FE_DFL_MODE);
  for (unsigned seen = 0;;) {
    WaitWhile(&seat->invitations, seen);
    seen = seat->invitations.value;
    if (pool->is_ending) return NULL;
    ++pool->helpers.value;
    const int seat_count = pool->open_seats;
    if (thread < seat_count) {
      LeaveProcessor(pool->job.caller_processor);
      Work(pool, thread, seat_count);
    }
    Add(&pool->helpers, -1);
  }
}

static void ParallelFor(TenonPool* base, int64_t task_count, TaskRange* run, void* context) {
  Pool* pool = (Pool*)base;
  const int seat_count = (int)Min(base->thread_count, task_count);
  if (seat_count <= 1 || atomic_exchange(&pool->is_in_use, true)) {
    run(context, 0, task_count, 0);
    return;
  }
  const int64_t share = task_count / seat_count;
  const int64_t claim = share / kClaimsPerShare;
  pool->job = (Job){run, context, claim > 0 ? claim : 1, sched_getcpu()};
  for (int64_t i = 0, begin = 0; i < seat_count; ++i) {
    atomic_store_explicit(&pool->seats[i].next_task, begin, memory_order_relaxed);
    begin += share + (i < task_count % seat_count ? 1 : 0);
    pool->seats[i].end_task = begin;
  }
  pool->open_seats = seat_count;
  for (int i = 1; i < seat_count; ++i) Add(&pool->seats[i].invitations, 1);
  Work(pool, 0, seat_count);
  pool->open_seats = 0;
  for (unsigned left = pool->helpers.value; left != 0; left = pool->helpers.value) {
    WaitWhile(&pool->helpers, left);
  }
  atomic_store_explicit(&pool->is_in_use, false, memory_order_release);
}

static int UsableProcessors(void) {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : kMaxThreads;
}

// Workers block all signals, which leaves them to the application's own threads.
static void StartWorkers(Pool* pool, int threads) {
  sigset_t all;
  sigset_t saved;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &saved);
  for (pool->base.thread_count = 1; pool->base.thread_count < threads; ++pool->base.thread_count) {
    Seat* seat = &pool->seats[pool->base.thread_count];
    seat->pool = pool;
    if (pthread_create(&seat->thread, NULL, Serve, seat) != 0) break;
  }
  pthread_sigmask(SIG_SETMASK, &saved, NULL);
}

__attribute__((weak)) TenonPool* tenon_pool_create(int threads) {
  if (threads == 0) threads = UsableProcessors();
  if (threads < 0 || threads > kMaxThreads) return NULL;
  const size_t bytes = sizeof(Pool) + threads * sizeof(Seat);
  Pool* pool = aligned_alloc(_Alignof(Pool), bytes);
  if (pool == NULL) return NULL;
  memset(pool, 0, bytes);
  pool->base.parallel_for = ParallelFor;
  StartWorkers(pool, threads);
  if (pool->base.thread_count == threads) return &pool->base;
  tenon_pool_destroy(&pool->base);
  return NULL;
}

__attribute__((weak)) int tenon_pool_threads(const TenonPool* pool) {
  return pool != NULL ? (int)pool->thread_count : 1;
}

__attribute__((weak)) void tenon_pool_destroy(TenonPool* pool) {
  if (pool == NULL) return;
  Pool* whole = (Pool*)pool;
  whole->is_ending = true;
  for (int i = 1; i < pool->thread_count; ++i) Add(&whole->seats[i].invitations, 1);
  for (int i = 1; i < pool->thread_count; ++i) pthread_join(whole->seats[i].thread, NULL);
  free(whole);
}
