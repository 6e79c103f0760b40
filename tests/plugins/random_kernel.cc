#include "tests/plugins/random_kernel.h"

#include <algorithm>
#include <random>

#include "conform/direct/device.h"

namespace tenon::test {
namespace {

using enum ElementType;

const std::vector<ElementType> kNumbers = {kI8,  kU8,  kI16, kU16, kI32, kU32,
                                           kI64, kU64, kF32, kF32, kF64};
constexpr int kBytesOfSlot = 3 * 8 * TENON_MAX_LANES;
constexpr int kBytesOfScratch = 1024;

Reg WithoutNan(Reg x) { return IsFloat(x.type) ? Select(Ne(x, x), ConstantLike(x, 7), x) : x; }

class Writer {
 public:
  Writer(Code& code, uint64_t seed, bool is_kernel)
      : code_(code), random_(seed), is_kernel_(is_kernel) {
    for (int i = 0; i < 2; ++i) {
      types_.push_back(Pick(kNumbers));
      lanes_.push_back(Pick<int>({1, 2, 3, 4, 8, 16, 32, 64, 1 + Below(64)}));
    }
    counters_ = {code.Int(0)};
    if (!is_kernel) return;
    scratch_ = code.Scratch(kBytesOfScratch);
    for (int i = 0; i < kBytesOfScratch / 64; ++i)
      code.Store(scratch_, code.Int(16 * i), Loaded(kU32, 16));
  }

  void Block(int steps) {
    const Regs outer_values = values_;
    const size_t outer_variables = variables_.size();
    for (int i = 0; i < steps; ++i) Step();
    for (size_t i = outer_values.size(); i < values_.size(); ++i) {
      if (Below(2) == 0) Output(values_[i]);
    }
    for (size_t i = outer_variables; i < variables_.size(); ++i) Output(code_.Get(variables_[i]));
    values_ = outer_values;
    variables_.resize(outer_variables);
  }

  // Keeps more integers alive than there are registers, and often names one twice.
  void Crowd() {
    is_crowded_ = true;
    types_ = {kI64};
    lanes_ = {1};
    for (int i = Below(10); i >= 0; --i) variables_.push_back(code_.Variable(Loaded(kI64, 1)));
  }

 private:
  int Below(int count) { return static_cast<int>(random_() % count); }
  template <typename T>
  T Pick(const std::vector<T>& choices) {
    return choices[Below(static_cast<int>(choices.size()))];
  }

  Reg Place() { return Pick(counters_) * (1 + Below(3)) + Pick(counters_) + (1024 + Below(64)); }

  Reg Loaded(ElementType type, int lanes) {
    const int stride = Pick<int>({1, 1, 1, 1, 2, 3, 4, 7, -1, -2, -9});
    return code_.Load(type, code_.Binding(0), Place(), lanes, lanes > 1 ? stride : 1);
  }

  Reg Constant(ElementType type, int lanes) {
    const uint64_t bits =
        Pick<uint64_t>({0, 1, 2, 7, 64, 100, random_(), random_() >> Below(64), ~uint64_t{0}});
    return code_.Widen(IsFloat(type) ? code_.Number(type, static_cast<double>(bits % 17) - 4.5)
                                     : code_.Int(static_cast<int64_t>(bits), type),
                       lanes);
  }

  // An earlier value where there is one.
  Reg Any(ElementType type, int lanes) {
    Regs fitting;
    std::ranges::copy_if(values_, std::back_inserter(fitting),
                         [&](Reg x) { return x.type == type && x.lanes == lanes; });
    if (!fitting.empty() && Below(5) > 0) return Pick(fitting);
    if (type == kBool) return Comparison(lanes);
    return Below(4) == 0 ? Constant(type, lanes) : Loaded(type, lanes);
  }

  Reg Comparison(int lanes) {
    const auto opcode = static_cast<TenonOpcode>(TENON_OP_EQ + Below(4));
    if (lanes > 1 && Below(5) == 0)
      return code_.Apply(opcode, kBool, {code_.Ramp(kI32, lanes), code_.Int(Below(lanes), kI32)});
    const ElementType type = Pick(types_);
    return code_.Apply(opcode, kBool, {Any(type, lanes), Any(type, lanes)});
  }

  Reg OfFloats(Reg a, Reg b) {
    const auto opcode = Pick<TenonOpcode>(
        {TENON_OP_ADD, TENON_OP_SUB, TENON_OP_MUL, TENON_OP_DIV, TENON_OP_MIN, TENON_OP_MAX});
    return Pick<Reg>({code_.Apply(opcode, a.type, {a, b}), code_.Apply(opcode, a.type, {b, a}),
                      Fma(a, b, Any(a.type, a.lanes)), Sqrt(a), Floor(a), RoundEven(a)});
  }

  Reg OfIntegers(Reg a, Reg b) {
    const int width = BitWidth(a.type);
    // Lanes are left to LLVM where they divide by a variable or have 64 bits.
    const Reg divisor =
        a.lanes == 1 && Below(2) == 0
            ? (b & 63) + 1
            : code_.Int(1 + static_cast<int64_t>(random_() >> (65 - width + Below(width - 1)) >> 1),
                        a.type);
    const int bits = 1 + Below(width - 1);
    Regs choices = {a + b,
                    a - b,
                    a * b,
                    Min(a, b),
                    Max(a, b),
                    a & b,
                    a | b,
                    (a ^ b) & Any(a.type, a.lanes),
                    a << (b & (width - 1)),
                    a >> (b & (width - 1)),
                    a << bits,
                    a >> bits,
                    (a << bits) | (a >> (width - bits))};
    if (a.lanes == 1 || width < 64) choices.insert(choices.end(), {a / divisor, a % divisor});
    if (a.lanes == 1)
      choices.push_back(code_.Apply(Below(2) == 0 ? TENON_OP_CLZ : TENON_OP_POPCOUNT, a.type, {a}));
    return Pick(choices);
  }

  Reg Converted(Reg x) {
    const ElementType type = Pick(Below(2) == 0 ? kNumbers : types_);
    if (x.type != kBool && BitWidth(type) == BitWidth(x.type) && Below(2) == 0)
      return Bitcast(WithoutNan(x), type);
    if (x.type == kU16 && Below(2) == 0) return Cast(Bitcast(x, kF16), kF32);
    if (x.type == kF32 && Below(4) == 0) return Bitcast(Cast(WithoutNan(x), kF16), kU16);
    return Cast(IsFloat(x.type) && !IsFloat(type)
                    ? Min(Max(WithoutNan(x), IsSigned(type) ? -100 : 0), 100)
                    : x,
                type);
  }

  Reg Shuffled(Reg a, Reg b) {
    std::vector<int32_t> picks(Pick(lanes_));
    const int first = Below(2) * Below(2 * a.lanes);
    const int step = Below(3);
    const int block = 1 << Below(4);
    const int kind = Below(3);
    for (int i = 0; i < std::ssize(picks); ++i) {
      const int pick = kind == 0          ? Below(2 * a.lanes)
                       : kind == 1        ? first + i * step
                       : (i & block) != 0 ? a.lanes + i - block
                                          : i;
      picks[i] = pick % (2 * a.lanes);
    }
    return code_.Shuffle(a, b, picks);
  }

  Reg Fetched(ElementType type, int lanes) {
    if (lanes == 1) return code_.Widen(Any(type, 1), Pick(lanes_));
    const Reg mask = Below(2) == 0 ? Any(kBool, lanes) : Reg();
    if (Below(2) == 0)
      return code_.Load(type, code_.Binding(0), Place(), lanes, Pick<int>({1, 1, 2, 3, -1, 6}),
                        mask);
    const Reg ramp = code_.Ramp(kI32, lanes) - Below(9);
    const Reg offsets =
        Below(3) == 0
            ? Max(ramp / 5 + Cast(Cast(ramp, kU32) % 5, kI32) * Pick<int>({3, 16, -8}), -20)
            : (Any(Below(2) == 0 ? kI32 : kI64, lanes) & 255) - 100;
    return code_.Gather(type, code_.Binding(0), Place(), offsets, mask);
  }

  Reg ThroughScratch(Reg x) {
    const auto place = [&](ElementType type, int lanes) {
      return code_.Int(Below(2) * Below(std::min(24, kBytesOfScratch / ByteSize(type) - lanes)));
    };
    code_.Store(scratch_, place(x.type, x.lanes), WithoutNan(x));
    const ElementType type = Pick(types_);
    const int lanes = Pick(lanes_);
    return code_.LoadInOrder(type, scratch_, place(type, lanes), lanes);
  }

  Reg Computed() {
    if (is_crowded_) {
      const Reg x = Any(kI64, 1);
      return Below(4) > 0 ? Select(Lt(x, Any(kI64, 1)), x, Any(kI64, 1)) : x + x;
    }
    const ElementType type = Below(6) == 0 ? kBool : Pick(types_);
    const int lanes = Below(5) == 0 ? 1 : Pick(lanes_);
    const Reg a = Any(type, lanes);
    const Reg b = Any(type, lanes);
    switch (Below(9)) {
      case 0:
        return Select(Any(kBool, Below(3) == 0 ? 1 : lanes), a, b);
      case 1:
        return Converted(a);
      case 2:
        return Shuffled(a, b);
      case 3:
        return type == kBool ? code_.Widen(Any(kBool, 1), lanes) : Fetched(type, lanes);
      case 4:
        return is_kernel_ && type != kBool ? ThroughScratch(a) : a;
      default:
        return type == kBool   ? Pick<Reg>({a & b, a | b, a ^ b, Not(a)})
               : IsFloat(type) ? OfFloats(a, b)
                               : OfIntegers(a, b);
    }
  }

  void Nest() {
    const int steps = 1 + Below(20);
    ++depth_;
    if (Below(2) == 0) {
      code_.If(Any(kBool, 1), [&] { Block(steps); });
    } else {
      code_.For(code_.Int(Below(2)), Any(kI64, 1) & 3, 1 + Below(2), [&](Reg counter) {
        counters_.push_back(counter);
        if (Below(3) == 0) code_.BreakIf(Any(kBool, 1));
        Block(steps);
        counters_.pop_back();
      });
    }
    --depth_;
  }

  void Step() {
    const int kind = Below(is_crowded_ ? 12 : 24);
    if (kind == 0 && depth_ < 3) return Nest();
    if (kind == 1 && !is_crowded_) return variables_.push_back(code_.Variable(Computed()));
    if (kind == 2 && is_kernel_ && !is_crowded_)
      return code_.Call(0, {code_.Binding(0), code_.Binding(1)}, {});
    if (kind > 6 || variables_.empty()) return values_.push_back(Computed());
    const Reg variable = Pick(variables_);
    kind % 2 == 0 ? values_.push_back(code_.Get(variable))
                  : code_.Set(variable, Any(variable.type, variable.lanes));
  }

  // The kernel and the subroutine take turns in the slots.
  void Output(Reg x) {
    const Reg stored = x.type == kBool ? Cast(x, kU8) : WithoutNan(x);
    const int slot = (2 * slots_++ + (is_kernel_ ? 1 : 0)) % (kBytesOfRandomOutput / kBytesOfSlot);
    const int stride = x.lanes > 1 ? Pick<int>({1, 1, 1, -1, 2}) : 1;
    code_.Store(code_.Binding(1),
                code_.Int(slot * kBytesOfSlot / ByteSize(stored.type) + TENON_MAX_LANES), stored,
                stride);
  }

  Code& code_;
  std::mt19937_64 random_;
  const bool is_kernel_;
  bool is_crowded_ = false;
  std::vector<ElementType> types_;
  std::vector<int> lanes_;
  Reg scratch_;
  Regs values_;
  Regs variables_;
  Regs counters_;
  int depth_ = 0;
  int slots_ = 0;
};

}  // namespace

std::vector<Function> RandomKernel(uint64_t seed) {
  return {
      MakeSubroutine(2, 0, [&](Code& code) { Writer(code, ~seed, /*is_kernel=*/false).Block(8); }),
      MakeKernel(2, [&](Code& code) {
        Writer(code, seed, /*is_kernel=*/true).Block(10 + static_cast<int>(seed % 60));
      })};
}

Function CrowdedKernel(uint64_t seed) {
  return MakeKernel(2, [&](Code& code) {
    Writer writer(code, seed, /*is_kernel=*/true);
    writer.Crowd();
    writer.Block(25);
  });
}

}  // namespace tenon::test
