// FFTs in scratch. Each lane of a vector belongs to a transform of its own, so the passes need no
// shuffles. Where a transform's own points are the neighbours in memory, squares of them are
// transposed on the way in or out.
#include <algorithm>

#include "core/kernel/cpu/dft_passes.h"
#include "core/kernel/cpu/nest.h"
#include "core/kernel/emit/butterfly.h"

namespace tenon::cpu {
namespace {

enum Axis : uint8_t { kOuter, kPoints, kInner };
enum Operand : uint8_t { kReal, kImaginary, kRoots, kChirp, kFilter };

// About what it takes to transpose both parts of a vector.
constexpr double kTransposeInstructions = 6;

// What it takes to compute a vector of the operands along `axis`.
double ReadingCost(const Nest& nest, Axis axis, int lanes) {
  const auto read = [&](Nest& trial) {
    Emitter& emitter = trial.emitter;
    const Dims& dims = trial.hero->operands[kReal].dims();
    Indices at;
    for (const Axis each : {kOuter, kPoints, kInner}) {
      const int used = each == axis ? lanes : 1;
      at.push_back(emitter.math.Variable(emitter.code.Argument(each), {0, dims[each] - used}) +
                   emitter.math.Lane(used));
    }
    for (const Operand part : {kReal, kImaginary}) {
      emitter.Store(trial.results[0], trial.hero->shape().type, emitter.math.Lane(lanes),
                    trial.evaluator.At(trial.hero->operands[part], at));
    }
  };
  return EmitTrial(nest, read).instructions;
}

class Transforms {
 public:
  explicit Transforms(Nest& nest)
      : nest_(nest),
        emitter_(nest.emitter),
        math_(emitter_.math),
        op_(*nest.hero),
        type_(op_.shape().type),
        dims_(op_.operands[kReal].dims()),
        length_(op_.operands[kRoots].dims()[0]),
        lanes_(nest.NativeLanes()),
        lane_axis_(dims_[kInner] >= std::min<int64_t>(lanes_, dims_[kOuter]) ? kInner : kOuter),
        used_lanes_(static_cast<int>(std::min<int64_t>(lanes_, dims_[lane_axis_]))),
        passes_(nest, lanes_),
        points_(emitter_.Scratch(type_, 2 * length_ * lanes_)),
        filtered_(Convolves() ? emitter_.Scratch(type_, 2 * length_ * lanes_) : Memory{}) {}

  int64_t Emit() {
    const int axis = lane_axis_ == kOuter ? 0 : 1;
    return ForEachIndex(emitter_, {dims_[kOuter], dims_[kInner]}, {axis, axis + 1, used_lanes_},
                        {.max_tasks = nest_.max_tasks, .may_repeat = true},
                        [&](const Indices& batch, int) {
                          origin_ = {batch[0], 0, batch[1]};
                          Read();
                          Convolves() ? Convolve() : passes_.Run(points_);
                          Write();
                        });
  }

 private:
  bool Convolves() const { return op_.operands.size() > kChirp; }

  // In scratch, each point is two vectors.
  Reg GetVector(const Memory& memory, const Index& number) {
    return emitter_.LoadInOrder(memory, type_, number * lanes_ + math_.Lane(lanes_));
  }
  void PutVector(const Memory& memory, const Index& number, Reg value) {
    emitter_.Store(memory, type_, number * lanes_ + math_.Lane(lanes_),
                   value.lanes == 1 ? value : PadLanes(value, lanes_));
  }
  Complex Get(const Memory& memory, const Index& point) {
    return {GetVector(memory, point * 2), GetVector(memory, point * 2 + 1)};
  }
  void Put(const Memory& memory, const Index& point, Complex value) {
    PutVector(memory, point * 2, value.re);
    PutVector(memory, point * 2 + 1, value.im);
  }

  Complex OperandsAt(const Indices& at) {
    return {nest_.evaluator.At(op_.operands[kReal], at),
            nest_.evaluator.At(op_.operands[kImaginary], at)};
  }
  Complex Entry(Operand table, const Index& row) {
    return {nest_.evaluator.At(op_.operands[table], {row, 0}),
            nest_.evaluator.At(op_.operands[table], {row, 1})};
  }

  // The indices of a point in all the transforms, and in one of them.
  Indices InAll(const Index& point) const { return {origin_[kOuter], point, origin_[kInner]}; }
  Indices InOne(const Index& transform, const Index& point) {
    Indices at = InAll(point);
    at[lane_axis_] = at[lane_axis_] - math_.Lane(used_lanes_) + transform;
    return at;
  }

  void ForEachRun(int points, const std::function<void(const Index& first)>& body) {
    VectorLoop{dims_[kPoints], points, /*may_repeat=*/true}.Run(
        emitter_, [&](const Index& first, int) { body(first); });
  }

  // Whether squares can hold the parts of each point side by side, as complex arrays do.
  bool HasInterleavedSquares() const {
    return lanes_ > 1 && used_lanes_ == lanes_ && 2 * dims_[kPoints] >= lanes_;
  }

  // Where a run of points lies, if the operands are the parts of an array with just that layout.
  std::optional<Memory> LocateInterleaved(const Index& transform, const Index& first) {
    const Index lane = math_.Lane(lanes_ / 2);
    const Indices at = InOne(transform, first + lane);
    const auto re = nest_.evaluator.Locate(op_.operands[kReal], at);
    const auto im = nest_.evaluator.Locate(op_.operands[kImaginary], at);
    if (!re || !im || re->handle.id != im->handle.id || im->offset != re->offset + 1) return {};
    const Index start = re->offset - lane * 2;
    return math_.LanesOf(start) == 1 ? std::optional(Memory{re->handle, start}) : std::nullopt;
  }

  void Read() {
    if (HasInterleavedSquares() && ReadInterleavedSquares()) return;
    const bool reads_squares =
        lanes_ > 1 && dims_[kPoints] >= lanes_ &&
        ReadingCost(nest_, kPoints, lanes_) + kTransposeInstructions <
            ReadingCost(nest_, lane_axis_, used_lanes_) * lanes_ / used_lanes_;
    if (reads_squares) return ReadSquares();
    emitter_.For(0, dims_[kPoints],
                 [&](const Index& point) { Put(points_, point, OperandsAt(InAll(point))); });
  }

  // Transposing these also separates the parts. Emits nothing if the operands lie otherwise.
  bool ReadInterleavedSquares() {
    bool is_located = true;
    ForEachRun(lanes_ / 2, [&](const Index& first) {
      Regs square;
      for (int row = 0; row < lanes_ && is_located; ++row) {
        const std::optional<Memory> run = LocateInterleaved(row, first);
        is_located = run.has_value();
        if (run) square.push_back(emitter_.Load(*run, type_, math_.Lane(lanes_)));
      }
      if (!is_located) return;
      square = TransposeSquare(square);
      for (int i = 0; i < lanes_; ++i) PutVector(points_, first * 2 + i, square[i]);
    });
    return is_located;
  }

  // The rows wait in scratch, so that the operands are emitted only once.
  void ReadSquares() {
    const Memory rows = emitter_.Scratch(type_, 2 * lanes_ * lanes_);
    ForEachRun(lanes_, [&](const Index& first) {
      emitter_.For(0, used_lanes_, [&](const Index& row) {
        Put(rows, row, OperandsAt(InOne(row, first + math_.Lane(lanes_))));
      });
      emitter_.For(0, 2, [&](const Index& part) {
        Regs square;
        for (int row = 0; row < lanes_; ++row) {
          square.push_back(GetVector(rows, part + 2 * std::min(row, used_lanes_ - 1)));
        }
        square = TransposeSquare(square);
        for (int i = 0; i < lanes_; ++i) PutVector(points_, (first + i) * 2 + part, square[i]);
      });
    });
  }

  // Bluestein's method, but for the last product with the chirp.
  void Convolve() {
    emitter_.For(0, dims_[kPoints], [&](const Index& point) {
      Put(points_, point, Get(points_, point) * Entry(kChirp, point));
    });
    const Reg zero = emitter_.code.Number(type_, 0);
    emitter_.For(dims_[kPoints], length_,
                 [&](const Index& point) { Put(points_, point, {zero, zero}); });
    passes_.Run(points_);
    emitter_.For(0, length_, [&](const Index& frequency) {
      Put(filtered_, frequency,
          Get(points_, passes_.PlaceOf(frequency)) * Entry(kFilter, frequency));
    });
    passes_.Run(filtered_);
  }

  // Up to scale, an inverse transform is the forward one at the opposite frequency.
  Index Opposite(const Index& frequency, int64_t length) {
    const Reg number = math_.ToReg(frequency);
    const Reg opposite = Select(Eq(number, 0), number, static_cast<double>(length) - number);
    return math_.Variable(opposite, {0, length - 1});
  }

  Complex ResultAt(const Index& point) {
    const bool is_inverse = op_.attrs.Bool(Attr::kReverse);
    const Index frequency = is_inverse ? Opposite(point, dims_[kPoints]) : point;
    const Complex value = Convolves()
                              ? Get(filtered_, passes_.PlaceOf(Opposite(frequency, length_))) *
                                    Entry(kChirp, frequency)
                              : Get(points_, passes_.PlaceOf(frequency));
    return is_inverse ? value * (1 / static_cast<double>(dims_[kPoints])) : value;
  }

  void Write() {
    const bool is_interleaved = op_.result_count() == 1;
    if (is_interleaved && HasInterleavedSquares() && dims_[kInner] == 1) return WriteSquares();
    emitter_.For(0, dims_[kPoints], [&](const Index& point) {
      const Complex value = ResultAt(point);
      const Regs parts = {emitter_.code.Lanes(value.re, 0, used_lanes_),
                          emitter_.code.Lanes(value.im, 0, used_lanes_)};
      if (!is_interleaved) return nest_.StoreResults(InAll(point), parts);
      StoreInterleaved(emitter_, nest_.results[0], type_, math_.Flatten(InAll(point), dims_),
                       parts[0], parts[1]);
    });
  }

  void WriteSquares() {
    ForEachRun(lanes_ / 2, [&](const Index& first) {
      Regs square;
      for (int i = 0; i < lanes_ / 2; ++i) {
        const Complex value = ResultAt(first + i);
        square.insert(square.end(), {value.re, value.im});
      }
      square = TransposeSquare(square);
      for (int row = 0; row < lanes_; ++row) {
        const Index start = math_.Flatten(InOne(row, first), dims_) * 2;
        emitter_.Store(nest_.results[0], type_, start + math_.Lane(lanes_), square[row]);
      }
    });
  }

  Nest& nest_;
  Emitter& emitter_;
  IndexMath& math_;
  const Op& op_;
  const ElementType type_;
  const Dims& dims_;
  const int64_t length_;  // Of the passes.
  const int lanes_;
  const Axis lane_axis_;
  const int used_lanes_;
  const DftPasses passes_;
  const Memory points_;
  const Memory filtered_;
  Indices origin_;  // Of the current transforms, with their lanes.
};

}  // namespace

int64_t EmitStockham(Nest& nest) { return Transforms(nest).Emit(); }

}  // namespace tenon::cpu
