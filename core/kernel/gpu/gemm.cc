// Dots and convolutions as a tiled matrix product. A group owns a block of the result, and each of
// its threads keeps a tile of that in registers. Slabs of both operands pass through shared memory,
// and the next are read while those are multiplied.
#include <algorithm>
#include <limits>

#include "core/kernel/emit/product.h"
#include "core/kernel/gpu/slabs.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon::gpu {
namespace {

// Staggers the steps of a slab among the banks, and keeps vectors aligned.
constexpr int64_t kPadding = 4;
constexpr int kMaxLanes = 4;
constexpr int64_t kMaxDepth = 16;
// Bounds on a thread's registers: its sums, and what it has read of the next slabs.
constexpr int64_t kMaxSumBytes = 256;
constexpr int64_t kMaxPrefetchedBytes = 48;

// How a block is cut along the rows, or along the columns.
struct Side {
  int64_t threads;
  int64_t each;

  int64_t block() const { return threads * each; }
  int lanes() const { return static_cast<int>(std::min<int64_t>(each, kMaxLanes)); }
  int64_t vectors() const { return each / lanes(); }
  // A thread's vectors are far apart, so that neighbouring threads have neighbouring ones.
  Index Start(const Index& thread, const Index& vector) const {
    return (vector * threads + thread) * lanes();
  }
};

struct BlockShape {
  Side rows;
  Side columns;
  int64_t depth;
};

BlockShape ChooseBlockShape(const ProductSizes& sizes, ElementType type, const Target& target) {
  const int64_t threads = GroupSize(target);
  BlockShape best{};
  double least = std::numeric_limits<double>::infinity();
  for (const int64_t across : {16, 8, 32, 4, 64}) {
    for (const auto& [tall, wide] :
         {std::pair{8, 8}, {8, 4}, {4, 8}, {4, 4}, {4, 2}, {2, 2}, {1, 1}}) {
      BlockShape shape{{threads / across, tall}, {across, wide}, kMaxDepth};
      const int64_t edge = shape.rows.block() + shape.columns.block();
      const int64_t step_bytes = (edge + 2 * kPadding) * ByteSize(type);
      while (shape.depth > 1 &&
             (shape.depth >= 2 * sizes.k || 2 * shape.depth * step_bytes > kFusionSharedBytes ||
              shape.depth * edge * ByteSize(type) > kMaxPrefetchedBytes * threads)) {
        shape.depth /= 2;
      }
      if (int64_t{tall} * wide * ByteSize(type) > kMaxSumBytes || shape.depth < 4) continue;
      const int64_t blocks = sizes.batch * CeilDiv(sizes.m, shape.rows.block()) *
                             CeilDiv(sizes.n, shape.columns.block());
      // A thread's instructions for one step: products, reads of shared memory, and of operands.
      const double step = tall * wide + tall + wide +
                          8.0 * static_cast<double>(edge) / static_cast<double>(threads);
      const double cost = step * static_cast<double>(CeilDiv(blocks, target.parallel_units));
      if (cost < least) {
        least = cost;
        best = shape;
      }
    }
  }
  return best;
}

// One operand's way to shared memory, where a slab is [step][row or column].
class Slabs {
 public:
  Slabs(Nest& nest, const Team& team, const Factor& factor, const Side& side, int64_t depth,
        Index batch, Index first)
      : emitter_(nest.emitter),
        math_(emitter_.math),
        type_(nest.hero->shape().type),
        side_(side),
        depth_(depth),
        first_(std::move(first)),
        memory_(nest.threads.group().Temporary(team, type_, 2 * depth * (side.block() + kPadding))),
        order_(ChooseReadOrder(nest, factor, MostLanes(team))),
        reader_(nest, team, factor, order_, std::move(batch), side.block(), depth) {
    for (int64_t trip = 0; trip < reader_.trips(); ++trip) {
      ahead_.push_back(
          emitter_.code.Variable(emitter_.code.Widen(emitter_.code.Int(0, type_), order_.lanes)));
    }
  }

  // Into registers.
  void Fetch(const Index& slab) {
    for (int64_t trip = 0; trip < reader_.trips(); ++trip) {
      emitter_.code.Set(ahead_[trip], reader_.Read(trip, {first_, slab * depth_}));
    }
  }

  // From there to one of two halves of shared memory.
  void Publish(const Index& half) {
    for (int64_t trip = 0; trip < reader_.trips(); ++trip) {
      const Place place = reader_.LanesOf(trip);
      emitter_.code.If(reader_.IsOwn(trip), [&] {
        emitter_.Store(memory_, type_, Position(half, place.step, place.line),
                       emitter_.code.Get(ahead_[trip]));
      });
    }
  }

  // A thread's vectors at one step.
  Regs Read(const Index& half, int64_t step, const Index& thread) {
    Regs vectors;
    for (int64_t v = 0; v < side_.vectors(); ++v) {
      vectors.push_back(emitter_.LoadInOrder(
          memory_, type_,
          Position(half, step, side_.Start(thread, v) + math_.Lane(side_.lanes()))));
    }
    return vectors;
  }

 private:
  // Every thread should have a vector.
  int MostLanes(const Team& team) const {
    return static_cast<int>(
        PowerBelow(std::min({int64_t{kMaxLanes}, int64_t{emitter_.LanesFor(type_)}, side_.block(),
                             depth_ * side_.block() / team.size})));
  }

  Index Position(const Index& half, const Index& step, const Index& other) const {
    return (half * depth_ + step) * (side_.block() + kPadding) + other;
  }

  Emitter& emitter_;
  IndexMath& math_;
  const ElementType type_;
  const Side side_;
  const int64_t depth_;
  const Index first_;
  const Memory memory_;
  const ReadOrder order_;
  const SlabReader reader_;
  Regs ahead_;
};

class BlockProduct {
 public:
  // `block` is the batch, and the block's place along the rows and the columns.
  BlockProduct(Nest& nest, const Team& team, const BlockShape& shape, const Indices& block)
      : nest_(nest),
        code_(nest.emitter.code),
        math_(nest.emitter.math),
        team_(team),
        sizes_(ProductSizesOf(*nest.hero)),
        shape_(shape),
        fastest_row_axis_(FastestRowAxis(nest)),
        batch_(block[0]),
        first_row_(block[1] * shape.rows.block()),
        first_column_(block[2] * shape.columns.block()),
        thread_(math_.DivMod(team.member, shape.columns.threads)) {}

  void Emit() {
    const Reg zero = code_.Widen(code_.Int(0, nest_.hero->shape().type), shape_.columns.lanes());
    for (int64_t i = 0; i < shape_.rows.each * shape_.columns.vectors(); ++i) {
      sums_.push_back(code_.Variable(zero));
    }
    nest_.threads.group().WithTemporaries([&] { Multiply(); });
    nest_.emitter.For(0, shape_.rows.each, [&](const Index& row) { StoreFirstRow(row); });
  }

 private:
  // With two halves, one barrier a slab keeps writers away from readers.
  void Multiply() {
    Slabs lhs(nest_, team_, FactorOf(*nest_.hero, 0, fastest_row_axis_), shape_.rows, shape_.depth,
              batch_, first_row_);
    Slabs rhs(nest_, team_, FactorOf(*nest_.hero, 1, fastest_row_axis_), shape_.columns,
              shape_.depth, batch_, first_column_);
    const int64_t count = CeilDiv(sizes_.k, shape_.depth);
    lhs.Fetch(0);
    rhs.Fetch(0);
    nest_.emitter.For(0, count, [&](const Index& slab) {
      const Index half = math_.DivMod(slab, 2).second;
      lhs.Publish(half);
      rhs.Publish(half);
      code_.Barrier();
      const Index next = math_.Clamp(slab + 1, {0, count - 1});
      lhs.Fetch(next);
      rhs.Fetch(next);
      for (int64_t step = 0; step < shape_.depth; ++step) {
        const Regs rows = lhs.Read(half, step, thread_.first);
        AddOuterProduct(rows, rhs.Read(half, step, thread_.second));
      }
    });
  }

  void AddOuterProduct(const Regs& rows, const Regs& columns) {
    auto sum = sums_.begin();
    for (const Reg vector : rows) {
      for (int lane = 0; lane < vector.lanes; ++lane) {
        const Reg a = code_.Lanes(vector, lane, 1);
        for (const Reg b : columns) {
          const bool fuses = IsFloat(a.type) && nest_.emitter.target.has_fast_fma;
          code_.Set(*sum, fuses ? Fma(a, b, code_.Get(*sum)) : code_.Get(*sum) + a * b);
          ++sum;
        }
      }
    }
  }

  // Then moves the other rows up, so that one copy of the epilogue serves them all.
  void StoreFirstRow(const Index& number) {
    const std::pair<Index, Index> place = math_.DivMod(number, shape_.rows.lanes());
    const Index row = first_row_ + shape_.rows.Start(thread_.first, place.first) + place.second;
    const int64_t vectors = shape_.columns.vectors();
    code_.If(team_.is_active & math_.IsWithin(row, {0, sizes_.m - 1}), [&] {
      for (int64_t v = 0; v < vectors; ++v) {
        StoreVector(math_.Clamp(row, {0, sizes_.m - 1}),
                    first_column_ + shape_.columns.Start(thread_.second, v), code_.Get(sums_[v]));
      }
    });
    for (size_t i = vectors; i < sums_.size(); ++i)
      code_.Set(sums_[i - vectors], code_.Get(sums_[i]));
  }

  void StoreVector(const Index& row, const Index& start, Reg sums) {
    const int lanes = sizes_.n % sums.lanes == 0 ? sums.lanes : 1;
    for (int lane = 0; lane < sums.lanes; lane += lanes) {
      const Index vector = math_.DivMod(start + lane, lanes).first;
      const Range vectors = {0, sizes_.n / lanes - 1};
      code_.If(math_.IsWithin(vector, vectors), [&] {
        Matrices(nest_, /*transposed=*/false, fastest_row_axis_)
            .StoreResult(batch_, row, math_.Clamp(vector, vectors) * lanes + math_.Lane(lanes),
                         code_.Lanes(sums, lane, lanes));
      });
    }
  }

  Nest& nest_;
  Code& code_;
  IndexMath& math_;
  const Team& team_;
  const ProductSizes sizes_;
  const BlockShape shape_;
  const int fastest_row_axis_;
  const Index batch_;
  const Index first_row_;
  const Index first_column_;
  const std::pair<Index, Index> thread_;  // Along the rows, and along the columns.
  Regs sums_;                             // By row, then by vector.
};

}  // namespace

void EmitTiledProduct(Nest& nest) {
  const ProductSizes sizes = ProductSizesOf(*nest.hero);
  const BlockShape shape = ChooseBlockShape(sizes, nest.hero->shape().type, nest.emitter.target);
  const Dims blocks = {sizes.batch, CeilDiv(sizes.m, shape.rows.block()),
                       CeilDiv(sizes.n, shape.columns.block())};
  nest.threads.ForEachItem(
      Product(blocks), nest.threads.max_width(), [&](const Index& block, const Team& team) {
        BlockProduct(nest, team, shape, nest.emitter.math.Unflatten(block, blocks)).Emit();
      });
}

}  // namespace tenon::gpu
