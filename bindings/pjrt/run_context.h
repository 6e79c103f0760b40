// What one device's part of a run needs in order to leave Tenon: for callbacks and custom calls.
#pragma once

#include <memory>
#include <vector>

#include "ffi_abi.h"

namespace tenon::pjrt {

class CallSites;

struct ExecuteContext {
  std::vector<ffi::UserDatum> user_data;  // Their owner keeps them until its runs have ended.
};

struct RunContext {
  std::vector<ffi::UserDatum> user_data;
  std::vector<Sender> senders;
  std::vector<Receiver> receivers;
  std::shared_ptr<const CallSites> sites;
  int64_t run_id = 0;
  int32_t device = 0;  // Among those of this process.
  int32_t replica_count = 1;
  int32_t partition_count = 1;
};

}  // namespace tenon::pjrt
