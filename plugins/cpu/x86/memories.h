// Where a function's bindings and scratch lie, and how its instructions reach them.
#pragma once

#include <map>
#include <tuple>

#include "cpu/x86/cursor.h"
#include "cpu/x86/operations.h"

namespace tenon::plugin::cpu::x86 {

// Those without a position work on the cursor's instruction.
class Memories {
 public:
  explicit Memories(Cursor& cursor)
      : cursor_(cursor), source_(cursor.source), builder_(cursor.builder) {}

  void AddBinding(Reg start) { starts_[cursor_.at] = {{start}, cursor_.at}; }
  void AddScratch();
  bool IsMemory(int position) const { return starts_.contains(position); }
  const Address& StartOf(int position) const { return PointerTo(position).address; }
  uint64_t scratch_bytes() const { return scratch_bytes_; }

  Address AccessedAddress();
  Value Load();
  void Store();

  // At the head or end of a block, which control can reach in several ways.
  void ForgetStores() { stored_.clear(); }
  // Once all is lowered.
  void InsertHoisted();

 private:
  // A place in a memory. Its register has its value after that position.
  struct Pointer {
    Address address;
    int position = 0;
  };
  using Place = std::pair<int, int64_t>;  // The position of a scratch, and a byte in it.

  const Pointer& PointerTo(int position) const;
  Pointer Advanced(const Pointer& pointer, int term, int size);
  std::optional<Place> FixedPlace() const;
  const Value& VariableAt(const Place& place);
  void NoteStore(const Place& place, const Value& value);
  std::optional<Value> StoredAt(const Place& place);

  Cursor& cursor_;
  const Source& source_;
  Builder& builder_;
  uint64_t scratch_bytes_ = 0;
  std::map<int, Pointer> starts_;  // By position.
  std::map<Place, Value> variables_;
  std::map<Place, Word> stored_;  // What registers still hold of a scratch.
  // By base, the position after which it is computed, term and size of an element.
  std::map<std::tuple<Reg, int, int, int>, Reg> advanced_;
  std::multimap<size_t, Instruction> hoisted_;  // By where in the code they belong.
};

}  // namespace tenon::plugin::cpu::x86
