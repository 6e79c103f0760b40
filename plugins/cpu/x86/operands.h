// What a form sees of its instruction, once every register has a place.
#pragma once

#include <xbyak/xbyak.h>

#include <optional>

#include "cpu/x86/machine.h"

namespace tenon::plugin::cpu::x86 {

// The low bits of the opcodes of conditional instructions. The lowest negates one.
enum Test : uint8_t {
  kBelow = 2,
  kEqual = 4,
  kNotEqual = 5,
  kNotAbove = 6,
  kLess = 12,
  kNotGreater = 14
};

inline Xbyak::Xmm VectorRegister(int number, int bytes) {
  using Xbyak::Operand;
  return {bytes == 64 ? Operand::ZMM : bytes == 32 ? Operand::YMM : Operand::XMM, number};
}

// Operand 0 is the result, and the sources follow.
class Operands {
 public:
  explicit Operands(Xbyak::CodeGenerator& assembler) : x(assembler) {}

  Xbyak::Reg64 Integer(int i) const { return Xbyak::Reg64(numbers[i]); }
  Xbyak::Reg32 Word(int i) const { return Xbyak::Reg32(numbers[i]); }
  Xbyak::Opmask Mask(int i) const { return Xbyak::Opmask(numbers[i]); }
  Xbyak::Ymm Ymm(int i) const { return Xbyak::Ymm(numbers[i]); }
  Xbyak::Zmm Zmm(int i) const { return Xbyak::Zmm(numbers[i]); }
  Xbyak::Xmm Vector(int i) const { return Vector(i, bytes); }
  Xbyak::Xmm Half(int i) const { return Vector(i, bytes / 2); }
  Xbyak::Xmm Vector(int i, int size) const { return VectorRegister(numbers[i], size); }
  Xbyak::Address Memory() const { return x.ptr[address]; }
  uint8_t Byte() const { return static_cast<uint8_t>(immediate); }

  // For the foldable source.
  const Xbyak::Operand& VectorOrMemory(int i) {
    if (folded) return *folded;
    return vector_ = Vector(i);
  }
  template <typename Use>
  void WithInteger(int i, const Use& use) const {
    if (folded_integer) return use(static_cast<uint32_t>(*folded_integer));
    folded ? use(*folded) : use(Integer(i));
  }

  Xbyak::CodeGenerator& x;
  std::array<int, 4> numbers = {};
  int bytes = 0;
  int64_t immediate = 0;
  Xbyak::RegExp address;
  std::optional<Xbyak::Address> folded;
  std::optional<int32_t> folded_integer;

 private:
  Xbyak::Xmm vector_;
};

// The forms of an instruction that takes vectors of one size.
#define TENON_X86_UNARY(name) \
  Form{[](Operands& o) { o.x.name(o.Vector(0), o.VectorOrMemory(1)); }, 0}
#define TENON_X86_BINARY(name) \
  Form{[](Operands& o) { o.x.name(o.Vector(0), o.Vector(1), o.VectorOrMemory(2)); }, 1}
#define TENON_X86_UNARY_WITH_BYTE(name)                               \
  Form {                                                              \
    [](Operands& o) { o.x.name(o.Vector(0), o.Vector(1), o.Byte()); } \
  }
#define TENON_X86_BINARY_WITH_BYTE(name) \
  Form{[](Operands& o) { o.x.name(o.Vector(0), o.Vector(1), o.VectorOrMemory(2), o.Byte()); }, 1}
// The third source is a mask, which picks the second.
#define TENON_X86_BLEND(name) \
  Form{[](Operands& o) { o.x.name(o.Vector(0) | o.Mask(3), o.Vector(1), o.VectorOrMemory(2)); }, 1}
// Any other, as statements on the Operands `o`.
#define TENON_X86(...)               \
  Form {                             \
    [](Operands& o) { __VA_ARGS__; } \
  }

}  // namespace tenon::plugin::cpu::x86
