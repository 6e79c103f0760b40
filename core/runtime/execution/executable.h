// A plan that is loaded on a device.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/plan/image.h"
#include "core/plan/step_table.h"
#include "core/runtime/device.h"
#include "core/runtime/execution/prepared_call.h"
#include "core/runtime/execution/profile.h"
#include "core/runtime/execution/shared_loop.h"
#include "core/runtime/execution/unrolled_loop.h"

namespace tenon {

// A step that is no loop or branch, in the form that plugins and custom calls take.
struct PreparedStep {
  const Step* step;
  std::vector<TenonCommand> commands = {};  // Of a segment.
  int32_t first_part = 0;  // The number of the step, or of a segment's first command: see labels.h.
  const PreparedCall* call = nullptr;
};

// Points into `command`.
TenonCommand ViewOf(const Command& command);

class Executable {
 public:
  using Copies = std::vector<std::shared_ptr<const Executable>>;

  // Has the plugin generate code for `target`.
  static absl::StatusOr<Image> Generate(Plan plan, const Backend& backend,
                                        const TenonDeviceDescription& target);
  // On each device, loads the code and uploads the constants. That code for another target than the
  // device's does not load is no error yet.
  static absl::StatusOr<Copies> Load(Image image,
                                     const std::vector<std::shared_ptr<Device>>& devices,
                                     const TenonDeviceDescription& target);

  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable();

  // Reads the constants back from the device.
  absl::StatusOr<Image> ToImage() const;

  const std::shared_ptr<Device>& device() const { return device_; }
  // Without its functions and the values of its constants, once the device has them.
  const Plan& plan() const { return plan_; }
  const StepTable& table() const { return table_; }
  const PreparedStep& StepOf(const TenonStep& leaf) const { return steps_[leaf.kernel]; }
  const SharedLoop& SharedLoopOf(const TenonStep& step) const { return shared_loops_[step.kernel]; }
  const UnrolledLoop& UnrolledLoopOf(const TenonStep& step) const {
    return unrolled_loops_[step.kernel];
  }
  const std::vector<const TenonClaim*>& claims() const { return claims_; }
  const absl::Status& load_status() const { return load_status_; }
  TenonProgram* program() const { return program_; }
  // One for each slot. Only those of constants have their memory.
  const std::vector<TenonBinding>& bindings() const { return bindings_; }
  // Of a plan that has an explanation.
  Profile& profile() const { return profile_; }

  bool sends() const { return sends_; }
  bool receives() const { return receives_; }
  // These include the steps of loops and branches.
  const std::vector<const HostTransferStep*>& feeds() const { return feeds_; }
  const std::vector<const CollectiveStep*>& collectives() const { return collectives_; }
  const std::vector<std::unique_ptr<PreparedCall>>& calls() const { return calls_; }
  int64_t kernel_count() const { return kernel_count_; }
  int64_t code_bytes() const { return std::ssize(*code_); }
  // Roughly the memory, on the host and the device, that this keeps in use.
  int64_t footprint() const;

 private:
  Executable(Plan plan, std::shared_ptr<Device> device);
  void Wrap(const LoopStep& loop);
  void Prepare(const Step& step);
  absl::Status LoadCode(const TenonDeviceDescription& target);
  absl::Status UploadConstants();
  absl::StatusOr<TenonMemory*> Share(std::span<const std::byte> bytes);

  std::shared_ptr<Device> device_;
  Plan plan_;
  bool sends_ = false;
  bool receives_ = false;
  int64_t part_count_ = 0;
  int64_t kernel_count_ = 0;
  std::shared_ptr<const std::string> code_;
  StepTable table_;
  std::vector<PreparedStep> steps_;
  std::vector<SharedLoop> shared_loops_;
  std::vector<UnrolledLoop> unrolled_loops_;
  std::vector<const TenonClaim*> claims_;
  std::vector<const HostTransferStep*> feeds_;
  std::vector<const CollectiveStep*> collectives_;
  std::vector<std::unique_ptr<PreparedCall>> calls_;
  std::vector<std::unique_ptr<PreparedCall>> claimed_calls_;
  absl::Status load_status_ = absl::UnknownError("not loaded");
  TenonProgram* program_ = nullptr;
  std::vector<ConstantStore::Block> constants_;
  std::vector<TenonBinding> bindings_;
  mutable Profile profile_;
};

}  // namespace tenon
