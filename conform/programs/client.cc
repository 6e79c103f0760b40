#include "conform/programs/client.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "c_api/tenon.h"

namespace tenon::test {
namespace {

absl::Status ToStatus(TenonError* error) {
  if (error == nullptr) return absl::OkStatus();
  absl::Status status(static_cast<absl::StatusCode>(tenon_error_code(error)),
                      tenon_error_message(error));
  tenon_error_destroy(error);
  return status;
}

// Calls a function whose last parameter gives out a handle.
template <typename Handle, typename Function, typename... Arguments>
absl::StatusOr<std::shared_ptr<Handle>> Create(void (*destroy)(Handle*), Function function,
                                               Arguments... arguments) {
  Handle* handle = nullptr;
  TENON_RETURN_IF_ERROR(ToStatus(function(arguments..., &handle)));
  return std::shared_ptr<Handle>(handle, destroy);
}

absl::StatusOr<Literal> Download(const TenonBuffer* buffer) {
  const TenonShape& shape = *tenon_buffer_shape(buffer);
  std::vector<std::byte> bytes(tenon_buffer_size(buffer));
  TENON_RETURN_IF_ERROR(ToStatus(tenon_buffer_to_host(buffer, bytes.data(), nullptr, nullptr)));
  return Literal({static_cast<ElementType>(shape.type), Dims(shape.dims, shape.dims + shape.rank)},
                 std::move(bytes));
}

TenonShape ViewOf(const Shape& shape) {
  return {static_cast<int32_t>(shape.type), shape.rank(), shape.dims.data()};
}

// A read-only copy whose end is that of its mapping's accessible part.
class GuardedCopy {
 public:
  explicit GuardedCopy(std::span<const std::byte> bytes)
      : readable_(RoundUp(std::ssize(bytes), getpagesize())),
        mapping_(static_cast<std::byte*>(mmap(nullptr, readable_ + getpagesize(), PROT_NONE,
                                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
        data_(mapping_ + readable_ - bytes.size()) {
    mprotect(mapping_, readable_, PROT_READ | PROT_WRITE);
    std::ranges::copy(bytes, data_);
    mprotect(mapping_, readable_, PROT_READ);
  }
  GuardedCopy(const GuardedCopy&) = delete;
  ~GuardedCopy() { munmap(mapping_, readable_ + getpagesize()); }

  const std::byte* data() const { return data_; }
  static void Release(void* copy) { delete static_cast<GuardedCopy*>(copy); }

 private:
  int64_t readable_;
  std::byte* mapping_;
  std::byte* data_;
};

absl::StatusOr<std::shared_ptr<TenonBuffer>> Upload(TenonClient* client, const TenonPort& port,
                                                    const Literal& argument, bool guarded) {
  TenonShape shape = ViewOf(argument.shape());
  shape.minor_to_major = port.shape.minor_to_major;
  const Literal dense = argument.Dense();
  const bool is_row_major =
      shape.minor_to_major == nullptr ||
      std::is_sorted(shape.minor_to_major, shape.minor_to_major + shape.rank, std::greater());
  if (!guarded || !is_row_major || tenon_device_has_host_memory(client, 0) == 0) {
    return Create(tenon_buffer_destroy, tenon_buffer_from_host, client, 0, &shape,
                  dense.bytes().data(), nullptr);
  }
  auto* copy = new GuardedCopy(dense.bytes());
  auto buffer = Create(tenon_buffer_destroy, tenon_buffer_import, client, 0, &shape, copy->data(),
                       GuardedCopy::Release, copy);
  if (!buffer.ok()) GuardedCopy::Release(copy);
  return buffer;
}

absl::StatusOr<Literals> Execute(TenonClient* client, const TenonExecutable* executable,
                                 const Literals& arguments, bool guarded) {
  const TenonSignature& signature = *tenon_executable_signature(executable);
  if (arguments.size() != signature.parameter_count) {
    return InvalidArgument("expected ", signature.parameter_count, " arguments");
  }
  std::vector<std::shared_ptr<TenonBuffer>> owned;
  std::vector<TenonBuffer*> inputs;
  for (size_t i = 0; i < arguments.size(); ++i) {
    TENON_ASSIGN_OR_RETURN(owned.emplace_back(),
                           Upload(client, *signature.parameters[i], arguments[i], guarded));
    inputs.push_back(owned.back().get());
  }
  std::vector<TenonBuffer*> outputs(signature.result_count);
  TENON_ASSIGN_OR_RETURN(const auto done,
                         Create(tenon_event_destroy, tenon_execute, executable, inputs.data(),
                                inputs.size(), nullptr, outputs.data(), outputs.size()));
  for (TenonBuffer* output : outputs) owned.emplace_back(output, tenon_buffer_destroy);
  TENON_RETURN_IF_ERROR(ToStatus(tenon_event_wait(done.get())));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (signature.parameters[i]->donated != 0) continue;
    TENON_ASSIGN_OR_RETURN(const Literal after, Download(inputs[i]));
    if (after != arguments[i].Dense()) return Internal("the run changed argument ", i);
  }
  Literals results;
  for (const TenonBuffer* output : outputs) {
    TENON_ASSIGN_OR_RETURN(results.emplace_back(), Download(output));
  }
  return results;
}

absl::StatusOr<std::shared_ptr<TenonClient>> Open(const DeviceOptions& options,
                                                  int device_count = 1) {
  const std::string threads = absl::StrCat(options.threads);
  const std::string devices = absl::StrCat(device_count);
  const TenonOption list[] = {{"plugin", options.plugin.c_str()},
                              {"threads", threads.c_str()},
                              {"cache", "off"},
                              {"cpu_devices", devices.c_str()}};
  const TenonClientOptions client_options = {sizeof client_options, list, std::size(list)};
  return Create(tenon_client_destroy, tenon_client_create, &client_options);
}

absl::StatusOr<std::shared_ptr<TenonExecutable>> Compile(TenonClient* client,
                                                         const std::string& program,
                                                         int replicas = 0, int partitions = 0) {
  TENON_ASSIGN_OR_RETURN(const auto computation,
                         Create(tenon_computation_destroy, tenon_computation_read, program.data(),
                                program.size(), nullptr));
  const TenonCompileOptions options = {.struct_size = sizeof options,
                                       .verify_passes = 1,
                                       .replica_count = replicas,
                                       .partition_count = partitions};
  return Create(tenon_executable_destroy, tenon_compile, client, 0, computation.get(), &options);
}

// Hands what is sent on a channel to whoever receives on it.
class Relay {
 public:
  const TenonExecuteOptions* options() const { return &options_; }

 private:
  static TenonError* Send(void* context, int64_t channel, const TenonShape* shapes,
                          void* const* data, size_t count) {
    Relay& self = *static_cast<Relay*>(context);
    const std::lock_guard lock(self.mutex_);
    for (size_t i = 0; i < count; ++i) {
      const Shape shape = {static_cast<ElementType>(shapes[i].type),
                           Dims(shapes[i].dims, shapes[i].dims + shapes[i].rank)};
      self.arrays_[channel].emplace_back(static_cast<char*>(data[i]), shape.bytes());
    }
    self.has_news_.notify_all();
    return nullptr;
  }

  static TenonError* Receive(void* context, int64_t channel, const TenonShape* /*shapes*/,
                             void* const* data, size_t count) {
    Relay& self = *static_cast<Relay*>(context);
    std::unique_lock lock(self.mutex_);
    std::deque<std::string>& arrays = self.arrays_[channel];
    self.has_news_.wait(lock, [&] { return arrays.size() >= count; });
    for (size_t i = 0; i < count; ++i, arrays.pop_front())
      std::ranges::copy(arrays.front(), static_cast<char*>(data[i]));
    return nullptr;
  }

  const TenonExecuteOptions options_ = {
      .struct_size = sizeof options_, .send = Send, .receive = Receive, .context = this};
  std::mutex mutex_;
  std::condition_variable has_news_;
  std::map<int64_t, std::deque<std::string>> arrays_;
};

// One place of a parallel run.
struct Part {
  ~Part() {
    std::ranges::for_each(inputs, tenon_buffer_destroy);
    std::ranges::for_each(outputs, tenon_buffer_destroy);
  }

  // Takes its arguments from the front of `arguments`.
  absl::Status Prepare(TenonClient* client, int32_t place, std::span<const Literal>& arguments,
                       const Relay& relay) {
    const TenonSignature& signature = *tenon_executable_signature(executable.get());
    if (arguments.size() < signature.parameter_count) return InvalidArgument("too few arguments");
    for (const Literal& argument : arguments.first(signature.parameter_count)) {
      const TenonShape shape = ViewOf(argument.shape());
      TENON_RETURN_IF_ERROR(
          ToStatus(tenon_buffer_from_host(client, place, &shape, argument.Dense().bytes().data(),
                                          nullptr, &inputs.emplace_back())));
    }
    arguments = arguments.subspan(inputs.size());
    outputs.resize(signature.result_count);
    launch = {sizeof launch, executable.get(), place,          inputs.data(),
              inputs.size(), relay.options(),  outputs.data(), outputs.size()};
    return absl::OkStatus();
  }

  std::shared_ptr<TenonExecutable> executable;
  std::vector<TenonBuffer*> inputs;
  std::vector<TenonBuffer*> outputs;
  TenonLaunch launch = {};
};

}  // namespace

absl::StatusOr<std::string> FindPlugin(const std::string& name) {
  TENON_ASSIGN_OR_RETURN(const auto client, Open({name}));
  return tenon_client_plugin(client.get())->path;
}

absl::StatusOr<Literals> RunOnDevices(const DeviceOptions& options, const ParallelRun& run) {
  const int count = static_cast<int>(run.programs.size());
  TENON_ASSIGN_OR_RETURN(const auto client, Open(options, count));
  if (tenon_device_count(client.get()) < count)
    return absl::OutOfRangeError(absl::StrCat("needs ", count, " devices"));
  Relay relay;
  std::vector<Part> parts(count);
  std::vector<const TenonLaunch*> launches;
  std::span<const Literal> arguments = run.arguments;
  for (int place = 0; place < count; ++place) {
    TENON_ASSIGN_OR_RETURN(parts[place].executable, Compile(client.get(), run.programs[place],
                                                            run.replicas, count / run.replicas));
    TENON_RETURN_IF_ERROR(parts[place].Prepare(client.get(), place, arguments, relay));
    launches.push_back(&parts[place].launch);
  }
  for (const Literal& entry : run.infeed) {
    const Literal dense = entry.Dense();
    const TenonShape shape = ViewOf(dense.shape());
    const void* data = dense.bytes().data();
    TENON_RETURN_IF_ERROR(ToStatus(tenon_infeed(parts[0].executable.get(), 0, &shape, &data, 1)));
  }
  TENON_RETURN_IF_ERROR(ToStatus(tenon_execute_together(launches.data(), launches.size(), 0)));
  absl::Status status;
  Literals results;
  for (const Part& part : parts) {
    for (const TenonBuffer* output : part.outputs) {
      const absl::StatusOr<Literal> result = Download(output);
      status.Update(result.status());  // The other places may still be using the relay.
      results.push_back(result.value_or(Literal()));
    }
  }
  TENON_RETURN_IF_ERROR(status);
  return results;
}

absl::StatusOr<Literals> RunOnDevice(const DeviceOptions& options, const std::string& program,
                                     const Literals& arguments) {
  TENON_ASSIGN_OR_RETURN(const auto client, Open(options));
  TENON_ASSIGN_OR_RETURN(const auto executable, Compile(client.get(), program));
  TENON_ASSIGN_OR_RETURN(Literals first,
                         Execute(client.get(), executable.get(), arguments, /*guarded=*/false));
  TENON_ASSIGN_OR_RETURN(const Literals second,
                         Execute(client.get(), executable.get(), arguments, /*guarded=*/true));
  if (first != second) return Internal("two runs on the same arguments differ");
  return first;
}

}  // namespace tenon::test
