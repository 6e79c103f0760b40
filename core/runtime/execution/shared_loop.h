// A loop whose trips threads share, each with its own copy of the private slots.
#pragma once

#include <span>
#include <vector>

#include "c_api/tenon_plugin.h"
#include "core/plan/plan.h"

namespace tenon {

class SharedLoop {
 public:
  // The kind of the step that holds such a loop in an executable's table.
  static constexpr int32_t kStepKind = -2;

  SharedLoop(const LoopStep& loop, const std::vector<Slot>& slots);

  int32_t counter() const { return counter_; }
  int64_t bytes_per_thread() const { return bytes_per_thread_; }
  // Moves the private slots to the bytes of `memory` from `offset` on.
  void Rebind(std::span<TenonBinding> slots, TenonMemory* memory, int64_t offset) const;

 private:
  struct Place {
    int32_t slot;
    int64_t offset;
  };

  int32_t counter_;
  int64_t bytes_per_thread_ = 0;
  std::vector<Place> places_;
};

}  // namespace tenon
