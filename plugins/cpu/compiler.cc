#include "cpu/compiler.h"

#include <algorithm>
#include <optional>
#include <span>

#include "common/parallel_for.h"
#include "llvm/IR/Module.h"
#include "llvm_common/chunks.h"
#include "llvm_common/emit_body.h"

namespace tenon::plugin::cpu {
namespace {

constexpr int64_t kScratchAlignment = 64;
// Scratch this small goes on the stack, where LLVM can turn it into registers.
constexpr int64_t kMaxStackScratch = 1 << 10;
constexpr int64_t kMaxStackScratchInAll = 16 << 10;
constexpr double kMaxTinyInstructions = 10000;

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

// At most; unknown for a kernel that is shared among tasks or has a loop of unknown length.
std::optional<double> InstructionsRun(const TenonFunction& kernel) {
  std::vector<double> runs = {1};  // Of each open block.
  double total = 0;
  for (const TenonInstruction& instruction :
       std::span(kernel.instructions, kernel.instruction_count)) {
    total += runs.back();
    if (instruction.opcode == TENON_OP_TASK || instruction.opcode == TENON_OP_LOOP)
      return std::nullopt;
    if (instruction.opcode == TENON_OP_IF) runs.push_back(runs.back());
    if (instruction.opcode == TENON_OP_END) runs.pop_back();
    if (instruction.opcode != TENON_OP_FOR) continue;
    const TenonInstruction& begin = kernel.instructions[kernel.operands[instruction.first_operand]];
    const TenonInstruction& end =
        kernel.instructions[kernel.operands[instruction.first_operand + 1]];
    if (begin.opcode != TENON_OP_CONSTANT || end.opcode != TENON_OP_CONSTANT) return std::nullopt;
    runs.push_back(runs.back() * static_cast<double>(end.immediate - begin.immediate) /
                   static_cast<double>(instruction.immediate));
  }
  return total;
}

// Whether the kernel takes about as long as its dispatch, however poor its code.
bool IsTiny(const TenonFunction& kernel) {
  return !kernel.is_subroutine &&
         InstructionsRun(kernel).value_or(kMaxTinyInstructions) < kMaxTinyInstructions;
}

// Such a kernel spends its time in the subroutine.
bool Calls(const TenonFunction& kernel) {
  return std::ranges::count(std::span(kernel.instructions, kernel.instruction_count), TENON_OP_CALL,
                            &TenonInstruction::opcode) > 0;
}

void EmitSubroutine(const TenonFunction& source, llvm::Module& module) {
  llvm::Function* function = Declare(source, module);
  llvm::IRBuilder<> builder(llvm::BasicBlock::Create(module.getContext(), "", function));
  Frame frame;
  for (llvm::Argument& argument : function->args()) {
    (argument.getType()->isPointerTy() ? frame.bindings : frame.arguments).push_back(&argument);
  }
  EmitBody(source, frame, builder);
}

Image::Kernel EmitKernel(const TenonFunction& source, const TenonModule& siblings,
                         llvm::Module& module) {
  llvm::Function* function = Declare(source, module);
  llvm::IRBuilder<> builder(llvm::BasicBlock::Create(module.getContext(), "", function));
  Image::Kernel kernel = {SymbolOf(source, module), static_cast<uint64_t>(source.binding_count)};
  Frame frame = {.task = function->getArg(1)};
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
    kernel.scratch_bytes += llvm::alignTo(bytes, kScratchAlignment);
    return builder.CreateConstGEP1_64(builder.getInt8Ty(), function->getArg(2), offset);
  };
  frame.subroutine = [&](int64_t position) -> llvm::Function* {
    if (position < 0 || position >= siblings.function_count) return nullptr;
    const TenonFunction& callee = *siblings.functions[position];
    return callee.is_subroutine ? Declare(callee, module) : nullptr;
  };
  EmitBody(source, frame, builder);
  if (IsTiny(source) || Calls(source)) function->addFnAttr(llvm::Attribute::Cold);
  return kernel;
}

}  // namespace

Image CompileToImage(const TenonHost& host, const Target& target, const TenonModule& module,
                     const std::string& library, const TenonCompileOutput& output) {
  const std::vector<Chunk> chunks = SplitIntoChunks(module, std::max(host.thread_count, 1));
  const bool with_listings = output.append_listing != nullptr;
  Image image = {target.extensions, std::vector<Image::Kernel>(module.function_count)};
  std::vector<GeneratedCode> parts(chunks.size());
  ParallelFor(host, std::ssize(chunks), [&](int64_t chunk) {
    Machine machine = target.machine;
    machine.optimizes =
        !std::ranges::all_of(chunks[chunk], [&](size_t i) { return IsTiny(*module.functions[i]); });
    parts[chunk] = GenerateCode(machine, with_listings, [&](llvm::Module& llvm_module) {
      llvm_module.setModuleIdentifier(library);
      for (const size_t i : chunks[chunk]) {
        if (module.functions[i]->is_subroutine) {
          EmitSubroutine(*module.functions[i], llvm_module);
        } else {
          image.kernels[i] = EmitKernel(*module.functions[i], module, llvm_module);
        }
      }
    });
  });

  for (GeneratedCode& part : parts) {
    image.objects.push_back(std::move(part.object));
    if (!with_listings) continue;
    output.append_listing(output.context, "ll", part.ir.data(), part.ir.size());
    output.append_listing(output.context, "s", part.assembly.data(), part.assembly.size());
  }
  return image;
}

void Compile(const TenonHost& host, const Target& target, const TenonModule& module,
             const TenonCompileOutput& output) {
  const std::string bytes = Serialize(CompileToImage(host, target, module, "tenon", output));
  output.append_code(output.context, bytes.data(), bytes.size());
}

}  // namespace tenon::plugin::cpu
