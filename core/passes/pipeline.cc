#include "core/passes/pipeline.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_format.h"
#include "core/ir/printer.h"
#include "core/ir/rewrite.h"
#include "core/ir/verifier.h"
#include "core/passes/calls/calls.h"
#include "core/passes/partition/collective_passes.h"
#include "core/passes/passes.h"

namespace tenon {
namespace {

struct Pass {
  const char* name;
  GraphPass run;  // Empty if the target has no use for it.
  bool is_optional = false;
};

std::vector<Pass> PassesFor(const Graph& graph, const Target& target, const PassOptions& options) {
  const Pass simplify = {"simplify",
                         [&](const Graph& g) { return Simplify(g, options.fast_math); }};
  // A library reads past transposes, and wants operands in the types that legalize widens.
  const auto bind_dots = [&](const Graph& g) -> absl::StatusOr<Region> {
    TENON_ASSIGN_OR_RETURN(const Region folded, FoldTransposes(g));
    return BindDots(*folded, options.calls, options.allow_tf32);
  };
  const bool binds_dots = options.calls.offers_dots || options.calls.uses_tf32;
  return {
      {"inline", InlineCalls},
      {"lower-collectives", graph.spans_devices ? GraphPass(LowerCollectives) : nullptr},
      {"order-keys", graph.spans_devices && target.is_gpu() ? GraphPass(ReduceOrderKeys) : nullptr},
      simplify,
      {"combine-all-reduces", graph.spans_devices ? GraphPass(CombineAllReduces) : nullptr, true},
      {"bind-calls", [&](const Graph& g) { return BindCalls(g, options.calls); }},
      {"expand", [&](const Graph& g) { return ExpandOps(g, target); }},
      simplify,
      {"split-complex", [&](const Graph& g) { return SplitComplex(g, target); }},
      {"bind-dots", binds_dots ? GraphPass(bind_dots) : nullptr},
      {"legalize", Legalize},
      simplify,
      {"fold-transposes", FoldTransposes, true},
      {"parallelize", target.is_gpu()
                          ? GraphPass([&](const Graph& g) { return Parallelize(g, target); })
                          : nullptr},
      {"optimize-loops", OptimizeLoops, true},
      simplify,
      {"fuse-producers", [&](const Graph& g) { return FuseProducers(g, target); }},
      {"fuse-outputs", FuseOutputs, true},
      {"fuse-rows", [&](const Graph& g) { return FuseRows(g, target); }, true},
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

absl::StatusOr<Region> RunPasses(Region graph, const Target& target, const PassOptions& options) {
  const std::vector<Pass> passes = PassesFor(*graph, target, options);
  TENON_RETURN_IF_ERROR(CheckDisabledNames(passes, options));
  int dumped = 0;
  const auto dump = [&](const char* name) {
    if (!options.dump) return;
    options.dump(absl::StrFormat("%02d-%s.mlir", dumped++, name),
                 Print(*graph, {.locations = true, .max_constant_elements = 1024}));
  };
  dump("input");
  std::string times;
  for (const Pass& pass : passes) {
    if (!pass.run || std::ranges::count(options.disabled_passes, pass.name) > 0) continue;
    const auto start = std::chrono::steady_clock::now();
    TENON_ASSIGN_OR_RETURN(graph, pass.run(*graph));
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    absl::StrAppendFormat(&times, "%-16s %9.3f ms\n", pass.name, time.count());
    dump(pass.name);
    if (!options.verify_each_pass) continue;
    if (const absl::Status status = Verify(*graph); !status.ok()) {
      return Internal("after the pass '", pass.name, "': ", status.message());
    }
  }
  if (options.dump) options.dump("pass-times.txt", times);
  return graph;
}

}  // namespace tenon
