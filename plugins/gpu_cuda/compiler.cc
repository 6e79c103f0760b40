#include "gpu_cuda/compiler.h"

#include <algorithm>
#include <mutex>

#include "common/parallel_for.h"
#include "gpu_cuda/image.h"
#include "gpu_cuda/min_max_guard.h"
#include "gpu_cuda/tensor_cores.h"
#include "llvm-c/Target.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm_common/chunks.h"
#include "llvm_common/code_generator.h"
#include "llvm_common/emit_body.h"

namespace tenon::plugin::cuda {
namespace {

namespace intrinsic = llvm::Intrinsic;

constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;
constexpr int kMemoryAlignment = 16;
// A kernel's parameters may take 32,764 bytes.
constexpr int kMaxBindings = 4095;

// Up to 48 KiB may be declared with the kernel. A launch has to ask for any more.
int64_t DynamicSharedBytes(const TenonFunction& source) {
  return source.shared_bytes > 48 << 10 ? source.shared_bytes : 0;
}

// A task is a block, in a grid of one dimension.
class Block final : public GroupOps {
 public:
  Block(const TenonFunction& source, const Target& target, llvm::IRBuilder<>& builder)
      : source_(source), target_(target), builder_(builder) {}

  llvm::Value* Task() { return Register(intrinsic::nvvm_read_ptx_sreg_ctaid_x, INT32_MAX); }

  llvm::Value* Thread() override {
    return Register(intrinsic::nvvm_read_ptx_sreg_tid_x, source_.group_size);
  }

  llvm::Value* SharedMemory() override {
    if (shared_) return shared_;
    const bool is_dynamic = DynamicSharedBytes(source_) > 0;
    auto* type = llvm::ArrayType::get(builder_.getInt8Ty(),
                                      is_dynamic ? 0 : std::max<int64_t>(source_.shared_bytes, 1));
    shared_ = new llvm::GlobalVariable(
        *builder_.GetInsertBlock()->getModule(), type, /*isConstant=*/false,
        is_dynamic ? llvm::GlobalValue::ExternalLinkage : llvm::GlobalValue::InternalLinkage,
        is_dynamic ? nullptr : llvm::UndefValue::get(type), std::string("shared_") + source_.name,
        nullptr, llvm::GlobalValue::NotThreadLocal, kSharedSpace);
    shared_->setAlignment(llvm::Align(kMemoryAlignment));
    return shared_;
  }

  void Barrier() override {
#if LLVM_VERSION_MAJOR >= 21
    Call(intrinsic::nvvm_barrier_cta_sync_aligned_all, {builder_.getInt32(0)});
#else
    Call(intrinsic::nvvm_barrier0, {});
#endif
  }

  llvm::Value* Exchange(llvm::Value* value, llvm::Value* member) override {
    llvm::Value* whole_warp = builder_.getInt32(UINT32_MAX);
    llvm::Value* last_lane = builder_.getInt32(kWarpSize - 1);
    return Call(intrinsic::nvvm_shfl_sync_idx_i32, {whole_warp, value, member, last_lane});
  }

  llvm::SyncScope::ID AtomicScope() override {
    return builder_.getContext().getOrInsertSyncScopeID("device");
  }

  llvm::Value* MatrixOp(const TenonInstruction& instruction,
                        llvm::ArrayRef<llvm::Value*> operands) override {
    return EmitMatrixOp(builder_, target_, Thread(), instruction, operands);
  }

 private:
  llvm::CallInst* Call(intrinsic::ID id, llvm::ArrayRef<llvm::Value*> operands) {
    return builder_.CreateIntrinsic(id, llvm::ArrayRef<llvm::Type*>(), operands);
  }

  // With its range known, index arithmetic narrows to 32 bits.
  llvm::Value* Register(intrinsic::ID id, uint32_t bound) {
    llvm::CallInst* value = Call(id, {});
    llvm::MDBuilder metadata(builder_.getContext());
    value->setMetadata(llvm::LLVMContext::MD_range,
                       metadata.createRange(llvm::APInt(32, 0), llvm::APInt(32, bound)));
    return builder_.CreateZExt(value, builder_.getInt64Ty());
  }

  const TenonFunction& source_;
  const Target& target_;
  llvm::IRBuilder<>& builder_;
  llvm::GlobalVariable* shared_ = nullptr;
};

void CheckLimits(const TenonFunction& source, const Target& target) {
  const auto require = [&](int64_t value, int64_t least, int64_t most, const char* what) {
    if (value >= least && value <= most) return;
    throw Failure(TENON_INVALID_ARGUMENT, std::string("kernel ") + source.name + " has " +
                                              std::to_string(value) + " " + what +
                                              ", but a GPU allows from " + std::to_string(least) +
                                              " to " + std::to_string(most));
  };
  if (source.is_subroutine) {
    throw Failure(TENON_INVALID_ARGUMENT,
                  std::string(source.name) + " is a subroutine, and GPUs have none");
  }
  require(source.group_size, 1, kMaxGroupSize, "threads in a group");
  require(source.shared_bytes, 0, target.SharedBytes(), "bytes of shared memory");
  require(source.binding_count, 0, kMaxBindings, "bindings");
}

// LLVM has taken these as attributes since version 21, and as metadata under other names before.
void Annotate(llvm::Function& function, [[maybe_unused]] const char* attribute,
              [[maybe_unused]] const char* metadata, int value) {
#if LLVM_VERSION_MAJOR >= 21
  function.addFnAttr(attribute, std::to_string(value));
#else
  llvm::LLVMContext& context = function.getContext();
  llvm::Metadata* annotation[] = {
      llvm::ValueAsMetadata::get(&function), llvm::MDString::get(context, metadata),
      llvm::ValueAsMetadata::get(llvm::ConstantInt::get(llvm::Type::getInt32Ty(context), value))};
  function.getParent()
      ->getOrInsertNamedMetadata("nvvm.annotations")
      ->addOperand(llvm::MDNode::get(context, annotation));
#endif
}

// Whether tensor cores get all their operands by copies ahead. Such a kernel needs few registers
// beside its totals.
bool OnlyCopiesToTensorCores(const TenonFunction& source) {
  bool has_loaded = false;
  bool multiplies = false;
  for (const TenonInstruction& each : std::span(source.instructions, source.instruction_count)) {
    has_loaded = has_loaded || each.opcode == TENON_OP_LOAD || each.opcode == TENON_OP_GATHER;
    if (each.opcode != TENON_OP_MATRIX_MULTIPLY) continue;
    if (has_loaded) return false;
    multiplies = true;
  }
  return multiplies;
}

// The assembler uses no more registers than a block of this size can have. Left to itself it would
// also spill to fit more blocks, which is a poor trade in the long kernels that share memory.
// Tensor cores do need a second block, which feeds them while the first waits at a barrier.
void SetLaunchBounds(llvm::Function& function, const TenonFunction& source) {
  Annotate(function, "nvvm.reqntid", "reqntidx", source.group_size);
  if (source.shared_bytes == 0) return;
  const bool wants_two = source.group_size <= 256 && OnlyCopiesToTensorCores(source);
  Annotate(function, "nvvm.minctasm", "minctasm", wants_two ? 2 : 1);
}

void EmitKernel(const TenonFunction& source, const Target& target, llvm::Module& module) {
  CheckLimits(source, target);
  llvm::LLVMContext& context = module.getContext();
  const std::vector<llvm::Type*> parameters(source.binding_count,
                                            llvm::PointerType::get(context, kGlobalSpace));
  auto* function = llvm::Function::Create(
      llvm::FunctionType::get(llvm::Type::getVoidTy(context), parameters, false),
      llvm::Function::ExternalLinkage, SymbolOf(source.name), module);
  function->setCallingConv(llvm::CallingConv::PTX_Kernel);
  function->setDoesNotThrow();
  function->setConvergent();
  SetLaunchBounds(*function, source);

  // No binding is `noalias`, which would let LLVM move its accesses across a barrier.
  const std::vector<bool> written = WrittenBindings(source);
  std::vector<llvm::AttributeSet> attributes;
  for (const bool is_written : written) {
    llvm::AttrBuilder each(context);
    each.addAlignmentAttr(kMemoryAlignment);
    if (!is_written) each.addAttribute(llvm::Attribute::ReadOnly);
    attributes.push_back(llvm::AttributeSet::get(context, each));
  }
  function->setAttributes(
      llvm::AttributeList::get(context, function->getAttributes().getFnAttrs(), {}, attributes));

  llvm::IRBuilder<> builder(llvm::BasicBlock::Create(context, "", function));
  Block block(source, target, builder);
  Frame frame = {.task = block.Task(), .group = &block};
  for (llvm::Argument& binding : function->args()) frame.bindings.push_back(&binding);
  EmitBody(source, frame, builder);
}

// LLVM's defaults for this target are IEEE's: rounded division and roots, subnormals, and `.rn` on
// each sum and product, which keeps the assembler from contracting them.
Machine MachineFor(const Target& target) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    ThrowOnFatalLlvmErrors();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  return {.triple = "nvptx64-nvidia-cuda",
          .cpu = target.name(),
          .features = "+ptx" + std::to_string(target.ptx_version),
          .runs_assembly = true};
}

// Only the first part keeps its header, so that the listing is one module that ptxas accepts.
void AppendListings(const std::vector<GeneratedCode>& parts, const TenonCompileOutput& output) {
  for (const GeneratedCode& part : parts) {
    std::string_view ptx = part.object;
    if (&part != parts.data()) ptx.remove_prefix(ptx.find('\n', ptx.find(".address_size")));
    output.append_listing(output.context, "ll", part.ir.data(), part.ir.size());
    output.append_listing(output.context, "ptx", ptx.data(), ptx.size());
  }
}

}  // namespace

void Compile(const TenonHost& host, const Target& target, const TenonModule& module,
             const TenonCompileOutput& output) {
  const Machine machine = MachineFor(target);
  const std::vector<Chunk> chunks =
      SplitIntoChunks(module, AllFunctionsOf(module), std::max(host.thread_count, 1));
  const bool with_listings = output.append_listing != nullptr;
  Image image = {static_cast<uint64_t>(target.capability),
                 std::vector<Image::Kernel>(module.function_count)};
  std::vector<GeneratedCode> parts(chunks.size());
  ParallelFor(host, std::ssize(chunks), [&](int64_t chunk) {
    parts[chunk] = GenerateCode(machine, with_listings, [&](llvm::Module& llvm_module) {
      for (const size_t i : chunks[chunk]) {
        const TenonFunction& source = *module.functions[i];
        EmitKernel(source, target, llvm_module);
        image.kernels[i] = {source.name, static_cast<uint64_t>(chunk),
                            static_cast<uint64_t>(source.binding_count),
                            static_cast<uint64_t>(source.group_size),
                            static_cast<uint64_t>(DynamicSharedBytes(source))};
      }
    });
    parts[chunk].object = GuardMinimaAndMaxima(parts[chunk].object);
  });

  if (with_listings) AppendListings(parts, output);
  for (GeneratedCode& part : parts) image.parts.push_back(std::move(part.object));
  Writer write(Image::kMagic);
  write(image);
  output.append_code(output.context, write.bytes().data(), write.bytes().size());
}

}  // namespace tenon::plugin::cuda
