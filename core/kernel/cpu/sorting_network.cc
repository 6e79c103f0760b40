// Sorts a vector of short rows at once, one in each lane, with no branch on the keys.
#include <algorithm>
#include <bit>

#include "core/kernel/cpu/nest.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon::cpu {
namespace {

class Network {
 public:
  // `rows` are the indices of the lanes' rows.
  Network(Nest& nest, Indices rows, int lanes, ElementType type)
      : nest_(nest),
        emitter_(nest.emitter),
        code_(emitter_.code),
        rows_(std::move(rows)),
        lanes_(lanes),
        type_(type),
        length_(nest.hero->operands[0].dims().back()),
        wanted_(nest.hero->shape().dims.back()),
        keys_(emitter_.Scratch(type, length_ * lanes).handle),
        order_(emitter_.Scratch(type, length_ * lanes).handle) {}

  void Emit() {
    // Signed comparisons are the ones that every vector unit has.
    const Reg sign = code_.Bits(type_, uint64_t{1} << (BitWidth(type_) - 1));
    emitter_.For(0, length_, [&](const Index& i) {
      const Reg key = nest_.evaluator.At(nest_.hero->operands[0], Join(rows_, {i}));
      const Reg position = emitter_.math.ToReg(i);
      Set(keys_, position, Cast(key, type_) ^ sign);
      Set(order_, position, Cast(position, type_));
    });
    const int64_t levels = std::bit_width<uint64_t>(length_ - 1);
    4 * wanted_ < levels*(levels + 1) ? InsertEach() : MergeLevels(levels);
    emitter_.For(0, wanted_, [&](const Index& i) {
      const Reg position = Get(order_, emitter_.math.ToReg(i));
      nest_.StoreResults(Join(rows_, {i}), {Cast(position, ElementType::kI32)});
    });
  }

 private:
  Reg Get(Reg memory, Reg i) { return code_.LoadInOrder(type_, memory, i * lanes_, lanes_); }
  void Set(Reg memory, Reg i, Reg value) {
    code_.Store(memory, i * lanes_, code_.Widen(value, lanes_));
  }

  void Order(Reg low, Reg high) {
    const Regs keys = {Get(keys_, low), Get(keys_, high)};
    const Regs order = {Get(order_, low), Get(order_, high)};
    const Reg swaps = Gt(keys[0], keys[1]) | (Eq(keys[0], keys[1]) & Gt(order[0], order[1]));
    for (const auto& [memory, pair] : {std::pair(keys_, keys), std::pair(order_, order)}) {
      Set(memory, low, Select(swaps, pair[1], pair[0]));
      Set(memory, high, Select(swaps, pair[0], pair[1]));
    }
  }

  // Each entry passes the wanted places, and leaves the lesser of two in each.
  void InsertEach() {
    code_.For(code_.Int(1), code_.Int(length_), 1, [&](Reg entry) {
      code_.For(code_.Int(0), Min(entry, static_cast<double>(wanted_)), 1,
                [&](Reg place) { Order(place, entry); });
    });
  }

  // A bitonic network whose first stage at each level mirrors its run. Every pair then ascends, so
  // those that reach past the row's end can be left out.
  void MergeLevels(int64_t levels) {
    const Reg one = code_.Int(1);
    code_.For(code_.Int(0), code_.Int(levels), 1, [&](Reg level) {
      code_.For(code_.Int(0), level + 1, 1, [&](Reg stage) {
        const Reg distance = one << (level - stage);
        const Reg flipped = Select(Eq(stage, 0), distance * 2 - 1, distance);
        const Reg next = code_.Variable(distance);
        code_.Loop([&] {
          const Reg high = code_.Get(next);
          code_.BreakIf(Ge(high, static_cast<double>(length_)));
          Order(high ^ flipped, high);
          code_.Set(next, (high + 1) | distance);
        });
      });
    });
  }

  Nest& nest_;
  Emitter& emitter_;
  Code& code_;
  const Indices rows_;
  const int lanes_;
  const ElementType type_;
  const int64_t length_;
  const int64_t wanted_;
  const Reg keys_;
  const Reg order_;
};

}  // namespace

int64_t EmitSortingNetwork(Nest& nest) {
  const Dims& dims = nest.hero->shape().dims;
  const Dims rows(dims.begin(), dims.end() - 1);
  const ElementType type = IntegerType(std::max(32, BitWidth(nest.hero->operands[0].type())), true);
  const VectorAxes axes = VectorChoices(rows, nest.emitter.LanesFor(type))[0];
  return ForEachIndex(nest.emitter, rows, axes, {.max_tasks = nest.max_tasks, .may_repeat = true},
                      [&](const Indices& at, int lanes) { Network(nest, at, lanes, type).Emit(); });
}

}  // namespace tenon::cpu
