// Each reader that Tenon has, as a function of any bytes.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace tenon::fuzz {

struct Target {
  const char* name;
  // Returns whether the reader took the bytes. Aborts if it made something unsound of them.
  bool (*read)(const std::string& bytes);
  std::vector<std::string> (*seeds)();  // Inputs that it takes.
};

std::span<const Target> Targets();

}  // namespace tenon::fuzz
