#include "gpu_cuda/gpu.h"

#include <algorithm>
#include <utility>

#include "common/lapack/claims.h"

namespace tenon::plugin::cuda {
namespace {

// Fewer launches are no slower than a graph.
constexpr size_t kLeastCommandsInGraph = 3;
// Some drivers crash on a graph whose kernel has more than 4 KiB of parameters.
constexpr size_t kMostBindingsInGraph = 512;

}  // namespace

CommandNames::CommandNames(const TenonProgram& program, const TenonSegment& segment,
                           std::span<const TenonCommand> commands)
    : program_(&program), claims_(segment.claims), count_(commands.size()) {
  std::copy_n(commands.begin(), std::min(count_, first_.size()), first_.begin());
}

std::string CommandNames::ToString() const {
  if (count_ == 0) return "earlier work";
  std::string text;
  for (const TenonCommand& command : std::span(first_).first(std::min(count_, first_.size()))) {
    if (!text.empty()) text += ", ";
    if (command.kind == TENON_COMMAND_DISPATCH) {
      text += "kernel " + program_->KernelOf(command).name;
    } else {
      text += command.kind == TENON_COMMAND_COPY ? "a copy" : claims_[command.kernel]->description;
    }
  }
  if (count_ > first_.size()) text += " and " + std::to_string(count_ - first_.size()) + " more";
  return text;
}

Gpu::Gpu(const TenonHost& host, const Context& context, Libraries& libraries, Settings settings)
    : host_(host),
      context_(context),
      driver_(context.driver()),
      libraries_(libraries),
      settings_(settings),
      compute_(context.NewStream()),
      allocator_(context, compute_.get()),
      transfers_(host, context),
      routines_(context, libraries, allocator_, transfers_),
      graphs_(context) {}

// Frees may still be queued.
Gpu::~Gpu() { driver_.cuStreamSynchronize(compute_.get()); }

std::unique_ptr<TenonFence> Gpu::Execute(const TenonProgram& program, const TenonSegment& segment) {
  const Commands commands(segment.commands, segment.command_count);
  auto fence = std::make_unique<TenonFence>(program.device, TakeEvent(),
                                            CommandNames(program, segment, commands));
  try {
    size_t first = 0;
    for (size_t i = 0; i < commands.size(); ++i) {
      if (IsNode(segment, commands[i])) continue;
      Enqueue(program, segment, commands.subspan(first, i - first));
      if (commands[i].kind == TENON_COMMAND_CLAIM && !LibraryOf(segment, commands[i])) {
        RunOnHost(segment, commands[i]);
      } else {
        Enqueue(program, segment, commands.subspan(i, 1));
      }
      first = i + 1;
    }
    Enqueue(program, segment, commands.subspan(first));
    const CUresult result = driver_.cuEventRecord(fence->event.get(), compute_.get());
    if (result != CUDA_SUCCESS)
      driver_.Fail(result, "record the end of " + fence->commands.ToString());
  } catch (...) {
    driver_.cuStreamSynchronize(compute_.get());
    throw;
  }
  return fence;
}

const Library* Gpu::LibraryOf(const TenonSegment& segment, const TenonCommand& claim) const {
  return libraries_.For(segment.claims[claim.kernel]->op);
}

bool Gpu::IsNode(const TenonSegment& segment, const TenonCommand& command) const {
  if (command.kind != TENON_COMMAND_CLAIM) return command.slot_count <= kMostBindingsInGraph;
  const Library* library = LibraryOf(segment, command);
  return settings_.captures_libraries && library != nullptr && library->facts().can_be_captured;
}

void Gpu::Enqueue(const TenonProgram& program, const TenonSegment& segment, Commands commands) {
  const std::lock_guard lock(launch_mutex_);
  const auto launch_all = [&](NodeChain* chain) {
    for (const TenonCommand& command : commands) Launch(program, segment, command, chain);
  };
  CUgraphExec graph = nullptr;
  if (settings_.uses_graphs && commands.size() >= kLeastCommandsInGraph) {
    Sign(segment, commands);
    graph = graphs_.Find(&program, signature_, commands.size(),
                         [&](NodeChain& chain) { launch_all(&chain); });
  }
  if (!graph) return launch_all(nullptr);
  const CUresult result = driver_.cuGraphLaunch(graph, compute_.get());
  if (result != CUDA_SUCCESS) {
    driver_.Fail(result,
                 "launch the graph of " + CommandNames(program, segment, commands).ToString());
  }
}

void Gpu::RunOnHost(const TenonSegment& segment, const TenonCommand& command) {
  const TenonClaim& claim = *segment.claims[command.kernel];
  WithContext(claim.description, [&] {
    driver_.Check(driver_.cuStreamSynchronize(compute_.get()), "compute its operands");
    ExecuteClaimOnCopies(
        host_, libraries_.lapack(), segment, command,
        [&](const TenonBinding& from, void* to) {
          transfers_.Read(AddressOf(from), to, from.size);
        },
        [&](const void* from, const TenonBinding& to) {
          transfers_.Write(from, AddressOf(to), to.size);
        });
  });
}

void Gpu::Sign(const TenonSegment& segment, Commands commands) {
  signature_.clear();
  for (const TenonCommand& command : commands) {
    signature_.push_back(command.kind);
    signature_.push_back(command.kernel);
    signature_.push_back(command.kind == TENON_COMMAND_COPY ? segment.slots[command.slots[0]].size
                                                            : command.task_count);
    for (const int32_t slot : std::span(command.slots, command.slot_count)) {
      signature_.push_back(AddressOf(segment.slots[slot]));
    }
  }
}

void Gpu::Launch(const TenonProgram& program, const TenonSegment& segment,
                 const TenonCommand& command, NodeChain* chain) {
  CUstream stream = compute_.get();
  addresses_.resize(command.slot_count);
  parameters_.resize(command.slot_count);
  for (size_t i = 0; i < command.slot_count; ++i) {
    addresses_[i] = AddressOf(segment.slots[command.slots[i]]);
    parameters_[i] = &addresses_[i];
  }
  CUresult result = CUDA_SUCCESS;
  if (command.kind == TENON_COMMAND_COPY) {
    const uint64_t size = segment.slots[command.slots[0]].size;
    if (size == 0) return;
    result = chain ? chain->AddCopy(addresses_[1], addresses_[0], size)
                   : driver_.cuMemcpyDtoDAsync(addresses_[1], addresses_[0], size, stream);
  } else if (command.kind == TENON_COMMAND_CLAIM) {
    const TenonClaim& claim = *segment.claims[command.kernel];
    const auto call = [&](CUstream on) {
      routines_.Launch(program, claim, addresses_,
                       segment.slots[command.slots[command.slot_count - 1]].size, on);
    };
    WithContext(claim.description, [&] {
      if (chain) {
        result = chain->AddCaptured(call);
      } else {
        call(stream);
      }
    });
  } else if (command.task_count > 0) {
    const TenonProgram::Kernel& kernel = program.KernelOf(command);
    const auto groups = static_cast<unsigned>(command.task_count);
    result = chain ? chain->AddKernel({.func = kernel.function,
                                       .gridDimX = groups,
                                       .gridDimY = 1,
                                       .gridDimZ = 1,
                                       .blockDimX = kernel.group_size,
                                       .blockDimY = 1,
                                       .blockDimZ = 1,
                                       .sharedMemBytes = kernel.dynamic_shared_bytes,
                                       .kernelParams = parameters_.data()})
                   : driver_.cuLaunchKernel(kernel.function, groups, 1, 1, kernel.group_size, 1, 1,
                                            kernel.dynamic_shared_bytes, stream, parameters_.data(),
                                            nullptr);
  }
  if (result == CUDA_SUCCESS && settings_.waits_for_each_command)
    result = driver_.cuStreamSynchronize(stream);
  if (result != CUDA_SUCCESS)
    driver_.Fail(result, "run " + CommandNames(program, segment, {&command, 1}).ToString());
}

Owned<CUevent> Gpu::TakeEvent() {
  const std::lock_guard lock(events_mutex_);
  if (spare_events_.empty()) return context_.NewEvent();
  Owned<CUevent> event = std::move(spare_events_.back());
  spare_events_.pop_back();
  return event;
}

std::unique_ptr<TenonFence> Gpu::NewFence(int32_t device) {
  auto fence = std::make_unique<TenonFence>(device, TakeEvent());
  driver_.Check(driver_.cuEventRecord(fence->event.get(), compute_.get()), "record an event");
  return fence;
}

void Gpu::Wait(TenonFence& fence) {
  Owned<CUevent> event = std::move(fence.event);
  const CUresult result = driver_.cuEventSynchronize(event.get());
  if (fence.on_end) std::exchange(fence.on_end, nullptr)();
  if (result != CUDA_SUCCESS) driver_.Fail(result, "finish " + fence.commands.ToString());
  const std::lock_guard lock(events_mutex_);
  spare_events_.push_back(std::move(event));
}

uint64_t Gpu::Try(const TenonClaim& claim, uint64_t workspace_limit) {
  const std::lock_guard lock(launch_mutex_);
  return routines_.Try(claim, workspace_limit);
}

void Gpu::Forget(const TenonProgram& program) {
  const std::lock_guard lock(launch_mutex_);
  graphs_.Forget(&program);
  routines_.Forget(program);
}

}  // namespace tenon::plugin::cuda
