#include "cpu/compiler.h"

#include <algorithm>
#include <functional>
#include <set>
#include <span>

#include "common/parallel_for.h"
#include "common/serialization.h"
#include "cpu/dot_instructions.h"
#include "cpu/effort.h"
#include "cpu/x86/disassembler.h"
#include "cpu/x86/generator.h"
#include "executor/kernel.h"
#include "llvm/IR/Module.h"
#include "llvm_common/chunks.h"
#include "llvm_common/emit_body.h"

namespace tenon::plugin::cpu {
namespace {

// Scratch this small goes on the stack, where LLVM can turn it into registers.
constexpr int64_t kMaxStackScratch = 1 << 10;
constexpr int64_t kMaxStackScratchInAll = 16 << 10;

// LLVM finds too late that it has vectors to spill, and would leave them unaligned, where one that
// straddles a page takes many times as long. So kernels align the stack, and subroutines inherit
// that without giving up a register.
constexpr unsigned kStackAlignment = 64;

// A module is named after its library. The dot keeps symbols apart from any that C can have.
std::string SymbolOf(const TenonFunction& function, const llvm::Module& module) {
  return module.getName().str() + "." + function.name;
}

llvm::Function* Declare(const TenonFunction& source, llvm::Module& module) {
  const std::string symbol = SymbolOf(source, module);
  if (llvm::Function* declared = module.getFunction(symbol)) return declared;
  llvm::LLVMContext& context = module.getContext();
  llvm::Type* pointer = llvm::PointerType::getUnqual(context);
  llvm::Type* integer = llvm::Type::getInt64Ty(context);
  std::vector<llvm::Type*> parameters = {pointer, integer, pointer};  // A KernelFunction.
  if (source.is_subroutine) {
    parameters.assign(source.binding_count, pointer);
    parameters.insert(parameters.end(), source.argument_count, integer);
  }
  auto* type = llvm::FunctionType::get(llvm::Type::getVoidTy(context), parameters, false);
  auto* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, symbol, module);
  function->setDoesNotThrow();
  function->setVisibility(llvm::GlobalValue::HiddenVisibility);
  // Core has chosen the vector width already.
  function->addFnAttr("prefer-vector-width", "512");
  return function;
}

Frame FrameFor(const Processor& target, llvm::IRBuilder<>& builder) {
  return {.dot = std::bind_front(EmitDot, std::cref(target), std::ref(builder))};
}

void EmitSubroutine(const Processor& target, const TenonFunction& source, llvm::Module& module) {
  llvm::Function* function = Declare(source, module);
  llvm::IRBuilder<> builder(llvm::BasicBlock::Create(module.getContext(), "", function));
  Frame frame = FrameFor(target, builder);
  for (llvm::Argument& argument : function->args()) {
    (argument.getType()->isPointerTy() ? frame.bindings : frame.arguments).push_back(&argument);
  }
  EmitBody(source, frame, builder);
}

ObjectFiles::Kernel EmitKernel(const Processor& target, const TenonFunction& source,
                               const TenonModule& siblings, llvm::Module& module) {
  llvm::Function* function = Declare(source, module);
  llvm::IRBuilder<> builder(llvm::BasicBlock::Create(module.getContext(), "", function));
  function->addFnAttr("stackrealign");
  ObjectFiles::Kernel kernel = {SymbolOf(source, module),
                                static_cast<uint64_t>(source.binding_count)};
  Frame frame = FrameFor(target, builder);
  frame.task = function->getArg(1);
  for (int i = 0; i < source.binding_count; ++i) {
    llvm::Value* entry = builder.CreateConstGEP1_64(builder.getPtrTy(), function->getArg(0), i);
    frame.bindings.push_back(builder.CreateLoad(builder.getPtrTy(), entry));
  }
  int64_t stack_bytes = 0;
  frame.scratch = [&](int64_t bytes) -> llvm::Value* {
    if (bytes <= kMaxStackScratch && stack_bytes + bytes <= kMaxStackScratchInAll) {
      stack_bytes += bytes;
      auto* memory = EntryAlloca(builder, llvm::ArrayType::get(builder.getInt8Ty(), bytes));
      const auto natural = llvm::PowerOf2Ceil(std::clamp<int64_t>(bytes, 8, kScratchAlignment));
      memory->setAlignment(llvm::Align(natural));
      // LLVM 22's SROA merges vector stores out of order if they and one load are the only uses.
      builder.CreateLifetimeStart(memory);
      return memory;
    }
    const uint64_t offset = kernel.scratch_bytes;
    kernel.scratch_bytes += llvm::alignTo(bytes, uint64_t{kScratchAlignment});
    return builder.CreateConstGEP1_64(builder.getInt8Ty(), function->getArg(2), offset);
  };
  frame.subroutine = [&](int64_t position) -> llvm::Function* {
    if (position < 0 || position >= siblings.function_count) return nullptr;
    const TenonFunction& callee = *siblings.functions[position];
    return callee.is_subroutine ? Declare(callee, module) : nullptr;
  };
  EmitBody(source, frame, builder);
  if (EffortFor(source) != TENON_EFFORT_FULL) function->addFnAttr(llvm::Attribute::Cold);
  return kernel;
}

void AppendListing(const TenonCompileOutput& output, const char* suffix, const std::string& text) {
  output.append_listing(output.context, suffix, text.data(), text.size());
}

void AddObjects(const TenonHost& host, const Processor& target, const TenonModule& module,
                Chunk positions, const std::string& library, const TenonCompileOutput& output,
                ObjectFiles& files) {
  const std::vector<Chunk> chunks =
      SplitIntoChunks(module, std::move(positions), std::max(host.thread_count, 1));
  const bool with_listings = output.append_listing != nullptr;
  std::vector<GeneratedCode> parts(chunks.size());
  ParallelFor(host, std::ssize(chunks), [&](int64_t chunk) {
    Machine machine = target.machine;
    machine.optimizes = std::ranges::any_of(chunks[chunk], [&](size_t i) {
      return EffortFor(*module.functions[i]) != TENON_EFFORT_NONE;
    });
    parts[chunk] = GenerateCode(machine, with_listings, [&](llvm::Module& llvm_module) {
      llvm_module.setModuleIdentifier(library);
      llvm_module.setOverrideStackAlignment(kStackAlignment);
      for (const size_t i : chunks[chunk]) {
        if (module.functions[i]->is_subroutine) {
          EmitSubroutine(target, *module.functions[i], llvm_module);
        } else {
          files.kernels[i] = EmitKernel(target, *module.functions[i], module, llvm_module);
        }
      }
    });
  });

  for (GeneratedCode& part : parts) {
    files.objects.push_back(std::move(part.object));
    if (!with_listings) continue;
    AppendListing(output, "ll", part.ir);
    AppendListing(output, "s", part.assembly);
  }
}

// Returns the kernels that are left, with the subroutines that they call.
Chunk AddDirectCode(const TenonHost& host, const Processor& target, const TenonModule& module,
                    const TenonCompileOutput& output, ObjectFiles& files) {
  x86::Generated generated = x86::Generate(host, target, module);
  if (output.append_listing != nullptr)
    AppendListing(output, "s", x86::Disassemble(target, module, generated));
  std::set<size_t> left;
  for (size_t i = 0; i < module.function_count; ++i) {
    const TenonFunction& function = *module.functions[i];
    if (function.is_subroutine) continue;
    if (const auto& made = generated.functions[i]) {
      files.kernels[i] = {"", static_cast<uint64_t>(function.binding_count), made->scratch_bytes,
                          made->entry};
      continue;
    }
    left.insert(i);
    for (const TenonInstruction& instruction :
         std::span(function.instructions, function.instruction_count)) {
      const auto callee = static_cast<size_t>(instruction.immediate);
      if (instruction.opcode == TENON_OP_CALL && callee < module.function_count)
        left.insert(callee);
    }
  }
  files.direct_code = std::move(generated.code);
  return {left.begin(), left.end()};
}

}  // namespace

ObjectFiles CompileToObjects(const TenonHost& host, const Processor& target,
                             const TenonModule& module, const std::string& library,
                             const TenonCompileOutput& output) {
  ObjectFiles files = {target.extensions, std::vector<ObjectFiles::Kernel>(module.function_count)};
  AddObjects(host, target, module, AllFunctionsOf(module), library, output, files);
  return files;
}

void Compile(const TenonHost& host, const Processor& target, const TenonModule& module,
             bool may_generate_directly, const TenonCompileOutput& output) {
  ObjectFiles files = {target.extensions, std::vector<ObjectFiles::Kernel>(module.function_count)};
  Chunk left = may_generate_directly && x86::Supports(target)
                   ? AddDirectCode(host, target, module, output, files)
                   : AllFunctionsOf(module);
  AddObjects(host, target, module, std::move(left), "tenon", output, files);
  Writer write(ObjectFiles::kMagic);
  write(files);
  output.append_code(output.context, write.bytes().data(), write.bytes().size());
}

}  // namespace tenon::plugin::cpu
