#include "gpu_cuda/collectives.h"

#if __has_include(<nccl.h>)

#include <nccl.h>

#include <bit>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>

#include "gpu_cuda/backend.h"
#include "gpu_cuda/watchdog.h"

// clang-format off
#define TENON_NCCL_FUNCTIONS(X) \
  X(ncclAllGather) X(ncclAllReduce) X(ncclBroadcast) X(ncclCommAbort) X(ncclCommGetAsyncError) \
  X(ncclCommInitRankConfig) X(ncclGetErrorString) X(ncclGetLastError) X(ncclGetUniqueId) \
  X(ncclGroupEnd) X(ncclGroupStart) X(ncclRecv) X(ncclReduceScatter) X(ncclSend)
// clang-format on

namespace tenon::plugin::cuda {

struct Nccl {
  explicit Nccl(const std::string& path) {
    void* library = OpenLibrary(path);
    TENON_NCCL_FUNCTIONS(TENON_BIND_FUNCTION)
  }

  void Check(ncclResult_t result, const char* action) const {
    if (result == ncclSuccess || result == ncclInProgress) return;
    const bool is_network = result == ncclSystemError || result == ncclRemoteError;
    throw Failure(is_network ? TENON_UNAVAILABLE : TENON_INTERNAL,
                  std::string("NCCL cannot ") + action + ": " + ncclGetErrorString(result) + " (" +
                      ncclGetLastError(nullptr) + ")");
  }

  TENON_NCCL_FUNCTIONS(TENON_DECLARE_FUNCTION)
};

}  // namespace tenon::plugin::cuda

// NCCL allows an abort only if no thread is blocked in it, so this asks until a call has been
// launched, and leaves the rest to its watchdog. Only aborting blocks.
struct TenonCommunicator {
  TenonCommunicator(TenonBackend& backend, int32_t device, int rank_count);
  ~TenonCommunicator() {
    const std::lock_guard lock(watchdog.mutex());
    Abort();
  }

  // Also ends NCCL's kernels. Unlike destroying, it needs nothing of the other ranks.
  void Abort() {
    const tenon::plugin::cuda::Context::Scope scope(gpu.context(), std::nothrow);
    if (handle) nccl.ncclCommAbort(std::exchange(handle, nullptr));
  }

  const TenonHost& host;
  const tenon::plugin::cuda::Nccl& nccl;
  tenon::plugin::cuda::Gpu& gpu;
  const int32_t device;
  const int rank_count;
  ncclComm_t handle = nullptr;
  tenon::plugin::cuda::Watchdog watchdog;
};

namespace tenon::plugin::cuda {
namespace {

constexpr std::pair<TenonType, ncclDataType_t> kTypes[] = {
    {TENON_TYPE_I8, ncclInt8},     {TENON_TYPE_U8, ncclUint8},      {TENON_TYPE_I32, ncclInt32},
    {TENON_TYPE_U32, ncclUint32},  {TENON_TYPE_I64, ncclInt64},     {TENON_TYPE_U64, ncclUint64},
    {TENON_TYPE_F16, ncclFloat16}, {TENON_TYPE_BF16, ncclBfloat16}, {TENON_TYPE_F32, ncclFloat32},
    {TENON_TYPE_F64, ncclFloat64}};
constexpr ncclRedOp_t kReductions[] = {ncclSum, ncclProd, ncclMin, ncclMax};

constexpr uint64_t ReducedTypes() {
  uint64_t types = 0;
  for (const auto& [type, name] : kTypes) types |= uint64_t{1} << type;
  return types;
}

ncclDataType_t TypeOf(const TenonCollective& op) {
  for (const auto& [type, name] : kTypes) {
    if (type == op.type) return name;
  }
  return ncclUint8;  // Of an op that only moves bytes.
}

bool NcclAvoidsPeerAccess() {
  const char* value = std::getenv("NCCL_P2P_DISABLE");
  return value != nullptr && std::string_view(value) == "1";
}

// A link to another process's GPU cannot be tried beforehand. NCCL waits for writes that it loses.
[[noreturn]] void GiveUp(const TenonCommunicator& self, const char* action,
                         TenonCode code = TENON_ABORTED) {
  const bool is_suspect = !NcclAvoidsPeerAccess() && self.gpu.context().card().IsBehindIommu();
  throw Failure(code, std::string("NCCL did not ") + action +
                          (is_suspect ? "; an IOMMU is on, so try NCCL_P2P_DISABLE=1" : ""));
}

// Throws the communicator's failure.
bool HasDoneItsPart(const TenonCommunicator& self, const char* action) {
  ncclResult_t state = ncclSuccess;
  self.nccl.Check(self.nccl.ncclCommGetAsyncError(self.handle, &state), action);
  self.nccl.Check(state, action);
  return state == ncclSuccess;
}

// Waits until NCCL has done its own part and then, with a stream, until that has drained.
void Await(const TenonCommunicator& self, const TenonPeers& peers, const char* action,
           CUstream stream = nullptr) {
  constexpr std::chrono::milliseconds kBusyTime{2};
  constexpr std::chrono::microseconds kNap{100};
  const Driver& driver = self.gpu.context().driver();
  for (const auto start = std::chrono::steady_clock::now();;) {
    if (HasDoneItsPart(self, action)) {
      const CUresult result = stream ? driver.cuStreamQuery(stream) : CUDA_SUCCESS;
      if (result != CUDA_ERROR_NOT_READY) return driver.Check(result, action);
    }
    if (peers.should_stop(peers.context) != 0) GiveUp(self, action);
    if (std::chrono::steady_clock::now() - start > kBusyTime) std::this_thread::sleep_for(kNap);
  }
}

ncclUniqueId ShareId(const Nccl& nccl, int32_t rank, const TenonPeers& peers) {
  ncclUniqueId id = {};
  if (rank == 0) {
    nccl.Check(nccl.ncclGetUniqueId(&id), "make an id");
    if (peers.put(peers.context, "nccl_id", &id, sizeof id) != 0) return id;
  } else if (size_t size = 0; const void* bytes = peers.get(peers.context, "nccl_id", &size)) {
    if (size == sizeof id) return *static_cast<ncclUniqueId*>(std::memcpy(&id, bytes, size));
  }
  throw Failure(TENON_UNAVAILABLE, "cannot share NCCL's id");
}

TenonError* Connect(TenonBackend* backend, int32_t device, int32_t rank, int32_t rank_count,
                    const TenonPeers* peers, TenonCommunicator** communicator) {
  return Guard(backend->host(), [&] {
    const Nccl& nccl = *backend->nccl();
    auto self = std::make_unique<TenonCommunicator>(*backend, device, rank_count);
    const Context::Scope scope(self->gpu.context());
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    nccl.Check(nccl.ncclCommInitRankConfig(&self->handle, rank_count, ShareId(nccl, rank, *peers),
                                           rank, &config),
               "connect");
    Await(*self, *peers, "connect");
    *communicator = self.release();
  });
}

// Within a process NCCL's kernels reach into the other ranks' arrays wherever the driver offers a
// link. Establishing one also opens the memory pools to them, which NCCL does not do.
TenonError* CheckDevices(TenonBackend* backend, const int32_t* devices, size_t count) {
  return Guard(backend->host(), [&] {
    if (NcclAvoidsPeerAccess()) return;
    for (size_t i = 0; i < count; ++i) {
      for (const int32_t other : std::span(devices, i)) {
        const Link link = backend->links().Between(backend->gpu(other), backend->gpu(devices[i]));
        if (link != Link::kUntrusted) continue;
        throw Failure(TENON_UNIMPLEMENTED,
                      "NCCL would copy directly between GPUs " + std::to_string(other) + " and " +
                          std::to_string(devices[i]) +
                          ", which is not safe here; set NCCL_P2P_DISABLE=1 in every process");
      }
    }
  });
}

void Disconnect(TenonBackend* /*backend*/, TenonCommunicator* communicator) { delete communicator; }

void AddCalls(const TenonCommunicator& self, const TenonCollective& op, CUstream stream) {
  const Nccl& nccl = self.nccl;
  const auto check = [&](ncclResult_t result) { nccl.Check(result, "start a collective"); };
  const auto* in = std::bit_cast<const char*>(AddressOf(op.source));
  auto* out = std::bit_cast<char*>(AddressOf(op.destination));
  const size_t size = op.source.size;
  switch (op.kind) {
    case TENON_COLLECTIVE_ALL_REDUCE:
      return check(nccl.ncclAllReduce(in, out, op.element_count, TypeOf(op),
                                      kReductions[op.reduction], self.handle, stream));
    case TENON_COLLECTIVE_REDUCE_SCATTER:
      return check(nccl.ncclReduceScatter(in, out, op.element_count, TypeOf(op),
                                          kReductions[op.reduction], self.handle, stream));
    case TENON_COLLECTIVE_ALL_GATHER:
      return check(nccl.ncclAllGather(in, out, size, ncclUint8, self.handle, stream));
    case TENON_COLLECTIVE_BROADCAST:
      return check(nccl.ncclBroadcast(in, out, size, ncclUint8, /*root=*/0, self.handle, stream));
    case TENON_COLLECTIVE_ALL_TO_ALL:
      for (int rank = 0; rank < self.rank_count; ++rank) {
        const size_t row = size / self.rank_count;
        check(nccl.ncclSend(in + rank * row, row, ncclUint8, rank, self.handle, stream));
        check(nccl.ncclRecv(out + rank * row, row, ncclUint8, rank, self.handle, stream));
      }
      return;
    default:
      if (op.send_to >= 0)
        check(nccl.ncclSend(in, size, ncclUint8, op.send_to, self.handle, stream));
      if (op.receive_from >= 0)
        check(nccl.ncclRecv(out, size, ncclUint8, op.receive_from, self.handle, stream));
  }
}

// Outside a group, a send would wait for its peer before the receive could start.
void Launch(const TenonCommunicator& self, const TenonCollective& op, CUstream stream) {
  if (!self.handle) throw Failure(TENON_ABORTED, "an earlier collective was aborted");
  self.nccl.Check(self.nccl.ncclGroupStart(), "start a group");
  try {
    AddCalls(self, op, stream);
  } catch (...) {
    self.nccl.ncclGroupEnd();
    throw;
  }
  self.nccl.Check(self.nccl.ncclGroupEnd(), "start a collective");
}

TenonError* Run(TenonBackend* backend, TenonCommunicator* self, const TenonCollective* op,
                const TenonPeers* peers) {
  return Guard(backend->host(), [&] {
    const Context::Scope scope(self->gpu.context());
    CUstream stream = self->gpu.compute_stream();
    const std::lock_guard lock(self->watchdog.mutex());
    try {
      Launch(*self, *op, stream);
      Await(*self, *peers, "finish a collective", stream);
    } catch (...) {
      self->Abort();
      self->gpu.context().driver().cuStreamSynchronize(stream);
      throw;
    }
  });
}

// Runs `work`. If that fails, tells core, aborts, and returns false.
bool AbortUnless(TenonCommunicator& self, const TenonPeers& peers,
                 const std::function<void()>& work) {
  TenonError* failure = Guard(self.host, work);
  if (failure == nullptr) return true;
  peers.will_abort(peers.context, failure);
  self.Abort();
  return false;
}

TenonError* Enqueue(TenonBackend* backend, TenonCommunicator* self, const TenonCollective* op,
                    const TenonPeers* peers, TenonFence** done) {
  return Guard(backend->host(), [&] {
    const Context& context = self->gpu.context();
    const Context::Scope scope(context);
    CUstream stream = self->gpu.compute_stream();
    const std::lock_guard lock(self->watchdog.mutex());
    const bool is_queued = AbortUnless(*self, *peers, [&] {
      Owned<CUevent> start = context.NewEvent();
      context.driver().Check(context.driver().cuEventRecord(start.get(), stream),
                             "record an event");
      Launch(*self, *op, stream);
      Await(*self, *peers, "start a collective");
      std::unique_ptr<TenonFence> fence = self->gpu.NewFence(self->device);
      fence->on_end = [self,
                       entry = self->watchdog.Add({peers, std::move(start), fence->event.get()})] {
        const std::lock_guard removing(self->watchdog.mutex());
        self->watchdog.Remove(entry);
      };
      *done = fence.release();
    });
    if (is_queued) return;
    context.driver().cuStreamSynchronize(stream);
    throw Failure(TENON_ABORTED, "the collective was aborted");
  });
}

void Inspect(TenonCommunicator& self, const TenonPeers& peers, bool is_late) {
  if (!self.handle) return;
  AbortUnless(self, peers, [&] {
    constexpr char kAction[] = "finish a collective";
    HasDoneItsPart(self, kAction);
    if (is_late) GiveUp(self, kAction, TENON_DEADLINE_EXCEEDED);
    if (peers.should_stop(peers.context) != 0) GiveUp(self, kAction);
  });
}

}  // namespace

const TenonCollectivesExtension* OpenCollectives(TenonBackend& backend) {
  static constexpr TenonCollectivesExtension kTable = {sizeof kTable, ReducedTypes(), Connect, Run,
                                                       Disconnect,    CheckDevices,   Enqueue};
  static constexpr Release kReleases[] = {{0, "nccl", "libnccl.so.2"}};
  std::string problem;
  for (const std::string& path : PathsOf(backend.host(), "nccl", kReleases, 0)) {
    try {
      backend.nccl() = std::make_shared<Nccl>(path);
      return &kTable;
    } catch (const Failure& failure) {
      problem = failure.what();
    }
  }
  if (problem.empty()) return nullptr;
  std::fprintf(stderr,
               "tenon: warning: collectives will be slow without NCCL (%s); install it, or set "
               "TENON_NCCL to the library or to \"off\"\n",
               problem.c_str());
  return nullptr;
}

}  // namespace tenon::plugin::cuda

TenonCommunicator::TenonCommunicator(TenonBackend& backend, int32_t device, int rank_count)
    : host(backend.host()),
      nccl(*backend.nccl()),
      gpu(backend.gpu(device)),
      device(device),
      rank_count(rank_count),
      watchdog(gpu.context(), [this](const TenonPeers& peers, bool is_late) {
        tenon::plugin::cuda::Inspect(*this, peers, is_late);
      }) {}

#else

const TenonCollectivesExtension* tenon::plugin::cuda::OpenCollectives(TenonBackend& /*backend*/) {
  return nullptr;
}

#endif
