#include <algorithm>
#include <array>

#include "absl/container/flat_hash_map.h"
#include "core/api/handles.h"
#include "core/runtime/execution/execution.h"

namespace tenon {
namespace {

using Buffers = std::span<TenonBuffer* const>;
using Flags = absl::InlinedVector<bool, 64>;

std::string WithLayout(const Shape& shape) {
  if (shape.minor_to_major.empty()) return ToString(shape);
  return absl::StrCat(ToString(shape), " in layout ", ToString(shape.minor_to_major));
}

absl::StatusOr<ArrayRef> ReadArgument(const TenonBuffer* buffer, const Shape& expected,
                                      const Device& device) {
  if (buffer == nullptr) return InvalidArgument("the buffer is null");
  const Shape& actual = buffer->shape();
  if (actual != expected && !(expected.type == ElementType::kToken && actual.bytes() == 0)) {
    return InvalidArgument("expected ", WithLayout(expected), ", got ", WithLayout(actual));
  }
  TENON_ASSIGN_OR_RETURN(ArrayRef array, buffer->array());
  if (&array->device->backend() != &device.backend()) {
    return InvalidArgument("the buffer belongs to another client than the executable");
  }
  if (array->device.get() != &device) {
    return InvalidArgument("the buffer is on device ", buffer->device(),
                           ", but the executable is for device ", device.index());
  }
  return array;
}

absl::Status ReadArguments(const TenonExecutable& handle, const Device& device, Buffers buffers,
                           ArrayRefs& arrays) {
  const std::vector<Port>& parameters = handle.signature->parameters();
  if (buffers.size() != parameters.size()) {
    return InvalidArgument("expected ", parameters.size(), " arguments, got ", buffers.size());
  }
  arrays.reserve(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    auto array = ReadArgument(buffers[i], parameters[i].shape, device);
    if (!array.ok()) {
      const std::string& name = parameters[i].name;
      return Annotate(absl::StrCat("argument ", i, name.empty() ? "" : " (" + name + ")"),
                      array.status());
    }
    arrays.push_back(*std::move(array));
  }
  return absl::OkStatus();
}

absl::StatusOr<Flags> FindDonations(const std::vector<Port>& parameters,
                                    const TenonExecuteOptions& options) {
  Flags donated;
  for (const Port& port : parameters) donated.push_back(port.donated);
  if (options.kept_argument_count > 0) TENON_REQUIRE_POINTER(options.kept_arguments);
  for (const int64_t kept : std::span(options.kept_arguments, options.kept_argument_count)) {
    if (kept < 0 || kept >= donated.size()) {
      return InvalidArgument("cannot keep argument ", kept, " of ", donated.size());
    }
    donated[kept] = false;
  }
  return donated;
}

absl::Status CheckDonatedOnce(Buffers buffers, const Flags& donated) {
  if (buffers.size() < 2 || std::ranges::count(donated, true) == 0) return absl::OkStatus();
  absl::flat_hash_map<const TenonBuffer*, size_t> first_uses(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    const size_t first = first_uses.try_emplace(buffers[i], i).first->second;
    if (first != i && (donated[first] || donated[i])) {
      return InvalidArgument("the buffer donated as argument ", donated[first] ? first : i,
                             " is also passed as argument ", donated[first] ? i : first);
    }
  }
  return absl::OkStatus();
}

absl::Status Feed(Feeds& feeds, const HostTransferStep& step, std::span<void* const> arrays,
                  std::chrono::milliseconds timeout) {
  constexpr FeedQueue::Caller kProgram = FeedQueue::Caller::kProgram;
  return step.to_host ? Annotate("outfeed", feeds.out.Push(step.shapes, arrays, kProgram, timeout))
                      : Annotate("infeed", feeds.in.Pop(step.shapes, arrays, kProgram, timeout));
}

absl::StatusOr<HostTransferHandler> HandlerFor(const TenonExecutable& handle, int place,
                                               const TenonExecuteOptions& options) {
  const Executable& executable = handle.any();
  if (executable.sends() && options.send == nullptr) {
    return InvalidArgument("the program sends to the host, but no send callback is given");
  }
  if (executable.receives() && options.receive == nullptr) {
    return InvalidArgument("the program receives from the host, but no receive callback is given");
  }
  if (!executable.sends() && !executable.receives() && handle.feeds == nullptr)
    return HostTransferHandler();
  return [options, feeds = handle.feeds, replica = place / handle.assignment.value.partitions,
          timeout = handle.launcher->cluster().timeout()](const HostTransferStep& step,
                                                          std::span<void* const> arrays) {
    if (step.is_feed) return Feed((*feeds)[replica], step, arrays, timeout);
    std::vector<TenonShape> shapes;
    for (const Shape& shape : step.shapes) shapes.push_back(ViewOf(shape));
    const TenonChannelCallback callback = step.to_host ? options.send : options.receive;
    return ToStatus(
        callback(options.context, step.channel, shapes.data(), arrays.data(), arrays.size()));
  };
}

void ReportToFeeds(const TenonExecutable& handle, int place, Event& done) {
  done.OnReady([feeds = handle.feeds,
                replica = place / handle.assignment.value.partitions](const absl::Status& outcome) {
    (*feeds)[replica].in.NoteOutcome(outcome);
    (*feeds)[replica].out.NoteOutcome(outcome);
  });
}

// Refuses at once, while the donated arguments are still whole, a run that can never fit.
absl::Status CheckFits(const TenonExecutable& handle, Device& device) {
  const TenonExecutableInfo& info = handle.info;
  const uint64_t limit = device.memory().limit();
  if (info.result_bytes + info.temporary_bytes <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the program needs ", info.result_bytes, " bytes for results and ", info.temporary_bytes,
      " for temporaries, but device ", device.index(), " has ", limit));
}

// A launch is checked, and gets all its memory on the host, before it changes anything.
class PendingLaunch {
 public:
  absl::Status Prepare(const TenonLaunch& launch) {
    launch_ = &launch;
    const auto& [size, executable, place, arguments, argument_count, options, results, result_count,
                 done] = launch;
    if (argument_count > 0) TENON_REQUIRE_POINTER(arguments);
    if (result_count > 0) TENON_REQUIRE_POINTER(results);
    TENON_ASSIGN_OR_RETURN(const TenonExecuteOptions given, ReadStruct(options));
    const std::shared_ptr<const SignatureView>& signature = executable->signature;
    if (result_count != signature->results().size()) {
      return InvalidArgument("expected room for ", signature->results().size(), " results, got ",
                             result_count);
    }
    TENON_RETURN_IF_ERROR(FindCopy(*executable, place));
    const std::shared_ptr<Device>& device = execution_.executable->device();
    TENON_RETURN_IF_ERROR(device->backend().owning_process().Check());
    TENON_RETURN_IF_ERROR(execution_.executable->load_status());
    TENON_RETURN_IF_ERROR(CheckFits(*executable, *device));

    const Buffers buffers(arguments, argument_count);
    TENON_RETURN_IF_ERROR(ReadArguments(*executable, *device, buffers, execution_.arguments));
    TENON_ASSIGN_OR_RETURN(donated_, FindDonations(signature->parameters(), given));
    TENON_RETURN_IF_ERROR(CheckDonatedOnce(buffers, donated_));
    TENON_ASSIGN_OR_RETURN(execution_.host_transfer, HandlerFor(*executable, place, given));

    execution_.effect_order = given.effect_order;
    execution_.call_context = given.context;
    MakeOutputs(*executable, device);
    device->sequencer().WaitForRoom();
    return absl::OkStatus();
  }

  Execution* execution() { return &execution_; }

  void Commit(std::shared_ptr<Rendezvous> rendezvous = nullptr) {
    for (size_t i = 0; i < donated_.size(); ++i) {
      if (donated_[i]) launch_->arguments[i]->Delete();
    }
    execution_.rendezvous = std::move(rendezvous);
    Start(std::move(execution_));
    for (size_t i = 0; i < outputs_.size(); ++i) launch_->results[i] = outputs_[i].release();
    if (launch_->done != nullptr) *launch_->done = event_.release();
  }

 private:
  // After so many checks that may return, GCC would take this for cold code and make it slow.
  [[gnu::noinline]] void MakeOutputs(const TenonExecutable& handle,
                                     const std::shared_ptr<Device>& device) {
    execution_.done = std::make_shared<Event>();
    for (const Port& port : handle.signature->results()) {
      execution_.results.push_back(std::make_shared<Array>(
          device, std::shared_ptr<const Shape>(handle.signature, &port.shape), execution_.done));
      outputs_.push_back(std::make_unique<TenonBuffer>(execution_.results.back()));
    }
    if (handle.feeds != nullptr) ReportToFeeds(handle, launch_->place, *execution_.done);
    if (launch_->done != nullptr) event_ = std::make_unique<TenonEvent>(execution_.done);
  }

  absl::Status FindCopy(const TenonExecutable& handle, int place) {
    if (place < 0 || place >= std::ssize(handle.copy_at)) {
      return InvalidArgument("there is no place ", place, ": the executable has 0 to ",
                             handle.copy_at.size() - 1);
    }
    if (handle.copy_at[place] < 0)
      return InvalidArgument("place ", place, " is in another process");
    execution_.executable = (*handle.copies)[handle.copy_at[place]];
    execution_.sources = handle.sources;
    execution_.place = place;
    return absl::OkStatus();
  }

  const TenonLaunch* launch_ = nullptr;
  Execution execution_;
  Flags donated_;
  absl::InlinedVector<std::unique_ptr<TenonBuffer>, 8> outputs_;
  std::unique_ptr<TenonEvent> event_;
};

// Checks that the launches belong to one run.
absl::StatusOr<std::vector<int>> PlacesOf(std::span<const TenonLaunch> launches) {
  std::vector<int> places;
  for (const TenonLaunch& launch : launches) {
    TENON_REQUIRE_POINTER(launch.executable);
    const TenonExecutable& first = *launches[0].executable;
    const TenonExecutable& own = *launch.executable;
    if (own.launcher != first.launcher)
      return InvalidArgument("the executables belong to different clients");
    if (&own != &first && own.assignment.value != first.assignment.value) {
      return InvalidArgument("the executables have different assignments, ", first.assignment.text,
                             " and ", own.assignment.text);
    }
    places.push_back(launch.place);
  }
  std::ranges::sort(places);
  const auto twice = std::ranges::adjacent_find(places);
  if (twice != places.end()) return InvalidArgument("place ", *twice, " is launched twice");
  return places;
}

// Null unless the launches are a whole run of one executable, and that is recorded.
Recorder* RecorderOf(std::span<const TenonLaunch> launches) {
  const auto is_of_whole_run = [&](const TenonLaunch& launch) {
    return launch.executable == launches[0].executable &&
           launch.executable->copy_at.size() == launches.size();
  };
  if (launches.empty() || !std::ranges::all_of(launches, is_of_whole_run)) return nullptr;
  return launches[0].executable->recorder.get();
}

absl::Status ExecuteTogether(std::span<const TenonLaunch> launches, uint64_t run_id) {
  TENON_ASSIGN_OR_RETURN(const std::vector<int> places, PlacesOf(launches));
  std::vector<PendingLaunch> pending(launches.size());
  bool communicates = false;
  for (size_t i = 0; i < launches.size(); ++i) {
    if (const absl::Status status = pending[i].Prepare(launches[i]); !status.ok()) {
      return Annotate(absl::StrCat("launch ", i), status);
    }
    communicates |= launches[i].executable->any().plan().communicates;
  }
  const auto start = [&](const std::shared_ptr<Rendezvous>& rendezvous) {
    if (Recorder* recorder = RecorderOf(launches)) {
      std::vector<Execution*> executions;
      for (PendingLaunch& launch : pending) executions.push_back(launch.execution());
      recorder->Watch(executions);
    }
    for (PendingLaunch& launch : pending) launch.Commit(rendezvous);
  };
  if (!communicates) {
    start(nullptr);
    return absl::OkStatus();
  }
  const TenonExecutable& first = *launches[0].executable;
  return first.launcher->Launch(first.assignment.value, places, run_id,
                                pending[0].execution()->effect_order, start);
}

}  // namespace
}  // namespace tenon

using namespace tenon;

TenonError* tenon_execute(const TenonExecutable* executable, TenonBuffer* const* arguments,
                          size_t argument_count, const TenonExecuteOptions* options,
                          TenonBuffer** results, size_t result_count, TenonEvent** done) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(executable);
    if (executable->copy_at.size() > 1) {
      return InvalidArgument("the executable is for ", executable->copy_at.size(),
                             " devices, so it needs tenon_execute_together");
    }
    const TenonLaunch launch = {sizeof launch, executable,     0,
                                arguments,     argument_count, options,
                                results,       result_count,   done};
    if (executable->any().plan().communicates) return ExecuteTogether({&launch, 1}, 0);
    PendingLaunch pending;
    TENON_RETURN_IF_ERROR(pending.Prepare(launch));
    if (executable->recorder) executable->recorder->Watch(std::array{pending.execution()});
    pending.Commit();
    return absl::OkStatus();
  });
}

TenonError* tenon_execute_together(const TenonLaunch* const* launches, size_t launch_count,
                                   uint64_t run_id) {
  return Guard([&] {
    if (launch_count > 0) TENON_REQUIRE_POINTER(launches);
    std::vector<TenonLaunch> given;
    for (const TenonLaunch* launch : std::span(launches, launch_count)) {
      TENON_REQUIRE_POINTER(launch);
      TENON_ASSIGN_OR_RETURN(given.emplace_back(), ReadStruct(launch));
    }
    return ExecuteTogether(given, run_id);
  });
}
