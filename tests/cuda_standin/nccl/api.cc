// NCCL's entry points, for communicators that do not block and whose ranks are in one process.
#include <cstring>
#include <mutex>
#include <set>
#include <utility>

#include "nccl/world.h"
#include "sibling.h"

namespace cuda_standin::nccl {
namespace {

struct State {
  std::mutex mutex;
  std::map<uint64_t, std::shared_ptr<World>> worlds;  // By id, until all ranks have joined.
  uint64_t last_id = 0;
  std::set<ncclComm_t> comms;
};

State& Shared() {
  static auto* const state = new State;
  return *state;
}

thread_local int group_depth = 0;
thread_local std::vector<Call> grouped;
thread_local std::string last_error;

void Expect(bool condition, const char* message, ncclResult_t code = ncclInvalidUsage) {
  if (!condition) throw Misuse{code, message};
}

template <typename Body>
ncclResult_t Enter(const char* function, const Body& body) {
  if (const int injected = NoteCall(function)) return static_cast<ncclResult_t>(injected);
  const std::lock_guard lock(Shared().mutex);
  try {
    return body();
  } catch (const Misuse& misuse) {
    Diagnose(function, last_error = misuse.message);
    return misuse.code;
  }
}

World& WorldOf(ncclComm_t comm) {
  Expect(Shared().comms.contains(comm), "the communicator does not exist", ncclInvalidArgument);
  return *comm->world;
}

ncclResult_t Flush() {
  const std::vector<Call> calls = std::exchange(grouped, {});
  for (const Call& call : calls) {
    World& world = WorldOf(call.comm);
    if (world.error != ncclSuccess) return world.error;
    call.comm->is_known_idle = false;
    world.Post(call);
  }
  for (const Call& call : calls) {
    try {
      call.comm->world->Match();
    } catch (const Misuse& misuse) {
      call.comm->world->error = misuse.code;
      throw;
    }
  }
  return calls.empty() ? ncclSuccess : ncclInProgress;
}

ncclResult_t Issue(const char* function, const Call& call) {
  return Enter(function, [&] {
    const World& world = WorldOf(call.comm);
    Expect(call.comm->is_known_idle,
           "ncclCommGetAsyncError has not said that the previous call is done");
    Expect(call.peer >= 0 && call.peer < std::ssize(world.ranks), "there is no such rank",
           ncclInvalidArgument);
    Expect(call.count > 0 && SizeOf(call.type) > 0 && call.reduction < ncclAvg,
           "the stand-in lacks empty calls and averages", ncclInvalidArgument);
    for (const Call& earlier : grouped) {
      Expect(earlier.comm != call.comm || earlier.stream == call.stream,
             "a group mixes streams, which ties them all together");
    }
    grouped.push_back(call);
    return group_depth > 0 ? ncclSuccess : Flush();
  });
}

}  // namespace
}  // namespace cuda_standin::nccl

using namespace cuda_standin::nccl;

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclInvalidUsage  ? "invalid usage"
         : result == ncclRemoteError ? "remote error"
                                     : "error";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_error.c_str(); }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return Enter(__func__, [&] {
    const uint64_t number = ++Shared().last_id;
    Shared().worlds[number] = std::make_shared<World>();
    *id = {};
    std::memcpy(id, &number, sizeof number);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int rank_count, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return Enter(__func__, [&] {
    uint64_t number = 0;
    std::memcpy(&number, &id, sizeof number);
    Expect(Shared().worlds.contains(number), "the id is used up, or not of this process");
    Expect(config != nullptr && config->blocking == 0, "the stand-in lacks blocking communicators");
    Expect(rank >= 0 && rank < rank_count, "there is no such rank", ncclInvalidArgument);
    const std::shared_ptr<World> world = Shared().worlds[number];
    if (world->ranks.empty()) world->ranks.resize(rank_count);
    Expect(std::ssize(world->ranks) == rank_count, "the ranks disagree on their number");
    Expect(world->ranks[rank] == nullptr, "the rank has already joined");
    CUcontext context = nullptr;
    Expect(cuCtxGetCurrent(&context) == CUDA_SUCCESS && context != nullptr, "no device is current");
    for (ncclComm_t other : world->ranks)
      Expect(other == nullptr || other->context != context, "two ranks have one device");
    *comm = world->ranks[rank] = new ncclComm{world, rank, context};
    Shared().comms.insert(*comm);
    if (++world->joined == rank_count) Shared().worlds.erase(number);
    return ncclInProgress;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  return Enter(__func__, [&] {
    const World& world = WorldOf(comm);
    const bool is_busy = world.joined < std::ssize(world.ranks) || comm->unmatched > 0;
    *state = world.error != ncclSuccess ? world.error : is_busy ? ncclInProgress : ncclSuccess;
    comm->is_known_idle = *state == ncclSuccess;
    return ncclSuccess;
  });
}

// The other ranks are not told: whatever they wait for never comes.
ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return Enter(__func__, [&] {
    World& world = WorldOf(comm);
    Expect(group_depth == 0, "a group is still open");
    const auto forget = [&](auto& queues) {
      for (auto& [key, calls] : queues)
        std::erase_if(calls, [&](const Call& call) { return call.comm == comm; });
    };
    forget(world.collectives);
    forget(world.sends);
    forget(world.receives);
    world.ranks[comm->rank] = nullptr;
    *comm->is_aborted = true;
    comm->is_aborted->notify_all();
    Shared().comms.erase(comm);
    delete comm;
    return ncclSuccess;
  });
}

ncclResult_t ncclGroupStart() {
  return Enter(__func__, [&] {
    ++group_depth;
    return ncclSuccess;
  });
}

ncclResult_t ncclGroupEnd() {
  return Enter(__func__, [&] {
    Expect(group_depth > 0, "no group is open");
    return --group_depth > 0 ? ncclSuccess : Flush();
  });
}

ncclResult_t ncclAllReduce(const void* in, void* out, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return Issue(__func__, {Kind::kAllReduce, comm, stream, in, out, count, type, op});
}

ncclResult_t ncclReduceScatter(const void* in, void* out, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return Issue(__func__, {Kind::kReduceScatter, comm, stream, in, out, count, type, op});
}

ncclResult_t ncclAllGather(const void* in, void* out, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return Issue(__func__, {Kind::kAllGather, comm, stream, in, out, count, type});
}

ncclResult_t ncclBroadcast(const void* in, void* out, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return Issue(__func__, {Kind::kBroadcast, comm, stream, in, out, count, type, ncclSum, root});
}

ncclResult_t ncclSend(const void* in, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return Issue(__func__, {Kind::kSend, comm, stream, in, nullptr, count, type, ncclSum, peer});
}

ncclResult_t ncclRecv(void* out, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return Issue(__func__, {Kind::kRecv, comm, stream, nullptr, out, count, type, ncclSum, peer});
}
