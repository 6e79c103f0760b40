#include "common/lapack/library_threads.h"

#include <condition_variable>
#include <map>
#include <mutex>

namespace tenon::plugin {

struct ThreadCountHold::Holders {
  std::mutex turnstile;  // Held while waiting, so that later holds cannot starve the waiter.
  std::mutex mutex;
  std::condition_variable all_left;
  int count = 0;
  bool single_thread = false;
  int usual_threads = 1;

  bool has_lowered_threads() const { return single_thread && usual_threads > 1; }
};

// Clients that open the same library share its holders, which must outlast any run at exit.
ThreadCountHold::Holders& ThreadCountHold::HoldersOf(const ThreadControls& controls) {
  static std::mutex mutex;
  static auto& by_library = *new std::map<int (*)(), Holders>;
  const std::lock_guard lock(mutex);
  return by_library[controls.count];
}

ThreadCountHold::ThreadCountHold(const ThreadControls& controls, bool single_thread)
    : controls_(controls), holders_(controls.count ? &HoldersOf(controls) : nullptr) {
  if (!holders_) return;
  const std::lock_guard turn(holders_->turnstile);
  std::unique_lock lock(holders_->mutex);
  holders_->all_left.wait(lock, [&] {
    return holders_->count == 0 || holders_->single_thread == single_thread ||
           holders_->usual_threads == 1;
  });
  is_first_ = holders_->count++ == 0;
  if (!is_first_) return;
  holders_->single_thread = single_thread;
  holders_->usual_threads = controls_.count();
  if (holders_->has_lowered_threads()) controls_.set_count(1);
}

ThreadCountHold::~ThreadCountHold() {
  if (!holders_) return;
  const std::lock_guard lock(holders_->mutex);
  if (--holders_->count > 0) return;
  // Any other count is one that the application has chosen meanwhile.
  if (holders_->has_lowered_threads() && controls_.count() == 1)
    controls_.set_count(holders_->usual_threads);
  holders_->all_left.notify_one();
}

}  // namespace tenon::plugin
