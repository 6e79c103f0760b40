#include "core/runtime/worker_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>

#include "core/runtime/float_mode.h"
#include "core/runtime/spin.h"
#include "core/runtime/threads.h"

namespace tenon {
namespace {

// A share is claimed in about this many pieces: enough to balance, few enough to cost nothing.
constexpr int64_t kClaimsPerShare = 32;

// The system often wakes a worker beside its caller, and takes milliseconds to part them.
void LeaveProcessor(int processor) {
  cpu_set_t allowed;
  if (sched_getcpu() != processor || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(processor, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

// The handshake between the caller and one worker. The caller can take back an offer, so it never
// waits for a worker that is asleep or has lost its processor.
class Mailbox {
 public:
  void Offer() {
    if (state_.exchange(kOffered) == kAsleep) Wake();
  }

  // Returns once the worker is done with the job, or certain not to start it.
  void Withdraw() {
    if (Change(kOffered, kIdle)) return;
    if (SpinUntil([&] { return state_.load() != kWorking; })) return;
    if (Change(kWorking, kAwaited)) SleepWhile(kAwaited);
  }

  void Accept() {
    while (!SpinUntil([&] { return state_.load() == kOffered && Change(kOffered, kWorking); })) {
      if (Change(kIdle, kAsleep)) SleepWhile(kAsleep);
    }
  }

  void Finish() {
    if (state_.exchange(kIdle) == kAwaited) Wake();
  }

 private:
  enum State : uint32_t { kIdle, kAsleep, kOffered, kWorking, kAwaited };

  bool Change(State from, State to) { return state_.compare_exchange_strong(from, to); }
  // std::atomic::wait would spin and yield again before it sleeps.
  void SleepWhile(State state) {
    while (state_.load() == state) syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, state, nullptr);
  }
  void Wake() { syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, INT32_MAX); }

  std::atomic<State> state_ = kIdle;
};

struct Job {
  void (*run)(void* context, int64_t task) = nullptr;
  void* context = nullptr;
  int64_t tasks_per_claim = 0;
  int thread_count = 0;
  int caller_processor = -1;
};

// All that a thread needs to start, in one cache line. Processors fetch lines in pairs.
struct alignas(128) Seat {
  Mailbox mailbox;
  std::atomic<int64_t> next_task = 0;
  int64_t end_task = 0;
  Job job;
};

class Pool {
 public:
  // Returns false, having run nothing, if the pool is in use.
  bool TryRun(Job job, int64_t task_count) {
    job.caller_processor = sched_getcpu();
    if (!TryStart(job, task_count)) return false;
    Work(0);
    Finish();
    return true;
  }

  // The caller's own task is left to whichever worker ends first.
  bool TryLend(Job job) {
    if (!TryStart(job, job.thread_count)) return false;
    if (seats_[0].job.thread_count > 1) return true;
    Finish();
    return false;
  }

  void Finish() {
    for (int i = 1; i < seats_[0].job.thread_count; ++i) seats_[i].mailbox.Withdraw();
    in_use_.store(false, std::memory_order_release);
  }

  // For a forked child, which has none of the workers.
  void Reset() {
    for (int i = 0; i <= worker_count_; ++i) std::construct_at(&seats_[i]);
    worker_count_ = 0;
    in_use_ = false;
  }

 private:
  bool TryStart(Job job, int64_t task_count) {
    if (in_use_.exchange(true, std::memory_order_acquire)) return false;
    job.thread_count = Grow(job.thread_count);
    const int64_t share = task_count / job.thread_count;
    const int64_t longer_shares = task_count % job.thread_count;
    job.tasks_per_claim = std::max<int64_t>(1, share / kClaimsPerShare);
    for (int64_t i = 0, begin = 0; i < job.thread_count; ++i) {
      seats_[i].job = job;
      seats_[i].next_task.store(begin, std::memory_order_relaxed);
      begin += share + (i < longer_shares ? 1 : 0);
      seats_[i].end_task = begin;
    }
    for (int i = 1; i < job.thread_count; ++i) seats_[i].mailbox.Offer();
    return true;
  }

  // Returns how many of the `wanted` threads there are: the system may refuse some.
  int Grow(int wanted) {
    try {
      for (; worker_count_ + 1 < wanted; ++worker_count_) {
        StartThread("tenon-worker", [this, seat = worker_count_ + 1] { Serve(seat); });
      }
    } catch (const std::exception&) {
      return worker_count_ + 1;
    }
    return wanted;
  }

  [[noreturn]] void Serve(int seat) {
    const DefaultFloatMode float_mode;
    while (true) {
      seats_[seat].mailbox.Accept();
      LeaveProcessor(seats_[seat].job.caller_processor);
      Work(seat);
      seats_[seat].mailbox.Finish();
    }
  }

  void Work(int own_seat) {
    const Job job = seats_[own_seat].job;
    for (int i = 0; i < job.thread_count; ++i) {
      Seat& seat = seats_[(own_seat + i) % job.thread_count];
      while (seat.next_task.load(std::memory_order_relaxed) < seat.end_task) {
        const int64_t begin =
            seat.next_task.fetch_add(job.tasks_per_claim, std::memory_order_relaxed);
        const int64_t end = std::min(begin + job.tasks_per_claim, seat.end_task);
        for (int64_t task = begin; task < end; ++task) job.run(job.context, task);
      }
    }
  }

  std::atomic<bool> in_use_ = false;
  int worker_count_ = 0;  // Seat 0 is the caller's.
  std::array<Seat, kMaxThreads> seats_;
};

// It has no destructor to run, so workers may outlive `main`.
constinit Pool pool;
[[maybe_unused]] const int resets_in_children =
    pthread_atfork(nullptr, nullptr, [] { pool.Reset(); });

}  // namespace

void ParallelFor(int thread_count, int64_t task_count, void (*run)(void* context, int64_t task),
                 void* context) noexcept {
  const DefaultFloatMode float_mode;
  const int threads = static_cast<int>(std::min<int64_t>({thread_count, task_count, kMaxThreads}));
  const Job job = {.run = run, .context = context, .thread_count = threads};
  if (threads > 1 && pool.TryRun(job, task_count)) return;
  for (int64_t task = 0; task < task_count; ++task) run(context, task);
}

bool LendWorkers(int count, void (*run)(void* context, int64_t task), void* context) noexcept {
  return pool.TryLend(
      {.run = run, .context = context, .thread_count = std::min(count + 1, kMaxThreads)});
}

void TakeBackWorkers() noexcept { pool.Finish(); }

}  // namespace tenon
