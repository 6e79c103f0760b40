// The process's registry of the functions that frameworks provide for custom calls.
#pragma once

#include <string>

#include "c_api/tenon.h"
#include "core/base/status.h"
#include "core/runtime/plugins/backend.h"

namespace tenon {

struct CustomFunction {
  TenonCustomCallFunction function;
  void* context;

  bool operator==(const CustomFunction&) const = default;
};

// An entry never changes, so that compiled programs stay valid.
absl::Status RegisterCustomFunction(const std::string& plugin, const std::string& target,
                                    CustomFunction function);
// The registered function, or else that of the backend's provider.
absl::StatusOr<CustomFunction> FindCustomFunction(const Backend& backend,
                                                  const std::string& target);

}  // namespace tenon
