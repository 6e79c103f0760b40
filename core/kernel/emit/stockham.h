// The passes of Stockham's FFT, each from one copy of the points to another.
#pragma once

#include "core/kernel/emit/fusion_body.h"

namespace tenon {

// Has a butterfly for each frequency below `frequencies` and each k below `count`, in any order.
struct StockhamPass {
  // Part 0 of a point is real, and part 1 imaginary.
  using Get = std::function<Reg(const Index& point, int part)>;
  using Put = std::function<void(const Index& point, int part, Reg value)>;

  void EmitButterfly(FusionBody& body, const Index& frequency, const Index& k, const Get& get,
                     const Put& put) const;

  int64_t radix;
  int64_t frequencies;  // The length of the transforms so far.
  int64_t count;
};

std::vector<StockhamPass> StockhamPasses(const Op& dft);

}  // namespace tenon
