#include "gpu_vulkan/device/gpu.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/lapack/claims.h"
#include "gpu_vulkan/device/submissions.h"

namespace tenon::plugin::vulkan {
namespace {

// A transfer alternates between two chunks, so that the host and the device copy at once.
constexpr uint64_t kChunkBytes = 4 << 20;

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kVisible =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkMemoryPropertyFlags kCached = kVisible | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

std::vector<VkMemoryPropertyFlags> DeviceMemoryChoices(const Card& card, bool stages) {
  if (stages || card.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return {kLocal};
  return {kLocal | kCached, kLocal};
}

Range RangeOf(const TenonBinding& binding) {
  return binding.memory ? binding.memory->range->Part(binding.offset, binding.size) : Range{};
}

// Cuts a transfer into chunks, and gives each a place in staging memory.
class Chunks {
 public:
  Chunks(Heap& heap, const Range& whole)
      : whole_(whole), staging_(heap.Allocate(std::min(whole.size, 2 * kChunkBytes))) {}

  uint64_t count() const { return (whole_.size + kChunkBytes - 1) / kChunkBytes; }
  Range OnDevice(uint64_t i) const {
    return whole_.Part(i * kChunkBytes, std::min(kChunkBytes, whole_.size - i * kChunkBytes));
  }
  Range Staged(uint64_t i) const { return staging_->Part(i % 2 * kChunkBytes, OnDevice(i).size); }

 private:
  const Range whole_;
  const Heap::Lease staging_;
};

}  // namespace

Gpu::Gpu(const TenonHost& host, const Card& card, Lapack& lapack, bool stages)
    : host_(host),
      lapack_(lapack),
      context_(card),
      pipelines_(context_),
      queue_(context_),
      device_heap_(context_, queue_, DeviceMemoryChoices(card, stages)),
      host_heap_(context_, queue_, {kCached, kVisible}) {}

std::unique_ptr<TenonProgram> Gpu::Load(const CompiledModule& image) const {
  return std::make_unique<TenonProgram>(host_, pipelines_, image);
}

std::unique_ptr<TenonMemory> Gpu::Allocate(uint64_t size) {
  return std::make_unique<TenonMemory>(device_heap_.Allocate(size));
}

void Gpu::RecordCopy(VkCommandBuffer buffer, const Range& from, const Range& to) {
  if (from.size == 0) return;
  queue_.Order(buffer);
  const VkBufferCopy region = {from.offset, to.offset, from.size};
  context_.vk().vkCmdCopyBuffer(buffer, from.block->buffer.get(), to.block->buffer.get(), 1,
                                &region);
}

Ticket Gpu::Copy(const Range& from, const Range& to) {
  return queue_.Submit([&](VkCommandBuffer buffer) { RecordCopy(buffer, from, to); });
}

void Gpu::Write(const void* source, const TenonBinding& destination) {
  if (destination.size == 0) return;
  const Range range = RangeOf(destination);
  if (std::byte* mapped = range.mapped()) {
    std::memcpy(mapped, source, range.size);
    return;
  }
  const Chunks chunks(host_heap_, range);
  Ticket last = 0;
  for (uint64_t i = 0; i < chunks.count(); ++i) {
    const Range staged = chunks.Staged(i);
    std::memcpy(staged.mapped(), static_cast<const std::byte*>(source) + i * kChunkBytes,
                staged.size);
    queue_.Wait(std::exchange(last, Copy(staged, chunks.OnDevice(i))));
  }
  queue_.Wait(last);
}

void Gpu::Read(const TenonBinding& source, void* destination) {
  if (source.size == 0) return;
  const Range range = RangeOf(source);
  if (const std::byte* mapped = range.mapped()) {
    std::memcpy(destination, mapped, range.size);
    return;
  }
  const Chunks chunks(host_heap_, range);
  const auto fetch = [&](uint64_t i) {
    return i < chunks.count() ? Copy(chunks.OnDevice(i), chunks.Staged(i)) : 0;
  };
  Ticket last = fetch(0);
  for (uint64_t i = 0; i < chunks.count(); ++i) {
    queue_.Wait(std::exchange(last, fetch(i + 1)));
    const Range staged = chunks.Staged(i);
    std::memcpy(static_cast<std::byte*>(destination) + i * kChunkBytes, staged.mapped(),
                staged.size);
  }
}

std::unique_ptr<TenonFence> Gpu::Execute(const TenonProgram* program, const TenonSegment& segment) {
  const Commands commands(segment.commands, segment.command_count);
  auto fence = std::make_unique<TenonFence>(&queue_);
  size_t first = 0;
  for (size_t i = 0; i < commands.size(); ++i) {
    if (commands[i].kind != TENON_COMMAND_CLAIM) continue;
    Enqueue(program, segment, commands.subspan(first, i - first), *fence);
    fence->Wait();
    WithContext(segment.claims[commands[i].kernel]->description, [&] {
      ExecuteClaimOnCopies(host_, lapack_, segment, commands[i], std::bind_front(&Gpu::Read, this),
                           std::bind_front(&Gpu::Write, this));
    });
    first = i + 1;
  }
  Enqueue(program, segment, commands.subspan(first), *fence);
  return fence;
}

void Gpu::Enqueue(const TenonProgram* program, const TenonSegment& segment, Commands commands,
                  TenonFence& fence) {
  const auto record = [&](const Submission& pieces, VkCommandBuffer buffer) {
    for (const auto& [command, first_task, task_count] : pieces) {
      if (command->kind == TENON_COMMAND_COPY) {
        RecordCopy(buffer, RangeOf(segment.slots[command->slots[0]]),
                   RangeOf(segment.slots[command->slots[1]]));
      } else {
        const Kernel& kernel = program->KernelOf(*command);
        Arguments arguments = ArgumentsOf(kernel, segment, *command, fence);
        arguments.first_task = first_task;
        RecordDispatch(buffer, kernel, arguments, task_count);
      }
    }
  };
  fence.ticket = queue_.last_submitted();
  try {
    for (const Submission& pieces : CutIntoSubmissions(card(), program, segment, commands))
      fence.ticket = queue_.Submit([&](VkCommandBuffer buffer) { record(pieces, buffer); });
  } catch (...) {
    queue_.Wait(fence.ticket);  // Without a fence, core takes it that nothing is running.
    throw;
  }
}

Arguments Gpu::ArgumentsOf(const Kernel& kernel, const TenonSegment& segment,
                           const TenonCommand& command, TenonFence& fence) {
  const auto new_table = [&](uint64_t bytes) {
    return *fence.tables.emplace_back(host_heap_.Allocate(bytes));
  };
  Arguments arguments;
  uint64_t* addresses = arguments.bindings.data();
  if (kernel.binding_count > Arguments::kMaxBindings) {
    const Range table = new_table(kernel.binding_count * sizeof(uint64_t));
    arguments.bindings[0] = table.address();
    addresses = reinterpret_cast<uint64_t*>(table.mapped());
  }
  for (size_t i = 0; i < kernel.binding_count; ++i)
    addresses[i] = RangeOf(segment.slots[command.slots[i]]).address();
  if (kernel.reports_cut_loops) {
    const Range word = new_table(sizeof(uint32_t));
    std::memset(word.mapped(), 0, sizeof(uint32_t));
    arguments.report = word.address();
    fence.reports.push_back({word.mapped(), &kernel});
  }
  return arguments;
}

// The pieces of one dispatch need no barrier between them.
void Gpu::RecordDispatch(VkCommandBuffer buffer, const Kernel& kernel, const Arguments& arguments,
                         int64_t tasks) {
  const Instance& vk = context_.vk();
  if (arguments.first_task == 0) queue_.Order(buffer);
  vk.vkCmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, kernel.pipeline.get());
  vk.vkCmdPushConstants(buffer, pipelines_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                        sizeof arguments, &arguments);
  vk.vkCmdDispatch(buffer, tasks, 1, 1);
}

}  // namespace tenon::plugin::vulkan

void TenonFence::Wait() const {
  queue->Wait(ticket);
  for (const CutLoopFlag& report : reports) {
    if (*reinterpret_cast<const uint32_t*>(report.word) == 0) continue;
    throw tenon::plugin::Failure(
        TENON_RESOURCE_EXHAUSTED,
        "the loops of kernel " + report.kernel->name +
            " made more trips than the driver allows, and it cut them short");
  }
}
