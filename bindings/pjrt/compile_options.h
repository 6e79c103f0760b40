// What the adapter takes from XLA's CompileOptionsProto, and the messages that it gives back.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "c_api/tenon.h"

namespace tenon::pjrt {

struct CompileOptions {
  int32_t replicas = 1;
  int32_t partitions = 1;
  std::vector<int32_t> devices;  // By place. Empty for the default.
  int32_t local_device = 0;      // For a program of one device that has no assignment.
  // From a framework's own options, where each name has the prefix `tenon_`.
  bool fast_math = false;
  bool verify_passes = false;
  std::string dump;
  std::string disabled_passes;
};

// Throws if the bytes are malformed, or ask for what Tenon cannot do.
CompileOptions ParseCompileOptions(std::string_view proto);

// A DeviceAssignmentProto.
std::string SerializeAssignment(const TenonAssignment* assignment);

// An OpSharding, for a port of an executable of several partitions.
std::string SerializeSharding(const TenonPort& port, int32_t partition_count);

}  // namespace tenon::pjrt
