// tenon.dft(real, imaginary, roots [, chirp, filter] [, mixers]) {radices, reverse}
//
// The transform along axis 1 of 3, or with `reverse` its inverse. It gives the two parts, or one
// array with them side by side if that is declared. The other operands are tables with a complex
// number in each row. `roots` holds the roots of unity of the passes.
// - With a chirp and a filter, it is a convolution of the passes' length, by Bluestein's method.
// - With mixers, the parts of the signal are the even and the odd samples of a real one, whose
//   spectrum has one point more.
#pragma once

#include "core/ir/graph.h"

namespace tenon {

// For an op with three to six operands, of which the first has rank 3.
struct DftView {
  enum Operand : uint8_t { kReal, kImaginary, kRoots, kChirp, kFilter };

  explicit DftView(const Op& op)
      : is_inverse(op.attrs.Bool(Attr::kReverse)),
        convolves(op.operands.size() > kFilter),
        is_of_real(op.operands.size() % 2 == 0),
        points(op.operands[kReal].dims()[1] - (is_of_real && is_inverse ? 1 : 0)),
        result_dims(op.operands[kReal].dims()) {
    result_dims[1] = points + (is_of_real && !is_inverse ? 1 : 0);
  }

  bool is_inverse;
  bool convolves;
  bool is_of_real;
  int64_t points;  // Of the signal.
  Dims result_dims;
};

// Leads from the spectrum of paired samples to twice that of the real signal, or the other way,
// given a frequency k and its mirror image. The mixer is w^k, or for the way back -w^-k, where w is
// the root of unity of the real signal's length.
template <typename Complex>
Complex MixWithImage(Complex here, Complex image, Complex mixer) {
  const Complex even = {here.re + image.re, here.im - image.im};
  const Complex odd = {here.im + image.im, image.re - here.re};
  return even + odd * mixer;
}

}  // namespace tenon
