// A custom call of an executable, in the form that its function takes.
#pragma once

#include <list>
#include <span>
#include <vector>

#include "c_api/tenon_calls.h"
#include "core/ir/ops/call_attributes.h"
#include "core/ir/ops/external_call.h"
#include "core/runtime/device.h"

namespace tenon {

class PreparedCall {
 public:
  // `call` must outlive this.
  PreparedCall(const ExternalCall& call, size_t site);
  PreparedCall(const PreparedCall&) = delete;
  PreparedCall& operator=(const PreparedCall&) = delete;

  const TenonCustomCall& view() const { return view_; }

  // `bindings` are the operands and then the results, which no work may be using.
  absl::Status Run(const Device& device, int place, void* run_context,
                   std::span<const TenonBinding> bindings) const;

 private:
  TenonConfigValue View(CallAttribute& attribute);

  absl::StatusOr<CallAttribute> attributes_;
  std::list<std::vector<TenonConfigValue>> item_views_;
  TenonConfigValue attributes_view_ = {};
  std::vector<TenonShape> shapes_;
  std::vector<int64_t> aliased_operands_;
  TenonCustomCall view_ = {};
};

// For a call that PreparedCall::Run made, and that has not ended.
void ScheduleTask(const TenonCustomCall& call, void (*task)(void* data), void* data);

}  // namespace tenon
