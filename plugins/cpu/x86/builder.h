// Appends instructions to a function, and says how its registers hold a kernel's values.
#pragma once

#include <bit>
#include <map>
#include <optional>
#include <string_view>

#include "c_api/tenon_kernel.h"
#include "cpu/x86/operands.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

namespace tenon::plugin::cpu::x86 {

struct Features {
  bool has_avx512;  // Otherwise AVX2.
  bool has_vnni;
  bool has_bf16;
};

int SizeOf(int type);
// An F16 is only bits, like a U16.
inline bool IsFloat(int type) { return type == TENON_TYPE_F32 || type == TENON_TYPE_F64; }
inline bool IsSigned(int type) { return type >= TENON_TYPE_I8 && type <= TENON_TYPE_I64; }

using Regs = llvm::SmallVector<Reg, 4>;

// An integer scalar is in an integer register, extended to 64 bits. All else is in *parts* that
// each have as many lanes as a vector register, of 4 or 8 bytes. Narrower integers are extended
// to 4. Lanes past the last hold anything. A BOOL is 0 or 1 as an integer, and otherwise a mask for
// lanes of either size: a mask register with AVX-512, and lanes of all ones without.
struct Value {
  bool is_integer_register() const { return lane_bytes == 0; }
  Reg reg() const { return parts[0]; }

  int type = TENON_TYPE_INVALID;
  int lanes = 0;
  int lane_bytes = 0;
  Regs parts = {};
  std::optional<uint64_t> constant = {};  // Of every lane, extended to 64 bits.
  // If set, a register of the full size that has this one value in every lane.
  Reg splat = kNone;
  // If set, the parts of a 16-bit type as they lie in memory.
  Regs packed = {};
};

class Builder {
 public:
  Builder(const Features& features, Function& function) : features(features), function_(function) {}

  int vector_bytes() const { return features.has_avx512 ? 64 : 32; }
  static int RegisterBytes(int bytes) {
    return std::max(16, static_cast<int>(std::bit_ceil<unsigned>(bytes)));
  }

  // A value that has yet to get its parts.
  static Value Blank(int type, int lanes);
  int LanesOfPart(const Value& value) const { return vector_bytes() / value.lane_bytes; }
  int PartCount(const Value& value) const;
  int LanesInPart(const Value& value, int part) const {
    return std::min(LanesOfPart(value), value.lanes - part * LanesOfPart(value));
  }
  int BytesOfPart(const Value& value, int part) const {
    return RegisterBytes(LanesInPart(value, part) * value.lane_bytes);
  }

  // Gives a blank value the parts that `make` returns for their number and size.
  template <typename Make>
  Value Fill(Value blank, const Make& make) {
    for (int part = 0; part < PartCount(blank); ++part)
      blank.parts.push_back(make(part, BytesOfPart(blank, part)));
    return blank;
  }
  // Part by part, on operands that are laid out like the first.
  Value Map(const Form& form, llvm::ArrayRef<const Value*> operands, int64_t immediate = 0);

  Reg IntegerConstant(int64_t value);
  Reg VectorConstant(llvm::ArrayRef<uint32_t> words);
  Reg MaskConstant(uint16_t bits);
  Value Constant(int type, int lanes, uint64_t bits);
  Value ConstantLike(const Value& like, uint64_t bits) {
    return Constant(like.type, like.lanes, bits);
  }

  Reg NewRegister(Bank bank, int bytes) {
    return function_.Add({bank, static_cast<uint8_t>(bank == Bank::kVector ? bytes : 8)});
  }
  Reg NewRegisterLike(Reg reg) {
    return NewRegister(function_.registers[reg].bank, function_.registers[reg].bytes);
  }

  // The instruction stays valid until the next is appended.
  Instruction& Append(Kind kind, const Form& form = {}, llvm::ArrayRef<Reg> sources = {},
                      int bytes = 0, int64_t immediate = 0);
  Reg Make(Bank bank, int bytes, const Form& form, llvm::ArrayRef<Reg> sources,
           int64_t immediate = 0);
  Reg Integer(const Form& form, llvm::ArrayRef<Reg> sources, int64_t immediate = 0) {
    return Make(Bank::kInteger, 16, form, sources, immediate);
  }
  Reg Vector(int bytes, const Form& form, llvm::ArrayRef<Reg> sources, int64_t immediate = 0) {
    return Make(Bank::kVector, bytes, form, sources, immediate);
  }
  Reg Load(Bank bank, int bytes, const Form& form, const Address& address,
           llvm::ArrayRef<Reg> sources = {}, int64_t immediate = 0);
  void Store(int bytes, const Form& form, const Address& address, llvm::ArrayRef<Reg> sources);
  // For a form that overwrites an operand: applies it to a copy of that.
  Reg Update(Reg operand, int bytes, const Form& form, llvm::ArrayRef<Reg> sources,
             int64_t immediate = 0);
  void Move(Reg to, Reg from) { Append(Kind::kMove, {}, from).result = to; }

  int NewLabel() { return function_.label_count++; }
  Function& function() { return function_; }

  const Features features;
  uint8_t depth = 0;  // Of the loops around what is appended.

 private:
  Reg Pooled(Bank bank, std::string_view bytes);

  Function& function_;
  std::map<std::string, Reg, std::less<>> pooled_;
};

}  // namespace tenon::plugin::cpu::x86
