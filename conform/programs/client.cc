#include "conform/programs/client.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "tools/owned.h"

namespace tenon::test {
namespace {

using tools::Create;
using tools::Owned;

// Errors travel as exceptions within this file.
template <typename Work>
absl::StatusOr<std::invoke_result_t<Work>> Caught(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    return absl::Status(static_cast<absl::StatusCode>(error.code()), error.what());
  }
}

Shape ShapeOf(const TenonShape& shape) {
  return {static_cast<ElementType>(shape.type), Dims(shape.dims, shape.dims + shape.rank)};
}

Literal Download(const TenonBuffer* buffer) {
  std::vector<std::byte> bytes(tenon_buffer_size(buffer));
  Check(tenon_buffer_to_host(buffer, bytes.data(), nullptr, nullptr));
  return Literal(ShapeOf(*tenon_buffer_shape(buffer)), std::move(bytes));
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

Owned<TenonBuffer> Upload(TenonClient* client, int32_t device, const TenonPort& port,
                          const Literal& argument, bool guarded) {
  TenonShape shape = ViewOf(argument.shape());
  if (shape.rank == port.shape.rank) shape.minor_to_major = port.shape.minor_to_major;
  const Literal dense = argument.Dense();
  const bool is_row_major =
      shape.minor_to_major == nullptr ||
      std::is_sorted(shape.minor_to_major, shape.minor_to_major + shape.rank, std::greater());
  if (!guarded || !is_row_major || tenon_device_has_host_memory(client, device) == 0) {
    return Create<TenonBuffer>(tenon_buffer_from_host, client, device, &shape, dense.bytes().data(),
                               nullptr);
  }
  auto copy = std::make_unique<GuardedCopy>(dense.bytes());
  auto buffer = Create<TenonBuffer>(tenon_buffer_import, client, device, &shape, copy->data(),
                                    GuardedCopy::Release, copy.get());
  [[maybe_unused]] const auto* given = copy.release();  // The buffer owns it now.
  return buffer;
}

Literals Execute(TenonClient* client, const TenonExecutable* executable, const Literals& arguments,
                 bool guarded) {
  const TenonSignature& signature = *tenon_executable_signature(executable);
  if (arguments.size() != signature.parameter_count) {
    throw Error(TENON_INVALID_ARGUMENT,
                absl::StrCat("expected ", signature.parameter_count, " arguments"));
  }
  std::vector<Owned<TenonBuffer>> owned;
  std::vector<TenonBuffer*> inputs;
  for (size_t i = 0; i < arguments.size(); ++i) {
    owned.push_back(Upload(client, 0, *signature.parameters[i], arguments[i], guarded));
    inputs.push_back(owned.back().get());
  }
  std::vector<TenonBuffer*> outputs(signature.result_count);
  const auto done = Create<TenonEvent>(tenon_execute, executable, inputs.data(), inputs.size(),
                                       nullptr, outputs.data(), outputs.size());
  for (TenonBuffer* output : outputs) owned.emplace_back(output);
  Check(tenon_event_wait(done.get()));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (signature.parameters[i]->donated == 0 && Download(inputs[i]) != arguments[i].Dense())
      throw Error(TENON_INTERNAL, absl::StrCat("the run changed argument ", i));
  }
  Literals results;
  for (const TenonBuffer* output : outputs) results.push_back(Download(output));
  return results;
}

Owned<TenonClient> Open(const DeviceOptions& options, int device_count = 1) {
  const std::string threads = absl::StrCat(options.threads);
  const std::string devices = absl::StrCat(device_count);
  const TenonOption list[] = {{"plugin", options.plugin.c_str()},
                              {"threads", threads.c_str()},
                              {"cache", "off"},
                              {"cpu_devices", devices.c_str()}};
  const TenonClientOptions client_options = {sizeof client_options, list, std::size(list)};
  return Create<TenonClient>(tenon_client_create, &client_options);
}

Owned<TenonExecutable> Compile(TenonClient* client, const std::string& program, int replicas = 0,
                               int partitions = 0) {
  const auto computation =
      Create<TenonComputation>(tenon_computation_read, program.data(), program.size(), nullptr);
  const TenonCompileOptions options = {.struct_size = sizeof options,
                                       .verify_passes = 1,
                                       .replica_count = replicas,
                                       .partition_count = partitions};
  return Create<TenonExecutable>(tenon_compile, client, 0, computation.get(), &options);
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
    for (size_t i = 0; i < count; ++i)
      self.arrays_[channel].emplace_back(static_cast<char*>(data[i]), ShapeOf(shapes[i]).bytes());
    self.has_news_.notify_all();
    return nullptr;
  }

  static TenonError* Receive(void* context, int64_t channel, const TenonShape* shapes,
                             void* const* data, size_t count) {
    Relay& self = *static_cast<Relay*>(context);
    std::unique_lock lock(self.mutex_);
    std::deque<std::string>& arrays = self.arrays_[channel];
    self.has_news_.wait(lock, [&] { return arrays.size() >= count; });
    for (size_t i = 0; i < count; ++i, arrays.pop_front()) {
      if (std::ssize(arrays.front()) != ShapeOf(shapes[i]).bytes())
        return tenon_error_create(TENON_INVALID_ARGUMENT, "what was sent has another size");
      std::ranges::copy(arrays.front(), static_cast<char*>(data[i]));
    }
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
    tenon_event_destroy(done);
  }

  // Takes its arguments from the front of `arguments`.
  void Prepare(TenonClient* client, int32_t place, std::span<const Literal>& arguments,
               const Relay& relay) {
    const TenonSignature& signature = *tenon_executable_signature(executable.get());
    if (arguments.size() < signature.parameter_count)
      throw Error(TENON_INVALID_ARGUMENT, "too few arguments");
    for (size_t i = 0; i < signature.parameter_count; ++i) {
      inputs.push_back(
          Upload(client, place, *signature.parameters[i], arguments[i], /*guarded=*/false)
              .release());
    }
    arguments = arguments.subspan(inputs.size());
    outputs.resize(signature.result_count);
    launch = {sizeof launch,   executable.get(), place,          inputs.data(), inputs.size(),
              relay.options(), outputs.data(),   outputs.size(), &done};
  }

  Owned<TenonExecutable> executable;
  std::vector<TenonBuffer*> inputs;
  std::vector<TenonBuffer*> outputs;
  TenonEvent* done = nullptr;
  TenonLaunch launch = {};
};

Literals RunTogether(const DeviceOptions& options, const ParallelRun& run) {
  const int count = static_cast<int>(run.programs.size());
  const Owned<TenonClient> client = Open(options, count);
  if (tenon_device_count(client.get()) < count)
    throw Error(TENON_OUT_OF_RANGE, absl::StrCat("needs ", count, " devices"));
  Relay relay;
  std::vector<Part> parts(count);
  std::vector<const TenonLaunch*> launches;
  std::span<const Literal> arguments = run.arguments;
  for (int place = 0; place < count; ++place) {
    parts[place].executable =
        Compile(client.get(), run.programs[place], run.replicas, count / run.replicas);
    parts[place].Prepare(client.get(), place, arguments, relay);
    launches.push_back(&parts[place].launch);
  }
  for (const Literal& entry : run.infeed) {
    const Literal dense = entry.Dense();
    const TenonShape shape = ViewOf(dense.shape());
    const void* data = dense.bytes().data();
    Check(tenon_infeed(parts[0].executable.get(), 0, &shape, &data, 1));
  }
  Check(tenon_execute_together(launches.data(), launches.size(), 0));
  // All must have finished with the relay before one's error is thrown.
  for (const Part& part : parts) tenon_error_destroy(tenon_event_wait(part.done));
  Literals results;
  for (const Part& part : parts) {
    Check(tenon_event_wait(part.done));
    for (const TenonBuffer* output : part.outputs) results.push_back(Download(output));
  }
  return results;
}

}  // namespace

absl::StatusOr<std::string> FindPlugin(const std::string& name) {
  return Caught([&] { return std::string(tenon_client_plugin(Open({name}).get())->path); });
}

absl::StatusOr<Literals> RunOnDevices(const DeviceOptions& options, const ParallelRun& run) {
  return Caught([&] { return RunTogether(options, run); });
}

absl::StatusOr<Literals> RunOnDevice(const DeviceOptions& options, const std::string& program,
                                     const Literals& arguments) {
  return Caught([&] {
    const Owned<TenonClient> client = Open(options);
    const Owned<TenonExecutable> executable = Compile(client.get(), program);
    Literals first = Execute(client.get(), executable.get(), arguments, /*guarded=*/false);
    if (first != Execute(client.get(), executable.get(), arguments, /*guarded=*/true))
      throw Error(TENON_INTERNAL, "two runs on the same arguments differ");
    return first;
  });
}

}  // namespace tenon::test
