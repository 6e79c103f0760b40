#include "core/kernel/cpu/microkernel.h"

#include <algorithm>
#include <limits>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "core/ir/rewrite.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon::cpu {
namespace {

constexpr int kUnrolledSteps = 4;
// A microkernel that the program has already is worth this much of its speed.
constexpr double kReuseDiscount = 0.93;
// So many rows of tiles share the fetching of a later panel.
constexpr int kFetchingRows = 4;
constexpr int kCacheLine = 64;

enum MemoryArgument : uint8_t { kLhs, kLhsOffsets, kPanels, kSums, kMemoryCount };
enum ScalarArgument : uint8_t {
  kLhsOffset,
  kPanelsOffset,
  kFetchDistance,
  kPanelSize,
  kPanelCount,
  kDepth,
  kSumsOffset,
  kAccumulate,
  kScalarCount
};

class Microkernel {
 public:
  Microkernel(const Tile& tile, const Target& target)
      : tile_(tile), use_fma_(IsFloat(tile.type) && target.has_fast_fma), code_(target) {}

  Function Build() {
    const Code::StableLoads stable(code_);
    for (int row = 0; row < tile_.rows; ++row)
      rows_.push_back(LhsOffset(code_.Int(row)) + code_.Argument(kLhsOffset));
    code_.For(code_.Int(0), code_.Argument(kPanelCount), 1, [&](Reg panel) { EmitTile(panel); });
    Function function = code_.Finish();
    function.binding_count = kMemoryCount;
    function.argument_count = kScalarCount;
    return function;
  }

 private:
  Reg LhsOffset(Reg index) {
    return code_.Load(ElementType::kI64, code_.Binding(kLhsOffsets), index);
  }

  Reg LhsColumn(Reg step, int later) { return LhsOffset(step + (2 * tile_.rows + later)); }

  void EmitTile(Reg panel) {
    for (int i = 0; i < tile_.rows * tile_.vectors; ++i) {
      sums_.push_back(code_.Variable(code_.Widen(code_.Number(tile_.type, 0), tile_.lanes)));
    }
    const Reg start = panel * code_.Argument(kPanelSize) + code_.Argument(kPanelsOffset);
    const Reg sums = code_.Binding(kSums);
    const Reg first = code_.Argument(kSumsOffset) + panel * tile_.size();
    // Each of the first panels fetches a row of the next tile, which would otherwise start cold.
    const Reg next_row =
        LhsOffset(Min(panel, tile_.rows - 1) + tile_.rows) + code_.Argument(kLhsOffset);
    const Reg depth = code_.Argument(kDepth);
    const Reg unrolled = depth & -kUnrolledSteps;
    code_.For(code_.Int(0), unrolled, kUnrolledSteps, [&](Reg step) {
      code_.Prefetch(tile_.type, code_.Binding(kLhs), next_row + LhsColumn(step, 0));
      if (tile_.fetches_panels) FetchAhead(start, step);
      for (int i = 0; i < kUnrolledSteps; ++i) EmitStep(start, step, i);
    });
    if (tile_.takes_any_depth)
      code_.For(unrolled, depth, 1, [&](Reg step) { EmitStep(start, step, 0); });

    code_.If(Ne(code_.Argument(kAccumulate), 0), [&] {
      for (int i = 0; i < std::ssize(sums_); ++i) {
        const Reg earlier =
            code_.LoadInOrder(tile_.type, sums, first + i * tile_.lanes, tile_.lanes);
        code_.Set(sums_[i], code_.Get(sums_[i]) + earlier);
      }
    });
    for (int i = 0; i < std::ssize(sums_); ++i)
      code_.Store(sums, first + i * tile_.lanes, code_.Get(sums_[i]));
  }

  void FetchAhead(Reg panel_start, Reg step) {
    const Reg first = panel_start + code_.Argument(kFetchDistance);
    const int per_step = tile_.columns() / kFetchingRows;
    for (int i = 0; i < kUnrolledSteps * per_step; i += kCacheLine / ByteSize(tile_.type)) {
      code_.Prefetch(tile_.type, code_.Binding(kPanels), first + step * per_step + i);
    }
  }

  void EmitStep(Reg panel_start, Reg step, int later) {
    const Reg position = panel_start + step * tile_.columns() + later * tile_.columns();
    Regs rhs;
    for (int v = 0; v < tile_.vectors; ++v) {
      rhs.push_back(Factors(kPanels, position + v * tile_.lanes, tile_.lanes));
    }
    const Reg column = LhsColumn(step, later);
    for (int row = 0; row < tile_.rows; ++row) {
      const Reg lhs = Factors(kLhs, rows_[row] + column, 1);
      for (int v = 0; v < tile_.vectors; ++v) {
        const Reg sum = sums_[row * tile_.vectors + v];
        code_.Set(sum, AddProduct(lhs, rhs[v], code_.Get(sum)));
      }
    }
  }

  Reg Factors(MemoryArgument memory, Reg position, int lanes) {
    return code_.Load(tile_.step_type(), code_.Binding(memory), position, lanes);
  }

  Reg AddProduct(Reg lhs, Reg rhs, Reg sum) {
    if (!tile_.dot_kind) return use_fma_ ? Fma(lhs, rhs, sum) : sum + lhs * rhs;
    if (tile_.has_unsigned_rhs) std::swap(lhs, rhs);
    return code_.Dot(*tile_.dot_kind, sum, lhs, rhs);
  }

  const Tile tile_;
  const bool use_fma_;
  Code code_;
  Regs rows_;
  Regs sums_;
};

std::string NameOf(const Tile& tile) {
  const std::string factors =
      tile.dot_kind ? absl::StrCat("dot", *tile.dot_kind, tile.has_unsigned_rhs ? "u" : "")
                    : std::string(TypeName(tile.type));
  return absl::StrCat("tile_", factors, "_", tile.rows, "x", tile.columns(),
                      tile.takes_any_depth ? "_any" : "", tile.fetches_panels ? "_ahead" : "");
}

// Each is built once in a process. There are few tiles, so the table stays small.
Function MicrokernelFor(const Tile& tile, const Target& target) {
  static auto* const kMutex = new std::mutex;
  static auto* const kBuilt = new absl::flat_hash_map<std::string, Function>;
  const auto build = [&] {  // It sees only the facts that the key has.
    return Microkernel(tile, {.has_fast_fma = target.has_fast_fma, .has_f64 = target.has_f64})
        .Build();
  };
  // To wait for it could hang the child of a fork.
  const std::unique_lock lock(*kMutex, std::try_to_lock);
  if (!lock) return build();
  std::string key = absl::StrCat(NameOf(tile), TypeName(tile.type), " ", tile.lanes, " ",
                                 target.has_fast_fma, target.has_f64);
  if (const auto found = kBuilt->find(key); found != kBuilt->end()) return found->second;
  return kBuilt->emplace(std::move(key), build()).first->second;
}

}  // namespace

std::optional<PackedPanels> PackedPanels::Of(FusionBody& body) {
  const Value rhs = body.hero->operands[1];
  if (!IsPacked(rhs)) return std::nullopt;
  const Value copy = rhs.op->operands[1];
  const std::optional<Memory> memory = body.evaluator.Locate(copy, Indices(copy.rank()));
  if (!memory) return std::nullopt;
  return PackedPanels{*memory, body.evaluator.At(rhs.op->operands[2], {})};
}

Tile ChooseTile(const FusionBody& body, const ProductSizes& sizes) {
  const Op& product = *body.hero;
  const Emitter& emitter = body.emitter;
  const Value rhs = product.operands[1];
  const Value copy = IsPacked(rhs) ? rhs.op->operands[1] : Value();
  // A loop's small copies stay in the cache.
  const bool is_far = copy && (SplatOf(rhs.op->operands[2]) == nullptr ||
                               copy.shape().bytes() > emitter.target.cache_bytes / 2);
  const auto with_shape = [&](const TileShape& shape) {
    Tile tile{shape,
              product.shape().type,
              DotKindOf(product),
              rhs.type() == ElementType::kU8,
              /*takes_any_depth=*/true,
              is_far};
    tile.takes_any_depth =
        sizes.k % kUnrolledSteps != 0 || emitter.module.HasSubroutine(NameOf(tile));
    return tile;
  };
  return with_shape(ChooseTileShape(product, sizes, emitter.target, [&](const TileShape& shape) {
    if (copy && shape.columns() != copy.dims()[3]) return std::numeric_limits<double>::infinity();
    return emitter.module.HasSubroutine(NameOf(with_shape(shape))) ? kReuseDiscount : 1;
  }));
}

void EmitTileRow(Emitter& emitter, const Tile& tile, const TileRow& row) {
  const int subroutine =
      emitter.module.Subroutine(NameOf(tile), [&] { return MicrokernelFor(tile, emitter.target); });
  IndexMath& math = emitter.math;
  const Reg part =
      math.ToReg(row.depth * (tile.columns() / kFetchingRows)) * math.ToReg(row.number);
  // Later rows fetch what they are about to read anyway.
  const Reg distance = Select(math.IsWithin(row.number, {0, kFetchingRows - 1}),
                              math.ToReg(row.distance_ahead) + part, emitter.code.Int(0));
  Regs arguments = {math.ToReg(row.lhs.offset), math.ToReg(row.panels.offset), distance};
  for (const Index& scalar :
       Indices{row.panel_size, row.panel_count, row.depth, row.sums.offset, row.accumulate}) {
    arguments.push_back(math.ToReg(scalar));
  }
  emitter.code.Call(
      subroutine, {row.lhs.handle, row.lhs_offsets, row.panels.handle, row.sums.handle}, arguments);
}

}  // namespace tenon::cpu
