#include "cpu/standalone/library.h"

#include <algorithm>
#include <deque>
#include <span>

#include "common/failure.h"
#include "cpu/compiler.h"
#include "cpu/standalone/embedded.h"
#include "cpu/standalone/header.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Object/ArchiveWriter.h"

TENON_EMBED(kPoolObject, OBJECTS "/shared_pool.o");
TENON_EMBED(kWalkerObject, OBJECTS "/run.o");

namespace tenon::plugin::cpu {
namespace {

// An executable's code must reach all its data with offsets of 32 bits.
constexpr uint64_t kMaxConstantBytes = uint64_t{1536} << 20;

std::span<const TenonStep> StepsOf(const TenonStandaloneProgram& program) {
  return {program.steps, program.steps + program.steps->span};
}

ScratchLayout LayOutScratch(const TenonStandaloneProgram& program, const ObjectFiles& files) {
  ScratchLayout layout = {};
  uint64_t most_bindings = 1;  // So that there is always something to allocate.
  uint64_t most_scratch = 0;
  for (const TenonStep& step : StepsOf(program)) {
    if (step.kind != TENON_STEP_DISPATCH) continue;
    const uint64_t bytes = files.kernels[step.kernel].scratch_bytes;
    most_bindings = std::max<uint64_t>(most_bindings, step.operand_count);
    most_scratch = std::max(most_scratch, bytes);
    if (step.count > 1) layout.bytes_per_thread = std::max(layout.bytes_per_thread, bytes);
  }
  const auto aligned = [](uint64_t bytes) {
    return llvm::alignTo(bytes, uint64_t{kScratchAlignment});
  };
  layout.slots = aligned(program.arena_bytes);
  layout.bindings = layout.slots + aligned(program.slot_count * sizeof(TenonBinding));
  layout.tasks = layout.bindings + aligned(most_bindings * sizeof(void*));
  // A kernel of one task has the memory of all threads, and the rest of what it needs.
  layout.fixed_bytes = layout.tasks + most_scratch - layout.bytes_per_thread;
  return layout;
}

// Emits the Program of runtime.h, and the function that hands it to the walker.
class EntryEmitter {
 public:
  EntryEmitter(const TenonStandaloneProgram& program, llvm::Module& module)
      : program_(program), module_(module), builder_(module.getContext()) {}

  void Emit(const ObjectFiles& files, const ScratchLayout& scratch) {
    const ProgramSizes sizes = {program_.slot_count, program_.parameter_count,
                                program_.result_count, scratch};
    const std::string extensions = " " + llvm::join(files.extensions, " ") + " ";
    const auto steps = StepsOf(program_);
    llvm::GlobalVariable* cpu_is_checked = Global(builder_.getInt32(0));
    cpu_is_checked->setConstant(false);
    EmitRun(Pointers(
        {Bytes(&sizes, 1), Alignments(), Bytes(program_.slots, program_.slot_count),
         Bytes(steps.data(), steps.size()), Bytes(program_.operands, program_.operand_count),
         Bytes(static_cast<const char*>(program_.constants), program_.constant_bytes),
         Kernels(files), Bytes(extensions.c_str(), extensions.size() + 1), cpu_is_checked}));
  }

 private:
  llvm::GlobalVariable* Global(llvm::Constant* value) {
    auto* global = new llvm::GlobalVariable(module_, value->getType(), /*isConstant=*/true,
                                            llvm::GlobalValue::PrivateLinkage, value);
    global->setAlignment(llvm::Align(kScratchAlignment));
    return global;
  }

  // The target has this machine's architecture, and so its layout of structs.
  template <typename T>
  llvm::Constant* Bytes(const T* items, size_t count) {
    static_assert(std::has_unique_object_representations_v<T>, "padding would vary between runs");
    const llvm::StringRef bytes(reinterpret_cast<const char*>(items), count * sizeof(T));
    return Global(llvm::ConstantDataArray::getRaw(bytes, bytes.size(), builder_.getInt8Ty()));
  }

  llvm::Constant* Pointers(llvm::ArrayRef<llvm::Constant*> pointers) {
    auto* type = llvm::ArrayType::get(builder_.getPtrTy(), pointers.size());
    return Global(llvm::ConstantArray::get(type, pointers));
  }

  llvm::Constant* Alignments() {
    std::vector<uint64_t> alignments;
    for (const TenonStandalonePort& port :
         std::span(program_.ports, program_.parameter_count + program_.result_count)) {
      alignments.push_back(port.bytes > 0 ? port.alignment : 0);
    }
    return Bytes(alignments.data(), alignments.size());
  }

  llvm::Constant* Kernels(const ObjectFiles& files) {
    std::vector<llvm::Constant*> kernels(files.kernels.size(),
                                         llvm::ConstantPointerNull::get(builder_.getPtrTy()));
    for (size_t i = 0; i < kernels.size(); ++i) {
      const std::string& symbol = files.kernels[i].symbol;
      if (!symbol.empty()) kernels[i] = Declare(symbol, builder_.getVoidTy(), {});
    }
    return Pointers(kernels);
  }

  llvm::Function* Declare(const llvm::Twine& symbol, llvm::Type* result,
                          llvm::ArrayRef<llvm::Type*> parameters) {
    return llvm::Function::Create(llvm::FunctionType::get(result, parameters, false),
                                  llvm::Function::ExternalLinkage, symbol, module_);
  }

  void EmitRun(llvm::Constant* tables) {
    llvm::Type* pointer = builder_.getPtrTy();
    std::vector<llvm::Type*> types = {pointer, pointer, pointer, builder_.getInt64Ty(), pointer};
    llvm::Function* run = Declare(llvm::Twine(program_.name) + "_run", pointer, types);
    types.push_back(pointer);
    llvm::Function* walker = Declare(TENON_WALKER, pointer, types);
    builder_.SetInsertPoint(llvm::BasicBlock::Create(module_.getContext(), "", run));
    std::vector<llvm::Value*> arguments;
    for (llvm::Argument& argument : run->args()) arguments.push_back(&argument);
    arguments.push_back(tables);
    builder_.CreateRet(builder_.CreateCall(walker, arguments));
  }

  const TenonStandaloneProgram& program_;
  llvm::Module& module_;
  llvm::IRBuilder<> builder_;
};

std::unique_ptr<llvm::MemoryBuffer> Archive(const std::string& name, const std::string& entry,
                                            const std::vector<std::string>& kernels) {
  std::deque<std::string> names;  // Members only refer to them.
  std::vector<llvm::NewArchiveMember> members;
  const auto add = [&](const std::string& member, llvm::StringRef object) {
    members.emplace_back(llvm::MemoryBufferRef(object, names.emplace_back(member + ".o")));
  };
  add(name + ".run", entry);
  for (size_t i = 0; i < kernels.size(); ++i) add(name + "." + std::to_string(i), kernels[i]);
  add("tenon_walker", kWalkerObject);
  add("tenon_pool", kPoolObject);
  auto archive = llvm::writeArchiveToBuffer(members, llvm::SymtabWritingMode::NormalSymtab,
                                            llvm::object::Archive::K_GNU, /*Deterministic=*/true,
                                            /*Thin=*/false);
  if (!archive) throw Failure(TENON_INTERNAL, "LLVM: " + llvm::toString(archive.takeError()));
  return std::move(*archive);
}

}  // namespace

void CompileLibrary(const TenonHost& host, const Processor& target,
                    const TenonStandaloneProgram& program, const TenonCompileOutput& library,
                    const TenonCompileOutput& header) {
  if (program.constant_bytes > kMaxConstantBytes) {
    throw Failure(TENON_RESOURCE_EXHAUSTED,
                  "the program has " + std::to_string(program.constant_bytes) +
                      " bytes of constants, but a library can hold " +
                      std::to_string(kMaxConstantBytes) + "; pass them as arguments");
  }
  const std::string name = program.name;
  const ObjectFiles files = CompileToObjects(host, target, *program.module, name, library);
  const ScratchLayout scratch = LayOutScratch(program, files);
  // The entry runs before the CPU is checked, so it is compiled for any.
  const GeneratedCode entry = GenerateCode(
      {.triple = target.machine.triple}, /*with_listings=*/false,
      [&](llvm::Module& module) { EntryEmitter(program, module).Emit(files, scratch); });
  const auto archive = Archive(name, entry.object, files.objects);
  library.append_code(library.context, archive->getBufferStart(), archive->getBufferSize());
  const std::string text = WriteHeader(program, target.machine.cpu, scratch);
  header.append_code(header.context, text.data(), text.size());
}

}  // namespace tenon::plugin::cpu
