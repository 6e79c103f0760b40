// The passes of FFTs: subroutines that all transforms of one type share.
//
// They work in place on points in scratch. A point is a vector of real parts and then one of
// imaginary parts, and each lane belongs to a transform of its own. A pass divides each block of
// points into as many blocks as its radix, so the frequencies end with their digits reversed.
#pragma once

#include "core/kernel/emit/stockham.h"

namespace tenon::cpu {

class DftPasses {
 public:
  // Emits the making of the tables that the passes read.
  DftPasses(FusionBody& body, int lanes);

  void Run(const Memory& points) const;
  // The point at which Run leaves a frequency.
  Index PlaceOf(const Index& frequency) const;

 private:
  void CopyRoots(FusionBody& body) const;
  void TabulateMatrix(int64_t radix, int64_t start) const;
  void TabulatePlaces() const;
  // Runs a pass on the blocks of every `step`-th frequency from `first`.
  void Call(size_t pass, const Memory& points, const Index& first, int64_t step) const;

  Emitter& emitter_;
  const ElementType type_;
  const int lanes_;
  const int64_t length_;
  const std::vector<StockhamPass> passes_;
  Dims matrix_starts_;  // For each pass, among the roots.
  Memory roots_;
  Memory places_;
  Memory pairs_;
};

}  // namespace tenon::cpu
