// Bounded queues of arrays between the host and running programs.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <span>
#include <vector>

#include "core/base/status.h"
#include "core/ir/shape.h"

namespace tenon {

// Such as "(tensor<2xf32>, tensor<i32>)".
std::string ListShapes(const Shapes& shapes);

// Each call waits up to `timeout`, and changes nothing if it fails.
class FeedQueue {
 public:
  static constexpr size_t kCapacity = 16;

  enum class Caller : uint8_t { kHost, kProgram };

  absl::Status Push(const Shapes& shapes, std::span<const void* const> arrays, Caller caller,
                    std::chrono::milliseconds timeout);
  absl::Status Pop(const Shapes& shapes, std::span<void* const> arrays, Caller caller,
                   std::chrono::milliseconds timeout);

  // Takes the outcome of a run. A failure ends the host's present waits, and is named by any wait
  // that times out before a run succeeds.
  void NoteOutcome(const absl::Status& outcome);

 private:
  struct Entry {
    Shapes shapes;
    std::vector<std::vector<std::byte>> arrays = {};
  };

  absl::Status WaitWhile(size_t size, Caller caller, std::chrono::milliseconds timeout,
                         std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Entry> entries_;
  absl::Status last_outcome_;
  int64_t failure_count_ = 0;
};

struct Feeds {  // Of one replica.
  FeedQueue in;
  FeedQueue out;
};

}  // namespace tenon
