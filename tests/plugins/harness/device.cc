#include "tests/plugins/harness/device.h"

#include <dlfcn.h>

#include <cstring>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <thread>

#include "core/kernel/elementwise.h"

struct TenonError {
  std::string message;
};

namespace tenon::test {
namespace {

TenonError* MakeError(TenonCode /*code*/, const char* message) { return new TenonError{message}; }

void RunOnTwoThreads(const TenonHost* /*host*/, int64_t count, void (*run)(void*, int64_t),
                     void* context) {
  const auto run_every_other = [&](int64_t first) {
    for (int64_t task = first; task < count; task += 2) run(context, task);
  };
  const std::jthread helper(run_every_other, 1);
  run_every_other(0);
}

void AppendCode(void* compiled, const void* bytes, size_t size) {
  static_cast<Device::Compiled*>(compiled)->code.append(static_cast<const char*>(bytes), size);
}

void AppendListing(void* compiled, const char* suffix, const char* text, size_t size) {
  static_cast<Device::Compiled*>(compiled)->listings[suffix].append(text, size);
}

// Repeats the elements to make up `count`.
std::vector<std::byte> Pack(const Column& column, size_t count) {
  const size_t size = ByteSize(column.type);
  std::vector<std::byte> bytes(count * size);
  for (size_t i = 0; i < count; ++i) {
    std::memcpy(&bytes[i * size], &column.bits[i % column.bits.size()], size);
  }
  return bytes;
}

}  // namespace

Function MakeKernel(int binding_count, const std::function<void(Code&)>& emit) {
  Code code;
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

std::string MessageOf(TenonError* error) {
  return error ? std::unique_ptr<TenonError>(error)->message : "";
}

void ThrowIf(TenonError* error) {
  if (error) throw std::runtime_error(MessageOf(error));
}

Device::Device(const std::string& plugin_name, Options options) {
  const auto option = [](const TenonHost* host, const char* name) {
    const Options& given = static_cast<const Host*>(host)->options;
    return given.contains(name) ? given.at(name).c_str() : nullptr;
  };
  host_ = {{sizeof(TenonHost), MakeError, option, RunOnTwoThreads, 2}, std::move(options)};
  const std::string path = TENON_PLUGIN_FOLDER "/libtenon_plugin_" + plugin_name + ".so";
  void* library = dlopen(path.c_str(), RTLD_NOW);
  if (!library) throw std::runtime_error(dlerror());
  auto* entry =
      reinterpret_cast<decltype(tenon_plugin_entry)*>(dlsym(library, "tenon_plugin_entry"));
  plugin_ = entry(TENON_PLUGIN_ABI_MAJOR, TENON_PLUGIN_ABI_MINOR);
  ThrowIf(plugin_->open(&host_, &backend_));
  if (is_present()) ThrowIf(plugin_->describe_device(backend_, 0, &description_));
}

Device::~Device() { plugin_->close(backend_); }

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
  ThrowIf(plugin_->compile(backend_, target ? target : description_.target, &module, &output));
  return compiled;
}

void Device::Execute(const std::string& code, TenonCommand command,
                     const std::vector<TenonBinding>& slots) {
  TenonProgram* program = nullptr;
  ThrowIf(plugin_->load(backend_, 0, code.data(), code.size(), &program));
  std::vector<int32_t> numbers(slots.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  command.slots = numbers.data();
  command.slot_count = numbers.size();
  const TenonSegment segment = {sizeof(TenonSegment), &command, 1, slots.data(), slots.size()};
  TenonFence* done = nullptr;
  TenonError* error = plugin_->execute(backend_, 0, program, &segment, &done);
  if (done) error = plugin_->wait(backend_, done);
  plugin_->unload(backend_, program);
  ThrowIf(error);
}

void Device::Run(std::vector<Function> functions, const std::vector<Bytes>& buffers,
                 int64_t tasks) {
  const auto last = static_cast<int32_t>(functions.size() - 1);
  const std::string code = Compile(std::move(functions)).code;
  std::vector<TenonBinding> slots;
  TenonFence* done = nullptr;
  for (const Bytes buffer : buffers) {
    TenonBinding& slot = slots.emplace_back(TenonBinding{.size = buffer.size()});
    ThrowIf(plugin_->allocate(backend_, 0, slot.size, &slot.memory));
    ThrowIf(plugin_->write(backend_, 0, buffer.data(), &slot, &done));
  }
  Execute(code, {TENON_COMMAND_DISPATCH, last, tasks}, slots);
  for (size_t i = 0; i < slots.size(); ++i) {
    ThrowIf(plugin_->read(backend_, 0, &slots[i], buffers[i].data(), &done));
    plugin_->free(backend_, slots[i].memory);
  }
}

Words Device::Map(const std::vector<Column>& inputs, ElementType result_type,
                  const std::function<Reg(const Regs&)>& emit, int lanes) {
  if (description_.vector_bytes == 0) lanes = 1;
  const auto input_count = static_cast<int>(inputs.size());
  const size_t rows = inputs.front().bits.size();
  const int64_t padded_rows = RoundUp(rows, lanes);
  Function kernel = MakeKernel(input_count + 1, [&](Code& code) {
    code.For(code.Int(0), code.Int(padded_rows), lanes, [&](Reg row) {
      Regs operands;
      for (int i = 0; i < input_count; ++i) {
        const ElementType type = inputs[i].type;
        operands.push_back(
            FromStorage(code.Load(StorageType(type), code.Binding(i), row, lanes), type));
      }
      const Reg result = code.Widen(emit(operands), lanes);
      code.Store(code.Binding(input_count), row, ToStorage(result, result_type));
    });
  });
  std::vector<std::vector<std::byte>> arrays;
  for (const Column& input : inputs) arrays.push_back(Pack(input, padded_rows));
  arrays.push_back(Pack({result_type, {0}}, padded_rows));
  Run({std::move(kernel)}, {arrays.begin(), arrays.end()});

  Words result(rows);
  const size_t size = ByteSize(result_type);
  for (size_t i = 0; i < rows; ++i) std::memcpy(&result[i], &arrays.back()[i * size], size);
  return result;
}

}  // namespace tenon::test
