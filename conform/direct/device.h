// Drives a plugin through its ABI, with no runtime in between.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "c_api/tenon_plugin.h"
#include "core/kernel/ir/reg_ops.h"
#include "core/runtime/options.h"

namespace tenon::test {

using Words = std::vector<uint64_t>;
using Bytes = std::span<std::byte>;

template <typename T>
Bytes BytesOf(std::vector<T>& values) {
  return std::as_writable_bytes(std::span(values));
}

// Elements as their bits, extended with zeros.
struct Column {
  ElementType type;
  Words bits;
};

// The elements in memory, repeated to make up `count`.
std::vector<std::byte> Pack(const Column& column, size_t count);

Function MakeKernel(int binding_count, const std::function<void(Code&)>& emit,
                    const Target& target = {});
Function MakeSubroutine(int binding_count, int argument_count,
                        const std::function<void(Code&)>& emit);

TenonCode CodeOf(const TenonError* error);

// The message of an error, which this frees. Empty for success.
std::string MessageOf(TenonError* error);

// Throws the error, if there is one.
void ThrowIf(TenonError* error);

// A TenonCommand that owns its list of slots.
struct Command {
  TenonCommandKind kind;
  std::vector<int32_t> slots;
  int64_t task_count = 0;
  int32_t kernel = 0;
};

// Methods throw the plugin's errors as std::runtime_error, and may be called concurrently. Memory
// and programs that are left are released before the backend is closed.
class Device {
 public:
  using Options = std::map<std::string, std::string>;
  struct Compiled {
    std::string code;
    std::map<std::string, std::string> listings;
  };

  // `plugin` is a library's path, or the name of one that was built with this program. As for a
  // client, the environment gives the options their defaults.
  explicit Device(const std::string& plugin, const Options& options = {}, int32_t index = 0);
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  const TenonPlugin& plugin() const { return plugin_; }
  TenonBackend* backend() const { return backend_; }
  const TenonDeviceDescription& description() const { return description_; }
  bool is_present() const { return plugin_.device_count(backend_) > 0; }
  bool is_gpu() const { return description_.subgroup_size > 0; }

  TenonBinding Allocate(uint64_t size);
  void Free(TenonMemory* memory);
  // These two return when the transfer is done.
  void Write(const TenonBinding& range, const void* source);
  void Read(const TenonBinding& range, void* destination);
  template <typename Array>
  TenonBinding Upload(const Array& values) {
    const TenonBinding range = Allocate(values.size() * sizeof values[0]);
    Write(range, values.data());
    return range;
  }
  template <typename Array>
  Array Download(const TenonBinding& range) {
    Array values(range.size / sizeof(typename Array::value_type), 0);
    Read(range, values.data());
    return values;
  }

  // A kernel whose tasks are groups of `threads`. `emit` gets the thread's number.
  Function GroupKernel(int binding_count, int threads,
                       const std::function<void(Code&, Reg)>& emit) const;
  // A kernel for any device: where tasks are groups, only the first thread runs `emit`.
  Function Kernel(int binding_count, const std::function<void(Code&)>& emit) const;

  // With a `target`, also makes listings. A GPU kernel that names no thread gets one.
  Compiled Compile(std::vector<Function> functions, const char* target = nullptr);
  TenonProgram* Load(std::string code);
  void Unload(TenonProgram* program);
  [[nodiscard]] TenonFence* Issue(TenonProgram* program, std::vector<Command> commands,
                                  std::vector<TenonBinding> slots);
  void Wait(TenonFence* fence);  // Which may be null.

  // Loads `code` and runs one command with slot i as its binding i.
  void Execute(const std::string& code, TenonCommand command,
               const std::vector<TenonBinding>& slots);
  // Runs the last function on copies of `buffers`, and copies them back.
  void Run(std::vector<Function> functions, const std::vector<Bytes>& buffers, int64_t tasks = 1);
  // From now on Run puts guard bytes around each buffer, and throws a Violation if one changes.
  void GuardBuffers() { guard_bytes_ = 256; }

  // Applies `emit` to each row of `inputs`, `lanes` rows at a time if the device has vectors.
  // Registers and elements are converted as FromStorage and ToStorage do.
  Words Map(const std::vector<Column>& inputs, ElementType result_type,
            const std::function<Reg(const Regs&)>& emit, int lanes = 8);

 private:
  struct Host : TenonHost {
    tenon::Options options;
  };

  Host host_;
  TenonPlugin plugin_ = {};
  TenonBackend* backend_ = nullptr;
  int32_t index_;
  TenonDeviceDescription description_ = {sizeof(TenonDeviceDescription)};
  uint64_t guard_bytes_ = 0;
  std::mutex mutex_;
  std::vector<TenonMemory*> memories_;
  std::vector<TenonProgram*> programs_;
};

// Keeps the plugin's first device in use until the process ends, so that later clients find its
// driver started. A failure is left for them to report.
void KeepDeviceOpen(const std::string& plugin);

}  // namespace tenon::test
