// Drives a plugin through its ABI, with no runtime in between.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "c_api/tenon_plugin.h"
#include "core/kernel/reg_ops.h"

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

Function MakeKernel(int binding_count, const std::function<void(Code&)>& emit);
Function MakeSubroutine(int binding_count, int argument_count,
                        const std::function<void(Code&)>& emit);

// The message of an error, which this frees. Empty for success.
std::string MessageOf(TenonError* error);

// Throws the error, if there is one.
void ThrowIf(TenonError* error);

// Methods throw the plugin's errors as std::runtime_error.
class Device {
 public:
  using Options = std::map<std::string, std::string>;
  struct Compiled {
    std::string code;
    std::map<std::string, std::string> listings;
  };

  explicit Device(const std::string& plugin_name, Options options = {});
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  const TenonPlugin& plugin() const { return *plugin_; }
  TenonBackend* backend() const { return backend_; }
  const TenonDeviceDescription& description() const { return description_; }
  bool is_present() const { return plugin_->device_count(backend_) > 0; }
  bool is_gpu() const { return description_.subgroup_size > 0; }

  // With a `target`, also makes listings. A GPU kernel that names no thread gets one.
  Compiled Compile(std::vector<Function> functions, const char* target = nullptr);
  // Loads `code` and runs one command with slot i as its binding i.
  void Execute(const std::string& code, TenonCommand command,
               const std::vector<TenonBinding>& slots);
  // Runs the last function on copies of `buffers`, and copies them back.
  void Run(std::vector<Function> functions, const std::vector<Bytes>& buffers, int64_t tasks = 1);

  // Applies `emit` to each row of `inputs`, `lanes` rows at a time if the device has vectors.
  // Registers and elements are converted as FromStorage and ToStorage do.
  Words Map(const std::vector<Column>& inputs, ElementType result_type,
            const std::function<Reg(const Regs&)>& emit, int lanes = 8);

 private:
  struct Host : TenonHost {
    Options options;
  };

  Host host_;
  const TenonPlugin* plugin_ = nullptr;
  TenonBackend* backend_ = nullptr;
  TenonDeviceDescription description_ = {sizeof(TenonDeviceDescription)};
};

}  // namespace tenon::test
