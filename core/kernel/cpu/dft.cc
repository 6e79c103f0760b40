// FFTs in scratch. Each lane of a vector belongs to a transform of its own, so the passes need no
// shuffles. Where a transform's own points are the neighbours in memory, squares of them are
// transposed on the way in or out.
#include "core/ir/ops/dft.h"

#include <algorithm>

#include "core/kernel/cpu/dft_passes.h"
#include "core/kernel/cpu/nest.h"
#include "core/kernel/emit/butterfly.h"

namespace tenon::cpu {
namespace {

enum Axis : uint8_t { kOuter, kPoints, kInner };
using Operand = DftView::Operand;
using enum DftView::Operand;

// About what it takes to transpose both parts of a vector.
constexpr double kTransposeInstructions = 6;

// Points that lie far apart are fetched much faster a few cache lines at a time. So a task may
// take up to this many neighbouring vectors of transforms together.
constexpr int64_t kMaxBundle = 4;
// Fewer bundles would be shared unevenly, or repeat much of the work in their last one.
constexpr int64_t kMinBundles = 8;

int64_t BundleSize(const Op& op, int lanes, const Target& target) {
  const Dims& dims = op.operands[kReal].dims();
  if (DftView(op).convolves || op.shape().bytes() <= target.cache_bytes) return 1;
  const int64_t bytes = 2 * dims[kPoints] * lanes * ByteSize(op.shape().type);
  int64_t size = kMaxBundle;
  while (size > 1 &&
         (2 * size * bytes > target.cache_bytes || size * lanes * kMinBundles > dims[kInner])) {
    size /= 2;
  }
  return size;
}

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
        dft_(op_),
        type_(op_.shape().type),
        dims_(op_.operands[kReal].dims()),
        length_(op_.operands[kRoots].dims()[0]),
        lanes_(nest.NativeLanes()),
        lane_axis_(dims_[kInner] >= std::min<int64_t>(lanes_, dims_[kOuter]) ? kInner : kOuter),
        used_lanes_(static_cast<int>(std::min<int64_t>(lanes_, dims_[lane_axis_]))),
        bundle_(BundleSize(op_, lanes_, emitter_.target)),
        passes_(nest, lanes_),
        points_(emitter_.Scratch(type_, bundle_ * RoomForPoints())),
        filtered_(dft_.convolves ? emitter_.Scratch(type_, RoomForPoints()) : Memory{}) {}

  int64_t Emit() {
    const int axis = lane_axis_ == kOuter ? 0 : 1;
    const auto width = static_cast<int>(bundle_ * used_lanes_);
    const auto emit_bundle = [&](Indices batch, int) {
      batch[axis] = batch[axis] - math_.Lane(width);
      bundle_origin_ = {batch[0], 0, batch[1]};
      Read();
      ForEachVector([&] {
        if (dft_.is_of_real && dft_.is_inverse) MixSpectrum();
        dft_.convolves ? Convolve() : passes_.Run(points_);
      });
      Write();
    };
    return ForEachIndex(emitter_, {dims_[kOuter], dims_[kInner]}, {axis, axis + 1, width},
                        {.max_tasks = nest_.max_tasks, .may_repeat = true}, emit_bundle);
  }

 private:
  // A real signal's spectrum has one more.
  int64_t RoomForPoints() const { return 2 * (length_ + 1) * lanes_; }

  // Runs `body` with origin_ and points_ set for each vector of the bundle.
  void ForEachVector(const std::function<void()>& body) {
    emitter_.For(0, bundle_, [&](const Index& vector) {
      origin_ = bundle_origin_;
      origin_[lane_axis_] = origin_[lane_axis_] + vector * lanes_ + math_.Lane(used_lanes_);
      points_.offset = vector * RoomForPoints();
      body();
    });
  }

  void ForEachPoint(const Dims& dims, const std::function<void(const Index& point)>& body) {
    emitter_.For(0, dims[kPoints],
                 [&](const Index& point) { ForEachVector([&] { body(point); }); });
  }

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
  Complex Entry(Value table, const Index& row) {
    return {nest_.evaluator.At(table, {row, 0}), nest_.evaluator.At(table, {row, 1})};
  }
  Complex Entry(Operand table, const Index& row) { return Entry(op_.operands[table], row); }
  Complex Mixer(const Index& frequency) { return Entry(op_.operands.back(), frequency); }

  // The indices of a point in all the transforms, and in one of them.
  Indices InAll(const Index& point) const { return {origin_[kOuter], point, origin_[kInner]}; }
  Indices InOne(const Index& transform, const Index& point) {
    Indices at = InAll(point);
    at[lane_axis_] = at[lane_axis_] - math_.Lane(used_lanes_) + transform;
    return at;
  }

  void ForEachRun(const Dims& dims, int points,
                  const std::function<void(const Index& first)>& body) {
    ForEachVector([&] {
      VectorLoop{dims[kPoints], points, /*may_repeat=*/true}.Run(
          emitter_, [&](const Index& first, int) { body(first); });
    });
  }

  // Whether squares can hold the parts of each point side by side, as complex arrays do.
  bool HasInterleavedSquares(const Dims& dims) const {
    return lanes_ > 1 && used_lanes_ == lanes_ && 2 * dims[kPoints] >= lanes_;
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
    if (HasInterleavedSquares(dims_) && ReadInterleavedSquares()) return;
    const bool reads_squares =
        lanes_ > 1 && dims_[kPoints] >= lanes_ &&
        ReadingCost(nest_, kPoints, lanes_) + kTransposeInstructions <
            ReadingCost(nest_, lane_axis_, used_lanes_) * lanes_ / used_lanes_;
    if (reads_squares) return ReadSquares();
    ForEachPoint(dims_, [&](const Index& point) { Put(points_, point, OperandsAt(InAll(point))); });
  }

  // Transposing these also separates the parts. Emits nothing if the operands lie otherwise.
  bool ReadInterleavedSquares() {
    bool is_located = true;
    ForEachRun(dims_, lanes_ / 2, [&](const Index& first) {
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
    ForEachRun(dims_, lanes_, [&](const Index& first) {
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

  // It ignores the imaginary parts at both ends, which a real signal's spectrum cannot have.
  void MixSpectrum() {
    for (const int64_t end : {int64_t{0}, dft_.points}) {
      PutVector(points_, 2 * end + 1, emitter_.code.Number(type_, 0));
    }
    emitter_.For(0, dft_.points / 2 + 1, [&](const Index& low) {
      const Index high = Index(dft_.points) - low;
      const Complex at_low = Get(points_, low);
      const Complex at_high = Get(points_, high);
      Put(points_, low, MixWithImage(at_low, at_high, Mixer(low)));
      Put(points_, high, MixWithImage(at_high, at_low, Mixer(high)));
    });
  }

  // Bluestein's method, but for the last product with the chirp.
  void Convolve() {
    emitter_.For(0, dft_.points, [&](const Index& point) {
      Put(points_, point, Get(points_, point) * Entry(kChirp, point));
    });
    const Reg zero = emitter_.code.Number(type_, 0);
    emitter_.For(dft_.points, length_,
                 [&](const Index& point) { Put(points_, point, {zero, zero}); });
    passes_.Run(points_);
    emitter_.For(0, length_, [&](const Index& frequency) {
      Put(filtered_, frequency,
          Get(points_, passes_.PlaceOf(frequency)) * Entry(kFilter, frequency));
    });
    passes_.Run(filtered_);
  }

  // For a frequency up to `period`, which stands for 0.
  Index Wrapped(const Index& frequency, int64_t period) {
    const Reg number = math_.ToReg(frequency);
    const Reg is_period = Eq(number, static_cast<double>(period));
    return math_.Variable(Select(is_period, ConstantLike(number, 0), number), {0, period - 1});
  }
  Index Opposite(const Index& frequency, int64_t period) {
    return Wrapped(Index(period) - frequency, period);
  }

  // Up to scale, an inverse transform is the forward one at the opposite frequency.
  Complex Spectrum(const Index& frequency) {
    if (!dft_.convolves) return Get(points_, passes_.PlaceOf(frequency));
    return Get(filtered_, passes_.PlaceOf(Opposite(frequency, length_))) * Entry(kChirp, frequency);
  }

  Complex ResultAt(const Index& point) {
    const int64_t period = dft_.points;
    if (dft_.is_inverse) {
      const double scale = (dft_.is_of_real ? 0.5 : 1) / static_cast<double>(period);
      return Spectrum(Opposite(point, period)) * scale;
    }
    if (!dft_.is_of_real) return Spectrum(point);
    const Complex here = Spectrum(Wrapped(point, period));
    return MixWithImage(here, Spectrum(Opposite(point, period)), Mixer(point)) * 0.5;
  }

  void Write() {
    const Dims& dims = dft_.result_dims;
    const bool is_interleaved = op_.result_count() == 1;
    if (is_interleaved && HasInterleavedSquares(dims) && dims[kInner] == 1) return WriteSquares();
    ForEachPoint(dims, [&](const Index& point) {
      const Complex value = ResultAt(point);
      const Regs parts = {emitter_.code.Lanes(value.re, 0, used_lanes_),
                          emitter_.code.Lanes(value.im, 0, used_lanes_)};
      if (!is_interleaved) return nest_.StoreResults(InAll(point), parts);
      StoreInterleaved(emitter_, nest_.results[0], type_, math_.Flatten(InAll(point), dims),
                       parts[0], parts[1]);
    });
  }

  void WriteSquares() {
    ForEachRun(dft_.result_dims, lanes_ / 2, [&](const Index& first) {
      Regs square;
      for (int i = 0; i < lanes_ / 2; ++i) {
        const Complex value = ResultAt(first + i);
        square.insert(square.end(), {value.re, value.im});
      }
      square = TransposeSquare(square);
      for (int row = 0; row < lanes_; ++row) {
        const Index start = math_.Flatten(InOne(row, first), dft_.result_dims) * 2;
        emitter_.Store(nest_.results[0], type_, start + math_.Lane(lanes_), square[row]);
      }
    });
  }

  Nest& nest_;
  Emitter& emitter_;
  IndexMath& math_;
  const Op& op_;
  const DftView dft_;
  const ElementType type_;
  const Dims& dims_;
  const int64_t length_;  // Of the passes.
  const int lanes_;
  const Axis lane_axis_;
  const int used_lanes_;
  const int64_t bundle_;
  const DftPasses passes_;
  Memory points_;
  const Memory filtered_;
  Indices bundle_origin_;
  Indices origin_;  // Of the current vector of transforms, with its lanes.
};

}  // namespace

int64_t EmitStockham(Nest& nest) { return Transforms(nest).Emit(); }

}  // namespace tenon::cpu
