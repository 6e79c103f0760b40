// A device in use: its compute stream, and all that serves it.
#pragma once

#include <array>
#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include "gpu_cuda/allocator.h"
#include "gpu_cuda/graph_cache.h"
#include "gpu_cuda/program.h"
#include "gpu_cuda/routines.h"
#include "gpu_cuda/transfers.h"

namespace tenon::plugin::cuda {

// Names some commands in a message, and costs little until then.
class CommandNames {
 public:
  CommandNames() = default;
  CommandNames(const TenonProgram& program, const TenonSegment& segment,
               std::span<const TenonCommand> commands);
  std::string ToString() const;

 private:
  const TenonProgram* program_ = nullptr;
  const TenonClaim* const* claims_ = nullptr;
  size_t count_ = 0;
  std::array<TenonCommand, 8> first_ = {};  // Their slots are not used.
};

}  // namespace tenon::plugin::cuda

struct TenonFence {
  int32_t device;
  tenon::plugin::cuda::Owned<CUevent> event;
  tenon::plugin::cuda::CommandNames commands = {};
  std::function<void()> on_end = {};  // Called when the wait is over, if it is set.
};

namespace tenon::plugin::cuda {

struct Settings {
  bool uses_graphs;
  bool captures_libraries;
  bool waits_for_each_command;
};

// Every call needs the context to be current, the constructor and destructor too.
class Gpu {
 public:
  Gpu(const TenonHost& host, const Context& context, Libraries& libraries, Settings settings);
  ~Gpu();

  const Context& context() const { return context_; }
  CUstream compute_stream() const { return compute_.get(); }
  Allocator& allocator() { return allocator_; }
  Transfers& transfers() { return transfers_; }

  // If this throws, nothing of the segment is still running.
  std::unique_ptr<TenonFence> Execute(const TenonProgram& program, const TenonSegment& segment);
  // For all that is on the compute stream.
  std::unique_ptr<TenonFence> NewFence(int32_t device);
  void Wait(TenonFence& fence);
  void Forget(const TenonProgram& program);
  // As Routines::Try.
  uint64_t Try(const TenonClaim& claim, uint64_t workspace_limit);

 private:
  using Commands = std::span<const TenonCommand>;

  const Library* LibraryOf(const TenonSegment& segment, const TenonCommand& claim) const;
  bool IsNode(const TenonSegment& segment, const TenonCommand& command) const;
  void Enqueue(const TenonProgram& program, const TenonSegment& segment, Commands commands);
  // On the compute stream, or as a node of `chain` if that is given.
  void Launch(const TenonProgram& program, const TenonSegment& segment, const TenonCommand& command,
              NodeChain* chain = nullptr);
  void RunOnHost(const TenonSegment& segment, const TenonCommand& command);
  void Sign(const TenonSegment& segment, Commands commands);
  Owned<CUevent> TakeEvent();

  const TenonHost& host_;
  const Context& context_;
  const Driver& driver_;
  Libraries& libraries_;
  const Settings settings_;
  Owned<CUstream> compute_;
  Allocator allocator_;
  Transfers transfers_;

  std::mutex launch_mutex_;  // For the next five.
  Routines routines_;
  GraphCache graphs_;
  std::vector<uint64_t> signature_;
  std::vector<CUdeviceptr> addresses_;
  std::vector<void*> parameters_;

  std::mutex events_mutex_;
  std::vector<Owned<CUevent>> spare_events_;
};

}  // namespace tenon::plugin::cuda
