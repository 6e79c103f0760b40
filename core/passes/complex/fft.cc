// FFTs of any length, in terms of batched transforms of short lengths with small prime factors.
#include <algorithm>
#include <bit>
#include <utility>

#include "core/ir/ops/dft.h"
#include "core/passes/complex/complex.h"
#include "core/passes/complex/roots_of_unity.h"
#include "core/passes/expand/special_functions.h"

namespace tenon {
namespace {

// What the kernel of a transform can do.
struct KernelLimits {
  // A CPU keeps so many points in cache, and a GPU in shared memory.
  int64_t max_length;
  // A pass costs in proportion to its radix. Beyond this, Bluestein's method is faster.
  int64_t max_prime;
  int64_t max_even_radix;
  // It wants so many transforms at once, to fill its vectors.
  int64_t min_batch;
  // Whether it can do more than give the two parts of a forward transform.
  bool has_all_forms;
};
constexpr KernelLimits kCpuLimits = {8192, 199, 8, 8, true};
constexpr KernelLimits kGpuLimits = {1024, 13, 4, 1, false};

// Shorter transforms do not repay a second kernel that would fill their vectors.
constexpr int64_t kMinSplitLength = 256;
// The compiler tabulates a root of unity for each point.
constexpr int64_t kMaxLength = int64_t{1} << 27;

// The largest first.
Dims PrimeFactors(int64_t number) {
  Dims primes;
  for (int64_t prime = 2; prime * prime <= number; ++prime) {
    for (; number % prime == 0; number /= prime) primes.push_back(prime);
  }
  if (number > 1) primes.push_back(number);
  std::ranges::reverse(primes);
  return primes;
}

// The odd primes, then the factors of 2 in as few and as even passes as may be.
Dims Radices(int64_t length, const KernelLimits& limits) {
  int twos = std::countr_zero(static_cast<uint64_t>(length));
  Dims radices = PrimeFactors(length >> twos);
  const int most = std::countr_zero(static_cast<uint64_t>(limits.max_even_radix));
  for (int64_t passes = CeilDiv(twos, most); passes > 0; --passes) {
    const int64_t taken = CeilDiv(twos, passes);
    radices.push_back(int64_t{1} << taken);
    twos -= taken;
  }
  return radices;
}

// The shortest fast length over which a convolution of so many points does not wrap around. More
// passes of small radices pay only where memory sets the pace.
int64_t PaddedLength(int64_t points, const KernelLimits& limits) {
  int64_t best = INT64_MAX;
  for (int64_t length : {1, 3, 5, 9, 15, 25}) {
    if (length > 5 && best <= limits.max_length) break;
    while (length < 2 * points - 1) length *= 2;
    best = std::min(best, length);
  }
  return best;
}

Parts Reshaped(Parts x, const Dims& dims) {
  return Both(x, [&](Tensor part) { return Reshape(part, dims); });
}

Parts Spread(Parts x, const Dims& dims, const Dims& axes) {
  return Both(x, [&](Tensor part) { return Broadcast(part, dims, axes); });
}

Parts Scaled(Parts x, double factor) {
  return Both(x, [&](Tensor part) { return part * factor; });
}

Parts Conjugated(Parts x) { return {x.re, -x.im}; }

// Exchanging the parts before and after a transform inverts it, up to scale.
Parts Exchanged(Parts x) { return {x.im, x.re}; }

Parts Sliced(Parts x, int64_t start, int64_t limit) {
  return Both(x, [&](Tensor part) { return SliceAxis(part, 1, start, limit); });
}

Parts Reversed(Parts x) {
  return Both(x, [](Tensor part) { return Reverse(part, {1}); });
}

Parts Joined(Parts a, Parts b) {
  return {Concatenate({a.re, b.re}, 1), Concatenate({a.im, b.im}, 1)};
}

Tensor Frequencies(Tensor like) {
  return Iota(*like.builder, like.shape().WithType(ElementType::kI32), 1);
}

// Of Bluestein's method, for so many points. Any further ones, up to `size`, count back from the
// end.
Parts Chirp(Tensor like, int64_t points, int64_t size) {
  return RootsOfUnity(like, 2 * points, {size}, [&](int64_t, int64_t j) {
    const int64_t distance = j < points ? j : size - j;
    return distance * distance % (2 * points);
  });
}

// Transforms along axis 1 of 3, forwards or backwards.
class Transformer {
 public:
  Transformer(const KernelLimits& limits, bool is_inverse)
      : limits_(limits), is_inverse_(is_inverse) {}

  Parts Transform(Parts x) const {
    const Dims dims = x.re.dims();
    if (dims[1] == 1) return x;
    if (is_inverse_ && !limits_.has_all_forms) {
      return Scaled(Exchanged(Forward().Transform(Exchanged(x))), 1 / static_cast<double>(dims[1]));
    }
    if (FitsOneKernel(dims)) return InOneKernel(x, dims[1]);
    const Dims primes = PrimeFactors(dims[1]);
    if (primes[0] > limits_.max_prime) {
      // The other factors can be the batch of a shorter convolution.
      const bool splits = primes.size() > 1 && dims[1] / primes[0] * dims[2] >= limits_.min_batch;
      return splits ? InTwoSteps(x, primes[0]) : ByConvolution(x);
    }
    int64_t first = 1;
    int64_t second = 1;
    for (const int64_t prime : primes) (first <= second ? first : second) *= prime;
    return InTwoSteps(x, first);
  }

  // Up to half of the sampling frequency. A signal of an even length is transformed as a complex
  // one of half that, whose parts are its even and its odd samples.
  Parts SpectrumOfReal(Tensor x) const {
    const int64_t length = x.dims()[1];
    const int64_t half = length / 2;
    if (length % 2 == 1) return Sliced(Transform({x, SplatLike(x, 0)}), 0, half + 1);
    const Dims halved = {x.dims()[0], half, 1};
    const Parts pairs = Separate(Reshape(x, Join(halved, {2})));
    const Parts mixers = Mixers(x, half);
    if (limits_.has_all_forms && FitsOneKernel(halved)) return InOneKernel(pairs, half, mixers);
    const Parts padded =
        Both(Transform(pairs), [](Tensor t) { return PadAxisWithZeros(t, 1, 0, 1); });
    const Parts twice =
        MixWithImage(padded, Reversed(padded), Spread(mixers, padded.re.dims(), {1}));
    // The two ends are real, and the padding has left them only half of their terms.
    const Tensor frequency = Frequencies(twice.re);
    const Tensor is_end = Eq(frequency, 0) | Eq(frequency, static_cast<double>(half));
    return {Select(is_end, twice.re, twice.re * 0.5), Select(is_end, 0, twice.im * 0.5)};
  }

  // The inverse. It ignores the imaginary parts that such a spectrum cannot have.
  Tensor RealOfSpectrum(Parts x, int64_t length) const {
    const int64_t half = length / 2;
    if (length == 1) return x.re;
    if (length % 2 == 1) {
      return Transform(Joined(x, Conjugated(Reversed(Sliced(x, 1, half + 1))))).re;
    }
    const Dims halved = {x.re.dims()[0], half, 1};
    const Parts mixers = Mixers(x.re, half);
    if (limits_.has_all_forms && FitsOneKernel(halved)) {
      return Interleave(InOneKernel(x, half, mixers));
    }
    const auto lower_half = [&](Parts spectrum) {
      spectrum = Sliced(spectrum, 0, half);
      return Parts{spectrum.re, Select(Eq(Frequencies(spectrum.im), 0), 0, spectrum.im)};
    };
    const Parts twice = MixWithImage(lower_half(x), lower_half(Reversed(x)),
                                     Sliced(Spread(mixers, x.re.dims(), {1}), 0, half));
    return Interleave(Transform(Scaled(twice, 0.5)));
  }

 private:
  Transformer Forward() const { return {limits_, false}; }
  Parts Directed(Parts roots) const { return is_inverse_ ? Conjugated(roots) : roots; }

  Parts Mixers(Tensor like, int64_t half) const {
    return RootsOfUnity(like, 2 * half, {half + 1},
                        [&](int64_t, int64_t k) { return is_inverse_ ? half - k : k; });
  }

  bool IsSmooth(int64_t length) const {
    return length == 1 || PrimeFactors(length)[0] <= limits_.max_prime;
  }

  bool FitsOneKernel(const Dims& dims) const {
    const int64_t points = dims[1];
    if (!IsSmooth(points))
      return limits_.has_all_forms && PaddedLength(points, limits_) <= limits_.max_length;
    const bool lacks_batch = dims[0] * dims[2] < limits_.min_batch && points >= kMinSplitLength;
    return points <= limits_.max_length && !lacks_batch;
  }

  Parts InOneKernel(Parts x, int64_t points, Parts mixers = {}) const {
    const int64_t length = IsSmooth(points) ? points : PaddedLength(points, limits_);
    const Parts roots = RootsOfUnity(x.re, length, {length}, [](int64_t, int64_t j) { return j; });
    Tensors operands = {x.re, x.im, Interleave(roots)};
    Attributes attrs = {{Attr::kRadices, Radices(length, limits_)}};
    if (!limits_.has_all_forms) {
      const Tensors parts = Emit(Opcode::kDft, operands, attrs);
      return {parts[0], parts[1]};
    }
    if (length != points) {
      const Parts chirp = Chirp(x.re, points, length);
      const Parts filter = Scaled(Conjugated(chirp), 1 / static_cast<double>(length));
      const Parts spectrum = Forward().InOneKernel(Reshaped(filter, {1, length, 1}), length);
      operands.push_back(SliceAxis(Interleave(chirp), 0, 0, points));
      operands.push_back(Reshape(Interleave(spectrum), {length, 2}));
    }
    if (mixers.re) operands.push_back(Interleave(mixers));
    attrs.Set(Attr::kReverse, is_inverse_);
    Dims dims = Join(x.re.dims(), {2});
    dims[1] = mixers.re && !is_inverse_ ? points + 1 : points;
    return Separate(Emit(Opcode::kDft, operands, attrs, {}, {{x.re.type(), dims}})[0]);
  }

  // Cooley and Tukey's split of one long transform into two batches of short ones.
  Parts InTwoSteps(Parts x, int64_t first) const {
    const Dims dims = x.re.dims();
    const int64_t second = dims[1] / first;
    const Dims split = {dims[0], first, second, dims[2]};
    const Parts twiddles =
        RootsOfUnity(x.re, dims[1], {first, second}, [](int64_t i, int64_t j) { return i * j; });
    x = Reshaped(Transform(Reshaped(x, {dims[0], first, second * dims[2]})), split);
    x = Both(x * Directed(Spread(twiddles, split, {1, 2})),
             [](Tensor t) { return Transpose(t, {0, 2, 1, 3}); });
    return Reshaped(Transform(Reshaped(x, {dims[0], second, first * dims[2]})), dims);
  }

  // Bluestein's method: any transform is a convolution with a chirp, which may be of any length.
  Parts ByConvolution(Parts x) const {
    const Dims dims = x.re.dims();
    const int64_t points = dims[1];
    const int64_t length = PaddedLength(points, limits_);
    const Parts chirp = Reshaped(Directed(Chirp(x.re, points, length)), {1, length, 1});
    const double scale = is_inverse_ ? 1 / static_cast<double>(points) : 1;
    const Parts filter = Forward().Transform(Scaled(Conjugated(chirp), scale));
    const Parts chirps = Spread(Sliced(chirp, 0, points), dims, Sequence(3));
    // Padding would be fused as masked loads far past the array's end, which CPUs are slow at.
    const Tensor zeros =
        Splat(*x.re.builder, {x.re.type(), {dims[0], length - points, dims[2]}}, 0);
    x = Forward().Transform(Joined(x * chirps, {zeros, zeros}));
    x = Transformer(limits_, /*is_inverse=*/true)
            .Transform(x * Spread(filter, x.re.dims(), Sequence(3)));
    return Sliced(x, 0, points) * chirps;
  }

  const KernelLimits& limits_;
  const bool is_inverse_;
};

// With the axes before `axis` as one, and those after it as another.
Tensor Folded(Tensor x, int64_t axis) {
  const std::span dims(x.dims());
  return Reshape(x, {Product(dims.first(axis)), dims[axis], Product(dims.subspan(axis + 1))});
}

Parts Folded(Parts x, int64_t axis) { return {Folded(x.re, axis), Folded(x.im, axis)}; }

}  // namespace

Parts ExpandFft(const Op& op, Parts x, const Target& target) {
  const auto type = op.attrs.Enum<FftType>(Attr::kFftType);
  const Dims& lengths = op.attrs.Ints(Attr::kFftLength);
  const Transformer transformer(target.is_gpu() ? kGpuLimits : kCpuLimits,
                                type == FftType::kIfft || type == FftType::kIrfft);
  const int64_t last = x.re.rank() - 1;
  if (std::ranges::max(lengths) > kMaxLength) {
    x.re.builder->Fail(
        Unimplemented(Describe(op), ": lengths above ", kMaxLength, " are not supported"));
    return x;
  }
  const Dims& dims = op.shape().dims;
  const auto along = [&](int64_t axis) {
    return Reshaped(transformer.Transform(Folded(x, axis)), x.re.dims());
  };
  if (type == FftType::kRfft) x = Reshaped(transformer.SpectrumOfReal(Folded(x.re, last)), dims);
  for (int64_t axis = last + 1 - std::ssize(lengths); axis < last; ++axis) x = along(axis);
  if (type != FftType::kIrfft) return type == FftType::kRfft ? x : along(last);
  return {Reshape(transformer.RealOfSpectrum(Folded(x, last), lengths.back()), dims)};
}

}  // namespace tenon
