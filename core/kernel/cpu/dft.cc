// Stockham's FFT. Each lane of a vector belongs to a transform of its own, so the passes need no
// shuffles; transforms along the last axis are transposed on the way in and out.
#include <algorithm>

#include "core/kernel/cpu/nest.h"
#include "core/kernel/emit/stockham.h"

namespace tenon::cpu {
namespace {

// The transforms of one vector's lanes.
class Transforms {
 public:
  Transforms(Nest& nest, int lanes)
      : nest_(nest),
        emitter_(nest.emitter),
        op_(*nest.hero),
        type_(op_.shape().type),
        length_(op_.shape().dims[1]),
        lanes_(lanes),
        current_(emitter_.Scratch(type_, 2 * length_ * lanes)),
        next_(emitter_.Scratch(type_, 2 * length_ * lanes)) {}

  // `outer` or `inner` holds the lanes.
  void EmitDirect(const Index& outer, const Index& inner) {
    emitter_.For(0, length_, [&](const Index& i) {
      for (int part = 0; part < 2; ++part) {
        Put(current_, i, part, nest_.evaluator.At(op_.operands[part], {outer, i, inner}));
      }
    });
    RunPasses();
    emitter_.For(0, length_, [&](const Index& i) {
      nest_.StoreResults({outer, i, inner}, {Get(i, 0), Get(i, 1)});
    });
  }

  // The lanes are the rows from `first_row` on.
  void EmitTransposed(const Index& first_row) {
    const VectorLoop squares{length_, lanes_, /*may_repeat=*/true};
    const Index lane = emitter_.math.Lane(lanes_);
    squares.Run(emitter_, [&](const Index& first, int) {
      for (int part = 0; part < 2; ++part) {
        const Regs columns = Transposed([&](int row) {
          return nest_.evaluator.At(op_.operands[part], {first_row + row, first + lane, 0});
        });
        for (int i = 0; i < lanes_; ++i) Put(current_, first + i, part, columns[i]);
      }
    });
    RunPasses();
    squares.Run(emitter_, [&](const Index& first, int) {
      for (int part = 0; part < 2; ++part) {
        const Regs rows = Transposed([&](int i) { return Get(first + i, part); });
        for (int row = 0; row < lanes_; ++row) {
          emitter_.Store(nest_.results[part], type_, (first_row + row) * length_ + first + lane,
                         rows[row]);
        }
      }
    });
  }

 private:
  Regs Transposed(const std::function<Reg(int)>& vector) {
    Regs square;
    for (int i = 0; i < lanes_; ++i) square.push_back(emitter_.code.Widen(vector(i), lanes_));
    return TransposeSquare(square);
  }

  Index Position(const Index& i, int part) {
    return (i * 2 + part) * lanes_ + emitter_.math.Lane(lanes_);
  }
  Reg Get(const Index& i, int part) {
    return emitter_.LoadInOrder(current_, type_, Position(i, part));
  }
  void Put(const Memory& memory, const Index& i, int part, Reg value) {
    emitter_.Store(memory, type_, Position(i, part), value);
  }

  void RunPasses() {
    for (const StockhamPass& pass : StockhamPasses(op_)) {
      emitter_.For(0, pass.frequencies, [&](const Index& frequency) {
        emitter_.For(0, pass.count, [&](const Index& k) {
          pass.EmitButterfly(
              nest_, frequency, k, [&](const Index& i, int part) { return Get(i, part); },
              [&](const Index& i, int part, Reg value) { Put(next_, i, part, value); });
        });
      });
      std::swap(current_, next_);
    }
  }

  Nest& nest_;
  Emitter& emitter_;
  const Op& op_;
  const ElementType type_;
  const int64_t length_;
  const int lanes_;
  Memory current_;
  Memory next_;
};

}  // namespace

int64_t EmitStockham(Nest& nest) {
  const Dims& dims = nest.hero->shape().dims;
  const int lanes = nest.NativeLanes();
  const LoopOptions options = {.max_tasks = nest.max_tasks, .may_repeat = true};
  const int axis = dims[2] == 1 ? 0 : 1;
  const Dims batch = {dims[0], dims[2]};
  const VectorAxes axes = {axis, axis + 1, static_cast<int>(std::min<int64_t>(lanes, batch[axis]))};
  return ForEachIndex(nest.emitter, batch, axes, options, [&](const Indices& indices, int used) {
    Transforms transforms(nest, used);
    if (axis == 0 && used == lanes && lanes > 1 && dims[1] >= lanes) {
      transforms.EmitTransposed(indices[0] - nest.emitter.math.Lane(lanes));
    } else {
      transforms.EmitDirect(indices[0], indices[1]);
    }
  });
}

}  // namespace tenon::cpu
