#include "core/runtime/sequencer.h"

#include <pthread.h>

#include <deque>
#include <optional>
#include <thread>

#include "core/runtime/errors.h"

namespace tenon {
namespace {

constexpr int kMaxUnfinished = 32;

thread_local bool on_sequencer_thread = false;

absl::Status Issue(Work& work) {
  return CatchExceptions([&] { return work.Issue(); });
}

absl::Status Finish(std::unique_ptr<Work> work, absl::Status status) {
  if (status.ok()) status = CatchExceptions([&] { return work->Finish(); });
  work.reset();
  return status;
}

}  // namespace

struct Sequencer::Queue : std::enable_shared_from_this<Queue> {
  struct Entry {
    std::unique_ptr<Work> work;
    std::shared_ptr<Event> done;
    absl::Status issue_status = {};
  };

  // The entries that wait for one thread.
  struct Stage {
    std::deque<Entry> entries;
    std::condition_variable has_news;
    bool has_thread = false;
    bool closed = false;

    void Close() {
      closed = true;
      has_news.notify_one();
    }
  };

  // Needs the mutex. If this throws, the entry is still whole.
  void Push(Stage& stage, void (Queue::*serve)(), Entry& entry) {
    if (!stage.has_thread) {
      std::thread(serve, shared_from_this()).detach();
      stage.has_thread = true;
    }
    stage.entries.push_back(std::move(entry));
  }

  // Nothing, once the stage is closed and empty.
  std::optional<Entry> Pop(Stage& stage) {
    std::unique_lock lock(mutex);
    stage.has_news.wait(lock, [&] { return stage.closed || !stage.entries.empty(); });
    if (stage.entries.empty()) return std::nullopt;
    Entry entry = std::move(stage.entries.front());
    stage.entries.pop_front();
    return entry;
  }

  void IssueAll() {
    pthread_setname_np(pthread_self(), "tenon-device");
    on_sequencer_thread = true;
    while (std::optional<Entry> entry = Pop(submitted)) {
      if (entry->work->CallsBack()) WaitUntilNoneInFlight();
      entry->issue_status = Issue(*entry->work);
      const bool detaches = entry->issue_status.ok() && entry->work->Detach(entry->done);
      // Events are set in order, so nothing overtakes work in flight.
      if ((detaches || in_flight > 0) && HandOver(*entry)) continue;
      WaitUntilNoneInFlight();
      Complete(std::move(*entry));
    }
    const std::lock_guard lock(mutex);
    issued.Close();
  }

  // Fails if there is no thread or memory for it.
  bool HandOver(Entry& entry) {
    const auto push = [&] {
      const std::lock_guard lock(mutex);
      Push(issued, &Queue::FinishAll, entry);
      ++in_flight;
      return absl::OkStatus();
    };
    const bool is_pushed = CatchExceptions(push).ok();
    issued.has_news.notify_one();
    return is_pushed;
  }

  void FinishAll() {
    pthread_setname_np(pthread_self(), "tenon-finish");
    on_sequencer_thread = true;
    while (std::optional<Entry> entry = Pop(issued)) {
      Complete(std::move(*entry));
      const std::lock_guard lock(mutex);
      if (--in_flight == 0) none_in_flight.notify_one();
    }
  }

  void WaitUntilNoneInFlight() {
    if (in_flight == 0) return;
    std::unique_lock lock(mutex);
    none_in_flight.wait(lock, [&] { return in_flight == 0; });
  }

  void Complete(Entry entry) {
    absl::Status status = Finish(std::move(entry.work), std::move(entry.issue_status));
    std::unique_lock lock(mutex);
    // Waking a submitter for every place that frees up would take a processor from the kernels.
    const bool half_empty = --unfinished == kMaxUnfinished / 2;
    lock.unlock();
    if (half_empty) has_room.notify_all();
    entry.done->Set(std::move(status));
  }

  std::mutex mutex;
  Stage submitted;
  Stage issued;
  std::condition_variable has_room;
  std::condition_variable none_in_flight;
  // These change under the mutex.
  std::atomic<int> unfinished = 0;  // Queued or running.
  std::atomic<int> in_flight = 0;   // With the second thread.
};

Sequencer::Sequencer() : queue_(std::make_shared<Queue>()) {}

Sequencer::~Sequencer() {
  const std::lock_guard lock(queue_->mutex);
  queue_->submitted.Close();
}

void Sequencer::Submit(std::unique_ptr<Work> work, std::shared_ptr<Event> done,
                       RunInline run_inline) {
  const bool may_run_here = on_sequencer_thread || run_inline == RunInline::kAlways ||
                            (run_inline == RunInline::kIfIdle && queue_->unfinished == 0);
  if (may_run_here && work->HasInputs()) {
    auto run = [work = std::move(work), done = std::move(done)]() mutable {
      absl::Status status = Issue(*work);
      done->Set(Finish(std::move(work), std::move(status)));
    };
    if (run_inline != RunInline::kNotEvenInCallbacks) return run();
    std::thread([run = std::move(run)]() mutable {
      on_sequencer_thread = true;
      run();
    }).detach();
    return;
  }
  // Once the work is queued, its end may take this object with it.
  const std::shared_ptr<Queue> queue = queue_;
  {
    const std::lock_guard lock(queue->mutex);
    Queue::Entry entry = {std::move(work), std::move(done)};
    queue->Push(queue->submitted, &Queue::IssueAll, entry);
    ++queue->unfinished;
  }
  queue->submitted.has_news.notify_one();
}

void Sequencer::WaitForRoom() {
  if (queue_->unfinished <= kMaxUnfinished || on_sequencer_thread) return;
  std::unique_lock lock(queue_->mutex);
  queue_->has_room.wait(lock, [&] { return queue_->unfinished <= kMaxUnfinished; });
}

}  // namespace tenon
