#include "ffi_registry.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "error.h"
#include "views.h"

namespace tenon::pjrt::ffi {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, Handlers, std::less<>> handlers;
  std::map<std::string, int64_t, std::less<>> type_numbers;
  std::map<int64_t, TypeInfo> types;
};

Registry& registry = *new Registry;  // Never destroyed, since runs may end while the process exits.

bool IsHostPlatform(const std::string& platform) {
  return std::ranges::any_of(std::array{"host", "cpu", "tenon"}, [&](const char* name) {
    return strcasecmp(platform.c_str(), name) == 0;
  });
}

}  // namespace

void RegisterHandlers(std::string_view target, Handlers handlers) {
  const std::string name(target);
  if (handlers.execute == nullptr)
    throw Error(TENON_INVALID_ARGUMENT, "the FFI handler of '" + name + "' is null");
  const std::lock_guard lock(registry.mutex);
  if (registry.handlers.try_emplace(name, handlers).first->second != handlers)
    throw Error(TENON_ALREADY_EXISTS, "the target '" + name + "' has another FFI handler");
}

std::optional<Handlers> FindHandlers(std::string_view target) {
  const std::lock_guard lock(registry.mutex);
  const auto found = registry.handlers.find(target);
  return found != registry.handlers.end() ? std::optional(found->second) : std::nullopt;
}

int64_t RegisterType(std::string_view name, int64_t type, TypeInfo info) {
  const std::lock_guard lock(registry.mutex);
  const auto known = registry.type_numbers.find(name);
  if (known != registry.type_numbers.end() && (type == 0 || type == known->second))
    return known->second;
  if (known != registry.type_numbers.end() || registry.types.contains(type)) {
    throw Error(TENON_ALREADY_EXISTS, "the FFI type '" + std::string(name) + "' or the number " +
                                          std::to_string(type) + " is taken");
  }
  while (type == 0 || registry.types.contains(type)) ++type;
  registry.type_numbers.emplace(name, type);
  registry.types.emplace(type, info);
  return type;
}

TypeInfo FindType(int64_t type) {
  const std::lock_guard lock(registry.mutex);
  const auto found = registry.types.find(type);
  if (found != registry.types.end()) return found->second;
  throw Error(TENON_NOT_FOUND, "no FFI type has the number " + std::to_string(type));
}

void RegisterTypeForCaller(RegisterTypeArguments& call) {
  call.type =
      RegisterType(ViewOf(call.name), call.type, call.info != nullptr ? *call.info : TypeInfo{});
}

Error* RegisterHandlerForCaller(void* arguments) try {
  const auto& call = *static_cast<RegisterHandlerArguments*>(arguments);
  const std::string platform(ViewOf(call.platform));
  if (!IsHostPlatform(platform)) {
    throw Error(TENON_UNIMPLEMENTED,
                "Tenon calls FFI handlers for the host, not those for " + platform);
  }
  RegisterHandlers(ViewOf(call.target), {.execute = call.handler});
  return nullptr;
} catch (...) {
  return CurrentError();
}

}  // namespace tenon::pjrt::ffi
