// Maps and reductions as loops over single elements, where a region may hold any op.
#include "core/passes/expand/expansions.h"

namespace tenon {
namespace {

using Step = std::function<Tensors(Tensor position, const Tensors& state, const Tensors& fixed)>;

// Returns the last state. `step` gets an i64 position, and may use its arguments alone.
Tensors ForEachPosition(int64_t count, Tensors state, const Tensors& fixed, const Step& step) {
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

Tensor Flat(Tensor x) { return Reshape(x, {x.shape().elements()}); }

// Calls the region with `arguments`, and then an element of each flat array.
Tensors CallAt(const Graph& region, Tensors arguments, std::span<const Tensor> arrays, Tensor at) {
  for (const Tensor x : arrays) arguments.push_back(Reshape(DynamicSlice(x, {at}, {1}), {}));
  return ToTensors(*at.builder, at.builder->Inline(region, ToValues(arguments)));
}

// The op's results, of which `elements` gives those at one position.
Tensors Tabulate(const Op& op, const Tensors& fixed,
                 const std::function<Tensors(Tensor position, const Tensors& fixed)>& elements) {
  Tensors results;
  for (const Shape& shape : op.shapes) results.push_back(Flat(Splat(*fixed[0].builder, shape, 0)));
  results = ForEachPosition(op.shape().elements(), results, fixed,
                            [&](Tensor position, const Tensors& state, const Tensors& inner) {
                              Tensors next = elements(position, inner);
                              for (size_t i = 0; i < next.size(); ++i) {
                                next[i] = DynamicUpdateSlice(state[i], Flat(next[i]), {position});
                              }
                              return next;
                            });
  for (Tensor& result : results) result = Reshape(result, op.shape().dims);
  return results;
}

// Evenly spaced elements of a flat array.
struct Grid {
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

Grid AlongAxes(const Dims& dims, const Dims& axes) {
  return {Pick(dims, axes), Pick(RowMajorStrides(dims), axes)};
}

Grid Spaced(const Dims& dims, const Dims& counts, const Dims& spacing) {
  Grid grid{counts, RowMajorStrides(dims)};
  // The spacing after a lone element may be of any size.
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    grid.steps[axis] *= counts[axis] > 1 ? spacing[axis] : 0;
  }
  return grid;
}

// Pads the inputs of a window, and returns where the windows start and where their taps are.
std::pair<Grid, Grid> LayOut(const Op& op, Tensors& operands) {
  const auto ints = [&](Attr key) -> const Dims& { return op.attrs.Ints(key); };
  if (op.opcode == Opcode::kReduce) {
    const Dims& dims = operands[0].dims();
    const Dims kept = OtherAxes(operands[0].rank(), ints(Attr::kDimensions));
    return {AlongAxes(dims, kept), AlongAxes(dims, OtherAxes(operands[0].rank(), kept))};
  }
  Dims interior = ints(Attr::kBaseDilations);
  for (int64_t& gap : interior) --gap;
  for (int i = 0; i < op.result_count(); ++i) {
    operands[i] = Pad(operands[i], operands[op.result_count() + i], ints(Attr::kPaddingLow),
                      ints(Attr::kPaddingHigh), interior);
  }
  const Dims& dims = operands[0].dims();
  return {Spaced(dims, op.shape().dims, ints(Attr::kWindowStrides)),
          Spaced(dims, ints(Attr::kWindowDimensions), ints(Attr::kWindowDilations))};
}

}  // namespace

Tensors MapInLoop(const Op& op, const Tensors& operands) {
  Tensors arrays;
  for (const Tensor x : operands) arrays.push_back(Flat(x));
  return Tabulate(op, arrays, [&](Tensor position, const Tensors& inner) {
    return CallAt(*op.regions[0], {}, inner, position);
  });
}

Tensors ReduceInLoops(const Op& op, const Tensors& operands) {
  const int count = op.result_count();
  Tensors inputs = operands;
  const std::pair<Grid, Grid> grids = LayOut(op, inputs);
  for (int i = 0; i < count; ++i) inputs[i] = Flat(inputs[i]);
  const Step add_tap = [&](Tensor tap, const Tensors& totals, const Tensors& fixed) {
    return CallAt(*op.regions[0], totals, std::span(fixed).first(count),
                  fixed.back() + grids.second.OffsetOf(tap));
  };
  return Tabulate(op, inputs, [&](Tensor position, const Tensors& inner) {
    Tensors fixed(inner.begin(), inner.begin() + count);
    fixed.push_back(grids.first.OffsetOf(position));
    return ForEachPosition(Product(grids.second.counts), {inner.begin() + count, inner.end()},
                           fixed, add_tap);
  });
}

}  // namespace tenon
