// Answers a program's callbacks and custom calls, whose functions stayed in another process.
#pragma once

#include <map>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "c_api/tenon.h"

namespace tenon::tools {

// Discards what is sent. A recv or a call gets the next arrays that a snapshot recorded for it, or
// else zeros, which a line on standard error then says.
class StandInHost {
 public:
  // `snapshot` may be null, and must outlive this.
  explicit StandInHost(const TenonSnapshotInfo* snapshot, int64_t place = 0);
  StandInHost(const StandInHost&) = delete;
  StandInHost& operator=(const StandInHost&) = delete;

  // Lets programs compile that have JAX's callbacks, or the custom calls that the snapshot
  // recorded. Their runs need OptionsForRun().
  static void RegisterCalls(const char* plugin, const TenonSnapshotInfo* snapshot);

  // For one run at a time, which gets the record from its start.
  const TenonExecuteOptions* OptionsForRun();

 private:
  // A channel, or a target and its config. The numbers of sites may differ on another plugin.
  using Source = std::tuple<int64_t, std::string_view, std::string_view>;
  struct Record {
    std::vector<const TenonHostArray*> recorded;
    size_t next = 0;
  };

  static TenonError* Call(void* context, const TenonCustomCall* call);
  void Fill(const Source& source, std::span<const TenonShape> shapes, void* const* arrays);
  const void* TakeNext(const Source& source, const TenonShape& shape);

  std::map<Source, Record> records_;
  bool has_warned_ = false;
  TenonExecuteOptions options_;
};

}  // namespace tenon::tools
