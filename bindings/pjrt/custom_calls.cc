#include "custom_calls.h"

#include <string_view>

#include "error.h"
#include "host_transfer.h"
#include "python.h"

namespace tenon::pjrt {
namespace {

// jaxlib's own handler for these needs a state that only XLA can make.
bool IsPythonCallback(std::string_view target) {
  return target == "xla_ffi_python_cpu_callback" ||
         target == "xla_ffi_partitioned_python_cpu_callback";
}

bool CallsPython(std::string_view target) {
  return IsPythonCallback(target) || target == "xla_buffer_python_cpu_callback";
}

// The only user data that jaxlib gives a run is a list of callables.
void* CallableOf(const TenonCustomCall& call, const RunContext& run) {
  struct Callables {
    void* const* items;
    uint32_t count;
  };
  for (const TenonConfigValue& attribute : ffi::ItemsOf(*call.attributes)) {
    if (attribute.name != std::string_view("index") || attribute.kind != TENON_CONFIG_SCALAR ||
        attribute.type != TENON_TYPE_U64 || run.user_data.size() != 1) {
      continue;
    }
    const auto& callables = *static_cast<const Callables*>(run.user_data[0].data);
    const uint64_t index = *static_cast<const uint64_t*>(attribute.data);
    if (index < callables.count) return callables.items[index];
  }
  throw Error(TENON_NOT_FOUND, "the run was not given this Python callback");
}

void Invoke(ffi::Handler handler, const ffi::Attributes& attributes, ffi::Invocation& invocation) {
  const ffi::CallArrays arrays(invocation.call);
  ffi::Frame frame = {
      .operands = arrays.operands(), .results = arrays.results(), .attributes = attributes.view()};
  ffi::Invoke(handler, frame, invocation);
  if (invocation.run != nullptr) arrays.StoreResults();
}

int32_t Has(void* /*context*/, const char* target) {
  return IsPythonCallback(target) ? HasPythonHooks() : ffi::FindHandlers(target).has_value();
}

TenonError* Serve(void* /*context*/, const TenonCustomCall* call) try {
  const auto& run = *static_cast<const RunContext*>(call->run_context);
  run.sites->Call(*call, run);
  return nullptr;
} catch (...) {
  return ToTenonError(CurrentError());
}

TenonError* Partition(void* /*context*/, const TenonPartitionRequest* request,
                      TenonComputation** replacement) {
  const std::string_view target = request->target;
  const bool is_pythons = target == "CustomSPMDPartitioning" || target == "InspectSharding";
  return is_pythons && HasPythonHooks() ? PartitionInPython(*request, replacement) : nullptr;
}

}  // namespace

const TenonCallProvider& CallProvider() {
  static constexpr TenonCallProvider kProvider = {sizeof kProvider, nullptr, Has, Serve, Partition};
  return kProvider;
}

CallSites::CallSites(const TenonExecutable* executable) {
  while (const TenonCustomCall* call = tenon_executable_custom_call(executable, sites_.size())) {
    Site& site = sites_.emplace_back();
    calls_python_ |= CallsPython(call->target);
    const std::optional<ffi::Handlers> handlers = ffi::FindHandlers(call->target);
    if (handlers && !IsPythonCallback(call->target)) Instantiate(*call, *handlers, site);
  }
}

void CallSites::Instantiate(const TenonCustomCall& call, ffi::Handlers handlers, Site& site) try {
  site.handler = handlers.execute;
  site.attributes.emplace(*call.attributes);
  if (handlers.instantiate == nullptr) return;
  ffi::Invocation invocation = {call};
  Invoke(handlers.instantiate, *site.attributes, invocation);
  site.state = std::move(invocation.state);
} catch (const Error& error) {
  throw Error(error.code, std::string("cannot call '") + call.target + "': " + error.message);
}

void CallSites::Call(const TenonCustomCall& call, const RunContext& run) const {
  std::optional<CountedCallback> counted;
  if (calls_python_ && CallsPython(call.target)) counted.emplace();
  const Site& site = sites_[call.site];
  if (site.handler == nullptr) return CallPython(CallableOf(call, run), call);
  ffi::Invocation invocation = {call, &run, site.state};
  Invoke(site.handler, *site.attributes, invocation);
}

}  // namespace tenon::pjrt
