#include "core/runtime/execution/feeds.h"

#include <algorithm>

#include "core/runtime/cancellation.h"
#include "core/runtime/errors.h"

namespace tenon {

std::string ListShapes(const Shapes& shapes) {
  std::string text;
  for (const Shape& shape : shapes)
    absl::StrAppend(&text, text.empty() ? "" : ", ", ToString(shape));
  return "(" + text + ")";
}

absl::Status FeedQueue::WaitWhile(size_t size, Caller caller, std::chrono::milliseconds timeout,
                                  std::unique_lock<std::mutex>& lock) {
  const int64_t failures = failure_count_;
  const auto has_failed = [&] {
    return caller == Caller::kHost && failure_count_ > failures && !last_outcome_.ok();
  };
  TENON_RETURN_IF_ERROR(WaitUnlessCancelled(
      changed_, lock, timeout, [&] { return entries_.size() != size || has_failed(); }));
  if (entries_.size() != size) return absl::OkStatus();
  if (has_failed()) return Annotate("the run failed", last_outcome_);
  return absl::DeadlineExceededError(
      absl::StrCat("the queue stayed ", size == 0 ? "empty" : "full", " for ", timeout.count(),
                   " ms (option timeout_ms)",
                   last_outcome_.ok() ? "" : "; the last run failed: ", last_outcome_.message()));
}

void FeedQueue::NoteOutcome(const absl::Status& outcome) {
  const std::lock_guard lock(mutex_);
  last_outcome_ = outcome;
  if (!outcome.ok()) ++failure_count_;
  changed_.notify_all();
}

absl::Status FeedQueue::Push(const Shapes& shapes, std::span<const void* const> arrays,
                             Caller caller, std::chrono::milliseconds timeout) {
  Entry entry = {shapes};
  for (size_t i = 0; i < shapes.size(); ++i) {
    const auto* bytes = static_cast<const std::byte*>(arrays[i]);
    entry.arrays.emplace_back(bytes, bytes + shapes[i].bytes());
  }
  std::unique_lock lock(mutex_);
  TENON_RETURN_IF_ERROR(WaitWhile(kCapacity, caller, timeout, lock));
  entries_.push_back(std::move(entry));
  changed_.notify_all();
  return absl::OkStatus();
}

absl::Status FeedQueue::Pop(const Shapes& shapes, std::span<void* const> arrays, Caller caller,
                            std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  TENON_RETURN_IF_ERROR(WaitWhile(0, caller, timeout, lock));
  const Entry& entry = entries_.front();
  if (entry.shapes != shapes) {
    return InvalidArgument("expected ", ListShapes(shapes), ", but the next entry is ",
                           ListShapes(entry.shapes));
  }
  for (size_t i = 0; i < shapes.size(); ++i)
    std::ranges::copy(entry.arrays[i], static_cast<std::byte*>(arrays[i]));
  entries_.pop_front();
  changed_.notify_all();
  return absl::OkStatus();
}

}  // namespace tenon
