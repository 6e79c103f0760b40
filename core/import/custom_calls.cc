#include "core/import/custom_calls.h"

#include "absl/strings/numbers.h"
#include "core/import/import_attributes.h"
#include "core/import/sharding/mesh.h"
#include "core/import/specialization.h"
#include "core/ir/sharding.h"
#include "core/ir/tensor.h"

namespace tenon::source {
namespace {

absl::Status ImportLayouts(Draft& draft, absl::string_view name, const Shapes& shapes, Attr key) {
  const Attribute* layouts = Find(draft.source.attributes, name);
  if (!layouts || layouts->items.empty()) return absl::OkStatus();
  const bool has_shape_operands = Find(draft.source.attributes, "indices_of_shape_operands");
  if (has_shape_operands ? layouts->items.size() < shapes.size()
                         : layouts->items.size() != shapes.size()) {
    return InvalidArgument("expected ", shapes.size(), " ", name, ", got ", layouts->items.size());
  }
  Dims joined;
  for (size_t i = 0; i < shapes.size(); ++i) {
    TENON_ASSIGN_OR_RETURN(const Dims layout, IntsOf(*layouts->items[i].value, name));
    if (std::ssize(layout) != shapes[i].rank()) {
      return InvalidArgument("the layout ", ToString(layout), " does not fit ",
                             ToString(shapes[i]));
    }
    joined = Join(std::move(joined), layout);
  }
  if (!joined.empty()) draft.op.attrs.Set(key, std::move(joined));
  return absl::OkStatus();
}

// Where the array that `path` leads to lies among the flattened `values`. The path starts with the
// position of a value.
absl::StatusOr<int64_t> LeafAt(const Module& module, const ValueIds& values, const Dims& path) {
  Type all{.kind = Type::Kind::kTuple};
  for (const int id : values) all.members.push_back(module.value(id).type);
  const Type* type = &all;
  int64_t leaf = 0;
  for (const int64_t index : path) {
    if (type == nullptr || index < 0 || index >= std::ssize(type->members)) {
      type = nullptr;
      break;
    }
    for (int64_t i = 0; i < index; ++i) leaf += type->members[i]->leaf_count;
    type = type->members[index];
  }
  if (type != nullptr && (type->kind == Type::Kind::kValue || IsDynamic(*type))) return leaf;
  return InvalidArgument("in output_operand_aliases, ", ToString(path), " leads to no array");
}

absl::StatusOr<Dims> PathOf(const Attribute& alias, absl::string_view name) {
  const Attribute* path = Find(alias.items, name);
  return path != nullptr ? IntsOf(*path, name) : Dims{};
}

absl::Status ImportAliases(Draft& draft, const Module& module) {
  const Operation& call = draft.source;
  const Attribute* aliases = Find(call.attributes, "output_operand_aliases");
  if (aliases == nullptr || aliases->items.empty()) return absl::OkStatus();
  Dims pairs;
  for (const auto& [name, alias] : aliases->items) {
    TENON_ASSIGN_OR_RETURN(Dims output, PathOf(*alias, "output_tuple_indices"));
    TENON_ASSIGN_OR_RETURN(Dims operand, PathOf(*alias, "operand_tuple_indices"));
    if (call.results.size() == 1) output.insert(output.begin(), 0);
    operand.insert(operand.begin(), FindInt(alias->items, "operand_index", -1));
    TENON_ASSIGN_OR_RETURN(pairs.emplace_back(), LeafAt(module, call.results, output));
    TENON_ASSIGN_OR_RETURN(pairs.emplace_back(), LeafAt(module, call.operands, operand));
  }
  draft.op.attrs.Set(Attr::kAliases, std::move(pairs));
  return absl::OkStatus();
}

// XLA's CPU backend calls this one on every partition, with whatever tiles that has.
constexpr absl::string_view kCallbackOnTiles = "xla_ffi_partitioned_python_cpu_callback";

using FactorRows = std::vector<FactorRow>;

FactorRows FactorForEachAxis(const Shapes& arrays) {
  FactorRows rows;
  for (int64_t array = 0; array < std::ssize(arrays); ++array) {
    for (int axis = 0; axis < arrays[array].rank(); ++axis)
      rows.push_back({array, axis, std::ssize(rows), arrays[array].dims[axis], true});
  }
  return rows;
}

FactorRows FactorsOfBatch(const Shapes& arrays, int64_t batch_rank) {
  FactorRows rows;
  for (int64_t array = 0; array < std::ssize(arrays); ++array) {
    if (arrays[array].rank() < batch_rank) return {};
    for (int64_t axis = 0; axis < batch_rank; ++axis)
      rows.push_back({array, axis, axis, arrays[array].dims[axis], true});
  }
  return rows;
}

FactorRows FactorsOfRule(const Attribute& rule) {
  const Attribute* sizes = Find(rule.items, "sizes");
  const auto list_of = [](const Attribute* list) {
    return list != nullptr ? IntsOf(*list, "").value_or(Dims()) : Dims();
  };
  const Dims known_sizes = list_of(sizes);
  FactorRows rows;
  int64_t array = 0;
  for (const char* side : {"operands", "results"}) {
    for (const NamedAttribute& axes : ItemsOf(rule, side)) {
      for (int64_t axis = 0; axis < std::ssize(axes.value->items); ++axis) {
        for (const int64_t factor : list_of(axes.value->items[axis].value)) {
          if (factor < 0 || factor >= std::ssize(known_sizes)) return {};
          rows.push_back({array, axis, factor, known_sizes[factor], false});
        }
      }
      ++array;
    }
  }
  return rows;
}

void ImportFactors(Draft& draft) {
  Op& op = draft.op;
  Shapes arrays = ShapesOf(op.operands);
  arrays.insert(arrays.end(), op.shapes.begin(), op.shapes.end());
  const Attribute* hints = Find(draft.source.attributes, "mhlo.frontend_attributes");
  const Attribute* rule = Find(draft.source.attributes, "sdy.sharding_rule");
  FactorRows rows;
  if (op.attrs.String(Attr::kCallTargetName) == kCallbackOnTiles) {
    rows = FactorForEachAxis(arrays);
    op.attrs.Set(Attr::kOnPartition, kEveryPartition);
  } else if (int rank = 0;
             hints && absl::SimpleAtoi(FindString(hints->items, "num_batch_dims"), &rank)) {
    rows = FactorsOfBatch(arrays, rank);
  } else if (rule != nullptr) {
    rows = FactorsOfRule(*rule);
  }
  if (!rows.empty()) op.attrs.Set(Attr::kFactors, ToFactorTable(rows));
}

}  // namespace

absl::StatusOr<Values> AddCustomCall(Draft& draft, const Module& module, bool keeps_shardings) {
  // Dropped like any other op's attributes, these would take the call's meaning with them.
  for (const char* name : {"start_index_map", "input_axes", "output_axes"}) {
    if (Find(draft.source.attributes, name) == nullptr) continue;
    return InvalidArgument("its aliases or layouts are in '", name,
                           "', as Tenon 1.0 printed them; use the original program");
  }
  if (keeps_shardings) ImportFactors(draft);
  TENON_RETURN_IF_ERROR(ImportAliases(draft, module));
  TENON_RETURN_IF_ERROR(
      ImportLayouts(draft, "operand_layouts", ShapesOf(draft.op.operands), Attr::kOperandLayouts));
  TENON_RETURN_IF_ERROR(
      ImportLayouts(draft, "result_layouts", draft.op.shapes, Attr::kResultLayouts));
  return AddInNormalForm(draft, Opcode::kCustomCall);
}

absl::StatusOr<Values> AddApproxTopK(Draft& draft, Region comparator) {
  const Op& op = draft.op;
  const Attribute* config = Find(draft.source.attributes, "mhlo.backend_config");
  if (!config) config = Find(draft.source.attributes, "backend_config");
  const int64_t axis = config ? FindInt(config->items, "reduction_dim", -1) : -1;
  if (op.shapes.empty() || op.operands.size() != 2 * op.shapes.size() || axis < 0 ||
      axis >= op.shape().rank() || op.shape().rank() != op.operands[0].rank()) {
    return InvalidArgument("expected an array and an initial value for each result, and an axis ",
                           "as reduction_dim");
  }
  const Values arrays(op.operands.begin(), op.operands.begin() + op.result_count());
  const Tensors sorted =
      Emit(Opcode::kSort, ToTensors(draft.builder, arrays),
           {{Attr::kDimension, axis}, {Attr::kIsStable, 1}}, {std::move(comparator)});
  TENON_RETURN_IF_ERROR(draft.builder.status());
  Values results;
  for (const Tensor each : sorted)
    results.push_back(SliceAxis(each, axis, 0, op.shape().dims[axis]));
  return results;
}

}  // namespace tenon::source
