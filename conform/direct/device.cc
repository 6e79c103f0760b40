#include "conform/direct/device.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <numeric>

#include "conform/rules.h"
#include "core/kernel/emit/elementwise.h"
#include "core/runtime/plugins/loader.h"
#include "core/runtime/threads.h"

namespace tenon::test {
namespace {

constexpr char kGuard = 0x5a;

struct Error {
  TenonCode code;
  std::string message;
};

// The errors that have been made and not yet returned, by their own addresses.
std::mutex errors_mutex;
std::map<const void*, std::unique_ptr<Error>> errors;

TenonError* MakeError(TenonCode code, const char* message) {
  auto* error = new Error{code, message != nullptr ? message : ""};
  const std::lock_guard lock(errors_mutex);
  errors[error].reset(error);
  return reinterpret_cast<TenonError*>(error);
}

std::string BundledPlugin(const std::string& name) {
  return std::filesystem::canonical("/proc/self/exe")
      .replace_filename("../lib/tenon/libtenon_plugin_" + name + ".so");
}

TenonPlugin LoadTable(const std::string& plugin) {
  const std::string path = IsPluginPath(plugin) ? plugin : BundledPlugin(plugin);
  const Plugin loaded = LoadPlugin({plugin, path});
  if (!loaded.problem.ok()) throw Violation(Rule::kTable, std::string(loaded.problem.message()));
  return loaded.table;
}

void AppendCode(void* compiled, const void* bytes, size_t size) {
  static_cast<Device::Compiled*>(compiled)->code.append(static_cast<const char*>(bytes), size);
}

void AppendListing(void* compiled, const char* suffix, const char* text, size_t size) {
  static_cast<Device::Compiled*>(compiled)->listings[suffix].append(text, size);
}

// As much of the device as building instructions needs.
Target TargetOf(const TenonDeviceDescription& description) {
  return {.vector_bytes = description.vector_bytes,
          .has_f64 = (description.element_types >> TENON_TYPE_F64 & 1) != 0,
          .subgroup_size = description.subgroup_size,
          .matrix_shapes = std::to_array(description.matrix_shapes)};
}

}  // namespace

std::vector<std::byte> Pack(const Column& column, size_t count) {
  const size_t size = ByteSize(column.type);
  std::vector<std::byte> bytes(count * size);
  for (size_t i = 0; i < count; ++i) {
    std::memcpy(&bytes[i * size], &column.bits[i % column.bits.size()], size);
  }
  return bytes;
}

Function MakeKernel(int binding_count, const std::function<void(Code&)>& emit,
                    const Target& target) {
  Code code(target);
  emit(code);
  Function function = code.Finish();
  function.binding_count = binding_count;
  return function;
}

Function MakeSubroutine(int binding_count, int argument_count,
                        const std::function<void(Code&)>& emit) {
  Function function = MakeKernel(binding_count, emit);
  function.is_subroutine = true;
  function.argument_count = argument_count;
  return function;
}

TenonCode CodeOf(const TenonError* error) {
  const std::lock_guard lock(errors_mutex);
  return errors.contains(error) ? errors[error]->code : TENON_UNKNOWN;
}

std::string MessageOf(TenonError* error) {
  if (error == nullptr) return "";
  const std::lock_guard lock(errors_mutex);
  const auto made = errors.extract(error);
  if (!made) throw Violation(Rule::kErrors, "an error is not a new one from make_error");
  const auto& [code, message] = *made.mapped();
  if (code <= TENON_OK || code > TENON_DATA_LOSS || message.empty()) {
    throw Violation(Rule::kErrors,
                    absl::StrCat("an error has code ", code, " and message \"", message, "\""));
  }
  return message;
}

void ThrowIf(TenonError* error) {
  if (error) throw std::runtime_error(MessageOf(error));
}

Device::Device(const std::string& plugin, const Options& options, int32_t index)
    : plugin_(LoadTable(plugin)), index_(index) {
  const auto option = [](const TenonHost* host, const char* name) {
    return static_cast<const Host*>(host)->options.Find(name);
  };
  const auto parallel_for = [](const TenonHost* host, int64_t count, void (*run)(void*, int64_t),
                               void* context) {
    ParallelFor(host->thread_count, count, {.run_one = run, .context = context});
  };
  host_ = {{sizeof(TenonHost), MakeError, option, parallel_for, 2}};
  for (const auto& [name, value] : options) host_.options.Set(name, value);
  ThrowIf(plugin_.open(&host_, &backend_));
  if (is_present()) ThrowIf(plugin_.describe_device(backend_, index_, &description_));
}

Device::~Device() {
  for (TenonProgram* program : programs_) plugin_.unload(backend_, program);
  for (TenonMemory* memory : memories_) plugin_.free(backend_, memory);
  plugin_.close(backend_);
}

TenonBinding Device::Allocate(uint64_t size) {
  TenonBinding range = {.size = size};
  ThrowIf(plugin_.allocate(backend_, index_, size, &range.memory));
  const std::lock_guard lock(mutex_);
  memories_.push_back(range.memory);
  return range;
}

void Device::Free(TenonMemory* memory) {
  {
    const std::lock_guard lock(mutex_);
    std::erase(memories_, memory);
  }
  plugin_.free(backend_, memory);
}

void Device::Write(const TenonBinding& range, const void* source) {
  TenonFence* done = nullptr;
  ThrowIf(plugin_.write(backend_, index_, source, &range, &done));
  Wait(done);
}

void Device::Read(const TenonBinding& range, void* destination) {
  TenonFence* done = nullptr;
  ThrowIf(plugin_.read(backend_, index_, &range, destination, &done));
  Wait(done);
}

Function Device::GroupKernel(int binding_count, int threads,
                             const std::function<void(Code&, Reg)>& emit) const {
  return MakeKernel(
      binding_count, [&](Code& code) { emit(code, code.Thread(threads)); }, TargetOf(description_));
}

Function Device::Kernel(int binding_count, const std::function<void(Code&)>& emit) const {
  if (!is_gpu()) return MakeKernel(binding_count, emit, TargetOf(description_));
  return GroupKernel(binding_count, description_.subgroup_size,
                     [&](Code& code, Reg thread) { code.If(Eq(thread, 0), [&] { emit(code); }); });
}

Device::Compiled Device::Compile(std::vector<Function> functions, const char* target) {
  std::vector<TenonFunction> views(functions.size());
  std::vector<const TenonFunction*> pointers;
  for (size_t i = 0; i < functions.size(); ++i) {
    functions[i].name = "f" + std::to_string(i);
    if (is_gpu() && functions[i].group_size == 0) functions[i].group_size = 1;
    views[i] = functions[i].View();
    pointers.push_back(&views[i]);
  }
  const TenonModule module = {sizeof(TenonModule), pointers.data(), pointers.size()};
  Compiled compiled;
  const TenonCompileOutput output = {sizeof(TenonCompileOutput), &compiled, AppendCode,
                                     target ? AppendListing : nullptr};
  ThrowIf(plugin_.compile(backend_, target ? target : description_.target, &module, &output));
  return compiled;
}

// This and Issue wipe what they lend, so that a plugin that keeps a pointer is found out.
TenonProgram* Device::Load(std::string code) {
  TenonProgram* program = nullptr;
  ThrowIf(plugin_.load(backend_, index_, code.data(), code.size(), &program));
  explicit_bzero(code.data(), code.size());
  const std::lock_guard lock(mutex_);
  return programs_.emplace_back(program);
}

void Device::Unload(TenonProgram* program) {
  {
    const std::lock_guard lock(mutex_);
    programs_.erase(std::ranges::find(programs_, program));
  }
  plugin_.unload(backend_, program);
}

TenonFence* Device::Issue(TenonProgram* program, std::vector<Command> commands,
                          std::vector<TenonBinding> slots) {
  std::vector<TenonCommand> views;
  for (const Command& c : commands) {
    views.push_back({c.kind, c.kernel, c.task_count, c.slots.data(), c.slots.size()});
  }
  const TenonSegment segment = {sizeof segment, views.data(), views.size(), slots.data(),
                                slots.size()};
  TenonFence* done = nullptr;
  ThrowIf(plugin_.execute(backend_, index_, program, &segment, &done));
  for (Command& command : commands) std::ranges::fill(command.slots, 0);
  std::ranges::fill(views, TenonCommand{});
  std::ranges::fill(slots, TenonBinding{});
  return done;
}

void Device::Wait(TenonFence* fence) {
  if (fence == nullptr) return;
  if (plugin_.wait == nullptr) throw Violation(Rule::kFences, "it gave a fence but has no wait");
  ThrowIf(plugin_.wait(backend_, fence));
}

void Device::Execute(const std::string& code, TenonCommand command,
                     const std::vector<TenonBinding>& slots) {
  TenonProgram* program = Load(code);
  std::vector<int32_t> numbers(slots.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  const auto kind = static_cast<TenonCommandKind>(command.kind);
  Wait(Issue(program, {{kind, numbers, command.task_count, command.kernel}}, slots));
  Unload(program);
}

void Device::Run(std::vector<Function> functions, const std::vector<Bytes>& buffers,
                 int64_t tasks) {
  const auto last = static_cast<int32_t>(functions.size() - 1);
  const std::string code = Compile(std::move(functions)).code;
  const std::string guard(guard_bytes_, kGuard);
  std::vector<TenonBinding> slots;
  for (const Bytes buffer : buffers) {
    const absl::string_view bytes(reinterpret_cast<const char*>(buffer.data()), buffer.size());
    slots.push_back(
        {Upload(absl::StrCat(guard, bytes, guard)).memory, guard.size(), buffer.size()});
  }
  Execute(code, {TENON_COMMAND_DISPATCH, last, tasks}, slots);
  for (size_t i = 0; i < slots.size(); ++i) {
    const auto all = Download<std::string>({slots[i].memory, 0, slots[i].size + 2 * guard.size()});
    if (!all.starts_with(guard) || !all.ends_with(guard)) {
      throw Violation(Rule::kBounds, absl::StrCat("the bytes around binding ", i, " changed"));
    }
    std::memcpy(buffers[i].data(), all.data() + guard.size(), slots[i].size);
    Free(slots[i].memory);
  }
}

Words Device::Map(const std::vector<Column>& inputs, ElementType result_type,
                  const std::function<Reg(const Regs&)>& emit, int lanes) {
  if (description_.vector_bytes == 0) lanes = 1;
  const auto input_count = static_cast<int>(inputs.size());
  const size_t rows = inputs.front().bits.size();
  const int64_t padded_rows = RoundUp(rows, lanes);
  const auto map_row = [&](Code& code, Reg row) {
    Regs operands;
    for (int i = 0; i < input_count; ++i) {
      const ElementType type = inputs[i].type;
      operands.push_back(
          FromStorage(code.Load(StorageType(type), code.Binding(i), row, lanes), type));
    }
    const Reg result = code.Widen(emit(operands), lanes);
    code.Store(code.Binding(input_count), row, ToStorage(result, result_type));
  };
  // A GPU may limit a thread's loops, so there each step is a thread's.
  const int threads = description_.subgroup_size;
  const auto map_on_threads = [&](Code& code, Reg thread) {
    const Reg row = (code.Task() * threads + thread) * lanes;
    code.If(Lt(row, padded_rows), [&] { map_row(code, row); });
  };
  const auto map_in_loop = [&](Code& code) {
    code.For(code.Int(0), code.Int(padded_rows), lanes, [&](Reg row) { map_row(code, row); });
  };
  Function kernel = is_gpu() ? GroupKernel(input_count + 1, threads, map_on_threads)
                             : Kernel(input_count + 1, map_in_loop);
  std::vector<std::vector<std::byte>> arrays;
  for (const Column& input : inputs) arrays.push_back(Pack(input, padded_rows));
  arrays.push_back(Pack({result_type, {0}}, padded_rows));
  Run({std::move(kernel)}, {arrays.begin(), arrays.end()},
      is_gpu() ? CeilDiv(padded_rows, lanes * threads) : 1);

  Words result(rows);
  const size_t size = ByteSize(result_type);
  for (size_t i = 0; i < rows; ++i) std::memcpy(&result[i], &arrays.back()[i * size], size);
  return result;
}

void KeepDeviceOpen(const std::string& plugin) try {
  static auto* const kept = new Device(plugin);
  kept->Allocate(1);
} catch (const std::exception&) {
  return;
}

}  // namespace tenon::test
