#include "core/passes/calls/fft.h"

#include <algorithm>

namespace tenon {
namespace {

// Part by part, since a complex product would make NaNs of infinities.
Tensor Scaled(Tensor x, double factor) {
  if (!IsComplex(x.type())) return x * factor;
  return Apply(Opcode::kComplex, {RealPart(x) * factor, ImaginaryPart(x) * factor});
}

// Element k becomes element -k, which wraps around.
Tensor Mirrored(Tensor x, int64_t axis) {
  const int64_t size = x.dims()[axis];
  if (size <= 2) return x;
  return Concatenate({SliceAxis(x, axis, 0, 1), Reverse(SliceAxis(x, axis, 1, size), {axis})},
                     axis);
}

// The nearest array whose last `rank` axes are the conjugate of their own mirror image.
Tensor MadeSymmetric(Tensor x, int64_t rank) {
  if (rank == 1) return Convert(RealPart(x), x.type());
  const Tensor half = Scaled(x, 0.5);
  Tensor image = Conjugate(half);
  for (int64_t axis = x.rank() - rank; axis < x.rank(); ++axis) image = Mirrored(image, axis);
  return half + image;
}

// In a real signal's spectrum, the first frequency of the last axis is symmetric, as is the highest
// if the length is even. The op ignores what is not, whereas a library may make anything of it.
Tensor AsSpectrumOfRealSignal(Tensor x, const TenonFft& fft) {
  const int64_t last = x.rank() - 1;
  const int64_t size = x.dims()[last];
  const int64_t end = fft.lengths[fft.rank - 1] % 2 == 0 ? size - 1 : size;
  Tensors pieces = {MadeSymmetric(SliceAxis(x, last, 0, 1), fft.rank)};
  if (end > 1) pieces.push_back(SliceAxis(x, last, 1, end));
  if (end < size) pieces.push_back(MadeSymmetric(SliceAxis(x, last, end, size), fft.rank));
  return Concatenate(pieces, last);
}

}  // namespace

TenonClaim FftClaimOf(const Op& fft) {
  const auto type = fft.attrs.Enum<FftType>(Attr::kFftType);
  const Dims& lengths = fft.attrs.Ints(Attr::kFftLength);
  const Shape& shape = fft.shape();
  const bool is_real = type == FftType::kRfft || type == FftType::kIrfft;
  const bool is_inverse = type == FftType::kIfft || type == FftType::kIrfft;
  TenonClaim claim = {
      .struct_size = sizeof claim,
      .op = TENON_CLAIM_FFT,
      .type = static_cast<int32_t>(ComplexType(ComponentType(shape.type))),
      .flags = (is_real ? TENON_CLAIM_REAL : 0) | (is_inverse ? TENON_CLAIM_INVERSE : 0),
      .batch = Product(std::span(shape.dims).first(shape.dims.size() - lengths.size())),
      .rows = 1,
      .columns = 1,
      .fft = {.rank = std::ssize(lengths)}};
  std::ranges::copy(lengths, claim.fft.lengths);
  return claim;
}

std::optional<Tensors> ClaimFft(const Op& fft, Tensor x, const CallProviders& providers) {
  const TenonClaim claim = FftClaimOf(fft);
  if (!IsAmong(claim, providers.ops) || !IsWorthOffering(claim, providers)) return std::nullopt;
  const absl::StatusOr<TenonClaimTerms> terms = providers.offer(claim);
  if (!terms.ok()) return std::nullopt;
  const auto transform = [&](Tensor input) {
    return Emit(Opcode::kClaim, {input}, AttributesOf(claim), {},
                {fft.shape(), ScratchOf(*terms)})[0];
  };
  if ((claim.flags & TENON_CLAIM_INVERSE) == 0) return Tensors{transform(x)};
  if ((claim.flags & TENON_CLAIM_REAL) != 0) x = AsSpectrumOfRealSignal(x, claim.fft);
  // An inverse's operand is seldom in memory yet, so scaling it costs no further pass.
  return Tensors{
      transform(Scaled(x, 1 / static_cast<double>(Product(fft.attrs.Ints(Attr::kFftLength)))))};
}

}  // namespace tenon
