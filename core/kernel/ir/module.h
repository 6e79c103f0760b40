// The functions of one program.
#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/kernel/ir/function.h"

namespace tenon {

// Equal functions are kept once, so that they compile once. Adding one returns its position.
class Module {
 public:
  // The function's name gains its position as a suffix.
  int Add(Function function);
  // Builds a subroutine the first time that its name is asked for.
  int Subroutine(const std::string& name, const std::function<Function()>& build);
  bool HasSubroutine(const std::string& name) const { return subroutines_.contains(name); }

  std::vector<Function> Release() { return std::move(functions_); }

 private:
  std::vector<Function> functions_;
  std::unordered_map<std::string, int> by_content_;
  std::unordered_map<std::string, int> subroutines_;
};

}  // namespace tenon
