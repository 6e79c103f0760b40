// Running sums and the like. Along the last axis a team scans a chunk at a time: each subgroup by
// exchanges, and then across the subgroups. Along another, each thread has a column to itself.
#include <algorithm>

#include "core/kernel/emit/scan.h"
#include "core/kernel/emit/totals.h"
#include "core/kernel/gpu/nest.h"
#include "core/kernel/gpu/probe.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon::gpu {
namespace {

// A reducer need not have an identity, so wherever nothing comes before, a select skips it.
class TeamScan {
 public:
  TeamScan(Nest& nest, const Team& team, int64_t length)
      : emitter_(nest.emitter),
        math_(emitter_.math),
        group_(nest.threads.group()),
        team_(team),
        span_(std::min<int64_t>(team.size, emitter_.target.subgroup_size)),
        parts_(team.size / span_),
        place_(math_.DivMod(team.member, span_)),
        scan_(nest, CeilDiv(length, span_)) {}

  void Emit(const Indices& others) {
    const Range steps = {0, scan_.length() - 1};
    const Totals carried(scan_.Elements(others, 0), 1);
    emitter_.For(0, CeilDiv(scan_.length(), team_.size), [&](const Index& chunk) {
      const Index step = chunk * team_.size + team_.member;
      const Regs local = ScanSpan(scan_.Elements(others, math_.Clamp(step, steps)));
      const Regs before = CarryAcrossSpans(local, chunk, carried);
      const Regs totals = SelectEach(math_.IsWithin(chunk * parts_ + place_.first, {0, 0}), local,
                                     scan_.Combine(before, local));
      emitter_.code.If(team_.is_active & math_.IsWithin(step, steps),
                       [&] { scan_.Store(others, math_.Clamp(step, steps), totals); });
    });
  }

 private:
  Regs ScanSpan(Regs values) {
    for (int64_t distance = 1; distance < span_; distance *= 2) {
      const Reg source =
          (group_.Lane() - static_cast<double>(distance)) & (emitter_.target.subgroup_size - 1);
      values = SelectEach(math_.IsWithin(place_.second, {distance, span_}),
                          scan_.Combine(group_.Exchange(values, source), values), values);
    }
    return values;
  }

  // Adds the chunk's spans to `carried`, and returns what that was before this thread's span.
  Regs CarryAcrossSpans(const Regs& local, const Index& chunk, const Totals& carried) {
    const Totals before(carried.Get(), 1);
    const auto carry = [&](const Index& part, const Regs& total) {
      const Regs so_far = carried.Get();
      before.Set(SelectEach(math_.IsWithin(part - place_.first, {0, 0}), so_far, before.Get()));
      carried.Set(SelectEach(math_.IsWithin(chunk * parts_ + part, {0, 0}), total,
                             scan_.Combine(so_far, total)));
    };
    if (parts_ == 1) {
      carry(0, group_.Exchange(local, group_.Lane() | static_cast<double>(span_ - 1)));
      return before.Get();
    }
    group_.WithTemporaries([&] {
      Memories totals;
      for (const Reg value : local) totals.push_back(group_.Temporary(team_, value.type, parts_));
      emitter_.code.If(math_.IsWithin(place_.second, {span_ - 1, span_}), [&] {
        for (size_t i = 0; i < local.size(); ++i) {
          emitter_.Store(totals[i], local[i].type, place_.first, local[i]);
        }
      });
      emitter_.code.Barrier();
      emitter_.For(0, parts_, [&](const Index& part) {
        Regs total;
        for (size_t i = 0; i < local.size(); ++i) {
          total.push_back(emitter_.LoadInOrder(totals[i], local[i].type, part));
        }
        carry(part, total);
      });
    });
    return before.Get();
  }

  Emitter& emitter_;
  IndexMath& math_;
  Group& group_;
  const Team& team_;
  const int64_t span_;  // The team's threads in one subgroup.
  const int64_t parts_;
  const std::pair<Index, Index> place_;  // This thread's span, and its place there.
  Scan scan_;
};

}  // namespace

void EmitRunningTotals(Nest& nest) {
  const int64_t axis = nest.hero->attrs.Int(Attr::kDimension);
  const int64_t length = nest.hero->shape().dims[axis];
  const int64_t subgroup = nest.emitter.target.subgroup_size;
  IndexMath& math = nest.emitter.math;
  Scan in_order(nest, length);
  const Dims dims = in_order.other_dims();
  const int64_t count = Product(dims);
  const bool is_column = LastLongAxis(nest.hero->shape().dims) > axis && count >= subgroup;
  if (is_column || length <= nest.emitter.target.tuning.max_lone_terms) {
    return nest.threads.ForEach(
        count, [&](const Index& column) { in_order.EmitInOrder(math.Unflatten(column, dims), 1); });
  }
  int64_t width = std::min(nest.threads.max_width(), PowerAbove(length));
  while (width > subgroup && count * width > nest.threads.available()) width /= 2;
  nest.threads.ForEachItem(count, width, [&](const Index& row, const Team& team) {
    TeamScan(nest, team, length).Emit(math.Unflatten(row, dims));
  });
}

}  // namespace tenon::gpu
