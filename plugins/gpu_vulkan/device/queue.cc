#include "gpu_vulkan/device/queue.h"

namespace tenon::plugin::vulkan {
namespace {

constexpr VkPipelineStageFlags kStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

}  // namespace

Queue::Queue(const Context& context) : context_(context), vk_(context.vk()) {
  vk_.vkGetDeviceQueue(context.device(), context.card().queue_family, 0, &queue_);
  const VkSemaphoreTypeCreateInfo timeline = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                              .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  timeline_ =
      context.Create(vk_.vkCreateSemaphore, vk_.vkDestroySemaphore,
                     {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &timeline}, "create a semaphore");
  pool_ = context.Create(vk_.vkCreateCommandPool, vk_.vkDestroyCommandPool,
                         {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                          .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                          .queueFamilyIndex = context.card().queue_family},
                         "create a command pool");
}

Queue::Batch& Queue::TakeBatch() {
  VkCommandBuffer commands = nullptr;
  if (!batches_.empty() && batches_.front().ticket <= LastDone()) {
    commands = batches_.front().commands;
    Check(vk_.vkResetCommandBuffer(commands, 0), "reset a command buffer");
    batches_.pop_front();
  } else {
    const VkCommandBufferAllocateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = pool_.get(),
        .commandBufferCount = 1};
    Check(vk_.vkAllocateCommandBuffers(context_.device(), &info, &commands),
          "allocate a command buffer");
  }
  return batches_.emplace_back(Batch{commands, 0});
}

Ticket Queue::Submit(const std::function<void(VkCommandBuffer)>& record) {
  const std::lock_guard lock(mutex_);
  Batch& batch = TakeBatch();
  const VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                          .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
  Check(vk_.vkBeginCommandBuffer(batch.commands, &begin), "record commands");
  record(batch.commands);
  Barrier(batch.commands, VK_PIPELINE_STAGE_HOST_BIT,
          VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT);
  Check(vk_.vkEndCommandBuffer(batch.commands), "record commands");
  vk_.ThrowFindings();  // A driver may do anything with invalid commands.

  const Ticket ticket = last_submitted_ + 1;
  VkSemaphore timeline = timeline_.get();
  const VkTimelineSemaphoreSubmitInfo value = {
      .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
      .signalSemaphoreValueCount = 1,
      .pSignalSemaphoreValues = &ticket};
  const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                             .pNext = &value,
                             .commandBufferCount = 1,
                             .pCommandBuffers = &batch.commands,
                             .signalSemaphoreCount = 1,
                             .pSignalSemaphores = &timeline};
  Check(vk_.vkQueueSubmit(queue_, 1, &info, nullptr), "submit commands");
  return last_submitted_ = batch.ticket = ticket;
}

void Queue::Barrier(VkCommandBuffer commands, VkPipelineStageFlags stages,
                    VkAccessFlags accesses) const {
  const VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                   .srcAccessMask = kWrites,
                                   .dstAccessMask = accesses};
  vk_.vkCmdPipelineBarrier(commands, kStages, stages, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

void Queue::Order(VkCommandBuffer commands) const { Barrier(commands, kStages, kReads | kWrites); }

Ticket Queue::LastDone() const {
  Ticket ticket = 0;
  Check(vk_.vkGetSemaphoreCounterValue(context_.device(), timeline_.get(), &ticket),
        "ask how far the device is");
  return ticket;
}

void Queue::Wait(Ticket ticket) const {
  VkSemaphore timeline = timeline_.get();
  const VkSemaphoreWaitInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                    .semaphoreCount = 1,
                                    .pSemaphores = &timeline,
                                    .pValues = &ticket};
  Check(vk_.vkWaitSemaphores(context_.device(), &info, UINT64_MAX), "finish the device's work");
}

}  // namespace tenon::plugin::vulkan
