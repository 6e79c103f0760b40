// Counter-based generators, with the streams and state updates that XLA gives them.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/passes/expand/expansions.h"
#include "core/passes/expand/special_functions.h"

namespace tenon {
namespace {

constexpr ElementType kWord = ElementType::kU32;
constexpr ElementType kWide = ElementType::kU64;

Tensor Low(Tensor x) { return Convert(x, kWord); }
Tensor High(Tensor x) { return Low(Shift(Opcode::kShiftRightLogical, x, 32)); }
Tensor Joined(Tensor low, Tensor high) {
  return Convert(low, kWide) | Shift(Opcode::kShiftLeft, Convert(high, kWide), 32);
}

// Threefry-2x32 with 20 rounds.
Tensors ThreeFry(Tensor key, Tensor counter) {
  constexpr std::array kRotations = {13, 15, 26, 6, 17, 29, 16, 24};
  const Tensors schedule = {Low(key), High(key), Low(key) ^ High(key) ^ 0x1BD11BDA};
  Tensor a = Low(counter) + schedule[0];
  Tensor b = High(counter) + schedule[1];
  for (int round = 0; round < 20; ++round) {
    const int rotation = kRotations[round % 8];
    a = a + b;
    b = a ^ (Shift(Opcode::kShiftLeft, b, rotation) |
             Shift(Opcode::kShiftRightLogical, b, 32 - rotation));
    if (round % 4 != 3) continue;
    const int injection = round / 4 + 1;
    a = a + schedule[injection % 3];
    b = b + schedule[(injection + 1) % 3] + injection;
  }
  return {a, b};
}

// Philox-4x32 with 10 rounds.
Tensors Philox(Tensor key, Tensor counter_low, Tensor counter_high) {
  Tensors keys = {Low(key), High(key)};
  Tensors x = {Low(counter_low), High(counter_low), Low(counter_high), High(counter_high)};
  for (int round = 0; round < 10; ++round) {
    const Tensor first = Convert(x[0], kWide) * 0xD2511F53;
    const Tensor second = Convert(x[2], kWide) * 0xCD9E8D57;
    x = {High(second) ^ x[1] ^ keys[0], Low(second), High(first) ^ x[3] ^ keys[1], Low(first)};
    keys = {keys[0] + 0x9E3779B9, keys[1] + 0xBB67AE85};
  }
  return x;
}

// Takes from the streams in turn along `axis`, until that has `length` elements.
Tensor Interleaved(Tensors streams, int64_t axis, int64_t length) {
  Dims dims = streams[0].dims();
  Dims split = dims;
  split.insert(split.begin() + axis + 1, 1);
  for (Tensor& stream : streams) stream = Reshape(stream, split);
  dims[axis] *= std::ssize(streams);
  return SliceAxis(Reshape(Concatenate(streams, axis + 1), dims), axis, 0, length);
}

Tensor Word(Tensor state, int64_t i) { return SliceAxis(state, 0, i, i + 1); }
Tensor Spread(Tensor word, const Dims& dims) { return Broadcast(Reshape(word, {}), dims); }
Tensor Counting(Tensor first, const Dims& dims) {
  return Spread(first, dims) + Reshape(Iota(*first.builder, {kWide, {Product(dims)}}, 0), dims);
}

// Each of these returns the next state and the bits.
Tensors ThreeFryBits(Tensor state, Dims dims, bool wide) {
  if (dims.empty()) dims = {1};
  // A counter gives two words, for neighbours along the first even axis, or else the longest.
  auto split = std::ranges::find_if(dims, [](int64_t size) { return size % 2 == 0; });
  if (split == dims.end()) split = std::ranges::max_element(dims);
  const int64_t length = *split;
  if (!wide) *split = CeilDiv(length, 2);
  const Tensors words = ThreeFry(Spread(Word(state, 0), dims), Counting(Word(state, 1), dims));
  return {Concatenate({Word(state, 0), Word(state, 1) + static_cast<double>(Product(dims))}, 0),
          wide ? Joined(words[0], words[1]) : Interleaved(words, split - dims.begin(), length)};
}

// A state of two words has the key in place of the counter's high half.
Tensors PhiloxBits(Tensor state, int64_t count, bool wide) {
  const bool has_high = state.dims()[0] == 3;
  const auto high_half = [&](Tensor low) {
    const Tensor carry = Lt(low, Spread(Word(state, 1), low.dims()));
    return Spread(Word(state, has_high ? 2 : 0), low.dims()) + Convert(carry, kWide);
  };
  const Dims blocks = {CeilDiv(count, wide ? 2 : 4)};
  const Tensor low = Counting(Word(state, 1), blocks);
  Tensors words = Philox(Spread(Word(state, 0), blocks), low, high_half(low));
  if (wide) words = {Joined(words[0], words[1]), Joined(words[2], words[3])};

  Tensors next = {Word(state, 0), Word(state, 1) + static_cast<double>(blocks[0])};
  if (has_high) next.push_back(high_half(next[1]));
  return {Concatenate(next, 0), Interleaved(words, 0, count)};
}

// In [0, 1), from the top bits of a 64-bit word.
Tensor UnitInterval(Tensor bits, int digits) {
  return Convert(Shift(Opcode::kShiftRightLogical, bits, 64 - digits), ElementType::kF64) *
         std::ldexp(1.0, -digits);
}

}  // namespace

Tensors ExpandRngBitGenerator(const Op& op, Tensor state) {
  const Shape& shape = op.shapes[1];
  const bool wide = BitWidth(shape.type) == 64;
  const Tensors results =
      op.attrs.Enum<RngAlgorithm>(Attr::kRngAlgorithm) == RngAlgorithm::kThreeFry
          ? ThreeFryBits(state, shape.dims, wide)
          : PhiloxBits(state, shape.elements(), wide);
  const Tensor bits = Convert(results[1], IntegerType(BitWidth(shape.type), /*is_signed=*/false));
  return {results[0], Reshape(Bitcast(bits, shape.type), shape.dims)};
}

Tensor ExpandRng(const Op& op, Tensor first, Tensor second) {
  Builder& builder = *first.builder;
  const auto [type, dims, layout] = op.shape();
  const Tensor seed = {builder.Add({.opcode = Opcode::kSeed, .shapes = {{kWide, {2}}}})[0],
                       &builder};
  const Tensors words = Philox(Spread(Word(seed, 0), dims), Counting(Word(seed, 1), dims),
                               Splat(builder, {kWide, dims}, 0));
  const Tensor bits = Joined(words[0], words[1]);
  const ElementType working = IsFloat(type) ? ElementType::kF64 : kWide;
  const Tensor a = Broadcast(Convert(first, working), dims);
  const Tensor b = Broadcast(Convert(second, working), dims);
  if (!IsFloat(type)) return Convert(a + bits % Max(b - a, 1), type);

  const Tensor uniform = UnitInterval(bits, 53);
  if (op.attrs.Enum<RngDistribution>(Attr::kRngDistribution) == RngDistribution::kNormal) {
    const Tensor angle = 2 * std::numbers::pi * UnitInterval(Joined(words[2], words[3]), 53);
    return Convert(a + b * Sqrt(-2 * Log1p(-uniform)) * Cos(angle), type);
  }
  // Rounding may reach the upper end, which is excluded.
  const Tensor value = Convert(a + (b - a) * uniform, type);
  return Select(Lt(value, Broadcast(second, dims)), value, Broadcast(first, dims));
}

}  // namespace tenon
