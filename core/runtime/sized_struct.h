// Exchanges structs that begin with `struct_size` with code that was built against other headers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

// The size of a struct whose last field was `field`. Old sizes are written so, and never change.
#define TENON_SIZE_THROUGH(Struct, field)                                              \
  ((offsetof(Struct, field) + sizeof(decltype(Struct::field)) + alignof(Struct) - 1) / \
   alignof(Struct) * alignof(Struct))

namespace tenon {

// A copy in today's size, where the fields that `given` lacks are zero.
template <typename Struct>
Struct Widened(const Struct* given) {
  Struct copy = {};
  std::memcpy(&copy, given, std::min(given->struct_size, sizeof copy));
  copy.struct_size = sizeof copy;
  return copy;
}

// Whether `given` sets a field that was added after this build.
template <typename Struct>
bool SetsUnknownFields(const Struct* given) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(given);
  return std::any_of(bytes + std::min(given->struct_size, sizeof(Struct)),
                     bytes + given->struct_size, [](unsigned char byte) { return byte != 0; });
}

// Fills the fields that both sides know, and lowers `struct_size` to where they end.
template <typename Struct>
void FillSized(Struct* destination, Struct value) {
  value.struct_size = std::min(destination->struct_size, sizeof value);
  std::memcpy(destination, &value, value.struct_size);
}

// No struct of the ABI ever grows past this.
inline constexpr size_t kMaxStructSize = 4096;

// For a plugin to fill. One that was built against later headers may assign all of its struct.
template <typename Struct>
class RoomFor {
 public:
  Struct* get() { return &value_; }
  Struct Take() {
    value_.struct_size = sizeof value_;
    return value_;
  }

 private:
  Struct value_ = {.struct_size = sizeof(Struct)};
  [[maybe_unused]] char later_fields_[kMaxStructSize - sizeof(Struct)] = {};
};

}  // namespace tenon
