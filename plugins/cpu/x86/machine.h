// A function as x86-64 instructions on any number of registers.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace tenon::plugin::cpu::x86 {

// Thrown where a function needs what this generator lacks, or would do poorly. LLVM then gets it.
struct Declined {
  const char* reason;
};

enum class Bank : uint8_t { kInteger, kVector, kMask };
inline constexpr int kBankCount = 3;

// As bits: all but rdx and rsp, and k0, which cannot mask.
inline uint32_t UsableRegisters(Bank bank, bool has_avx512) {
  if (bank == Bank::kVector) return has_avx512 ? 0xffffffff : 0xffff;
  return bank == Bank::kInteger ? 0xffeb : 0xfe;
}

// A position among a function's registers.
using Reg = int32_t;
inline constexpr Reg kNone = -1;
inline constexpr Reg kStackPointer = 0;

struct Register {
  Bank bank;
  uint8_t bytes;
  // No instruction gives a constant its value. That is an integer itself, and for any other bank a
  // place among the function's constants.
  bool is_constant = false;
  int64_t value = 0;
  Reg copy_of = kNone;  // For one that stands in for another within a loop.

  bool IsImmediate() const {
    return is_constant && bank == Bank::kInteger && value == static_cast<int32_t>(value);
  }
};

struct Address {
  Reg base = kNone;
  Reg index = kNone;
  int32_t scale = 1;
  int32_t offset = 0;
};

class Operands;

// How to write an instruction. It may take several of the processor's, which must read all sources
// before they write the result. Flags and rdx hold nothing from one instruction to the next.
struct Form {
  void (*encode)(Operands&) = nullptr;
  int8_t foldable = -1;  // The number of a source that may be in memory, or an immediate.
};

enum class Kind : uint8_t {
  kPure,    // It goes if nothing reads its result.
  kUpdate,  // Likewise, and it reads the result's earlier value.
  kFused,   // Pure, and a move shorter if its result is in the register of a source.
  kMove,
  kEffect,
  kLabel,
  kLoopHead,  // A label that a later jump goes back to.
  kJump,
  kBranch,
  kCall,  // Of the function whose position is the immediate. It changes all vectors and masks.
};

struct Instruction {
  Kind kind;
  Form form = {};
  uint8_t bytes = 0;  // Of the vectors that it works on.
  uint8_t depth = 0;  // How many loops it is in.
  Reg result = kNone;
  std::array<Reg, 3> sources = {kNone, kNone, kNone};
  Address address = {};
  int64_t immediate = 0;
  int32_t label = -1;

  bool is_label() const { return kind == Kind::kLabel || kind == Kind::kLoopHead; }
  bool is_jump() const { return kind == Kind::kJump || kind == Kind::kBranch; }

  // Visits each source and each register of the address, with whether it is foldable.
  template <typename Self, typename Visit>
  static void ForEachRead(Self& self, const Visit& visit) {
    for (int i = 0; i < 3 && self.sources[i] != kNone; ++i)
      visit(self.sources[i], i == self.form.foldable);
    if (self.address.base > kStackPointer) visit(self.address.base, false);
    if (self.address.index != kNone) visit(self.address.index, false);
  }
};

// A guess at how often code runs that is in so many loops.
inline float RunsAtDepth(int depth) {
  constexpr int kLogOfTrips = 3, kDeepestLoop = 20;
  return static_cast<float>(uint64_t{1} << kLogOfTrips * std::min(depth, kDeepestLoop));
}

// What every frame starts with, as offsets from the stack pointer.
namespace frame {
inline constexpr int kMaxArguments = 24;  // Of a call. They come first.
// A kernel's prologue leaves here its task, its scratch and the caller's stack pointer. Any
// prologue leaves the address of the function's own bindings and arguments in rdx.
inline constexpr int kTask = 8 * kMaxArguments;
inline constexpr int kScratch = kTask + 8;
inline constexpr int kCaller = kScratch + 8;
inline constexpr int kSpareWords = kCaller + 8;  // Two, for use within one instruction.
inline constexpr int kZero = kSpareWords + 16;
// Room for a mask as U32s.
inline constexpr int kSpareMask = 256;
inline constexpr int kFixedBytes = kSpareMask + 256;
}  // namespace frame

struct Function {
  bool is_subroutine = false;
  bool has_avx512 = false;
  std::vector<Register> registers = {{Bank::kInteger, 8}};
  std::vector<Instruction> code = {};
  std::string constants = {};
  int label_count = 0;
  int64_t frame_bytes = frame::kFixedBytes;

  Reg Add(const Register& added) {
    registers.push_back(added);
    return static_cast<Reg>(registers.size()) - 1;
  }

  // Returns its offset. The size is a power of two, or a multiple of 64.
  int32_t Reserve(int64_t bytes) {
    // Threads that call us may have little stack.
    constexpr int64_t kMaxFrameBytes = 32 << 10;
    const int64_t alignment = std::min<int64_t>(bytes, 64);
    frame_bytes = (frame_bytes + alignment - 1) / alignment * alignment + bytes;
    if (frame_bytes > kMaxFrameBytes) throw Declined{"a large frame"};
    return static_cast<int32_t>(frame_bytes - bytes);
  }
};

}  // namespace tenon::plugin::cpu::x86
