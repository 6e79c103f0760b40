#include "execute.h"

#include <algorithm>
#include <array>
#include <memory_resource>

#include "buffer.h"
#include "client.h"
#include "error.h"
#include "event.h"
#include "executable.h"
#include "failures.h"
#include "host_transfer.h"
#include "python.h"

namespace tenon::pjrt {
namespace {

void KeepUntil(const TenonEvent* done, std::unique_ptr<Channels> channels) {
  const auto release = [](void* held, TenonError* error) {
    tenon_error_destroy(error);
    delete static_cast<Channels*>(held);
  };
  Check(tenon_event_on_ready(done, release, channels.release()));
}

bool CallsBack(const ExecuteArguments& call) {
  return call.options != nullptr && call.options->sender_count + call.options->receiver_count > 0;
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
    }
    if (CallsBack(call)) {
      channels_ = std::make_unique<Channels>(*call.options, position);
      channels_->Attach(options_);
    }
    if (ServesPython()) options_.effect_order = ThreadNumber();  // JAX orders effects by thread.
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

  // Returns the run's end on this device.
  SharedEvent HandOver(const ExecuteArguments& call) {
    SharedEvent done = Share(done_);
    if (channels_ != nullptr) KeepUntil(done_, std::move(channels_));
    for (size_t i = 0; i < results_.size(); ++i)
      call.results[position_][i] = new Buffer(results_[i], *device_);
    if (call.done != nullptr) call.done[position_] = EventOf(done);
    if (!ServesPython()) return done;
    if (CallsBack(call)) NoteRun(done, std::ranges::any_of(results_, tenon_buffer_size));
    if (!tenon_event_is_ready(done_)) {
      WatchForInterrupts(done, device_->index, call.executable->program->pace);
    }
    return done;
  }

  bool is_on_host() const { return device_->has_host_memory; }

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

void HandOver(const ExecuteArguments& call, std::span<Launch> launches) {
  // A GPU would stand idle between runs, and a run that is split waits for its other parts.
  const bool waits = CallsBack(call) && ServesPython() && launches[0].is_on_host() &&
                     launches.size() == call.executable->program->placement.devices.size();
  std::vector<SharedEvent> run;
  for (Launch& launch : launches) {
    SharedEvent done = launch.HandOver(call);
    if (waits) run.push_back(std::move(done));
  }
  if (!waits) return;
  WaitForCallbacks(run);
  if (!ServesPython()) StayForever();
}

void ExecuteTogether(const ExecuteArguments& call, std::pmr::memory_resource* memory) {
  std::pmr::vector<Launch> launches(memory);
  std::pmr::vector<const TenonLaunch*> views(memory);
  launches.reserve(call.device_count);
  for (size_t i = 0; i < call.device_count; ++i)
    views.push_back(launches.emplace_back(call, i, memory).view());
  const bool is_split = call.device != nullptr && call.options != nullptr;
  Check(tenon_execute_together(views.data(), views.size(),
                               is_split ? static_cast<uint32_t>(call.options->launch_id) : 0));
  if (!launches.empty()) HandOver(call, launches);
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
  // Nothing else would stop a loop whose checkpoints fail.
  if (CallsBack(call) && ServesPython()) {
    if (const auto failure = TakeUnseenFailure(Occasion::kNextCall)) throw *failure;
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
  HandOver(call, {&launch, 1});
}

}  // namespace tenon::pjrt
