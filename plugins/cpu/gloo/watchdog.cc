#include "cpu/gloo/watchdog.h"

#include <gloo/transport/unbound_buffer.h>

#include <chrono>
#include <utility>

namespace tenon::plugin::cpu {
namespace {

constexpr std::chrono::milliseconds kTimeBetweenLooks{50};

// Gloo has no call for this, but any wait that times out fails all others of its context.
void BreakConnections(gloo::Context& context) noexcept {
  try {
    context.createUnboundBuffer(nullptr, 0)->waitRecv(std::chrono::milliseconds(1));
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace

Watchdog::Watchdog(std::shared_ptr<gloo::Context> context)
    : context_(std::move(context)), thread_([this](const std::stop_token& stop) { Serve(stop); }) {}

void Watchdog::Serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    is_asleep_ = true;
    has_news_.wait(lock, stop, [&] { return peers_ != nullptr || !is_asleep_; });
    is_asleep_ = false;
    has_news_.wait_for(lock, stop, kTimeBetweenLooks, [] { return false; });
    if (peers_ != nullptr && peers_->should_stop(peers_->context) != 0) BreakConnections(*context_);
  }
}

Watchdog::Watch::Watch(Watchdog& watchdog, const TenonPeers& peers) : watchdog_(watchdog) {
  const std::lock_guard lock(watchdog_.mutex_);
  watchdog_.peers_ = &peers;
  // A series of quick collectives wakes it only once for each look.
  if (std::exchange(watchdog_.is_asleep_, false)) watchdog_.has_news_.notify_one();
}

Watchdog::Watch::~Watch() {
  const std::lock_guard lock(watchdog_.mutex_);
  watchdog_.peers_ = nullptr;
}

}  // namespace tenon::plugin::cpu
