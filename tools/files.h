#pragma once

#include <initializer_list>
#include <string>

#include "absl/strings/string_view.h"

namespace tenon::tools {

std::string ReadFile(const std::string& path);

// The file appears whole or not at all; a failure leaves an earlier one in place. A link, a pipe or
// a device is written to, without that promise.
void WriteFileAtomically(const std::string& path, std::initializer_list<absl::string_view> parts);

void CreateFolder(const std::string& path);

}  // namespace tenon::tools
