#include "llvm_common/code_generator.h"

#include <memory>

#include "common/failure.h"
#include "llvm-c/Core.h"
#include "llvm-c/ErrorHandling.h"
#include "llvm-c/Target.h"
#include "llvm-c/TargetMachine.h"
#include "llvm/Analysis/TypeBasedAliasAnalysis.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Transforms/Scalar.h"

// Targets are driven through LLVM's C interface, which stays the same from version to version.

namespace tenon::plugin {
namespace {

struct FatalLlvmError : Failure {
  explicit FatalLlvmError(const std::string& cause) : Failure(TENON_INTERNAL, "LLVM: " + cause) {}
};

std::string TakeMessage(char* message) {
  std::string text = message;
  LLVMDisposeMessage(message);
  return text;
}

LLVMTargetMachineRef CreateMachine(const Machine& machine) {
  LLVMTargetRef target = nullptr;
  char* error = nullptr;
  if (LLVMGetTargetFromTriple(machine.triple.c_str(), &target, &error)) {
    throw Failure(TENON_UNIMPLEMENTED, TakeMessage(error));
  }
  return LLVMCreateTargetMachine(target, machine.triple.c_str(), machine.cpu.c_str(),
                                 machine.features.c_str(), LLVMCodeGenLevelDefault, LLVMRelocPIC,
                                 LLVMCodeModelSmall);
}

// Scratch memory is an array; a variable is not.
bool HasStackScratch(const llvm::Function& function) {
  return llvm::any_of(function.getEntryBlock(), [](const llvm::Instruction& instruction) {
    const auto* alloca = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
    return alloca && alloca->getAllocatedType()->isArrayTy();
  });
}

class Compilation {
 public:
  explicit Compilation(const Machine& machine)
      : machine_(CreateMachine(machine), LLVMDisposeTargetMachine),
        runs_assembly_(machine.runs_assembly),
        module_("tenon", context_) {
    context_.setDiscardValueNames(true);
    LLVMContextSetDiagnosticHandler(llvm::wrap(&context_), KeepError, &error_);
    LLVMSetTarget(llvm::wrap(&module_), machine.triple.c_str());
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine_.get());
    LLVMSetModuleDataLayout(llvm::wrap(&module_), layout);
    LLVMDisposeTargetData(layout);
  }

  GeneratedCode Run(bool with_listings, const std::function<void(llvm::Module&)>& emit) {
    emit(module_);
    Verify();
    MoveStackToRegisters();
    GeneratedCode code;
    if (with_listings) code.ir = TakeMessage(LLVMPrintModuleToString(llvm::wrap(&module_)));
    if (with_listings && !runs_assembly_) {
      // Code generation rewrites the module. The context frees this copy.
      code.assembly = Emit(LLVMCloneModule(llvm::wrap(&module_)), LLVMAssemblyFile);
    }
    code.object = Emit(llvm::wrap(&module_), runs_assembly_ ? LLVMAssemblyFile : LLVMObjectFile);
    return code;
  }

 private:
  static void KeepError(LLVMDiagnosticInfoRef diagnostic, void* error) {
    if (LLVMGetDiagInfoSeverity(diagnostic) != LLVMDSError) return;
    *static_cast<std::string*>(error) = TakeMessage(LLVMGetDiagInfoDescription(diagnostic));
  }

  void Verify() {
    std::string problems;
    llvm::raw_string_ostream stream(problems);
    if (llvm::verifyModule(module_, &stream)) {
      throw Failure(TENON_INVALID_ARGUMENT, "malformed kernel: " + problems);
    }
  }

  void MoveStackToRegisters() {
    llvm::legacy::FunctionPassManager promote(&module_);
    promote.add(llvm::createSROAPass());
    llvm::legacy::FunctionPassManager forward_stores(&module_);
    forward_stores.add(llvm::createTypeBasedAAWrapperPass());
    forward_stores.add(llvm::createEarlyCSEPass(/*UseMemorySSA=*/true));
    promote.doInitialization();
    forward_stores.doInitialization();
    for (llvm::Function& function : module_) {
      if (function.empty() || !llvm::isa<llvm::AllocaInst>(function.front().front())) continue;
      const bool has_scratch = HasStackScratch(function);
      promote.run(function);
      if (!has_scratch) continue;
      // Code generation would crash on what a fault in SROA leaves.
      if (llvm::verifyFunction(function))
        throw Failure(TENON_INTERNAL, "LLVM: SROA broke a kernel");
      forward_stores.run(function);
    }
  }

  std::string Emit(LLVMModuleRef module, LLVMCodeGenFileType kind) {
    LLVMMemoryBufferRef buffer = nullptr;
    char* error = nullptr;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine_.get(), module, kind, &error, &buffer)) {
      error_ = TakeMessage(error);
    }
    std::string bytes;
    if (buffer) bytes.assign(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
    if (!error_.empty()) throw Failure(TENON_INTERNAL, "LLVM: " + error_);
    return bytes;
  }

  std::unique_ptr<LLVMOpaqueTargetMachine, void (*)(LLVMTargetMachineRef)> machine_;
  bool runs_assembly_;
  std::string error_;
  llvm::LLVMContext context_;
  llvm::Module module_;
};

}  // namespace

void ThrowOnFatalLlvmErrors() {
  LLVMInstallFatalErrorHandler([](const char* cause) { throw FatalLlvmError(cause); });
}

GeneratedCode GenerateCode(const Machine& machine, bool with_listings,
                           const std::function<void(llvm::Module&)>& emit) {
  auto compilation = std::make_unique<Compilation>(machine);
  try {
    return compilation->Run(with_listings, emit);
  } catch (const FatalLlvmError&) {
    // LLVM does not clean up as it is unwound, so its objects are not safe to destroy.
    [[maybe_unused]] const Compilation* leaked = compilation.release();
    throw;
  }
}

}  // namespace tenon::plugin
