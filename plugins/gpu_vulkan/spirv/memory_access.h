// A kernel's untyped memories: bindings, reached by address, and shared memory, an array of words.
#pragma once

#include "c_api/tenon_kernel.h"
#include "gpu_vulkan/spirv/arithmetic.h"

namespace tenon::plugin::vulkan {

// A byte of memory: a U64 address, or a U32 offset into shared memory.
struct Address {
  Value at;

  bool is_shared() const { return at.type == TENON_TYPE_U32; }
  // Moves by a signed count of elements.
  Address Plus(Value index, TenonType type) const;
  Address Plus(int64_t bytes) const;
};

class MemoryAccess {
 public:
  MemoryAccess(SpirvBuilder& builder, const SpirvTarget& target, int64_t shared_bytes);

  Value Load(const Address& address, TenonType type);
  Value LoadIf(Value mask, const Address& address, TenonType type);
  void Store(const Address& address, TenonType type, Value value);

  // Whether these neighbouring elements are whole words, which the two functions below need.
  static bool FillsWords(TenonType type, int lanes, int alignment);
  Values LoadVector(const Address& address, TenonType type, int lanes, int alignment);
  void StoreVector(const Address& address, TenonType type, const Values& values, int alignment);

  void Atomic(TenonOpcode opcode, const Address& address, TenonType type, Value value);
  Value CompareExchange(const Address& address, Value expected, Value desired);
  void Barrier();

 private:
  Id PointerTo(const Address& address, Id type);
  Id Read(const Address& address, Id type, uint32_t bytes);
  void Write(const Address& address, Id type, uint32_t bytes, Id value);
  // Returns the element's earlier value.
  Value Update(spv::Op op, const Address& address, TenonType type, const Words& operands);
  void AddFloatByExchange(const Address& address, TenonType type, Value value);
  bool AccessesDirectly(const Address& address, TenonType type) const;
  Id WordsType(int count);

  SpirvBuilder& builder_;
  const SpirvTarget target_;
  const Arithmetic arithmetic_;
  Id shared_ = 0;
};

}  // namespace tenon::plugin::vulkan
