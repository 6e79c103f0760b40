#include <algorithm>
#include <map>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/ir/fusion.h"
#include "core/ir/printer.h"
#include "core/ir/rewrite.h"
#include "core/ir/storage.h"
#include "core/plan/actions.h"
#include "core/plan/exchanges.h"
#include "core/plan/order.h"

namespace tenon {
namespace {

constexpr BufferId kNoBuffer = -1;
// Writing over a dead operand spares the cache, which only matters for arrays of some size.
constexpr int64_t kMinRecycledBytes = 32 << 10;

bool IsFusion(const Op& op) {
  return op.opcode == Opcode::kFusion || op.opcode == Opcode::kRowFusion;
}

// For an op that the runtime or a library carries out.
std::optional<Action::Kind> KindOutsideKernels(const Op& op) {
  if (op.opcode == Opcode::kSeed) return Action::Kind::kSeed;
  if (op.opcode == Opcode::kClaim || op.opcode == Opcode::kCustomCall) return Action::Kind::kCall;
  return IsExchange(op) ? std::optional(Action::Kind::kExchange) : std::nullopt;
}

// Assigns the buffers of one graph: the program's, or a region of a loop or a branch.
class GraphAssigner {
 public:
  // `targets` are where the results must end up. A parameter may be overwritten if it is one.
  GraphAssigner(const Graph& graph, const BufferIds& parameters, BufferIds targets,
                BufferedProgram& program)
      : graph_(graph),
        targets_(std::move(targets)),
        program_(program),
        buffers_(program.buffers),
        uses_(CountUses(graph)),
        assigned_(graph.value_count, kNoBuffer),
        preferred_(graph.value_count, kNoBuffer),
        unread_uses_(graph.value_count) {
    for (size_t i = 0; i < parameters.size(); ++i) {
      Assign(graph.parameters[i], parameters[i]);
      occupants_[parameters[i]] = graph.parameters[i];
    }
    for (size_t i = 0; i < targets_.size(); ++i) {
      // A loop's invariant state is its own target, but is not the body's to change.
      if (BufferOf(graph.results[i]) != targets_[i]) writable_.insert(targets_[i]);
    }
  }

  // Appends the actions that compute the results, wherever those then lie.
  absl::Status Compute(Actions& actions) {
    actions_ = &actions;
    CountUnreadUses();
    PropagatePreferences();
    for (const Op* op : OrderOps(graph_, FindVictims())) {
      TENON_RETURN_IF_ERROR(Visit(*op));
      for (const Value operand : op->operands) --pending_[BufferOf(operand)];
    }
    return absl::OkStatus();
  }

  BufferId BufferOf(Value value) const { return assigned_[value.id()]; }

  // Moves the results to their targets. With `carries`, leaves to the loop what it can exchange.
  void Deliver(std::vector<std::pair<BufferId, BufferId>>* carries = nullptr) {
    const absl::flat_hash_set<BufferId> targets(targets_.begin(), targets_.end());
    BufferIds sources = BuffersOf(graph_.results);
    for (size_t i = 0; i < sources.size(); ++i) {
      // Another move might overwrite this one's source.
      if (sources[i] != targets_[i] && targets.contains(sources[i]) &&
          writable_.contains(sources[i])) {
        sources[i] = CopyTo(sources[i], NewBuffer(graph_.results[i].shape()));
      }
    }
    for (size_t i = 0; i < sources.size(); ++i) {
      if (sources[i] == targets_[i]) continue;
      if (carries != nullptr && writable_.erase(sources[i]) > 0) {
        carries->emplace_back(targets_[i], sources[i]);
      } else {
        CopyTo(sources[i], targets_[i]);
      }
    }
  }

 private:
  static bool IsUnreadState(Value result) {
    const Attributes& attrs = result.op->attrs;
    return attrs.Has(Attr::kUnreadStates) &&
           Contains(attrs.Ints(Attr::kUnreadStates), result.index);
  }

  void CountUnreadUses() {
    for (const auto& op : graph_.ops) {
      for (int i = 0; IsLoop(*op) && i < op->result_count(); ++i) {
        if (IsUnreadState(op->result(i))) ++unread_uses_[op->operands[i].id()];
      }
    }
  }

  bool IsNeverRead(const Op& op) const {
    return std::ranges::all_of(op.results(), [&](Value result) {
      return unread_uses_[result.id()] == uses_[result.id()];
    });
  }

  // A value that becomes a result through updates in place is best made in the result's buffer.
  void PropagatePreferences() {
    for (size_t i = 0; i < targets_.size(); ++i) preferred_[graph_.results[i].id()] = targets_[i];
    std::vector<bool> is_read_later(graph_.value_count);  // By the id of the storage.
    for (const Value result : graph_.results) is_read_later[StorageOf(result).id()] = true;
    for (const auto& op : std::views::reverse(graph_.ops)) {
      for (const Value result : op->results()) {
        if (preferred_[result.id()] == kNoBuffer) continue;
        std::optional<int> source = SharesMemory(*op) ? result.index : UpdatedOperand(result);
        if (!source) source = OperandForDonation(result, is_read_later);
        if (source && preferred_[op->operands[*source].id()] == kNoBuffer) {
          preferred_[op->operands[*source].id()] = preferred_[result.id()];
        }
      }
      if (SharesMemory(*op)) continue;
      for (const Value operand : op->operands) is_read_later[StorageOf(operand).id()] = true;
    }
  }

  // An operand that can lie in the donated buffer which `result` is bound for, and save a
  // temporary.
  std::optional<int> OperandForDonation(Value result,
                                        const std::vector<bool>& is_read_later) const {
    const Op& op = *result.op;
    const BufferId buffer = preferred_[result.id()];
    const auto donor = occupants_.find(buffer);
    if (!IsFusion(op) || buffers_[buffer].space != Slot::Space::kResult ||
        donor == occupants_.end() || is_read_later[donor->second.id()] ||
        result.shape().bytes() < kMinRecycledBytes) {
      return std::nullopt;
    }
    std::optional<int> chosen;
    for (int i = 0; i < std::ssize(op.operands); ++i) {
      const Value storage = StorageOf(op.operands[i]);
      if (storage == donor->second) return std::nullopt;
      if (!chosen && IsFusion(*storage.op) && !is_read_later[storage.id()] &&
          CanOverwrite(op, i, result.index)) {
        chosen = i;
      }
    }
    return chosen;
  }

  std::vector<Values> FindVictims() const {
    std::vector<Values> victims(graph_.ops.size());
    for (const auto& op : graph_.ops) {
      if (op->opcode == Opcode::kParameter || SharesMemory(*op)) continue;
      for (const Value result : op->results()) {
        // A constant is copied anyway, so waiting would only let later temporaries pile up.
        const std::optional<int> updated = UpdatedOperand(result);
        if (updated && ConstantOf(op->operands[*updated]) == nullptr) {
          victims[op->id].push_back(StorageOf(op->operands[*updated]));
        }
        const auto occupant = occupants_.find(preferred_[result.id()]);
        if (occupant != occupants_.end()) victims[op->id].push_back(occupant->second);
      }
    }
    return victims;
  }

  BufferIds BuffersOf(const Values& values) const {
    BufferIds buffers;
    for (const Value value : values) buffers.push_back(BufferOf(value));
    return buffers;
  }

  void Assign(Value value, BufferId buffer) {
    assigned_[value.id()] = buffer;
    pending_[buffer] += uses_[value.id()];
  }

  BufferId AddBuffer(Buffer buffer) {
    buffers_.push_back(std::move(buffer));
    return static_cast<BufferId>(buffers_.size()) - 1;
  }

  BufferId NewBuffer(const Shape& shape) { return *writable_.insert(AddBuffer({shape})).first; }

  // A buffer for a value that is about to be made.
  BufferId FreeBufferFor(Value value) {
    const BufferId preferred = preferred_[value.id()];
    return preferred != kNoBuffer && pending_[preferred] == 0 ? preferred
                                                              : NewBuffer(value.shape());
  }

  BufferId CopyTo(BufferId from, BufferId to) {
    if (buffers_[from].shape.bytes() > 0) {
      actions_->push_back({.kind = Action::Kind::kCopy, .reads = {from}, .writes = {to}});
    }
    return to;
  }

  absl::Status Visit(const Op& op) {
    if (op.opcode == Opcode::kWhile) return VisitWhile(op);
    if (op.opcode == Opcode::kCase) return VisitCase(op);
    if (op.opcode == Opcode::kConstant) {
      Assign(op.result(),
             AddBuffer({op.shape(), Slot::Space::kConstants, 0, *ConstantOf(op.result())}));
    } else if (IsFusion(op)) {
      VisitFusion(op);
    } else if (op.opcode == Opcode::kKeep) {
      VisitKeep(op);
    } else if (op.opcode == Opcode::kAfterAll) {
      AssignFreeBuffers(op);
    } else if (const std::optional<Action::Kind> kind = KindOutsideKernels(op)) {
      AssignFreeBuffers(op);
      actions_->push_back({*kind, &op, BuffersOf(op.operands), BuffersOf(op.results())});
    } else if (SharesMemory(op)) {
      for (const Value result : op.results()) Assign(result, BufferOf(op.operands[result.index]));
    } else if (op.opcode != Opcode::kParameter) {
      return Unimplemented(Describe(op), ": not supported");
    }
    return absl::OkStatus();
  }

  void AssignFreeBuffers(const Op& op) {
    for (const Value result : op.results()) Assign(result, FreeBufferFor(result));
  }

  // Gives each result that is an update its operand's buffer if nothing else needs that, and
  // otherwise a copy of it.
  void AssignUpdated(const Op& op) {
    for (const Value result : op.results()) {
      if (!UpdatedOperand(result)) continue;
      BufferId buffer = BufferOf(op.operands[result.index]);
      if (!writable_.contains(buffer) || pending_[buffer] > 1) {
        const BufferId fresh = FreeBufferFor(result);
        buffer = IsUnreadState(result) ? fresh : CopyTo(buffer, fresh);
      }
      Assign(result, buffer);
    }
  }

  // Whether the op may change `buffer`: it holds an operand, and nothing needs it afterwards.
  bool DiesIn(const Op& op, BufferId buffer) {
    const int64_t readers = std::ranges::count(BuffersOf(op.operands), buffer);
    return readers > 0 && readers == pending_[buffer] && writable_.contains(buffer) &&
           std::ranges::count(BuffersOf(op.results()), buffer) == 0;
  }

  // Whether `buffer` holds an operand that dies in the fusion, and that result may overwrite.
  bool CanReuse(const Op& fusion, BufferId buffer, int result) {
    if (!DiesIn(fusion, buffer)) return false;
    for (int i = 0; i < std::ssize(fusion.operands); ++i) {
      if (BufferOf(fusion.operands[i]) == buffer && !CanOverwrite(fusion, i, result)) return false;
    }
    return true;
  }

  BufferId BufferForResult(const Op& fusion, Value result) {
    if (const BufferId preferred = preferred_[result.id()]; preferred != kNoBuffer) {
      return CanReuse(fusion, preferred, result.index) ? preferred : FreeBufferFor(result);
    }
    for (const BufferId buffer : BuffersOf(fusion.operands)) {
      if (result.shape().bytes() >= kMinRecycledBytes &&
          std::ranges::count(targets_, buffer) == 0 && CanReuse(fusion, buffer, result.index)) {
        return buffer;
      }
    }
    return NewBuffer(result.shape());
  }

  void VisitFusion(const Op& op) {
    if (IsNeverRead(op)) return AssignFreeBuffers(op);
    BufferIds reads = BuffersOf(op.operands);
    AssignUpdated(op);
    for (const Value result : op.results()) {
      if (BufferOf(result) != kNoBuffer) {
        reads[result.index] = BufferOf(result);
      } else {
        Assign(result, BufferForResult(op, result));
      }
    }
    actions_->push_back({Action::Kind::kCompute, &op, std::move(reads), BuffersOf(op.results())});
  }

  absl::Status VisitWhile(const Op& op) {
    AssignUpdated(op);
    for (const Value result : op.results()) {
      if (BufferOf(result) == kNoBuffer) Assign(result, BufferOf(op.operands[result.index]));
    }
    const BufferIds state = BuffersOf(op.results());
    Action loop{.kind = Action::Kind::kLoop, .op = &op, .blocks = std::vector<Actions>(2)};
    if (op.attrs.Has(Attr::kTripCount)) {
      loop.most_trips = op.attrs.Int(Attr::kTripCount);
    } else {
      GraphAssigner condition(*op.regions[0], state, {}, program_);
      TENON_RETURN_IF_ERROR(condition.Compute(loop.blocks[0]));
      loop.reads = {condition.BufferOf(op.regions[0]->results[0])};
    }
    GraphAssigner body(*op.regions[1], state, state, program_);
    TENON_RETURN_IF_ERROR(body.Compute(loop.blocks[1]));
    body.Deliver(&loop.carries);
    if (op.attrs.Has(Attr::kIndependentTrips)) loop.private_buffers = {state[0]};
    actions_->push_back(std::move(loop));
    return absl::OkStatus();
  }

  absl::Status VisitCase(const Op& op) {
    const BufferIds operands = BuffersOf(op.operands);
    for (const Value result : op.results()) {
      const std::optional<int> updated = UpdatedOperand(result);
      const bool is_in_place = updated && DiesIn(op, operands[*updated]);
      Assign(result, is_in_place ? operands[*updated] : FreeBufferFor(result));
    }
    Action branch{.kind = Action::Kind::kBranch, .op = &op, .reads = {operands[0]}};
    for (const Region& region : op.regions) {
      GraphAssigner scope(*region, {operands.begin() + 1, operands.end()}, BuffersOf(op.results()),
                          program_);
      TENON_RETURN_IF_ERROR(scope.Compute(branch.blocks.emplace_back()));
      scope.Deliver();
    }
    actions_->push_back(std::move(branch));
    return absl::OkStatus();
  }

  void VisitKeep(const Op& op) {
    const int number = static_cast<int>(program_.kept_copies.size());
    const auto add = [&](Shape shape) {
      return AddBuffer({std::move(shape), Slot::Space::kKept, number});
    };
    const KeptCopy kept = {.recipe = std::hash<std::string>()(Print(*op.regions[0])),
                           .source = BuffersOf(op.operands)[0],
                           .copy = add(op.shapes[0]),
                           .must_fill = add({ElementType::kI32, {}}),
                           .has_copy = add(op.shapes[1])};
    program_.kept_copies.push_back(kept);
    Assign(op.result(0), kept.copy);
    Assign(op.result(1), kept.has_copy);
    const Action fill = {
        Action::Kind::kCompute, op.regions[0]->results[0].op, BuffersOf(op.operands), {kept.copy}};
    actions_->push_back({Action::Kind::kBranch, &op, {kept.must_fill}, {}, {{}, {fill}}});
  }

  const Graph& graph_;
  const BufferIds targets_;
  BufferedProgram& program_;
  std::vector<Buffer>& buffers_;
  Actions* actions_ = nullptr;
  // By value id.
  const std::vector<int> uses_;
  BufferIds assigned_;
  BufferIds preferred_;
  std::vector<int> unread_uses_;

  absl::flat_hash_map<BufferId, Value> occupants_;  // The parameter that each holds at first.
  absl::flat_hash_set<BufferId> writable_;
  absl::flat_hash_map<BufferId, int64_t> pending_;  // Uses still to come, of all its values.
};

// A donated parameter goes to the result that it names, or else to any of its own shape.
std::vector<int> MatchDonors(const Signature& signature) {
  std::vector<int> donors(signature.results.size(), -1);
  std::multimap<std::pair<ElementType, Dims>, int> spare;
  for (int i = 0; i < std::ssize(signature.parameters); ++i) {
    const Port& port = signature.parameters[i];
    const int result = port.aliased_result;
    if (!port.donated || port.shape.bytes() == 0) continue;
    if (result >= 0 && result < std::ssize(donors) && donors[result] < 0 &&
        signature.results[result].shape.bytes() == port.shape.bytes()) {
      donors[result] = i;
    } else {
      spare.emplace(std::pair(port.shape.type, port.shape.dims), i);
    }
  }
  for (size_t result = 0; result < donors.size(); ++result) {
    const Shape& shape = signature.results[result].shape;
    const auto [match, end] = spare.equal_range({shape.type, shape.dims});
    if (donors[result] < 0 && match != end) donors[result] = spare.extract(match).mapped();
  }
  return donors;
}

}  // namespace

absl::StatusOr<BufferedProgram> AssignBuffers(const Graph& graph, const Signature& signature) {
  BufferedProgram program{.result_donors = MatchDonors(signature)};
  const auto add_all = [&](const Values& values, Slot::Space space) {
    BufferIds buffers;
    for (const Value value : values) {
      program.buffers.push_back({value.shape(), space, static_cast<int>(buffers.size())});
      buffers.push_back(static_cast<BufferId>(program.buffers.size()) - 1);
    }
    return buffers;
  };
  BufferIds parameters = add_all(graph.parameters, Slot::Space::kParameter);
  const BufferIds results = add_all(graph.results, Slot::Space::kResult);
  for (size_t i = 0; i < results.size(); ++i) {
    if (program.result_donors[i] >= 0) parameters[program.result_donors[i]] = results[i];
  }
  GraphAssigner scope(graph, parameters, results, program);
  TENON_RETURN_IF_ERROR(scope.Compute(program.actions));
  scope.Deliver();
  return program;
}

}  // namespace tenon
