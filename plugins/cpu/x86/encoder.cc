#include "cpu/x86/encoder.h"

#include <bit>
#include <cstring>
#include <memory>

#include "cpu/x86/liveness.h"
#include "cpu/x86/operands.h"
#include "llvm/Support/MathExtras.h"

namespace tenon::plugin::cpu::x86 {
namespace {

using namespace Xbyak::util;

// With the loads and the store of operands that lie in the frame.
constexpr size_t kMaxBytesOfInstruction = 128;
constexpr size_t kMaxBytesOfEnds = 256;
constexpr int kLoopAlignment = 32;
constexpr int kFrameAlignment = 64;
// Of the integer registers. A subroutine keeps all that it uses.
constexpr uint32_t kKeptByKernels = 0xf028;

class Encoder {
 public:
  Encoder(const Function& function, const Allocation& allocation)
      : function_(function),
        allocation_(allocation),
        capacity_(function.constants.size() + function.code.size() * kMaxBytesOfInstruction +
                  kMaxBytesOfEnds),
        buffer_(std::make_unique_for_overwrite<uint8_t[]>(capacity_)),
        x_(capacity_, buffer_.get()),
        labels_(function.label_count) {}

  Encoded Run() {
    std::ranges::copy(function_.constants, buffer_.get());
    x_.setSize(function_.constants.size());
    Align(kCodeAlignment);
    encoded_.entry = x_.getSize();
    const uint32_t kept = KeptRegisters();
    Prologue(kept);
    for (size_t i = 0; i < function_.code.size(); ++i) Write(i);
    Epilogue(kept);
    encoded_.bytes.assign(reinterpret_cast<const char*>(buffer_.get()), x_.getSize());
    for (const Reference& jump : jumps_)
      Resolve(encoded_.bytes.data(), jump.end, labels_[jump.target]);
    return std::move(encoded_);
  }

 private:
  void Align(size_t alignment) { x_.nop(-x_.getSize() % alignment); }

  const Register& InfoOf(Reg reg) const { return function_.registers[reg]; }
  int NumberOf(Reg reg) const {
    return reg == kStackPointer ? rsp.getIdx() : allocation_.places[reg].number;
  }

  // Operands without registers of their own borrow the lowest that are vacant.
  uint32_t KeptRegisters() const {
    uint32_t used = 0;
    for (Reg reg = 1; reg < std::ssize(function_.registers); ++reg) {
      if (InfoOf(reg).bank == Bank::kInteger && NumberOf(reg) >= 0)
        used |= uint32_t{1} << NumberOf(reg);
    }
    constexpr int kMostBorrowed = 5;
    uint32_t unused = UsableRegisters(Bank::kInteger, function_.has_avx512) & ~used;
    for (int i = 0; i < kMostBorrowed; ++i) unused &= unused - 1;
    used = UsableRegisters(Bank::kInteger, function_.has_avx512) & ~unused;
    return used & (function_.is_subroutine ? 0xffff : kKeptByKernels);
  }

  void Prologue(uint32_t kept) {
    for (int number = 0; number < 16; ++number) {
      if ((kept >> number & 1) != 0) x_.push(Xbyak::Reg64(number));
    }
    if (!function_.is_subroutine) x_.mov(rax, rsp);
    x_.sub(rsp, FrameBytes(kept));
    if (function_.is_subroutine) return;
    x_.and_(rsp, static_cast<uint32_t>(-kFrameAlignment));
    x_.mov(ptr[rsp + frame::kCaller], rax);
    x_.mov(ptr[rsp + frame::kTask], rsi);
    x_.mov(ptr[rsp + frame::kScratch], rdx);
    x_.mov(rdx, rdi);
  }

  // It has room to read a vector that is wider than the last value. Below a kernel's frame, a
  // subroutine's is aligned too.
  uint32_t FrameBytes(uint32_t kept) const {
    const int64_t pushed = 8 * (1 + int64_t{std::popcount(kept)});
    return llvm::alignTo(function_.frame_bytes + kFrameAlignment + pushed, kFrameAlignment) -
           pushed;
  }

  void Epilogue(uint32_t kept) {
    if (function_.is_subroutine) {
      x_.add(rsp, FrameBytes(kept));
    } else {
      x_.mov(rsp, ptr[rsp + frame::kCaller]);
      x_.vzeroupper();
    }
    for (int number = 16; number-- > 0;) {
      if ((kept >> number & 1) != 0) x_.pop(Xbyak::Reg64(number));
    }
    x_.ret();
  }

  Xbyak::Address MemoryOf(Reg reg) const {
    if (InfoOf(reg).is_constant)
      return ptr[rip + static_cast<const void*>(buffer_.get() + InfoOf(reg).value)];
    return ptr[rsp + allocation_.places[reg].offset];
  }

  bool IsZero(const Register& vector) const {
    return vector.is_constant && std::string_view(function_.constants)
                                         .substr(vector.value, vector.bytes)
                                         .find_first_not_of('\0') == std::string_view::npos;
  }

  void Load(int number, Reg reg) {
    const Register& info = InfoOf(reg);
    if (info.bank == Bank::kVector) {
      const Xbyak::Xmm low(number);
      return IsZero(info) ? x_.vxorps(low, low, low)
                          : x_.vmovups(VectorRegister(number, info.bytes), MemoryOf(reg));
    }
    if (info.bank == Bank::kMask) return x_.kmovw(Xbyak::Opmask(number), MemoryOf(reg));
    info.is_constant ? x_.mov(Xbyak::Reg64(number), info.value)
                     : x_.mov(Xbyak::Reg64(number), MemoryOf(reg));
  }

  void Store(Reg reg, int number) {
    const Register& info = InfoOf(reg);
    if (info.bank == Bank::kVector)
      return x_.vmovups(MemoryOf(reg), VectorRegister(number, info.bytes));
    if (info.bank == Bank::kMask) return x_.kmovw(MemoryOf(reg), Xbyak::Opmask(number));
    x_.mov(MemoryOf(reg), Xbyak::Reg64(number));
  }

  static int FirstOf(uint32_t vacant) {
    if (vacant == 0) throw Declined{"a lack of registers"};
    return std::countr_zero(vacant);
  }

  // The number of a register that holds this one's value now. The allocator leaves room for each
  // value once, however often an instruction names it.
  int Fetch(Reg reg) {
    if (NumberOf(reg) >= 0) return NumberOf(reg);
    for (const auto& [known, number] : fetched_) {
      if (known == reg) return number;
    }
    uint32_t& vacant = vacant_[static_cast<int>(InfoOf(reg).bank)];
    const int number = FirstOf(vacant);
    vacant &= vacant - 1;
    Load(number, reg);
    fetched_.emplace_back(reg, number);
    return number;
  }

  void Move(Reg to, Reg from) {
    const int number = NumberOf(to);
    if (to == from || InfoOf(to).is_constant || (number >= 0 && number == NumberOf(from))) return;
    if (number < 0) return Store(to, Fetch(from));
    if (NumberOf(from) < 0) return Load(number, from);
    const int bytes = std::min(InfoOf(to).bytes, InfoOf(from).bytes);
    switch (InfoOf(to).bank) {
      case Bank::kInteger:
        return x_.mov(Xbyak::Reg64(number), Xbyak::Reg64(NumberOf(from)));
      case Bank::kVector:
        return x_.vmovaps(VectorRegister(number, bytes), VectorRegister(NumberOf(from), bytes));
      case Bank::kMask:
        return x_.kmovw(Xbyak::Opmask(number), Xbyak::Opmask(NumberOf(from)));
    }
  }

  void FetchSources(const Instruction& instruction, Operands& operands) {
    for (int i = 0; i < 3 && instruction.sources[i] != kNone; ++i) {
      const Reg reg = instruction.sources[i];
      const Register& info = InfoOf(reg);
      const bool is_in_memory =
          NumberOf(reg) < 0 && (info.bank != Bank::kInteger || !info.is_constant);
      operands.numbers[1 + i] = -1;
      if (i == instruction.form.foldable && info.IsImmediate()) {
        operands.folded_integer = static_cast<int32_t>(info.value);
      } else if (i == instruction.form.foldable && is_in_memory) {
        operands.folded.emplace(MemoryOf(reg));
      } else {
        operands.numbers[1 + i] = Fetch(reg);
      }
    }
    const Address& address = instruction.address;
    if (address.base == kNone) return;
    operands.address = Xbyak::Reg64(Fetch(address.base)) + static_cast<size_t>(address.offset);
    if (address.index != kNone)
      operands.address = operands.address + Xbyak::Reg64(Fetch(address.index)) * address.scale;
  }

  void WriteForm(size_t i) {
    const Instruction& instruction = function_.code[i];
    const Reg result = instruction.result;
    Operands operands(x_);
    operands.bytes = instruction.bytes;
    operands.immediate = instruction.immediate;
    FetchSources(instruction, operands);
    if (instruction.kind == Kind::kUpdate) {
      operands.numbers[0] = Fetch(result);
    } else if (result != kNone) {
      const uint32_t vacant =
          allocation_.vacant[static_cast<int>(InfoOf(result).bank)][WriteMoment(i)];
      operands.numbers[0] = NumberOf(result) >= 0 ? NumberOf(result) : FirstOf(vacant);
    }
    instruction.form.encode(operands);
    if (result != kNone && NumberOf(result) < 0) Store(result, operands.numbers[0]);
  }

  void Refer(std::initializer_list<int> opcode, std::vector<Reference>& references,
             int64_t target) {
    for (const int byte : opcode) x_.db(byte);
    x_.dd(0);
    references.push_back({x_.getSize(), target});
  }

  void Write(size_t i) {
    const Instruction& instruction = function_.code[i];
    fetched_.clear();
    for (int bank = 0; bank < kBankCount; ++bank)
      vacant_[bank] = allocation_.vacant[bank][ReadMoment(i)];
    switch (instruction.kind) {
      case Kind::kLoopHead:
        Align(kLoopAlignment);
        [[fallthrough]];
      case Kind::kLabel:
        labels_[instruction.label] = x_.getSize();
        return;
      case Kind::kMove:
        return Move(instruction.result, instruction.sources[0]);
      case Kind::kJump:
        return Refer({0xe9}, jumps_, instruction.label);
      case Kind::kBranch:
        WriteForm(i);
        return Refer({0x0f, 0x80 | static_cast<int>(instruction.immediate)}, jumps_,
                     instruction.label);
      case Kind::kCall:
        x_.mov(rdx, rsp);
        return Refer({0xe8}, encoded_.calls, instruction.immediate);
      default:
        return WriteForm(i);
    }
  }

  const Function& function_;
  const Allocation& allocation_;
  const size_t capacity_;
  const std::unique_ptr<uint8_t[]> buffer_;
  Xbyak::CodeGenerator x_;
  std::vector<size_t> labels_;
  std::vector<Reference> jumps_;
  std::array<uint32_t, kBankCount> vacant_ = {};  // While the current instruction reads.
  std::vector<std::pair<Reg, int>> fetched_;      // For the current instruction.
  Encoded encoded_;
};

}  // namespace

Encoded Encode(const Function& function, const Allocation& allocation) {
  return Encoder(function, allocation).Run();
}

void Resolve(char* bytes, size_t end, size_t target) {
  const auto distance = static_cast<int32_t>(target - end);
  std::memcpy(bytes + end - sizeof distance, &distance, sizeof distance);
}

}  // namespace tenon::plugin::cpu::x86
