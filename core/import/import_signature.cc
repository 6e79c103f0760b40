#include "core/import/import_signature.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/import/import_attributes.h"

namespace tenon::source {
namespace {

void AppendPorts(const Type& type, Dims& path, std::vector<Port>& ports) {
  if (type.kind != Type::Kind::kTuple) return ports.push_back({type.shape, path});
  for (size_t i = 0; i < type.members.size(); ++i) {
    path.push_back(static_cast<int64_t>(i));
    AppendPorts(*type.members[i], path, ports);
    path.pop_back();
  }
}

std::vector<Port> PortsOf(const std::vector<const Type*>& types) {
  std::vector<Port> ports;
  Dims path;
  AppendPorts({.kind = Type::Kind::kTuple, .members = types}, path, ports);
  return ports;
}

// The attributes of the parameter or result that `port` is, or is a part of.
const Dictionary& AttributesOf(const Port& port, const Attribute* lists) {
  static const Dictionary* const kNone = new Dictionary;
  if (!lists || port.path[0] >= std::ssize(lists->items)) return *kNone;
  return lists->items[port.path[0]].value->items;
}

// `mode` is "default", "auto", or axes from minor to major: "{0,1}".
absl::Status SetLayout(absl::string_view mode, Shape& shape) {
  if (mode.empty() || mode == "default" || mode == "auto") return absl::OkStatus();
  absl::string_view list = mode;
  bool valid = absl::ConsumePrefix(&list, "{") && absl::ConsumeSuffix(&list, "}");
  Dims axes;
  for (const absl::string_view axis : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    valid &= absl::SimpleAtoi(axis, &axes.emplace_back());
  }
  const Dims ascending = Sequence(shape.rank());
  if (!valid || !std::ranges::is_permutation(axes, ascending)) {
    return InvalidArgument("expected the layout of ", ToString(shape),
                           " to be an order of its axes, got ", mode);
  }
  if (!std::equal(axes.begin(), axes.end(), ascending.rbegin())) shape.minor_to_major = axes;
  return absl::OkStatus();
}

// Where the choice is Tenon's, a transposed result keeps the order that its operand has in memory.
void ChooseLayout(Value result, Shape& shape) {
  while (result.op->opcode == Opcode::kSharding) result = result.op->operands[0];
  if (result.op->opcode != Opcode::kTranspose) return;
  const Dims order = InversePermutation(result.op->attrs.Ints(Attr::kPermutation));
  if (!std::ranges::is_sorted(order)) shape.minor_to_major.assign(order.rbegin(), order.rend());
}

absl::Status Annotate(Port& port, const Dictionary& attributes, absl::string_view name_key,
                      const Shardings& shardings) {
  port.name = std::string(FindString(attributes, name_key));
  port.memory_kind = std::string(FindString(attributes, "mhlo.memory_kind"));
  if (port.path.size() > 1) return absl::OkStatus();
  TENON_ASSIGN_OR_RETURN(port.sharding, shardings.OfPort(attributes));
  return SetLayout(FindString(attributes, "mhlo.layout_mode"), port.shape);
}

absl::string_view NameOf(const Place* place) {
  // An alias is a place with one other inside it.
  for (int depth = 0; place && depth < kMaxNesting; ++depth) {
    if (!place->name.empty()) return place->name;
    place = place->within.size() == 1 ? place->within[0] : nullptr;
  }
  return {};
}

absl::Status SetAlias(Port& parameter, int64_t position, const std::vector<Port>& results,
                      std::vector<bool>& taken) {
  Dims path = parameter.path;
  path[0] = position;
  const auto result = std::ranges::lower_bound(results, path, {}, &Port::path);
  if (result == results.end() || result->path != path ||
      result->shape.bytes() != parameter.shape.bytes() || taken[result - results.begin()]) {
    return InvalidArgument("parameter ", parameter.path[0], " aliases result ", position,
                           ", which is missing, has another size, or is aliased already");
  }
  parameter.aliased_result = static_cast<int>(result - results.begin());
  parameter.donated = true;
  taken[parameter.aliased_result] = true;
  return absl::OkStatus();
}

}  // namespace

absl::Status AppendLeaves(const Type& type, Shapes& leaves) {
  switch (type.kind) {
    case Type::Kind::kElement:  // A scalar of the arith dialect.
    case Type::Kind::kValue:
      leaves.push_back(type.shape);
      return absl::OkStatus();
    case Type::Kind::kTuple:
      for (const Type* member : type.members) TENON_RETURN_IF_ERROR(AppendLeaves(*member, leaves));
      return absl::OkStatus();
    case Type::Kind::kUnsupported:
      return Unimplemented(type.problem);
    default:
      return InvalidArgument("a value must be a tensor, a token or a tuple");
  }
}

const std::vector<const Type*>* ResultTypesOf(const Operation& function) {
  const Attribute* attribute = Find(function.attributes, "function_type");
  if (!attribute || !attribute->type || attribute->type->kind != Type::Kind::kFunction) {
    return nullptr;
  }
  return &attribute->type->members;
}

absl::StatusOr<Signature> ImportSignature(const Module& module, const Operation& function,
                                          const Graph& graph, const Shardings& shardings) {
  const ValueIds& arguments = function.regions[0].arguments;
  std::vector<const Type*> types;
  for (const int argument : arguments) types.push_back(module.value(argument).type);
  Signature signature{PortsOf(types), PortsOf(*ResultTypesOf(function))};

  auto result = graph.results.begin();
  for (Port& port : signature.results) {
    port.shape = result->shape();  // Its type may have dynamic sizes.
    const Dictionary& attributes = AttributesOf(port, Find(function.attributes, "res_attrs"));
    TENON_RETURN_IF_ERROR(Annotate(port, attributes, "jax.result_info", shardings));
    if (FindString(attributes, "mhlo.layout_mode") == "auto") ChooseLayout(*result, port.shape);
    ++result;
  }
  std::vector<bool> aliased(signature.results.size());
  auto parameter = graph.parameters.begin();
  for (Port& port : signature.parameters) {
    port.shape = (parameter++)->shape();
    const Dictionary& attributes = AttributesOf(port, Find(function.attributes, "arg_attrs"));
    TENON_RETURN_IF_ERROR(Annotate(port, attributes, "jax.arg_info", shardings));
    if (port.name.empty())
      port.name = std::string(NameOf(module.value(arguments[port.path[0]]).place));
    port.donated = FindInt(attributes, "jax.buffer_donor", 0) != 0;
    if (const int64_t position = FindInt(attributes, "tf.aliasing_output", -1); position >= 0) {
      TENON_RETURN_IF_ERROR(SetAlias(port, position, signature.results, aliased));
    }
  }
  return signature;
}

}  // namespace tenon::source
