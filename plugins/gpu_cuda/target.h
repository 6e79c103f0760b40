// The GPU architectures that code can be generated for.
#pragma once

#include <span>
#include <string>

#include "c_api/tenon_types.h"

namespace tenon::plugin::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kMaxGroupSize = 1024;

struct Target {
  int capability;    // 90 for sm_90.
  int ptx_version;   // The least that has both this architecture and large parameter lists.
  int llvm_version;  // The first that knows it.
  int lanes_per_unit;
  int64_t cache_kib;  // L1 and shared memory together.
  // Of a typical card.
  int units;
  double gigahertz;
  double gigabytes_per_second;
  int64_t memory_gib;

  std::string name() const { return "sm_" + std::to_string(capability); }
  // What one block may have on this architecture and on each later one, since they run its PTX too.
  int64_t SharedBytes() const { return (capability < 80 ? 64 : 99) << 10; }
  bool CopiesAhead() const { return capability >= 80; }
  std::span<const TenonMatrixShape> MatrixShapes() const;
};

const Target& TargetNamed(const std::string& name);
// The newest target whose PTX a device of this capability can run, or null.
const Target* TargetFor(int capability);

// Describes a typical card.
void Describe(const Target& target, TenonDeviceDescription& description);

}  // namespace tenon::plugin::cuda
