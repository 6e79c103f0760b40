// mma and ldmatrix.
//
// Both see one register of a warp as a tile of 8 rows by 16 bytes: lane 4 * r + i holds word i of
// row r. That is just how a register's lanes lie in the register file. In an mma,
// - A's registers are the tiles of rows 0 to 7 and 8 to 15, for one stretch of k after another;
// - B's are tiles of its transpose, for the same stretches;
// - the totals' are the even and the odd columns of rows 0 to 7, and then of rows 8 to 15.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "narrow_float.h"
#include "ptx/addresses.h"
#include "ptx/lanewise.h"

namespace cuda_standin::ptx {
namespace {

constexpr int kTileRows = 8;
constexpr int kTileRowBytes = 16;
constexpr int kTotalRegisters = 4;

// Returns false while lanes are still on their way to the instruction.
bool WholeWarpArrives(const Instruction& instruction, Warp& warp, Mask mask) {
  if (mask == kAllLanes) return true;
  mask = Converge(instruction, warp, mask);
  if (mask != 0 && mask != kAllLanes) {
    warp.Fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, std::countr_zero(~mask),
               "the instruction needs all 32 lanes, and this one has exited or does not exist");
  }
  return mask != 0;
}

// The formats of factors. Their products are exact in f64.

struct FloatFormat {
  using Total = float;

  // The documentation leaves the rounding open. Studies of the hardware find that it truncates.
  static float Round(double sum) {
    const auto nearest = static_cast<float>(sum);
    const bool rounded_away = std::abs(double{nearest}) > std::abs(sum) && !std::isinf(nearest);
    return Unpack<float>(std::isnan(sum) ? 0x7FFFFFFF : Pack(nearest) - (rounded_away ? 1 : 0));
  }
};

struct Half : FloatFormat {
  using Bits = uint16_t;
  static double Widen(Bits bits) { return FromHalf(bits); }
};

struct BFloat : FloatFormat {
  using Bits = uint16_t;
  static double Widen(Bits bits) { return FromBFloat(bits); }
};

struct Tf32 : FloatFormat {
  using Bits = uint32_t;
  static double Widen(Bits bits) { return Unpack<float>(bits & ~0x1FFFU); }
};

struct Byte {
  using Bits = int8_t;
  using Total = int32_t;
  static double Widen(Bits bits) { return bits; }
  static Total Round(double sum) { return static_cast<Total>(static_cast<int64_t>(sum)); }
};

struct SaturatingByte : Byte {
  static Total Round(double sum) {
    return static_cast<Total>(std::clamp(sum, -0x1p31, 0x1p31 - 1));
  }
};

template <typename Format>
struct Tile {
  static constexpr int kColumns = kTileRowBytes / sizeof(typename Format::Bits);

  Tile(const Warp& warp, uint32_t place) {
    std::array<typename Format::Bits, kTileRows * kColumns> bits;
    std::memcpy(bits.data(), warp.registers + place, kNarrowBytes);
    for (size_t i = 0; i < bits.size(); ++i) elements[i] = Format::Widen(bits[i]);
  }

  double At(int row, int column) const { return elements[row * kColumns + column]; }

  std::array<double, kTileRows * kColumns> elements;
};

// `immediate` leads to the registers of D, A, B and C, and `count` is how many B has.
template <typename Format>
void MultiplyAdd(const Instruction& instruction, Warp& warp, Mask mask) {
  using Total = typename Format::Total;
  typedef double Row
      __attribute__((vector_size(8 * sizeof(double))));  // NOLINT(modernize-use-using)
  if (!WholeWarpArrives(instruction, warp, mask)) return;
  const uint32_t* const d = &warp.block->kernel.long_operands[instruction.immediate];
  const uint32_t* const a = d + kTotalRegisters;
  const uint32_t* const b = a + ptrdiff_t{2} * instruction.count;
  const uint32_t* const c = b + instruction.count;

  double sums[2][kWarpSize][2];  // In this order they are 16 rows of 8.
  for (int i = 0; i < kTotalRegisters; ++i) {
    const auto* const totals = warp.Lanes<uint32_t>(c[i]);
    for (int lane = 0; lane < kWarpSize; ++lane)
      sums[i / 2][lane][i % 2] = Unpack<Total>(totals[lane]);
  }
  Row rows[2][kTileRows];
  std::memcpy(rows, sums, sizeof(rows));
  for (int stretch = 0; stretch < instruction.count; ++stretch) {
    const Tile<Format> left[2] = {{warp, a[2 * stretch]}, {warp, a[2 * stretch + 1]}};
    const Tile<Format> right(warp, b[stretch]);
    for (int k = 0; k < Tile<Format>::kColumns; ++k) {
      Row factors;
#pragma GCC unroll 8
      for (int n = 0; n < kTileRows; ++n) factors[n] = right.At(n, k);
#pragma GCC unroll 16
      for (int m = 0; m < 2 * kTileRows; ++m) {
        rows[m / kTileRows][m % kTileRows] += left[m / kTileRows].At(m % kTileRows, k) * factors;
      }
    }
  }
  std::memcpy(sums, rows, sizeof(rows));
  for (int i = 0; i < kTotalRegisters; ++i) {
    auto* const totals = warp.Lanes<uint32_t>(d[i]);
    for (int lane = 0; lane < kWarpSize; ++lane)
      totals[lane] = Pack(Format::Round(sums[i / 2][lane][i % 2]));
  }
}

// Operands: a register for each of `count` matrices. Lane 8 * i + r gives row r of matrix i.
template <bool kTransposed>
void LoadMatrices(const Instruction& instruction, Warp& warp, Mask mask) {
  if (!WholeWarpArrives(instruction, warp, mask)) return;
  Pointers rows;
  Resolve(instruction, warp, kAllLanes >> (kWarpSize - kTileRows * instruction.count),
          Access::kRead, kTileRowBytes, rows, Receiver::kWarp);
  for (int i = 0; i < instruction.count; ++i) {
    uint16_t tile[kTileRows][kTileRows];
    for (int row = 0; row < kTileRows; ++row) {
      std::memcpy(tile[row], rows[i * kTileRows + row], kTileRowBytes);
    }
    if constexpr (kTransposed) {
      for (int row = 0; row < kTileRows; ++row) {
        for (int column = 0; column < row; ++column)
          std::swap(tile[row][column], tile[column][row]);
      }
    }
    std::memcpy(warp.registers + instruction.operands[i], tile, kNarrowBytes);
  }
}

// Before sm_80, even the lanes that give no row must hold a valid address.
void CheckRowAddresses(const Instruction& instruction, Warp& warp, Mask mask) {
  const auto* const bases = warp.Lanes<uint64_t>(instruction.operands[kAddressOperand]);
  ForEachLane(mask, [&](int lane) {
    ResolveOne(warp, lane, Space::kShared, bases[lane] + instruction.immediate, kTileRowBytes,
               kTileRowBytes);
  });
}

struct Product {
  std::string_view shape;
  std::string_view factor;
  std::string_view total;
  int stretches;
  int least_target;
  Handler handler;
};

constexpr std::array<Product, 8> kProducts = {{
    {"m16n8k8", "f16", "f32", 1, 75, MultiplyAdd<Half>},
    {"m16n8k16", "f16", "f32", 2, 80, MultiplyAdd<Half>},
    {"m16n8k8", "bf16", "f32", 1, 80, MultiplyAdd<BFloat>},
    {"m16n8k16", "bf16", "f32", 2, 80, MultiplyAdd<BFloat>},
    {"m16n8k4", "tf32", "f32", 1, 80, MultiplyAdd<Tf32>},
    {"m16n8k8", "tf32", "f32", 2, 80, MultiplyAdd<Tf32>},
    {"m16n8k16", "s8", "s32", 1, 80, MultiplyAdd<Byte>},
    {"m16n8k32", "s8", "s32", 2, 80, MultiplyAdd<Byte>},
}};

const Product& TakeProduct(Decoder& d) {
  for (const Product& p : kProducts) {
    if (d.TakeInOrder({p.shape, "row", "col", p.total, p.factor, p.factor, p.total})) return p;
  }
  d.Fail("unknown shape, layout or types");
}

void DecodeMultiplyAdd(Decoder& d) {
  const bool saturates = d.Take("satfinite");
  const Product& product = TakeProduct(d);
  d.Check(!saturates || product.handler == MultiplyAdd<Byte>);
  if (d.target() < product.least_target) d.Fail("the module's .target lacks the instruction");
  std::vector<uint32_t>& places = d.kernel().long_operands;
  const auto first = std::ssize(places);
  const std::array sizes = {kTotalRegisters, 2 * product.stretches, product.stretches,
                            kTotalRegisters};
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (std::ssize(d.Items(i)) != sizes[i]) d.Fail("a fragment has the wrong number of registers");
    for (const Operand& item : d.Items(i)) {
      places.push_back((i == 0 ? d.Destination(item, kB32) : d.Source(item, kB32)).offset);
    }
  }
  Instruction& instruction = d.Emit(saturates ? MultiplyAdd<SaturatingByte> : product.handler,
                                    {{}, {}, {}, {}, {}, d.Constant(kAllLanes)});
  instruction.immediate = first;
  instruction.count = product.stretches;
}

void DecodeLoadMatrices(Decoder& d) {
  const int doublings = d.TakeOneOf({"x1", "x2", "x4"});
  const bool transposed = d.Take("trans");
  const Space space = d.TakeSpace();
  const auto results = d.Items(0);
  const Operand& address = d.operand(1);
  d.Check(d.Take("m8n8") && d.Take("b16") && doublings >= 0 && results.size() == 1 << doublings &&
          address.kind == Operand::kAddress &&
          (space == Space::kShared || space == Space::kGeneric));
  std::array<Value, 4> data;
  for (size_t i = 0; i < results.size(); ++i) data[i] = d.Destination(results[i], kB32);
  const Value row = AddressPlus(d, d.Address(address.items[0]),
                                space == Space::kGeneric ? -WindowOf(Space::kShared) : 0);
  const auto emit = [&](Handler handler) {
    Instruction& instruction =
        d.Emit(handler, {data[0], data[1], data[2], data[3], row, d.Constant(kAllLanes)});
    instruction.immediate = address.offset;
    instruction.space = Space::kShared;
    instruction.count = results.size();
  };
  if (d.target() < 80) emit(CheckRowAddresses);
  emit(transposed ? LoadMatrices<true> : LoadMatrices<false>);
}

}  // namespace

bool DecodeMatrix(Decoder& d) {
  if (d.opcode() != "mma" && d.opcode() != "ldmatrix") return false;
  d.Check(d.Take("sync") && d.Take("aligned"));
  d.opcode() == "mma" ? DecodeMultiplyAdd(d) : DecodeLoadMatrices(d);
  return true;
}

}  // namespace cuda_standin::ptx
