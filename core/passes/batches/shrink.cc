#include "core/passes/batches/shrink.h"

#include "core/ir/rewrite.h"
#include "core/passes/resized_ops.h"

namespace tenon {
namespace {

using Scope = AxisClasses::Scope;

class Shrinker {
 public:
  Shrinker(const AxisClasses& classes, const TileSizes& sizes) : classes_(classes), sizes_(sizes) {}

  Values Copy(const Scope& scope, const Values& arguments, Builder& builder) const {
    ValueMap map(*scope.graph);
    map.Set(scope.graph->parameters, arguments);
    for (const auto& op : scope.graph->ops) {
      if (op->opcode == Opcode::kParameter) continue;
      map.Set(op->results(), builder.Add(Shrink(scope, *op, map.Of(op->operands), builder)));
    }
    return map.Of(scope.graph->results);
  }

 private:
  Shapes TileShapes(const Scope& scope, const Values& values) const {
    Shapes shapes = ShapesOf(values);
    for (size_t i = 0; i < values.size(); ++i) {
      for (const auto& [which, size] : sizes_) {
        if (const auto axis = classes_.AxisOf(scope, values[i], which))
          shapes[i].dims[*axis] = size;
      }
    }
    return shapes;
  }

  Op Shrink(const Scope& scope, const Op& op, Values operands, Builder& builder) const {
    Op shrunk = op;
    shrunk.operands = std::move(operands);
    shrunk.shapes = TileShapes(scope, op.results());
    FitSizesToOperand(shrunk);
    if (op.opcode == Opcode::kConstant && shrunk.shapes != op.shapes) {
      shrunk.attrs.Set(Attr::kValue, ConstantOf(op.result())->WithShape(shrunk.shape()));
    }
    for (size_t i = 0; i < scope.regions[op.id].size(); ++i) {
      const Scope& region = scope.regions[op.id][i];
      Builder inner;
      Values parameters;
      for (const Shape& shape : TileShapes(region, region.graph->parameters))
        parameters.push_back(inner.Parameter(shape));
      shrunk.regions[i] =
          OrFail(inner.Finish(Copy(region, parameters, inner)), builder, op.regions[i]);
    }
    return shrunk;
  }

  const AxisClasses& classes_;
  const TileSizes& sizes_;
};

}  // namespace

Values InlineShrunk(const AxisClasses& classes, const TileSizes& sizes, const Values& arguments,
                    Builder& builder) {
  return Shrinker(classes, sizes).Copy(classes.outermost(), arguments, builder);
}

}  // namespace tenon
