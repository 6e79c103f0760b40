#include "nccl/world.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <tuple>

#include "sibling.h"

namespace cuda_standin::nccl {
namespace {

using Bytes = std::vector<std::byte>;

// Calls `use` with a value of the element type, and one of the type that it is computed in.
template <typename Use>
auto WithType(ncclDataType_t type, const Use& use) {
  switch (type) {
    case ncclInt8:
      return use(int8_t{}, int64_t{});
    case ncclUint8:
      return use(uint8_t{}, uint64_t{});
    case ncclInt32:
      return use(int32_t{}, int64_t{});
    case ncclUint32:
      return use(uint32_t{}, uint64_t{});
    case ncclInt64:
      return use(int64_t{}, __int128_t{});
    case ncclUint64:
      return use(uint64_t{}, uint64_t{});
    case ncclFloat16:
      return use(__half{}, float{});
    case ncclBfloat16:
      return use(__nv_bfloat16{}, float{});
    case ncclFloat32:
      return use(float{}, float{});
    case ncclFloat64:
      return use(double{}, double{});
    default:
      throw Misuse{ncclInvalidArgument, "the stand-in does not know the type"};
  }
}

void Accumulate(const Call& call, std::byte* totals, const std::byte* terms) {
  WithType(call.type, [&]<typename T, typename Wide>(T, Wide) {
    for (size_t i = 0; i < call.count; ++i) {
      T& total = reinterpret_cast<T*>(totals)[i];
      // NOLINTBEGIN(bugprone-signed-char-misuse): ncclInt8 is a signed number.
      const auto a = static_cast<Wide>(total),
                 b = static_cast<Wide>(reinterpret_cast<const T*>(terms)[i]);
      // NOLINTEND(bugprone-signed-char-misuse)
      const ncclRedOp_t op = call.reduction;
      // As fmin and fmax do, NCCL passes over a NaN.
      const bool takes_b = a != a || (op == ncclMin ? b < a : b > a);
      total = static_cast<T>(op == ncclSum ? a + b : op == ncclProd ? a * b : takes_b ? b : a);
    }
  });
}

std::byte* At(const void* address, size_t size) {
  return Resolve(reinterpret_cast<CUdeviceptr>(address), size);
}

// Reductions go from the last rank to the first: NCCL promises no order.
void Deliver(const Call& call, const std::vector<Bytes>& inputs) {
  const size_t size = call.count * SizeOf(call.type);
  std::byte* out =
      At(call.destination, call.kind == Kind::kAllGather ? size * inputs.size() : size);
  if (call.kind == Kind::kAllGather) {
    for (const Bytes& input : inputs) out = std::ranges::copy(input, out).out;
  } else if (call.kind == Kind::kBroadcast || call.kind == Kind::kRecv) {
    std::ranges::copy(inputs[call.kind == Kind::kRecv ? 0 : call.peer], out);
  } else {
    const size_t offset = call.kind == Kind::kReduceScatter ? size * call.comm->rank : 0;
    std::memcpy(out, &inputs.back()[offset], size);
    for (size_t i = inputs.size() - 1; i-- > 0;) Accumulate(call, out, &inputs[i][offset]);
  }
}

void Check(CUresult result) {
  if (result != CUDA_SUCCESS)
    throw Misuse{ncclUnhandledCudaError,
                 "the stream is not a working one of the communicator's device"};
}

template <typename Work>
void InContextOf(const Call& call, const Work& work) {
  Check(cuCtxPushCurrent(call.comm->context));
  const std::shared_ptr<void> pop(nullptr, [](void*) {
    CUcontext popped = nullptr;
    cuCtxPopCurrent(&popped);
  });
  work();
}

// Of the current device.
bool LosesWhatArrives() {
  CUdevice device = 0;
  Check(cuCtxGetDevice(&device));
  return LosesPeerWritesTo(device) && std::getenv("NCCL_P2P_DISABLE") == nullptr;
}

// As if a link had died: the call's stream stands still until its communicator is aborted.
void Stall(const Call& call) {
  using Flag = std::shared_ptr<std::atomic<bool>>;
  const CUhostFn wait = [](void* flag) {
    (*std::unique_ptr<Flag>(static_cast<Flag*>(flag)))->wait(false);
  };
  InContextOf(call,
              [&] { Check(cuLaunchHostFunc(call.stream, wait, new Flag(call.comm->is_aborted))); });
}

// Each stream reads its input where the call stands, and writes once all inputs have been read.
void Enqueue(const std::vector<Call>& calls) {
  if (NoteCall("ncclKernel") != 0) Stall(calls[0]);
  const auto inputs = std::make_shared<std::vector<Bytes>>(calls.size());
  std::vector<std::shared_ptr<CUevent_st>> events;
  for (size_t i = 0; i < calls.size(); ++i) {
    const Call& call = calls[i];
    --call.comm->unmatched;
    if (call.kind == Kind::kRecv) continue;
    const size_t size =
        call.count * SizeOf(call.type) * (call.kind == Kind::kReduceScatter ? calls.size() : 1);
    InContextOf(call, [&] {
      Check(EnqueueKernel(call.stream, "an NCCL call", [=] {
        const std::byte* in = At(call.source, size);
        (*inputs)[i].assign(in, in + size);
      }));
      CUevent event = nullptr;
      Check(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
      events.emplace_back(event, cuEventDestroy);
      Check(cuEventRecord(event, call.stream));
    });
  }
  for (const Call& call : calls) {
    if (call.kind == Kind::kSend) continue;
    InContextOf(call, [&] {
      if (calls.size() > 1 && LosesWhatArrives()) return;
      for (const auto& event : events) Check(cuStreamWaitEvent(call.stream, event.get(), 0));
      const auto comm = std::make_shared<ncclComm>(*call.comm);  // The original may be aborted.
      Check(EnqueueKernel(call.stream, "an NCCL call", [kept = call, comm, inputs]() mutable {
        kept.comm = comm.get();
        Deliver(kept, *inputs);
      }));
    });
  }
}

Call Pop(std::deque<Call>& calls) {
  const Call call = calls.front();
  calls.pop_front();
  return call;
}

}  // namespace

size_t SizeOf(ncclDataType_t type) {
  return WithType(type, [](auto element, auto) { return sizeof element; });
}

void World::Post(const Call& call) {
  const int rank = call.comm->rank;
  ++call.comm->unmatched;
  (call.kind == Kind::kSend   ? sends[{rank, call.peer}]
   : call.kind == Kind::kRecv ? receives[{call.peer, rank}]
                              : collectives[rank])
      .push_back(call);
}

void World::Match() {
  const auto is_waiting = [](const auto& entry) { return !entry.second.empty(); };
  while (std::ranges::count_if(collectives, is_waiting) == std::ssize(ranks)) {
    std::vector<Call> calls;
    for (auto& [rank, waiting] : collectives) calls.push_back(Pop(waiting));
    const auto terms = [](const Call& call) {
      return std::tuple(call.kind, call.count, call.type, call.reduction, call.peer);
    };
    for (const Call& call : calls) {
      if (terms(call) != terms(calls[0]))
        throw Misuse{ncclInvalidUsage, "the ranks made different collective calls"};
    }
    Enqueue(calls);
  }
  for (auto& [ends, sent] : sends) {
    while (!sent.empty() && !receives[ends].empty()) {
      const std::vector pair = {Pop(sent), Pop(receives[ends])};
      if (pair[0].count != pair[1].count || pair[0].type != pair[1].type)
        throw Misuse{ncclInvalidUsage, "a send and its receive differ in count or type"};
      Enqueue(pair);
    }
  }
}

}  // namespace cuda_standin::nccl
