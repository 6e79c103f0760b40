#include "core/runtime/executable.h"

#include <map>

#include "core/runtime/errors.h"

namespace tenon {
namespace {

struct GeneratedCode {
  std::string bytes;
  std::map<std::string, std::string> listings;  // By suffix.
  absl::Status status;                          // No exception may pass through the plugin.

  template <typename Change>
  static void Update(void* context, const Change& change) {
    auto& code = *static_cast<GeneratedCode*>(context);
    code.status.Update(CatchExceptions([&] {
      change(code);
      return absl::OkStatus();
    }));
  }
  static void AppendCode(void* context, const void* bytes, size_t size) {
    Update(context,
           [&](GeneratedCode& code) { code.bytes.append(static_cast<const char*>(bytes), size); });
  }
  static void AppendListing(void* context, const char* suffix, const char* text, size_t size) {
    Update(context, [&](GeneratedCode& code) { code.listings[suffix].append(text, size); });
  }
};

absl::Status CheckElementTypes(const std::vector<Function>& functions,
                               const TenonDeviceDescription& target) {
  for (const Function& function : functions) {
    for (const TenonInstruction& instruction : function.instructions) {
      if (instruction.lanes > 0 && instruction.type != TENON_TYPE_INVALID &&
          (target.element_types >> instruction.type & 1) == 0) {
        return Unimplemented("the program needs ", TypeName(ElementType{instruction.type}),
                             ", which ", target.name, " does not support");
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> GenerateCode(const Backend& backend,
                                         const std::vector<Function>& functions,
                                         const TenonDeviceDescription& target,
                                         const Executable::Dump& dump) {
  TENON_RETURN_IF_ERROR(CheckElementTypes(functions, target));
  std::vector<TenonFunction> views;
  for (const Function& function : functions) views.push_back(function.View());
  std::vector<const TenonFunction*> pointers;
  for (const TenonFunction& view : views) pointers.push_back(&view);
  const TenonModule module = {sizeof module, pointers.data(), pointers.size()};

  GeneratedCode code;
  const TenonCompileOutput output = {sizeof output, &code, GeneratedCode::AppendCode,
                                     dump ? GeneratedCode::AppendListing : nullptr};
  const absl::Status status =
      ToStatus(backend.table().compile(backend.handle(), target.target, &module, &output));
  for (const auto& [suffix, text] : code.listings) dump("code." + suffix, text);
  TENON_RETURN_IF_ERROR(Annotate("plugin " + backend.plugin().file.name, status));
  TENON_RETURN_IF_ERROR(code.status);
  return std::move(code.bytes);
}

TenonCommand Convert(const Command& command) {
  static_assert(static_cast<int>(Command::Kind::kCopy) == TENON_COMMAND_COPY &&
                static_cast<int>(Command::Kind::kClaim) == TENON_COMMAND_CLAIM);
  return {static_cast<int32_t>(command.kind), command.kernel, command.task_count,
          command.slots.data(), command.slots.size()};
}

void PrepareSwaps(const LoopStep& loop, PreparedStep& prepared) {
  std::vector<int32_t>& slots = prepared.swapped_slots;
  for (const auto& [first, second] : loop.swaps) slots.insert(slots.end(), {first, second});
  for (size_t i = 0; i < slots.size(); i += 2) {
    prepared.commands.push_back({.kind = TENON_COMMAND_COPY, .slots = &slots[i], .slot_count = 2});
  }
}

}  // namespace

Executable::Executable(Plan plan, std::shared_ptr<Device> device)
    : device_(std::move(device)), plan_(std::move(plan)) {
  steps_ = Prepare(plan_.steps);
  for (ExternalCall& call : plan_.claims) {
    call.claim->description = call.description.c_str();
    claims_.push_back(&*call.claim);
  }
  for (const Function& function : plan_.functions) kernel_count_ += function.is_subroutine ? 0 : 1;
}

Executable::~Executable() {
  const Backend& backend = device_->backend();
  if (load_status_.ok()) backend.table().unload(backend.handle(), program_);
}

absl::StatusOr<std::shared_ptr<const Executable>> Executable::Load(
    Plan plan, const std::shared_ptr<Device>& device, const TenonDeviceDescription& target,
    const Dump& dump) {
  const Backend& backend = device->backend();
  std::shared_ptr<Executable> self(new Executable(std::move(plan), device));
  const std::vector<Function> functions = std::move(self->plan_.functions);
  TENON_ASSIGN_OR_RETURN(const std::string code, GenerateCode(backend, functions, target, dump));
  self->code_bytes_ = static_cast<int64_t>(code.size());
  self->load_status_ =
      !backend.absence().ok()
          ? backend.absence()
          : Annotate(absl::StrCat("device ", device->index(), " cannot load code for target ",
                                  target.target),
                     ToStatus(backend.table().load(backend.handle(), device->index(), code.data(),
                                                   code.size(), &self->program_)));
  if (self->load_status_.ok()) {
    TENON_RETURN_IF_ERROR(self->UploadConstants());
  } else if (backend.absence().ok() &&
             absl::string_view(target.target) == device->description().target) {
    return self->load_status_;
  }
  self->plan_.constants.clear();
  return self;
}

std::vector<PreparedStep> Executable::Prepare(const Steps& steps) {
  std::vector<PreparedStep> block;
  block.reserve(steps.size());
  for (const Step& step : steps) {
    PreparedStep& prepared = block.emplace_back(&step);
    if (const auto* segment = std::get_if<SegmentStep>(&step.action)) {
      for (const Command& command : segment->commands)
        prepared.commands.push_back(Convert(command));
    } else if (const auto* loop = std::get_if<LoopStep>(&step.action)) {
      prepared.blocks.push_back(Prepare(loop->condition));
      prepared.blocks.push_back(Prepare(loop->body));
      PrepareSwaps(*loop, prepared);
    } else if (const auto* branch = std::get_if<BranchStep>(&step.action)) {
      for (const Steps& arm : branch->branches) prepared.blocks.push_back(Prepare(arm));
    } else if (const auto* transfer = std::get_if<HostTransferStep>(&step.action)) {
      (transfer->to_host ? sends_ : receives_) = true;
    }
    command_count_ += static_cast<int64_t>(prepared.commands.size());
  }
  return block;
}

absl::Status Executable::UploadConstants() {
  TENON_ASSIGN_OR_RETURN(constants_, device_->memory().Allocate(plan_.constant_bytes));
  for (const PooledConstant& constant : plan_.constants) {
    const std::span<const std::byte> bytes = constant.value.bytes();
    TENON_RETURN_IF_ERROR(device_->Write(
        bytes.data(), {constants_.get(), static_cast<uint64_t>(constant.offset), bytes.size()}));
  }
  return absl::OkStatus();
}

int64_t Executable::footprint() const {
  constexpr int64_t kLoadedProgramBytes = 16 << 10;  // Code is mapped in whole pages.
  constexpr int64_t kCommandBytes = 128;
  return kLoadedProgramBytes + code_bytes_ + plan_.constant_bytes + command_count_ * kCommandBytes +
         static_cast<int64_t>(plan_.slots.size() * sizeof(Slot));
}

}  // namespace tenon
