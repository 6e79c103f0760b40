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

Place WordAround(const Place& place) { return {place.at & -kWordBytes}; }

Value BitInWord(const Place& place) { return (Cast(place.at, TENON_TYPE_U32) & 3) << 3; }

// How many words the next access takes, of those that are left.
int WordsAtOnce(const Place& place, int left, int alignment) {
  const int most = place.is_shared() ? 1 : std::min({left, alignment / kWordBytes, 4});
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

Place Place::Plus(Value index, TenonType type) const {
  return {at + Cast(index, at.type) * ByteSize(type)};
}

Place Place::Plus(int64_t bytes) const { return bytes == 0 ? *this : Place{at + bytes}; }

MemoryAccess::MemoryAccess(Builder& builder, const Target& target, int64_t shared_bytes)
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

Id MemoryAccess::PointerTo(const Place& place, Id type) {
  if (place.is_shared()) {
    return builder_.EmitId(spv::OpAccessChain, builder_.Pointer(spv::StorageClassWorkgroup, type),
                           {shared_, (place.at >> 2).id});
  }
  return builder_.EmitId(spv::OpConvertUToPtr,
                         builder_.Pointer(spv::StorageClassPhysicalStorageBuffer, type),
                         {place.at.id});
}

Id MemoryAccess::Read(const Place& place, Id type, uint32_t bytes) {
  return builder_.EmitId(spv::OpLoad, type, {PointerTo(place, type), kAccess, bytes});
}

void MemoryAccess::Write(const Place& place, Id type, uint32_t bytes, Id value) {
  builder_.Do(spv::OpStore, {PointerTo(place, type), value, kAccess, bytes});
}

bool MemoryAccess::AccessesDirectly(const Place& place, TenonType type) const {
  if (place.is_shared()) return ByteSize(type) == kWordBytes;
  return ByteSize(type) >= kWordBytes || target_.has(kNarrowAccess);
}

Value MemoryAccess::Load(const Place& place, TenonType type) {
  if (AccessesDirectly(place, type)) {
    const TenonType raw = UnsignedOf(type);
    const Value bits = {&builder_, Read(place, builder_.Type(raw), ByteSize(type)), raw};
    return arithmetic_.FromBits(ByteSize(type) < kWordBytes ? Cast(bits, TENON_TYPE_U32) : bits,
                                type);
  }
  if (ByteSize(type) > kWordBytes) return LoadVector(place, type, 1, ByteSize(type))[0];
  return arithmetic_.FromBits(Load(WordAround(place), TENON_TYPE_U32) >> BitInWord(place), type);
}

Value MemoryAccess::LoadIf(Value mask, const Place& place, TenonType type) {
  const Variable result = builder_.NewVariable(arithmetic_.Constant(builder_, type, 0));
  builder_.BeginIf(mask);
  result.Set(Load(place, type));
  builder_.End();
  return result.Get();
}

void MemoryAccess::Store(const Place& place, TenonType type, Value value) {
  if (AccessesDirectly(place, type)) {
    const Value bits = Cast(BitsOf(value), UnsignedOf(type));
    return Write(place, builder_.Type(bits.type), ByteSize(type), bits.id);
  }
  if (ByteSize(type) > kWordBytes) return StoreVector(place, type, {value}, ByteSize(type));
  // Other threads may be storing to the rest of the word.
  const Value shift = BitInWord(place);
  const Value field = builder_.Constant(TENON_TYPE_U32, (1 << BitWidth(type)) - 1) << shift;
  Atomic(TENON_OP_AND, WordAround(place), TENON_TYPE_U32, Not(field));
  Atomic(TENON_OP_OR, WordAround(place), TENON_TYPE_U32, CleanBits(value, type) << shift);
}

bool MemoryAccess::FillsWords(TenonType type, int lanes, int alignment) {
  return alignment >= kWordBytes && lanes * ByteSize(type) % kWordBytes == 0;
}

Values MemoryAccess::LoadVector(const Place& place, TenonType type, int lanes, int alignment) {
  const int count = lanes * ByteSize(type) / kWordBytes;
  Values words;
  while (std::ssize(words) < count) {
    const int some = WordsAtOnce(place, count - std::ssize(words), alignment);
    const Id vector =
        Read(place.Plus(kWordBytes * std::ssize(words)), WordsType(some), kWordBytes * some);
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

void MemoryAccess::StoreVector(const Place& place, TenonType type, const Values& values,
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
    const int some = WordsAtOnce(place, std::ssize(words) - done, alignment);
    Words parts;
    for (int i = 0; i < some; ++i) parts.push_back(words[done + i].id);
    const Id vector =
        some == 1 ? parts[0] : builder_.EmitId(spv::OpCompositeConstruct, WordsType(some), parts);
    Write(place.Plus(kWordBytes * done), WordsType(some), kWordBytes * some, vector);
    done += some;
  }
}

Value MemoryAccess::Update(spv::Op op, const Place& place, TenonType type, const Words& operands) {
  if (BitWidth(type) == 64) {
    if (!target_.has(kAtomic64)) {
      throw Failure(TENON_UNIMPLEMENTED,
                    "a scatter that combines 64-bit elements needs atomics that the device lacks");
    }
    builder_.Require(spv::CapabilityInt64Atomics);
  }
  Words all = {PointerTo(place, builder_.Type(type)),
               builder_.Word(place.is_shared() ? spv::ScopeWorkgroup : spv::ScopeQueueFamily),
               builder_.Word(spv::MemorySemanticsMaskNone)};
  all.insert(all.end(), operands.begin(), operands.end());
  return builder_.Emit(op, type, all);
}

Value MemoryAccess::CompareExchange(const Place& place, Value expected, Value desired) {
  return Update(spv::OpAtomicCompareExchange, place, expected.type,
                {builder_.Word(spv::MemorySemanticsMaskNone), desired.id, expected.id});
}

void MemoryAccess::AddFloatByExchange(const Place& place, TenonType type, Value value) {
  const Variable seen =
      builder_.NewVariable(Update(spv::OpAtomicLoad, place, UnsignedOf(type), {}));
  builder_.BeginLoop();
  const Value expected = seen.Get();
  const Value sum =
      arithmetic_.Apply(TENON_OP_ADD, type, type, {arithmetic_.FromBits(expected, type), value});
  const Value found = CompareExchange(place, expected, BitsOf(sum));
  seen.Set(found);
  builder_.BreakIf(Eq(found, expected));
  builder_.End();
}

void MemoryAccess::Atomic(TenonOpcode opcode, const Place& place, TenonType type, Value value) {
  if (!IsFloat(type)) {
    Update(IntegerAtomic(opcode, IsSigned(type)), place, type, {value.id});
  } else if (type == TENON_TYPE_F32 && target_.has(kAtomicFloatAdd)) {
    builder_.Require(spv::CapabilityAtomicFloat32AddEXT);
    builder_.RequireExtension("SPV_EXT_shader_atomic_float_add");
    Update(spv::OpAtomicFAddEXT, place, type, {value.id});
  } else {
    AddFloatByExchange(place, type, value);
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
