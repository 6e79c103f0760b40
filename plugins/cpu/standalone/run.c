// Runs a standalone program on the caller's memory. It is compiled for any CPU of the architecture.
#include <sys/random.h>

#include "cpu/standalone/runtime.h"
#include "executor/walker.c"
#include "os/float_mode.h"

#if defined(__x86_64__) && __has_include(<sys/platform/x86.h>)
#include <sys/platform/x86.h>

// The extensions that generated code may use, by LLVM's names and the C library's.
// clang-format off
#define FOR_EACH_EXTENSION(X)                                                                    \
  X("sse3", SSE3) X("ssse3", SSSE3) X("sse4.1", SSE4_1) X("sse4.2", SSE4_2) X("sse4a", SSE4A)    \
  X("popcnt", POPCNT) X("lzcnt", LZCNT) X("movbe", MOVBE) X("bmi", BMI1) X("bmi2", BMI2)         \
  X("tbm", TBM) X("avx", AVX) X("f16c", F16C) X("fma", FMA) X("fma4", FMA4) X("xop", XOP)        \
  X("avx2", AVX2) X("avxvnni", AVX_VNNI) X("gfni", GFNI) X("avx512f", AVX512F)                   \
  X("avx512bw", AVX512BW) X("avx512cd", AVX512CD) X("avx512dq", AVX512DQ)                        \
  X("avx512vl", AVX512VL) X("avx512bitalg", AVX512_BITALG) X("avx512bf16", AVX512_BF16)          \
  X("avx512fp16", AVX512_FP16) X("avx512ifma", AVX512_IFMA) X("avx512vbmi", AVX512_VBMI)         \
  X("avx512vbmi2", AVX512_VBMI2) X("avx512vnni", AVX512_VNNI)                                    \
  X("avx512vpopcntdq", AVX512_VPOPCNTDQ)
// clang-format on

static const char* CheckExtensions(const char* needed) {
#define CHECK(name, feature)                                          \
  if (!CPU_FEATURE_ACTIVE(feature) && strstr(needed, " " name " ")) { \
    return "this CPU lacks " name ", which the program needs";        \
  }
  FOR_EACH_EXTENSION(CHECK)
  return NULL;
}
#else
static const char* CheckExtensions(const char* needed) {
  (void)needed;
  return NULL;
}
#endif

typedef struct Run {
  Walker walker;
  const Program* program;
  TenonPool* pool;
  void** bindings;
  char* task_scratch;
} Run;

typedef struct Dispatch {
  KernelFunction* kernel;
  void* const* bindings;
  char* scratch;
  uint64_t bytes_per_thread;
} Dispatch;

static char* AddressOf(const Walker* walker, int32_t slot) {
  return (char*)walker->slots[slot].memory + walker->slots[slot].offset;
}

static void RunTasks(void* context, int64_t begin, int64_t end, int thread) {
  const Dispatch dispatch = *(const Dispatch*)context;
  char* scratch = dispatch.scratch + thread * dispatch.bytes_per_thread;
  for (int64_t task = begin; task < end; ++task) dispatch.kernel(dispatch.bindings, task, scratch);
}

static void RunKernel(const Run* run, KernelFunction* kernel, void* const* bindings,
                      int64_t tasks) {
  Dispatch dispatch = {kernel, bindings, run->task_scratch,
                       run->program->sizes->scratch.bytes_per_thread};
  if (tasks > 1 && run->pool != NULL) {
    run->pool->parallel_for(run->pool, tasks, RunTasks, &dispatch);
  } else {
    RunTasks(&dispatch, 0, tasks, 0);
  }
}

static bool Copy(Walker* walker, const int32_t* pairs, const int32_t* end) {
  for (; pairs < end; pairs += 2) {
    const uint64_t size = walker->slots[pairs[0]].size;
    char* source = AddressOf(walker, pairs[0]);
    void* const bindings[] = {source, AddressOf(walker, pairs[1]), source + size};
    if (source != bindings[1]) RunKernel((Run*)walker, CopyKernel, bindings, CopyTaskCount(size));
  }
  return true;
}

static bool Read(Walker* walker, int32_t slot, void* value, size_t size) {
  memcpy(value, AddressOf(walker, slot), size);
  return true;
}

static bool FillWithRandomBytes(char* bytes, uint64_t size) {
  enum { kMostAtOnce = 256 };
  for (; size > kMostAtOnce; bytes += kMostAtOnce, size -= kMostAtOnce) {
    if (getentropy(bytes, kMostAtOnce) != 0) return false;
  }
  return getentropy(bytes, size) == 0;
}

static bool RunStep(Walker* walker, const TenonStep* step) {
  const Run* run = (Run*)walker;
  const int32_t* slots = walker->operands + step->first_operand;
  if (step->kind == TENON_STEP_COPY) return Copy(walker, slots, slots + 2);
  if (step->kind == TENON_STEP_SEED) {
    return FillWithRandomBytes(AddressOf(walker, slots[0]), walker->slots[slots[0]].size);
  }
  for (int32_t i = 0; i < step->operand_count; ++i) run->bindings[i] = AddressOf(walker, slots[i]);
  RunKernel(run, run->program->kernels[step->kernel], run->bindings, step->count);
  return true;
}

static const char* CheckCpu(const Program* program) {
  if (__atomic_load_n(program->cpu_is_checked, __ATOMIC_RELAXED)) return NULL;
  const char* error = CheckExtensions(program->extensions);
  if (error == NULL) __atomic_store_n(program->cpu_is_checked, 1, __ATOMIC_RELAXED);
  return error;
}

static bool IsUsable(const void* buffer, uint64_t alignment) {
  return alignment == 0 || (buffer != NULL && ((uintptr_t)buffer & (alignment - 1)) == 0);
}

static bool AreUsable(const void* const* buffers, const uint64_t* alignments, uint64_t count) {
  for (uint64_t i = 0; i < count; ++i) {
    if (buffers == NULL || !IsUsable(buffers[i], alignments[i])) return false;
  }
  return true;
}

static const void* MemoryOf(const Program* program, const TenonSlot* slot,
                            const void* const* arguments, void* const* results, char* arena) {
  if (slot->space == TENON_SPACE_PARAMETER) return arguments[slot->index];
  if (slot->space == TENON_SPACE_RESULT) return results[slot->index];
  return slot->space == TENON_SPACE_CONSTANTS ? program->constants : arena;
}

// What a library's NAME_run calls. The name holds a hash of these sources, so that a program only
// ever gets the walker that its tables were made for.
__attribute__((weak, visibility("hidden"))) const char* TENON_WALKER(
    const void* const* arguments, void* const* results, char* scratch, size_t scratch_bytes,
    TenonPool* pool, const Program* program) {
  const ProgramSizes* sizes = program->sizes;
  const ScratchLayout* layout = &sizes->scratch;
  const char* error = CheckCpu(program);
  if (error != NULL) return error;
  if (!AreUsable(arguments, program->alignments, sizes->parameter_count)) {
    return "an argument is null or misaligned";
  }
  if (!AreUsable((const void* const*)results, program->alignments + sizes->parameter_count,
                 sizes->result_count)) {
    return "a result is null or misaligned";
  }
  if (!IsUsable(scratch, kScratchAlignment)) return "the scratch memory is null or misaligned";
  const uint64_t threads = pool != NULL ? pool->thread_count : 1;
  if (scratch_bytes < layout->fixed_bytes + threads * layout->bytes_per_thread) {
    return "the scratch memory is too small for this many threads";
  }

  TenonBinding* slots = (TenonBinding*)(scratch + layout->slots);
  for (uint64_t i = 0; i < sizes->slot_count; ++i) {
    const TenonSlot* slot = &program->slots[i];
    const void* memory = MemoryOf(program, slot, arguments, results, scratch);
    slots[i] = (TenonBinding){(TenonMemory*)memory, slot->offset, slot->size};
  }
  static const uint32_t never_set = 0;
  Run run = {.walker = {program->operands, slots, &never_set, RunStep, Read, Copy},
             .program = program,
             .pool = pool,
             .bindings = (void**)(scratch + layout->bindings),
             .task_scratch = scratch + layout->tasks};
  SavedFloatMode callers_mode;
  EnterDefaultFloatMode(&callers_mode);
  const bool has_ended = Walk(&run.walker, program->steps);
  RestoreFloatMode(&callers_mode);
  return has_ended ? NULL : "the system gives no random numbers";
}
