// A device's one queue. Its commands run strictly one after another.
#pragma once

#include <atomic>
#include <deque>

#include "gpu_vulkan/device/context.h"

namespace tenon::plugin::vulkan {

// Submissions are numbered from 1.
using Ticket = uint64_t;

class Queue {
 public:
  explicit Queue(const Context& context);
  ~Queue() { Drain(); }

  // `record` calls Order before each command. Once the work is done, the host sees its writes.
  Ticket Submit(const std::function<void(VkCommandBuffer)>& record);
  void Order(VkCommandBuffer commands) const;

  Ticket last_submitted() const { return last_submitted_; }
  Ticket LastDone() const;
  void Wait(Ticket ticket) const;
  // For closing: waits for all work, while no thread submits any, and ignores errors.
  void Drain() const { vk_.vkQueueWaitIdle(queue_); }

 private:
  struct Batch {
    VkCommandBuffer commands;
    Ticket ticket;
  };

  Batch& TakeBatch();
  void Barrier(VkCommandBuffer commands, VkPipelineStageFlags stages, VkAccessFlags accesses) const;

  const Context& context_;
  const Instance& vk_;
  VkQueue queue_ = nullptr;
  Owned<VkSemaphore> timeline_;
  Owned<VkCommandPool> pool_;
  std::mutex mutex_;
  std::deque<Batch> batches_;  // Oldest first.
  std::atomic<Ticket> last_submitted_ = 0;
};

}  // namespace tenon::plugin::vulkan
