/* The interface between Tenon's core and a backend. C99.
 *
 * A plugin is a shared library, libtenon_plugin_NAME.so, that exports `tenon_plugin_entry` and
 * links nothing of Tenon's. Structs begin with their size and only grow at the end. Pointers that
 * core passes are valid for the call alone unless a comment says otherwise.
 *
 * Every function may be called from any thread, also concurrently. `write`, `read` and `execute`
 * may finish before they return and leave `*done` null, or enqueue the work and set `*done`.
 * A device's segments take effect in the order of the calls that issued them. Transfers may run
 * beside them and each other: core waits for fences so that none conflicts with other work. */
#ifndef TENON_PLUGIN_H_
#define TENON_PLUGIN_H_

#include "tenon_kernel.h"
#include "tenon_types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Core accepts a plugin of the same major version. A minor version only adds to the interface, and
 * core sends a later opcode, command, flag or type only to a plugin that asks for it. */
#define TENON_PLUGIN_ABI_MAJOR 1
#define TENON_PLUGIN_ABI_MINOR 1

/* The plugin defines these four. */
typedef struct TenonBackend TenonBackend;
typedef struct TenonMemory TenonMemory;
typedef struct TenonProgram TenonProgram;
typedef struct TenonFence TenonFence;

/* What core lends to a plugin. It outlives the backend. */
typedef struct TenonHost {
  size_t struct_size;
  /* Makes an error to return to core, which frees it. Copies the message. */
  TenonError* (*make_error)(TenonCode code, const char* message);
  /* The value of a client option such as "cpu_devices", or null. */
  const char* (*option)(const struct TenonHost* host, const char* name);
  /* Calls `run` once for each task below `task_count`, on the calling thread and the process's
   * worker pool, and returns when all are done. Tasks run in the default floating-point mode. */
  void (*parallel_for)(const struct TenonHost* host, int64_t task_count,
                       void (*run)(void* context, int64_t task), void* context);
  int32_t thread_count; /* The most threads that one `parallel_for` uses. */
} TenonHost;

/* Receives what `compile` makes. Both functions copy, and are called by one thread at a time. */
typedef struct TenonCompileOutput {
  size_t struct_size;
  void* context;
  void (*append_code)(void* context, const void* bytes, size_t size);
  /* Null unless a dump is wanted. Appends to a listing; `suffix` names its kind, such as "s". */
  void (*append_listing)(void* context, const char* suffix, const char* text, size_t size);
} TenonCompileOutput;

/* A range of device memory. `memory` may be null when `size` is 0. */
typedef struct TenonBinding {
  TenonMemory* memory;
  uint64_t offset;
  uint64_t size;
} TenonBinding;

typedef enum TenonCommandKind {
  /* Runs `task_count` tasks of a kernel, in any order or at once. Its binding i is slot slots[i].
   * A binding that the kernel writes overlaps no other. */
  TENON_COMMAND_DISPATCH = 0,
  /* Copies slot slots[0] to slot slots[1], which has the same size and does not overlap it. */
  TENON_COMMAND_COPY = 1,
  /* Runs an op that the plugin claimed; see tenon_claims.h. */
  TENON_COMMAND_CLAIM = 2
} TenonCommandKind;

typedef struct TenonCommand {
  int32_t kind;   /* A TenonCommandKind. */
  int32_t kernel; /* A position among the module's functions, or the segment's claims. */
  int64_t task_count;
  const int32_t* slots;
  size_t slot_count;
} TenonCommand;

/* Commands that run one after another, and the slots that they refer to. Core issues a segment of
 * no commands for its fence, which is done when all earlier segments are. */
typedef struct TenonSegment {
  size_t struct_size;
  const TenonCommand* commands;
  size_t command_count;
  const TenonBinding* slots;
  size_t slot_count;
  /* The same for all of a program's segments, and valid until it is unloaded. */
  const struct TenonClaim* const* claims;
  size_t claim_count;
  /* Since 1.1, and may be null. Lends `size` bytes from the blocks that core keeps for reuse, to
   * the thread in `execute`, until it borrows again or returns. Gives null if there is no room, or
   * if the device's memory is not the host's. */
  void* (*borrow)(void* lender, uint64_t size);
  void* lender;
} TenonSegment;

/* The table lives as long as the library. All functions are required, except where marked. */
typedef struct TenonPlugin {
  size_t struct_size;
  uint32_t abi_major;
  uint32_t abi_minor;
  const char* name;
  const char* version;

  /* Core closes a backend after it has released everything that the backend made. */
  TenonError* (*open)(const TenonHost* host, TenonBackend** backend);
  void (*close)(TenonBackend* backend);

  int32_t (*device_count)(TenonBackend* backend);
  /* Core zeroes `description` and sets its size first. */
  TenonError* (*describe_device)(TenonBackend* backend, int32_t device,
                                 TenonDeviceDescription* description);
  /* Optional: describes a target by name, with no such device present. */
  TenonError* (*describe_target)(TenonBackend* backend, const char* target,
                                 TenonDeviceDescription* description);

  /* Turns a module into bytes that `load` accepts, in this or a later process. */
  TenonError* (*compile)(TenonBackend* backend, const char* target, const TenonModule* module,
                         const TenonCompileOutput* output);
  TenonError* (*load)(TenonBackend* backend, int32_t device, const void* code, size_t size,
                      TenonProgram** program);
  /* No work uses the program any more. */
  void (*unload)(TenonBackend* backend, TenonProgram* program);

  /* `size` is above 0. Core may free memory that segments issued earlier still use; `allocate`
   * gives it out again only when they are done. */
  TenonError* (*allocate)(TenonBackend* backend, int32_t device, uint64_t size,
                          TenonMemory** memory);
  void (*free)(TenonBackend* backend, TenonMemory* memory);

  /* Transfers. The host's bytes stay valid until the work is done. */
  TenonError* (*write)(TenonBackend* backend, int32_t device, const void* source,
                       const TenonBinding* destination, TenonFence** done);
  TenonError* (*read)(TenonBackend* backend, int32_t device, const TenonBinding* source,
                      void* destination, TenonFence** done);

  TenonError* (*execute)(TenonBackend* backend, int32_t device, TenonProgram* program,
                         const TenonSegment* segment, TenonFence** done);

  /* Blocks until the fence's work is done, frees the fence and returns the work's error. Core
   * waits for each fence once. Optional for a plugin that never makes one. */
  TenonError* (*wait)(TenonBackend* backend, TenonFence* fence);

  /* Optional: the table of a named extension, or null. */
  const void* (*extension)(TenonBackend* backend, const char* name);

  /* Optional: the reason that `device_count` is 0, which lives as long as the backend. */
  const char* (*why_no_devices)(TenonBackend* backend);

  /* Optional, since 1.1: gives the system what the plugin keeps for reuse on a device. Core calls
   * it after freeing memory that has long been idle. Work may be running. */
  void (*trim)(TenonBackend* backend, int32_t device);
} TenonPlugin;

/* Offered by devices whose memory is the host's, so that core can skip transfers. */
#define TENON_EXTENSION_HOST_MEMORY "host_memory"
typedef struct TenonHostMemoryExtension {
  size_t struct_size;
  void* (*address)(TenonBackend* backend, TenonMemory* memory);
  /* Borrows `size` bytes that are aligned to their elements; `free` ends the loan. */
  TenonError* (*wrap)(TenonBackend* backend, int32_t device, void* address, uint64_t size,
                      TenonMemory** memory);
} TenonHostMemoryExtension;

/* Offered by devices that copy to one another without core's staging the bytes on the host. */
#define TENON_EXTENSION_PEER_COPY "peer_copy"
typedef struct TenonPeerCopyExtension {
  size_t struct_size;
  /* A transfer between two ranges of one size, above 0. The devices may be the same. */
  TenonError* (*copy)(TenonBackend* backend, int32_t source_device, const TenonBinding* source,
                      int32_t destination_device, const TenonBinding* destination,
                      TenonFence** done);
} TenonPeerCopyExtension;

/* Given core's version, returns the plugin's table. A plugin that serves several major versions
 * returns the one asked for; any other returns its own, and core reports the mismatch. */
TENON_EXPORT const TenonPlugin* tenon_plugin_entry(uint32_t abi_major, uint32_t abi_minor);

#ifdef __cplusplus
}
#endif

#endif /* TENON_PLUGIN_H_ */
