// The process's FFI handlers, and the types of their states. Handlers get host memory.
#pragma once

#include <optional>
#include <string_view>

#include "ffi_abi.h"

namespace tenon::pjrt::ffi {

// XLA's CPU backend calls no other stages either.
struct Handlers {
  Handler instantiate;  // May be null.
  Handler execute;

  bool operator==(const Handlers&) const = default;
};

// A target keeps its first handlers: others are refused.
void RegisterHandlers(std::string_view target, Handlers handlers);
std::optional<Handlers> FindHandlers(std::string_view target);

// Returns the type's number, which it chooses if `type` is 0.
int64_t RegisterType(std::string_view name, int64_t type, TypeInfo info);
TypeInfo FindType(int64_t type);  // Throws if it is not registered.

// The entries of PJRT's extension.
void RegisterTypeForCaller(RegisterTypeArguments& call);
Error* RegisterHandlerForCaller(void* arguments);

}  // namespace tenon::pjrt::ffi
