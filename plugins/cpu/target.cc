#include "cpu/target.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>

#include "common/failure.h"
#include "cpu/dot_instructions.h"
#include "llvm-c/Target.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/xxhash.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"
#include "os/memory.h"

namespace tenon::plugin::cpu {
namespace {

// Typical of a server core. Core only compares costs with them.
constexpr double kCyclesPerSecond = 3e9;
constexpr int kVectorOpsPerCycle = 2;
constexpr double kBytesPerSecondPerThread = 16e9;
constexpr double kMaxBytesPerSecond = 128e9;
constexpr int64_t kTypicalCacheBytes = 512 << 10;

constexpr TenonType kKernelTypes[] = {
    TENON_TYPE_BOOL, TENON_TYPE_I8,  TENON_TYPE_I16, TENON_TYPE_I32, TENON_TYPE_I64, TENON_TYPE_U8,
    TENON_TYPE_U16,  TENON_TYPE_U32, TENON_TYPE_U64, TENON_TYPE_F32, TENON_TYPE_F64};

struct VectorUnit {
  const char* name;
  int bytes;
  int registers;
  bool has_fma;
};

VectorUnit VectorUnitOf(const Processor& target) {
  if (target.Has("avx512bw")) return {"AVX-512", 64, 32, true};
  if (target.Has("avx2")) return {"AVX2", 32, 16, target.Has("fma")};
  if (target.Has("neon")) return {"NEON", 16, 32, true};
  return {"128-bit vectors", 16, 16, target.Has("fma")};
}

// Core has hoisted, shared and simplified already, and processors reorder instructions themselves.
// These passes would take a third of the compile time to find next to nothing. One that hoists
// stays, since only it can take the loads of constants out of a loop.
void SkipNeedlessPasses() {
  SetLlvmOptions({{"disable-lsr", "true"},
                  {"disable-cgp", "true"},
                  {"enable-misched", "false"},
                  {"disable-machine-cse", "true"},
                  {"disable-constant-hoisting", "true"},
                  {"disable-post-ra", "true"},
                  {"disable-postra-machine-licm", "true"},
                  {"disable-machine-sink", "true"},
                  {"disable-postra-machine-sink", "true"},
                  {"disable-copyprop", "true"},
                  {"disable-early-taildup", "true"},
                  {"disable-tail-duplicate", "true"},
                  {"disable-early-ifcvt", "true"},
                  {"x86-cmov-converter", "false"},
                  {"x86-machine-combiner", "false"}});
}

// LLVM does not look for Arm's dot instructions.
llvm::StringMap<bool> HostFeatures() {
  llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  if (llvm::Triple(llvm::sys::getProcessTriple()).isAArch64()) {
    constexpr int kDotProductBit = 20, kMatrixBit = 13;
    features["dotprod"] = (getauxval(AT_HWCAP) >> kDotProductBit & 1) != 0;
    features["i8mm"] = (getauxval(AT_HWCAP2) >> kMatrixBit & 1) != 0;
  }
  return features;
}

Processor DetectHost() {
  ThrowOnFatalLlvmErrors();
  SkipNeedlessPasses();
  LLVMInitializeNativeTarget();
  LLVMInitializeNativeAsmPrinter();
  Processor host = {kHostTarget,
                    {llvm::sys::getProcessTriple(), llvm::sys::getHostCPUName().str()}};
  std::vector<std::string> features;
  for (const auto& feature : HostFeatures()) {
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
    if (feature.second) host.extensions.push_back(feature.first().str());
  }
  std::ranges::sort(features);
  std::ranges::sort(host.extensions);
  host.machine.features = llvm::join(features, ",");
  return host;
}

std::unique_ptr<llvm::MCSubtargetInfo> SubtargetOf(const std::string& cpu) {
#if LLVM_VERSION_MAJOR >= 22
  const llvm::Triple triple(HostTarget().machine.triple);
#else
  const std::string& triple = HostTarget().machine.triple;
#endif
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (!target) throw Failure(TENON_UNIMPLEMENTED, error);
  return std::unique_ptr<llvm::MCSubtargetInfo>(target->createMCSubtargetInfo(triple, cpu, ""));
}

}  // namespace

const Processor& HostTarget() {
  static const Processor host = DetectHost();
  return host;
}

Processor TargetNamed(const std::string& name) {
  const Processor& host = HostTarget();
  if (name == kHostTarget) return host;
  if (!SubtargetOf("")->isCPUStringValid(name)) {
    throw Failure(TENON_NOT_FOUND, "no CPU named '" + name + "' is known for " +
                                       host.machine.triple + "; this one is " + host.machine.cpu);
  }
  // The features that can be detected on a host are extensions; the rest are for tuning.
  const llvm::StringMap<bool> detectable = HostFeatures();
  const auto subtarget = SubtargetOf(name);
  Processor target = {name, {host.machine.triple, name}};
  for (const llvm::SubtargetFeatureKV& feature : subtarget->getAllProcessorFeatures()) {
    if (subtarget->hasFeature(feature.Value) && detectable.contains(feature.Key)) {
      target.extensions.emplace_back(feature.Key);
    }
  }
  std::ranges::sort(target.extensions);
  return target;
}

void Describe(const Processor& target, int thread_count, bool generates_directly,
              TenonDeviceDescription& description) {
  const VectorUnit unit = VectorUnitOf(target);
  const Machine& machine = target.machine;
  std::snprintf(description.name, sizeof description.name, "%s (%s)", machine.cpu.c_str(),
                unit.name);
  std::snprintf(description.target, sizeof description.target, "%s", target.name.c_str());
  std::snprintf(description.fingerprint, sizeof description.fingerprint, "%s%s llvm-%s %s %s",
                TENON_VERSION, generates_directly ? " direct" : "", LLVM_VERSION_STRING,
                machine.cpu.c_str(),
                llvm::utohexstr(llvm::xxh3_64bits(machine.triple + machine.features)).c_str());
  for (const TenonType type : kKernelTypes) description.element_types |= uint64_t{1} << type;
  if (target.Has("f16c") || target.Has("neon"))
    description.element_types |= uint64_t{1} << TENON_TYPE_F16;
  description.memory_bytes = os::PhysicalMemoryBytes();
  const int flops_per_op = unit.bytes / static_cast<int>(sizeof(float)) * (unit.has_fma ? 2 : 1);
  description.flops_per_second =
      kCyclesPerSecond * kVectorOpsPerCycle * flops_per_op * thread_count;
  description.bytes_per_second =
      std::min(kBytesPerSecondPerThread * thread_count, kMaxBytesPerSecond);
  description.parallel_units = thread_count;
  description.vector_bytes = unit.bytes;
  description.vector_registers = unit.registers;
  description.has_fast_fma = unit.has_fma;
  description.can_poll = 1;
  description.dot_kinds = DotKindsOf(target);
  const int64_t cache_bytes = target.name == kHostTarget ? sysconf(_SC_LEVEL2_CACHE_SIZE) : 0;
  description.cache_bytes = cache_bytes > 0 ? cache_bytes : kTypicalCacheBytes;
}

}  // namespace tenon::plugin::cpu
