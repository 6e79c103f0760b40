// Starts the devices of runs that communicate.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>

#include "absl/functional/function_ref.h"
#include "core/runtime/collectives/rendezvous.h"

namespace tenon {

class Launcher {
 public:
  explicit Launcher(std::shared_ptr<Cluster> cluster) : cluster_(std::move(cluster)) {}

  Cluster& cluster() const { return *cluster_; }

  // Has `start` queue the work of `places`, which are local and distinct, while no other run can
  // come between them. Calls with one `run_id` get one rendezvous.
  absl::Status Launch(const Assignment& assignment, std::span<const int> places, uint64_t run_id,
                      uint64_t effect_order,
                      absl::FunctionRef<void(const std::shared_ptr<Rendezvous>&)> start);

 private:
  struct Incomplete {
    std::shared_ptr<Rendezvous> rendezvous;
    std::set<int> places;  // That have been launched.
  };

  std::shared_ptr<Rendezvous> NewRendezvous(const Assignment& assignment, uint64_t run_id,
                                            uint64_t effect_order, bool is_in_process);
  bool MayHaveToPass(uint64_t effect_order);

  const std::shared_ptr<Cluster> cluster_;
  std::mutex mutex_;
  std::map<uint64_t, Incomplete> incomplete_;
  std::map<uint64_t, std::weak_ptr<Rendezvous>> last_in_library_;  // By the order of its effects.
  std::map<std::vector<int32_t>, uint64_t> run_counts_;  // For devices that span processes.
};

}  // namespace tenon
