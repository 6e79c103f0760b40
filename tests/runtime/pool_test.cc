// The worker pool, and the tasks of custom calls on it. A fault shows as a wait that never ends.
#include <gtest/gtest.h>
#include <sys/wait.h>

#include <atomic>
#include <cfenv>
#include <latch>
#include <numeric>
#include <thread>

#include "core/runtime/execution/task_group.h"
#include "core/runtime/threads.h"
#include "os/memory.h"

namespace tenon {
namespace {

void ForEachTask(int threads, int64_t count, std::function<void(int64_t)> body) {
  const auto run = [](void* context, int64_t task) {
    (*static_cast<decltype(body)*>(context))(task);
  };
  ParallelFor(threads, count, {.run_one = run, .context = &body});
}

void ExpectEachTaskOnce(int threads, int64_t count) {
  std::vector<int> runs(count);
  ForEachTask(threads, count, [&](int64_t task) { ++runs[task]; });
  EXPECT_EQ(runs, std::vector<int>(count, 1)) << threads << " threads";
}

TEST(WorkerPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 3, 8}) {
    for (const int64_t count : {0, 1, 2, 7, 64, 1001, 100003}) ExpectEachTaskOnce(threads, count);
  }
}

TEST(WorkerPool, ServesNestedAndConcurrentCallers) {
  const auto call = [] {
    for (int i = 0; i < 500; ++i) ForEachTask(3, 4, [](int64_t) { ExpectEachTaskOnce(3, 5); });
  };
  const std::jthread other(call);
  call();
}

TEST(WorkerPool, TasksRunAtOnceInTheDefaultFloatMode) {
  std::fesetround(FE_UPWARD);
  for (int round = 0; round < 3; ++round) {
    std::atomic<int> arrived = 0;
    ForEachTask(4, 4, [&](int64_t) {
      EXPECT_EQ(std::fegetround(), FE_TONEAREST);
      for (++arrived; arrived < 4;) std::this_thread::yield();
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(2));  // Lets the workers fall asleep.
  }
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

// Each task waits for the others, so each needs a thread.
void MeetInTasks(int threads) {
  std::latch all(threads);
  ForEachTask(threads, threads, [&](int64_t) { all.arrive_and_wait(); });
}

TEST(WorkerPool, AWorkerThatEndsOneJobJoinsAnother) {
  std::latch first_has_both_threads(2), second_has_begun(1), second_has_both_threads(2);
  const std::jthread first([&] {
    const std::thread::id caller = std::this_thread::get_id();
    ForEachTask(2, 2, [&](int64_t) {
      first_has_both_threads.arrive_and_wait();
      (std::this_thread::get_id() == caller ? second_has_both_threads : second_has_begun).wait();
    });
  });
  first_has_both_threads.wait();
  ForEachTask(2, 2, [&](int64_t task) {
    if (task == 0) second_has_begun.count_down();
    second_has_both_threads.arrive_and_wait();
  });
}

TEST(WorkerPool, SmallJobsGetDifferentWorkers) {
  std::latch all_tasks(6);
  const auto call = [&] { ForEachTask(4, 2, [&](int64_t) { all_tasks.arrive_and_wait(); }); };
  const std::jthread first(call), second(call), third(call);
}

TEST(WorkerPool, TakesAnyNumberOfCallers) {
  constexpr int kCallers = 40;
  std::latch all_inside(kCallers);
  std::atomic<int> done = 0;
  std::vector<std::jthread> callers;
  for (int i = 0; i < kCallers; ++i) {
    callers.emplace_back(ForEachTask, 3, 5, [&](int64_t task) {
      if (task == 0) all_inside.arrive_and_wait();
      ++done;
    });
  }
  callers.clear();
  EXPECT_EQ(done, 5 * kCallers);
}

TEST(WorkerPool, NumbersTheThreadsOfEachJobFromZero) {
  Pool* pool = PoolCreate(7);
  const auto call = [&](int64_t tasks) {
    const auto count = [](void* counts, int64_t begin, int64_t end, int thread) {
      static_cast<std::vector<int64_t>*>(counts)->at(thread) += end - begin;
    };
    std::vector<int64_t> counts(tasks);
    for (int i = 0; i < 1000; ++i)
      PoolRun(pool, 7, tasks, {.run_range = count, .context = &counts});
    EXPECT_EQ(std::reduce(counts.begin(), counts.end()), 1000 * tasks);
  };
  {
    const std::jthread first(call, 2), second(call, 3), third(call, 7);
  }
  PoolDestroy(pool);
}

TEST(WorkerPool, AForkedChildGetsWorkersOfItsOwn) {
#if defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "ThreadSanitizer cannot follow threads that start after a fork";
#endif
  MeetInTasks(3);
  const pid_t child = fork();
  if (child == 0) {
    MeetInTasks(3);
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(TaskGroup, GetsAllItsThreadsWhileThePoolIsBusy) {
  const auto meet = [](void* latch) {
    EXPECT_GT(os::FreeStackBytes(), 8 << 20);
    std::fesetround(FE_UPWARD);
    static_cast<std::latch*>(latch)->arrive_and_wait();
  };
  std::latch both_inside(2), all(6);
  ForEachTask(2, 2, [&](int64_t) {
    both_inside.arrive_and_wait();
    TaskGroup group(3);
    for (int i = 0; i < 3; ++i) group.Schedule(meet, &all);
  });
  std::latch workers(4);
  ForEachTask(4, 4, [&](int64_t) {
    workers.arrive_and_wait();
    EXPECT_EQ(std::fegetround(), FE_TONEAREST);
  });
}

TEST(TaskGroup, EndsAfterTheTasksThatItsTasksSchedule) {
  struct Chain {
    static void Link(void* data) {
      auto& chain = *static_cast<Chain*>(data);
      if (--chain.left > 0) chain.group->Schedule(Link, data);
    }
    TaskGroup* group;
    int left;
  };
  for (const int threads : {1, 3}) {
    Chain chain = {.left = 1000};
    {
      TaskGroup group(threads);
      chain.group = &group;
      group.Schedule(Chain::Link, &chain);
    }
    EXPECT_EQ(chain.left, 0);
  }
}

}  // namespace
}  // namespace tenon
