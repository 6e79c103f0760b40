// Loads, stores and atomics.
#include <algorithm>
#include <cmath>

#include "narrow_float.h"
#include "ptx/addresses.h"
#include "ptx/lanewise.h"

namespace cuda_standin::ptx {
namespace {

template <typename T>
T Read(const std::byte* pointer) {
  T value;
  std::memcpy(&value, pointer, sizeof(T));
  return value;
}

template <typename T>
void Write(std::byte* pointer, T value) {
  std::memcpy(pointer, &value, sizeof(T));
}

template <typename T>
void Load(const Instruction& instruction, Warp& warp, Mask mask) {
  Pointers pointers;
  Resolve(instruction, warp, mask, Access::kRead, sizeof(T) * instruction.count, pointers);
  for (int i = 0; i < instruction.count; ++i) {
    auto* const values = warp.Lanes<Storage<T>>(instruction.operands[i]);
    const auto load = [&](int lane) {
      values[lane] = Pack(Read<T>(pointers[lane] + i * sizeof(T)));
    };
    if (mask == kAllLanes) {
#pragma GCC unroll 8
      for (int lane = 0; lane < kWarpSize; ++lane) load(lane);
    } else {
      ForEachLane(mask, load);
    }
  }
}

// A load from an address that is the same in all lanes.
template <typename T>
void Broadcast(const Instruction& instruction, Warp& warp, Mask mask) {
  const int lane = std::countr_zero(mask);
  const uint64_t address =
      warp.Lanes<uint64_t>(instruction.operands[kAddressOperand])[lane] + instruction.immediate;
  std::array<Storage<T>, kWarpSize> values;
  values.fill(Pack(Read<T>(ResolveOne(warp, lane, Space::kParam, address, sizeof(T), sizeof(T)))));
  Blend(warp.Lanes<Storage<T>>(instruction.operands[0]), values.data(), mask);
}

template <typename T>
void Store(const Instruction& instruction, Warp& warp, Mask mask) {
  Pointers pointers;
  Resolve(instruction, warp, mask, Access::kWrite, sizeof(T) * instruction.count, pointers);
  for (int i = 0; i < instruction.count; ++i) {
    const auto* const values = warp.Lanes<Storage<T>>(instruction.operands[i]);
    ForEachLane(mask,
                [&](int lane) { Write(pointers[lane] + i * sizeof(T), Unpack<T>(values[lane])); });
  }
}

// Operands: the old value, then the one or two arguments.
template <typename F, typename T>
void Atomic(const Instruction& instruction, Warp& warp, Mask mask) {
  Pointers pointers;
  Resolve(instruction, warp, mask, Access::kAtomic, sizeof(T), pointers);
  const auto operand = [&](int i) { return warp.Lanes<Storage<T>>(instruction.operands[i]); };
  ForEachLane(mask, [&](int lane) {
    const T old = Read<T>(pointers[lane]);
    Write<T>(pointers[lane], F{}(old, Unpack<T>(operand(1)[lane]), Unpack<T>(operand(2)[lane])));
    operand(0)[lane] = Pack(old);
  });
}

template <typename T, typename F>
Handler AtomicOf(F) {
  return Atomic<F, T>;
}

template <float (*kWiden)(uint32_t), uint32_t (*kNarrow)(float)>
Handler NarrowAtomicAdd(bool packed) {
  static constexpr auto kAdd = [](uint32_t a, uint32_t b) {
    return kNarrow(kWiden(a) + kWiden(b));
  };
  if (!packed)
    return AtomicOf<uint16_t>([](uint32_t a, uint32_t b, uint32_t) { return kAdd(a, b); });
  return AtomicOf<uint32_t>(
      [](uint32_t a, uint32_t b, uint32_t) { return kAdd(a, b) | kAdd(a >> 16, b >> 16) << 16; });
}

inline float Flushed(float a) { return std::abs(a) < 0x1p-126F ? std::copysign(0.0F, a) : a; }

Handler FloatAtomic(Decoder& d, Type type, Space space) {
  d.Check(d.Take("add") && d.Take("noftz") == (type.element().bits == 16));
  if (type.kind == Type::kBFloat) return NarrowAtomicAdd<FromBFloat, ToBFloat>(type.packed);
  if (type.element().bits == 16) return NarrowAtomicAdd<FromHalf, ToHalf>(type.packed);
  if (type.wide()) return AtomicOf<double>([](double a, double b, double) { return a + b; });
  if (space == Space::kShared)
    return AtomicOf<float>([](float a, float b, float) { return a + b; });
  // In global memory, atom.add.f32 flushes subnormal inputs and results.
  return AtomicOf<float>([](float a, float b, float) { return Flushed(Flushed(a) + Flushed(b)); });
}

template <typename T>
Handler CompareAndSwap() {
  return AtomicOf<T>([](T a, T expected, T b) { return a == expected ? b : a; });
}

template <typename T>
Handler IntegerAtomic(Decoder& d) {
  using U = std::make_unsigned_t<T>;
  if (d.Take("min")) return AtomicOf<T>([](T a, T b, T) { return std::min(a, b); });
  if (d.Take("max")) return AtomicOf<T>([](T a, T b, T) { return std::max(a, b); });
  if (d.Take("add")) return AtomicOf<U>([](U a, U b, U) { return a + b; });
  if constexpr (std::is_unsigned_v<T>) {
    if (d.Take("and")) return AtomicOf<T>([](T a, T b, T) { return a & b; });
    if (d.Take("or")) return AtomicOf<T>([](T a, T b, T) { return a | b; });
    if (d.Take("xor")) return AtomicOf<T>([](T a, T b, T) { return a ^ b; });
    if (d.Take("exch")) return AtomicOf<T>([](T, T b, T) { return b; });
    if (d.Take("inc")) return AtomicOf<T>([](T a, T b, T) { return a >= b ? 0 : a + 1; });
    if (d.Take("dec")) return AtomicOf<T>([](T a, T b, T) { return a == 0 || a > b ? b : a - 1; });
  }
  d.Fail("unknown operation");
}

// Calls `visit` with a value of the type in which an element lies in memory.
template <typename Visit>
Handler WithElement(Type type, Visit visit) {
  if (type.bits == 8) return type.is_signed() ? visit(int8_t{}) : visit(uint8_t{});
  if (type.bits == 16) return type.is_signed() ? visit(int16_t{}) : visit(uint16_t{});
  return WithBits(type.wide(), visit);
}

struct Target {
  Type type;
  Space space;
  int count;
  const Operand& address;
};

// Warps run one at a time, so memory orders and scopes ask for nothing more.
Target TakeTarget(Decoder& d, size_t address_index) {
  d.TakeOneOf({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel"});
  d.TakeOneOf({"cta", "gpu", "sys"});
  d.TakeCacheHints();
  const int count = 1 << (d.TakeOneOf({"v2", "v4"}) + 1);
  Target target{d.TakeType(), d.TakeSpace(), count, d.operand(address_index)};
  const size_t bytes = target.type.bits / 8 * count;
  d.Check(target.address.kind == Operand::kAddress && bytes >= 1 && bytes <= 16);
  if (target.space == Space::kParam) target.space = d.SpaceOfParameter(target.address.items[0]);
  if (target.space == Space::kShared || target.space == Space::kGeneric) {
    d.kernel().shared_granule = std::min(d.kernel().shared_granule, bytes);
  }
  return target;
}

void EmitAccess(Decoder& d, Handler handler, const Target& target,
                const std::array<Value, 4>& data) {
  const Value address = d.Address(target.address.items[0]);
  Instruction& instruction = d.Emit(handler, {data[0], data[1], data[2], data[3], address});
  instruction.immediate = target.address.offset;
  instruction.space = target.space;
  instruction.count = target.count;
}

void DecodeLoad(Decoder& d) {
  d.Take("nc");
  const Target target = TakeTarget(d, 1);
  const auto results = d.Items(0);
  d.Check(results.size() == target.count);
  std::array<Value, 4> data;
  std::array<bool, 4> needs_widening{};
  for (int i = 0; i < target.count; ++i) {
    data[i] = d.Destination(results[i], target.type, Decoder::kOrWider);
    needs_widening[i] = data[i].wide != target.type.wide();
    if (needs_widening[i]) data[i] = d.Temporary(false);
  }
  const bool uniform =
      target.space == Space::kParam && target.count == 1 && !d.IsRegister(target.address.items[0]);
  EmitAccess(
      d,
      WithElement(target.type,
                  [&]<typename T>(T) -> Handler { return uniform ? Broadcast<T> : Load<T>; }),
      target, data);
  for (int i = 0; i < target.count; ++i) {
    if (needs_widening[i]) d.Assign(results[i], target.type, data[i], Decoder::kOrWider);
  }
}

void DecodeStore(Decoder& d) {
  const Target target = TakeTarget(d, 0);
  const auto values = d.Items(1);
  d.Check(values.size() == target.count);
  std::array<Value, 4> data;
  for (int i = 0; i < target.count; ++i)
    data[i] = d.Source(values[i], target.type, Decoder::kOrWider);
  EmitAccess(d,
             WithElement(target.type,
                         []<typename T>(T) -> Handler { return Store<std::make_unsigned_t<T>>; }),
             target, data);
}

void DecodeAtomic(Decoder& d) {
  const size_t address_index = d.opcode() == "atom" ? 1 : 0;
  const Target target = TakeTarget(d, address_index);
  const Type type = target.type;
  const bool is_swap = d.Take("cas");
  d.Check(target.count == 1 && type.bits >= (is_swap || type.is_float() ? 16 : 32));
  Handler handler = nullptr;
  if (is_swap) {
    handler =
        WithElement(type, []<typename T>(T) { return CompareAndSwap<std::make_unsigned_t<T>>(); });
  } else if (type.is_float()) {
    handler = FloatAtomic(d, type, target.space);
  } else {
    handler = WithInteger(type, [&]<typename T>(T) { return IntegerAtomic<T>(d); });
  }
  const Value old =
      address_index == 1 ? d.Destination(d.operand(0), type) : d.Temporary(type.wide());
  const Value first = d.Source(address_index + 1, type);
  EmitAccess(d, handler, target, {old, first, is_swap ? d.Source(address_index + 2, type) : first});
}

}  // namespace

bool DecodeMemory(Decoder& d) {
  const std::string_view op = d.opcode();
  if (op == "ld" || op == "ldu") {
    DecodeLoad(d);
  } else if (op == "st") {
    DecodeStore(d);
  } else if (op == "atom" || op == "red") {
    DecodeAtomic(d);
  } else if (op == "membar" || op == "fence") {
    d.TakeOneOf({"sc", "acq_rel", "acquire", "release"});
    d.Check(d.TakeOneOf({"cta", "gl", "gpu", "sys"}) >= 0);
  } else {
    return false;
  }
  return true;
}

}  // namespace cuda_standin::ptx
