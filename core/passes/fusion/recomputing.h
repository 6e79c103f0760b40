// Which values a GPU had better compute again than keep in memory, as the gradient of an activation
// does with what the activation computed. Its arithmetic is so much faster than its memory that a
// few dozen operations on an element hide behind the load.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "core/ir/graph.h"
#include "core/target/target.h"

namespace tenon {

class Recomputing {
 public:
  // No value is computed again from an array that `is_updated` in place, which would take a copy.
  Recomputing(const Graph& graph, const Target& target, absl::FunctionRef<bool(Value)> is_updated);

  // Whether the fusion with this root should compute `op` for itself. It should if `op` is a cheap
  // function of no more bytes than it has, and could reach that fusion only through device memory.
  bool Pays(const Op& op, const Op& root) const;

 private:
  // How to get a value again. The recipe of one that is not worth it just names the value.
  struct Recipe {
    Values sources;  // Without those that are much smaller than the value.
    std::vector<const Op*> steps;
  };

  Recipe RecipeFor(const Op& op, absl::FunctionRef<bool(Value)> is_updated) const;

  const Target& target_;
  // Both by op id. An op's layer counts the products, calls and loops on the longest path to it.
  std::vector<Recipe> recipes_;
  std::vector<int> layers_;
};

}  // namespace tenon
