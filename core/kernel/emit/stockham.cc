#include "core/kernel/emit/stockham.h"

#include "core/kernel/emit/butterfly.h"

namespace tenon {

void StockhamPass::EmitButterfly(FusionBody& body, const Index& frequency, const Index& k,
                                 const Get& get, const Put& put) const {
  const auto twiddle = [&](const Index& power) {
    const Value table = body.hero->operands[2];
    return Complex{body.evaluator.At(table, {power, 0}), body.evaluator.At(table, {power, 1})};
  };
  const auto twiddled = [&](int64_t t) {
    const Index source = (frequency * radix + t) * count + k;
    const Complex point = {get(source, 0), get(source, 1)};
    return t == 0 || frequencies == 1 ? point : point * twiddle(frequency * (t * count));
  };
  Butterfly(radix, twiddled, [&](int64_t u, Complex value) {
    const Index destination = (frequency + frequencies * u) * count + k;
    put(destination, 0, value.re);
    put(destination, 1, value.im);
  });
}

std::vector<StockhamPass> StockhamPasses(const Op& dft) {
  std::vector<StockhamPass> passes;
  int64_t done = 1;
  for (const int64_t radix : dft.attrs.Ints(Attr::kRadices)) {
    passes.push_back({radix, done, dft.operands[2].dims()[0] / done / radix});
    done *= radix;
  }
  return passes;
}

}  // namespace tenon
