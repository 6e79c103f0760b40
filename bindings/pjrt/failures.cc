#include "failures.h"

#include <algorithm>
#include <list>
#include <mutex>

#include "python.h"

namespace tenon::pjrt {
namespace {

constexpr size_t kMostRemembered = 256;

// Expires when the thread ends.
std::weak_ptr<const int> ThreadLife() {
  thread_local const auto life = std::make_shared<const int>();
  return life;
}

struct Run {
  SharedEvent done;
  bool has_results;
  uint64_t thread = ThreadNumber();
  std::weak_ptr<const int> thread_life = ThreadLife();
  std::shared_ptr<const Error> failure = {};
  bool is_seen = false;

  // A failure passes on to later runs as it is, and to other devices with some words before it.
  bool FailedWith(std::string_view message) const {
    return failure != nullptr && (message.find(failure->message) != std::string_view::npos ||
                                  failure->message.ends_with(message));
  }
};

struct Ledger {
  std::mutex mutex;
  std::list<Run> pending;
  std::list<Run> failed;

  void Update() {
    for (auto next = pending.begin(); next != pending.end();) {
      const auto run = next++;
      if (!tenon_event_is_ready(run->done.get())) continue;
      run->failure.reset(Adopt(tenon_event_wait(run->done.get())));
      if (run->failure == nullptr) {
        pending.erase(run);
        continue;
      }
      run->is_seen = run->failure->code == TENON_CANCELLED;  // The user asked for that.
      failed.splice(failed.end(), pending, run);
      if (failed.size() <= kMostRemembered) continue;
      const auto seen = std::ranges::find(failed, true, &Run::is_seen);
      failed.erase(seen != failed.end() ? seen : std::next(failed.begin()));
    }
  }

  // Other threads' runs may have failed with the same words.
  void MarkSeen(std::string_view message, uint64_t thread) {
    const auto is_own = [&](const Run& run) {
      return run.thread == thread && run.FailedWith(message);
    };
    const bool has_own = std::ranges::any_of(failed, is_own);
    for (Run& run : failed) run.is_seen |= has_own ? is_own(run) : run.FailedWith(message);
  }
};

Ledger& ledger = *new Ledger;  // Never destroyed, since runs may end while the process exits.

template <typename Use>
auto WithLedger(const Use& use) {
  const std::lock_guard lock(ledger.mutex);
  ledger.Update();
  return use();
}

}  // namespace

void NoteRun(SharedEvent done, bool has_results) {
  WithLedger([&] { ledger.pending.push_back({std::move(done), has_results}); });
}

void NoteSeen(std::string_view message) {
  WithLedger([&] { ledger.MarkSeen(message, ThreadNumber()); });
}

bool AwaitRuns(Whose whose, int32_t timeout_ms) {
  const SharedEvent awaited = WithLedger([&]() -> SharedEvent {
    for (const Run& run : ledger.pending) {
      const bool counts = whose == Whose::kThisThread     ? run.thread == ThreadNumber()
                          : whose == Whose::kEndedThreads ? run.thread_life.expired()
                                                          : true;
      if (counts) return run.done;
    }
    return nullptr;
  });
  // Where a wait could never end, in a callback or a forked child, there is nothing to wait for.
  return awaited == nullptr ||
         (tenon_event_wait_for(awaited.get(), timeout_ms) && !tenon_event_is_ready(awaited.get()));
}

bool IsNotedFailure(std::string_view message) {
  return WithLedger([&] {
    return std::ranges::any_of(ledger.failed,
                               [&](const Run& run) { return run.FailedWith(message); });
  });
}

std::shared_ptr<const Error> TakeUnseenFailure(Occasion occasion) {
  return WithLedger([&]() -> std::shared_ptr<const Error> {
    for (const Run& run : ledger.failed) {
      const bool is_own = run.thread == ThreadNumber();
      const bool is_due =
          occasion == Occasion::kBarrier ? is_own || !run.has_results : is_own && !run.has_results;
      if (run.is_seen || !is_due) continue;
      ledger.MarkSeen(run.failure->message, run.thread);
      return run.failure;
    }
    return nullptr;
  });
}

}  // namespace tenon::pjrt
