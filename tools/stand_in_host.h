// Answers a program's callbacks, whose functions stayed in the process that made the program.
#pragma once

#include <map>
#include <vector>

#include "c_api/tenon.h"

namespace tenon::tools {

// Discards what is sent. A recv gets the next array that a snapshot recorded on its channel, or
// else zeros, which a line on standard error then says.
class StandInHost {
 public:
  // `snapshot` may be null, and must outlive this.
  explicit StandInHost(const TenonSnapshotInfo* snapshot, int64_t place = 0);
  StandInHost(const StandInHost&) = delete;
  StandInHost& operator=(const StandInHost&) = delete;

  // For one run at a time, which gets the record from its start.
  const TenonExecuteOptions* OptionsForRun();

 private:
  struct Channel {
    std::vector<const TenonHostArray*> recorded;
    size_t next = 0;
  };

  void Receive(int64_t channel, const TenonShape& shape, char* data);

  std::map<int64_t, Channel> channels_;
  bool has_warned_ = false;
  TenonExecuteOptions options_;
};

}  // namespace tenon::tools
