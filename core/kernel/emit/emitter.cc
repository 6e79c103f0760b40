#include "core/kernel/emit/emitter.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/kernel/emit/elementwise.h"
#include "core/kernel/ir/reg_ops.h"
#include "core/target/products.h"

namespace tenon {
namespace {

// Their number is a power of two.
Reg JoinVectors(std::span<const Reg> vectors) {
  if (vectors.size() == 1) return vectors[0];
  const Reg low = JoinVectors(vectors.first(vectors.size() / 2));
  std::vector<int32_t> picks(2 * static_cast<size_t>(low.lanes));
  std::iota(picks.begin(), picks.end(), 0);
  return low.code->Shuffle(low, JoinVectors(vectors.last(vectors.size() / 2)), picks);
}

// Lanes that are alike within each register, as the scales of blocks are: a load can fill one by
// itself. Nothing for any others.
Reg LoadSplats(Emitter& emitter, ElementType type, Reg memory, Reg base, const Dims& offsets) {
  const size_t run = emitter.LanesFor(type);
  if (offsets.size() <= run || !std::has_single_bit(offsets.size()) || ByteSize(type) < 4)
    return {};
  for (size_t lane = 0; lane < offsets.size(); ++lane) {
    if (offsets[lane] != offsets[lane / run * run]) return {};
  }
  Regs splats;
  for (size_t lane = 0; lane < offsets.size(); lane += run) {
    const Reg value = emitter.code.Load(type, memory, base + emitter.code.Int(offsets[lane]));
    splats.push_back(emitter.code.Widen(value, static_cast<int>(run)));
  }
  return JoinVectors(splats);
}

// Lanes at constant offsets that lie close together: loads the span that they cover in whole
// vectors, of which the last steps back, and shuffles those. Nothing if that would not pay.
Reg LoadAndShuffle(Emitter& emitter, ElementType type, Reg memory, Reg base, const Dims& offsets) {
  if (offsets.empty()) return {};
  Code& code = emitter.code;
  const auto [lowest, highest] = std::ranges::minmax(offsets);
  const int lanes = static_cast<int>(offsets.size());
  const int64_t span = highest - lowest + 1;
  const auto width = static_cast<int>(std::bit_floor<uint64_t>(std::min<int64_t>(span, lanes)));
  if (span > 3 * int64_t{width}) return {};
  Reg result;
  for (int64_t next = lowest; next <= highest; next += width) {
    const int64_t first = std::min(next, highest + 1 - width);
    std::vector<int32_t> picks(lanes);
    std::vector<int32_t> blend(lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      const bool is_here = offsets[lane] >= next && offsets[lane] < next + width;
      picks[lane] = static_cast<int32_t>(is_here ? offsets[lane] - first : lane % width);
      blend[lane] = is_here ? lanes + lane : lane;
    }
    const Reg piece = code.Load(type, memory, base + code.Int(first), width);
    const Reg spread = code.Shuffle(piece, piece, picks);
    result = result ? code.Shuffle(result, spread, blend) : spread;
  }
  return result;
}

}  // namespace

Reg Emitter::Load(const Memory& memory, ElementType type, const Index& position, Reg mask) {
  if (accesses != nullptr) accesses->push_back({memory.handle, position, static_cast<bool>(mask)});
  const Address at = math.ToAddress(memory.offset + position);
  const ElementType stored = StorageType(type);
  if (at.offsets && !target.is_gpu() && (!mask || code.ConstantBits(mask) == 1)) {
    const Dims offsets = math.LaneOffsets(memory.offset + position);
    for (const auto load : {LoadSplats, LoadAndShuffle}) {
      if (const Reg value = load(*this, stored, memory.handle, at.base, offsets))
        return FromStorage(value, type);
    }
  }
  // An index that is the same in all lanes is in bounds if any lane's is.
  if (at.lanes == 1 && mask) {
    Reg any = code.Int(0, ElementType::kBool);
    for (int lane = 0; lane < mask.lanes; ++lane) any = any | code.Lanes(mask, lane, 1);
    mask = any;
  }
  return FromStorage(at.offsets ? code.Gather(stored, memory.handle, at.base, at.offsets, mask)
                                : code.Load(stored, memory.handle, at.base, at.lanes,
                                            at.lanes == 1 ? 1 : at.stride, mask),
                     type);
}

Reg Emitter::LoadInOrder(const Memory& memory, ElementType type, const Index& position) {
  const Address at = math.ToAddress(memory.offset + position);
  if (at.offsets) status.Update(Internal("an ordered load has scattered lanes"));
  return FromStorage(code.LoadInOrder(StorageType(type), memory.handle, at.base, at.lanes,
                                      at.lanes == 1 ? 1 : at.stride),
                     type);
}

void Emitter::Store(const Memory& memory, ElementType type, const Index& position, Reg value) {
  if (accesses != nullptr) accesses->push_back({memory.handle, position});
  const Address at = math.ToAddress(memory.offset + position);
  const Reg stored = code.Widen(ToStorage(value, type), at.lanes);
  if (!at.offsets) {
    code.Store(memory.handle, at.base, stored, at.lanes == 1 ? 1 : at.stride);
    return;
  }
  for (int lane = 0; lane < at.lanes; ++lane) {
    const Reg offset = Cast(code.Lanes(at.offsets, lane, 1), ElementType::kI64);
    code.Store(memory.handle, at.base + offset, code.Lanes(stored, lane, 1));
  }
}

Memory Emitter::Scratch(ElementType type, int64_t elements) {
  return {code.Scratch(elements * ByteSize(type))};
}

int Emitter::LanesFor(ElementType type) const { return cpu::LanesOf(type, target); }

void Emitter::For(const Index& begin, const Index& end,
                  const std::function<void(const Index&)>& body) {
  const Range range = {math.RangeOf(begin).low, math.RangeOf(end).high - 1};
  if (range.low > range.high) return;
  code.For(math.ToReg(begin), math.ToReg(end), 1,
           [&](Reg counter) { body(math.Variable(counter, range)); });
}

void Emitter::Repeat(int64_t count, bool unroll, const std::function<void(const Index&)>& body) {
  if (!unroll) return For(0, count, body);
  for (int64_t i = 0; i < count; ++i) body(i);
}

Reg LoadColumn(Emitter& emitter, const Memory& memory, const Shape& shape, const Index& position) {
  // Plugins shuffle shorter strides themselves, and small arrays do not repay the code.
  constexpr int64_t kLeastWidth = 5, kMostWidth = 32, kLeastElements = 4096;
  IndexMath& math = emitter.math;
  const int lanes = math.LanesOf(position);
  if (lanes < 4 || !std::has_single_bit<unsigned>(lanes) || emitter.target.is_gpu() ||
      shape.elements() < kLeastElements) {
    return {};
  }
  const int64_t width = math.Slope(position, math.Lane(lanes));
  if (width < kLeastWidth || width > kMostWidth || shape.elements() % width != 0) return {};
  const Index first = position - math.Lane(lanes) * width;
  const auto keeps_column = [&](const Index::Term& term) { return term.factor % width == 0; };
  if (math.LanesOf(first) > 1 || !std::ranges::all_of(first.terms, keeps_column)) return {};

  const int64_t column = first.constant - FloorDiv(first.constant, width) * width;
  const int64_t most = std::min({int64_t{lanes}, width, int64_t{emitter.LanesFor(shape.type)}});
  const auto side = static_cast<int>(std::bit_floor<uint64_t>(most));
  const int64_t start = std::min(column / side * side, width - side);
  Regs squares;
  for (int row = 0; row < side; ++row) {
    Regs pieces;
    for (int64_t own = row; own < lanes; own += side) {
      const Index at = first + (own * width + start - column) + math.Lane(side);
      pieces.push_back(emitter.Load(memory, StorageType(shape.type), at));
    }
    squares.push_back(JoinVectors(pieces));
  }
  return FromStorage(TransposeSquare(squares)[column - start], shape.type);
}

void StoreInterleaved(Emitter& emitter, const Memory& memory, ElementType type,
                      const Index& position, Reg first, Reg second) {
  IndexMath& math = emitter.math;
  const Address at = math.ToAddress(position);
  if (at.lanes == 1 || at.offsets || 2 * at.lanes > TENON_MAX_LANES) {
    emitter.Store(memory, type, position * 2, first);
    emitter.Store(memory, type, position * 2 + 1, second);
    return;
  }
  std::vector<int32_t> picks;
  for (int lane = 0; lane < at.lanes; ++lane) picks.insert(picks.end(), {lane, at.lanes + lane});
  const Reg both = emitter.code.Shuffle(emitter.code.Widen(ToStorage(first, type), at.lanes),
                                        ToStorage(second, type), picks);
  // Pairs that are neighbours go in one store.
  const int run = at.stride == 1 ? at.lanes : 1;
  const Index start = position - math.Lane(at.lanes) * at.stride;
  for (int lane = 0; lane < at.lanes; lane += run) {
    emitter.Store(memory, both.type, (start + lane * at.stride) * 2 + math.Lane(2 * run),
                  emitter.code.Lanes(both, 2 * lane, 2 * run));
  }
}

// Each round exchanges the two off-diagonal blocks of every 2 x 2 arrangement of blocks.
Regs TransposeSquare(Regs rows) {
  const int side = static_cast<int>(rows.size());
  const int lanes = std::max(side, rows[0].lanes);
  for (int block = 1; block < side; block *= 2) {
    std::vector<int32_t> upper(lanes);
    std::vector<int32_t> lower(lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      upper[lane] = (lane & block) != 0 ? lanes + lane - block : lane;
      lower[lane] = upper[lane] + block;
    }
    for (int row = 0; row < side; ++row) {
      if ((row & block) != 0) continue;
      const Reg a = rows[row];
      const Reg b = rows[row + block];
      rows[row] = a.code->Shuffle(a, b, upper);
      rows[row + block] = a.code->Shuffle(a, b, lower);
    }
  }
  return rows;
}

Reg PadLanes(Reg vector, int lanes) {
  if (vector.lanes == lanes) return vector;
  std::vector<int32_t> picks(lanes);
  for (int lane = 0; lane < lanes; ++lane) picks[lane] = std::min(lane, vector.lanes);
  return vector.code->Shuffle(vector, vector.code->Widen(ConstantLike(vector, 0), vector.lanes),
                              picks);
}

}  // namespace tenon
