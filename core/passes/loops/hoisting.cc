#include "core/passes/loops/hoisting.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "core/ir/fusion.h"
#include "core/ir/loops.h"
#include "core/ir/rewrite.h"
#include "core/ir/storage.h"

namespace tenon {
namespace {

// Hoisting stores a value for the whole loop, so larger ones must not outgrow their inputs.
constexpr int64_t kAlwaysHoistedElements = 4096;
// A trip would store the result of a product anyway. So many bytes of those may outgrow their
// inputs.
constexpr int64_t kProductBytesPerLoop = int64_t{64} << 20;
// Widened copies are quicker to read than to redo only while all of them stay in a cache.
constexpr int64_t kWidenedBytesPerLoop = int64_t{512} << 10;
// The work of decoding a weight: enough to unpack it, look it up, shift it and scale it.
constexpr double kMaxDecodingWork = 24;
// Hoisting the copies that a trip makes in turn may take this many times the memory of one turn.
constexpr int64_t kMaxGrowthOfCopies = 2;

// What is known of the results of an op in the body.
struct Facts {
  bool is_invariant = false;
  int64_t largest_input = 0;  // In elements, of the loop's state or a product that they come from.
  // They can be decoded from an array of so many bytes, with so much work for each element.
  int64_t encoded_bytes = 0;
  double decoding_work = 0;
  // The op spreads each byte over several elements, which a vector would have to read one by one.
  bool unpacks = false;
  bool is_costly = false;  // To redo. Decoding then starts from its results.
};

int64_t BytesOf(const Op& op) { return op.shapes.empty() ? 0 : op.shape().bytes(); }

int64_t TotalBytes(const std::set<const Op*>& ops) {
  int64_t bytes = 0;
  for (const Op* op : ops) bytes += BytesOf(*op);
  return bytes;
}

Facts FactsOf(const Op& op, const Graph& body, const std::vector<Facts>& known) {
  if (op.opcode == Opcode::kParameter) {
    return {.is_invariant = body.results[op.attrs.Int(Attr::kIndex)] == op.result(),
            .largest_input = op.shape().elements(),
            .encoded_bytes = op.shape().bytes()};
  }
  Facts facts = {.is_invariant = !HasEffects(op) && !IsControlFlow(op)};
  for (const Value operand : op.operands) {
    const Facts& input = known[operand.op->id];
    facts.is_invariant = facts.is_invariant && input.is_invariant;
    facts.largest_input = std::max(facts.largest_input, input.largest_input);
    facts.encoded_bytes = std::max(facts.encoded_bytes, input.encoded_bytes);
    // What is much smaller, such as the scales of weights, is hoisted by itself.
    if (!op.shapes.empty() && 4 * operand.shape().elements() > op.shape().elements()) {
      facts.decoding_work = std::max(facts.decoding_work, input.decoding_work);
    }
  }
  facts.decoding_work += ElementWork(op);
  facts.is_costly = !IsInlinable(op) || InfoOf(op.opcode).IsMathFunction() ||
                    facts.decoding_work > kMaxDecodingWork;
  if (facts.is_costly) facts.encoded_bytes = BytesOf(op);
  facts.unpacks = op.kind() == OpKind::kElementwise && op.shape().elements() > facts.encoded_bytes;
  if (facts.unpacks) facts.encoded_bytes = op.shape().elements();
  facts.encoded_bytes = std::min(facts.encoded_bytes, BytesOf(op));
  if (facts.is_costly) facts.decoding_work = 0;
  return facts;
}

bool IsView(const Op& op) {
  return op.opcode == Opcode::kReshape || op.opcode == Opcode::kBroadcast ||
         op.opcode == Opcode::kSlice || op.kind() == OpKind::kSource;
}

// Control flow, calls, factorisations and the like read their operands from memory.
bool NeedsStoredOperands(const Op& op) {
  return op.opcode == Opcode::kFactor || (!IsInlinable(op) && !IsHero(op));
}

// By op id, whether a kernel would step through the op's result in order, which is slow for a
// transpose that is not stored. A product instead follows the order in which its operands lie.
std::vector<bool> FindReadInOrder(const Graph& body, const std::vector<Facts>& facts) {
  std::vector<bool> is_read_in_order(body.ops.size());
  for (const Value result : body.results) is_read_in_order[result.op->id] = true;
  for (const auto& op : std::views::reverse(body.ops)) {
    if (IsProduct(*op) || NeedsStoredOperands(*op)) continue;
    const bool leaves_order_to_users =
        IsInlinable(*op) && (facts[op->id].is_invariant || op->kind() == OpKind::kMovement);
    if (leaves_order_to_users && !is_read_in_order[op->id]) continue;
    for (const Value operand : op->operands) is_read_in_order[operand.op->id] = true;
  }
  return is_read_in_order;
}

class Chooser {
 public:
  explicit Chooser(const Graph& body)
      : body_(body), needed_inside_(body.value_count), is_decoded_inside_(body.ops.size()) {
    int64_t product_room = kProductBytesPerLoop;
    for (const auto& op : body.ops) {
      Facts& facts = facts_.emplace_back(FactsOf(*op, body, facts_));
      if (!facts.is_invariant || !IsProduct(*op) || BytesOf(*op) > product_room) continue;
      product_room -= BytesOf(*op);
      facts.largest_input = std::max(facts.largest_input, op->shape().elements());
    }
    for (const Value result : body.results) needed_inside_[result.id()] = true;
    is_read_in_order_ = FindReadInOrder(body, facts_);
    hoisted_copies_ = ChooseCopies();
  }

  Values Run() {
    Values hoisted;
    for (auto it = body_.ops.rbegin(); it != body_.ops.rend(); ++it) {
      const Op& op = **it;
      bool stays = HasEffects(op);
      for (const Value result : op.results()) {
        if (!needed_inside_[result.id()]) continue;
        if (IsWorthStoring(result)) {
          hoisted.push_back(result);
        } else {
          stays = true;
        }
      }
      if (!stays) continue;
      for (const Value operand : op.operands) {
        needed_inside_[operand.id()] = true;
        if (is_decoded_inside_[op.id] && operand.shape().elements() >= op.shape().elements() / 4) {
          is_decoded_inside_[operand.op->id] = true;
        }
      }
    }
    return hoisted;
  }

 private:
  // The large widened copies that the program needs in memory, unless they are many, as those of a
  // model's layers are. Copies that were hoisted from inner loops are too small to be among them.
  std::set<const Op*> ChooseCopies() const {
    std::set<const Op*> copies;
    int64_t most_at_once = 0;
    for (const auto& op : body_.ops) {
      std::set<const Op*> needed = StoredFor(*op);
      std::erase_if(needed, [&](const Op* each) { return !IsLargeWidenedCopy(*each); });
      most_at_once = std::max(most_at_once, TotalBytes(needed));
      copies.merge(needed);
    }
    if (TotalBytes(copies) > kMaxGrowthOfCopies * most_at_once) copies.clear();
    return copies;
  }

  std::set<const Op*> StoredFor(const Op& op) const {
    if (IsStridedRead(op)) return {&op};
    if (!NeedsStoredOperands(op) || facts_[op.id].is_invariant) return {};
    std::set<const Op*> stored;
    for (const Value operand : op.operands) stored.insert(BeforeReshapes(operand).op);
    return stored;
  }

  bool IsLargeWidenedCopy(const Op& op) const {
    const Facts& facts = facts_[op.id];
    return facts.is_invariant && !IsView(op) &&
           BytesOf(op) > std::max(facts.encoded_bytes, kWidenedBytesPerLoop);
  }

  bool IsStridedRead(const Op& op) const {
    return op.opcode == Opcode::kTranspose && is_read_in_order_[op.id];
  }

  bool IsWorthStoring(Value value) {
    const Op& op = *value.op;
    const Facts& facts = facts_[op.id];
    const int64_t elements = value.shape().elements();
    if (!facts.is_invariant || IsView(op)) return false;
    // The simplifier is about to fold such an index, which a kernel then knows.
    if (elements == 1 && facts.largest_input == 0 && IsInlinable(op) && !IsFloat(value.type()))
      return false;
    if (elements <= kAlwaysHoistedElements) return true;
    if (elements > 2 * facts.largest_input) return false;
    if (hoisted_copies_.contains(&op)) return true;
    // A product reads narrow weights faster than their widened copy, and the steps on the way to
    // that copy, such as a transpose, would be copies too.
    if (is_decoded_inside_[op.id] && !IsLeastForm(op)) return false;
    if (BytesOf(op) == facts.encoded_bytes) return true;
    is_decoded_inside_[op.id] = BytesOf(op) > room_;
    if (is_decoded_inside_[op.id]) return false;
    room_ -= BytesOf(op);
    return true;
  }

  // Whether the op is costly to redo, or is smaller than what it comes from.
  bool IsLeastForm(const Op& op) const {
    const Facts& facts = facts_[op.id];
    return facts.is_costly ||
           ((facts.unpacks || IsStridedRead(op)) && BytesOf(op) == facts.encoded_bytes) ||
           std::ranges::any_of(op.operands, [&](Value operand) {
             return facts_[operand.op->id].encoded_bytes > BytesOf(op);
           });
  }

  const Graph& body_;
  std::vector<Facts> facts_;             // By op id.
  std::vector<bool> needed_inside_;      // By value id.
  std::vector<bool> is_decoded_inside_;  // By op id.
  std::vector<bool> is_read_in_order_;   // By op id.
  std::set<const Op*> hoisted_copies_;
  int64_t room_ = kWidenedBytesPerLoop;
};

}  // namespace

Values ChooseHoisted(const Graph& body) { return Chooser(body).Run(); }

Values InvariantCopies(const Graph& body, int64_t room) {
  std::vector<Facts> facts;
  Values copies;
  for (const auto& op : body.ops) {
    const Facts& known = facts.emplace_back(FactsOf(*op, body, facts));
    if (op->opcode == Opcode::kKeep) copies = Join(copies, op->results());
    if (!known.is_invariant || op->opcode != Opcode::kOptimizationBarrier ||
        op->result_count() != 1 || BytesOf(*op) > room) {
      continue;
    }
    room -= BytesOf(*op);
    copies.push_back(op->result());
  }
  return copies;
}

}  // namespace tenon
