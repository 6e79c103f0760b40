// Schedules where each thread stores a few neighbouring elements by itself.
#include <algorithm>

#include "core/ir/fusion.h"
#include "core/kernel/emit/updates.h"
#include "core/kernel/gpu/nest.h"
#include "core/kernel/gpu/probe.h"

namespace tenon::gpu {
namespace {

// Is given whole indices, the row's included.
using ElementBody = std::function<void(FusionBody&, const Indices&)>;

void RunAt(FusionBody& body, const Dims& dims, const Index& position, const ElementBody& element) {
  element(body, body.Whole(body.emitter.math.Unflatten(position, dims)));
}

int ChooseLanes(const Nest& nest, const Dims& dims, const ElementBody& element) {
  const int64_t count = Product(dims);
  const int64_t least_threads = nest.threads.available() / (nest.threads.is_grid() ? 16 : 1);
  for (int lanes = WidestLanes(nest); lanes > 1; lanes /= 2) {
    if (count / lanes < least_threads) continue;
    Probe probe(nest);
    RunAt(probe.body(), dims, probe.AnyVector(count, lanes), element);
    if (probe.IsContiguous()) return lanes;
  }
  return 1;
}

void ForEachElement(Nest& nest, const Dims& whole_dims, const ElementBody& element) {
  const Dims dims = nest.Inner(whole_dims);
  const int lanes = ChooseLanes(nest, dims, element);
  const int64_t vectors = Product(dims) / lanes;
  nest.threads.ForEach(vectors, [&](const Index& vector) {
    RunAt(nest, dims, vector * lanes + nest.emitter.math.Lane(lanes), element);
  });
  nest.threads.ForEach(Product(dims) % lanes, [&](const Index& rest) {
    RunAt(nest, dims, rest + vectors * lanes, element);
  });
}

void EmitPiece(Nest& nest, int64_t operand) {
  ForEachElement(nest, nest.hero->operands[operand].dims(),
                 [&](FusionBody& body, const Indices& at) {
                   StorePiece(body, static_cast<int>(operand), at);
                 });
}

}  // namespace

void EmitElementwiseLoops(Nest& nest) {
  if (nest.threads.is_grid() && EmitTransposedTiles(nest)) return;
  ForEachElement(nest, DomainOf(nest.region),
                 [](FusionBody& body, const Indices& at) { body.StoreResults(at); });
}

// The largest piece comes first, and so sizes the grid.
void EmitPieces(Nest& nest) {
  const Values& pieces = nest.hero->operands;
  Dims order = Sequence(std::ssize(pieces));
  std::ranges::stable_sort(order, std::greater(),
                           [&](int64_t i) { return pieces[i].shape().elements(); });
  for (const int64_t piece : order) EmitPiece(nest, piece);
}

void EmitUpdate(Nest& nest) { EmitPiece(nest, 1); }

}  // namespace tenon::gpu
