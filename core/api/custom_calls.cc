// Custom calls: their functions, and what a provider of them may ask and be asked.
#include "core/api/custom_calls.h"

#include "core/api/handles.h"
#include "core/runtime/errors.h"
#include "core/runtime/execution/custom_calls.h"

namespace tenon {
namespace {

using Answer = absl::StatusOr<std::optional<Program>>;

Answer Ask(const TenonCallProvider& provider, const Op& call, const Program& proposal) {
  const std::string& target = call.attrs.String(Attr::kCallTargetName);
  if (IsReservedTarget(target)) return std::nullopt;
  const std::string& config = call.attrs.String(Attr::kBackendConfig);
  const SignatureView tiles(proposal, &proposal.signature);
  const TenonPartitionRequest request = {sizeof request, target.c_str(),           config.c_str(),
                                         config.size(),  proposal.partition_count, tiles.view()};
  TenonComputation* answer = nullptr;
  TenonError* error = provider.partition(provider.context, &request, &answer);
  const std::unique_ptr<TenonComputation> replacement(answer);
  TENON_RETURN_IF_ERROR(ToStatus(error));
  return replacement != nullptr ? std::optional(replacement->program) : std::nullopt;
}

}  // namespace

partition::CallSplitter SplitterOf(const Backend& backend, SplitAnswers& answers) {
  if (backend.call_provider().partition == nullptr) return nullptr;
  return [&](const Op& call, const Program& proposal) -> Answer {
    TENON_ASSIGN_OR_RETURN(answers.emplace_back(), Ask(backend.call_provider(), call, proposal));
    return answers.back();
  };
}

partition::CallSplitter Repeating(const SplitAnswers& answers) {
  return [&answers, next = size_t{0}](const Op&, const Program&) mutable -> Answer {
    return next < answers.size() ? answers[next++] : std::nullopt;
  };
}

}  // namespace tenon

using namespace tenon;

TenonError* tenon_custom_call_register(const char* plugin, const char* target,
                                       TenonCustomCallFunction function, void* context) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(plugin);
    TENON_REQUIRE_POINTER(target);
    TENON_REQUIRE_POINTER(function);
    return RegisterCustomFunction(plugin, target, {function, context});
  });
}

const TenonCustomCall* tenon_executable_custom_call(const TenonExecutable* executable,
                                                    size_t site) {
  if (executable == nullptr || site >= executable->any().calls().size()) return nullptr;
  return &executable->any().calls()[site]->view();
}

void tenon_custom_call_schedule(const TenonCustomCall* call, void (*task)(void* data), void* data) {
  if (task == nullptr) return;
  if (call == nullptr || call->tasks == nullptr) return task(data);
  ScheduleTask(*call, task, data);
}
