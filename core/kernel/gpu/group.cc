#include "core/kernel/gpu/group.h"

#include <algorithm>
#include <bit>

#include "core/kernel/emit/totals.h"
#include "core/kernel/ir/reg_ops.h"
#include "core/target/gpu.h"

namespace tenon::gpu {
namespace {

using enum ElementType;

constexpr int64_t kMaxTasks = int64_t{1} << 30;
constexpr int64_t kSharedAlignment = 16;
// A unit holds only so many groups, so smaller ones would leave it idle.
constexpr int64_t kLeastEfficientGroup = 64;
constexpr int64_t kMaxUnrolledParts = 8;

Reg ExchangeScalar(Reg value, Reg lane) {
  Code& code = *value.code;
  if (code.ConstantBits(value)) return value;
  if (BitWidth(value.type) == 64) {
    const Reg bits = Bitcast(value, kU64);
    const auto half = [&](Reg part) { return Cast(code.Exchange(Cast(part, kU32), lane), kU64); };
    const Reg low = half(bits);
    return Bitcast(low | (half(bits >> 32) << 32), value.type);
  }
  if (value.type == kF32) return Bitcast(code.Exchange(Bitcast(value, kU32), lane), kF32);
  const Reg word = code.Exchange(Cast(value, kU32), lane);
  return value.type == kBool ? Ne(word, 0) : Cast(word, value.type);
}

}  // namespace

int64_t PowerAbove(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
}

int64_t PowerBelow(int64_t value) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(value, 1))));
}

Team Group::Launch(int64_t size, int64_t tasks) {
  size_ = static_cast<int>(size);
  tasks_ = tasks;
  thread_ = emitter_.math.Variable(emitter_.code.Thread(size_), {0, size - 1});
  const Index task = emitter_.math.Variable(emitter_.code.Task(), {0, tasks - 1});
  return {task * size + thread_, tasks * size, emitter_.code.Int(1, kBool)};
}

// Little work is spread over many units in small groups.
Team Group::LaunchGrid(int64_t threads, int64_t width) {
  const Target& target = emitter_.target;
  const int64_t spread = std::max({PowerBelow(threads / target.parallel_units), width,
                                   std::min(PowerAbove(threads), kLeastEfficientGroup)});
  const int64_t size = std::clamp<int64_t>(spread, target.subgroup_size, GroupSize(target));
  return Launch(size, std::clamp<int64_t>(CeilDiv(threads, size), 1, kMaxTasks));
}

Team Group::LaunchOne(int64_t threads) {
  const Target& target = emitter_.target;
  return Launch(std::clamp<int64_t>(PowerAbove(threads), target.subgroup_size, GroupSize(target)),
                1);
}

void Group::ForEachItem(const Team& team, int64_t count, int64_t width,
                        const std::function<void(const Index&, const Team&)>& body) {
  IndexMath& math = emitter_.math;
  const std::pair<Index, Index> place = math.DivMod(team.member, width);
  const int64_t at_once = team.size / width;
  emitter_.For(0, CeilDiv(count, at_once), [&](const Index& trip) {
    const Index item = trip * at_once + place.first;
    body(math.Clamp(item, {0, count - 1}),
         {place.second, width, team.is_active & math.IsWithin(item, {0, count - 1})});
  });
}

void Group::ForEach(const Team& team, int64_t count,
                    const std::function<void(const Index&)>& body) {
  IndexMath& math = emitter_.math;
  emitter_.For(0, CeilDiv(count, team.size), [&](const Index& trip) {
    const Index item = trip * team.size + team.member;
    const bool can_overrun = math.RangeOf(item).high >= count;
    emitter_.code.If(team.is_active & math.IsWithin(item, {0, count - 1}), [&] {
      body(can_overrun ? math.Variable(math.ToNarrowReg(item), {0, count - 1}) : item);
    });
  });
}

std::optional<Memory> Group::Reserve(int64_t bytes) {
  const int64_t rounded = RoundUp(bytes, kSharedAlignment);
  if (shared_used_ + rounded + FusionSharedBytes(emitter_.target) > emitter_.target.shared_bytes) {
    return std::nullopt;
  }
  shared_used_ += rounded;
  return Memory{emitter_.code.Shared(shared_used_ - rounded, rounded)};
}

Memory Group::Temporary(const Team& team, ElementType type, int64_t elements) {
  const int64_t bytes = RoundUp(size_ / team.size * elements * ByteSize(type), kSharedAlignment);
  const Reg handle = emitter_.code.Shared(shared_used_, bytes);
  shared_used_ += bytes;
  if (shared_used_ > emitter_.target.shared_bytes) {
    emitter_.status.Update(Unimplemented("a kernel needs ", shared_used_,
                                         " bytes of shared memory, but the device has ",
                                         emitter_.target.shared_bytes));
  }
  return {handle, emitter_.math.DivMod(thread_, team.size).first * elements};
}

// The barrier keeps the memory's next use from overtaking this one.
void Group::WithTemporaries(const std::function<void()>& body) {
  const int64_t before = shared_used_;
  body();
  if (shared_used_ > before) emitter_.code.Barrier();
  shared_used_ = before;
}

Reg Group::Lane() {
  return Cast(emitter_.code.Thread(size_), kU32) & (emitter_.target.subgroup_size - 1);
}

Regs Group::Exchange(const Regs& values, Reg lane) {
  Regs theirs;
  for (const Reg value : values) theirs.push_back(ExchangeScalar(value, lane));
  return theirs;
}

Regs Group::CombineAcross(const Team& team, int64_t spacing, Regs values, const Combiner& combine) {
  const int64_t subgroup = emitter_.target.subgroup_size;
  for (int64_t distance = spacing; distance < std::min(team.size, subgroup); distance *= 2) {
    values = combine(values, Exchange(values, Lane() ^ static_cast<double>(distance)));
  }
  const int64_t stride = std::max(spacing, subgroup);
  const int64_t parts = team.size / stride;
  if (parts <= 1) return values;

  IndexMath& math = emitter_.math;
  const int lanes = std::ranges::max(values, {}, &Reg::lanes).lanes;
  const std::pair<Index, Index> place = math.DivMod(team.member, stride);
  const Index column = math.Clamp(place.second, {0, spacing - 1});
  const auto slot = [&](const Index& part) {
    return (part * spacing + column) * lanes + math.Lane(lanes);
  };
  const Totals totals(values, lanes);
  WithTemporaries([&] {
    std::vector<Memory> memories;
    for (const Reg value : values) {
      memories.push_back(Temporary(team, value.type, parts * spacing * lanes));
    }
    emitter_.code.If(math.IsWithin(place.second, {0, spacing - 1}), [&] {
      for (size_t i = 0; i < values.size(); ++i) {
        emitter_.Store(memories[i], values[i].type, slot(place.first), values[i]);
      }
    });
    emitter_.code.Barrier();
    emitter_.code.If(math.IsWithin(team.member, {0, spacing - 1}), [&] {
      emitter_.Repeat(parts - 1, parts <= kMaxUnrolledParts, [&](const Index& other) {
        Regs theirs;
        for (size_t i = 0; i < values.size(); ++i) {
          theirs.push_back(emitter_.LoadInOrder(memories[i], values[i].type, slot(other + 1)));
        }
        totals.Set(combine(totals.Get(), theirs));
      });
    });
  });
  return totals.Get();
}

}  // namespace tenon::gpu
