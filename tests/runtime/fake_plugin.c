/* A device that only copies, and does so as late as it may: when core waits for the fence, or
 * for that of a later segment. Macros named FAKE_* plant faults. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "c_api/tenon_plugin.h"

struct TenonFence {
  int is_queued;
  TenonFence* next;
  size_t count;
  struct Copy {
    const void* source;
    void* destination;
    size_t size;
  } copies[];
};

/* The segments that have not run, oldest first. */
static TenonFence* queue;
static pthread_mutex_t queue_mutex = PTHREAD_MUTEX_INITIALIZER;

static void copy_all(TenonFence* fence) {
  for (size_t i = 0; i < fence->count; ++i) {
    memcpy(fence->copies[i].destination, fence->copies[i].source, fence->copies[i].size);
  }
  fence->count = 0;
}

/* Runs the queue up to `last`, or all of it if that is null. */
static void run_queue(const TenonFence* last) {
  pthread_mutex_lock(&queue_mutex);
  for (; queue && (!last || last->is_queued); queue = queue->next) {
    copy_all(queue);
    queue->is_queued = 0;
  }
  pthread_mutex_unlock(&queue_mutex);
}

static char* address(const TenonBinding* range) { return (char*)range->memory + range->offset; }

static TenonFence* new_fence(size_t count) {
  TenonFence* fence = calloc(1, sizeof *fence + count * sizeof(struct Copy));
  fence->count = count;
  return fence;
}

static TenonError* open_backend(const TenonHost* host, TenonBackend** backend) {
#ifdef FAKE_FAILING_OPEN
  return host->make_error(TENON_UNAVAILABLE, "no driver");
#endif
  *backend = (TenonBackend*)host;
  return NULL;
}

static void close_backend(TenonBackend* backend) {}

static int32_t device_count(TenonBackend* backend) { return 1; }

static TenonError* describe(TenonBackend* backend, int32_t device, TenonDeviceDescription* out) {
#if defined(FAKE_FAILING_DESCRIBE)
  return ((TenonHost*)backend)->make_error(TENON_INTERNAL, "no answer");
#elif defined(FAKE_NEWER_MINOR)
  /* As when it assigns a whole description of a later version. */
  memset(out, 0, sizeof *out + 512);
#endif
  out->flops_per_second = out->bytes_per_second = 1e9;
  out->parallel_units = 1;
  return NULL;
}

static TenonError* compile(TenonBackend* backend, const char* target, const TenonModule* module,
                           const TenonCompileOutput* output) {
  return NULL;
}

static TenonError* load(TenonBackend* backend, int32_t device, const void* code, size_t size,
                        TenonProgram** program) {
  return NULL;
}

static void unload(TenonBackend* backend, TenonProgram* program) {}

static TenonError* allocate(TenonBackend* backend, int32_t device, uint64_t size,
                            TenonMemory** memory) {
  if (size > 1 << 20) return ((TenonHost*)backend)->make_error(TENON_RESOURCE_EXHAUSTED, "full");
  *memory = calloc(size, 1);
  return NULL;
}

static void free_memory(TenonBackend* backend, TenonMemory* memory) {
  run_queue(NULL);
  free(memory);
}

static TenonError* write_memory(TenonBackend* backend, int32_t device, const void* source,
                                const TenonBinding* destination, TenonFence** done) {
  *done = new_fence(1);
  (*done)->copies[0] = (struct Copy){source, address(destination), destination->size};
  return NULL;
}

static TenonError* read_memory(TenonBackend* backend, int32_t device, const TenonBinding* source,
                               void* destination, TenonFence** done) {
  *done = new_fence(1);
  (*done)->copies[0] = (struct Copy){address(source), destination, source->size};
  return NULL;
}

static TenonError* execute(TenonBackend* backend, int32_t device, TenonProgram* program,
                           const TenonSegment* segment, TenonFence** done) {
  *done = new_fence(segment->command_count);
  for (size_t i = 0; i < segment->command_count; ++i) {
    const TenonBinding* from = &segment->slots[segment->commands[i].slots[0]];
    const TenonBinding* to = &segment->slots[segment->commands[i].slots[1]];
    (*done)->copies[i] = (struct Copy){address(from), address(to), from->size};
  }
  pthread_mutex_lock(&queue_mutex);
  TenonFence** end = &queue;
  while (*end) end = &(*end)->next;
  *end = *done;
  (*done)->is_queued = 1;
  pthread_mutex_unlock(&queue_mutex);
  return NULL;
}

static TenonError* wait_for(TenonBackend* backend, TenonFence* fence) {
  run_queue(fence);
  copy_all(fence);
  free(fence);
  return NULL;
}

#if defined(FAKE_NEWER_MINOR) || defined(FAKE_INCOMPLETE_EXTENSION)
static TenonError* copy(TenonBackend* backend, int32_t source_device, const TenonBinding* source,
                        int32_t destination_device, const TenonBinding* destination,
                        TenonFence** done) {
  return write_memory(backend, destination_device, address(source), destination, done);
}

static const void* extension(TenonBackend* backend, const char* name) {
  static struct {
    TenonPeerCopyExtension table;
    void* later_additions[4];
  } peer_copy = {{sizeof peer_copy, copy}};
#ifdef FAKE_INCOMPLETE_EXTENSION
  peer_copy.table.struct_size = offsetof(TenonPeerCopyExtension, copy);
#endif
  return strcmp(name, TENON_EXTENSION_PEER_COPY) == 0 ? &peer_copy : NULL;
}
#endif

#ifdef FAKE_NO_ENTRY
#define tenon_plugin_entry misspelt_entry
#endif

TENON_EXPORT const TenonPlugin* tenon_plugin_entry(uint32_t abi_major, uint32_t abi_minor) {
  static struct {
    TenonPlugin table;
    void* later_additions[4];
  } plugin = {{sizeof(TenonPlugin), TENON_PLUGIN_ABI_MAJOR, TENON_PLUGIN_ABI_MINOR, "fake", "1.2",
               open_backend, close_backend, device_count, describe, NULL, compile, load, unload,
               allocate, free_memory, write_memory, read_memory, execute, wait_for}};
#if defined(FAKE_NEWER_MINOR)
  plugin.table.struct_size = sizeof plugin;
  plugin.table.abi_minor = TENON_PLUGIN_ABI_MINOR + 1;
  plugin.table.extension = extension;
#elif defined(FAKE_INCOMPLETE_EXTENSION)
  plugin.table.extension = extension;
#elif defined(FAKE_NO_TABLE)
  return NULL;
#elif defined(FAKE_TOO_OLD)
  plugin.table.abi_major = TENON_PLUGIN_ABI_MAJOR - 1;
#elif defined(FAKE_SHORTER_TABLE)
  plugin.table.struct_size = offsetof(TenonPlugin, extension);
  memset((void*)&plugin.table.extension, 0xff, sizeof plugin.table.extension);
#elif defined(FAKE_TOO_NEW)
  plugin.table.abi_major = TENON_PLUGIN_ABI_MAJOR + 1;
#elif defined(FAKE_INCOMPLETE)
  plugin.table.load = NULL;
  plugin.table.execute = NULL;
#endif
  return &plugin.table;
}
