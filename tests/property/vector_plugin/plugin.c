/* The CPU plugin, claiming 32 vector registers of VECTOR_BYTES each. LLVM fits any width to the
 * host, so the schedules of other processors can be tested on this one. WITHOUT_F64 has it claim
 * to lack that type. */
#include <dlfcn.h>

#include "c_api/tenon_plugin.h"

static const TenonPlugin* cpu;
static TenonPlugin table;

static TenonError* describe_device(TenonBackend* backend, int32_t device,
                                   TenonDeviceDescription* description) {
  TenonError* error = cpu->describe_device(backend, device, description);
  if (description->vector_bytes != VECTOR_BYTES) description->dot_kinds = 0;
  description->vector_bytes = VECTOR_BYTES;
  description->vector_registers = 32;
#ifdef WITHOUT_F64
  description->element_types &= ~(UINT64_C(1) << TENON_TYPE_F64);
#endif
  return error;
}

const TenonPlugin* tenon_plugin_entry(uint32_t abi_major, uint32_t abi_minor) {
  void* library = dlopen(CPU_PLUGIN, RTLD_NOW);
  if (library == NULL) return NULL;
  const TenonPlugin* (*entry)(uint32_t, uint32_t) = dlsym(library, "tenon_plugin_entry");
  cpu = entry(abi_major, abi_minor);
  table = *cpu;
  table.describe_device = describe_device;
  return &table;
}
