#include "core/kernel/gpu/slabs.h"

#include "core/kernel/emit/product.h"
#include "core/kernel/gpu/probe.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon::gpu {
namespace {

std::optional<SlabReader::Source> LocateVector(FusionBody& body, Value value,
                                               const Indices& indices, int lanes) {
  IndexMath& math = body.emitter.math;
  Reg is_inside = body.emitter.code.Int(1, ElementType::kBool);
  const std::optional<Memory> memory = body.evaluator.Locate(value, indices, &is_inside);
  if (!memory || is_inside.lanes > 1 || lanes * ByteSize(value.type()) != 16) return std::nullopt;
  const Index start = memory->offset - math.Lane(lanes);
  if (math.LanesOf(start) > 1 || math.DivMod(start, lanes).second != 0) return std::nullopt;
  return SlabReader::Source{{memory->handle, start}, is_inside};
}

}  // namespace

int FastestRowAxis(const FusionBody& body) {
  const Op& product = *body.hero;
  const Loops loops = LoopsOf(product);
  const Dims rows = ProductAxes(loops).rows;
  Probe probe(body);
  Indices trips;
  for (const Loop& loop : loops) trips.push_back(probe.Any(loop.trips));
  Evaluator& evaluator = probe.body().evaluator;
  evaluator.At(product.operands[0], evaluator.IndicesOf(product, 0, trips));
  int fastest = LastLongAxis(rows);
  for (int axis = fastest - 1; axis >= 0; --axis) {
    if (rows[axis] > 1 && probe.CostAlong(trips[axis]) < probe.CostAlong(trips[fastest])) {
      fastest = axis;
    }
  }
  return fastest == LastLongAxis(rows) ? -1 : fastest;
}

Factor FactorOf(const Op& product, int operand, int fastest_row_axis) {
  const ProductSizes sizes = ProductSizesOf(product);
  return {product.operands[operand], sizes.batch, operand == 0 ? sizes.m : sizes.n, sizes.k,
          [=](FusionBody& body, const Index& batch, const Place& place) {
            return Matrices(body, /*transposed=*/false, fastest_row_axis)
                .IndicesOf(operand, batch, place.line, place.step);
          }};
}

ReadOrder ChooseReadOrder(const FusionBody& body, const Factor& factor, int max_lanes) {
  const auto touch = [&](Probe& probe, const Place& place) {
    const Indices indices = factor.indices(probe.body(), probe.Any(factor.batch), place);
    probe.body().evaluator.At(factor.value, indices);
    return indices;
  };
  Probe scalar(body);
  const Indices at = scalar.Any(Dims{factor.depth, factor.lines});
  touch(scalar, {at[1], at[0]});
  const bool along_depth = scalar.CostAlong(at[0]) < scalar.CostAlong(at[1]);
  for (int lanes = max_lanes; lanes > 1; lanes /= 2) {
    if ((along_depth ? factor.depth : factor.lines) % lanes != 0) continue;
    Probe probe(body);
    const Index step = probe.AnyVector(factor.depth, along_depth ? lanes : 1);
    const Indices indices =
        touch(probe, {probe.AnyVector(factor.lines, along_depth ? 1 : lanes), step});
    if (!probe.IsContiguous()) continue;
    return {along_depth, lanes,
            LocateVector(probe.body(), factor.value, indices, lanes).has_value()};
  }
  return {along_depth, 1, false};
}

SlabReader::SlabReader(FusionBody& body, const Team& team, Factor factor, const ReadOrder& order,
                       Index batch, int64_t lines, int64_t depth)
    : body_(body),
      math_(body.emitter.math),
      team_(team),
      factor_(std::move(factor)),
      order_(order),
      batch_(std::move(batch)),
      run_(order.along_depth ? depth : lines),
      vectors_(lines * depth / order.lanes) {}

Reg SlabReader::IsOwn(int64_t trip) const {
  return math_.IsWithin(team_.member + trip * team_.size, {0, vectors_ - 1});
}

Place SlabReader::StartOf(int64_t trip) const {
  const Index vector = math_.Clamp(team_.member + trip * team_.size, {0, vectors_ - 1});
  const auto [across, along] = math_.DivMod(vector * order_.lanes, run_);
  return order_.along_depth ? Place{across, along} : Place{along, across};
}

Place SlabReader::LanesOf(int64_t trip) const {
  Place place = StartOf(trip);
  Index& along = order_.along_depth ? place.step : place.line;
  along = along + math_.Lane(order_.lanes);
  return place;
}

// Clamps in whole vectors, which keeps them aligned.
Index SlabReader::Spread(const Index& start, int64_t extent, bool has_lanes) const {
  const int lanes = has_lanes ? order_.lanes : 1;
  return math_.Clamp(math_.DivMod(start, lanes).first, {0, extent / lanes - 1}) * lanes +
         math_.Lane(lanes);
}

Indices SlabReader::IndicesOf(int64_t trip, const Place& corner) const {
  const Place start = StartOf(trip);
  return factor_.indices(body_, batch_,
                         {Spread(corner.line + start.line, factor_.lines, !order_.along_depth),
                          Spread(corner.step + start.step, factor_.depth, order_.along_depth)});
}

Reg SlabReader::IsBeforeEnd(int64_t trip, const Place& corner) const {
  return math_.IsWithin(corner.step + StartOf(trip).step, {0, factor_.depth - 1});
}

Reg SlabReader::Read(int64_t trip, const Place& corner) const {
  const Reg value = body_.evaluator.At(factor_.value, IndicesOf(trip, corner));
  return Select(IsBeforeEnd(trip, corner), value, ConstantLike(value, 0));
}

std::optional<SlabReader::Source> SlabReader::Locate(int64_t trip, const Place& corner) const {
  if (!order_.is_stored) return std::nullopt;
  std::optional<Source> source =
      LocateVector(body_, factor_.value, IndicesOf(trip, corner), order_.lanes);
  if (source) source->is_inside = source->is_inside & IsBeforeEnd(trip, corner);
  return source;
}

}  // namespace tenon::gpu
