#include "core/kernel/cpu/dft_passes.h"

#include <algorithm>

#include "core/kernel/cpu/loops.h"
#include "core/kernel/emit/butterfly.h"

namespace tenon::cpu {
namespace {

// A block that is this small takes all of its remaining passes while it is in the first cache.
constexpr int64_t kCachedBlockBytes = 16 << 10;
// A looped butterfly sums so many pairs of frequencies at once, in four registers each.
constexpr int kPairsAtOnce = 2;

// One subroutine serves all larger radices, which are odd.
bool IsLooped(int64_t radix) { return radix > 8; }

enum MemoryArgument : uint8_t { kPoints, kRoots, kPlaces, kPairs, kMemoryCount };
enum ScalarArgument : uint8_t {
  kStart,
  kCount,
  kFirst,
  kStep,
  kBlocks,
  kRadix,
  kMatrix,
  kScalarCount
};

class PassSubroutine {
 public:
  PassSubroutine(const Target& target, ElementType type, int lanes)
      : code_(target), type_(type), lanes_(lanes) {}

  Function Build(int64_t radix) {
    stride_ = code_.Argument(kCount) * (2 * lanes_);
    code_.For(code_.Int(0), code_.Argument(kBlocks), 1, [&](Reg block) {
      const Reg frequency = code_.Argument(kFirst) + block * code_.Argument(kStep);
      const Reg place = code_.Load(ElementType::kI32, code_.Binding(kPlaces), frequency);
      const Reg start = Cast(place, ElementType::kI64) * (2 * lanes_) + code_.Argument(kStart);
      root_stride_ = frequency * (code_.Argument(kCount) * 2);
      code_.For(start, start + stride_, 2 * lanes_, [&](Reg first) {
        first_ = first;
        IsLooped(radix) ? EmitLooped() : EmitUnrolled(radix);
      });
    });
    Function function = code_.Finish();
    function.binding_count = kMemoryCount;
    function.argument_count = kScalarCount;
    return function;
  }

 private:
  struct Sum {
    Complex Get() const { return {re.code->Get(re), re.code->Get(im)}; }
    void Set(Complex value) const {
      re.code->Set(re, value.re);
      re.code->Set(im, value.im);
    }
    Reg re;
    Reg im;
  };

  Sum SumFrom(Complex first) { return {code_.Variable(first.re), code_.Variable(first.im)}; }

  Complex Load(MemoryArgument memory, Reg at) {
    return {code_.Load(type_, code_.Binding(memory), at, lanes_),
            code_.Load(type_, code_.Binding(memory), at + lanes_, lanes_)};
  }
  void Store(MemoryArgument memory, Reg at, Complex value) {
    code_.Store(code_.Binding(memory), at, value.re);
    code_.Store(code_.Binding(memory), at + lanes_, value.im);
  }
  Reg Root(Reg at) { return code_.Load(type_, code_.Binding(kRoots), at); }

  // Point t of the current butterfly, twiddled.
  Complex Get(Reg t) {
    const Complex point = Load(kPoints, t * stride_ + first_);
    if (code_.ConstantBits(t) == 0) return point;
    return point * Complex{Root(t * root_stride_), Root(t * root_stride_ + 1)};
  }
  void Put(Reg u, Complex value) { Store(kPoints, u * stride_ + first_, value); }

  void EmitUnrolled(int64_t radix) {
    Butterfly(
        radix, [&](int64_t t) { return Get(code_.Int(t)); },
        [&](int64_t u, Complex value) { Put(code_.Int(u), value); });
  }

  // The sums and the differences of opposite points are multiplied by a matrix of roots.
  void EmitLooped() {
    const Reg radix = code_.Argument(kRadix);
    const Reg half = radix >> 1;
    const Sum total = SumFrom(Get(code_.Int(0)));
    code_.For(code_.Int(0), half, 1, [&](Reg pair) {
      const Complex a = Get(pair + 1);
      const Complex b = Get(radix - 1 - pair);
      Store(kPairs, pair * (4 * lanes_), a + b);
      Store(kPairs, pair * (4 * lanes_) + 2 * lanes_, a - b);
      total.Set(total.Get() + (a + b));
    });
    code_.For(code_.Int(0), half, kPairsAtOnce,
              [&](Reg first) { EmitRows(Min(first, half - kPairsAtOnce), radix); });
    Put(code_.Int(0), total.Get());
  }

  void EmitRows(Reg first, Reg radix) {
    const Reg columns = radix - 1;  // A cosine and a sine for each pair.
    const Reg zero = code_.Widen(code_.Number(type_, 0), lanes_);
    const Complex origin = Get(code_.Int(0));
    std::vector<Sum> sums[2];  // With cosines, and with sines.
    for (int row = 0; row < kPairsAtOnce; ++row) {
      sums[0].push_back(SumFrom(origin));
      sums[1].push_back(SumFrom({zero, zero}));
    }
    code_.For(code_.Int(0), columns, 2, [&](Reg column) {
      for (int part = 0; part < 2; ++part) {
        const Complex term = Load(kPairs, column * (2 * lanes_) + part * 2 * lanes_);
        for (int row = 0; row < kPairsAtOnce; ++row) {
          const Reg root = Root(code_.Argument(kMatrix) + (first + row) * columns + column + part);
          sums[part][row].Set(MultiplyAdd(term, root, sums[part][row].Get()));
        }
      }
    });
    for (int row = 0; row < kPairsAtOnce; ++row) {
      const Reg u = first + (row + 1);
      Put(u, PlusI(sums[0][row].Get(), sums[1][row].Get()));
      Put(radix - u, MinusI(sums[0][row].Get(), sums[1][row].Get()));
    }
  }

  Code code_;
  const ElementType type_;
  const int lanes_;
  // Where the current butterfly starts, and the steps between its points and between its twiddles.
  Reg first_;
  Reg stride_;
  Reg root_stride_;
};

}  // namespace

DftPasses::DftPasses(FusionBody& body, int lanes)
    : emitter_(body.emitter),
      type_(body.hero->shape().type),
      lanes_(lanes),
      length_(body.hero->operands[2].dims()[0]),
      passes_(StockhamPasses(*body.hero)) {
  int64_t numbers = 2 * length_;
  int64_t largest_radix = 1;
  for (const StockhamPass& pass : passes_) {
    matrix_starts_.push_back(numbers);
    if (IsLooped(pass.radix)) numbers += (pass.radix / 2) * (pass.radix - 1);
    largest_radix = std::max(largest_radix, pass.radix);
  }
  roots_ = emitter_.Scratch(type_, numbers);
  places_ = emitter_.Scratch(ElementType::kI32, length_);
  pairs_ = emitter_.Scratch(type_, 2 * largest_radix * lanes);
  CopyRoots(body);
  for (size_t i = 0; i < passes_.size(); ++i) {
    if (IsLooped(passes_[i].radix)) TabulateMatrix(passes_[i].radix, matrix_starts_[i]);
  }
  TabulatePlaces();
}

void DftPasses::CopyRoots(FusionBody& body) const {
  const Value roots = body.hero->operands[2];
  const int64_t numbers = roots.shape().elements();
  ForEachIndex(emitter_, roots.dims(), {0, 2, static_cast<int>(std::min<int64_t>(lanes_, numbers))},
               {.may_repeat = true}, [&](const Indices& at, int) {
                 emitter_.Store(roots_, type_, emitter_.math.Flatten(at, roots.dims()),
                                body.evaluator.At(roots, at));
               });
}

// Row u - 1 and column t - 1 have the power u * t of the root whose order is the radix.
void DftPasses::TabulateMatrix(int64_t radix, int64_t start) const {
  IndexMath& math = emitter_.math;
  const int64_t half = radix / 2;
  emitter_.For(0, half, [&](const Index& row) {
    emitter_.For(0, half, [&](const Index& column) {
      const Index product =
          math.Variable(math.ToReg(row + 1) * math.ToReg(column + 1), {1, half * half});
      const Index power = math.DivMod(product, radix).second * (length_ / radix);
      for (int part = 0; part < 2; ++part) {
        emitter_.Store(roots_, type_, (row * half + column) * 2 + start + part,
                       emitter_.LoadInOrder(roots_, type_, power * 2 + part));
      }
    });
  });
}

// After any pass, the place of each frequency so far is where its block starts.
void DftPasses::TabulatePlaces() const {
  constexpr ElementType kType = ElementType::kI32;
  emitter_.Store(places_, kType, 0, emitter_.code.Int(0, kType));
  for (const StockhamPass& pass : passes_) {
    emitter_.For(pass.frequencies, pass.frequencies * pass.radix, [&](const Index& frequency) {
      const Reg earlier = emitter_.LoadInOrder(places_, kType, frequency - pass.frequencies);
      emitter_.Store(places_, kType, frequency, earlier + static_cast<double>(pass.count));
    });
  }
}

Index DftPasses::PlaceOf(const Index& frequency) const {
  return emitter_.math.Variable(emitter_.LoadInOrder(places_, ElementType::kI32, frequency),
                                {0, length_ - 1});
}

void DftPasses::Call(size_t pass, const Memory& points, const Index& first, int64_t step) const {
  const auto [radix, frequencies, count] = passes_[pass];
  const std::string name = absl::StrCat("dft_", IsLooped(radix) ? "odd" : absl::StrCat(radix), "_",
                                        TypeName(type_), "x", lanes_);
  const int subroutine = emitter_.module.Subroutine(
      name, [&] { return PassSubroutine(emitter_.target, type_, lanes_).Build(radix); });
  Regs arguments;
  for (const Index& scalar : Indices{points.offset, count, first, step, frequencies / step, radix,
                                     matrix_starts_[pass]}) {
    arguments.push_back(emitter_.math.ToReg(scalar));
  }
  emitter_.code.Call(subroutine, {points.handle, roots_.handle, places_.handle, pairs_.handle},
                     arguments);
}

void DftPasses::Run(const Memory& points) const {
  const int64_t bytes = length_ * 2 * lanes_ * ByteSize(type_);
  size_t whole = 0;
  while (whole < passes_.size() && bytes / passes_[whole].frequencies > kCachedBlockBytes) {
    Call(whole++, points, 0, 1);
  }
  if (whole == passes_.size()) return;
  const int64_t blocks = passes_[whole].frequencies;
  emitter_.For(0, blocks, [&](const Index& block) {
    for (size_t pass = whole; pass < passes_.size(); ++pass) Call(pass, points, block, blocks);
  });
}

}  // namespace tenon::cpu
