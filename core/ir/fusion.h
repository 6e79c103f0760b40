// What fusion, lowering and buffer assignment need to know about a fusion.
//
// A fusion's region has at most one hero: an op that needs loops of its own. Every other op is
// inlinable: any one of its elements can be computed on demand. All results have equally many
// elements, and where one depends on the hero, its element i depends on the hero's element i alone.
// On a GPU, dots that make scores for the hero may come before it (see core/target/scores.h).
#pragma once

#include <vector>

#include "core/ir/strategy.h"

namespace tenon {

bool IsInlinable(const Op& op);
// Whether element i of its result, in row-major order, comes from element i of each operand.
bool KeepsFlatOrder(const Op& op);
bool IsHero(const Op& op);
const Op* HeroOf(const Graph& region);  // Null if there is none.

// Whether further ops may follow this hero in its fusion.
bool TakesEpilogue(const Op& hero);

// Whether it joins two arrays along a last axis of their own, as the parts of complex numbers are.
bool InterleavesPair(const Op& op);

bool PadsWithZeros(const Op& op);

// How many leading operands the op updates in place: operand i becomes result i.
int InPlaceOperandCount(const Op& op);

// The dimensions that the fusion's loops run over.
const Dims& DomainOf(const Graph& region);

// For each parameter, a number G such that, with both the parameter and the results cut into G
// equal rows, row i of the results reads row i of the parameter alone. So does every divisor of G.
Dims RowGranularities(const Graph& region);

// For each parameter, whether element i of the results reads its element i alone.
std::vector<bool> PointwiseParameters(const Graph& region);

// Whether a fusion or row fusion may write a result over an operand that dies there.
bool CanOverwrite(const Op& fusion, int operand, int result);

}  // namespace tenon
