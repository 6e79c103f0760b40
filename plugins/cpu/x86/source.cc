#include "cpu/x86/source.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "cpu/x86/builder.h"

namespace tenon::plugin::cpu::x86 {

namespace {

bool IsPure(const TenonInstruction& own) {
  return own.opcode == TENON_OP_SPLAT ||
         (own.opcode >= TENON_OP_ADD && own.opcode <= TENON_OP_BITCAST);
}

bool MayTrap(const TenonInstruction& own) {
  return !IsFloat(own.type) && (own.opcode == TENON_OP_DIV || own.opcode == TENON_OP_REM);
}

// Nothing for another opcode, or a result that needs over 32 bits.
std::optional<int32_t> Fold(int opcode, int64_t a, int64_t b) {
  std::optional<int64_t> result;
  if (opcode == TENON_OP_ADD) result = a + b;
  if (opcode == TENON_OP_SUB) result = a - b;
  if (opcode == TENON_OP_MUL) result = a * b;
  if (opcode == TENON_OP_DIV && b > 0) result = a / b;
  if (opcode == TENON_OP_REM && b > 0) result = a % b;
  if (opcode == TENON_OP_SHL && b >= 0 && b < 31) result = a << b;
  if (opcode == TENON_OP_SHR && b >= 0 && b < 31) result = a >> b;
  if (opcode == TENON_OP_AND) result = a & b;
  if (opcode == TENON_OP_MIN) result = std::min(a, b);
  if (opcode == TENON_OP_MAX) result = std::max(a, b);
  if (!result || !std::in_range<int32_t>(*result)) return std::nullopt;
  return static_cast<int32_t>(*result);
}

std::vector<int32_t> Fold(int opcode, std::vector<int32_t> a, const std::vector<int32_t>& b) {
  if (a.size() != b.size()) return {};
  for (size_t i = 0; i < a.size(); ++i) {
    const std::optional<int32_t> lane = Fold(opcode, a[i], b[i]);
    if (!lane) return {};
    a[i] = *lane;
  }
  return a;
}

}  // namespace

Source::Source(const TenonFunction& function)
    : function(function), facts_(function.instruction_count) {
  FindBlocks();
  FindPieces();
  FindRepeats();
  FindInvariants();
  CountUses();
}

void Source::FindBlocks() {
  std::vector<int> depths = {0};  // Within each open block.
  for (int position = 0; position < size(); ++position) {
    const int opcode = (*this)[position].opcode;
    if (opcode == TENON_OP_FOR || opcode == TENON_OP_LOOP || opcode == TENON_OP_IF)
      depths.push_back(depths.back() + (opcode == TENON_OP_IF ? 0 : 1));
    if (opcode == TENON_OP_END) depths.pop_back();
    if (depths.empty() || depths.back() > UINT8_MAX || (*this)[position].lanes > TENON_MAX_LANES)
      throw Declined{"a malformed instruction"};
    facts_[position] = {.original = position, .loop_depth = depths.back()};
  }
  if (depths.size() > 1) throw Declined{"a malformed instruction"};
}

void Source::FindPieces() {
  Pieces pieces;
  for (int position = 0; position < size(); ++position) {
    const TenonInstruction& own = (*this)[position];
    for (int number = 0; number < own.operand_count; ++number) {
      Facts& scratch = facts_[Operand(position, number)];
      if ((*this)[scratch.original].opcode != TENON_OP_SCRATCH || scratch.has_varying_access)
        continue;
      const bool is_plain =
          (own.opcode == TENON_OP_LOAD && own.operand_count == 2) || own.opcode == TENON_OP_STORE;
      const std::optional<int64_t> index = is_plain && (own.lanes == 1 || own.immediate == 1)
                                               ? ConstantAt(Operand(position, 1))
                                               : std::nullopt;
      scratch.has_varying_access = !index;
      scratch.has_overlaps = scratch.has_overlaps ||
                             (index && !LiesApart(position, *index * SizeOf(own.type), pieces));
    }
  }
}

// Core shares equal instructions, but cannot see that two loads of a scratch give one value. This
// finds those loads, and what is computed from them again, between one loop's head or end and the
// next.
void Source::FindRepeats() {
  using Key = std::tuple<int, int, int, std::array<int64_t, 3>>;
  std::map<Key, int> known;
  std::vector<bool> follows_piece(size());
  for (int position = 0; position < size(); ++position) {
    const TenonInstruction& own = (*this)[position];
    if (own.opcode == TENON_OP_FOR || own.opcode == TENON_OP_LOOP || own.opcode == TENON_OP_END)
      known.clear();
    const bool is_access = own.opcode == TENON_OP_LOAD || own.opcode == TENON_OP_STORE;
    if (is_access && IsVariables(Operand(position, 0))) {
      int& value = known
                       .try_emplace({TENON_OP_LOAD,
                                     own.type,
                                     own.lanes,
                                     {Operand(position, 0), *ConstantAt(Operand(position, 1))}},
                                    position)
                       .first->second;
      if (own.opcode == TENON_OP_STORE) value = Operand(position, 2);
      if (own.opcode == TENON_OP_LOAD) facts_[position].original = value;
      follows_piece[value] = true;
    }
    if (!IsPure(own) || own.operand_count > 3) continue;
    std::array<int64_t, 3> operands = {-1, -1, -1};
    for (int number = 0; number < own.operand_count; ++number) {
      operands[number] = Operand(position, number);
      if (follows_piece[operands[number]]) follows_piece[position] = true;
    }
    if (follows_piece[position])
      facts_[position].original =
          known.try_emplace({own.opcode, own.type, own.lanes, operands}, position).first->second;
  }
}

// Only loops that hold no other lose anything.
void Source::FindInvariants() {
  std::optional<int> loop;
  for (int position = 0; position < size(); ++position) {
    const int opcode = (*this)[position].opcode;
    if (opcode == TENON_OP_FOR || opcode == TENON_OP_LOOP) loop = position;
    if (loop && LoopDepth(position) < LoopDepth(*loop))
      HoistFrom(*std::exchange(loop, std::nullopt), position);
  }
}

void Source::HoistFrom(int loop, int end) {
  const auto is_of_variable = [&](int position, int opcode) {
    return (*this)[position].opcode == opcode && IsVariables(Operand(position, 0));
  };
  const auto piece_of = [&](int access) {
    return std::pair(Operand(access, 0),
                     *ConstantAt(Operand(access, 1)) * SizeOf((*this)[access].type));
  };
  std::set<std::pair<int, int64_t>> changed;
  for (int position = loop; position < end; ++position) {
    // An address that is known before the loop must not need a memory that begins in it.
    const int opcode = (*this)[position].opcode;
    if (opcode == TENON_OP_BINDING || opcode == TENON_OP_SCRATCH) return;
    if (is_of_variable(position, TENON_OP_STORE)) changed.insert(piece_of(position));
  }
  for (int position = loop + 1; position < end; ++position) {
    const TenonInstruction& own = (*this)[position];
    bool is_invariant = is_of_variable(position, TENON_OP_LOAD)
                            ? !changed.contains(piece_of(position))
                            : IsPure(own) && !MayTrap(own);
    for (int number = 0; is_invariant && number < own.operand_count; ++number)
      is_invariant = Operand(position, number) < loop || IsHoisted(Operand(position, number));
    if (!is_invariant || IsRepeat(position)) continue;
    facts_[position].is_hoisted = true;
    --facts_[position].loop_depth;
    invariants_[loop].push_back(position);
  }
}

std::span<const int> Source::InvariantsOf(int loop) const {
  const auto found = invariants_.find(loop);
  return found == invariants_.end() ? std::span<const int>() : found->second;
}

void Source::CountUses() {
  for (int position = 0; position < size(); ++position) {
    for (int number = 0; !IsRepeat(position) && number < (*this)[position].operand_count;
         ++number) {
      Facts& facts = facts_[Operand(position, number)];
      ++facts.uses;
      facts.is_splatted = facts.is_splatted || (*this)[position].opcode == TENON_OP_SPLAT;
    }
  }
}

int Source::Operand(int position, int number) const {
  const TenonInstruction& instruction = (*this)[position];
  const int operand = number < instruction.operand_count
                          ? function.operands[instruction.first_operand + number]
                          : -1;
  if (operand < 0 || operand >= position) throw Declined{"a malformed instruction"};
  return facts_[operand].original;
}

std::optional<int64_t> Source::ConstantAt(int position) const {
  const TenonInstruction& instruction = (*this)[position];
  return instruction.opcode == TENON_OP_CONSTANT ? std::optional(instruction.immediate)
                                                 : std::nullopt;
}

std::optional<uint64_t> Source::FixedMaskAt(int position) const {
  const TenonInstruction& own = (*this)[position];
  if (own.opcode < TENON_OP_EQ || own.opcode > TENON_OP_LE) return std::nullopt;
  const bool has_ramp_first = (*this)[Operand(position, 0)].opcode == TENON_OP_RAMP;
  const TenonInstruction& ramp = (*this)[Operand(position, has_ramp_first ? 0 : 1)];
  const std::optional<int64_t> bound = ConstantAt(Operand(position, has_ramp_first ? 1 : 0));
  if (ramp.opcode != TENON_OP_RAMP || IsFloat(ramp.type) || !bound || *bound < 0 ||
      *bound > TENON_MAX_LANES)
    return std::nullopt;
  uint64_t mask = 0;
  for (int64_t lane = 0; lane < own.lanes; ++lane) {
    const int64_t rise = has_ramp_first ? *bound - lane : lane - *bound;
    const bool holds = own.opcode == TENON_OP_EQ   ? rise == 0
                       : own.opcode == TENON_OP_NE ? rise != 0
                       : own.opcode == TENON_OP_LT ? rise > 0
                                                   : rise >= 0;
    mask |= uint64_t{holds} << lane;
  }
  return mask;
}

std::vector<int32_t> Source::FixedLanesAt(int position, int steps) const {
  const TenonInstruction& own = (*this)[position];
  if (steps == 0 || IsFloat(own.type) || SizeOf(own.type) < 4) return {};
  std::vector<int32_t> lanes;
  if (own.opcode == TENON_OP_CONSTANT && std::in_range<int32_t>(own.immediate)) {
    lanes.resize(own.lanes, static_cast<int32_t>(own.immediate));
  } else if (own.opcode == TENON_OP_RAMP) {
    lanes.resize(own.lanes);
    std::iota(lanes.begin(), lanes.end(), 0);
  } else if (own.opcode == TENON_OP_CONVERT) {
    lanes = FixedLanesAt(Operand(position, 0), steps - 1);
  } else if (own.opcode >= TENON_OP_ADD && own.operand_count == 2) {
    lanes = FixedLanesAt(Operand(position, 0), steps - 1);
    if (!lanes.empty())
      lanes = Fold(own.opcode, lanes, FixedLanesAt(Operand(position, 1), steps - 1));
  }
  const bool wraps =
      !IsSigned(own.type) && std::ranges::any_of(lanes, [](int32_t x) { return x < 0; });
  if (wraps) lanes.clear();
  return lanes;
}

// Whether the access is to a piece of its own, or is like an earlier one.
bool Source::LiesApart(int access, int64_t first_byte, Pieces& pieces) const {
  const TenonInstruction& own = (*this)[access];
  const auto [piece, is_new] = pieces.try_emplace({Operand(access, 0), first_byte}, access);
  if (!is_new)
    return (*this)[piece->second].type == own.type && (*this)[piece->second].lanes == own.lanes;
  const auto overlap = [&](const auto& low, const auto& high) {
    const TenonInstruction& first = (*this)[low.second];
    return low.first.first == high.first.first &&
           low.first.second + int64_t{first.lanes} * SizeOf(first.type) > high.first.second;
  };
  return (piece == pieces.begin() || !overlap(*std::prev(piece), *piece)) &&
         (std::next(piece) == pieces.end() || !overlap(*piece, *std::next(piece)));
}

}  // namespace tenon::plugin::cpu::x86
