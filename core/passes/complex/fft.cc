// FFTs of any length, in terms of batched transforms of short lengths with small prime factors.
#include <algorithm>
#include <bit>
#include <utility>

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
constexpr KernelLimits kCpuLimits = {8192, 113, 8, 8, true};
constexpr KernelLimits kGpuLimits = {1024, 13, 4, 1, false};

// Shorter transforms do not repay the kernels that filling vectors or halving them would add.
constexpr int64_t kMinSplitLength = 256;
constexpr int64_t kMinHalvedLength = 32;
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

// The shortest fast length over which a convolution of so many points does not wrap around.
int64_t PaddedLength(int64_t length) {
  int64_t best = INT64_MAX;
  for (int64_t padded : {1, 3, 5}) {
    while (padded < 2 * length - 1) padded *= 2;
    best = std::min(best, padded);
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

// Extends the last axis to `length`, so that element -k is element k, times `sign`, up to `count`.
Tensor Mirrored(Tensor x, int64_t length, int64_t count, double sign) {
  const int64_t last = x.rank() - 1;
  const Tensor padded = PadAxisWithZeros(x, last, 0, length - x.dims()[last]);
  if (count == 0) return padded;
  const Tensor image = Reverse(SliceAxis(x, last, 1, 1 + count), {last});
  return padded + PadAxisWithZeros(image, last, length - count, 0) * sign;
}

// Transforms along axis 1 of 3, forwards or backwards.
class Transformer {
 public:
  Transformer(const KernelLimits& limits, bool is_inverse)
      : limits_(limits), is_inverse_(is_inverse) {}

  Parts AlongAxis(Parts x, int64_t axis) const {
    const Dims dims = x.re.dims();
    const Dims folded = {Product(std::span(dims).first(axis)), dims[axis],
                         Product(std::span(dims).subspan(axis + 1))};
    return Reshaped(Transform(Reshaped(x, folded)), dims);
  }

 private:
  Parts Transform(Parts x) const {
    const Dims dims = x.re.dims();
    if (dims[1] == 1) return x;
    if (is_inverse_ && !limits_.has_all_forms) {
      return Scaled(Exchanged(Forward().Transform(Exchanged(x))), 1 / static_cast<double>(dims[1]));
    }
    const Dims primes = PrimeFactors(dims[1]);
    if (primes[0] > limits_.max_prime) {
      // The other factors can be the batch of a shorter convolution.
      const bool splits = primes.size() > 1 && dims[1] / primes[0] * dims[2] >= limits_.min_batch &&
                          !FitsOneKernel(dims, PaddedLength(dims[1]));
      return splits ? InTwoSteps(x, primes[0]) : ByConvolution(x);
    }
    if (primes.size() == 1 || FitsOneKernel(dims, dims[1])) return InOneKernel(x, dims[1]);
    int64_t first = 1;
    int64_t second = 1;
    for (const int64_t prime : primes) (first <= second ? first : second) *= prime;
    return InTwoSteps(x, first);
  }

  Transformer Forward() const { return {limits_, false}; }
  Parts Directed(Parts roots) const { return is_inverse_ ? Conjugated(roots) : roots; }

  bool FitsOneKernel(const Dims& dims, int64_t length) const {
    const bool lacks_batch = dims[0] * dims[2] < limits_.min_batch && dims[1] >= kMinSplitLength;
    return length <= limits_.max_length && !lacks_batch;
  }

  Parts InOneKernel(Parts x, int64_t length, const Tensors& tables = {}) const {
    const Tensors operands =
        Join(Tensors{x.re, x.im, InterleavedRootsOfUnity(x.re, length)}, tables);
    Attributes attrs = {{Attr::kRadices, Radices(length, limits_)}};
    if (!limits_.has_all_forms) {
      const Tensors parts = Emit(Opcode::kDft, operands, attrs);
      return {parts[0], parts[1]};
    }
    attrs.Set(Attr::kReverse, is_inverse_);
    return Separate(
        Emit(Opcode::kDft, operands, attrs, {}, {{x.re.type(), Join(x.re.dims(), {2})}})[0]);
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
    const int64_t length = dims[1];
    const int64_t padded = PaddedLength(length);
    const Parts chirp = RootsOfUnity(x.re, 2 * length, {length},
                                     [&](int64_t, int64_t j) { return j * j % (2 * length); });
    const auto wrapped = [&](Parts half, int64_t divisor) {
      return Both(Scaled(Conjugated(half), 1 / static_cast<double>(divisor)), [&](Tensor t) {
        return Reshape(Mirrored(t, padded, length - 1, 1), {1, padded, 1});
      });
    };
    if (limits_.has_all_forms && FitsOneKernel(dims, padded)) {
      const Parts filter = Forward().InOneKernel(wrapped(chirp, padded), padded);
      return InOneKernel(x, padded, {Interleave(chirp), Reshape(Interleave(filter), {padded, 2})});
    }
    const Parts filter = Forward().Transform(wrapped(Directed(chirp), is_inverse_ ? length : 1));
    const Parts chirps = Directed(Spread(chirp, dims, {1}));
    x = Both(x * chirps, [&](Tensor t) { return PadAxisWithZeros(t, 1, 0, padded - length); });
    x = Forward().Transform(x) * Spread(filter, x.re.dims(), Sequence(3));
    x = Transformer(limits_, /*is_inverse=*/true).Transform(x);
    return Both(x, [&](Tensor t) { return SliceAxis(t, 1, 0, length); }) * chirps;
  }

  const KernelLimits& limits_;
  const bool is_inverse_;
};

// A real signal is transformed as a complex one of half its length, whose parts are its even and
// odd samples.
bool IsHalved(int64_t length) { return length % 2 == 0 && length >= kMinHalvedLength; }

Parts ReversedLastAxis(Parts x) {
  return Both(x, [](Tensor t) { return Reverse(t, {t.rank() - 1}); });
}

Tensor IotaOfLastAxis(Tensor like) {
  return Iota(*like.builder, like.shape().WithType(ElementType::kI32), like.rank() - 1);
}

// Twice the spectrum of a real signal of `length` points, from that of its halved form, given at
// each frequency and at its mirror image. The inverse leads back.
Parts Unmixed(Parts here, Parts image, int64_t length, bool inverse) {
  const Dims& dims = here.re.dims();
  const Parts roots =
      Spread(RootsOfUnity(here.re, length, {dims.back()}, [](int64_t, int64_t k) { return k; }),
             dims, {here.re.rank() - 1});
  const Parts even = {here.re + image.re, here.im - image.im};
  const Parts odd = {here.im + image.im, image.re - here.re};
  return inverse ? even - odd * Conjugated(roots) : even + odd * roots;
}

// Along the last axis, up to half of the sampling frequency.
Parts SpectrumOfReal(Tensor x, const Transformer& transformer) {
  const int64_t last = x.rank() - 1;
  const int64_t length = x.dims()[last];
  if (!IsHalved(length)) {
    return Both(transformer.AlongAxis({x, SplatLike(x, 0)}, last),
                [&](Tensor t) { return SliceAxis(t, last, 0, length / 2 + 1); });
  }
  Dims pairs = Join(x.dims(), {2});
  pairs[last] /= 2;
  const Parts halved = Both(transformer.AlongAxis(Separate(Reshape(x, pairs)), last),
                            [&](Tensor t) { return PadAxisWithZeros(t, last, 0, 1); });
  const Parts twice = Unmixed(halved, ReversedLastAxis(halved), length, /*inverse=*/false);
  // The two ends are real, and the padding has left them only half of their terms.
  const Tensor frequency = IotaOfLastAxis(twice.re);
  const Tensor is_end = Eq(frequency, 0) | Eq(frequency, static_cast<double>(pairs[last]));
  return {Select(is_end, twice.re, twice.re * 0.5), Select(is_end, 0, twice.im * 0.5)};
}

// The inverse. It ignores the imaginary parts that such a spectrum cannot have.
Tensor RealOfSpectrum(Parts x, int64_t length, const Transformer& transformer) {
  const int64_t last = x.re.rank() - 1;
  if (!IsHalved(length)) {
    const int64_t missing = length - x.re.dims()[last];
    x = {Mirrored(x.re, length, missing, 1), Mirrored(x.im, length, missing, -1)};
    return transformer.AlongAxis(x, last).re;
  }
  const auto lower_half = [&](Parts spectrum) {
    spectrum = Both(spectrum, [&](Tensor t) { return SliceAxis(t, last, 0, length / 2); });
    return Parts{spectrum.re, Select(Eq(IotaOfLastAxis(spectrum.im), 0), 0, spectrum.im)};
  };
  x = Unmixed(lower_half(x), lower_half(ReversedLastAxis(x)), length, /*inverse=*/true);
  x = transformer.AlongAxis(Scaled(x, 0.5), last);
  Dims dims = x.re.dims();
  dims[last] = length;
  return Reshape(Interleave(x), dims);
}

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
  if (type == FftType::kRfft) x = SpectrumOfReal(x.re, transformer);
  for (int64_t axis = last + 1 - std::ssize(lengths); axis < last; ++axis) {
    x = transformer.AlongAxis(x, axis);
  }
  if (type == FftType::kRfft) return x;
  if (type == FftType::kIrfft) return {RealOfSpectrum(x, lengths.back(), transformer)};
  return transformer.AlongAxis(x, last);
}

}  // namespace tenon
