#include "interrupts.h"

#include <semaphore.h>

#include <algorithm>
#include <csignal>
#include <list>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "error.h"
#include "python.h"

namespace tenon::pjrt {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

// A run is overdue once it has taken this long, and twice as long as its program ever has.
constexpr milliseconds kLeastPatience{1000};
// A second press within this time overrules a handler of the program's own.
constexpr milliseconds kTimeToInsist{10'000};
constexpr milliseconds kTimeBetweenLooks{20};

using Handler = void (*)(int);
std::atomic<Handler> first_handler = nullptr;
std::atomic<Handler> next_handler = nullptr;
std::atomic<uint32_t> interrupt_count = 0;
sem_t interrupts;

void OnInterrupt(int signal) {
  // A library that put its handler in front of this one, and now stands behind it, calls it again.
  static std::atomic<bool> is_passing_on = false;
  if (is_passing_on.exchange(true)) return first_handler.load()(signal);
  ++interrupt_count;
  sem_post(&interrupts);
  next_handler.load()(signal);
  is_passing_on = false;
}

// Python's own handler only sets a flag, which a thread that waits for a run may never look at.
// Each call of `signal.signal` puts that handler back, as a notebook does for every cell.
void GoBeforeHandler() {
  struct sigaction action = {};
  sigaction(SIGINT, nullptr, &action);
  const Handler current = action.sa_handler;
  const bool is_plain = (action.sa_flags & SA_SIGINFO) == 0;
  if (!is_plain || current == OnInterrupt || current == SIG_DFL || current == SIG_IGN) return;
  if (first_handler == nullptr) first_handler = current;
  next_handler = current;
  action.sa_handler = OnInterrupt;
  sigaction(SIGINT, &action, nullptr);
}

class Watcher {
 public:
  struct Run {
    SharedEvent done;
    int32_t device;
    std::shared_ptr<Pace> pace;
    Clock::time_point queued = Clock::now();
    Clock::time_point cancelled = Clock::time_point::max();
    std::list<Run>::iterator position = {};
  };

  static Watcher& OfProcess() {
    static Watcher& watcher = *new Watcher;  // Its thread outlives `main`.
    return watcher;
  }

  void Listen() {
    const std::lock_guard lock(mutex_);
    GoBeforeHandler();
  }

  Run* Add(Run run) {
    Listen();
    const std::lock_guard lock(mutex_);
    const auto position = runs_.insert(runs_.end(), std::move(run));
    position->position = position;
    return &*position;
  }

  void Remove(const Run& run, bool has_succeeded) {
    const std::lock_guard lock(mutex_);
    if (has_succeeded) run.pace->longest = std::max(run.pace->longest.load(), TimeTaken(run));
    // A run that has passed another says nothing of when that one began.
    const auto oldest = std::ranges::find(runs_, run.device, &Run::device);
    if (oldest == run.position) last_ends_[run.device] = Clock::now();
    runs_.erase(run.position);
  }

 private:
  Watcher() {
    sem_init(&interrupts, 0, 0);
    std::thread([this] { Serve(); }).detach();
  }

  milliseconds TimeTaken(const Run& run) {
    const Clock::time_point began = std::max(run.queued, last_ends_[run.device]);
    return std::chrono::ceil<milliseconds>(Clock::now() - began);
  }

  [[noreturn]] void Serve() {
    pthread_setname_np(pthread_self(), "tenon-interrupt");
    Clock::time_point pressed = Clock::now() - kTimeToInsist;
    while (true) {
      if (sem_wait(&interrupts) != 0) continue;
      const Clock::time_point earlier = std::exchange(pressed, Clock::now());
      const uint32_t count = interrupt_count;
      if (pressed - earlier >= kTimeToInsist && !IsInterruptible()) continue;
      while (count == interrupt_count && CancelOverdue(pressed)) {
        std::this_thread::sleep_for(kTimeBetweenLooks);
      }
    }
  }

  // Looks at each device's oldest run from before `pressed`, since the others have yet to begin.
  // One that an earlier press did not end is in a callback, and may have been passed. Returns
  // whether any is left.
  bool CancelOverdue(Clock::time_point pressed) {
    const std::lock_guard lock(mutex_);
    std::map<int32_t, Run*> oldest;
    for (Run& run : runs_) {
      if (run.queued <= pressed && run.cancelled >= pressed) oldest.try_emplace(run.device, &run);
    }
    for (const auto& [device, run] : oldest) {
      if (TimeTaken(*run) <= std::max(kLeastPatience, 2 * run->pace->longest.load())) continue;
      tenon_event_cancel(run->done.get());
      run->cancelled = pressed;
    }
    return !oldest.empty();
  }

  std::mutex mutex_;
  std::list<Run> runs_;
  std::map<int32_t, Clock::time_point> last_ends_;  // By device.
};

}  // namespace

void WatchForInterrupts(const SharedEvent& done, int32_t device, std::shared_ptr<Pace> pace) {
  const auto forget = [](void* run, TenonError* error) {
    Watcher::OfProcess().Remove(*static_cast<Watcher::Run*>(run), error == nullptr);
    tenon_error_destroy(error);
  };
  Check(tenon_event_on_ready(done.get(), forget,
                             Watcher::OfProcess().Add({done, device, std::move(pace)})));
}

void ListenForInterrupts() {
  if (ServesPython()) Watcher::OfProcess().Listen();
}

uint32_t InterruptCount() { return interrupt_count; }

}  // namespace tenon::pjrt
