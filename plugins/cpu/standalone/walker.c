// Runs the steps of a standalone program. It is compiled for any CPU of the architecture.
#include <fenv.h>
#include <stdbool.h>
#include <string.h>
#include <sys/random.h>

#include "cpu/standalone/runtime.h"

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

enum { kBytesPerCopyTask = 512 << 10, kMaxEntropyBytes = 256 };

typedef struct Run {
  const Program* program;
  TenonPool* pool;
  char** addresses;  // Of the slots.
  void** bindings;
  char* task_scratch;
  const char* error;
} Run;

typedef struct Dispatch {
  Kernel* kernel;
  void* const* bindings;
  char* scratch;
  uint64_t bytes_per_thread;
} Dispatch;

typedef struct Transfer {
  const char* source;
  char* destination;
  uint64_t size;
} Transfer;

static uint64_t Min(uint64_t a, uint64_t b) { return a < b ? a : b; }

static void RunTasks(const Run* run, int64_t count, TaskRange* tasks, void* context) {
  if (count > 1 && run->pool != NULL) {
    run->pool->parallel_for(run->pool, count, tasks, context);
  } else {
    tasks(context, 0, count, 0);
  }
}

static void KernelTasks(void* context, int64_t begin, int64_t end, int thread) {
  const Dispatch dispatch = *(const Dispatch*)context;
  char* scratch = dispatch.scratch + thread * dispatch.bytes_per_thread;
  for (int64_t task = begin; task < end; ++task) dispatch.kernel(dispatch.bindings, task, scratch);
}

static void RunKernel(const Run* run, const TenonStep* step, const int32_t* slots) {
  for (int32_t i = 0; i < step->operand_count; ++i) run->bindings[i] = run->addresses[slots[i]];
  Dispatch dispatch = {run->program->kernels[step->kernel], run->bindings, run->task_scratch,
                       run->program->sizes->scratch.bytes_per_thread};
  RunTasks(run, step->count, KernelTasks, &dispatch);
}

static void CopyTasks(void* context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const Transfer* transfer = context;
  const uint64_t first = begin * kBytesPerCopyTask;
  const uint64_t last = Min(end * kBytesPerCopyTask, transfer->size);
  if (first < last) memcpy(transfer->destination + first, transfer->source + first, last - first);
}

static void Copy(const Run* run, int32_t source, int32_t destination) {
  Transfer transfer = {run->addresses[source], run->addresses[destination],
                       run->program->slots[source].size};
  if (transfer.source == transfer.destination) return;
  const uint64_t tasks = (transfer.size + kBytesPerCopyTask - 1) / kBytesPerCopyTask;
  RunTasks(run, (int64_t)tasks, CopyTasks, &transfer);
}

static void Seed(Run* run, int32_t slot) {
  const uint64_t size = run->program->slots[slot].size;
  for (uint64_t done = 0; done < size; done += kMaxEntropyBytes) {
    if (getentropy(run->addresses[slot] + done, Min(kMaxEntropyBytes, size - done)) != 0) {
      run->error = "the system gives no random numbers";
    }
  }
}

static void Exchange(const Run* run, const int32_t* pairs, const int32_t* end) {
  for (; pairs < end; pairs += 2) {
    char* first = run->addresses[pairs[0]];
    run->addresses[pairs[0]] = run->addresses[pairs[1]];
    run->addresses[pairs[1]] = first;
  }
}

static void RunStep(Run* run, const TenonStep* step);

static void RunLoop(Run* run, const TenonStep* step, const int32_t* slots) {
  const bool is_counted = step->kind == TENON_STEP_REPEAT;
  const TenonStep* condition = step + 1;
  const TenonStep* body = is_counted ? step + 1 : condition + condition->span;
  const int32_t* pairs = is_counted ? slots : slots + 1;
  const int32_t* end = slots + step->operand_count;
  int64_t trips = 0;
  for (; run->error == NULL; ++trips) {
    if (!is_counted) RunStep(run, condition);
    if (is_counted ? trips >= step->count : *run->addresses[slots[0]] == 0) break;
    RunStep(run, body);
    Exchange(run, pairs, end);
  }
  if (trips % 2 == 0) return;
  for (const int32_t* pair = pairs; pair < end; pair += 2) Copy(run, pair[0], pair[1]);
  Exchange(run, pairs, end);
}

static const TenonStep* ChosenBranch(const TenonStep* step, const char* selector) {
  uint32_t skipped = 0;
  memcpy(&skipped, selector, sizeof skipped);
  const TenonStep* child = step + 1;
  for (; skipped > 0 && child + child->span < step + step->span; --skipped) child += child->span;
  return child;
}

static void RunStep(Run* run, const TenonStep* step) {
  const int32_t* slots = run->program->operands + step->first_operand;
  switch ((TenonStepKind)step->kind) {
    case TENON_STEP_BLOCK:
      for (const TenonStep* child = step + 1; child < step + step->span; child += child->span) {
        RunStep(run, child);
      }
      break;
    case TENON_STEP_DISPATCH:
      RunKernel(run, step, slots);
      break;
    case TENON_STEP_COPY:
      Copy(run, slots[0], slots[1]);
      break;
    case TENON_STEP_SEED:
      Seed(run, slots[0]);
      break;
    case TENON_STEP_BRANCH:
      RunStep(run, ChosenBranch(step, run->addresses[slots[0]]));
      break;
    case TENON_STEP_REPEAT:
    case TENON_STEP_WHILE:
      RunLoop(run, step, slots);
      break;
  }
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

static char* AddressOf(const Program* program, const TenonSlot* slot, const void* const* arguments,
                       void* const* results, char* arena) {
  switch (slot->space) {
    case TENON_SPACE_PARAMETER:
      return (char*)arguments[slot->index] + slot->offset;
    case TENON_SPACE_RESULT:
      return (char*)results[slot->index] + slot->offset;
    case TENON_SPACE_CONSTANTS:
      return (char*)program->constants + slot->offset;
    default:
      return arena + slot->offset;
  }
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

  Run run = {.program = program,
             .pool = pool,
             .addresses = (char**)(scratch + layout->addresses),
             .bindings = (void**)(scratch + layout->bindings),
             .task_scratch = scratch + layout->tasks};
  for (uint64_t i = 0; i < sizes->slot_count; ++i) {
    run.addresses[i] = AddressOf(program, &program->slots[i], arguments, results, scratch);
  }
  femode_t callers_mode;
  fegetmode(&callers_mode);
  fesetmode(FE_DFL_MODE);
  RunStep(&run, program->steps);
  fesetmode(&callers_mode);
  return run.error;
}
