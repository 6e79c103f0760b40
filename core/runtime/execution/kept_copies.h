// The packed copies that one run reads or fills.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/runtime/execution/executable.h"
#include "core/runtime/memory/array.h"

namespace tenon {

class KeptCopies {
 public:
  // Binds the slots of each copy in the plan.
  absl::Status Bind(const Executable& executable, std::span<const ArrayRef> arguments,
                    std::span<TenonBinding> slots);
  // For a run that has succeeded: lets later ones read what it has filled.
  void Publish();

 private:
  std::shared_ptr<TenonMemory> zero_;
  std::shared_ptr<TenonMemory> one_;
  std::vector<std::shared_ptr<CopyKeeper::Copy>> copies_;
};

}  // namespace tenon
