// A kernel's untyped memories: bindings, reached by address, and shared memory, an array of words.
#pragma once

#include "c_api/tenon_kernel.h"
#include "gpu_vulkan/spirv/arithmetic.h"

namespace tenon::plugin::vulkan {

// A byte of memory: a U64 address, or a U32 offset into shared memory.
struct Place {
  Value at;

  bool is_shared() const { return at.type == TENON_TYPE_U32; }
  // Moves by a signed count of elements.
  Place Plus(Value index, TenonType type) const;
  Place Plus(int64_t bytes) const;
};

class MemoryAccess {
 public:
  MemoryAccess(Builder& builder, const Target& target, int64_t shared_bytes);

  Value Load(const Place& place, TenonType type);
  Value LoadIf(Value mask, const Place& place, TenonType type);
  void Store(const Place& place, TenonType type, Value value);

  // Whether these neighbouring elements are whole words, which the two functions below need.
  static bool FillsWords(TenonType type, int lanes, int alignment);
  Values LoadVector(const Place& place, TenonType type, int lanes, int alignment);
  void StoreVector(const Place& place, TenonType type, const Values& values, int alignment);

  void Atomic(TenonOpcode opcode, const Place& place, TenonType type, Value value);
  Value CompareExchange(const Place& place, Value expected, Value desired);
  void Barrier();

 private:
  Id PointerTo(const Place& place, Id type);
  Id Read(const Place& place, Id type, uint32_t bytes);
  void Write(const Place& place, Id type, uint32_t bytes, Id value);
  // Returns the element's earlier value.
  Value Update(spv::Op op, const Place& place, TenonType type, const Words& operands);
  void AddFloatByExchange(const Place& place, TenonType type, Value value);
  bool AccessesDirectly(const Place& place, TenonType type) const;
  Id WordsType(int count);

  Builder& builder_;
  const Target target_;
  const Arithmetic arithmetic_;
  Id shared_ = 0;
};

}  // namespace tenon::plugin::vulkan
