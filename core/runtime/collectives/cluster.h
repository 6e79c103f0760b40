// What a client knows of the devices of all processes, and what lasts between their runs.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "c_api/tenon.h"
#include "core/runtime/collectives/assignment.h"
#include "core/runtime/plugins/backend.h"

namespace tenon {

class Cluster {
 public:
  using GlobalIds = std::vector<int32_t>;  // Of the devices of a group, by rank.

  Cluster(std::shared_ptr<const Backend> backend, std::chrono::milliseconds timeout);

  // Exchanges device counts with the other processes. Not thread-safe.
  absl::Status Join(int process, int process_count, const TenonStore& store);

  const Backend& backend() const { return *backend_; }
  std::chrono::milliseconds timeout() const { return timeout_; }
  int device_count() const { return first_ids_.back(); }
  int ProcessOf(int global_id) const;
  int GlobalId(int device) const { return first_ids_[process_] + device; }
  int LocalIndex(int global_id) const { return global_id - first_ids_[process_]; }
  bool IsLocal(int global_id) const {
    return global_id >= first_ids_[process_] && global_id < first_ids_[process_ + 1];
  }

  // These need Join.
  absl::Status Put(const std::string& key, absl::string_view value) const;
  absl::StatusOr<std::string> Get(const std::string& key, std::chrono::milliseconds timeout) const;

  const TenonCollectivesExtension* collectives();  // May be null.
  // Null if none is kept.
  std::shared_ptr<TenonCommunicator> FindCommunicator(const GlobalIds& group, int global_id);
  std::shared_ptr<TenonCommunicator> KeepCommunicator(const GlobalIds& group, int global_id,
                                                      TenonCommunicator* communicator);
  // Forgets those of all its members in this process.
  void DropCommunicators(const GlobalIds& group);

 private:
  const std::shared_ptr<const Backend> backend_;
  const std::chrono::milliseconds timeout_;
  int process_ = 0;
  std::vector<int> first_ids_;  // By process, and then the count of devices.
  TenonStore store_ = {};

  std::once_flag found_collectives_;
  std::optional<TenonCollectivesExtension> collectives_;
  std::mutex mutex_;
  std::map<GlobalIds, std::map<int, std::shared_ptr<TenonCommunicator>>> communicators_;
};

}  // namespace tenon
