// Turns one entry, with the functions that it calls inlined, into instructions for a warp.
#pragma once

#include <initializer_list>
#include <map>
#include <unordered_map>

#include "ptx/warp.h"

namespace cuda_standin::ptx {

class Decoder {
 public:
  using Addresses = std::unordered_map<const Variable*, uint64_t>;

  // Operands of loads, stores and conversions may be registers wider than their type.
  enum Fit { kExact, kOrWider };

  Decoder(const Syntax& syntax, Addresses globals);

  Kernel DecodeEntry(const Function& entry);

  // The rest serves the functions that decode one instruction. Each must take every modifier and
  // look at every operand, or the instruction is rejected.

  std::string_view opcode() const { return opcode_; }
  int target() const { return syntax_.target; }
  Kernel& kernel() { return kernel_; }
  [[noreturn]] void Fail(const std::string& message) const;
  void Check(bool supported) const;

  bool Take(std::string_view modifier);
  // Takes the first of `choices` that is there and returns its position, or -1.
  int TakeOneOf(std::initializer_list<std::string_view> choices);
  // Takes all of `modifiers` if they stand together in that order, and else none.
  bool TakeInOrder(std::initializer_list<std::string_view> modifiers);
  void TakeCacheHints();
  Type TakeType();
  Type PeekType() const;
  Space TakeSpace();

  size_t operand_count() const { return statement_->operands.size(); }
  const Operand& operand(size_t index);
  // The items of a list, or else the operand itself.
  std::span<const Operand> Items(size_t index);

  Value Source(const Operand& operand, Type type, Fit fit = kExact);
  Value Source(size_t index, Type type, Fit fit = kExact);
  Value Destination(const Operand& operand, Type type, Fit fit = kExact);
  void Assign(const Operand& operand, Type type, Value value, Fit fit = kExact);
  void SetResult(Type type, Value value) { Assign(operand(0), type, value); }
  // The space in which a `.param` operand really lies: those of calls are in local memory.
  Space SpaceOfParameter(const Operand& base);
  bool IsRegister(const Operand& operand) const;
  bool IsPredicate(const Operand& operand);
  // An address held by a register of either width, a variable's name or a number.
  Value Address(const Operand& base);

  Value carry() const { return carry_; }
  Value Temporary(bool wide);
  Value Constant(uint64_t bits, bool wide = false);
  Instruction& Emit(Handler handler, std::initializer_list<Value> operands = {});
  void EmitBranch(Handler handler, std::string_view label);
  const std::vector<Operand>& BranchTargets(std::string_view label) const;
  void InlineCall(const Operand& callee, std::span<const Operand> results,
                  std::span<const Operand> arguments);

  // A label at the end of every function.
  static constexpr std::string_view kReturnLabel = "<return>";

 private:
  using Scope = std::unordered_map<std::string_view, const Variable*>;
  struct Frame {
    const Function* function;
    std::vector<Scope> scopes;
    std::unordered_map<std::string_view, uint32_t> labels;
    std::vector<std::pair<size_t, std::string_view>> branches;
  };
  struct Register {
    Value value;
    int bits;
  };

  void DecodeBody(const Function& function, Scope parameters);
  void DecodeInstruction(const Statement& statement);
  const Variable* Find(std::string_view name) const;
  std::optional<Register> FindRegister(std::string_view name);
  Value RegisterOfType(const Operand& operand, Type type, Fit fit);
  uint64_t Place(const Variable& variable);
  Value NewValue(bool wide, uint64_t count = 1);

  const Syntax& syntax_;
  Kernel kernel_;
  Scope module_scope_;
  Addresses places_;
  std::vector<Frame> frames_;
  std::map<std::pair<uint64_t, bool>, Value> constants_;
  std::vector<uint32_t> temporaries_;
  Value dynamic_shared_;
  size_t dynamic_shared_alignment_ = 16;
  Value carry_;

  // The instruction being decoded.
  const Statement* statement_ = nullptr;
  std::string_view opcode_;
  std::vector<std::string_view> modifiers_;
  Instruction prototype_;
  size_t operands_seen_ = 0;
  size_t temporaries_used_ = 0;
  size_t first_instruction_ = 0;
};

// Each decodes the current instruction if it is of its family, and says whether it was.
bool DecodeControl(Decoder& d);
bool DecodeMemory(Decoder& d);
bool DecodeAsyncCopy(Decoder& d);
bool DecodeMatrix(Decoder& d);
bool DecodeMove(Decoder& d);
bool DecodeConversion(Decoder& d);
bool DecodeComparison(Decoder& d);
bool DecodeFloat(Decoder& d);
bool DecodeInteger(Decoder& d);

// Steps that several families share.

void EmitExit(Decoder& d);
void EmitMove(Decoder& d, Value to, Value from);
Value AddressPlus(Decoder& d, Value address, uint64_t offset);
// Truncates to 32 bits or extends from them.
Value Resize(Decoder& d, Value value, bool wide, bool is_signed = false);
// Makes all 32 bits of a narrower integer meaningful.
Value Extend(Decoder& d, Value value, Type type);
Value HighHalf(Decoder& d, Value packed);
Value PackHalves(Decoder& d, Value low, Value high);
// From a 16-bit float to f32 and back, to nearest. Other types pass through.
Value WidenFloat(Decoder& d, Value value, Type type);
Value NarrowFloat(Decoder& d, Value value, Type type);
// From f64 to f32 so that a second, coarser rounding gives what a single one would.
Value RoundToOdd(Decoder& d, Value value);
// .ftz and .sat, for a value that WidenFloat returned.
Value FlushSubnormal(Decoder& d, Value value, Type type);
Value Saturate(Decoder& d, Value value);

// In the order of the modifiers rn, rz, rm and rp.
enum class Rounding { kNone = -1, kNearest, kZero, kDown, kUp };
Rounding TakeRounding(Decoder& d);
// Makes the steps that `emit` emits round as told.
Value WithRounding(Decoder& d, Rounding rounding, const std::function<Value()>& emit);

}  // namespace cuda_standin::ptx
