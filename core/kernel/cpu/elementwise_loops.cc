#include "core/kernel/cpu/elementwise_loops.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/ir/fusion.h"
#include "core/kernel/emit/elementwise.h"

namespace tenon::cpu {
namespace {

// With fewer rows or columns than this, shuffles of whole vectors do better than squares.
constexpr int64_t kLeastSide = 4;

// The axes from `first` up to `middle` are merged into the rows of a matrix, and those from
// `columns` on into its columns.
struct Matrix {
  int first;
  int middle;
  int columns;
};

// For operands that are contiguous along the rows of such a matrix: computes a tile in vectors down
// its columns, then transposes it in registers. Tiles at the edges step back to be whole.
class TransposedTiles {
 public:
  TransposedTiles(Nest& nest, const Elements& elements, Matrix matrix)
      : nest_(nest),
        emitter_(nest.emitter),
        elements_(elements),
        dims_(nest.Inner(elements.dims)),
        matrix_(matrix),
        rows_(ExtentOf(dims_, {matrix.first, matrix.middle})),
        columns_(ExtentOf(dims_, {matrix.columns, static_cast<int>(dims_.size())})),
        side_(static_cast<int>(std::bit_floor<uint64_t>(
            std::min<int64_t>({nest.NativeLanes(), rows_, std::max(columns_, kLeastSide)})))),
        width_(static_cast<int>(std::min<int64_t>(side_, columns_))),
        // Two registers use the whole of each cache line that is read.
        height_(static_cast<int>(std::bit_floor<uint64_t>(
            std::min<int64_t>({2 * int64_t{nest.NativeLanes()}, rows_, TENON_MAX_LANES})))) {}

  int64_t Emit() {
    for (const ElementType type : elements_.types) {
      tiles_.push_back(emitter_.Scratch(type, int64_t{width_} * height_));
    }
    Dims counts(dims_.begin(), dims_.begin() + matrix_.first);
    counts.push_back(CeilDiv(rows_, height_));
    counts.insert(counts.end(), dims_.begin() + matrix_.middle, dims_.begin() + matrix_.columns);
    counts.push_back(CeilDiv(columns_, width_));
    return ForEachIndex(emitter_, counts, {}, {.max_tasks = nest_.max_tasks},
                        [&](Indices corner, int) {
                          corner[matrix_.first] = Start(corner[matrix_.first], height_, rows_);
                          corner.back() = Start(corner.back(), width_, columns_);
                          columns_ < kLeastSide ? Interleave(corner) : Transpose(corner);
                        });
  }

 private:
  // Whether unrolling repays its compile time.
  bool IsLarge() const { return Product(dims_) >= 1 << 17; }

  Index Start(const Index& tile, int size, int64_t extent) {
    const int64_t unit = std::gcd<int64_t>(size, extent);
    return emitter_.math.Clamp(tile * (size / unit), {0, (extent - size) / unit}) * unit;
  }

  Indices Moved(const Indices& corner, const Index& down, const Index& across) const {
    const std::span dims(dims_);
    const auto row = corner.begin() + matrix_.first;
    const Indices of_row =
        emitter_.math.Unflatten(*row + down, dims.first(matrix_.middle).subspan(matrix_.first));
    const Indices of_column =
        emitter_.math.Unflatten(corner.back() + across, dims.subspan(matrix_.columns));
    return nest_.Whole(Join(Join(Indices(corner.begin(), row), of_row),
                            Join(Indices(row + 1, corner.end() - 1), of_column)));
  }

  void Transpose(const Indices& corner) {
    const Index down = emitter_.math.Lane(height_);
    emitter_.Repeat(side_, IsLarge() && nest_.region.ops.size() <= 4, [&](const Index& column) {
      const Regs values = elements_.compute(nest_, Moved(corner, down, column));
      for (size_t i = 0; i < values.size(); ++i) {
        emitter_.Store(tiles_[i], elements_.types[i], column * height_ + down, values[i]);
      }
    });
    emitter_.Repeat(height_ / side_, IsLarge() && height_ <= 2 * side_,
                    [&](const Index& number) { StoreSquare(corner, number * side_); });
  }

  void StoreSquare(const Indices& corner, const Index& first) {
    const Index lane = emitter_.math.Lane(side_);
    std::vector<Regs> rows(side_);
    for (size_t i = 0; i < tiles_.size(); ++i) {
      const ElementType type = elements_.types[i];
      Regs square;
      for (int column = 0; column < side_; ++column) {
        square.push_back(
            emitter_.LoadInOrder(tiles_[i], StorageType(type), column * height_ + first + lane));
      }
      square = TransposeSquare(square);
      for (int row = 0; row < side_; ++row) rows[row].push_back(square[row]);
    }
    for (int row = 0; row < side_; ++row)
      elements_.store(nest_, Moved(corner, first + row, lane), rows[row]);
  }

  // The rows of so few columns follow one another, and each vector of results takes several.
  void Interleave(const Indices& corner) {
    IndexMath& math = emitter_.math;
    std::vector<Regs> columns;
    for (int column = 0; column < width_; ++column)
      columns.push_back(elements_.compute(nest_, Moved(corner, math.Lane(height_), column)));
    for (int first = 0; first < width_ * height_; first += height_) {
      Regs values;
      for (size_t i = 0; i < elements_.types.size(); ++i) {
        Reg merged;
        for (int column = 0; column < width_; ++column) {
          const Reg own =
              emitter_.code.Widen(ToStorage(columns[column][i], elements_.types[i]), height_);
          merged = emitter_.code.Shuffle(merged ? merged : own, own, Picks(first, column));
        }
        values.push_back(merged);
      }
      const auto [down, across] = math.DivMod(math.Lane(height_) + first, width_);
      elements_.store(nest_, Moved(corner, down, across), values);
    }
  }

  // Puts a column's elements into their places among those from `first` on.
  std::vector<int32_t> Picks(int first, int column) const {
    std::vector<int32_t> picks(height_);
    for (int lane = 0; lane < height_; ++lane) {
      picks[lane] = (first + lane) % width_ == column ? height_ + (first + lane) / width_ : lane;
    }
    return picks;
  }

  Nest& nest_;
  Emitter& emitter_;
  const Elements& elements_;
  const Dims dims_;
  const Matrix matrix_;
  const int64_t rows_;
  const int64_t columns_;
  const int side_;
  const int width_;
  const int height_;
  std::vector<Memory> tiles_;  // For each result, as [column][row].
};

// For each axis, the smallest matrices that fill vectors and whose rows end in it.
std::vector<Matrix> MatricesOf(const Dims& dims, int lanes) {
  const int rank = static_cast<int>(dims.size());
  std::vector<Matrix> matrices;
  for (int middle = 1; middle < rank; ++middle) {
    int columns = rank - 1;
    while (columns > middle && ExtentOf(dims, {columns, rank}) < lanes) --columns;
    if (dims[middle - 1] == 1 || ExtentOf(dims, {columns, rank}) == 1) continue;
    int first = middle - 1;
    if (dims[first] >= kLeastSide) matrices.push_back({first, middle, columns});
    while (first > 0 && ExtentOf(dims, {first, middle}) < lanes) --first;
    if (first < middle - 1 && ExtentOf(dims, {first, middle}) >= lanes) {
      matrices.push_back({first, middle, columns});
    }
  }
  return matrices;
}

}  // namespace

int64_t EmitElements(Nest& nest, const Elements& elements) {
  const Dims dims = nest.Inner(elements.dims);
  std::vector<Candidate> candidates =
      LoopCandidates(nest, elements.dims, [&](Nest& each, const Indices& at) {
        Regs values = elements.compute(each, at);
        for (size_t i = 0; i < values.size(); ++i)
          values[i] = ToStorage(values[i], elements.types[i]);
        elements.store(each, at, values);
      });
  if (nest.NativeLanes() >= kLeastSide && !nest.is_brief && !nest.overwrites_operand) {
    for (const Matrix matrix : MatricesOf(dims, nest.NativeLanes())) {
      const auto tiles = [&, matrix](Nest& each) {
        return TransposedTiles(each, elements, matrix).Emit();
      };
      candidates.push_back(
          {tiles, /*fills_vectors=*/dims[matrix.middle - 1] >= nest.NativeLanes()});
    }
  }
  return EmitCheapest(nest, candidates);
}

int64_t EmitElementwiseLoops(Nest& nest) {
  Elements elements = {DomainOf(nest.region)};
  for (const Value result : nest.region.results) elements.types.push_back(result.type());
  elements.compute = [](Nest& each, const Indices& at) { return each.ComputeResults(at); };
  elements.store = [&](Nest& each, const Indices& at, const Regs& values) {
    const Index position = each.emitter.math.Flatten(at, elements.dims);
    for (size_t i = 0; i < values.size(); ++i)
      each.emitter.Store(each.results[i], values[i].type, position, values[i]);
  };
  return EmitElements(nest, elements);
}

}  // namespace tenon::cpu
