#include "core/kernel/emit/stockham.h"

#include <cmath>
#include <numbers>

#include "core/kernel/ir/reg_ops.h"

namespace tenon {
namespace {

struct Complex {
  Reg re;
  Reg im;
};

Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
Complex operator*(Complex a, double b) { return {a.re * b, a.im * b}; }
Complex operator*(Complex a, Complex b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
// a - ib and a + ib
Complex MinusI(Complex a, Complex b) { return {a.re + b.im, a.im - b.re}; }
Complex PlusI(Complex a, Complex b) { return {a.re - b.im, a.im + b.re}; }

// The transform of 2, 4 or an odd number of points.
std::vector<Complex> Butterfly(const std::vector<Complex>& x) {
  const int radix = static_cast<int>(x.size());
  if (radix == 2) return {x[0] + x[1], x[0] - x[1]};
  if (radix == 4) {
    const Complex even = x[0] + x[2];
    const Complex odd = x[1] + x[3];
    return {even + odd, MinusI(x[0] - x[2], x[1] - x[3]), even - odd,
            PlusI(x[0] - x[2], x[1] - x[3])};
  }
  std::vector<Complex> y(radix, x[0]);
  for (int u = 1; u <= radix / 2; ++u) {
    y[0] = y[0] + (x[u] + x[radix - u]);
    Complex cosines = x[0];
    Complex sines;
    for (int t = 1; t <= radix / 2; ++t) {
      const double angle = 2 * std::numbers::pi * (t * u % radix) / radix;
      cosines = cosines + (x[t] + x[radix - t]) * std::cos(angle);
      const Complex sine = (x[t] - x[radix - t]) * std::sin(angle);
      sines = t == 1 ? sine : sines + sine;
    }
    y[u] = MinusI(cosines, sines);
    y[radix - u] = PlusI(cosines, sines);
  }
  return y;
}

}  // namespace

void StockhamPass::EmitButterfly(FusionBody& body, const Index& frequency, const Index& k,
                                 const Get& get, const Put& put) const {
  const auto twiddle = [&](const Index& power) {
    const Value table = body.hero->operands[2];
    return Complex{body.evaluator.At(table, {power, 0}), body.evaluator.At(table, {power, 1})};
  };
  std::vector<Complex> points;
  for (int64_t t = 0; t < radix; ++t) {
    const Index source = (frequency * radix + t) * count + k;
    const Complex point = {get(source, 0), get(source, 1)};
    points.push_back(t == 0 || frequencies == 1 ? point : point * twiddle(frequency * (t * count)));
  }
  points = Butterfly(points);
  for (int64_t u = 0; u < radix; ++u) {
    const Index destination = (frequency + frequencies * u) * count + k;
    put(destination, 0, points[u].re);
    put(destination, 1, points[u].im);
  }
}

std::vector<StockhamPass> StockhamPasses(const Op& dft) {
  std::vector<StockhamPass> passes;
  int64_t done = 1;
  for (const int64_t radix : dft.attrs.Ints(Attr::kRadices)) {
    passes.push_back({radix, done, dft.shape().dims[1] / done / radix});
    done *= radix;
  }
  return passes;
}

}  // namespace tenon
