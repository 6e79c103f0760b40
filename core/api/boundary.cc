#include "core/api/boundary.h"

#include <algorithm>

#include "core/ir/shape_inference.h"

namespace tenon {

absl::Status CheckStructSize(size_t size, FirstVersion first) {
  if (size >= first.size && size <= kMaxStructSize) return absl::OkStatus();
  return InvalidArgument("the struct_size of ", first.name, " is ", size, ", but must be from ",
                         first.size, " to ", kMaxStructSize);
}

absl::Status UnknownFieldsError(FirstVersion first) {
  return Unimplemented(first.name, " sets a field that this Tenon, of ABI ", TENON_ABI_MAJOR, ".",
                       TENON_ABI_MINOR, ", does not have");
}

namespace {

bool IsType(int32_t type) {
  return type > TENON_TYPE_INVALID && type <= static_cast<int32_t>(kLastElementType);
}

}  // namespace

absl::StatusOr<Shape> ReadShape(const TenonShape* shape) {
  TENON_REQUIRE_POINTER(shape);
  if (!IsType(shape->type)) return InvalidArgument(shape->type, " is not an element type");
  const int rank = shape->rank;
  if (rank < 0 || rank > kMaxRank) {
    return InvalidArgument("a rank must be from 0 to ", kMaxRank, ", but is ", rank);
  }
  if (rank > 0) TENON_REQUIRE_POINTER(shape->dims);
  Shape result = {static_cast<ElementType>(shape->type), Dims(shape->dims, shape->dims + rank)};
  TENON_RETURN_IF_ERROR(CheckShape(result));
  if (shape->minor_to_major == nullptr) return result;
  result.minor_to_major.assign(shape->minor_to_major, shape->minor_to_major + rank);
  if (!std::ranges::is_permutation(result.minor_to_major, Sequence(rank))) {
    return InvalidArgument("layout ", ToString(result.minor_to_major),
                           " does not list each axis once");
  }
  return WithCanonicalLayout(std::move(result));
}

Shape WithCanonicalLayout(Shape shape) {
  if (std::ranges::is_sorted(shape.minor_to_major, std::greater())) shape.minor_to_major.clear();
  return shape;
}

}  // namespace tenon

using namespace tenon;

uint32_t tenon_abi_major() { return TENON_ABI_MAJOR; }

uint32_t tenon_abi_minor() { return TENON_ABI_MINOR; }

const char* tenon_version() { return TENON_VERSION; }

TenonError* tenon_error_create(TenonCode code, const char* message) {
  return MakeError(code, message);
}

void tenon_error_destroy(TenonError* error) { DestroyError(error); }

TenonCode tenon_error_code(const TenonError* error) {
  return error != nullptr ? error->code : TENON_OK;
}

const char* tenon_error_message(const TenonError* error) {
  return error != nullptr ? error->message.c_str() : "";
}

const char* tenon_type_name(int32_t type) {
  return IsType(type) ? TypeName(static_cast<ElementType>(type)) : nullptr;
}

size_t tenon_type_size(int32_t type) {
  return IsType(type) ? ByteSize(static_cast<ElementType>(type)) : 0;
}
