#include "core/runtime/execution/kept_copies.h"

namespace tenon {
namespace {

alignas(kSlotAlignment) constexpr int32_t kZero = 0;
alignas(kSlotAlignment) constexpr int32_t kOne = 1;

// What the keeper knows the copy's source by. Null if a caller could change that.
const void* OriginalOf(const Slot& slot, const TenonBinding& source,
                       std::span<const ArrayRef> arguments) {
  if (slot.space == Slot::Space::kConstants) return source.memory;
  Array& array = *arguments[slot.index];
  if (array.imported != nullptr || array.loans > 0) return nullptr;
  if (!array.may_have_copies) array.may_have_copies = true;
  return &array;
}

}  // namespace

absl::Status KeptCopies::Bind(const Executable& executable, std::span<const ArrayRef> arguments,
                              std::span<TenonBinding> slots) {
  const std::vector<KeptCopy>& all = executable.plan().kept_copies;
  if (all.empty()) return absl::OkStatus();
  Device& device = *executable.device();
  TENON_ASSIGN_OR_RETURN(zero_, device.Wrap(&kZero, sizeof kZero));
  TENON_ASSIGN_OR_RETURN(one_, device.Wrap(&kOne, sizeof kOne));
  for (const KeptCopy& kept : all) {
    const TenonBinding& source = slots[kept.source];
    const void* original = OriginalOf(executable.plan().slots[kept.source], source, arguments);
    const uint64_t recipe =
        absl::HashOf(kept.recipe, source.offset);  // Small constants share memory.
    const auto bytes = static_cast<int64_t>(slots[kept.copy].size);
    std::shared_ptr<CopyKeeper::Copy> copy =
        original != nullptr ? device.copies().Find(original, recipe, bytes) : nullptr;
    slots[kept.has_copy].memory = (copy ? one_ : zero_).get();
    slots[kept.must_fill].memory = (copy && !copy->is_filled ? one_ : zero_).get();
    if (copy == nullptr) {
      slots[kept.copy] = {};
      continue;
    }
    slots[kept.copy].memory = copy->memory.get();
    copies_.push_back(std::move(copy));
  }
  return absl::OkStatus();
}

void KeptCopies::Publish() {
  for (const std::shared_ptr<CopyKeeper::Copy>& copy : copies_) copy->is_filled = true;
  copies_.clear();
}

}  // namespace tenon
