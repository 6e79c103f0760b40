#include "execute.h"

#include <algorithm>
#include <array>
#include <atomic>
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

// As `cpu`, jaxlib makes a context for every call, so one is kept for the next.
std::atomic<ExecuteContext*> spare_context = nullptr;

void KeepUntil(const TenonEvent* done, std::unique_ptr<RunContext> context) {
  const auto release = [](void* held, TenonError* error) {
    tenon_error_destroy(error);
    delete static_cast<RunContext*>(held);
  };
  Check(tenon_event_on_ready(done, release, context.release()));
}

bool HasChannels(const ExecuteArguments& call) {
  return call.options != nullptr && call.options->sender_count + call.options->receiver_count > 0;
}

bool CallsBack(const ExecuteArguments& call) {
  return HasChannels(call) || call.executable->program->calls_python();
}

const ExecuteContext* ContextOf(const ExecuteOptions* options) {
  const bool has_field = options != nullptr && options->header.size >= sizeof *options;
  return has_field ? options->context : nullptr;
}

// The devices of one call share a number, and are launched from position 0 on.
int64_t RunIdAt(size_t position) {
  static std::atomic<int64_t> count = 0;
  thread_local int64_t current = 0;
  if (position == 0) current = ++count;
  return current;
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
    if (ServesPython()) options_.effect_order = ThreadNumber();  // JAX orders effects by thread.
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if (const Buffer* argument = call.arguments[position][i])
        arguments_[i] = argument->handle.get();
    }
    const auto [code, place] = program.CodeFor(*device_);
    if (HasChannels(call) || !code->sites->empty()) AttachContext(call, *code);
    view_ = {sizeof view_,      code->handle.get(), place,
             arguments_.data(), arguments_.size(),  &options_,
             results_.data(),   results_.size(),    &done_};
  }

  // It points into this object, which must not have moved.
  const TenonLaunch* view() const { return &view_; }

  // Returns the run's end on this device.
  SharedEvent HandOver(const ExecuteArguments& call) {
    SharedEvent done = Share(done_);
    if (context_ != nullptr) KeepUntil(done_, std::move(context_));
    const std::vector<int32_t>& kinds = call.executable->program->results.kind_numbers;
    for (size_t i = 0; i < results_.size(); ++i)
      call.results[position_][i] = new Buffer(results_[i], *device_->memories[kinds[i]]);
    if (call.done != nullptr) call.done[position_] = EventOf(done);
    if (!ServesPython()) return done;
    if (CallsBack(call)) NoteRun(done, std::ranges::any_of(results_, tenon_buffer_size));
    if (!tenon_event_is_ready(done_)) {
      WatchForInterrupts(done, device_->index, call.executable->program->pace);
    }
    return done;
  }

  const Device& device() const { return *device_; }

 private:
  void AttachContext(const ExecuteArguments& call, const Code& code) {
    const CompileOptions& options = call.executable->program->options;
    context_ = std::make_unique<RunContext>(RunContext{.sites = code.sites,
                                                       .run_id = RunIdAt(position_),
                                                       .device = device_->index,
                                                       .replica_count = options.replicas,
                                                       .partition_count = options.partitions});
    if (const ExecuteContext* given = ContextOf(call.options))
      context_->user_data = given->user_data;
    if (HasChannels(call)) AttachChannels(*call.options, position_, *context_, options_);
    options_.context = context_.get();
  }

  size_t position_;
  Device* device_ = nullptr;
  TenonExecuteOptions options_ = {sizeof options_};
  std::unique_ptr<RunContext> context_;
  std::pmr::vector<TenonBuffer*> arguments_;
  std::pmr::vector<TenonBuffer*> results_;
  TenonEvent* done_ = nullptr;
  TenonLaunch view_ = {};
};

void HandOver(const ExecuteArguments& call, std::span<Launch> launches) {
  // A GPU would stand idle between runs, and a run that is split waits for its other parts.
  const Device& device = launches[0].device();
  const bool served_python = ServesPython();
  const bool calls_back = CallsBack(call) && served_python;
  const bool waits = (calls_back ? device.has_host_memory : device.client->waits_for_runs) &&
                     launches.size() == call.executable->program->placement.devices.size();
  std::vector<SharedEvent> run;
  for (Launch& launch : launches) {
    SharedEvent done = launch.HandOver(call);
    if (waits) run.push_back(std::move(done));
  }
  if (!waits) return;
  WaitForCallbacks(run);
  if (served_python && !ServesPython()) StayForever();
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

void CreateContext(CreateContextArguments& call) {
  call.context = spare_context.exchange(nullptr);
  if (call.context == nullptr) call.context = new ExecuteContext;
}

void DestroyContext(Action<ExecuteContext>& call) {
  if (call.subject == nullptr) return;
  call.subject->user_data.clear();
  delete spare_context.exchange(call.subject);
}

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
