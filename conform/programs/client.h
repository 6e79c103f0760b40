// Runs programs on literals through the C API.
#pragma once

#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/ir/literal.h"

namespace tenon::test {

using Literals = std::vector<Literal>;

struct DeviceOptions {
  std::string plugin = "cpu";
  int threads = 2;
};

// The path of the library that a client opens for this name.
absl::StatusOr<std::string> FindPlugin(const std::string& name);

// Compiles with every pass verified and runs twice. It is an error if the runs differ, or if one
// changes an argument that it was not given by donation. Where it can, the second run reads its
// arguments in place, from read-only memory that ends at an unmapped page.
absl::StatusOr<Literals> RunOnDevice(const DeviceOptions& options, const std::string& program,
                                     const Literals& arguments);

struct ParallelRun {
  int replicas = 1;
  std::vector<std::string> programs;  // By place.
  Literals arguments;                 // Of all places, end to end.
  Literals infeed;                    // For replica 0.
};

// Gives the results of all places, end to end. What one sends to the host, another may receive.
// Fails with kOutOfRange if the plugin has too few devices.
absl::StatusOr<Literals> RunOnDevices(const DeviceOptions& options, const ParallelRun& run);

}  // namespace tenon::test
