// A device's unfinished work, and the threads that do it.
//
// One thread issues work in order. If the device works by itself, a second waits for it, so that
// the first can go on. Work that passes a blocked run gets a thread of its own.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "core/runtime/execution/work.h"

namespace tenon {

class WorkQueue : public std::enable_shared_from_this<WorkQueue> {
 public:
  static constexpr int kMaxUnfinished = 32;

  using Clock = std::chrono::steady_clock;
  // Work that could pass, if a library for collectives did not need one order.
  struct Held {
    std::shared_ptr<Event> done;
    Clock::time_point submitted;
    std::chrono::milliseconds patience;
  };

  // For each piece of unfinished work, by its event, what must end before it can.
  using Dependencies = std::multimap<const Event*, const Event*>;

  // `on_progress` is called, with no lock held, whenever some work has ended.
  explicit WorkQueue(void (*on_progress)()) : on_progress_(on_progress) {}

  // Does the work on this thread, without any queue.
  static void RunHere(std::unique_ptr<Work> work, Event& done);
  static bool IsOwnThread();  // Of any queue.
  // The ends of the unfinished work that has to go through this thread.
  static Events WorkOfThisThread();
  // Says whether this thread's queued work is in the user's code. Returns what was said before.
  static bool SetInCallback(bool is_in_callback);

  void Push(std::unique_ptr<Work> work, std::shared_ptr<Event> done, Events inputs,
            std::optional<EffectOrder> order);
  // The threads end once the queue is empty.
  void Close();

  bool is_empty() const { return unfinished_ == 0; }
  // Blocks while the queue is long. While `may_pass` holds, only this thread's work counts.
  void WaitForRoom(bool (*may_pass)());

  // Starts all queued work that needs nothing ahead of it.
  void LetWorkPass();
  std::vector<Held> HeldByLibrary();
  // Whether one of these is in a callback that began before then.
  bool HasCallbackSince(const std::set<const Event*>& runs, Clock::time_point time);
  // Fails the work whose end is `done`, unless it has started.
  void GiveUp(const Event& done, const absl::Status& cause);
  void AddDependencies(Dependencies& dependencies);
  void CancelAll();
  // Whether nothing more will happen until some callback returns.
  bool IsAtRest();

 private:
  enum class State : uint8_t { kQueued, kIssuing, kInFlight, kPassing };

  struct Entry {
    std::unique_ptr<Work> work;  // For the thread that has taken the entry.
    std::shared_ptr<Event> done;
    Events inputs;
    std::optional<EffectOrder> order;
    std::thread::id submitter = std::this_thread::get_id();
    Clock::time_point submitted = Clock::now();
    State state = State::kQueued;
    absl::Status issue_status = {};
    std::atomic<bool> is_in_callback = false;
    std::atomic<Clock::time_point> callback_began = {};

    bool IsReadyToStart() const;
    bool MustFollow(const Entry& earlier) const {
      return order && earlier.order && order->Binds(*earlier.order);
    }
  };
  using Position = std::list<Entry>::iterator;

  void StartOwnThread(const char* name, std::function<void(WorkQueue&)> serve);
  void IssueInOrder();
  std::optional<Position> TakeNext();
  bool HandOver(Position entry);
  void FinishInOrder();
  void WaitUntilNoneInFlight();
  bool MayPass(Position entry);
  void Pass(Position entry, std::function<void(Entry&)> issue);
  static void Issue(Entry& entry);
  void Complete(Position entry);

  static thread_local Entry* being_issued_;

  void (*const on_progress_)();
  std::mutex mutex_;
  std::list<Entry> entries_;        // In the order of their submission.
  std::deque<Position> in_flight_;  // With the second thread.
  std::atomic<int> unfinished_ = 0;
  std::atomic<int> announcing_ = 0;  // Finished, with its event's callbacks still to return.
  bool has_issuer_ = false;
  bool has_finisher_ = false;
  bool is_closed_ = false;
  std::condition_variable may_issue_;
  std::condition_variable may_finish_;
  std::condition_variable none_in_flight_;
  std::condition_variable has_room_;
};

}  // namespace tenon
