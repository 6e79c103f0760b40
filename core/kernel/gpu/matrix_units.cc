// Dots and convolutions on matrix units. A group owns a block of the result, whose totals stay in
// the units' fragments while slabs of the operands pass through shared memory. The totals leave by
// way of shared memory too, so that the epilogue takes whole vectors of a row.
#include <numeric>

#include "core/kernel/emit/product.h"
#include "core/kernel/gpu/scores.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon::gpu {
namespace {

// Blocks that run together form a patch of up to so many rows, and find their operands in cache.
constexpr int64_t kRowsOfPatch = 8;

// Where the product's operands come from. One of them may be scores.
struct Operands {
  Operands(const Nest& nest, const std::optional<ScoreForm>& form)
      : fastest_row_axis(form ? -1 : FastestRowAxis(nest)) {
    if (form) scores.emplace(nest, *form);
    for (const int operand : {0, 1}) {
      if (form && form->operand == operand) continue;
      supplies.emplace_back(operand, Supply(nest, FactorOf(*nest.hero, operand, fastest_row_axis)));
    }
  }

  bool IsCopiedAhead() const {
    const auto is_copied = [](const auto& each) { return each.second.is_copied_ahead; };
    return std::ranges::all_of(supplies, is_copied) && (!scores || scores->IsCopiedAhead());
  }

  int fastest_row_axis;
  std::optional<ScoreSupplies> scores;
  std::vector<std::pair<int, Supply>> supplies;  // With the number of each one's operand.
};

class BlockProduct {
 public:
  // `corner` is the block's first row and column.
  BlockProduct(Nest& nest, const Team& team, const Operands& operands, const MatrixBlock& block,
               Index batch, Indices corner)
      : nest_(nest),
        emitter_(nest.emitter),
        math_(emitter_.math),
        group_(nest.threads.group()),
        team_(team),
        operands_(operands),
        sizes_(ProductSizesOf(*nest.hero)),
        block_(block),
        batch_(std::move(batch)),
        corner_(std::move(corner)),
        totals_(emitter_, team, block.grid) {}

  void Emit() {
    group_.WithTemporaries([&] { Multiply(); });
    group_.WithTemporaries([&] { StoreResults(); });
  }

 private:
  int64_t LinesOf(int operand) const { return operand == 0 ? block_.rows : block_.columns; }

  void Multiply() {
    std::optional<ScoreTiles> tiles;
    std::vector<Stream> streams;
    std::array<SharedMatrix, 2> slabs = {};
    const int of_scores = operands_.scores ? operands_.scores->form.operand : -1;
    if (operands_.scores) {
      streams = tiles.emplace(nest_, team_, *operands_.scores, block_, batch_, corner_[of_scores])
                    .Streams();
      const int64_t pitch = PitchOfFactors(block_.depth, block_.grid.unit.type);
      slabs[of_scores] = {
          group_.Temporary(team_, block_.grid.unit.type, LinesOf(of_scores) * pitch), pitch, 1};
    }
    std::map<int, Feed> feeds;
    for (const auto& [operand, supply] : operands_.supplies) {
      Feed& feed = feeds
                       .try_emplace(operand, nest_, team_, supply, batch_, LinesOf(operand),
                                    block_.depth, block_.stages)
                       .first->second;
      streams.push_back({&feed, {corner_[operand], 0}, {0, block_.depth}});
    }
    ForEachSlab(emitter_, streams, CeilDiv(sizes_.k, block_.depth), block_.stages,
                [&](const Index& slab, const Index& stage) {
                  if (tiles) MakeSlab(*tiles, of_scores, slabs[of_scores], slab, stage);
                  for (const auto& [operand, feed] : feeds) slabs[operand] = feed.Stage(stage);
                  totals_.AddProduct(slabs[0], slabs[1], block_.depth);
                });
  }

  void MakeSlab(ScoreTiles& tiles, int operand, const SharedMatrix& matrix, const Index& slab,
                const Index& stage) {
    const Value scores = nest_.hero->operands[operand];
    tiles.ForEachVector(slab, stage, [&](const ScoreTiles::Vector& vector) {
      const Reg value = nest_.evaluator.At(scores, vector.indices);
      emitter_.Store(matrix.memory, scores.type(), matrix.PositionOf(vector.in_tile),
                     Select(vector.is_before_end, value, ConstantLike(value, 0)));
    });
    emitter_.code.Barrier();
  }

  // If all totals fit shared memory, their registers are free for the epilogue. Otherwise a loop
  // takes one band at a time, so that one copy of the epilogue serves them all.
  void StoreResults() {
    const ElementType type = nest_.hero->shape().type;
    const int64_t pitch = PitchOfTotals(block_.columns);
    const bool all_fit = block_.rows * pitch * ByteSize(type) <= emitter_.target.shared_bytes;
    const int64_t rows = all_fit ? block_.rows : totals_.band_rows();
    const Memory memory = group_.Temporary(team_, type, rows * pitch);
    const auto lanes =
        static_cast<int>(std::gcd(std::gcd(sizes_.n, block_.columns), int64_t{EpilogueLanes()}));
    emitter_.For(0, block_.rows / rows, [&](const Index& band) {
      all_fit ? totals_.StoreAll(memory) : StoreBand(band, memory);
      emitter_.code.Barrier();
      group_.ForEach(team_, rows * block_.columns / lanes, [&](const Index& vector) {
        StoreVector(memory, corner_[0] + band * rows, vector, lanes);
      });
    });
  }

  void StoreBand(const Index& band, const Memory& memory) {
    emitter_.code.Barrier();
    for (int64_t each = 0; each < block_.grid.tall; ++each) {
      emitter_.code.If(math_.IsWithin(band, {each, each}),
                       [&] { totals_.StoreBand(each, memory); });
    }
  }

  // As many as make the narrowest result's stores as wide as the device's, within reason.
  int EpilogueLanes() const {
    constexpr int kMaxLanes = 8;
    int bytes = ByteSize(nest_.hero->shape().type);
    for (const Value result : nest_.region.results)
      bytes = std::min(bytes, ByteSize(result.type()));
    return std::clamp(emitter_.target.vector_bytes / bytes, 1, kMaxLanes);
  }

  void StoreVector(const Memory& memory, const Index& first_row, const Index& number, int lanes) {
    const std::pair<Index, Index> place = math_.DivMod(number, block_.columns / lanes);
    const Index row = first_row + place.first;
    const Index vector = math_.DivMod(corner_[1], lanes).first + place.second;
    const Range rows = {0, sizes_.m - 1};
    const Range vectors = {0, sizes_.n / lanes - 1};
    emitter_.code.If(math_.IsWithin(row, rows) & math_.IsWithin(vector, vectors), [&] {
      const Index position =
          place.first * PitchOfTotals(block_.columns) + place.second * lanes + math_.Lane(lanes);
      Matrices(nest_, /*transposed=*/false, operands_.fastest_row_axis)
          .StoreResult(batch_, math_.Clamp(row, rows),
                       math_.Clamp(vector, vectors) * lanes + math_.Lane(lanes),
                       emitter_.LoadInOrder(memory, nest_.hero->shape().type, position));
    });
  }

  Nest& nest_;
  Emitter& emitter_;
  IndexMath& math_;
  Group& group_;
  const Team& team_;
  const Operands& operands_;
  const ProductSizes sizes_;
  const MatrixBlock& block_;
  const Index batch_;
  const Indices corner_;
  Fragments totals_;
};

}  // namespace

void EmitMatrixUnits(Nest& nest) {
  const Target& target = nest.emitter.target;
  const std::optional<ScoreForm> form = ScoreFormOf(nest.region, target);
  const Operands operands(nest, form);
  const auto block = ChooseMatrixBlock(*nest.hero, form, operands.IsCopiedAhead(), target);
  if (!block) {
    return nest.emitter.status.Update(Unimplemented(
        Describe(*nest.hero), ": the device's matrix shapes need more shared memory"));
  }
  const ProductSizes sizes = ProductSizesOf(*nest.hero);
  const int64_t rows = CeilDiv(sizes.m, block->rows);
  const int64_t patch = std::gcd(rows, kRowsOfPatch);
  const Dims blocks = {sizes.batch, rows / patch, CeilDiv(sizes.n, block->columns), patch};
  nest.threads.ForEachItem(
      Product(blocks), nest.threads.max_width(), [&](const Index& item, const Team& team) {
        const Indices at = nest.emitter.math.Unflatten(item, blocks);
        const Indices corner = {(at[1] * patch + at[3]) * block->rows, at[2] * block->columns};
        BlockProduct(nest, team, operands, *block, at[0], corner).Emit();
      });
}

}  // namespace tenon::gpu
