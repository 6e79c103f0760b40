#include "gpu_vulkan/spirv/memory_access.h"

#include <algorithm>
#include <bit>

#include "common/failure.h"
#include "gpu_vulkan/spirv/value_ops.h"

namespace tenon::plugin::vulkan {
namespace {

constexpr int kWordBytes = 4;

// Only accesses that are not private take part in barriers.
constexpr uint32_t kAccess =
    uint32_t{spv::MemoryAccessAlignedMask} | spv::MemoryAccessNonPrivatePointerMask;

int ByteSize(TenonType type) { return BitWidth(type) / 8; }

Address WordAround(const Address& address) { return {address.at & -kWordBytes}; }

Value BitInWord(const Address& address) { return (Cast(address.at, TENON_TYPE_U32) & 3) << 3; }

// How many words the next access takes, of those that are left.
int WordsAtOnce(const Address& address, int left, int alignment) {
  const int most = address.is_shared() ? 1 : std::min({left, alignment / kWordBytes, 4});
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(most)));
}

spv::Op IntegerAtomic(TenonOpcode opcode, bool is_signed) {
  switch (opcode) {
    case TENON_OP_ADD:
      return spv::OpAtomicIAdd;
    case TENON_OP_MIN:
      return is_signed ? spv::OpAtomicSMin : spv::OpAtomicUMin;
    case TENON_OP_MAX:
      return is_signed ? spv::OpAtomicSMax : spv::OpAtomicUMax;
    case TENON_OP_AND:
      return spv::OpAtomicAnd;
    case TENON_OP_OR:
      return spv::OpAtomicOr;
    case TENON_OP_XOR:
      return spv::OpAtomicXor;
    default:
      throw Failure(TENON_INVALID_ARGUMENT, "opcode " + std::to_string(opcode) + " is not atomic");
  }
}

}  // namespace

Address Address::Plus(Value index, TenonType type) const {
  return {at + Cast(index, at.type) * ByteSize(type)};
}

Address Address::Plus(int64_t bytes) const { return bytes == 0 ? *this : Address{at + bytes}; }

MemoryAccess::MemoryAccess(SpirvBuilder& builder, const SpirvTarget& target, int64_t shared_bytes)
    : builder_(builder), target_(target), arithmetic_(target) {
  if (shared_bytes == 0) return;
  const Id length = builder.Word((shared_bytes + kWordBytes - 1) / kWordBytes);
  shared_ = builder.Global(spv::StorageClassWorkgroup,
                           builder.DeclareType(spv::OpTypeArray, {WordsType(1), length}));
}

Id MemoryAccess::WordsType(int count) {
  const Id word = builder_.Type(TENON_TYPE_U32);
  return count == 1 ? word
                    : builder_.DeclareType(spv::OpTypeVector, {word, static_cast<Id>(count)});
}

Id MemoryAccess::PointerTo(const Address& address, Id type) {
  if (address.is_shared()) {
    return builder_.EmitId(spv::OpAccessChain, builder_.Pointer(spv::StorageClassWorkgroup, type),
                           {shared_, (address.at >> 2).id});
  }
  return builder_.EmitId(spv::OpConvertUToPtr,
                         builder_.Pointer(spv::StorageClassPhysicalStorageBuffer, type),
                         {address.at.id});
}

Id MemoryAccess::Read(const Address& address, Id type, uint32_t bytes) {
  return builder_.EmitId(spv::OpLoad, type, {PointerTo(address, type), kAccess, bytes});
}

void MemoryAccess::Write(const Address& address, Id type, uint32_t bytes, Id value) {
  builder_.Do(spv::OpStore, {PointerTo(address, type), value, kAccess, bytes});
}

bool MemoryAccess::AccessesDirectly(const Address& address, TenonType type) const {
  if (address.is_shared()) return ByteSize(type) == kWordBytes;
  return ByteSize(type) >= kWordBytes || target_.has(kNarrowAccess);
}

Value MemoryAccess::Load(const Address& address, TenonType type) {
  if (AccessesDirectly(address, type)) {
    const TenonType raw = UnsignedOf(type);
    const Value bits = {&builder_, Read(address, builder_.Type(raw), ByteSize(type)), raw};
    return arithmetic_.FromBits(ByteSize(type) < kWordBytes ? Cast(bits, TENON_TYPE_U32) : bits,
                                type);
  }
  if (ByteSize(type) > kWordBytes) return LoadVector(address, type, 1, ByteSize(type))[0];
  return arithmetic_.FromBits(Load(WordAround(address), TENON_TYPE_U32) >> BitInWord(address),
                              type);
}

Value MemoryAccess::LoadIf(Value mask, const Address& address, TenonType type) {
  const Variable result = builder_.NewVariable(arithmetic_.Constant(builder_, type, 0));
  builder_.BeginIf(mask);
  result.Set(Load(address, type));
  builder_.End();
  return result.Get();
}

void MemoryAccess::Store(const Address& address, TenonType type, Value value) {
  if (AccessesDirectly(address, type)) {
    const Value bits = Cast(BitsOf(value), UnsignedOf(type));
    return Write(address, builder_.Type(bits.type), ByteSize(type), bits.id);
  }
  if (ByteSize(type) > kWordBytes) return StoreVector(address, type, {value}, ByteSize(type));
  // Other threads may be storing to the rest of the word.
  const Value shift = BitInWord(address);
  const Value field = builder_.Constant(TENON_TYPE_U32, (1 << BitWidth(type)) - 1) << shift;
  Atomic(TENON_OP_AND, WordAround(address), TENON_TYPE_U32, Not(field));
  Atomic(TENON_OP_OR, WordAround(address), TENON_TYPE_U32, CleanBits(value, type) << shift);
}

bool MemoryAccess::FillsWords(TenonType type, int lanes, int alignment) {
  return alignment >= kWordBytes && lanes * ByteSize(type) % kWordBytes == 0;
}

Values MemoryAccess::LoadVector(const Address& address, TenonType type, int lanes, int alignment) {
  const int count = lanes * ByteSize(type) / kWordBytes;
  Values words;
  while (std::ssize(words) < count) {
    const int some = WordsAtOnce(address, count - std::ssize(words), alignment);
    const Id vector =
        Read(address.Plus(kWordBytes * std::ssize(words)), WordsType(some), kWordBytes * some);
    for (uint32_t i = 0; i < some; ++i) {
      words.push_back(some == 1
                          ? Value{&builder_, vector, TENON_TYPE_U32}
                          : builder_.Emit(spv::OpCompositeExtract, TENON_TYPE_U32, {vector, i}));
    }
  }
  Values values;
  for (int bit = 0; bit < 32 * count; bit += BitWidth(type)) {
    Value bits = words[bit / 32];
    if (BitWidth(type) == 64) bits = JoinWords(bits, words[bit / 32 + 1]);
    values.push_back(arithmetic_.FromBits(bit % 32 == 0 ? bits : bits >> bit % 32, type));
  }
  return values;
}

void MemoryAccess::StoreVector(const Address& address, TenonType type, const Values& values,
                               int alignment) {
  Values words;
  for (int lane = 0; lane < std::ssize(values); ++lane) {
    const Value bits = CleanBits(values[lane], type);
    if (const int shift = lane * BitWidth(type) % 32; shift > 0) {
      words.back() = words.back() | bits << shift;
    } else {
      words.push_back(LowWord(bits));
      if (BitWidth(type) == 64) words.push_back(HighWord(bits));
    }
  }
  for (int done = 0; done < std::ssize(words);) {
    const int some = WordsAtOnce(address, std::ssize(words) - done, alignment);
    Words parts;
    for (int i = 0; i < some; ++i) parts.push_back(words[done + i].id);
    const Id vector =
        some == 1 ? parts[0] : builder_.EmitId(spv::OpCompositeConstruct, WordsType(some), parts);
    Write(address.Plus(kWordBytes * done), WordsType(some), kWordBytes * some, vector);
    done += some;
  }
}

Value MemoryAccess::Update(spv::Op op, const Address& address, TenonType type,
                           const Words& operands) {
  if (BitWidth(type) == 64) {
    if (!target_.has(kAtomic64)) {
      throw Failure(TENON_UNIMPLEMENTED,
                    "a scatter that combines 64-bit elements needs atomics that the device lacks");
    }
    builder_.Require(spv::CapabilityInt64Atomics);
  }
  Words all = {PointerTo(address, builder_.Type(type)),
               builder_.Word(address.is_shared() ? spv::ScopeWorkgroup : spv::ScopeQueueFamily),
               builder_.Word(spv::MemorySemanticsMaskNone)};
  all.insert(all.end(), operands.begin(), operands.end());
  return builder_.Emit(op, type, all);
}

Value MemoryAccess::CompareExchange(const Address& address, Value expected, Value desired) {
  return Update(spv::OpAtomicCompareExchange, address, expected.type,
                {builder_.Word(spv::MemorySemanticsMaskNone), desired.id, expected.id});
}

void MemoryAccess::AddFloatByExchange(const Address& address, TenonType type, Value value) {
  const Variable seen =
      builder_.NewVariable(Update(spv::OpAtomicLoad, address, UnsignedOf(type), {}));
  builder_.BeginLoop();
  const Value expected = seen.Get();
  const Value sum =
      arithmetic_.Apply(TENON_OP_ADD, type, type, {arithmetic_.FromBits(expected, type), value});
  const Value found = CompareExchange(address, expected, BitsOf(sum));
  seen.Set(found);
  builder_.BreakIf(Eq(found, expected));
  builder_.End();
}

void MemoryAccess::Atomic(TenonOpcode opcode, const Address& address, TenonType type, Value value) {
  if (!IsFloat(type)) {
    Update(IntegerAtomic(opcode, IsSigned(type)), address, type, {value.id});
  } else if (type == TENON_TYPE_F32 && target_.has(kAtomicFloatAdd)) {
    builder_.Require(spv::CapabilityAtomicFloat32AddEXT);
    builder_.RequireExtension("SPV_EXT_shader_atomic_float_add");
    Update(spv::OpAtomicFAddEXT, address, type, {value.id});
  } else {
    AddFloatByExchange(address, type, value);
  }
}

void MemoryAccess::Barrier() {
  constexpr uint32_t kSemantics =
      uint32_t{spv::MemorySemanticsAcquireReleaseMask} | spv::MemorySemanticsUniformMemoryMask |
      spv::MemorySemanticsWorkgroupMemoryMask | spv::MemorySemanticsMakeAvailableMask |
      spv::MemorySemanticsMakeVisibleMask;
  const Id group = builder_.Word(spv::ScopeWorkgroup);
  builder_.Do(spv::OpControlBarrier, {group, group, builder_.Word(kSemantics)});
}

}  // namespace tenon::plugin::vulkan
