// The objects of the stand-in driver. One mutex guards them all, and is held while work runs.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "error.h"
#include "ptx/kernel.h"

namespace cuda_standin {

struct Capture;
struct Context;
struct Stream;

// Programs call the driver from their exit handlers, so its state is never destroyed.
template <typename T>
T& Global() {
  static T* const object = new T;
  return *object;
}

inline std::mutex& DriverMutex() { return Global<std::mutex>(); }

// Whether this thread is inside a function given to cuLaunchHostFunc.
inline thread_local bool in_host_function = false;

// Runs the body of an entry point under the mutex, with counting, injection and diagnosis.
enum class Needs { kNothing, kInit };
CUresult CallBody(const char* function, Needs needs, void (*invoke)(const void*), const void* body);

template <typename Body>
CUresult Call(const char* function, const Body& body, Needs needs = Needs::kInit) {
  return CallBody(function, needs, [](const void* p) { (*static_cast<const Body*>(p))(); }, &body);
}

void Report(const std::string& function, const Error& error);
int64_t& Counter(const std::string& name);
int64_t Setting(const char* variable, int64_t otherwise);

inline void RequireValue(bool condition, const char* message) {
  Require(condition, CUDA_ERROR_INVALID_VALUE, message);
}

template <typename T>
T& Deref(T* pointer) {
  RequireValue(pointer != nullptr, "null pointer");
  return *pointer;
}

// The live objects of one kind. Handles are never reused, so a stale one is always noticed.
uintptr_t NewHandle();

template <typename Handle, typename T>
struct Handles {
  std::unordered_map<Handle, std::shared_ptr<T>> live;

  Handle Add(std::shared_ptr<T> object) {
    const auto handle = reinterpret_cast<Handle>(NewHandle());  // NOLINT(performance-no-int-to-ptr)
    live[handle] = std::move(object);
    return handle;
  }

  std::shared_ptr<T> Get(Handle handle, CUresult code = CUDA_ERROR_INVALID_HANDLE) const {
    const auto found = live.find(handle);
    Require(found != live.end(), code, "the handle is null, destroyed or of another kind");
    return found->second;
  }

  std::shared_ptr<T> Remove(Handle handle, CUresult code = CUDA_ERROR_INVALID_HANDLE) {
    std::shared_ptr<T> object = Get(handle, code);
    live.erase(handle);
    return object;
  }
};

// Devices and contexts.

// A device with its primary context, the only kind there is.
struct Context {
  CUdevice device = 0;
  int retains = 0;
  unsigned flags = 0;
  CUresult sticky_error = CUDA_SUCCESS;
  std::set<const Context*> peers;
  std::vector<std::shared_ptr<Stream>> streams;  // Destroyed ones too, while they have work.
  std::shared_ptr<Stream> legacy_stream;
  size_t bytes_in_use = 0;  // With all that pools have reserved.
  CUmemoryPool default_pool = nullptr;

  void RequireHealthy() const { Require(sticky_error == CUDA_SUCCESS, sticky_error); }
};

struct Machine {
  std::deque<Context> contexts;  // Empty before cuInit.
  size_t memory_bytes = 0;
  int capability = 0;  // 90 for 9.0.
  bool peer_access = true;
};

Context& ContextOfDevice(CUdevice device);
Context& ContextOf(CUcontext handle);
CUcontext HandleOf(Context& context);
// Throws if there is none, or if it has a sticky error.
Context& CurrentContext();
int DeviceAttribute(CUdevice_attribute attribute, CUdevice device);

// Streams.

// A point in time: for each stream, how many of its operations come before.
using Clock = std::map<std::shared_ptr<Stream>, uint64_t>;

// Something that a stream or a graph can do.
struct Command {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  std::function<void()> run;
  // The contexts of a kernel or of a copy's two ends, which updates of a graph cannot change.
  std::array<const Context*, 2> owners{};
};

struct Stream {
  struct Operation {
    Clock after;
    std::function<void()> run;
  };

  Context* context = nullptr;
  unsigned flags = 0;
  int priority = 0;
  bool destroyed = false;
  std::deque<Operation> pending;
  uint64_t submitted = 0;
  uint64_t completed = 0;
  bool busy = false;  // A host function of this stream runs, with the mutex released.
  int polls = 0;
  Clock after;  // What other streams do before this one's next operation.

  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> capture_frontier;  // What the next captured node depends on.
};

struct Event {
  Context* context = nullptr;
  unsigned flags = 0;
  Clock clock;
  std::shared_ptr<double> milliseconds;  // Null until recorded.
  int polls = 0;
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> capture_frontier;
};

using Streams = Handles<CUstream, Stream>;
using Events = Handles<CUevent, Event>;

std::shared_ptr<Stream> NewStream(Context& context, unsigned flags);
// Understands the default streams, and throws the sticky error of the stream's context.
std::shared_ptr<Stream> StreamOf(CUstream handle);
// The same for a stream that must belong to the current context.
std::shared_ptr<Stream> StreamOfCurrentContext(CUstream handle);

// Defers a command, or captures it.
void Submit(const std::shared_ptr<Stream>& stream, Command command);
// Makes the stream's later work come after `clock`.
void Wait(const std::shared_ptr<Stream>& stream, const Clock& clock);
// The point after all that has been submitted to a stream, or to any stream of a context.
Clock Now(const std::shared_ptr<Stream>& stream);
Clock Now(const Context& context);
bool HasPassed(const Clock& clock);
// Runs the work before `clock`, and no other.
void RunUntil(const Clock& clock);
// The same on behalf of the host, which then learns of the context's error.
void Synchronize(const Clock& clock, Context& context);
// A host that waits for a host function never synchronises, so a thread runs up to it after a
// pause.
void RunSoon(const Clock& clock);
Command HostCommand(CUhostFn function, void* data);

// For running work: its context, and whether it is ordered before a point.
Context& RunningContext();
bool RunsBefore(const Clock& clock);

// Capture and graphs.

struct Node {
  Command command;
  std::vector<size_t> dependencies;  // Positions of earlier nodes.
  CUgraphNode handle = nullptr;
};

struct Graph {
  std::vector<Node> nodes;

  ~Graph();
  CUgraphNode Add(Command command, std::span<const CUgraphNode> dependencies);
};

struct GraphExec {
  std::shared_ptr<std::vector<Node>> nodes;  // Shared with the launches under way.
  Clock last_launch;

  // The nodes, to be changed for later launches only.
  std::vector<Node>& Edit();
};

using Graphs = Handles<CUgraph, Graph>;
using GraphExecs = Handles<CUgraphExec, GraphExec>;

void CaptureCommand(Stream& stream, Command command);
void CaptureWait(const std::shared_ptr<Stream>& stream, const Event& event);
// Each of these throws if the call conflicts with a capture, and invalidates that.
void RequireNotCapturing(const Stream& stream);
void RequireNotCaptured(const Event& event);
void RequireNoImplicitDependency(const Stream& blocking_stream);
void RequireSafeDuringCapture();

// Memory.

struct Pool {
  Context* context = nullptr;
  uint64_t limit = 0;  // Zero for none.
  bool destroyed = false;
  uint64_t release_threshold = 0;
  uint64_t used = 0;
  uint64_t used_high = 0;
  uint64_t reserved = 0;
  uint64_t reserved_high = 0;
  std::set<const Context*> peers;

  // Gives unused memory back to the device.
  void TrimTo(uint64_t bytes);
};

struct Allocation {
  Context* context = nullptr;
  size_t bytes = 0;
  std::unique_ptr<std::byte[]> contents;  // Made at the first access.
  std::shared_ptr<Pool> pool;
  bool of_module = false;
  bool reached = true;            // Whether its stream has come to the allocation.
  std::optional<Clock> freed_at;  // Set by cuMemFreeAsync.
};

struct Pinned {
  const Context* context;
  size_t bytes;
  bool registered;  // The caller owns the memory.
};

struct Memory {
  std::unordered_map<CUdeviceptr, Allocation> device;
  std::map<uintptr_t, Pinned> pinned;
};

using Pools = Handles<CUmemoryPool, Pool>;

bool IsDeviceAddress(CUdeviceptr address);
bool IsPinned(CUdeviceptr address);
// Takes memory from the device, or from `pool` if there is one.
CUdeviceptr Allocate(Context& context, size_t bytes, std::shared_ptr<Pool> pool = nullptr);
// Gives an allocation's bytes back to its device or pool.
void Refund(const Allocation& allocation);
void FreeMemoryOf(const Context& context);
// The allocation that holds a range; throws `code` if there is none.
Allocation& AllocationHolding(CUdeviceptr address, size_t bytes, CUresult code);
Allocation& AllocationToFree(CUdeviceptr address);
std::byte* Contents(Allocation& allocation);
// For running work. Kernels, unlike copies, need peer access to reach another device.
ptx::Region RegionForCopy(uint64_t address, uint64_t bytes);
ptx::Region RegionForKernel(uint64_t address, uint64_t bytes);
void TrimPoolsToThreshold();

Command CopyCommand(CUdeviceptr to, CUdeviceptr from, size_t bytes);
Command FillCommand(CUdeviceptr to, uint32_t value, size_t element_bytes, size_t count);

// Modules.

struct Module {
  Context* context = nullptr;
  std::map<std::string, CUfunction> functions;
  std::map<std::string, CUdeviceptr> variables;

  ~Module();
};

using Modules = Handles<CUmodule, Module>;

Command KernelCommand(const CUDA_KERNEL_NODE_PARAMS& launch);

}  // namespace cuda_standin
