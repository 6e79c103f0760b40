#include "core/kernel/gpu/scores.h"

#include <algorithm>

#include "core/kernel/emit/reduction.h"
#include "core/kernel/emit/totals.h"

namespace tenon::gpu {
namespace {

constexpr int kMaxLanes = 4;

const Dims& DimsOf(const FusionBody& body, const ScoreForm& form) {
  return body.hero->operands[form.operand].dims();
}

Indices IndicesOfScores(FusionBody& body, const ScoreForm& form, const Index& batch,
                        const Place& place) {
  const Dims& dims = DimsOf(body, form);
  Indices indices(dims.size());
  const auto spread = [&](const Index& position, const Dims& axes) {
    const Indices parts = body.emitter.math.Unflatten(position, Pick(dims, axes));
    for (size_t i = 0; i < axes.size(); ++i) indices[axes[i]] = parts[i];
  };
  spread(batch, form.batch);
  spread(place.line, form.lines);
  spread(place.step, form.steps);
  return indices;
}

// The lines of this factor are the lines of the scores, or else their steps.
Factor FactorOfScores(const ScoreSupplies& supplies, const ScoreSource& source, bool of_lines) {
  const int operand = of_lines ? source.line_operand : 1 - source.line_operand;
  const Dims depth = TripsOf(LoopsOf(*source.dot), Loop::Role::kReduced);
  const auto indices = [&form = supplies.form, &source, of_lines, operand, depth](
                           FusionBody& body, const Index& batch, const Place& place) {
    Indices at =
        IndicesOfScores(body, form, batch, of_lines ? Place{place.line, 0} : Place{0, place.line});
    for (const Op* view : source.views) at = body.evaluator.ThroughView(*view, at).value_or(at);
    return body.evaluator.IndicesOf(*source.dot, operand,
                                    Join(at, body.emitter.math.Unflatten(place.step, depth)));
  };
  return {source.dot->operands[operand], supplies.batch, of_lines ? supplies.lines : supplies.steps,
          Product(depth), indices};
}

void ReduceBlock(Nest& nest, const Team& team, const ScoreSupplies& supplies,
                 const MatrixBlock& block, const Indices& place) {
  ScoreTiles tiles(nest, team, supplies, block, place[0], place[1] * block.rows);
  const Team line = tiles.LineTeam();
  const Dims& steps = supplies.form.steps;
  const Indices out = Pick(tiles.LineIndices(), OtherAxes(nest.hero->operands[0].rank(), steps));
  Reducer reducer(nest, line.size * tiles.lanes());
  if (MayCancelHugeTerms(*nest.hero)) reducer.KeepScaledTotal();
  const Totals totals(reducer.Initial(), tiles.lanes());
  const auto add = [&](const ScoreTiles::Vector& vector) {
    const Regs before = totals.Get();
    const Regs after = reducer.Accumulate(before, out, Pick(vector.indices, steps));
    totals.Set(SelectEach(vector.is_before_end, after, before));
  };
  ForEachSlab(
      nest.emitter, tiles.Streams(), CeilDiv(supplies.steps, block.depth), block.stages,
      [&](const Index& slab, const Index& stage) { tiles.ForEachVector(slab, stage, add); });
  const Regs all = nest.threads.group().CombineAcross(
      line, 1, reducer.CombineLanes(totals.Get(), tiles.lanes()),
      [&](const Regs& a, const Regs& b) { return reducer.Combine(a, b); });
  nest.emitter.code.If(line.is_active & nest.emitter.math.IsWithin(line.member, {0, 0}),
                       [&] { reducer.Store(out, all); });
}

}  // namespace

ScoreSupplies::ScoreSupplies(const FusionBody& body, const ScoreForm& form)
    : form(form),
      batch(Product(Pick(DimsOf(body, form), form.batch))),
      lines(Product(Pick(DimsOf(body, form), form.lines))),
      steps(Product(Pick(DimsOf(body, form), form.steps))) {
  for (const ScoreSource& source : form.sources) {
    of_lines.emplace_back(body, FactorOfScores(*this, source, /*of_lines=*/true));
    of_steps.emplace_back(body, FactorOfScores(*this, source, /*of_lines=*/false));
  }
}

bool ScoreSupplies::IsCopiedAhead() const {
  return std::ranges::all_of(of_steps, &Supply::is_copied_ahead);
}

// The lines' copies join the first batch of the streams.
ScoreTiles::ScoreTiles(Nest& nest, const Team& team, const ScoreSupplies& supplies,
                       const MatrixBlock& block, Index batch, Index first_line)
    : nest_(nest),
      math_(nest.emitter.math),
      team_(team),
      supplies_(supplies),
      lines_(supplies.form.operand == 0 ? block.rows : block.columns),
      depth_(block.depth),
      batch_(std::move(batch)),
      first_line_(std::move(first_line)),
      threads_of_line_(team.size / lines_),
      thread_(math_.DivMod(team.member, threads_of_line_)),
      lanes_(std::min(kMaxLanes, nest.emitter.LanesFor(ElementType::kF32))) {
  while (supplies.steps % lanes_ != 0 || lanes_ * threads_of_line_ > depth_) lanes_ /= 2;
  for (size_t i = 0; i < supplies.form.sources.size(); ++i) {
    const ScoreSource& source = supplies.form.sources[i];
    const int64_t depth = source.PaddedDepth();
    Feed& own =
        line_feeds_.emplace_back(nest, team, supplies.of_lines[i], batch_, lines_, depth, 1);
    own.Fetch(0, {first_line_, 0}, nest.emitter.code.Int(1, ElementType::kBool));
    own.Publish();
    step_feeds_.emplace_back(nest, team, supplies.of_steps[i], batch_, depth_, depth, block.stages);
    tiles_.push_back(nest.threads.group().Temporary(team, source.unit.total_type(),
                                                    lines_ * PitchOfTotals(depth_)));
  }
}

std::vector<Stream> ScoreTiles::Streams() {
  std::vector<Stream> streams;
  for (Feed& feed : step_feeds_) streams.push_back({&feed, {0, 0}, {depth_, 0}});
  return streams;
}

Index ScoreTiles::Line() const {
  return math_.Clamp(first_line_ + thread_.first, {0, supplies_.lines - 1});
}

Team ScoreTiles::LineTeam() const {
  return {thread_.second, threads_of_line_,
          team_.is_active & math_.IsWithin(first_line_ + thread_.first, {0, supplies_.lines - 1})};
}

Indices ScoreTiles::LineIndices() const {
  return IndicesOfScores(nest_, supplies_.form, batch_, {Line(), 0});
}

void ScoreTiles::ForEachVector(const Index& slab, const Index& stage,
                               const std::function<void(const Vector&)>& visit) {
  Emitter& emitter = nest_.emitter;
  const std::vector<ScoreSource>& sources = supplies_.form.sources;
  for (size_t i = 0; i < sources.size(); ++i) {
    Fragments tile(emitter, team_, GridOfTile(sources[i].unit, lines_, depth_, emitter.target));
    tile.AddProduct(line_feeds_[i].Stage(0), step_feeds_[i].Stage(stage), sources[i].PaddedDepth());
    tile.StoreAll(tiles_[i]);
  }
  emitter.code.Barrier();
  emitter.For(0, depth_ / lanes_ / threads_of_line_, [&](const Index& trip) {
    const Index own = trip * threads_of_line_ + thread_.second;
    const Place in_tile = {thread_.first, own * lanes_ + math_.Lane(lanes_)};
    for (size_t i = 0; i < sources.size(); ++i) {
      const Index position = in_tile.line * PitchOfTotals(depth_) + in_tile.step;
      nest_.evaluator.Bind(sources[i].dot->result(),
                           emitter.LoadInOrder(tiles_[i], sources[i].unit.total_type(), position));
    }
    const Index vector = slab * (depth_ / lanes_) + own;
    const Range vectors = {0, supplies_.steps / lanes_ - 1};
    const Index step = math_.Clamp(vector, vectors) * lanes_ + math_.Lane(lanes_);
    visit({in_tile, IndicesOfScores(nest_, supplies_.form, batch_, {Line(), step}),
           math_.IsWithin(vector, vectors)});
  });
}

void EmitReductionOfScores(Nest& nest) {
  const Target& target = nest.emitter.target;
  const std::optional<ScoreForm> form = ScoreFormOf(nest.region, target);
  if (!form) return nest.emitter.status.Update(Internal(Describe(*nest.hero), ": has no scores"));
  const ScoreSupplies supplies(nest, *form);
  const auto block = ChooseMatrixBlock(*nest.hero, form, supplies.IsCopiedAhead(), target);
  if (!block) return nest.emitter.status.Update(Internal(Describe(*nest.hero), ": no block fits"));
  const Dims blocks = {supplies.batch, CeilDiv(supplies.lines, block->rows)};
  nest.threads.ForEachItem(
      Product(blocks), nest.threads.max_width(), [&](const Index& item, const Team& team) {
        nest.threads.group().WithTemporaries([&] {
          ReduceBlock(nest, team, supplies, *block, nest.emitter.math.Unflatten(item, blocks));
        });
      });
}

}  // namespace tenon::gpu
