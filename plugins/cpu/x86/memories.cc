#include "cpu/x86/memories.h"

#include <utility>

#include "executor/kernel.h"
#include "llvm/Support/MathExtras.h"

namespace tenon::plugin::cpu::x86 {
namespace {

// Scratch this small goes in the frame, where it needs no register to point to it.
constexpr int64_t kMaxFramedScratch = 1 << 10;
constexpr int64_t kMaxFramedScratchInAll = 16 << 10;

}  // namespace

void Memories::AddScratch() {
  if (source_.IsVariables(cursor_.at)) return;
  const auto bytes = static_cast<int64_t>(
      llvm::alignTo(std::max<int64_t>(cursor_.own().immediate, 1), kScratchAlignment));
  Function& function = builder_.function();
  if (bytes <= kMaxFramedScratch && function.frame_bytes + bytes <= kMaxFramedScratchInAll) {
    starts_[cursor_.at] = {InFrame(function.Reserve(bytes)), cursor_.at};
    return;
  }
  const Reg all = x86::Load(builder_, TENON_TYPE_I64, 1, InFrame(frame::kScratch)).reg();
  starts_[cursor_.at] = {Moved({all}, static_cast<int64_t>(scratch_bytes_)), cursor_.at};
  scratch_bytes_ += bytes;
}

const Memories::Pointer& Memories::PointerTo(int position) const {
  const auto start = starts_.find(position);
  if (start == starts_.end()) throw Declined{"a malformed instruction"};
  return start->second;
}

// The terms of the index that an outer loop knows join the pointer there, and constants its offset.
Address Memories::AccessedAddress() {
  const int size = SizeOf(cursor_.own().type);
  const auto bytes_of = [&](int position) -> std::optional<int64_t> {
    constexpr int64_t kLargestConstant = 1 << 24;
    const std::optional<int64_t> constant = source_.ConstantAt(position);
    if (!constant || *constant < -kLargestConstant || *constant > kLargestConstant)
      return std::nullopt;
    return *constant * size;
  };
  Pointer pointer = PointerTo(cursor_.PositionOf(0));
  int index = cursor_.PositionOf(1);
  while (source_[index].opcode == TENON_OP_ADD) {
    const auto is_known = [&](int term) {
      return bytes_of(term) || source_.LoopDepth(term) < source_.LoopDepth(index);
    };
    int term = source_.Operand(index, 1);
    int rest = source_.Operand(index, 0);
    if (!is_known(term)) std::swap(term, rest);
    if (!is_known(term)) break;
    const std::optional<int64_t> bytes = bytes_of(term);
    pointer = bytes ? Pointer{Moved(pointer.address, *bytes), pointer.position}
                    : Advanced(pointer, term, size);
    index = rest;
  }
  if (const std::optional<int64_t> bytes = bytes_of(index)) return Moved(pointer.address, *bytes);
  return {pointer.address.base, cursor_.ValueAt(index).reg(), size, pointer.address.offset};
}

Memories::Pointer Memories::Advanced(const Pointer& pointer, int term, int size) {
  const int position = std::max(pointer.position, term);
  const auto [entry, is_new] = advanced_.try_emplace({pointer.address.base, position, term, size});
  if (is_new) {
    std::vector<Instruction>& code = builder_.function().code;
    entry->second = AddressIn(builder_, {pointer.address.base, cursor_.ValueAt(term).reg(), size});
    code.back().depth = source_.LoopDepth(position);
    hoisted_.emplace(cursor_.ends[position], code.back());
    code.pop_back();
  }
  return {{.base = entry->second, .offset = pointer.address.offset}, position};
}

void Memories::InsertHoisted() {
  if (hoisted_.empty()) return;
  std::vector<Instruction>& code = builder_.function().code;
  const std::vector<Instruction> old = std::exchange(code, {});
  code.reserve(old.size() + hoisted_.size());
  auto next = hoisted_.begin();
  for (size_t i = 0; i < old.size(); ++i) {
    for (; next != hoisted_.end() && next->first == i; ++next) code.push_back(next->second);
    code.push_back(old[i]);
  }
}

std::optional<Memories::Place> Memories::FixedPlace() const {
  const int memory = cursor_.PositionOf(0);
  if (!source_.HasFixedAccesses(memory)) return std::nullopt;
  return Place{memory,
               source_.ConstantAt(cursor_.PositionOf(1)).value_or(0) * SizeOf(cursor_.own().type)};
}

const Value& Memories::VariableAt(const Place& place) {
  Value& variable = variables_[place];
  if (variable.parts.empty())
    variable = NewVariable(builder_, cursor_.own().type, cursor_.own().lanes);
  return variable;
}

void Memories::NoteStore(const Place& place, const Value& value) {
  const auto& [scratch, first] = place;
  stored_.erase(stored_.lower_bound({scratch, first - 3}),
                stored_.lower_bound({scratch, first + int64_t{value.lanes} * SizeOf(value.type)}));
  Words words;
  if (SizeOf(value.type) >= 4) words = WordsOf(builder_, value);
  for (int part = 0; part < std::ssize(value.packed); ++part)
    AppendWords(value.packed[part], builder_.LanesInPart(value, part) / 2, words);
  for (int64_t i = 0; i < std::ssize(words); ++i) stored_[{scratch, first + 4 * i}] = words[i];
}

// A load that spans several stores would wait until they have reached the cache.
std::optional<Value> Memories::StoredAt(const Place& place) {
  const TenonInstruction& own = cursor_.own();
  if (SizeOf(own.type) < 4) return std::nullopt;
  Words words;
  for (int byte = 0; byte < own.lanes * SizeOf(own.type); byte += 4) {
    const auto word = stored_.find({place.first, place.second + byte});
    if (word == stored_.end()) return std::nullopt;
    words.push_back(word->second);
  }
  return FromWords(builder_, Builder::Blank(own.type, own.lanes), words);
}

Value Memories::Load() {
  const TenonInstruction& own = cursor_.own();
  if (const std::optional<Place> place = FixedPlace()) {
    if (source_.IsVariables(place->first)) return CopyOf(builder_, VariableAt(*place));
    if (std::optional<Value> stored = StoredAt(*place)) return *std::move(stored);
  }
  const Address address = AccessedAddress();
  if (own.operand_count > 2)
    return LoadMasked(builder_, own.type, address, own.immediate, cursor_.Operand(2));
  Value value = x86::Load(builder_, own.type, own.lanes, address, own.immediate);
  if (source_.IsSplatted(cursor_.at) && SizeOf(own.type) >= 4)
    value.splat = LoadSplat(builder_, own.type, address);
  return value;
}

void Memories::Store() {
  const Value& value = cursor_.Operand(2);
  if (const std::optional<Place> place = FixedPlace()) {
    if (source_.IsVariables(place->first)) return Assign(builder_, VariableAt(*place), value);
    NoteStore(*place, value);
  }
  x86::Store(builder_, value, AccessedAddress(), cursor_.own().immediate);
}

}  // namespace tenon::plugin::cpu::x86
