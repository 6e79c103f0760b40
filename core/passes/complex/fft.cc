// FFTs of any length, in terms of batched transforms of short, smooth lengths.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "core/passes/complex/complex.h"

namespace tenon {
namespace {

// A transform's kernel keeps this many points in cache, and wants this many transforms at once.
constexpr int64_t kMaxDirectLength = 4096;
constexpr int64_t kMinBatch = 8;
// On a GPU, it keeps two copies of this many in shared memory.
constexpr int64_t kMaxSharedLength = 1024;
// The compiler tabulates a root of unity for each point.
constexpr int64_t kMaxLength = int64_t{1} << 27;

// The passes for a length, or none if it has a prime factor too large for one.
Dims Radices(int64_t length) {
  Dims radices;
  for (const int64_t radix : {4, 2, 3, 5, 7, 11, 13}) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return length == 1 ? radices : Dims{};
}

// [count, 2]: the real and imaginary parts of exp(-2 pi i * power(j) / order).
Tensor RootsOfUnity(Tensor like, int64_t count, int64_t order,
                    const std::function<int64_t(int64_t)>& power) {
  std::vector<double> parts;
  for (int64_t j = 0; j < count; ++j) {
    // Whole quarter turns are applied exactly.
    const int64_t quarters = 4 * (power(j) % order);
    const double angle =
        std::numbers::pi / 2 * static_cast<double>(quarters % order) / static_cast<double>(order);
    double re = std::cos(angle);
    double im = -std::sin(angle);
    for (int64_t turn = 0; turn < quarters / order; ++turn) re = std::exchange(im, -re);
    parts.insert(parts.end(), {re, im});
  }
  return Constant(*like.builder, Literal::FromDoubles({like.type(), {count, 2}}, parts));
}

// A table of roots as a complex array of `dims`, along its middle axes.
Parts AlongMiddle(Tensor roots, const Dims& dims) {
  const auto part = [&](int64_t i) {
    const Tensor values =
        Reshape(SliceAxis(roots, 1, i, i + 1), {dims.begin() + 1, dims.end() - 1});
    return Broadcast(values, dims, Sequence(values.rank(), 1));
  };
  return {part(0), part(1)};
}

Parts Reshaped(Parts x, const Dims& dims) {
  return Both(x, [&](Tensor part) { return Reshape(part, dims); });
}

// Exchanging the parts before and after a transform inverts it, up to scale.
Parts Exchanged(Parts x) { return {x.im, x.re}; }

Parts Transform(Parts x, const Target& target);

// Cooley and Tukey's split of one long transform into two batches of short ones.
Parts TransformInTwoSteps(Parts x, const Dims& radices, const Target& target) {
  const Dims dims = x.re.dims();
  int64_t first = 1;
  for (size_t i = 0; i + 1 < radices.size() && first * first < dims[1]; ++i) first *= radices[i];
  const int64_t second = dims[1] / first;
  const Dims split = {dims[0], first, second, dims[2]};
  const Tensor twiddles =
      RootsOfUnity(x.re, dims[1], dims[1], [&](int64_t j) { return j / second * (j % second); });
  x = Reshaped(Transform(Reshaped(x, {dims[0], first, second * dims[2]}), target), split);
  x = Both(x * AlongMiddle(twiddles, split), [](Tensor t) { return Transpose(t, {0, 2, 1, 3}); });
  return Reshaped(Transform(Reshaped(x, {dims[0], second, first * dims[2]}), target), dims);
}

// Bluestein's method: any transform is a convolution with a chirp, which may be of any length.
Parts TransformByConvolution(Parts x, const Target& target) {
  const Dims dims = x.re.dims();
  const int64_t length = dims[1];
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
  const Tensor chirp = RootsOfUnity(x.re, length, 2 * length, [](int64_t j) { return j * j; });
  const Tensor wrapped_chirp = RootsOfUnity(x.re, padded, 2 * length, [&](int64_t j) {
    return std::min(j, padded - j) * std::min(j, padded - j);
  });
  const Parts wrapped = AlongMiddle(wrapped_chirp, {1, padded, 1});
  const Parts filter = Both(Transform({wrapped.re, -wrapped.im}, target), [&](Tensor t) {
    return Broadcast(t / static_cast<double>(padded), {dims[0], padded, dims[2]}, Sequence(3));
  });
  x = Both(x * AlongMiddle(chirp, dims),
           [&](Tensor t) { return PadAxisWithZeros(t, 1, 0, padded - length); });
  x = Exchanged(Transform(Exchanged(Transform(x, target) * filter), target));
  return Both(x, [&](Tensor t) { return SliceAxis(t, 1, 0, length); }) * AlongMiddle(chirp, dims);
}

// The forward transform along axis 1 of 3.
Parts Transform(Parts x, const Target& target) {
  const Dims dims = x.re.dims();
  if (dims[1] == 1) return x;
  const Dims radices = Radices(dims[1]);
  if (radices.empty()) return TransformByConvolution(x, target);
  const bool lacks_batch = dims[0] * dims[2] < kMinBatch && dims[1] >= 256;
  if (target.is_gpu() ? dims[1] > kMaxSharedLength : dims[1] > kMaxDirectLength || lacks_batch) {
    return TransformInTwoSteps(x, radices, target);
  }
  const Tensor twiddles = RootsOfUnity(x.re, dims[1], dims[1], [](int64_t j) { return j; });
  const Tensors parts = Emit(Opcode::kDft, {x.re, x.im, twiddles}, {{Attr::kRadices, radices}});
  return {parts[0], parts[1]};
}

Parts TransformAxis(Parts x, int64_t axis, bool inverse, const Target& target) {
  const Dims dims = x.re.dims();
  const Dims folded = {Product(std::span(dims).first(axis)), dims[axis],
                       Product(std::span(dims).subspan(axis + 1))};
  x = Reshaped(x, folded);
  return Reshaped(inverse ? Exchanged(Transform(Exchanged(x), target)) : Transform(x, target),
                  dims);
}

// Completes the last axis of a real signal's spectrum from its first half.
Parts Mirrored(Parts half, int64_t length) {
  const int64_t last = half.re.rank() - 1;
  const int64_t missing = length - half.re.dims()[last];
  if (missing == 0) return half;
  const Parts rest =
      Both(half, [&](Tensor t) { return Reverse(SliceAxis(t, last, 1, 1 + missing), {last}); });
  return {Concatenate({half.re, rest.re}, last), Concatenate({half.im, -rest.im}, last)};
}

}  // namespace

Parts ExpandFft(const Op& op, Parts x, const Target& target) {
  const auto type = op.attrs.Enum<FftType>(Attr::kFftType);
  const Dims& lengths = op.attrs.Ints(Attr::kFftLength);
  const bool inverse = type == FftType::kIfft || type == FftType::kIrfft;
  const int64_t last = x.re.rank() - 1;
  if (std::ranges::max(lengths) > kMaxLength) {
    x.re.builder->Fail(
        Unimplemented(Describe(op), ": lengths above ", kMaxLength, " are not supported"));
    return x;
  }
  if (type == FftType::kRfft) {
    x = Both(TransformAxis({x.re, SplatLike(x.re, 0)}, last, false, target),
             [&](Tensor t) { return SliceAxis(t, last, 0, op.shape().dims[last]); });
  }
  for (int64_t axis = last + 1 - std::ssize(lengths); axis < last; ++axis) {
    x = TransformAxis(x, axis, inverse, target);
  }
  if (type == FftType::kIrfft) x = Mirrored(x, lengths.back());
  if (type != FftType::kRfft) x = TransformAxis(x, last, inverse, target);
  if (!inverse) return x;
  const int64_t points = Product(std::span(x.re.dims()).last(lengths.size()));
  x = Both(x, [&](Tensor t) { return t / static_cast<double>(points); });
  return type == FftType::kIrfft ? Parts{x.re} : x;
}

}  // namespace tenon
