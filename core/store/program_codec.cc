#include "core/store/program_codec.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/ir/builder.h"
#include "core/ir/graph_limits.h"
#include "core/ir/location.h"
#include "core/ir/sharding.h"

namespace tenon::store {

// The alternatives are stored by position.
static_assert(std::is_same_v<AttrValue, std::variant<int64_t, double, Dims, std::string, Literal>>);

// So are the values of enumerations, which may only grow at their ends.
template <auto... kValues>
constexpr bool AreInOrder() {
  int position = 0;
  return ((static_cast<int>(kValues) == position++) && ...);
}
static_assert(AreInOrder<Comparison::kEq, Comparison::kNe, Comparison::kGe, Comparison::kGt,
                         Comparison::kLe, Comparison::kLt>());
static_assert(AreInOrder<FftType::kFft, FftType::kIfft, FftType::kRfft, FftType::kIrfft>());
static_assert(
    AreInOrder<Transposition::kNone, Transposition::kTranspose, Transposition::kAdjoint>());
static_assert(AreInOrder<Precision::kDefault, Precision::kHigh, Precision::kHighest>());
static_assert(AreInOrder<RngDistribution::kUniform, RngDistribution::kNormal>());
static_assert(AreInOrder<RngAlgorithm::kDefault, RngAlgorithm::kThreeFry, RngAlgorithm::kPhilox>());
using Role = ShardingRow::Role;
static_assert(AreInOrder<Role::kSplit, Role::kOpen, Role::kManual, Role::kPartialSum,
                         Role::kPartialMaximum, Role::kPartialMinimum>());

void Fields(auto& coder, Port& port) {
  coder(port.shape, port.path, port.name, port.donated, port.aliased_result, port.sharding);
  if (coder.version() >= 2) coder(port.memory_kind);
}

namespace {

void AppendGraphs(const Graph& graph, absl::flat_hash_set<const Graph*>& seen,
                  std::vector<const Graph*>& graphs) {
  if (!seen.insert(&graph).second) return;
  for (const auto& op : graph.ops) {
    for (const Region& region : op->regions) AppendGraphs(*region, seen, graphs);
  }
  graphs.push_back(&graph);
}

// Format 1 keeps a custom call's aliases and layouts under the names of other ops' attributes. Any
// op may also have whatever attributes its source had.
void UpgradeFromVersion1(Op& op) {
  constexpr std::pair<Attr, Attr> kRenamed[] = {{Attr::kStartIndexMap, Attr::kAliases},
                                                {Attr::kInputAxes, Attr::kOperandLayouts},
                                                {Attr::kOutputAxes, Attr::kResultLayouts}};
  if (op.opcode == Opcode::kCustomCall) {
    for (const auto& [old_key, key] : kRenamed) op.attrs.Set(key, op.attrs.Ints(old_key));
  }
  op.attrs.KeepOnly(InfoOf(op.opcode).AllAttrs());
}

class GraphWriter {
 public:
  explicit GraphWriter(Encoder& encoder) : encoder_(encoder) {}

  void Write(const Graph& graph) {
    encoder_(graph.ops.size());
    for (const auto& op : graph.ops) Write(*op);
    Write(graph.results);
    graphs_.emplace(&graph, graphs_.size());
  }

 private:
  void Write(const Op& op) {
    WriteName(InfoOf(op.opcode).name);
    WriteName(PositionOf(op.location));
    WriteName(PathOf(op.location));
    Write(op.operands);
    encoder_(op.shapes, op.attrs.entries().size());
    for (const auto& [key, value] : op.attrs.entries()) {
      WriteName(AttrName(key));
      encoder_(value);
    }
    encoder_(op.regions.size());
    for (const Region& region : op.regions) encoder_(graphs_.at(region.get()));
  }

  void Write(const Values& values) {
    encoder_(values.size());
    for (const Value& value : values) encoder_(value.id());
  }

  // A name's number, followed by its text the first time.
  void WriteName(absl::string_view name) {
    const auto [entry, is_new] = names_.emplace(name, names_.size());
    encoder_(entry->second);
    if (is_new) encoder_(name);
  }

  Encoder& encoder_;
  absl::flat_hash_map<absl::string_view, size_t> names_;
  absl::flat_hash_map<const Graph*, size_t> graphs_;
};

class GraphReader {
 public:
  explicit GraphReader(Decoder& decoder) : decoder_(decoder) {}

  // Null after an error.
  Region Read() {
    Builder builder;
    values_.clear();
    for (size_t count = decoder_.TakeCount(); count > 0 && decoder_.ok(); --count) {
      Op op = ReadOp();
      if (decoder_.version() == 1) UpgradeFromVersion1(op);
      if (decoder_.ok()) Add(std::move(op), builder);
    }
    const Values results = ReadValues();
    if (!decoder_.ok()) return nullptr;
    const absl::StatusOr<Region> graph = builder.Finish(results);
    decoder_.Fail(graph.ok() ? limits_.Check(**graph) : graph.status());
    return decoder_.ok() ? graphs_.emplace_back(*graph) : nullptr;
  }

 private:
  // Each meaning of a name is worked out once, since a long one may be used many times.
  struct Name {
    SharedText text;  // Null if it is empty.
    std::optional<Opcode> opcode;
    std::optional<Attr> attribute;
  };

  Op ReadOp() {
    Op op;
    const Name name = ReadName();
    if (!name.opcode) FailAsUnknown("op", name);
    op.opcode = name.opcode.value_or(op.opcode);
    op.location = ReadLocation();
    op.operands = ReadValues();
    decoder_(op.shapes);
    for (size_t count = decoder_.TakeCount(); count > 0 && decoder_.ok(); --count) {
      const Name key = ReadName();
      if (!key.attribute) FailAsUnknown("attribute", key);
      AttrValue value;
      decoder_(value);
      if (decoder_.ok()) op.attrs.Set(*key.attribute, std::move(value));
    }
    for (size_t count = decoder_.TakeCount(); count > 0; --count) {
      const size_t index = decoder_.TakeIndex(graphs_.size());
      if (!decoder_.ok()) break;
      op.regions.push_back(graphs_[index]);
    }
    return op;
  }

  Location ReadLocation() {
    Site site = {.position = ReadName().text};
    if (decoder_.version() >= 2) site.path = ReadName().text;
    decoder_.Require(!site.path || site.path->size() <= kMaxPathLength, "a name is too long");
    return site.position || site.path ? std::make_shared<const Site>(std::move(site)) : nullptr;
  }

  void Add(Op op, Builder& builder) {
    const size_t declared = values_.size() + op.shapes.size();
    builder.set_location(op.location);
    if (op.opcode != Opcode::kParameter) {
      for (const Value& result : builder.Add(std::move(op))) values_.push_back(result);
    } else if (op.shapes.size() == 1) {
      values_.push_back(builder.Parameter(op.shape()));
    }
    decoder_.Fail(builder.status());
    decoder_.Require(values_.size() == declared, "an op has the wrong number of results");
  }

  Values ReadValues() {
    Values values;
    for (size_t count = decoder_.TakeCount(); count > 0; --count) {
      const size_t index = decoder_.TakeIndex(values_.size());
      if (!decoder_.ok()) break;
      values.push_back(values_[index]);
    }
    return values;
  }

  Name ReadName() {
    const size_t index = decoder_.TakeIndex(names_.size() + 1);
    if (index < names_.size()) return names_[index];
    std::string text;
    decoder_(text);
    return names_.emplace_back(text.empty() ? nullptr : std::make_shared<const std::string>(text),
                               OpcodeNamed(text), AttrNamed(text));
  }

  void FailAsUnknown(const char* noun, const Name& name) {
    decoder_.Require(false, absl::StrCat("this Tenon does not know the ", noun, " \"",
                                         name.text ? name.text->substr(0, 100) : "", "\""));
  }

  Decoder& decoder_;
  std::vector<Name> names_;
  std::vector<Region> graphs_;
  GraphLimits limits_;
  Values values_;  // Of the graph being read.
};

bool Match(const std::vector<Port>& ports, const Values& values) {
  return std::ranges::equal(ports, values, [](const Port& port, const Value& value) {
    return port.shape.type == value.type() && port.shape.dims == value.dims();
  });
}

bool HasSoundAliases(const Signature& signature) {
  std::vector<bool> taken(signature.results.size());
  for (const Port& port : signature.parameters) {
    if (port.aliased_result == -1) continue;
    const auto result = static_cast<size_t>(port.aliased_result);
    if (!port.donated || result >= taken.size() || taken[result] ||
        signature.results[result].shape.bytes() != port.shape.bytes()) {
      return false;
    }
    taken[result] = true;
  }
  return std::ranges::all_of(signature.results, [](const Port& port) {
    return !port.donated && port.aliased_result == -1;
  });
}

}  // namespace

std::vector<const Graph*> GraphsOf(const Graph& main) {
  absl::flat_hash_set<const Graph*> seen;
  std::vector<const Graph*> graphs;
  AppendGraphs(main, seen, graphs);
  return graphs;
}

void Fields(Encoder& encoder, const Program& program) {
  const std::vector<const Graph*> graphs = GraphsOf(*program.main);
  encoder(program.name, program.replica_count, program.partition_count,
          program.signature.parameters, program.signature.results, graphs.size());
  GraphWriter writer(encoder);
  for (const Graph* graph : graphs) writer.Write(*graph);
}

void Fields(Decoder& decoder, Program& program) {
  Signature& signature = program.signature;
  decoder(program.name, program.replica_count, program.partition_count, signature.parameters,
          signature.results);
  GraphReader reader(decoder);
  for (size_t count = decoder.TakeCount(); count > 0 && decoder.ok(); --count) {
    program.main = reader.Read();
  }
  decoder.Require(program.main != nullptr, "the program has no graph");
  if (!decoder.ok()) return;
  decoder.Require(program.replica_count > 0 && program.partition_count > 0,
                  "the program has no replica or no partition");
  decoder.Require(Match(signature.parameters, program.main->parameters) &&
                      Match(signature.results, program.main->results) && HasSoundAliases(signature),
                  "the signature does not fit the program");
}

}  // namespace tenon::store
