/* Tenon's interface for frameworks: compile tensor programs and run them on a plugin's devices.
 * C99.
 *
 * Unless a function says otherwise:
 *   Ownership  The caller owns a returned error and each handle that a function gives out, and ends
 *              it with the matching `destroy`, which ignores null. Handles may be destroyed in any
 *              order, also while work that uses them is in flight. Pointers passed in need only be
 *              valid for the call. A call that fails leaves its outputs alone.
 *   Threads    It may be called from any thread, also concurrently on one handle, but not while or
 *              after that handle is destroyed.
 *   Blocking   It does not wait for a device.
 *
 * A function that cannot return an error answers a null handle with zero or null.
 *
 * In a forked child, a client of the parent's only lets ready buffers in host memory be read. Other
 * uses fail with TENON_FAILED_PRECONDITION. The child may create a client of its own.
 *
 * Structs that begin with `struct_size` grow at the end in later versions; the others never change.
 * Zero one, then set that field to its `sizeof`, also in a copy of one that Tenon gave. Fields that
 * a caller lacks count as zero. One that the library lacks must be zero, or the call fails with
 * TENON_UNIMPLEMENTED. Where the library fills a struct, `struct_size` then says how far. Any enum
 * but TenonCode may gain values. */
#ifndef TENON_H_
#define TENON_H_

#include "tenon_types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TenonPluginList TenonPluginList;
typedef struct TenonClient TenonClient;
typedef struct TenonEvent TenonEvent;
typedef struct TenonBuffer TenonBuffer;
typedef struct TenonLoan TenonLoan;
typedef struct TenonComputation TenonComputation;
typedef struct TenonAssignment TenonAssignment;
typedef struct TenonLayout TenonLayout;
typedef struct TenonExecutable TenonExecutable;
typedef struct TenonSnapshot TenonSnapshot;
typedef struct TenonUpload TenonUpload;
/* Of tenon_calls.h. */
typedef struct TenonConfigValue TenonConfigValue;
typedef struct TenonCallProvider TenonCallProvider;

/* The version of these headers. A library serves its own minor version and all earlier ones. */
#define TENON_ABI_MAJOR 1
#define TENON_ABI_MINOR 1

/* The library's, which may differ. */
TENON_EXPORT uint32_t tenon_abi_major(void);
TENON_EXPORT uint32_t tenon_abi_minor(void);
/* The library's release, such as "1.0.0". Static. */
TENON_EXPORT const char* tenon_version(void);

/* ---- Errors ---- */

/* For callbacks to return. Copies the message. */
TENON_EXPORT TenonError* tenon_error_create(TenonCode code, const char* message);
TENON_EXPORT void tenon_error_destroy(TenonError* error);
TENON_EXPORT TenonCode tenon_error_code(const TenonError* error);
/* Lives as long as the error. Empty for null. */
TENON_EXPORT const char* tenon_error_message(const TenonError* error);

/* ---- Shapes ---- */

typedef struct TenonShape {
  int32_t type; /* A TenonType. */
  int32_t rank;
  const int64_t* dims;
  /* The layout in device memory: axes from the fastest varying to the slowest. Null is row-major.
   */
  const int64_t* minor_to_major;
} TenonShape;

/* StableHLO's spelling, such as "ui8", or null if `type` is no TenonType. Static. */
TENON_EXPORT const char* tenon_type_name(int32_t type);
/* The bytes that one element takes in memory. */
TENON_EXPORT size_t tenon_type_size(int32_t type);

/* ---- Plugins and clients ---- */

typedef struct TenonOption {
  const char* name;
  const char* value;
} TenonOption;

/* An option that is not given defaults to the environment variable TENON_<NAME IN CAPITALS>.
 *   plugin        A plugin's name or, if it has a slash, a library's path. Default "cpu".
 *   plugin_path   Folders, separated by colons, to search before the one beside libtenon.
 *   threads       The most threads that one kernel uses. Default: the processors available.
 *   dump          A folder that receives a dump of each compilation, and snapshots of runs.
 *   snapshots     How many runs of each executable a dump records. Default 1.
 *   cache         The folder of the cache on disk, or "off". Default $XDG_CACHE_HOME/tenon.
 *   cache_disk_size  Bytes that it may hold. Default 1 GiB.
 *   cache_min_ms  A quicker compilation is not written to it. Default 5.
 *   cache_size    Bytes of executables to keep after their last handle is gone. Default 64 MiB.
 *   pool_size     Bytes of freed memory that each device keeps for reuse, until it is long idle.
 *   copies_size   Bytes of packed copies of arguments that each device keeps between runs.
 *   memory_limit  Bytes that each device may have in use. Default: its memory, within the cgroup's.
 *   timeout_ms    How long a device waits for another, or for a feed. Default 1800000.
 * Any other is the plugin's to read, such as `cpu_devices`. */
typedef struct TenonClientOptions {
  size_t struct_size;
  const TenonOption* options;
  size_t option_count;
  const TenonCallProvider* call_provider; /* Since 1.1. May be null. */
} TenonClientOptions;

typedef struct TenonPluginInfo {
  size_t struct_size;
  const char* name;
  const char* path;
  const char* version; /* Empty, with an ABI version of 0.0, if the library did not say. */
  uint32_t abi_major;
  uint32_t abi_minor;
  const char* problem; /* Why the plugin is passed over, or null if it is usable. */
} TenonPluginInfo;

/* Finds every plugin in search order and tries to open it, which blocks. `options` may be null. */
TENON_EXPORT TenonError* tenon_plugin_list_create(const TenonClientOptions* options,
                                                  TenonPluginList** list);
TENON_EXPORT void tenon_plugin_list_destroy(TenonPluginList* list);
TENON_EXPORT size_t tenon_plugin_list_size(const TenonPluginList* list);
/* Lives as long as the list. Null if there is no such entry. */
TENON_EXPORT const TenonPluginInfo* tenon_plugin_list_get(const TenonPluginList* list,
                                                          size_t index);

/* Opens one plugin, which blocks. `options` may be null. */
TENON_EXPORT TenonError* tenon_client_create(const TenonClientOptions* options,
                                             TenonClient** client);
/* Work in flight goes on. */
TENON_EXPORT void tenon_client_destroy(TenonClient* client);
/* Since 1.1. Gives the work of all clients up to `timeout_ms` to end, cancels the rest, and blocks
 * until that has stopped or is in a callback. Tenon does this when the process exits; a framework
 * whose callbacks stop working before then calls it first. */
TENON_EXPORT void tenon_drain(int32_t timeout_ms);
/* Lives as long as the client. */
TENON_EXPORT const TenonPluginInfo* tenon_client_plugin(const TenonClient* client);

/* ---- Devices, which a client numbers from 0 ---- */

typedef struct TenonMemoryStats {
  size_t struct_size;
  uint64_t bytes_in_use;
  uint64_t peak_bytes_in_use;
  uint64_t bytes_pooled; /* Freed, and kept for reuse. */
  uint64_t bytes_limit;
  uint64_t largest_allocation;
  uint64_t allocation_count; /* So far, including those that the pool served. */
} TenonMemoryStats;

TENON_EXPORT int32_t tenon_device_count(const TenonClient* client);
/* Lives as long as the client. Null if there is no such device. */
TENON_EXPORT const TenonDeviceDescription* tenon_device_description(const TenonClient* client,
                                                                    int32_t device);
/* Whether `tenon_buffer_import` and `tenon_buffer_borrow` work on the device. */
TENON_EXPORT int32_t tenon_device_has_host_memory(const TenonClient* client, int32_t device);
/* Fills `stats`, whose size the caller sets. */
TENON_EXPORT TenonError* tenon_device_memory_stats(const TenonClient* client, int32_t device,
                                                   TenonMemoryStats* stats);

/* ---- Processes ----
 *
 * Clients of one plugin in several processes can form a cluster. Its devices have global ids: those
 * of process 0 in order, then those of process 1, and so on. Outside a cluster a device's global id
 * is its own number. */

/* A store that all processes share, through which they find each other. Keys are text, and each is
 * written once. The functions are called from any thread. */
typedef struct TenonStore {
  size_t struct_size;
  void* context; /* Must stay valid until the client is destroyed and its work has ended. */
  TenonError* (*put)(void* context, const char* key, const void* value, size_t size);
  /* Waits up to `timeout_ms` for the key, and passes its value to `take`. */
  TenonError* (*get)(void* context, const char* key, int32_t timeout_ms,
                     void (*take)(void* taker, const void* value, size_t size), void* taker);
} TenonStore;

/* Blocks until every process has joined. Call it once, before any other use of the client. */
TENON_EXPORT TenonError* tenon_client_join(TenonClient* client, int32_t process,
                                           int32_t process_count, const TenonStore* store);
TENON_EXPORT int32_t tenon_global_device_count(const TenonClient* client);
/* Both give -1 if there is no such device. */
TENON_EXPORT int32_t tenon_global_device_process(const TenonClient* client, int32_t global_id);
TENON_EXPORT int32_t tenon_device_global_id(const TenonClient* client, int32_t device);

/* ---- Assignments: which device runs each partition of each replica ----
 *
 * Each pair has a place, replica * partition_count + partition. */

/* `global_ids` has a different device for each place. If it is null, place i gets device i. */
TENON_EXPORT TenonError* tenon_assignment_create(int32_t replica_count, int32_t partition_count,
                                                 const int32_t* global_ids,
                                                 TenonAssignment** assignment);
/* Reads and checks what `tenon_assignment_text` gives. */
TENON_EXPORT TenonError* tenon_assignment_read(const char* text, size_t size,
                                               TenonAssignment** assignment);
TENON_EXPORT void tenon_assignment_destroy(TenonAssignment* assignment);
TENON_EXPORT int32_t tenon_assignment_replica_count(const TenonAssignment* assignment);
TENON_EXPORT int32_t tenon_assignment_partition_count(const TenonAssignment* assignment);
/* By place. Lives as long as the assignment. */
TENON_EXPORT const int32_t* tenon_assignment_devices(const TenonAssignment* assignment);
/* A row for each replica, such as "[[0, 1], [2, 3]]". Lives as long as the assignment. */
TENON_EXPORT const char* tenon_assignment_text(const TenonAssignment* assignment);

/* ---- Events: the end of some work, and its outcome ---- */

/* Owns `error`, which is null if the work succeeded. */
typedef void (*TenonReadyCallback)(void* context, TenonError* error);

/* Cancels neither the work nor any callback. */
TENON_EXPORT void tenon_event_destroy(TenonEvent* event);
TENON_EXPORT int32_t tenon_event_is_ready(const TenonEvent* event);
/* Blocks until the work has ended and returns its error, on every call. */
TENON_EXPORT TenonError* tenon_event_wait(const TenonEvent* event);
/* Since 1.1. Blocks for up to `timeout_ms`, and returns whether `tenon_event_wait` would now return
 * at once. */
TENON_EXPORT int32_t tenon_event_wait_for(const TenonEvent* event, int32_t timeout_ms);
/* Since 1.1. Asks the work to stop. It then fails with TENON_CANCELLED, as does all that needs its
 * results, unless it ends first. A run stops before it starts, between the trips of a loop, or
 * while it waits for a feed, an argument or another device. A callback is left to return. */
TENON_EXPORT void tenon_event_cancel(const TenonEvent* event);
/* Calls back once: before returning if the event is ready, otherwise on the thread that ends the
 * work. The callback may destroy the event and issue work. Its wait for work that is queued on the
 * same device fails. */
TENON_EXPORT TenonError* tenon_event_on_ready(const TenonEvent* event, TenonReadyCallback callback,
                                              void* context);

/* ---- Buffers: immutable arrays on a device ----
 *
 * `byte_strides` has one entry per axis, of any sign or zero, and `data` points at the element
 * whose indices are all 0. Null strides mean dense and row-major, whatever the buffer's layout. */

/* Copies from the host, and blocks until that is done. */
TENON_EXPORT TenonError* tenon_buffer_from_host(TenonClient* client, int32_t device,
                                                const TenonShape* shape, const void* data,
                                                const int64_t* byte_strides, TenonBuffer** buffer);
/* Uses host memory without a copy. It is dense in the shape's layout and aligned to its elements.
 * Tenon never writes it, and nor may the caller until `release` (which may be null) has been
 * called, from any thread. If the call fails, `release` is not called. */
TENON_EXPORT TenonError* tenon_buffer_import(TenonClient* client, int32_t device,
                                             const TenonShape* shape, const void* data,
                                             void (*release)(void* context), void* context,
                                             TenonBuffer** buffer);
/* Since 1.1. Makes a buffer that is filled piece by piece. Work may be issued on it at once, and
 * then waits, as does the device's later work, until the upload is finished. */
TENON_EXPORT TenonError* tenon_upload_create(TenonClient* client, int32_t device,
                                             const TenonShape* shape, TenonBuffer** buffer,
                                             TenonUpload** upload);
/* Copies bytes of the array as it is laid out on the device, and blocks until that is done. */
TENON_EXPORT TenonError* tenon_upload_write(TenonUpload* upload, uint64_t offset, const void* data,
                                            uint64_t size);
/* Destroys the upload. The buffer fails with `error`, which this consumes, or is ready if that is
 * null. Bytes that were not written are undefined. */
TENON_EXPORT void tenon_upload_finish(TenonUpload* upload, TenonError* error);
/* Copies to the host. If the buffer is ready, the calling thread makes the copy. With a null `done`
 * this blocks until the copy is made; otherwise `data` must stay valid until `*done` is ready. */
TENON_EXPORT TenonError* tenon_buffer_to_host(const TenonBuffer* buffer, void* data,
                                              const int64_t* byte_strides, TenonEvent** done);
/* Starts a copy to a device of any client. */
TENON_EXPORT TenonError* tenon_buffer_copy(const TenonBuffer* buffer, TenonClient* client,
                                           int32_t device, TenonBuffer** copy);
/* Blocks until the buffer is ready, and gives the address of its elements (null if it is empty).
 * They stay there, unchanged, until the loan is destroyed, even if the buffer is donated. */
TENON_EXPORT TenonError* tenon_buffer_borrow(const TenonBuffer* buffer, const void** data,
                                             TenonLoan** loan);
TENON_EXPORT void tenon_loan_destroy(TenonLoan* loan);
/* The event of the work that computes the buffer. */
TENON_EXPORT TenonError* tenon_buffer_ready_event(const TenonBuffer* buffer, TenonEvent** ready);
/* Lives as long as the handle. */
TENON_EXPORT const TenonShape* tenon_buffer_shape(const TenonBuffer* buffer);
TENON_EXPORT uint64_t tenon_buffer_size(const TenonBuffer* buffer); /* In bytes. */
TENON_EXPORT int32_t tenon_buffer_device(const TenonBuffer* buffer);
/* Gives up the elements, once work in flight is done with them, but keeps the handle. */
TENON_EXPORT void tenon_buffer_delete(TenonBuffer* buffer);
/* Whether the buffer has been deleted or donated. To use its elements is then an error. */
TENON_EXPORT int32_t tenon_buffer_is_deleted(const TenonBuffer* buffer);
TENON_EXPORT void tenon_buffer_destroy(TenonBuffer* buffer);

/* ---- Computations: programs that have been read and checked, for no device in particular ---- */

typedef struct TenonReadOptions {
  size_t struct_size;
  const char* source_name; /* What messages call the source, such as its file's name. */
  const char* entry;       /* The function to run. Default: main, or the only one. */
  /* By parameter, the shapes that a shape-polymorphic program is specialised to. Only their
   * dimensions matter, and only parameters of dynamic size need one; others may be null. If one is
   * missing, the error is TENON_FAILED_PRECONDITION. */
  const TenonShape* const* argument_shapes;
  size_t argument_count;
} TenonReadOptions;

/* One array among the parameters or results. Tuples are flattened, depth first. */
typedef struct TenonPort {
  size_t struct_size;
  TenonShape shape;
  const char* name; /* May be empty. */
  /* The position in the function's own list, then in each enclosing tuple, outermost first. */
  const int64_t* path;
  size_t path_length;
  int32_t donated;        /* Parameters: whether an execution consumes the argument. */
  int32_t aliased_result; /* The result that the program asks to take its memory, or -1. */
  /* `tile_partitions` is null except in an executable of several partitions, where `shape` is that
   * of one tile. Then the whole array has `tile_counts` tiles along each axis. `tile_partitions`
   * lists every partition: those that hold the first tile, then the next in row-major order,
   * equally many for each. */
  const int64_t* tile_counts;
  const int64_t* tile_partitions;
  /* Above 1 if the program leaves the array unreduced. Then each tile is the reduction of this many
   * terms, and its partitions are listed term by term. */
  int64_t term_count;
  /* Since 1.1. Its `mhlo.memory_kind`, or empty. Tenon itself keeps all arrays alike. */
  const char* memory_kind;
} TenonPort;

typedef struct TenonSignature {
  size_t struct_size;
  const char* name;
  const TenonPort* const* parameters;
  size_t parameter_count;
  const TenonPort* const* results;
  size_t result_count;
} TenonSignature;

/* Reads StableHLO text or bytecode, HLO text, or the program alone of a saved executable or a
 * snapshot, told apart by content. `options` may be null. */
TENON_EXPORT TenonError* tenon_computation_read(const void* source, size_t size,
                                                const TenonReadOptions* options,
                                                TenonComputation** computation);
/* An executable does not need its computation, which holds a copy of every constant. */
TENON_EXPORT void tenon_computation_destroy(TenonComputation* computation);
/* Lives as long as the computation. */
TENON_EXPORT const TenonSignature* tenon_computation_signature(const TenonComputation* computation);
/* Gives StableHLO text that lives as long as the computation. */
TENON_EXPORT TenonError* tenon_computation_text(const TenonComputation* computation,
                                                const char** text);

/* ---- Custom calls ---- */

/* Valid for one call. Arrays are in host memory, dense in their shapes' layouts. */
typedef struct TenonCustomCall {
  size_t struct_size;
  const char* target;
  const char* config; /* The op's backend_config, with a zero byte after it. */
  size_t config_size;
  const TenonShape* operand_shapes;
  const void* const* operands;
  size_t operand_count;
  const TenonShape* result_shapes;
  void* const* results; /* To be filled. They overlap nothing. */
  size_t result_count;
  /* The rest is since 1.1. */
  const TenonConfigValue* attributes; /* A dictionary: that of backend_config, or an empty one. */
  const int64_t* aliased_operands;    /* For each result, the operand that it starts as, or -1. */
  size_t site;                        /* Its number among the executable's custom calls. */
  void* run_context;                  /* The `context` of the run's TenonExecuteOptions. */
  int32_t place;                      /* In the executable's assignment. */
  int32_t thread_count;               /* That serve `tenon_custom_call_schedule`. */
  void* tasks;                        /* Private to that. */
} TenonCustomCall;

/* Runs as a TenonChannelCallback does, and on several devices at once if they all call it. */
typedef TenonError* (*TenonCustomCallFunction)(void* context, const TenonCustomCall* call);

/* Has `function` serve custom calls of `target` in every client of the plugin of that name, for the
 * rest of the process. Register before compiling. A target keeps its first function and context. */
TENON_EXPORT TenonError* tenon_custom_call_register(const char* plugin, const char* target,
                                                    TenonCustomCallFunction function,
                                                    void* context);

/* ---- Layouts: the order of axes in memory for each parameter and result ---- */

typedef enum TenonLayoutPreset {
  TENON_LAYOUT_AS_GIVEN = 0, /* The signature's, which are row-major unless the program says. */
  TENON_LAYOUT_ROW_MAJOR = 1,
  TENON_LAYOUT_COLUMN_MAJOR = 2
} TenonLayoutPreset;

typedef struct TenonPortLayout {
  int32_t is_result;
  size_t index; /* Among the signature's parameters, or its results. */
  int32_t rank;
  const int64_t* minor_to_major; /* As in TenonShape. */
} TenonPortLayout;

/* Gives each port of `signature` the layout of `preset`, a TenonLayoutPreset, unless `chosen` has
 * another for it. With an executable's signature, this reads back what it was compiled for. */
TENON_EXPORT TenonError* tenon_layout_create(const TenonSignature* signature, int32_t preset,
                                             const TenonPortLayout* chosen, size_t chosen_count,
                                             TenonLayout** layout);
TENON_EXPORT void tenon_layout_destroy(TenonLayout* layout);
/* Axes from minor to major, such as "({0,1}, {0}) -> ({1,0})". Lives as long as the layout. */
TENON_EXPORT const char* tenon_layout_text(const TenonLayout* layout);
TENON_EXPORT int32_t tenon_layout_equal(const TenonLayout* a, const TenonLayout* b);
TENON_EXPORT uint64_t tenon_layout_hash(const TenonLayout* layout); /* The same in any process. */

/* ---- Compiling ---- */

typedef struct TenonCompileOptions {
  size_t struct_size;
  int32_t fast_math;     /* Lets arithmetic depart from IEEE 754. */
  int32_t verify_passes; /* Checks the IR after each pass. */
  /* What to generate code for, if not the device's own target. If the device cannot load that code,
   * compiling succeeds and executing fails. */
  const char* target;
  const char* dump_folder;     /* Receives each level of IR, the code, and snapshots. */
  const char* disabled_passes; /* Names of optimisations, separated by commas. */
  /* 0 leaves a count to the assignment, or else to the program. */
  int32_t replica_count;
  int32_t partition_count;
  /* By default a program for one device runs on `device`, and any other on the first devices. */
  const TenonAssignment* assignment;
  const TenonLayout* layout; /* In place of the program's own layouts. */
  int32_t explain;           /* Compiles afresh, for the reports of tenon_report.h. */
  /* Since 1.1. Lets f32 dots of default precision round their operands to tf32, as HIGH does. */
  int64_t allow_tf32;
} TenonCompileOptions;

/* Where an executable's code came from. */
typedef enum TenonOrigin {
  TENON_ORIGIN_COMPILED = 0,
  TENON_ORIGIN_MEMORY = 1, /* The client's cache. */
  TENON_ORIGIN_DISK = 2,   /* The cache on disk. */
  TENON_ORIGIN_SAVED = 3   /* The saved executable. */
} TenonOrigin;

typedef struct TenonExecutableInfo {
  size_t struct_size;
  /* 32 hexadecimal digits that stand for the program without its names and locations, the options
   * and the kind of device. */
  const char* fingerprint;
  int32_t device;    /* The first, if it has several. The figures below are for each. */
  int32_t cache_hit; /* Whether `origin` is any but TENON_ORIGIN_COMPILED. */
  double compile_seconds;
  /* Estimates for one run. A loop of unknown length counts as one trip. */
  double flops;
  double bytes_accessed;
  uint64_t kernel_count;
  uint64_t code_bytes;
  uint64_t constant_bytes;
  uint64_t argument_bytes;
  uint64_t result_bytes;
  uint64_t aliased_bytes; /* Of results that take over the memory of donated arguments. */
  uint64_t temporary_bytes;
  int32_t origin; /* A TenonOrigin. */
} TenonExecutableInfo;

/* Blocks while it compiles, or while another thread compiles the same. `options` may be null. */
TENON_EXPORT TenonError* tenon_compile(TenonClient* client, int32_t device,
                                       const TenonComputation* computation,
                                       const TenonCompileOptions* options,
                                       TenonExecutable** executable);
TENON_EXPORT void tenon_executable_destroy(TenonExecutable* executable);
/* All three live as long as the executable. */
TENON_EXPORT const TenonAssignment* tenon_executable_assignment(const TenonExecutable* executable);
TENON_EXPORT const TenonSignature* tenon_executable_signature(const TenonExecutable* executable);
TENON_EXPORT const TenonExecutableInfo* tenon_executable_info(const TenonExecutable* executable);

/* ---- The cache on disk ---- */

typedef struct TenonCacheStats {
  size_t struct_size;
  const char* folder; /* Null if the cache is off. Lives as long as the client. */
  uint64_t entry_count;
  uint64_t bytes;
  uint64_t bytes_limit;
} TenonCacheStats;

/* Both block, and cover the entries of all plugins. The caller sets the size of `stats`. */
TENON_EXPORT TenonError* tenon_cache_stats(const TenonClient* client, TenonCacheStats* stats);
TENON_EXPORT TenonError* tenon_cache_clear(const TenonClient* client);

/* ---- Saved executables: a program, its options and layouts, and its code ---- */

/* Takes the next bytes. An error that it returns ends the saving, and is returned from there. */
typedef TenonError* (*TenonWriteCallback)(void* context, const void* bytes, size_t size);

/* Blocks. An executable does not keep its program, so `computation` must be the one that it was
 * compiled from, or an equal one. */
TENON_EXPORT TenonError* tenon_executable_save(const TenonExecutable* executable,
                                               const TenonComputation* computation,
                                               TenonWriteCallback write, void* context);

typedef struct TenonLoadOptions {
  size_t struct_size;
  const char* source_name; /* What messages call the bytes. */
  int32_t ignore_code;     /* Uses only the program and its options. */
  /* These two are as for compiling. The counts of replicas and partitions are the saved ones. */
  const TenonAssignment* assignment;
  const char* dump_folder;
} TenonLoadOptions;

/* Whether the bytes begin as a saved executable does. */
TENON_EXPORT int32_t tenon_is_saved_executable(const void* bytes, size_t size);
/* Blocks. Takes the saved code if it is from this build of Tenon and the plugin, for this kind of
 * device, and otherwise compiles the program. That code can do all that this process can: set
 * `ignore_code` for bytes that you would not run as a program. `options` may be null. */
TENON_EXPORT TenonError* tenon_executable_load(TenonClient* client, int32_t device,
                                               const void* bytes, size_t size,
                                               const TenonLoadOptions* options,
                                               TenonExecutable** executable);
/* Since 1.1. Fills `options`, whose `struct_size` the caller has set, with those of the saved
 * executable that the computation was read from, or else with zeros. The target is left out if
 * `client` has another plugin. The strings live as long as the computation. */
TENON_EXPORT TenonError* tenon_computation_saved_options(const TenonComputation* computation,
                                                         const TenonClient* client,
                                                         TenonCompileOptions* options);

/* ---- Snapshots: runs that a dump has recorded. They hold no code. ---- */

typedef struct TenonHostArray {
  TenonShape shape;
  const void* data; /* Dense and row-major. */
} TenonHostArray;

/* Since 1.1. An array that a `recv` got from the host, or a result of a custom call, in that call's
 * layout. Empty arrays are left out. */
typedef struct TenonReceivedArray {
  int64_t place;
  int64_t channel;    /* Of a recv; otherwise 0. */
  const char* target; /* Of a custom call; otherwise empty, as is `config`. */
  const char* config;
  TenonHostArray array;
} TenonReceivedArray;

typedef struct TenonSnapshotInfo {
  size_t struct_size;
  /* Where it ran. */
  const char* release;
  const char* plugin;
  const char* device_name;
  /* To compile it again, on any plugin. */
  const TenonComputation* computation;
  const TenonCompileOptions* options;
  /* For each place in turn, an array for each of the computation's parameters, or results. */
  size_t place_count;
  const TenonHostArray* arguments;
  const TenonHostArray* results;
  /* Since 1.1. For each place in turn, in the order in which they came. */
  const TenonReceivedArray* received;
  size_t received_count;
} TenonSnapshotInfo;

TENON_EXPORT TenonError* tenon_snapshot_read(const void* bytes, size_t size,
                                             TenonSnapshot** snapshot);
TENON_EXPORT void tenon_snapshot_destroy(TenonSnapshot* snapshot);
/* Lives as long as the snapshot, as does all that it points to. */
TENON_EXPORT const TenonSnapshotInfo* tenon_snapshot_info(const TenonSnapshot* snapshot);

/* ---- Executing ---- */

/* Serves a `send` by reading, or a `recv` by filling, `count` dense row-major arrays that are valid
 * for the call. It runs on a thread of Tenon's while the program waits, and may block. Work that it
 * issues on ready buffers runs at once, on that thread, and other work that does not depend on its
 * run may pass it. Its own wait for what does depend on it fails. An error that it returns passes
 * to Tenon and fails the execution. */
typedef TenonError* (*TenonChannelCallback)(void* context, int64_t channel,
                                            const TenonShape* shapes, void* const* data,
                                            size_t count);

typedef struct TenonExecuteOptions {
  size_t struct_size;
  /* Positions of arguments to leave intact although their parameters are donated. */
  const int64_t* kept_arguments;
  size_t kept_argument_count;
  TenonChannelCallback send;
  TenonChannelCallback receive;
  /* For both, and for custom calls. It must stay valid until the execution has ended. */
  void* context;
  /* Since 1.1. Runs that call back or communicate keep their order on a device if they have the
   * same number here. With a number for each of its threads, a framework lets one thread's callback
   * wait for another's. */
  uint64_t effect_order;
} TenonExecuteOptions;

/* Starts a run and fills `results`; both counts must be the signature's. A token parameter accepts
 * any empty buffer. `options` and `done` may be null.
 *
 * A call that fails consumes nothing. One that succeeds deletes the donated arguments; a later
 * failure, also an argument's own, then arrives in `*done` and in the results' events. A device
 * runs its work in order, except while some run is in a callback or waits for a feed. The call
 * blocks only to do tiny work itself, or while the device is more than 32 runs behind. */
TENON_EXPORT TenonError* tenon_execute(const TenonExecutable* executable,
                                       TenonBuffer* const* arguments, size_t argument_count,
                                       const TenonExecuteOptions* options, TenonBuffer** results,
                                       size_t result_count, TenonEvent** done);

/* One device's part in a run. The other fields are as for `tenon_execute`. */
typedef struct TenonLaunch {
  size_t struct_size;
  const TenonExecutable* executable;
  int32_t place; /* In the executable's assignment, of a device of this process. */
  TenonBuffer* const* arguments;
  size_t argument_count;
  const TenonExecuteOptions* options;
  TenonBuffer** results;
  size_t result_count;
  TenonEvent** done;
} TenonLaunch;

/* Starts a run on several devices, or none of them. The executables may differ, but have one client
 * and one assignment. `run_id` may be 0 if the launches cover all of this process's places.
 * Otherwise it names the run, which further calls with that id complete; no other run may have it.
 *
 * Processes, and callers that split runs, must start runs that share devices in one order. If a
 * device fails or does not arrive in time, those that wait for it fail with the cause. */
TENON_EXPORT TenonError* tenon_execute_together(const TenonLaunch* const* launches,
                                                size_t launch_count, uint64_t run_id);

/* ---- Feeds ----
 *
 * An executable's handle has two queues for each replica. An entry is the `count` dense row-major
 * arrays of one `infeed` or `outfeed` op, and a queue holds 16. These calls, like the ops, wait up
 * to `timeout_ms` for room or for an entry. One that fails leaves the queue as it was. */

TENON_EXPORT TenonError* tenon_infeed(const TenonExecutable* executable, int32_t replica,
                                      const TenonShape* shapes, const void* const* data,
                                      size_t count);
TENON_EXPORT TenonError* tenon_outfeed(const TenonExecutable* executable, int32_t replica,
                                       const TenonShape* shapes, void* const* data, size_t count);

#ifdef __cplusplus
}
#endif

#endif /* TENON_H_ */
