// Reads the client's options.
#pragma once

#include <string>

#include "common/failure.h"

namespace tenon::plugin {

inline bool Switch(const TenonHost& host, const std::string& name, bool fallback) {
  const char* option = host.option(&host, name.c_str());
  if (!option) return fallback;
  const std::string value = option;
  if (value == "0" || value == "1") return value == "1";
  throw Failure(TENON_INVALID_ARGUMENT, name + " must be 0 or 1, not '" + value + "'");
}

}  // namespace tenon::plugin
