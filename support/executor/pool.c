#include "executor/pool.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "os/float_mode.h"
#include "os/threads.h"
#include "os/waiting.h"

enum {
  // A caller that finds this many jobs running does its tasks alone.
  kMaxJobs = 14,
  // A share is claimed in about this many pieces: enough to balance, few enough to cost nothing.
  kClaimsPerShare = 32,
  // Long enough to bridge the serial kernels between two parallel ones, since waking a sleeper
  // costs as much as a whole dispatch.
  kSpinNanoseconds = 100000,
  kYieldNanoseconds = 10000,
  kLinePair = 128,  // Processors fetch cache lines in pairs.
};

// The bits of a worker's mailbox. The caller of job j sets offer j, which the worker exchanges for
// working bit j. The caller takes back an offer that is still there when the tasks run out, so it
// never waits for a worker that is asleep, busy elsewhere or without a processor.
enum {
  kOffers = (1 << kMaxJobs) - 1,
  kWorking = kOffers << kMaxJobs,
  kLent = 1 << 2 * kMaxJobs,
  kEnding = kLent << 1,
  kHasSleeper = kLent << 2,  // The worker, or a caller that waits for it.
};

// What one thread knows of a job.
typedef struct Job {
  Tasks tasks;
  int64_t tasks_per_claim;
  int16_t thread;
  int16_t thread_count;
  int caller_processor;
} Job;

typedef struct Share {
  _Atomic int64_t next_task;
  int64_t end_task;
  Job job;
} Share;

// All that a worker needs to start job 0 is in one cache line.
typedef struct Worker {
  _Alignas(kLinePair) atomic_uint mailbox;
  Share shares[kMaxJobs];
  void (*loan)(void* context);
  void* loan_context;
  pthread_t thread;
} Worker;

struct Pool {
  pthread_mutex_t mutex;  // For growing and lending.
  int most_threads;
  atomic_int thread_count;
  atomic_bool is_running[kMaxJobs];
  // A job takes a row of these, of which the first only holds the caller's share. So the very first
  // has no thread.
  Worker workers[];
};

static int64_t Min(int64_t a, int64_t b) { return a < b ? a : b; }

// Waits until the mailbox has some of the bits, or none of them, and returns it.
static unsigned Await(Worker* worker, unsigned bits, bool has_some) {
  const Spinner fresh = {.limit = kSpinNanoseconds, .yield_after = kYieldNanoseconds};
  for (Spinner spinner = fresh;;) {
    unsigned mail = worker->mailbox;
    if (((mail & bits) != 0) == has_some) return mail;
    if (Spin(&spinner)) continue;
    if (atomic_compare_exchange_strong(&worker->mailbox, &mail, mail | kHasSleeper)) {
      SleepOnWord(&worker->mailbox, mail | kHasSleeper);
    }
    spinner = fresh;  // An offer that was taken back meanwhile is often followed by another.
  }
}

// Sets a bit that is clear, or with a negative `change` clears one that is set.
static void Post(Worker* worker, int change) {
  if ((atomic_fetch_add(&worker->mailbox, change) & kHasSleeper) == 0) return;
  worker->mailbox &= ~kHasSleeper;
  WakeAllOnWord(&worker->mailbox);
}

static void RunTasks(const Tasks* tasks, int64_t begin, int64_t end, int thread) {
  if (tasks->run_range != NULL) {
    tasks->run_range(tasks->context, begin, end, thread);
  } else {
    for (int64_t task = begin; task < end; ++task) tasks->run_one(tasks->context, task);
  }
}

static void Work(Worker* worker, int job_number) {
  const Job job = worker->shares[job_number].job;
  Worker* row = worker - job.thread;
  for (int i = 0; i < job.thread_count; ++i) {
    Share* share = &row[(job.thread + i) % job.thread_count].shares[job_number];
    while (atomic_load_explicit(&share->next_task, memory_order_relaxed) < share->end_task) {
      const int64_t begin =
          atomic_fetch_add_explicit(&share->next_task, job.tasks_per_claim, memory_order_relaxed);
      RunTasks(&job.tasks, begin, Min(begin + job.tasks_per_claim, share->end_task), job.thread);
    }
  }
}

static void TakeOffer(Worker* worker, unsigned mail) {
  const int job_number = __builtin_ctz(mail);
  const int offer = 1 << job_number;
  const int working = offer << kMaxJobs;
  if (!atomic_compare_exchange_strong(&worker->mailbox, &mail, mail - offer + working)) return;
  // The system often wakes a worker beside its caller, and takes milliseconds to part them.
  LeaveProcessor(worker->shares[job_number].job.caller_processor);
  Work(worker, job_number);
  Post(worker, -working);
}

static void* Serve(void* self) {
  Worker* worker = self;
  NameThisThread("tenon-worker");
  while (true) {
    SetDefaultFloatMode();
    const unsigned mail = Await(worker, kOffers | kLent | kEnding, true);
    if (mail & kEnding) return NULL;
    if (mail & kLent) {
      worker->loan(worker->loan_context);
      Post(worker, -kLent);
    } else {
      TakeOffer(worker, mail);
    }
  }
}

// Under the mutex.
static bool AddWorker(Pool* pool) {
  if (pool->thread_count == pool->most_threads) return false;
  Worker* worker = &pool->workers[pool->thread_count];
  atomic_init(&worker->mailbox, 0);
  if (CreateThread(&worker->thread, Serve, worker) != 0) return false;
  ++pool->thread_count;
  return true;
}

Pool* PoolCreate(int most_threads) {
  Pool* pool = aligned_alloc(_Alignof(Pool), sizeof(Pool) + most_threads * sizeof(Worker));
  if (pool == NULL) return NULL;
  *pool = (Pool){PTHREAD_MUTEX_INITIALIZER, .most_threads = most_threads, .thread_count = 1};
  return pool;
}

void PoolDestroy(Pool* pool) {
  for (int i = 1; i < pool->thread_count; ++i) Post(&pool->workers[i], kEnding);
  for (int i = 1; i < pool->thread_count; ++i) pthread_join(pool->workers[i].thread, NULL);
  free(pool);
}

int PoolGrow(Pool* pool, int threads) {
  if (pool->thread_count >= threads) return threads;
  pthread_mutex_lock(&pool->mutex);
  while (pool->thread_count < threads && AddWorker(pool)) continue;
  pthread_mutex_unlock(&pool->mutex);
  return (int)Min(pool->thread_count, threads);
}

// Returns kMaxJobs if all numbers are in use.
static int TakeJobNumber(Pool* pool) {
  int number = 0;
  while (number < kMaxJobs && atomic_exchange(&pool->is_running[number], true)) ++number;
  return number;
}

// Jobs that each want few of the threads get different ones.
static Worker* ChooseRow(Pool* pool, int threads, int job_number, Job* job) {
  const int helpers = job->thread_count - 1;
  const int first = job_number % ((threads - 1) / helpers) * helpers;
  const int end = PoolGrow(pool, first + job->thread_count);
  job->thread_count = (int16_t)Min(job->thread_count, end);
  return &pool->workers[end - job->thread_count];
}

static void DealOut(Worker* row, int job_number, Job job, int64_t task_count) {
  const int64_t each = task_count / job.thread_count;
  const int64_t longer_shares = task_count % job.thread_count;
  job.tasks_per_claim = each < kClaimsPerShare ? 1 : each / kClaimsPerShare;
  for (int64_t i = 0, begin = 0; i < job.thread_count; ++i) {
    Share* share = &row[i].shares[job_number];
    atomic_store_explicit(&share->next_task, begin, memory_order_relaxed);
    begin += each + (i < longer_shares ? 1 : 0);
    share->end_task = begin;
    share->job = job;
    share->job.thread = (int16_t)i;
  }
}

// Returns once the worker is done with the job, or certain not to start it.
static void Withdraw(Worker* worker, unsigned offer) {
  if (worker->mailbox & offer) worker->mailbox &= ~offer;
  Await(worker, offer << kMaxJobs, false);
}

void PoolRun(Pool* pool, int threads, int64_t task_count, Tasks tasks) {
  Job job = {tasks, .thread_count = (int16_t)Min(threads, task_count)};
  const int number = pool != NULL && job.thread_count > 1 ? TakeJobNumber(pool) : kMaxJobs;
  if (number == kMaxJobs) {
    RunTasks(&tasks, 0, task_count, 0);
    return;
  }
  job.caller_processor = CurrentProcessor();
  Worker* row = ChooseRow(pool, threads, number, &job);
  DealOut(row, number, job, task_count);
  for (int i = 1; i < job.thread_count; ++i) Post(&row[i], 1 << number);
  Work(row, number);
  for (int i = 1; i < job.thread_count; ++i) Withdraw(&row[i], 1 << number);
  atomic_store_explicit(&pool->is_running[number], false, memory_order_release);
}

// Under the mutex. A worker looks for a loan before it looks for offers.
static bool TryLend(Worker* worker, void (*run)(void* context), void* context) {
  for (unsigned mail = worker->mailbox; (mail & (kWorking | kLent)) == 0;) {
    worker->loan = run;
    worker->loan_context = context;
    if (!atomic_compare_exchange_strong(&worker->mailbox, &mail, mail | kLent)) continue;
    Post(worker, 0);
    return true;
  }
  return false;
}

bool PoolLend(Pool* pool, void (*run)(void* context), void* context) {
  pthread_mutex_lock(&pool->mutex);
  bool is_lent = false;
  for (int i = 1; !is_lent && (i < pool->thread_count || AddWorker(pool)); ++i) {
    is_lent = TryLend(&pool->workers[i], run, context);
  }
  pthread_mutex_unlock(&pool->mutex);
  return is_lent;
}
