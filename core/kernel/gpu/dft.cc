// A team transforms in shared memory. Where transforms are interleaved in memory it takes a few
// neighbours at once, so that it reads whole sectors.
#include <algorithm>

#include "core/kernel/emit/stockham.h"
#include "core/kernel/gpu/nest.h"

namespace tenon::gpu {
namespace {

constexpr int64_t kMaxBundle = 8;
constexpr int64_t kPointsPerThread = 4;

class Transforms {
 public:
  Transforms(Nest& nest, const Team& team, int64_t bundle)
      : nest_(nest),
        emitter_(nest.emitter),
        math_(emitter_.math),
        group_(nest.threads.group()),
        team_(team),
        op_(*nest.hero),
        type_(op_.shape().type),
        length_(op_.shape().dims[1]),
        bundle_(bundle),
        current_(group_.Temporary(team, type_, 2 * length_ * bundle)),
        next_(group_.Temporary(team, type_, 2 * length_ * bundle)) {}

  void Emit(const Index& outer, const Index& first_inner) {
    const Range inners = {0, op_.shape().dims[2] - 1};
    ForEach({length_}, [&](const Indices& at, const Index& which) {
      const Indices indices = {outer, at[0], math_.Clamp(first_inner + which, inners)};
      for (int part = 0; part < 2; ++part) {
        emitter_.Store(current_, type_, Position(at[0], part, which),
                       nest_.evaluator.At(op_.operands[part], indices));
      }
    });
    emitter_.code.Barrier();
    for (const StockhamPass& pass : StockhamPasses(op_)) EmitPass(pass);
    ForEach({length_}, [&](const Indices& at, const Index& which) {
      emitter_.code.If(math_.IsWithin(first_inner + which, inners), [&] {
        nest_.StoreResults({outer, at[0], math_.Clamp(first_inner + which, inners)},
                           {Get(at[0], 0, which), Get(at[0], 1, which)});
      });
    });
  }

 private:
  // Runs `body` for each index of `dims` in each transform of the bundle.
  void ForEach(const Dims& dims, const std::function<void(const Indices&, const Index&)>& body) {
    group_.ForEach(team_, Product(dims) * bundle_, [&](const Index& item) {
      const std::pair<Index, Index> place = math_.DivMod(item, bundle_);
      body(math_.Unflatten(place.first, dims), place.second);
    });
  }

  Index Position(const Index& point, int part, const Index& which) const {
    return (point + part * length_) * bundle_ + which;
  }

  Reg Get(const Index& point, int part, const Index& which) {
    return emitter_.LoadInOrder(current_, type_, Position(point, part, which));
  }

  void EmitPass(const StockhamPass& pass) {
    ForEach({pass.frequencies, pass.count}, [&](const Indices& at, const Index& which) {
      pass.EmitButterfly(
          nest_, at[0], at[1],
          [&](const Index& point, int part) { return Get(point, part, which); },
          [&](const Index& point, int part, Reg value) {
            emitter_.Store(next_, type_, Position(point, part, which), value);
          });
    });
    emitter_.code.Barrier();
    std::swap(current_, next_);
  }

  Nest& nest_;
  Emitter& emitter_;
  IndexMath& math_;
  Group& group_;
  const Team& team_;
  const Op& op_;
  const ElementType type_;
  const int64_t length_;
  const int64_t bundle_;
  Memory current_;
  Memory next_;
};

}  // namespace

void EmitStockham(Nest& nest) {
  const Op& op = *nest.hero;
  if (op.operands.size() != 3 || op.result_count() != 2 || op.attrs.Bool(Attr::kReverse)) {
    return nest.emitter.status.Update(
        Unimplemented(Describe(op), ": a GPU has only the plain forward transform"));
  }
  const Dims& dims = op.shape().dims;
  const int64_t bytes = 4 * dims[1] * ByteSize(nest.hero->shape().type);
  const int64_t bundle =
      std::min({kMaxBundle, PowerAbove(dims[2]), PowerBelow(kFusionSharedBytes / bytes)});
  const int64_t width =
      std::min(nest.threads.max_width(), PowerAbove(CeilDiv(dims[1] * bundle, kPointsPerThread)));
  const Dims counts = {dims[0], CeilDiv(dims[2], bundle)};
  nest.threads.ForEachItem(Product(counts), width, [&](const Index& item, const Team& team) {
    const Indices at = nest.emitter.math.Unflatten(item, counts);
    nest.threads.group().WithTemporaries(
        [&] { Transforms(nest, team, bundle).Emit(at[0], at[1] * bundle); });
  });
}

}  // namespace tenon::gpu
