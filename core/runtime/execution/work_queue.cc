#include "core/runtime/execution/work_queue.h"

#include <algorithm>

#include "core/runtime/cancellation.h"
#include "core/runtime/errors.h"
#include "core/runtime/threads.h"

namespace tenon {
namespace {

thread_local bool is_own_thread = false;
thread_local WorkQueue* served_in_order = nullptr;

absl::Status IssueWork(Work& work, const Event& done) {
  const CurrentWork current(done);
  return CatchExceptions([&] { return work.Issue(); });
}

absl::Status FinishWork(std::unique_ptr<Work> work, absl::Status status) {
  if (status.ok()) status = CatchExceptions([&] { return work->Finish(); });
  work.reset();
  return status;
}

}  // namespace

thread_local WorkQueue::Entry* WorkQueue::being_issued_ = nullptr;

bool WorkQueue::Entry::IsReadyToStart() const {
  return state == State::kQueued && std::ranges::all_of(inputs, &Event::is_ready);
}

void WorkQueue::RunHere(std::unique_ptr<Work> work, Event& done) {
  absl::Status status = IssueWork(*work, done);
  done.Set(FinishWork(std::move(work), std::move(status)));
}

bool WorkQueue::IsOwnThread() { return is_own_thread; }

Events WorkQueue::WorkOfThisThread() {
  Events events;
  if (served_in_order == nullptr) return events;
  const std::lock_guard lock(served_in_order->mutex_);
  for (const Entry& entry : served_in_order->entries_) {
    if (entry.state != State::kPassing) events.push_back(entry.done);
  }
  return events;
}

bool WorkQueue::SetInCallback(bool is_in_callback) {
  if (being_issued_ == nullptr) return false;
  if (!being_issued_->is_in_callback) being_issued_->callback_began = Clock::now();
  return being_issued_->is_in_callback.exchange(is_in_callback);
}

void WorkQueue::StartOwnThread(const char* name, std::function<void(WorkQueue&)> serve) {
  StartThread(name, [queue = shared_from_this(), serve = std::move(serve)] {
    is_own_thread = true;
    serve(*queue);
  });
}

void WorkQueue::Push(std::unique_ptr<Work> work, std::shared_ptr<Event> done, Events inputs,
                     std::optional<EffectOrder> order) {
  {
    const std::lock_guard lock(mutex_);
    if (!has_issuer_) StartOwnThread("tenon-device", &WorkQueue::IssueInOrder);
    has_issuer_ = true;
    entries_.emplace_back(std::move(work), std::move(done), std::move(inputs), order);
    ++unfinished_;
  }
  may_issue_.notify_one();
}

void WorkQueue::Close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  may_issue_.notify_one();
  may_finish_.notify_one();
}

void WorkQueue::IssueInOrder() {
  served_in_order = this;
  while (const std::optional<Position> next = TakeNext()) {
    Entry& entry = **next;
    if (entry.work->CallsBack()) WaitUntilNoneInFlight();
    Issue(entry);
    if (HandOver(*next)) continue;
    WaitUntilNoneInFlight();
    Complete(*next);
  }
}

// Nothing, once the queue is closed and has no work left to start.
std::optional<WorkQueue::Position> WorkQueue::TakeNext() {
  std::unique_lock lock(mutex_);
  while (true) {
    const auto next = std::ranges::find(entries_, State::kQueued, &Entry::state);
    const auto holds_it_back = [&](const Entry& earlier) {
      return earlier.state == State::kPassing && next->MustFollow(earlier);
    };
    if (next == entries_.end()) {
      if (is_closed_) return std::nullopt;
    } else if (std::none_of(entries_.begin(), next, holds_it_back)) {
      next->state = State::kIssuing;
      return next;
    }
    may_issue_.wait(lock);
  }
}

void WorkQueue::Issue(Entry& entry) {
  being_issued_ = &entry;
  entry.issue_status = IssueWork(*entry.work, *entry.done);
  being_issued_ = nullptr;
}

// Leaves the entry to the second thread, if it must wait for the device or for work that does.
bool WorkQueue::HandOver(Position entry) {
  const bool detaches = entry->issue_status.ok() && entry->work->Detach(entry->done);
  const std::lock_guard lock(mutex_);
  return (detaches || !in_flight_.empty()) && Attempt([&] {
           if (!has_finisher_) StartOwnThread("tenon-finish", &WorkQueue::FinishInOrder);
           has_finisher_ = true;
           in_flight_.push_back(entry);
           entry->state = State::kInFlight;
           may_finish_.notify_one();
         });
}

// Work keeps its device open, so nothing is handed over after the queue is closed.
void WorkQueue::FinishInOrder() {
  served_in_order = this;
  std::unique_lock lock(mutex_);
  while (true) {
    may_finish_.wait(lock, [&] { return is_closed_ || !in_flight_.empty(); });
    if (in_flight_.empty()) return;
    const auto oldest = in_flight_.front();
    lock.unlock();
    Complete(oldest);
    lock.lock();
    in_flight_.pop_front();
    if (in_flight_.empty()) none_in_flight_.notify_one();
  }
}

void WorkQueue::WaitUntilNoneInFlight() {
  std::unique_lock lock(mutex_);
  none_in_flight_.wait(lock, [&] { return in_flight_.empty(); });
}

void WorkQueue::Complete(Position entry) {
  absl::Status status = FinishWork(std::move(entry->work), std::move(entry->issue_status));
  const std::shared_ptr<Event> done = entry->done;
  std::unique_lock lock(mutex_);
  const bool has_passed = entry->state == State::kPassing;
  entries_.erase(entry);
  ++announcing_;
  // Waking a submitter for every place that frees up would take a processor from the kernels.
  const bool is_half_empty = --unfinished_ == kMaxUnfinished / 2;
  lock.unlock();
  if (is_half_empty) has_room_.notify_all();
  if (has_passed) may_issue_.notify_one();
  done->Set(std::move(status));
  --announcing_;
  on_progress_();
}

void WorkQueue::WaitForRoom(bool (*may_pass)()) {
  if (unfinished_ <= kMaxUnfinished || is_own_thread) return;
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [&] {
    if (unfinished_ <= kMaxUnfinished) return true;
    const auto own = std::ranges::count(entries_, std::this_thread::get_id(), &Entry::submitter);
    return own <= kMaxUnfinished / 2 && may_pass();
  });
}

bool WorkQueue::MayPass(Position entry) {
  if (!entry->IsReadyToStart()) return false;
  const auto is_in_the_way = [](const Entry& earlier) { return earlier.state <= State::kIssuing; };
  const auto comes_first = [&](const Entry& earlier) { return entry->MustFollow(earlier); };
  // Work without effects never blocks, so it can go one at a time, which bounds its memory.
  const auto takes_the_turn = [&](const Entry& other) {
    return other.state == State::kPassing && !other.order && !entry->order;
  };
  return std::any_of(entries_.begin(), entry, is_in_the_way) &&
         std::none_of(entries_.begin(), entry, comes_first) &&
         std::ranges::none_of(entries_, takes_the_turn);
}

// Needs the lock. If there is no thread to be had, the entry stays queued.
void WorkQueue::Pass(Position entry, std::function<void(Entry&)> issue) {
  const auto pass = [entry, issue = std::move(issue)](WorkQueue& queue) {
    issue(*entry);
    queue.Complete(entry);
  };
  if (Attempt([&] { StartOwnThread("tenon-passer", pass); })) entry->state = State::kPassing;
}

void WorkQueue::LetWorkPass() {
  if (is_empty()) return;
  const std::lock_guard lock(mutex_);
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (MayPass(entry)) Pass(entry, Issue);
  }
  has_room_.notify_all();
}

std::vector<WorkQueue::Held> WorkQueue::HeldByLibrary() {
  std::vector<Held> held;
  const std::lock_guard lock(mutex_);
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (!entry->order || !entry->order->uses_library || !entry->IsReadyToStart()) continue;
    const auto comes_first = [&](const Entry& earlier) { return entry->MustFollow(earlier); };
    const auto is_in_its_line = [&](const Entry& earlier) {
      return earlier.order && earlier.order->line == entry->order->line;
    };
    if (std::any_of(entries_.begin(), entry, comes_first) &&
        std::none_of(entries_.begin(), entry, is_in_its_line)) {
      held.push_back({entry->done, entry->submitted, entry->order->patience});
    }
  }
  return held;
}

bool WorkQueue::HasCallbackSince(const std::set<const Event*>& runs, Clock::time_point time) {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return entry.is_in_callback && entry.callback_began.load() < time &&
           runs.contains(entry.done.get());
  });
}

void WorkQueue::GiveUp(const Event& done, const absl::Status& cause) {
  const std::lock_guard lock(mutex_);
  const auto entry =
      std::ranges::find_if(entries_, [&](const Entry& each) { return each.done.get() == &done; });
  if (entry == entries_.end() || entry->state != State::kQueued) return;
  Pass(entry, [cause](Entry& failed) {
    failed.issue_status = cause;
    Attempt([&] { failed.work->GiveUp(cause); });
  });
}

void WorkQueue::AddDependencies(Dependencies& dependencies) {
  const std::lock_guard lock(mutex_);
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    for (const auto& input : entry->inputs) dependencies.emplace(entry->done.get(), input.get());
    for (auto earlier = entries_.begin(); earlier != entry; ++earlier) {
      if (entry->MustFollow(*earlier)) dependencies.emplace(entry->done.get(), earlier->done.get());
    }
  }
}

void WorkQueue::CancelAll() {
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : entries_) entry.done->Cancel();
}

bool WorkQueue::IsAtRest() {
  const std::lock_guard lock(mutex_);
  if (announcing_ > 0) return is_own_thread;  // Which is then asking from an event's callback.
  const auto is_in_callback = [](const Entry& entry) { return entry.is_in_callback.load(); };
  const auto is_busy = [](const Entry& entry) {
    return entry.state != State::kQueued && !entry.is_in_callback;
  };
  return entries_.empty() ||
         (std::ranges::any_of(entries_, is_in_callback) && std::ranges::none_of(entries_, is_busy));
}

}  // namespace tenon
