/* A complete Tenon plugin with only the required functions. Its one device interprets scalar
 * kernels in host memory, and finishes all work before a call returns. */
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arithmetic.h"
#include "c_api/tenon_plugin.h"
#include "interpreter.h"

#define SAMPLE_VERSION "1.0"

struct TenonBackend {
  const TenonHost* host;
};

/* A TenonMemory* and a TenonProgram* are simply the addresses of their bytes. */
static unsigned char* address_of(const TenonBinding* binding) {
  return binding->memory ? (unsigned char*)binding->memory + binding->offset : NULL;
}

static void copy(void* destination, const void* source, size_t size) {
  if (size > 0) memcpy(destination, source, size);
}

static TenonError* out_of_memory(const TenonHost* host) {
  return host->make_error(TENON_RESOURCE_EXHAUSTED, "the sample device is out of memory");
}

static TenonError* open_backend(const TenonHost* host, TenonBackend** backend) {
  *backend = malloc(sizeof(TenonBackend));
  if (!*backend) return out_of_memory(host);
  (*backend)->host = host;
  return NULL;
}

static void close_backend(TenonBackend* backend) { free(backend); }

static int32_t device_count(TenonBackend* backend) { return 1; }

static TenonError* describe_device(TenonBackend* backend, int32_t device,
                                   TenonDeviceDescription* description) {
  snprintf(description->name, sizeof description->name, "Sample interpreter");
  snprintf(description->target, sizeof description->target, "interpreter");
  snprintf(description->fingerprint, sizeof description->fingerprint, SAMPLE_VERSION);
  for (int type = 0; type <= TENON_TYPE_TOKEN; ++type) {
    if (bit_width(type) > 0) description->element_types |= (uint64_t)1 << type;
  }
  description->memory_bytes = (uint64_t)1 << 32;
  description->flops_per_second = 5e7;
  description->bytes_per_second = 2e8;
  description->parallel_units = 1;
  description->vector_bytes = 0; /* Asks for scalar kernels. */
  return NULL;
}

static TenonError* compile(TenonBackend* backend, const char* target, const TenonModule* module,
                           const TenonCompileOutput* output) {
  size_t size = 0;
  unsigned char* code = assemble(module, &size);
  if (!code) return out_of_memory(backend->host);
  output->append_code(output->context, code, size);
  free(code);
  return NULL;
}

static TenonError* load(TenonBackend* backend, int32_t device, const void* code, size_t size,
                        TenonProgram** program) {
  *program = malloc(size + 1);
  if (!*program) return out_of_memory(backend->host);
  copy(*program, code, size);
  return NULL;
}

static void unload(TenonBackend* backend, TenonProgram* program) { free(program); }

static TenonError* allocate(TenonBackend* backend, int32_t device, uint64_t size,
                            TenonMemory** memory) {
  *memory = malloc(size);
  return *memory ? NULL : out_of_memory(backend->host);
}

static void free_memory(TenonBackend* backend, TenonMemory* memory) { free(memory); }

static TenonError* write_memory(TenonBackend* backend, int32_t device, const void* source,
                                const TenonBinding* destination, TenonFence** done) {
  *done = NULL;
  copy(address_of(destination), source, destination->size);
  return NULL;
}

static TenonError* read_memory(TenonBackend* backend, int32_t device, const TenonBinding* source,
                               void* destination, TenonFence** done) {
  *done = NULL;
  copy(destination, address_of(source), source->size);
  return NULL;
}

static bool dispatch(const TenonProgram* program, const TenonCommand* command,
                     const TenonBinding* slots) {
  Value* bindings = calloc(command->slot_count + 1, sizeof(Value));
  if (!bindings) return false;
  for (size_t i = 0; i < command->slot_count; ++i) {
    bindings[i].memory = address_of(&slots[command->slots[i]]);
  }
  /* The calling thread may round in another way, or flush subnormals. */
  fenv_t callers_mode;
  fegetenv(&callers_mode);
  fesetenv(FE_DFL_ENV);
  bool has_run = true;
  for (int64_t task = 0; has_run && task < command->task_count; ++task) {
    has_run = run_routine((const unsigned char*)program, command->kernel, bindings, task);
  }
  fesetenv(&callers_mode);
  free(bindings);
  return has_run;
}

static TenonError* execute(TenonBackend* backend, int32_t device, TenonProgram* program,
                           const TenonSegment* segment, TenonFence** done) {
  *done = NULL;
  for (size_t i = 0; i < segment->command_count; ++i) {
    const TenonCommand* command = &segment->commands[i];
    if (command->kind == TENON_COMMAND_COPY) {
      const TenonBinding* source = &segment->slots[command->slots[0]];
      copy(address_of(&segment->slots[command->slots[1]]), address_of(source), source->size);
    } else if (!dispatch(program, command, segment->slots)) {
      return out_of_memory(backend->host);
    }
  }
  return NULL;
}

const TenonPlugin* tenon_plugin_entry(uint32_t abi_major, uint32_t abi_minor) {
  static const TenonPlugin plugin = {
      .struct_size = sizeof(TenonPlugin),
      .abi_major = TENON_PLUGIN_ABI_MAJOR,
      .abi_minor = TENON_PLUGIN_ABI_MINOR,
      .name = "sample",
      .version = SAMPLE_VERSION,
      .open = open_backend,
      .close = close_backend,
      .device_count = device_count,
      .describe_device = describe_device,
      .compile = compile,
      .load = load,
      .unload = unload,
      .allocate = allocate,
      .free = free_memory,
      .write = write_memory,
      .read = read_memory,
      .execute = execute,
  };
  return &plugin;
}
