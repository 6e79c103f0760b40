// How each large op runs. A product, for one, goes to a library if it suits one and the plugin has
// one. Otherwise a long one is cut into parts, and then each gets a strategy.
#pragma once

#include <vector>

#include "c_api/tenon_claims.h"
#include "core/ir/loops.h"
#include "core/target/target.h"

namespace tenon {

// Whether a tenon.factor would do better than a library or an expansion.
bool SuitsFactorOp(const TenonClaim& claim, const Target& target);

inline bool IsInnerProduct(const Op& op) {
  return op.opcode == Opcode::kDot && op.shape().elements() == 1;
}

// Into how many parts to cut each result's terms, for a reduction, a window or a product.
int64_t ChooseParts(const Op& op, const Target& target);

struct Choice {
  Strategy strategy;
  const char* reason = "";            // Empty where there is nothing to choose.
  std::vector<Strategy> others = {};  // Those that could run the op too.
};

// For a hero. Nothing if the target cannot run it.
std::optional<Choice> ChooseStrategy(const Op& op, const Target& target);

// Whether the op, with its strategy recorded, needs a whole grid of a GPU's groups to itself.
bool NeedsGrid(const Op& op, const Target& target);

// What the functions above ask of each kind of device. Nothing leaves an op its first strategy.
namespace cpu {
// The most terms of a reduction that its schedule takes without a loop.
inline constexpr int64_t kMaxUnrolledTerms = 16;
std::optional<Choice> Choose(const Op& op, const Target& target);
int64_t Parts(const Op& op);
// Whether its vectors run along the pixels, so that its features need not come last.
bool KeepsLayoutOfConvolution(const Op& op, const Target& target);
// For a factorisation or solve. Nothing, if it is too large for a kernel to gain.
std::optional<Choice> ChooseLanes(const TenonClaim& claim, const Target& target);
// Whether combining two terms of a scan outweighs loading and storing them one by one.
bool IsCostly(const Graph& reducer);
// The length of the chunks into which to cut a scan, or 0.
int64_t ScanChunk(const Shape& shape, int64_t axis, const Graph& reducer);
}  // namespace cpu
namespace gpu {
std::optional<Choice> Choose(const Op& op, const Target& target);
int64_t Parts(const Op& op, const Target& target);
}  // namespace gpu

// Tiles, unless there is an obstacle. Any product can be a reduction.
Choice ChooseTiles(const char* obstacle, bool can_tile);

// Whether the op is a scatter that sums more f32 terms into one element than a chain may take.
bool IsLongScatteredSum(const Op& op);

}  // namespace tenon
