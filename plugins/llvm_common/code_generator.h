// Turns LLVM IR into machine code, with as few passes as will do.
#pragma once

#include <functional>
#include <string>
#include <utility>

namespace llvm {
class Module;
}

namespace tenon::plugin {

struct Machine {
  std::string triple;
  std::string cpu;
  std::string features;        // "+avx2,-avx512f"
  bool runs_assembly = false;  // The driver assembles it, so `object` is text.
  bool optimizes = true;

  bool operator==(const Machine&) const = default;
};

struct GeneratedCode {
  std::string object;
  std::string ir;  // This and the assembly are empty unless listings are asked for.
  std::string assembly;
};

// Makes LLVM throw a Failure where it would end the process. Call it once, before any other use.
void ThrowOnFatalLlvmErrors();

// Sets options of this plugin's own copy of LLVM, by name and value, before any other use. Those
// that its version lacks are passed over.
void SetLlvmOptions(std::initializer_list<std::pair<const char*, const char*>> options);

// Compiles the functions that `emit` adds to an empty module. Those that it marks as cold get the
// quickest code generation.
GeneratedCode GenerateCode(const Machine& machine, bool with_listings,
                           const std::function<void(llvm::Module&)>& emit);

}  // namespace tenon::plugin
