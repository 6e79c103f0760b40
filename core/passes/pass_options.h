#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/ir/ops/external_call.h"

namespace tenon {

struct PassOptions {
  bool fast_math = false;
  bool allow_tf32 = false;
  bool verify_each_pass = false;
  // Names of passes to leave out. Only optimisations can be.
  std::vector<std::string> disabled_passes;
  // If set, receives each level of IR, as a file's name and content.
  std::function<void(const std::string& name, const std::string& text)> dump;
  // Called as each phase of the compilation ends.
  std::function<void(const char* phase)> end_phase = [](const char*) {};
  std::string tuning;  // Changes to the target's, as Retune() takes them.
  CallProviders calls;
  bool explain = false;  // Whether the plan is to have an explanation.
};

}  // namespace tenon
