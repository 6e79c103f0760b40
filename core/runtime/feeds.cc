#include "core/runtime/feeds.h"

#include <algorithm>

namespace tenon {
namespace {

absl::Status Stayed(absl::string_view state, std::chrono::milliseconds timeout) {
  return absl::DeadlineExceededError(absl::StrCat("the queue stayed ", state, " for ",
                                                  timeout.count(), " ms (option timeout_ms)"));
}

}  // namespace

std::string ListShapes(const std::vector<Shape>& shapes) {
  std::string text;
  for (const Shape& shape : shapes)
    absl::StrAppend(&text, text.empty() ? "" : ", ", ToString(shape));
  return "(" + text + ")";
}

absl::Status FeedQueue::Push(const std::vector<Shape>& shapes, std::span<const void* const> arrays,
                             std::chrono::milliseconds timeout) {
  Entry entry = {shapes};
  for (size_t i = 0; i < shapes.size(); ++i) {
    const auto* bytes = static_cast<const std::byte*>(arrays[i]);
    entry.arrays.emplace_back(bytes, bytes + shapes[i].bytes());
  }
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, timeout, [&] { return entries_.size() < kCapacity; }))
    return Stayed("full", timeout);
  entries_.push_back(std::move(entry));
  changed_.notify_all();
  return absl::OkStatus();
}

absl::Status FeedQueue::Pop(const std::vector<Shape>& shapes, std::span<void* const> arrays,
                            std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, timeout, [&] { return !entries_.empty(); }))
    return Stayed("empty", timeout);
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
