#include "cpu/program.h"

#include <atomic>
#include <optional>
#include <string>

#include "common/failure.h"
#include "common/lapack/claims.h"
#include "common/parallel_for.h"
#include "cpu/backend.h"
#include "cpu/memory.h"
#include "cpu/target.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/MathExtras.h"
#include "os/float_mode.h"

TenonProgram::TenonProgram(const tenon::plugin::cpu::ObjectFiles& files)
    : direct_code(files.direct_code) {
  using namespace tenon::plugin;
  for (const std::string& extension : files.extensions) {
    if (cpu::HostTarget().Has(extension)) continue;
    throw Failure(TENON_FAILED_PRECONDITION,
                  "the code was compiled for a CPU with " + extension + ", which this one lacks");
  }
  for (const cpu::ObjectFiles::Kernel& kernel : files.kernels) {
    void* address = nullptr;
    if (kernel.entry != cpu::ObjectFiles::kNoEntry) address = direct_code.AddressOf(kernel.entry);
    if (!kernel.symbol.empty()) {
      if (!linked_code) linked_code.emplace(files.objects);
      address = linked_code->AddressOf(kernel.symbol);
    }
    kernels.push_back(
        {reinterpret_cast<KernelFunction*>(address), kernel.binding_count, kernel.scratch_bytes});
  }
}

namespace tenon::plugin::cpu {
namespace {

// A thread keeps up to this much scratch memory for itself, warm in its own cache.
constexpr uint64_t kMaxThreadScratch = 2 << 20;

// Having the system clear fresh pages would cost as much as many a kernel, so core lends used ones.
void RunWithLargeScratch(const TenonHost& host, const TenonSegment& segment,
                         const TenonProgram::Kernel& kernel, void* const* bindings,
                         int64_t task_count) {
  const int64_t threads = std::min<int64_t>(host.thread_count, task_count);
  const auto bytes = llvm::SaturatingMultiply<uint64_t>(threads, kernel.scratch_bytes);
  const bool can_borrow = segment.struct_size > offsetof(TenonSegment, lender) && segment.borrow;
  void* borrowed = can_borrow ? segment.borrow(segment.lender, bytes) : nullptr;
  std::atomic<int64_t> next_task = 0;
  ParallelFor(host, threads, [&](int64_t thread) {
    std::optional<TenonMemory> own;
    void* scratch = borrowed ? static_cast<std::byte*>(borrowed) + thread * kernel.scratch_bytes
                             : own.emplace(kernel.scratch_bytes).address;
    for (int64_t task = next_task++; task < task_count; task = next_task++) {
      kernel.function(bindings, task, scratch);
    }
  });
}

void RunKernel(const TenonHost& host, const TenonSegment& segment,
               const TenonProgram::Kernel& kernel, void* const* bindings, int64_t task_count) {
  if (kernel.scratch_bytes > kMaxThreadScratch) {
    return RunWithLargeScratch(host, segment, kernel, bindings, task_count);
  }
  ParallelFor(host, task_count, [&](int64_t task) {
    if (kernel.scratch_bytes == 0) return kernel.function(bindings, task, nullptr);
    thread_local std::optional<TenonMemory> scratch;
    if (!scratch || scratch->size < kernel.scratch_bytes) scratch.emplace(kernel.scratch_bytes);
    kernel.function(bindings, task, scratch->address);
  });
}

const TenonProgram::Kernel& KernelOf(const TenonProgram* program, const TenonCommand& command) {
  if (program && command.kernel >= 0 && command.kernel < std::ssize(program->kernels)) {
    const TenonProgram::Kernel& kernel = program->kernels[command.kernel];
    if (kernel.function && kernel.binding_count <= command.slot_count) return kernel;
  }
  throw Failure(TENON_INVALID_ARGUMENT, "function " + std::to_string(command.kernel) +
                                            " is not a kernel with " +
                                            std::to_string(command.slot_count) + " bindings");
}

void RunClaim(const TenonHost& host, Lapack& lapack, const TenonSegment& segment,
              const TenonCommand& command) {
  std::vector<std::span<std::byte>> bindings;
  for (const int32_t slot : std::span(command.slots, command.slot_count)) {
    bindings.emplace_back(AddressOf(segment.slots[slot]), segment.slots[slot].size);
  }
  const TenonClaim& claim = *segment.claims[command.kernel];
  WithContext(claim.description, [&] { ExecuteClaim(host, lapack, claim, bindings); });
}

}  // namespace

void Execute(TenonBackend& backend, const TenonProgram* program, const TenonSegment& segment) {
  const TenonHost& host = backend.host;
  const DefaultFloatMode float_mode;
  llvm::SmallVector<void*, 128> bindings;
  for (size_t c = 0; c < segment.command_count; ++c) {
    const TenonCommand& command = segment.commands[c];
    if (command.kind == TENON_COMMAND_CLAIM) {
      RunClaim(host, backend.lapack, segment, command);
      continue;
    }
    bindings.resize_for_overwrite(command.slot_count);
    for (size_t i = 0; i < command.slot_count; ++i) {
      bindings[i] = AddressOf(segment.slots[command.slots[i]]);
    }
    if (command.kind == TENON_COMMAND_COPY) {
      Copy(host, bindings[1], bindings[0], segment.slots[command.slots[0]].size);
      continue;
    }
    RunKernel(host, segment, KernelOf(program, command), bindings.data(), command.task_count);
  }
}

}  // namespace tenon::plugin::cpu
