// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "host_array.h"

namespace tenon::tools {

// NumPy saves a type that it has no code for, such as bf16, as plain bytes. Those are read as
// `expected_type` if it is such a type and has their size.
HostArray ParseNpy(std::string file, int32_t expected_type);
std::vector<int64_t> NpyDims(absl::string_view file);

// What goes before the array's bytes.
std::string NpyHeader(const HostArray& array);

bool IsNumpyType(int32_t type);

}  // namespace tenon::tools
