// What the compiler knows about a device.
#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include "c_api/tenon_types.h"
#include "core/target/tuning.h"

namespace tenon {

// How a cancelled run gets out of a long loop whose trips are too small to dispatch one by one.
enum class LoopStop : uint8_t { kNever, kByPolling, kBetweenDispatches };

// The part of a TenonDeviceDescription that decides how code is generated.
struct Target {
  double flops_per_second = 1e11;
  double bytes_per_second = 2e10;
  int parallel_units = 1;
  int vector_bytes = 0;
  int vector_registers = 16;
  bool has_fast_fma = true;
  int64_t cache_bytes = int64_t{512} << 10;
  bool converts_f16 = false;
  bool has_f64 = true;
  int subgroup_size = 0;
  int max_group_size = 0;
  int64_t shared_bytes = 0;
  int64_t max_loop_trips = 0;
  LoopStop loop_stop = LoopStop::kNever;
  uint64_t dot_kinds = 0;
  bool converts_bf16 = false;
  bool copies_ahead = false;
  std::array<TenonMatrixShape, TENON_MAX_MATRIX_SHAPES> matrix_shapes = {};
  // Whether the runtime can keep a packed copy of an argument from one run to the next.
  bool keeps_copies = false;
  Tuning tuning = is_gpu() ? kGpuTuning : kCpuTuning;

  bool is_gpu() const { return subgroup_size > 0; }
  // The most arrays that one kernel may have. A GPU's addresses then fit 4 KiB of parameters, above
  // which some of NVIDIA's drivers fail.
  int64_t max_kernel_arrays() const { return is_gpu() ? 512 : std::numeric_limits<int64_t>::max(); }
};

}  // namespace tenon
