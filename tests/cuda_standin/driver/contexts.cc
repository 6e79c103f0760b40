// Primary contexts and each thread's stack of them.
#include "driver/state.h"

namespace cuda_standin {
namespace {

// Never destroyed, because the destructors of other thread-local objects may call the driver.
thread_local std::array<Context*, 64> context_stack;
thread_local size_t context_depth = 0;

void Push(Context& context) {
  Require(context_depth < context_stack.size(), CUDA_ERROR_OUT_OF_MEMORY,
          "contexts are pushed and never popped");
  context_stack[context_depth++] = &context;
}

Context& TopContext() {
  Require(context_depth > 0, CUDA_ERROR_INVALID_CONTEXT, "the thread has no current context");
  return *context_stack[context_depth - 1];
}

template <typename Table>
void EraseOwnedBy(const Context& context) {
  std::erase_if(Global<Table>().live,
                [&](const auto& entry) { return entry.second->context == &context; });
}

// Memory from pools belongs to the device, and survives.
void Reset(Context& context) {
  RunUntil(Now(context));
  EraseOwnedBy<Streams>(context);
  EraseOwnedBy<Events>(context);
  EraseOwnedBy<Modules>(context);
  FreeMemoryOf(context);
  for (const auto& stream : context.streams) stream->after.clear();
  context.streams.clear();
  context.legacy_stream = nullptr;
  context.peers.clear();
  for (Context& other : Global<Machine>().contexts) other.peers.erase(&context);
  context.sticky_error = CUDA_SUCCESS;
}

void SynchronizeContext(Context& context) {
  for (const auto& stream : context.streams) RequireNotCapturing(*stream);
  Synchronize(Now(context), context);
}

}  // namespace

Context& ContextOfDevice(CUdevice device) {
  auto& contexts = Global<Machine>().contexts;
  Require(device >= 0 && device < contexts.size(), CUDA_ERROR_INVALID_DEVICE, "no such device");
  return contexts[device];
}

CUcontext HandleOf(Context& context) { return reinterpret_cast<CUcontext>(&context); }

Context& ContextOf(CUcontext handle) {
  for (Context& context : Global<Machine>().contexts) {
    if (HandleOf(context) == handle && context.retains > 0) return context;
  }
  throw Error{CUDA_ERROR_INVALID_CONTEXT, "the context is null or has been released"};
}

Context& CurrentContext() {
  Context& context = TopContext();
  Require(context.retains > 0, CUDA_ERROR_CONTEXT_IS_DESTROYED,
          "the current context has been released");
  context.RequireHealthy();
  return context;
}

}  // namespace cuda_standin

using namespace cuda_standin;

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return Call(__func__, [&] {
    Context& context = ContextOfDevice(device);
    Deref(handle) = HandleOf(context);
    ++context.retains;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return Call(__func__, [&] {
    Context& context = ContextOfDevice(device);
    Require(context.retains > 0, CUDA_ERROR_INVALID_CONTEXT, "released more often than retained");
    if (--context.retains == 0) Reset(context);
  });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return Call(__func__, [&] { Reset(ContextOfDevice(device)); });
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
  return Call(__func__, [&] {
    RequireValue((flags & ~CU_CTX_FLAGS_MASK) == 0, "unknown flags");
    ContextOfDevice(device).flags = flags;
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return Call(__func__, [&] {
    Deref(flags) = ContextOfDevice(device).flags;
    Deref(active) = ContextOfDevice(device).retains > 0;
  });
}

CUresult cuCtxPushCurrent(CUcontext handle) {
  return Call(__func__, [&] { Push(ContextOf(handle)); });
}

CUresult cuCtxPopCurrent(CUcontext* handle) {
  return Call(__func__, [&] {
    Context& context = TopContext();
    --context_depth;
    if (handle != nullptr) *handle = HandleOf(context);
  });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return Call(__func__, [&] {
    Context* const context = handle == nullptr ? nullptr : &ContextOf(handle);
    if (context_depth > 0) --context_depth;
    if (context != nullptr) Push(*context);
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  return Call(__func__,
              [&] { Deref(handle) = context_depth == 0 ? nullptr : HandleOf(TopContext()); });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return Call(__func__, [&] { Deref(device) = TopContext().device; });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext handle) {
  return Call(__func__, [&] {
    Deref(device) = (handle == nullptr ? TopContext() : ContextOf(handle)).device;
  });
}

CUresult cuCtxSynchronize() {
  return Call(__func__, [&] { SynchronizeContext(CurrentContext()); });
}

CUresult cuCtxSynchronize_v2(CUcontext handle) {
  return Call(__func__, [&] {
    SynchronizeContext(handle == nullptr ? CurrentContext() : ContextOf(handle));
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext handle, unsigned flags) {
  return Call(__func__, [&] {
    Context& context = CurrentContext();
    const Context& peer = ContextOf(handle);
    RequireValue(flags == 0, "the flags must be 0");
    Require(&peer != &context, CUDA_ERROR_INVALID_CONTEXT, "a context is not its own peer");
    Require(Global<Machine>().peer_access, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    Require(context.peers.insert(&peer).second, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  });
}

CUresult cuCtxDisablePeerAccess(CUcontext handle) {
  return Call(__func__, [&] {
    Require(CurrentContext().peers.erase(&ContextOf(handle)) != 0,
            CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
  });
}
