#include "core/api/refusal.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_join.h"
#include "core/plan/source_map.h"
#include "core/runtime/plugins/code_generation.h"

namespace tenon {

// A plugin compiles whole modules, so this searches for the shortest one that it refuses.
absl::Status NameRefusedOps(const Request& request, absl::Status error) {
  if (!absl::IsUnimplemented(error)) return error;
  const absl::StatusOr<Plan> plan = PlanFor(request);
  if (!plan.ok()) return error;
  const std::vector<Function>& functions = plan->functions;
  const auto generate_first = [&](int64_t count) {
    return GenerateCode(request.devices[0]->backend(),
                        {functions.begin(), functions.begin() + count}, request.target, nullptr)
        .status();
  };
  const auto counts = std::views::iota(int64_t{0}, int64_t{std::ssize(functions)});
  const int64_t refused = std::ranges::partition_point(
                              counts, [&](int64_t count) { return generate_first(count).ok(); }) -
                          counts.begin();
  if (refused == 0) return error;

  // A subroutine is made just before the first kernel that calls it.
  const int64_t kernel = std::ranges::find(functions.begin() + refused - 1, functions.end(), false,
                                           &Function::is_subroutine) -
                         functions.begin();
  std::vector<bool> runs_kernel;
  ForEachPart(plan->steps, [&](const Step&, const Command* command) {
    runs_kernel.push_back(command != nullptr && command->kind == Command::Kind::kDispatch &&
                          command->kernel == kernel);
  });
  const auto part =
      static_cast<int32_t>(std::ranges::find(runs_kernel, true) - runs_kernel.begin());
  if (part == std::ssize(runs_kernel)) return error;
  const SourceMap sources(plan->labels, request.program());
  const std::string lines = absl::StrJoin(sources.LinesOf(part), ", ");
  // With several refusals, the whole module's may be that of another kernel.
  return Annotate(absl::StrCat(sources.labels()[part].ops, lines.empty() ? "" : " at ", lines),
                  generate_first(refused));
}

}  // namespace tenon
