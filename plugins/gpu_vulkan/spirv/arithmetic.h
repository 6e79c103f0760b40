// A kernel's opcodes from ADD to BITCAST, for one lane.
#pragma once

#include "c_api/tenon_kernel.h"
#include "gpu_vulkan/spirv/builder.h"
#include "gpu_vulkan/target.h"

namespace tenon::plugin::vulkan {

// A device may lack narrow integers, so they are held extended to 32 bits.
class Arithmetic {
 public:
  explicit Arithmetic(const SpirvTarget& target) : target_(target) {}

  // Between such a value and a U32 or U64 with its bits. Bits above the type's do not matter.
  Value FromBits(Value bits, TenonType type) const;
  Value Constant(SpirvBuilder& builder, TenonType type, uint64_t bits) const;

  // `from` is the type of the last operand, and `to` that of the result.
  Value Apply(TenonOpcode opcode, TenonType from, TenonType to, const Values& x) const;

 private:
  Value OnFloats(TenonOpcode opcode, const Values& x) const;

  const SpirvTarget target_;
};

// The bits of a held value, extended with zeros to at least 32.
Value CleanBits(Value x, TenonType type);

}  // namespace tenon::plugin::vulkan
