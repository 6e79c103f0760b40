#include "llvm_common/code_generator.h"

#include <memory>
#include <mutex>
#include <utility>

#include "common/failure.h"
#include "llvm-c/Core.h"
#include "llvm-c/ErrorHandling.h"
#include "llvm-c/Target.h"
#include "llvm-c/TargetMachine.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Analysis/TypeBasedAliasAnalysis.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Scalar.h"

// Targets are driven through LLVM's C interface where it suffices, since that stays the same from
// version to version.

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
                                 machine.features.c_str(),
                                 machine.optimizes ? LLVMCodeGenLevelDefault : LLVMCodeGenLevelNone,
                                 LLVMRelocPIC, LLVMCodeModelSmall);
}

// A target machine and its passes. They take as long to set up as a small kernel to compile, and
// serve one compilation at a time.
class Pipeline {
 public:
  explicit Pipeline(const Machine& kind)
      : kind_(kind), machine_(CreateMachine(kind), LLVMDisposeTargetMachine) {
    if (kind.runs_assembly) return;
    auto& machine = *reinterpret_cast<llvm::TargetMachine*>(machine_.get());
    if (machine.addPassesToEmitFile(passes_, stream_, nullptr, llvm::CodeGenFileType::ObjectFile)) {
      throw Failure(TENON_UNIMPLEMENTED, "LLVM cannot make object files for " + kind.triple);
    }
  }

  const Machine& kind() const { return kind_; }
  LLVMTargetMachineRef machine() const { return machine_.get(); }

  std::string EmitObject(llvm::Module& module) {
    object_.clear();
    passes_.run(module);
    return std::string(object_);
  }

 private:
  const Machine kind_;
  const std::unique_ptr<LLVMOpaqueTargetMachine, void (*)(LLVMTargetMachineRef)> machine_;
  llvm::SmallString<0> object_;
  llvm::raw_svector_ostream stream_{object_};
  llvm::legacy::PassManager passes_;
};

class SparePipelines {
 public:
  std::unique_ptr<Pipeline> Take(const Machine& kind) {
    std::unique_lock lock(mutex_);
    const auto found =
        llvm::find_if(spare_, [&](const auto& each) { return each->kind() == kind; });
    if (found == spare_.end()) {
      lock.unlock();
      return std::make_unique<Pipeline>(kind);
    }
    std::unique_ptr<Pipeline> taken = std::move(*found);
    spare_.erase(found);
    return taken;
  }

  void Return(std::unique_ptr<Pipeline> used) {
    const std::scoped_lock lock(mutex_);
    if (spare_.size() == kMaxSpare) spare_.erase(spare_.begin());
    spare_.push_back(std::move(used));
  }

 private:
  static constexpr size_t kMaxSpare = 16;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Pipeline>> spare_;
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
  explicit Compilation(std::unique_ptr<Pipeline> pipeline)
      : pipeline_(std::move(pipeline)), module_("tenon", context_) {
    context_.setDiscardValueNames(true);
    LLVMContextSetDiagnosticHandler(llvm::wrap(&context_), KeepError, &error_);
    LLVMSetTarget(llvm::wrap(&module_), pipeline_->kind().triple.c_str());
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(pipeline_->machine());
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
    if (pipeline_->kind().runs_assembly) {
      code.object = EmitAssembly(llvm::wrap(&module_));
    } else {
      // Code generation rewrites the module. The context frees this copy.
      if (with_listings) code.assembly = EmitAssembly(LLVMCloneModule(llvm::wrap(&module_)));
      code.object = pipeline_->EmitObject(module_);
    }
    if (!error_.empty()) throw Failure(TENON_INTERNAL, "LLVM: " + error_);
    return code;
  }

  std::unique_ptr<Pipeline> ReleasePipeline() { return std::move(pipeline_); }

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
      // The quick instruction selector would fold such a load into a blend, which reads 16 bytes.
      for (llvm::Instruction& instruction : llvm::instructions(function)) {
        auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction);
        if (load && load->getType()->isFloatingPointTy()) load->setVolatile(true);
      }
    }
  }

  std::string EmitAssembly(LLVMModuleRef module) {
    LLVMMemoryBufferRef buffer = nullptr;
    char* error = nullptr;
    if (LLVMTargetMachineEmitToMemoryBuffer(pipeline_->machine(), module, LLVMAssemblyFile, &error,
                                            &buffer)) {
      error_ = TakeMessage(error);
    }
    std::string bytes;
    if (buffer) bytes.assign(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
    return bytes;
  }

  std::unique_ptr<Pipeline> pipeline_;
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
  static SparePipelines& spare =
      *new SparePipelines;  // Threads may compile while the process ends.
  auto compilation = std::make_unique<Compilation>(spare.Take(machine));
  try {
    GeneratedCode code = compilation->Run(with_listings, emit);
    // Passes may hold on to parts of the module until that is gone.
    std::unique_ptr<Pipeline> used = compilation->ReleasePipeline();
    compilation.reset();
    spare.Return(std::move(used));
    return code;
  } catch (const FatalLlvmError&) {
    // LLVM does not clean up as it is unwound, so its objects are not safe to destroy.
    [[maybe_unused]] const Compilation* leaked = compilation.release();
    throw;
  }
}

}  // namespace tenon::plugin
