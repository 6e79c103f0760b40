#include "gpu_cuda/target.h"

#include <algorithm>
#include <cstdio>

#include "common/failure.h"
#include "llvm/Config/llvm-config.h"

namespace tenon::plugin::cuda {
namespace {

constexpr Target kTargets[] = {
    {75, 81, 19, 64, 96, 40, 1.6, 320, 16},        // T4
    {80, 81, 19, 64, 192, 108, 1.4, 2039, 80},     // A100
    {86, 81, 19, 128, 128, 82, 1.7, 936, 24},      // RTX 3090
    {87, 81, 19, 128, 192, 16, 1.3, 205, 32},      // Orin
    {88, 90, 22, 128, 128, 12, 1.0, 102, 12},      //
    {89, 81, 19, 128, 128, 128, 2.5, 1008, 24},    // RTX 4090
    {90, 81, 19, 128, 256, 132, 2.0, 3350, 80},    // H100
    {100, 86, 20, 128, 256, 148, 2.0, 7700, 180},  // B200
    {103, 88, 21, 128, 256, 148, 2.0, 7700, 270},  // B300
    {110, 90, 22, 128, 256, 20, 1.6, 273, 128},    // Thor
    {120, 87, 20, 128, 128, 170, 2.4, 1792, 32},   // RTX 5090
    {121, 88, 21, 128, 128, 48, 2.4, 273, 128},    // GB10
};

constexpr TenonType kKernelTypes[] = {TENON_TYPE_BOOL, TENON_TYPE_I8,  TENON_TYPE_I16,
                                      TENON_TYPE_I32,  TENON_TYPE_I64, TENON_TYPE_U8,
                                      TENON_TYPE_U16,  TENON_TYPE_U32, TENON_TYPE_U64,
                                      TENON_TYPE_F16,  TENON_TYPE_F32, TENON_TYPE_F64};

// Turing has only the first.
constexpr TenonMatrixShape kMatrixShapes[] = {{TENON_TYPE_F16, 16, 16, 16},
                                              {TENON_TYPE_BF16, 16, 16, 16},
                                              {TENON_TYPE_TF32, 16, 16, 8},
                                              {TENON_TYPE_I8, 16, 16, 32}};

bool IsKnown(const Target& target) { return target.llvm_version <= LLVM_VERSION_MAJOR; }

}  // namespace

std::span<const TenonMatrixShape> Target::MatrixShapes() const {
  return {kMatrixShapes, capability < 80 ? 1 : std::size(kMatrixShapes)};
}

const Target& TargetNamed(const std::string& name) {
  std::string known;
  for (const Target& target : kTargets) {
    if (!IsKnown(target)) continue;
    if (target.name() == name) return target;
    known += (known.empty() ? "" : ", ") + target.name();
  }
  throw Failure(TENON_NOT_FOUND, "no GPU target is named '" + name + "'; there are " + known);
}

const Target* TargetFor(int capability) {
  const Target* newest = nullptr;
  for (const Target& target : kTargets) {
    if (IsKnown(target) && target.capability <= capability) newest = &target;
  }
  return newest;
}

void Describe(const Target& target, TenonDeviceDescription& description) {
  const std::string name = target.name();
  std::snprintf(description.name, sizeof description.name, "NVIDIA %s", name.c_str());
  std::snprintf(description.target, sizeof description.target, "%s", name.c_str());
  std::snprintf(description.fingerprint, sizeof description.fingerprint, "%s llvm-%s %s",
                TENON_VERSION, LLVM_VERSION_STRING, name.c_str());
  for (const TenonType type : kKernelTypes) description.element_types |= uint64_t{1} << type;
  description.memory_bytes = target.memory_gib << 30;
  description.flops_per_second = 2e9 * target.gigahertz * target.lanes_per_unit * target.units;
  description.bytes_per_second = 1e9 * target.gigabytes_per_second;
  description.parallel_units = target.units;
  description.vector_bytes = 16;
  description.vector_registers = 32;  // Half of the 255 words that a thread may have.
  description.has_fast_fma = 1;
  description.cache_bytes = target.cache_kib << 10;
  description.subgroup_size = kWarpSize;
  description.max_group_size = kMaxGroupSize;
  description.shared_bytes = target.SharedBytes();
  description.converts_bf16 = target.capability >= 80;
  description.copies_ahead = target.CopiesAhead();
  std::ranges::copy(target.MatrixShapes(), description.matrix_shapes);
}

}  // namespace tenon::plugin::cuda
