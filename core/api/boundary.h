// What every function of the C API does with its arguments and its failures.
#pragma once

#include "c_api/tenon.h"
#include "c_api/tenon_builder.h"
#include "c_api/tenon_calls.h"
#include "core/ir/shape.h"
#include "core/runtime/errors.h"
#include "core/runtime/shape_view.h"
#include "core/runtime/sized_struct.h"

#define TENON_REQUIRE_POINTER(pointer)                                          \
  do {                                                                          \
    if ((pointer) == nullptr) return InvalidArgument("`" #pointer "` is null"); \
  } while (false)

namespace tenon {

// Runs the body of an API function.
template <typename Body>
TenonError* Guard(const Body& body) noexcept {
  return ToError(CatchExceptions([&]() -> absl::Status { return body(); }));
}

// The name of a struct that callers pass, and its size in the version that introduced it.
struct FirstVersion {
  const char* name;
  size_t size;
};

#define TENON_FIRST_VERSION(Struct, last_field)               \
  constexpr FirstVersion FirstVersionOf(const Struct*) {      \
    return {#Struct, TENON_SIZE_THROUGH(Struct, last_field)}; \
  }
TENON_FIRST_VERSION(TenonCacheStats, bytes_limit)
TENON_FIRST_VERSION(TenonCallProvider, partition)
TENON_FIRST_VERSION(TenonClientOptions, option_count)
TENON_FIRST_VERSION(TenonCompileOptions, explain)
TENON_FIRST_VERSION(TenonExecuteOptions, context)
TENON_FIRST_VERSION(TenonLaunch, done)
TENON_FIRST_VERSION(TenonLoadOptions, dump_folder)
TENON_FIRST_VERSION(TenonMemoryStats, allocation_count)
TENON_FIRST_VERSION(TenonOp, result_count)
TENON_FIRST_VERSION(TenonReadOptions, argument_count)
TENON_FIRST_VERSION(TenonSignature, result_count)
TENON_FIRST_VERSION(TenonStore, get)
#undef TENON_FIRST_VERSION

absl::Status CheckStructSize(size_t size, FirstVersion first);
absl::Status UnknownFieldsError(FirstVersion first);

// A caller's struct in today's size, or all zeros for null.
template <typename Struct>
absl::StatusOr<Struct> ReadStruct(const Struct* given) {
  if (given == nullptr) return Struct{};
  TENON_RETURN_IF_ERROR(CheckStructSize(given->struct_size, FirstVersionOf(given)));
  if (SetsUnknownFields(given)) return UnknownFieldsError(FirstVersionOf(given));
  return Widened(given);
}

// Fills a struct that the caller has sized.
template <typename Struct>
absl::Status WriteStruct(Struct* destination, const Struct& value) {
  TENON_RETURN_IF_ERROR(CheckStructSize(destination->struct_size, FirstVersionOf(destination)));
  FillSized(destination, value);
  return absl::OkStatus();
}

// Checks a caller's shape. A row-major layout comes out empty, so that equal shapes compare equal.
absl::StatusOr<Shape> ReadShape(const TenonShape* shape);
Shape WithCanonicalLayout(Shape shape);

}  // namespace tenon
