#include <algorithm>
#include <cstring>
#include <utility>

#include "core/ir/reducer.h"
#include "core/ir/rewrite.h"
#include "core/passes/complex/complex.h"
#include "core/passes/passes.h"

namespace tenon {
namespace {

// How a graph's complex parameters and results are passed.
enum class Passing : uint8_t {
  kInterleaved,  // One array with a last axis of 2, as in memory.
  kInTurn,       // The real part, then the imaginary part.
  kCompared,     // For a comparator's pairs of parameters: both real parts, then the others.
};

bool IsComplexShape(const Shape& shape) { return IsComplex(shape.type); }
Shape PartShape(const Shape& shape) { return shape.WithType(ComponentType(shape.type)); }
Shape InterleavedShape(const Shape& shape) {
  return IsComplexShape(shape) ? Shape{ComponentType(shape.type), Join(shape.dims, {2})} : shape;
}

bool UsesComplex(const Op& op) {
  return std::ranges::any_of(Join(ShapesOf(op.operands), op.shapes), IsComplexShape);
}

Parts Separate(Tensor x, const Shape& shape) {
  return IsComplexShape(shape) ? Separate(x) : Parts{x};
}

// The array of which `part` is, but for reshapes, Unstack(array, which).
std::optional<Value> StackedSource(Value part, int64_t which) {
  while (part.op->opcode == Opcode::kReshape) part = part.op->operands[0];
  if (part.op->opcode != Opcode::kSlice || part.rank() == 0) return std::nullopt;
  const Value source = part.op->operands[0];
  const bool is_half = source.dims().back() == 2 && part.dims().back() == 1 &&
                       source.shape().elements() == 2 * part.shape().elements() &&
                       part.op->attrs.Ints(Attr::kStartIndices).back() == which;
  return is_half ? std::optional(source) : std::nullopt;
}

Tensors InTurn(const std::vector<Parts>& values) {
  Tensors flat;
  for (const Parts& value : values) {
    flat.push_back(value.re);
    if (value.im) flat.push_back(value.im);
  }
  return flat;
}

class Splitter {
 public:
  Splitter(const Graph& graph, const Target& target)
      : graph_(graph), target_(target), parts_(graph.value_count) {}

  absl::StatusOr<Region> Run(Passing passing) {
    AddParameters(passing);
    for (const auto& op : graph_.ops) {
      if (op->opcode == Opcode::kParameter) continue;
      builder_.set_location(op->location);
      const std::vector<Parts> results = Split(*op, PartsOf(op->operands));
      TENON_RETURN_IF_ERROR(builder_.status());
      std::ranges::copy(results, parts_.begin() + op->first_value_id);
    }
    std::vector<Parts> results = PartsOf(graph_.results);
    if (passing == Passing::kInterleaved) {
      for (Parts& result : results) result = {Interleave(result)};
    }
    return builder_.Finish(ToValues(InTurn(results)));
  }

 private:
  Tensor Parameter(const Shape& shape) { return {builder_.Parameter(shape), &builder_}; }

  void AddParameters(Passing passing) {
    const size_t step = passing == Passing::kCompared ? 2 : 1;
    for (size_t first = 0; first < graph_.parameters.size(); first += step) {
      const auto group = std::span(graph_.parameters).subspan(first, step);
      const Shape& shape = group[0].shape();
      if (passing == Passing::kInterleaved) {
        parts_[group[0].id()] = Separate(Parameter(InterleavedShape(shape)), shape);
        continue;
      }
      for (const Value value : group) parts_[value.id()].re = Parameter(PartShape(shape));
      if (!IsComplexShape(shape)) continue;
      for (const Value value : group) parts_[value.id()].im = Parameter(PartShape(shape));
    }
  }

  std::vector<Parts> PartsOf(const Values& values) const {
    std::vector<Parts> parts;
    for (const Value value : values) parts.push_back(parts_[value.id()]);
    return parts;
  }

  std::vector<Parts> Split(const Op& op, const std::vector<Parts>& x) {
    if (!HasOp(op, UsesComplex)) return SplitList(op, x);
    if (op.kind() == OpKind::kElementwise) {
      if (const std::optional<Parts> result = ExpandComplexElementwise(op, x)) return {*result};
      builder_.Fail(Unimplemented(Describe(op), ": not supported for complex numbers"));
      return {};
    }
    switch (op.opcode) {
      case Opcode::kConstant:
        return {SplitConstant(*ConstantOf(op.result()))};
      case Opcode::kIota: {
        const Tensor re = Iota(builder_, PartShape(op.shape()), op.attrs.Int(Attr::kIotaDimension));
        return {{re, SplatLike(re, 0)}};
      }
      case Opcode::kFft:
        return {ExpandFft(op, x[0], target_)};
      case Opcode::kConvolution:
      case Opcode::kDot:
        return {ExpandComplexProduct(op, x[0], x[1], target_)};
      case Opcode::kClaim:
      case Opcode::kCustomCall:
      case Opcode::kInfeed:
      case Opcode::kOutfeed:
      case Opcode::kRecv:
      case Opcode::kSend:
        return SplitOpaque(op, x);
      default:
        break;
    }
    const bool is_sum = op.kind() == OpKind::kCompute && op.regions.size() == 1 &&
                        SimpleReducer(*op.regions[0]) == Opcode::kAdd;
    if (op.kind() == OpKind::kMovement || is_sum) return {SplitPartwise(op, x)};
    return SplitList(op, x);
  }

  Parts SplitConstant(const Literal& literal) {
    const Shape shape = PartShape(literal.shape());
    const size_t size = ByteSize(shape.type);
    const std::span<const std::byte> bytes = literal.bytes();
    const auto part = [&](size_t which) {
      std::vector<std::byte> picked(bytes.size() / 2);
      for (size_t at = 0; at < picked.size(); at += size) {
        std::memcpy(&picked[at], &bytes[2 * at + which * size], size);
      }
      return Constant(builder_, Literal(shape, std::move(picked)));
    };
    return {part(0), part(1)};
  }

  // For ops that treat the two parts alike and apart.
  Parts SplitPartwise(const Op& op, const std::vector<Parts>& x) {
    const Shape shape = PartShape(op.shape());
    std::vector<Region> regions;
    if (!op.regions.empty()) regions = {MakeReducer(builder_, Opcode::kAdd, shape.type)};
    const auto part = [&](bool imaginary) {
      Tensors operands;
      for (const Parts& operand : x)
        operands.push_back(imaginary && operand.im ? operand.im : operand.re);
      return Emit(op.opcode, operands, op.attrs, regions, {shape})[0];
    };
    return {part(false), part(true)};
  }

  // For ops whose arrays go to code that expects them as in memory.
  std::vector<Parts> SplitOpaque(const Op& op, const std::vector<Parts>& x) {
    Op split = op;
    split.operands.clear();
    for (const Parts& operand : x) split.operands.push_back(Interleave(operand));
    for (Shape& shape : split.shapes) shape = InterleavedShape(shape);
    std::vector<Parts> results;
    for (const Value result : builder_.Add(std::move(split))) {
      results.push_back(Separate({result, &builder_}, op.shapes[result.index]));
    }
    return results;
  }

  // For ops that take lists of arrays, and so can take each part as one more.
  std::vector<Parts> SplitList(const Op& op, const std::vector<Parts>& x) {
    Op split = op;
    split.shapes.clear();
    // The states move, so these would name others.
    if (op.attrs.Has(Attr::kUnreadStates)) split.attrs.Set(Attr::kUnreadStates, Dims());
    for (const Shape& shape : op.shapes) {
      split.shapes.insert(split.shapes.end(), IsComplexShape(shape) ? 2 : 1, PartShape(shape));
    }
    for (Region& region : split.regions) {
      if (!HasOp(*region, UsesComplex)) continue;
      absl::StatusOr<Region> result =
          Splitter(*region, target_)
              .Run(op.opcode == Opcode::kSortOrder ? Passing::kCompared : Passing::kInTurn);
      if (!result.ok()) {
        builder_.Fail(result.status());
        return {};
      }
      region = *std::move(result);
    }
    const Tensors flat = ToTensors(builder_, builder_.Clone(split, ToValues(InTurn(x))));
    std::vector<Parts> results;
    auto next = flat.begin();
    for (const Shape& shape : op.shapes) {
      results.push_back({*next++});
      if (IsComplexShape(shape)) results.back().im = *next++;
    }
    return results;
  }

  const Graph& graph_;
  const Target& target_;
  Builder builder_;
  std::vector<Parts> parts_;  // By value id.
};

}  // namespace

Tensor Interleave(Parts x) {
  if (!x.im) return x.re;
  const std::optional<Value> source = StackedSource(x.re, 0);
  if (!source || source != StackedSource(x.im, 1)) return Stack(x.re, x.im);
  return Reshape({*source, x.re.builder}, Join(x.re.dims(), {2}));
}

absl::StatusOr<Region> SplitComplex(const Graph& graph, const Target& target) {
  return Splitter(graph, target).Run(Passing::kInterleaved);
}

}  // namespace tenon
