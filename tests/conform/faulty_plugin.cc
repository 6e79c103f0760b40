// The sample plugin, with segments that run only when a fence is waited for, and with the fault
// that the variable FAULT names.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "c_api/tenon_claims.h"
#include "c_api/tenon_plugin.h"

struct TenonFence {};

namespace {

const TenonPlugin* sample;
const TenonHost* host;
std::atomic<int> backend_count;
std::string kept_code;
TenonProgram* latest_program;
std::mutex mutex;
std::vector<std::function<void()>> queue;

bool Has(const std::string& fault) {
  const char* chosen = std::getenv("FAULT");
  return chosen != nullptr && fault == chosen;
}

void Enqueue(std::function<void()> work) {
  const std::lock_guard lock(mutex);
  queue.insert(Has("latest_segment_first") ? queue.begin() : queue.end(), std::move(work));
}

void Drain() {
  const std::lock_guard lock(mutex);
  for (const auto& work : queue) work();
  queue.clear();
}

TenonError* Open(const TenonHost* given, TenonBackend** backend) {
  host = given;
  if (++backend_count > 1 && Has("one_backend")) return host->make_error(TENON_UNAVAILABLE, "busy");
  if (Has("crash_on_open")) std::abort();
  return sample->open(given, backend);
}

void Close(TenonBackend* backend) {
  Drain();
  sample->close(backend);
}

TenonError* Describe(TenonBackend* backend, int32_t device, TenonDeviceDescription* description) {
  TenonError* error = sample->describe_device(backend, device, description);
  if (Has("groups_without_subgroups")) description->max_group_size = 128;
  if (Has("older")) description->struct_size = offsetof(TenonDeviceDescription, can_poll);
  if (Has("no_f64") || Has("no_f64_and_clz_counts_ones"))
    description->element_types &= ~(uint64_t{1} << TENON_TYPE_F64);
  if (Has("timed_description")) description->flops_per_second += getpid();
  return error;
}

TenonError* Compile(TenonBackend* backend, const char* target, const TenonModule* module,
                    const TenonCompileOutput* output) {
  for (size_t i = 0; i < module->function_count; ++i) {
    const TenonFunction& function = *module->functions[i];
    for (size_t k = 0; k < function.instruction_count; ++k) {
      auto& instruction = const_cast<TenonInstruction&>(function.instructions[k]);
      if (Has("no_f64") && instruction.type == TENON_TYPE_F64) std::abort();
      if (Has("no_f64_and_clz_counts_ones") && instruction.opcode == TENON_OP_CLZ)
        instruction.opcode = TENON_OP_POPCOUNT;
      if (instruction.opcode != TENON_OP_FLOOR) continue;
      if (Has("floor_is_refused")) return host->make_error(TENON_UNIMPLEMENTED, "no rounding");
      if (Has("floor_rounds")) instruction.opcode = TENON_OP_ROUND;
      if (Has("floor_crashes")) std::abort();
      if (Has("floor_exits")) _exit(0);
      if (Has("floor_hangs")) pause();
    }
  }
  TenonCompileOutput own = *output;
  if (Has("code_stays_in_process")) {
    own.append_code = [](void*, const void* bytes, size_t size) {
      kept_code.assign(static_cast<const char*>(bytes), size);
    };
  }
  return sample->compile(backend, target, module, &own);
}

TenonError* Load(TenonBackend* backend, int32_t device, const void* code, size_t size,
                 TenonProgram** program) {
  if (Has("code_stays_in_process")) {
    if (kept_code.empty()) return host->make_error(TENON_NOT_FOUND, "no such code");
    return sample->load(backend, device, kept_code.data(), kept_code.size(), program);
  }
  TenonError* error = sample->load(backend, device, code, size, program);
  if (Has("one_program")) latest_program = *program;
  return error;
}

TenonError* Allocate(TenonBackend* backend, int32_t device, uint64_t size, TenonMemory** memory) {
  static char block[1024];
  if (Has("small_blocks_overlap") && size < sizeof block) {
    *memory = reinterpret_cast<TenonMemory*>(block);
    return nullptr;
  }
  if (Has("size_wraps")) size = (size + 15) / 16 * 16;
  TenonError* error = sample->allocate(backend, device, size, memory);
  return error != nullptr && Has("own_errors") ? reinterpret_cast<TenonError*>(block) : error;
}

void Free(TenonBackend* backend, TenonMemory* memory) {
  if (Has("small_blocks_overlap")) return;
  if (Has("frees_at_once")) return sample->free(backend, memory);
  Enqueue([=] { sample->free(backend, memory); });
}

TenonError* Write(TenonBackend* backend, int32_t device, const void* source,
                  const TenonBinding* destination, TenonFence** done) {
  if (Has("one_thread") && gettid() != getpid())
    return host->make_error(TENON_INTERNAL, "no context");
  TenonBinding range = *destination;
  if (Has("writes_words") && range.size < 4) range.size = 4;
  return sample->write(backend, device, source, &range, done);
}

// A copy of a segment.
struct Work {
  void Run(TenonBackend* backend, TenonProgram* program) {
    for (size_t i = 0; i < commands.size(); ++i) {
      TenonCommand& command = commands[i];
      command.slots = numbers[i].data();
      if (Has("few_tasks")) command.task_count = std::min<int64_t>(command.task_count, 65535);
      if (Has("extra_task")) ++command.task_count;
      if (Has("copies_words") && command.kind == TENON_COMMAND_COPY)
        slots[command.slots[0]].size &= ~3;
    }
    if (Has("last_command_first")) std::ranges::reverse(commands);
    const TenonSegment segment = {sizeof segment, commands.data(), commands.size(), slots.data(),
                                  slots.size()};
    TenonFence* none = nullptr;
    sample->execute(backend, 0, Has("one_program") ? latest_program : program, &segment, &none);
  }

  std::vector<TenonCommand> commands;
  std::vector<TenonBinding> slots;
  std::vector<std::vector<int32_t>> numbers = {};
};

TenonError* Execute(TenonBackend* backend, int32_t /*device*/, TenonProgram* program,
                    const TenonSegment* segment, TenonFence** done) {
  if (Has("ignores_empty_segments") && segment->command_count == 0) return nullptr;
  if (Has("resets_rounding")) std::fesetround(FE_TONEAREST);
  Work work = {{segment->commands, segment->commands + segment->command_count},
               {segment->slots, segment->slots + segment->slot_count}};
  for (const TenonCommand& c : work.commands)
    work.numbers.emplace_back(c.slots, c.slots + c.slot_count);
  Enqueue([=]() mutable { work.Run(backend, program); });
  *done = new TenonFence;
  return nullptr;
}

TenonError* Wait(TenonBackend* /*backend*/, TenonFence* fence) {
  Drain();
  delete fence;
  return nullptr;
}

const void* Extension(TenonBackend* /*backend*/, const char* name) {
  static constexpr TenonPeerCopyExtension kEmpty = {sizeof kEmpty};
  static constexpr TenonClaimsExtension kClaimsOfFirstVersion = {
      .struct_size = offsetof(TenonClaimsExtension, uses_tf32),
      .library = [](TenonBackend*, int32_t) { return "none"; },
      .claim =
          [](TenonBackend*, const char*, const TenonClaim*, TenonClaimTerms*) {
            return host->make_error(TENON_UNIMPLEMENTED, "it claims nothing");
          }};
  if (Has("older") && std::strcmp(name, TENON_EXTENSION_CLAIMS) == 0) return &kClaimsOfFirstVersion;
  return Has("every_extension") ? &kEmpty : nullptr;
}

TenonPlugin MakeTable() {
  const auto entry = reinterpret_cast<decltype(&tenon_plugin_entry)>(
      dlsym(dlopen(SAMPLE, RTLD_NOW), "tenon_plugin_entry"));
  sample = entry(TENON_PLUGIN_ABI_MAJOR, TENON_PLUGIN_ABI_MINOR);
  TenonPlugin table = *sample;
  table.open = Open;
  table.close = Close;
  table.describe_device = Describe;
  table.compile = Compile;
  table.load = Load;
  table.allocate = Allocate;
  table.free = Free;
  table.write = Write;
  table.execute = Has("no_execute") ? nullptr : Execute;
  table.wait = Has("no_wait") ? nullptr : Wait;
  table.extension = Extension;
  return table;
}

}  // namespace

const TenonPlugin* tenon_plugin_entry(uint32_t /*abi_major*/, uint32_t /*abi_minor*/) {
  static const TenonPlugin table = MakeTable();
  return &table;
}
