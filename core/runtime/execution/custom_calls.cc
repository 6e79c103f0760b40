#include "core/runtime/execution/custom_calls.h"

#include <map>
#include <mutex>

#include "absl/strings/match.h"
#include "core/ir/ops/external_call.h"

namespace tenon {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::pair<std::string, std::string>, CustomFunction> functions;
};

Registry& TheRegistry() {
  static auto* const registry = new Registry;
  return *registry;
}

}  // namespace

absl::Status RegisterCustomFunction(const std::string& plugin, const std::string& target,
                                    CustomFunction function) {
  if (IsReservedTarget(target)) return InvalidArgument("the target '", target, "' is Tenon's own");
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  if (registry.functions.try_emplace({plugin, target}, function).first->second == function) {
    return absl::OkStatus();
  }
  return absl::AlreadyExistsError(
      absl::StrCat("the target '", target, "' has another function for plugin ", plugin));
}

absl::StatusOr<CustomFunction> FindCustomFunction(const Backend& backend,
                                                  const std::string& target) {
  const std::string& plugin = backend.plugin().file.name;
  Registry& registry = TheRegistry();
  {
    const std::lock_guard lock(registry.mutex);
    const auto found = registry.functions.find({plugin, target});
    if (found != registry.functions.end()) return found->second;
  }
  const TenonCallProvider& provider = backend.call_provider();
  if (provider.has != nullptr && provider.has(provider.context, target.c_str()) != 0)
    return CustomFunction{provider.call, provider.context};
  const bool is_jaxlibs = absl::EndsWith(target, "_ffi") &&
                          (absl::StartsWith(target, "lapack_") || absl::StartsWith(target, "cpu_"));
  return Unimplemented(
      "no function of that name is registered for plugin ", plugin,
      is_jaxlibs ? ". It is part of jaxlib; export the program with platforms=[\"tenon\"]" : "");
}

}  // namespace tenon
