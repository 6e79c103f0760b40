#pragma once

#include <cstddef>

#define ASSERT_FIELD(Struct, field, offset, size) \
  static_assert(offsetof(Struct, field) == (offset) && sizeof(decltype(Struct::field)) == (size))
