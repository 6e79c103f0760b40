#include "gpu_vulkan/spirv/builder.h"

#include <algorithm>
#include <cstring>

#include "common/failure.h"

namespace tenon::plugin::vulkan {
namespace {

constexpr uint32_t kVersion = 0x10500;

void Append(Words& section, spv::Op op, const Words& first, const Words& rest = {}) {
  section.push_back((1 + first.size() + rest.size()) << spv::WordCountShift | op);
  section.insert(section.end(), first.begin(), first.end());
  section.insert(section.end(), rest.begin(), rest.end());
}

Words Literal(const std::string& text) {
  Words words(text.size() / 4 + 1);
  std::memcpy(words.data(), text.data(), text.size());
  return words;
}

}  // namespace

int BitWidth(TenonType type) {
  switch (type) {
    case TENON_TYPE_BOOL:
      return 1;
    case TENON_TYPE_I8:
    case TENON_TYPE_U8:
      return 8;
    case TENON_TYPE_I16:
    case TENON_TYPE_U16:
      return 16;
    case TENON_TYPE_I32:
    case TENON_TYPE_U32:
    case TENON_TYPE_F32:
      return 32;
    case TENON_TYPE_I64:
    case TENON_TYPE_U64:
    case TENON_TYPE_F64:
      return 64;
    default:
      throw Failure(TENON_UNIMPLEMENTED, "kernels have no type " + std::to_string(type));
  }
}

bool IsFloat(TenonType type) { return type == TENON_TYPE_F32 || type == TENON_TYPE_F64; }

bool IsSigned(TenonType type) { return type >= TENON_TYPE_I8 && type <= TENON_TYPE_I64; }

TenonType UnsignedOf(TenonType type) {
  const int width = BitWidth(type);
  if (width < 32) return width == 16 ? TENON_TYPE_U16 : TENON_TYPE_U8;
  return width == 32 ? TENON_TYPE_U32 : TENON_TYPE_U64;
}

Value Variable::Get() const {
  return pointer.builder->Emit(spv::OpLoad, pointer.type, {pointer.id});
}

void Variable::Set(Value value) const { pointer.builder->Do(spv::OpStore, {pointer.id, value.id}); }

SpirvBuilder::SpirvBuilder()
    : capabilities_{spv::CapabilityShader, spv::CapabilityInt64, spv::CapabilityVulkanMemoryModel,
                    spv::CapabilityPhysicalStorageBufferAddresses} {}

void SpirvBuilder::AddMode(spv::ExecutionMode mode, const Words& operands) {
  Append(modes_, spv::OpExecutionMode, {main_, mode}, operands);
}

void SpirvBuilder::Annotate(spv::Op op, const Words& operands) {
  Append(annotations_, op, operands);
}

Id SpirvBuilder::DeclareType(spv::Op op, const Words& operands) {
  Words key = operands;
  key.push_back(op);
  Id& id = declared_[key];
  if (id == 0) Append(declarations_, op, {id = NewId()}, operands);
  return id;
}

// Integers of under 32 bits are only for loads and stores.
Id SpirvBuilder::Type(TenonType type) {
  if (type == TENON_TYPE_BOOL) return DeclareType(spv::OpTypeBool, {});
  const uint32_t width = BitWidth(type);
  if (type == TENON_TYPE_F64) Require(spv::CapabilityFloat64);
  if (width == 8) Require(spv::CapabilityStorageBuffer8BitAccess);
  if (width == 16) Require(spv::CapabilityStorageBuffer16BitAccess);
  return IsFloat(type) ? DeclareType(spv::OpTypeFloat, {width})
                       : DeclareType(spv::OpTypeInt, {width, 0});
}

Id SpirvBuilder::Pointer(spv::StorageClass storage, Id pointee) {
  return DeclareType(spv::OpTypePointer, {storage, pointee});
}

Value SpirvBuilder::Constant(TenonType type, uint64_t bits) {
  spv::Op op = spv::OpConstant;
  Words words = {static_cast<uint32_t>(bits), static_cast<uint32_t>(bits >> 32)};
  words.resize(BitWidth(type) / 32);
  if (type == TENON_TYPE_BOOL) op = bits & 1 ? spv::OpConstantTrue : spv::OpConstantFalse;
  const Id type_id = Type(type);
  Words key = words;
  key.insert(key.end(), {type_id, op});
  Id& id = declared_[key];
  if (id == 0) Append(declarations_, op, {type_id, id = NewId()}, words);
  return {this, id, type};
}

Id SpirvBuilder::Global(spv::StorageClass storage, Id type) {
  const Id id = interface_.emplace_back(NewId());
  Append(declarations_, spv::OpVariable, {Pointer(storage, type), id, storage});
  return id;
}

void SpirvBuilder::Do(spv::Op op, const Words& operands) { Append(body_, op, operands); }

Id SpirvBuilder::EmitId(spv::Op op, Id type, const Words& operands) {
  const Id id = NewId();
  Append(body_, op, {type, id}, operands);
  return id;
}

Value SpirvBuilder::Emit(spv::Op op, TenonType type, const Words& operands) {
  const Id id = EmitId(op, Type(type), operands);
  const bool rounds = op == spv::OpFAdd || op == spv::OpFSub || op == spv::OpFMul ||
                      op == spv::OpFDiv || (op == spv::OpExtInst && IsFloat(type));
  if (rounds) Annotate(spv::OpDecorate, {id, spv::DecorationNoContraction});
  return {this, id, type};
}

Value SpirvBuilder::Extended(uint32_t instruction, TenonType type, Words operands) {
  operands.insert(operands.begin(), {glsl_, instruction});
  return Emit(spv::OpExtInst, type, operands);
}

Variable SpirvBuilder::NewVariable(Value initial) {
  const Variable variable = {{this, NewId(), initial.type}};
  const Id pointer = Pointer(spv::StorageClassFunction, Type(initial.type));
  Append(variables_, spv::OpVariable, {pointer, variable.pointer.id, spv::StorageClassFunction});
  variable.Set(initial);
  return variable;
}

void SpirvBuilder::FallInto(Id label) {
  Do(spv::OpBranch, {label});
  Do(spv::OpLabel, {label});
}

void SpirvBuilder::BeginIf(Value condition) {
  const Id inside = NewId();
  const Id merge = open_.emplace_back(Construct{NewId()}).merge;
  Do(spv::OpSelectionMerge, {merge, spv::SelectionControlMaskNone});
  Do(spv::OpBranchConditional, {condition.id, inside, merge});
  Do(spv::OpLabel, {inside});
}

void SpirvBuilder::BeginLoop() {
  has_loops_ = true;
  const Construct loop = open_.emplace_back(Construct{NewId(), NewId(), NewId()});
  FallInto(loop.header);
  Do(spv::OpLoopMerge, {loop.merge, loop.latch, spv::LoopControlMaskNone});
  FallInto(NewId());
}

void SpirvBuilder::BreakIf(Value condition) {
  const auto loop = std::find_if(open_.rbegin(), open_.rend(),
                                 [](const Construct& construct) { return construct.header != 0; });
  if (loop == open_.rend()) throw Failure(TENON_INVALID_ARGUMENT, "a break is in no loop");
  const Id next = NewId();
  Do(spv::OpBranchConditional, {condition.id, loop->merge, next});
  Do(spv::OpLabel, {next});
}

void SpirvBuilder::End() {
  const Construct construct = open_.back();
  open_.pop_back();
  if (construct.header == 0) return FallInto(construct.merge);
  FallInto(construct.latch);
  Do(spv::OpBranch, {construct.header});
  Do(spv::OpLabel, {construct.merge});
}

std::string SpirvBuilder::Finish() {
  const Id no_value = DeclareType(spv::OpTypeVoid, {});
  const Id signature = DeclareType(spv::OpTypeFunction, {no_value});
  const Id entry = NewId();
  Words words = {spv::MagicNumber, kVersion, /*generator=*/0, next_id_, /*schema=*/0};
  const auto add = [&](const Words& section) {
    words.insert(words.end(), section.begin(), section.end());
  };
  for (const spv::Capability capability : capabilities_) {
    Append(words, spv::OpCapability, {capability});
  }
  for (const std::string& name : extensions_) Append(words, spv::OpExtension, Literal(name));
  Append(words, spv::OpExtInstImport, {glsl_}, Literal("GLSL.std.450"));
  Append(words, spv::OpMemoryModel,
         {spv::AddressingModelPhysicalStorageBuffer64, spv::MemoryModelVulkan});
  Words name_and_interface = Literal("main");
  name_and_interface.insert(name_and_interface.end(), interface_.begin(), interface_.end());
  Append(words, spv::OpEntryPoint, {spv::ExecutionModelGLCompute, main_}, name_and_interface);
  add(modes_);
  add(annotations_);
  add(declarations_);
  Append(words, spv::OpFunction, {no_value, main_, spv::FunctionControlMaskNone, signature});
  Append(words, spv::OpLabel, {entry});
  add(variables_);
  add(body_);
  Append(words, spv::OpReturn, {});
  Append(words, spv::OpFunctionEnd, {});
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint32_t)};
}

}  // namespace tenon::plugin::vulkan
