#pragma once

#include <chrono>

#include "session.h"
#include "stand_in_host.h"

namespace tenon::tools {

using Clock = std::chrono::steady_clock;

inline double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Runs a program again and again, as a training loop would.
class Repeater {
 public:
  // `snapshot` may be null, and must outlive this.
  Repeater(const Flags& flags, const Session& session, const TenonExecutable& executable,
           const TenonSnapshotInfo* snapshot);

  double TimeOneRun();

 private:
  void ReplaceDonated(Buffers& results);

  const Session& session_;
  const TenonExecutable& executable_;
  Ports parameters_;
  std::vector<HostArray> arrays_;
  Buffers arguments_;
  StandInHost host_;
};

}  // namespace tenon::tools
