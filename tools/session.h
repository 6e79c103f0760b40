// Clients, programs and runs, set up as the command line says.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "c_api/tenon.h"
#include "commands.h"
#include "host_array.h"
#include "owned.h"

namespace tenon::tools {

using Buffers = std::vector<Owned<TenonBuffer>>;
using Ports = std::span<const TenonPort* const>;

inline const char* NameOf(const TenonSignature& signature) {
  return *signature.name != '\0' ? signature.name : "program";
}
inline Ports ParametersOf(const TenonSignature& signature) {
  return {signature.parameters, signature.parameter_count};
}
inline Ports ResultsOf(const TenonSignature& signature) {
  return {signature.results, signature.result_count};
}

Owned<TenonPluginList> ListPlugins(const Flags& flags);
Owned<TenonClient> OpenClient(const Flags& flags, std::vector<TenonOption> more = {});
Owned<TenonComputation> ParseProgram(const std::string& source, const Flags& flags);
Owned<TenonComputation> ReadComputation(const Flags& flags);  // From the file `flags.program`.

// Those that the command line asks for, on top of a saved executable's. `flags` and `computation`
// must outlive them.
class CompileOptions {
 public:
  CompileOptions(const Flags& flags, const TenonClient& client,
                 const TenonComputation& computation);

  const TenonCompileOptions* get() const { return &options_; }

 private:
  const TenonCompileOptions saved_;
  const std::string disabled_passes_;
  const Owned<TenonLayout> layout_;
  const TenonCompileOptions options_;
};

// One device of one client.
class Session {
 public:
  explicit Session(const Flags& flags, std::vector<TenonOption> more = {})
      : flags_(flags), client_(OpenClient(flags, std::move(more))) {}

  TenonClient* client() const { return client_.get(); }
  const char* plugin_name() const { return tenon_client_plugin(client_.get())->name; }
  const char* device_name() const {
    return tenon_device_description(client_.get(), flags_.device)->name;
  }

  Owned<TenonExecutable> Compile(const TenonComputation& computation) const;
  // The bytes of `flags.program`, which may be a saved executable. Saves it if `save_path` is not
  // empty.
  Owned<TenonExecutable> CompileOrLoad(std::string bytes, const std::string& save_path = "") const;
  // `minor_to_major` is the layout on the device, or null.
  Owned<TenonBuffer> Upload(const HostArray& array, const int64_t* minor_to_major = nullptr) const;
  // Converts each element as stablehlo.convert does.
  HostArray Convert(const HostArray& array, int32_t type) const;

 private:
  Owned<TenonExecutable> Load(const std::string& bytes) const;

  const Flags& flags_;
  Owned<TenonClient> client_;
};

// Both wait for the device.
Buffers Execute(const TenonExecutable& executable, const Buffers& arguments,
                const TenonExecuteOptions* options = nullptr);
HostArray Download(const TenonBuffer& buffer);

}  // namespace tenon::tools
