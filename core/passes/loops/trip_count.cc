#include "core/passes/loops/trip_count.h"

#include <algorithm>

#include "core/base/arithmetic.h"
#include "core/ir/rewrite.h"

namespace tenon {
namespace {

std::optional<int> PositionOf(Value value) {
  if (value.op->opcode != Opcode::kParameter) return std::nullopt;
  return static_cast<int>(value.op->attrs.Int(Attr::kIndex));
}

// What a value of either region holds on every trip, if that is a known integer.
std::optional<int64_t> KnownInteger(const Op& loop, Value value) {
  const Graph& body = *loop.regions[1];
  const std::optional<int> state = PositionOf(value);
  const bool is_invariant = state && body.results[*state] == body.parameters[*state];
  return SmallInteger(is_invariant ? loop.operands[*state] : value);
}

}  // namespace

std::optional<int64_t> SmallInteger(Value value) {
  const Literal* splat = SplatOf(value);
  if (splat == nullptr || !IsInteger(value.type()) || std::abs(splat->DoubleAt(0)) > 0x1p52) {
    return std::nullopt;
  }
  return splat->IntAt(0);
}

std::optional<int64_t> TripCountOf(const Op& loop) {
  if (loop.attrs.Has(Attr::kTripCount)) return loop.attrs.Int(Attr::kTripCount);
  const Graph& condition = *loop.regions[0];
  const Graph& body = *loop.regions[1];
  const Op& test = *condition.results[0].op;
  if (condition.has_effects || test.opcode != Opcode::kCompare ||
      test.attrs.Enum<Comparison>(Attr::kComparisonDirection) != Comparison::kLt) {
    return std::nullopt;
  }
  const std::optional<int> counter = PositionOf(test.operands[0]);
  if (!counter) return std::nullopt;
  const Op& advance = *body.results[*counter].op;
  if (advance.opcode != Opcode::kAdd || advance.operands[0] != body.parameters[*counter]) {
    return std::nullopt;
  }
  const std::optional<int64_t> first = SmallInteger(loop.operands[*counter]);
  const std::optional<int64_t> limit = KnownInteger(loop, test.operands[1]);
  const std::optional<int64_t> step = KnownInteger(loop, advance.operands[1]);
  if (!first || !limit || !step || *step <= 0) return std::nullopt;
  const int64_t trips = CeilDiv(std::max<int64_t>(*limit - *first, 0), *step);
  const int64_t last = *first + trips * *step;
  const bool wraps = Literal::FromInts(advance.shape(), std::span(&last, 1)).IntAt(0) != last;
  return wraps ? std::nullopt : std::optional(trips);
}

double RunsOfEachRegion(const Op& op) {
  if (IsLoop(op)) return static_cast<double>(TripCountOf(op).value_or(kGuessedTrips));
  return 1 / static_cast<double>(op.regions.size());
}

}  // namespace tenon
