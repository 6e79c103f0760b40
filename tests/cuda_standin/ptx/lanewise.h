// Makes an instruction out of a function of one lane's values.
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "ptx/decoder.h"

namespace cuda_standin::ptx {

template <typename T>
using Storage = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <typename T>
inline T Unpack(Storage<T> bits) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<T>(bits);
  } else {
    return static_cast<T>(bits);
  }
}

template <typename T>
inline Storage<T> Pack(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<Storage<T>>(value);
  } else {
    return static_cast<Storage<T>>(value);
  }
}

template <typename T>
[[gnu::noinline]] void Blend(T* __restrict to, const T* __restrict from, Mask mask) {
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const T take = (mask & kLaneBits[lane]) != 0 ? ~T{0} : 0;
    to[lane] = (from[lane] & take) | (to[lane] & ~take);
  }
}

template <typename F, typename Call = decltype(&F::operator())>
struct Lanewise;

template <typename F, typename R, typename... A>
struct Lanewise<F, R (F::*)(A...) const> {
  static constexpr bool kWide = sizeof(R) == 8;

  template <bool kActiveOnly, size_t... kIndex>
  [[gnu::always_inline]] static void Apply(const Instruction& instruction, const Warp& warp,
                                           Mask mask, std::index_sequence<kIndex...>) {
    std::byte* const file = warp.registers;
    const auto operands = instruction.operands;
    const auto compute = [&](int lane) __attribute__((always_inline)) {
      return Pack(
          F{}(Unpack<A>(reinterpret_cast<Storage<A>*>(file + operands[kIndex + 1])[lane])...));
    };
    auto* const result = warp.Lanes<Storage<R>>(operands[0]);
    if constexpr (kActiveOnly) {
      ForEachLane(mask, [&](int lane) { result[lane] = compute(lane); });
    } else {
      alignas(32) Storage<R> scratch[kWarpSize];
      Storage<R>* const out = mask == kAllLanes ? result : scratch;
      // A result is either apart from an operand or exactly on top of it.
#pragma GCC ivdep
      for (int lane = 0; lane < kWarpSize; ++lane) out[lane] = compute(lane);
      if (mask != kAllLanes) Blend(result, scratch, mask);
    }
  }

  template <bool kActiveOnly>
  static void Handle(const Instruction& instruction, Warp& warp, Mask mask) {
    Apply<kActiveOnly>(instruction, warp, mask, std::index_sequence_for<A...>());
  }
};

// Emits `F`, a lambda without captures, for all lanes at once: it must be harmless on any bits.
template <typename F, typename... Values>
Value Map(Decoder& d, F, Values... operands) {
  const Value result = d.Temporary(Lanewise<F>::kWide);
  d.Emit(Lanewise<F>::template Handle<false>, {result, operands...});
  return result;
}

// The same for a lambda that does not vectorise, and so runs on active lanes only.
template <typename F, typename... Values>
Value MapActive(Decoder& d, F, Values... operands) {
  const Value result = d.Temporary(Lanewise<F>::kWide);
  d.Emit(Lanewise<F>::template Handle<true>, {result, operands...});
  return result;
}

// These call `visit` with a value of the C++ type in which a PTX type is computed.

template <typename Visit>
auto WithBits(bool wide, Visit visit) {
  return wide ? visit(uint64_t{}) : visit(uint32_t{});
}

template <typename Visit>
auto WithInteger(Type type, Visit visit) {
  if (!type.is_signed()) return WithBits(type.wide(), visit);
  return type.wide() ? visit(int64_t{}) : visit(int32_t{});
}

template <typename Visit>
auto WithFloat(bool wide, Visit visit) {
  return wide ? visit(double{}) : visit(float{});
}

}  // namespace cuda_standin::ptx
