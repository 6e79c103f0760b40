// Writes a SPIR-V module that has one compute shader.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <spirv/unified1/spirv.hpp>
#include <string>
#include <vector>

#include "c_api/tenon_types.h"

namespace tenon::plugin::vulkan {

using Id = uint32_t;
using Words = std::vector<uint32_t>;

class SpirvBuilder;

// A scalar. Signed and unsigned integers share SPIR-V's unsigned types.
struct Value {
  SpirvBuilder* builder = nullptr;
  Id id = 0;
  TenonType type = TENON_TYPE_INVALID;
};
using Values = std::vector<Value>;

// A scalar that a thread can assign to.
struct Variable {
  Value pointer;

  Value Get() const;
  void Set(Value value) const;
};

int BitWidth(TenonType type);
bool IsFloat(TenonType type);
bool IsSigned(TenonType type);
TenonType UnsignedOf(TenonType type);

class SpirvBuilder {
 public:
  SpirvBuilder();
  SpirvBuilder(const SpirvBuilder&) = delete;
  SpirvBuilder& operator=(const SpirvBuilder&) = delete;

  void Require(spv::Capability capability) { capabilities_.insert(capability); }
  void RequireExtension(const std::string& name) { extensions_.insert(name); }
  void AddMode(spv::ExecutionMode mode, const Words& operands);
  void Annotate(spv::Op op, const Words& operands);

  // Equal types and constants are declared once.
  Id DeclareType(spv::Op op, const Words& operands);
  Id Type(TenonType type);
  Id Pointer(spv::StorageClass storage, Id pointee);
  Value Constant(TenonType type, uint64_t bits);
  Id Word(uint32_t value) { return Constant(TENON_TYPE_U32, value).id; }
  Id Global(spv::StorageClass storage, Id type);

  // These append to the current block.
  void Do(spv::Op op, const Words& operands);
  Id EmitId(spv::Op op, Id type, const Words& operands);
  Value Emit(spv::Op op, TenonType type, const Words& operands);
  // An instruction of GLSL.std.450.
  Value Extended(uint32_t instruction, TenonType type, Words operands);
  Variable NewVariable(Value initial);

  void BeginIf(Value condition);
  void BeginLoop();
  void BreakIf(Value condition);
  void End();
  bool has_loops() const { return has_loops_; }
  size_t body_words() const { return body_.size(); }

  std::string Finish();

 private:
  struct Construct {
    Id merge = 0;
    Id header = 0;  // This and `latch` are 0 for an if.
    Id latch = 0;
  };

  Id NewId() { return next_id_++; }
  void FallInto(Id label);

  Id next_id_ = 1;
  const Id glsl_ = NewId();
  const Id main_ = NewId();
  std::set<spv::Capability> capabilities_;
  std::set<std::string> extensions_;
  std::map<Words, Id> declared_;
  Words interface_;
  // The module's sections.
  Words modes_;
  Words annotations_;
  Words declarations_;
  Words variables_;
  Words body_;
  std::vector<Construct> open_;
  bool has_loops_ = false;
};

}  // namespace tenon::plugin::vulkan
