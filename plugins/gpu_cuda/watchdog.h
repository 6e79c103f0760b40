// Looks after the collectives that are queued on one communicator, so that nothing else need poll.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <thread>

#include "c_api/tenon_collectives.h"
#include "gpu_cuda/context.h"

namespace tenon::plugin::cuda {

class Watchdog {
 public:
  using Clock = std::chrono::steady_clock;

  struct Watched {
    const TenonPeers* peers;
    Owned<CUevent> start;  // Recorded just before the collective, and `end` just after it.
    CUevent end;
    std::optional<Clock::time_point> running_since = {};
  };
  using Entry = std::list<Watched>::iterator;

  // `inspect` gets the oldest collective that has not ended, and whether its time is over. It is
  // called with the context current and the mutex held.
  using Inspect = std::function<void(const TenonPeers& peers, bool is_late)>;

  Watchdog(const Context& context, Inspect inspect)
      : context_(context),
        inspect_(std::move(inspect)),
        thread_([this](const std::stop_token& stop) { Loop(stop); }) {}

  // Whoever calls the library holds this, as does a caller of the next two.
  std::mutex& mutex() { return mutex_; }
  Entry Add(Watched watched);
  void Remove(Entry entry) { watched_.erase(entry); }

 private:
  void Loop(const std::stop_token& stop);
  void Look();

  const Context& context_;
  const Inspect inspect_;
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::list<Watched> watched_;
  bool is_idle_ = true;
  std::jthread thread_;  // Last, so that it ends first.
};

}  // namespace tenon::plugin::cuda
