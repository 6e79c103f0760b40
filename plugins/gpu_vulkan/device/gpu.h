// Runs segments and transfers on one device.
#pragma once

#include <span>

#include "common/lapack/lapack.h"
#include "gpu_vulkan/device/heap.h"
#include "gpu_vulkan/device/program.h"

struct TenonMemory {
  tenon::plugin::vulkan::Heap::Lease range;
};

struct TenonFence {
  // A word that a dispatch sets if its loops were cut short.
  struct CutLoopFlag {
    const std::byte* word;
    const TenonProgram::Kernel* kernel;
  };

  const tenon::plugin::vulkan::Queue* queue = nullptr;
  tenon::plugin::vulkan::Ticket ticket = 0;
  std::vector<tenon::plugin::vulkan::Heap::Lease> tables;  // They hold the words.
  std::vector<CutLoopFlag> reports;

  void Wait() const;
};

namespace tenon::plugin::vulkan {

class Gpu {
 public:
  // If it `stages`, transfers go through the queue even where the host could reach the memory.
  Gpu(const TenonHost& host, const Card& card, Lapack& lapack, bool stages);

  const Card& card() const { return context_.card(); }
  std::unique_ptr<TenonProgram> Load(const CompiledModule& image) const;
  std::unique_ptr<TenonMemory> Allocate(uint64_t size);

  // These two return when they are done.
  void Write(const void* source, const TenonBinding& destination);
  void Read(const TenonBinding& source, void* destination);

  std::unique_ptr<TenonFence> Execute(const TenonProgram* program, const TenonSegment& segment);

 private:
  using Commands = std::span<const TenonCommand>;

  void Enqueue(const TenonProgram* program, const TenonSegment& segment, Commands commands,
               TenonFence& fence);
  Arguments ArgumentsOf(const Kernel& kernel, const TenonSegment& segment,
                        const TenonCommand& command, TenonFence& fence);
  void RecordDispatch(VkCommandBuffer buffer, const Kernel& kernel, const Arguments& arguments,
                      int64_t tasks);
  void RecordCopy(VkCommandBuffer buffer, const Range& from, const Range& to);
  Ticket Copy(const Range& from, const Range& to);

  const TenonHost& host_;
  Lapack& lapack_;
  const Context context_;
  const PipelineMaker pipelines_;
  Queue queue_;
  Heap device_heap_;
  Heap host_heap_;
};

}  // namespace tenon::plugin::vulkan
