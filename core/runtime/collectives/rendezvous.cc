#include "core/runtime/collectives/rendezvous.h"

#include <thread>

#include "core/runtime/cancellation.h"
#include "core/runtime/errors.h"
#include "core/runtime/process_limits.h"
#include "os/waiting.h"

namespace tenon {
namespace {

// About the time that a peer takes to wake. A device never yields: on a busy machine that costs it
// whole time slices, during which all its peers wait.
constexpr int64_t kSpinNanoseconds = 50'000;

}  // namespace

Rendezvous::Rendezvous(std::shared_ptr<Cluster> cluster, Assignment assignment, std::string name)
    : cluster_(std::move(cluster)),
      assignment_(std::move(assignment)),
      name_(std::move(name)),
      participants_(assignment_.size()) {
  for (int place = 0; place < assignment_.size(); ++place) {
    if (IsLocal(place))
      participants_[place].signals = std::vector<std::atomic<uint32_t>>(participants_.size());
  }
}

std::string Rendezvous::Describe(int64_t place) const {
  return absl::StrCat("replica ", place / assignment_.partitions, ", partition ",
                      place % assignment_.partitions, " (device ", assignment_.devices[place], ")");
}

absl::Status Rendezvous::Exchange(int place, std::span<const int64_t> peers, const Offer& offer,
                                  absl::FunctionRef<void()> work) {
  participants_[place].offer = offer;
  absl::Status status = CatchExceptions([&] {
    TENON_RETURN_IF_ERROR(Barrier(place, peers));
    TENON_RETURN_IF_ERROR(UseOffers(place, peers, work));
    return Barrier(place, peers);
  });
  participants_[place].uses_offers = false;
  if (status.ok()) return status;
  // From here on nobody starts to use an offer, and those who have started wait for nothing.
  Fail(place, status).IgnoreError();
  for (const Participant& participant : participants_) {
    while (participant.uses_offers) std::this_thread::yield();
  }
  return status;
}

absl::Status Rendezvous::UseOffers(int place, std::span<const int64_t> peers,
                                   absl::FunctionRef<void()> work) {
  Participant& own = participants_[place];
  own.uses_offers = true;
  TENON_RETURN_IF_ERROR(failure());
  for (const int64_t peer : peers) {
    if (*offer(peer).terms == *own.offer.terms) continue;
    return InvalidArgument("devices disagree: ", Describe(place), " runs ", *own.offer.terms,
                           ", but ", Describe(peer), " runs ", *offer(peer).terms);
  }
  work();
  own.uses_offers = false;
  return absl::OkStatus();
}

// Each pair counts for itself, so groups may overlap and devices may take different branches.
absl::Status Rendezvous::Barrier(int place, std::span<const int64_t> peers) {
  Participant& own = participants_[place];
  for (const int64_t peer : peers) {
    ++own.signals[peer];
    Wake(participants_[peer]);
  }
  for (const int64_t peer : peers) {
    const uint32_t one_short = own.signals[peer] - 1;
    TENON_RETURN_IF_ERROR(
        WaitFor(place, peer, [&] { return participants_[peer].signals[place] != one_short; }));
  }
  return absl::OkStatus();
}

absl::Status Rendezvous::WaitFor(int place, int64_t peer, absl::FunctionRef<bool()> is_done) {
  const auto is_over = [&] { return is_done() || has_failed_ || participants_[peer].has_left; };
  static const int processors = AvailableProcessors();
  const bool is_crowded =
      cluster_->backend().devices().size() > processors && participants_.size() > processors;
  Spinner spinner = {.limit = kSpinNanoseconds, .yield_after = INT64_MAX};
  while (!is_crowded && !is_over() && Spin(&spinner)) continue;
  if (!is_over()) {
    Participant& own = participants_[place];
    std::unique_lock lock(mutex_);
    own.is_asleep = true;
    const absl::Status waited =
        WaitUnlessCancelled(own.has_news, lock, cluster_->timeout(), is_over);
    own.is_asleep = false;
    TENON_RETURN_IF_ERROR(waited);
  }
  if (is_done()) return absl::OkStatus();
  TENON_RETURN_IF_ERROR(failure());
  if (participants_[peer].has_left)
    return absl::AbortedError(Describe(peer) + " ended its run without taking part");
  return absl::DeadlineExceededError(absl::StrCat(Describe(peer), " did not arrive within ",
                                                  cluster_->timeout().count(),
                                                  " ms (option timeout_ms)"));
}

void Rendezvous::Wake(Participant& participant) {
  if (!participant.is_asleep) return;
  {
    const std::lock_guard sleeper_is_waiting(mutex_);
  }
  participant.has_news.notify_one();
}

void Rendezvous::Post(int64_t receiver, const std::string& key, std::string message) {
  Participant& participant = participants_[receiver];
  const std::lock_guard lock(mutex_);
  participant.messages[key].push_back(std::move(message));
  ++participant.message_count;
  participant.has_news.notify_one();
}

absl::StatusOr<std::string> Rendezvous::Receive(int place, const std::string& key, int64_t sender) {
  Participant& own = participants_[place];
  while (true) {
    std::unique_lock lock(mutex_);
    if (std::deque<std::string>& messages = own.messages[key]; !messages.empty()) {
      std::string message = std::move(messages.front());
      messages.pop_front();
      return message;
    }
    const uint64_t seen = own.message_count;
    lock.unlock();
    TENON_RETURN_IF_ERROR(WaitFor(place, sender, [&] { return own.message_count != seen; }));
  }
}

absl::Status Rendezvous::Fail(int place, const absl::Status& status) {
  const std::lock_guard lock(mutex_);
  if (!has_failed_) {
    failure_ = Annotate(Describe(place) + " failed", status);
    has_failed_ = true;
    for (Participant& participant : participants_) participant.has_news.notify_one();
  }
  return failure_;
}

void Rendezvous::Leave(int place) {
  participants_[place].has_left = true;
  for (Participant& participant : participants_) Wake(participant);
}

}  // namespace tenon
