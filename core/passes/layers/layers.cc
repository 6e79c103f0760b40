#include "core/passes/layers/layers.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <span>

#include "core/ir/loops.h"
#include "core/ir/ops/views.h"
#include "core/ir/rewrite.h"
#include "core/target/choice.h"

namespace tenon {
namespace {

constexpr size_t kMaxLayersOfRun = 4;
// For threads to share. The number ignores theirs, since a band's size may decide the order of
// sums.
constexpr int64_t kLeastBands = 4;
// Storing an element far from the core and loading it again, in multiply-adds. It is about 8 where
// the cores share a cache, and 40 where they do not.
constexpr double kCostOfPassing = 12;
// The same for starting the kernels of one layer.
constexpr double kCostOfKernels = 20000;

// A transpose must be on every path from the convolution, so that the later ops agree on the axes.
bool CanFollow(const Op& op, int open_uses) {
  return op.kind() == OpKind::kElementwise || (op.opcode == Opcode::kTranspose && open_uses == 1);
}

bool CanRunInBands(const Op& op, const Target& target) {
  if (op.opcode != Opcode::kConvolution || op.shape().rank() < 3) return false;
  const ConvAxes axes = ConvAxes::Of(op);
  return axes.batch_groups == 1 && axes.output[0] == 0 && axes.output[2] == 1 &&
         ChooseStrategy(op, target)->strategy != Strategy::kWinograd;
}

const Op* PaddingOf(const Op& convolution, const std::vector<int>& uses) {
  const Op& op = *convolution.operands[0].op;
  if (op.opcode != Opcode::kPad || uses[op.result().id()] > 1) return nullptr;
  const auto is_negative = [](int64_t amount) { return amount < 0; };
  const bool is_plain = std::ranges::none_of(op.attrs.Ints(Attr::kEdgePaddingLow), is_negative) &&
                        std::ranges::none_of(op.attrs.Ints(Attr::kEdgePaddingHigh), is_negative) &&
                        std::ranges::max(op.attrs.Ints(Attr::kInteriorPadding)) == 0;
  return is_plain ? &op : nullptr;
}

// An elementwise op follows the latest convolution that it depends on. The epilogue ends at the
// last such op through which all results of the others pass.
std::map<int, Layer> LayersOf(const Graph& graph, const std::vector<int>& uses,
                              const Target& target) {
  struct Followers {
    std::vector<const Op*> pending;
    int open_uses = 0;
  };
  std::map<int, Layer> layers;  // By the id of the convolution.
  std::map<int, Followers> followers;
  std::vector<int> leaders(graph.ops.size(), -1);
  for (const auto& op : graph.ops) {
    int& leader = leaders[op->id];
    if (CanRunInBands(*op, target)) {
      leader = op->id;
      layers[leader] = {op.get(), PaddingOf(*op, uses)};
      followers[leader].open_uses = uses[op->result().id()];
    } else {
      for (const Value operand : op->operands) leader = std::max(leader, leaders[operand.op->id]);
      if (leader >= 0 && !CanFollow(*op, followers[leader].open_uses)) leader = -1;
      if (leader < 0) continue;
      Followers& own = followers[leader];
      own.pending.push_back(op.get());
      for (const Value operand : op->operands)
        own.open_uses -= leaders[operand.op->id] == leader ? 1 : 0;
      if (own.open_uses == 0)
        layers[leader].epilogue = Join(layers[leader].epilogue, std::exchange(own.pending, {}));
      own.open_uses += uses[op->result().id()];
    }
  }
  return layers;
}

// Each is the longest series in which a layer alone uses the one before.
std::vector<std::vector<Layer>> SeriesOf(const Graph& graph, const Target& target) {
  const std::vector<int> uses = CountUses(graph);
  std::vector<std::vector<Layer>> all;
  std::map<int, size_t> ends;  // By the id of a series' result.
  for (const auto& [id, layer] : LayersOf(graph, uses, target)) {
    const auto earlier = ends.find(layer.input().id());
    const size_t series = earlier != ends.end() ? earlier->second : all.size();
    if (series == all.size()) all.emplace_back();
    all[series].push_back(layer);
    if (uses[layer.result().id()] == 1) ends[layer.result().id()] = series;
  }
  return all;
}

// Whether the next layer takes this one's images and rows as its own.
bool KeepsAxes(const Layer& layer, const Layer& next) {
  Dims axes = Sequence(layer.result().rank());
  for (const Op* op : layer.epilogue) {
    if (op->opcode == Opcode::kTranspose) axes = Pick(axes, op->attrs.Ints(Attr::kPermutation));
  }
  const Dims input = ConvAxes::Of(*next.convolution).input;
  return axes[input[0]] == 0 && axes[input[2]] == 1 &&
         next.convolution->shape().dims[0] == layer.convolution->shape().dims[0];
}

// The multiply-adds that bands of this size save, which is 0 if they do not fit the cache.
double GainOf(const LayerRun& run, const Target& target) {
  const Dims& dims = run.layers.back().convolution->shape().dims;
  const auto bands = static_cast<double>(CeilDiv(dims[0], run.images) * CeilDiv(dims[1], run.rows));
  if (bands < kLeastBands) return 0;
  double gain = 0;
  int64_t bytes = 0;
  int64_t rows = run.rows;
  for (const Layer& layer : std::views::reverse(run.layers)) {
    const Op& op = *layer.convolution;
    const Shape& whole = op.shape();
    rows = std::min(rows, whole.dims[1]);
    const int64_t elements = whole.elements() / (whole.dims[0] * whole.dims[1]) * run.images * rows;
    bytes += elements * ByteSize(whole.type) + op.operands[1].shape().bytes();
    const double repeated =
        bands * static_cast<double>(elements) - static_cast<double>(whole.elements());
    gain -= repeated * static_cast<double>(ReductionSize(op)) + bands * kCostOfKernels;
    if (&layer != &run.layers.back() && whole.bytes() > target.cache_bytes / 2)
      gain += kCostOfPassing * static_cast<double>(whole.elements());
    rows = ExtentOfTrips(op, 0, 1, rows);
  }
  // The last layer's band is copied to its place, and the whole once more if a band sticks out.
  gain -=
      kCostOfPassing * (dims[1] % run.rows == 0 ? 0.25 : 0.75) * static_cast<double>(Product(dims));
  return bytes <= 3 * target.cache_bytes / 4 ? gain : 0;
}

struct Option {
  LayerRun run;
  double gain = 0;
};

// Bands come in even numbers, so that pairs of threads end together.
Option ChooseBands(std::span<const Layer> layers, const Target& target) {
  const Dims& dims = layers.back().convolution->shape().dims;
  LayerRun run = {{layers.begin(), layers.end()}};
  Option best;
  const auto consider = [&](int64_t images, int64_t rows) {
    run.images = images;
    run.rows = rows;
    if (const double gain = GainOf(run, target); gain > best.gain) best = {run, gain};
  };
  for (int64_t images = 1; dims[0] % images == 0; images *= 2) consider(images, dims[1]);
  for (int64_t count = 2; count <= dims[1]; count = RoundUp(count + count / 8 + 1, 2))
    consider(1, CeilDiv(dims[1], count));
  return best;
}

// The runs within a series that gain the most in all.
void ChooseRuns(std::span<const Layer> series, const Target& target, std::vector<LayerRun>& runs) {
  // For the first so many layers: their whole gain, and the run that ends with them if there is
  // one.
  std::vector<Option> best(series.size() + 1);
  for (size_t end = 2; end <= series.size(); ++end) {
    best[end].gain = best[end - 1].gain;
    for (size_t count = 2; count <= std::min(end, kMaxLayersOfRun); ++count) {
      if (!KeepsAxes(series[end - count], series[end - count + 1])) break;
      Option choice = ChooseBands(series.subspan(end - count, count), target);
      choice.gain += best[end - count].gain;
      if (choice.gain > best[end].gain) best[end] = std::move(choice);
    }
  }
  for (size_t end = series.size(); end > 0;
       end -= std::max<size_t>(best[end].run.layers.size(), 1)) {
    if (!best[end].run.layers.empty()) runs.push_back(best[end].run);
  }
}

}  // namespace

int64_t ExtentOfTrips(const Op& op, int operand, int64_t result_axis, int64_t trips) {
  const Loops loops = LoopsOf(op);
  const Loop::Walk& along = *loops[result_axis].WalkOf(operand);
  int64_t extent = (trips - 1) * along.stride + 1;
  for (const Loop& loop : loops) {
    const Loop::Walk* walk = loop.WalkOf(operand);
    if (loop.role == Loop::Role::kReduced && walk != nullptr && walk->axis == along.axis)
      extent += (loop.trips - 1) * walk->stride;
  }
  return extent;
}

std::vector<LayerRun> FindLayerRuns(const Graph& graph, const Target& target) {
  std::vector<LayerRun> runs;
  for (const std::vector<Layer>& series : SeriesOf(graph, target)) ChooseRuns(series, target, runs);
  return runs;
}

}  // namespace tenon
