#include "cpu/x86/disassembler.h"

#include <array>
#include <memory>
#include <mutex>

#include "common/failure.h"
#include "llvm-c/Disassembler.h"
#include "llvm-c/Target.h"
#include "llvm/Support/FormatVariadic.h"

namespace tenon::plugin::cpu::x86 {

std::string Disassemble(const Processor& target, const TenonModule& module,
                        const Generated& generated) {
  static std::once_flag once;
  std::call_once(once, LLVMInitializeNativeDisassembler);
  const std::unique_ptr<void, void (*)(void*)> context(
      LLVMCreateDisasm(target.machine.triple.c_str(), nullptr, 0, nullptr, nullptr),
      LLVMDisasmDispose);
  if (!context)
    throw Failure(TENON_INTERNAL, "LLVM cannot disassemble for " + target.machine.triple);
  auto* bytes = reinterpret_cast<uint8_t*>(const_cast<char*>(generated.code.data()));
  std::string listing;
  for (size_t i = 0; i < module.function_count; ++i) {
    const std::string name = module.functions[i]->name;
    const std::optional<Generated::Function>& function = generated.functions[i];
    listing += function ? name + ":\n"
                        : "# LLVM compiles " + name + ", for " + generated.reasons[i] + "\n";
    for (uint64_t at = function ? function->entry : 0; function && at < function->end;) {
      std::array<char, 128> text = {};
      const size_t size = LLVMDisasmInstruction(context.get(), bytes + at, function->end - at, at,
                                                text.data(), text.size());
      listing += llvm::formatv("{0,8}{1}\n", at, text.data());
      at += std::max<size_t>(size, 1);
    }
  }
  return listing;
}

}  // namespace tenon::plugin::cpu::x86
