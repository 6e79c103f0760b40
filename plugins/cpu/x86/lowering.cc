// Every instruction is lowered where it stands. One that does an operand's work too reads that
// operand's own operands, and what is then unused is dropped later.
#include "cpu/x86/lowering.h"

#include <set>
#include <utility>

#include "cpu/x86/operations.h"
#include "executor/kernel.h"
#include "llvm/Support/MathExtras.h"

namespace tenon::plugin::cpu::x86 {
namespace {

// Scratch this small goes in the frame, where it needs no register to point to it.
constexpr int64_t kMaxFramedScratch = 1 << 10;
constexpr int64_t kMaxFramedScratchInAll = 16 << 10;

bool IsComparison(int opcode) { return opcode >= TENON_OP_EQ && opcode <= TENON_OP_LE; }
bool CombinesBits(int opcode) { return opcode >= TENON_OP_AND && opcode <= TENON_OP_XOR; }
Address InFrame(int32_t offset) { return {.base = kStackPointer, .offset = offset}; }

class Lowering {
 public:
  Lowering(const Source& source, const Features& features)
      : source_(source),
        builder_(features, lowered_.function),
        values_(source.size()),
        ends_(source.size()) {
    lowered_.function.is_subroutine = source.function.is_subroutine != 0;
    lowered_.function.has_avx512 = features.has_avx512;
    lowered_.function.code.reserve(2 * static_cast<size_t>(source.size()));
  }

  Lowered Run() {
    arguments_ = LoadWord(InFrame(frame::kArguments)).reg();
    for (at_ = 0; at_ < source_.size(); ++at_) {
      values_[at_] = Lower(source_[at_]);
      ends_[at_] = lowered_.function.code.size();
    }
    InsertHoisted();
    return std::move(lowered_);
  }

 private:
  struct OpenBlock {
    int exit;
    int head = -1;     // Of a FOR or LOOP.
    int counter = -1;  // The position of a FOR.
  };
  // Where a memory starts, or a place in one. Its register has its value after that position.
  struct Pointer {
    Address address;
    int position = 0;
  };

  int PositionOf(int operand) const { return source_.Operand(at_, operand); }
  const Value& ValueAt(int position) const {
    if (values_[position].parts.empty()) throw Declined{"a malformed instruction"};
    return values_[position];
  }
  const Value& Operand(int operand) const { return ValueAt(PositionOf(operand)); }
  const Value& OperandOf(int position, int operand) const {
    return ValueAt(source_.Operand(position, operand));
  }
  Value LoadWord(const Address& address) { return Load(builder_, TENON_TYPE_I64, 1, address); }

  Value Lower(const TenonInstruction& own) {
    switch (own.opcode) {
      case TENON_OP_CONSTANT:
        return builder_.Constant(own.type, own.lanes, own.immediate);
      case TENON_OP_TASK:
        return LoadWord(InFrame(frame::kTask));
      case TENON_OP_ARGUMENT:
        return Argument(source_.function.binding_count, own.immediate,
                        source_.function.argument_count);
      case TENON_OP_RAMP:
        return Ramp(own);
      case TENON_OP_SPLAT:
        return own.lanes == 1 ? Operand(0) : Splat(builder_, Operand(0), own.lanes);
      case TENON_OP_SHUFFLE:
        return Shuffle(builder_, Operand(0), Operand(1), PicksOf(own));
      case TENON_OP_LOAD:
        return LowerLoad(own);
      case TENON_OP_GATHER:
        if (own.operand_count > 3) throw Declined{"a masked gather"};
        return Gather(builder_, own.type, AddressOf(own), Operand(2));
      case TENON_OP_POLL:
        return Load(builder_, own.type, 1, MemoryAt(PositionOf(0)).address);
      case TENON_OP_VARIABLE:
      case TENON_OP_GET:
        return Assign(NewVariable(Operand(0).type, Operand(0).lanes), Operand(0));
      case TENON_OP_FOR:
        return For();
      case TENON_OP_FMA:
        return MultiplyAdd(builder_, Operand(0), Operand(1), Operand(2));
      case TENON_OP_DOT:
        return Dot(builder_, static_cast<TenonDotKind>(own.immediate), Operand(0), Operand(1),
                   Operand(2));
      case TENON_OP_SELECT:
        if (!Operand(1).is_integer_register() || own.type == TENON_TYPE_BOOL)
          return Select(builder_, Operand(0), Operand(1), Operand(2));
        return SelectScalars(builder_, ConditionAt(PositionOf(0)), Operand(1), Operand(2));
      case TENON_OP_CONVERT:
        return Convert(builder_, Operand(0), own.type);
      case TENON_OP_BITCAST:
        return Bitcast(builder_, Operand(0), own.type);
      default:
        if (own.opcode >= TENON_OP_ADD && own.opcode <= TENON_OP_LE) return Arithmetic(own);
        LowerEffect(own);
        return {};
    }
  }

  void LowerEffect(const TenonInstruction& own) {
    switch (own.opcode) {
      case TENON_OP_BINDING:
        memories_[at_] = {{Argument(0, own.immediate, source_.function.binding_count).reg()}, at_};
        return;
      case TENON_OP_SCRATCH:
        if (!source_.IsVariables(at_)) memories_[at_] = {Scratch(own.immediate), at_};
        return;
      case TENON_OP_STORE:
        if (!AccessesVariable()) return Store(builder_, Operand(2), AddressOf(own), own.immediate);
        Assign(AccessedVariable(own), Operand(2));
        return;
      case TENON_OP_PREFETCH:
        return Prefetch(builder_, AddressOf(own));
      case TENON_OP_SET:
        Assign(Operand(0), Operand(1));
        return;
      case TENON_OP_LOOP:
        return OpenLoop({builder_.NewLabel()});
      case TENON_OP_BREAK:
        return Break();
      case TENON_OP_IF:
        blocks_.push_back({builder_.NewLabel()});
        return Branch(builder_, !ConditionAt(PositionOf(0)), blocks_.back().exit);
      case TENON_OP_END:
        return End();
      case TENON_OP_CALL:
        return Call(own);
      default:
        throw Declined{"an unknown opcode"};
    }
  }

  // Values

  Value Argument(int64_t first, int64_t number, int64_t count) {
    if (number < 0 || number >= count) throw Declined{"a malformed instruction"};
    return LoadWord(Moved({arguments_}, 8 * (first + number)));
  }

  Value Ramp(const TenonInstruction& own) {
    if (own.lanes == 1) return builder_.Constant(own.type, 1, 0);
    if (IsFloat(own.type)) throw Declined{"a ramp of floats"};
    const Value blank = Builder::Blank(own.type, own.lanes);
    return builder_.Fill(blank, [&](int part, int bytes) {
      llvm::SmallVector<uint32_t, 16> words(bytes / 4);
      for (int lane = 0; lane < builder_.LanesInPart(blank, part); ++lane)
        words[lane * blank.lane_bytes / 4] = part * builder_.LanesOfPart(blank) + lane;
      return builder_.VectorConstant(words);
    });
  }

  llvm::ArrayRef<int32_t> PicksOf(const TenonInstruction& own) const {
    const llvm::ArrayRef picks(source_.function.operands + own.immediate, own.lanes);
    const auto is_outside = [&](int32_t pick) {
      return pick < 0 || pick >= Operand(0).lanes + Operand(1).lanes;
    };
    if (picks.empty() || std::ranges::any_of(picks, is_outside))
      throw Declined{"a malformed instruction"};
    return picks;
  }

  Value Arithmetic(const TenonInstruction& own) {
    const Value& a = Operand(0);
    const Value& b = own.operand_count > 1 ? Operand(1) : a;
    if (a.type != b.type || a.lanes != b.lanes || a.type == TENON_TYPE_F16)
      throw Declined{"a malformed instruction"};
    if (IsComparison(own.opcode)) {
      return a.is_integer_register() ? BooleanOf(builder_, CompareScalars(own.opcode, a, b))
                                     : CompareVectors(builder_, own.opcode, a, b);
    }
    if (CombinesBits(own.opcode) && builder_.features.has_avx512 && own.lanes > 1 &&
        own.type != TENON_TYPE_BOOL) {
      for (const int side : {0, 1}) {
        if (std::optional<Value> fused = FuseBits(own, PositionOf(side), PositionOf(1 - side)))
          return *std::move(fused);
      }
    }
    return Apply(builder_, own.opcode, a, b);
  }

  std::optional<Value> FuseBits(const TenonInstruction& own, int inner, int other) {
    if (!source_.CanAbsorb(at_, inner)) return std::nullopt;
    if (CombinesBits(source_[inner].opcode) && !fused_.contains(inner)) {
      fused_.insert(at_);
      return CombineBits(builder_, own.opcode, source_[inner].opcode, OperandOf(inner, 0),
                         OperandOf(inner, 1), ValueAt(other));
    }
    if (own.opcode != TENON_OP_OR || source_[inner].opcode != TENON_OP_SHL ||
        source_[other].opcode != TENON_OP_SHR || IsSigned(own.type) || SizeOf(own.type) < 4 ||
        source_.Operand(inner, 0) != source_.Operand(other, 0)) {
      return std::nullopt;
    }
    const std::optional<uint64_t> left = OperandOf(inner, 1).constant;
    if (!left ||
        OperandOf(other, 1).constant != 8 * static_cast<uint64_t>(SizeOf(own.type)) - *left)
      return std::nullopt;
    fused_.insert(at_);
    return RotateLeft(builder_, OperandOf(inner, 0), static_cast<int>(*left));
  }

  Condition ConditionAt(int position) {
    const int opcode = source_[position].opcode;
    if (source_.LoopDepth(position) == builder_.depth) {
      if (opcode == TENON_OP_XOR && OperandOf(position, 1).constant == 1)
        return !ConditionAt(source_.Operand(position, 0));
      if (IsComparison(opcode) && OperandOf(position, 0).is_integer_register())
        return CompareScalars(opcode, OperandOf(position, 0), OperandOf(position, 1));
    }
    return IsTrue(builder_, ValueAt(position));
  }

  // Variables

  Value NewVariable(int type, int lanes) {
    Value variable = Builder::Blank(type, lanes);
    if (variable.is_integer_register())
      return {type, 1, 0, {builder_.NewRegister(Bank::kInteger, 0)}};
    const Bank bank =
        type == TENON_TYPE_BOOL && builder_.features.has_avx512 ? Bank::kMask : Bank::kVector;
    return builder_.Fill(variable,
                         [&](int, int bytes) { return builder_.NewRegister(bank, bytes); });
  }

  Value Assign(const Value& variable, const Value& value) {
    if (variable.type != value.type || variable.lanes != value.lanes)
      throw Declined{"a malformed instruction"};
    const Regs parts = value.type == TENON_TYPE_BOOL
                           ? InForm(builder_, value, variable.lane_bytes).parts
                           : value.parts;
    for (size_t part = 0; part < parts.size(); ++part)
      builder_.Move(variable.parts[part], parts[part]);
    return variable;
  }

  bool AccessesVariable() const {
    return source_[PositionOf(0)].opcode == TENON_OP_SCRATCH && source_.IsVariables(PositionOf(0));
  }

  const Value& AccessedVariable(const TenonInstruction& own) {
    Value& variable =
        pieces_[{PositionOf(0), *source_.ConstantAt(PositionOf(1)) * SizeOf(own.type)}];
    if (variable.parts.empty()) variable = NewVariable(own.type, own.lanes);
    return variable;
  }

  // Memory

  Address Scratch(int64_t bytes) {
    bytes = static_cast<int64_t>(llvm::alignTo(std::max<int64_t>(bytes, 1), kScratchAlignment));
    if (bytes <= kMaxFramedScratch &&
        lowered_.function.frame_bytes + bytes <= kMaxFramedScratchInAll)
      return InFrame(lowered_.function.Reserve(bytes));
    const uint64_t offset = std::exchange(lowered_.scratch_bytes, lowered_.scratch_bytes + bytes);
    return Moved({LoadWord(InFrame(frame::kScratch)).reg()}, static_cast<int64_t>(offset));
  }

  const Pointer& MemoryAt(int position) const {
    const auto memory = memories_.find(position);
    if (memory == memories_.end()) throw Declined{"a malformed instruction"};
    return memory->second;
  }

  // The terms of the index that an outer loop knows join the pointer there, and constants its
  // offset.
  Address AddressOf(const TenonInstruction& own) {
    constexpr int64_t kLargestConstant = 1 << 26;
    const int size = SizeOf(own.type);
    Pointer pointer = MemoryAt(PositionOf(0));
    for (int index = PositionOf(1);;) {
      const auto is_small = [&](int position) {
        const std::optional<int64_t> constant = source_.ConstantAt(position);
        return constant && *constant > -kLargestConstant && *constant < kLargestConstant;
      };
      if (is_small(index)) return Moved(pointer.address, *source_.ConstantAt(index) * size);
      int outer = -1;
      for (int side = 0; side < 2 && outer < 0 && source_[index].opcode == TENON_OP_ADD; ++side) {
        const int term = source_.Operand(index, 1 - side);
        if (is_small(term) || source_.LoopDepth(term) < source_.LoopDepth(index)) outer = 1 - side;
      }
      if (outer < 0)
        return {pointer.address.base, ValueAt(index).reg(), size, pointer.address.offset};
      const int term = source_.Operand(index, outer);
      pointer = is_small(term) ? Pointer{Moved(pointer.address, *source_.ConstantAt(term) * size),
                                         pointer.position}
                               : Advanced(pointer, term, size);
      index = source_.Operand(index, 1 - outer);
    }
  }

  Pointer Advanced(const Pointer& pointer, int term, int size) {
    const int position = std::max(pointer.position, term);
    const auto [entry, is_new] = advanced_.try_emplace({pointer.address.base, term, size});
    if (is_new) {
      std::vector<Instruction>& code = lowered_.function.code;
      entry->second = AddressIn(builder_, {pointer.address.base, ValueAt(term).reg(), size});
      code.back().depth = source_.LoopDepth(position);
      hoisted_.emplace(ends_[position], code.back());
      code.pop_back();
    }
    return {{.base = entry->second, .offset = pointer.address.offset}, position};
  }

  void InsertHoisted() {
    const std::vector<Instruction> old = std::exchange(lowered_.function.code, {});
    std::vector<Instruction>& code = lowered_.function.code;
    code.reserve(old.size() + hoisted_.size());
    auto next = hoisted_.begin();
    for (size_t i = 0; i < old.size(); ++i) {
      for (; next != hoisted_.end() && next->first == i; ++next) code.push_back(next->second);
      code.push_back(old[i]);
    }
  }

  Value LowerLoad(const TenonInstruction& own) {
    if (AccessesVariable()) return Assign(NewVariable(own.type, own.lanes), AccessedVariable(own));
    const Address address = AddressOf(own);
    if (own.operand_count > 2)
      return LoadMasked(builder_, own.type, address, own.immediate, Operand(2));
    Value value = Load(builder_, own.type, own.lanes, address, own.immediate);
    if (source_.IsSplatted(at_) && SizeOf(own.type) >= 4)
      value.splat = LoadSplat(builder_, own.type, address);
    return value;
  }

  // Control

  void OpenLoop(OpenBlock block) {
    block.head = builder_.NewLabel();
    blocks_.push_back(block);
    ++builder_.depth;
    builder_.Append(Kind::kLoopHead).label = block.head;
  }

  // Tests once before the loop and then at its end, so that a trip takes one branch.
  Value For() {
    const Value counter = Assign(NewVariable(TENON_TYPE_I64, 1), Operand(0));
    const int exit = builder_.NewLabel();
    const std::optional<int64_t> begin = source_.ConstantAt(PositionOf(0));
    if (!begin || source_.ConstantAt(PositionOf(1)) <= begin)
      Branch(builder_, !CompareScalars(TENON_OP_LT, counter, Operand(1)), exit);
    OpenLoop({.exit = exit, .counter = at_});
    return counter;
  }

  void Break() {
    const auto loop = std::ranges::find_if(blocks_.rbegin(), blocks_.rend(),
                                           [](const OpenBlock& block) { return block.head >= 0; });
    if (loop == blocks_.rend()) throw Declined{"a malformed instruction"};
    Branch(builder_, ConditionAt(PositionOf(0)), loop->exit);
  }

  void End() {
    const OpenBlock block = blocks_.back();
    blocks_.pop_back();
    if (block.counter >= 0) {
      const Value& counter = values_[block.counter];
      Assign(counter, Apply(builder_, TENON_OP_ADD, counter,
                            builder_.ConstantLike(counter, source_[block.counter].immediate)));
      Branch(builder_, CompareScalars(TENON_OP_LT, counter, OperandOf(block.counter, 1)),
             block.head);
    } else if (block.head >= 0) {
      builder_.Append(Kind::kJump).label = block.head;
    }
    if (block.head >= 0) --builder_.depth;
    builder_.Append(Kind::kLabel).label = block.exit;
  }

  void Call(const TenonInstruction& own) {
    if (own.operand_count > frame::kMaxArguments) throw Declined{"a call with many arguments"};
    for (int i = 0; i < own.operand_count; ++i) {
      const bool is_memory = memories_.contains(PositionOf(i));
      const Reg reg =
          is_memory ? AddressIn(builder_, MemoryAt(PositionOf(i)).address) : Operand(i).reg();
      Store(builder_, {TENON_TYPE_I64, 1, 0, {reg}}, InFrame(8 * i));
    }
    builder_.Append(Kind::kCall, {}, {}, 0, own.immediate);
  }

  const Source& source_;
  Lowered lowered_;
  Builder builder_;
  int at_ = 0;
  Reg arguments_ = kNone;
  std::vector<OpenBlock> blocks_;

  // By position.
  std::vector<Value> values_;
  std::vector<size_t> ends_;  // Of its instructions in the code.
  std::map<int, Pointer> memories_;
  std::set<int> fused_;  // Those that have absorbed an operand.

  std::map<std::pair<int, int64_t>, Value> pieces_;    // Of scratch, by its position and a byte.
  std::map<std::tuple<Reg, int, int>, Reg> advanced_;  // By base, term and size of an element.
  std::multimap<size_t, Instruction> hoisted_;         // By where in the code they belong.
};

}  // namespace

Lowered Lower(const Source& source, const Features& features) {
  return Lowering(source, features).Run();
}

}  // namespace tenon::plugin::cpu::x86
