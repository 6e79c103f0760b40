#include "core/plan/labels.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/ir/graph_limits.h"
#include "core/ir/location.h"
#include "core/plan/exchanges.h"

namespace tenon {
namespace {

Region NumberRegion(const Graph& graph, OpAddress address, std::vector<OpAddress>& addresses) {
  auto copy = std::make_shared<Graph>();
  copy->ops.reserve(graph.ops.size());
  copy->parameters = graph.parameters;
  copy->results = graph.results;
  copy->value_count = graph.value_count;
  copy->has_effects = graph.has_effects;
  copy->spans_devices = graph.spans_devices;
  const auto point_at_copy = [&](Values& values) {
    for (Value& value : values) value.op = copy->ops[value.op->id].get();
  };
  for (const auto& original : graph.ops) {
    Op& op = *copy->ops.emplace_back(copy->arena.Make(*original));
    point_at_copy(op.operands);
    const auto number = static_cast<int32_t>(addresses.size());
    address.op = op.id;
    addresses.push_back(address);
    // The position stays for the messages of errors.
    op.location = std::make_shared<const Site>(
        Site{.position = op.location ? op.location->position : nullptr, .number = number});
    for (int32_t i = 0; i < std::ssize(op.regions); ++i)
      op.regions[i] = NumberRegion(*op.regions[i], {.parent = number, .region = i}, addresses);
  }
  point_at_copy(copy->parameters);
  point_at_copy(copy->results);
  return copy;
}

absl::string_view WithoutDialect(absl::string_view name) { return name.substr(name.find('.') + 1); }

std::string NameOf(const ExternalCall& call) {
  const TenonClaim& claim = *call.claim;
  if (claim.op == TENON_CLAIM_CALL) return call.target;
  constexpr const char* kNames[] = {
      "lu",          "qr",          "pivoted_qr",  "householder_product",
      "eigh",        "svd",         "eig",         "schur",
      "hessenberg",  "tridiagonal", "cholesky",    "triangular_solve",
      "dot_general", "svd",         "svd",         "eigh",
      "dot_general", "dot_general", "convolution", "convolution",
      "convolution", "fft",         "attention"};
  static_assert(std::size(kNames) == TENON_CLAIM_CALL);
  return claim.op < std::ssize(kNames) ? kNames[claim.op] : "library";
}

std::string OpNamesOf(const Op& outermost) {
  std::vector<Opcode> opcodes;
  ForEachWorkingOp(outermost, [&](const Op& op) {
    if (std::ranges::find(opcodes, op.opcode) == opcodes.end()) opcodes.push_back(op.opcode);
  });
  return absl::StrJoin(opcodes, ", ", [](std::string* text, Opcode opcode) {
    absl::StrAppend(text, WithoutDialect(InfoOf(opcode).name));
  });
}

class Labeler {
 public:
  Labeler(const Plan& plan, const std::vector<OpAddress>& addresses)
      : plan_(plan), addresses_(addresses), kept_at_(addresses.size(), -1) {}

  Labels Run(const PartActions& actions) {
    ForEachPart(plan_.steps, [&](const Step& step, const Command* command) {
      const Op* op = actions.at(labels_.parts.size())->op;
      Label label = command != nullptr ? LabelOf(*command, op) : LabelOf(step, *op);
      if (op != nullptr) label.sources = SourcesOf(*op);
      labels_.parts.push_back(std::move(label));
    });
    return std::move(labels_);
  }

 private:
  Label LabelOf(const Command& command, const Op* op) const {
    if (command.kind == Command::Kind::kCopy) return {TENON_WORK_COPY, "copy"};
    if (command.kind == Command::Kind::kClaim)
      return {TENON_WORK_LIBRARY_CALL, "library", NameOf(plan_.claims[command.kernel])};
    return {TENON_WORK_KERNEL, plan_.functions[command.kernel].name, OpNamesOf(*op)};
  }

  static Label LabelOf(const Step& step, const Op& op) {
    if (const auto* function = std::get_if<CallStep>(&step.action))
      return {TENON_WORK_CUSTOM_CALL, "custom_call", function->call->target};
    const std::string name(WithoutDialect(InfoOf(op.opcode).name));
    return {Communicates(op) ? TENON_WORK_COLLECTIVE : TENON_WORK_CALLBACK, name, name};
  }

  std::vector<int32_t> SourcesOf(const Op& outermost) {
    std::vector<int32_t> numbers;
    const auto add = [&](const Op& op) {
      if (op.location && op.location->number >= 0) numbers.push_back(op.location->number);
    };
    ForEachWorkingOp(outermost, add);
    if (numbers.empty()) add(outermost);  // It only stores a constant.
    std::ranges::sort(numbers);
    numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
    for (int32_t& number : numbers) number = Keep(number);
    return numbers;
  }

  // Returns where the labels have that address, which they hold after those on the way to it.
  int32_t Keep(int32_t number) {
    if (kept_at_[number] >= 0) return kept_at_[number];
    OpAddress address = addresses_[number];
    if (address.parent >= 0) address.parent = Keep(address.parent);
    labels_.addresses.push_back(address);
    return kept_at_[number] = static_cast<int32_t>(labels_.addresses.size()) - 1;
  }

  const Plan& plan_;
  const std::vector<OpAddress>& addresses_;
  std::vector<int32_t> kept_at_;  // By number.
  Labels labels_;
};

}  // namespace

bool IsPart(const Step& step) {
  return std::holds_alternative<CallStep>(step.action) ||
         std::holds_alternative<HostTransferStep>(step.action) ||
         std::holds_alternative<CollectiveStep>(step.action) ||
         std::holds_alternative<DeviceTransferStep>(step.action);
}

absl::StatusOr<NumberedGraph> NumberOps(const Graph& main) {
  TENON_RETURN_IF_ERROR(GraphLimits().CheckSize(main));
  NumberedGraph numbered;
  numbered.graph = NumberRegion(main, {}, numbered.addresses);
  return numbered;
}

Labels LabelParts(const Plan& plan, const PartActions& actions,
                  const std::vector<OpAddress>& addresses) {
  return Labeler(plan, addresses).Run(actions);
}

}  // namespace tenon
