#include "execute.h"

#include <array>
#include <memory_resource>

#include "buffer.h"
#include "error.h"
#include "event.h"
#include "executable.h"
#include "host_transfer.h"

namespace tenon::pjrt {
namespace {

void KeepUntil(const TenonEvent* done, std::unique_ptr<Channels> channels) {
  const auto release = [](void* held, TenonError* error) {
    tenon_error_destroy(error);
    delete static_cast<Channels*>(held);
  };
  Check(tenon_event_on_ready(done, release, channels.release()));
}

// One device's part of a call.
class Launch {
 public:
  Launch(const ExecuteArguments& call, size_t position, std::pmr::memory_resource* memory)
      : position_(position),
        arguments_(call.argument_count, memory),
        results_(call.executable->program->results.types.size(), memory) {
    Program& program = *call.executable->program;
    device_ = call.device != nullptr ? call.device : program.placement.devices[position];
    if (const ExecuteOptions* given = call.options) {
      options_.kept_arguments = given->kept_arguments.items;
      options_.kept_argument_count = given->kept_arguments.count;
      if (given->sender_count + given->receiver_count > 0) {
        channels_ = std::make_unique<Channels>(*given, position);
        channels_->Attach(options_);
      }
    }
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if (const Buffer* argument = call.arguments[position][i])
        arguments_[i] = argument->handle.get();
    }
    const auto [code, place] = program.CodeFor(*device_);
    view_ = {sizeof view_,
             code,
             place,
             arguments_.data(),
             arguments_.size(),
             &options_,
             results_.data(),
             results_.size(),
             &done_};
  }

  // It points into this object, which must not have moved.
  const TenonLaunch* view() const { return &view_; }

  void HandOver(const ExecuteArguments& call) {
    Owned<TenonEvent, tenon_event_destroy> done(done_);
    if (channels_ != nullptr) KeepUntil(done_, std::move(channels_));
    for (size_t i = 0; i < results_.size(); ++i)
      call.results[position_][i] = new Buffer(results_[i], *device_);
    if (call.done != nullptr) call.done[position_] = EventOf(done.release());
  }

 private:
  size_t position_;
  Device* device_ = nullptr;
  TenonExecuteOptions options_ = {sizeof options_};
  std::unique_ptr<Channels> channels_;
  std::pmr::vector<TenonBuffer*> arguments_;
  std::pmr::vector<TenonBuffer*> results_;
  TenonEvent* done_ = nullptr;
  TenonLaunch view_ = {};
};

void ExecuteTogether(const ExecuteArguments& call, std::pmr::memory_resource* memory) {
  std::pmr::vector<Launch> launches(memory);
  std::pmr::vector<const TenonLaunch*> views(memory);
  launches.reserve(call.device_count);
  for (size_t i = 0; i < call.device_count; ++i)
    views.push_back(launches.emplace_back(call, i, memory).view());
  const bool is_split = call.device != nullptr && call.options != nullptr;
  Check(tenon_execute_together(views.data(), views.size(),
                               is_split ? static_cast<uint32_t>(call.options->launch_id) : 0));
  for (Launch& launch : launches) launch.HandOver(call);
}

}  // namespace

void Execute(ExecuteArguments& call) {
  if (call.executable->is_deleted) {
    throw Error(TENON_FAILED_PRECONDITION, "the executable has been deleted");
  }
  const Program& program = *call.executable->program;
  const size_t expected = call.device != nullptr ? 1 : program.placement.devices.size();
  if (call.device_count != expected) {
    throw Error(TENON_INVALID_ARGUMENT,
                "the executable runs on " +
                    (expected == 1 ? "one device" : std::to_string(expected) + " devices") +
                    ", but got arguments for " + std::to_string(call.device_count));
  }
  // Most calls have few enough buffers to stay off the heap.
  std::array<std::byte, 512> stack;
  std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
  if (expected != 1 || program.options.replicas > 1 || program.options.partitions > 1)
    return ExecuteTogether(call, &memory);
  Launch launch(call, 0, &memory);
  const TenonLaunch& only = *launch.view();
  Check(tenon_execute(only.executable, only.arguments, only.argument_count, only.options,
                      only.results, only.result_count, only.done));
  launch.HandOver(call);
}

}  // namespace tenon::pjrt
