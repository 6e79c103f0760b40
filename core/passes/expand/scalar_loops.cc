// Maps and reductions as loops over single elements, where a region may hold any op.
#include <algorithm>
#include <cmath>

#include "core/ir/reducer.h"
#include "core/passes/expand/expansions.h"
#include "core/passes/split/parts.h"
#include "core/passes/totals/wide_totals.h"
#include "core/target/accuracy.h"
#include "core/target/cost_model.h"

namespace tenon {
namespace {

using LoopBody =
    std::function<Tensors(Tensor position, const Tensors& state, const Tensors& fixed)>;

// Returns the last state. `step` gets an i64 position, and may use its arguments alone.
Tensors ForEachPosition(int64_t count, Tensors state, const Tensors& fixed, const LoopBody& step) {
  if (count == 0) return state;
  const int64_t changing = std::ssize(state);
  state.insert(state.end(), fixed.begin(), fixed.end());
  state.push_back(Splat(*state[0].builder, {ElementType::kI64, {}}, 0));
  state = While(
      state, [&](const Tensors& now) { return Lt(now.back(), static_cast<double>(count)); },
      [&](const Tensors& now) {
        const auto rest = now.begin() + changing;
        Tensors next = step(now.back(), {now.begin(), rest}, {rest, now.end() - 1});
        next.insert(next.end(), rest, now.end());
        next.back() = now.back() + 1;
        return next;
      });
  state.resize(changing);
  return state;
}

Tensors ElementsAt(const Tensors& flat_arrays, Tensor at) {
  return Each(flat_arrays, [&](Tensor x) { return Reshape(DynamicSlice(x, {at}, {1}), {}); });
}

Tensors Call(const Graph& region, const Tensors& arguments) {
  Builder& builder = *arguments[0].builder;
  return ToTensors(builder, builder.Inline(region, ToValues(arguments)));
}

// Arrays of these shapes, of which `elements` gives those at one position.
Tensors Tabulate(const Shapes& shapes, const Tensors& fixed,
                 const std::function<Tensors(Tensor position, const Tensors& fixed)>& elements) {
  Tensors results;
  for (const Shape& shape : shapes) results.push_back(Flat(Splat(*fixed[0].builder, shape, 0)));
  results = ForEachPosition(shapes[0].elements(), results, fixed,
                            [&](Tensor position, const Tensors& state, const Tensors& inner) {
                              Tensors next = elements(position, inner);
                              for (size_t i = 0; i < next.size(); ++i) {
                                next[i] = DynamicUpdateSlice(state[i], Flat(next[i]), {position});
                              }
                              return next;
                            });
  for (Tensor& result : results) result = Reshape(result, shapes[0].dims);
  return results;
}

// Evenly spaced elements of a flat array.
struct Lattice {
  Dims counts;
  Dims steps;

  Tensor OffsetOf(Tensor position) const {
    Tensor offset = SplatLike(position, 0);
    for (size_t axis = counts.size(); axis-- > 0;) {
      const auto count = static_cast<double>(counts[axis]);
      offset = offset + position % count * static_cast<double>(steps[axis]);
      position = position / count;
    }
    return offset;
  }
};

Lattice AlongAxes(const Dims& dims, const Dims& axes) {
  return {Pick(dims, axes), Pick(RowMajorStrides(dims), axes)};
}

Lattice Spaced(const Dims& dims, const Dims& counts, const Dims& spacing) {
  Lattice lattice{counts, RowMajorStrides(dims)};
  // The spacing after a lone element may be of any size.
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    lattice.steps[axis] *= counts[axis] > 1 ? spacing[axis] : 0;
  }
  return lattice;
}

// Pads the inputs of a window, and returns where the windows start and where their taps are.
std::pair<Lattice, Lattice> LayOut(const Op& op, Tensors& operands) {
  if (op.opcode == Opcode::kReduce) {
    const Dims& dims = operands[0].dims();
    const Dims kept = OtherAxes(operands[0].rank(), op.attrs.Ints(Attr::kDimensions));
    return {AlongAxes(dims, kept), AlongAxes(dims, OtherAxes(operands[0].rank(), kept))};
  }
  const Window window = Window::Of(op);
  std::ranges::copy(PaddedWindowInputs(op, operands), operands.begin());
  const Dims& dims = operands[0].dims();
  return {Spaced(dims, op.shape().dims, window.strides),
          Spaced(dims, window.sizes, window.dilations)};
}

// Combines the taps of one window. `fixed` are the flat inputs, and then where the window starts.
struct Taps {
  const Graph& reducer;
  Lattice lattice;

  Tensors At(Tensor tap, const Tensors& fixed) const {
    return ElementsAt({fixed.begin(), fixed.end() - 1}, fixed.back() + lattice.OffsetOf(tap));
  }

  Tensors Chain(const Tensors& totals, Tensor first, int64_t count, const Tensors& fixed) const {
    return ForEachPosition(count, totals, Join(fixed, {first}),
                           [&](Tensor step, const Tensors& so_far, const Tensors& inner) {
                             const Tensors terms =
                                 At(inner.back() + step, {inner.begin(), inner.end() - 1});
                             return Call(reducer, Join(so_far, terms));
                           });
  }

  // A reducer that rounds takes them in blocks, each of which starts from its first term.
  Tensors Combine(const Tensors& initial, const Tensors& fixed) const {
    const int64_t count = Product(lattice.counts);
    const auto size = static_cast<int64_t>(std::sqrt(count));
    const int64_t blocks = count > kMaxRoundingChain && RoundsTotals(reducer) ? count / size : 0;
    const Tensors totals = ForEachPosition(
        blocks, initial, fixed, [&](Tensor block, const Tensors& so_far, const Tensors& inner) {
          const Tensor first = block * static_cast<double>(size);
          return Call(reducer, Join(so_far, Chain(At(first, inner), first + 1, size - 1, inner)));
        });
    const int64_t covered = blocks * size;
    return Chain(totals, SplatLike(fixed.back(), static_cast<double>(covered)), count - covered,
                 fixed);
  }
};

}  // namespace

Tensors MapInLoop(const Op& op, const Tensors& operands) {
  return Tabulate(op.shapes, Each(operands, Flat), [&](Tensor position, const Tensors& inner) {
    return Call(*op.regions[0], ElementsAt(inner, position));
  });
}

Tensors ReduceInLoops(const Op& op, const Tensors& operands) {
  const int count = op.result_count();
  const WideTotals wide(*operands[0].builder, op.regions[0], ReductionSize(op));
  Tensors inputs = wide.Widen(operands);
  const std::pair<Lattice, Lattice> lattices = LayOut(op, inputs);
  Shapes shapes;
  for (int i = 0; i < count; ++i) {
    inputs[i] = Flat(inputs[i]);
    shapes.push_back(op.shapes[i].WithType(inputs[i].type()));
  }
  const Taps taps{*wide.reducer(), lattices.second};
  return wide.Narrow(Tabulate(shapes, inputs, [&](Tensor position, const Tensors& inner) {
    const auto initial = inner.begin() + count;
    return taps.Combine({initial, inner.end()},
                        Join(Tensors(inner.begin(), initial), {lattices.first.OffsetOf(position)}));
  }));
}

}  // namespace tenon
