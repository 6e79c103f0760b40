#include "core/passes/partition/factors.h"

#include <algorithm>

namespace tenon::partition {

FactorRule::FactorRule(const Shapes& shapes) {
  for (const Shape& shape : shapes) {
    arrays.emplace_back(shape.rank());
    element_counts.push_back(shape.elements());
  }
}

void FactorRule::Add(Factor factor, const std::vector<Axis>& axes) {
  if (factor.size <= 1) return;
  for (const auto [array, axis] : axes) arrays[array][axis].push_back(std::ssize(factors));
  factors.push_back(factor);
}

FactorRule IdentityRule(const Shape& shape, size_t count) {
  FactorRule rule(Shapes(count, shape));
  for (int axis = 0; axis < shape.rank(); ++axis) {
    std::vector<FactorRule::Axis> axes;
    for (size_t array = 0; array < count; ++array) axes.push_back({array, axis});
    rule.Add({.size = shape.dims[axis], .may_be_uneven = true}, axes);
  }
  return rule;
}

Projection Project(const Grid& grid, const FactorRule& rule, size_t array,
                   const Sharding& sharding) {
  Projection projection{std::vector<Splits>(rule.factors.size())};
  for (size_t axis = 0; axis < sharding.axes.size(); ++axis) {
    const Splits& splits = sharding.axes[axis];
    auto next = splits.begin();
    for (const int64_t factor : rule.arrays[array][axis]) {
      const Factor& known = rule.factors[factor];
      int64_t parts = 1;
      for (; next != splits.end(); ++next) {
        const int64_t more = parts * grid.Size({*next});
        if (known.may_be_uneven ? more > known.size : known.size % more != 0) break;
        parts = more;
        projection.factors[factor].push_back(*next);
      }
      if (parts < known.size) break;
    }
    projection.overflows.push_back(next != splits.end());
  }
  return projection;
}

std::vector<Proposal> ProposalsOf(const FactorRule& rule,
                                  const std::vector<Projection>& projections) {
  std::vector<Proposal> proposals;
  for (size_t array = 0; array < projections.size(); ++array) {
    for (int64_t factor = 0; factor < std::ssize(rule.factors); ++factor) {
      const Splits& splits = projections[array].factors[factor];
      if (splits.empty()) continue;
      auto found = std::ranges::find_if(proposals, [&](const Proposal& proposal) {
        return proposal.factor == factor && proposal.splits == splits;
      });
      if (found == proposals.end()) found = proposals.insert(found, {factor, splits, 0});
      found->elements += static_cast<double>(rule.element_counts[array]);
    }
  }
  std::ranges::stable_sort(proposals, std::ranges::greater(), &Proposal::elements);
  return proposals;
}

void Extend(Grid& grid, const Proposal& proposal, Splits& splits, Splits& taken) {
  if (!IsPrefix(splits, proposal.splits)) return;
  while (splits.size() < proposal.splits.size()) {
    const Split next = proposal.splits[splits.size()];
    if (!grid.AreIndependent(Join(taken, {next}))) return;
    splits.push_back(next);
    taken.push_back(next);
  }
}

std::vector<Splits> ChooseSplits(Grid& grid, const FactorRule& rule,
                                 const std::vector<Projection>& projections, Splits fixed) {
  // A tile is one run of an axis, so a factor is split only once those above it are in full.
  std::vector<Dims> majors(rule.factors.size());
  for (const std::vector<Dims>& array : rule.arrays) {
    for (const Dims& axis : array) {
      for (size_t i = 1; i < axis.size(); ++i) majors[axis[i]].push_back(axis[i - 1]);
    }
  }
  std::vector<Splits> chosen(rule.factors.size());
  const auto is_full = [&](int64_t factor) {
    return grid.Size(chosen[factor]) == rule.factors[factor].size;
  };
  const std::vector<Proposal> proposals = ProposalsOf(rule, projections);
  size_t before = 0;
  do {
    before = fixed.size();
    for (const Proposal& proposal : proposals) {
      if (rule.factors[proposal.factor].kind != Factor::Kind::kWhole &&
          std::ranges::all_of(majors[proposal.factor], is_full)) {
        Extend(grid, proposal, chosen[proposal.factor], fixed);
      }
    }
  } while (fixed.size() > before);
  return chosen;
}

Sharding ShardingOf(const FactorRule& rule, size_t array, const std::vector<Splits>& chosen) {
  Sharding sharding;
  for (const Dims& axis : rule.arrays[array]) {
    Splits& splits = sharding.axes.emplace_back();
    for (const int64_t factor : axis) splits = Join(std::move(splits), chosen[factor]);
  }
  return sharding;
}

}  // namespace tenon::partition
