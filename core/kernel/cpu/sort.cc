// Finds the stable order of each row: by insertion for the first few, by counting ranks in a short
// row, by radix in a long one, and by merging for comparators.
#include <algorithm>

#include "core/kernel/cpu/lanes.h"
#include "core/kernel/cpu/nest.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon::cpu {
namespace {

constexpr ElementType kPosition = ElementType::kI32;
// Tasks share a row of so many keys. Each reads all of them, and has scratch for all.
constexpr Range kSharedLengths = {16384, int64_t{1} << 24};
constexpr int64_t kMaxOwners = 8;
// The keys by which they divide it.
constexpr int64_t kSamples = 128;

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

// Keys with their positions. The two share a word if they fit one.
class Entries {
 public:
  Entries(Emitter& emitter, ElementType key_type, int64_t size)
      : key_type_(key_type), arrays_{{emitter, kWord, size}} {
    if (!IsPacked()) arrays_.emplace_back(emitter, kPosition, size);
  }

  Regs Make(Reg key, Reg position) const {
    if (!IsPacked()) return {key, position};
    return {Cast(key, kWord) | (Cast(position, kWord) << 32)};
  }
  Reg KeyOf(const Regs& entry) const { return Cast(entry[0], key_type_); }
  Reg PositionOf(const Regs& entry) const {
    return IsPacked() ? Cast(entry[0] >> 32, kPosition) : entry[1];
  }

  Regs Get(Reg index) const {
    Regs entry;
    for (const ScratchArray& array : arrays_) entry.push_back(array.Get(index));
    return entry;
  }
  void Set(Reg index, const Regs& entry) const {
    for (size_t i = 0; i < entry.size(); ++i) arrays_[i].Set(index, entry[i]);
  }

 private:
  static constexpr ElementType kWord = ElementType::kU64;

  bool IsPacked() const { return key_type_ != kWord; }

  ElementType key_type_;
  std::vector<ScratchArray> arrays_;
};

class RowSorter {
 public:
  // The task is number `owner` of the `owners` that share the row.
  RowSorter(Nest& nest, Indices row, const Index& owner, int64_t owners)
      : nest_(nest),
        emitter_(nest.emitter),
        code_(emitter_.code),
        op_(*nest.hero),
        row_(std::move(row)),
        owner_(emitter_.math.ToReg(owner)),
        owners_(owners),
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

  // Keeps the least keys so far in order. Most vectors have no match for the last of them.
  void InsertionSort() {
    const ScratchArray keys(emitter_, key_type_, wanted_);
    const ScratchArray order(emitter_, kPosition, wanted_);
    const Reg last = code_.Int(wanted_ - 1);
    keys.Set(last, code_.Int(0, key_type_));
    const auto is_candidate = [&](Reg i, Reg key) { return Le(i, last) | Lt(key, keys.Get(last)); };
    const auto insert = [&](Reg i, Reg key) {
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
    };
    ForEachKey([&](Reg i, Reg key) { code_.If(is_candidate(i, key), [&] { insert(i, key); }); },
               [&](Reg first, Reg vector) { return AnyLane(is_candidate(first, vector)); });
    StoreOrder(order, code_.Int(0));
  }

  // A task sorts the keys of its own range, and stores their order after all that are less.
  void RadixSort() {
    const int digit_bits = length_ >= 4096 && BitWidth(key_type_) >= 32 ? 11 : 8;
    const int64_t passes = CeilDiv(BitWidth(key_type_), digit_bits);
    const int64_t buckets = int64_t{1} << digit_bits;
    const Entries entries(emitter_, key_type_, 2 * length_);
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

    const OwnKeys own = ListOwnKeys(entries);
    Count(passes * buckets, [&](Reg bucket) { counts.Set(bucket, code_.Int(0)); });
    code_.For(code_.Int(0), own.count, 1, [&](Reg i) {
      const Reg key = entries.KeyOf(entries.Get(i));
      for (int64_t pass = 0; pass < passes; ++pass) take_next(bucket_of(key, code_.Int(pass)));
    });
    const Reg moves = code_.Variable(code_.Int(0));
    Count(passes, [&](Reg pass) {
      const Reg from = HalfFor(code_.Get(moves));
      const Reg to = HalfFor(code_.Get(moves) + 1);
      // A digit that all keys have in common changes nothing.
      const Reg alike = counts.Get(bucket_of(entries.KeyOf(entries.Get(from)), pass));
      code_.If(Lt(Cast(alike, ElementType::kI64), own.count), [&] {
        CountsToStarts(counts, pass * code_.Int(buckets), buckets);
        code_.For(from, from + own.count, 1, [&](Reg i) {
          const Regs entry = entries.Get(i);
          entries.Set(to + take_next(bucket_of(entries.KeyOf(entry), pass)), entry);
        });
        code_.Set(moves, code_.Get(moves) + 1);
      });
    });
    const Reg first = HalfFor(code_.Get(moves)) - own.lesser;
    code_.For(own.lesser, Min(own.lesser + own.count, code_.Int(wanted_)), 1, [&](Reg i) {
      nest_.StoreResults(Join(row_, {emitter_.math.Variable(i, {0, wanted_ - 1})}),
                         {entries.PositionOf(entries.Get(first + i))});
    });
  }

 private:
  struct OwnKeys {
    Reg count;
    Reg lesser;  // How many keys come before them.
  };

  // Visits the keys in order. They are computed in vectors, and `wants` may pass over one whole.
  void ForEachKey(const std::function<void(Reg position, Reg key)>& visit,
                  const std::function<Reg(Reg first, Reg keys)>& wants = nullptr) {
    const int lanes =
        static_cast<int>(std::min<int64_t>(LanesOfRegisters(emitter_, key_type_, 2), length_));
    const int64_t width = lanes;
    const ScratchArray staged(emitter_, key_type_, lanes);
    emitter_.For(0, CeilDiv(length_, width), [&](const Index& step) {
      IndexMath& math = emitter_.math;
      const Index first = math.Clamp(step * width, {0, length_ - width});
      const Reg keys = code_.Widen(
          nest_.evaluator.At(op_.operands[0], Join(row_, {first + math.Lane(lanes)})), lanes);
      const Reg begin = math.ToReg(step * width);
      code_.If(wants ? wants(begin, keys) : code_.Int(1, ElementType::kBool), [&] {
        staged.Set(code_.Int(0), keys);
        code_.For(begin, math.ToReg(first + width), 1,
                  [&](Reg i) { visit(i, staged.Get(i - math.ToReg(first))); });
      });
    });
  }

  OwnKeys ListOwnKeys(const Entries& entries) {
    if (owners_ == 1) {
      VectorLoop{length_,
                 static_cast<int>(std::min<int64_t>(emitter_.LanesFor(key_type_), length_)),
                 /*may_repeat=*/true}
          .Run(emitter_, [&](const Index& first, int lanes) {
            const Index positions = first + emitter_.math.Lane(lanes);
            const Reg keys = nest_.evaluator.At(op_.operands[0], Join(row_, {positions}));
            entries.Set(emitter_.math.ToReg(first),
                        entries.Make(code_.Widen(keys, lanes), emitter_.math.ToReg(positions)));
          });
      return {code_.Int(length_), code_.Int(0)};
    }
    const Regs bounds = BoundsOfOwnKeys();
    const Reg count = code_.Variable(code_.Int(0));
    const Reg lesser = code_.Variable(code_.Int(0));
    ForEachKey([&](Reg i, Reg key) {
      const Reg is_lesser = Lt(key, bounds[0]);
      const Reg is_own = Not(is_lesser) & (Lt(key, bounds[1]) | Eq(owner_, code_.Int(owners_ - 1)));
      entries.Set(code_.Get(count), entries.Make(key, i));
      code_.Set(count, code_.Get(count) + Cast(is_own, ElementType::kI64));
      code_.Set(lesser, code_.Get(lesser) + Cast(is_lesser, ElementType::kI64));
    });
    return {code_.Get(count), code_.Get(lesser)};
  }

  // Where the task's range begins, and where the next one's does. Each is the greatest sample that
  // has at most the earlier tasks' share of the samples below it, and the first is 0.
  Regs BoundsOfOwnKeys() {
    const ScratchArray samples(emitter_, key_type_, kSamples);
    Count(kSamples, [&](Reg i) {
      samples.Set(i, Element(op_.operands[0], i * code_.Int(length_ / kSamples)));
    });
    const Reg zero = code_.Int(0, key_type_);
    const Regs bounds = {code_.Variable(zero), code_.Variable(zero)};
    Count(kSamples, [&](Reg i) {
      const Reg sample = samples.Get(i);
      const Reg below = code_.Variable(code_.Int(0));
      Count(kSamples, [&](Reg other) {
        code_.Set(below,
                  code_.Get(below) + Cast(Lt(samples.Get(other), sample), ElementType::kI64));
      });
      for (int next = 0; next < 2; ++next) {
        const Reg fits = Lt(code_.Get(below) * code_.Int(owners_), (owner_ + next) * kSamples);
        code_.Set(bounds[next], Max(code_.Get(bounds[next]), Select(fits, sample, zero)));
      }
    });
    return {code_.Get(bounds[0]), code_.Get(bounds[1])};
  }

  void CountsToStarts(const ScratchArray& counts, Reg first, int64_t buckets) {
    const Reg start = code_.Variable(code_.Int(0, kPosition));
    code_.For(first, first + code_.Int(buckets), 1, [&](Reg bucket) {
      const Reg count = counts.Get(bucket);
      counts.Set(bucket, code_.Get(start));
      code_.Set(start, code_.Get(start) + count);
    });
  }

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
  const Reg owner_;
  const int64_t owners_;
  const ElementType key_type_;
  const int64_t length_;
  const int64_t wanted_;
};

int64_t SortEachRow(Nest& nest, void (RowSorter::*sort)(), int64_t owners = 1) {
  Dims dims = nest.hero->shape().dims;
  dims.back() = owners;
  return ForEachIndex(nest.emitter, dims, {}, {.max_tasks = nest.max_tasks},
                      [&](const Indices& at, int) {
                        (RowSorter(nest, {at.begin(), at.end() - 1}, at.back(), owners).*sort)();
                      });
}

}  // namespace

int64_t EmitInsertionSort(Nest& nest) { return SortEachRow(nest, &RowSorter::InsertionSort); }
int64_t EmitMergeSort(Nest& nest) { return SortEachRow(nest, &RowSorter::MergeSort); }
int64_t EmitRankSort(Nest& nest) { return SortEachRow(nest, &RowSorter::RankSort); }

int64_t EmitRadixSort(Nest& nest) {
  const Shape& keys = nest.hero->operands[0].shape();
  const int64_t length = keys.dims.back();
  const int64_t threads = std::min<int64_t>(nest.max_tasks, nest.emitter.target.parallel_units);
  const bool shares = length >= kSharedLengths.low && length <= kSharedLengths.high;
  const int64_t owners = std::clamp<int64_t>(threads / (keys.elements() / length), 1, kMaxOwners);
  return SortEachRow(nest, &RowSorter::RadixSort, shares ? owners : 1);
}

}  // namespace tenon::cpu
