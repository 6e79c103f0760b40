#include "core/runtime/execution/executable.h"

#include <algorithm>

#include "core/plan/labels.h"
#include "core/runtime/errors.h"
#include "core/runtime/plugins/code_generation.h"

namespace tenon {
namespace {

// In the table, this kind of leaf names a PreparedStep in place of a kernel.
constexpr int32_t kPreparedStep = -1;
constexpr int64_t kLargeConstantBytes = 16 << 10;

}  // namespace

TenonCommand ViewOf(const Command& command) {
  static_assert(static_cast<int>(Command::Kind::kCopy) == TENON_COMMAND_COPY &&
                static_cast<int>(Command::Kind::kClaim) == TENON_COMMAND_CLAIM);
  return {static_cast<int32_t>(command.kind), command.kernel, command.task_count,
          command.slots.data(), command.slots.size()};
}

Executable::Executable(Plan plan, std::shared_ptr<Device> device)
    : device_(std::move(device)), plan_(std::move(plan)) {
  table_.wrap_loop = [this](const LoopStep& loop) { Wrap(loop); };
  table_.AddBlock(plan_.steps, [this](const Step& step) { Prepare(step); });
  for (ExternalCall& call : plan_.claims) {
    call.claim->description = call.description.c_str();
    if (call.claim->op == TENON_CLAIM_CALL) {
      call.claim->call =
          &claimed_calls_.emplace_back(std::make_unique<PreparedCall>(call, 0))->view();
    }
    claims_.push_back(&*call.claim);
  }
}

Executable::~Executable() {
  const Backend& backend = device_->backend();
  if (load_status_.ok() && !backend.owning_process().is_inherited()) {
    backend.table().unload(backend.handle(), program_);
  }
}

absl::StatusOr<Image> Executable::Generate(Plan plan, const Backend& backend,
                                           const TenonDeviceDescription& target) {
  const std::vector<Function> functions = std::move(plan.functions);
  TENON_ASSIGN_OR_RETURN(std::string code, GenerateCode(backend, functions, target, nullptr));
  return Image{std::move(plan), std::move(code),
               std::ranges::count(functions, false, &Function::is_subroutine)};
}

absl::StatusOr<Executable::Copies> Executable::Load(
    Image image, const std::vector<std::shared_ptr<Device>>& devices,
    const TenonDeviceDescription& target) {
  const auto code = std::make_shared<const std::string>(std::move(image.code));
  std::vector<std::shared_ptr<Executable>> copies;
  for (const std::shared_ptr<Device>& device : std::span(devices).first(devices.size() - 1)) {
    copies.emplace_back(new Executable(image.plan, device));
  }
  copies.emplace_back(new Executable(std::move(image.plan), devices.back()));
  for (const std::shared_ptr<Executable>& copy : copies) {
    copy->kernel_count_ = image.kernel_count;
    copy->code_ = code;
    TENON_RETURN_IF_ERROR(copy->LoadCode(target));
  }
  return Copies(copies.begin(), copies.end());
}

absl::StatusOr<Image> Executable::ToImage() const {
  Image image = {plan_, *code_, kernel_count_};
  if (!load_status_.ok()) return image;
  for (size_t i = 0; i < plan_.slots.size(); ++i) {
    const Slot& slot = plan_.slots[i];
    if (slot.space != Slot::Space::kConstants || slot.size == 0) continue;
    std::vector<std::byte> bytes(slot.size);
    TENON_RETURN_IF_ERROR(device_->Read(bindings_[i], bytes.data()));
    image.plan.constants.push_back(
        {slot.offset, Literal({ElementType::kU8, {slot.size}}, std::move(bytes))});
  }
  return image;
}

absl::Status Executable::LoadCode(const TenonDeviceDescription& target) {
  const Backend& backend = device_->backend();
  const std::string& code = *code_;
  load_status_ =
      !backend.absence().ok()
          ? backend.absence()
          : Annotate(absl::StrCat("device ", device_->index(), " cannot load code for target ",
                                  target.target),
                     ToStatus(backend.table().load(backend.handle(), device_->index(), code.data(),
                                                   code.size(), &program_)));
  if (load_status_.ok()) {
    TENON_RETURN_IF_ERROR(UploadConstants());
    plan_.constants.clear();
  } else if (backend.absence().ok() &&
             absl::string_view(target.target) == device_->description().target) {
    return load_status_;
  }
  return absl::OkStatus();
}

void Executable::Wrap(const LoopStep& loop) {
  if (!loop.private_slots.empty()) {
    table_.Add(
        {.kind = SharedLoop::kStepKind, .kernel = static_cast<int32_t>(shared_loops_.size())});
    shared_loops_.emplace_back(loop, plan_.slots);
    return;
  }
  if (device_->backend().table().wait == nullptr) return;  // Its segments are only calls.
  if (std::optional<UnrolledLoop> unrolled = UnrolledLoop::Of(loop)) {
    table_.Add(
        {.kind = UnrolledLoop::kStepKind, .kernel = static_cast<int32_t>(unrolled_loops_.size())});
    unrolled_loops_.push_back(*std::move(unrolled));
  }
}

void Executable::Prepare(const Step& step) {
  table_.Add({.kind = kPreparedStep, .kernel = static_cast<int32_t>(steps_.size())});
  PreparedStep& prepared = steps_.emplace_back(&step);
  prepared.first_part = static_cast<int32_t>(part_count_);
  if (IsPart(step)) ++part_count_;
  if (const auto* segment = std::get_if<SegmentStep>(&step.action)) {
    for (const Command& command : segment->commands) prepared.commands.push_back(ViewOf(command));
    part_count_ += std::ssize(segment->commands);
  } else if (const auto* transfer = std::get_if<HostTransferStep>(&step.action)) {
    if (transfer->is_feed) feeds_.push_back(transfer);
    (transfer->to_host ? sends_ : receives_) |= !transfer->is_feed;
  } else if (const auto* collective = std::get_if<CollectiveStep>(&step.action)) {
    collectives_.push_back(collective);
  } else if (const auto* call = std::get_if<CallStep>(&step.action)) {
    calls_.push_back(std::make_unique<PreparedCall>(*call->call, calls_.size()));
    prepared.call = calls_.back().get();
  }
}

absl::StatusOr<TenonMemory*> Executable::Share(std::span<const std::byte> bytes) {
  if (bytes.empty()) return nullptr;
  TENON_ASSIGN_OR_RETURN(ConstantStore::Block block, device_->constants().Share(bytes));
  return constants_.emplace_back(std::move(block))->get();
}

// A large constant has a block to itself, which other executables can share. The rest lie in one.
absl::Status Executable::UploadConstants() {
  absl::flat_hash_map<int64_t, std::span<const std::byte>> value_at;
  for (const auto& [offset, value] : plan_.constants) value_at[offset] = value.bytes();
  std::vector<std::byte> pool;
  std::vector<size_t> pooled_slots;
  for (const Slot& slot : plan_.slots) {
    TenonBinding& binding = bindings_.emplace_back(TenonBinding{
        nullptr, static_cast<uint64_t>(slot.offset), static_cast<uint64_t>(slot.size)});
    if (slot.space != Slot::Space::kConstants) continue;
    binding.offset = 0;
    if (slot.size == 0) continue;
    const std::span<const std::byte> value = value_at[slot.offset];
    if (std::ssize(value) != slot.size) return absl::DataLossError("a constant has no value");
    if (slot.size >= kLargeConstantBytes) {
      TENON_ASSIGN_OR_RETURN(binding.memory, Share(value));
      continue;
    }
    binding.offset = pool.size();
    pool.insert(pool.end(), value.begin(), value.end());
    pool.resize(RoundUp(std::ssize(pool), kSlotAlignment));
    pooled_slots.push_back(bindings_.size() - 1);
  }
  TENON_ASSIGN_OR_RETURN(TenonMemory* const memory, Share(pool));
  for (const size_t slot : pooled_slots) bindings_[slot].memory = memory;
  return absl::OkStatus();
}

int64_t Executable::footprint() const {
  constexpr int64_t kLoadedProgramBytes = 16 << 10;  // Code is mapped in whole pages.
  constexpr int64_t kPartBytes = 320;                // With its label.
  // The code is there twice: as it is loaded, and as it would be saved.
  return kLoadedProgramBytes + 2 * code_bytes() + plan_.constant_bytes + part_count_ * kPartBytes +
         static_cast<int64_t>(plan_.slots.size() * (sizeof(Slot) + sizeof(TenonBinding)));
}

}  // namespace tenon
