// Sorts runs of positions: short ones by a bitonic network in shared memory, and long ones by
// merging their halves, with each thread finding its own part of the merge by bisection.
#include <algorithm>
#include <bit>
#include <numeric>

#include "core/kernel/gpu/nest.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon::gpu {
namespace {

constexpr ElementType kPosition = ElementType::kI32;
constexpr int64_t kMergedPerThread = 8;

struct Entry {
  Reg position;
  Reg key;  // Unless there is a comparator.
};

class Row {
 public:
  Row(Nest& nest, const Index& number)
      : nest_(nest),
        math_(nest.emitter.math),
        op_(*nest.hero),
        length_(op_.operands[0].dims().back()),
        leading_(
            math_.Unflatten(number, std::span(op_.shape().dims).first(op_.shape().rank() - 1))) {}

  bool has_keys() const { return op_.regions.empty(); }
  ElementType key_type() const { return op_.operands[1].type(); }
  int64_t length() const { return length_; }
  int64_t kept() const { return op_.shape().dims.back(); }  // The places that are written.

  // A place outside the row stands for the nearest one inside.
  Entry Read(Reg place) {
    const Reg position = Element(0, place);
    return {position, has_keys() ? Element(1, position) : Reg{}};
  }

  void Write(Reg place, Reg position) {
    nest_.StoreResults(Join(leading_, {math_.Variable(place, {0, kept() - 1})}), {position});
  }

  // Whether a's element is less than b's.
  Reg IsLess(const Entry& a, const Entry& b) {
    if (has_keys()) return Lt(a.key, b.key);
    Regs arguments;
    for (size_t i = 1; i < op_.operands.size(); ++i) {
      arguments.insert(arguments.end(), {Element(i, a.position), Element(i, b.position)});
    }
    return ApplyRegion(nest_.emitter, *op_.regions[0], arguments)[0];
  }

 private:
  Reg Element(size_t operand, Reg place) {
    return nest_.evaluator.At(op_.operands[operand],
                              Join(leading_, {math_.ClampRegister(place, length_ - 1)}));
  }

  Nest& nest_;
  IndexMath& math_;
  const Op& op_;
  const int64_t length_;
  const Indices leading_;
};

// Every comparison puts the lesser entry first, so that places past the end can be left out.
class BitonicSort {
 public:
  BitonicSort(Nest& nest, Row& row, const Team& team, int64_t size)
      : emitter_(nest.emitter),
        code_(emitter_.code),
        group_(nest.threads.group()),
        row_(row),
        team_(team),
        size_(size),
        positions_(group_.Temporary(team, kPosition, size)),
        keys_(row.has_keys() ? group_.Temporary(team, row.key_type(), size) : Memory{}) {}

  void Emit(Reg first, Reg count) {
    ForEachPlace(count, [&](Reg place) { Put(place, row_.Read(first + place)); });
    code_.Barrier();
    code_.For(code_.Int(0), code_.Int(std::countr_zero(static_cast<uint64_t>(size_))), 1,
              [&](Reg stage) {
                code_.For(code_.Int(0), stage + 1, 1, [&](Reg round) {
                  EmitRound(code_.Int(1, kPosition) << Cast(stage - round, kPosition), Eq(round, 0),
                            count);
                  code_.Barrier();
                });
              });
    ForEachPlace(Min(count, static_cast<double>(row_.kept())),
                 [&](Reg place) { row_.Write(first + place, Get(place).position); });
  }

 private:
  void ForEachPlace(Reg count, const std::function<void(Reg)>& body) {
    group_.ForEach(team_, size_, [&](const Index& index) {
      const Reg place = Cast(emitter_.math.ToNarrowReg(index), kPosition);
      code_.If(Lt(place, count), [&] { body(place); });
    });
  }

  // A stage's first round pairs the places of each block from its ends inwards.
  void EmitRound(Reg distance, Reg is_first, Reg count) {
    group_.ForEach(team_, size_ / 2, [&](const Index& index) {
      const Reg pair = Cast(emitter_.math.ToNarrowReg(index), kPosition);
      const Reg low = pair * 2 - (pair & (distance - 1));
      const Reg high = low ^ Select(is_first, distance * 2 - 1, distance);
      code_.If(Lt(high, count), [&] {
        const Entry a = Get(low);
        const Entry b = Get(high);
        code_.If(row_.IsLess(b, a) | (Not(row_.IsLess(a, b)) & Lt(b.position, a.position)), [&] {
          Put(low, b);
          Put(high, a);
        });
      });
    });
  }

  Index Slot(Reg place) {
    return emitter_.math.Variable(place, {0, std::max<int64_t>(size_ - 1, 1)});
  }

  Entry Get(Reg place) {
    return {emitter_.LoadInOrder(positions_, kPosition, Slot(place)),
            row_.has_keys() ? emitter_.LoadInOrder(keys_, row_.key_type(), Slot(place)) : Reg{}};
  }

  void Put(Reg place, const Entry& entry) {
    emitter_.Store(positions_, kPosition, Slot(place), entry.position);
    if (row_.has_keys()) emitter_.Store(keys_, row_.key_type(), Slot(place), entry.key);
  }

  Emitter& emitter_;
  Code& code_;
  Group& group_;
  Row& row_;
  const Team& team_;
  const int64_t size_;
  const Memory positions_;
  const Memory keys_;
};

// Writes `count` places from `first` on, which lie in one run of two sorted halves.
void MergePart(Code& code, Row& row, Reg first, int64_t count, int64_t half) {
  const Reg length = code.Int(row.length());
  const Reg begin = first - first % code.Int(2 * half);
  const Reg middle = Min(begin + code.Int(half), length);
  const Reg end = Min(begin + code.Int(2 * half), length);
  // Of the two places that the merge has reached, one gives the other.
  const auto right_of = [&](Reg left, Reg out) { return middle + (out - left); };
  const Reg low = code.Variable(Max(begin, first - (end - middle)));
  const Reg high = code.Variable(Min(first, middle));
  code.Loop([&] {
    const Reg from = code.Get(low);
    const Reg to = code.Get(high);
    code.BreakIf(Ge(from, to));
    const Reg left = (from + to) >> 1;
    const Reg is_too_far = row.IsLess(row.Read(right_of(left, first) - 1), row.Read(left));
    code.Set(low, Select(is_too_far, from, left + 1));
    code.Set(high, Select(is_too_far, left, to));
  });
  code.For(first, Min(first + code.Int(count), end), 1, [&](Reg out) {
    const Reg left = code.Get(low);
    const Reg right = right_of(left, out);
    const Entry a = row.Read(left);
    const Entry b = row.Read(right);
    const Reg takes_right = Lt(right, end) & (Ge(left, middle) | row.IsLess(b, a));
    row.Write(out, Select(takes_right, b.position, a.position));
    code.Set(low, Select(takes_right, left, left + 1));
  });
}

}  // namespace

void EmitBitonicSort(Nest& nest) {
  const Shape& order = nest.hero->operands[0].shape();
  const int64_t length = order.dims.back();
  const int64_t rows = order.elements() / length;
  const int64_t run = nest.hero->attrs.Int(Attr::kRunLength);
  IndexMath& math = nest.emitter.math;
  const int64_t size = PowerAbove(std::min(run, length));
  const int64_t runs = CeilDiv(length, run);
  const int64_t width = std::clamp<int64_t>(size / 2, 1, nest.threads.max_width());
  nest.threads.ForEachItem(rows * runs, width, [&](const Index& item, const Team& team) {
    const std::pair<Index, Index> place = math.DivMod(item, runs);
    Row row(nest, place.first);
    const Reg first = Cast(math.ToNarrowReg(place.second * run), kPosition);
    const Reg count =
        Min(static_cast<double>(length) - first, static_cast<double>(std::min(run, length)));
    nest.threads.group().WithTemporaries(
        [&] { BitonicSort(nest, row, team, size).Emit(first, count); });
  });
}

void EmitMergePath(Nest& nest) {
  const int64_t length = nest.hero->shape().dims.back();
  const int64_t rows = nest.hero->shape().elements() / length;
  const int64_t half = nest.hero->attrs.Int(Attr::kSortedLength);
  IndexMath& math = nest.emitter.math;
  const int64_t count = std::gcd(2 * half, kMergedPerThread);
  const int64_t parts = CeilDiv(length, count);
  nest.threads.ForEach(rows * parts, [&](const Index& item) {
    const std::pair<Index, Index> place = math.DivMod(item, parts);
    Row row(nest, place.first);
    MergePart(nest.emitter.code, row, math.ToReg(place.second * count), count, half);
  });
}

}  // namespace tenon::gpu
