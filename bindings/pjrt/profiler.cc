#include "profiler.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "c_api/tenon_report.h"
#include "entry_point.h"
#include "xspace.h"

namespace tenon::pjrt {
namespace {

struct Profiler {
  Profiler() = default;
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler() {
    if (is_on) tenon_error_destroy(tenon_trace_stop(nullptr));
  }

  bool is_on = false;
  std::string space;  // What it has recorded, as a serialised XSpace.
};

// The profiler's calls have structs of their own, version 1. XLA leaves their `size` unset.
struct CreateCall {
  size_t size;
  Text options;
  Profiler* profiler;
};

struct ProfilerCall {
  size_t size;
  Profiler* profiler;
};

struct CollectCall {
  size_t size;
  Profiler* profiler;
  char* bytes;
  size_t byte_count;
};

template <typename Answer>
struct ErrorCall {
  size_t size;
  void* reserved;
  Error* error;
  Answer answer;
};

// Entry<> would check the size.
template <typename Call>
void Invoke(void (*function)(Call&), void* call) {
  function(*static_cast<Call*>(call));
}

template <auto kFunction>
Error* UnsizedEntry(void* call) try {
  Invoke(kFunction, call);
  return nullptr;
} catch (...) {
  return CurrentError();
}

struct DestroyErrorCall {
  size_t size;
  void* reserved;
  Error* error;
};

void DestroyError(DestroyErrorCall* call) { delete call->error; }

void GetMessage(ErrorCall<Text>* call) {
  call->answer = {call->error->message.data(), call->error->message.size()};
}

void GetCode(ErrorCall<int32_t>& call) { call.answer = internal::Required(call.error).code; }

void Create(CreateCall& call) { call.profiler = new Profiler; }
void DestroyProfiler(ProfilerCall& call) { delete call.profiler; }

void Start(ProfilerCall& call) {
  Profiler& profiler = internal::Required(call.profiler);
  Check(tenon_trace_start(0));
  profiler.is_on = true;
}

void Stop(ProfilerCall& call) {
  Profiler& profiler = internal::Required(call.profiler);
  if (!std::exchange(profiler.is_on, false)) return;
  const TenonTrace* trace = nullptr;
  Check(tenon_trace_stop(&trace));
  const std::unique_ptr<const TenonTrace, void (*)(const TenonTrace*)> owner(trace,
                                                                             tenon_trace_destroy);
  profiler.space = AsXSpace(*trace);
}

// XLA reads the bytes where the first call points. Its header tells callers to call again with a
// buffer of their own instead.
void Collect(CollectCall& call) {
  std::string& space = internal::Required(call.profiler).space;
  if (call.bytes == nullptr) {
    call.bytes = space.data();
  } else if (call.bytes != space.data()) {
    std::ranges::copy(space, call.bytes);
  }
  call.byte_count = space.size();
}

}  // namespace

// jaxlib 0.10 crashes on a table of any other size. Later ones do without their further entries.
struct ProfilerFunctions {
  size_t size = sizeof(ProfilerFunctions);
  void* reserved = nullptr;
  void (*destroy_error)(DestroyErrorCall*) = DestroyError;
  void (*error_message)(ErrorCall<Text>*) = GetMessage;
  Function error_code = UnsizedEntry<GetCode>;
  Function create = UnsizedEntry<Create>;
  Function destroy = UnsizedEntry<DestroyProfiler>;
  Function start = UnsizedEntry<Start>;
  Function stop = UnsizedEntry<Stop>;
  Function collect = UnsizedEntry<Collect>;
};

constexpr ProfilerFunctions kProfilerFunctions;

}  // namespace tenon::pjrt
