// Has a plugin turn kernels into code.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "c_api/tenon_standalone.h"
#include "core/kernel/ir/function.h"
#include "core/runtime/plugins/backend.h"

namespace tenon {

// Receives the plugin's listings, by the names of their files. May be empty.
using ListingSink = std::function<void(const std::string& name, const std::string& text)>;

// Returns what the plugin's `load` takes.
absl::StatusOr<std::string> GenerateCode(const Backend& backend,
                                         const std::vector<Function>& functions,
                                         const TenonDeviceDescription& target,
                                         const ListingSink& dump);

struct StandaloneCode {
  std::string header;
  std::string library;
};

absl::StatusOr<TenonStandaloneExtension> FindStandaloneExtension(const Backend& backend);

// `functions` become the program's module.
absl::StatusOr<StandaloneCode> GenerateStandalone(const Backend& backend,
                                                  TenonStandaloneProgram program,
                                                  const std::vector<Function>& functions,
                                                  const TenonDeviceDescription& target,
                                                  const ListingSink& dump);

}  // namespace tenon
