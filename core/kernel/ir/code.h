// Builds the instructions of one kernel function.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/ir/element_type.h"
#include "core/kernel/ir/function.h"
#include "core/target/target.h"

namespace tenon {

class Code;

// The value of an instruction: a scalar, a vector, a memory or a variable.
struct Reg {
  Code* code = nullptr;
  int32_t id = -1;
  ElementType type = ElementType::kInvalid;
  int lanes = 0;

  explicit operator bool() const { return code != nullptr; }
};

using Regs = std::vector<Reg>;

// Pure instructions are folded, shared, and placed in the outermost block where their operands
// exist; unused ones are dropped. So callers emit what they need where they need it, and a plugin
// is left with instruction selection. Work that should stay inside an If must depend on a Get or a
// load there. An integer division that could trap stays where it is emitted.
class Code {
 public:
  explicit Code(const Target& target = {});
  ~Code();
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;

  const Target& target() const;

  // Scalar constants.
  Reg Bits(ElementType type, uint64_t bits);
  Reg Int(int64_t value, ElementType type = ElementType::kI64);
  Reg Number(ElementType type, double value);  // Of any register type.
  // The bits in every lane of `reg`, if it is a constant.
  std::optional<uint64_t> ConstantBits(Reg reg) const;

  // An opcode from ADD to BITCAST that gives `type`. Scalar operands widen to the others' lanes.
  Reg Apply(TenonOpcode opcode, ElementType type, std::initializer_list<Reg> operands);
  Reg Dot(TenonDotKind kind, Reg totals, Reg a, Reg b);
  Reg Ramp(ElementType type, int lanes);
  Reg Widen(Reg value, int lanes);  // Splats a scalar; a vector must have these lanes already.
  Reg Shuffle(Reg a, Reg b, std::span<const int32_t> picks);
  Reg Lanes(Reg vector, int first, int count);

  Reg Task();
  Reg Argument(int number);
  Reg Binding(int number);
  Reg Scratch(int64_t bytes);

  // Lanes whose mask is false read as zero, but a masked scalar load gives any value. That load,
  // and one of stride 0 under a scalar mask, reads element 0 instead, which must exist.
  Reg Load(ElementType type, Reg memory, Reg index, int lanes = 1, int64_t stride = 1,
           Reg mask = {});
  Reg Gather(ElementType type, Reg memory, Reg index, Reg offsets, Reg mask = {});
  void Store(Reg memory, Reg index, Reg value, int64_t stride = 1);
  void Prefetch(ElementType type, Reg memory, Reg index);
  Reg Poll(Reg binding);

  Reg Variable(Reg initial);
  Reg Get(Reg variable);
  void Set(Reg variable, Reg value);

  void For(Reg begin, Reg end, int64_t step, const std::function<void(Reg)>& body);
  void Loop(const std::function<void()>& body);
  void BreakIf(Reg condition);
  void If(Reg condition, const std::function<void()>& body);
  void Call(int function, const Regs& memories, const Regs& arguments);

  // For tasks that are groups of threads. The function's shared memory covers all that is named.
  Reg Thread(int group_size);
  Reg Shared(int64_t offset, int64_t bytes);
  void Barrier();
  Reg Exchange(Reg value, Reg member);
  void Atomic(TenonOpcode opcode, Reg binding, Reg index, Reg value);
  Reg CompareExchange(Reg binding, Reg index, Reg expected, Reg desired);

  void CopyAhead(ElementType type, Reg shared, Reg to, Reg binding, Reg from, Reg condition);
  void BatchCopies();
  void AwaitCopies(int spared_batches);

  // Fragments, in the target's matrix shape with this number.
  Reg MatrixLoad(int shape, bool is_left, Reg shared, Reg index, int64_t row_stride,
                 int64_t column_stride);
  Reg MatrixMultiply(int shape, Reg totals, Reg left, Reg right);
  void MatrixStore(int shape, Reg shared, Reg index, int64_t row_stride, Reg totals);

  // While this lives, the caller promises that no element is loaded after it has been stored, so
  // that loads are shared and hoisted like arithmetic, though never out of the current block or an
  // If. A load that leaves a loop runs even if the loop does not. Elsewhere a load stays where it
  // is emitted.
  class StableLoads {
   public:
    explicit StableLoads(Code& code);
    ~StableLoads();
    StableLoads(const StableLoads&) = delete;
    StableLoads& operator=(const StableLoads&) = delete;

   private:
    Code& code_;
  };
  // A load that stays where it is emitted, also under StableLoads.
  Reg LoadInOrder(ElementType type, Reg memory, Reg index, int lanes = 1, int64_t stride = 1);

  // Remembers the U16 that an F32 was decoded from, and finds it again, or nothing.
  void NoteHalf(Reg value, Reg bits);
  Reg HalfOf(Reg value) const;

  // Whether `reg` may be used here: its block is still open.
  bool IsVisible(Reg reg) const;

  // Lays out the instructions that matter. The caller names the function and counts its bindings.
  Function Finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon
