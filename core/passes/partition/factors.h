// Describes an op by its factors: the loops of its computation, each of which runs along axes of
// some operands and results. Splitting a factor splits those axes alike, which is all that
// propagation and partitioning need to know of most ops.
#pragma once

#include <vector>

#include "core/passes/partition/grid.h"

namespace tenon::partition {

struct Factor {
  enum class Kind : uint8_t {
    kFree,     // Its parts are computed apart.
    kReduced,  // So are these, and their results then combined.
    kShifted,  // Its parts are computed apart, from tiles with halos. Its axes may differ in size.
    kWhole,    // Shardings pass along it, but the op needs all of it.
  };

  int64_t size;
  Kind kind = Kind::kFree;
  // Whether its parts need not divide it. It is then the only factor of its axes.
  bool may_be_uneven = false;
};

struct FactorRule {
  struct Axis {
    size_t array;  // Among the operands and then the results.
    int64_t axis;
  };

  explicit FactorRule(const Shapes& shapes);
  // Adds a factor as the minor one, so far, of each of the axes.
  void Add(Factor factor, const std::vector<Axis>& axes);

  std::vector<Factor> factors;
  // By array and axis: factors from major to minor. What they leave of the axis is never split.
  std::vector<std::vector<Dims>> arrays;
  Dims element_counts;  // By array.
};

// An op that Tenon cannot split has no factors. Control flow has no rule.
FactorRule RuleOf(const Op& op);
// For `count` arrays of one shape that are to be split alike.
FactorRule IdentityRule(const Shape& shape, size_t count);

// How one array's sharding splits each factor.
struct Projection {
  std::vector<Splits> factors;
  std::vector<bool> overflows;  // By axis: whether it has splits that fit no factor.
};
Projection Project(const Grid& grid, const FactorRule& rule, size_t array,
                   const Sharding& sharding);

// A way in which some of the arrays split a factor.
struct Proposal {
  int64_t factor;
  Splits splits;
  double elements;  // Of those arrays, which need not move if it is taken.
};
// The weightiest first.
std::vector<Proposal> ProposalsOf(const FactorRule& rule,
                                  const std::vector<Projection>& projections);

// Lengthens `splits` towards a proposal's, with those that are independent of `taken`, which grows.
void Extend(Grid& grid, const Proposal& proposal, Splits& splits, Splits& taken);

// How to split each factor, given the shardings that the arrays have. `fixed` are not available.
std::vector<Splits> ChooseSplits(Grid& grid, const FactorRule& rule,
                                 const std::vector<Projection>& projections, Splits fixed);
Sharding ShardingOf(const FactorRule& rule, size_t array, const std::vector<Splits>& chosen);

}  // namespace tenon::partition
