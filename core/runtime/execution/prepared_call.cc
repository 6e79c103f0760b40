#include "core/runtime/execution/prepared_call.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "core/runtime/errors.h"
#include "core/runtime/execution/custom_calls.h"
#include "core/runtime/execution/sequencer.h"
#include "core/runtime/execution/task_group.h"
#include "core/runtime/shape_view.h"
#include "os/float_mode.h"

namespace tenon {
namespace {

using Kind = CallAttribute::Kind;
static_assert(static_cast<int>(Kind::kScalar) == TENON_CONFIG_SCALAR &&
              static_cast<int>(Kind::kList) == TENON_CONFIG_LIST);

absl::Status Call(const CustomFunction& custom, TenonCustomCall call) {
  const CallbackScope callback;
  const DefaultFloatMode restored_afterwards;
  TaskGroup tasks(call.thread_count);
  call.tasks = &tasks;
  return ToStatus(custom.function(custom.context, &call));
}

}  // namespace

PreparedCall::PreparedCall(const ExternalCall& call, size_t site)
    : attributes_(UnpackCallAttributes(call.attributes)),
      aliased_operands_(call.results.size(), -1) {
  if (attributes_.ok()) attributes_view_ = View(*attributes_);
  for (const Shape& shape : call.operands) shapes_.push_back(ViewOf(shape));
  for (const Shape& shape : call.results) shapes_.push_back(ViewOf(shape));
  for (size_t i = 0; i < call.aliases.size(); i += 2)
    aliased_operands_[call.aliases[i]] = call.aliases[i + 1];
  view_ = {.struct_size = sizeof view_,
           .target = call.target.c_str(),
           .config = call.config.c_str(),
           .config_size = call.config.size(),
           .operand_shapes = shapes_.data(),
           .operand_count = call.operands.size(),
           .result_shapes = shapes_.data() + call.operands.size(),
           .result_count = call.results.size(),
           .attributes = &attributes_view_,
           .aliased_operands = aliased_operands_.data(),
           .site = site};
}

TenonConfigValue PreparedCall::View(CallAttribute& attribute) {
  TenonConfigValue view = {attribute.name.c_str(), static_cast<int32_t>(attribute.kind)};
  if (attribute.kind == Kind::kDictionary || attribute.kind == Kind::kList) {
    std::vector<TenonConfigValue>& items = item_views_.emplace_back();
    for (CallAttribute& item : attribute.items) items.push_back(View(item));
    view.data = items.data();
    view.count = items.size();
  } else if (attribute.kind == Kind::kString) {
    view.count = attribute.bytes.size();
    attribute.bytes.push_back('\0');
    view.data = attribute.bytes.data();
  } else if (attribute.kind != Kind::kOther) {
    view.type = static_cast<int32_t>(attribute.type);
    view.data = attribute.bytes.data();
    view.count = attribute.bytes.size() / ByteSize(attribute.type);
  }
  return view;
}

absl::Status PreparedCall::Run(const Device& device, int place, void* run_context,
                               std::span<const TenonBinding> bindings) const {
  TENON_RETURN_IF_ERROR(attributes_.status());
  TENON_ASSIGN_OR_RETURN(const CustomFunction custom,
                         FindCustomFunction(device.backend(), view_.target));
  const size_t first_result = view_.operand_count;
  absl::InlinedVector<void*, 8> arrays;
  std::vector<std::vector<std::byte>> staged;  // Where the device has memory of its own.
  for (const TenonBinding& binding : bindings) {
    arrays.push_back(device.has_host_memory() ? device.HostAddress(binding)
                                              : staged.emplace_back(binding.size).data());
    if (!staged.empty() && staged.size() <= first_result)
      TENON_RETURN_IF_ERROR(device.Read(binding, arrays.back()));
  }
  for (size_t i = 0; i < aliased_operands_.size(); ++i) {
    if (aliased_operands_[i] < 0) continue;
    std::copy_n(static_cast<const std::byte*>(arrays[aliased_operands_[i]]),
                bindings[first_result + i].size, static_cast<std::byte*>(arrays[first_result + i]));
  }
  TenonCustomCall call = view_;
  call.operands = arrays.data();
  call.results = arrays.data() + first_result;
  call.run_context = run_context;
  call.place = place;
  call.thread_count = device.backend().thread_count();
  TENON_RETURN_IF_ERROR(Call(custom, call));
  for (size_t i = first_result; i < staged.size(); ++i)
    TENON_RETURN_IF_ERROR(device.Write(arrays[i], bindings[i]));
  return absl::OkStatus();
}

void ScheduleTask(const TenonCustomCall& call, void (*task)(void* data), void* data) {
  static_cast<TaskGroup*>(call.tasks)->Schedule(task, data);
}

}  // namespace tenon
