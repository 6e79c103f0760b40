#include "ffi_api.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "entry_point.h"
#include "event.h"
#include "ffi_registry.h"

namespace tenon::pjrt::ffi {

struct Future {
  Signal ended;
  std::unique_ptr<Error> error;
};

namespace {

const RunContext& RunOf(const Invocation& invocation) {
  if (invocation.run != nullptr) return *invocation.run;
  throw Error(TENON_FAILED_PRECONDITION, "an FFI handler has no run while it is instantiated");
}

Error* CreateError(void* arguments) {
  const auto& call = *static_cast<CreateErrorArguments*>(arguments);
  const std::string_view message = call.message != nullptr ? call.message : "";
  return NewError(call.code, message.data(), message.size());
}

void GetErrorDetails(void* arguments) {
  auto& call = *static_cast<ErrorDetailsArguments*>(arguments);
  call.message = call.error->message.c_str();
  if (call.header.size > offsetof(ErrorDetailsArguments, code)) call.code = call.error->code;
}

void GetUserData(UserDataArguments& call) {
  const std::vector<UserDatum>& all = RunOf(*call.invocation).user_data;
  const auto found = std::ranges::find(all, *call.type, &UserDatum::type);
  if (found == all.end())
    throw Error(TENON_NOT_FOUND, "the run has no user data of type " + std::to_string(*call.type));
  call.data = found->data;
}

void SetState(StateArguments& call) {
  State& state = call.invocation->state;
  if (call.invocation->run != nullptr || call.stage != Stage::kInstantiate || state.type != 0)
    throw Error(TENON_FAILED_PRECONDITION, "a state is set once, when instantiating");
  const auto destroy = [info = FindType(*call.type)](void* object) {
    if (info.destroy != nullptr) info.destroy(object);
  };
  state = {*call.type, {call.state, destroy}};
}

void GetState(StateArguments& call) {
  const State& state = call.invocation->state;
  if (call.stage != Stage::kInstantiate || state.type == 0 || state.type != *call.type)
    throw Error(TENON_NOT_FOUND, "instantiating the handler left no state of that type");
  call.state = state.object.get();
}

void Allocate(AllocateArguments& call) {
  const size_t alignment = std::bit_ceil(std::max(call.alignment, alignof(std::max_align_t)));
  if (posix_memalign(&call.data, alignment, call.size) != 0) throw std::bad_alloc();
}

// The size that handlers give leaves out the answer.
Error* CreateFuture(void* arguments) try {
  static_cast<CreateFutureArguments*>(arguments)->future = new Future;
  return nullptr;
} catch (...) {
  return CurrentError();
}

void FailFuture(FailFutureArguments& call) {
  call.future->error.reset(call.error);
  call.future->ended.Raise();
}

void CountThreads(Query<Invocation, int64_t*>& call) {
  *call.answer = std::max(call.subject->call.thread_count, 1);
}

LogicalDevice LogicalDeviceOf(Invocation& invocation) {
  const RunContext& run = RunOf(invocation);
  const int32_t place = invocation.call.place;
  return {{place / run.partition_count, place % run.partition_count},
          run.replica_count,
          run.partition_count};
}

const Dictionary* NoOptions(Invocation&) {
  static constexpr Dictionary kEmpty;
  return &kEmpty;
}

Error* RefuseRegistration(void*) {
  return new Error(TENON_UNIMPLEMENTED, "a running FFI handler cannot register anything");
}

// In the order of the ABI.
struct Api {
  Header header = {sizeof(Api)};
  Header version_header = {sizeof(Header) + 2 * sizeof(int32_t)};
  int32_t major = kApiMajor;
  int32_t minor = kApiMinor;
  const void* internal_api = nullptr;
  Function create_error = CreateError;
  void (*get_error_details)(void*) = GetErrorDetails;
  void (*destroy_error)(Action<Error>*) = [](Action<Error>* call) { delete call->subject; };
  Function register_handler = RefuseRegistration;
  Function get_stream = Entry<[](Invocation&) -> void* { return nullptr; }>;
  Function register_type = RefuseRegistration;
  Function get_user_data = Entry<GetUserData>;
  Function set_state = Entry<SetState>;
  Function get_state = Entry<GetState>;
  Function allocate = Entry<Allocate>;
  Function free = Entry<[](FreeArguments& call) { std::free(call.data); }>;
  Function schedule = Entry<[](ScheduleArguments& call) {
    tenon_custom_call_schedule(&call.invocation->call, call.task, call.data);
  }>;
  Function count_threads = Entry<CountThreads>;
  Function create_future = CreateFuture;
  Function end_future = Entry<[](Future& future) { future.ended.Raise(); }>;
  Function fail_future = Entry<FailFuture>;
  Function get_run_id = Entry<[](Invocation& invocation) { return RunOf(invocation).run_id; }>;
  Function get_device = Entry<[](Invocation& invocation) { return RunOf(invocation).device; }>;
  Function find_extension = Entry<[](FindExtensionArguments& call) { call.extension = nullptr; }>;
  Function get_options = Entry<NoOptions>;
  Function get_logical_device = Entry<LogicalDeviceOf>;
};
constexpr Api kApi;

}  // namespace

void Invoke(Handler handler, Frame& frame, Invocation& invocation) {
  frame.api = &kApi;
  frame.invocation = &invocation;
  frame.stage = invocation.run != nullptr ? Stage::kExecute : Stage::kInstantiate;
  std::unique_ptr<Error> error(handler(&frame));
  if (const std::unique_ptr<Future> future{frame.future}) {
    future->ended.Wait();
    if (error == nullptr) error = std::move(future->error);
  }
  if (error != nullptr) throw *error;
}

}  // namespace tenon::pjrt::ffi
