// Expansions of large ops into simpler ones. Each builds the results of `op` from its operands.
#pragma once

#include <optional>

#include "core/ir/tensor.h"
#include "core/target/target.h"

namespace tenon {

// Applies a region of elementwise ops on scalars to whole arrays of one shape. With `outputs`,
// returns those values of the region instead of its results. Fails the builder on any other op.
Tensors ApplyToElements(const Graph& region, const Tensors& arrays);
Tensors ApplyToElements(const Graph& region, const Tensors& arrays, const Values& outputs);
bool IsElementwiseRegion(const Graph& region);

// For regions that only work on one set of scalars at a time. The second is also for windows.
Tensors MapInLoop(const Op& op, const Tensors& operands);
Tensors ReduceInLoops(const Op& op, const Tensors& operands);

// Fails the builder unless an integer type can hold exactly the bits of `type`.
bool ExpectPlainBits(const Op& op, ElementType type, Builder& builder);
// Nothing, if the bitcast is between real types of one width.
std::optional<Tensors> ExpandBitcast(const Op& op, Tensor x);
Tensors ExpandBatchNorm(const Op& op, Tensors operands);

Tensor ExpandRng(const Op& op, Tensor first, Tensor second);
Tensors ExpandRngBitGenerator(const Op& op, Tensor state);

Tensors ExpandSort(const Op& op, const Tensors& operands);
Tensors ExpandTopK(const Op& op, Tensor x);

// The inputs of a reduce_window with its padding and base dilation applied.
Tensors PaddedWindowInputs(const Op& op, const Tensors& operands);
// Recognises the windows that spell a cumulative sum, product, maximum and so on.
std::optional<Tensors> ExpandCumulativeWindow(const Op& op, const Tensors& operands);
Tensor ExpandSelectAndScatter(const Op& op, const Tensors& operands);

// Nothing, and a failed builder, if the matrices are too large.
std::optional<Tensors> ExpandCholesky(const Op& op, Tensor a, const Tuning& tuning);
std::optional<Tensors> ExpandTriangularSolve(const Op& op, Tensor a, Tensor b,
                                             const Tuning& tuning);

// These take stacks of matrices that are not empty, and give the results of tenon_claims.h.
Tensors ExpandLu(Tensor a);
Tensors ExpandQr(Tensor a);
Tensors ExpandPivotedQr(Tensor a, Tensor fixed);
Tensors ExpandHessenberg(Tensor a);
Tensors ExpandTridiagonal(Tensor a, bool lower);
Tensor ExpandHouseholderProduct(Tensor reflectors, Tensor taus, int64_t columns);
Tensors ExpandEigh(Tensor a, bool lower);
Tensors ExpandSvd(Tensor a, bool with_vectors, bool full);

}  // namespace tenon
