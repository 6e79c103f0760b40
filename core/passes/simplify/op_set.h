// Common subexpression elimination.
#pragma once

#include <cstddef>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/ir/builder.h"

namespace tenon {

// The ops of a graph under construction, findable by what they compute.
class OpSet {
 public:
  // The results of an equal op if there is one, else those of `op`, appended.
  Values FindOrAppend(Op&& op, Builder& builder);

 private:
  const Op*& PlaceOf(const Op& op);

  // Equal ops have the same last-made operand. Most are its first user, and need no hash.
  std::vector<const Op*> first_users_;             // By the id of that operand.
  absl::flat_hash_map<size_t, const Op*> others_;  // By hash, or by the next number that is free.
};

}  // namespace tenon
