// Ops that combine or order elements by a region. Each goes through them in row-major order.
#include <algorithm>

#include "core/reference/ops.h"

namespace tenon::reference {
namespace {

using ArraySpan = std::span<const Array>;

Scalars ElementsAt(ArraySpan arrays, const Dims& index) {
  Scalars elements;
  for (const Array& array : arrays) elements.push_back(array[index]);
  return elements;
}

Scalars Combine(const Context& context, const Graph& region, Scalars a, const Scalars& b) {
  a.insert(a.end(), b.begin(), b.end());
  return context.Call(region, a);
}

// A region may work in a wider type than an operand has, but one of the same kind.
Arrays Retyped(const Op& op, ArraySpan arrays) {
  Arrays results(arrays.begin(), arrays.end());
  for (size_t i = 0; i < results.size(); ++i) results[i].shape.type = op.shapes[i].type;
  return results;
}

// Fills the op's results with what `reduce` gives for each index.
Arrays Accumulate(const Context& context, const Op& op,
                  absl::FunctionRef<Scalars(const Context&, const Dims&)> reduce) {
  const Context inner = context.ForTotals(*op.regions[0]);
  Arrays results(op.shapes.begin(), op.shapes.end());
  ForEachIndex(op.shape().dims, [&](const Dims& index) {
    const Scalars totals = reduce(inner, index);
    for (size_t i = 0; i < totals.size(); ++i) results[i][index] = totals[i];
  });
  for (Array& result : results) result = context.RoundedTotals(std::move(result));
  return results;
}

Arrays Reduce(const Context& context, const Op& op, ArraySpan inputs, ArraySpan initial) {
  const Dims& dims = inputs[0].shape.dims;
  const Dims kept = OtherAxes(inputs[0].shape.rank(), op.attrs.Ints(Attr::kDimensions));
  const Dims reduced = OtherAxes(inputs[0].shape.rank(), kept);
  Dims source(dims.size());
  return Accumulate(context, op, [&](const Context& inner, const Dims& index) {
    Scalars totals = ElementsAt(initial, {});
    Place(source, kept, index);
    ForEachIndex(Pick(dims, reduced), [&](const Dims& step) {
      Place(source, reduced, step);
      totals = Combine(inner, *op.regions[0], totals, ElementsAt(inputs, source));
    });
    return totals;
  });
}

// Visits the operand's index for each tap of a window. It is out of bounds for padding.
void ForEachTap(const Window& window, const Dims& dims, const Dims& place,
                absl::FunctionRef<void(const Dims&)> visit) {
  Dims source(place.size());
  ForEachIndex(window.sizes, [&](const Dims& tap) {
    for (int axis = 0; axis < std::ssize(source); ++axis) {
      source[axis] = WindowPosition(window, axis, dims[axis], place[axis], tap[axis]);
    }
    visit(source);
  });
}

Arrays ReduceWindow(const Context& context, const Op& op, ArraySpan inputs, ArraySpan initial) {
  const Scalars padding = ElementsAt(initial, {});
  const Window window = Window::Of(op);
  return Accumulate(context, op, [&](const Context& inner, const Dims& place) {
    Scalars totals = padding;
    ForEachTap(window, inputs[0].shape.dims, place, [&](const Dims& source) {
      totals = Combine(inner, *op.regions[0], totals,
                       inputs[0].Holds(source) ? ElementsAt(inputs, source) : padding);
    });
    return totals;
  });
}

Arrays Cumulative(const Context& context, const Op& op, ArraySpan x) {
  const int64_t axis = op.attrs.Int(Attr::kDimension);
  const bool reverse = op.attrs.Bool(Attr::kReverse);
  return Accumulate(context, op, [&](const Context& inner, const Dims& index) {
    Dims source = index;
    source[axis] = reverse ? op.shape().dims[axis] - 1 : 0;
    Scalars total = ElementsAt(x, source);
    while (source[axis] != index[axis]) {
      source[axis] += reverse ? -1 : 1;
      total = Combine(inner, *op.regions[0], total, ElementsAt(x, source));
    }
    return total;
  });
}

Array SelectAndScatter(const Context& context, const Op& op, const Arrays& x) {
  const Array& operand = x[0];
  const Context inner = context.ForTotals(*op.regions[1]);
  Array result(op.shape(), x[2].elements[0]);
  const Window window = Window::Of(op);
  ForEachIndex(x[1].shape.dims, [&](const Dims& place) {
    std::optional<Dims> selected;
    ForEachTap(window, operand.shape.dims, place, [&](const Dims& source) {
      if (!operand.Holds(source)) return;
      if (!selected ||
          Combine(context, *op.regions[0], {operand[*selected]}, {operand[source]})[0].integer ==
              0) {
        selected = source;
      }
    });
    if (!selected) return;
    result[*selected] = Combine(inner, *op.regions[1], {result[*selected]}, {x[1][place]})[0];
  });
  return context.RoundedTotals(std::move(result));
}

Arrays Scatter(const Context& context, const Op& op, ArraySpan x) {
  Arrays results = Retyped(op, x.first(op.result_count()));
  const Context inner = context.ForTotals(*op.regions[0]);
  const ArraySpan updates = x.last(op.result_count());
  const Dims& dims = updates[0].shape.dims;
  const Indexing indexing(op, x[op.result_count()], updates[0].shape.rank());
  const Dims& window_axes = op.attrs.Ints(Attr::kOffsetDims);
  Dims last = dims;
  for (int64_t& position : last) --position;
  const auto target_of = [&](const Dims& start, const Dims& index) {
    Dims target = indexing.Offset(index);
    std::ranges::transform(target, start, target.begin(), std::plus());
    return target;
  };
  Dims index(dims.size());
  ForEachIndex(Pick(dims, indexing.batch_axes()), [&](const Dims& batch) {
    Place(index, indexing.batch_axes(), batch);
    const Dims start = indexing.Start(index);
    if (!results[0].Holds(start) || !results[0].Holds(target_of(start, last))) return;
    ForEachIndex(Pick(dims, window_axes), [&](const Dims& offset) {
      Place(index, window_axes, offset);
      const Dims target = target_of(start, index);
      const Scalars combined =
          Combine(inner, *op.regions[0], ElementsAt(results, target), ElementsAt(updates, index));
      for (size_t i = 0; i < results.size(); ++i) results[i][target] = combined[i];
    });
  });
  for (Array& result : results) result = context.RoundedTotals(std::move(result));
  return results;
}

// Sorts stably along `axis`. `less` takes the left and right element of each array in turn.
Arrays Sort(const Arrays& x, int64_t axis, absl::FunctionRef<bool(const Scalars&)> less) {
  Arrays results = x;
  Dims rows = x[0].shape.dims;
  const int64_t length = std::exchange(rows[axis], 1);
  const int64_t stride = RowMajorStrides(x[0].shape.dims)[axis];
  ForEachIndex(rows, [&](const Dims& row) {
    Dims offsets(length);
    for (int64_t i = 0; i < length; ++i) offsets[i] = x[0].Offset(row) + i * stride;
    Dims order = offsets;
    std::ranges::stable_sort(order, [&](int64_t left, int64_t right) {
      Scalars pairs;
      for (const Array& array : x) {
        pairs.insert(pairs.end(), {array.elements[left], array.elements[right]});
      }
      return less(pairs);
    });
    for (size_t k = 0; k < x.size(); ++k) {
      for (int64_t i = 0; i < length; ++i)
        results[k].elements[offsets[i]] = x[k].elements[order[i]];
    }
  });
  return results;
}

Arrays TopK(const Op& op, const Array& x) {
  const Array positions = Tabulate(x.shape.WithType(ElementType::kI32),
                                   [](const Dims& index) { return Scalar{index.back()}; });
  Arrays results = Sort({x, positions}, x.shape.rank() - 1, [&](const Scalars& pairs) {
    return CompareTotally(x.shape.type, pairs[0], pairs[1]) > 0;
  });
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = Tabulate(op.shapes[i], [&](const Dims& index) { return results[i][index]; });
  }
  return results;
}

}  // namespace

int64_t WindowPosition(const Window& window, int axis, int64_t size, int64_t place, int64_t tap) {
  const int64_t at = place * window.strides[axis] + tap * window.dilations[axis] - window.low[axis];
  const int64_t spacing = window.base_dilations[axis];
  return at >= 0 && at % spacing == 0 && at / spacing < size ? at / spacing : -1;
}

std::optional<Arrays> EvaluateCombination(const Context& context, const Op& op, const Arrays& x) {
  const ArraySpan inputs = ArraySpan(x).first(x.size() / 2);
  const ArraySpan initial = ArraySpan(x).last(x.size() / 2);
  switch (op.opcode) {
    case Opcode::kCumulative:
      return Cumulative(context, op, x);
    case Opcode::kReduce:
      return Reduce(context, op, inputs, initial);
    case Opcode::kReduceWindow:
      return ReduceWindow(context, op, inputs, initial);
    case Opcode::kScatter:
      return Scatter(context, op, x);
    case Opcode::kSelectAndScatter:
      return Arrays{SelectAndScatter(context, op, x)};
    case Opcode::kSort:
      return Sort(x, op.attrs.Int(Attr::kDimension), [&](const Scalars& pairs) {
        return context.Call(*op.regions[0], pairs)[0].integer != 0;
      });
    case Opcode::kTopK:
      return TopK(op, x[0]);
    default:
      return std::nullopt;
  }
}

}  // namespace tenon::reference
