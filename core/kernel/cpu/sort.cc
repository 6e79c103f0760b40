// Finds the stable order of each row: by radix for unsigned keys, by insertion for the first few,
// by counting ranks in a short row, and by merging for comparators.

#include "core/kernel/cpu/nest.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon::cpu {
namespace {

constexpr ElementType kPosition = ElementType::kI32;

// An array in scratch, indexed by registers.
class ScratchArray {
 public:
  ScratchArray(Emitter& emitter, ElementType type, int64_t size)
      : code_(emitter.code), type_(type), memory_(emitter.Scratch(type, size).handle) {}

  Reg Get(Reg index) const { return code_.LoadInOrder(type_, memory_, Widened(index)); }
  void Set(Reg index, Reg value) const { code_.Store(memory_, Widened(index), Cast(value, type_)); }

 private:
  static Reg Widened(Reg index) { return Cast(index, ElementType::kI64); }

  Code& code_;
  ElementType type_;
  Reg memory_;
};

class RowSorter {
 public:
  RowSorter(Nest& nest, Indices row)
      : nest_(nest),
        emitter_(nest.emitter),
        code_(emitter_.code),
        op_(*nest.hero),
        row_(std::move(row)),
        key_type_(op_.operands[0].type()),
        length_(op_.operands[0].dims().back()),
        wanted_(op_.shape().dims.back()) {}

  void MergeSort() {
    const ScratchArray order(emitter_, kPosition, 2 * length_);
    Count(length_, [&](Reg i) { order.Set(i, i); });
    int64_t passes = 0;
    while ((int64_t{1} << passes) < length_) ++passes;
    Count(passes, [&](Reg pass) {
      const Reg width = code_.Int(1) << pass;
      const Reg length = code_.Int(length_);
      code_.For(code_.Int(0), (length + 2 * width - 1) >> (pass + 1), 1, [&](Reg pair) {
        const Reg begin = pair * 2 * width;
        Merge(order, pass, begin, Min(begin + width, length), Min(begin + 2 * width, length));
      });
    });
    StoreOrder(order, HalfFor(code_.Int(passes)));
  }

  // The row is one vector, and each key is compared with all of it.
  void RankSort() {
    const int lanes = static_cast<int>(length_);
    const Index lane = emitter_.math.Lane(lanes);
    const Reg keys = code_.Widen(nest_.evaluator.At(op_.operands[0], Join(row_, {lane})), lanes);
    const Memory stored = emitter_.Scratch(key_type_, length_);
    emitter_.Store(stored, key_type_, lane, keys);
    const Reg counts = code_.Variable(code_.Widen(code_.Int(0, kPosition), lanes));
    emitter_.For(0, length_, [&](const Index& i) {
      const Reg key = emitter_.LoadInOrder(stored, key_type_, i);
      const Reg is_earlier =
          Lt(Cast(emitter_.math.ToReg(i), kPosition), code_.Ramp(kPosition, lanes));
      code_.Set(counts,
                code_.Get(counts) + Cast(Lt(key, keys) | (Eq(key, keys) & is_earlier), kPosition));
    });
    const ScratchArray ranks(emitter_, kPosition, length_);
    const ScratchArray order(emitter_, kPosition, length_);
    ranks.Set(code_.Int(0), code_.Get(counts));
    Count(length_, [&](Reg i) { order.Set(ranks.Get(i), i); });
    StoreOrder(order, code_.Int(0));
  }

  // Keeps the least keys so far in order. Most keys are no match for the last of them.
  void InsertionSort() {
    const ScratchArray keys(emitter_, key_type_, wanted_);
    const ScratchArray order(emitter_, kPosition, wanted_);
    const Reg last = code_.Int(wanted_ - 1);
    keys.Set(last, code_.Int(0, key_type_));
    Count(length_, [&](Reg i) {
      const Reg key = Element(op_.operands[0], i);
      code_.If(Le(i, last) | Lt(key, keys.Get(last)), [&] {
        const Reg gap = code_.Variable(Min(i, last));
        code_.Loop([&] {
          const Reg at = code_.Get(gap);
          code_.BreakIf(Eq(at, 0));
          code_.BreakIf(Le(keys.Get(at - 1), key));
          keys.Set(at, keys.Get(at - 1));
          order.Set(at, order.Get(at - 1));
          code_.Set(gap, at - 1);
        });
        keys.Set(code_.Get(gap), key);
        order.Set(code_.Get(gap), i);
      });
    });
    StoreOrder(order, code_.Int(0));
  }

  void RadixSort() {
    const int digit_bits = length_ >= 4096 && BitWidth(key_type_) >= 32 ? 11 : 8;
    const int64_t passes = CeilDiv(BitWidth(key_type_), digit_bits);
    const int64_t buckets = int64_t{1} << digit_bits;
    const ScratchArray keys(emitter_, key_type_, 2 * length_);
    const ScratchArray order(emitter_, kPosition, 2 * length_);
    const ScratchArray counts(emitter_, kPosition, passes * buckets);
    const auto bucket_of = [&](Reg key, Reg pass) {
      const Reg digits = Cast(key >> Cast(pass * digit_bits, key_type_), ElementType::kI64);
      return pass * code_.Int(buckets) + (digits & code_.Int(buckets - 1));
    };
    const auto take_next = [&](Reg bucket) {
      const Reg count = counts.Get(bucket);
      counts.Set(bucket, count + 1);
      return Cast(count, ElementType::kI64);
    };

    Count(passes * buckets, [&](Reg bucket) { counts.Set(bucket, code_.Int(0)); });
    Count(length_, [&](Reg i) {
      const Reg key = Element(op_.operands[0], i);
      keys.Set(i, key);
      order.Set(i, i);
      for (int64_t pass = 0; pass < passes; ++pass) take_next(bucket_of(key, code_.Int(pass)));
    });
    Count(passes, [&](Reg pass) {
      const Reg start = code_.Variable(code_.Int(0, kPosition));
      Count(buckets, [&](Reg digit) {
        const Reg bucket = pass * code_.Int(buckets) + digit;
        const Reg count = counts.Get(bucket);
        counts.Set(bucket, code_.Get(start));
        code_.Set(start, code_.Get(start) + count);
      });
      Count(length_, [&](Reg i) {
        const Reg key = keys.Get(HalfFor(pass) + i);
        const Reg destination = HalfFor(pass + 1) + take_next(bucket_of(key, pass));
        keys.Set(destination, key);
        order.Set(destination, order.Get(HalfFor(pass) + i));
      });
    });
    StoreOrder(order, HalfFor(code_.Int(passes)));
  }

 private:
  void Count(int64_t count, const std::function<void(Reg)>& body) {
    code_.For(code_.Int(0), code_.Int(count), 1, body);
  }

  Reg Element(Value operand, Reg position) {
    return nest_.evaluator.At(operand,
                              Join(row_, {emitter_.math.Variable(position, {0, length_ - 1})}));
  }

  Reg Precedes(Reg a, Reg b) {
    Regs arguments;
    for (const Value operand : op_.operands) {
      arguments.insert(arguments.end(), {Element(operand, a), Element(operand, b)});
    }
    if (op_.regions.empty()) return Lt(arguments[0], arguments[1]);
    return ApplyRegion(emitter_, *op_.regions[0], arguments)[0];
  }

  void StoreOrder(const ScratchArray& order, Reg first) {
    emitter_.For(0, wanted_, [&](const Index& i) {
      nest_.StoreResults(Join(row_, {i}), {order.Get(first + emitter_.math.ToReg(i))});
    });
  }

  // Each pass moves the positions from one half of an array to the other.
  Reg HalfFor(Reg pass) const { return (pass & 1) * static_cast<double>(length_); }

  void Merge(const ScratchArray& order, Reg pass, Reg begin, Reg middle, Reg end) {
    const Reg next_left = code_.Variable(begin);
    code_.For(begin, end, 1, [&](Reg out) {
      const Reg left = code_.Get(next_left);
      const Reg right = middle + (out - left);
      const Reg from_left = order.Get(HalfFor(pass) + Min(left, end - 1));
      const Reg from_right = order.Get(HalfFor(pass) + Min(right, end - 1));
      const Reg takes_right = Lt(right, end) & (Ge(left, middle) | Precedes(from_right, from_left));
      order.Set(HalfFor(pass + 1) + out, Select(takes_right, from_right, from_left));
      code_.Set(next_left, Select(takes_right, left, left + 1));
    });
  }

  Nest& nest_;
  Emitter& emitter_;
  Code& code_;
  const Op& op_;
  const Indices row_;
  const ElementType key_type_;
  const int64_t length_;
  const int64_t wanted_;
};

int64_t SortEachRow(Nest& nest, void (RowSorter::*sort)()) {
  const Dims& dims = nest.hero->shape().dims;
  return ForEachIndex(nest.emitter, {dims.begin(), dims.end() - 1}, {},
                      {.max_tasks = nest.max_tasks},
                      [&](const Indices& row, int) { (RowSorter(nest, row).*sort)(); });
}

}  // namespace

int64_t EmitInsertionSort(Nest& nest) { return SortEachRow(nest, &RowSorter::InsertionSort); }
int64_t EmitMergeSort(Nest& nest) { return SortEachRow(nest, &RowSorter::MergeSort); }
int64_t EmitRadixSort(Nest& nest) { return SortEachRow(nest, &RowSorter::RadixSort); }
int64_t EmitRankSort(Nest& nest) { return SortEachRow(nest, &RowSorter::RankSort); }

}  // namespace tenon::cpu
