#include "core/runtime/collectives/launcher.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/runtime/execution/execution.h"

namespace tenon {

// Whether a callback may come to wait for a new run, while holding up one that uses the library.
bool Launcher::MayHaveToPass(uint64_t effect_order) {
  std::erase_if(last_in_library_, [](const auto& last) { return last.second.expired(); });
  const size_t not_passed = IsInCallback() ? 0 : last_in_library_.count(effect_order);
  return last_in_library_.size() > not_passed && AnyRunMayCallBack();
}

std::shared_ptr<Rendezvous> Launcher::NewRendezvous(const Assignment& assignment, uint64_t run_id,
                                                    uint64_t effect_order, bool is_in_process) {
  std::string name;
  if (!is_in_process) {
    name = absl::StrCat(run_id != 0 ? "run-id-" : "run-",
                        run_id != 0 ? run_id : ++run_counts_[assignment.devices], "-on-",
                        absl::StrJoin(assignment.devices, ","));
  }
  auto rendezvous = std::make_shared<Rendezvous>(cluster_, assignment, std::move(name));
  if (MayHaveToPass(effect_order) && is_in_process) {
    rendezvous->AvoidLibrary();
  } else {
    last_in_library_[effect_order] = rendezvous;
  }
  return rendezvous;
}

absl::Status Launcher::Launch(const Assignment& assignment, std::span<const int> places,
                              uint64_t run_id, uint64_t effect_order,
                              absl::FunctionRef<void(const std::shared_ptr<Rendezvous>&)> start) {
  const size_t local_count =
      std::ranges::count_if(assignment.devices, [&](int32_t id) { return cluster_->IsLocal(id); });
  const bool is_in_process = local_count == assignment.devices.size();
  const std::lock_guard lock(mutex_);
  if (places.size() == local_count) {
    start(NewRendezvous(assignment, run_id, effect_order, is_in_process));
    return absl::OkStatus();
  }
  if (run_id == 0) {
    return InvalidArgument("a run on ", local_count, " devices needs a run id to be launched on ",
                           places.size(), " at a time");
  }
  // A late part of an abandoned run learns of its failure at once, as long as that is remembered.
  constexpr size_t kRememberedRuns = 1024;
  if (incomplete_.size() > kRememberedRuns) {
    std::erase_if(incomplete_,
                  [](const auto& run) { return run.second.rendezvous.use_count() == 1; });
  }
  Incomplete& run = incomplete_[run_id];
  if (run.rendezvous == nullptr)
    run.rendezvous = NewRendezvous(assignment, run_id, effect_order, is_in_process);
  if (run.rendezvous->assignment() != assignment) {
    return InvalidArgument("run ", run_id, " has the assignment ",
                           run.rendezvous->assignment().ToString(), ", not ",
                           assignment.ToString());
  }
  for (const int place : places) {
    if (run.places.contains(place))
      return InvalidArgument("place ", place, " of run ", run_id, " has already been launched");
  }
  run.places.insert(places.begin(), places.end());
  start(run.rendezvous);
  if (run.places.size() == local_count) incomplete_.erase(run_id);
  return absl::OkStatus();
}

}  // namespace tenon
