// Brings compiled code into this process.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "llvm/Support/Memory.h"

namespace tenon::plugin::cpu {

// Executable memory, which is unmapped when this is destroyed.
class LinkedCode {
 public:
  explicit LinkedCode(const std::vector<std::string>& objects);
  ~LinkedCode();

  void* AddressOf(const std::string& symbol);

 private:
  struct Session;
  std::unique_ptr<Session> session_;
};

// The same for code that needs no linking.
class MappedCode {
 public:
  explicit MappedCode(const std::string& code);

  void* AddressOf(uint64_t offset) const;

 private:
  llvm::sys::OwningMemoryBlock block_;
};

}  // namespace tenon::plugin::cpu
