// The memory layout of the PJRT C API, version 0.104, as far as the adapter reads or writes it.
//
// Each function takes one struct, which holds its inputs and then its outputs. Callers may append
// fields, so a struct here ends at the last one that the adapter uses.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tenon::pjrt {

inline constexpr int kApiMajor = 0;
inline constexpr int kApiMinor = 104;

// Opaque to callers.
struct Buffer;
struct Client;
struct Device;
struct Error;
struct Event;
struct Executable;
struct ExecuteContext;
struct Layout;
struct LoadedExecutable;
struct Memory;
struct Stream;
class Uploads;

// Fills one entry of a table of functions.
using Function = Error* (*)(void* arguments);

struct Extension {
  enum Kind : int32_t { kProfiler = 1, kLayouts = 4, kFfi = 5, kShardings = 19 };
  size_t size;
  Kind kind;
  const Extension* next;
};

// `size` ends at the struct's last field, without its padding.
struct Header {
  size_t size;
  const Extension* extensions;
};

template <typename T>
struct List {
  const T* items;
  size_t count;
};
using Text = List<char>;

// A few lists have their fields the other way round.
template <typename T>
struct CountedList {
  size_t count;
  const T* items;
};

struct TextList {
  size_t count;
  const char* const* texts;
  const size_t* sizes;
};

// Bytes that the caller gives back by calling `release(owner)`.
struct OwnedBytes {
  Text bytes;
  void* owner;
  void (*release)(void* owner);
};

// The arguments of the many functions that act on one handle, or ask one thing of it.
template <typename Handle>
struct Action {
  Header header;
  Handle* subject;
};

template <typename Handle, typename Answer>
struct Query {
  Header header;
  Handle* subject;
  Answer answer;
};

struct NamedValue {
  enum Kind : int32_t { kString, kInteger, kIntegerList, kFloat, kBool };
  Header header;
  Text name;
  Kind kind;
  union {
    const char* string;
    int64_t integer;
    const int64_t* integers;
    float real;
    bool flag;
  };
  size_t count;
};

// ---- Errors and events ----

// Later versions of the API find an error's functions through its first word.
struct ErrorMethods {
  size_t size;
  size_t instance_size;
  const Extension* extensions;
  void (*destroy)(Error*);
  void (*message)(const Error*, const char** text, size_t* size);
  int32_t (*code)(const Error*);
  void (*visit_payloads)(const Error*, void* visitor, void* context);
};

using ReadyCallback = void (*)(Error* error, void* context);

struct OnReadyArguments {
  Header header;
  Event* event;
  ReadyCallback callback;
  void* context;
};

// ---- Clients and devices ----

struct PluginAttributesArguments {
  Header header;
  List<NamedValue> attributes;
};

using MakeError = Error* (*)(int32_t code, const char* message, size_t size);

struct StoreGetArguments {
  Header header;
  Text key;
  int32_t timeout_ms;
  MakeError* make_error;
  void* context;
  char* value;
  size_t size;
  void (*release)(char* value);
};

struct StorePutArguments {
  Header header;
  Text key;
  Text value;
  MakeError* make_error;
  void* context;
};

struct Store {
  Error* (*get)(StoreGetArguments* call);
  void* get_context;
  Error* (*put)(StorePutArguments* call);
  void* put_context;
};

struct CreateClientArguments {
  Header header;
  List<NamedValue> options;
  Store store;
  Client* client;
};

struct FindDeviceArguments {
  Header header;
  Client* client;
  int32_t id;
  Device* device;
};

struct DefaultAssignmentArguments {
  Header header;
  Client* client;
  int32_t replicas;
  int32_t partitions;
  size_t capacity;
  int32_t* device_ids;
};

struct DeviceAttributes {
  List<NamedValue> values;
  void* owner;
  void (*release)(void* owner);
};

struct OptionalCount {
  int64_t value;
  bool is_set;
};

struct MemoryStats {
  int64_t bytes_in_use;
  OptionalCount peak_bytes_in_use;
  OptionalCount allocation_count;
  OptionalCount largest_allocation;
  OptionalCount bytes_limit;
  OptionalCount bytes_reserved;
  OptionalCount peak_bytes_reserved;
  OptionalCount reservable_limit;
  OptionalCount largest_free_block;
  OptionalCount pool_bytes;
  OptionalCount peak_pool_bytes;
};

// ---- Buffers ----

struct MemoryOrder {
  enum Kind : int32_t { kTiled, kStrided };
  Header header;
  Header inner_header;
  List<int64_t> axes;  // From minor to major if tiled; otherwise each axis's stride in bytes.
  const int64_t* tile_dims;
  const size_t* tile_ranks;
  size_t tile_count;
  Kind kind;
};

// How long the caller leaves host memory alone, and whether the buffer may share it.
enum class HostPromise : int32_t { kDuringCall, kUntilCopied, kWhileShared, kSharedAndWritable };

struct FromHostArguments {
  Header header;
  Client* client;
  const void* data;
  int32_t type;
  List<int64_t> dims;
  List<int64_t> byte_strides;
  HostPromise promise;
  Device* device;
  Memory* memory;
  const MemoryOrder* device_order;
  Event* host_released;
  Buffer* buffer;
};

struct ViewArguments {
  Header header;
  Client* client;
  void* data;
  List<int64_t> dims;
  int32_t type;
  const MemoryOrder* order;
  Device* device;
  void (*release)(void* data, void* context);
  void* context;
  intptr_t stream;
  Buffer* buffer;
  Memory* memory;
};

struct UninitializedArguments {
  Header header;
  Client* client;
  List<int64_t> dims;
  int32_t type;
  const MemoryOrder* order;
  Device* device;
  Memory* memory;
  Buffer* buffer;
};

struct ShapeSpec {
  Header header;
  List<int64_t> dims;
  int32_t type;
};

struct CreateUploadsArguments {
  Header header;
  Client* client;
  List<ShapeSpec> shapes;
  List<const MemoryOrder*> orders;
  Memory* memory;
  Uploads* uploads;
};

template <typename Answer>
struct UploadQuery {
  Header header;
  Uploads* uploads;
  int32_t index;
  Answer answer;
};

struct UploadArguments {
  Header header;
  Uploads* uploads;
  int32_t index;
  const void* data;
  int64_t offset;
  int64_t size;
  bool is_last;
  Event* done;
};

struct FailUploadArguments {
  Header header;
  Uploads* uploads;
  int32_t index;
  int32_t code;
  Text message;
};

struct RawToHostArguments {
  Header header;
  Buffer* buffer;
  void* data;
  int64_t offset;
  int64_t size;
  Event* done;
};

struct ToHostArguments {
  Header header;
  Buffer* buffer;
  const MemoryOrder* host_order;
  void* data;  // If null, the call only sets `size`.
  size_t size;
  Event* done;
};

template <typename Place>
struct CopyArguments {
  Header header;
  Buffer* buffer;
  Place* destination;
  Buffer* copy;
};

struct DefaultLayoutArguments {
  Header header;
  Client* client;
  int32_t type;
  List<int64_t> dims;
  Layout* layout;
};

// ---- Compiling ----

struct ProgramText {
  Header header;
  char* code;
  size_t size;
  Text format;
};

struct CompileArguments {
  Header header;
  Client* client;
  const ProgramText* program;
  Text options;
  LoadedExecutable* executable;
};

struct DeserializeArguments {
  Header header;
  Client* client;
  Text bytes;
  LoadedExecutable* executable;
  Text new_options;
};

struct LogicalId {
  int32_t replica;
  int32_t partition;
};

struct OutputDimensions {
  size_t output_count;
  const int64_t* dims;  // Of all outputs, end to end.
  const size_t* ranks;
};

struct CompiledSizes {
  struct Space {
    int64_t code, arguments, results, aliased, temporaries;
  };
  Space device;
  Space host;
  int64_t peak;
};

struct CompiledSizesArguments {
  Header header;
  Executable* executable;
  CompiledSizes sizes;
};

struct CompiledTotals {  // They follow those arguments, unless the caller is older.
  int64_t size;
  int64_t allocated;
  int64_t outliving_the_run;
  int64_t peak_unpadded;
};

// ---- Executing ----

struct Chunk {
  void* data;
  size_t size;
  void (*release)(void* data, void* context);
  void* context;
};

struct Sender {
  int64_t channel;
  void* context;
  Error* (*call)(Chunk* chunk, MakeError* make_error, size_t total_size, bool is_last,
                 void* context);
};

struct Receiver {
  int64_t channel;
  void* context;
  void (*call)(Stream* stream, void* context);
};

struct AddChunkArguments {
  Header header;
  Stream* stream;
  Chunk* chunk;
  Event* done;
};

struct CreateContextArguments {
  Header header;
  ExecuteContext* context;
};

struct ExecuteOptions {
  Header header;
  const Sender* const* senders;  // A list for each device.
  const Receiver* const* receivers;
  size_t sender_count;
  size_t receiver_count;
  int32_t launch_id;
  List<int64_t> kept_arguments;
  const ExecuteContext* context;  // Older callers lack it.
};

struct ExecuteArguments {
  Header header;
  LoadedExecutable* executable;
  const ExecuteOptions* options;
  Buffer* const* const* arguments;  // A list for each device.
  size_t device_count;
  size_t argument_count;
  Buffer** const* results;
  Event** done;    // May be null.
  Device* device;  // May be null, for those that were compiled for.
};

}  // namespace tenon::pjrt
