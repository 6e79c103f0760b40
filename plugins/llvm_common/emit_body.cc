#include "llvm_common/emit_body.h"

#include <string>

#include "common/failure.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm_common/float_remainder.h"
#include "llvm_common/memory_access.h"

namespace tenon::plugin {
namespace {

using llvm::BasicBlock;
using llvm::CmpInst;
using llvm::Instruction;
using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

bool IsFloat(int type) {
  return type == TENON_TYPE_F16 || type == TENON_TYPE_BF16 || type == TENON_TYPE_F32 ||
         type == TENON_TYPE_F64;
}
bool IsSigned(int type) { return type >= TENON_TYPE_I8 && type <= TENON_TYPE_I64; }

template <typename T>
T ByType(int type, T if_float, T if_signed, T if_unsigned) {
  return IsFloat(type) ? if_float : IsSigned(type) ? if_signed : if_unsigned;
}

class BodyEmitter {
 public:
  BodyEmitter(const TenonFunction& function, const Frame& frame, llvm::IRBuilder<>& builder)
      : function_(function), frame_(frame), builder_(builder) {}

  void Run() {
    values_.reserve(function_.instruction_count);
    while (values_.size() < function_.instruction_count) {
      current_ = function_.instructions[values_.size()];
      values_.push_back(Emit());
    }
    if (!blocks_.empty()) Fail("a block has no END");
    builder_.CreateRetVoid();
  }

 private:
  struct OpenBlock {
    BasicBlock* exit;
    BasicBlock* head = nullptr;        // Of a FOR or LOOP.
    llvm::PHINode* counter = nullptr;  // Of a FOR, as are the next two.
    Value* end = nullptr;
    int64_t step = 0;
  };

  [[noreturn]] void Fail(const std::string& cause) const {
    throw Failure(TENON_INVALID_ARGUMENT, "instruction " + std::to_string(values_.size()) + " of " +
                                              function_.name + ": " + cause);
  }

  int32_t PositionOf(int operand) const {
    if (operand >= current_.operand_count) Fail("too few operands");
    const int32_t position = function_.operands[current_.first_operand + operand];
    if (position < 0 || position >= values_.size() || !values_[position]) {
      Fail("an operand is not an earlier value");
    }
    return position;
  }
  Value* Operand(int operand) const { return values_[PositionOf(operand)]; }
  Value* OptionalOperand(int operand) const {
    return operand < current_.operand_count ? Operand(operand) : nullptr;
  }
  int OperandType(int operand) const { return function_.instructions[PositionOf(operand)].type; }

  Value* Numbered(const std::vector<Value*>& values) const {
    if (current_.immediate < 0 || current_.immediate >= values.size()) Fail("no such argument");
    return values[current_.immediate];
  }

  llvm::Type* ElementType() const {
    switch (current_.type) {
      case TENON_TYPE_BOOL:
        return builder_.getInt1Ty();
      case TENON_TYPE_I8:
      case TENON_TYPE_U8:
        return builder_.getInt8Ty();
      case TENON_TYPE_I16:
      case TENON_TYPE_U16:
        return builder_.getInt16Ty();
      case TENON_TYPE_I32:
      case TENON_TYPE_U32:
        return builder_.getInt32Ty();
      case TENON_TYPE_I64:
      case TENON_TYPE_U64:
        return builder_.getInt64Ty();
      case TENON_TYPE_F16:
        return builder_.getHalfTy();
      case TENON_TYPE_BF16:
        return builder_.getBFloatTy();
      case TENON_TYPE_F32:
        return builder_.getFloatTy();
      case TENON_TYPE_F64:
        return builder_.getDoubleTy();
      default:
        Fail("kernels have no type " + std::to_string(current_.type));
    }
  }
  llvm::Type* ResultType() const {
    if (current_.lanes == 0) Fail("a value has no lanes");
    if (current_.lanes == 1) return ElementType();
    return llvm::FixedVectorType::get(ElementType(), current_.lanes);
  }

  Value* Emit() {
    switch (current_.opcode) {
      case TENON_OP_CONSTANT:
        return Constant();
      case TENON_OP_TASK:
        return frame_.task;
      case TENON_OP_ARGUMENT:
        return Numbered(frame_.arguments);
      case TENON_OP_RAMP:
        return Ramp();
      case TENON_OP_SPLAT:
        return builder_.CreateVectorSplat(current_.lanes, Operand(0));
      case TENON_OP_SHUFFLE:
        return Shuffle();
      case TENON_OP_BINDING:
        return Numbered(frame_.bindings);
      case TENON_OP_SCRATCH:
        return frame_.scratch ? frame_.scratch(current_.immediate) : nullptr;
      case TENON_OP_LOAD:
        return Access().Load(current_.immediate, OptionalOperand(2));
      case TENON_OP_GATHER:
        return Access().Gather(Operand(2), OptionalOperand(3));
      case TENON_OP_POLL:
        return builder_.CreateLoad(ResultType(), Operand(0), /*isVolatile=*/true);
      case TENON_OP_DOT:
        return Dot();
      case TENON_OP_VARIABLE:
        return Variable();
      case TENON_OP_GET:
        return builder_.CreateLoad(ResultType(), Operand(0));
      case TENON_OP_FOR:
        return For();
      case TENON_OP_STORE:
        Access().Store(current_.immediate, Operand(2));
        break;
      case TENON_OP_PREFETCH:
        Prefetch();
        break;
      case TENON_OP_SET:
        builder_.CreateStore(Operand(1), Operand(0));
        break;
      case TENON_OP_LOOP:
        Loop();
        break;
      case TENON_OP_BREAK:
        Break();
        break;
      case TENON_OP_IF:
        If(Operand(0));
        break;
      case TENON_OP_END:
        End();
        break;
      case TENON_OP_CALL:
        Call();
        break;
      default:
        return current_.opcode >= TENON_OP_THREAD && frame_.group ? GroupOp() : Arithmetic();
    }
    return nullptr;
  }

  Value* GroupOp() {
    constexpr auto kRelaxed = llvm::AtomicOrdering::Monotonic;
    GroupOps& group = *frame_.group;
    switch (current_.opcode) {
      case TENON_OP_THREAD:
        return group.Thread();
      case TENON_OP_SHARED:
        if (current_.immediate < 0 || current_.immediate > function_.shared_bytes) {
          Fail("the offset is outside the kernel's shared memory");
        }
        return builder_.CreateConstGEP1_64(builder_.getInt8Ty(), group.SharedMemory(),
                                           current_.immediate);
      case TENON_OP_BARRIER:
        group.Barrier();
        return nullptr;
      case TENON_OP_EXCHANGE:
        return group.Exchange(Operand(0), Operand(1));
      case TENON_OP_ATOMIC:
        builder_.CreateAtomicRMW(AtomicOperation(), AddressOf(Operand(2)->getType()), Operand(2),
                                 {}, kRelaxed, group.AtomicScope());
        return nullptr;
      case TENON_OP_COMPARE_EXCHANGE:
        return builder_.CreateExtractValue(
            builder_.CreateAtomicCmpXchg(Address(), Operand(2), Operand(3), {}, kRelaxed, kRelaxed,
                                         group.AtomicScope()),
            0);
      case TENON_OP_BATCH_COPIES:
      case TENON_OP_AWAIT_COPIES:
        return MatrixOp(0);
      case TENON_OP_MATRIX_MULTIPLY:
        return MatrixOp(3);
      case TENON_OP_MATRIX_LOAD_LEFT:
      case TENON_OP_MATRIX_LOAD_RIGHT:
      case TENON_OP_MATRIX_STORE:
        return MatrixOp(4);
      case TENON_OP_COPY_AHEAD:
        return MatrixOp(5);
      default:
        Fail("unknown opcode " + std::to_string(current_.opcode));
    }
  }

  Value* MatrixOp(int operand_count) {
    llvm::SmallVector<Value*> operands;
    for (int i = 0; i < operand_count; ++i) operands.push_back(Operand(i));
    return frame_.group->MatrixOp(current_, operands);
  }

  llvm::AtomicRMWInst::BinOp AtomicOperation() const {
    using A = llvm::AtomicRMWInst;
    const int type = OperandType(2);
    switch (current_.immediate) {
      case TENON_OP_ADD:
        return ByType(type, A::FAdd, A::Add, A::Add);
      case TENON_OP_MIN:
        return IsSigned(type) ? A::Min : A::UMin;
      case TENON_OP_MAX:
        return IsSigned(type) ? A::Max : A::UMax;
      case TENON_OP_AND:
        return A::And;
      case TENON_OP_OR:
        return A::Or;
      case TENON_OP_XOR:
        return A::Xor;
      default:
        Fail("no atomic has opcode " + std::to_string(current_.immediate));
    }
  }

  Value* Dot() {
    if (!frame_.dot || current_.immediate < 0 || current_.immediate > TENON_DOT_BF16) {
      Fail("the device has no such DOT");
    }
    return frame_.dot(static_cast<TenonDotKind>(current_.immediate), Operand(0), Operand(1),
                      Operand(2));
  }

  Value* Constant() {
    const unsigned width = ElementType()->getScalarSizeInBits();
    const llvm::APInt bits = llvm::APInt(64, current_.immediate).trunc(width);
    llvm::Type* integer = ResultType()->getWithNewType(builder_.getIntNTy(width));
    return builder_.CreateBitCast(llvm::ConstantInt::get(integer, bits), ResultType());
  }

  Value* Ramp() {
    llvm::SmallVector<llvm::Constant*> lanes;
    for (int lane = 0; lane < current_.lanes; ++lane) {
      lanes.push_back(IsFloat(current_.type) ? llvm::ConstantFP::get(ElementType(), lane)
                                             : llvm::ConstantInt::get(ElementType(), lane));
    }
    return llvm::ConstantVector::get(lanes);
  }

  Value* Shuffle() {
    const auto as_vector = [&](Value* value) {
      return value->getType()->isVectorTy() ? value : builder_.CreateVectorSplat(1, value);
    };
    const llvm::ArrayRef<int> picks(function_.operands + current_.immediate, current_.lanes);
    Value* result =
        builder_.CreateShuffleVector(as_vector(Operand(0)), as_vector(Operand(1)), picks);
    return current_.lanes == 1 ? builder_.CreateExtractElement(result, uint64_t{0}) : result;
  }

  // Each memory of a kernel gets an alias type of its own, which takes linear space where scopes
  // would not. All of shared memory is one.
  llvm::MDNode* AliasTag(int32_t memory) {
    if (function_.is_subroutine) return nullptr;
    const bool is_shared = function_.instructions[memory].opcode == TENON_OP_SHARED;
    llvm::MDNode*& tag = alias_tags_[is_shared ? frame_.group->SharedMemory() : values_[memory]];
    if (!tag) {
      llvm::MDBuilder metadata(builder_.getContext());
      llvm::MDNode* type = metadata.createTBAAScalarTypeNode(std::to_string(memory),
                                                             metadata.createTBAARoot("memory"));
      tag = metadata.createTBAAStructTagNode(type, type, 0);
    }
    return tag;
  }

  Value* AddressOf(llvm::Type* element) {
    if (function_.is_subroutine) return HoistedAddress(element, Operand(0), Operand(1));
    return builder_.CreateGEP(element, Operand(0), Operand(1));
  }

  // A subroutine is a hot loop, where an addition for each access would count. So the part of a sum
  // that earlier blocks computed joins the pointer there, and the rest fits an addressing mode.
  Value* HoistedAddress(llvm::Type* element, Value* memory, Value* index) {
    auto* sum = llvm::dyn_cast<llvm::BinaryOperator>(index);
    if (!sum || sum->getOpcode() != Instruction::Add)
      return builder_.CreateGEP(element, memory, index);
    auto* first = llvm::dyn_cast<Instruction>(sum->getOperand(0));
    const auto here = builder_.saveIP();
    if (first && first->getParent() != builder_.GetInsertBlock()) {
      builder_.SetInsertPoint(first->getParent()->getTerminator());
    }
    Value* base = HoistedAddress(element, memory, sum->getOperand(0));
    builder_.restoreIP(here);
    return builder_.CreateGEP(element, base, sum->getOperand(1));
  }

  Value* Address() { return AddressOf(ElementType()); }

  MemoryAccess Access() {
    if (current_.type == TENON_TYPE_BOOL) Fail("memory holds no BOOL");
    MemoryAccess access(builder_, ElementType(), current_.lanes, Address(),
                        AliasTag(PositionOf(0)));
    if (!frame_.group) return access;
    const auto* binding = llvm::dyn_cast<llvm::Argument>(Operand(0));
    access.ForGpu(current_.alignment, binding && binding->onlyReadsMemory());
    return access;
  }

  void Prefetch() {
    Value* address = Address();
    Value* for_reading = builder_.getInt32(0);
    Value* into_nearest_cache = builder_.getInt32(3);
    Value* as_data = builder_.getInt32(1);
    builder_.CreateIntrinsic(intrinsic::prefetch, {address->getType()},
                             {address, for_reading, into_nearest_cache, as_data});
  }

  Value* Variable() {
    Value* variable = EntryAlloca(builder_, Operand(0)->getType());
    builder_.CreateStore(Operand(0), variable);
    return variable;
  }

  BasicBlock* NewBlock() {
    return BasicBlock::Create(builder_.getContext(), "", builder_.GetInsertBlock()->getParent());
  }

  void If(Value* condition) {
    BasicBlock* body = NewBlock();
    blocks_.push_back({.exit = NewBlock()});
    builder_.CreateCondBr(condition, body, blocks_.back().exit);
    builder_.SetInsertPoint(body);
  }

  void Loop() {
    BasicBlock* head = NewBlock();
    blocks_.push_back({.exit = NewBlock(), .head = head});
    builder_.CreateBr(head);
    builder_.SetInsertPoint(head);
  }

  // Tests once before the loop and then at its end, so that a trip takes one branch.
  Value* For() {
    BasicBlock* before = builder_.GetInsertBlock();
    Value* has_trips = builder_.CreateICmpSLT(Operand(0), Operand(1));
    has_trips == builder_.getTrue() ? Loop() : If(has_trips);
    OpenBlock& block = blocks_.back();
    block.head = builder_.GetInsertBlock();
    block.counter = builder_.CreatePHI(builder_.getInt64Ty(), 2);
    block.counter->addIncoming(Operand(0), before);
    block.end = Operand(1);
    block.step = current_.immediate;
    return block.counter;
  }

  void Break() {
    const auto loop =
        llvm::find_if(llvm::reverse(blocks_), [](const OpenBlock& block) { return block.head; });
    if (loop == blocks_.rend()) Fail("BREAK outside a loop");
    BasicBlock* rest = NewBlock();
    builder_.CreateCondBr(Operand(0), loop->exit, rest);
    builder_.SetInsertPoint(rest);
  }

  void End() {
    if (blocks_.empty()) Fail("END outside a block");
    const OpenBlock block = blocks_.back();
    blocks_.pop_back();
    if (block.counter) {
      Value* next = builder_.CreateNSWAdd(block.counter, builder_.getInt64(block.step));
      block.counter->addIncoming(next, builder_.GetInsertBlock());
      builder_.CreateCondBr(builder_.CreateICmpSLT(next, block.end), block.head, block.exit);
    } else {
      builder_.CreateBr(block.head ? block.head : block.exit);
    }
    block.exit->moveAfter(builder_.GetInsertBlock());
    builder_.SetInsertPoint(block.exit);
  }

  void Call() {
    llvm::Function* callee = frame_.subroutine ? frame_.subroutine(current_.immediate) : nullptr;
    if (!callee) Fail("no such subroutine");
    llvm::SmallVector<Value*> arguments;
    for (int i = 0; i < current_.operand_count; ++i) arguments.push_back(Operand(i));
    builder_.CreateCall(callee, arguments);
  }

  Value* Binary(Instruction::BinaryOps if_float, Instruction::BinaryOps if_signed,
                Instruction::BinaryOps if_unsigned) {
    return builder_.CreateBinOp(ByType(current_.type, if_float, if_signed, if_unsigned), Operand(0),
                                Operand(1));
  }

  Value* Compare(CmpInst::Predicate if_float, CmpInst::Predicate if_signed,
                 CmpInst::Predicate if_unsigned) {
    return builder_.CreateCmp(ByType(OperandType(0), if_float, if_signed, if_unsigned), Operand(0),
                              Operand(1));
  }

  Value* FirstIf(Value* condition) {
    return builder_.CreateSelect(condition, Operand(0), Operand(1));
  }

  Value* Intrinsic(intrinsic::ID id, llvm::ArrayRef<Value*> operands) {
    return builder_.CreateIntrinsic(id, {ResultType()}, operands);
  }

  Value* Convert() {
    const int from = OperandType(0);
    // The interface forbids this, and NVPTX would give the opposite of the right answer.
    if (IsFloat(from) && current_.type == TENON_TYPE_BOOL) Fail("no float converts to BOOL");
    const Instruction::CastOps cast = llvm::CastInst::getCastOpcode(
        Operand(0), IsSigned(from), ResultType(), IsSigned(current_.type));
    Value* result = builder_.CreateCast(cast, Operand(0), ResultType());
    // Out of range LLVM gives poison, which is worse than the "any value" that is promised.
    return IsFloat(from) && !IsFloat(current_.type) ? builder_.CreateFreeze(result) : result;
  }

  Value* Arithmetic() {
    using I = Instruction;
    using C = CmpInst;
    switch (current_.opcode) {
      case TENON_OP_ADD:
        return Binary(I::FAdd, I::Add, I::Add);
      case TENON_OP_SUB:
        return Binary(I::FSub, I::Sub, I::Sub);
      case TENON_OP_MUL:
        return Binary(I::FMul, I::Mul, I::Mul);
      case TENON_OP_DIV:
        return Binary(I::FDiv, I::SDiv, I::UDiv);
      case TENON_OP_REM:
        if (frame_.group && IsFloat(current_.type)) {
          return FloatRemainder(builder_, Operand(0), Operand(1));
        }
        return Binary(I::FRem, I::SRem, I::URem);
      case TENON_OP_MIN:
        return FirstIf(Compare(C::FCMP_OLT, C::ICMP_SLT, C::ICMP_ULT));
      case TENON_OP_MAX:
        return FirstIf(Compare(C::FCMP_OGT, C::ICMP_SGT, C::ICMP_UGT));
      case TENON_OP_FMA:
        return Intrinsic(intrinsic::fma, {Operand(0), Operand(1), Operand(2)});
      case TENON_OP_SQRT:
        return Intrinsic(intrinsic::sqrt, {Operand(0)});
      case TENON_OP_FLOOR:
        return Intrinsic(intrinsic::floor, {Operand(0)});
      case TENON_OP_ROUND:
        return Intrinsic(intrinsic::roundeven, {Operand(0)});
      case TENON_OP_AND:
        return builder_.CreateAnd(Operand(0), Operand(1));
      case TENON_OP_OR:
        return builder_.CreateOr(Operand(0), Operand(1));
      case TENON_OP_XOR:
        return builder_.CreateXor(Operand(0), Operand(1));
      case TENON_OP_SHL:
        return builder_.CreateShl(Operand(0), Operand(1));
      case TENON_OP_SHR:
        return Binary(I::LShr, I::AShr, I::LShr);
      case TENON_OP_CLZ:
        return Intrinsic(intrinsic::ctlz, {Operand(0), builder_.getFalse()});
      case TENON_OP_POPCOUNT:
        return Intrinsic(intrinsic::ctpop, {Operand(0)});
      case TENON_OP_EQ:
        return Compare(C::FCMP_OEQ, C::ICMP_EQ, C::ICMP_EQ);
      case TENON_OP_NE:
        return Compare(C::FCMP_UNE, C::ICMP_NE, C::ICMP_NE);
      case TENON_OP_LT:
        return Compare(C::FCMP_OLT, C::ICMP_SLT, C::ICMP_ULT);
      case TENON_OP_LE:
        return Compare(C::FCMP_OLE, C::ICMP_SLE, C::ICMP_ULE);
      case TENON_OP_SELECT:
        return builder_.CreateSelect(Operand(0), Operand(1), Operand(2));
      case TENON_OP_CONVERT:
        return Convert();
      case TENON_OP_BITCAST:
        return builder_.CreateBitCast(Operand(0), ResultType());
      default:
        Fail("unknown opcode " + std::to_string(current_.opcode));
    }
  }

  const TenonFunction& function_;
  const Frame& frame_;
  llvm::IRBuilder<>& builder_;
  TenonInstruction current_ = {};
  std::vector<Value*> values_;
  std::vector<OpenBlock> blocks_;
  llvm::DenseMap<Value*, llvm::MDNode*> alias_tags_;
};

}  // namespace

void EmitBody(const TenonFunction& function, const Frame& frame, llvm::IRBuilder<>& builder) {
  BodyEmitter(function, frame, builder).Run();
}

std::vector<bool> WrittenBindings(const TenonFunction& kernel) {
  std::vector<bool> written(kernel.binding_count);
  for (size_t i = 0; i < kernel.instruction_count; ++i) {
    const TenonInstruction& writer = kernel.instructions[i];
    const bool writes = writer.opcode == TENON_OP_STORE || writer.opcode == TENON_OP_ATOMIC ||
                        writer.opcode == TENON_OP_COMPARE_EXCHANGE;
    if (!writes || writer.operand_count == 0) continue;
    // What is malformed is left for EmitBody to report.
    const size_t position = kernel.operands[writer.first_operand];
    if (position >= i) continue;
    const TenonInstruction& memory = kernel.instructions[position];
    const size_t binding = memory.immediate;
    if (memory.opcode == TENON_OP_BINDING && binding < written.size()) written[binding] = true;
  }
  return written;
}

llvm::AllocaInst* EntryAlloca(llvm::IRBuilder<>& builder, llvm::Type* type) {
  BasicBlock& entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

}  // namespace tenon::plugin
