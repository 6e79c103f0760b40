#include "tests/partition/support.h"

#include <random>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "core/import/read_program.h"
#include "core/ir/verifier.h"
#include "core/passes/partition/collective_passes.h"
#include "core/passes/passes.h"
#include "core/reference/array.h"

namespace tenon::test {
namespace {

// The index in the whole array of an element of a partition's tile.
Dims GlobalIndex(const Port& port, int64_t partition, Dims index) {
  const Tiling& tiling = port.tiling.value();
  int64_t tile = (std::ranges::find(tiling.partitions, partition) - tiling.partitions.begin()) /
                 tiling.copies();
  for (int axis = port.shape.rank(); axis-- > 0; tile /= tiling.tile_counts[axis]) {
    index[axis] += tile % tiling.tile_counts[axis] * port.shape.dims[axis];
  }
  return index;
}

Literal TileOf(const Port& port, int64_t partition, const reference::Array& whole) {
  return ToLiteral(reference::Tabulate(
      port.shape, [&](const Dims& index) { return whole[GlobalIndex(port, partition, index)]; }));
}

}  // namespace

Program Parse(const std::string& text) {
  const std::string reducers = absl::StrReplaceAll(text, {{"$ADD", R"(({ ^bb0(%p: $I, %q: $I):
      %sum = stablehlo.add %p, %q : $I
      stablehlo.return %sum : $I }))"},
                                                          {"$FOLD", R"(({ ^bb0(%p: $I, %q: $I):
      %ten = stablehlo.constant dense<10> : $I
      %tens = stablehlo.multiply %p, %ten : $I
      %sum = stablehlo.add %tens, %q : $I
      stablehlo.return %sum : $I }))"}});
  return Must(ReadProgram(
      absl::StrReplaceAll(reducers, {{"$I", "tensor<i32>"}, {"$2", "tensor<2xi32>"}}), "in"));
}

Region Lowered(const Program& per_device) {
  Region graph = Must(LowerCollectives(*per_device.main));
  graph = Must(CombineAllReduces(*Must(Simplify(*graph, /*fast_math=*/false))));
  EXPECT_EQ(Verify(*graph), absl::OkStatus());
  return graph;
}

std::vector<const Op*> Find(const Graph& graph, Opcode opcode) {
  std::vector<const Op*> found;
  for (const auto& op : graph.ops) {
    if (op->opcode == opcode) found.push_back(op.get());
    for (const Region& region : op->regions) {
      std::ranges::copy(Find(*region, opcode), std::back_inserter(found));
    }
  }
  return found;
}

std::string CollectivesOf(const Graph& graph) {
  std::string names;
  const auto append = [&](absl::string_view name) {
    if (!name.empty()) absl::StrAppend(&names, names.empty() ? "" : " ", name);
  };
  for (const auto& op : graph.ops) {
    if (op->kind() == OpKind::kCollective)
      append(absl::StripPrefix(InfoOf(op->opcode).name, "stablehlo."));
    for (const Region& region : op->regions) append(CollectivesOf(*region));
  }
  return names;
}

Dims IntsOf(const Literal& literal) {
  Dims values(literal.shape().elements());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = literal.IntAt(i);
  return values;
}

Literals ArgumentsFor(const Graph& graph, int seed) {
  std::mt19937 random(seed);
  Literals arguments;
  for (const Shape& shape : ShapesOf(graph.parameters)) {
    Dims values(shape.elements());
    for (int64_t& value : values) value = static_cast<int64_t>(random() % 9) - 3;
    arguments.push_back(Literal::FromInts(shape, values));
  }
  return arguments;
}

Literals RunInTiles(const Program& per_device, const Literals& arguments) {
  const int partitions = per_device.partition_count;
  std::vector<reference::Device> devices(static_cast<size_t>(per_device.replica_count) *
                                         partitions);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const reference::Array whole = reference::ToArray(arguments[i]);
    for (int device = 0; device < std::ssize(devices); ++device) {
      devices[device].arguments.push_back(
          TileOf(per_device.signature.parameters[i], device % partitions, whole));
    }
  }
  const absl::Status status = reference::EvaluateOnDevices(*Lowered(per_device), devices);
  if (!status.ok()) throw std::runtime_error(status.ToString());
  Literals results;
  for (const Port& port : per_device.signature.results) {
    reference::Array whole({port.shape.type, port.tiling.value().global_dims});
    for (int partition = 0; partition < partitions; ++partition) {
      const reference::Array tile = reference::ToArray(devices[partition].results[results.size()]);
      reference::ForEachIndex(port.shape.dims, [&](const Dims& index) {
        whole[GlobalIndex(port, partition, index)] = tile[index];
      });
    }
    for (int device = 0; device < std::ssize(devices); ++device) {
      EXPECT_TRUE(devices[device].results[results.size()] ==
                  TileOf(port, device % partitions, whole))
          << "result " << results.size() << " on device " << device;
    }
    results.push_back(ToLiteral(whole));
  }
  return results;
}

}  // namespace tenon::test
