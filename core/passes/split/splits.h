// Rewrites that keep chains short and give threads enough independent work. Each builds the results
// of `op` from its operands, or nothing if the op is fine as it is.
#pragma once

#include <optional>

#include "core/ir/tensor.h"
#include "core/passes/scatter_layout.h"
#include "core/target/target.h"

namespace tenon {

std::optional<Tensors> SplitReduce(const Op& op, const Tensors& operands, const Target& target);
std::optional<Tensors> SplitWindows(const Op& op, const Tensors& operands, const Target& target);
std::optional<Tensors> SplitProduct(const Op& op, Tensor lhs, Tensor rhs, const Target& target);
std::optional<Tensors> SplitCumulative(const Op& op, const Tensors& operands, const Target& target);

// sort_order of `keys`, in terms of sort_runs.
Tensor SortByRuns(const Tensors& keys, const std::vector<Region>& comparator, int64_t wanted,
                  const Target& target);

// The same for all of one list of keys, of which none is above `most`.
Tensor SortSmallKeys(Tensor keys, int64_t most, const Target& target);
// A list of `count` with each of `values` at its own place, and 0 at the others.
Tensor PlaceDistinct(Tensor values, Tensor places, int64_t count);

// Scatters in which the rows that go to one place are neighbours, and few.
Tensor SumSortedRows(const Op& op, const ScatterLayout& layout, const Target& target);
// A scatter into several arrays becomes one of single elements whose only index ascends, and a sum
// of wide rows is sorted too. Any other long f32 sum goes to copies of its array, or to totals for
// a sample of its rows.
std::optional<Tensors> SplitScatter(const Op& op, const Tensors& operands, const Target& target);
// Many updates of a small array go to copies of it, each of which takes a run of them.
std::optional<Tensors> ScatterIntoCopies(const Op& op, const Tensors& operands);

}  // namespace tenon
