// Runs the steps that span devices.
#pragma once

#include <span>

#include "core/runtime/collectives/issued_work.h"
#include "core/runtime/collectives/rendezvous.h"
#include "core/runtime/execution/executable.h"

namespace tenon {

struct EarlierWork {
  IssuedWork& issued;
  absl::FunctionRef<absl::Status()> drain;  // Waits until the device is idle.
};

// Adds the collective to the issued work if the plugin can queue it. Otherwise it drains the
// device, and blocks.
absl::Status RunCollective(Rendezvous& rendezvous, int place, const Executable& executable,
                           const CollectiveStep& step, std::span<const TenonBinding> slots,
                           const EarlierWork& earlier);

// Blocks, and needs the device to be idle.
absl::Status RunTransfer(Rendezvous& rendezvous, int place, const Device& device,
                         const DeviceTransferStep& transfer, std::span<const TenonBinding> slots);

// Ends a device's part in a run. After a failure it tells the others why, and drops the
// communicators that may have been left in the middle of something.
void LeaveRendezvous(Rendezvous& rendezvous, int place, const Executable& executable,
                     const absl::Status& status);
// Tells the others why a device takes no part. Its communicators stay with the runs before it.
void StayAway(Rendezvous& rendezvous, int place, const absl::Status& cause);

}  // namespace tenon
