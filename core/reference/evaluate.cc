#include "core/reference/evaluate.h"

#include <algorithm>

#include "core/ir/reducer.h"
#include "core/reference/ops.h"

namespace tenon::reference {
namespace {

std::optional<Arrays> EvaluateElementwise(const Context& context, const Op& op, const Arrays& x) {
  Arrays results(1, Array(op.shape()));
  Scalars operands(x.size());
  for (size_t i = 0; i < results[0].elements.size(); ++i) {
    for (size_t k = 0; k < x.size(); ++k) operands[k] = x[k].elements[i];
    const std::optional<Scalar> element = op.opcode == Opcode::kMap
                                              ? context.Call(*op.regions[0], operands)[0]
                                              : EvaluateElement(context, op, operands);
    if (!element) return std::nullopt;
    results[0].elements[i] = *element;
  }
  return results;
}

Array Iota(const Context& context, const Op& op) {
  const ElementType type = op.shape().type;
  return Tabulate(op.shape(), [&](const Dims& index) {
    const Scalar position =
        ConvertScalar({index[op.attrs.Int(Attr::kIotaDimension)]}, ElementType::kI64, type);
    return IsFloat(ComponentType(type)) ? context.Rounded(type, position.number) : position;
  });
}

Arrays While(const Context& context, const Op& op, Arrays state) {
  while (context.Call(*op.regions[0], state)[0].elements[0].integer != 0 && context.error->ok()) {
    state = context.Call(*op.regions[1], state);
  }
  return state;
}

std::optional<Arrays> EvaluateOp(const Context& context, const Op& op, const Arrays& x) {
  switch (op.opcode) {
    case Opcode::kConstant:
      return Arrays{ToArray(op.attrs.Array(Attr::kValue))};
    case Opcode::kIota:
      return Arrays{Iota(context, op)};
    case Opcode::kAfterAll:
      return Arrays{Array(op.shape())};
    case Opcode::kCall:
    case Opcode::kFusion:
    case Opcode::kRowFusion:
      return context.Call(*op.regions[0], x);
    case Opcode::kCase:
      return context.Call(BranchOf(op, x[0]), Arrays(x.begin() + 1, x.end()));
    case Opcode::kKeep:
      return Arrays{context.Call(*op.regions[0], x)[0], Array(op.shapes[1], Scalar{1})};
    case Opcode::kPacked:
    case Opcode::kPrefix:
      return Arrays{x[0]};
    case Opcode::kOptimizationBarrier:
    case Opcode::kSharding:
      return x;
    case Opcode::kWhile:
      return While(context, op, x);
    default:
      break;
  }
  if (op.kind() == OpKind::kElementwise || op.opcode == Opcode::kMap) {
    return EvaluateElementwise(context, op, x);
  }
  if (auto moved = EvaluateMovement(op, x)) return Arrays{*std::move(moved)};
  if (auto combined = EvaluateCombination(context, op, x)) return combined;
  return EvaluateAlgebra(context, op, x);
}

// Reducers run once for each element. Nothing, if the graph is more than arithmetic on parameters.
std::optional<Scalars> CallWithoutArrays(const Context& context, const Graph& graph,
                                         const Scalars& arguments) {
  Scalars values(graph.ops.size());
  Scalars picked;
  const auto pick = [&](const Values& wanted) -> Scalars& {
    picked.resize(wanted.size());
    for (size_t i = 0; i < wanted.size(); ++i) picked[i] = values[wanted[i].op->id];
    return picked;
  };
  for (const auto& op : graph.ops) {
    std::optional<Scalar> value;
    if (op->opcode == Opcode::kParameter) value = arguments[op->attrs.Int(Attr::kIndex)];
    if (op->kind() == OpKind::kElementwise)
      value = EvaluateElement(context, *op, pick(op->operands));
    if (!value) return std::nullopt;
    values[op->id] = *value;
  }
  return std::move(pick(graph.results));
}

absl::StatusOr<Arrays> Run(const Graph& graph, const std::vector<Literal>& arguments,
                           Rounding rounding) {
  TENON_ASSIGN_OR_RETURN(const Arrays arrays, ToArguments(graph, arguments));
  absl::Status error;
  Arrays results = Context{rounding, &error}.Call(graph, arrays);
  TENON_RETURN_IF_ERROR(error);
  return results;
}

}  // namespace

absl::StatusOr<Arrays> ToArguments(const Graph& graph, const std::vector<Literal>& literals) {
  if (!std::ranges::equal(literals, ShapesOf(graph.parameters), {}, &Literal::shape)) {
    return InvalidArgument("the arguments do not match the graph's parameters");
  }
  Arrays arrays;
  for (const Literal& literal : literals) {
    const bool is_token = literal.shape().type == ElementType::kToken;
    arrays.push_back(is_token ? Array(literal.shape()) : ToArray(literal));
  }
  return arrays;
}

std::vector<Literal> ToLiterals(const Arrays& arrays) {
  std::vector<Literal> literals;
  for (const Array& array : arrays) {
    const bool is_token = array.shape.type == ElementType::kToken;
    literals.push_back(is_token ? Literal(array.shape, {}) : ToLiteral(array));
  }
  return literals;
}

const Graph& BranchOf(const Op& op, const Array& index) {
  const int64_t branch = index.elements[0].integer;
  return branch >= 0 && branch < std::ssize(op.regions) ? *op.regions[branch] : *op.regions.back();
}

Arrays EvaluateAlone(const Context& context, const Op& op, const Arrays& x) {
  if (std::optional<Arrays> arrays = EvaluateOp(context, op, x)) return *std::move(arrays);
  context.error->Update(Unimplemented(Describe(op), ": the reference evaluator lacks this op"));
  return Arrays(op.shapes.begin(), op.shapes.end());
}

Scalar Context::Rounded(ElementType type, Complex value) const {
  if (rounding == Rounding::kNarrowToF32 && IsNarrowFloat(type)) type = ElementType::kF32;
  if (!IsComplex(type)) value.imag(0);
  if (rounding == Rounding::kNone) return {.number = value};
  return {.number = {Round(ComponentType(type), value.real()),
                     IsComplex(type) ? Round(ComponentType(type), value.imag()) : 0}};
}

// A product must not overflow on its way, and other totals have at least the digits of f32.
Context Context::ForTotals(const Graph& reducer) const {
  const bool is_exact = rounding == Rounding::kNone || SimpleReducer(reducer) == Opcode::kMultiply;
  return {is_exact ? Rounding::kNone : Rounding::kNarrowToF32, error};
}

Array Context::RoundedTotals(Array totals) const {
  if (!IsFloat(ComponentType(totals.shape.type))) return totals;
  for (Scalar& total : totals.elements) total = Rounded(totals.shape.type, total.number);
  return totals;
}

Arrays Context::Call(const Graph& graph, const Arrays& arguments) const {
  std::vector<Arrays> results(graph.ops.size());
  const auto collect = [&](const Values& values) {
    Arrays arrays;
    arrays.reserve(values.size());
    for (const Value value : values) {
      arrays.push_back(value.op->opcode == Opcode::kParameter
                           ? arguments[value.op->attrs.Int(Attr::kIndex)]
                           : results[value.op->id][value.index]);
    }
    return arrays;
  };
  for (const auto& op : graph.ops) {
    if (op->opcode == Opcode::kParameter) continue;
    results[op->id] = EvaluateAlone(*this, *op, collect(op->operands));
  }
  return collect(graph.results);
}

Scalars Context::Call(const Graph& graph, const Scalars& arguments) const {
  if (auto results = CallWithoutArrays(*this, graph, arguments)) return *std::move(results);
  Arrays arrays;
  arrays.reserve(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    arrays.emplace_back(graph.parameters[i].shape(), arguments[i]);
  }
  Scalars results;
  for (const Array& result : Call(graph, arrays)) results.push_back(result.elements[0]);
  return results;
}

absl::StatusOr<std::vector<Literal>> Evaluate(const Graph& graph,
                                              const std::vector<Literal>& arguments) {
  TENON_ASSIGN_OR_RETURN(const Arrays arrays, Run(graph, arguments, Rounding::kToType));
  return ToLiterals(arrays);
}

absl::StatusOr<Arrays> EvaluatePrecisely(const Graph& graph,
                                         const std::vector<Literal>& arguments) {
  return Run(graph, arguments, Rounding::kNone);
}

}  // namespace tenon::reference
