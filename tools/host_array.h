// Arrays in the command's own memory.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "c_api/tenon.h"

namespace tenon::tools {

struct HostArray {
  int32_t type = TENON_TYPE_INVALID;
  std::vector<int64_t> dims = {};
  bool column_major = false;
  std::string bytes = {};  // Dense, in the host's byte order.

  static HostArray Zeros(const TenonShape& shape);
  static HostArray CopyOf(const TenonHostArray& recorded);

  TenonShape shape() const { return {type, static_cast<int32_t>(dims.size()), dims.data()}; }
  int64_t element_count() const;
  std::vector<int64_t> ByteStrides() const;
};

size_t BytesOf(const TenonShape& shape);
bool SameTypeAndSizes(const TenonShape& a, const TenonShape& b);

// "tensor<2x3xf32>"
std::string ToString(const TenonShape& shape);

}  // namespace tenon::tools
