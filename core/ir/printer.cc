#include "core/ir/printer.h"

#include <cmath>
#include <deque>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/ir/location.h"

namespace tenon {
namespace {

using Strings = std::vector<std::string>;

std::string Quote(absl::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (absl::ascii_isprint(c) && c != '"' && c != '\\') {
      quoted += c;
    } else {
      absl::StrAppendFormat(&quoted, "\\%02X", static_cast<unsigned char>(c));
    }
  }
  return quoted + "\"";
}

std::string Commas(const Strings& parts) { return absl::StrJoin(parts, ", "); }

// " {a, b}", or nothing.
std::string Braces(const Strings& parts) {
  return parts.empty() ? "" : absl::StrCat(" {", Commas(parts), "}");
}

std::string Types(const Shapes& shapes) {
  Strings types;
  for (const Shape& shape : shapes) types.push_back(ToString(shape));
  return Commas(types);
}

std::string FloatText(ElementType type, uint64_t bits) {
  constexpr int kTf32Padding = 13;  // MLIR spells a tf32 in 19 bits.
  const double value = DecodeFloat(type, bits);
  if (!std::isfinite(value)) {
    return absl::StrFormat("0x%X", type == ElementType::kTF32 ? bits >> kTf32Padding : bits);
  }
  std::string text = absl::StrFormat("%.*g", type == ElementType::kF64 ? 17 : 9, value);
  if (text.find('.') == text.npos) text.insert(std::min(text.find('e'), text.size()), ".0");
  return text;
}

// `parts` has no complex type: the components of a complex array are its elements.
std::string ElementText(const Literal& parts, bool is_complex, int64_t index) {
  if (is_complex) {
    return absl::StrCat("(", ElementText(parts, false, 2 * index), ", ",
                        ElementText(parts, false, 2 * index + 1), ")");
  }
  const ElementType type = parts.shape().type;
  if (IsFloat(type)) return FloatText(type, parts.BitsAt(index));
  if (type == ElementType::kBool) return parts.BitsAt(index) != 0 ? "true" : "false";
  return IsSigned(type) ? absl::StrCat(parts.IntAt(index)) : absl::StrCat(parts.BitsAt(index));
}

std::string ElementsText(const Literal& array) {
  const Shape& shape = array.shape();
  if (shape.elements() == 0) return "";
  const bool is_complex = IsComplex(shape.type);
  const Literal parts =
      is_complex ? array.WithShape({ComponentType(shape.type), Join(shape.dims, {2})}) : array;
  if (array.is_splat()) return ElementText(parts, is_complex, 0);
  const Dims strides = RowMajorStrides(shape.dims);
  const auto lists_starting_at = [&](int64_t index) {
    size_t count = 0;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      count += index % (strides[axis] * shape.dims[axis]) == 0 ? 1 : 0;
    }
    return count;
  };
  std::string text;
  for (int64_t i = 0, count = shape.elements(); i < count; ++i) {
    text.append(i > 0 ? ", " : "").append(lists_starting_at(i), '[');
    text.append(ElementText(parts, is_complex, i)).append(lists_starting_at(i + 1), ']');
  }
  return text;
}

Strings PortAttributes(const Port& port, const char* name_key) {
  Strings entries;
  if (!port.name.empty()) entries.push_back(absl::StrCat(name_key, " = ", Quote(port.name)));
  if (!port.shape.minor_to_major.empty()) {
    entries.push_back(absl::StrCat("mhlo.layout_mode = \"{",
                                   absl::StrJoin(port.shape.minor_to_major, ","), "}\""));
  }
  if (!port.memory_kind.empty())
    entries.push_back(absl::StrCat("mhlo.memory_kind = ", Quote(port.memory_kind)));
  if (port.sharding) {
    entries.push_back(absl::StrCat("tenon.sharding = dense<", ElementsText(*port.sharding),
                                   "> : ", ToString(port.sharding->shape())));
  }
  if (port.aliased_result >= 0) {
    entries.push_back(absl::StrCat("tf.aliasing_output = ", port.aliased_result, " : i32"));
  } else if (port.donated) {
    entries.emplace_back("jax.buffer_donor = true");
  }
  return entries;
}

class Printer {
 public:
  explicit Printer(const PrintOptions& options) : options_(options) {}

  std::string PrintModule(absl::string_view header, const Graph& main, const Signature& signature) {
    absl::StrAppend(&text_, "module", header, " {\n");
    PrintFunction("main", main, signature);
    for (; !pending_.empty(); pending_.pop_front()) {
      PrintFunction(Callee(*pending_.front()), *pending_.front(), {});
    }
    return std::move(text_) + "}\n";
  }

 private:
  // Values are numbered throughout a function: those of one graph from its `base`.
  static std::string Name(const Value& value, int64_t base) {
    std::string name = absl::StrCat("%", base + value.op->id);
    if (value.op->result_count() > 1) absl::StrAppend(&name, "#", value.index);
    return name;
  }

  static std::string Names(const Values& values, int64_t base) {
    Strings names;
    for (const Value& value : values) names.push_back(Name(value, base));
    return Commas(names);
  }

  static std::string Parameters(const Graph& graph, int64_t base, const std::vector<Port>& ports) {
    Strings parameters;
    for (size_t i = 0; i < graph.parameters.size(); ++i) {
      const Value& parameter = graph.parameters[i];
      parameters.push_back(
          absl::StrCat(Name(parameter, base), ": ", ToString(parameter.shape()),
                       i < ports.size() ? Braces(PortAttributes(ports[i], "jax.arg_info")) : ""));
    }
    return Commas(parameters);
  }

  std::string Callee(const Graph& graph) {
    const auto [entry, is_new] = callees_.emplace(&graph, callees_.size());
    if (is_new) pending_.push_back(&graph);
    return absl::StrCat("f", entry->second);
  }

  std::string ValueText(Attr key, const AttrValue& value) const {
    if (const auto* text = std::get_if<std::string>(&value)) return Quote(*text);
    if (const auto* list = std::get_if<Dims>(&value)) {
      return absl::StrCat("array<i64: ", absl::StrJoin(*list, ", "), ">");
    }
    if (const auto* number = std::get_if<double>(&value)) {
      return FloatText(ElementType::kF64, EncodeFloat(ElementType::kF64, *number)) + " : f64";
    }
    if (const auto* array = std::get_if<Literal>(&value)) {
      const bool elided = options_.max_constant_elements >= 0 && !array->is_splat() &&
                          array->shape().elements() > options_.max_constant_elements;
      return absl::StrCat(elided ? "dense_resource<__elided__" : "dense<" + ElementsText(*array),
                          "> : ", ToString(array->shape()));
    }
    const int64_t integer = std::get<int64_t>(value);
    const auto& [name, kind, enumerators] = InfoOf(key);
    if (kind == AttrKind::kBool) return "true";
    if (integer < 0 || integer >= std::ssize(enumerators)) return absl::StrCat(integer);
    return absl::StrCat("#stablehlo<", key == Attr::kTransposeA ? "transpose" : name, " ",
                        enumerators.begin()[integer], ">");
  }

  std::string AttributesText(const Op& op) {
    Strings entries;
    if (op.opcode == Opcode::kCall) entries.push_back("callee = @" + Callee(*op.regions[0]));
    Attributes attrs = op.attrs;
    for (const Attr key : InfoOf(op.opcode).stated) attrs.Set(key, attrs.Int(key));
    for (const auto& [key, value] : attrs.entries()) {
      if (IsImplied(key, value)) continue;
      entries.push_back(absl::StrCat(AttrName(key), " = ", ValueText(key, value)));
    }
    return Braces(entries);
  }

  void PrintFunction(const std::string& name, const Graph& graph, const Signature& signature) {
    Strings results;
    for (size_t i = 0; i < graph.results.size(); ++i) {
      results.push_back(ToString(graph.results[i].shape()));
      if (i >= signature.results.size()) continue;
      results.back() += Braces(PortAttributes(signature.results[i], "jax.result_info"));
    }
    absl::StrAppend(&text_, "  func.func ", name == "main" ? "@" : "private @", name, "(",
                    Parameters(graph, 0, signature.parameters), ") -> (", Commas(results), ") {\n");
    next_base_ = 0;
    PrintBody(graph, "    ", "func.return");
    text_ += "  }\n";
  }

  void PrintBody(const Graph& graph, const std::string& indent, const char* terminator) {
    const int64_t base = next_base_;
    next_base_ += std::ssize(graph.ops);
    for (const auto& op : graph.ops) {
      if (op->opcode != Opcode::kParameter) PrintOp(*op, base, indent);
    }
    absl::StrAppend(&text_, indent, terminator);
    if (!graph.results.empty()) {
      absl::StrAppend(&text_, " ", Names(graph.results, base), " : ",
                      Types(ShapesOf(graph.results)));
    }
    text_ += "\n";
  }

  void PrintRegions(const Op& op, const std::string& indent) {
    const char* opening = " ({\n";
    for (const Region& region : op.regions) {
      absl::StrAppend(&text_, std::exchange(opening, ", {\n"), indent, "^bb0(",
                      Parameters(*region, next_base_, {}), "):\n");
      PrintBody(*region, indent + "  ", "stablehlo.return");
      absl::StrAppend(&text_, indent, "}");
    }
    text_ += ")";
  }

  void PrintOp(const Op& op, int64_t base, const std::string& indent) {
    text_ += indent;
    if (op.result_count() > 0) {
      absl::StrAppend(&text_, "%", base + op.id,
                      op.result_count() > 1 ? absl::StrCat(":", op.result_count()) : "", " = ");
    }
    absl::StrAppend(&text_, "\"", InfoOf(op.opcode).name, "\"(", Names(op.operands, base), ")");
    if (!op.regions.empty() && op.opcode != Opcode::kCall) PrintRegions(op, indent);
    absl::StrAppend(&text_, AttributesText(op), " : (", Types(ShapesOf(op.operands)), ") -> ",
                    op.result_count() == 1 ? Types(op.shapes) : "(" + Types(op.shapes) + ")");
    const absl::string_view position = PositionOf(op.location);
    if (options_.locations && !position.empty()) PrintLocation(position);
    text_ += "\n";
  }

  // As "file":line:column if it has that form, and else as a name.
  void PrintLocation(absl::string_view location) {
    size_t end = location.size();
    for (int field = 0; field < 2 && end != location.npos; ++field) {
      const size_t colon = location.substr(0, end).find_last_not_of("0123456789");
      end = colon != location.npos && location[colon] == ':' && colon + 1 < end ? colon
                                                                                : location.npos;
    }
    absl::StrAppend(&text_, " loc(", Quote(location.substr(0, end)),
                    absl::ClippedSubstr(location, end), ")");
  }

  const PrintOptions& options_;
  std::string text_;
  int64_t next_base_ = 0;
  absl::flat_hash_map<const Graph*, size_t> callees_;
  std::deque<const Graph*> pending_;
};

}  // namespace

std::string Print(const Program& program, const PrintOptions& options) {
  std::string header = program.name.empty() ? "" : " @" + Quote(program.name);
  if (program.replica_count != 1 || program.partition_count != 1) {
    absl::StrAppend(&header, " attributes {mhlo.num_partitions = ", program.partition_count,
                    " : i32, mhlo.num_replicas = ", program.replica_count, " : i32}");
  }
  return Printer(options).PrintModule(header, *program.main, program.signature);
}

std::string Print(const Graph& graph, const PrintOptions& options) {
  return Printer(options).PrintModule("", graph, {});
}

}  // namespace tenon
