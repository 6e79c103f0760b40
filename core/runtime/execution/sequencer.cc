#include "core/runtime/execution/sequencer.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "core/runtime/cancellation.h"
#include "core/runtime/errors.h"
#include "core/runtime/execution/work_queue.h"
#include "core/runtime/threads.h"

namespace tenon {
namespace {

using std::chrono::milliseconds;

// At exit, libraries tear themselves down under any work that still uses them.
constexpr milliseconds kTimeToEndAtExit{2000};
// A kernel or a library call cannot be stopped, but a faulty one must not keep the process alive.
constexpr milliseconds kTimeToStop{60'000};

constexpr milliseconds kTimeBetweenLooksAtHeldWork{100};

thread_local int callback_depth = 0;

void WatchHeldWork();

// The queues of all clients, since a copy makes one's work depend on another's.
class Queues {
 public:
  static Queues& OfProcess() { return OnePerProcess<Queues>(); }

  void Add(const std::shared_ptr<WorkQueue>& queue) {
    const std::lock_guard lock(mutex_);
    std::erase_if(queues_, [](const std::weak_ptr<WorkQueue>& each) { return each.expired(); });
    queues_.push_back(queue);
  }
  template <typename Visit>
  void ForEach(const Visit& visit) {
    const std::lock_guard lock(mutex_);
    for (const std::weak_ptr<WorkQueue>& each : queues_) {
      if (const std::shared_ptr<WorkQueue> queue = each.lock()) visit(*queue);
    }
  }

  static bool MayPass() { return OfProcess().callbacks_ > 0; }
  static void NoteChange() {
    OfProcess().has_changed_ = true;
    OfProcess().LetWorkPass();
  }
  void EnterCallback() {
    ++callbacks_;
    LetWorkPass();
  }
  void LeaveCallback() { --callbacks_; }

 private:
  // A loop of callbacks looks at the queues only once for each change.
  void LetWorkPass() {
    if (callbacks_ == 0 || !has_changed_ || !has_changed_.exchange(false)) return;
    ForEach([](WorkQueue& queue) { queue.LetWorkPass(); });
    WatchHeldWork();
  }

  std::mutex mutex_;
  std::vector<std::weak_ptr<WorkQueue>> queues_;
  std::atomic<int> callbacks_ = 0;
  std::atomic<bool> has_changed_ = false;
};

// Registered late, so that it runs before the destructors of what the first work needs.
void DrainAtExit() {
  [[maybe_unused]] static const int registered = std::atexit([] { DrainAll(kTimeToEndAtExit); });
}

std::optional<EffectOrder> OrderOf(const Work& work) {
  const std::optional<EffectOrder> order = work.effect_order();
  if (!order || callback_depth == 0) return order;
  return EffectOrder{.line = reinterpret_cast<uintptr_t>(&callback_depth)};
}

// The event, and all that must end before it can.
std::set<const Event*> NeededFor(const Event& event) {
  WorkQueue::Dependencies dependencies;
  Queues::OfProcess().ForEach([&](WorkQueue& queue) { queue.AddDependencies(dependencies); });
  std::set<const Event*> seen = {&event};
  for (std::vector open = {&event}; !open.empty();) {
    auto [edge, end] = dependencies.equal_range(open.back());
    for (open.pop_back(); edge != end; ++edge) {
      if (seen.insert(edge->second).second) open.push_back(edge->second);
    }
  }
  return seen;
}

// Fails the runs that a library's order has kept behind one callback for too long. That callback
// may be waiting for them, through another thread, which core cannot see.
class HeldWorkWatcher {
 public:
  void Start() {
    if (AllHeld().empty()) return;
    const std::lock_guard lock(mutex_);
    if (!has_thread_)
      has_thread_ = Attempt([&] { StartThread("tenon-watcher", [&] { Watch(); }); });
  }

 private:
  static std::vector<WorkQueue::Held> AllHeld() {
    std::vector<WorkQueue::Held> all;
    Queues::OfProcess().ForEach([&](WorkQueue& queue) {
      std::ranges::move(queue.HeldByLibrary(), std::back_inserter(all));
    });
    return all;
  }

  static void GiveUpIfOverdue(const WorkQueue::Held& held) {
    const auto limit = WorkQueue::Clock::now() - held.patience;
    if (held.submitted > limit) return;
    const std::set<const Event*> needed = NeededFor(*held.done);
    bool is_overdue = false;
    Queues& queues = Queues::OfProcess();
    queues.ForEach([&](WorkQueue& queue) { is_overdue |= queue.HasCallbackSince(needed, limit); });
    if (!is_overdue) return;
    const absl::Status cause = absl::DeadlineExceededError(absl::StrCat(
        "a callback of an earlier run has not returned within ", held.patience.count(),
        " ms (option timeout_ms), and runs that span processes cannot pass one another. If that "
        "callback waits for this run, start this one first, or from the callback itself"));
    queues.ForEach([&](WorkQueue& queue) { queue.GiveUp(*held.done, cause); });
  }

  void Watch() {
    while (true) {
      std::this_thread::sleep_for(kTimeBetweenLooksAtHeldWork);
      const std::lock_guard lock(mutex_);
      const std::vector<WorkQueue::Held> all = AllHeld();
      has_thread_ = !all.empty();
      if (!has_thread_) return;
      std::ranges::for_each(all, GiveUpIfOverdue);
    }
  }

  std::mutex mutex_;
  bool has_thread_ = false;
};

void WatchHeldWork() { OnePerProcess<HeldWorkWatcher>().Start(); }

template <typename Condition>
void WaitForAllQueues(milliseconds timeout, const Condition& holds) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (true) {
    bool holds_for_all = true;
    Queues::OfProcess().ForEach([&](WorkQueue& queue) { holds_for_all &= holds(queue); });
    if (holds_for_all || std::chrono::steady_clock::now() >= deadline) return;
    std::this_thread::sleep_for(milliseconds(1));
  }
}

}  // namespace

Sequencer::Sequencer() : queue_(std::make_shared<WorkQueue>(Queues::NoteChange)) {
  Queues::OfProcess().Add(queue_);
}

Sequencer::~Sequencer() {
  if (!owning_process_.is_inherited()) queue_->Close();
}

void Sequencer::Submit(std::unique_ptr<Work> work, std::shared_ptr<Event> done,
                       RunInline run_inline) {
  const bool may_run_here =
      run_inline == RunInline::kAlways ||
      (run_inline == RunInline::kIfIdle && (queue_->is_empty() || Queues::MayPass())) ||
      (run_inline != RunInline::kNotEvenInCallbacks && WorkQueue::IsOwnThread());
  Events inputs = work->MissingInputs();
  if (may_run_here && inputs.empty()) return WorkQueue::RunHere(std::move(work), *done);
  DrainAtExit();
  const std::optional<EffectOrder> order = OrderOf(*work);
  // Once the work is queued, its end may take this object with it.
  const std::shared_ptr<WorkQueue> queue = queue_;
  queue->Push(std::move(work), std::move(done), std::move(inputs), order);
  Queues::NoteChange();
}

void Sequencer::WaitForRoom() { queue_->WaitForRoom(Queues::MayPass); }

CallbackScope::CallbackScope() : is_nested_(WorkQueue::SetInCallback(true)) {
  ++callback_depth;
  Queues::OfProcess().EnterCallback();
}

CallbackScope::~CallbackScope() {
  Queues::OfProcess().LeaveCallback();
  --callback_depth;
  WorkQueue::SetInCallback(is_nested_);
}

bool IsInCallback() { return callback_depth > 0; }

absl::Status CheckMayWait(const Event& event) {
  if (event.is_ready()) return absl::OkStatus();
  TENON_RETURN_IF_ERROR(event.owning_process().Check());
  if (callback_depth == 0 || !NeededFor(event).contains(&CurrentWork::done()))
    return absl::OkStatus();
  return absl::FailedPreconditionError(
      "a callback waits for work that needs the callback's own run to end first. Pass the value to "
      "the callback as an operand");
}

absl::Status Await(Event& event) {
  TENON_RETURN_IF_ERROR(CheckMayWait(event));
  if (!event.is_ready() && callback_depth == 0 && WorkQueue::IsOwnThread()) {
    const std::set<const Event*> needed = NeededFor(event);
    const auto is_needed = [&](const auto& done) { return needed.contains(done.get()); };
    if (std::ranges::any_of(WorkQueue::WorkOfThisThread(), is_needed)) {
      return absl::FailedPreconditionError(
          "an event's callback waits for work that its own thread has yet to do");
    }
  }
  return event.Wait();
}

void DrainAll(milliseconds timeout) {
  WaitForAllQueues(timeout, [](WorkQueue& queue) { return queue.is_empty(); });
  WaitForAllQueues(kTimeToStop, [](WorkQueue& queue) {
    queue.CancelAll();  // Each time, as other threads may be adding work.
    return queue.IsAtRest();
  });
}

}  // namespace tenon
