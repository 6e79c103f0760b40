// Every instruction is lowered where it stands. One that does an operand's work too reads that
// operand's own operands, and what is then unused is dropped later.
#include "cpu/x86/lowering.h"

#include <set>

#include "cpu/x86/memories.h"

namespace tenon::plugin::cpu::x86 {
namespace {

bool IsComparison(int opcode) { return opcode >= TENON_OP_EQ && opcode <= TENON_OP_LE; }
bool CombinesBits(int opcode) { return opcode >= TENON_OP_AND && opcode <= TENON_OP_XOR; }

class Lowering : Cursor {
 public:
  using Cursor::Cursor;

  // Returns the bytes of scratch that the function needs.
  uint64_t Run() {
    arguments_ = builder.Integer(TENON_X86(o.x.mov(o.Integer(0), o.x.rdx)), {});
    for (int position = 0; position < source.size(); ++position) {
      for (const int invariant : source.InvariantsOf(position)) LowerAt(invariant);
      if (!source.IsHoisted(position)) LowerAt(position);
    }
    memories_.InsertHoisted();
    return memories_.scratch_bytes();
  }

 private:
  struct OpenBlock {
    int exit;
    int head = -1;     // Of a FOR or LOOP.
    int counter = -1;  // The position of a FOR.
  };

  void LowerAt(int position) {
    at = position;
    if (!source.IsRepeat(at)) values[at] = LowerValue(own());
    ends[at] = builder.function().code.size();
  }

  Value LowerValue(const TenonInstruction& own) {
    switch (own.opcode) {
      case TENON_OP_CONSTANT:
        return builder.Constant(own.type, own.lanes, own.immediate);
      case TENON_OP_TASK:
        return Load(builder, TENON_TYPE_I64, 1, InFrame(frame::kTask));
      case TENON_OP_ARGUMENT:
        return Argument(source.function.binding_count, own.immediate,
                        source.function.argument_count);
      case TENON_OP_RAMP:
        return Ramp(own);
      case TENON_OP_SPLAT:
        return own.lanes == 1 ? Operand(0) : Splat(builder, Operand(0), own.lanes);
      case TENON_OP_SHUFFLE:
        return Shuffle(builder, Operand(0), Operand(1), PicksOf(own));
      case TENON_OP_LOAD:
        return memories_.Load();
      case TENON_OP_GATHER:
        return LowerGather(own);
      case TENON_OP_POLL:
        return Load(builder, own.type, 1, memories_.StartOf(PositionOf(0)));
      case TENON_OP_VARIABLE:
      case TENON_OP_GET:
        return CopyOf(builder, Operand(0));
      case TENON_OP_FOR:
        return For();
      case TENON_OP_FMA:
        return MultiplyAdd(builder, Operand(0), Operand(1), Operand(2));
      case TENON_OP_DOT:
        return Dot(builder, own.immediate, Operand(0), Operand(1), Operand(2));
      case TENON_OP_SELECT:
        return LowerSelect(own);
      case TENON_OP_CONVERT:
        return Convert(builder, Operand(0), own.type);
      case TENON_OP_BITCAST:
        return Bitcast(builder, Operand(0), own.type);
      default:
        if (own.opcode >= TENON_OP_ADD && own.opcode <= TENON_OP_LE) return Arithmetic(own);
        LowerEffect(own);
        return {};
    }
  }

  void LowerEffect(const TenonInstruction& own) {
    switch (own.opcode) {
      case TENON_OP_BINDING:
        return memories_.AddBinding(
            Argument(0, own.immediate, source.function.binding_count).reg());
      case TENON_OP_SCRATCH:
        return memories_.AddScratch();
      case TENON_OP_STORE:
        return memories_.Store();
      case TENON_OP_PREFETCH:
        return Prefetch(builder, memories_.AccessedAddress());
      case TENON_OP_SET:
        return Assign(builder, Operand(0), Operand(1));
      case TENON_OP_LOOP:
        return OpenLoop({builder.NewLabel()});
      case TENON_OP_BREAK:
        return Break();
      case TENON_OP_IF:
        blocks_.push_back({builder.NewLabel()});
        return Branch(builder, !ConditionAt(PositionOf(0)), blocks_.back().exit);
      case TENON_OP_END:
        return End();
      case TENON_OP_CALL:
        return Call(own);
      default:
        throw Declined{"an unknown opcode"};
    }
  }

  Value LowerGather(const TenonInstruction& own) {
    const Address address = memories_.AccessedAddress();
    if (own.operand_count > 3) return Gather(builder, own.type, address, Operand(2), &Operand(3));
    const std::vector<int32_t> fixed = source.FixedLanesAt(PositionOf(2));
    return fixed.size() > 1 ? GatherFixed(builder, own.type, address, fixed)
                            : Gather(builder, own.type, address, Operand(2), nullptr);
  }

  Value Argument(int64_t first, int64_t number, int64_t count) {
    if (number < 0 || number >= count) throw Declined{"a malformed instruction"};
    return Load(builder, TENON_TYPE_I64, 1, Moved({arguments_}, 8 * (first + number)));
  }

  Value Ramp(const TenonInstruction& own) {
    if (own.lanes == 1) return builder.Constant(own.type, 1, 0);
    if (IsFloat(own.type)) throw Declined{"a ramp of floats"};
    const Value blank = Builder::Blank(own.type, own.lanes);
    return builder.Fill(blank, [&](int part, int bytes) {
      llvm::SmallVector<uint32_t, 16> words(bytes / 4);
      for (int lane = 0; lane < builder.LanesInPart(blank, part); ++lane)
        words[lane * blank.lane_bytes / 4] = part * builder.LanesOfPart(blank) + lane;
      return builder.VectorConstant(words);
    });
  }

  llvm::ArrayRef<int32_t> PicksOf(const TenonInstruction& own) const {
    const llvm::ArrayRef picks(source.function.operands + own.immediate, own.lanes);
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
      return a.is_integer_register() ? BooleanOf(builder, CompareScalars(own.opcode, a, b))
                                     : CompareVectors(builder, own.opcode, a, b);
    }
    if (CombinesBits(own.opcode) && builder.features.has_avx512 && own.lanes > 1 &&
        own.type != TENON_TYPE_BOOL) {
      for (const int side : {0, 1}) {
        std::optional<Value> fused = FuseBits(own, PositionOf(side), PositionOf(1 - side));
        if (!fused) continue;
        fused_.insert(at);
        return *std::move(fused);
      }
    }
    return Apply(builder, own.opcode, a, b);
  }

  std::optional<Value> FuseBits(const TenonInstruction& own, int inner, int other) {
    if (!source.CanAbsorb(at, inner)) return std::nullopt;
    if (CombinesBits(source[inner].opcode) && !fused_.contains(inner))
      return CombineBits(builder, own.opcode, source[inner].opcode, OperandOf(inner, 0),
                         OperandOf(inner, 1), ValueAt(other));
    if (own.opcode != TENON_OP_OR || source[inner].opcode != TENON_OP_SHL ||
        source[other].opcode != TENON_OP_SHR || IsSigned(own.type) || SizeOf(own.type) < 4 ||
        source.Operand(inner, 0) != source.Operand(other, 0)) {
      return std::nullopt;
    }
    const std::optional<uint64_t> left = OperandOf(inner, 1).constant;
    if (!left ||
        OperandOf(other, 1).constant != 8 * static_cast<uint64_t>(SizeOf(own.type)) - *left)
      return std::nullopt;
    return RotateLeft(builder, OperandOf(inner, 0), static_cast<int>(*left));
  }

  Value LowerSelect(const TenonInstruction& own) {
    if (own.type == TENON_TYPE_BOOL) return Select(builder, Operand(0), Operand(1), Operand(2));
    if (Operand(1).is_integer_register())
      return SelectScalars(builder, ConditionAt(PositionOf(0)), Operand(1), Operand(2));
    const std::optional<uint64_t> fixed = source.FixedMaskAt(PositionOf(0));
    if (!fixed) return Select(builder, Operand(0), Operand(1), Operand(2));
    llvm::SmallVector<int32_t, TENON_MAX_LANES> picks;
    for (int lane = 0; lane < own.lanes; ++lane)
      picks.push_back((*fixed >> lane & 1) != 0 ? lane : own.lanes + lane);
    return Shuffle(builder, Operand(1), Operand(2), picks);
  }

  // A comparison in the same loop is made again, which costs less than keeping its outcome.
  Condition ConditionAt(int position) {
    const int opcode = source[position].opcode;
    if (source.LoopDepth(position) == builder.depth) {
      if (opcode == TENON_OP_XOR && OperandOf(position, 1).constant == 1)
        return !ConditionAt(source.Operand(position, 0));
      if (IsComparison(opcode) && OperandOf(position, 0).is_integer_register())
        return CompareScalars(opcode, OperandOf(position, 0), OperandOf(position, 1));
    }
    return IsTrue(builder, ValueAt(position));
  }

  void AddLabel(Kind kind, int label) {
    builder.Append(kind).label = label;
    memories_.ForgetStores();
  }

  void OpenLoop(OpenBlock block) {
    block.head = builder.NewLabel();
    blocks_.push_back(block);
    ++builder.depth;
    AddLabel(Kind::kLoopHead, block.head);
  }

  // Tests once before the loop and then at its end, so that a trip takes one branch.
  Value For() {
    Value counter = CopyOf(builder, Operand(0));
    const int exit = builder.NewLabel();
    const std::optional<int64_t> begin = source.ConstantAt(PositionOf(0));
    if (!begin || source.ConstantAt(PositionOf(1)) <= begin)
      Branch(builder, !CompareScalars(TENON_OP_LT, counter, Operand(1)), exit);
    OpenLoop({.exit = exit, .counter = at});
    return counter;
  }

  void Break() {
    const auto loop = std::ranges::find_if(blocks_.rbegin(), blocks_.rend(),
                                           [](const OpenBlock& block) { return block.head >= 0; });
    if (loop == blocks_.rend()) throw Declined{"a malformed instruction"};
    Branch(builder, ConditionAt(PositionOf(0)), loop->exit);
  }

  void End() {
    const OpenBlock block = blocks_.back();
    blocks_.pop_back();
    if (block.counter >= 0) {
      const Value& counter = values[block.counter];
      Assign(builder, counter,
             Apply(builder, TENON_OP_ADD, counter,
                   builder.ConstantLike(counter, source[block.counter].immediate)));
      Branch(builder, CompareScalars(TENON_OP_LT, counter, OperandOf(block.counter, 1)),
             block.head);
    } else if (block.head >= 0) {
      builder.Append(Kind::kJump).label = block.head;
    }
    if (block.head >= 0) --builder.depth;
    AddLabel(Kind::kLabel, block.exit);
  }

  void Call(const TenonInstruction& own) {
    if (own.operand_count > frame::kMaxArguments) throw Declined{"a call with many arguments"};
    for (int i = 0; i < own.operand_count; ++i) {
      const Reg reg = memories_.IsMemory(PositionOf(i))
                          ? AddressIn(builder, memories_.StartOf(PositionOf(i)))
                          : Operand(i).reg();
      Store(builder, {TENON_TYPE_I64, 1, 0, {reg}}, InFrame(8 * i));
    }
    builder.Append(Kind::kCall, {}, {}, 0, own.immediate);
  }

  Memories memories_{*this};
  Reg arguments_ = kNone;
  std::vector<OpenBlock> blocks_;
  std::set<int> fused_;  // The positions of those that have absorbed an operand.
};

}  // namespace

Lowered Lower(const Source& source, const Features& features) {
  Lowered lowered = {
      {.is_subroutine = source.function.is_subroutine != 0, .has_avx512 = features.has_avx512}};
  lowered.function.code.reserve(2 * static_cast<size_t>(source.size()));
  Builder builder(features, lowered.function);
  lowered.scratch_bytes = Lowering(source, builder).Run();
  return lowered;
}

}  // namespace tenon::plugin::cpu::x86
