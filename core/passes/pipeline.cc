#include "core/passes/pipeline.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "core/ir/fusion.h"
#include "core/ir/loops.h"
#include "core/ir/printer.h"
#include "core/ir/rewrite.h"
#include "core/ir/storage.h"
#include "core/ir/verifier.h"
#include "core/passes/calls/attention.h"
#include "core/passes/calls/calls.h"
#include "core/passes/chains/chains.h"
#include "core/passes/chains/fuse_scores.h"
#include "core/passes/lower/narrow_factors.h"
#include "core/passes/masks/tails.h"
#include "core/passes/partition/collective_passes.h"
#include "core/passes/passes.h"
#include "core/passes/updates/patch.h"

namespace tenon {
namespace {

struct Pass {
  const char* name;
  GraphPass run;  // Empty if the target has no use for it.
  bool is_optional = false;
  // A graph without such an op is spared the pass's copy.
  std::function<bool(const Op&)> concerns = AnyOp;
};

bool IsLoopWithUpdate(const Op& op) {
  return IsLoop(op) && HasOp(op, [](const Op& inner) {
           return inner.opcode == Opcode::kPad || Patch::Is(inner);
         });
}

bool SelectsUpdate(const Op& op) {
  const auto is_update = [](Value side) { return Patch::Is(*BeforeReshapes(side).op); };
  return op.opcode == Opcode::kSelect && std::ranges::any_of(op.operands, is_update);
}

// The pass also orders the axes of a dot that contracts several.
bool MayFoldTranspose(const Op& op) {
  const auto reads = [&](Opcode opcode) {
    return std::ranges::any_of(op.operands, [&](Value x) { return x.op->opcode == opcode; });
  };
  if (op.opcode == Opcode::kTranspose) return reads(Opcode::kDot);
  return op.opcode == Opcode::kDot &&
         (reads(Opcode::kTranspose) || op.attrs.Ints(Attr::kLhsContractingDimensions).size() > 1);
}

bool HasShortRows(const Op& op) {
  constexpr int64_t kLongRow = 32;
  return std::ranges::any_of(op.shapes, [](const Shape& shape) {
    return shape.rank() > 1 && shape.dims.back() < kLongRow;
  });
}

bool GivesComplex(const Op& op) { return std::ranges::any_of(op.shapes, IsComplex, &Shape::type); }

// A graph that the simplifier has left as it was need not pass through it again.
GraphPass SimplifyUnlessStable(bool fast_math) {
  const auto stable = std::make_shared<std::weak_ptr<const Graph>>();
  return [=](const Graph& graph) -> absl::StatusOr<Region> {
    if (Region known = stable->lock(); known.get() == &graph) return known;
    TENON_ASSIGN_OR_RETURN(Region simple, Simplify(graph, fast_math));
    if (simple.get() == &graph) *stable = simple;
    return simple;
  };
}

std::vector<Pass> PassesFor(const Graph& graph, const Target& target, const PassOptions& options,
                            const std::vector<bool>& is_donated) {
  const auto for_target = [&](auto pass) -> GraphPass {
    return [&target, pass](const Graph& g) { return pass(g, target); };
  };
  const Pass simplify = {"simplify", SimplifyUnlessStable(options.fast_math)};
  // A library reads past transposes, and wants operands in the types that legalize widens.
  const auto bind_dots = [&](const Graph& g) -> absl::StatusOr<Region> {
    TENON_ASSIGN_OR_RETURN(const Region folded, FoldTransposes(g));
    return BindDots(*folded, options.calls, options.allow_tf32);
  };
  const auto pack = [&](const Graph& g) { return PackOperands(g, target, is_donated); };
  const bool binds_dots = (options.calls.ops & kClaimedProducts) != 0 || options.calls.uses_tf32;
  const auto fuse_scores = [&](const Graph& g) {
    return FuseScores(g, target, options.allow_tf32);
  };
  const bool has_matrix_units = target.matrix_shapes[0].factor_type != 0;
  const auto bind_attention = [&](const Graph& g) {
    return BindAttention(g, options.calls, options.allow_tf32);
  };
  const bool binds_attention = (options.calls.ops >> TENON_CLAIM_ATTENTION & 1) != 0;
  const bool has_lanes = !target.is_gpu() && target.vector_bytes > 0;
  return {
      {"inline",
       [&](const Graph& g) {
         return InlineCallsBut(g, std::bind_front(IsClaimedComposite, std::cref(options.calls)));
       }},
      {"lower-collectives", graph.spans_devices ? GraphPass(LowerCollectives) : nullptr},
      {"order-keys", graph.spans_devices && target.is_gpu() ? GraphPass(ReduceOrderKeys) : nullptr},
      simplify,
      {"combine-all-reduces", graph.spans_devices ? GraphPass(CombineAllReduces) : nullptr, true},
      {"tile-batches", target.is_gpu() ? nullptr : for_target(TileBatches), true, IsLoop},
      {"tile-chains", has_lanes ? for_target(TileChains) : nullptr, true,
       [&](const Op& op) { return MakesScores(op, target); }},
      {"add-sparse-terms", AddSparseTermsInPlace, true, IsLoopWithUpdate},
      {"mask-updates", MaskUpdates, true, SelectsUpdate},
      {"bind-calls", [&](const Graph& g) { return BindCalls(g, options.calls, target); }, false,
       ConcernsBindCalls},
      {"expand", for_target(ExpandOps)},
      simplify,
      {"split-complex", for_target(SplitComplex), false, GivesComplex},
      {"bind-attention", binds_attention ? GraphPass(bind_attention) : nullptr},
      {"fuse-scores", has_matrix_units ? GraphPass(fuse_scores) : nullptr, true,
       [&](const Op& op) { return MakesScores(op, target); }},
      {"bind-dots", binds_dots ? GraphPass(bind_dots) : nullptr},
      {"lay-in-lanes", has_lanes ? for_target(LayBatchesInLanes) : nullptr, true, HasShortRows},
      {"legalize", for_target(Legalize)},
      simplify,
      {"fold-transposes", FoldTransposes, true, MayFoldTranspose},
      {"tile-layers", has_lanes ? for_target(TileLayers) : nullptr, true,
       [&](const Op& op) {
         return op.opcode == Opcode::kConvolution && op.shape().bytes() > target.cache_bytes / 2;
       }},
      {"skip-tails", has_lanes ? GraphPass(SkipTails) : nullptr, true,
       [](const Op& op) { return AxisOfKeys(op).has_value(); }},
      {"split", for_target(SplitOps), false,
       [&](const Op& op) { return MayNeedSplitting(op, target); }},
      {"narrow-factors", has_matrix_units ? for_target(NarrowFactors) : nullptr, true, IsProduct},
      {"optimize-loops", OptimizeLoops, true, IsControlFlow},
      {"transpose-stacks", target.is_gpu() ? GraphPass(TransposeStacks) : nullptr, true, IsLoop},
      simplify,
      {"pack-operands", has_lanes ? GraphPass(pack) : nullptr, true, IsProduct},
      {"choose-strategies", for_target(ChooseStrategies), false, IsHero},
      {"fuse-producers", for_target(FuseProducers)},
      {"fuse-outputs", FuseOutputs, true},
      {"fuse-rows", for_target(FuseRows), true},
  };
}

absl::Status CheckDisabledNames(const std::vector<Pass>& passes, const PassOptions& options) {
  for (const std::string& name : options.disabled_passes) {
    const auto matches = [&](const Pass& pass) { return pass.is_optional && name == pass.name; };
    if (std::ranges::any_of(passes, matches)) continue;
    std::string known;
    for (const Pass& pass : passes) {
      if (pass.is_optional) absl::StrAppend(&known, known.empty() ? "" : ", ", pass.name);
    }
    return InvalidArgument("cannot disable the pass '", name, "'; the optional ones are ", known);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Region> RunPasses(Region graph, const Target& target, const PassOptions& options,
                                 const std::vector<bool>& is_donated) {
  const std::vector<Pass> passes = PassesFor(*graph, target, options, is_donated);
  TENON_RETURN_IF_ERROR(CheckDisabledNames(passes, options));
  int dumped = 0;
  const auto dump = [&](const char* name) {
    if (!options.dump) return;
    options.dump(absl::StrFormat("%02d-%s.mlir", dumped++, name),
                 Print(*graph, {.locations = true, .max_constant_elements = 1024}));
  };
  dump("input");
  for (const Pass& pass : passes) {
    if (!pass.run || std::ranges::count(options.disabled_passes, pass.name) > 0) continue;
    if (HasOp(*graph, pass.concerns)) {
      TENON_ASSIGN_OR_RETURN(graph, pass.run(*graph));
    }
    options.end_phase(pass.name);
    dump(pass.name);
    if (!options.verify_each_pass) continue;
    if (const absl::Status status = Verify(*graph); !status.ok()) {
      return Internal("after the pass '", pass.name, "': ", status.message());
    }
    options.end_phase("verify");
  }
  return graph;
}

}  // namespace tenon
