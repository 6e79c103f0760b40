// Collectives through a plugin's extension.
#pragma once

#include "core/runtime/collectives/collectives.h"
#include "core/runtime/execution/executable.h"

namespace tenon {

struct Membership {
  Dims group;  // Places, by rank.
  int32_t rank = 0;

  int place() const { return static_cast<int>(group[rank]); }
};

Cluster::GlobalIds GlobalIdsOf(const Rendezvous& rendezvous, const Dims& places);

// Whether the plugin's library serves these places of this process; kUnimplemented if it declines.
absl::Status CheckDevices(const Rendezvous& rendezvous, const Dims& places);

// Connects the group first if need be. The collective is only queued if the plugin can do that.
absl::Status RunInPlugin(Rendezvous& rendezvous, const Executable& executable,
                         const Membership& member, const CollectiveStep& step,
                         const TenonCollective& collective, const EarlierWork& earlier);

// Leaves the cause where other processes look for it when their collectives break off.
void PublishFailure(const Rendezvous& rendezvous, const absl::Status& failure);

}  // namespace tenon
