// The memory layout of XLA's foreign function interface, version 0.6, as its handlers see it.
#pragma once

#include "abi.h"

namespace tenon::pjrt::ffi {

inline constexpr int32_t kApiMajor = 0;
inline constexpr int32_t kApiMinor = 6;

// Opaque to handlers, as is Error.
struct Future;
struct Invocation;

struct Array {
  Header header = {sizeof(Array)};
  int32_t type;
  void* data;
  int64_t rank;
  const int64_t* dims;
};

struct Arrays {
  Header header = {sizeof(Arrays)};
  int64_t count = 0;
  const int32_t* kinds = nullptr;  // Each is kArrayKind.
  Array* const* arrays = nullptr;
};
inline constexpr int32_t kArrayKind = 1;

struct Scalar {
  int32_t type;
  const void* data;
};

struct Elements {
  int32_t type;
  size_t count;
  const void* data;
};

// Sorted by name.
struct Dictionary {
  // Of a value: Elements, a Dictionary, a Scalar or a Text.
  enum Kind : int32_t { kElements = 1, kDictionary, kScalar, kString };
  Header header = {sizeof(Dictionary)};
  int64_t count = 0;
  const Kind* kinds = nullptr;
  const Text* const* names = nullptr;
  const void* const* values = nullptr;
};

enum class Stage : int32_t { kInstantiate = 0, kExecute = 3 };

struct Frame {
  // A handler insists on this size, which leaves the future out.
  Header header = {offsetof(Frame, future)};
  const void* api;
  Invocation* invocation;
  Stage stage;
  Arrays operands;
  Arrays results;
  Dictionary attributes;
  Future* future = nullptr;  // Set by a handler that ends later.
};

using Handler = Error* (*)(Frame * frame);

// ---- The arguments of the functions that handlers call ----

struct CreateErrorArguments {
  Header header;
  const char* message;
  int32_t code;
};

struct ErrorDetailsArguments {
  Header header;
  Error* error;
  const char* message;
  int32_t code;  // Older handlers lack it.
};

struct CreateFutureArguments {
  Header header;
  Future* future;
};

struct FailFutureArguments {
  Header header;
  Future* future;
  Error* error;
};

struct UserDataArguments {
  Header header;
  Invocation* invocation;
  const int64_t* type;
  void* data;
};

struct StateArguments {
  Header header;
  Invocation* invocation;
  Stage stage;
  const int64_t* type;
  void* state;
};

struct AllocateArguments {
  Header header;
  Invocation* invocation;
  size_t size;
  size_t alignment;
  void* data;
};

struct FreeArguments {
  Header header;
  Invocation* invocation;
  size_t size;
  void* data;
};

struct ScheduleArguments {
  Header header;
  Invocation* invocation;
  void (*task)(void* data);
  void* data;
};

struct FindExtensionArguments {
  Header header;
  Invocation* invocation;
  int64_t type;
  const void* extension;
};

struct LogicalDevice {
  LogicalId position;
  int32_t replica_count;
  int32_t partition_count;
};

// ---- PJRT's extension ----

struct TypeInfo {
  void (*destroy)(void* object);
};

struct RegisterTypeArguments {
  Header header;
  Text name;
  int64_t type;  // If it is 0, the call chooses one.
  const TypeInfo* info;
};

struct UserDatum {
  int64_t type;
  void* data;
};

struct AddUserDataArguments {
  Header header;
  ExecuteContext* context;
  UserDatum datum;
};

struct RegisterHandlerArguments {
  size_t size;
  Text target;
  Handler handler;
  Text platform;
};

}  // namespace tenon::pjrt::ffi
