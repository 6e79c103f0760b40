#include "core/cache/fingerprint.h"

#include <bit>
#include <set>
#include <span>

#include "absl/container/flat_hash_map.h"

namespace tenon {
namespace {

// Collects words to hash. A list is preceded by its length, so that no two inputs give equal words.
class Words {
 public:
  template <typename... Items>
  void Add(const Items&... items) {
    (AddOne(items), ...);
  }
  Fingerprint Hash() const { return HashBytes(std::as_bytes(std::span(words_))); }

 private:
  template <typename T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void AddOne(T number) {
    words_.push_back(static_cast<uint64_t>(number));
  }
  void AddOne(double number) { Add(std::bit_cast<uint64_t>(number)); }
  void AddOne(const Fingerprint& hash) { Add(hash.high, hash.low); }
  void AddOne(absl::string_view text) { Add(HashBytes(std::as_bytes(std::span(text)))); }
  void AddOne(const Shape& shape) { Add(shape.type, shape.dims, shape.minor_to_major); }
  void AddOne(const Literal& literal) { Add(literal.shape(), HashBytes(literal.bytes())); }
  void AddOne(const Value& value) { Add(value.id()); }
  void AddOne(const Port& port) {
    Add(port.shape, port.donated, port.aliased_result, port.tiling.has_value());
    if (port.tiling) Add(port.tiling->tile_counts, port.tiling->partitions);
  }
  void AddOne(const AnyVector auto& items) {
    Add(items.size());
    for (const auto& item : items) Add(item);
  }

  std::vector<uint64_t> words_;
};

// Hashes each graph once, however many ops share it.
class GraphHasher {
 public:
  Fingerprint Hash(const Graph& graph) {
    if (const auto known = known_.find(&graph); known != known_.end()) return known->second;
    Words words;
    words.Add(graph.ops.size());
    for (const auto& op : graph.ops) AddOp(*op, words);
    words.Add(graph.parameters, graph.results);
    return known_[&graph] = words.Hash();
  }

 private:
  void AddOp(const Op& op, Words& words) {
    words.Add(op.opcode, op.operands, op.shapes, op.regions.size());
    for (const Region& region : op.regions) words.Add(Hash(*region));
    for (const auto& [key, value] : op.attrs.entries()) {
      if (op.opcode == Opcode::kCall && key == Attr::kName) continue;
      words.Add(key, value.index());
      std::visit([&](const auto& alternative) { words.Add(alternative); }, value);
    }
    constexpr int kEndOfAttributes = -1;
    words.Add(kEndOfAttributes);
  }

  absl::flat_hash_map<const Graph*, Fingerprint> known_;
};

}  // namespace

Fingerprint FingerprintOf(const Program& program) {
  Words words;
  words.Add(GraphHasher().Hash(*program.main), program.signature.parameters,
            program.signature.results, program.replica_count, program.partition_count);
  return words.Hash();
}

Fingerprint FingerprintOf(const Fingerprint& program, const PassOptions& options,
                          const TenonDeviceDescription& target) {
  Words words;
  words.Add(program);
  const std::set<std::string> disabled(options.disabled_passes.begin(),
                                       options.disabled_passes.end());
  words.Add(options.fast_math, options.allow_tf32, options.verify_each_pass, options.tuning,
            options.calls.libraries, std::vector(disabled.begin(), disabled.end()));
  words.Add(target.target, target.fingerprint, target.element_types, target.flops_per_second,
            target.bytes_per_second, target.parallel_units, target.vector_bytes,
            target.vector_registers, target.has_fast_fma, target.cache_bytes, target.subgroup_size,
            target.max_group_size, target.shared_bytes, target.max_loop_trips, target.can_poll,
            target.dot_kinds, target.converts_bf16, target.copies_ahead);
  for (const TenonMatrixShape& shape : target.matrix_shapes) {
    words.Add(shape.factor_type, shape.rows, shape.columns, shape.depth);
  }
  return words.Hash();
}

}  // namespace tenon
