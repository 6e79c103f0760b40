#include "core/kernel/cpu/loops.h"

#include <algorithm>
#include <numeric>

#include "core/kernel/ir/reg_ops.h"

namespace tenon::cpu {
namespace {

// Of a step among those that cover `extent`, of which the last steps back. It stays a multiple of
// what it can, so that divisions of indices stay simple.
Index StartOfStep(IndexMath& math, const Index& step, int64_t size, int64_t extent) {
  const int64_t unit = std::gcd(size, extent);
  return math.Clamp(step * (size / unit), {0, (extent - size) / unit}) * unit;
}

int64_t StepSize(const VectorLoop& loop) {
  return int64_t{loop.lanes} * loop.pattern.vectors_per_step;
}

// The elements that a pattern takes in vectors.
int64_t InnerExtent(const VectorLoop& loop) {
  const int64_t extent = loop.extent - loop.pattern.low_margin - loop.pattern.high_margin;
  return loop.may_repeat ? extent : extent - extent % StepSize(loop);
}

// Whoever runs the last step takes the margins too.
void RunPattern(const VectorLoop& loop, Emitter& emitter, const Interval& of_steps,
                const VectorLoop::Body& body) {
  IndexMath& math = emitter.math;
  const int64_t inner = InnerExtent(loop);
  const int64_t low = loop.pattern.low_margin;
  emitter.For(of_steps.begin, of_steps.end, [&](const Index& step) {
    const Index first = StartOfStep(math, step, StepSize(loop), inner) + low;
    for (int i = 0; i < loop.pattern.vectors_per_step; ++i)
      body(first + i * loop.lanes, loop.lanes);
  });
  emitter.code.If(math.IsWithin(of_steps.end, {loop.steps(), INT64_MAX}), [&] {
    emitter.For(0, loop.extent - inner, [&](const Index& i) {
      const Reg position =
          Select(math.IsWithin(i, {0, low - 1}), math.ToReg(i), math.ToReg(i + inner));
      body(math.Variable(position, {0, loop.extent - 1}), 1);
    });
  });
}

class LoopNest {
 public:
  LoopNest(Emitter& emitter, const Dims& dims, const VectorAxes& axes, const LoopOptions& options,
           const ElementBody& body)
      : emitter_(emitter),
        dims_(dims),
        axes_(axes.begin < axes.end ? axes : VectorAxes{Rank(), Rank(), 1}),
        vector_{ExtentOf(dims, axes_), axes_.lanes, options.may_repeat, axes_.pattern},
        vector_steps_{0, vector_.steps()},
        limit_(options.limit),
        body_(body),
        indices_(dims.size()) {
    vector_.unroll = Product(dims) / vector_.extent * vector_.steps() <= options.max_unrolled;
  }

  int64_t Run(int64_t max_tasks) {
    // The leading axes merge into one loop that is long enough to share evenly.
    int shared_axes = 0;
    int64_t count = 1;
    while (max_tasks > 1 && shared_axes < axes_.begin && count < 8 * max_tasks &&
           count % max_tasks != 0) {
      count *= dims_[shared_axes++];
    }
    const int64_t chunks = std::min(vector_.steps(), CeilDiv(max_tasks, count));
    const int64_t tasks = chunks > 1 ? count * chunks : std::min(count, max_tasks);
    if (max_tasks == 1) {
      RunFrom(0, 1);
      return 1;
    }
    vector_.unroll = false;
    const Reg task = emitter_.code.Task();
    emitter_.code.If(Lt(task, static_cast<double>(tasks)), [&] {
      const Index known =
          emitter_.math.Clamp(emitter_.math.Variable(task, {0, INT32_MAX}), {0, tasks - 1});
      const auto [part, chunk] = emitter_.math.DivMod(known, chunks);
      vector_steps_ = Share(emitter_, vector_.steps(), chunk, chunks);
      const Interval share = Share(emitter_, count, part, tasks / chunks);
      emitter_.For(share.begin, share.end, [&](const Index& position) {
        std::ranges::copy(emitter_.math.Unflatten(position, std::span(dims_).first(shared_axes)),
                          indices_.begin());
        if (!limit_ || limit_->axis >= shared_axes) return RunFrom(shared_axes, 1);
        IndexMath& math = emitter_.math;
        emitter_.code.If(Lt(math.ToReg(indices_[limit_->axis]), math.ToReg(limit_->count)),
                         [&] { RunFrom(shared_axes, 1); });
      });
    });
    return tasks;
  }

 private:
  int Rank() const { return static_cast<int>(dims_.size()); }

  Interval VectorSteps() const {
    if (!limit_ || limit_->axis != axes_.begin || axes_.pattern != VectorPattern())
      return vector_steps_;
    return Limited(emitter_, vector_steps_,
                   limit_->count * ExtentOf(dims_, {axes_.begin + 1, axes_.end}), axes_.lanes);
  }

  void RunFrom(int axis, int lanes) {
    if (axis == Rank()) return body_(indices_, lanes);
    if (axis != axes_.begin) {
      const auto step = [&](const Index& index) {
        indices_[axis] = index;
        RunFrom(axis + 1, lanes);
      };
      const bool is_limited = limit_ && limit_->axis == axis;
      return is_limited ? emitter_.For(0, limit_->count, step)
                        : emitter_.Repeat(dims_[axis], vector_.unroll, step);
    }
    vector_.Run(emitter_, VectorSteps(), [&](const Index& first, int step_lanes) {
      const auto merged = std::span(dims_).subspan(axis, axes_.end - axis);
      std::ranges::copy(emitter_.math.Unflatten(first + emitter_.math.Lane(step_lanes), merged),
                        indices_.begin() + axis);
      RunFrom(axes_.end, step_lanes);
    });
  }

  Emitter& emitter_;
  const Dims& dims_;
  const VectorAxes axes_;
  VectorLoop vector_;
  Interval vector_steps_;
  const std::optional<Limit> limit_;
  const ElementBody& body_;
  Indices indices_;
};

}  // namespace

int64_t ExtentOf(const Dims& dims, const VectorAxes& axes) {
  return Product(std::span(dims).subspan(axes.begin, axes.end - axes.begin));
}

std::vector<VectorAxes> VectorChoices(const Dims& dims, int lanes,
                                      const std::optional<Limit>& limit) {
  std::vector<VectorAxes> choices;
  const auto add = [&](int begin, int end) {
    const int64_t extent = ExtentOf(dims, {begin, end});
    choices.push_back({begin, end, static_cast<int>(std::min<int64_t>(lanes, extent))});
  };
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] > 1) axes.push_back(axis);
  }
  if (lanes == 1 || axes.empty()) return {VectorAxes{}};
  for (const int axis : axes) {
    if (!limit || axis >= limit->axis) add(axis, static_cast<int>(dims.size()));
  }
  for (size_t i = axes.size() - 1; i-- > 0;) add(axes[i], axes[i] + 1);
  return choices;
}

int64_t ForEachIndex(Emitter& emitter, const Dims& dims, const VectorAxes& axes,
                     const LoopOptions& options, const ElementBody& body) {
  return LoopNest(emitter, dims, axes, options, body).Run(options.max_tasks);
}

Interval Share(Emitter& emitter, int64_t count, const Index& part, int64_t parts) {
  return {emitter.math.DivMod(part * count, parts).first,
          emitter.math.DivMod((part + 1) * count, parts).first};
}

Interval Limited(Emitter& emitter, const Interval& steps, const Index& count, int64_t step_size) {
  IndexMath& math = emitter.math;
  const Index wanted = math.DivMod(count + (step_size - 1), step_size).first;
  const Range ends = math.RangeOf(steps.end);
  if (math.RangeOf(wanted).low >= ends.high) return steps;
  const Reg end = Max(Min(math.ToReg(steps.end), math.ToReg(wanted)), math.ToReg(steps.begin));
  return {steps.begin, math.Variable(end, {math.RangeOf(steps.begin).low, ends.high})};
}

int64_t VectorLoop::steps() const {
  return CeilDiv(pattern == VectorPattern() ? extent : InnerExtent(*this), StepSize(*this));
}

void VectorLoop::Run(Emitter& emitter, const Interval& of_steps, const Body& body) const {
  if (pattern != VectorPattern()) return RunPattern(*this, emitter, of_steps, body);
  IndexMath& math = emitter.math;
  const int64_t whole = extent / lanes;
  const int tail = static_cast<int>(extent % lanes);
  if (unroll) {
    emitter.Repeat(whole, true, [&](const Index& step) { body(step * lanes, lanes); });
  } else if (may_repeat && whole > 0) {
    return emitter.For(of_steps.begin, of_steps.end, [&](const Index& step) {
      body(StartOfStep(math, step, lanes, extent), lanes);
    });
  } else {
    emitter.For(of_steps.begin, math.Clamp(of_steps.end, {0, whole}),
                [&](const Index& step) { body(step * lanes, lanes); });
  }
  if (tail == 0) return;
  emitter.code.If(math.IsWithin(of_steps.end, {whole + 1, INT64_MAX}) &
                      math.IsWithin(of_steps.begin, {0, whole}),
                  [&] { body(whole * lanes, tail); });
}

}  // namespace tenon::cpu
