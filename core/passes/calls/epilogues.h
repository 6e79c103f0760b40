// Finds the sums and the ReLU after a product that a library can do as it stores the product.
#pragma once

#include <vector>

#include "core/ir/graph.h"

namespace tenon {

struct EpilogueStep {
  const Op* op;
  int32_t flag;  // TENON_CLAIM_BIAS, RESIDUAL or RELU.
  int term;      // Which operand of the op is added. A bias is a broadcast of the vector.
};

using Epilogue = std::vector<EpilogueStep>;

class EpilogueFinder {
 public:
  EpilogueFinder(const Graph& graph, int32_t allowed_flags);

  // The longest. Each step alone uses the one before, so any of its beginnings is an epilogue too.
  Epilogue After(const Op& product) const;
  // Keeps its ops out of later answers.
  void Take(const Epilogue& epilogue);

 private:
  const Op* SoleUserOf(Value value) const;
  bool IsStoredAnyway(Value value) const;
  std::optional<EpilogueStep> StepOf(const Op& user, Value sum, const Op& product) const;

  int32_t allowed_flags_;
  std::vector<int> uses_;  // These three are by value.
  std::vector<const Op*> last_users_;
  std::vector<bool> is_factor_;
  std::vector<bool> is_taken_;  // By op.
};

}  // namespace tenon
