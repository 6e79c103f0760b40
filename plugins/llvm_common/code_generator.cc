#include "llvm_common/code_generator.h"

#include <memory>
#include <mutex>
#include <utility>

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
#include "llvm/Support/CommandLine.h"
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

using TargetMachine = std::unique_ptr<LLVMOpaqueTargetMachine, void (*)(LLVMTargetMachineRef)>;

// A target machine takes as long to set up as a small kernel to compile, and serves one compilation
// at a time.
class SpareMachines {
 public:
  TargetMachine Take(const Machine& machine) {
    const std::scoped_lock lock(mutex_);
    if (spare_.empty() || machine != kind_)
      return {CreateMachine(machine), LLVMDisposeTargetMachine};
    TargetMachine taken = std::move(spare_.back());
    spare_.pop_back();
    return taken;
  }

  void Return(const Machine& machine, TargetMachine used) {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(kind_, machine) != machine) spare_.clear();
    spare_.push_back(std::move(used));
  }

 private:
  std::mutex mutex_;
  Machine kind_;
  std::vector<TargetMachine> spare_;
};

// Scratch memory is an array; a variable is not.
bool HasStackScratch(const llvm::Function& function) {
  return llvm::any_of(function.getEntryBlock(), [](const llvm::Instruction& instruction) {
    const auto* alloca = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
    return alloca && alloca->getAllocatedType()->isArrayTy();
  });
}

class Compilation {
 public:
  Compilation(const Machine& machine, TargetMachine target_machine)
      : machine_(std::move(target_machine)),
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
    SpareColdFunctions();
    GeneratedCode code;
    if (with_listings) code.ir = TakeMessage(LLVMPrintModuleToString(llvm::wrap(&module_)));
    if (with_listings && !runs_assembly_) {
      // Code generation rewrites the module. The context frees this copy.
      code.assembly = Emit(LLVMCloneModule(llvm::wrap(&module_)), LLVMAssemblyFile);
    }
    code.object = Emit(llvm::wrap(&module_), runs_assembly_ ? LLVMAssemblyFile : LLVMObjectFile);
    return code;
  }

  TargetMachine ReleaseMachine() { return std::move(machine_); }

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

  // This comes after the passes above, which would skip them.
  void SpareColdFunctions() {
    for (llvm::Function& function : module_) {
      if (!function.hasFnAttribute(llvm::Attribute::Cold)) continue;
      function.addFnAttr(llvm::Attribute::NoInline);
      function.addFnAttr(llvm::Attribute::OptimizeNone);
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

  TargetMachine machine_;
  bool runs_assembly_;
  std::string error_;
  llvm::LLVMContext context_;
  llvm::Module module_;
};

}  // namespace

void ThrowOnFatalLlvmErrors() {
  LLVMInstallFatalErrorHandler([](const char* cause) { throw FatalLlvmError(cause); });
}

void SetLlvmOptions(std::initializer_list<std::pair<const char*, const char*>> options) {
  auto& known = llvm::cl::getRegisteredOptions();
  for (const auto& [name, value] : options) {
    if (llvm::cl::Option* option = known.lookup(name)) option->addOccurrence(0, name, value);
  }
}

GeneratedCode GenerateCode(const Machine& machine, bool with_listings,
                           const std::function<void(llvm::Module&)>& emit) {
  static SpareMachines& spare = *new SpareMachines;  // Threads may compile while the process ends.
  auto compilation = std::make_unique<Compilation>(machine, spare.Take(machine));
  try {
    GeneratedCode code = compilation->Run(with_listings, emit);
    spare.Return(machine, compilation->ReleaseMachine());
    return code;
  } catch (const FatalLlvmError&) {
    // LLVM does not clean up as it is unwound, so its objects are not safe to destroy.
    [[maybe_unused]] const Compilation* leaked = compilation.release();
    throw;
  }
}

}  // namespace tenon::plugin
