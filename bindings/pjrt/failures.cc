#include "failures.h"

#include <algorithm>
#include <list>
#include <mutex>

#include "python.h"

namespace tenon::pjrt {
namespace {

constexpr size_t kMostRemembered = 256;

struct Run {
  SharedEvent done;
  bool has_results;
  uint64_t thread = ThreadNumber();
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

  void MarkSeen(std::string_view message) {
    for (Run& run : failed) run.is_seen |= run.FailedWith(message);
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

void NoteSeen(const Error& error) {
  WithLedger([&] { ledger.MarkSeen(error.message); });
}

bool IsNotedFailure(std::string_view message) {
  return WithLedger([&] {
    return std::ranges::any_of(ledger.failed,
                               [&](const Run& run) { return run.FailedWith(message); });
  });
}

std::shared_ptr<const Error> TakeUnseenFailure(Among among) {
  return WithLedger([&]() -> std::shared_ptr<const Error> {
    for (const Run& run : ledger.failed) {
      if (run.is_seen || run.thread != ThreadNumber()) continue;
      if (run.has_results && among == Among::kRunsWithoutResults) continue;
      ledger.MarkSeen(run.failure->message);
      return run.failure;
    }
    return nullptr;
  });
}

}  // namespace tenon::pjrt
