// Random graphs whose results are defined exactly.
//
// A sum of floats may be taken in any order, so its terms are first made small integers, whose sums
// are exact. The few ops that must round, such as an FFT, only ever give results.
#pragma once

#include <map>
#include <set>

#include "conform/random/random.h"
#include "core/ir/tensor.h"

namespace tenon::test {

class Scope;

// Each adds a few ops to a scope.
using Recipe = void (*)(Scope&);
using Recipes = std::vector<Recipe>;  // One that is listed twice is twice as likely.

struct Profile {
  int64_t elements;  // Roughly, of the largest arrays.
  std::vector<ElementType> types;
  Recipes recipes;
  bool sums_are_exact = true;
  bool has_empty_arrays = false;
  bool is_tame = false;  // Whether all inputs are small integers.

  // Recipes multiply sizes, so now and then one asks for far more than `elements`.
  bool Allows(const Shape& shape) const { return shape.elements() <= 16 * elements + 100000; }
};

// A graph that is being built: the program's own, or a region's.
class Scope {
 public:
  // `arguments` receives a value for each parameter that the scope adds. Regions pass null.
  Scope(Random& random, const Profile& profile, Builder& builder, std::vector<Literal>* arguments,
        int depth = 0)
      : random(random), profile(profile), builder(builder), depth(depth), arguments_(arguments) {}

  // Offers a value to later ops.
  void Add(Tensor value);
  // Applies `steps` random recipes.
  void Grow(int64_t steps);
  const Tensors& values() const { return values_; }
  Tensors Unused() const;

  // An earlier value, more likely a late one.
  Tensor Any();
  // The same, reshaped or replaced if it has no elements or too few axes.
  Tensor AnyFilled(int min_rank = 0);
  // A value of this shape: an earlier one, a view of one, or a new one.
  Tensor Like(const Shape& shape);
  Tensor Fresh(const Shape& shape);
  // Holds `value`, as an argument or as a constant.
  Tensor Input(const Literal& value);
  // Positions that mostly lie from 0 to `limit`.
  Tensor Positions(const Shape& shape, int64_t limit);
  ElementType AnyType() { return random.From(profile.types); }
  Dims AnyDims(int64_t rank, int64_t limit);
  // By what factor `x` may grow.
  int64_t Room(Tensor x) const;

  // No element is larger in magnitude, and all are integers. Infinite if that is not known.
  double Bound(Value x);
  void SetBound(Value x, double bound) { bounds_[x.id()] = bound; }
  // `x` if its bound is at most `limit`, and otherwise small integers made from it.
  Tensor Bounded(Tensor x, double limit);
  // What may be summed, `terms` elements at a time, after a product of `factors` such arrays.
  Tensor Summable(Tensor x, int64_t terms, int factors = 1);

  static constexpr double kSmall = 4;  // The least limit that Bounded can keep.

  Random& random;
  const Profile& profile;
  Builder& builder;
  const int depth;
  // Results that later ops must not see, because they carry rounding errors.
  Tensors approximate_results;

 private:
  std::optional<Tensor> Stretch(Tensor x, const Dims& dims);
  double DeriveBound(const Op& op);

  std::vector<Literal>* arguments_;
  Tensors values_;
  std::set<int> used_;
  std::map<int, double> bounds_;
};

// `x` without the NaNs and negative zeros whose bits are unspecified, for ops that would see them.
Tensor Settled(Tensor x);

const Recipes& ElementwiseRecipes();
const Recipes& MovementRecipes();
const Recipes& ReductionRecipes();
const Recipes& AlgebraRecipes();
const Recipes& ControlRecipes();

// Some binary op on two values of one shape.
Tensor Mix(Scope& scope, Tensor a, Tensor b);
// An op that may combine elements of this type in any order, a sum of floats aside.
Opcode AnyReducer(Random& random, ElementType type);

}  // namespace tenon::test
