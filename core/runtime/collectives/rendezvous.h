// Where the devices of this process wait for one another during one run.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/runtime/collectives/cluster.h"

namespace tenon {

// Devices go by their places, and each calls from one thread. The first failure ends every wait.
class Rendezvous {
 public:
  // What a device brings to a collective. The addresses are in host memory, if it needs any.
  struct Offer {
    const std::string* terms = nullptr;
    const std::byte* source = nullptr;
    std::byte* destination = nullptr;
  };

  // `name` is the same in all processes, and no other run has it. It is empty if none takes part.
  Rendezvous(std::shared_ptr<Cluster> cluster, Assignment assignment, std::string name);

  Cluster& cluster() const { return *cluster_; }
  const Assignment& assignment() const { return assignment_; }
  const std::string& name() const { return name_; }
  // A run that leaves the plugin's library alone need not keep its place in the library's order.
  void AvoidLibrary() { avoids_library_ = true; }
  bool avoids_library() const { return avoids_library_; }
  bool IsLocal(int64_t place) const { return cluster_->IsLocal(assignment_.devices[place]); }
  // Such as "replica 1, partition 0 (device 3)".
  std::string Describe(int64_t place) const;

  // Calls `work` once all of `peers`, which are local, have offered the same terms. Meanwhile it
  // may use their offers. Returns when they are done with this one, even after a failure.
  absl::Status Exchange(int place, std::span<const int64_t> peers, const Offer& offer,
                        absl::FunctionRef<void()> work);
  const Offer& offer(int64_t place) const { return participants_[place].offer; }

  // Messages with one key arrive in order. `sender` is the place that is to post it.
  void Post(int64_t receiver, const std::string& key, std::string message);
  absl::StatusOr<std::string> Receive(int place, const std::string& key, int64_t sender);

  // What a device knows in this run of a group that spans processes.
  enum class Agreement : uint8_t { kUnknown, kSoFar, kForTheRun };
  Agreement& AgreementOf(int place, const Cluster::GlobalIds& group) {
    return participants_[place].agreements[group];
  }

  // Returns the run's first failure, which says whose it was.
  absl::Status Fail(int place, const absl::Status& status);
  absl::Status failure() const { return has_failed_ ? failure_ : absl::OkStatus(); }
  void Leave(int place);

 private:
  struct alignas(64) Participant {
    Offer offer;
    std::vector<std::atomic<uint32_t>> signals;  // How many it has given to each place.
    std::atomic<bool> has_left = false;
    std::atomic<bool> is_asleep = false;
    std::atomic<bool> uses_offers = false;
    std::condition_variable has_news;
    std::map<std::string, std::deque<std::string>> messages;  // Under the mutex.
    std::atomic<uint64_t> message_count = 0;
    std::map<Cluster::GlobalIds, Agreement> agreements;
  };

  absl::Status Barrier(int place, std::span<const int64_t> peers);
  absl::Status UseOffers(int place, std::span<const int64_t> peers, absl::FunctionRef<void()> work);
  absl::Status WaitFor(int place, int64_t peer, absl::FunctionRef<bool()> is_done);
  void Wake(Participant& participant);

  const std::shared_ptr<Cluster> cluster_;
  const Assignment assignment_;
  const std::string name_;
  bool avoids_library_ = false;
  std::vector<Participant> participants_;
  std::mutex mutex_;
  std::atomic<bool> has_failed_ = false;
  absl::Status failure_;  // Set once, before has_failed_.
};

}  // namespace tenon
