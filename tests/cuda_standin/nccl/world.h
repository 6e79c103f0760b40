// The ranks of one communicator, and the calls that they have yet to match.
#pragma once

#include <cuda.h>
#include <nccl.h>

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace cuda_standin::nccl {

struct Misuse {
  ncclResult_t code;
  std::string message;
};

enum class Kind : uint8_t { kAllReduce, kReduceScatter, kAllGather, kBroadcast, kSend, kRecv };

struct Call {
  Kind kind;
  ncclComm_t comm;
  CUstream stream;
  const void* source;
  void* destination;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t reduction = ncclSum;
  int peer = 0;  // Or the root.
};

struct World {
  std::vector<ncclComm_t> ranks;  // Null before a rank has joined, and after it has gone.
  int joined = 0;
  ncclResult_t error = ncclSuccess;
  std::map<int, std::deque<Call>> collectives;                      // By rank.
  std::map<std::pair<int, int>, std::deque<Call>> sends, receives;  // By source and target.

  void Post(const Call& call);
  // Puts the calls that have found their partners on their streams.
  void Match();
};

size_t SizeOf(ncclDataType_t type);

}  // namespace cuda_standin::nccl

struct ncclComm {
  std::shared_ptr<cuda_standin::nccl::World> world;
  int rank;
  CUcontext context;
  int unmatched = 0;
  std::shared_ptr<std::atomic<bool>> is_aborted = std::make_shared<std::atomic<bool>>();
  bool is_known_idle = false;  // The caller has seen ncclSuccess since its last call.
};
