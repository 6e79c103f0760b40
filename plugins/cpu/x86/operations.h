// A kernel's operations on values, in the groups in which their files have them.
#pragma once

#include "cpu/x86/builder.h"

namespace tenon::plugin::cpu::x86 {

// scalars.cc: values in integer registers.

// Holds if `left` and `right` pass the test.
struct Condition {
  Condition operator!() const { return {left, right, static_cast<Test>(test ^ 1)}; }

  Reg left;
  Reg right;
  Test test;
};
Condition CompareScalars(int opcode, const Value& a, const Value& b);
Condition IsTrue(Builder& builder, const Value& boolean);
void Branch(Builder& builder, const Condition& condition, int label);
Value BooleanOf(Builder& builder, const Condition& condition);
Value SelectScalars(Builder& builder, const Condition& condition, const Value& a, const Value& b);
// The low bits of an integer register, as a value of this type.
Value Truncated(Builder& builder, int type, Reg reg);
// An opcode from ADD to POPCOUNT. One that takes one operand ignores `b`.
Value ApplyToScalars(Builder& builder, int opcode, const Value& a, const Value& b);
Value HighProductOfScalars(Builder& builder, const Value& a, const Value& b);  // Of U64s.

// vectors.cc: numbers in parts.

// The low bits of each lane of 4 bytes, as a value of this type.
Value Truncated(Builder& builder, int type, Value wide);
Value ApplyToVectors(Builder& builder, int opcode, const Value& a, const Value& b);
Value HighProductOfVectors(Builder& builder, const Value& a, const Value& b);  // Of U32s.
Value MultiplyAdd(Builder& builder, const Value& a, const Value& b, const Value& c);
Value Dot(Builder& builder, int64_t kind, const Value& totals, const Value& a, const Value& b);
// With AVX-512: outer(inner(a, b), c) for two of AND, OR and XOR, and a rotation of U32s or U64s.
Value CombineBits(Builder& builder, int outer, int inner, const Value& a, const Value& b,
                  const Value& c);
Value RotateLeft(Builder& builder, const Value& x, int bits);

// arithmetic.cc: an opcode from ADD to POPCOUNT, on values of any form.
Value Apply(Builder& builder, int opcode, const Value& a, const Value& b);

// masks.cc: BOOLs.

// For lanes of this size, or as an integer for 0.
Value InForm(Builder& builder, const Value& boolean, int lane_bytes);
Value CompareVectors(Builder& builder, int opcode, const Value& a, const Value& b);
Value ApplyToBooleans(Builder& builder, int opcode, const Value& a, const Value& b);
Value Select(Builder& builder, const Value& condition, const Value& a, const Value& b);
Value ShuffleBooleans(Builder& builder, const Value& a, const Value& b,
                      llvm::ArrayRef<int32_t> picks);

// shuffles.cc: moves between lanes.

// Four bytes of a vector register. Without a register, it may be anything.
struct Word {
  Reg reg = kNone;
  int number = 0;
};
using Words = llvm::SmallVector<Word, 64>;
// Appends those of the first lanes of a register, or of all lanes of a value.
void AppendWords(Reg reg, int count, Words& words);
Words WordsOf(Builder& builder, const Value& value);
Reg Assemble(Builder& builder, llvm::ArrayRef<Word> words);  // No more than a register has.
Value FromWords(Builder& builder, Value blank, llvm::ArrayRef<Word> words);
Value Shuffle(Builder& builder, const Value& a, const Value& b, llvm::ArrayRef<int32_t> picks);
Value Splat(Builder& builder, const Value& scalar, int lanes);
// Between an integer register and the first lane of a vector.
Reg ToLane(Builder& builder, const Value& scalar);
Value FromLane(Builder& builder, int type, Reg vector);

// conversions.cc

Value Convert(Builder& builder, const Value& value, int type);
Value Bitcast(Builder& builder, Value value, int type);
// The lanes of a part of a narrow type, side by side as in memory.
Reg Packed(Builder& builder, Reg part, int lanes, int type);

// variables.cc: registers that are written more than once. Needless copies go with the allocation.

Value NewVariable(Builder& builder, int type, int lanes);
void Assign(Builder& builder, const Value& variable, const Value& value);
Value CopyOf(Builder& builder, const Value& value);

// accesses.cc

inline Address InFrame(int32_t offset) { return {.base = kStackPointer, .offset = offset}; }
Address Moved(Address address, int64_t bytes);
Reg AddressIn(Builder& builder, const Address& address);
Value Load(Builder& builder, int type, int lanes, const Address& address, int64_t stride = 1);
Value LoadMasked(Builder& builder, int type, const Address& address, int64_t stride,
                 const Value& mask);
Value GatherFixed(Builder& builder, int type, const Address& address,
                  llvm::ArrayRef<int32_t> offsets);
Value Gather(Builder& builder, int type, const Address& address, const Value& offsets,
             const Value* mask);
// A register of the full size with the element of 4 or 8 bytes in every lane.
Reg LoadSplat(Builder& builder, int type, const Address& address);
void Store(Builder& builder, const Value& value, const Address& address, int64_t stride = 1);
void Prefetch(Builder& builder, const Address& address);

}  // namespace tenon::plugin::cpu::x86
