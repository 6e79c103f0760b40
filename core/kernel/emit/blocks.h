// Combines many terms in their order, in blocks within blocks. Rounding errors then grow with the
// logarithm of their number, and no total is so far ahead of its next term that it drops it.
#pragma once

#include <functional>

#include "core/kernel/emit/emitter.h"

namespace tenon {

class BlockedFold {
 public:
  using Combiner = std::function<Regs(const Regs& earlier, const Regs& later)>;

  // The combination of what came before. A reducer need not have an identity, so there may be none.
  struct Earlier {
    Regs totals;
    Reg exists;
  };

  // Gives a term. `earlier` emits the combination of all terms before it, which a scan needs.
  using Term = std::function<Regs(const Index& position, const std::function<Earlier()>& earlier)>;

  // `like` has the types of the totals.
  BlockedFold(Emitter& emitter, Regs like, int lanes, Combiner combine)
      : emitter_(emitter), like_(std::move(like)), lanes_(lanes), combine_(std::move(combine)) {}

  // The combination of `count` terms, at least one.
  Regs Fold(int64_t count, const Term& term) const;
  // The same as one chain, of the `size` terms from `first` on that lie below `count`.
  Regs Chain(const Index& first, int64_t size, int64_t count, const Term& term) const;
  Regs After(const Earlier& earlier, const Regs& later) const;

 private:
  Regs FoldLevels(int64_t count, int levels, const Term& term) const;

  Emitter& emitter_;
  const Regs like_;
  const int lanes_;
  const Combiner combine_;
};

}  // namespace tenon
